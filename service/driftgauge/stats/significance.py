"""Paired differences, permutation tests and the adjustment for multiple comparisons."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from driftgauge.core.report import Difference
from driftgauge.core.score import Scale
from driftgauge.stats.intervals import Sample, build_mean_interval, get_plausible_range

SCORE_TOLERANCE = 1e-6  # closer scores count as equal, because cosines are computed in float32
PERMUTATION_COUNT = 999


def get_plausible_difference_range(scale: Scale | None, values: Sequence[float]) -> Scale | None:
    """Return the plausible range of a difference between two scores like `values`."""
    return get_difference_scale(get_plausible_range(scale, values))


def get_difference_scale(scale: Scale | None) -> Scale | None:
    """Return the range of a difference between any two values on `scale`."""
    return scale and (scale[0] - scale[1], scale[1] - scale[0])


def compute_sign_test_p_value(sample: Sample, side: int) -> float:
    """Return the one-sided p-value of the units' changes toward `side` (-1 or +1).

    With changes of equal size, this is McNemar's exact test. Unequal changes count as the number of
    equal ones that has the same variance under random signs.
    """
    from scipy.special import betainc

    pairs = zip(sample.unit_means, sample.unit_weights, strict=True)
    changes = [side * mean * weight for mean, weight in pairs if abs(mean) > SCORE_TOLERANCE]
    toward = sum(change for change in changes if change > 0)
    against = -sum(change for change in changes if change < 0)
    if not toward:
        return 1.0
    # A forecast extrapolates to more units by increasing the sample's `effective_size`.
    growth = sample.effective_size * sum(weight * weight for weight in sample.unit_weights)
    step = sum(change * change for change in changes) / (toward + against) / growth
    return float(betainc(toward / step, against / step + 1, 0.5))


def build_difference_sample(
    before: Sequence[float],
    after: Sequence[float],
    units: Sequence[Hashable] | None = None,
    weights: Sequence[float] | None = None,
    weights_after: Sequence[float] | None = None,
) -> Sample | None:
    """Return a sample whose mean is the weighted mean of `after` minus that of `before`.

    `weights` apply to `before`, and also to `after` unless `weights_after` is given. The result is
    None if either side has no weight.
    """
    if weights is None or weights_after is None or [*weights] == [*weights_after]:
        changes = [new - old for old, new in zip(before, after, strict=True)]
        return Sample.from_values(changes, units, weights)
    before_sample = Sample.from_values(before, None, weights)
    after_sample = Sample.from_values(after, None, weights_after)
    if before_sample is None or after_sample is None:
        return None
    # Each side is a ratio with its own denominator, so pair each item's influence on both ratios.
    weight_ratio = sum(weights) / sum(weights_after)
    scaled_weights = [weight * weight_ratio for weight in weights_after]
    mean_change = after_sample.mean - before_sample.mean
    values, pair_weights = [], []
    for old, new, old_weight, new_weight in zip(
        before, after, weights, scaled_weights, strict=True
    ):
        influence = (new - after_sample.mean) * new_weight - (old - before_sample.mean) * old_weight
        pair_weight = old_weight + new_weight
        values.append(mean_change + 2 * influence / (pair_weight or 1))
        pair_weights.append(pair_weight)
    return Sample.from_values(values, units, pair_weights)


def estimate_paired_difference(
    before: Sequence[float],
    after: Sequence[float],
    units: Sequence[Hashable] | None = None,
    scale: Scale | None = (0, 1),
) -> Difference:
    """Return the mean of `after` minus `before`, with its interval and a two-sided `p_value`.

    `scale` is that of the scores, not of their difference.
    """
    sample = build_difference_sample(before, after, units)
    mean_difference = build_mean_interval(
        sample, get_plausible_difference_range(scale, [*before, *after])
    )
    p_value = None
    if sample:
        p_value = min(
            1, 2 * min(compute_sign_test_p_value(sample, -1), compute_sign_test_p_value(sample, +1))
        )
    return Difference(
        value=mean_difference.value,
        low=mean_difference.low,
        high=mean_difference.high,
        n=mean_difference.n,
        units=mean_difference.units,
        approximate=mean_difference.approximate,
        p_value=p_value,
    )


def compute_stratified_p_value(
    strata: Iterable[tuple[Sequence[float], Sequence[float]]], test_count: int = 1
) -> float:
    """Return the one-sided permutation p-value that treated scores exceed their controls.

    A sign test would be invalid: the mean of a few controls is more skewed than that of many
    treated scores, so their difference is asymmetric even under the null hypothesis.

    Args:
        strata: The treated scores and the control scores of each stratum.
        test_count: The number of simultaneous tests. More tests get more permutations, so that
            the smallest possible p-value is still significant after adjustment.
    """
    rng, permutation_count = np.random.default_rng(0), max(PERMUTATION_COUNT, 40 * test_count)
    observed, permuted = 0.0, np.zeros(permutation_count)
    for treated, controls in strata:
        scores = np.array([*controls, *treated], float)
        if np.ptp(scores) > SCORE_TOLERANCE:
            weight = len(scores) / len(controls)
            permutations = rng.permuted(np.tile(scores, (permutation_count, 1)), axis=1)
            observed += weight * sum(controls)
            permuted += weight * permutations[:, : len(controls)].sum(axis=1)
    return (1 + int(np.sum(permuted <= observed + SCORE_TOLERANCE))) / (1 + permutation_count)


def run_range_permutation_test(scores: NDArray[np.float64]) -> tuple[float, float]:
    """Test whether the column means of `scores` differ, by permuting each row.

    Returns:
        The expected range of the means under the null, and the p-value of the observed range.
    """
    rng = np.random.default_rng(0)
    ranges = np.array(
        [np.ptp(rng.permuted(scores, axis=1).mean(axis=0)) for _ in range(PERMUTATION_COUNT)]
    )
    exceedance_count = int(np.sum(ranges >= np.ptp(scores.mean(axis=0)) - SCORE_TOLERANCE))
    return float(ranges.mean()), (1 + exceedance_count) / (1 + PERMUTATION_COUNT)


def adjust_p_values_holm(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` with Holm's adjustment, which controls the family-wise error rate."""
    test_count = len(p_values)
    adjusted = [1.0] * test_count
    running_max = 0.0
    for rank, index in enumerate(sorted(range(test_count), key=p_values.__getitem__)):
        running_max = min(1.0, max(running_max, (test_count - rank) * p_values[index]))
        adjusted[index] = running_max
    return adjusted
