"""Estimators, which compute a metric from a report's items as a mean or by its `formula`.

Reports and gates use the same `Estimator`, so every metric has an interval, a paired comparison and
a worst case, also in a saved report.
"""

from collections.abc import Mapping

from driftgauge.core.score import Metric
from driftgauge.stats.estimators.agreement import (
    KappaEstimator,
    PearsonEstimator,
    SpearmanEstimator,
)
from driftgauge.stats.estimators.base import Estimator, MeanEstimator
from driftgauge.stats.estimators.classification import (
    MacroF1Estimator,
    PrecisionEstimator,
    RecallEstimator,
)
from driftgauge.stats.estimators.excess import ExcessLossEstimator
from driftgauge.stats.estimators.percentile import P95Estimator

ESTIMATORS: Mapping[str, type[Estimator]] = {
    "mean": MeanEstimator,
    "p95": P95Estimator,
    "macro_f1": MacroF1Estimator,
    "precision": PrecisionEstimator,
    "recall": RecallEstimator,
    "pearson": PearsonEstimator,
    "spearman": SpearmanEstimator,
    "kappa": KappaEstimator,
    "excess": ExcessLossEstimator,
}


def create_estimator(name: str, metrics: Mapping[str, Metric]) -> Estimator:
    """Return the estimator of the metric `name`, which must be in `metrics`."""
    formula = metrics[name].formula
    return (ESTIMATORS[formula.kind] if formula else MeanEstimator)(name, metrics)
