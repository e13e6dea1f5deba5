"""Routes that compare a canary's live scores with those of the baseline version."""

from dataclasses import dataclass
from typing import Annotated

import orjson
from flask import Response
from marshmallow import fields

from driftgauge.core.report import Verdict
from driftgauge.errors import InvalidRequest
from driftgauge.monitoring.canary.request import CanaryRequest
from driftgauge.monitoring.canary.verdict import CanaryVerdict, evaluate_canary
from driftgauge.serialization.records import Extensible, get_schema, load_record
from driftgauge.serialization.schema import Name, Text
from driftgauge.server.api.routing import build_json_response, post
from driftgauge.server.api.service import Service

PRECONDITION_FAILED = 412
JSON_ENCODED_FIELDS = ("gate", "labels", "since_seconds", "max_unscored")


@dataclass(frozen=True, kw_only=True)
class FlaggerHook(Extensible):
    """The body of a Flagger webhook. Flagger reads only the status code of the response."""

    metadata: Annotated[
        dict[str, str],
        fields.Dict(Name(), Text()),
        "The fields of /v1/canary as strings; `gate` and `labels` are JSON-encoded.",
    ]


EXAMPLE = {
    "monitor": "default",
    "label": "service_version",
    "baseline": "v1",
    "candidate": "v2",
    "since_seconds": 3600,
    "gate": [{"metric": "refusal", "max_regression": 0.03}],
}
HOOK_ROUTE_OPTIONS = {
    "example": {
        "name": "support",
        "metadata": {
            k: orjson.dumps(v).decode() if k in JSON_ENCODED_FIELDS else v
            for k, v in EXAMPLE.items()
        },
    },
    "openapi": {
        "responses": {
            str(PRECONDITION_FAILED): {
                "description": "The verdict is not the one that this hook requires.",
                "content": {"application/json": {"schema": get_schema(CanaryVerdict)}},
            }
        }
    },
}


@post(
    "/v1/canary",
    get_schema(CanaryRequest),
    get_schema(CanaryVerdict),
    example=EXAMPLE,
    operation_id="canary",
)
def get_canary_verdict(service: Service, body: CanaryRequest) -> CanaryVerdict:
    """Compare a monitor's live scores for two values of a label.

    The error rates hold under repeated polling. Scores are read from the configured
    `prometheus_url`; if they are unavailable, the verdict is `inconclusive`.
    """
    return _evaluate_canary_request(service, body)


@post(
    "/v1/canary/promote",
    get_schema(FlaggerHook),
    get_schema(CanaryVerdict),
    operation_id="promote",
    **HOOK_ROUTE_OPTIONS,
)
def confirm_promotion(service: Service, body: FlaggerHook) -> Response:
    """Serve Flagger's `confirm-promotion` hook: return 200 only if the canary passes."""
    return _respond_to_flagger_hook(service, body, "pass")


@post(
    "/v1/canary/rollback",
    get_schema(FlaggerHook),
    get_schema(CanaryVerdict),
    operation_id="rollback",
    **HOOK_ROUTE_OPTIONS,
)
def confirm_rollback(service: Service, body: FlaggerHook) -> Response:
    """Serve Flagger's `rollback` hook: return 200 only if the canary fails."""
    return _respond_to_flagger_hook(service, body, "fail")


def _evaluate_canary_request(service: Service, canary_request: CanaryRequest) -> CanaryVerdict:
    monitor, url = service.monitors[canary_request.monitor], service.settings.prometheus_url
    return service.run_coroutine_while_connected(evaluate_canary(canary_request, monitor, url))


def _respond_to_flagger_hook(
    service: Service, hook: FlaggerHook, expected_verdict: Verdict
) -> Response:
    """Return the canary's verdict with status 200 if it is `expected_verdict`, else 412."""
    request_fields: dict[str, object] = {**hook.metadata}
    for name in hook.metadata.keys() & JSON_ENCODED_FIELDS:
        try:
            request_fields[name] = orjson.loads(hook.metadata[name])
        except orjson.JSONDecodeError:
            raise InvalidRequest(f"metadata.{name}", "The value must be valid JSON.") from None
    result = _evaluate_canary_request(
        service, load_record(CanaryRequest, request_fields, "metadata")
    )
    return build_json_response(
        result, 200 if result.verdict == expected_verdict else PRECONDITION_FAILED
    )
