"""The `experiment` kind: several models and templates, ranked on the same cases."""

from driftgauge.evaluations.experiment.evaluation import Experiment
from driftgauge.evaluations.experiment.presenter import RankingPresenter
from driftgauge.evaluations.experiment.winner import (
    copy_baseline_winner_per_candidate,
    get_selection_bias_reason,
    restrict_report_to_winner,
)
from driftgauge.evaluations.kind import EvaluationKind, ReportPolicy

KIND = EvaluationKind(
    Experiment,
    ReportPolicy(
        RankingPresenter.from_experiment,
        allows_abstention=True,
        select_gated_report=restrict_report_to_winner,
        get_ungateable_reason=get_selection_bias_reason,
        align_baseline=copy_baseline_winner_per_candidate,
    ),
)
