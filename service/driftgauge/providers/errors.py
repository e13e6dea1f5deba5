"""Provider errors, their classification for retries, and validation of replies."""

import asyncio
import logging
import math
import re
import time
import traceback
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from numbers import Real
from typing import Any

from driftgauge.errors import Unmeasured
from driftgauge.providers.lenient_json import parse_json
from driftgauge.providers.types import TruncatedReplyError
from driftgauge.serialization.schema import Json

MAX_REPLY_BYTES = 32 * 2**20
MAX_RETRY_AFTER_SECONDS = 120
MAX_MESSAGE_LENGTH = 10_000

_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_exceeded|billing_not_active"
)
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum model length|max_model_len|(prompt|input) is too long"
    r"|input token count|exceeds the maximum number of tokens|max_tokens_per_request"
    r"|must have less than \d+ tokens"
)
# These arrive as HTTP 429 or 500, although a retry would fail again.
_TOO_LARGE = re.compile(
    r"request too large|too large to process|exceed_context_size"
    r"|exceeds the (available )?context (size|length)"
)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt|moderation|flagged")
_BAD_KEY = re.compile(r"invalid_api_key|api key not valid")
# After a timeout or a gateway error, the upstream server may still have done the work.
_POSSIBLY_BILLED_STATUSES = (408, 502, 504, 524)


class CallError(Unmeasured):
    """A provider failure that is not retried. Repeated ones disable the model for the request.

    Args:
        reason: The reason code under which the item is unscored, such as `rejected`.
        detail: The error message. The model's configured secrets are masked in it.

    Attributes:
        is_unbilled: The provider certainly did not bill the attempt.
        seconds: The duration of the failed attempt, which the service sets.
    """

    is_unbilled = False
    seconds = 0.0


class TransientError(CallError):
    """A failure that is retried, after at least `retry_after_seconds` if that is given."""

    def __init__(self, reason: str, detail: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(reason, detail)
        self.retry_after_seconds = retry_after_seconds


class NotSentError(TransientError):
    """The connection could not be established, so the provider never received the call."""

    is_unbilled = True


class SessionLostError(Unmeasured):
    """A later turn failed after it may have reached the application, so it cannot be retried.

    The backoff has already elapsed. The conversation can restart in a new session.
    """

    def __init__(self, cause: CallError) -> None:
        super().__init__(cause.reason, cause.detail)
        self.seconds = cause.seconds


class ProviderCrashError(CallError):
    """The provider's code raised an unexpected exception."""


class FatalError(CallError):
    """A failure that would recur for every call, such as a bad key. It disables the model."""

    is_unbilled = True


def is_possibly_billed(failure: Unmeasured) -> bool:
    """Return whether the provider may have billed the attempt that raised `failure`."""
    if isinstance(failure, CallError):
        return not failure.is_unbilled
    return isinstance(failure, TruncatedReplyError)


class RequestAdapted(Exception):
    """The provider rejected a parameter. The call is repeated without using a retry."""


class ApiError(Exception):
    """An error response in any common format. `to_failure` classifies it.

    Args:
        status: The HTTP status, or 200 for an error inside a successful response.
        body: The response body, as bytes, text or parsed JSON.
        headers: The response headers, for `retry-after`.
    """

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        if isinstance(body, bytes):
            try:
                body = parse_json(body)
            except ValueError:
                body = body.decode(errors="replace")
        if isinstance(body, list) and body:  # Google wraps some errors in a list
            body = body[0]
        error = (body.get("error") or body) if isinstance(body, dict) else body
        if not isinstance(error, dict):
            error = {"message": error}
        self.is_in_success_response = status == 200
        code = error.get("code")
        self.status = code if self.is_in_success_response and isinstance(code, int) else status
        self.message = str(error.get("message") or error.get("detail") or "")[:MAX_MESSAGE_LENGTH]
        match error:
            case {"metadata": {"raw": raw}} if raw:  # OpenRouter's upstream error
                self.message += f": {str(raw)[:MAX_MESSAGE_LENGTH]}"
        self.param = str(error.get("param") or "")
        self.search_text = f"{code} {error.get('type')} {self.message}".lower()
        self.retry_after_seconds = parse_retry_after(headers or {})

    @property
    def can_be_parameter_error(self) -> bool:
        return self.status in (400, 403, 422, 501) and isinstance(self.to_failure(), CallError)

    def to_failure(self, grounding: bool = False) -> Unmeasured:
        """Return the matching Unmeasured. `grounding` says whether the call used web search."""
        failure = self._classify_error(grounding)
        if isinstance(failure, CallError):
            may_be_billed = self.is_in_success_response or self.status in _POSSIBLY_BILLED_STATUSES
            failure.is_unbilled = not may_be_billed
        return failure

    def _classify_error(self, grounding: bool) -> Unmeasured:
        status, search_text = self.status, self.search_text
        summary = "An error inside HTTP 200" if self.is_in_success_response else f"HTTP {status}"
        summary += f": {self.message}" if self.message else "."
        if status == 402 or _QUOTA.search(search_text):
            return FatalError("quota", f"The quota or credit is spent. {summary}")
        is_too_large = status == 413 or _TOO_LARGE.search(search_text)
        if not is_too_large and (status >= 500 or status in (408, 409, 429)):
            return self._build_transient_or_fatal_error(summary)
        if is_too_large or _OVERFLOW.search(search_text):
            return Unmeasured("context_overflow", f"The input is too long for the model. {summary}")
        if _FILTERED.search(search_text):
            return Unmeasured("filtered", f"The provider's filter blocked the call. {summary}")
        if "could not finish the message" in search_text:
            return TruncatedReplyError("")
        if status in (401, 403) or _BAD_KEY.search(search_text):
            return FatalError(
                "auth", f"The provider refused the credentials. Check the key. {summary}"
            )
        if grounding and (status in (404, 405) or re.search(r"search|\btools?\b", search_text)):
            return FatalError(
                "no_grounding", f"The model or its server has no web search. {summary}"
            )
        if status == 404:
            return FatalError("not_found", f"Check the model's name and address. {summary}")
        if 300 <= status < 400:
            return FatalError(
                "redirect", f"Redirects are not followed: give the final address. {summary}"
            )
        if 400 <= status < 500:
            return CallError("rejected", summary)
        return self._build_transient_or_fatal_error(summary)

    def _build_transient_or_fatal_error(self, summary: str) -> CallError:
        """Return a TransientError, or a FatalError if Retry-After is too long to wait."""
        reason = "error_in_reply" if self.is_in_success_response else "provider_error"
        if self.status == 429 or "rate_limit" in self.search_text:
            reason = "rate_limited"
        delay = self.retry_after_seconds
        if delay is not None and delay > MAX_RETRY_AFTER_SECONDS:
            cause = f"Retry-After ({delay:.0f} seconds) exceeds {MAX_RETRY_AFTER_SECONDS} seconds."
            return FatalError(reason, f"{cause} {summary}")
        return TransientError(reason, summary, delay)


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds in `retry-after-ms` or `retry-after` (a number or date), or None."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def build_connection_error(error: BaseException, sent: bool) -> TransientError:
    """Return a `connection` failure. `sent` says whether the request may have been received."""
    # Report only the type, because a transport error's message can contain a URL with secrets.
    detail = f"The connection failed ({type(error).__name__})."
    if sent:
        return TransientError("connection", detail)
    return NotSentError("connection", f"{detail} Check the URL, and that the server is running.")


@contextmanager
def convert_provider_exceptions() -> Iterator[None]:
    """Convert any exception from provider code into an Unmeasured for that attempt.

    The message may contain a secret, so only the exception's type and stack are reported.
    RequestAdapted and cancellation of the current task propagate unchanged.
    """
    try:
        yield
    except Unmeasured, RequestAdapted:
        raise
    except TimeoutError:
        raise TransientError("timeout", "The provider raised TimeoutError.") from None
    except ApiError as error:
        raise error.to_failure() from None
    except ConnectionError as error:
        raise build_connection_error(error, sent=True) from None
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        detail = f"The provider raised {type(error).__name__}."
        frames = traceback.walk_tb(error.__traceback__)
        stack = ", ".join(f"{frame.f_code.co_filename}:{line}" for frame, line in frames)
        logging.getLogger(__name__).error("%s Stack: %s", detail, stack)
        raise ProviderCrashError("provider_error", f"{detail} The log has its stack.") from None


def build_bad_reply_error(expected_format: str = "in the provider's format") -> TransientError:
    """Return a `bad_reply` failure whose message is "The reply was not `expected`"."""
    return TransientError("bad_reply", f"The reply was not {expected_format}.")


@contextmanager
def convert_parse_errors() -> Iterator[None]:
    """Convert the exceptions from reading a malformed reply into a `bad_reply` failure."""
    try:
        yield
    except LookupError, TypeError, AttributeError, ValueError:
        raise build_bad_reply_error() from None


def parse_reply_json(content: bytes | str) -> Any:
    """Parse `content` leniently, or raise a `bad_reply` failure with the error's position."""
    try:
        return parse_json(content)
    except ValueError as error:
        raise build_bad_reply_error(f"JSON: {error}") from None


def parse_reply_object(content: bytes | str) -> Json:
    """Return the JSON object in the body of a successful response.

    Raises:
        TransientError: `content` is not a JSON object.
        ApiError: The object describes an error.
    """
    data = parse_reply_json(content)
    if not isinstance(data, dict):
        raise build_bad_reply_error()
    if data.get("error") or data.get("object") == "error":
        raise ApiError(200, data)
    return data


def validate_usage(*values: object) -> None:
    """Raise a `bad_reply` failure if a token count or cost is invalid, such as NaN or -1."""
    for value in values:
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise build_bad_reply_error(
                "valid: token counts and `cost_usd` must be numbers of at least 0"
            )


def check_reply_size(size_bytes: int) -> None:
    """Raise CallError if `size_bytes` exceeds MAX_REPLY_BYTES."""
    if size_bytes > MAX_REPLY_BYTES:
        raise CallError("reply_too_large", f"The reply was over {MAX_REPLY_BYTES // 2**20} MiB.")


async def limit_stream_size(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Yield `chunks`, raising CallError once their total exceeds MAX_REPLY_BYTES."""
    size_bytes = 0
    async for chunk in chunks:
        check_reply_size(size_bytes := size_bytes + len(chunk))
        yield chunk
