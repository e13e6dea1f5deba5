"""The /probe route, which exposes an evaluation as a Prometheus target."""

from flask import Response, request
from marshmallow import ValidationError, fields, validate
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from driftgauge.errors import BadRequest, Unavailable
from driftgauge.serialization.schema import Json, Name, Schema
from driftgauge.server.api.routing import get
from driftgauge.server.api.service import Service

TIMEOUT_HEADER = "X-Prometheus-Scrape-Timeout-Seconds"
TIMEOUT_FIELD = fields.Float(allow_none=True, validate=validate.Range(0, min_inclusive=False))


class ProbeQuery(Schema):
    module = Name("A probe in the configuration.", required=True)
    target = Name("A model in the configuration, or `local`.", required=True)


@get("/probe", ProbeQuery, "text/plain", operation_id="probe")
def run_probe(service: Service, query: Json) -> Response:
    """Run a configured probe on a model, within the scrape's timeout, and return its gauges.

    A probe that cannot measure gives `driftgauge_probe_success 0` and no score.
    """
    try:
        timeout = TIMEOUT_FIELD.deserialize(request.headers.get(TIMEOUT_HEADER))
    except ValidationError:
        raise BadRequest(f"{TIMEOUT_HEADER}: Give a number of seconds above 0.") from None
    if service.is_draining:
        raise Unavailable("The server is shutting down. Try again.")
    scrape = service.probes.get_or_run_probe_metrics(
        query["module"], query["target"], timeout, service.finish_run, service.catalog
    )
    # Other scrapes may be waiting for this run, so a disconnect must not cancel it.
    return Response(
        service.submit_coroutine(scrape).result(), content_type=CONTENT_TYPE_PLAIN_0_0_4
    )
