"""The 95th percentile: the smallest score that 95% of the items do not exceed."""

from bisect import bisect_left
from collections.abc import Sequence
from math import ceil, inf, sqrt
from typing import override

import numpy as np

from driftgauge.core.item import Item
from driftgauge.core.score import Interval
from driftgauge.stats.bootstrap import Array
from driftgauge.stats.estimators.base import BootstrapEstimator, WorstCase
from driftgauge.stats.intervals import TAIL_ALPHA

QUANTILE_LEVEL = 0.95
GRID_STEPS = 64  # in the grid of quantiles around that level; scores are rounded up to it


def get_quantile(sorted_values: Sequence[float], level: float) -> float:
    """Return the nearest-rank quantile of `sorted_values` at `level`."""
    rank = ceil(level * len(sorted_values) - 1e-9)
    return sorted_values[min(max(rank, 1), len(sorted_values)) - 1]


class P95Statistic:
    """The percentile of a histogram whose bins are narrow only where the percentile may lie."""

    def __init__(self, *runs: Sequence[float]) -> None:
        edges = {-inf, inf}
        for sorted_values in map(sorted, runs):
            half_width = 8 * sqrt(QUANTILE_LEVEL * (1 - QUANTILE_LEVEL) / len(sorted_values))
            levels = QUANTILE_LEVEL + half_width * np.linspace(-1, 1, GRID_STEPS + 1)
            edges |= {get_quantile(sorted_values, level) for level in (0, *levels, 1)}
        self.edges = sorted(edges)
        self.extreme_rows: Sequence[float] = [-inf, inf]

    def compute_features(self, row: float) -> Array:
        counts = np.zeros(len(self.edges))
        counts[bisect_left(self.edges, row)] = 1
        return counts

    def compute_values(self, sums: Array) -> Array:
        cumulative = sums.cumsum(axis=1)
        reached = cumulative >= QUANTILE_LEVEL * cumulative[:, -1:] - 1e-9
        return np.asarray(np.take(self.edges, reached.argmax(axis=1)))


class P95Estimator(BootstrapEstimator[float]):
    @override
    def build_rows(self, items: Sequence[Item], worst_case: WorstCase) -> list[float]:
        return [
            worst_case.side * inf if item.id in worst_case.ids else item.scores[self.source]
            for item in items
        ]

    @override
    def build_statistic(self, *runs: Sequence[float]) -> P95Statistic:
        return P95Statistic(*runs)

    @override
    def compute_interval(self, items: Sequence[Item]) -> Interval:
        """Return the binomial order-statistic interval. Its upper limit requires 72 units."""
        from scipy.special import bdtr

        if not items:
            return super().compute_interval(items)
        sorted_values = sorted(item.scores[self.source] for item in items)
        unit_count = len({item.unit for item in items})

        def compute_binomial_cdf(rank: int) -> float:
            return float(bdtr(rank, unit_count, QUANTILE_LEVEL))

        ranks = range(unit_count + 1)
        low_rank = bisect_left(ranks, TAIL_ALPHA, key=compute_binomial_cdf)
        high_rank = bisect_left(ranks, 1 - TAIL_ALPHA, key=compute_binomial_cdf) + 1
        low = get_quantile(sorted_values, low_rank / unit_count) if low_rank else None
        high = get_quantile(sorted_values, high_rank / unit_count) if high_rank in ranks else None
        value = get_quantile(sorted_values, QUANTILE_LEVEL)
        return Interval(value=value, low=low, high=high, n=len(items), units=unit_count)
