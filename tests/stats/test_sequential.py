import numpy as np
import pytest
from scipy.special import ndtr

from driftgauge.stats.sequential import compute_elimination_alphas, plan_elimination_looks


@pytest.mark.parametrize("units, alpha", [(10, 0.025), (200, 0.025), (2000, 0.005)])
def test_overall_error_rate_of_elimination_looks_equals_alpha(units, alpha):
    sizes, walks = np.array(plan_elimination_looks(units)), 100_000
    steps = np.random.default_rng(0).normal(size=(walks, len(sizes)))
    scores = (steps * np.sqrt(np.diff(sizes, prepend=0))).cumsum(axis=1) / np.sqrt(sizes)
    error_rate = (
        (ndtr(-scores) <= compute_elimination_alphas(plan_elimination_looks(units), alpha))
        .any(axis=1)
        .mean()
    )
    assert error_rate == pytest.approx(alpha, abs=3 * (alpha / walks) ** 0.5)
