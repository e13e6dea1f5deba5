"""Forward workers' Prometheus counts through Redis to the /metrics of one replica."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import override

import orjson
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from driftgauge import metrics

FORWARDED_METRICS = (
    metrics.CALLS,
    metrics.CALLER_CALLS,
    metrics.CALL_SECONDS,
    metrics.TOKENS,
    metrics.SCORES,
    metrics.UNSCORED,
)


class MetricsForwarder:
    """Tracks which of this process's counts have been forwarded."""

    def __init__(self) -> None:
        self._forwarded_totals: dict[str, float] = {}
        self._lock = threading.Lock()

    def collect_increments(
        self, record_metrics: Callable[[], None] = lambda: None
    ) -> dict[str, float]:
        """Return the increase of each sample since the last call, by sample key.

        `record_metrics` is called first under the same lock, so only this call returns its counts.
        """
        with self._lock:
            record_metrics()
            increments_by_series = defaultdict[object, dict[str, float]](dict)
            for family in chain.from_iterable(metric.collect() for metric in FORWARDED_METRICS):
                for sample in family.samples:
                    if sample.name.endswith("_created"):
                        continue
                    key = _get_sample_key(family, sample)
                    increment = sample.value - self._forwarded_totals.get(key, 0)
                    increments_by_series[family.name, _get_series_labels(sample)][key] = increment
                    self._forwarded_totals[key] = sample.value
        # Include every bucket of a changed histogram, or the replica would export only some.
        return {
            key: increment
            for increments in increments_by_series.values()
            if any(increments.values())
            for key, increment in increments.items()
        }


class CombinedCollector(Collector):
    """Collects the metrics of `replica_collector`, with `worker_totals` added."""

    def __init__(self, replica_collector: Collector, worker_totals: Mapping[str, float]) -> None:
        self._replica_collector, self._worker_totals = replica_collector, worker_totals

    @override
    def collect(self) -> Iterable[Metric]:
        families = {family.name: family for family in self._replica_collector.collect()}
        worker_samples = defaultdict[str, dict[str, Sample]](dict)
        for key, total in self._worker_totals.items():
            family_name, name, labels = orjson.loads(key)
            worker_samples[family_name][key] = Sample(name, labels, total)
        for empty_family in chain.from_iterable(metric.describe() for metric in FORWARDED_METRICS):
            if samples := worker_samples.get(empty_family.name):
                family = families.setdefault(empty_family.name, empty_family)
                for replica_sample in family.samples:
                    worker_sample = samples.get(key := _get_sample_key(family, replica_sample))
                    samples[key] = Sample(
                        replica_sample.name,
                        replica_sample.labels,
                        replica_sample.value + (worker_sample.value if worker_sample else 0),
                    )
                family.samples = sorted(samples.values(), key=_get_sort_key)
        return families.values()


def _get_sample_key(family: Metric, sample: Sample) -> str:
    return orjson.dumps(
        [family.name, sample.name, sample.labels], option=orjson.OPT_SORT_KEYS
    ).decode()


def _get_series_labels(sample: Sample) -> tuple[tuple[str, str], ...]:
    return tuple(sorted(pair for pair in sample.labels.items() if pair[0] != "le"))


def _get_sort_key(sample: Sample) -> tuple[tuple[tuple[str, str], ...], str, float]:
    return _get_series_labels(sample), sample.name, float(sample.labels.get("le", 0))
