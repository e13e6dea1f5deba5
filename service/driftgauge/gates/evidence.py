"""Collect the evidence for one rule: the observed estimate, and its worst case."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from driftgauge.core.item import Item
from driftgauge.core.report import Report
from driftgauge.core.score import Interval
from driftgauge.gates.matching import ReportMatch
from driftgauge.gates.rules import Rule
from driftgauge.gates.unpaired import UnpairedRegression, estimate_unpaired_regression
from driftgauge.stats.bounds import UNBOUNDED, IntervalBounds
from driftgauge.stats.estimators.base import UNBOUNDED_RESULT, Estimator, EstimatorResult, WorstCase

NOT_IN_BASELINE = "not scored in the baseline"
ABSTAINED = "new abstention"


@dataclass
class Evidence:
    """The estimates and item counts for one rule. The counters are keyed by reason.

    Attributes:
        result: The estimate from the scored items.
        n: The number of scored items, counting only paired ones for a paired rule.
        unscored: The items that the rule applies to, but that have no usable score.
        lost: The items that get the worst score in `worst_case`.
        instrument_failures: The items that are excluded because the instrument failed on them,
            up to the share on which it failed in the baseline.
        unpaired: The comparison of the new and changed cases with those that they replace.
        worst_case: The estimate if every lost item had the worst score.
        abstained_count: The number of items to which the metric does not apply.
        imputed_count: The number of items that are compared with the baseline's mean, because
            only the baseline abstained.
        is_resumable: Whether resuming the run would retry some of the missing scores.
        invalid_reason: Why the evidence cannot support a pass, if it cannot.
    """

    result: EstimatorResult | None = None
    n: int = 0
    unscored: Counter[str] = field(default_factory=Counter)
    lost: Counter[str] = field(default_factory=Counter)
    instrument_failures: Counter[str] = field(default_factory=Counter)
    unpaired: UnpairedRegression | None = None
    worst_case: EstimatorResult | None = None
    abstained_count: int = 0
    imputed_count: int = 0
    is_resumable: bool = False
    invalid_reason: str | None = None


def collect_min_max_evidence(rule: Rule, estimator: Estimator, items: Sequence[Item]) -> Evidence:
    """Return the evidence in `items` for a `min` or `max` rule.

    Every unscored item and invalid output is lost, whether the subject or the instrument failed.
    """
    evidence, name, lost_ids = Evidence(), estimator.source, set()
    covered = [*filter(rule.is_item_in_group, estimator.select_relevant_items(items))]
    for item in covered:
        if reason := item.unscored.get(name) or estimator.get_invalid_output_reason(item):
            lost_ids.add(item.id)
            evidence.lost[reason] += 1
            evidence.unscored[reason] += name not in item.scores
            evidence.is_resumable |= name in item.unscored
        elif name not in item.scores:
            evidence.abstained_count += 1
    return _set_observed_and_worst_case_estimates(
        evidence, rule, estimator, items, estimator.filter_scored(covered), lost_ids, {}
    )


def collect_regression_evidence(
    rule: Rule, estimator: Estimator, items: Sequence[Item], match: ReportMatch
) -> Evidence:
    """Return the evidence for a `max_regression` rule, pairing `items` with those of `match`.

    An item that the baseline scored is lost if the subject now gives no valid output, or if the
    instrument fails on it beyond the share of the baseline's items on which it failed.
    """
    evidence, name, lost_ids, paired = Evidence(), estimator.source, set(), []
    baseline_by_id = match.select_prior_items_by_id(estimator)
    unchanged_items, changed_items, instrument_failed_items = [], [], []
    for item in filter(rule.is_item_in_group, estimator.select_relevant_items(items)):
        if match.is_new_or_changed(item, estimator):
            changed_items.append(item)
            continue
        unchanged_items.append(item)
        baseline_item, reason = baseline_by_id.get(item.id), item.unscored.get(name)
        if reason:
            evidence.unscored[reason] += 1
            evidence.is_resumable = True
        elif baseline_item is None or name in baseline_item.unscored:
            evidence.unscored[NOT_IN_BASELINE] += 1
        if baseline_item is None or name not in baseline_item.scores:
            continue
        if name in item.scores:
            paired.append(item)
            evidence.imputed_count += name in match.imputed_metrics_by_id.get(item.id, ())
        if loss_reason := get_new_subject_failure_reason(estimator, baseline_item, item):
            lost_ids.add(item.id)
            evidence.lost[loss_reason] += 1
        elif reason:
            instrument_failed_items.append(item)

    if instrument_failed_items:
        excess_count = _count_excess_instrument_failures(rule, estimator, unchanged_items, match)
        # The items with the best baseline scores are lost first, which gives the worst case.
        instrument_failed_items.sort(
            key=lambda item: rule.direction * baseline_by_id[item.id].scores[name]
        )
        for item in instrument_failed_items[:excess_count]:
            lost_ids.add(item.id)
            evidence.lost[item.unscored[name]] += 1
        evidence.instrument_failures.update(
            item.unscored[name] for item in instrument_failed_items[excess_count:]
        )

    unpaired_items = [*filter(rule.is_item_in_group, match.select_unpaired_prior_items(estimator))]
    if unpaired_items and changed_items:
        evidence.unpaired = estimate_unpaired_regression(estimator, unpaired_items, changed_items)
    unpaired_count = len(unpaired_items)
    baseline_count = unpaired_count + sum(
        rule.is_item_in_group(item)
        for id, item in baseline_by_id.items()
        if id not in match.copied_trial_ids
    )
    if not match.can_compare(estimator):
        evidence.unscored.clear()
        cause = match.judge_changes.get(
            name, "the baseline has no scores from this scorer as it is now"
        )
        evidence.invalid_reason = f"{cause}, so save a new baseline"
    elif unpaired_count > baseline_count / 2:
        evidence.invalid_reason = (
            f"{unpaired_count:,} of the baseline's {baseline_count:,} items have changed or gone, "
            "so save a new baseline"
        )
    return _set_observed_and_worst_case_estimates(
        evidence, rule, estimator, items, paired, lost_ids, baseline_by_id
    )


def _count_excess_instrument_failures(
    rule: Rule, estimator: Estimator, items: Sequence[Item], match: ReportMatch
) -> int:
    """Return the number of instrument failures in `items` beyond the baseline's share of them."""
    name = estimator.source

    def count_failures(selected_items: Sequence[Item]) -> int:
        return sum(
            name in item.unscored and not item.is_subject_failure(name) for item in selected_items
        )

    relevant_items = estimator.select_relevant_items([*match.items.values()])
    baseline_items = [*filter(rule.is_item_in_group, relevant_items)]
    allowed_count = count_failures(baseline_items) * len(items) // max(len(baseline_items), 1)
    return max(count_failures(items) - allowed_count, 0)


def get_new_subject_failure_reason(
    estimator: Estimator, baseline_item: Item, candidate_item: Item
) -> str | None:
    """Return why the subject lost an item that the baseline scored, or None if it did not."""
    name = estimator.source
    counts_as_loss = candidate_item.is_subject_failure(name) or estimator.measures_scorer
    if name in candidate_item.unscored and counts_as_loss:
        return candidate_item.unscored[name]
    reason = estimator.get_invalid_output_reason(candidate_item)
    was_invalid_in_baseline = baseline_item.has_empty_output or baseline_item.finish == reason
    if reason and not was_invalid_in_baseline:
        return reason
    return ABSTAINED if name in candidate_item.not_applicable else None


def _set_observed_and_worst_case_estimates(
    evidence: Evidence,
    rule: Rule,
    estimator: Estimator,
    items: Sequence[Item],
    scored_items: Sequence[Item],
    lost_ids: set[str],
    baseline_by_id: dict[str, Item],
) -> Evidence:
    """Set the observed and the worst-case estimate of `evidence`, and return it."""

    def estimate_items(
        selected_items: Sequence[Item], lost_ids: set[str]
    ) -> EstimatorResult | None:
        paired_baseline_items = (
            [baseline_by_id[item.id] for item in selected_items] if rule.is_paired else []
        )
        relative_margin = rule.direction * rule.limit if rule.is_relative else 0
        return estimator.estimate_metric(
            selected_items,
            paired_baseline_items,
            WorstCase(lost_ids, rule.direction),
            relative_margin,
        )

    evidence.result, evidence.n = estimate_items(scored_items, set()), len(scored_items)
    evidence.unscored = +evidence.unscored  # drop the zero counts
    if not evidence.result:
        return evidence
    name, scored_by_id = estimator.source, {item.id: item for item in scored_items}
    worst_case_items = [
        item
        for item in estimator.select_relevant_items(items, rule.direction)
        if item.id in scored_by_id or item.id in lost_ids
    ]
    # An `excess_*` score also depends on the repeats of its input, which may be lost.
    for item in worst_case_items:
        if item.id not in lost_ids and item.scores.get(name) != scored_by_id[item.id].scores[name]:
            evidence.lost["a lost repeat"] += 1
            evidence.is_resumable = True
            if name not in item.scores:
                lost_ids.add(item.id)
    if evidence.lost:
        worst_case = estimate_items(worst_case_items, lost_ids) or UNBOUNDED_RESULT
        has_same_items = len(worst_case_items) == len(scored_items)
        is_unchanged = has_same_items and worst_case.value == evidence.result.value
        evidence.worst_case = None if is_unchanged else worst_case
    return evidence


def collect_reported_interval_evidence(
    rule: Rule, report: Report, baseline: Report | None
) -> Evidence:
    """Return the evidence for `rule` from the intervals in `report` and `baseline`.

    This is for a metric that cannot be recomputed from the items, such as a capacity.
    """
    # The interval of an incomplete run does not account for the items that were never measured.
    if baseline and baseline.status != "complete":
        return Evidence(invalid_reason="the baseline is not complete")
    if report.status != "complete":
        return Evidence(invalid_reason="the run is not complete")
    estimate = rule.get_reported_estimate(report)
    baseline_estimate = rule.get_reported_estimate(baseline) if baseline else None
    if not estimate or (baseline and not baseline_estimate):
        return Evidence()

    items = [*filter(rule.is_item_in_group, report.items)]
    unscored_count = estimate.unscored
    if unscored_count is None:
        unscored_count = sum(bool(item.unscored) for item in items)
    evidence = Evidence(
        result=_build_interval_result(estimate, baseline_estimate),
        n=len(items) - unscored_count if estimate.n is None else estimate.n,
        lost=+Counter(unscored=unscored_count),
        is_resumable=bool(unscored_count),
    )
    evidence.unscored = evidence.lost.copy()
    if unscored_count:
        # `at_worst` bounds the metric only in the direction in which it gets worse.
        if estimate.at_worst and rule.direction == rule.metric.worse_direction:
            evidence.worst_case = _build_interval_result(estimate.at_worst, baseline_estimate)
        evidence.worst_case = evidence.worst_case or UNBOUNDED_RESULT
    if baseline_estimate:
        baseline_only_count = (baseline_estimate.unscored or 0) - unscored_count
        if baseline_only_count > 0:
            evidence.unscored[NOT_IN_BASELINE] = baseline_only_count
        if rule.is_relative and baseline_estimate.value is None:
            evidence.invalid_reason = "the baseline has no exact value of which to take a share"
    return evidence


def _build_interval_result(interval: Interval, baseline: Interval | None) -> EstimatorResult | None:
    """Return the bounds of `interval`, or of its difference from `baseline`; None if unbounded."""
    if baseline:
        bounds = IntervalBounds.from_difference(baseline, interval)
    else:
        bounds = IntervalBounds(interval.value, interval.low, interval.high)
    if bounds == UNBOUNDED:
        return None
    return EstimatorResult(bounds, interval.value, baseline.value if baseline else None)
