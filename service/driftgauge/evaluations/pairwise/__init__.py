"""The `pairwise` kind: a judge compares two outputs for each input."""

from driftgauge.evaluations.kind import EvaluationKind, ReportPolicy
from driftgauge.evaluations.pairwise.evaluation import Pairwise
from driftgauge.evaluations.pairwise.presenter import PairwisePresenter

JUDGE_METRICS = frozenset(
    {"position_consistency", "first_win_rate", "longer_win_rate", "human_agreement"}
)
KIND = EvaluationKind(Pairwise, ReportPolicy(PairwisePresenter, unguarded_metrics=JUDGE_METRICS))
