"""Monitors: scoring live observations, and counting the scores for Prometheus."""

import asyncio
import logging
import os
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from prometheus_client import generate_latest

from driftgauge.core.item import NOT_RUN, Item
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.models.catalog import Catalog
from driftgauge.monitoring.capture import CaptureWriter
from driftgauge.monitoring.labels import LabelRegistry, LabelSet
from driftgauge.monitoring.monitored_scorer import MonitoredScorer
from driftgauge.monitoring.observation import NO_TEXT, Observation, ScoringState
from driftgauge.monitoring.scoring_queues import (
    HourlyCallLimit,
    ScoringQueue,
    apply_inline_scorers,
    create_monitor_context,
)
from driftgauge.monitoring.series import MONITOR_TALLY_KEY, MonitorCollector, MonitorCounts, Tally
from driftgauge.monitoring.settings import DEFAULT_MONITOR, MonitorConfig, build_default_monitor
from driftgauge.monitoring.store import ReplicaStore
from driftgauge.scorers.scorer_set import ScorerSet
from driftgauge.scorers.signature import compute_case_fingerprint
from driftgauge.serialization.schema import format_name_suggestion, reject_duplicates
from driftgauge.shared import SharedState

log = logging.getLogger("driftgauge")

type SubmitCoroutine = Callable[
    [Coroutine[Any, Any, None]], Future[None]
]  # schedules on the event loop

MAX_TRACKED_UNITS = 50_000
LOAD_RETRY_SECONDS = 10


class Monitor:
    """Scores observations with the scorers of one configured monitor.

    Its synchronous methods block, so call them from request threads, not the event loop.
    """

    def __init__(
        self,
        name: str,
        config: MonitorConfig,
        catalog: Catalog,
        workers: int,
        shared: SharedState,
        store: ReplicaStore,
    ) -> None:
        self.name = name
        self.config = config
        self._store = store
        self._turn_counts = Counter[int]()
        reject_duplicates("labels", config.labels)
        catalog.get_embedder(config.embedder)
        scorers = ScorerSet(config.scorers, create_monitor_context(config, catalog)).scorers
        self._scorers = [*map(MonitoredScorer, scorers)]
        self.series = {
            series.name: series for scorer in self._scorers for series in scorer.iter_series()
        }
        self.reported_names = {scorer.name for scorer in self._scorers if scorer.is_reported}
        limits = config.max_label_values, config.label_idle_seconds
        self.labels = LabelRegistry(name, config.label_names, *limits, store)
        self.counts = MonitorCounts(name, self.series.values(), self.labels, store)

        self._inline_scorers = [
            s for s in scorers if not (s.uses_judge or s.uses_embedder or s.uses_local_model)
        ]
        self.queues: list[ScoringQueue] = []
        if local := [s for s in scorers if not s.uses_judge and s not in self._inline_scorers]:
            self.queues.append(
                ScoringQueue(name, local, config, catalog, None, self._record_scores_and_failures)
            )
        if judged := [s for s in scorers if s.uses_judge]:
            if 0 < config.max_calls_per_hour < workers:
                raise InvalidRequest(
                    "max_calls_per_hour", f"Give 0, or at least the worker count ({workers})."
                )
            call_limit = HourlyCallLimit(name, config.max_calls_per_hour, workers, shared)
            self.queues.append(
                ScoringQueue(
                    name, judged, config, catalog, call_limit, self._record_scores_and_failures
                )
            )
        # If scorers in several queues share a metric, the slowest queue records it.
        queued_metrics: set[str] = set()
        for queue in reversed(self.queues):
            queue.metrics = [metric for metric in queue.metrics if metric not in queued_metrics]
            queued_metrics.update(queue.metrics)
        self._inline_metrics = [metric for metric in self.series if metric not in queued_metrics]

        self._capture = None
        if config.capture:
            path = Path(config.capture.path)
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                remedy = "The file's directory must exist and be writable"
                raise InvalidRequest("capture.path", f"{remedy}: {path}")
            include_contexts = any("contexts" in scorer.required_fields for scorer in scorers)
            self._capture = CaptureWriter(name, config.capture, include_contexts, store)

    def score_inline(
        self, observations: Sequence[Observation], submit: SubmitCoroutine
    ) -> list[ScoringState]:
        """Count `observations`, apply the scorers that need no model, and return their states.

        `submit` schedules the scoring on the event loop. Pass the result to `score_deferred`.
        """
        scorings, totals = self._register_observations(observations)
        if self._inline_scorers and scorings:
            submit(apply_inline_scorers(self._inline_scorers, scorings)).result()
        self._record_scores_and_failures(scorings, self._inline_metrics, totals)
        for queue in self.queues:
            pending = {*queue.filter_pending(scorings)}
            self._record_scores_and_failures(
                [scoring for scoring in scorings if scoring not in pending], queue.metrics
            )
        return scorings

    async def score_deferred(self, scorings: Sequence[ScoringState], *, wait: bool) -> None:
        """Apply judges and local models to `scorings`: now if `wait` is true, else from a queue."""
        batches = [
            (queue, pending) for queue in self.queues if (pending := queue.filter_pending(scorings))
        ]
        if wait:
            await asyncio.gather(
                *(queue.score_and_record_batch(pending) for queue, pending in batches)
            )
        else:
            for queue, pending in batches:
                await queue.enqueue_and_shed_overflow(
                    [scoring for scoring in pending if scoring.is_new]
                )

    def increment_rejected_counter(self, count: int) -> None:
        """Add `count` invalid observations to the `rejected` counter."""
        self.counts.add_tallies(
            {self.labels.empty_label_set: {MONITOR_TALLY_KEY: {"rejected": count}}}
        )

    def _register_observations(
        self, observations: Sequence[Observation]
    ) -> tuple[list[ScoringState], dict[LabelSet, Counter[str]]]:
        """Return the scoring states, and the increments of the monitor's counters by label set."""
        label_sets = [
            tuple(observation.labels.get(name, "") for name in self.labels.names)
            for observation in observations
        ]
        exported_by_requested = self.labels.register_and_limit_label_sets(dict.fromkeys(label_sets))
        # A span ends before its parent, which may therefore come in a later export.
        keys = (
            _get_deduplication_keys(observation, key)
            for observation in observations
            for key in (observation.key, observation.parent_key)
            if key
        )
        new_keys = self._store.register_new_keys({key for pair in keys for key in pair if key})
        scorings, totals = [], defaultdict[LabelSet, Counter[str]](Counter)
        monitor_totals = totals[self.labels.empty_label_set]
        for observation, requested in zip(observations, label_sets, strict=True):
            exported = exported_by_requested[requested]
            arrival_key, content_key = _get_deduplication_keys(observation, observation.key)
            if arrival_key is None or arrival_key in new_keys:
                monitor_totals["observations"] += 1
                monitor_totals["without_text"] += observation.missing_reason == NO_TEXT
                monitor_totals["folded"] += exported != requested
            is_new = content_key is None or content_key in new_keys
            if observation.trace_id is not None:  # an export may hold a call twice
                new_keys -= {arrival_key, content_key}
            if observation.missing_reason != NO_TEXT:
                item = self._build_unscored_item(observation)
                scorings.append(ScoringState(observation, item, exported, is_new))
                if is_new:
                    totals[exported]["earlier_turns"] += self._assign_turn_number(observation) - 1
        return scorings, totals

    def _build_unscored_item(self, observation: Observation) -> Item:
        """Return an item with the initial state of scoring metric for `observation`.

        All scorers share one random draw, so equal sample rates select the same observations.
        """
        sample_draw, states = random.random(), dict[str, str]()
        for scorer in self._scorers:
            if state := scorer.get_initial_unscored_reason(observation, sample_draw):
                for name in scorer.metrics:
                    if states.get(name) != NOT_RUN:  # scorers may share a metric
                        states[name] = state
        id = observation.case.id or compute_case_fingerprint(observation.case, None)
        return Item(id=id, unit=id, unscored=states)

    def _assign_turn_number(self, observation: Observation) -> int:
        """Return the observation's 1-based turn number, from its `unit` or its prompt's history."""
        if (unit := observation.case.unit) is None:
            return 1 + sum(message.role == "assistant" for message in observation.case.messages)
        if len(self._turn_counts) > MAX_TRACKED_UNITS:
            self._turn_counts.clear()
        self._turn_counts[hash(unit)] += 1
        return self._turn_counts[hash(unit)]

    def _record_scores_and_failures(
        self,
        scorings: Sequence[ScoringState],
        metrics: Sequence[str],
        totals: Mapping[LabelSet, Tally] | None = None,
    ) -> None:
        """Add the scores of `metrics` and the `totals` to the series; log and capture failures."""
        scorings = [scoring for scoring in scorings if scoring.is_new]
        items_by_label_set = defaultdict[LabelSet, list[Item]](list)
        for scoring in scorings:
            items_by_label_set[scoring.label_set].append(scoring.item)
        tallies = defaultdict[LabelSet, dict[str, Tally]](dict)
        for label_set, tally in (totals or {}).items():
            tallies[label_set][MONITOR_TALLY_KEY] = tally
        for label_set, items in items_by_label_set.items():
            for metric in metrics:
                series = self.series[metric]
                tallies[label_set][series.key] = series.tally_items(items)
        if tallies:
            self.counts.add_tallies(tallies)
        self._log_and_capture_failing_scores(scorings, metrics)

    def _log_and_capture_failing_scores(
        self, scorings: Sequence[ScoringState], metrics: Sequence[str]
    ) -> None:
        """Log each score of `metrics` that crosses a threshold, and capture its observation."""
        failures = []
        thresholded = [
            (name, scorer)
            for scorer in self._scorers
            for name in scorer.thresholded_metrics
            if name in metrics
        ]
        for name, scorer in thresholded:
            for scoring in scorings:
                score = scoring.item.scores.get(name)
                if score is None or scorer.min_passing_score <= score <= scorer.max_passing_score:
                    continue
                self._log_failing_score(scoring, name, score)
                if scoring.observation.response and not scoring.is_captured:
                    scoring.is_captured = True
                    failures.append((scoring.item.id, scoring.observation))
        if self._capture and failures:
            self._capture.write_failures_within_quota(failures)

    def _log_failing_score(self, scoring: ScoringState, metric: str, score: float) -> None:
        observation = scoring.observation
        required_fields = {
            "monitor": self.name,
            "scorer": metric,
            "id": scoring.item.id,
            "score": score,
        }
        optional_fields = {"labels": observation.labels, "trace_id": observation.trace_id}
        log.info(
            "low_score",
            extra={"fields": required_fields | {k: v for k, v in optional_fields.items() if v}},
        )


def _get_deduplication_keys(
    observation: Observation, key: str | None
) -> tuple[str | None, str | None]:
    """Return the keys that deduplicate the observation's arrival and its scores.

    They differ for a traced call, which may arrive first without its text.
    """
    if key is None or observation.trace_id is None:
        return key, key
    return key, None if observation.missing_reason == NO_TEXT else f"{key}+"


class MonitorRegistry:
    """The configured monitors and the default monitor, by name.

    The constructor raises InvalidRequest for an invalid entry of `configs`.
    """

    def __init__(
        self,
        configs: Mapping[str, MonitorConfig],
        catalog: Catalog,
        workers: int,
        shared: SharedState,
    ) -> None:
        store = ReplicaStore(shared)
        self._monitors: dict[str, Monitor] = {}
        self._monitor_names_by_service: dict[str, str] = {}
        for name, config in {DEFAULT_MONITOR: build_default_monitor(), **configs}.items():
            try:
                self._monitors[name] = Monitor(name, config, catalog, workers, shared, store)
                for service in config.otel.services:
                    if (other := self._monitor_names_by_service.setdefault(service, name)) != name:
                        raise InvalidRequest("otel.services", f"'{other}' also lists '{service}'.")
            except InvalidRequest as error:
                raise InvalidRequest("", f"monitors.{name}.{error}") from None
        self._queues = [queue for monitor in self._monitors.values() for queue in monitor.queues]
        has_local_models = any(queue.has_local_models for queue in self._queues)
        self.unready_reason = (
            "The models that monitors need are loading." if has_local_models else None
        )
        self._collector = MonitorCollector(monitor.counts for monitor in self._monitors.values())

    def __getitem__(self, name: str) -> Monitor:
        if name not in self._monitors:
            raise InvalidRequest(
                "monitor",
                f"No such monitor is configured. {format_name_suggestion(name, self._monitors)}",
            )
        return self._monitors[name]

    def get_service_monitor_or_default(self, service: str) -> Monitor:
        """Return the monitor for spans whose service.name is `service`, or the default monitor."""
        return self._monitors.get(
            self._monitor_names_by_service.get(service, service), self._monitors[DEFAULT_MONITOR]
        )

    def render_metrics(self) -> bytes:
        """Return all monitors' series in the Prometheus text format."""
        return generate_latest(self._collector)

    async def load_local_models_until_ready(self) -> None:
        """Load the monitors' local models, retrying every LOAD_RETRY_SECONDS until they load."""
        while self.unready_reason:
            try:
                for queue in self._queues:
                    await queue.load_local_models()
                self.unready_reason = None
            except Unmeasured as failure:
                self.unready_reason = (
                    f"A model that a monitor needs did not load ({failure.reason})."
                )
                log.warning("model_not_loaded", extra={"fields": {"detail": str(failure)}})
                await asyncio.sleep(LOAD_RETRY_SECONDS)

    async def close(self, timeout_seconds: float = 0) -> None:
        """Drain all queues concurrently for up to `timeout_seconds`, and shed the rest."""
        await asyncio.gather(*(queue.close(timeout_seconds) for queue in self._queues))
