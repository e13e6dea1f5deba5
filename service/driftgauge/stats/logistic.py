"""Logistic regression of proportions on one variable, with cluster-robust errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from driftgauge.stats.intervals import TAIL_ALPHA, compute_t_critical_value

type Array = NDArray[np.float64]

RIDGE = 1e-8  # keeps the slope finite under perfect separation
MAX_NEWTON_STEPS = 100


@dataclass(frozen=True, slots=True)
class LogisticFit:
    """logit(p) = intercept + slope * x. `covariance` is that of (intercept, slope)."""

    intercept: float
    slope: float
    covariance: Array
    unit_count: int

    @classmethod
    def from_observations(
        cls, x: Array, shares: Array, trials: Array, units: NDArray[np.intp]
    ) -> Self | None:
        """Fit by quasi-likelihood. Return None unless `x` varies and both outcomes occur.

        Args:
            x: The predictor of each observation.
            shares: The observed proportions.
            trials: The number of trials behind each proportion.
            units: The cluster index of each observation.
        """
        if not len(x) or np.ptp(x) < 1e-9 or not shares.any() or shares.min() == 1:
            return None
        center, total = x.mean(), trials.sum()
        design = np.stack([np.ones_like(x), x - center])
        coefficients = _fit_coefficients(design, shares, trials / total)
        expected = _compute_sigmoid(coefficients @ design)
        naive_covariance = (
            np.linalg.inv(_compute_information_matrix(design, expected, trials / total)) / total
        )
        unit_scores = np.stack(
            [np.bincount(units, row * trials * (shares - expected)) for row in design]
        )
        unit_count = np.count_nonzero(np.bincount(units))
        sandwich = naive_covariance @ unit_scores @ unit_scores.T @ naive_covariance
        robust_covariance = sandwich * unit_count / max(unit_count - 2, 1)
        # With few or low-variance units, the robust variance must not fall below the naive one.
        covariance = (
            robust_covariance
            if robust_covariance[1, 1] > naive_covariance[1, 1]
            else naive_covariance
        )
        uncenter = np.array([[1, -center], [0, 1]])
        intercept, slope = (uncenter @ coefficients).tolist()
        return cls(intercept, slope, uncenter @ covariance @ uncenter.T, int(unit_count))

    @property
    def midpoint(self) -> float:
        """The x at which the fitted proportion is 0.5."""
        return -self.intercept / self.slope if self.slope else np.inf

    def compute_slope_interval(self) -> tuple[float, float] | None:
        """Return the slope's 95% interval, or None with fewer than three units."""
        if self.unit_count < 3:
            return None
        margin = compute_t_critical_value(self.unit_count - 2) * float(self.covariance[1, 1]) ** 0.5
        return self.slope - margin, self.slope + margin

    def compute_midpoint_interval(
        self, tail_alpha: float = TAIL_ALPHA
    ) -> tuple[float, float] | None:
        """Return Fieller's interval for `midpoint`, or None if the slope may be zero."""
        if self.unit_count < 3:
            return None
        coefficients = np.array([self.intercept, self.slope])
        quantile = compute_t_critical_value(self.unit_count - 2, tail_alpha)
        # The limits are the roots of a * x**2 + 2 * b * x + c.
        (c, b), (_, a) = np.outer(coefficients, coefficients) - quantile**2 * self.covariance
        if a <= 0:
            return None
        root = max(b * b - a * c, 0) ** 0.5
        return float((-b - root) / a), float((-b + root) / a)


def _compute_sigmoid(logits: Array) -> Array:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def _compute_information_matrix(design: Array, expected: Array, weights: Array) -> Array:
    information: Array = design * (weights * expected * (1 - expected)) @ design.T
    return information + RIDGE * np.eye(2)


def _fit_coefficients(design: Array, proportions: Array, weights: Array) -> Array:
    """Return the coefficients, by Newton's method with step halving."""

    def compute_loss(coefficients: Array) -> float:
        logits = coefficients @ design
        log_loss = weights @ (np.logaddexp(0, logits) - proportions * logits)
        return float(log_loss + RIDGE / 2 * coefficients @ coefficients)

    mean = float(np.clip(weights @ proportions, 1e-9, 1 - 1e-9))
    fitted = np.array([np.log(mean / (1 - mean)), 0])
    best_loss = compute_loss(fitted)
    for _ in range(MAX_NEWTON_STEPS):
        expected = _compute_sigmoid(fitted @ design)
        gradient = design @ (weights * (proportions - expected)) - RIDGE * fitted
        step = np.linalg.solve(_compute_information_matrix(design, expected, weights), gradient)
        while (
            abs(step).max() > 1e-6 and (candidate_loss := compute_loss(fitted + step)) > best_loss
        ):
            step /= 2
        if abs(step).max() <= 1e-6:
            break
        fitted, best_loss = fitted + step, candidate_loss
    return fitted
