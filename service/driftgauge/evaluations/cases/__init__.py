"""The `cases` kind: scorers applied to the outputs for the caller's cases."""

from driftgauge.evaluations.cases.evaluation import Cases
from driftgauge.evaluations.cases.presenter import CasesPresenter
from driftgauge.evaluations.kind import EvaluationKind, ReportPolicy

KIND = EvaluationKind(Cases, ReportPolicy(CasesPresenter, is_rankable=True, allows_abstention=True))
