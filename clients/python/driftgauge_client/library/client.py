"""The `Client` class, with one method for each route of the service."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any, Self, cast

from driftgauge_client.errors import DriftgaugeError, InvalidRequest, JobFailed
from driftgauge_client.library.evaluation import (
    STREAM_HEADERS,
    OnEvent,
    ResumableEvaluation,
    build_job_headers,
    get_evaluation_url_path,
    get_job_url_path,
    poll_job,
    to_baseline_report,
)
from driftgauge_client.library.observer import Observer, OnResults
from driftgauge_client.library.python_scorers import PythonScoring
from driftgauge_client.library.transport import Transport, decode_json
from driftgauge_client.types import (
    DocumentFormat,
    Event,
    Forecast,
    GateSectionsDict,
    Job,
    Json,
    Progress,
    RankingDict,
    Report,
)

DEFAULT_URL = "http://127.0.0.1:8080"

type OnProgress = Callable[[Progress], object]


class Client:
    """A thread-safe client of a driftgauge service.

    Each method that sends a request raises a `DriftgaugeError` if the request fails. Extra keyword
    arguments (`options`) are sent as fields of the request body.

    Args:
        url: The base URL. Defaults to DRIFTGAUGE_URL, or else `DEFAULT_URL`.
        api_key: The bearer token. Defaults to DRIFTGAUGE_API_KEY.
        timeout: The read timeout of a connection, in seconds.
        patience: How long to retry an overloaded or restarting service, in seconds.
        on_results: A callback that receives each batch of results of `observe`.
        max_queued: The maximum number of cases that `observe` queues.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 300,
        patience: float = 30,
        on_results: OnResults | None = None,
        max_queued: int = 10_000,
    ) -> None:
        url = url or os.environ.get("DRIFTGAUGE_URL") or DEFAULT_URL
        api_key = api_key or os.environ.get("DRIFTGAUGE_API_KEY")
        self.transport = Transport(url, api_key, timeout, patience)
        self.observer = Observer(self.transport, on_results, max_queued)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Flush the queued observations and close the connections."""
        self.observer.flush()
        self.transport.session.close()

    def post(self, path: str, body: Mapping[str, Any]) -> Json:
        """POST `body` as JSON to `path`, and return the decoded response."""
        return cast(Json, self.transport.request_json("POST", path, dict(body)))

    def models(self) -> Json:
        """Return the models that the service offers."""
        return cast(Json, self.transport.request_json("GET", "/v1/models"))

    def perturb(self, texts: Sequence[str], **options: Any) -> Json:
        """Return perturbed variants of `texts`."""
        return self.post("/v1/perturb", {"texts": texts, **options})

    def similarity(self, pairs: Iterable[tuple[str, str] | Json], **options: Any) -> Json:
        """Score `pairs`, each a `(reference, candidate)` tuple or a dict with those keys."""
        pair_objects = [
            pair if isinstance(pair, dict) else {"reference": pair[0], "candidate": pair[1]}
            for pair in pairs
        ]
        return self.post("/v1/similarity", {"pairs": pair_objects, **options})

    def agreement(self, ratings: Sequence[Json], **options: Any) -> Json:
        """Return inter-rater agreement statistics for `ratings`."""
        return self.post("/v1/agreement", {"ratings": ratings, **options})

    def drift(self, reference: Sequence[Any], current: Sequence[Any], **options: Any) -> Json:
        """Test whether the `current` sample differs from the `reference` sample."""
        return self.post("/v1/drift", {"reference": reference, "current": current, **options})

    def compare(self, baseline: Report, candidate: Report, **options: Any) -> GateSectionsDict:
        """Return the `comparison` and `gate` sections for `candidate` against `baseline`."""
        reports = {"baseline": to_baseline_report(baseline), "candidate": candidate}
        return cast(GateSectionsDict, self.post("/v1/compare", reports | options))

    def rank(self, reports: Mapping[str, Report], **options: Any) -> list[RankingDict]:
        """Return one ranking for each subset of `reports` that measures the same test."""
        reply = self.post("/v1/reports/rankings", {"reports": dict(reports), **options})
        return cast(list[RankingDict], reply["rankings"])

    def mask(self, reports: Mapping[str, Report]) -> dict[str, Report]:
        """Return copies of `reports` with personal data and keys masked."""
        reply = self.post("/v1/reports/masked", {"reports": dict(reports)})
        return cast(dict[str, Report], reply["reports"])

    def render(
        self,
        format: DocumentFormat,
        reports: Mapping[str, Report],
        errors: Mapping[str, str] | None = None,
        **options: Any,
    ) -> str:
        """Render `reports`, keyed by evaluation name, as one document in `format`.

        `errors` has the error message of each evaluation that produced no report.
        """
        body = {"reports": dict(reports), **({"errors": dict(errors)} if errors else {})}
        return self.transport.request_bytes(
            "POST", f"/v1/reports/{format}", body | options
        ).decode()

    def observe(
        self,
        monitor: str,
        case: Mapping[str, Any] | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        **fields: Any,
    ) -> str:
        """Queue a production case for `monitor`, and return its id. Never blocks or raises.

        The case is `case` merged with `fields`, such as `input=` and `output=`. `labels` become the
        Prometheus labels of its scores.
        """
        return self.observer.observe(monitor, case, fields, labels)

    def dry_run(self, kind: str, request: Mapping[str, Any]) -> Forecast:
        """Validate `request` and estimate its cost, without calling a model."""
        body = {**PythonScoring(kind, request).request, "dry_run": True}
        return cast(Forecast, self.post(get_evaluation_url_path(kind), body))

    def evaluate(
        self,
        kind: str,
        request: Mapping[str, Any],
        *,
        on_progress: OnProgress | None = None,
        on_event: OnEvent | None = None,
        job: bool | str = False,
    ) -> Report:
        """Run an evaluation and return its report, resuming it if the service restarts.

        Args:
            kind: The evaluation kind, as in `/v1/evaluations/<kind>`.
            request: The request body.
            on_progress: Called with each progress update.
            on_event: Called with each event of the stream, for example to persist it.
            job: Whether to run it as a job, if the service supports jobs. A string is the
                idempotency key: the same key and request attach to the same job.

        Raises:
            InvalidRequest: The request is invalid.
            ProviderFailed: A provider failed before any item was scored.
            Unavailable: The service was unavailable for longer than `patience`.
            JobFailed: The job failed, was cancelled or expired.
        """
        if request.get("dry_run"):
            return cast(Report, self.dry_run(kind, request))
        headers = (
            build_job_headers(job if isinstance(job, str) else None) if job else STREAM_HEADERS
        )
        scoring = PythonScoring(kind, request)

        def dispatch_event(event: Event) -> None:
            if on_event and not (scoring.has_scorers and event["event"] == "report"):
                on_event(event)
            _notify_progress(event, on_progress)

        report = ResumableEvaluation(
            self.transport, kind, scoring.request, headers, dispatch_event
        ).run()
        if scoring.has_scorers:
            report = self._apply_python_scorers(kind, scoring, report)
            if on_event:
                on_event({"event": "report", "report": report})
        return report

    def submit(self, kind: str, request: Mapping[str, Any], key: str | None = None) -> Job:
        """Start a job and return it without waiting. `key` is the idempotency key.

        Raises:
            InvalidRequest: The request is invalid, or has Python scorers.
            JobFailed: The service does not support jobs.
        """
        if PythonScoring(kind, request).has_scorers:
            raise InvalidRequest("submit() cannot run Python scorers. Use evaluate(..., job=True).")
        headers = build_job_headers(key)

        def submit_once() -> Job:
            with self.transport.open_response(
                "POST", get_evaluation_url_path(kind), dict(request), headers
            ) as response:
                if response.status_code != HTTPStatus.ACCEPTED:
                    raise JobFailed("The service runs no jobs: DRIFTGAUGE_REDIS_URL is not set.")
                return cast(Job, decode_json(response.content))

        return self.transport.call_with_retries(submit_once)

    def job(self, id: str) -> Job:
        """Return the current state of the job `id`."""
        return cast(Job, self.transport.request_json("GET", get_job_url_path(id)))

    def cancel(self, id: str) -> None:
        """Cancel the job `id`."""
        self.transport.request_bytes("DELETE", get_job_url_path(id))

    def wait(self, id: str, *, on_progress: OnProgress | None = None) -> Report:
        """Poll the job `id` and return its report. Raises JobFailed if it ends without one."""
        for event in poll_job(self.transport, id):
            _notify_progress(event, on_progress)
        return event["report"]

    def _apply_python_scorers(
        self, kind: str, scoring: PythonScoring, unscored_report: Report
    ) -> Report:
        try:
            report = cast(
                Report,
                self.post(
                    get_evaluation_url_path(kind),
                    scoring.score_and_build_gate_request(unscored_report),
                ),
            )
        except InvalidRequest as error:  # InvalidRequest would imply that no model was called
            raise DriftgaugeError(f"The service rejected the Python scores. {error}") from error
        report["usage"], report["python_scorers"] = (
            unscored_report["usage"],
            unscored_report["python_scorers"],
        )
        report["counts"]["resumed"] = unscored_report["counts"].get("resumed", 0)
        report["notes"] = list(dict.fromkeys([*unscored_report["notes"], *report["notes"]]))
        return report


def _notify_progress(event: Event, on_progress: OnProgress | None) -> None:
    if on_progress and event["event"] in ("start", "progress"):
        on_progress(Progress(event.get("done", 0), event.get("planned", 0), event.get("usage", {})))
