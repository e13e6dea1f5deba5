import random
import statistics

import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage
from driftgauge.core.item import Item, build_pending_reasons
from driftgauge.core.score import Metric
from driftgauge.stats import sequential
from driftgauge.stats.intervals import estimate_mean
from driftgauge.stats.significance import build_difference_sample, estimate_paired_difference
from driftgauge.stats.summary import summarize_metrics


def get_limits(estimate):
    return estimate.low, estimate.high


@pytest.mark.parametrize(("k", "n"), [(0, 1), (1, 2), (0, 30), (1, 30), (91, 100), (200, 200)])
def test_binary_scores_get_the_clopper_pearson_interval(k, n):
    exact = stats.binomtest(k, n).proportion_ci()
    assert get_limits(estimate_mean([1] * k + [0] * (n - k))) == pytest.approx(tuple(exact))


def test_repeats_within_a_unit_do_not_narrow_the_interval():
    scores = [1] * 20 + [0] * 10
    repeated = estimate_mean(scores * 15, [*range(30)] * 15)
    assert get_limits(repeated) == pytest.approx(get_limits(estimate_mean(scores)))
    assert (repeated.n, repeated.units) == (450, 30)


def test_constant_scores_have_exact_mean_and_nonzero_width():
    estimate = estimate_mean([0.1] * 3)
    assert estimate.low < estimate.value == 0.1 < estimate.high


def test_scores_without_a_scale_get_students_interval():
    values = [3, 1, 4, 1, 5, 9]
    estimate = estimate_mean(values, scale=None)
    assert get_limits(estimate) == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )
    assert estimate.approximate
    assert get_limits(estimate_mean([3], scale=None)) == (None, None)


def test_interval_contains_its_mean_and_stays_within_the_scale():
    rng = random.Random(0)
    for _ in range(1000):
        low, high = scale = rng.choice([(0, 1), (-1, 1), (1, 5)])
        n = rng.randint(1, 40)
        values = rng.choices([low, high, rng.uniform(low, high), high - 1e-13], k=n)
        weights = rng.choices([1, 2, 1e-6, 1e6], k=n)
        estimate = estimate_mean(values, rng.choices("abcdefg", k=n), weights, scale)
        assert estimate.value == pytest.approx(statistics.fmean(values, weights))
        assert low <= estimate.low <= estimate.value <= estimate.high <= high
        assert estimate.low < estimate.high


def test_summary_weights_items_and_counts_unscored_ones():
    items = [Item(id=id, unit=id, unscored=build_pending_reasons("ab")) for id in "wxyz"]
    items[0].set_score("a", 1, weight=3)
    items[1].set_score("a", 0)
    items[2].mark_not_applicable("a")
    summary = summarize_metrics(items, dict.fromkeys("abc", Metric()))
    a, b = summary.values()
    assert (a.value, a.n, a.unscored, a.not_applicable) == (0.75, 2, 1, 1)
    assert (b.value, b.low, b.n, b.unscored) == (None, None, 0, 4)


def test_paired_binary_scores_get_mcnemars_exact_test():
    estimate = estimate_paired_difference(
        [1] * 9 + [0] * 2 + [1] * 50, [0] * 9 + [1] * 2 + [1] * 50
    )
    assert estimate.value == pytest.approx(-7 / 61)
    assert estimate.p_value == pytest.approx(stats.binomtest(2, 11).pvalue)


def test_a_difference_of_ratios_uses_each_sides_own_weights():
    sample = build_difference_sample([1, 0, 0.5], [1, 0, 0.5], None, [9, 1, 0], [1, 3, 4])
    assert sample.mean == pytest.approx(3 / 8 - 9 / 10)


@pytest.mark.parametrize("units", [10, 25, 26, 2000, 200_000])
def test_alpha_shares_of_all_looks_sum_to_one(units):
    *early, last = sequential.plan_gate_looks(units)
    assert last == units
    assert sum(
        map(sequential.compute_early_alpha_share, early)
    ) + sequential.compute_final_alpha_share(units) == pytest.approx(1)


def test_overlapping_looks_keep_the_error_rate_below_alpha():
    looks = np.array(sequential.GATE_LOOKS)
    steps = np.random.default_rng(0).normal(0, np.diff([0, *looks]) ** 0.5, (100_000, len(looks)))
    alphas = [
        0.05 * sequential.LOOK_OVERLAP_FACTOR * sequential.compute_early_alpha_share(look)
        for look in looks
    ]
    assert (steps.cumsum(1) / looks**0.5 > stats.norm.isf(alphas)).any(1).mean() < 0.05


@pytest.mark.parametrize("name", coverage.HARD)
def test_coverage_from_thirty_clusters(name):
    assert coverage.simulate_coverage(coverage.HARD[name], 30, runs=500)[0] >= 0.93


def test_width_on_well_behaved_scores():
    assert coverage.simulate_coverage(coverage.make_beta_sampler(14, 6), 200, runs=50)[2] <= 1.2


def test_corrected_mean_has_coverage_where_the_raw_judge_mean_does_not():
    raw, corrected, _ = coverage.simulate_judge(coverage.draw_generous_ratings, 50, runs=200, n=400)
    assert raw < 0.05
    assert corrected >= 0.93
