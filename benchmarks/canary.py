"""Error rates and delays of a canary on 5% of simulated traffic, polled every minute."""

import numpy as np
from scipy.special import ndtri

from driftgauge.monitoring.canary.bounds import (
    Increments,
    LiveScores,
    compute_sequential_bound,
    estimate_design_effect,
)
from driftgauge.monitoring.canary.history import HISTORY_SECONDS
from driftgauge.stats.intervals import ALPHA

SHARE, FAILURES, MARGIN = 0.05, 0.02, 0.03
RATE, MINUTES = 600, 120  # scores a minute, and how long the canary may run


def simulate_minutes(rate, failure_rate, turns, correlation, minutes, rng):
    """Return score and failure counts per minute. A conversation has 3 turns per minute."""
    starts = np.repeat(np.arange(minutes), rng.poisson(rate / turns, minutes))
    minute = (starts[:, None] + rng.random((len(starts), 1)) + np.arange(turns) / 3).astype(int)
    shared, own = (rng.standard_normal((len(starts), n)) for n in (1, turns))
    failed = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own < ndtri(failure_rate)
    return [np.bincount(minute.ravel(), x, minutes)[:minutes] for x in (None, failed.ravel())]


def build_live_scores(increments):
    n, failed = increments.counts.sum(), increments.sums.sum()
    return LiveScores.from_histogram(
        failed / n, np.array([0.0, 1]), np.array([n - failed, failed]), (0, 1)
    )


def is_near_margin(baseline, canary):
    """Return whether the result is within 1.5 standard errors of the margin, too close to
    decide.
    """
    threshold, n = (
        baseline.sums.sum() / max(baseline.counts.sum(), 1) + MARGIN,
        canary.counts.sum(),
    )
    return abs(canary.sums.sum() - n * threshold) < 1.5 * np.sqrt(n * threshold * (1 - threshold))


def simulate_canary(
    failure_rate, rng, *, turns=1, correlation=0, history=HISTORY_SECONDS // 60, marked=True
):
    """Return the first verdict and the score count. `marked` turns carry a conversation id."""
    chats = turns, correlation
    old = simulate_minutes(RATE * (1 - SHARE), FAILURES, *chats, history + MINUTES, rng)
    new = simulate_minutes(RATE * SHARE, failure_rate, *chats, MINUTES, rng)
    times = 60.0 * np.arange(-history, MINUTES) + 30
    for minute in range(1, MINUTES + 1):
        end = history + minute
        past = Increments(times[:end], old[0][:end], old[1][:end])
        canary = Increments(times[history:end], new[0][:minute], new[1][:minute])
        if not canary.counts.any() or is_near_margin(past.select_after(0), canary):
            continue
        baseline, candidate = build_live_scores(past.select_after(0)), build_live_scores(canary)
        turn_count = min(turns, 3 * minute) if marked else 1
        factor = estimate_design_effect(
            [(side, build_live_scores(side).sample.variance) for side in (past, canary)], turn_count
        )
        sides = candidate.apply_design_effect(factor), baseline.apply_design_effect(factor)
        if compute_sequential_bound(*sides, +1, ALPHA) < MARGIN:
            return "pass", candidate.sample.n
        if compute_sequential_bound(*sides, -1, ALPHA) > MARGIN:
            return "fail", candidate.sample.n
    return "inconclusive", canary.counts.sum()


def simulate_verdict_rates(failure_rate, runs, seed=0, **traffic):
    """Return the pass rate, the fail rate and the median score count over `runs`."""
    rng = np.random.default_rng(seed)
    verdicts, sizes = zip(
        *(simulate_canary(failure_rate, rng, **traffic) for _ in range(runs)), strict=True
    )
    return verdicts.count("pass") / runs, verdicts.count("fail") / runs, float(np.median(sizes))


TRAFFIC = {
    "independent": {},
    "independent, no history": {"history": 0},
    "conversations": {"turns": 10, "correlation": 0.7},
    "conversations, no history": {"turns": 10, "correlation": 0.7, "history": 0},
    "the same, unmarked": {"turns": 10, "correlation": 0.7, "history": 0, "marked": False},
    "ten identical turns": {"turns": 10, "correlation": 1},
}

if __name__ == "__main__":
    import sys

    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print(f"From 2% failures, margin {MARGIN}, {runs} runs: passed, failed, median scores")
    print(" " * 28 + "".join(f"{title:>24}" for title in ("to 20%", "unchanged", "to 5%")))
    for name, traffic in TRAFFIC.items():
        cells = (
            simulate_verdict_rates(to, runs, **traffic) for to in (0.2, FAILURES, FAILURES + MARGIN)
        )
        print(
            f"{name:28}" + "".join("{:10.1%}{:7.1%}{:7.0f}".format(*c) for c in cells), flush=True
        )
