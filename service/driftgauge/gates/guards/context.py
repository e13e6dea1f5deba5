"""`GuardContext`, the input of every guard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from driftgauge.core.item import Item
from driftgauge.core.report import GuardName, Report
from driftgauge.core.score import USAGE_METRICS, Metric
from driftgauge.evaluations.registry import get_report_policy_or_default
from driftgauge.gates.matching import ReportMatch
from driftgauge.gates.rules import Rule
from driftgauge.gates.schemas import GatePolicy
from driftgauge.gates.slices import SliceAnalysis
from driftgauge.stats.estimators import create_estimator

type ItemPair = tuple[Item, Item]  # the baseline's item, then the run's


@dataclass(frozen=True)
class GuardContext:
    """A finished run and its baseline.

    Attributes:
        report: The part of the run's report that the gate applies to.
        match: The baseline, matched with the items of `report`. It has no imputed scores.
        metrics: The definition of each metric, by name.
        rules: The gate's rules, with resolved groups.
        policy: The request's gate options.
    """

    report: Report
    match: ReportMatch
    metrics: Mapping[str, Metric]
    rules: Sequence[Rule]
    policy: GatePolicy

    def is_enabled(self, guard: GuardName) -> bool:
        """Return whether the request leaves `guard` on."""
        return guard not in self.policy.skipped_guards

    @cached_property
    def pairs(self) -> list[ItemPair]:
        """The items whose cases are unchanged, each with the baseline's item.

        Only trials that both runs have are paired, because a trial that is used twice would make
        the changes of an unchanged release asymmetric.
        """
        baseline_by_id = self.match.items
        copied_ids = self.match.copied_trial_ids
        return [
            (baseline_item, item)
            for item in self.report.items
            if item.id not in copied_ids and (baseline_item := baseline_by_id.get(item.id))
        ]

    @cached_property
    def changed_pairs(self) -> list[ItemPair]:
        """The `pairs` whose replies differ."""
        return [
            (before, after)
            for before, after in self.pairs
            if before.display_output != after.display_output
            or before.finish != after.finish
            or before.output_messages != after.output_messages
        ]

    @cached_property
    def ids_empty_in_one_run(self) -> set[str]:
        """The ids of the paired items whose output is empty in exactly one of the runs."""
        return {
            after.id
            for before, after in self.changed_pairs
            if before.has_empty_output != after.has_empty_output
        }

    @cached_property
    def quality_metrics(self) -> list[str]:
        """The metrics of the subject's outputs, except those derived from another metric."""
        excluded = {
            *(USAGE_METRICS - self.report.metric_signatures.keys()),
            *get_report_policy_or_default(self.report.kind).unguarded_metrics,
        }
        return [
            name
            for name in self.metrics
            if name not in excluded and self._get_source_metric(name) == name
        ]

    @cached_property
    def slices(self) -> SliceAnalysis:
        """The comparison of each slice, which the guard and `comparison.slices` share."""
        return SliceAnalysis(
            self.match, self.report, self.metrics, self.rules, self.quality_metrics
        )

    def select_pairs_without_rule(
        self, metric_name: str, pairs: Sequence[ItemPair]
    ) -> Sequence[ItemPair]:
        """Return those of `pairs` on which no rule limits `metric_name` or a metric derived
        from it.
        """
        for rule in self.rules:
            formula = rule.metric.formula
            if self._get_source_metric(rule.metric_name) != metric_name:
                continue
            # A rule on one class, or on a scorer's agreement with people, leaves the rest open.
            estimator = create_estimator(rule.metric_name, self.metrics)
            if (formula and formula.label) or estimator.measures_scorer:
                continue
            if not rule.facet:
                return ()
            pairs = [pair for pair in pairs if not rule.is_item_in_group(pair[1])]
        return pairs

    def _get_source_metric(self, name: str) -> str:
        """Return the metric from which a formula or `pass_k` derives `name`, or else `name`."""
        if formula := self.metrics[name].formula:
            return formula.of
        source = name.rpartition("_pass_")[0]
        return source if source in self.metrics else name
