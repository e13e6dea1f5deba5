"""Authentication and authorization: API keys or, with none configured, loopback only."""

import hmac
import ipaddress
from collections.abc import Mapping
from functools import lru_cache

from flask import Request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from driftgauge.errors import Forbidden, InvalidRequest
from driftgauge.serialization.schema import format_name_suggestion
from driftgauge.server.api.routing import ROUTES, Route
from driftgauge.server.config import CallerConfig, Settings


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def get_api_key(request: Request) -> str:
    """Return the request's bearer token or Basic password, or "" if it has neither.

    Basic authentication lets a client that cannot set headers put its key in the URL.
    """
    scheme, _, key = request.environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() == "basic" and request.authorization:
        return request.authorization.password or ""
    return str(key).strip() if scheme.lower() == "bearer" else ""


def authenticate_caller(request: Request, settings: Settings) -> str:
    """Return the configured caller's name, or "" for an unnamed caller that has access.

    Raises:
        Unauthorized: Keys are configured, and the request has no valid key.
        Forbidden: No keys are configured, and the request is cross-site or its Host header is not a
            loopback host.
    """
    if settings.callers_by_key:
        supplied_key = get_api_key(request).encode()
        for key, name in settings.callers_by_key.items():
            if hmac.compare_digest(supplied_key, key.encode()):
                return name
        raise Unauthorized(
            "Send `Authorization: Bearer <key>`, with a key from DRIFTGAUGE_API_KEYS or of one of "
            "the configured `callers`.",
            www_authenticate=WWWAuthenticate("bearer"),
        )
    # A web page can reach a loopback port through DNS rebinding or a cross-site image request.
    if request.environ.get("HTTP_SEC_FETCH_SITE") in ("cross-site", "same-site"):
        raise Forbidden("Without DRIFTGAUGE_API_KEYS, requests from other web pages are refused.")
    host = request.environ.get("HTTP_HOST", "localhost")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    if not settings.allow_no_auth and not is_loopback(name):
        raise Forbidden(
            "Without DRIFTGAUGE_API_KEYS, the Host header must be localhost or a loopback address."
        )
    return ""


def check_route_access(caller_name: str, caller: CallerConfig, route: Route) -> None:
    """Raise Forbidden unless the `allow` list of the caller `name` covers `route`."""
    # A caller that may start a job may also poll and cancel it.
    allowed_groups = {*caller.allow, "jobs"} if "evaluations" in caller.allow else caller.allow
    if route.group not in allowed_groups:
        remedy = f"Add `{route.group}` to its `allow` list, or use another key."
        raise Forbidden(f"The caller '{caller_name}' may not use this route. {remedy}")


def check_allow_lists(callers: Mapping[str, CallerConfig]) -> None:
    """Raise InvalidRequest if an `allow` list in `callers` has an unknown route group."""
    groups = {route.group for route in ROUTES if not route.public}
    for name, caller in callers.items():
        for group in caller.allow:
            if group not in groups:
                message = f"'{group}' is not known. {format_name_suggestion(group, groups)}"
                raise InvalidRequest(f"callers.{name}.allow", message)
