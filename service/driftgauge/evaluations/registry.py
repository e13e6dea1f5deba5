"""The kinds of evaluation. Each is served at /v1/evaluations/<name>."""

from driftgauge.core.item import Item
from driftgauge.core.report import Report
from driftgauge.evaluations import cases, experiment, iec, pairwise, robustness, trivia
from driftgauge.evaluations.kind import EvaluationKind, ReportPolicy
from driftgauge.presentation.presenter import AnyPresenter

EVALUATION_KINDS: dict[str, EvaluationKind] = {}

_DEFAULT_REPORT_POLICY = ReportPolicy()


def register_kind(kind: EvaluationKind) -> None:
    """Register `kind`. Call this before importing the server, which then builds its routes.

    Raises:
        ValueError: A kind with the same name is already registered.
    """
    if kind.name in EVALUATION_KINDS:
        raise ValueError(f"An evaluation kind named '{kind.name}' is already registered.")
    EVALUATION_KINDS[kind.name] = kind


def get_report_policy_or_default(kind_name: str) -> ReportPolicy:
    """Return the report policy of `kind_name`, or the default one if it is not registered."""
    kind = EVALUATION_KINDS.get(kind_name)
    return kind.report_policy if kind else _DEFAULT_REPORT_POLICY


def get_item_type(kind_name: str) -> type[Item]:
    """Return the item class of `kind_name`, or `Item` if it is not registered."""
    kind = EVALUATION_KINDS.get(kind_name)
    return kind.evaluation_type.item_type if kind else Item


def create_presenter(report: Report) -> AnyPresenter:
    """Return the presenter that the kind of `report` specifies."""
    return get_report_policy_or_default(report.kind).create_presenter(report)


register_kind(trivia.KIND)
register_kind(iec.KIND)
register_kind(iec.CAPACITY_KIND)
register_kind(robustness.KIND)
register_kind(cases.KIND)
register_kind(pairwise.KIND)
register_kind(experiment.KIND)
