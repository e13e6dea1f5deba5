"""Conversion of exceptions to RFC 9457 problem details."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated

from flask import Response
from werkzeug.exceptions import HTTPException

from driftgauge.errors import Problem
from driftgauge.serialization.records import Always
from driftgauge.server.api.connection import ClientDisconnectedError
from driftgauge.server.api.routing import build_json_response

log = logging.getLogger("driftgauge")

MEDIA_TYPE = "application/problem+json"


@dataclass(frozen=True, kw_only=True)
class ProblemDetails:
    type: Always[str] = "about:blank"
    title: str
    status: int
    detail: Annotated[str, "The cause and the remedy."]
    errors: Annotated[Mapping[str, str], "Error messages by field path."]
    request_id: Annotated[str, "Also in the X-Request-Id header and the server's log."]


def build_problem_details(error: Exception, request_id: str) -> ProblemDetails:
    """Return the problem details for `error`. An unexpected error is logged and gives a 500."""
    field_errors = {}
    if isinstance(error, Problem):
        status, detail, field_errors = error.status, str(error), error.fields
    elif isinstance(error, HTTPException):
        status, detail = error.code or 500, error.description or ""
    else:
        log.error("internal_error", exc_info=error, extra={"fields": {"request_id": request_id}})
        status, detail = 500, "Internal error in driftgauge. Search the log for `request_id`."
    title = (
        "Client Closed Request"
        if status == ClientDisconnectedError.status
        else HTTPStatus(status).phrase
    )
    return ProblemDetails(
        title=title, status=status, detail=detail, errors=field_errors, request_id=request_id
    )


def build_problem_response(error: Exception, request_id: str) -> Response:
    """Return the HTTP response for `error`, with headers such as Retry-After."""
    problem = build_problem_details(error, request_id)
    response = build_json_response(problem, problem.status, MEDIA_TYPE)
    if isinstance(error, HTTPException):
        response.headers.extend(h for h in error.get_headers() if h[0] != "Content-Type")
    elif isinstance(error, Problem) and error.retry_after:
        response.headers["Retry-After"] = str(error.retry_after)
    return response
