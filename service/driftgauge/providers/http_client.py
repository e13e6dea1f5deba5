"""An aiohttp client for JSON POST requests. Slow to import."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import aiohttp
import orjson

from driftgauge import __version__
from driftgauge.providers import errors
from driftgauge.providers.network import CONNECT_TIMEOUT_SECONDS, get_proxy_url, get_tls_context

type Headers = Mapping[str, str]

_TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ConnectionError)


class HttpClient:
    """Sends each request to one server exactly once, without retries, redirects or cookies.

    Its methods raise ApiError for a status of 300 or above, TransientError for a transport error,
    and CallError for a body over MAX_REPLY_BYTES.
    """

    def __init__(self, url: str, headers: Headers) -> None:
        self._proxy, self._tls = get_proxy_url(url), get_tls_context()
        # These are set per request, because session headers are also sent to a proxy.
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._session: aiohttp.ClientSession | None = None

    async def post(
        self, url: str, body: Any, headers: Headers | None = None
    ) -> tuple[bytes, Headers]:
        """Post `body` as JSON, and return the response's body and headers."""
        try:
            async with self._send_request(url, body, headers) as response:
                await _raise_for_status(response)
                return await _read_size_limited_body(response), response.headers
        except _TRANSPORT_ERRORS as error:
            raise convert_aiohttp_error(error) from None

    @asynccontextmanager
    async def post_streaming(
        self, url: str, body: Any, headers: Headers
    ) -> AsyncIterator[tuple[AsyncIterator[bytes], Headers]]:
        """Post `body` as JSON, and yield the response's chunk iterator and headers."""
        try:
            async with self._send_request(url, body, headers) as response:
                await _raise_for_status(response)
                yield errors.limit_stream_size(response.content.iter_any()), response.headers
        except _TRANSPORT_ERRORS as error:
            raise convert_aiohttp_error(error) from None

    def _send_request(
        self, url: str, body: Any, headers: Headers | None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return (self._session or self._create_session()).post(
            url,
            headers={**self._headers, **headers} if headers else self._headers,
            data=aiohttp.BytesPayload(orjson.dumps(body), content_type="application/json"),
            allow_redirects=False,
            proxy=self._proxy,
        )

    def _create_session(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
            headers={"user-agent": f"driftgauge/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_SECONDS),
        )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.status >= 300:
        raise errors.ApiError(
            response.status, await _read_size_limited_body(response), response.headers
        )


async def _read_size_limited_body(response: aiohttp.ClientResponse) -> bytes:
    content = bytearray()
    while chunk := await response.content.readany():
        content += chunk
        errors.check_reply_size(len(content))
    return bytes(content)


def convert_aiohttp_error(error: BaseException) -> errors.TransientError:
    """Return the `connection` failure for an aiohttp transport error."""
    connect_errors = aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    return errors.build_connection_error(cause, sent=not isinstance(error, connect_errors))
