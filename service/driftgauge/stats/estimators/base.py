"""The `Estimator` base class, and its two general forms: weighted means and the bootstrap."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import copysign, inf, isfinite, isnan, sqrt
from typing import ClassVar, override

from driftgauge.core.item import Item
from driftgauge.core.score import Formula, Interval, Metric, Scale
from driftgauge.stats.bootstrap import Bootstrap, Statistic
from driftgauge.stats.bounds import UNBOUNDED, BoundedEstimate, BoundedMean
from driftgauge.stats.intervals import TAIL_ALPHA, Sample, get_plausible_range
from driftgauge.stats.significance import build_difference_sample, get_difference_scale

FORECAST_Z_SCORE = 1.2816  # the 90th percentile of the standard normal distribution


@dataclass(frozen=True)
class WorstCase:
    """The ids of items to impute with the value that moves the metric furthest toward `side`."""

    ids: Collection[str] = ()
    side: int = 0


NO_IMPUTATION = WorstCase()


@dataclass(frozen=True)
class EstimatorResult:
    """A metric's `value`. With a `baseline`, `estimate` is of the difference from it."""

    estimate: BoundedEstimate
    value: float | None
    baseline: float | None = None
    n: int = 0
    units: int = 0
    approximate: bool = True


UNBOUNDED_RESULT = EstimatorResult(UNBOUNDED, None)


class Estimator(ABC):
    """Computes one metric from the items' scores for the metric `source`."""

    measures_scorer: ClassVar[bool] = False  # the metric describes a scorer, not the subject

    def __init__(self, name: str, metrics: Mapping[str, Metric]) -> None:
        self.name, self.metric = name, metrics[name]
        self.formula = self.metric.formula or Formula(kind="mean", of=name)
        self.source = self.formula.of
        self.source_metric = metrics.get(self.source, Metric(scale=None))

    def select_relevant_items(self, items: Sequence[Item], imputation_side: int = 0) -> list[Item]:
        """Return the items on which the metric depends, scored or not.

        With a nonzero `side`, other missing inputs, such as controls, are imputed with the worst
        case toward that side.
        """
        name = self.source
        return [item for item in items if name in item.scores or item.has_metric(name)]

    def filter_scored(self, items: Sequence[Item]) -> list[Item]:
        """Return the items that have a score for `source`."""
        return [item for item in items if self.source in item.scores]

    def get_invalid_output_reason(self, item: Item) -> str | None:
        """Return why the score of `item` must not count in its favor, or None if it may.

        An empty output is never valid. A truncated one has a misleadingly low latency and cost.
        """
        if item.has_empty_output:
            return "empty output"
        return item.finish if item.is_cut_off and not self.source_metric.scale else None

    def compute_interval(self, items: Sequence[Item]) -> Interval:
        """Return the metric's value over the scored `items`, with its 95% interval."""
        if not (result := self.estimate_metric(items)):
            return Interval(value=None, n=0, units=0)
        return Interval(
            value=result.value,
            low=result.estimate.compute_bound(-1, TAIL_ALPHA),
            high=result.estimate.compute_bound(+1, TAIL_ALPHA),
            n=result.n,
            units=result.units,
            approximate=result.approximate,
        )

    @abstractmethod
    def estimate_metric(
        self,
        items: Sequence[Item],
        baseline_items: Sequence[Item] = (),
        worst_case: WorstCase = NO_IMPUTATION,
        relative_margin: float = 0,
    ) -> EstimatorResult | None:
        """Estimate the metric, or its change from a baseline. Return None if it is undefined.

        Args:
            items: The items, each either scored or listed in `worst_case`.
            baseline_items: The baseline's items, in the same order. If given, estimate the change.
            worst_case: The items to impute.
            relative_margin: A gate's margin as a fraction of the baseline, with the sign of the
                direction that is worse.
        """

    def compute_min_passing_margin(
        self, items: Sequence[Item], alpha: float, noise: float
    ) -> float | None:
        """Return the smallest margin that an unchanged release passes in about 90% of runs.

        Return None if that margin depends on the scores.

        Args:
            items: The planned items.
            alpha: The error rate of a false pass.
            noise: The share of items whose score crosses the whole scale, in either direction.
        """
        return None


class MeanEstimator(Estimator):
    """A weighted mean of one value per item, which by default is the item's score."""

    def get_value_and_weight(self, item: Item) -> tuple[float, float]:
        """Return the value and the weight of `item`."""
        return item.scores[self.source], item.get_weight(self.source)

    def impute_value_and_weight(
        self, item: Item, scale_limit: float, weight: float
    ) -> tuple[float, float]:
        """Return the value and weight of `item` that move the mean toward `scale_limit`."""
        return scale_limit, weight

    def get_value_range(self, values: Sequence[float]) -> Scale | None:
        """Return the range in which the values of unobserved items may lie."""
        return get_plausible_range(self.metric.scale, values)

    @override
    def estimate_metric(
        self,
        items: Sequence[Item],
        baseline_items: Sequence[Item] = (),
        worst_case: WorstCase = NO_IMPUTATION,
        relative_margin: float = 0,
    ) -> EstimatorResult | None:
        known_rows = [
            self.get_value_and_weight(item) for item in items if item.id not in worst_case.ids
        ]
        baseline_rows = [*map(self.get_value_and_weight, baseline_items)]
        observed = [value for value, _ in (*known_rows, *baseline_rows)]
        rows = known_rows
        if worst_case.ids:
            if not isfinite(scale_limit := self.get_scale_limit(worst_case.side, observed)):
                return UNBOUNDED_RESULT
            max_weight = max((weight for _, weight in known_rows), default=1)
            baseline_weights = [item.get_weight(self.source) for item in baseline_items]
            imputed_weights = baseline_weights or [max_weight] * len(items)
            rows = [
                self.impute_value_and_weight(item, scale_limit, weight)
                if item.id in worst_case.ids
                else self.get_value_and_weight(item)
                for item, weight in zip(items, imputed_weights, strict=True)
            ]
        units = [item.unit for item in items]
        values, weights = [value for value, _ in rows], [weight for _, weight in rows]
        if not (sample := Sample.from_values(values, units, weights)):
            return None
        scale = self.get_value_range(observed)
        if baseline_items:
            return _estimate_paired_mean_change(
                baseline_rows, rows, units, sample.mean, scale, relative_margin
            )
        n = len(weights) - weights.count(0)
        estimate = BoundedMean(sample, scale, sample)
        return EstimatorResult(estimate, sample.mean, None, n, len(sample.unit_means), not scale)

    @override
    def compute_interval(self, items: Sequence[Item]) -> Interval:
        """Return the interval, with a lower limit of 0 for a duration, a cost or a length."""
        interval = super().compute_interval(items)
        if self.metric.scale or self.metric.better == "higher" or (interval.low or 0) >= 0:
            return interval
        values = [value for value, _ in map(self.get_value_and_weight, items)]
        return replace(interval, low=max(interval.low or 0, self.get_scale_limit(-1, values)))

    def get_scale_limit(self, side: int, observed: Sequence[float]) -> float:
        """Return the scale's limit on `side`. Without a scale, non-negative values stop at 0."""
        if scale := self.metric.scale:
            return scale[side > 0]
        is_non_negative = min(observed, default=-1) >= 0
        return 0 if side < 0 and is_non_negative else side * inf

    @override
    def compute_min_passing_margin(
        self, items: Sequence[Item], alpha: float, noise: float
    ) -> float | None:
        changes = Sample.from_values([0] * len(items), [item.unit for item in items])
        scale = self.get_value_range([])
        if not (changes and scale):
            return None
        if noise:  # the moments of a run whose apparent regression is at the 90th percentile
            width = scale[1] - scale[0]
            mean_variance = noise * width**2 / len(items)
            changes = replace(
                changes,
                mean=min(FORECAST_Z_SCORE * sqrt(mean_variance), width),
                unit_means=(-width, width),
                variance=mean_variance * changes.effective_size,
            )
        return changes.compute_confidence_bound(+1, get_difference_scale(scale), alpha)


def _estimate_paired_mean_change(
    baseline_rows: Sequence[tuple[float, float]],
    current_rows: Sequence[tuple[float, float]],
    units: Sequence[str],
    current_mean: float,
    scale: Scale | None,
    relative_margin: float,
) -> EstimatorResult | None:
    """Return the paired change between two lists of (value, weight) rows."""
    before, weights = zip(*baseline_rows, strict=True)
    after, weights_after = zip(*current_rows, strict=True)
    baseline = Sample.from_values(before, None, weights)
    sample = sign_test_sample = build_difference_sample(
        before, after, units, weights, weights_after
    )
    if not (baseline and sample):
        return None
    if relative_margin:  # such a margin varies with the baseline, so scale its deviations
        share = relative_margin * copysign(1, baseline.mean)
        adjusted = [score + share * (score - baseline.mean) for score in before]
        sample = build_difference_sample(adjusted, after, units, weights, weights_after) or sample
    if not scale:  # use relative changes, so that a few slow calls do not dominate the test
        pairs = zip(before, after, strict=True)
        relative_changes = [(new - old) / (abs(old) + abs(new) or 1) for old, new in pairs]
        sign_test_sample = Sample.from_values(relative_changes, units, weights)
    estimate = BoundedMean(sample, get_difference_scale(scale), sign_test_sample or sample)
    return EstimatorResult(
        estimate, current_mean, baseline.mean, len(units), len(sample.unit_means), not scale
    )


class BootstrapEstimator[Row: Hashable](Estimator):
    """A statistic of all items together, with bounds from the Bayesian bootstrap."""

    @abstractmethod
    def build_rows(self, items: Sequence[Item], worst_case: WorstCase) -> list[Row]:
        """Return the data of each item, imputing those in `worst_case`."""

    @abstractmethod
    def build_statistic(self, *runs: Sequence[Row]) -> Statistic[Row] | None:
        """Return the statistic for the rows of `runs`, or None if it is undefined for them."""

    def get_unit_labels(self, items: Sequence[Item], rows: Sequence[Row]) -> list[str]:
        """Return the cluster label of each of `items`, whose data are `rows`."""
        return [item.unit for item in items]

    @override
    def estimate_metric(
        self,
        items: Sequence[Item],
        baseline_items: Sequence[Item] = (),
        worst_case: WorstCase = NO_IMPUTATION,
        relative_margin: float = 0,
    ) -> EstimatorResult | None:
        if not items:
            return None
        rows = self.build_rows(items, worst_case)
        baseline_rows = self.build_rows(baseline_items, NO_IMPUTATION) if baseline_items else []
        if not (statistic := self.build_statistic(*filter(None, (rows, baseline_rows)))):
            return None
        units = self.get_unit_labels(items, rows)
        estimate = Bootstrap(statistic, units, rows, baseline_rows, relative_margin)
        if not isfinite(estimate.value):
            return None if isnan(estimate.value) else UNBOUNDED_RESULT
        baseline = estimate.baseline_value if baseline_items else None
        return EstimatorResult(
            estimate, estimate.current_value, baseline, len(items), len({*units})
        )
