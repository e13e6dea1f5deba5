"""False alarms and alert delays of the shift rules, and the error rates of /v1/drift.

`evaluate_shift_alerts` reimplements deploy/prometheus/rules.yml in numpy, because Prometheus would
take days to evaluate months of traffic. A test asserts that both give the same results.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtri

from driftgauge.metrics import RATIO_BUCKETS
from driftgauge.stats.drift import (
    ALPHA,
    measure_label_drift,
    measure_number_drift,
    measure_vector_drift,
)

DAY = 24 * 60
MONTH = 30 * DAY
# Columns of a minute's sums: the score, each bucket, the count, the squared score.
SCORE, BUCKETS, COUNT, SQUARE = 0, slice(1, -2), -2, -1

QUALITIES = ndtri(np.linspace(0, 1, 100_001)[1:-1])
# Each scorer's score, from a standard normal quality.
SCORERS = {
    "passes 90%": lambda q: q > ndtri(0.1),
    "passes 99%": lambda q: q > ndtri(0.01),
    "passes 99.9%": lambda q: q > ndtri(0.001),
    "rating 1-5": lambda q: np.clip(np.round(q + 2.8), 0, 4) / 4,
    "overlap": lambda q: expit(0.7 * q),
    "cosine": lambda q: expit(3 + 0.4 * q),
    "cosine, 3% collapse": lambda q: np.where(q > ndtri(0.03), expit(4 + 0.4 * q), 0.2),
}


@dataclass(frozen=True)
class LiveTraffic:
    rate: float  # scores a second
    turns: int = 1
    correlation: float = 0  # of quality, between the turns of a conversation
    cycle: float = 0  # daily swing of quality either way, in standard deviations; volume swings 50%
    hour: float = 0  # of the cycle, at the start

    def simulate_minute_sums(self, scorer, minutes, rng, quality_drop=0.0, drop_minute=0):
        """Return each minute's sums. Quality falls by `quality_drop` at `drop_minute`."""
        swing = np.sin(2 * np.pi * (np.arange(minutes + 5) / DAY + self.hour / 24))
        volume = 60 * self.rate / self.turns * (1 + swing / 2 * bool(self.cycle))
        starts = np.repeat(np.arange(minutes), rng.poisson(volume[:minutes]))
        minute = (starts[:, None] + np.arange(self.turns) // 3).ravel()  # three turns a minute
        quality = (
            np.sqrt(self.correlation) * rng.standard_normal((len(starts), 1))
            + np.sqrt(1 - self.correlation) * rng.standard_normal((len(starts), self.turns))
        ).ravel()
        quality_shift = self.cycle * swing - quality_drop * (np.arange(len(swing)) >= drop_minute)
        scores = scorer(quality + quality_shift[minute]).astype(float)
        cells = minute * len(RATIO_BUCKETS) + np.searchsorted(RATIO_BUCKETS, scores)
        buckets = np.bincount(cells, minlength=len(swing) * len(RATIO_BUCKETS)).reshape(
            len(swing), -1
        )
        total, squares = (np.bincount(minute, x, len(swing)) for x in (scores, scores**2))
        below = buckets.cumsum(axis=1)
        return np.column_stack([total, below, below[:, -1], squares])[:minutes]


def _sum_trailing_window(values, length):
    totals = values.cumsum(axis=0)
    return totals - np.concatenate([np.zeros_like(totals[:length]), totals[:-length]])


def _compute_moments(sums):
    count = np.where(sums[..., [COUNT]] >= 30, sums[..., [COUNT]], np.nan)
    mean = sums[..., :COUNT] / count
    square = np.concatenate([sums[..., [SQUARE]] / count, mean[..., BUCKETS.start :]], axis=-1)
    return count, mean, np.maximum(square - mean**2, 0)


def _detect_shifts(window_sums, window, baseline, history):
    """Return z scores and confirmed shifts, indexed by minute, scorer and statistic."""
    z = np.empty(window_sums[..., :COUNT].shape)
    confirmed = np.empty(z.shape, bool)
    # Running totals of what steady windows gave; row i is the total before minute i.
    steady = [np.zeros((len(window_sums) + 1, *x.shape[1:])) for x in (window_sums, z, z, z)]
    for start in range(0, len(window_sums), window):  # a block depends only on the blocks before it
        block = np.arange(start, min(start + window, len(window_sums)))
        end = np.maximum(block + 1 - window, 0)
        before, past_observed, past_expected, past_windows = (
            (totals[end] - totals[np.maximum(end - length, 0)]) / window
            for totals, length in zip(steady, (baseline, *[history] * 3), strict=True)
        )
        n, mean, variance = _compute_moments(window_sums[block])
        usual_n, usual_mean, usual_variance = _compute_moments(before)
        size, count = mean - usual_mean, 1 / (1 / n + 1 / usual_n)
        observed = (size * count) ** 2
        expected = ((variance + usual_variance) / 2 + size**2 / 4) * count
        expected[expected < 1e-9] = np.nan
        inflation = np.maximum((past_observed + 5 * expected) / (past_expected + expected), 1)
        inflation *= 1 + 4 / (past_windows + 2)
        z[block] = np.sqrt(observed / (expected * inflation))
        min_shift = np.full(size.shape, 0.1)
        min_shift[..., SCORE] = np.maximum(0.005, 0.25 * np.sqrt(usual_variance[..., SCORE]))
        confirmed[block] = (z[block] > 5) & (np.abs(size) > min_shift)
        is_steady = ~confirmed[block].any(axis=-1, keepdims=True)
        latest = window_sums[block], observed, expected, np.isfinite(observed)
        for totals, values in zip(steady, latest, strict=True):
            totals[block + 1] = totals[start] + np.nan_to_num(values * is_steady).cumsum(axis=0)
    return z, confirmed


def evaluate_shift_alerts(sums):
    """Return whether each shift alert fires, and the mean's z score in each window.

    Arrays are indexed by minute and scorer. `DriftgaugeMeanShift` covers both directions.
    """
    fast = _sum_trailing_window(sums, 10)
    fast_z, quick = _detect_shifts(fast, 10, 120, DAY)
    slow_z, gradual = _detect_shifts(_sum_trailing_window(fast, 120) / 10, 120, DAY, 7 * DAY)
    confirmed = quick | gradual
    mean = confirmed[..., SCORE]
    shape = confirmed[..., BUCKETS.start :].any(axis=-1) & ~mean
    firing = {
        "DriftgaugeMeanShift": _sum_trailing_window(mean, 3)
        == 3,  # `for: 2m` takes three evaluations
        "DriftgaugeDistributionShift": _sum_trailing_window(shape, 5) == 5,
    }
    return firing, {"fast": fast_z[..., SCORE], "slow": slow_z[..., SCORE]}


def is_past_limit(sums, limit, side):
    """Return whether a label value's mean exceeds `limit` by its margin in either window."""
    fast = _sum_trailing_window(sums, 10)

    def is_past(window):
        count, mean = (moment[..., SCORE] for moment in _compute_moments(window)[:2])
        error = np.sqrt(10 * limit * (1 - limit) / count)
        return side * (mean - limit) > 3.5 * error + 20 / count

    return is_past(fast) | is_past(_sum_trailing_window(fast, 120) / 10)


def count_false_alarms(traffic, minutes, rng, shares=(1,)):
    """Count the alerts of a new monitor with all scorers and label values with `shares`.

    Each value is also checked against limits equal to its true mean, which is the worst case.
    """
    whole, values, hour = 0, [], 24 * rng.random()
    for share in shares:
        part = replace(traffic, rate=traffic.rate * share, hour=hour)
        sums = np.stack(
            [part.simulate_minute_sums(s, minutes, rng) for s in SCORERS.values()], axis=1
        )
        whole = whole + sums
        values.append(sums[..., [SCORE, COUNT, SQUARE]])
    firing = [*evaluate_shift_alerts(whole)[0].values()]
    if len(values) > 1:
        sums = np.stack(values, axis=1)
        firing.append(evaluate_shift_alerts(sums)[0]["DriftgaugeMeanShift"])
        for side in (-1, 1):
            limits = [s(QUALITIES + side * traffic.cycle).mean() for s in SCORERS.values()]
            firing.append(
                _sum_trailing_window(is_past_limit(sums, np.array(limits), side), 16) == 16
            )
    return sum(int((on[1:] & ~on[:-1]).sum()) for on in firing)


def solve_quality_drop(scorer, deviations):
    """Return the quality drop that lowers the mean score by `deviations` standard deviations."""
    target = scorer(QUALITIES).mean() - deviations * scorer(QUALITIES).std()
    return brentq(lambda quality_drop: scorer(QUALITIES - quality_drop).mean() - target, 0, 10)


def simulate_alert_delays(traffic, scorer, runs, rng, *, history=DAY, deviations=0.5):
    quality_drop = solve_quality_drop(scorer, deviations)
    days = [replace(traffic, hour=hour) for hour in 24 * rng.random(runs)]
    sums = [
        day.simulate_minute_sums(scorer, history + 240, rng, quality_drop, history) for day in days
    ]
    on = np.logical_or(*evaluate_shift_alerts(np.stack(sums, axis=1))[0].values())[history:]
    # Up to a minute passes before the next evaluation.
    return np.where(on.any(axis=0), on.argmax(axis=0) + 2, np.inf)


def _normalize_rows(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


# (drift test, sampler of n values shifted by d)
SAMPLES = {
    "normal": (measure_number_drift, lambda r, n, d: r.normal(d, 1, n)),
    "constant": (measure_number_drift, lambda r, n, d: np.full(n, 1 + d)),
    "ratings 1-5": (measure_number_drift, lambda r, n, d: r.normal(3 + d, 1, n).round().clip(1, 5)),
    "3 labels": (measure_label_drift, lambda r, n, d: r.normal(d, 1, n).round().clip(-1, 1)),
    "many rare labels": (measure_label_drift, lambda r, n, d: r.zipf(1.3 + d / 2, n)),
    "vectors": (measure_vector_drift, lambda r, n, d: _normalize_rows(r.normal(d / 4, 1, (n, 32)))),
}


def simulate_drift_rate(name, sizes, shift, runs, rng):
    test, draw = SAMPLES[name]
    pairs = ((draw(rng, sizes[0], 0), draw(rng, sizes[1], shift)) for _ in range(runs))
    return np.mean([test(*pair, seed).has_drifted(ALPHA) for seed, pair in enumerate(pairs)])


CHATS = LiveTraffic(1, turns=10, correlation=0.7, cycle=0.15)
SHARES = (0.5, 0.2, 0.1, 0.1, 0.05, 0.025, 0.025)  # of the values of a label
STEADY = {
    "independent, 1/s": LiveTraffic(1),
    "daily cycle, 3/s": LiveTraffic(3, cycle=0.15),
    "conversations and cycle, 1/s": CHATS,
    "the same, 0.1/s": replace(CHATS, rate=0.1),
    "the same, 1 a minute": replace(CHATS, rate=1 / 60),
    "ten identical turns, 1/s": replace(CHATS, correlation=1),
    "ten identical turns, 0.1/s": replace(CHATS, rate=0.1, correlation=1),
}


def print_false_alarms(rng, months=6):
    print(f"False alarms a month, for a monitor with {len(SCORERS)} scorers, over {months} months")
    print(f"{'no labels':>44}{f'{len(SHARES)} values':>10}")
    for name, traffic in STEADY.items():
        totals = (
            sum(count_false_alarms(traffic, MONTH, rng, shares) for _ in range(months))
            for shares in ((1,), SHARES)
        )
        print(f"  {name:32}" + "".join(f"{total / months:10.2f}" for total in totals), flush=True)


def print_alert_delays(rng, runs=100):
    print("Half a standard deviation: median minutes to an alert, and the share within 15")
    settings = {
        "1/s": (LiveTraffic(1), DAY),
        "1/s, 3 h old": (LiveTraffic(1), 180),
        "1/s, cycle": (LiveTraffic(1, cycle=0.15), DAY),
        "conversations": (CHATS, DAY),
        "0.1/s": (LiveTraffic(0.1), DAY),
    }
    print(" " * 22 + "".join(f"{name:>15}" for name in settings))
    for name, scorer in SCORERS.items():
        delays = (
            simulate_alert_delays(traffic, scorer, runs, rng, history=history)
            for traffic, history in settings.values()
        )
        cells = (f"{np.median(d):10.0f}{np.mean(d <= 15):5.0%}" for d in delays)
        print(f"  {name:20}{''.join(cells)}", flush=True)


def print_drift_rates(rng, runs=1000):
    print("/v1/drift: the share called drifted, by sample sizes; in the last column they differ")
    sizes = [(5, 5), (30, 30), (10, 500), (300, 300)]
    print(" " * 22 + "".join(f"{pair!s:>12}" for pair in [*sizes, (100, 100)]))
    for name in SAMPLES:
        rates = [simulate_drift_rate(name, pair, 0, runs, rng) for pair in sizes]
        rates.append(simulate_drift_rate(name, (100, 100), 0.5, runs // 10, rng))
        print(f"  {name:20}" + "".join(f"{rate:12.1%}" for rate in rates), flush=True)


if __name__ == "__main__":
    tables = {
        "alarms": print_false_alarms,
        "delays": print_alert_delays,
        "samples": print_drift_rates,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    only = parser.parse_args().only
    for name in [only] if only else tables:
        tables[name](np.random.default_rng(0))
