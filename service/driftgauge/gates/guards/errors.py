"""The `error` guard: an application fails more often at the first attempt."""

from collections.abc import Iterator

from driftgauge.core.item import NOT_RUN, Item
from driftgauge.core.report import Report
from driftgauge.core.score import ERROR_RATE
from driftgauge.gates.guards.context import GuardContext
from driftgauge.gates.guards.paired_test import PairedTest


def build_error_tests(context: GuardContext) -> Iterator[PairedTest]:
    """Yield the test of `error_rate`, if the run measured it and no rule limits it."""
    is_measured = ERROR_RATE in context.metrics.keys() - context.report.metric_signatures.keys()
    if not (is_measured and context.is_enabled("error")):
        return
    baseline = context.match.report
    has_baseline_rate = ERROR_RATE in baseline.metrics
    changes = []
    pair_count = error_count = 0
    for baseline_item, item in context.select_pairs_without_rule(ERROR_RATE, context.pairs):
        if has_baseline_rate:
            before = baseline_item.scores.get(ERROR_RATE)
        else:
            before = _infer_error_score(baseline_item)
        if before is None or (after := item.scores.get(ERROR_RATE)) is None:
            continue
        pair_count += 1
        error_count += after > 0
        if after != before:
            changes.append((item, after - before))
    yield PairedTest(
        "error",
        changes,
        lambda: f"The first attempt failed on {error_count:,} of {pair_count:,} items",
        ERROR_RATE,
        unattributed_improvements=(
            0 if has_baseline_rate else min(_estimate_retry_count(baseline), pair_count)
        ),
    )


def _infer_error_score(item: Item) -> float | None:
    """Return 0 if an `item` without `error_rate` has an output, 1 if its call failed, or None."""
    if item.display_output is not None:
        return 0
    return None if {NOT_RUN, "budget"} & {*item.unscored.values()} else 1


def _estimate_retry_count(report: Report) -> int:
    """Return the calls of a `report` without `error_rate` that its items do not account for.

    Each may have been a retry, which keeps an application that was already unreliable from failing.
    """
    expected_count = sum(
        1
        + sum(message.role == "user" for message in item.output_messages)
        + len(item.judged.keys() - item.reused)
        for item in report.items
    )
    return max((report.usage.calls if report.usage else 0) - expected_count, 0)
