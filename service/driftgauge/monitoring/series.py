"""The monitors' Prometheus series: tallying scores and exporting the tallies."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal, override

import orjson
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from driftgauge.core.item import Item
from driftgauge.core.score import Metric
from driftgauge.hashing import compute_hash
from driftgauge.metrics import RATIO_BUCKETS, normalize_score
from driftgauge.monitoring.labels import LabelRegistry, LabelSet
from driftgauge.monitoring.store import ReplicaStore

type Tally = Mapping[str, float]
type SeriesSample = tuple[
    str, str, Mapping[str, str], float
]  # a family, a suffix, labels and a value

PREFIX = "driftgauge_monitor_"
BINARY_BUCKETS = (0, 1)
LENGTH_BUCKETS = tuple(2**power for power in range(16))
# The declared labels of a monitor must not collide with built-in or recording-rule labels.
RESERVED_LABELS = (
    *("monitor", "scorer", "reason", "le", "job", "instance"),
    *("of", "window", "period", "per", "limit", "unscaled"),
)
NOT_SAMPLED, CALL_LIMIT_REACHED, SHED, NOT_APPLICABLE = (
    "not_sampled",
    "budget",
    "shed",
    "not_applicable",
)
TOOL_STEP = "tool_step"  # a reply that has tool calls and no text
SKIP_REASONS = (NOT_SAMPLED, CALL_LIMIT_REACHED, SHED, NOT_APPLICABLE, TOOL_STEP)
MONITOR_TALLY_KEY = ""  # the tally of the monitor itself, beside those of its scores
TOTAL_FAMILIES = ("observations", "rejected", "without_text", "folded")
START_TIME_FAMILY = "start_time_seconds"
FAMILIES = {
    "observations": ("counter", "Observations received."),
    "rejected": ("counter", "Observations refused as invalid, in requests that were taken."),
    "without_text": ("counter", "Model calls in spans or logs that had no text."),
    "folded": ("counter", "Observations with a label value that was counted as other."),
    "earlier_turns": ("counter", "The turns that came before each observation, summed."),
    START_TIME_FAMILY: ("gauge", "When this replica began to count for these label values."),
    "score_ratio": ("histogram", "Scores of observations, with ratings rescaled to 0-1."),
    "value": ("histogram", "Scores of observations that have no scale, as lengths do."),
    "score_squares": ("counter", "The sum of squared scores, from which their variance follows."),
    "unscored": ("counter", "Scores that were tried and could not be measured."),
    "skipped": ("counter", f"Scores left out on purpose: {', '.join(SKIP_REASONS)}."),
    "scorer_info": ("gauge", "The direction in which a score is better."),
    "floor_ratio": ("gauge", "The lowest acceptable mean score, from the configuration."),
    "ceiling_ratio": ("gauge", "The highest acceptable mean score, from the configuration."),
}


@dataclass(frozen=True)
class Series:
    """One metric of one monitor. `floor` and `ceiling` are on the metric's own scale."""

    name: str
    metric: Metric
    binary: bool
    better: Literal["higher", "lower", "neither"]
    floor: float | None = None
    ceiling: float | None = None

    @property
    def family(self) -> str:
        return "score_ratio" if self.metric.scale else "value"

    @cached_property
    def buckets(self) -> Sequence[float]:
        bounds = (
            LENGTH_BUCKETS
            if not self.metric.scale
            else BINARY_BUCKETS
            if self.binary
            else RATIO_BUCKETS
        )
        return (*bounds, float("inf"))

    @cached_property
    def key(self) -> str:
        """The tally key. It includes the scale, so changing that in a reload resets the counts."""
        return compute_hash(self.name, self.metric.scale, self.binary)

    def to_exported_value(self, score: float) -> float:
        """Return `score` rescaled to 0-1, or unchanged if the metric has no scale."""
        ratio = normalize_score(score, self.metric)
        return score if ratio is None else min(ratio, 1.0)

    def tally_items(self, items: Sequence[Item]) -> Tally:
        """Return the bucket counts, sum, sum of squares and unscored counts of `items`."""
        name, tally = self.name, defaultdict[str, float](float)
        for score, count in Counter(item.scores.get(name) for item in items).items():
            if score is not None:
                value = self.to_exported_value(score)
                tally[str(bisect_left(self.buckets, value))] += count
                tally["sum"] += count * value
                tally["squares"] += count * value * value
        for item in items:
            if name not in item.scores and item.has_metric(name):
                tally["reason " + item.unscored.get(name, NOT_APPLICABLE)] += 1
        return tally

    def iter_score_samples(self, tally: Tally, labels: Mapping[str, str]) -> Iterator[SeriesSample]:
        """Yield the histogram and counter samples for `tally`, with `labels`."""
        counts = [*accumulate(tally.get(str(i), 0) for i in range(len(self.buckets)))]
        for bound, count in zip(self.buckets, counts, strict=True):
            yield self.family, "_bucket", {**labels, "le": floatToGoString(bound)}, count  # type: ignore[no-untyped-call]
        yield self.family, "_count", labels, counts[-1]
        yield self.family, "_sum", labels, tally.get("sum", 0)
        yield "score_squares", "_total", labels, tally.get("squares", 0)
        for field, count in tally.items():
            if (reason := field.removeprefix("reason ")) != field:
                family = "skipped" if reason in SKIP_REASONS else "unscored"
                yield family, "_total", {**labels, "reason": reason}, count

    def iter_config_samples(self, labels: Mapping[str, str]) -> Iterator[SeriesSample]:
        """Yield the gauge samples for the metric's direction, floor and ceiling."""
        yield "scorer_info", "", {**labels, "better": self.better}, 1
        for family, limit in ("floor_ratio", self.floor), ("ceiling_ratio", self.ceiling):
            if limit is not None:
                yield family, "", labels, self.to_exported_value(limit)


class MonitorCounts:
    """One monitor's tallies by label set, kept in the replica's store."""

    def __init__(
        self, monitor: str, series: Iterable[Series], labels: LabelRegistry, store: ReplicaStore
    ) -> None:
        self._monitor = monitor
        self._series = [*series]
        self._labels = labels
        self._store = store

    def add_tallies(self, tallies: Mapping[LabelSet, Mapping[str, Tally]]) -> None:
        """Add `tallies`, keyed by label set and tally key, to the stored totals."""
        with self._store.open_transaction() as database:
            for values, increments in tallies.items():
                row = [self._monitor, self._labels.encode_key(values)]
                select = "SELECT tallies FROM counts WHERE monitor = ? AND labels = ?"
                stored_row = database.execute(select, row).fetchone()
                stored = orjson.loads(stored_row[0]) if stored_row else {}
                for key, tally in increments.items():
                    totals = stored.setdefault(key, {})
                    totals.update({field: totals.get(field, 0) + n for field, n in tally.items()})
                database.execute(
                    "INSERT INTO counts (monitor, labels, used, tallies) VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (monitor, labels) "
                    "DO UPDATE SET used = excluded.used, tallies = excluded.tallies",
                    [*row, time.time(), orjson.dumps(stored)],
                )

    def iter_samples(self) -> Iterator[SeriesSample]:
        """Yield all Prometheus samples of the monitor.

        Unlabelled series are exported at zero, so that `rate` includes their first increment.
        """
        with self._store.open_transaction() as database:
            select = "SELECT labels, tallies, started FROM counts WHERE monitor = ?"
            cursor = database.execute(select, [self._monitor])
            rows = {"{}": ("{}", 0)} | {key: (text, started) for key, text, started in cursor}
        totals, monitor = Counter[str](), {"monitor": self._monitor}
        for key, (text, started) in rows.items():
            if (values := self._labels.decode_key(key)) is None:
                continue
            tallies: dict[str, Tally] = orjson.loads(text)
            labels = {**monitor, **dict(zip(self._labels.names, values, strict=True))}
            monitor_tally = tallies.get(MONITOR_TALLY_KEY, {})
            totals.update(monitor_tally)
            yield "earlier_turns", "_total", labels, monitor_tally.get("earlier_turns", 0)
            if any(values):
                yield START_TIME_FAMILY, "", labels, started
            for series in self._series:
                zeros = {} if any(values) else {f"reason {CALL_LIMIT_REACHED}": 0}
                tally = {**zeros, **tallies.get(series.key, {})}
                yield from series.iter_score_samples(tally, {**labels, "scorer": series.name})
        for family in TOTAL_FAMILIES:
            yield family, "_total", monitor, totals[family]
        for series in self._series:
            yield from series.iter_config_samples({**monitor, "scorer": series.name})


class MonitorCollector(Collector):
    """A Prometheus collector for the series of all `monitors`."""

    def __init__(self, monitors: Iterable[MonitorCounts]) -> None:
        self._monitors = [*monitors]

    @override
    def collect(self) -> Iterable[Family]:
        families = {key: Family(PREFIX + key, doc, kind) for key, (kind, doc) in FAMILIES.items()}
        for counts in self._monitors:
            for key, suffix, labels, value in counts.iter_samples():
                families[key].add_sample(PREFIX + key + suffix, {**labels}, value)
        return [family for family in families.values() if family.samples]
