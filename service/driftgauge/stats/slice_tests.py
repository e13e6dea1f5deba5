"""Test many overlapping slices for a paired regression, at one family-wise error rate.

A slice's p-value is adjusted only for those other slices that are noisy enough to look as bad by
chance. docs/slices.md describes the method, and docs/validation.md gives its simulated error rates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from driftgauge.stats.significance import SCORE_TOLERANCE

type Floats = NDArray[np.float64]
type Indexes = NDArray[np.intp]
type Mask = NDArray[np.bool_]

MAX_DIFFERENCE_VARIANCE = 0.5  # of two independent scores between 0 and 1
CONTINUITY_CORRECTION = 0.25  # makes the normal tail match the exact one for 4 to 10 binary units
# A slice is noisy if its improvements reach both of these limits. In an unchanged release, about
# half of the slices whose scores are coin flips do so.
NOISY_IMPROVEMENT_SUM, NOISY_IMPROVEMENT_SHARE = 3, 0.2
NOISY_SLICE_WEIGHT = 2
MAX_FINDINGS = 10
MAX_OVERLAP = 0.5  # of a finding's losses that may belong to stronger findings
MIN_CONTRAST_Z = 3.5  # a standard score; high, because the best of many slices is tested


@dataclass(frozen=True)
class PairedLosses:
    """The regression of each item on one metric, as a fraction of the metric's range.

    Attributes:
        losses: Positive if the item got worse, and NaN if it has no pair of scores.
        margins: The loss that the gate accepts for each item.

    """

    losses: Floats
    margins: Floats


@dataclass(frozen=True)
class SliceSums:
    """Sums over the units of each slice. Every array has one entry per slice."""

    unit_counts: Floats
    losses: Floats
    margins: Floats
    absolute_losses: Floats
    variances: Floats

    @property
    def excess_losses(self) -> Floats:
        """The losses beyond the margins."""
        return self.losses - self.margins

    @cached_property
    def p_values(self) -> Floats:
        """The unadjusted one-sided p-values that the losses exceed the margins.

        Each is the smaller of a sign test and a test at the largest possible variance. The latter
        gives 7 regressions among 8 units a p-value of 0.0004, where the sign test gives 0.008.
        """
        from scipy.special import ndtr

        max_deviations = np.sqrt(MAX_DIFFERENCE_VARIANCE * np.maximum(self.unit_counts, 1))
        bounded_p_values = ndtr((CONTINUITY_CORRECTION - self.excess_losses) / max_deviations)
        sign_p_values = self.compute_sign_flip_tails(self.excess_losses)
        p_values: Floats = np.minimum(bounded_p_values, sign_p_values)
        p_values[self.excess_losses <= 0] = 1
        return p_values

    def compute_sign_flip_tails(self, thresholds: Floats) -> Floats:
        """Return the probability that each slice's loss reaches its threshold under random signs.

        Unequal losses count as the number of equal ones that has the same variance.
        """
        from scipy.special import betainc

        tails = np.zeros(len(thresholds))
        is_reachable = (thresholds > 0) & (thresholds <= self.absolute_losses + SCORE_TOLERANCE)
        is_reachable &= self.variances > 0
        totals, reachable = self.absolute_losses[is_reachable], thresholds[is_reachable]
        steps = self.variances[is_reachable] / totals
        worse, better = (totals + reachable) / (2 * steps), (totals - reachable) / (2 * steps)
        tails[is_reachable] = betainc(worse, np.maximum(better, 0) + 1, 0.5)
        return np.where(thresholds > 0, tails, 1)


class SliceMembership:
    """The items of each slice, clustered by unit. One unit's items may be in different slices.

    Args:
        members: The item indexes of each slice.
        units: The unit index of each item.
    """

    def __init__(self, members: Sequence[Indexes], units: Indexes) -> None:
        self.members = members
        self._items = np.concatenate([np.zeros(0, np.intp), *members])
        slice_indexes = np.repeat(np.arange(len(members)), [*map(len, members)])
        keys = slice_indexes * len(units) + units[self._items]
        cluster_keys, self._clusters = np.unique(keys, return_inverse=True)
        self._slice_by_cluster = cluster_keys // len(units)

    def compute_sums(self, paired: PairedLosses, ignored: Mask | None = None) -> SliceSums:
        """Return the sums of the units' mean losses. `ignored` items count as unchanged."""
        is_paired = ~np.isnan(paired.losses)
        is_counted = is_paired if ignored is None else is_paired & ~ignored
        item_counts = self._sum_by_cluster(is_paired)
        divisors = np.maximum(item_counts, 1)
        losses = self._sum_by_cluster(np.where(is_counted, paired.losses, 0)) / divisors
        margins = self._sum_by_cluster(paired.margins * is_paired) / divisors
        return SliceSums(
            unit_counts=self._sum_by_slice(item_counts > 0),
            losses=self._sum_by_slice(losses),
            margins=self._sum_by_slice(margins),
            absolute_losses=self._sum_by_slice(abs(losses)),
            variances=self._sum_by_slice(losses**2),
        )

    def _sum_by_cluster(self, item_values: Floats | Mask) -> Floats:
        return np.asarray(np.bincount(self._clusters, item_values[self._items]), float)

    def _sum_by_slice(self, cluster_values: Floats | Mask) -> Floats:
        sums = np.bincount(self._slice_by_cluster, cluster_values, len(self.members))
        return np.asarray(sums, float)


@dataclass(frozen=True, slots=True)
class Finding:
    """A slice that regressed on a metric, with its adjusted p-value."""

    metric_index: int
    slice_index: int
    p_value: float


def find_regressed_slices(
    membership: SliceMembership,
    metrics: Sequence[PairedLosses],
    alpha: float,
    require_contrast: bool = False,
) -> list[Finding]:
    """Return the slices whose losses significantly exceed their margins, the strongest first.

    Args:
        membership: The slices to test.
        metrics: The losses on each metric. Each needs at least one nonzero loss.
        alpha: The error rate for all slices and metrics together.
        require_contrast: Whether a slice must also be worse than the items outside it. Of slices
            that share most of their losses, only the strongest is then returned.

    Returns:
        At most `MAX_FINDINGS` findings, with one metric for each slice.
    """
    all_sums = [membership.compute_sums(paired) for paired in metrics]
    deviations = [float(np.sqrt(np.nanmean(paired.losses**2))) for paired in metrics]
    suspects = []
    for metric_index, sums in enumerate(all_sums):
        scores = sums.excess_losses / np.sqrt(np.maximum(sums.unit_counts, 1))
        is_suspect = sums.p_values <= alpha
        if require_contrast:
            is_suspect &= _compute_contrast_z(sums, metrics[metric_index]) >= MIN_CONTRAST_Z
        suspects += [
            (float(scores[index]) / deviations[metric_index], metric_index, int(index))
            for index in np.flatnonzero(is_suspect)
        ]
    suspects.sort(key=lambda suspect: -suspect[0])

    findings: dict[int, Finding] = {}
    test_count = len(metrics) * len(membership.members)
    is_explained = np.zeros(len(metrics[0].losses) if metrics else 0, bool)
    for score, metric_index, slice_index in suspects:
        members = membership.members[slice_index]
        worse_members = members[metrics[metric_index].losses[members] > 0]
        is_redundant = require_contrast and is_explained[worse_members].mean() > MAX_OVERLAP
        if is_redundant or slice_index in findings:
            continue
        is_explained[members] = True
        own_p_value = float(all_sums[metric_index].p_values[slice_index])
        p_value = own_p_value * test_count  # Bonferroni's bound, which often suffices
        if p_value > alpha:
            adjusted_p_value = own_p_value
            for paired, deviation in zip(metrics, deviations, strict=True):
                other_sums = membership.compute_sums(paired, is_explained)
                adjusted_p_value += own_p_value * NOISY_SLICE_WEIGHT * _count_noisy(other_sums)
                adjusted_p_value += _sum_tails(other_sums, score * deviation, alpha)
            p_value = min(p_value, adjusted_p_value)
        findings[slice_index] = Finding(metric_index, slice_index, p_value)
        if len(findings) == MAX_FINDINGS:
            break
    return _apply_step_up([*findings.values()], alpha)


def _count_noisy(sums: SliceSums) -> int:
    """Return the number of slices with many improvements, which a regression cannot explain."""
    improvements = (sums.absolute_losses - sums.losses) / 2
    limits = np.maximum(NOISY_IMPROVEMENT_SUM, NOISY_IMPROVEMENT_SHARE * sums.unit_counts)
    return int(np.count_nonzero(improvements >= limits))


def _sum_tails(sums: SliceSums, score: float, alpha: float) -> float:
    """Return the expected number of slices that reach `score` and `alpha` under random signs."""
    from scipy.special import ndtri

    variances = np.minimum(sums.variances, MAX_DIFFERENCE_VARIANCE * sums.unit_counts)
    thresholds = np.maximum(score * np.sqrt(sums.unit_counts), -ndtri(alpha) * np.sqrt(variances))
    tails = sums.compute_sign_flip_tails(sums.margins + thresholds)
    return float(tails[sums.unit_counts > 0].sum())


def _compute_contrast_z(sums: SliceSums, paired: PairedLosses) -> Floats:
    """Return the standard score of each slice's loss against a random set of as many items."""
    pair_count = np.count_nonzero(~np.isnan(paired.losses))
    sizes = sums.unit_counts
    variances = np.nanvar(paired.losses) * sizes * (1 - sizes / pair_count)
    contrasts = sums.losses - sizes * np.nanmean(paired.losses)
    return np.asarray(contrasts / np.sqrt(np.maximum(variances, SCORE_TOLERANCE)))


def _apply_step_up(findings: Sequence[Finding], alpha: float) -> list[Finding]:
    """Return the significant `findings`. A significant one confirms all that are stronger.

    Otherwise, two slices that both regressed would each count as noise in the test of the other.
    """
    significant, p_value = [], 1.0
    for finding in reversed(findings):
        if (p_value := min(p_value, finding.p_value)) <= alpha:
            significant.append(Finding(finding.metric_index, finding.slice_index, p_value))
    return significant[::-1]
