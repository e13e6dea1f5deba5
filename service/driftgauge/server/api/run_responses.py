"""Running an evaluation for a request, with a report, an event stream or a job as response."""

import asyncio
import queue
import re
import secrets
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from flask import Response, request

from driftgauge.core.item import Item
from driftgauge.errors import Unavailable, Unmeasured
from driftgauge.evaluations.base import Evaluation
from driftgauge.runs.request import RunRequest
from driftgauge.runs.runner import Run
from driftgauge.serialization.records import get_non_default_fields
from driftgauge.server.api.auth import get_api_key
from driftgauge.server.api.connection import (
    DISCONNECT_POLL_SECONDS,
    get_client_socket,
    is_disconnected,
)
from driftgauge.server.api.problems import build_problem_details
from driftgauge.server.api.routing import build_json_response, encode_json_line
from driftgauge.server.api.service import Service

NDJSON = "application/x-ndjson"
HEARTBEAT_SECONDS = 1
MODEL_FIELDS = {"model", "models", "judge"}  # a request with one of these makes model calls
RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)


def run_evaluation_and_respond(
    service: Service, evaluation_type: type[Evaluation[Any, Any]], body: RunRequest
) -> Response:
    """Run an evaluation and return the response that the request headers select.

    Args:
        service: The worker's state.
        evaluation_type: The evaluation to run.
        body: The request, loaded with the request schema of `evaluation_type`.

    Returns:
        A job for `Prefer: respond-async`, an event stream if the client accepts NDJSON, and
            otherwise the report or the dry run's estimate.

    Raises:
        Unavailable: The server is shutting down, or `max_runs` is reached.
    """
    if service.is_draining:
        raise Unavailable("The server is shutting down. Try again.")
    with ExitStack() as cleanup:
        cleanup.enter_context(service.evaluation_limit.create_lease())
        run = Run(evaluation_type, body, service.catalog, service.settings.run_limits)

        def start_run() -> None:
            meter = service.catalog.meter
            if meter and not body.options.dry_run and MODEL_FIELDS & body.body.keys():
                meter.require_remaining_quota()
            service.run_coroutine_while_connected(run.start())

        prefers_job = RESPOND_ASYNC.search(request.headers.get("Prefer", ""))
        if service.jobs and prefers_job and not body.options.dry_run:
            idempotency_key = request.headers.get("Idempotency-Key") or secrets.token_hex()
            service.cpu_gate.release()
            job = service.jobs.submit(
                run, start_run, get_job_owner_api_key(service), idempotency_key
            )
            response = build_json_response(job, 202)
            response.headers["Location"] = f"/v1/jobs/{job.id}"
            response.headers["Preference-Applied"] = "respond-async"
            return response
        start_run()
        cancellation = Unmeasured("cancelled", "The client disconnected.")
        cleanup.callback(lambda: service.loop.call_soon_threadsafe(run.stop, cancellation))
        if request.accept_mimetypes.best_match(["application/json", NDJSON]) != NDJSON:
            return build_json_response(
                service.run_coroutine_while_connected(_finish_or_estimate_run(service, run))
            )
        events = _finish_run_and_stream_events(
            service, run, get_client_socket(request), request.environ["request.id"]
        )
        response = Response(events, content_type=NDJSON, headers={"X-Accel-Buffering": "no"})
        response.call_on_close(cleanup.pop_all().close)
        return response


def get_job_owner_api_key(service: Service) -> str:
    """Return the API key that owns this request's jobs, or "" if no keys are configured."""
    return get_api_key(request) if service.settings.callers_by_key else ""


async def _finish_or_estimate_run(service: Service, run: Run) -> object:
    if run.options.dry_run:
        return await asyncio.to_thread(run.build_dry_run)
    return await service.finish_run(run)


def _finish_run_and_stream_events(
    service: Service, run: Run, client_socket: socket.socket | None, request_id: str
) -> Iterator[bytes]:
    """Yield NDJSON events until the run ends or the client disconnects."""
    yield encode_json_line(
        {"event": "start", "report": run.header, "planned": len(run.schedule.items)}
    )
    item_queue = queue.SimpleQueue[Sequence[Item]]()
    run.on_items = item_queue.put
    report_future = service.submit_coroutine(_finish_or_estimate_run(service, run))
    report_future.add_done_callback(lambda _: item_queue.put(()))
    next_heartbeat_time = 0.0
    while not (report_future.done() and item_queue.empty()):
        lines = [
            encode_json_line({"event": "item", "item": item})
            for item in _drain_item_queue(item_queue)
        ]
        if lines or time.monotonic() > next_heartbeat_time:
            next_heartbeat_time = time.monotonic() + HEARTBEAT_SECONDS
            lines.append(
                encode_json_line(
                    {"event": "progress", **get_non_default_fields(run.get_progress())}
                )
            )
        if is_disconnected(client_socket):
            return
        if lines:
            yield b"".join(lines)
    try:
        yield encode_json_line({"event": "report", "report": report_future.result()})
    except Exception as error:
        yield encode_json_line(
            {"event": "error", "error": build_problem_details(error, request_id)}
        )


def _drain_item_queue(item_queue: queue.SimpleQueue[Sequence[Item]]) -> list[Item]:
    """Return all queued items, waiting up to DISCONNECT_POLL_SECONDS for the first."""
    try:
        items = [*item_queue.get(timeout=DISCONNECT_POLL_SECONDS)]
    except queue.Empty:
        return []
    time.sleep(0.002)  # items arrive in bursts; batch them into one write
    while not item_queue.empty():
        items += item_queue.get()
    return items
