"""The `robustness` kind: the effect of small input changes on a prompt's output."""

from driftgauge.evaluations.kind import EvaluationKind, ReportPolicy
from driftgauge.evaluations.robustness.evaluation import Robustness
from driftgauge.evaluations.robustness.presenter import RobustnessPresenter

KIND = EvaluationKind(
    Robustness,
    ReportPolicy(
        RobustnessPresenter,
        is_rankable=True,
        ranking_metric="accuracy_after",
        case_parts=frozenset({"cases", "variants", "repeats"}),
        unguarded_metrics=frozenset(RobustnessPresenter.neutral_metrics),
    ),
)
