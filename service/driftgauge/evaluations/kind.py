"""The descriptor through which the service learns about a kind of evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from driftgauge.core.item import Item
from driftgauge.core.report import Report
from driftgauge.evaluations.base import Evaluation
from driftgauge.presentation.presenter import AnyPresenter, Presenter


@dataclass(frozen=True)
class ReportPolicy:
    """How the gate, the rankings and the renderers treat the reports of one kind.

    The defaults also apply to a saved report whose kind is not registered.

    Attributes:
        create_presenter: Returns the presenter that renders a report.
        is_rankable: Whether reports with one signature can be ranked against each other. Each
            must have a single subject, and every subject must get the same inputs.
        ranking_metric: The quality metric that a ranking prefers, if the reports have it.
        allows_abstention: Whether a metric that does not apply to an output means that the
            subject abstained, which is a safe answer.
        case_parts: The keys of `Evaluation.describe_test` that hold the cases. If they differ
            from a baseline's, the unchanged cases are still paired.
        unguarded_metrics: The metrics that describe the test or the judge and not the subject,
            so that no guard compares them.
        select_gated_report: Returns the part of a report that a gate applies to.
        align_baseline: Returns a baseline whose item ids match those of the given items.
        get_ungateable_reason: Returns why no verdict may rest on a report, with the remedy, or
            None if one may.
    """

    create_presenter: Callable[[Report], AnyPresenter] = Presenter
    _: KW_ONLY
    is_rankable: bool = False
    ranking_metric: str = ""
    allows_abstention: bool = False
    case_parts: frozenset[str] = frozenset({"cases"})
    unguarded_metrics: frozenset[str] = frozenset()
    select_gated_report: Callable[[Report], Report] = lambda report: report
    align_baseline: Callable[[Report, Sequence[Item]], Report] = lambda baseline, items: baseline
    get_ungateable_reason: Callable[[Report], str | None] = lambda report: None


@dataclass(frozen=True)
class EvaluationKind:
    """One kind of evaluation: the class that runs a request, and the policy for its reports."""

    evaluation_type: type[Evaluation[Any, Any]]
    report_policy: ReportPolicy = ReportPolicy()

    @property
    def name(self) -> str:
        """The last segment of the kind's route, and the `kind` of its reports."""
        return self.evaluation_type.kind
