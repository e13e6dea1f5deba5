"""Ranking of reports with the same test signature: by gate verdict, then quality, then usage."""

from collections.abc import Mapping

from driftgauge.core.report import Report
from driftgauge.core.score import COST, SECONDS
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.experiment.paired_comparison import PairedComparison, compute_pair_alpha
from driftgauge.evaluations.experiment.ranking import (
    MAX_COMPARED_METRICS,
    Candidate,
    Ranking,
    get_usage_value,
    rank_candidates,
    select_contenders,
)
from driftgauge.evaluations.experiment.request import MAX_CANDIDATES
from driftgauge.evaluations.registry import create_presenter, get_report_policy_or_default
from driftgauge.scorers.text_checks import SPLITTERS_BY_UNIT
from driftgauge.serialization.schema import format_name_suggestion
from driftgauge.stats.estimators import create_estimator
from driftgauge.stats.estimators.base import Estimator


def build_rankings(reports: Mapping[str, Report], metric: str | None = None) -> list[Ranking]:
    """Return a ranking for each test that two or more of `reports` share.

    Args:
        reports: Finished reports, by name.
        metric: The metric to rank by. A test without it is ranked by its quality metrics.

    Raises:
        InvalidRequest: A report is unfinished, or no shared test has `metric`.
    """
    reports_by_test: dict[tuple[str, str], dict[str, Report]] = {}
    for name, report in reports.items():
        if report.status is None:
            raise InvalidRequest(f"reports.{name}", "That run did not finish. Resume it first.")
        if get_report_policy_or_default(report.kind).is_rankable:
            reports_by_test.setdefault((report.kind, report.signature), {})[name] = report
    rankings, known_metrics = [], set[str]()
    for group in reports_by_test.values():
        if not 1 < len(group) <= MAX_CANDIDATES:
            continue
        estimators = _create_comparable_estimators(group)
        known_metrics |= estimators.keys()
        quality_estimators = [
            estimators[name]
            for name in _list_quality_metrics(next(iter(group.values())))
            if name in estimators
        ]
        named_estimator = estimators.get(metric or "")
        if named_estimator or quality_estimators:
            rankings.append(
                _build_ranking(group, named_estimator, quality_estimators[:MAX_COMPARED_METRICS])
            )
    if metric and metric not in known_metrics:
        remedy = (
            format_name_suggestion(metric, known_metrics)
            if known_metrics
            else "Send two or more reports of one test."
        )
        raise InvalidRequest("metric", f"No reports can be ranked by '{metric}'. {remedy}")
    return rankings


def _create_comparable_estimators(reports: Mapping[str, Report]) -> dict[str, Estimator]:
    """Return estimators for the subject's metrics that all `reports` scored identically."""
    first, *others = reports.values()
    metrics = first.metric_definitions
    shared_metrics = (name for name in metrics if all(name in other.metrics for other in others))
    changed_metrics = {
        name for other in others for name in first.get_possibly_changed_python_metrics(other)
    }
    estimators = {
        name: create_estimator(name, metrics)
        for name in shared_metrics
        if name not in changed_metrics
    }
    return {
        name: estimator for name, estimator in estimators.items() if not estimator.measures_scorer
    }


def _list_quality_metrics(report: Report) -> list[str]:
    """Return the per-item metrics that measure the quality of `report`, in order of priority.

    Gated metrics come first, then the kind's `ranking_metric`, and checks of length last. Usage
    metrics, neutral metrics and the controls of an excess are omitted.
    """
    presenter = create_presenter(report)
    status = presenter.item_status
    gated_metrics = [presenter.get_source_metric(name) for name in status.gated_metrics]
    formulas = filter(None, (estimate.formula for estimate in report.metrics.values()))
    controls = {formula.control for formula in formulas} - {*gated_metrics}
    eligible_metrics = {*status.quality_metrics} - {*presenter.neutral_metrics} - controls
    kind_metric = get_report_policy_or_default(report.kind).ranking_metric
    names = dict.fromkeys([*gated_metrics, kind_metric, *status.quality_metrics])
    length_metrics = {
        name
        for item in report.items
        for name, evidence in item.evidence.items()
        if len(evidence) == 1 and evidence.keys() <= SPLITTERS_BY_UNIT.keys()
    }
    return sorted(filter(eligible_metrics.__contains__, names), key=length_metrics.__contains__)


def _build_ranking(
    reports: Mapping[str, Report],
    named_estimator: Estimator | None,
    quality_estimators: list[Estimator],
) -> Ranking:
    """Rank by `named_estimator`, or else by the first quality metric that separates the reports."""
    stop_reasons = {report.stopped.reason for report in reports.values() if report.stopped}
    items_by_name = {name: report.items for name, report in reports.items()}
    quality_comparisons = [
        PairedComparison(estimator, items_by_name, stop_reasons) for estimator in quality_estimators
    ]
    comparisons = (
        [PairedComparison(named_estimator, items_by_name, stop_reasons)]
        if named_estimator
        else quality_comparisons
    )
    candidates = sorted(
        (_build_candidate(name, report) for name, report in reports.items()),
        key=lambda candidate: (
            get_usage_value(candidate, COST),
            get_usage_value(candidate, SECONDS),
            candidate.name,
        ),
    )
    contenders = select_contenders(candidates)

    def compute_alpha(candidate_count: int) -> float:
        return compute_pair_alpha(candidate_count) / len(comparisons)

    for comparison in comparisons:
        if alpha_by_loser := comparison.find_significantly_worse(contenders, compute_alpha):
            break
    else:
        comparison = comparisons[0]
    return rank_candidates(
        comparison,
        candidates,
        alpha_by_loser,
        compute_alpha(len(contenders) - len(alpha_by_loser)),
        quality_comparisons,
        is_metric_decisive=named_estimator is not None,
    )


def _build_candidate(name: str, report: Report) -> Candidate:
    return Candidate(
        name=name,
        model=report.subject.model,
        version=report.subject.version,
        template=report.subject.template,
        metrics=report.metrics,
        verdict=report.gate.verdict if report.gate else None,
    )
