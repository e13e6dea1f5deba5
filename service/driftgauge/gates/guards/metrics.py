"""The `metric` guard: a quality metric that has no rule is significantly worse."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from math import inf, isfinite
from statistics import fmean

from driftgauge.core.item import NO_SCORE, NOT_RUN, Item
from driftgauge.core.report import GuardVerdict, Report
from driftgauge.core.score import Metric
from driftgauge.gates.guards.context import GuardContext, ItemPair
from driftgauge.gates.guards.paired_test import PairedTest
from driftgauge.stats.bounds import IntervalBounds
from driftgauge.stats.significance import SCORE_TOLERANCE
from driftgauge_client.formatting import format_count


def build_metric_tests(context: GuardContext) -> Iterator[PairedTest]:
    """Yield a test of each comparable quality metric, on the items that no rule covers."""
    if not context.is_enabled("metric"):
        return
    for name in context.quality_metrics:
        pairs = context.select_pairs_without_rule(name, context.pairs)
        if pairs and name in context.match.comparable_metrics:
            describe = partial(_describe_change, context, name, pairs)
            yield PairedTest("metric", _list_changes(context, name, pairs), describe, name)


def _list_changes(
    context: GuardContext, name: str, pairs: Sequence[ItemPair]
) -> list[tuple[Item, float]]:
    """Return each item of `pairs` whose score for `name` changed, with its normalized change."""
    possibly_changed = (
        (before, after)
        for before, after in pairs
        if before.scores.get(name) != after.scores.get(name)
        or after.id in context.ids_empty_in_one_run
    )
    return [
        (item, _compute_normalized_regression(before, after, context.metrics[name]))
        for item, before, after in _iter_paired_scores(context, name, possibly_changed)
        if before != after and abs(after - before) > SCORE_TOLERANCE
    ]


def _iter_paired_scores(
    context: GuardContext, name: str, pairs: Iterable[ItemPair]
) -> Iterator[tuple[Item, float, float]]:
    """Yield the run's item, the baseline's score and the run's score, where both are known."""
    metric = context.metrics[name]
    baseline_reasons = _get_unattempted_reasons(context.match.report)
    reasons = _get_unattempted_reasons(context.report)
    for baseline_item, item in pairs:
        before = _get_score_or_worst(baseline_item, name, metric, baseline_reasons)
        after = _get_score_or_worst(item, name, metric, reasons)
        if before is not None and after is not None:
            yield item, before, after


def _describe_change(context: GuardContext, name: str, pairs: Sequence[ItemPair]) -> str:
    """Return a clause that states the mean of the metric `name` on `pairs` in both runs."""
    rows = [*_iter_paired_scores(context, name, pairs)]
    finite_rows = [row for row in rows if isfinite(row[1] + row[2])]
    weights = [item.get_weight(name) for item, _, _ in finite_rows]
    summary = f"{name} changed"
    if any(weights):
        before = fmean([score for _, score, _ in finite_rows], weights)
        after = fmean([score for _, _, score in finite_rows], weights)
        summary = f"{name} went from {before:.3g} to {after:.3g}"
    summary += f" on {format_count(len(rows), 'item')}"
    if lost_count := sum(name not in item.scores or item.has_empty_output for item, _, _ in rows):
        summary += f", with the worst score for {format_count(lost_count, 'lost item')}"
    return summary


def _get_unattempted_reasons(report: Report) -> set[str]:
    """Return the reason codes of unscored items that say nothing about the subject's quality."""
    return {NOT_RUN, NO_SCORE, "budget", *([report.stopped.reason] if report.stopped else [])}


def _get_score_or_worst(
    item: Item, name: str, metric: Metric, unattempted_reasons: Collection[str]
) -> float | None:
    """Return the score of `item`, the worst one if the subject lost it, or None if unknown."""
    if name in item.scores:
        if not item.has_empty_output:
            return item.scores[name]
    elif not item.is_subject_failure(name) or item.unscored[name] in unattempted_reasons:
        return None
    return (
        metric.scale[metric.worse_direction > 0] if metric.scale else metric.worse_direction * inf
    )


def _compute_normalized_regression(before: float, after: float, metric: Metric) -> float:
    """Return the change from `before` to `after`, from -1 for the best to 1 for the worst."""
    regression = metric.worse_direction * (after - before)
    if not isfinite(regression):
        return 1 if regression > 0 else -1
    span = metric.scale[1] - metric.scale[0] if metric.scale else abs(before) + abs(after)
    return regression / (span or 1)


def list_interval_metrics(context: GuardContext) -> list[str]:
    """Return the quality metrics without a rule that have no item scores, such as a capacity."""
    report, baseline = context.report, context.match.report
    if not (context.is_enabled("metric") and report.status == baseline.status == "complete"):
        return []
    names = report.metrics.keys() & baseline.metrics.keys()
    names -= {rule.metric_name for rule in context.rules}
    return [
        name
        for name in context.quality_metrics
        if name in names and not any(item.has_metric(name) for item in report.items)
    ]


def check_interval_metrics(
    context: GuardContext, names: Sequence[str], level: float
) -> Iterator[GuardVerdict]:
    """Yield a failure for each of the metrics `names` that is worse at the one-sided `level`."""
    for name in names:
        direction = context.metrics[name].worse_direction
        difference = IntervalBounds.from_difference(
            context.match.report.metrics[name], context.report.metrics[name]
        )
        bound = difference.compute_bound(-direction, level)
        if bound is not None and direction * bound > 0:
            reason = f"{name} is worse than in the baseline by at least {abs(bound):.3g}."
            yield GuardVerdict(guard="metric", verdict="fail", reason=reason, metric=name)
