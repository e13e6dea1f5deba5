"""Compare a run with its baseline: paired differences, and the items whose scores changed."""

from collections.abc import Collection, Mapping, Sequence

from driftgauge.core.item import NOT_RUN, Item
from driftgauge.core.report import (
    BaselineSubject,
    Comparison,
    Difference,
    Moved,
    MovedItem,
    Report,
    ScoreChange,
    Subject,
)
from driftgauge.core.score import Metric
from driftgauge.gates.matching import ReportMatch, find_differing_keys
from driftgauge.stats.bounds import IntervalBounds
from driftgauge.stats.estimators import create_estimator
from driftgauge.stats.estimators.base import UNBOUNDED_RESULT, Estimator, EstimatorResult
from driftgauge.stats.intervals import TAIL_ALPHA
from driftgauge.stats.significance import SCORE_TOLERANCE
from driftgauge.stats.summary import group_items_by_metric

MAX_ITEMS_WITH_EXCERPTS = 100  # later items are listed without their input and output
MAX_EXCERPT_LENGTH = 2000
SIGNS_BY_CHANGE = {"worse": {+1}, "better": {-1}, "none": set[int]()}


def build_comparison(
    match: ReportMatch,
    candidate: Report,
    metrics: Mapping[str, Metric],
    gated_metrics: Collection[str],
    alpha_fraction: float,
) -> Comparison:
    """Return the `comparison` section of `candidate`.

    Args:
        match: The baseline, matched with the candidate's items.
        candidate: The finished report.
        metrics: The definitions of the metrics to compare.
        gated_metrics: The item metrics that rules depend on. Their changes are listed first.
        alpha_fraction: The fraction of the error rate for intervals; below 1 after an early stop.
    """
    baseline = match.report
    differences = _compute_metric_differences(match, candidate, metrics, alpha_fraction)
    # A duration differs on every item. So items are listed for a metric without a scale only if
    # it is gated, and only in the direction in which it or a derived metric changed significantly.
    signs_by_metric = {
        name: {+1, -1} if metric.scale else set() for name, metric in metrics.items()
    }
    for name, difference in differences.items():
        source = create_estimator(name, metrics).formula.of
        if source in gated_metrics and source in signs_by_metric:
            signs_by_metric[source] |= SIGNS_BY_CHANGE[difference.change]
    worse, better = _find_worse_and_better_items(
        candidate, match.items, metrics, signs_by_metric, gated_metrics
    )
    return Comparison(
        changed=_find_changed_subject_parts(baseline.subject, candidate.subject, match),
        baseline=BaselineSubject(baseline.subject.model, baseline.subject.version),
        metrics=differences,
        cases=match.cases,
        scoring=match.scoring,
        worse=worse,
        better=better,
    )


def _compute_metric_differences(
    match: ReportMatch, candidate: Report, metrics: Mapping[str, Metric], alpha_fraction: float
) -> dict[str, Difference]:
    """Return each comparable metric's difference: paired if it has items, else from intervals."""
    items_by_metric = group_items_by_metric(candidate.items)
    differences = {}
    for name, metric in metrics.items():
        estimator = create_estimator(name, metrics)
        items = (
            estimator.select_relevant_items(candidate.items)
            if metric.formula
            else items_by_metric[name]
        )
        if items:
            if match.can_compare(estimator):
                result = _estimate_paired_difference(estimator, items, match)
                differences[name] = _build_difference(result, metric, alpha_fraction)
        elif name in match.report.metrics and name in candidate.metrics:
            baseline_estimate, estimate = match.report.metrics[name], candidate.metrics[name]
            bounds = IntervalBounds.from_difference(baseline_estimate, estimate)
            result = EstimatorResult(bounds, estimate.value, baseline_estimate.value)
            differences[name] = _build_difference(result, metric, alpha_fraction, is_paired=False)
    return differences


def _estimate_paired_difference(
    estimator: Estimator, items: Sequence[Item], match: ReportMatch
) -> EstimatorResult:
    """Return the difference over those `items` that both runs scored."""
    baseline_by_id = match.select_prior_items_by_id(estimator)
    paired_items = [
        item
        for item in estimator.filter_scored(items)
        if item.id in baseline_by_id and estimator.source in baseline_by_id[item.id].scores
    ]
    baseline_items = [baseline_by_id[item.id] for item in paired_items]
    return estimator.estimate_metric(paired_items, baseline_items) or UNBOUNDED_RESULT


def _build_difference(
    result: EstimatorResult, metric: Metric, alpha_fraction: float, is_paired: bool = True
) -> Difference:
    estimate, value = result.estimate, result.estimate.value
    low, high = (estimate.compute_bound(side, TAIL_ALPHA * alpha_fraction) for side in (-1, +1))
    if (p_value := estimate.compute_p_value(1 if (value or 0) > 0 else -1)) is not None:
        p_value = min(1.0, 2 * p_value / alpha_fraction)
        significant_change = (value or 0) if p_value <= 2 * TAIL_ALPHA else 0
    else:  # an unpaired interval cannot be adjusted for an early stop
        significant_change = max(low or 0, 0) + min(high or 0, 0) if alpha_fraction == 1 else 0
    is_worse = significant_change * metric.worse_direction > 0
    return Difference(
        value=value,
        low=low,
        high=high,
        n=result.n if is_paired else None,
        units=result.units if is_paired else None,
        approximate=result.approximate,
        baseline=result.baseline,
        candidate=result.value,
        p_value=p_value,
        better=metric.better,
        change=("worse" if is_worse else "better") if significant_change else "none",
    )


def _find_changed_subject_parts(
    baseline: Subject, candidate: Subject, match: ReportMatch
) -> list[str]:
    """Return the names of the subject's parts that differ, including `version`."""
    parts = [
        part
        for part in find_differing_keys(baseline.parts, candidate.parts)
        if part not in match.extended_parts
    ]
    versions = {baseline.version, candidate.version} - {None}
    return [*parts, "version"] if len(versions) > 1 else parts


def _find_worse_and_better_items(
    candidate: Report,
    baseline_by_id: Mapping[str, Item],
    metrics: Mapping[str, Metric],
    signs_by_metric: Mapping[str, Collection[int]],
    gated_metrics: Collection[str],
) -> tuple[Moved, Moved]:
    """Return the worse and the better items, ordered by gated metric and then by size of change."""
    # Each row is (sort key, item, changed metrics). The sign is +1 for worse and -1 for better.
    rows_by_sign: dict[int, list[tuple[tuple[bool, float], Item, list[str]]]] = {+1: [], -1: []}
    stop_reasons = {NOT_RUN, candidate.stopped and candidate.stopped.reason}
    for item in candidate.items:
        if not (baseline_item := baseline_by_id.get(item.id)):
            continue
        names = [
            name
            for name in baseline_item.scores
            if signs_by_metric.get(name) and item.unscored.get(name, "") not in stop_reasons
        ]
        losses = {
            name: _compute_normalized_regression(baseline_item, item, name, metrics[name])
            for name in names
        }
        for sign, rows in rows_by_sign.items():
            changes = {
                name: abs(loss)
                for name, loss in losses.items()
                if sign * loss > SCORE_TOLERANCE and sign in signs_by_metric[name]
            }
            if changes:
                sort_key = max((name in gated_metrics, size) for name, size in changes.items())
                rows.append((sort_key, item, sorted(changes)))
    for rows in rows_by_sign.values():
        rows.sort(key=lambda row: row[0], reverse=True)
    worse, better = (
        [
            _build_moved_item(baseline_by_id[item.id], item, names, index < MAX_ITEMS_WITH_EXCERPTS)
            for index, (_, item, names) in enumerate(rows)
        ]
        for rows in rows_by_sign.values()
    )
    return Moved(len(worse), worse), Moved(len(better), better)


def _compute_normalized_regression(
    baseline_item: Item, item: Item, metric_name: str, metric: Metric
) -> float:
    """Return the regression in metric `name` as a fraction of its scale. A lost item gives 1."""
    if metric_name not in item.scores:
        return float(item.is_subject_failure(metric_name) or metric_name in item.not_applicable)
    before, after = baseline_item.scores[metric_name], item.scores[metric_name]
    span = metric.scale[1] - metric.scale[0] if metric.scale else abs(before) + abs(after)
    return metric.worse_direction * (after - before) / (span or 1)


def _build_moved_item(
    baseline_item: Item, item: Item, metric_names: Sequence[str], with_excerpts: bool
) -> MovedItem:
    input_text = item.input or item.get_facet("question")
    return MovedItem(
        id=item.id,
        metrics={
            name: ScoreChange(baseline_item.scores[name], item.scores.get(name))
            for name in metric_names
        },
        input=input_text and input_text[:MAX_EXCERPT_LENGTH] if with_excerpts else None,
        output=item.output and item.output[:MAX_EXCERPT_LENGTH] if with_excerpts else None,
        baseline_output=baseline_item.output,
    )
