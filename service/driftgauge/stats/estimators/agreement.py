"""Estimators of the agreement between a score and human ratings, for gates and comparisons.

They resample the same statistics as `stats.agreement` does for reports, so the bounds are equal at
equal error rates. They add paired changes and worst cases.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import override

from driftgauge.core.item import Item
from driftgauge.core.score import Formula
from driftgauge.stats.agreement import should_cluster_by_group
from driftgauge.stats.agreement_statistics import (
    KappaStatistic,
    PearsonStatistic,
    RatedScore,
    build_kappa_statistic,
    build_pearson_statistic,
    rank_rows,
    relabel_units_by_content,
)
from driftgauge.stats.estimators.base import BootstrapEstimator, WorstCase


def get_human_rating(item: Item, formula: Formula) -> float | None:
    """Return the human rating of `item` for the metric `formula.of`, or None."""
    if isinstance(item.human, Mapping):
        rating: object = item.human.get(formula.of)
    else:
        rating = None if formula.named_only else item.human
    return rating if isinstance(rating, int | float) else None


def cluster_items_by_group(items: Sequence[Item]) -> list[Item]:
    """Return `items` with each one's group as its unit, if there are enough groups."""
    if not should_cluster_by_group(item.group for item in items):
        return [*items]
    return [replace(item, unit=item.group or item.unit) for item in items]


class AgreementEstimator(BootstrapEstimator[RatedScore]):
    """A statistic of the items that have a human rating."""

    measures_scorer = True

    @override
    def select_relevant_items(self, items: Sequence[Item], side: int = 0) -> list[Item]:
        candidates = super().select_relevant_items(cluster_items_by_group(items))
        return [item for item in candidates if get_human_rating(item, self.formula) is not None]

    @override
    def get_unit_labels(self, items: Sequence[Item], rows: Sequence[RatedScore]) -> list[str]:
        return relabel_units_by_content([item.unit for item in items], rows)

    @override
    def build_rows(self, items: Sequence[Item], worst_case: WorstCase) -> list[RatedScore]:
        ratings = [get_human_rating(item, self.formula) or 0.0 for item in items]
        mean_rating = fmean(ratings)
        observed = [item.scores[self.source] for item in self.filter_scored(items)] or [0]
        low, high = self.source_metric.scale or (min(observed), max(observed))

        def get_score(item: Item, rating: float) -> float:
            if item.id not in worst_case.ids:
                return item.scores[self.source]
            # A high score raises the agreement if the rating is above average, and vice versa.
            return high if worst_case.side * (rating - mean_rating) > 0 else low

        pairs = zip(items, ratings, strict=True)
        return [(get_score(item, rating), rating) for item, rating in pairs]


class PearsonEstimator(AgreementEstimator):
    @override
    def build_statistic(self, *runs: Sequence[RatedScore]) -> PearsonStatistic | None:
        return build_pearson_statistic([row for rows in runs for row in rows])


class SpearmanEstimator(PearsonEstimator):
    @override
    def build_rows(self, items: Sequence[Item], worst_case: WorstCase) -> list[RatedScore]:
        return rank_rows(super().build_rows(items, worst_case))


class KappaEstimator(AgreementEstimator):
    @override
    def build_statistic(self, *runs: Sequence[RatedScore]) -> KappaStatistic | None:
        return build_kappa_statistic([row for rows in runs for row in rows])
