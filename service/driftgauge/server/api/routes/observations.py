"""The route that scores posted observations of live traffic."""

from driftgauge.monitoring.observation_batch import (
    ObservationsReply,
    ObservationsRequest,
    score_observations,
)
from driftgauge.serialization.records import get_schema
from driftgauge.server.api.routing import post
from driftgauge.server.api.service import Service

EXAMPLE = {
    "monitor": "default",
    "labels": {"service_version": "v2"},
    "observations": [
        {"id": "chat-81", "input": "Where is my order?", "output": "One moment, please."}
    ],
}


@post(
    "/v1/observations",
    get_schema(ObservationsRequest),
    get_schema(ObservationsReply),
    example=EXAMPLE,
    operation_id="observe",
)
def post_observations(service: Service, body: ObservationsRequest) -> ObservationsReply:
    """Score live inputs and outputs with a configured monitor. The scores also feed /metrics."""
    monitor = service.monitors[body.monitor]
    create_wait_lease = service.waiting_caller_limit.create_lease
    return score_observations(monitor, body, service.submit_coroutine, create_wait_lease)
