"""Presentation of `iec` and `iec-capacity` reports."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import override

from driftgauge.core.score import Interval
from driftgauge.evaluations.iec import capacity, evaluation
from driftgauge.evaluations.iec.base import IecItem
from driftgauge.evaluations.iec.sections import CapacitySections, IecSections
from driftgauge.presentation.blocks import Table, build_estimate_table, format_compact_number
from driftgauge.presentation.charts import (
    Chart,
    ChartSeries,
    build_estimate_marks,
    build_interval_band,
    build_linear_axis,
    build_log2_axis,
)
from driftgauge.presentation.passages import Passage, build_optional_passage, diff_texts
from driftgauge.presentation.presenter import Presenter
from driftgauge_client.formatting import format_count

TASK_DESCRIPTION = "rewrite a text of random words under rules such as lake → stone"
POINT_NAME_HELP = (
    "A name such as D128-n2-m64 means 128 different words, each 2 times, and 64 rules."
)
CHARTED_METRICS = ("rule_accuracy", "p_sync", "misfire_rate", "lookup_accuracy")
LOAD_LABELS = {
    "rules": "the number of rules",
    "length": "the words in the text",
    "density": "the share of words with a rule",
    "position": "a word's place in the text",
    "rule_position": "a rule's place in the list",
}
ERROR_DESCRIPTIONS = {
    "lost_place": "The word was skipped, or the model had lost its place.",
    "unreplaced": "The word was left as it was.",
    "wrong_rule": "The word got another rule's replacement.",
    "other_word": "The word became one that no rule gives.",
    "misfire_rate": evaluation.METRICS["misfire_rate"].about,
}
SHARE_AXIS = build_linear_axis("Share of words", [0, 1])
ERROR_BAR_HELP = "Upright lines are 95% intervals."


class RewritingPresenter(Presenter[IecItem]):
    """Presents rewriting exercises, with each output diffed against the expected text."""

    item_noun = "exercise"
    facet_descriptions = {"point": f"A point is the size of an exercise. {POINT_NAME_HELP}"}

    @override
    def get_input_output_preview(self, item: IecItem) -> tuple[str | None, str | None]:
        return _describe_exercise_size(item), item.answer

    @override
    def build_input_passages(self, item: IecItem) -> list[Passage]:
        rules = ", ".join(map(" → ".join, item.rules))
        return [
            *build_optional_passage("Size", _describe_exercise_size(item)),
            *build_optional_passage("Rules", rules),
            *build_optional_passage("Text to rewrite", item.source_text),
        ]

    @override
    def get_reference_or_label_text(self, item: IecItem) -> str:
        rules = {rule[0]: rule[1] for rule in item.rules}
        return re.sub(r"\S+", lambda word: rules.get(word[0], word[0]), item.source_text)

    @override
    def build_reference_passages(self, item: IecItem) -> list[Passage]:
        return []

    @override
    def build_output_passages(self, item: IecItem) -> list[Passage]:
        if item.answer is None:
            return []
        expected, actual = diff_texts(
            ("The right answer", "Output"), self.get_reference_or_label_text(item), item.answer
        )
        return [replace(expected, style="right"), replace(actual, style="wrong")]

    @override
    def get_evidence(self, item: IecItem) -> Mapping[str, object]:
        outcomes = {name: words for name, words in (item.words or {}).items() if words}
        evidence = {"words, by outcome": outcomes, "lookup_accuracy": item.lookup}
        return {name: value for name, value in evidence.items() if value}


def _describe_exercise_size(item: IecItem) -> str:
    words = format_count(item.D, "different word")
    return f"{format_count(item.m, 'rule')}; a text of {words}, each {format_count(item.n, 'time')}"


class IecPresenter(RewritingPresenter):
    """Adds charts of accuracy against each load."""

    fallback_metrics = evaluation.METRICS

    @cached_property
    def sections(self) -> IecSections:
        return self.load_sections(IecSections)

    @override
    def describe_test(self) -> str:
        exercises = format_count(len(self.items), "exercise")
        return (
            f"How many instructions {self.subject_name} follows at once. "
            f"In each of {exercises}, it had to {TASK_DESCRIPTION}. {POINT_NAME_HELP}"
        )

    @override
    def describe_findings(self) -> Iterator[str]:
        sync_rate = self.format_metric_percentage("p_sync")
        rule_accuracy = self.format_metric_percentage("rule_accuracy")
        yield (
            f"It kept its place for {sync_rate} of the words, and there made "
            f"{rule_accuracy} of the replacements."
        )
        if (half_load := self._get_load_at_half_accuracy("rules").value) is not None:
            rule_count = format_compact_number(round(half_load, 1))
            yield f"It gets half of them right at about {rule_count} rules."

    @override
    def build_charts(self) -> Iterator[Chart]:
        for load, curves in self.sections.curves.items():
            bins_by_metric = {name: curves[name].bins for name in CHARTED_METRICS if name in curves}
            if all(len(bins) <= 1 for bins in bins_by_metric.values()):
                continue
            label = LOAD_LABELS.get(load, load)
            x_values = [bin.load for bins in bins_by_metric.values() for bin in bins]
            x_axis = build_log2_axis(label.capitalize(), x_values)
            series = []
            for metric, bins in bins_by_metric.items():
                marks = build_estimate_marks(x_axis, SHARE_AXIS, ((bin.load, bin) for bin in bins))
                series.append(ChartSeries(metric, "line", marks))
            half_load = self._get_load_at_half_accuracy(load)
            band = build_interval_band("where rule_accuracy is 0.5", x_axis, half_load)
            yield Chart(f"Against {label}", ERROR_BAR_HELP, x_axis, SHARE_AXIS, series, band)

    def _get_load_at_half_accuracy(self, load_name: str) -> Interval:
        """Return the fitted value of `load` at which `rule_accuracy` is 0.5."""
        curve = self.sections.curves.get(load_name, {}).get("rule_accuracy")
        if not (curve and (fit := curve.law)):
            return Interval(value=None)
        return Interval(value=fit.half_load, low=fit.half_low, high=fit.half_high)


class CapacityPresenter(RewritingPresenter):
    """Adds the capacity estimate, its error breakdown and its charts."""

    fallback_metrics = capacity.METRICS

    @cached_property
    def sections(self) -> CapacitySections:
        return self.load_sections(CapacitySections)

    @override
    def describe_test(self) -> str:
        exercises = format_count(len(self.items), "exercise")
        return (
            f"How large an exercise {self.subject_name} can still do. In each of "
            f"{exercises} of varying size, it had to {TASK_DESCRIPTION}. {POINT_NAME_HELP}"
        )

    @override
    def describe_findings(self) -> Iterator[str]:
        yield f"Its capacity is {self.sections.capacity.statement}."
        yield "That is the size at which it gets half of the last replacements of a text right."

    @override
    def get_notes(self) -> list[str]:
        return [
            note
            for note in super().get_notes()
            if not note.endswith(self.sections.capacity.statement)
        ]

    @override
    def build_tables(self) -> Iterator[Table]:
        yield from super().build_tables()
        description = "The first four are shares of the replacements that it got wrong."
        errors = self.sections.capacity.errors or {}
        yield from build_estimate_table(
            "What goes wrong there",
            errors,
            lambda name: ERROR_DESCRIPTIONS.get(name, ""),
            description,
        )

    @override
    def build_charts(self) -> Iterator[Chart]:
        loads = self.sections.capacity.loads
        sizes = {"rules": [row.rules for row in loads], "words": [row.words for row in loads]}
        for unit, x_values in sizes.items():
            if loads and (estimate := self.report.metrics.get(f"capacity_{unit}")):
                x_axis = build_log2_axis(f"Number of {unit}", x_values)
                points = zip(x_values, (row.tail_accuracy for row in loads), strict=True)
                name = "replacements made in the text's last tenth"
                series = ChartSeries(name, "line", build_estimate_marks(x_axis, SHARE_AXIS, points))
                capacity_band = build_interval_band("the capacity", x_axis, estimate)
                yield Chart(
                    f"Capacity in {unit}",
                    ERROR_BAR_HELP,
                    x_axis,
                    SHARE_AXIS,
                    [series],
                    capacity_band,
                )
