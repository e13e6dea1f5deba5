"""Guards: comparisons with the baseline that run without a rule."""

from collections.abc import Callable, Iterable, Sequence

from driftgauge.core.report import GuardVerdict
from driftgauge.gates.guards.completeness import check_completeness
from driftgauge.gates.guards.context import GuardContext
from driftgauge.gates.guards.new_tools import check_new_tools
from driftgauge.gates.guards.paired_guards import check_paired_guards
from driftgauge.gates.guards.slices import check_slices
from driftgauge.gates.guards.unpaired_regressions import check_unpaired_cases_and_judge_failures

type GuardCheck = Callable[[GuardContext], Iterable[GuardVerdict]]

# In the order in which their findings are reported.
GUARD_CHECKS: Sequence[GuardCheck] = (
    check_slices,
    check_new_tools,
    check_paired_guards,
    check_unpaired_cases_and_judge_failures,
    check_completeness,
)


def evaluate_guards(context: GuardContext) -> list[GuardVerdict]:
    """Return the findings of every guard that is enabled in `context`, failures first."""
    findings = (finding for check in GUARD_CHECKS for finding in check(context))
    return sorted(findings, key=lambda finding: finding.verdict != "fail")
