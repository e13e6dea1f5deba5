"""Checks for regressions that the paired guards cannot see, on metrics that have no rule."""

from collections.abc import Iterator

from driftgauge.core.report import GuardVerdict
from driftgauge.gates.evidence import collect_regression_evidence
from driftgauge.gates.guards.context import GuardContext
from driftgauge.gates.rules import Rule
from driftgauge.gates.schemas import GateRule
from driftgauge.stats.estimators import create_estimator

# For all metrics together. It is low, because a finding stops a pass that no rule asked about.
FALSE_ALARM_RATE = 0.005


def check_unpaired_cases_and_judge_failures(context: GuardContext) -> Iterator[GuardVerdict]:
    """Yield an unmeasured finding for each metric whose regression has no paired scores.

    That is a significant fall on new and changed cases, or one that is significant only with the
    worst score for the instrument's failures beyond the baseline's share.
    """
    if not context.is_enabled("metric"):
        return
    names = [
        name
        for name in context.quality_metrics
        if name in context.match.comparable_metrics
        and context.select_pairs_without_rule(name, context.pairs)
    ]
    for name in names:
        if reason := _describe_hidden_regression(context, name, FALSE_ALARM_RATE / len(names)):
            yield GuardVerdict(
                guard="metric", verdict="inconclusive", reason=reason, metric=name, measured=False
            )


def _describe_hidden_regression(context: GuardContext, name: str, alpha: float) -> str | None:
    """Return a sentence on the regression of the metric `name`, if it is significant at `alpha`."""
    match, items, metric = context.match, context.report.items, context.metrics[name]
    failure_count = sum(
        name in item.unscored and not item.is_subject_failure(name) for item in items
    )
    if not (failure_count or match.new_or_changed_ids or match.edited_items):
        return None
    rule = Rule(GateRule(metric=name, max_regression=0), "guards", metric, "max_regression", 0)
    estimator = create_estimator(name, context.metrics)
    evidence = collect_regression_evidence(rule, estimator, items, match)
    if evidence.unpaired and evidence.unpaired.is_significant(alpha):
        return f"{name} {evidence.unpaired.format_description(alpha)}."
    if not (failure_count and evidence.result and evidence.worst_case):
        return None
    observed_p_value, worst_p_value = (
        result.estimate.compute_p_value(rule.direction)
        for result in (evidence.result, evidence.worst_case)
    )
    if observed_p_value is None or worst_p_value is None:
        return None
    if not worst_p_value <= alpha < observed_p_value:
        return None
    return (
        f"{name} is significantly worse with the worst score for its {evidence.lost.total():,} "
        "lost items, which include failures of the judge or embedder. Resuming the run tries "
        "them again."
    )
