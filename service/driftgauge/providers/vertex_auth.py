"""Vertex AI URLs and Google credentials. Slow to import."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import google.auth
from google.auth import exceptions
from google.auth.transport.requests import Request
from google.oauth2.credentials import Credentials

from driftgauge.providers.errors import FatalError, build_connection_error
from driftgauge.providers.network import create_requests_session
from driftgauge.providers.settings import read_secret
from driftgauge.providers.vertex_settings import VertexSettings

SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def get_vertex_url(settings: VertexSettings, location: str) -> str:
    """Return `settings.base_url` without `/v1`, or else the API's URL for `location`."""
    if settings.base_url:
        return settings.base_url.rstrip("/").removesuffix("/v1")
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"


class GoogleAccount:
    """Google credentials, refreshed with the same proxy and certificates as model calls."""

    credentials: Any

    def __init__(self, settings: VertexSettings) -> None:
        self._request = Request(create_requests_session())
        self._refresh_lock = asyncio.Lock()
        if token := read_secret(settings.access_token_env):
            self.credentials, project = Credentials(token), None  # type: ignore[no-untyped-call]
        else:
            with _convert_auth_errors():
                self.credentials, project = google.auth.default(
                    scopes=[SCOPE], request=self._request
                )
        self._project: str | None = settings.project or project

    @property
    def project(self) -> str:
        if not self._project:
            raise FatalError("auth", "Give the model a `project`, or set GOOGLE_CLOUD_PROJECT.")
        return self._project

    async def ensure_valid_credentials(self) -> None:
        """Refresh the credentials if they are invalid. Raises FatalError or NotSentError."""
        async with self._refresh_lock:
            if not self.credentials.valid:
                with _convert_auth_errors():
                    await asyncio.to_thread(self.credentials.refresh, self._request)


@contextmanager
def _convert_auth_errors() -> Iterator[None]:
    try:
        yield
    except exceptions.GoogleAuthError as error:
        if error.retryable or isinstance(error, exceptions.TransportError):
            raise build_connection_error(error, sent=False) from None
        remedy = "Run `gcloud auth application-default login`, or set access_token_env."
        cause = type(error).__name__
        raise FatalError("auth", f"No usable Google credentials ({cause}). {remedy}") from None
