"""Coverage and width of the 95% intervals, in a seeded simulation."""

import numpy as np
from scipy import stats

from driftgauge.stats.agreement import (
    PEARSON,
    SPEARMAN,
    estimate_pooled_correlation,
    estimate_prediction_powered_mean,
)
from driftgauge.stats.intervals import estimate_mean

RUNS = 2000
SIZES = (30, 50, 100, 200, 500)


def compute_binary_coverage(n, p):
    """Return the exact coverage for each probability in `p`, by summing over all outcomes."""
    intervals = [estimate_mean([1] * k + [0] * (n - k)) for k in range(n + 1)]
    low, high = (np.array([[getattr(f, end)] for f in intervals]) for end in ("low", "high"))
    return (stats.binom.pmf(np.arange(n + 1)[:, None], n, p) * ((low <= p) & (p <= high))).sum(0)


# Each sampler draws n clusters, and returns their means, their sizes and the true mean.
def draw_clustered_flips(rng, n):
    return rng.binomial(15, rng.beta(0.2, 3.8, n)) / 15, np.full(n, 15), 0.05


def draw_few_fragile_inputs(rng, n):
    probability = np.where(rng.random(n) < 0.05, 0.8, 0.01)
    return rng.binomial(15, probability) / 15, np.full(n, 15), 0.05 * 0.8 + 0.95 * 0.01


def draw_unequal_clusters(rng, n):
    sizes = rng.integers(1, 31, n)
    return rng.binomial(sizes, rng.beta(0.3, 2.7, n)) / sizes, sizes, 0.1


def draw_collapsing_cosines(rng, n):
    scores = np.where(rng.random(n) < 0.03, rng.uniform(0, 0.4, n), rng.beta(98, 2, n))
    return scores, np.ones(n), 0.03 * 0.2 + 0.97 * 0.98


def make_beta_sampler(a, b):
    return lambda rng, n: (rng.beta(a, b, n), np.ones(n), a / (a + b))


def make_bernoulli_sampler(p):
    return lambda rng, n: (rng.binomial(1, p, n), np.ones(n), p)


HARD = {
    "clustered flips, 15 a cluster": draw_clustered_flips,
    "5% of inputs flip often": draw_few_fragile_inputs,
    "flips, clusters of 1 to 30": draw_unequal_clusters,
    "cosines near 1, 3% collapse": draw_collapsing_cosines,
}
WELL_BEHAVED = {
    "binary, p = 0.5": make_bernoulli_sampler(0.5),
    "binary, p = 0.9": make_bernoulli_sampler(0.9),
    "uniform": make_beta_sampler(1, 1),
    "mean 0.71, sd 0.16": make_beta_sampler(5, 2),
    "mean 0.7, sd 0.1": make_beta_sampler(14, 6),
    "mean 0.8, sd 0.08": make_beta_sampler(19.2, 4.8),
}
TIGHT = {"mean 0.9, sd 0.03": make_beta_sampler(89, 9.9)}


def simulate_coverage(draw, n, runs=RUNS):
    """Return our coverage, the t interval's coverage, and the ratio of their mean widths."""
    rng, rows = np.random.default_rng(n), []
    for _ in range(runs):
        means, sizes, truth = draw(rng, n)
        for scale in (0, 1), None:
            interval = estimate_mean(means.tolist(), None, sizes.tolist(), scale)
            rows.append((interval.low <= truth <= interval.high, interval.high - interval.low))
    (ours, our_width), (student, student_width) = np.reshape(rows, (runs, 2, 2)).mean(0)
    return ours, student, our_width / student_width


def draw_generous_ratings(rng, n):
    human = rng.choice([1, 2, 3, 4, 5], n, p=[0.1, 0.15, 0.25, 0.3, 0.2])
    return (human + rng.normal(0.6, 0.6, n)).clip(1, 5), human, 3.35


def draw_lenient_verdicts(rng, n):
    human = rng.binomial(1, 0.8, n)
    return rng.binomial(1, np.where(human, 0.99, 0.4)), human, 0.8


JUDGES = {
    "1-5 ratings, generous judge": draw_generous_ratings,
    "yes or no, lenient": draw_lenient_verdicts,
}


def simulate_judge(draw, rated, runs=RUNS // 4, n=1000):
    """Return raw and corrected coverage, and corrected width relative to ratings alone."""
    rng, rows = np.random.default_rng(rated), []
    for _ in range(runs):
        judge, human, truth = draw(rng, n)
        judge, human = judge.tolist(), human[:rated].tolist()
        intervals = [
            estimate_mean(judge, scale=None),
            estimate_prediction_powered_mean(judge, range(n), range(rated), human),
            estimate_mean(human, scale=(0, 1) if max(human) <= 1 else None),
        ]
        rows.append([(f.low <= truth <= f.high, f.high - f.low) for f in intervals])
    raw, corrected, alone = np.mean(rows, axis=0)
    return raw[0], corrected[0], corrected[1] / alone[1]


def simulate_correlation(documents, runs=RUNS // 4):
    """Return the coverage of Pearson's r, with six answers for each of `documents`."""
    rng, covered = np.random.default_rng(documents), 0
    for _ in range(runs):
        shared, x, y = rng.normal(size=(3, documents, 1)) + rng.normal(size=(3, documents, 6))
        units = np.arange(documents).repeat(6).tolist()
        interval = estimate_pooled_correlation(
            PEARSON, (shared + x).ravel(), (shared + y).ravel(), units
        )
        covered += interval.low <= 0.5 <= interval.high
    return covered / runs


def simulate_rating_correlation(correlation, n, runs=RUNS // 4):
    """Return the coverage and mean width of `correlation`, for `n` ratings from 1 to 5."""
    rng = np.random.default_rng(n)

    def draw_ratings(count):
        quality = rng.normal(3.5, 1, count)
        return (quality + rng.normal(0, 0.6, (2, count))).round().clip(1, 5)

    [truth] = correlation.correlate_rows(*draw_ratings(10**6)[:, None])
    intervals = [
        estimate_pooled_correlation(correlation, *draw_ratings(n), range(n)) for _ in range(runs)
    ]
    return np.mean([(i.low <= truth <= i.high, i.high - i.low) for i in intervals], axis=0)


def main():
    print(f"{'Coverage (t interval), by clusters':36}", *(f"{n:>15}" for n in SIZES))
    chances = np.linspace(0.5, 0.995, 496)
    lowest = (f"{compute_binary_coverage(n, chances).min():15.1%}" for n in SIZES)
    print(f"{'binary, worst p of 0.5 to 0.995':36}", *lowest)
    for name, draw in HARD.items():
        cells = ("{:.1%} ({:.1%})".format(*simulate_coverage(draw, n)) for n in SIZES)
        print(f"{name:36}", *(f"{cell:>15}" for cell in cells))
    print("\nAt n = 200: coverage, and width over the t interval's")
    for name, draw in (WELL_BEHAVED | TIGHT).items():
        print("{0:36} {1:.1%} {3:.2f}".format(name, *simulate_coverage(draw, 200)))
    print(
        "\n1,000 judged cases: coverage of the raw and corrected means; width over people's alone"
    )
    for name, draw in JUDGES.items():
        for rated in 30, 100:
            print(
                "{:28}{:4} rated {:6.1%} {:6.1%} {:.2f}".format(
                    name, rated, *simulate_judge(draw, rated)
                )
            )
    print("\nCoverage of Pearson's r, six answers a document")
    for documents in 15, 60:
        print(f"{documents} documents {simulate_correlation(documents):.1%}")
    for correlation in PEARSON, SPEARMAN:
        for n in 40, 200:
            coverage, width = simulate_rating_correlation(correlation, n)
            print(f"{correlation.name}, {n} ratings from 1 to 5: {coverage:.1%}, width {width:.2f}")


if __name__ == "__main__":
    main()
