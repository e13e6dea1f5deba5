"""Decide the `metric`, `error` and signal guards, which share one false alarm rate."""

from collections.abc import Iterator

from driftgauge.core.report import GuardVerdict
from driftgauge.gates.guards.context import GuardContext
from driftgauge.gates.guards.errors import build_error_tests
from driftgauge.gates.guards.metrics import (
    build_metric_tests,
    check_interval_metrics,
    list_interval_metrics,
)
from driftgauge.gates.guards.paired_test import (
    FALSE_ALARM_RATE,
    PairedTest,
    compute_significance_level,
)
from driftgauge.gates.guards.signals import SignalComparison

MAX_SUSPECT_P_VALUE = 0.035  # five changes for the worse, and none for the better


def check_paired_guards(context: GuardContext) -> Iterator[GuardVerdict]:
    """Yield a failure for each significant test, and an inconclusive finding for each suspect."""
    score_tests = [*build_error_tests(context), *build_metric_tests(context)]
    interval_metrics = list_interval_metrics(context)
    signals = SignalComparison(context)
    # Improvements can only raise a p-value, so a healthy run needs no search for them.
    screening_tests = [*score_tests, *signals.build_tests(with_improvements=False)]
    if not interval_metrics and all(test.p_value > MAX_SUSPECT_P_VALUE for test in screening_tests):
        return
    tests = [*signals.build_tests(with_improvements=True), *score_tests]
    level = compute_significance_level(tests, len(interval_metrics))
    yield from check_interval_metrics(context, interval_metrics, level)
    for test in tests:
        if test.p_value <= MAX_SUSPECT_P_VALUE * level / FALSE_ALARM_RATE:
            yield _build_finding(test, is_significant=test.p_value <= level)


def _build_finding(test: PairedTest, is_significant: bool) -> GuardVerdict:
    item_ids = test.worse_item_ids
    counts = f"{len(item_ids):,} got worse and {len(test.changes) - len(item_ids):,} better"
    conclusion = "more than noise explains" if is_significant else "which may be noise"
    return GuardVerdict(
        guard=test.guard,
        verdict="fail" if is_significant else "inconclusive",
        reason=f"{test.describe_change()}: {counts}, {conclusion}.",
        metric=test.metric,
        item_ids=item_ids,
    )
