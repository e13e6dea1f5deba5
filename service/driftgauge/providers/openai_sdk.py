"""OpenAI and Azure OpenAI, through the OpenAI SDK. Slow to import."""

import os
from collections.abc import Mapping
from typing import Any

import aiohttp
import httpx2
import openai

from driftgauge.providers.errors import ApiError
from driftgauge.providers.http_client import convert_aiohttp_error
from driftgauge.providers.network import SDK_TIMEOUT, create_sdk_http_client


class OpenAISdkClient:
    """Posts JSON with the SDK's generic `post`, which skips its slow typed models.

    Args:
        url: The base URL, or the Azure resource's URL.
        key: The API key, or "" to send none.
        headers: Additional headers for every request.
        api_version: Selects Azure's versioned route.
        use_environment: Whether to send the headers from `OPENAI_*` environment variables.
    """

    def __init__(
        self,
        url: str,
        key: str,
        headers: Mapping[str, str],
        api_version: str | None,
        use_environment: bool,
    ) -> None:
        client_options: Any = {
            "api_key": key or "unused",
            "http_client": create_sdk_http_client(openai.DefaultAioHttpClient, url),
        }
        self._sdk = (
            openai.AsyncAzureOpenAI(
                azure_endpoint=url.removesuffix("/openai"),
                api_version=api_version,
                **client_options,
            )
            if api_version
            else openai.AsyncOpenAI(base_url=url, **client_options)
        )
        # Omit the SDK's platform headers: they are half of all headers, and are copied repeatedly.
        omitted = [name for name in self._sdk.default_headers if name.startswith("X-Stainless-")]
        omitted.append("X-Stainless-Retry-Count")
        if not use_environment:
            omitted += _list_environment_header_names()
        if api_version or not key:
            omitted.append("Authorization")
        if not key:
            omitted.append("api-key")
        elif not use_environment and not api_version:
            headers = {"Authorization": f"Bearer {key}", **headers}
        configured_names = {name.lower() for name in headers}
        omitted_headers = {
            name: openai.omit for name in omitted if name.lower() not in configured_names
        }
        # For each option that is not given, the SDK copies a default on every call.
        self._options: openai.RequestOptions = {
            "headers": {**omitted_headers, **headers},
            "params": {},
            "security": {"bearer_auth": True},
            "max_retries": 0,
            "timeout": SDK_TIMEOUT,
        }

    async def post(self, url: str, body: object) -> tuple[bytes, Mapping[str, str]]:
        """Return the response's body and headers. Raises ApiError or TransientError."""
        try:
            response = await self._sdk.post(
                url, body=body, cast_to=httpx2.Response, options=self._options
            )
        except openai.APIStatusError as error:
            error_response = error.response
            raise ApiError(
                error_response.status_code, error_response.content, error_response.headers
            ) from None
        except (openai.APIConnectionError, aiohttp.ClientError) as error:
            raise convert_aiohttp_error(_find_aiohttp_cause(error)) from None
        return response.content, response.headers

    async def close(self) -> None:
        await self._sdk.close()


def _find_aiohttp_cause(error: BaseException) -> BaseException:
    """Return the aiohttp cause; the SDK reports refused and dropped connections as timeouts."""
    while error.__cause__ and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    return error


def _list_environment_header_names() -> list[str]:
    """Return the headers that the SDK sets from `OPENAI_*` variables, for OpenAI only."""
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = [line.partition(":")[0].strip() for line in custom if ":" in line]
    return ["OpenAI-Organization", "OpenAI-Project", *names]
