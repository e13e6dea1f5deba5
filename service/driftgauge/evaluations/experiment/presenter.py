"""Presentation of ranked candidates: an experiment, or several reports of the same test."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Self, override

from driftgauge.core.item import Item
from driftgauge.core.report import Report, Subject
from driftgauge.core.score import COST, SECONDS, Interval, Scale
from driftgauge.evaluations.cases.presenter import CasesPresenter
from driftgauge.evaluations.experiment.paired_comparison import get_trial_id
from driftgauge.evaluations.experiment.ranking import Candidate, ExperimentSections, Ranking
from driftgauge.evaluations.experiment.winner import CONFIRMATION
from driftgauge.presentation.blocks import (
    INTERVAL_LABEL,
    Cell,
    ConfusionTable,
    EstimateCell,
    Table,
    Term,
    build_table_if_nonempty,
    compute_symmetric_scale,
    format_compact_number,
)
from driftgauge.presentation.charts import (
    Chart,
    ChartSeries,
    build_estimate_marks,
    build_linear_axis,
    label_marks,
)
from driftgauge.presentation.passages import Passage
from driftgauge.presentation.presenter import AnyPresenter, Presenter, Selection
from driftgauge.serialization.records import load_record
from driftgauge_client.formatting import format_count, format_p_value

# Usage metrics to plot quality against: (name in the title, axis label, multiplier).
TRADEOFF_AXES = {
    COST: ("cost", "US dollars for 1,000 cases", 1000),
    SECONDS: ("time", "Seconds for each case", 1),
}


class CandidatePresenter(CasesPresenter):
    """Presents one candidate of an experiment as a separate report."""

    @override
    def get_row_id(self, item: Item) -> str:
        return get_trial_id(item)

    @override
    def get_facets(self, item: Item) -> dict[str, str]:
        return {"group": item.group} if item.group else {}


class RankingPresenter(Presenter[Item]):
    """Presents a ranking. `report` holds the winner's items that the gate covers."""

    always_shows_first_finding = True
    facet_descriptions = {"group": "For the first candidate."}

    def __init__(
        self, report: Report, ranking: Ranking, presenters: Mapping[str, AnyPresenter]
    ) -> None:
        super().__init__(report)
        self.ranking = ranking
        self.presenters = {
            candidate.name: presenters[candidate.name] for candidate in ranking.candidates
        }
        self.confirmation_presenter = presenters.get(CONFIRMATION)
        self.best_presenter = (
            self.confirmation_presenter or self.presenters[ranking.candidates[0].name]
        )
        self.item_noun, self.metric = self.best_presenter.item_noun, ranking.metric

    @classmethod
    def from_experiment(cls, report: Report) -> Self:
        """Create a presenter from an experiment's `report`, splitting its items by candidate."""
        ranking = load_record(ExperimentSections, report.extra, "reports")
        items_by_candidate: dict[str | None, list[Item]] = {}
        for item in report.items:
            items_by_candidate.setdefault(item.get_facet("candidate"), []).append(item)
        presenters = {}
        for candidate in ranking.candidates:
            subject = Subject(
                signature="", system=report.subject.system, template=candidate.template
            )
            items = items_by_candidate.get(candidate.name, ())
            candidate_report = replace(
                report, subject=subject, metrics=candidate.metrics, items=items
            )
            presenters[candidate.name] = CandidatePresenter(candidate_report)
        winner_report = presenters[ranking.candidates[0].name].report
        if confirmation_items := items_by_candidate.get(CONFIRMATION):
            winner_report = replace(winner_report, metrics=report.metrics, items=confirmation_items)
            presenters[CONFIRMATION] = CandidatePresenter(winner_report)
        return cls(replace(report, items=winner_report.items), ranking, presenters)

    @override
    def get_candidate_presenters(self) -> Mapping[str, AnyPresenter]:
        if self.confirmation_presenter:
            return {**self.presenters, CONFIRMATION: self.confirmation_presenter}
        return self.presenters

    @property
    @override
    def primary_metric(self) -> str:
        return self.best_presenter.get_source_metric(self.metric)

    @override
    def describe_metric(self, metric: str) -> str:
        return self.best_presenter.describe_metric(metric)

    @override
    def build_confusion_tables(self) -> Iterator[ConfusionTable]:
        for matrix in self.best_presenter.build_confusion_tables():
            yield replace(matrix, title=f"{matrix.title}, for {self.ranking.candidates[0].name}")

    @override
    def get_row_id(self, item: Item) -> str:
        return self.best_presenter.get_row_id(item)

    @override
    def describe_test(self) -> str:
        presenters = self.get_candidate_presenters().values()
        case_count = max(len(presenter.report.items) for presenter in presenters)
        cases = format_count(case_count, self.item_noun)
        return f"{len(self.presenters)} candidates on the same {cases}, ranked by “{self.metric}”."

    @override
    def describe_findings(self) -> Iterator[str]:
        yield self.ranking.conclusion
        if (counts := self.report.counts) and counts.skipped:
            yield f"Stopping early saved {counts.skipped:,} of {counts.planned:,} answers."
        if self.report.gate or self.report.comparison:
            answers = "the second answers of " if self.confirmation_presenter else ""
            yield f"The gate and any baseline apply to {answers}{self.ranking.candidates[0].name}."

    @override
    def build_tables(self) -> Iterator[Table]:
        candidates = self.ranking.candidates
        differences = [candidate.versus_best for candidate in candidates if candidate.versus_best]
        scale = compute_symmetric_scale(differences)
        rows = [self._build_candidate_row(candidate, scale) for candidate in candidates]
        header = ["Candidate", f"{self.metric} ({INTERVAL_LABEL})", "Difference from the first"]
        header += ["$ per 1,000", "Seconds"]
        better = self.best_presenter.item_status.get_estimate(self.metric).better
        description = (
            f"{self.metric}: {self.describe_metric(self.metric)} {better.capitalize()} is better. "
            "Differences allow for the number of comparisons, so their intervals are wider. "
            "Cost is in US dollars for 1,000 cases, and seconds are for one case."
        )
        yield from build_table_if_nonempty("Candidates", header, rows, description=description)
        for table in super().build_tables():
            yield replace(table, title=f"Every metric of {candidates[0].name}", is_detail=True)

    def _build_candidate_row(self, candidate: Candidate, difference_scale: Scale) -> list[Cell]:
        estimate, difference = candidate.metrics.get(self.metric), candidate.versus_best
        return [
            Term(candidate.name, self._describe_rank(candidate)),
            EstimateCell(estimate) if estimate else "not measured",
            EstimateCell(difference, difference_scale, signed=True) if difference else "",
            *(_format_scaled_usage_metric(candidate, metric) for metric in TRADEOFF_AXES),
        ]

    def _describe_rank(self, candidate: Candidate) -> str:
        difference = candidate.versus_best
        is_worse = difference and difference.change == "worse"
        if candidate.name in self.ranking.best and not is_worse:
            notes = ["cannot be told from the first" if difference else "first"]
        elif candidate.dropped_after:
            notes = [
                f"worse: dropped after {format_count(candidate.dropped_after, self.item_noun)}"
            ]
        elif difference and is_worse:
            notes = [f"worse, {format_p_value(difference.p_value)}"]
        else:
            notes = ["not among the best"]
        if candidate.verdict in ("fail", "inconclusive"):
            notes.append(f"gate: {candidate.verdict}")
        notes += (
            f"better on {trade_off.metric}"
            for trade_off in self.ranking.trade_offs
            if trade_off.candidate == candidate.name
        )
        if candidate.name == self.ranking.cheapest and len(self.ranking.best) > 1:
            notes.append("the cheapest of the best")
        if not candidate.dropped_after and (estimate := candidate.metrics.get(self.metric)):
            notes.append(f"{estimate.n or 0:,} scored")
        if candidate.failures:
            notes.append(f"{candidate.failures:,} unanswered, ranked as the worst score")
        return "; ".join(notes)

    @override
    def build_charts(self) -> Iterator[Chart]:
        for metric, (name, label, factor) in TRADEOFF_AXES.items():
            points = {
                candidate.name: (factor * usage.value, quality)
                for candidate in self.ranking.candidates
                if (usage := candidate.metrics.get(metric)) and usage.value is not None
                if (quality := candidate.metrics.get(self.metric)) and quality.value is not None
            }
            if len(points) > 1:
                yield self._build_tradeoff_chart(f"Quality against {name}", label, points)

    def _build_tradeoff_chart(
        self, title: str, x_label: str, points: Mapping[str, tuple[float, Interval]]
    ) -> Chart:
        """Plot `points`, which maps each candidate's name to its usage and its quality."""
        max_usage = max(usage for usage, _ in points.values())
        x_axis = build_linear_axis(x_label, [0, 1.1 * max_usage])
        y_values = [
            value
            for _, quality in points.values()
            for value in (quality.low, quality.value, quality.high)
            if value is not None
        ]
        y_axis = build_linear_axis(self.metric, y_values)
        dots = label_marks(build_estimate_marks(x_axis, y_axis, points.values()), points)
        best = [dot for dot in dots if dot.label in self.ranking.best]
        others = [dot for dot in dots if dot.label not in self.ranking.best]
        series = [
            ChartSeries("among the best", "dots", best),
            ChartSeries("the others", "dots", others),
        ]
        is_lower_better = self.best_presenter.item_status.get_regression_sign(self.metric) > 0
        corner = "Bottom" if is_lower_better else "Top"
        description = f"{corner} left is best. Upright lines are 95% intervals."
        return Chart(title, description, x_axis, y_axis, series)

    @override
    def build_prompt_passages(self) -> list[Passage]:
        """Return each distinct prompt once, labeled with the candidates that use it."""
        candidates_by_prompt: dict[tuple[str, str], list[str]] = {}
        for name, presenter in self.presenters.items():
            for prompt in presenter.build_prompt_passages():
                candidates_by_prompt.setdefault((prompt.label, prompt.text), []).append(name)
        passages = []
        for (label, text), names in candidates_by_prompt.items():
            users = "all" if len(names) == len(self.presenters) else ", ".join(names)
            passages.append(Passage(f"{label} of {users}", [text]))
        return passages

    @override
    def build_extra_selections(self) -> Mapping[str, Selection]:
        scores_by_row_id: dict[str, set[float]] = {}
        for presenter in self.presenters.values():
            for item in presenter.report.items:
                if self.primary_metric in item.scores:
                    scores_by_row_id.setdefault(presenter.get_row_id(item), set()).add(
                        item.scores[self.primary_metric]
                    )
        differing_ids = [id for id, scores in scores_by_row_id.items() if len(scores) > 1]
        return {"differ": Selection("Candidates differ", differing_ids, self.primary_metric)}


def _format_scaled_usage_metric(candidate: Candidate, metric: str) -> str:
    estimate = candidate.metrics.get(metric)
    if not estimate or estimate.value is None:
        return ""
    _, _, factor = TRADEOFF_AXES[metric]
    return format_compact_number(factor * estimate.value)
