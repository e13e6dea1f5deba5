"""Evaluating gate rules on the live scores of a candidate and a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from driftgauge.core.report import Difference, RuleVerdict, Verdict, get_worst_verdict
from driftgauge.core.score import Interval
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.monitoring.canary.bounds import (
    LiveScores,
    compute_sequential_bound,
    estimate_design_effect,
)
from driftgauge.monitoring.canary.history import ScoreHistory, fetch_score_histories
from driftgauge.monitoring.canary.request import CanaryRequest, validate_and_build_initial_verdicts
from driftgauge.monitoring.monitors import Monitor
from driftgauge.monitoring.series import NOT_APPLICABLE, TOOL_STEP, Series
from driftgauge.monitoring.settings import SERVICE_LABEL
from driftgauge.stats.intervals import ALPHA, TAIL_ALPHA


@dataclass(frozen=True, slots=True, kw_only=True)
class CanaryMetric:
    """Intervals that remain valid under repeated polling. A version with no scores has no value."""

    baseline: Interval
    candidate: Interval
    difference: Difference


@dataclass(frozen=True, slots=True, kw_only=True)
class CanaryVerdict:
    verdict: Annotated[Verdict, "Fail if any rule fails; pass if all pass."]
    rules: Annotated[Sequence[RuleVerdict], "In the order of the request."]
    metrics: Mapping[str, CanaryMetric]


async def evaluate_canary(
    request: CanaryRequest, monitor: Monitor, prometheus_url: str | None
) -> CanaryVerdict:
    """Apply `request.gate` to the scores of `monitor` that are stored at `prometheus_url`.

    The verdict is inconclusive if the scores cannot be read.

    Raises:
        InvalidRequest: `request` does not match `monitor`, or `prometheus_url` is None.
    """
    rules = validate_and_build_initial_verdicts(request, monitor)
    if prometheus_url is None:
        raise InvalidRequest("", "Set `prometheus_url` in the service's configuration.")
    series = [*{rule.metric: monitor.series[rule.metric] for rule in rules}.values()]
    selections = [
        (metric_series, {**request.labels, "monitor": monitor.name, request.label: value})
        for metric_series in series
        for value in (request.candidate, request.baseline)
    ]
    try:
        histories = await fetch_score_histories(prometheus_url, selections, request.since_seconds)
        _check_single_service(request, histories)
    except Unmeasured as failure:
        rules = [_mark_unmeasured(rule, str(failure)) for rule in rules]
        return CanaryVerdict(verdict="inconclusive", rules=rules, metrics={})
    paired_histories = zip(series, histories[::2], histories[1::2], strict=True)
    comparisons = {
        metric_series.name: LiveComparison(metric_series, candidate, baseline)
        for metric_series, candidate, baseline in paired_histories
    }
    # Any one rule can fail the canary, so divide the false-fail rate among them (Bonferroni).
    rules = [
        comparisons[rule.metric].evaluate_rule(rule, request, ALPHA / len(rules)) for rule in rules
    ]
    return CanaryVerdict(
        verdict=get_worst_verdict(rules),
        rules=rules,
        metrics={
            name: comparison.build_metric_intervals() for name, comparison in comparisons.items()
        },
    )


def _check_single_service(request: CanaryRequest, histories: Sequence[ScoreHistory]) -> None:
    """Raise Unmeasured if the scores come from several services, which may each have a `v2`."""
    services = sorted({service for history in histories for service in history.services})
    if len(services) > 1 and request.label != SERVICE_LABEL:
        raise Unmeasured(
            "mixed_services",
            f"the scores come from several services ({', '.join(services[:5])}). "
            f"Choose one with `labels`, or with --where {SERVICE_LABEL}=NAME",
        )


class LiveComparison:
    """Compares one metric between the candidate and the baseline, on the metric's own scale."""

    def __init__(self, series: Series, candidate: ScoreHistory, baseline: ScoreHistory) -> None:
        self.series = series
        self.histories = candidate, baseline
        scale = series.metric.scale
        low, high = scale if scale and scale != (-1, 1) else (0.0, 1.0)
        self.origin, self.span = low, high - low
        bounds = [
            upper_bound
            for history in self.histories
            for upper_bound, cumulative_count in history.buckets.items()
            if cumulative_count < _count_recent_scores(history)
        ]
        # Unscaled scores are assumed to be at most one bucket above the highest observed one.
        self.exported_range = (0.0, 1.0) if scale else (0.0, 4 * max(bounds, default=1))
        scores = [self._reconstruct_scores(history) for history in self.histories]
        variance_inputs = [
            (history.extended, s.sample.variance)
            for history, s in zip(self.histories, scores, strict=True)
            if s
        ]
        self.design_effect = estimate_design_effect(
            variance_inputs, max(history.mean_turns for history in self.histories)
        )
        self.candidate, self.baseline = (
            s and s.apply_design_effect(self.design_effect) for s in scores
        )

    def evaluate_rule(
        self, rule: RuleVerdict, request: CanaryRequest, fail_alpha: float
    ) -> RuleVerdict:
        """Return `rule` with its verdict, reason and bounds filled in.

        `fail_alpha` is the error rate of the bound that can fail the rule.
        """
        history, is_relative = self.histories[0], rule.max_regression is not None
        rule = replace(rule, n=_count_recent_scores(history), unscored=history.unscored.total())
        data_problem = self._find_insufficient_data_reason(request, is_relative)
        if self.candidate is None or (is_relative and self.baseline is None):
            return _mark_unmeasured(rule, data_problem or "")
        value = self._to_metric_scale(self.candidate.sample.mean)
        baseline = self.baseline if is_relative else None
        if baseline:
            worse_sign = self.series.metric.worse_direction
            baseline_mean = self._to_metric_scale(baseline.sample.mean)
            limit = rule.max_regression or 0
            if isinstance(limit, str):  # a percentage of the baseline
                limit = float(limit[:-1]) / 100 * abs(baseline_mean)
            regression = worse_sign * (value - baseline_mean) + 0.0  # adding 0.0 normalizes -0.0
            rule = replace(rule, baseline=baseline_mean, regression=regression)
        elif rule.min is not None:
            worse_sign, limit = -1, -rule.min
        else:
            worse_sign, limit = 1, rule.max or 0

        def compute_signed_bound(scores: LiveScores, side: int, alpha: float) -> float:
            """Return a bound on the metric's scale, signed so that higher is worse."""
            bound = compute_sequential_bound(scores, baseline, side * worse_sign, alpha) * self.span
            return worse_sign * (bound if baseline else bound + self.origin)

        best_case = compute_signed_bound(self.candidate, -1, fail_alpha)
        worst_case = compute_signed_bound(self.candidate, +1, ALPHA)
        low, high = (
            (best_case, worst_case)
            if is_relative
            else sorted([worse_sign * best_case, worse_sign * worst_case])
        )
        rule = replace(rule, value=value, low=low + 0.0, high=high + 0.0)
        finding = _format_interval_against_limit(
            rule, abs(limit) if is_relative else worse_sign * limit
        )
        if best_case > limit:
            return replace(rule, verdict="fail", reason=f"{finding}, which it breaks.")
        if data_problem:
            return _mark_unmeasured(rule, data_problem)
        if worst_case >= limit:
            return replace(rule, reason=f"{finding}. {rule.n:,} scores do not settle that yet.")
        missing_count = self._count_excess_missing(is_relative)
        imputed = self._reconstruct_scores(history, missing_count, worse_sign)
        imputed = imputed and imputed.apply_design_effect(self.design_effect)
        if imputed and compute_signed_bound(imputed, +1, ALPHA) >= limit:
            explanation = (
                f"it would not pass if {missing_count:,} answers without a score had the worst one"
            )
            return _mark_unmeasured(rule, explanation)
        return replace(rule, verdict="pass", reason=f"{finding}, which it keeps.")

    def build_metric_intervals(self) -> CanaryMetric:
        """Return the intervals of both versions and of their difference."""
        candidate = self._build_interval(self.candidate)
        baseline = self._build_interval(self.baseline)
        better = self.series.metric.better
        difference = Difference(value=None, better=better)
        if self.candidate and self.baseline:
            low, high = (
                compute_sequential_bound(self.candidate, self.baseline, side, TAIL_ALPHA)
                for side in (-1, 1)
            )
            change_sign = self.series.metric.worse_direction * ((low > 0) - (high < 0))
            difference = Difference(
                value=(self.candidate.sample.mean - self.baseline.sample.mean) * self.span,
                low=low * self.span,
                high=high * self.span,
                baseline=baseline.value,
                candidate=candidate.value,
                better=better,
                change="worse" if change_sign > 0 else "better" if change_sign < 0 else "none",
            )
        return CanaryMetric(baseline=baseline, candidate=candidate, difference=difference)

    def _reconstruct_scores(
        self, history: ScoreHistory, imputed_count: int = 0, worse_sign: int = 0
    ) -> LiveScores | None:
        """Return the scores of `history`, with `missing_count` imputed at the worst value."""
        if not (_count_recent_scores(history) and any(history.buckets.values())):
            return None
        bounds = sorted(history.buckets)
        cumulative_counts = [history.buckets[upper_bound] for upper_bound in bounds]
        counts = np.diff(cumulative_counts, prepend=0).clip(0)
        worst_value = self.exported_range[worse_sign > 0]
        total = history.recent.sums.sum() + imputed_count * worst_value
        mean = total / (_count_recent_scores(history) + imputed_count)
        mean = np.clip(mean, *self.exported_range) if self.series.metric.scale else mean
        bucket_values = np.minimum([*bounds, worst_value], self.exported_range[1])
        return LiveScores.from_histogram(
            float(mean), bucket_values, np.append(counts, imputed_count), self.exported_range
        )

    def _count_excess_missing(self, is_relative: bool) -> int:
        """Count the candidate's unscored and not-applicable outputs beyond the baseline's rate."""
        candidate, baseline = self.histories

        def count_excess(missing: int, baseline_missing: int) -> int:
            share = baseline_missing / (_count_recent_scores(baseline) + baseline_missing or 1)
            return max(0, round(missing - share * (_count_recent_scores(candidate) + missing)))

        unscored = count_excess(candidate.unscored.total(), is_relative * baseline.unscored.total())
        return unscored + count_excess(
            candidate.skipped[NOT_APPLICABLE], baseline.skipped[NOT_APPLICABLE]
        )

    def _find_insufficient_data_reason(
        self, request: CanaryRequest, is_relative: bool
    ) -> str | None:
        """Return the reason that the data is insufficient for a pass, or None."""
        versions = list(zip((request.candidate, request.baseline), self.histories, strict=True))
        for value, history in versions if is_relative else versions[:1]:
            name = f"{request.label}={value}"
            unscored_count, scored_count = history.unscored.total(), _count_recent_scores(history)
            total_count = scored_count + unscored_count
            if unscored_count > request.max_unscored * total_count:
                causes = ", ".join(
                    f"{reason}: {n:,}" for reason, n in history.unscored.most_common(3)
                )
                return (
                    f"{unscored_count:,} of {total_count:,} answers of {name} are unscored "
                    f"({causes}), and max_unscored allows {request.max_unscored * 100:g}%"
                )
            if not scored_count:
                return f"Prometheus has no score for {name} in {request.since_seconds:g} seconds"
        candidate_share, baseline_share = map(_get_not_applicable_share, self.histories)
        if candidate_share > 0.5 and candidate_share > baseline_share + request.max_unscored:
            return f"most answers of {request.label}={request.candidate} had nothing to measure"
        return None

    def _to_metric_scale(self, exported: float) -> float:
        return self.origin + self.span * exported

    def _build_interval(self, scores: LiveScores | None) -> Interval:
        if scores is None:
            return Interval(value=None, n=0)
        low, high = (
            self._to_metric_scale(compute_sequential_bound(scores, None, side, TAIL_ALPHA))
            for side in (-1, 1)
        )
        sample, approximate = scores.sample, self.series.metric.scale is None
        value, units = self._to_metric_scale(sample.mean), round(sample.effective_size)
        return Interval(
            value=value, low=low, high=high, n=sample.n, units=units, approximate=approximate
        )


def _count_recent_scores(history: ScoreHistory) -> int:
    return round(float(history.recent.counts.sum()))


def _get_not_applicable_share(history: ScoreHistory) -> float:
    skipped_count = history.skipped[NOT_APPLICABLE] + history.skipped[TOOL_STEP]
    return skipped_count / (skipped_count + _count_recent_scores(history) or 1)


def _mark_unmeasured(rule: RuleVerdict, explanation: str) -> RuleVerdict:
    return replace(
        rule, measured=False, reason=f"{rule.metric} was not measured well enough: {explanation}."
    )


def _format_interval_against_limit(rule: RuleVerdict, limit: float) -> str:
    between = f"between {rule.low:.3g} and {rule.high:.3g}"
    if rule.max_regression is None:
        limit_name = "maximum" if rule.min is None else "minimum"
        return f"{rule.metric} is {rule.value:.3g} ({between}), against a {limit_name} of {limit:g}"
    return (
        f"{rule.metric} went from {rule.baseline:.3g} to {rule.value:.3g}; "
        f"the regression is {between}, against a margin of {limit:.3g}"
    )
