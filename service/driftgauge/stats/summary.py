"""Aggregate a report's items into metric estimates."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from driftgauge.core.item import Item
from driftgauge.core.score import Estimate, Metric
from driftgauge.stats.estimators import create_estimator
from driftgauge.stats.estimators.base import Estimator
from driftgauge.stats.intervals import build_estimate

Estimates = dict[str, Estimate]


def summarize_metrics(items: Sequence[Item], metrics: Mapping[str, Metric]) -> Estimates:
    """Return the estimate of each of `metrics`, omitting those that apply to no item."""
    return summarize_with_facets(items, metrics, {})[0]


def summarize_with_facets(
    items: Sequence[Item], metrics: Mapping[str, Metric], facets: Mapping[str, Container[str]]
) -> tuple[Estimates, dict[str, dict[str, Estimates]]]:
    """Return the overall estimates, and the estimates by facet and facet value.

    Args:
        items: The report's items.
        metrics: The metrics to estimate, by name.
        facets: For each facet, the names of the metrics to break down by it.
    """
    overall: Estimates = {}
    facet_values: dict[str, dict[str, str]] = {}
    for facet in facets:
        value_by_id = {item.id: value for item in items if (value := item.get_facet(facet))}
        if value_by_id:
            facet_values[facet] = value_by_id
    breakdowns: dict[str, dict[str, Estimates]] = {
        facet: {value: {} for value in sorted({*value_by_id.values()})}
        for facet, value_by_id in facet_values.items()
    }
    items_by_metric = group_items_by_metric(items)
    for name in metrics:
        estimator = create_estimator(name, metrics)
        selected = (
            estimator.select_relevant_items(items)
            if estimator.metric.formula
            else items_by_metric[name]
        )
        if not selected or estimator.measures_scorer:
            continue
        overall[name] = _estimate_metric(estimator, selected)
        for facet, value_by_id in facet_values.items():
            if name not in facets[facet]:
                continue
            groups = defaultdict(list)
            for item in selected:
                if value := value_by_id.get(item.id):
                    groups[value].append(item)
            for value, group in groups.items():
                is_whole_sample = len(group) == len(selected)
                breakdowns[facet][value][name] = (
                    overall[name] if is_whole_sample else _estimate_metric(estimator, group)
                )
    return overall, breakdowns


def group_items_by_metric(items: Sequence[Item]) -> defaultdict[str, list[Item]]:
    """Return the items that have each metric, in one pass: a run may have 1,000 metrics."""
    items_by_metric = defaultdict(list)
    for item in items:
        for name in {*item.scores, *item.unscored, *item.not_applicable}:
            items_by_metric[name].append(item)
    return items_by_metric


def _estimate_metric(estimator: Estimator, items: Sequence[Item]) -> Estimate:
    scored = estimator.filter_scored(items)
    unscored = sum(estimator.source in item.unscored for item in items)
    not_applicable = len(items) - len(scored) - unscored
    return build_estimate(
        estimator.compute_interval(scored), estimator.metric, unscored, not_applicable
    )
