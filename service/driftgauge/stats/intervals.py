"""Confidence bounds for a weighted mean of clustered scores.

A mean on a bounded scale gets a generalization of the Clopper-Pearson interval, and equals it on
binary scores. docs/validation.md gives the method and its simulated coverage.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from math import fsum, sqrt
from operator import mul, truediv
from typing import Self

from driftgauge.core.score import Estimate, Interval, Metric, Scale

ALPHA = 0.05  # the false-positive rate of gates, rankings and tests
TAIL_ALPHA = ALPHA / 2  # each side of a 95% interval


@dataclass(frozen=True, slots=True)
class Sample:
    """`n` scores aggregated into independent units, with the moments that bounds require."""

    n: int
    mean: float
    unit_means: Sequence[float]
    unit_weights: Sequence[float]  # normalized to sum to 1
    effective_size: float  # Kish's effective number of units, lower if weights are unequal
    variance: float  # of one effective unit, as is the third moment
    third_moment: float

    @classmethod
    def from_values(
        cls,
        values: Sequence[float],
        units: Sequence[Hashable] | None = None,
        weights: Sequence[float] | None = None,
    ) -> Self | None:
        """Cluster the weighted `values` by `units`. Return None if the total weight is zero."""
        weights = [1] * len(values) if weights is None else weights
        if not (total := fsum(weights)):
            return None
        mean = fsum(map(mul, values, weights, strict=True)) / total
        mean = float(min(max(mean, min(values)), max(values)))  # exact for constant scores
        means, unit_totals = _aggregate_by_unit(values, units, weights)
        shares = [weight / total for weight in unit_totals]
        effective_size = 1 / fsum(map(mul, shares, shares, strict=True))
        contributions = [(x - mean) * share for x, share in zip(means, shares, strict=True)]
        squares = [*map(mul, contributions, contributions, strict=True)]
        third_moment = sum(map(mul, squares, contributions, strict=True)) * effective_size**2
        variance = sum(squares) * effective_size
        return cls(len(values), mean, means, shares, effective_size, variance, third_moment)

    @property
    def standard_error(self) -> float:
        """The cluster-robust standard error of the mean. It requires at least two units."""
        unit_count = len(self.unit_means)
        return sqrt(self.variance / self.effective_size * unit_count / (unit_count - 1))

    def compute_confidence_bound(
        self, side: int, scale: Scale | None, alpha: float = TAIL_ALPHA
    ) -> float | None:
        """Return the lower (`side` -1) or upper (+1) confidence bound at error rate `alpha`.

        If `scale` is None, return Student's t bound, or None for a single unit.
        """
        if scale is None:
            if len(self.unit_means) < 2:
                return None
            t_quantile = compute_t_critical_value(len(self.unit_means) - 1, alpha)
            return self.mean + side * t_quantile * self.standard_error
        furthest = max if side > 0 else min
        extreme_mean = furthest(self.unit_means)
        scale_limit = furthest(self.mean, *scale)
        # Even at zero variance, this fraction of units could lie unobserved at the scale's limit.
        unobserved_fraction = 1 - alpha ** (1 / self.effective_size)
        unobserved_bound = self.mean + (scale_limit - self.mean) * unobserved_fraction
        margin = self._compute_bootstrap_margin(side, abs(extreme_mean - self.mean), alpha)
        bound = furthest(unobserved_bound, self.mean + side * margin)
        return scale_limit if side * (bound - scale_limit) > 0 else bound

    def _compute_bootstrap_margin(self, side: int, extreme_distance: float, alpha: float) -> float:
        """Return the Bayesian bootstrap's margin, with a pseudo-unit at `extreme_distance`.

        The bootstrap distribution is approximated by the beta distribution with the same first
        three moments, which is exact for two-valued scores.
        """
        from scipy.special import betainccinv

        if extreme_distance < 1e-12:
            return 0
        size, shift = self.effective_size, extreme_distance / (self.effective_size + 1)
        squares = size * (self.variance + shift**2) + (extreme_distance - shift) ** 2
        cubes = size * (side * self.third_moment - 3 * shift * self.variance - shift**3)
        skew = (cubes + (extreme_distance - shift) ** 3) / squares
        span = sqrt(skew**2 + 4 * squares / (size + 1))
        share = (span - skew) / (2 * span)
        quantile = float(betainccinv((size + 1) * share, (size + 1) * (1 - share), alpha))
        return shift + span * (quantile - share)


def _aggregate_by_unit(
    values: Sequence[float], units: Sequence[Hashable] | None, weights: Sequence[float]
) -> tuple[list[float], Iterable[float]]:
    """Return the mean and the total weight of each unit whose weight is nonzero."""
    if units is None or len({*units}) == len(units):
        return [*compress(values, weights)], filter(None, weights)
    sums: dict[Hashable, float] = {}
    totals: dict[Hashable, float] = {}
    for unit, value, weight in zip(units, values, weights, strict=True):
        if weight:
            sums[unit] = sums.get(unit, 0) + value * weight
            totals[unit] = totals.get(unit, 0) + weight
    return [*map(truediv, sums.values(), totals.values(), strict=True)], totals.values()


def compute_t_critical_value(degrees_of_freedom: int, alpha: float = TAIL_ALPHA) -> float:
    """Return the value that Student's t exceeds with probability `alpha`."""
    from scipy.special import stdtrit

    return -float(stdtrit(degrees_of_freedom, alpha))


def get_plausible_range(scale: Scale | None, values: Iterable[float]) -> Scale | None:
    """Return the range in which unobserved scores like `values` may lie.

    This is `scale`, except for non-negative cosines: unrelated texts score near 0, not -1.
    """
    return (0, 1) if scale == (-1, 1) and min(values, default=0) >= 0 else scale


def build_mean_interval(
    sample: Sample | None, scale: Scale | None, tail_alpha: float = TAIL_ALPHA
) -> Interval:
    """Return the mean of `sample`, with bounds at error rate `tail_alpha` on each side."""
    if sample is None:
        return Interval(value=None, n=0, units=0)
    return Interval(
        value=sample.mean,
        low=sample.compute_confidence_bound(-1, scale, tail_alpha),
        high=sample.compute_confidence_bound(+1, scale, tail_alpha),
        n=sample.n,
        units=len(sample.unit_means),
        approximate=not scale,
    )


def build_estimate(
    interval: Interval,
    metric: Metric,
    unscored_count: int | None = None,
    not_applicable_count: int = 0,
) -> Estimate:
    """Combine `interval` with the metadata of `metric` and the counts of items without a score."""
    return Estimate(
        value=interval.value,
        low=interval.low,
        high=interval.high,
        n=interval.n,
        units=interval.units,
        approximate=interval.approximate,
        unscored=unscored_count,
        not_applicable=not_applicable_count,
        better=metric.better,
        scale=metric.scale,
        about=metric.about,
        formula=metric.formula,
    )


def estimate_mean(
    values: Sequence[float],
    units: Sequence[Hashable] | None = None,
    weights: Sequence[float] | None = None,
    scale: Scale | None = (0, 1),
) -> Interval:
    """Return the weighted mean of `values` with its 95% interval, clustered on `units`."""
    return build_mean_interval(
        Sample.from_values(values, units, weights), get_plausible_range(scale, values)
    )
