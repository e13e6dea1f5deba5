"""Routes that describe the service: health, metrics, models and API documentation."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from flask import Response, send_from_directory
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from driftgauge import __version__
from driftgauge.errors import Unavailable
from driftgauge.models.catalog import Models
from driftgauge.reports import page
from driftgauge.serialization.records import get_schema
from driftgauge.server.api.metrics_export import render_replica_metrics
from driftgauge.server.api.routing import ROUTES, get
from driftgauge.server.api.service import Service


@dataclass(frozen=True)
class Health:
    status: str
    version: str


@get("/healthz", None, get_schema(Health), public=True, bypasses_limits=True, operation_id="health")
def get_health(service: Service) -> Health:
    """Check that the process is alive."""
    return Health("ok", __version__)


@get(
    "/readyz", None, get_schema(Health), public=True, bypasses_limits=True, operation_id="readiness"
)
def get_readiness(service: Service) -> Health:
    """Check that the service accepts requests.

    The service is ready once the monitors' local models are loaded. Other models load on first use.
    """
    if service.is_draining:
        raise Unavailable("The server is shutting down.")
    if reason := service.monitors.unready_reason:
        raise Unavailable(reason)
    return Health("ok", __version__)


@get("/metrics", None, "text/plain", bypasses_limits=True, operation_id="prometheus_metrics")
def get_metrics(service: Service) -> Response:
    """Get this replica's Prometheus metrics. A scrape never calls a model."""
    text = render_replica_metrics(service)
    return Response(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)


@get("/v1/models", None, get_schema(Models))
def list_models(service: Service) -> Models:
    """List the models and embedders that a request can name."""
    return service.catalog.describe_allowed_models()


SWAGGER_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>driftgauge API</title>
<link rel="icon" href="docs/favicon-32x32.png">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="api"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.yaml", dom_id: "#api", validatorUrl: null,
  tryItOutEnabled: true, defaultModelsExpandDepth: 0})</script>
</html>
"""


@get("/", None, "text/html", public=True, documented=False)
def get_home_page(service: Service) -> Response:
    return Response(page.render_home_page(__version__), mimetype="text/html")


@get("/openapi.yaml", None, "application/yaml", public=True, operation_id="openapi")
def get_openapi_document(service: Service) -> Response:
    """Get this OpenAPI document."""
    return Response(_get_openapi_yaml(), content_type="application/yaml")


@cache
def _get_openapi_yaml() -> str:
    from driftgauge.server.api.openapi import build_openapi_yaml  # apispec is slow to import

    return build_openapi_yaml(ROUTES)


@get("/docs", None, "text/html", public=True, operation_id="docs")
def get_docs_page(service: Service) -> Response:
    """Get this document as a Swagger UI page, which loads no external assets."""
    return Response(SWAGGER_PAGE, mimetype="text/html")


@get("/docs/<name>", None, "", public=True, documented=False)
def get_docs_asset(service: Service, name: str) -> Response:
    return send_from_directory(str(files("flask_swagger_ui") / "dist"), name)
