"""The loss that changes cause beyond the model's noise: by measure, by kind and by case."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from statistics import fmean

from driftgauge.core.score import Estimate
from driftgauge.errors import Unmeasured
from driftgauge.evaluations.robustness.measures import Measure
from driftgauge.evaluations.robustness.sections import FragileCase, Harm, WorstVariant
from driftgauge.evaluations.robustness.trials import Trial
from driftgauge.serialization.schema import Json
from driftgauge.stats.intervals import ALPHA
from driftgauge.stats.significance import (
    SCORE_TOLERANCE,
    adjust_p_values_holm,
    compute_stratified_p_value,
)
from driftgauge.text.overlap import compute_diff

MAX_FAILING_CASES = 200


class ExcessLoss:
    """The variants' scores on one measure, each paired with the mean of its input's controls."""

    def __init__(self, measure: Measure, trials: Iterable[Trial]) -> None:
        self.measure = measure
        self.name = str(measure.excess)
        variants, controls = defaultdict(list), defaultdict(list)
        for trial in trials:
            if measure.get_metric_name(trial.role) in trial.item.scores:
                if trial.role == "variant":
                    variants[trial.original].append(trial)
                elif trial.role == measure.control_role:
                    controls[trial.original].append(trial)
        self.variant_groups = list(variants.values())
        self.strata = [(variants[key], controls[key]) for key in variants if controls[key]]
        self.control_means = {
            control_trials[0].original: fmean(map(self.get_score, control_trials))
            for _, control_trials in self.strata
        }

    @cached_property
    def losses(self) -> dict[Trial, float]:
        """For each variant, how much worse its score is than the mean of its controls."""
        return {
            trial: self.measure.metric.worse_direction
            * (self.get_score(trial) - self.control_means[trial.original])
            for variants, _ in self.strata
            for trial in variants
        }

    def compute_p_value(self, kind: str | None = None, test_count: int = 1) -> float | None:
        """Return the permutation p-value of the loss, or None if no variant has a control.

        Args:
            kind: The only kind of change to test. None tests all kinds together.
            test_count: The number of tests that the p-value will be adjusted for.
        """
        sign = self.measure.metric.worse_direction
        strata = []
        for variants, controls in self.strata:
            selected = [trial for trial in variants if kind in (None, trial.item.kind)]
            if selected:
                variant_scores = [sign * self.get_score(trial) for trial in selected]
                control_scores = [sign * self.get_score(trial) for trial in controls]
                strata.append((variant_scores, control_scores))
        return compute_stratified_p_value(strata, test_count) if strata else None

    def get_score(self, trial: Trial) -> float:
        """Return the score of `trial` on this measure, under the metric name of its role."""
        return trial.item.scores[str(self.measure.get_metric_name(trial.role))]


def find_fragile_cases(excesses: Iterable[ExcessLoss], max_count: int) -> list[FragileCase]:
    """Return the `max_count` inputs with the largest loss, on the first measure with scores."""
    excess = next((candidate for candidate in excesses if candidate.variant_groups), None)
    if excess is None:
        return []
    measure, rows = excess.measure, []
    score_range = measure.metric.scale or [
        excess.get_score(trial) for trials in excess.variant_groups for trial in trials
    ]
    worse_sign = measure.metric.worse_direction
    # An input without controls is compared with the best possible score.
    best_score = min(score_range) if worse_sign > 0 else max(score_range)
    for variants in excess.variant_groups:
        value = fmean(map(excess.get_score, variants))
        loss = worse_sign * (value - excess.control_means.get(variants[0].original, best_score))
        if loss > SCORE_TOLERANCE:
            rows.append((loss, value, variants))
    ranked = heapq.nsmallest(max_count, rows, key=lambda row: (-row[0], row[2][0].id))
    return [_build_fragile_case(excess, value, variants) for _, value, variants in ranked]


def _build_fragile_case(
    excess: ExcessLoss, mean_score: float, variants: list[Trial]
) -> FragileCase:
    worst_trial = max(
        variants, key=lambda trial: excess.measure.metric.worse_direction * excess.get_score(trial)
    )
    original = worst_trial.original
    change_fields: Json = worst_trial.build_change_fields()
    with suppress(Unmeasured):  # the outputs are too long to diff
        change_fields["diff"] = compute_diff(original.output or "", worst_trial.output or "")
    return FragileCase(
        output=original.output,
        metric=excess.measure.variant,
        value=mean_score,
        noise=excess.control_means.get(original),
        n=len(variants),
        worst=WorstVariant(
            id=worst_trial.id,
            output=worst_trial.output,
            value=excess.get_score(worst_trial),
            extra=change_fields,
        ),
        extra={
            name: field_value
            for name, field_value in original.build_item_fields().items()
            if name != "role"
        },
    )


def estimate_harm_by_kind(
    excesses: Sequence[ExcessLoss], estimates_by_kind: Mapping[str, Mapping[str, Estimate]]
) -> list[Harm]:
    """Return each kind's loss on its most significant measure, sorted by p-value.

    Holm's method limits the probability that any harmless kind is marked harmful to 5%.

    Args:
        excesses: The measures to test.
        estimates_by_kind: The report's breakdown by kind of change.
    """
    pairs = [
        (kind, excess)
        for kind in estimates_by_kind
        for excess in excesses
        if excess.name in estimates_by_kind[kind]
    ]
    tests = [
        (kind, excess, p_value)
        for kind, excess in pairs
        if (p_value := excess.compute_p_value(kind, len(pairs))) is not None
    ]
    harm_by_kind: dict[str, Harm] = {}
    adjusted_p_values = adjust_p_values_holm([p_value for *_, p_value in tests])
    adjusted_tests = sorted(zip(adjusted_p_values, tests, strict=True), key=lambda pair: pair[0])
    for p_value, (kind, excess, _) in adjusted_tests:
        if kind not in harm_by_kind:
            losses = {
                trial: loss for trial, loss in excess.losses.items() if trial.item.kind == kind
            }
            worst_trial = max(losses, key=losses.__getitem__)
            estimate = estimates_by_kind[kind][excess.name]
            harm_by_kind[kind] = Harm(
                kind=kind,
                metric=excess.name,
                value=estimate.value,
                low=estimate.low,
                high=estimate.high,
                n=estimate.n,
                units=estimate.units,
                p_value=p_value,
                harmful=p_value <= ALPHA,
                worst=worst_trial.id if losses[worst_trial] > SCORE_TOLERANCE else None,
            )
    return [*harm_by_kind.values()]


def export_worst_variants_as_cases(excess: ExcessLoss) -> list[Json]:
    """Return the variants with the largest loss in `excess`, as cases for a `cases` request.

    Format variants are omitted: they change the template, which a case cannot express.
    """
    failed_trials = (
        trial
        for trial, loss in excess.losses.items()
        if loss > SCORE_TOLERANCE and trial.item.format is None
    )
    # A variant that fails in several templates is listed once.
    unique_trials = {(trial.input.id, trial.key): trial for trial in failed_trials}
    worst_trials = heapq.nlargest(
        MAX_FAILING_CASES, unique_trials.values(), key=excess.losses.__getitem__
    )
    return [*map(_convert_trial_to_case, worst_trials)]


def _convert_trial_to_case(trial: Trial) -> Json:
    case, original = trial.sent_case, trial.original.item
    is_plain_text = len(case.messages) == 1 and not case.messages[0].parts
    calls = [
        {"name": call.name} | ({"arguments": call.parsed_arguments} if call.arguments else {})
        for call in case.expected_tools or ()
    ]
    default_reference = (
        case.label or original.predicted_class or trial.adapt_original_output(original.output or "")
    )
    fields: Json = {
        "id": f"{trial.input.id}/{trial.key}",
        "group": trial.item.kind,
        "unit": trial.input.unit,
        "input": case.messages[0].text if is_plain_text else None,
        "messages": None if is_plain_text else case.messages or None,
        "turns": case.turns or None,
        "vars": case.vars or None,
        "contexts": case.contexts,
        "tool_results": case.tool_results or None,
        "reference": (default_reference or None) if case.reference is None else case.reference,
        "label": case.label,
        "reference_contexts": case.reference_contexts,
        "expected_tools": None if case.expected_tools is None else calls,
    }
    return {name: value for name, value in fields.items() if value is not None}
