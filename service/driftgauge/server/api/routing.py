"""The route table, from which both the Flask application and openapi.yaml are built."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson
from flask import Response
from marshmallow import Schema

from driftgauge.serialization.records import to_json
from driftgauge.serialization.schema import Json

type View = Callable[..., object]  # a Response, or a value to serialize as JSON


@dataclass(frozen=True)
class Route:
    """One HTTP method and path.

    `view` receives the service and then, if there is a `request_schema`, the loaded body (POST) or
    query (GET). Path parameters are passed by keyword.
    """

    method: str
    path: str  # in Flask's form: /v1/jobs/<id>
    view: View
    request_schema: type[Schema] | None
    reply_schema: type[Schema] | str  # a schema, or the media type of a reply that is not JSON
    example: Json | None = None
    public: bool = False  # requires no API key
    bypasses_limits: bool = False  # served even when `max_requests` is reached
    documented: bool = True
    description: str = ""  # defaults to the view's docstring
    operation_id: str = ""  # defaults to the view's name
    openapi: Mapping[str, Any] = field(default_factory=dict)  # more parameters and responses

    @property
    def group(self) -> str:
        """The route's name in a caller's `allow` list: its first path segment after /v1."""
        return self.path.removeprefix("/v1").split("/")[1]


ROUTES: list[Route] = []


def _make_route_decorator(method: str) -> Callable[..., Callable[[View], View]]:
    """Return a decorator factory that appends a view to ROUTES under `method`."""

    def define_route(
        path: str,
        request_schema: type[Schema] | None,
        reply_schema: type[Schema] | str,
        **options: Any,
    ) -> Callable[[View], View]:
        def register_view(view: View) -> View:
            ROUTES.append(Route(method, path, view, request_schema, reply_schema, **options))
            return view

        return register_view

    return define_route


get = _make_route_decorator("GET")
post = _make_route_decorator("POST")
delete = _make_route_decorator("DELETE")


def encode_json_line(value: Any) -> bytes:
    """Return `value` as JSON with a trailing newline."""
    return to_json(value, orjson.OPT_APPEND_NEWLINE)


def build_json_response(
    value: object, status: int = 200, media_type: str = "application/json"
) -> Response:
    """Return a response whose body is `value` as JSON."""
    return Response(encode_json_line(value), status, content_type=media_type)
