import numpy as np
import pytest
from scipy.stats import fisher_exact

from driftgauge.stats.significance import compute_stratified_p_value


def test_one_stratum_of_flips_is_fishers_exact_test():
    exact = fisher_exact([[9, 6], [1, 4]], alternative="greater").pvalue
    assert compute_stratified_p_value([([1] * 9 + [0] * 6, [1, 0, 0, 0, 0])]) == pytest.approx(
        exact, abs=0.03
    )


def test_false_positive_rate_is_controlled_for_rare_events():
    runs = np.random.default_rng(0).random((300, 30, 18)) < 0.015
    p_values = [compute_stratified_p_value((row[3:], row[:3]) for row in run) for run in runs]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.05
