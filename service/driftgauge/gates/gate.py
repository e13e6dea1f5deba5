"""`Gate` validates rules before a run, decides early stops, and gives the final verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftgauge.core.item import MAX_ITEMS, Item, build_pending_reasons
from driftgauge.core.report import (
    GUARD_NAMES,
    Comparison,
    GateVerdict,
    GuardVerdict,
    Report,
    Status,
    get_worst_verdict,
)
from driftgauge.core.score import Metric
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.registry import get_report_policy_or_default
from driftgauge.gates.comparison import build_comparison
from driftgauge.gates.evidence import (
    Evidence,
    collect_min_max_evidence,
    collect_regression_evidence,
    collect_reported_interval_evidence,
)
from driftgauge.gates.failing_items import add_failing_item_ids
from driftgauge.gates.guards import evaluate_guards
from driftgauge.gates.guards.context import GuardContext
from driftgauge.gates.matching import ReportMatch, match_and_validate_baseline
from driftgauge.gates.rules import Rule, parse_rules
from driftgauge.gates.schemas import (
    GateOptions,
    GatePolicy,
    GateSections,
)
from driftgauge.gates.verdicts import ErrorRates, evaluate_rule
from driftgauge.scorers.claims import ABSTENTION_METRIC
from driftgauge.stats import sequential
from driftgauge.stats.estimators import create_estimator
from driftgauge.stats.intervals import ALPHA

MAX_COMPARED_METRICS = 5_000  # more than any run reports


class Gate:
    """The rules and the baseline of one run.

    Args:
        options: The request's gate options.
        metrics: The definition of every metric that a rule may name.
        items: The planned items.
        facets: The item fields that a rule's `group` may refer to.
        baseline: The baseline report, matched with `items`.

    Raises:
        InvalidRequest: If a rule is invalid for `metrics` or `items`.
    """

    def __init__(
        self,
        options: GateOptions,
        metrics: Mapping[str, Metric],
        items: Sequence[Item],
        facets: Sequence[str] = ("group",),
        baseline: ReportMatch | None = None,
    ) -> None:
        self.options = options
        self.metrics = metrics
        self.items = items
        self.baseline = baseline
        self.rules = [
            rule.with_resolved_group(items, facets) for rule in parse_rules(options, metrics)
        ]
        if baseline and any(rule.is_paired for rule in self.rules):
            _reject_ungateable_report("baseline", baseline.report)
        self.stop_early = bool(self.rules and options.stop_early)

    def plan_analysis_unit_counts(self, unit_count: int) -> list[int]:
        """Return the unit count of each interim analysis, followed by `unit_count`."""
        return sequential.plan_gate_looks(unit_count) if self.stop_early else [unit_count]

    def is_interim_verdict_conclusive(self, items: Sequence[Item]) -> bool:
        """Return whether `items`, the complete units so far, already decide the verdict."""
        return self.evaluate_rules(items, "stopped_early").verdict != "inconclusive"

    def build_gate_and_comparison_sections(self, report: Report) -> GateSections:
        """Return the `gate` and `comparison` sections of a finished `report`, where they apply."""
        report = get_report_policy_or_default(report.kind).select_gated_report(report)
        comparison, guards = self._compare_with_baseline(report), None
        if self.baseline and comparison:
            match = self.baseline.drop_outdated_judge_scores(report.items)
            context = GuardContext(report, match, self.metrics, self.rules, self.options)
            comparison = replace(comparison, slices=context.slices.rank_slices())
            guards = self._evaluate_guards(context)
        if not self.rules and guards is None:
            return GateSections(comparison=comparison)
        gate = self.evaluate_rules(report.items, report.status, report)
        gate = add_failing_item_ids(gate, replace(report, comparison=comparison), self.metrics)
        blocking_guards = [guard for guard in guards or () if guard.blocks_pass]
        gate = replace(
            gate,
            verdict=get_worst_verdict([*gate.rules, *blocking_guards]),
            guards=guards,
            skipped_guards=[*self.options.skipped_guards],
        )
        return GateSections(gate=gate, comparison=comparison)

    def _evaluate_guards(self, context: GuardContext) -> list[GuardVerdict] | None:
        """Return the guards' findings, or None if all are turned off."""
        if len(self.options.skipped_guards) == len(GUARD_NAMES):
            return None
        for side, side_report in ("baseline", context.match.report), ("candidate", context.report):
            if cause := _get_ungateable_reason(side_report):
                reason = f"The guards cannot use the {side}. {cause}"
                return [
                    GuardVerdict(
                        guard="metric", verdict="inconclusive", reason=reason, measured=False
                    )
                ]
        return evaluate_guards(context)

    def _compare_with_baseline(self, report: Report) -> Comparison | None:
        if not self.baseline:
            return None
        is_interim = report.status == "stopped_early"
        alpha_fraction = self.get_alpha_fraction(report.items, is_interim) if is_interim else 1
        gated_metrics = {
            create_estimator(rule.metric_name, self.metrics).formula.of for rule in self.rules
        }
        match = self.baseline.adjust_for_judge_and_abstentions(report.items)
        return build_comparison(match, report, self.metrics, gated_metrics, alpha_fraction)

    def evaluate_rules(
        self, items: Sequence[Item], status: Status | None, report: Report | None = None
    ) -> GateVerdict:
        """Return the verdict of every rule and of the gate.

        Args:
            items: The measured items.
            status: The run's status. `stopped_early` makes this an interim analysis.
            report: The finished report, for metrics that cannot be computed from `items`.
        """
        is_interim = status == "stopped_early"
        alpha = ALPHA * self.get_alpha_fraction(items, is_interim)
        # A false pass needs all rules to pass, but one rule suffices for a false fail. So only
        # the false-fail rate is divided among the rules.
        if is_interim:
            false_fail = alpha * sequential.LOOK_OVERLAP_FACTOR / max(len(self.rules), 1)
        else:
            false_fail = alpha / max(sum(rule.is_paired for rule in self.rules), 1)
        error_rates = ErrorRates(alpha, false_fail, is_interim)
        baseline = self.baseline.adjust_for_judge_and_abstentions(items) if self.baseline else None
        rules = [
            evaluate_rule(
                rule,
                self._collect_evidence(rule, items, report, baseline),
                error_rates,
                self.options,
            )
            for rule in self.rules
        ]
        return GateVerdict(
            verdict=get_worst_verdict(rules), rules=rules, stop_early=self.stop_early
        )

    def get_alpha_fraction(self, items: Sequence[Item], is_interim: bool) -> float:
        """Return the fraction of `ALPHA` that a verdict on `items` may use."""
        if is_interim:
            return sequential.compute_early_alpha_share(_count_units(items))
        return sequential.compute_final_alpha_share(_count_units(items)) if self.stop_early else 1

    def _collect_evidence(
        self, rule: Rule, items: Sequence[Item], report: Report | None, match: ReportMatch | None
    ) -> Evidence:
        estimator = create_estimator(rule.metric_name, self.metrics)
        baseline = match if rule.is_paired else None
        if not (rule.metric.formula or any(item.has_metric(rule.metric_name) for item in items)):
            if not report:
                return Evidence()
            return collect_reported_interval_evidence(
                rule, report, baseline.report if baseline else None
            )
        if baseline:
            return collect_regression_evidence(rule, estimator, items, baseline)
        evidence = collect_min_max_evidence(rule, estimator, items)
        total = evidence.abstained_count + evidence.n + evidence.unscored.total()
        if evidence.abstained_count > total / 2 and not self._has_abstention_limit(rule):
            evidence.invalid_reason = (
                f"{evidence.abstained_count:,} of {total:,} items had nothing to score, "
                f"and no rule limits {ABSTENTION_METRIC}"
            )
        return evidence

    def _has_abstention_limit(self, rule: Rule) -> bool:
        """Return whether another rule limits the abstention rate over the items of `rule`."""
        abstention_rules = (
            other
            for other in self.rules
            if other.metric_name == ABSTENTION_METRIC and other.kind != "min"
        )
        return any(
            (other.facet, other.facet_value) in (("", ""), (rule.facet, rule.facet_value))
            for other in abstention_rules
        )


def _get_ungateable_reason(report: Report) -> str | None:
    return get_report_policy_or_default(report.kind).get_ungateable_reason(report)


def _reject_ungateable_report(field: str, report: Report) -> None:
    if reason := _get_ungateable_reason(report):
        raise InvalidRequest(field, reason)


def _count_units(items: Sequence[Item]) -> int:
    return len({item.unit for item in items})


def compare_and_gate_reports(
    policy: GatePolicy, baseline: Report, candidate: Report
) -> GateSections:
    """Return the sections that `candidate` would have if it were run with `policy` and `baseline`.

    Raises:
        InvalidRequest: If `candidate` is unfinished, the reports are of different tests, or a rule
            is invalid.
    """
    if not candidate.status:
        raise InvalidRequest(
            "candidate", "The report's run did not finish. Resume it, then compare."
        )
    if len(candidate.metrics) > MAX_COMPARED_METRICS:
        raise InvalidRequest("candidate.metrics", f"A report has at most {MAX_COMPARED_METRICS:,}.")
    if policy.gate:
        _reject_ungateable_report("candidate", candidate)
    metrics = candidate.metric_definitions
    baseline = get_report_policy_or_default(baseline.kind).align_baseline(baseline, candidate.items)
    planned_count = candidate.counts.planned if candidate.counts else MAX_ITEMS
    skipped_count = candidate.counts.skipped if candidate.counts else 0
    skipped_count += candidate.sample.omitted_items if candidate.sample else 0
    if candidate.status != "stopped_early" and planned_count > len(candidate.items):
        # Items that were removed from the candidate count as unscored, so they cannot help a pass.
        present_ids = {item.id for item in candidate.items}
        missing_items = [
            replace(item, scores={}, unscored=build_pending_reasons(item.scores), failed_by={})
            for item in baseline.items
            if item.id not in present_ids
        ]
        candidate = replace(candidate, items=[*candidate.items, *missing_items])
    options = GateOptions(
        gate=policy.gate,
        on_inconclusive=policy.on_inconclusive,
        max_unscored=policy.max_unscored,
        guards=policy.guards,
        baseline=baseline,
        stop_early=bool(candidate.gate and candidate.gate.stop_early),
    )
    match = match_and_validate_baseline(
        baseline, candidate, candidate.items, metrics, skipped_count=skipped_count
    )
    gate = Gate(options, metrics, candidate.items, [*candidate.breakdowns], match)
    return gate.build_gate_and_comparison_sections(candidate)
