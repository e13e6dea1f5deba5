"""Precision, recall and macro F1, from each item's `label` and its predicted class."""

from collections import Counter
from collections.abc import Sequence
from typing import override

import numpy as np

from driftgauge.core.item import Item
from driftgauge.stats.bootstrap import Array
from driftgauge.stats.estimators.base import (
    NO_IMPUTATION,
    BootstrapEstimator,
    EstimatorResult,
    MeanEstimator,
    WorstCase,
)

PREDICTED_KEY = "predicted"  # in the scorer's evidence
NO_CLASS, ALL_OTHER_CLASSES = -1, -2

type ConfusionCell = tuple[int, int]  # (true class index, predicted class index)


def get_true_class(item: Item) -> str:
    """Return the case-folded label of `item`."""
    return (item.label or "").casefold()


def get_predicted_class(item: Item, scorer_name: str) -> str:
    """Return the case-folded class in the evidence of `scorer_name`, or "" if there is none."""
    predicted = item.evidence.get(scorer_name, {}).get(PREDICTED_KEY)
    return predicted.casefold() if isinstance(predicted, str) else ""


class RecallEstimator(MeanEstimator):
    """Accuracy over the items whose true class is `formula.label`."""

    @override
    def select_relevant_items(self, items: Sequence[Item], side: int = 0) -> list[Item]:
        label = self.formula.label.casefold()
        return [
            item for item in items if get_true_class(item) == label and item.has_metric(self.source)
        ]


class PrecisionEstimator(MeanEstimator):
    """Accuracy over the items whose predicted class is `formula.label`."""

    @override
    def estimate_metric(
        self,
        items: Sequence[Item],
        baseline_items: Sequence[Item] = (),
        worst_case: WorstCase = NO_IMPUTATION,
        relative_margin: float = 0,
    ) -> EstimatorResult | None:
        """Estimate precision, skipping for speed the items that no run assigned to the class."""
        label, source = self.formula.label.casefold(), self.source
        all_items = (*items, *baseline_items)
        ids = {item.id for item in all_items if get_predicted_class(item, source) == label}
        ids.update(worst_case.ids)
        items = [item for item in items if item.id in ids]
        baseline_items = [item for item in baseline_items if item.id in ids]
        return super().estimate_metric(items, baseline_items, worst_case, relative_margin)

    @override
    def get_value_and_weight(self, item: Item) -> tuple[float, float]:
        is_predicted = get_predicted_class(item, self.source) == self.formula.label.casefold()
        return item.scores[self.source], float(is_predicted)

    @override
    def impute_value_and_weight(
        self, item: Item, scale_limit: float, weight: float
    ) -> tuple[float, float]:
        has_label = get_true_class(item) == self.formula.label.casefold()
        # Only a true positive can raise precision, and only a false positive can lower it.
        return scale_limit, float(has_label == scale_limit)

    @override
    def compute_min_passing_margin(self, items: Sequence[Item], alpha: float, noise: float) -> None:
        return None


class MacroF1Statistic:
    """Macro F1, from each class's true positives, then its false negatives plus false positives."""

    def __init__(self, class_count: int, support: Counter[int]) -> None:
        self.class_count = class_count
        rarest_first = [index for index, _ in support.most_common()][::-1]
        extreme_rows: list[ConfusionCell] = []
        for actual in rarest_first:
            rarest_other = next((index for index in rarest_first if index != actual), NO_CLASS)
            extreme_rows += [(actual, actual), (actual, rarest_other)]
        self.extreme_rows: Sequence[ConfusionCell] = extreme_rows

    def compute_features(self, row: ConfusionCell) -> Array:
        actual, predicted = row
        sums = np.zeros((2, self.class_count))
        if predicted == ALL_OTHER_CLASSES:
            sums[1] = 1
        elif predicted == actual:
            sums[0, actual] = 1
        else:
            sums[1, [actual] if predicted == NO_CLASS else [actual, predicted]] = 1
        return sums.ravel()

    def compute_values(self, sums: Array) -> Array:
        doubled_correct, errors = 2 * sums[:, : self.class_count], sums[:, self.class_count :]
        occurs = doubled_correct + errors > 1e-9
        scores = np.where(occurs, doubled_correct / (doubled_correct + errors), 0)
        return np.asarray(scores.sum(axis=1) / occurs.sum(axis=1))


class MacroF1Estimator(BootstrapEstimator[ConfusionCell]):
    """The mean F1 of the classes that occur as a true or a predicted class."""

    @override
    def build_rows(self, items: Sequence[Item], worst_case: WorstCase) -> list[ConfusionCell]:
        index_by_label = {label.casefold(): n for n, label in enumerate(self.formula.labels)}

        def get_cell(item: Item) -> ConfusionCell:
            actual = index_by_label.get(get_true_class(item), NO_CLASS)
            if item.id in worst_case.ids:  # the worst wrong class is unknown, so count all
                return actual, actual if worst_case.side > 0 else ALL_OTHER_CLASSES
            return actual, index_by_label.get(get_predicted_class(item, self.source), NO_CLASS)

        return [*map(get_cell, items)]

    @override
    def build_statistic(self, *runs: Sequence[ConfusionCell]) -> MacroF1Statistic | None:
        support = Counter(actual for rows in runs for actual, _ in rows)
        return None if NO_CLASS in support else MacroF1Statistic(len(self.formula.labels), support)
