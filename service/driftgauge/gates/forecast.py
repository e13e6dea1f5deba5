"""The smallest margins that an unchanged release passes, which a dry run reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from driftgauge.core.item import Item
from driftgauge.core.score import Metric
from driftgauge.gates.gate import Gate
from driftgauge.gates.rules import Rule
from driftgauge.gates.schemas import GateRule
from driftgauge.serialization.records import Always
from driftgauge.stats.estimators import create_estimator
from driftgauge.stats.estimators.base import Estimator, MeanEstimator
from driftgauge.stats.intervals import ALPHA

NOISE_LEVELS = (0.0, 0.1, 0.2)


@dataclass(frozen=True, slots=True)
class NoiseMargin:
    """The smallest margin that an unchanged release passes in about 90% of runs."""

    noise: Annotated[float, "The share of items on which two runs of one release differ."]
    smallest_margin: Annotated[Always[float | None], "Null if it depends on the scores."]


@dataclass(frozen=True, kw_only=True)
class RuleForecast(GateRule):
    units: Annotated[int, "Independent units that the rule covers."]
    smallest_margin: Annotated[float | None, "The margin that passes only if no item changes."]
    margins_by_noise: Annotated[Sequence[NoiseMargin], "The margin at 0%, 10% and 20% noise."]


@dataclass(frozen=True, kw_only=True)
class GateForecast:
    smallest_margin: Annotated[
        Always[float | None],
        "The smallest `max_regression` that this suite can pass, even if no item changes: the "
        "largest of the rules', or without any, that of a score from 0 to 1.",
    ] = None
    margins_by_noise: Annotated[
        Always[Sequence[NoiseMargin]], "The same at 0%, 10% and 20% noise."
    ] = ()
    margins: Annotated[
        Always[Sequence[RuleForecast]], "The same for each `max_regression` rule."
    ] = ()


def forecast_smallest_margins(gate: Gate, items: Sequence[Item]) -> GateForecast:
    """Return the smallest margins that the planned `items` pass under `gate`, by noise level."""
    alpha = ALPHA * gate.get_alpha_fraction(items, is_interim=False)
    rules = [_forecast_rule(gate, rule, items, alpha) for rule in gate.rules if rule.is_paired]
    margins_by_rule = [rule.margins_by_noise for rule in rules] or [
        _compute_noise_margins(MeanEstimator("share", {"share": Metric()}), items, alpha)
    ]
    largest_margins = [
        max(margins, key=lambda margin: margin.smallest_margin or 0)
        for margins in zip(*margins_by_rule, strict=True)
    ]
    return GateForecast(
        smallest_margin=largest_margins[0].smallest_margin,
        margins_by_noise=largest_margins,
        margins=rules,
    )


def _forecast_rule(gate: Gate, rule: Rule, items: Sequence[Item], alpha: float) -> RuleForecast:
    estimator = create_estimator(rule.metric_name, gate.metrics)
    unpaired_ids = gate.baseline.new_or_changed_ids if gate.baseline else set()
    paired_items = [
        item
        for item in estimator.select_relevant_items(items)
        if rule.is_item_in_group(item) and item.id not in unpaired_ids
    ]
    margins = _compute_noise_margins(estimator, paired_items, alpha)
    return RuleForecast(
        metric=rule.metric_name,
        group=rule.spec.group,
        max_regression=rule.spec.max_regression,
        units=len({item.unit for item in paired_items}),
        smallest_margin=margins[0].smallest_margin,
        margins_by_noise=margins,
    )


def _compute_noise_margins(
    estimator: Estimator, items: Sequence[Item], alpha: float
) -> list[NoiseMargin]:
    return [
        NoiseMargin(noise, estimator.compute_min_passing_margin(items, alpha, noise))
        for noise in NOISE_LEVELS
    ]
