import numpy as np
import pytest
from scipy import stats

from driftgauge.stats.intervals import Sample
from driftgauge.stats.mean_test import compute_mean_test_p_value


def test_binary_differences_get_mcnemars_exact_test():
    sample = Sample.from_values([1] * 9 + [-1] * 2 + [0] * 30)
    expected = stats.binomtest(9, 11, alternative="greater").pvalue
    assert compute_mean_test_p_value(sample, +1, 1) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 30, 500])
def test_constant_differences_allow_for_an_unobserved_extreme(count):
    p_value = compute_mean_test_p_value(Sample.from_values([-0.02] * count), -1, 1)
    assert p_value == pytest.approx(1.02**-count, rel=0.15)


def test_saddlepoint_approximation_matches_random_weights():
    differences = np.array([0.02] * 200 + [0.3] * 5 + [-0.9])
    weights = np.random.default_rng(0).standard_exponential((40_000, len(differences) + 1))
    expected = np.mean(weights @ np.append(differences, -1) <= 0)
    p_value = compute_mean_test_p_value(Sample.from_values(differences.tolist()), +1, 1)
    assert p_value == pytest.approx(expected, rel=0.1)
