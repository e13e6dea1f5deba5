"""The agreement statistics that the bootstrap resamples, for both reports and gates."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from driftgauge.stats.bootstrap import Array

MAX_KAPPA_CATEGORIES = 101  # distinct ratings

type RatedScore = tuple[float, float]  # (score, human rating)


def compute_kappa[T: (float, Array)](observed: T, chance: T) -> T:
    """Return Cohen's kappa from the `observed` agreement and that expected by `chance`."""
    return (observed - chance) / (1 - chance)


class PearsonStatistic:
    """Pearson's correlation, from sums of the first and second moments."""

    def __init__(self, rows: Sequence[RatedScore]) -> None:
        lows, highs = np.min(rows, axis=0), np.max(rows, axis=0)
        self.lows, self.spans = lows.tolist(), np.where(highs > lows, highs - lows, 1).tolist()
        self.extreme_rows: Sequence[RatedScore] = [
            (x, y) for x in (lows[0], highs[0]) for y in (lows[1], highs[1])
        ]

    def compute_features(self, row: RatedScore) -> Array:
        x, y = ((row[i] - self.lows[i]) / self.spans[i] for i in (0, 1))
        return np.array([1, x, y, x * x, y * y, x * y])

    def compute_values(self, sums: Array) -> Array:
        _, x, y, xx, yy, xy = (sums / sums[:, :1]).T
        variances = np.array([xx - x * x, yy - y * y])
        variances[variances < 1e-12] = np.nan
        return np.asarray(((xy - x * y) / np.sqrt(variances.prod(axis=0))).clip(-1, 1))


class KappaStatistic:
    """Cohen's kappa, from each rater's count of each rating and the count of matches."""

    def __init__(self, ratings: Sequence[float]) -> None:
        self.index_by_rating = {rating: index for index, rating in enumerate(ratings)}
        self.extreme_rows: Sequence[RatedScore] = [
            (x, y) for x in ratings for y in (x, ratings[0], ratings[-1])
        ]

    def compute_features(self, row: RatedScore) -> Array:
        score, human = row
        category_count = len(self.index_by_rating)
        features = np.zeros(2 * category_count + 1)
        features[self.index_by_rating[score]] = 1
        features[category_count + self.index_by_rating[human]] = 1
        features[-1] = score == human
        return features

    def compute_values(self, sums: Array) -> Array:
        score_counts, human_counts = np.split(sums[:, :-1], 2, axis=1)
        total = score_counts.sum(axis=1)
        chance = (score_counts * human_counts).sum(axis=1) / total**2
        return np.asarray(compute_kappa(sums[:, -1] / total, chance))


def build_pearson_statistic(rows: Sequence[RatedScore]) -> PearsonStatistic | None:
    """Return Pearson's correlation for the range of `rows`, or None if there are none."""
    return PearsonStatistic(rows) if rows else None


def build_kappa_statistic(rows: Sequence[RatedScore]) -> KappaStatistic | None:
    """Return kappa for the ratings in `rows`; None unless they are a few distinct integers."""
    ratings = sorted({rating for row in rows for rating in row})
    is_categorical = len(ratings) <= MAX_KAPPA_CATEGORIES and not any(r % 1 for r in ratings)
    return KappaStatistic(ratings) if ratings and is_categorical else None


def rank_rows(rows: Sequence[RatedScore]) -> list[RatedScore]:
    """Return `rows` with each value replaced by its rank in its column, for Spearman's rho."""
    from scipy.stats import rankdata

    return [(x, y) for x, y in rankdata(rows, axis=0).tolist()] if rows else []


def relabel_units_by_content(units: Sequence[Hashable], rows: Sequence[RatedScore]) -> list[str]:
    """Return a new label for each of `units`, which depends only on the unit's `rows`.

    The bootstrap assigns its seeded weights by label. The same ratings thus get the same bounds,
    whatever their ids and order.
    """
    rows_by_unit = defaultdict(list)
    for unit, row in zip(units, rows, strict=True):
        rows_by_unit[unit].append(row)
    ordered_units = sorted(rows_by_unit, key=lambda unit: sorted(rows_by_unit[unit]))
    label_by_unit = {unit: str(index) for index, unit in enumerate(ordered_units)}
    return [label_by_unit[unit] for unit in units]
