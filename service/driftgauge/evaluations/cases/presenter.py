"""Presentation of `cases` reports."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import override

from driftgauge.core.item import Item
from driftgauge.evaluations.cases.human_ratings import CasesSections
from driftgauge.presentation.blocks import ConfusionTable, Table, format_compact_number
from driftgauge.presentation.charts import Chart, build_rating_scatter_plot
from driftgauge.presentation.judge_sections import (
    RatedPresenter,
    build_agreement_table,
    build_review_selections,
)
from driftgauge.presentation.presenter import RatingScale, Selection
from driftgauge.scorers.registry import SCORERS
from driftgauge.text.formatting import format_truncated_list
from driftgauge_client.formatting import format_count

MAX_RATED_METRICS = 5  # per case in the rating form


class CasesPresenter(RatedPresenter[Item]):
    """Adds confusion matrices, human agreement and the rating form."""

    @cached_property
    def sections(self) -> CasesSections:
        return self.load_sections(CasesSections)

    @override
    def describe_test(self) -> str:
        model = self.report.subject.model
        case_count = len({item.get_facet("case") or item.id for item in self.items})
        repeats = f" {len(self.items):,} times in all" if case_count < len(self.items) else ""
        source = f"answered by {self.subject_name}{repeats}" if model else "with recorded outputs"
        return (
            f"{format_count(case_count, 'case')}, {source}, scored on {self.quality_metrics_text}."
        )

    @property
    def quality_metrics_text(self) -> str:
        return (
            format_truncated_list([f"“{name}”" for name in self.item_status.quality_metrics])
            or "nothing"
        )

    @override
    def describe_findings(self) -> Iterator[str]:
        if failing_count := len(self.item_status.failing_items):
            answers = format_count(len(self.items), "answer")
            verb = "has" if failing_count == 1 else "have"
            yield f"{failing_count:,} of {answers} {verb} a failing score."
        yield from super().describe_findings()
        yield from self.describe_worst_group()
        yield from self._describe_top_confusions()
        for name, estimates in self.sections.agreement.items():
            if (mean := estimates.get("corrected_mean")) and mean.value is not None:
                value = format_compact_number(mean.value)
                yield f"Going by their ratings, people would put “{name}” at {value}."

    def _describe_top_confusions(self) -> Iterator[str]:
        """Yield a sentence on the most frequent error of each confusion matrix."""
        for confusion in self.sections.confusion.values():
            errors = [
                (count, true_label, predicted)
                for true_label, row in zip(confusion.labels, confusion.matrix, strict=True)
                for predicted, count in zip(confusion.labels, row, strict=True)
                if count and predicted != true_label
            ]
            if errors:
                count, true_label, predicted = max(errors)
                cases = format_count(count, "case")
                yield f"The commonest mistake is “{predicted}” for “{true_label}”, in {cases}."

    @override
    def build_tables(self) -> Iterator[Table]:
        yield from super().build_tables()
        for name, estimates in self.sections.agreement.items():
            yield from build_agreement_table(f"Agreement with people: {name}", estimates)

    @override
    def build_confusion_tables(self) -> Iterator[ConfusionTable]:
        for name, confusion in self.sections.confusion.items():
            rows = zip(confusion.labels, confusion.matrix, confusion.unread, strict=True)
            has_unread = any(confusion.unread)
            counts = [
                (label, [*row, unread_count] if has_unread else row)
                for label, row, unread_count in rows
            ]
            columns = [*confusion.labels, "(no one label)"] if has_unread else confusion.labels
            yield ConfusionTable(f"What is confused with what: {name}", columns, counts)

    @override
    def build_charts(self) -> Iterator[Chart]:
        for metric in self.sections.agreement:
            pairs = [
                (rating, item.scores[metric])
                for item in self.items
                if metric in item.scores and (rating := _get_human_rating(item, metric)) is not None
            ]
            if pairs:
                yield build_rating_scatter_plot(metric, pairs)
        yield from super().build_charts()

    @override
    def describe_metric(self, metric: str) -> str:
        """Fall back to the scorer type named `metric`, as older reports have no definitions."""
        scorer_description = SCORERS[metric].get_type_description() if metric in SCORERS else ""
        return (
            super().describe_metric(metric)
            or scorer_description
            or "The score of the suite's scorer of this name."
        )

    @override
    def build_extra_selections(self) -> Mapping[str, Selection]:
        return build_review_selections(self.sections.review)

    @override
    def build_rating_scales(self) -> Sequence[RatingScale]:
        """Return scales for the judged metrics, which ratings validate, or else for all."""
        evidence = (pair for item in self.items for pair in item.evidence.items())
        judged_metrics = {name for name, fields in evidence if "doubt" in fields}
        bounded_metrics = list(self.item_status.worst_and_best_by_metric)
        names = [name for name in bounded_metrics if name in judged_metrics] or bounded_metrics
        return [
            RatingScale(
                name,
                self.describe_metric(name),
                self._build_rating_choices(name, name in judged_metrics),
            )
            for name in names[:MAX_RATED_METRICS]
        ]

    def _build_rating_choices(self, metric: str, is_judged: bool) -> list[tuple[str, float]]:
        worst, best = self.item_status.worst_and_best_by_metric[metric]
        low, high = sorted((worst, best))
        if self.item_status.is_binary(metric) and not is_judged:
            return [("No", 0), ("Yes", 1)]
        step_count = int(high - low) if high - low in range(2, 11) else 4
        suffixes = {worst: " (worst)", best: " (best)"}
        values = (low + (high - low) * step / step_count for step in range(step_count + 1))
        return [(format_compact_number(value) + suffixes.get(value, ""), value) for value in values]


def _get_human_rating(item: Item, metric: str) -> float | None:
    rating = item.human.get(metric) if isinstance(item.human, Mapping) else item.human
    return None if isinstance(rating, str) else rating
