"""The `trivia` kind: accuracy on multiple-choice questions."""

from driftgauge.evaluations.kind import EvaluationKind, ReportPolicy
from driftgauge.evaluations.trivia.evaluation import Trivia
from driftgauge.evaluations.trivia.presenter import TriviaPresenter

KIND = EvaluationKind(
    Trivia, ReportPolicy(TriviaPresenter, is_rankable=True, case_parts=frozenset({"questions"}))
)
