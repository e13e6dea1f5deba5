"""Sign tests of paired changes, and the significance level that a family of them shares."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from driftgauge.core.item import Item
from driftgauge.core.report import GuardName
from driftgauge.stats.intervals import Sample
from driftgauge.stats.significance import SCORE_TOLERANCE, compute_sign_test_p_value

FALSE_ALARM_RATE = 0.01  # of all paired tests together


@dataclass(frozen=True)
class PairedTest:
    """A one-sided test that a run is worse than its baseline in one respect.

    For an unchanged release the two runs are exchangeable, so the total change of each unit is as
    likely to be positive as negative.

    Attributes:
        guard: The guard that the test belongs to.
        changes: Each item that changed, with the size of its change. Positive is worse.
        describe_change: Returns the start of the sentence that reports a finding.
        metric: The metric that is tested, if any.
        unattributed_improvements: The number of further units that may have improved by 1.
    """

    guard: GuardName
    changes: Sequence[tuple[Item, float]]
    describe_change: Callable[[], str]
    metric: str | None = None
    unattributed_improvements: int = 0

    @cached_property
    def p_value(self) -> float:
        return _compute_p_value(self._unit_changes)

    @cached_property
    def min_p_value(self) -> float:
        """The p-value if every change were for the worse."""
        return _compute_p_value([*map(abs, self._unit_changes)])

    @property
    def worse_item_ids(self) -> list[str]:
        """The ids of the items that got worse, largest change first."""
        changes = sorted(self.changes, key=lambda entry: entry[1], reverse=True)
        return [item.id for item, change in changes if change > 0]

    @cached_property
    def _unit_changes(self) -> list[float]:
        totals: dict[str, float] = defaultdict(float)
        for item, change in self.changes:
            totals[item.unit] += change
        changes = [total for total in totals.values() if abs(total) > SCORE_TOLERANCE]
        return changes + [-1.0] * self.unattributed_improvements


def _compute_p_value(unit_changes: Sequence[float]) -> float:
    sample = Sample.from_values(unit_changes)
    if sample is None:
        return 1.0
    return compute_sign_test_p_value(sample, +1)


def compute_significance_level(tests: Sequence[PairedTest], extra_test_count: int = 0) -> float:
    """Return the level at which `tests` together keep `FALSE_ALARM_RATE`, by Tarone's method.

    It is Bonferroni's correction, but a test with too few changes to reach the level is not
    counted. `extra_test_count` other tests share the rate, and always count.
    """
    min_p_values = [test.min_p_value for test in tests]
    return next(
        FALSE_ALARM_RATE / divisor
        for divisor in count(1)
        if extra_test_count + sum(p <= FALSE_ALARM_RATE / divisor for p in min_p_values) <= divisor
    )
