"""The `slice` guard: a slice of the cases is worse by more than its metric's margin."""

from collections.abc import Iterator

from driftgauge.core.report import GuardVerdict, Report
from driftgauge.gates.guards.context import GuardContext
from driftgauge.gates.slices_discovery import Slice, list_declared_slices
from driftgauge.gates.trials import get_case_id

MIN_TESTABLE_CASES = 8  # with fewer, even a slice that broke entirely may not be significant
MAX_NAMED_SLICES = 3


def check_slices(context: GuardContext) -> Iterator[GuardVerdict]:
    """Yield the slices that regressed, and those that an early stop left too small to test."""
    if not context.is_enabled("slice"):
        return
    yield from context.slices.evaluate_guard()
    if context.report.status == "stopped_early":
        yield from _check_slice_coverage(context.match.report, context.report)


def _check_slice_coverage(baseline: Report, report: Report) -> Iterator[GuardVerdict]:
    """Yield one finding for the slices of `baseline` of which `report` has too few cases."""
    run_case_ids = {*map(get_case_id, report.items)}
    rows: list[tuple[int, int, Slice]] = []
    for slice_ in list_declared_slices(baseline):
        case_ids = {get_case_id(baseline.items[index]) for index in slice_.members}
        run_count = len(case_ids & run_case_ids)
        if run_count < min(len(case_ids), MIN_TESTABLE_CASES):
            rows.append((run_count, len(case_ids), slice_))
    if not rows:
        return
    rows.sort(key=lambda row: (row[0], -row[1]))
    coverage = [
        f"{run_count} of {case_count:,} cases {slice_.description}"
        for run_count, case_count, slice_ in rows[:MAX_NAMED_SLICES]
    ]
    if len(rows) > MAX_NAMED_SLICES:
        coverage.append(f"and {len(rows) - MAX_NAMED_SLICES:,} more")
    reason = (
        f"The run stopped early, with too few cases to test some slices: {', '.join(coverage)}."
    )
    yield GuardVerdict(guard="slice", verdict="inconclusive", reason=reason, slice=rows[0][2].name)
