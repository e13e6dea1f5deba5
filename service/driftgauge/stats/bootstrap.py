"""Confidence bounds and tests for statistics other than means, by randomly weighting units.

The method is the Bayesian bootstrap with one pseudo-observation: the row that would move the
statistic furthest toward the bound. For a proportion, this equals the Clopper-Pearson bound. The
weights are seeded.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]

DRAW_COUNT = 4_000
MIN_TAIL_DRAWS = 2  # an alpha that leaves fewer draws in the tail gives no bound
MAX_BLOCKS = 256  # units are pooled at random into this many blocks, which bounds the cost


class Statistic[Row: Hashable](Protocol):
    """A function of feature sums over items. A row is the data of one item."""

    extreme_rows: Sequence[Row]  # includes the rows that move the statistic most, either way

    def compute_features(self, row: Row) -> Array:
        """Return the vector that `row` adds to the sums."""

    def compute_values(self, sums: Array) -> Array:
        """Return the statistic for each row of `sums`, or NaN where it is undefined."""


class Bootstrap[Row: Hashable]:
    """The bootstrap distribution of a statistic, or of its change from a baseline.

    Args:
        statistic: The statistic to resample.
        units: The cluster of each row.
        rows: The data of each item.
        baseline_rows: The baseline's data for the same items. If given, `value` is the change.
        relative_margin: A gate's margin as a signed fraction of the baseline. Such a margin is as
            uncertain as the baseline, and the bounds account for that.
    """

    def __init__(
        self,
        statistic: Statistic[Row],
        units: Sequence[str],
        rows: Sequence[Row],
        baseline_rows: Sequence[Row] = (),
        relative_margin: float = 0,
    ) -> None:
        self.statistic = statistic
        index_by_unit = {unit: index for index, unit in enumerate(sorted({*units}))}
        block_by_index = np.random.default_rng(0).permutation(len(index_by_unit)) % MAX_BLOCKS
        blocks = block_by_index[[index_by_unit[unit] for unit in units]].tolist()
        self._sums = self._sum_by_block(blocks, rows)
        self._baseline_sums = self._sum_by_block(blocks, baseline_rows) if baseline_rows else None
        self.current_value = self._compute_overall_statistic(self._sums)
        self.baseline_value = (
            0.0
            if self._baseline_sums is None
            else self._compute_overall_statistic(self._baseline_sums)
        )
        self.value = self.current_value - self.baseline_value
        self._relative_margin = relative_margin * np.sign(self.baseline_value)
        self._draws_by_side: dict[int, Array] = {}

    def compute_bound(self, side: int, alpha: float) -> float | None:
        """Return the lower (`side` -1) or upper (+1) bound at error rate `alpha`, if finite."""
        if (tail_count := int(alpha * DRAW_COUNT)) < MIN_TAIL_DRAWS:
            return None
        if side not in self._draws_by_side:
            # NaN sorts last, so an undefined draw counts as the most extreme.
            self._draws_by_side[side] = np.sort(side * self._draw_values_or_changes(side))
        quantile = float(self._draws_by_side[side][-tail_count])
        return side * max(quantile, side * self.value) if np.isfinite(quantile) else None

    def compute_p_value(self, side: int) -> float | None:
        """Return the one-sided p-value of a paired permutation test; None without a baseline."""
        if self._baseline_sums is None:
            return None
        # A standard exponential exceeds ln 2 with probability 0.5: a fair coin for each block.
        swapped = _get_random_weights()[:, : len(self._sums)] > np.log(2)
        exchanged = swapped @ (self._baseline_sums - self._sums)
        current = self._compute_statistic_per_row(self._sums.sum(axis=0) + exchanged)
        baseline = self._compute_statistic_per_row(self._baseline_sums.sum(axis=0) - exchanged)
        with np.errstate(invalid="ignore"):
            # The tolerance makes ties count as extreme despite rounding error.
            threshold = side * self.value - 1e-9 * abs(self.value) - 1e-12
            is_less_extreme = side * (current - baseline) < threshold
        return (1 + DRAW_COUNT - int(is_less_extreme.sum())) / (1 + DRAW_COUNT)

    def _sum_by_block(self, blocks: Sequence[int], rows: Sequence[Row]) -> Array:
        sums = np.zeros((max(blocks) + 1, len(self.statistic.compute_features(rows[0]))))
        for (block, row), count in Counter(zip(blocks, rows, strict=True)).items():
            sums[block] += count * self.statistic.compute_features(row)
        return sums

    def _compute_statistic_per_row(self, sums: Array) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.statistic.compute_values(sums)

    def _compute_overall_statistic(self, sums: Array) -> float:
        return float(self._compute_statistic_per_row(sums.sum(axis=0, keepdims=True))[0])

    def _draw_values_or_changes(self, side: int) -> Array:
        """Return draws of `value`: the statistic, or its change from the baseline."""
        draws = self._draw_with_pseudo_observation(self._sums, side)
        if self._baseline_sums is None or not np.isfinite(self.baseline_value):
            return draws
        with np.errstate(invalid="ignore"):
            baseline_error = (
                self._draw_with_pseudo_observation(self._baseline_sums, -side) - self.baseline_value
            )
            changes: Array = (
                draws - self.baseline_value - (1 + self._relative_margin) * baseline_error
            )
        return changes

    def _draw_with_pseudo_observation(self, sums: Array, side: int) -> Array:
        """Return draws for one run, adding the pseudo-observation most extreme on `side`."""
        statistic = self.statistic
        candidates = np.array([statistic.compute_features(row) for row in statistic.extreme_rows])
        displacements = side * self._compute_statistic_per_row(sums.sum(axis=0) + candidates)
        # The search runs in reverse, so that the last candidate wins a tie.
        reverse_index = np.nan_to_num(displacements[::-1], nan=-np.inf).argmax()
        extreme = candidates[len(candidates) - 1 - reverse_index]
        weights = _get_random_weights()
        return self._compute_statistic_per_row(
            weights[:, : len(sums)] @ sums + weights[:, -1:] * extreme
        )


@cache
def _get_random_weights() -> Array:
    return np.random.default_rng(0).standard_exponential((DRAW_COUNT, MAX_BLOCKS + 1))
