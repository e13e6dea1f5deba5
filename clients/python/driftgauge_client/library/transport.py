"""HTTP requests, their retry policy, and the mapping of error responses to exceptions."""

import copy
import io
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, cast

import orjson
import requests
import urllib3
from requests.adapters import HTTPAdapter
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from driftgauge_client.errors import (
    DriftgaugeError,
    InvalidRequest,
    ProviderFailed,
    Unauthorized,
    Unavailable,
)
from driftgauge_client.types import Event, ProblemDict

CONNECT_TIMEOUT_SECONDS = 5
FIRST_CONTACT_TIMEOUT_SECONDS = 3  # a URL that has never responded is probably wrong
BACKOFF = wait_random_exponential(multiplier=0.1, min=0.05, max=4)
CONNECTION_POOL_SIZE = 64
CHUNK_ROWS = 100
CHUNK_DEPTH = 2  # reaches `cases`, and the `items` of `baseline` and `resume`
LOOPBACK_HOSTS = {"127.0.0.1", "localhost", "[::1]"}
CA_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")


class Transport:
    """An HTTP session with the service at `url`.

    Args:
        url: The base URL.
        api_key: The bearer token, if any.
        timeout: The read timeout, in seconds.
        retry_timeout: How long to retry after consecutive `Unavailable` errors, in seconds.
    """

    def __init__(self, url: str, api_key: str | None, timeout: float, retry_timeout: float) -> None:
        self.url = url.rstrip("/")
        self.timeout = timeout
        self.retry_timeout = retry_timeout
        self.has_responded = False
        self.session = create_session(url)
        if api_key := (api_key or "").strip():
            if not (api_key.isascii() and api_key.isprintable()):
                raise Unauthorized("The API key must contain only printable ASCII characters.")
            self.session.headers["Authorization"] = f"Bearer {api_key}"
            self.session.auth = lambda request: request  # stops ~/.netrc replacing the key
        self.reset_connections()

    def reset_connections(self) -> None:
        """Replace the connection pools with empty ones."""
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, HTTPAdapter(pool_maxsize=CONNECTION_POOL_SIZE))

    @contextmanager
    def open_response(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[requests.Response]:
        """Send one request, without retries, and yield its streaming response.

        Leaving the block closes the connection, which cancels a running evaluation.

        Raises:
            DriftgaugeError: The connection failed, or the status is 300 or above.
        """
        try:
            with self.session.request(
                method,
                self.url + path,
                data=None if body is None else encode_json_in_chunks(body),
                headers={"Content-Type": "application/json", **(headers or {})},
                timeout=(CONNECT_TIMEOUT_SECONDS, self.timeout),
                stream=True,
                allow_redirects=False,
            ) as response:
                self.has_responded = True
                if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
                    raise _build_response_error(response)
                yield response
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise Unavailable(
                f"No answer from {strip_credentials(self.url)}: {describe_root_cause(error)}"
            ) from error

    def call_with_retries[T](self, attempt: Callable[[], T]) -> T:
        """Return `attempt()`, retrying on `Unavailable` for up to `retry_timeout` seconds."""
        return RetryPolicy(self).build_retrier()(attempt)

    def request_bytes(self, method: str, path: str, body: Any = None) -> bytes:
        """Send a request with retries, and return the response body."""

        def request_once() -> bytes:
            with self.open_response(method, path, body) as response:
                return response.content

        return self.call_with_retries(request_once)

    def request_json(self, method: str, path: str, body: Any = None) -> Any:
        """Send a request with retries, and return the decoded JSON response."""
        return decode_json(self.request_bytes(method, path, body))


class RetryPolicy:
    """Exponential backoff that stops once failures have lasted for `retry_timeout` seconds."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.failure_count = 0
        self.first_failure_at = 0.0

    def reset_failures(self) -> None:
        """Restart the backoff and the timeout, after the service has made progress."""
        self.failure_count = 0

    def build_retrier(self) -> Retrying:
        """Return a tenacity retrier that applies this policy to `Unavailable` errors."""
        return Retrying(
            retry=retry_if_exception_type(Unavailable),
            after=self._record_failure,
            wait=self._get_delay_seconds,
            stop=self._should_stop,
            reraise=True,
        )

    def _record_failure(self, state: RetryCallState) -> None:
        if not self.failure_count:
            self.first_failure_at = time.monotonic()
        self.failure_count += 1

    def _get_delay_seconds(self, state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        retry_after = error.retry_after if isinstance(error, Unavailable) else 0
        backoff_state = copy.copy(state)
        backoff_state.attempt_number = self.failure_count
        return retry_after + BACKOFF(backoff_state)

    def _should_stop(self, state: RetryCallState) -> bool:
        timeout = self.transport.retry_timeout
        if not self.transport.has_responded:
            timeout = min(timeout, FIRST_CONTACT_TIMEOUT_SECONDS)
        return time.monotonic() + state.upcoming_sleep > self.first_failure_at + timeout


def create_session(url: str) -> requests.Session:
    """Return a session for `url` that honors the proxy and CA environment variables."""
    session = requests.Session()
    session.trust_env = parse_url(url).host not in LOOPBACK_HOSTS  # never proxy loopback
    if bundle := next(filter(None, map(os.environ.get, CA_BUNDLE_VARIABLES)), None):
        if parse_url(url).scheme == "https" and not Path(bundle).exists():
            raise InvalidRequest(f"The CA bundle {bundle}, set in the environment, does not exist.")
        session.verify = bundle
    return session


def encode_json(body: Any) -> bytes:
    """Serialize `body` as JSON. Raises InvalidRequest if it is not serializable."""
    try:
        return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError as error:
        raise InvalidRequest(f"The request is not JSON-serializable: {error}.") from error


def encode_json_in_chunks(body: Any) -> bytes:
    """Return the same bytes as `encode_json(body)`, serializing long lists in chunks.

    orjson allocates about ten times the size of its output, and crashes if that fails.
    """
    buffer = io.BytesIO()
    try:
        buffer.writelines(_iter_json_chunks(body, depth=0))
    except MemoryError as error:
        buffer.close()
        raise InvalidRequest("Not enough memory to encode the request. Split its data.") from error
    return buffer.getvalue()


def _iter_json_chunks(value: Any, depth: int) -> Iterator[bytes]:
    if isinstance(value, list) and len(value) > CHUNK_ROWS:
        for start in range(0, len(value), CHUNK_ROWS):
            yield (b"," if start else b"[") + encode_json(value[start : start + CHUNK_ROWS])[1:-1]
        yield b"]"
    elif isinstance(value, dict) and value and depth < CHUNK_DEPTH:
        for index, (key, entry) in enumerate(value.items()):
            yield (b"," if index else b"{") + encode_json({key: None})[1:].removesuffix(b"null}")
            yield from _iter_json_chunks(entry, depth + 1)
        yield b"}"
    else:
        yield encode_json(value)


def decode_json(content: bytes | bytearray) -> Any:
    """Parse `content` as JSON. Raises DriftgaugeError if it is invalid."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise DriftgaugeError("The reply is not JSON. Is this a driftgauge service?") from error


def iter_ndjson_events(response: requests.Response) -> Iterator[Event]:
    """Yield each complete line of an NDJSON `response`, decoded, as soon as it arrives."""
    pending = bytearray()
    while chunk := response.raw.read1(1 << 16, decode_content=True):
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            yield from (decode_json(line) for line in lines if line.strip())


def build_problem_error(problem: ProblemDict) -> DriftgaugeError:
    """Return the exception for the RFC 9457 `problem`, chosen by its status."""
    status = problem.get("status", 500)
    error_type = {
        401: Unauthorized,
        403: Unauthorized,
        429: Unavailable,
        502: ProviderFailed,
        503: Unavailable,
        504: ProviderFailed,
    }.get(status, InvalidRequest if 400 <= status < 500 else DriftgaugeError)
    detail = problem.get("detail") or problem.get("title", "The service failed.")
    if status == HTTPStatus.UNAUTHORIZED:
        detail += " The client sends the key in DRIFTGAUGE_API_KEY."
    return error_type(detail, status, problem.get("errors"))


def _build_response_error(response: requests.Response) -> DriftgaugeError:
    status = response.status_code
    if "problem+json" in response.headers.get("Content-Type", ""):
        error = build_problem_error(
            cast(ProblemDict, decode_json(response.content) | {"status": status})
        )
    else:
        # The response is from a proxy, so 502 and 504 refer to the service, not to a provider.
        detail = f"{strip_credentials(response.url)} answered {status} {response.reason}."
        error = build_problem_error(
            {"status": 503 if status in (502, 504) else status, "detail": detail}
        )
        error.status = status
    retry_after = response.headers.get("Retry-After", "")
    if isinstance(error, Unavailable) and retry_after.isdecimal():
        error.retry_after = float(retry_after)
    return error


def parse_url(url: str) -> urllib3.util.Url:
    """Parse `url`. Raises InvalidRequest unless it has an HTTP(S) scheme and a host."""
    try:
        parts = urllib3.util.parse_url(url)
    except ValueError:
        parts = urllib3.util.Url()
    if parts.scheme not in ("http", "https") or not parts.host:
        raise InvalidRequest("Give a URL with its scheme, such as http://127.0.0.1:8080.")
    return parts


def strip_credentials(url: str) -> str:
    """Return `url` without its user name, password and query, for use in messages."""
    parts = parse_url(url)
    return f"{parts.scheme}://{parts.netloc}{parts.path or ''}"


def describe_root_cause(error: BaseException) -> str:
    """Return the message of the innermost exception in the chain of `error`."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
