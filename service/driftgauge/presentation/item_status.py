"""Per-item status in a report: failing, changed from the baseline, or unscored."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from driftgauge.core.item import Item
from driftgauge.core.report import GuardVerdict, Report, RuleVerdict, ScoreChange
from driftgauge.core.score import USAGE_METRICS, Estimate, Metric, Scale
from driftgauge.stats.intervals import get_plausible_range


class ItemStatus:
    """Classifies each score of a report against the gate's limits, its scale and the baseline.

    Args:
        report: The report whose items are classified.
        neutral_metrics: Metrics on which a single item's score is neither good nor bad.
        fallback_metrics: Definitions of the metrics that `report.metrics` lacks.
    """

    def __init__(
        self, report: Report, neutral_metrics: Sequence[str], fallback_metrics: Mapping[str, Metric]
    ) -> None:
        self.report = report
        self.neutral_metrics = neutral_metrics
        self.fallback_metrics = fallback_metrics
        self.rules = report.gate.rules if report.gate else ()
        findings = (report.gate.guards if report.gate else None) or ()
        self.blocking_guards = [guard for guard in findings if guard.blocks_pass]
        groups = {rule.group for rule in self.rules if rule.group}
        self._facet_value_by_group = {
            group: report.resolve_facet_value_or_default(group) for group in groups
        }
        worse = report.comparison.worse.items if report.comparison else ()
        better = report.comparison.better.items if report.comparison else ()
        # Score changes by item id, then by metric.
        self.regressions = {entry.id: entry.metrics for entry in worse}
        self.improvements = {entry.id: entry.metrics for entry in better}
        self.baseline_outputs = {entry.id: entry.baseline_output for entry in (*worse, *better)}

    @cached_property
    def scores_by_metric(self) -> dict[str, list[float]]:
        """All scores of each per-item metric, in the report's order of metrics."""
        scores: dict[str, list[float]] = {}
        for item in self.report.items:
            for name, score in item.scores.items():
                scores.setdefault(name, []).append(score)
            for name in item.unscored:
                scores.setdefault(name, [])
        return {name: scores[name] for name in (*self.report.metrics, *scores) if name in scores}

    @cached_property
    def worst_and_best_by_metric(self) -> dict[str, Scale]:
        """The (worst, best) score of each bounded metric that is not neutral."""
        ranges = {}
        for name, scores in self.scores_by_metric.items():
            bounds = get_plausible_range(self.get_estimate(name).scale, scores)
            if bounds and bounds[0] < bounds[1] and name not in self.neutral_metrics:
                low, high = bounds
                ranges[name] = (high, low) if self.get_regression_sign(name) > 0 else (low, high)
        return ranges

    @cached_property
    def usage_metrics(self) -> set[str]:
        """The time, token, cost and error metrics, except those whose name a scorer uses."""
        return {name for name in USAGE_METRICS if name not in self.report.metric_signatures}

    @property
    def quality_metrics(self) -> list[str]:
        """The per-item metrics that are not usage metrics."""
        return [name for name in self.scores_by_metric if name not in self.usage_metrics]

    @property
    def gated_metrics(self) -> list[str]:
        return [rule.metric for rule in self.rules]

    @cached_property
    def items_by_id(self) -> dict[str, Item]:
        return {item.id: item for item in self.report.items}

    @cached_property
    def failing_items(self) -> list[Item]:
        """The items with at least one failing score."""
        return [
            item
            for item in self.report.items
            if any(self.is_failing(item, name) for name in item.scores)
        ]

    def get_estimate(self, metric: str) -> Estimate:
        """Return the report's estimate of `metric`, or one without a value if it has none."""
        if estimate := self.report.metrics.get(metric):
            return estimate
        definition = self.fallback_metrics.get(metric, Metric(scale=None))
        return Estimate(value=None, better=definition.better, scale=definition.scale)

    def get_regression_sign(self, metric: str) -> int:
        """Return +1 if an increase of `metric` is a regression, and -1 if a decrease is."""
        return 1 if self.get_estimate(metric).better == "lower" else -1

    def is_binary(self, metric: str) -> bool:
        """Return whether `metric` is a per-item metric whose scores are all 0 or 1."""
        if metric not in self.scores_by_metric or self.get_estimate(metric).scale != (0, 1):
            return False
        return set(self.scores_by_metric[metric]) <= {0, 1}

    def compute_normalized_shortfall(self, metric: str, score: float) -> float:
        """Rescale `score` to 0 for the best and 1 for the worst. It is 0 without a range."""
        if metric not in self.worst_and_best_by_metric:
            return 0
        worst, best = self.worst_and_best_by_metric[metric]
        return (score - best) / (worst - best)

    def is_failing(self, item: Item, metric: str) -> bool:
        """Return whether the score violates a limit or, without one, is in the worse half."""
        score = item.scores[metric]
        limit_rules = self._min_max_rules_by_metric.get(metric, ())
        applicable_rules = [rule for rule in limit_rules if self._is_in_group(item, rule.group)]
        if applicable_rules:
            return any(rule.compute_signed_limit_violation(score) > 0 for rule in applicable_rules)
        return self.compute_normalized_shortfall(metric, score) > 0.5

    def iter_score_status_flags(self, item: Item, metric: str) -> Iterator[str]:
        """Yield those of `failing`, `worse`, `better` and `unscored` that apply to a score."""
        if metric in item.scores and self.is_failing(item, metric):
            yield "failing"
        if metric in self.regressions.get(item.id, ()):
            yield "worse"
        if metric in self.improvements.get(item.id, ()):
            yield "better"
        if metric in item.unscored:
            yield "unscored"

    def get_score_change(self, item: Item, metric: str) -> ScoreChange | None:
        """Return the change of the score from the baseline, or None if none is recorded."""
        regression = self.regressions.get(item.id, {}).get(metric)
        return regression or self.improvements.get(item.id, {}).get(metric)

    def get_changed_baseline_output(self, item: Item) -> str | None:
        """Return the baseline's output if both a score and the output changed, or else None."""
        baseline_output = self.baseline_outputs.get(item.id)
        return None if baseline_output == item.display_output else baseline_output

    def get_failing_items(self, finding: RuleVerdict | GuardVerdict) -> list[Item]:
        """Return the items that the gate listed for `finding`, in the gate's order."""
        return [self.items_by_id[id] for id in finding.item_ids or () if id in self.items_by_id]

    def _is_in_group(self, item: Item, group: str | None) -> bool:
        if not group:
            return True
        facet, value = self._facet_value_by_group[group]
        return item.get_facet(facet) == value

    @cached_property
    def _min_max_rules_by_metric(self) -> dict[str, list[RuleVerdict]]:
        rules_by_metric: dict[str, list[RuleVerdict]] = {}
        for rule in self.rules:
            if rule.max_regression is None:
                rules_by_metric.setdefault(rule.metric, []).append(rule)
        return rules_by_metric
