"""The `iec` and `iec-capacity` kinds: how many replacement rules a model can apply to a text."""

from driftgauge.evaluations.iec.capacity import IecCapacity
from driftgauge.evaluations.iec.evaluation import Iec
from driftgauge.evaluations.iec.presenter import CapacityPresenter, IecPresenter
from driftgauge.evaluations.kind import EvaluationKind, ReportPolicy

KIND = EvaluationKind(
    Iec, ReportPolicy(IecPresenter, is_rankable=True, case_parts=frozenset({"points", "records"}))
)
CAPACITY_KIND = EvaluationKind(IecCapacity, ReportPolicy(CapacityPresenter))
