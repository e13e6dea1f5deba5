"""Compare a run's new and changed cases with the baseline's changed and removed ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftgauge.core.item import Item
from driftgauge.core.score import Interval
from driftgauge.stats.bounds import IntervalBounds
from driftgauge.stats.estimators.base import NO_IMPUTATION, Estimator, WorstCase
from driftgauge.stats.intervals import TAIL_ALPHA


@dataclass(frozen=True)
class UnpairedRegression:
    """A metric's value on two independent sets of items.

    Attributes:
        baseline: The value on the baseline's items that have no pair.
        current: The value on the run's items that have no pair.
        direction: +1 if a higher value is worse, and -1 if a lower value is.
    """

    baseline: Interval
    current: Interval
    direction: int

    @property
    def size(self) -> float:
        """How much worse `current` is than `baseline`. It is negative if it is better."""
        return self.direction * ((self.current.value or 0) - (self.baseline.value or 0))

    def is_significant(self, alpha: float = TAIL_ALPHA) -> bool:
        """Return whether the lower bound of `size`, at error rate `alpha`, is above zero."""
        difference = IntervalBounds.from_difference(self.baseline, self.current)
        return self.direction * (difference.compute_bound(-self.direction, alpha) or 0) > 0

    def format_description(self, alpha: float = TAIL_ALPHA) -> str:
        """Return the text that follows the metric's name in a reason, without a final period."""
        baseline, current = self.baseline, self.current
        degree = "significantly worse" if self.is_significant(alpha) else "worse"
        return (
            f"is {current.value:.3g} on the new or changed items (n = {current.n:,}), which is "
            f"{degree} than {baseline.value:.3g} on the baseline's changed or removed items "
            f"(n = {baseline.n:,}). If the cases are meant to be harder, save a new baseline"
        )


def estimate_unpaired_regression(
    estimator: Estimator, baseline_items: Sequence[Item], items: Sequence[Item]
) -> UnpairedRegression | None:
    """Return the regression from `baseline_items` to `items`, or None if either has no value.

    Each of `items` that the subject lost gets the worst score, if the metric has one.
    """
    direction, name = estimator.metric.worse_direction, estimator.source
    lost_ids = {
        item.id
        for item in items
        if item.is_subject_failure(name) or estimator.get_invalid_output_reason(item)
    }
    baseline = _estimate_interval(estimator, baseline_items, NO_IMPUTATION)
    current = _estimate_interval(estimator, items, WorstCase(lost_ids, direction))
    if current.value is None:
        current = _estimate_interval(estimator, items, NO_IMPUTATION)
    if baseline.value is None or current.value is None:
        return None
    return UnpairedRegression(baseline, current, direction)


def _estimate_interval(
    estimator: Estimator, items: Sequence[Item], worst_case: WorstCase
) -> Interval:
    usable_items = [
        item for item in items if estimator.source in item.scores or item.id in worst_case.ids
    ]
    if not (result := estimator.estimate_metric(usable_items, (), worst_case)):
        return Interval(value=None)
    low, high = (result.estimate.compute_bound(side, TAIL_ALPHA) for side in (-1, +1))
    return Interval(value=result.value, low=low, high=high, n=result.n)
