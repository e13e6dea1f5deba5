"""Probes: evaluations that run for a Prometheus scrape, and their export as gauges."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, override

from marshmallow import INCLUDE, fields
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from driftgauge.core.report import Report
from driftgauge.core.score import Estimate, Metric
from driftgauge.errors import BadRequest, InvalidRequest, Problem
from driftgauge.evaluations.registry import EVALUATION_KINDS
from driftgauge.hashing import compute_hash
from driftgauge.metrics import normalize_score
from driftgauge.models.catalog import Catalog
from driftgauge.models.session import Session
from driftgauge.runs.request import RunLimits, RunRequest, get_request_schema
from driftgauge.runs.runner import Run
from driftgauge.serialization.schema import (
    MAX_NAME_LENGTH,
    Choice,
    Json,
    Number,
    Schema,
    format_name_suggestion,
    load_with_schema,
)
from driftgauge.shared import SharedState

HELP_BY_GAUGE = {
    "success": "1 if the model could be measured, whether it did well or not.",
    "duration_seconds": "How long the run took.",
    "timeout_seconds": "How long the run was allowed.",
    "timestamp_seconds": "When the run ended. Scrapes that share a run have the same time.",
    "info": "A hash of the probe's configuration.",
    "model_info": "Each version of the model that answered.",
    "items_planned": "Items in the probe.",
    "items_scored": "Items with all their scores.",
    "items_unscored": "Items that could not be measured.",
    "model_calls": "Model calls in the run, retries included.",
    "gate_passed": "1 if the probe's gate passed, 0 if it failed or was inconclusive.",
    "scores": "The number of scores in a metric's mean.",
    "score_ratio": "A metric's mean, with ratings rescaled to 0-1.",
    "score_low_ratio": "The lower end of the mean's 95% interval.",
    "score_high_ratio": "The upper end of the mean's 95% interval.",
    "value": "A metric that has no scale, such as a capacity.",
    "value_low": "The lower end of the value's 95% interval.",
    "value_high": "The upper end of the value's 95% interval.",
}


class ProbeGauges(Collector):
    """A collector for one probe result. Unlike a Gauge, it writes no multiprocess file for
    /metrics.
    """

    def __init__(self) -> None:
        self.families: dict[str, GaugeMetricFamily] = {}

    def add_sample(self, name: str, value: float, **labels: str) -> None:
        if name not in self.families:
            self.families[name] = GaugeMetricFamily(
                f"driftgauge_probe_{name}", HELP_BY_GAUGE[name], labels=list(labels)
            )
        self.families[name].add_metric(list(labels.values()), value)

    @override
    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self.families.values()


def render_probe_metrics(
    report: Report | None,
    is_measured: bool,
    signature: str,
    duration_seconds: float,
    timeout_seconds: float,
) -> str:
    """Return a probe's result in the Prometheus text format.

    Args:
        report: The run's report, or None if the run produced none.
        is_measured: Whether enough items were scored. If not, scores are omitted.
        signature: The hash of the probe's configuration.
        duration_seconds: The duration of the run.
        timeout_seconds: The timeout that applied to the run.
    """
    gauges = ProbeGauges()
    gauges.add_sample("success", is_measured)
    gauges.add_sample("duration_seconds", duration_seconds)
    gauges.add_sample("timeout_seconds", timeout_seconds)
    gauges.add_sample("timestamp_seconds", time.time())
    gauges.add_sample("info", 1, signature=signature)
    if report:
        _add_run_gauges(gauges, report)
    if report and is_measured:
        for name, estimate in report.metrics.items():
            _add_metric_gauges(gauges, name, estimate)
        if report.gate:
            gauges.add_sample("gate_passed", report.gate.verdict == "pass")
    return generate_latest(gauges).decode()


def _add_run_gauges(gauges: ProbeGauges, report: Report) -> None:
    counts = report.counts
    assert counts and report.usage
    gauges.add_sample("items_planned", counts.planned)
    gauges.add_sample("items_scored", counts.scored)
    gauges.add_sample("items_unscored", sum(counts.unscored.values()))
    gauges.add_sample("model_calls", report.usage.calls)
    if versions := report.subject.version:
        for version in sorted({version[:MAX_NAME_LENGTH] for version in versions.split(", ")}):
            gauges.add_sample("model_info", 1, version=version)


def _add_metric_gauges(gauges: ProbeGauges, name: str, estimate: Estimate) -> None:
    gauges.add_sample("scores", estimate.n or 0, metric=name)
    scale = estimate.scale
    for value, suffix in ((estimate.value, ""), (estimate.low, "_low"), (estimate.high, "_high")):
        if value is None:
            continue
        if scale and scale[0] >= 0:  # a cosine or a difference keeps its sign
            value = normalize_score(value, Metric(scale=scale)) or 0.0
        gauge = f"score{suffix}_ratio" if scale else f"value{suffix}"
        gauges.add_sample(gauge, value, metric=name, better=estimate.better)


log = logging.getLogger("driftgauge")

type FinishRun = Callable[[Run], Awaitable[Report]]

MAX_UNSCORED_SHARE = 0.1  # above this, the scored items do not represent the test
REPLY_MARGIN_SECONDS = 0.5  # subtracted from the scrape timeout, to deliver the response
POLL_SECONDS = 0.05
RUNNING = "running"


class ProbeConfig(Schema):
    """A probe's own fields. Other fields form the evaluation request, without its model."""

    class Meta:
        unknown = INCLUDE

    kind = Choice(EVALUATION_KINDS, required=True)
    timeout_seconds = Number(0.1, 3600, "A shorter scrape timeout wins.", load_default=60)
    # Under a minute, so that scrapes a minute apart each get a new result.
    min_interval_seconds = Number(0, 10**7, "How long a result is cached.", load_default=55)


def build_probe_field(**options: Any) -> fields.Nested:
    """Return the marshmallow field for an entry of `probes`."""
    return fields.Nested(ProbeConfig, **options)


class Probe:
    """A validated evaluation request, whose subject each scrape supplies."""

    def __init__(self, name: str, config: Json, catalog: Catalog) -> None:
        self.config = config
        self.evaluation_type = EVALUATION_KINDS[config["kind"]].evaluation_type
        self.signature = compute_hash(config)
        schema = get_request_schema(self.evaluation_type)()
        # If the evaluation has no `model` field, the target is its judge.
        self.subject_field = "model" if "model" in schema.fields else "judge"
        request_fields = {
            key: value for key, value in config.items() if key not in ProbeConfig().fields
        }
        for key in request_fields.keys() & {self.subject_field, "dry_run", "resume"}:
            message = "Remove this key: a probe always runs a new evaluation of its `target`."
            raise InvalidRequest(f"probes.{name}.{key}", message)
        try:
            self.request: RunRequest = load_with_schema(
                schema, {**request_fields, self.subject_field: "local"}
            )
            self._require_any_compatible_model(catalog)
        except InvalidRequest as error:
            raise InvalidRequest("", f"probes.{name}.{error}") from None

    def _require_any_compatible_model(self, catalog: Catalog) -> None:
        """Raise InvalidRequest if every model rejects the request, e.g. for its context size."""
        for model in catalog.describe_allowed_models().models:
            try:
                self.evaluation_type(self.build_request(model.name, 0).evaluation, Session(catalog))
                return
            except InvalidRequest as error:
                last_error = error
        raise last_error

    def build_request(self, target: str, timeout_seconds: float) -> RunRequest:
        """Return the run request for the model `target`, limited to `timeout_seconds`."""
        request, budget = self.request, self.request.options.budget
        if budget.max_seconds is None or timeout_seconds < budget.max_seconds:
            budget = replace(budget, max_seconds=timeout_seconds)
        subject: Json = {self.subject_field: target}
        evaluation = replace(request.evaluation, **subject)
        return RunRequest(evaluation, replace(request.options, budget=budget), request.body)


class ProbeRunner:
    """Runs the configured probes and caches their results.

    The constructor raises InvalidRequest for an invalid entry of `configs`.
    """

    def __init__(
        self,
        configs: Mapping[str, Json],
        catalog: Catalog,
        run_limits: RunLimits,
        shared: SharedState,
    ) -> None:
        self.catalog = catalog
        self.run_limits = run_limits
        self._probes = {name: Probe(name, config, catalog) for name, config in configs.items()}
        self._shared = shared

    async def get_or_run_probe_metrics(
        self,
        probe_name: str,
        target: str,
        scrape_timeout: float | None,
        finish_run: FinishRun,
        catalog: Catalog,
    ) -> str:
        """Run a probe and return its result in the Prometheus text format.

        Scrapes that overlap, or arrive within `min_interval_seconds`, share one run.

        Args:
            module: The probe's name.
            target: The name of the model to evaluate.
            scrape_timeout: Prometheus's timeout in seconds, if it sent one.
            finish_run: Completes a started run.
            catalog: The models that the caller may use.

        Raises:
            BadRequest: `module` or `target` is not configured.
        """
        if not (probe := self._probes.get(probe_name)):
            suggestion = format_name_suggestion(probe_name, self._probes)
            raise BadRequest(f"module: No such probe is configured. {suggestion}")
        if target != "local" and not self.catalog.is_configured(target):
            raise BadRequest("target: Name a model in the configuration file, or `local`.")
        timeout_seconds = probe.config["timeout_seconds"]
        if scrape_timeout is not None:
            timeout_seconds = min(
                timeout_seconds, max(scrape_timeout - REPLY_MARGIN_SECONDS, scrape_timeout / 2)
            )
        model_identity = catalog.get_model(target, "target").identity
        key = f"probe-{compute_hash(probe_name, probe.signature, model_identity)}"
        start_time = time.monotonic()

        def render_metrics(report: Report | None) -> str:
            elapsed_seconds = time.monotonic() - start_time
            return render_probe_metrics(
                report,
                _has_enough_scored_items(report),
                probe.signature,
                elapsed_seconds,
                timeout_seconds,
            )

        # The RUNNING marker is a lock that expires if its worker dies.
        while (
            cached := await self._store_shared_value(
                key, RUNNING, timeout_seconds + 1, replace=False
            )
        ) == RUNNING:
            if time.monotonic() - start_time + POLL_SECONDS >= timeout_seconds:
                return render_metrics(None)
            await asyncio.sleep(POLL_SECONDS)
        if cached:
            return cached
        remaining_seconds = timeout_seconds - (time.monotonic() - start_time)
        text = render_metrics(
            await self._run_probe(probe_name, target, remaining_seconds, finish_run, catalog)
        )
        ttl_seconds = probe.config["min_interval_seconds"] - (time.monotonic() - start_time)
        await self._store_shared_value(key, text, max(ttl_seconds, 4 * POLL_SECONDS), replace=True)
        return text

    async def _store_shared_value(
        self, key: str, text: str, ttl_seconds: float, *, replace: bool
    ) -> str | None:
        return await asyncio.to_thread(
            self._shared.store_and_get_previous, key, text, ttl_seconds, replace=replace
        )

    async def _run_probe(
        self,
        probe_name: str,
        target: str,
        timeout_seconds: float,
        finish_run: FinishRun,
        catalog: Catalog,
    ) -> Report | None:
        probe, report = self._probes[probe_name], None
        try:
            async with asyncio.timeout(timeout_seconds):
                request = probe.build_request(target, timeout_seconds)
                run = await asyncio.to_thread(
                    Run, probe.evaluation_type, request, catalog, self.run_limits
                )
                await run.start()
            report = await finish_run(run)
            if _has_enough_scored_items(report):
                return report
            cause: object = (report.counts and report.counts.unscored) or report.status
        except (Problem, TimeoutError) as error:
            cause = str(error) or "timeout"
        log_fields = {"module": probe_name, "target": target, "cause": cause}
        log.warning("probe_failed", extra={"fields": log_fields})
        return report


def _has_enough_scored_items(report: Report | None) -> bool:
    """Return whether `report` is complete, with at most MAX_UNSCORED_SHARE of items unscored."""
    if not report or report.status == "partial" or not (report.counts and report.counts.scored):
        return False
    return sum(report.counts.unscored.values()) <= MAX_UNSCORED_SHARE * report.counts.planned
