"""The Flask application factory, and the request handling that all routes share."""

import logging
import random
import re
import time
from collections.abc import Callable

import orjson
from flask import Flask, Request, Response, request
from marshmallow import Schema, fields
from werkzeug.exceptions import UnsupportedMediaType

from driftgauge import metrics
from driftgauge.errors import BadRequest, Unavailable
from driftgauge.serialization.schema import load_with_schema
from driftgauge.server.api.auth import authenticate_caller, check_route_access
from driftgauge.server.api.problems import build_problem_response
from driftgauge.server.api.routes import ROUTES
from driftgauge.server.api.routing import Route, build_json_response
from driftgauge.server.api.service import Service
from driftgauge.server.api.size_check import REPORT_FIELDS, check_json_size_limits

log = logging.getLogger("driftgauge")

REQUEST_ID_PATTERN = re.compile(r"[\w.-]{1,64}", re.ASCII)


def create_app(service: Service) -> Flask:
    """Return a Flask application that serves every route in `ROUTES` with `service`."""
    app = Flask("driftgauge", static_folder=None)
    for route in ROUTES:
        endpoint = f"{route.method} {route.path}"
        app.add_url_rule(
            route.path,
            endpoint,
            _wrap_view_with_auth_and_limits(service, route),
            methods=[route.method],
        )
    app.before_request(_set_request_id_and_start_time)
    app.after_request(_record_request)
    app.register_error_handler(
        Exception, lambda e: build_problem_response(e, request.environ["request.id"])
    )
    return app


def _wrap_view_with_auth_and_limits(service: Service, route: Route) -> Callable[..., Response]:
    """Wrap `route.view` with authentication, concurrency limits and schema loading."""
    settings, schema = service.settings, route.request_schema() if route.request_schema else None
    max_bytes = settings.limits.max_body_bytes
    if schema and _has_report_fields(schema):
        max_bytes += 2 * settings.limits.report_bytes

    def call_view(**path: str) -> Response:
        if schema is None:
            reply = route.view(service, **path)
        elif route.method == "POST":
            body = load_with_schema(schema, _read_and_parse_json_body(service, schema, max_bytes))
            reply = route.view(service, body, **path)
        else:
            reply = route.view(service, _load_query(request, schema), **path)
        return reply if isinstance(reply, Response) else build_json_response(reply)

    def handle_request(**path: str) -> Response:
        environ = request.environ
        if not route.public and (caller_name := authenticate_caller(request, settings)):
            environ["request.caller"] = caller_name
            check_route_access(caller_name, settings.callers[caller_name], route)
        if route.bypasses_limits:
            return call_view(**path)
        try:
            with service.request_limit.create_lease() as environ["request.lease"]:
                return call_view(**path)
        except Unavailable:
            service.cpu_gate.release()
            service.body_reader.discard_body(request, max_bytes)
            service.cpu_gate.throttle_rejection()
            raise
        finally:
            service.cpu_gate.release()

    return handle_request


def _has_report_fields(schema: Schema) -> bool:
    """Return whether `schema` accepts saved reports, which raise its size limit."""
    report_fields = REPORT_FIELDS & schema.fields.keys()
    return not all(isinstance(schema.fields[name], fields.String) for name in report_fields)


def _load_query(http_request: Request, schema: Schema) -> object:
    """Load the query string with `schema`, or raise BadRequest for its first error."""
    if errors := schema.validate(http_request.args):
        name, messages = next(iter(errors.items()))
        raise BadRequest(f"{name}: {' '.join(messages)}")
    return load_with_schema(schema, http_request.args)


def _read_and_parse_json_body(service: Service, schema: Schema, max_bytes: int) -> object:
    """Read up to `max_bytes` of body, check its size limits and parse it."""
    if request.mimetype != "application/json":
        raise UnsupportedMediaType("Send the header `Content-Type: application/json`.")
    data = service.read_body_and_acquire_cpu_gate(max_bytes)
    check_json_size_limits(data, schema, service.settings.limits.max_body_bytes)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise BadRequest(f"The body is not strict JSON in UTF-8: {error}.") from None


def _set_request_id_and_start_time() -> None:
    """Assign the request id and record the start time."""
    environ = request.environ
    supplied_id = environ.get("HTTP_X_REQUEST_ID", "")
    # Avoid `secrets`: its system call releases the GIL, which is slow to reacquire under load.
    environ["request.id"] = (
        supplied_id if REQUEST_ID_PATTERN.fullmatch(supplied_id) else random.randbytes(8).hex()
    )
    environ["request.start_time"] = time.perf_counter()


def _record_request(response: Response) -> Response:
    """Add the request id header, update the request metrics and log the request."""
    environ, status = request.environ, response.status_code
    request_id, caller_name = environ["request.id"], environ.get("request.caller")
    route = request.url_rule.rule if request.url_rule else "unknown"
    seconds = time.perf_counter() - environ["request.start_time"]
    response.headers.add("X-Request-Id", request_id)
    metrics.get_series(metrics.REQUESTS, route, status, caller_name or "").inc()
    metrics.get_series(metrics.REQUEST_SECONDS, route).observe(seconds)
    log_fields = {
        "request_id": request_id,
        "route": route,
        "status": status,
        "seconds": round(seconds, 4),
    }
    if caller_name:
        log_fields["caller"] = caller_name
    log.info("request", extra={"fields": log_fields})
    return response
