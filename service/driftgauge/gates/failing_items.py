"""Selection of the items that count against each failed or inconclusive rule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from driftgauge.core.item import Item
from driftgauge.core.report import GateVerdict, Report, RuleVerdict, ScoreChange
from driftgauge.core.score import Metric
from driftgauge.stats.estimators import create_estimator
from driftgauge.stats.estimators.classification import get_predicted_class, get_true_class
from driftgauge.stats.intervals import get_plausible_range
from driftgauge.stats.significance import SCORE_TOLERANCE

_UNKNOWN_METRIC = Metric(scale=None)


def add_failing_item_ids(
    gate: GateVerdict,
    report: Report,
    metrics: Mapping[str, Metric],
    get_source_metric: Callable[[str], str] | None = None,
) -> GateVerdict:
    """Return `gate` with `item_ids` set on each rule that did not pass and has none yet.

    Args:
        gate: The verdict on `report`.
        report: The gated items, with their breakdowns and the comparison with any baseline.
        metrics: The definition of each metric.
        get_source_metric: Maps a metric to the per-item metric from which it is computed. It is
            needed only for older reports, whose metrics have no formulas.
    """
    rules = []
    for rule in gate.rules:
        if rule.verdict == "pass" or rule.item_ids is not None:
            rules.append(rule)
            continue
        formula = metrics.get(rule.metric, _UNKNOWN_METRIC).formula
        if formula:
            source = formula.of
        else:
            source = get_source_metric(rule.metric) if get_source_metric else rule.metric
        items = _find_failing_and_unscored_items(rule, source, report, metrics)
        rules.append(replace(rule, item_ids=[item.id for item in items]))
    return replace(gate, rules=rules)


def _find_failing_and_unscored_items(
    rule: RuleVerdict, source_metric: str, report: Report, metrics: Mapping[str, Metric]
) -> list[Item]:
    """Return the items with a loss on `source`, largest first, then those without a score."""
    entries = report.comparison.worse.items if report.comparison else ()
    regressions = {
        entry.id: entry.metrics[source_metric]
        for entry in entries
        if source_metric in entry.metrics
    }
    losses = _compute_rule_violations_by_item(
        rule, source_metric, report.items, metrics, regressions
    )
    items = _select_items_in_group_and_class(rule, source_metric, report, metrics)
    failing = [item for item in items if losses.get(item.id, 0) > 0]
    failing.sort(key=lambda item: losses[item.id], reverse=True)
    without_score = [
        item
        for item in items
        if source_metric not in item.scores
        and (source_metric in item.unscored or item.id in regressions)
    ]
    return [*failing, *without_score]


def _select_items_in_group_and_class(
    rule: RuleVerdict, source_metric: str, report: Report, metrics: Mapping[str, Metric]
) -> Sequence[Item]:
    """Return the items in the rule's group and, for a per-class metric, in its class."""
    items = report.items
    if rule.group:
        facet, value = report.resolve_facet_value_or_default(rule.group)
        items = [item for item in items if item.get_facet(facet) == value]
    formula = metrics.get(rule.metric, _UNKNOWN_METRIC).formula
    if not (formula and formula.label):
        return items
    label = formula.label.casefold()
    if formula.kind == "recall":
        return [item for item in items if get_true_class(item) == label]
    return [item for item in items if get_predicted_class(item, source_metric) == label]


def _compute_rule_violations_by_item(
    rule: RuleVerdict,
    source_metric: str,
    items: Sequence[Item],
    metrics: Mapping[str, Metric],
    regressions: Mapping[str, ScoreChange],
) -> dict[str, float]:
    """Return each scored item's loss, by id. A positive loss counts against `rule`."""
    scores = {item.id: item.scores[source_metric] for item in items if source_metric in item.scores}
    if rule.max_regression is not None:
        regressed_ids = scores.keys() & regressions.keys()
        return {id: abs(scores[id] - regressions[id].baseline) for id in regressed_ids}

    if formula := metrics.get(rule.metric, _UNKNOWN_METRIC).formula:
        estimator = create_estimator(rule.metric, metrics)
        if estimator.measures_scorer:  # a low score says nothing about agreement with ratings
            return {}
        if formula.kind == "excess":  # each variant's loss relative to its unedited input
            variants = estimator.filter_scored(estimator.select_relevant_items(items))
            return {
                variant.id: variant.scores[rule.metric] - SCORE_TOLERANCE
                for variant in variants
                if variant.id in scores
            }

    definition = metrics.get(source_metric, _UNKNOWN_METRIC)
    score_range = get_plausible_range(definition.scale, [*scores.values()])
    if source_metric != rule.metric and score_range:
        # The limit applies to an aggregate such as F1, so every imperfect score counts.
        best_score = score_range[0] if definition.better == "lower" else score_range[1]
        direction = definition.worse_direction
        return {id: direction * (score - best_score) for id, score in scores.items()}
    return {id: rule.compute_signed_limit_violation(score) for id, score in scores.items()}
