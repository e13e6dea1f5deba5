"""Gaffke's test of the mean of bounded paired differences, which holds for skewed scores too.

The units get independent standard exponential weights, and so does one pseudo-observation: the
largest possible difference in the opposite direction. The p-value is the probability that the
weighted sum is not positive. For binary scores, this is McNemar's exact test.
"""

from math import copysign, log, sqrt
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from driftgauge.stats.intervals import Sample
from driftgauge.stats.significance import SCORE_TOLERANCE

MIN_SIGNED_ROOT = 1e-3  # closer to the median, the saddlepoint formula is numerically unstable


def compute_mean_test_p_value(differences: Sample, side: int, max_difference: float) -> float:
    """Return the one-sided p-value that the mean of `differences` is beyond 0 toward `side`.

    Args:
        differences: The paired differences, aggregated into independent units.
        side: +1 to test for a positive mean, or -1 for a negative one.
        max_difference: The largest absolute difference that an unobserved unit could have.
    """
    from scipy.special import betainc

    means, weights = np.array(differences.unit_means), np.array(differences.unit_weights)
    terms = side * (means * weights)[abs(means) > SCORE_TOLERANCE * max_difference]
    if not (positive_count := int((terms > 0).sum())):
        return 1.0
    terms = np.append(terms / (max_difference * weights.max()), -1)
    if np.allclose(abs(terms), 1):
        return float(betainc(positive_count, len(terms) - positive_count, 0.5))
    return _approximate_negative_sum_probability(terms)


def _approximate_negative_sum_probability(coefficients: NDArray[np.float64]) -> float:
    """Return the probability that a linear combination of standard exponentials is negative.

    This is Barndorff-Nielsen's saddlepoint approximation, which stays accurate far into the tail.
    `coefficients` must include both signs.
    """
    from scipy.optimize import brentq

    # The cumulant generating function is finite only between these two poles.
    poles = (1 - 1e-12) / coefficients.min(), (1 - 1e-12) / coefficients.max()
    saddlepoint = brentq(lambda t: (coefficients / (1 - t * coefficients)).sum(), *poles)
    deviance = max(2 * np.log1p(-saddlepoint * coefficients).sum(), 0)
    signed_root = copysign(sqrt(deviance), saddlepoint)
    if abs(signed_root) < MIN_SIGNED_ROOT:
        return 0.5
    curvature = ((coefficients / (1 - saddlepoint * coefficients)) ** 2).sum()
    correction = log(saddlepoint * sqrt(curvature) / signed_root) / signed_root
    return NormalDist().cdf(signed_root + correction)
