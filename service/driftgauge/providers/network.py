"""Proxy, TLS and size-limit configuration for HTTP clients. Slow to import."""

import os
import ssl
from collections.abc import AsyncIterator
from functools import cache
from typing import Any, override

import httpx2
import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, select_proxy

from driftgauge.providers import errors
from driftgauge.providers.errors import FatalError

CONNECT_TIMEOUT_SECONDS = 10
# Only connecting has a timeout here, because ModelCaller applies one to the whole attempt.
SDK_TIMEOUT = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)
_CA_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def get_proxy_url(url: str) -> str | None:
    """Return the proxy that `requests` would use for `url`. Raises FatalError for SOCKS."""
    if not (proxy := select_proxy(url, get_environ_proxies(url))):
        return None
    if proxy.lower().startswith("socks"):
        remedy = "Set HTTPS_PROXY to an HTTP proxy, or add the host to NO_PROXY."
        raise FatalError("connection", f"A SOCKS proxy cannot be used. {remedy}")
    return proxy if "://" in proxy else f"http://{proxy}"


def get_tls_context() -> ssl.SSLContext:
    """Return a context that trusts the environment's CA bundles, or else the default ones."""
    return _create_tls_context(
        frozenset((name, os.environ[name]) for name in _CA_BUNDLE_VARIABLES if os.getenv(name))
    )


@cache
def _create_tls_context(bundles: frozenset[tuple[str, str]]) -> ssl.SSLContext:
    if not bundles:
        return httpx2.create_ssl_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path, name in {path: name for name, path in bundles}.items():
        location = {"capath" if os.path.isdir(path) else "cafile": path}  # noqa: PTH112
        try:
            context.load_verify_locations(**location)
        except OSError:
            raise FatalError(
                "connection", f"{name} is not the path of a valid CA bundle."
            ) from None
    return context


class _TlsContextAdapter(HTTPAdapter):
    @override
    def build_connection_pool_key_attributes(self, *request: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*request, **options)
        return host, {**pool, "ssl_context": get_tls_context()}


def create_requests_session() -> requests.Session:
    """Return a session that also trusts SSL_CERT_FILE, which `requests` ignores."""
    session = requests.Session()
    session.mount("https://", _TlsContextAdapter())
    return session


def create_sdk_http_client(client_class: type[httpx2.AsyncClient], url: str) -> httpx2.AsyncClient:
    """Return a `client_class` for `url` with proxy, TLS and size limits, and no redirects."""
    return client_class(
        proxy=get_proxy_url(url),
        verify=get_tls_context(),
        trust_env=False,
        follow_redirects=False,
        timeout=SDK_TIMEOUT,
        limits=httpx2.Limits(max_connections=4096, max_keepalive_connections=4096),
        event_hooks={"response": [_limit_response_size]},
    )


async def _limit_response_size(response: httpx2.Response) -> None:
    if isinstance(response.stream, httpx2.AsyncByteStream):
        encoding = response.headers.pop("content-encoding", "identity")
        response.stream = _SizeLimitedStream(response.stream, encoding)


class _SizeLimitedStream(httpx2.AsyncByteStream):
    """Decompresses the stream itself, so that the limit applies to the decompressed size."""

    def __init__(self, stream: httpx2.AsyncByteStream, encoding: str) -> None:
        self._stream = stream
        self._encoding = encoding

    @override
    def __aiter__(self) -> AsyncIterator[bytes]:
        encoded = httpx2.Response(
            200, headers={"content-encoding": self._encoding}, stream=self._stream
        )
        return errors.limit_stream_size(encoded.aiter_bytes())

    @override
    async def aclose(self) -> None:
        await self._stream.aclose()


def convert_httpx_error(error: BaseException) -> errors.TransientError:
    """Return the `connection` failure for an httpx2 transport error."""
    return errors.build_connection_error(error, sent=not isinstance(error, httpx2.ConnectError))
