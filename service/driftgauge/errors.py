"""Exceptions: `Problem` fails a whole request, and `Unmeasured` leaves one item unscored."""

from collections.abc import Mapping
from typing import Literal

# The subject is the model or application under test. The instrument is whatever measures it: a
# judge, an embedder or this service.
FailureSource = Literal["subject", "instrument"]


class Problem(Exception):
    """An error that is returned as an RFC 9457 problem with the HTTP status `status`.

    Args:
        detail: The cause and the remedy.
        fields: Error messages by field path.
    """

    status = 500
    retry_after: int | None = None

    def __init__(self, detail: str, *, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.fields = dict(fields or {})


class BadRequest(Problem):
    """The request cannot be parsed."""

    status = 400


class Forbidden(Problem):
    """The caller is not authorized for the request."""

    status = 403


class NotFound(Problem):
    """The requested resource does not exist."""

    status = 404


class InvalidRequest(Problem):
    """A field of the request is invalid.

    Args:
        field: The field's path, such as `cases[3].id`, or "" for the whole request.
        message: The error in that field.
        other_fields: Further error messages by field path.
    """

    status = 422

    def __init__(
        self, field: str, message: str, *, other_fields: Mapping[str, str] | None = None
    ) -> None:
        detail = f"{field}: {message}" if field else message
        super().__init__(detail, fields={field: message, **(other_fields or {})})


class TooManyRequests(Problem):
    """A rate limit or quota is exceeded. Retry after `retry_after` seconds."""

    status = 429

    def __init__(self, detail: str, retry_after: int) -> None:
        super().__init__(detail)
        self.retry_after = retry_after


class UpstreamFailed(Problem):
    """A provider or another upstream service returned an error."""

    status = 502


class UpstreamTimedOut(UpstreamFailed):
    """A provider or another upstream service timed out."""

    status = 504


class Unavailable(Problem):
    """The service is at capacity, or a dependency is unreachable."""

    status = 503
    retry_after = 1


class Unmeasured(Exception):
    """A failure to measure. It is counted under `reason`, and never becomes a score.

    Args:
        reason: A reason code. It must be a constant, because it becomes a Prometheus label.
        detail: A message for the user. It must not contain secrets.
        by: Whether the subject or the instrument failed, if that is known.
    """

    def __init__(self, reason: str, detail: str = "", *, by: FailureSource | None = None) -> None:
        super().__init__(detail or reason)
        self.reason = reason
        self.detail = detail
        self.by = by
