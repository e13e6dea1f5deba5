"""Sequential confidence bounds on the mean of live scores, valid under repeated polling.

They are the gate's bounds with two changes. The sample size is divided by the design effect, the
ratio of the observed variance to that of independent scores. The error rate of each look is reduced
to that of a normal mixture boundary (Robbins, 1970), so all looks together have rate alpha.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import hypot, inf, log, sqrt
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray

from driftgauge.core.score import Scale
from driftgauge.stats.intervals import Sample

type Array = NDArray[np.float64]
type DispersionMeasure = Callable[[Increments, float], tuple[float, int]]

MIXTURE_SIZE = 40  # in scores: the boundary is tightest at about ten times this number
# The long period exceeds most conversations. The short periods cover only part of one.
LONG_PERIOD_SECONDS, SHORT_PERIODS_SECONDS = 600, (60, 120, 300)
MIN_LONG_PERIODS = 20
# Factors on measured overdispersion, which is noisy and is higher for a version that fails more.
LONG_SAFETY_FACTOR, SHORT_SAFETY_FACTOR = 1.5, 4
MAX_ASSUMED_TURNS = 10  # caps the design effect that the safety factor alone can produce
PRIOR_PERIODS, PRIOR_DISPERSION = 3, 1.18  # pseudo-observations, for a short history


@dataclass(frozen=True, slots=True)
class Increments:
    """The increase of the score count and of the score sum at each scrape time."""

    times: Array
    counts: Array
    sums: Array

    def select_after(self, start_time: float) -> Increments:
        """Return the increments that were scraped after `start_time`."""
        mask = self.times > start_time
        return Increments(self.times[mask], self.counts[mask], self.sums[mask])

    def compute_period_counts_and_means(self, period_seconds: float) -> tuple[Array, Array]:
        """Return the score count and the mean score of each non-empty period."""
        index = ((self.times - self.times.min(initial=inf)) // period_seconds).astype(int)
        counts, sums = np.bincount(index, self.counts), np.bincount(index, self.sums)
        return counts[counts > 0].astype(float), sums[counts > 0] / counts[counts > 0]

    def sum_squared_successive_differences(self, period_seconds: float) -> tuple[float, int]:
        """Return the weighted sum of squared differences of successive period means, and their
        count.

        For independent scores each term has the variance as its expectation. A slow trend adds
        little.
        """
        counts, means = self.compute_period_counts_and_means(period_seconds)
        squares = np.diff(means) ** 2 / (1 / counts[1:] + 1 / counts[:-1])
        return float(squares.sum()), len(squares)

    def sum_squared_deviations(self, period_seconds: float) -> tuple[float, int]:
        """Return the weighted sum of squared deviations of period means, and its degrees of
        freedom.

        Unlike successive differences, these capture correlation between adjacent periods.
        """
        counts, means = self.compute_period_counts_and_means(period_seconds)
        return float(counts @ (means - np.average(means, weights=counts)) ** 2), len(counts) - 1


@dataclass(frozen=True, slots=True)
class LiveScores:
    """A sample of scores, reconstructed from a Prometheus histogram."""

    sample: Sample
    scale: Scale

    @classmethod
    def from_histogram(cls, mean: float, bounds: Array, counts: Array, scale: Scale) -> Self:
        """Build a sample from its `mean`, the buckets' upper `bounds` and the `counts` per bucket.

        Each score is assumed to equal its bucket's bound, which is exact for binary scores.
        """
        shares = counts / (n := counts.sum())
        deviations = bounds - shares @ bounds
        values = np.clip(mean + deviations[counts > 0], *scale).tolist()
        variance, third_moment = float(shares @ deviations**2), float(shares @ deviations**3)
        weights = shares[counts > 0].tolist()
        return cls(Sample(round(n), mean, values, weights, float(n), variance, third_moment), scale)

    def apply_design_effect(self, design_effect: float) -> Self:
        """Return a copy whose effective sample size is n divided by `design_effect`."""
        return replace(
            self, sample=replace(self.sample, effective_size=self.sample.n / design_effect)
        )

    def compute_margin(self, side: int, alpha: float) -> float:
        """Return the distance from the mean to its lower (`side` -1) or upper (+1) single-look
        bound.
        """
        bound = self.sample.compute_confidence_bound(side, self.scale, alpha)
        assert bound is not None  # scores with a scale always have one
        return abs(bound - self.sample.mean)


def estimate_design_effect(
    histories: Sequence[tuple[Increments, float]], mean_turns: float
) -> float:
    """Return how many correlated scores carry the information of one independent score.

    Args:
        histories: The increments and the score variance of each version.
        turns: The mean conversation length. It is a lower bound on the result while there are fewer
            than MIN_LONG_PERIODS long periods.
    """

    def pool_dispersion(measure: DispersionMeasure, period_seconds: float) -> tuple[float, int]:
        measurements = [
            (*measure(history, period_seconds), variance)
            for history, variance in histories
            if variance > 0
        ]
        return sum(total / variance for total, _, variance in measurements), sum(
            n for _, n, _ in measurements
        )

    dispersion, count = pool_dispersion(
        Increments.sum_squared_successive_differences, LONG_PERIOD_SECONDS
    )
    if count >= MIN_LONG_PERIODS:
        return 1 + LONG_SAFETY_FACTOR * max(dispersion / count - 1, 0)
    short_estimates = (
        pool_dispersion(Increments.sum_squared_deviations, period_seconds)
        for period_seconds in SHORT_PERIODS_SECONDS
    )
    dispersion = max(
        (total + PRIOR_PERIODS * PRIOR_DISPERSION) / (n + PRIOR_PERIODS)
        for total, n in short_estimates
    )
    return max(
        1,
        mean_turns,
        min(1 + SHORT_SAFETY_FACTOR * (dispersion - 1), max(dispersion, MAX_ASSUMED_TURNS)),
    )


def compute_per_look_alpha(alpha: float, effective_size: float) -> float:
    """Return the error rate for one look at `effective_size` scores, given the overall `alpha`."""
    z = sqrt(
        (1 + MIXTURE_SIZE / effective_size)
        * log((1 + effective_size / MIXTURE_SIZE) / (4 * alpha**2))
    )
    return max(NormalDist().cdf(-z), 1e-12)


def compute_sequential_bound(
    candidate: LiveScores, baseline: LiveScores | None, side: int, alpha: float
) -> float:
    """Return a lower (`side` -1) or upper (+1) bound with overall error rate `alpha`.

    It bounds the mean of `candidate` or, with a `baseline`, the difference of the two means by
    Newcombe's method.
    """
    if baseline is None:
        alpha = compute_per_look_alpha(alpha, candidate.sample.effective_size)
        return candidate.sample.mean + side * candidate.compute_margin(side, alpha)
    alpha = compute_per_look_alpha(
        alpha, 1 / (1 / candidate.sample.effective_size + 1 / baseline.sample.effective_size)
    )
    margin = hypot(candidate.compute_margin(side, alpha), baseline.compute_margin(-side, alpha))
    return candidate.sample.mean - baseline.sample.mean + side * margin
