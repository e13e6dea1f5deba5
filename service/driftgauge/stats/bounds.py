"""Estimates that provide one-sided confidence bounds at any error rate."""

from dataclasses import dataclass, replace
from math import hypot
from statistics import NormalDist
from typing import Protocol, Self

from driftgauge.core.score import Interval, Scale
from driftgauge.stats.intervals import TAIL_ALPHA, Sample
from driftgauge.stats.significance import compute_sign_test_p_value


class BoundedEstimate(Protocol):
    """An estimate of a metric, or of its difference from a baseline. `side` is -1 or +1."""

    @property
    def value(self) -> float | None: ...

    def compute_bound(self, side: int, alpha: float) -> float | None:
        """Return the confidence bound on `side` at error rate `alpha`; None if there is none."""

    def compute_p_value(self, side: int) -> float | None:
        """Return the one-sided p-value of a difference toward `side`; None if there is no test."""


@dataclass(frozen=True)
class BoundedMean:
    """A mean of scores or of paired differences. The p-value comes from `sign_test_sample`."""

    sample: Sample
    scale: Scale | None
    sign_test_sample: Sample

    @property
    def value(self) -> float:
        return self.sample.mean

    def compute_bound(self, side: int, alpha: float) -> float | None:
        return self.sample.compute_confidence_bound(side, self.scale, alpha)

    def compute_p_value(self, side: int) -> float:
        return compute_sign_test_p_value(self.sign_test_sample, side)

    def scale_sample_size(self, factor: float) -> Self:
        """Return the estimate for the same distribution with `factor` times as many units."""
        sample, sign_test_sample = (
            replace(s, effective_size=s.effective_size * factor)
            for s in (self.sample, self.sign_test_sample)
        )
        return replace(self, sample=sample, sign_test_sample=sign_test_sample)


@dataclass(frozen=True)
class IntervalBounds:
    """An estimate for which only a 95% interval is known, such as a capacity."""

    value: float | None
    low: float | None
    high: float | None

    @classmethod
    def from_difference(cls, baseline: Interval, current: Interval) -> Self:
        """Return the estimate of `current` minus `baseline`, assuming independence."""

        def combine_limits(
            current_limit: float | None, baseline_limit: float | None, side: int
        ) -> float | None:
            if current_limit is None or baseline_limit is None:
                return None
            if current.value is None or baseline.value is None:
                return current_limit - baseline_limit
            margin = hypot(current_limit - current.value, baseline_limit - baseline.value)
            return current.value - baseline.value + side * margin

        value = None
        if current.value is not None and baseline.value is not None:
            value = current.value - baseline.value
        return cls(
            value,
            combine_limits(current.low, baseline.high, -1),
            combine_limits(current.high, baseline.low, +1),
        )

    def compute_bound(self, side: int, alpha: float) -> float | None:
        limit = self.high if side > 0 else self.low
        if limit is None or self.value is None or alpha >= TAIL_ALPHA:
            return limit
        quantile_ratio = NormalDist().inv_cdf(alpha) / NormalDist().inv_cdf(TAIL_ALPHA)
        return self.value + quantile_ratio * (limit - self.value)

    def compute_p_value(self, side: int) -> None:
        return None


UNBOUNDED = IntervalBounds(None, None, None)
