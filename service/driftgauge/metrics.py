"""The service's Prometheus metrics. Label values come only from code or configuration."""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from driftgauge.core.item import Item
from driftgauge.core.score import Metric

SECONDS_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 600)
# The buckets are narrower near 1, where most cosine similarities are.
RATIO_BUCKETS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.999, 1)

REQUESTS = Counter("driftgauge_requests", "HTTP requests answered.", ["route", "status", "caller"])
REQUEST_SECONDS = Histogram(
    "driftgauge_request_seconds",
    "Time to the start of a reply.",
    ["route"],
    buckets=SECONDS_BUCKETS,
)
CALLS = Counter(
    "driftgauge_model_calls", "Attempts at model calls, retries included.", ["model", "outcome"]
)
CALLER_CALLS = Counter("driftgauge_caller_model_calls", "Attempts, by named caller.", ["caller"])
CALL_SECONDS = Histogram(
    "driftgauge_model_call_seconds",
    "Time of one attempt at a call.",
    ["model"],
    buckets=SECONDS_BUCKETS,
)
TOKENS = Counter("driftgauge_model_tokens", "Tokens used.", ["model", "direction"])
SCORES = Histogram(
    "driftgauge_score_ratio",
    "Scores of items, with ratings rescaled to 0-1. Lower is better for metrics named *_rate, "
    "higher for the others.",
    ["evaluation", "metric", "model"],
    buckets=RATIO_BUCKETS,
)
UNSCORED = Counter(
    "driftgauge_unscored",
    "Scores that could not be measured.",
    ["evaluation", "metric", "model", "reason"],
)


@cache
def get_series(family: Any, *labels: object) -> Any:
    """Return `family.labels(*labels)`, cached. Label values are bounded, so the cache is too."""
    return family.labels(*labels)


def normalize_score(value: float, metric: Metric) -> float | None:
    """Return `value` rescaled to 0-1, or None if `metric` has no scale.

    A cosine similarity is not rescaled, only clamped at 0.
    """
    if metric.scale is None:
        return None
    low, high = (0, 1) if metric.scale == (-1, 1) else metric.scale
    return max(0.0, (value - low) / (high - low))


def export_item_scores(
    evaluation_kind: str, model: str, items: Iterable[Item], definitions: Mapping[str, Metric]
) -> None:
    """Update `SCORES` and `UNSCORED` with newly measured `items`.

    `evaluation` and `model` are label values, and `definitions` has every metric by name.
    """
    for item in items:
        for name, value in item.scores.items():
            if (ratio := normalize_score(value, definitions[name])) is not None:
                get_series(SCORES, evaluation_kind, definitions[name].label or name, model).observe(
                    ratio
                )
        for name, reason in item.unscored.items():
            UNSCORED.labels(evaluation_kind, definitions[name].label or name, model, reason).inc()


def get_collector() -> Collector:
    """Return the collector of all metrics, summed over gunicorn workers in multiprocess mode."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return REGISTRY
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry
