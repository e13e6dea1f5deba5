"""Runs one evaluation to completion, across restarts of the service."""

import time
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from http import HTTPStatus
from typing import Any, cast
from urllib.parse import quote

from driftgauge_client.errors import DriftgaugeError, InvalidRequest, JobFailed, Unavailable
from driftgauge_client.library.checkpoint import Checkpoint, UsageTracker
from driftgauge_client.library.transport import (
    RetryPolicy,
    Transport,
    build_problem_error,
    decode_json,
    iter_ndjson_events,
)
from driftgauge_client.types import Event, Job, Report

MAX_POLL_INTERVAL_SECONDS = 2.0
STREAM_HEADERS = {"Accept": "application/x-ndjson"}
NON_BASELINE_SECTIONS = ("gate", "comparison", "review")

type OnEvent = Callable[[Event], object]


def get_evaluation_url_path(kind: str) -> str:
    """Return the URL path that runs an evaluation of `kind`."""
    return f"/v1/evaluations/{quote(kind, safe='')}"


def get_job_url_path(job_id: str) -> str:
    """Return the URL path of the job `job_id`."""
    return f"/v1/jobs/{quote(job_id, safe='')}"


def build_job_headers(idempotency_key: str | None) -> dict[str, str]:
    """Return the headers that request a job. `idempotency_key` defaults to a random one."""
    return {
        **STREAM_HEADERS,
        "Prefer": "respond-async",
        "Idempotency-Key": idempotency_key or uuid.uuid4().hex,
    }


def to_baseline_report(report: Report) -> Report:
    """Return a copy of `report` without the sections that a baseline does not need."""
    return cast(Report, {k: v for k, v in report.items() if k not in NON_BASELINE_SECTIONS})


class ResumableEvaluation:
    """An evaluation whose retries resume from the received items, with the remaining budget."""

    def __init__(
        self,
        transport: Transport,
        kind: str,
        request: Mapping[str, Any],
        headers: Mapping[str, str],
        on_event: OnEvent,
    ) -> None:
        self.transport, self.kind, self.headers, self.on_event = transport, kind, headers, on_event
        self.body, self.budget = dict(request), request.get("budget")
        self.checkpoint = Checkpoint(request.get("resume"))
        self.usage_tracker = UsageTracker()
        self.retry_policy = RetryPolicy(transport)

    def run(self) -> Report:
        """Return the report, retrying while the service is unavailable.

        Raises:
            DriftgaugeError: The evaluation failed. It is an InvalidRequest only if no attempt has
                started measuring.
        """
        try:
            return self.retry_policy.build_retrier()(self._run_attempt)
        except InvalidRequest as error:
            if not self.usage_tracker.previous_attempts:
                raise
            detail = f"The run was interrupted, and the service refused to resume it. {error}"
            raise DriftgaugeError(detail, error.status, error.errors) from error

    def _run_attempt(self) -> Report:
        try:
            with closing(self._send_request_and_iter_events()) as stream:
                for event in stream:
                    if event["event"] == "item":
                        self.retry_policy.reset_failures()
                    self.checkpoint.apply_event(event)
                    self.usage_tracker.apply_event(event)
                    self.on_event(event)
                    if event["event"] == "report":
                        return self._finalize_report(event["report"])
            raise Unavailable("The service closed the connection before sending the report.")
        except Unavailable:
            # A job's request must not change, because only an identical one attaches to it.
            if self.usage_tracker.is_streaming:
                self.usage_tracker.record_interrupted_attempt()
                self.body["resume"] = self.checkpoint.to_resume_report()
                if self.budget:
                    self.body["budget"] = self.usage_tracker.get_remaining_budget(self.budget)
            raise

    def _send_request_and_iter_events(self) -> Generator[Event]:
        """Send the request and yield its events, from the response stream or by polling a job."""
        path = get_evaluation_url_path(self.kind)
        with self.transport.open_response("POST", path, self.body, self.headers) as response:
            if response.status_code != HTTPStatus.ACCEPTED:
                for event in iter_ndjson_events(response):
                    if event["event"] == "error":
                        raise build_problem_error(event["error"])
                    yield event
                return
            job: Job = decode_json(response.content)
        yield {"event": "job", "id": job["id"]}
        yield from poll_job(self.transport, job["id"])

    def _finalize_report(self, report: Report) -> Report:
        if report.get("stopped", {}).get("reason") == "shutdown":
            raise Unavailable("The service shut down during the run.")
        if self.usage_tracker.previous_attempts:
            report["usage"] = self.usage_tracker.get_total_usage()
        return report


def poll_job(transport: Transport, job_id: str) -> Iterator[Event]:
    """Yield `progress` events for the job `job_id`, and then its `report` event.

    Raises:
        JobFailed: The job is unknown, has expired, or ended without a report.
    """
    interval_seconds = 0.05
    try:
        while (job := transport.request_json("GET", get_job_url_path(job_id)))["status"] in (
            "queued",
            "running",
        ):
            yield cast(Event, {"event": "progress", **(job.get("progress") or {})})
            time.sleep(interval_seconds := min(1.5 * interval_seconds, MAX_POLL_INTERVAL_SECONDS))
    except InvalidRequest as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        raise JobFailed(f"The job {job_id} is not known, or has expired.", error.status) from error
    if not job.get("report"):
        detail = (job.get("error") or {}).get("detail", "")
        raise JobFailed(f"The job {job_id} ended as {job['status']}. {detail}".strip())
    yield {"event": "report", "report": job["report"]}
