"""The client's exceptions. Each message states the cause and, if there is one, the remedy."""

from collections.abc import Mapping


class DriftgaugeError(Exception):
    """The base class of the client's exceptions.

    Attributes:
        status: The HTTP status code, or None if the error did not come from a response.
        errors: The validation message for each invalid field path.
    """

    def __init__(
        self, detail: str, status: int | None = None, errors: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.errors = dict(errors or {})


class InvalidRequest(DriftgaugeError):
    """The request or one of its input files is invalid. No model was called."""


class Unauthorized(InvalidRequest):
    """The API key is missing, invalid, or not permitted to make the request."""


class ProviderFailed(DriftgaugeError):
    """A model provider failed before any item was scored."""


class Unavailable(DriftgaugeError):
    """The service is overloaded or unreachable. A later retry may succeed."""

    retry_after = 0.0  # seconds, from the Retry-After header


class JobFailed(DriftgaugeError):
    """A job failed, was cancelled or expired, or the service does not support jobs."""
