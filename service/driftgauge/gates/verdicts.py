"""Decide a rule's verdict from its evidence, and explain the verdict in a sentence."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, replace
from math import ceil, inf

from driftgauge.core.report import RuleVerdict, Verdict
from driftgauge.gates.evidence import Evidence
from driftgauge.gates.rules import Rule
from driftgauge.gates.schemas import GatePolicy
from driftgauge.gates.unpaired import UnpairedRegression
from driftgauge.stats.bounds import BoundedMean
from driftgauge.stats.estimators.base import EstimatorResult

FLOAT_TOLERANCE = 1e-9  # rounding error must not fail a mean that equals its limit
SAMPLE_GROWTH_FACTORS = [1.05**step for step in range(1, 190)]  # up to 10,000 times the items
RESUME_HINT = " Resuming the run tries the unscored ones again."


@dataclass(frozen=True)
class ErrorRates:
    """The error probabilities that a verdict must stay within."""

    false_pass: float
    false_fail: float
    is_interim: bool = False  # in an interim analysis, only a confidence bound decides a rule

    def decide_verdict(self, rule: Rule, result: EstimatorResult) -> Verdict:
        """Return the verdict of `result` on `rule`, ignoring unscored and lost items."""
        estimate = result.estimate
        if rule.is_paired:
            limit = rule.get_absolute_limit(result.baseline)
        else:
            limit = rule.direction * rule.limit
        tolerance = FLOAT_TOLERANCE * min(abs(limit) or 1, 1)
        is_within_limit = (
            estimate.value is None or rule.direction * estimate.value <= limit + tolerance
        )
        needs_bounds = rule.requires_bound or self.is_interim or estimate.value is None
        if not needs_bounds:
            return "pass" if is_within_limit else "fail"
        lower, upper = self.compute_signed_bounds(rule, result)
        if upper <= limit:
            return "pass"
        if lower > limit + tolerance:
            return "fail"
        if self.is_interim or is_within_limit:
            return "inconclusive"
        if not rule.is_paired:
            return "fail"
        p_value = estimate.compute_p_value(rule.direction)
        is_worse = lower > 0 if p_value is None else p_value <= self.false_fail
        return "fail" if is_worse else "inconclusive"

    def is_failing_as_only_rule(self, rule: Rule, result: EstimatorResult) -> bool:
        """Return whether `result` fails `rule` if `false_fail` is not divided among rules."""
        undivided_rates = replace(self, false_fail=max(self.false_fail, self.false_pass))
        return undivided_rates.decide_verdict(rule, result) == "fail"

    def compute_signed_bounds(self, rule: Rule, result: EstimatorResult) -> tuple[float, float]:
        """Return the estimate's lower and upper bound, signed so that larger is worse for
        `rule`.
        """
        lower = result.estimate.compute_bound(-rule.direction, self.false_fail)
        upper = result.estimate.compute_bound(rule.direction, self.false_pass)
        return (
            -inf if lower is None else rule.direction * lower,
            inf if upper is None else rule.direction * upper,
        )


def evaluate_rule(
    rule: Rule, evidence: Evidence, error_rates: ErrorRates, policy: GatePolicy
) -> RuleVerdict:
    """Return the verdict of `rule`, with its statistics and the sentence that explains it.

    Args:
        rule: The rule to evaluate.
        evidence: The estimates and item counts that were collected for `rule`.
        error_rates: The error probabilities that the verdict must stay within.
        policy: Provides `max_unscored` and `on_inconclusive`.
    """
    result, spec = evidence.result, rule.spec
    invalid_reason = (
        _describe_unscored_over_limit(evidence, policy.max_unscored) or evidence.invalid_reason
    )
    # Invalid evidence cannot pass, but a confidence bound on the scored items can still fail.
    effective_rates = replace(error_rates, is_interim=True) if invalid_reason else error_rates
    entry = RuleVerdict(
        metric=spec.metric,
        group=spec.group,
        min=spec.min,
        max=spec.max,
        max_regression=spec.max_regression,
        confident=spec.confident,
        verdict="inconclusive",
        reason="",
        n=evidence.n,
        unscored=evidence.unscored.total(),
    )

    def build_verdict(verdict: Verdict, reason: str, measured: bool = True) -> RuleVerdict:
        metric_label = f"{rule.metric_name} in {spec.group}" if spec.group else rule.metric_name
        if evidence.instrument_failures and not invalid_reason:
            excluded = _format_item_count_with_reasons(evidence.instrument_failures)
            reason += (
                f" This leaves out {excluded} that the judge or embedder failed to score,"
                " which is within the baseline's share of such failures."
            )
        if count := evidence.imputed_count:
            reason += (
                f" Where only the baseline abstained ({count:,} of these), its mean stands in."
            )
        if evidence.is_resumable and not measured:
            reason += RESUME_HINT
        return replace(entry, verdict=verdict, measured=measured, reason=f"{metric_label} {reason}")

    if result is None:
        cause = invalid_reason or "there is no value to compare"
        return build_verdict("inconclusive", f"was not measured: {cause}.", measured=False)
    outcome = effective_rates.decide_verdict(rule, result)
    entry = _add_value_bounds_and_regression(
        entry, rule, result, evidence.worst_case, effective_rates
    )
    sentence = _describe_outcome(rule, entry, outcome, effective_rates)
    if outcome == "fail":
        return build_verdict(outcome, f"{sentence}.")
    if unpaired_cause := _describe_unpaired_regression(rule, evidence.unpaired, error_rates):
        return build_verdict("inconclusive", f"{unpaired_cause}.", measured=False)
    if invalid_reason:
        scored_items_pass = (
            not evidence.invalid_reason and error_rates.decide_verdict(rule, result) == "pass"
        )
        suffix = " The other items would pass." if scored_items_pass else ""
        return build_verdict(
            "inconclusive",
            f"was not measured well enough: {invalid_reason}.{suffix}",
            measured=False,
        )

    lost = _format_item_count_with_reasons(evidence.lost, "lost item")
    can_pass = outcome == "pass" or (
        policy.on_inconclusive == "pass" and not error_rates.is_interim
    )
    if (
        can_pass
        and evidence.worst_case
        and error_rates.decide_verdict(rule, evidence.worst_case) != "pass"
    ):
        return build_verdict(
            "inconclusive", f"would pass, but not with the worst score for {lost}.", measured=False
        )
    if evidence.worst_case:
        sentence += f". The bound includes the worst score for {lost}"
    if outcome == "pass":
        return build_verdict(outcome, f"{sentence}.")
    if error_rates.is_interim:
        return build_verdict(outcome, f"{sentence}. The run stopped before this was settled.")
    if not rule.is_paired and (entry.value is None or not spec.confident):
        return build_verdict(outcome, f"{sentence}.", measured=False)
    if required_count := _estimate_conclusive_item_count(rule, result, error_rates):
        entry = replace(entry, items_needed=required_count)
        sentence += f". About {required_count:,} items would settle it"
    if policy.on_inconclusive == "pass" and error_rates.is_failing_as_only_rule(rule, result):
        return build_verdict(
            outcome,
            f"{sentence}. It would fail as the only rule, so on_inconclusive does not apply.",
        )
    if choice := policy.on_inconclusive:
        return build_verdict(choice, f"{sentence}. on_inconclusive makes this a {choice}.")
    return build_verdict(outcome, f"{sentence}.")


def _describe_unscored_over_limit(evidence: Evidence, max_unscored_fraction: float) -> str | None:
    """Return a description of the unscored items if their share exceeds `max_unscored`."""
    unscored_count = evidence.unscored.total()
    total_count = evidence.n + unscored_count
    if unscored_count <= max_unscored_fraction * total_count + FLOAT_TOLERANCE:
        return None
    reasons = _format_top_reason_counts(evidence.unscored)
    return (
        f"{unscored_count:,} of {total_count:,} items do not count ({reasons}), "
        f"and max_unscored allows {max_unscored_fraction * 100:g}%"
    )


def _describe_unpaired_regression(
    rule: Rule, unpaired: UnpairedRegression | None, error_rates: ErrorRates
) -> str | None:
    """Return a description of `unpaired` if it prevents a pass of `rule`.

    An interim analysis has seen only some of the new cases, so it does not require significance.
    """
    if not unpaired or not (error_rates.is_interim or unpaired.is_significant()):
        return None
    margin = rule.get_absolute_limit(unpaired.baseline.value)
    return unpaired.format_description() if unpaired.size > margin + FLOAT_TOLERANCE else None


def _format_top_reason_counts(reasons: Counter[str]) -> str:
    return ", ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common(3))


def _format_item_count_with_reasons(reasons: Counter[str], noun: str = "item") -> str:
    count = reasons.total()
    plural_suffix = "s" if count > 1 else ""
    return f"{count:,} {noun}{plural_suffix} ({_format_top_reason_counts(reasons)})"


def _add_value_bounds_and_regression(
    entry: RuleVerdict,
    rule: Rule,
    result: EstimatorResult,
    worst_case: EstimatorResult | None,
    error_rates: ErrorRates,
) -> RuleVerdict:
    """Return `entry` with its value and bounds, and for a paired rule its regression.

    The bound on the side that violates `rule` also covers `worst_case`.
    """
    sign = 1 if rule.is_paired else rule.direction
    lower, upper = error_rates.compute_signed_bounds(rule, result)
    if worst_case:
        upper = max(upper, error_rates.compute_signed_bounds(rule, worst_case)[1])
    bounds = sorted(sign * bound + 0.0 for bound in (lower, upper))  # adding 0.0 normalizes -0.0
    low, high = (None if abs(bound) == inf else bound for bound in bounds)
    entry = replace(entry, value=result.value, low=low, high=high)
    if not rule.is_paired:
        return entry
    change = result.estimate.value
    return replace(
        entry,
        baseline=result.baseline,
        regression=change and rule.direction * change,
        p_value=result.estimate.compute_p_value(rule.direction),
    )


def _describe_outcome(
    rule: Rule, entry: RuleVerdict, outcome: Verdict, error_rates: ErrorRates
) -> str:
    margin = rule.get_absolute_limit(entry.baseline)
    value, low, high = (
        _format_number(number, margin) for number in (entry.value, entry.low, entry.high)
    )
    limit = (
        f"{rule.spec.max_regression} ({_format_number(margin)})"
        if rule.is_relative
        else f"{margin:g}"
    )
    if not rule.is_paired:
        if entry.value is None:
            value = f"at most {high}" if entry.low is None else f"at least {low}"
        elif error_rates.is_interim:
            value += f" (between {low} and {high})"
        violation, limit_name = ("below", "minimum") if rule.kind == "min" else ("above", "maximum")
        relation = {"pass": "which meets", "fail": violation, "inconclusive": "which may not meet"}
        sentence = f"is {value}, {relation[outcome]} the {limit_name} of {limit}"
        if outcome == "fail" or error_rates.is_interim or entry.value is None:
            return sentence
        return sentence + _describe_bound_beyond_limit(rule, entry, violation)
    if entry.regression is None:
        change = "has no exact value in both runs"
    else:
        change = f"went from {_format_number(entry.baseline)} to {value}"
    if outcome == "pass":
        return f"{change}; any regression is at most {high}, within the margin of {limit}"
    if outcome == "fail" and (entry.low is None or entry.low <= margin):
        return (
            f"{change}, which is significantly worse; the regression is estimated at "
            f"{_format_number(entry.regression, margin)}, over the margin of {limit}, though its "
            "interval reaches within the margin"
        )
    if outcome == "fail":
        size = (
            f"at least {low}"
            if entry.regression is None
            else _format_number(entry.regression, margin)
        )
        return f"{change}, a significant regression of {size}, past the margin of {limit}"
    upper_bound = "of any size" if entry.high is None else f"as large as {high}"
    return f"{change}; a regression could be {upper_bound}, and the margin is {limit}"


def _describe_bound_beyond_limit(rule: Rule, entry: RuleVerdict, violation: str) -> str:
    """Return a clause if the bound of a `min` or `max` rule violates its limit, or else "".

    No bound can meet a limit at the end of the scale, so that is stated only if `confident` is set.
    """
    bound = entry.low if rule.kind == "min" else entry.high
    is_at_scale_end = rule.limit in (rule.metric.scale or ())
    if (is_at_scale_end and not rule.spec.confident) or (
        bound is not None and entry.compute_signed_limit_violation(bound) <= 0
    ):
        return ""
    extent = "" if bound is None else f", to {_format_number(bound, rule.limit)}"
    return f"; its interval reaches {violation} that{extent}"


def _format_number(number: float | None, distinct_from: float = inf) -> str:
    """Format `number` to 3 significant digits, or to 9 if it would appear equal to `limit`."""
    if number is None:
        return "unknown"
    short = f"{number:.0f}" if abs(number) >= 1000 else f"{number:.3g}"
    return f"{number:.9g}" if float(short) == distinct_from else short


def _estimate_conclusive_item_count(
    rule: Rule, result: EstimatorResult, error_rates: ErrorRates
) -> int | None:
    """Return the item count at which the same scores would be conclusive, or None."""
    if not isinstance(estimate := result.estimate, BoundedMean):
        return None

    def is_conclusive(growth: float) -> bool:
        scaled_result = replace(result, estimate=estimate.scale_sample_size(growth))
        return error_rates.decide_verdict(rule, scaled_result) != "inconclusive"

    index = bisect_left(SAMPLE_GROWTH_FACTORS, True, key=is_conclusive)
    if index == len(SAMPLE_GROWTH_FACTORS):
        return None
    return ceil(result.n * SAMPLE_GROWTH_FACTORS[index])
