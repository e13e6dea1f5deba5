"""Two-sample permutation tests with effect sizes, for numbers, labels and embeddings.

Permuting the pooled sample is exact at any size, so ties, constants and rare labels need no special
case. Numbers and labels are permuted as counts, so the cost is independent of the sample size.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

MAX_PERMUTATIONS = 9_999
MIN_PERMUTATIONS = 999
MAX_PERMUTED_CELLS = 10_000_000  # per test; sets the permutation count within those limits
EARLY_STOP_EXCEEDANCES = 200  # permutations at least as extreme as the observed split
PERMUTATION_BATCH_SIZE = 100
MAX_BINS = 100
MAX_EXAMPLES = 5
ALPHA = 0.01
MIN_EFFECT, MIN_TEXT_EFFECT = 0.05, 0.02
MIN_RARE_CHANGE = 0.002

type Array = NDArray[np.floating] | NDArray[np.integer]
# A split is the count in each cell that is assigned to the reference sample. A measure maps rows
# of splits to their test statistics and effect sizes.
type SplitMeasure = Callable[[Array], tuple[Array, Array]]


Direction = Literal["up", "down"]


@dataclass(frozen=True, slots=True)
class MovedLabel:
    """A label whose proportion differs between the two samples."""

    label: Any
    reference: Annotated[float, "The label's proportion of the reference sample."]
    current: Annotated[float, "The label's proportion of the current sample."]


@dataclass(frozen=True, slots=True)
class Drift:
    """A test result. `effect_size` is from 0 to 1, and `noise` is its mean under the null."""

    p_value: float
    effect_size: float
    noise: float
    min_effect: float  # the default threshold of practical significance for these samples
    labels: Sequence[MovedLabel] = ()  # the labels whose proportions changed most
    novelty: Sequence[tuple[int, float]] = ()  # the most novel rows of `current`, by index

    def has_drifted(self, alpha: float, min_effect: float | None = None) -> bool:
        """Return whether the test is significant and its effect exceeds noise by `min_effect`."""
        threshold = self.min_effect if min_effect is None else min_effect
        return self.p_value <= alpha and self.effect_size - self.noise >= threshold


def get_direction(before: float, after: float) -> Direction | None:
    """Return the direction of the change from `before` to `after`, or None if they are equal."""
    return None if before == after else "up" if after > before else "down"


def measure_number_drift(
    reference: Sequence[float], current: Sequence[float], seed: int = 0
) -> Drift:
    """Run an Anderson-Darling test on pooled quantiles. The effect is the largest CDF gap."""
    pooled = np.concatenate([reference, current], dtype=float)
    n, m = len(reference), len(current)
    edges = np.unique(pooled)
    if len(edges) > MAX_BINS:
        quantiles = np.quantile(pooled, np.linspace(0, 1, MAX_BINS + 1), method="lower")
        # A frequent value gets its own bin, so that it does not hide the values below it.
        edges = np.union1d(quantiles, edges[np.maximum(np.searchsorted(edges, quantiles) - 1, 0)])
    bins = np.searchsorted(edges, pooled)
    totals = np.bincount(bins)
    cumulative = totals.cumsum()
    weights = (totals[:-1] + totals[1:]) / (cumulative[:-1] * (n + m - cumulative[:-1]))

    def measure_splits(splits: Array) -> tuple[Array, Array]:
        reference_cumulative = splits.cumsum(axis=1)
        gaps = reference_cumulative / n - (cumulative - reference_cumulative) / m
        return gaps[:, :-1] ** 2 @ weights, np.abs(gaps).max(axis=1)

    split = np.bincount(bins[:n], minlength=len(totals))
    reference_cumulative, current_cumulative = split.cumsum(), cumulative - split.cumsum()
    reference_tails = np.append(reference_cumulative, n - reference_cumulative)
    current_tails = np.append(current_cumulative, m - current_cumulative)
    min_effect = _compute_effect_size_threshold(reference_tails, current_tails, n, m)
    return Drift(*_run_permutation_test(totals, split, measure_splits, seed), min_effect)


def measure_label_drift(
    reference: Sequence[Hashable], current: Sequence[Hashable], seed: int = 0
) -> Drift:
    """Run a chi-squared test. The effect is the total variation distance."""
    reference_counts, current_counts = Counter(reference), Counter(current)
    n, m = len(reference), len(current)
    pooled = reference_counts + current_counts
    totals = np.array(list(pooled.values()))
    split = np.array([reference_counts[label] for label in pooled])
    changes = (totals - split) / m - split / n
    labels = list(pooled)
    # Among equal changes, the rarer label ranks first.
    ranking = np.lexsort((totals, -np.abs(changes).round(12)))
    top_labels = [labels[index] for index in ranking[:MAX_EXAMPLES]]
    min_effect = _compute_effect_size_threshold(split, totals - split, n, m)
    # Singleton labels are pooled: one is uninformative, but an excess in one sample is not.
    if (is_singleton := totals == 1).any():
        totals = np.append(totals[~is_singleton], is_singleton.sum())
        split = np.append(split[~is_singleton], split[is_singleton].sum())

    def measure_splits(splits: Array) -> tuple[Array, Array]:
        gaps = splits / n - (totals - splits) / m
        return gaps**2 @ (1 / totals), np.abs(gaps).sum(axis=1) / 2

    moved_labels = [
        MovedLabel(label, reference_counts[label] / n, current_counts[label] / m)
        for label in top_labels
    ]
    return Drift(
        *_run_permutation_test(totals, split, measure_splits, seed), min_effect, labels=moved_labels
    )


def measure_vector_drift(reference: Array, current: Array, seed: int = 0) -> Drift:
    """Run an energy-distance test on rows of unit vectors, which detects spread and location.

    The effect is the square root of the energy distance divided by the between-sample distance, so
    it is proportional to the fraction of traffic that changed.
    """
    n, m = len(reference), len(current)
    pooled = np.vstack([reference, current], dtype=np.float32)
    # Without `round`, floating-point error gives equal texts a systematic nonzero distance.
    distances = np.sqrt(np.maximum(2 - 2 * pooled @ pooled.T, 0).round(4))
    sums = distances.sum(axis=1, dtype=float)

    def measure_splits(splits: Array) -> tuple[Array, Array]:
        within_reference = (splits.astype(np.float32) @ distances * splits).sum(axis=1)
        across = splits @ sums - within_reference
        within_current = sums.sum() - within_reference - 2 * across
        between = 2 * across / (n * m)
        energy = np.maximum(between - within_reference / n**2 - within_current / m**2, 0)
        # Excluding each text's distance to itself removes the small-sample bias.
        unbiased = (
            between - within_reference / max(n * (n - 1), 1) - within_current / max(m * (m - 1), 1)
        )
        return energy, np.sqrt(np.maximum(unbiased, 0) / np.maximum(between, 1e-12))

    novelty = distances[n:, :n].mean(axis=1) - distances[n:, n:].mean(axis=1)
    novel_indexes = np.argsort(-novelty, kind="stable")[:MAX_EXAMPLES]
    examples = [(int(i), float(novelty[i])) for i in novel_indexes]
    split = np.repeat([1, 0], [n, m])
    test_result = _run_permutation_test(np.ones(n + m, int), split, measure_splits, seed)
    return Drift(*test_result, MIN_TEXT_EFFECT, novelty=examples)


def _compute_effect_size_threshold(
    reference_counts: Array, current_counts: Array, reference_size: int, current_size: int
) -> float:
    """Return `MIN_EFFECT`, or less if a rare outcome's rate has significantly doubled or halved."""
    reference_rates, current_rates = (
        reference_counts / reference_size,
        current_counts / current_size,
    )
    gaps = np.abs(current_rates - reference_rates)
    pooled_rates = (reference_counts + current_counts) / (reference_size + current_size)
    standard_errors = np.sqrt(
        pooled_rates * (1 - pooled_rates) * (1 / reference_size + 1 / current_size)
    )
    is_significant = gaps > np.maximum(3 * standard_errors, MIN_RARE_CHANGE)
    is_doubled = gaps >= np.minimum(current_rates, reference_rates) * (1 - 1e-9)
    largest_gap = float(gaps[is_significant & is_doubled].max(initial=0))
    return min(MIN_EFFECT, largest_gap / 4 or MIN_EFFECT)


def _run_permutation_test(
    totals: Array, split: Array, measure: SplitMeasure, seed: int
) -> tuple[float, float, float]:
    """Return the p-value, effect size and noise of `split`, with Besag-Clifford early stopping."""
    [statistic], [effect] = measure(split[np.newaxis])
    rng = np.random.default_rng(seed)
    max_permutations = int(
        np.clip(MAX_PERMUTED_CELLS // len(totals), MIN_PERMUTATIONS, MAX_PERMUTATIONS)
    )
    method = "count" if totals.mean() < 10 else "marginals"  # the faster sampling method
    exceedance_positions: list[int] = []
    effects: list[float] = []
    while len(effects) < max_permutations and len(exceedance_positions) < EARLY_STOP_EXCEEDANCES:
        batch_size = min(PERMUTATION_BATCH_SIZE, max_permutations - len(effects))
        splits = rng.multivariate_hypergeometric(totals, split.sum(), batch_size, method)  # type: ignore
        statistics, batch_effects = measure(splits)
        # Ties count as extreme, within a tolerance for rounding error.
        is_extreme = statistics >= statistic * (1 - 1e-4)
        exceedance_positions.extend(len(effects) + 1 + np.flatnonzero(is_extreme))
        effects.extend(batch_effects)
    if len(exceedance_positions) >= EARLY_STOP_EXCEEDANCES:
        p_value = EARLY_STOP_EXCEEDANCES / exceedance_positions[EARLY_STOP_EXCEEDANCES - 1]
    else:
        p_value = (len(exceedance_positions) + 1) / (max_permutations + 1)
    return float(p_value), min(float(effect), 1.0), float(np.mean(effects))
