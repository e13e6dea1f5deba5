"""Presentation of `robustness` reports."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import cast, override

from driftgauge.evaluations.robustness.measures import BUILT_IN_MEASURES
from driftgauge.evaluations.robustness.sections import FormatSpread, RobustnessSections
from driftgauge.evaluations.robustness.trials import TrialItem
from driftgauge.presentation.blocks import (
    INTERVAL_LABEL,
    P_VALUE_HELP,
    P_VERSUS_INTERVAL_HELP,
    Cell,
    EstimateCell,
    Table,
    Term,
    build_table_if_nonempty,
    compute_symmetric_scale,
    format_compact_number,
)
from driftgauge.presentation.passages import (
    Passage,
    build_optional_passage,
    diff_texts,
    truncate_text,
)
from driftgauge.presentation.presenter import Presenter
from driftgauge.stats.intervals import ALPHA
from driftgauge.text.formatting import format_truncated_list
from driftgauge_client.formatting import format_count, format_p_value

EDIT_CONTEXT_LENGTH = 200  # per side of an edit; the original's row has the full input
MAX_FRAGILE_ROWS = 5
MAX_QUOTE_LENGTH = 100  # characters quoted in a finding
INPUT_LABELS = ("Original input", "Changed input")
OUTPUT_LABELS = ("Original's output", "This output")
EXAMPLE_HEADER = ("Change", *INPUT_LABELS, *OUTPUT_LABELS)
KIND_DESCRIPTIONS = {
    "typo": "One letter becomes a key next to it.",
    "synonym": "One word becomes a synonym.",
    "glove": "One word becomes a related word.",
    "paraphrase": "A model rewords the input.",
    "name": "A person's name becomes another, everywhere.",
    "context_order": "The passages come in another order.",
    "distractor": "An irrelevant passage is added.",
    "format": "The prompt's separators, spacing or capitals change.",
}


class RobustnessPresenter(Presenter[TrialItem]):
    """Presents harm by perturbation kind, with each variant diffed against its original."""

    item_noun = "call"
    always_shows_first_finding = True
    neutral_metrics = ("input_cosine", "templated_input_cosine")
    fallback_metrics = {
        name: metric
        for measure in BUILT_IN_MEASURES
        for name, metric in measure.build_metrics().items()
    }
    facet_descriptions = {
        "kind": "The kind of change that was made.",
        "position": "Where the passage that holds the answer stood among the others.",
    }

    @cached_property
    def sections(self) -> RobustnessSections:
        return self.load_sections(RobustnessSections)

    @cached_property
    def originals(self) -> dict[tuple[str, str | None], TrialItem]:
        return {(item.case, item.template): item for item in self.items if item.role == "original"}

    @override
    def describe_test(self) -> str:
        roles = Counter(item.role for item in self.items)
        inputs = format_count(len({item.case for item in self.items}), "input")
        kinds = format_truncated_list(sorted({item.kind for item in self.items if item.kind}))
        return (
            f"Whether small changes alter what {self.subject_name} says. "
            f"It was given {inputs}, then "
            f"{format_count(roles['variant'], 'variant')} ({kinds or 'none'}), and "
            f"{format_count(roles['repeat'], 'unchanged repeat')} that show its own noise."
        )

    @override
    def describe_findings(self) -> Iterator[str]:
        yield from self._describe_harm()
        for row in self.sections.harm:
            if row.harmful and row.worst:
                yield f"The worst {row.kind}: {self._describe_variant(row.worst)}"
        if comparison := self.sections.template_comparison:
            wins = [f"{row.winner} on {row.metric}" for row in comparison.differences if row.winner]
            if wins:
                winners = format_truncated_list([*dict.fromkeys(wins)])
                yield f"Of the templates, the better is {winners}."
            else:
                yield "The templates could not be told apart."

    def _describe_harm(self) -> Iterator[str]:
        """Yield the harmful perturbation kinds or, if there are none, the pooled result."""
        harmful_kinds = []
        for row in self.sections.harm:
            if row.harmful:
                value, p_value = format_compact_number(row.value), format_p_value(row.p_value)
                harmful_kinds.append(f"{row.kind} ({row.metric} {value}, {p_value})")
        significant_metrics = []
        for name, estimate in self.report.metrics.items():
            if estimate.p_value is not None and estimate.p_value <= ALPHA:
                value = format_compact_number(estimate.value)
                significant_metrics.append(
                    f"{name} is {value} ({format_p_value(estimate.p_value)})"
                )

        if harmful_kinds:
            causes = format_truncated_list(harmful_kinds, 10)
            yield f"Harm beyond the model's own noise comes from {causes}."
        elif significant_metrics:
            metrics = format_truncated_list(significant_metrics)
            yield f"Together, the changes do harm beyond the model's own noise: {metrics}."
        elif any(estimate.p_value is not None for estimate in self.report.metrics.values()):
            yield "No harm from the changes could be told from the model's own noise."
        else:
            yield from super().describe_findings()

    @override
    def build_tables(self) -> Iterator[Table]:
        yield from self._build_harm_tables()
        yield from super().build_tables()
        for spread in self.sections.formats:
            yield from self._build_format_spread_table(spread)
        yield from self._build_template_comparison_table()
        yield from self._build_fragile_input_table()

    def _build_template_comparison_table(self) -> list[Table]:
        if not (comparison := self.sections.template_comparison):
            return []
        scale = compute_symmetric_scale(comparison.differences)
        rows: Iterator[list[Cell]] = (
            [
                f"{row.b} less {row.a}",
                row.metric,
                EstimateCell(row, scale, signed=True),
                f"{row.winner or 'neither'}, {format_p_value(row.adjusted_p_value)}",
            ]
            for row in comparison.differences
        )
        header = ["Templates", "Metric", f"Difference ({INTERVAL_LABEL})", "Better"]
        description = "On the very same variants. p allows for the number of comparisons."
        return build_table_if_nonempty("Templates compared", header, rows, description=description)

    def _build_fragile_input_table(self) -> list[Table]:
        cases = self.sections.fragile
        rows = (
            self._build_variant_diff_row(case.worst.id, case.metric)
            for case in cases[:MAX_FRAGILE_ROWS]
        )
        has_harm_examples = any(row.harmful for row in self.sections.harm)
        return build_table_if_nonempty(
            "The most fragile inputs",
            EXAMPLE_HEADER,
            rows,
            description="Each with the change that did the most harm.",
            case_count=len(cases),
            is_detail=has_harm_examples,
        )

    def _build_harm_tables(self) -> Iterator[Table]:
        harm = self.sections.harm
        if worst := [(row.worst, row.metric) for row in harm if row.harmful and row.worst]:
            examples = (
                self._build_variant_diff_row(id, self.get_source_metric(metric))
                for id, metric in worst
            )
            yield from build_table_if_nonempty(
                "The worst of each harmful kind", EXAMPLE_HEADER, examples, case_count=len(worst)
            )
        scale = compute_symmetric_scale(harm)
        rows: Iterator[list[Cell]] = (
            [
                Term(row.kind, KIND_DESCRIPTIONS.get(row.kind, "")),
                row.metric,
                EstimateCell(row, scale, signed=True),
                f"{'yes' if row.harmful else 'not shown'}, {format_p_value(row.p_value)}",
            ]
            for row in harm
        )
        header = ["Kind of change", "Metric", f"Loss beyond noise ({INTERVAL_LABEL})", "Harmful"]
        description = (
            f"{P_VALUE_HELP} It allows for the number of kinds tried. {P_VERSUS_INTERVAL_HELP}"
        )
        yield from build_table_if_nonempty(
            "Harm by kind of change", header, rows, description=description
        )

    def _build_format_spread_table(self, spread: FormatSpread) -> list[Table]:
        scale = self.item_status.get_estimate(spread.metric).scale
        rows: Iterator[list[Cell]] = (
            [Term(row.format, truncate_text(row.text)), EstimateCell(row, scale)]
            for row in spread.formats
        )
        description = (
            f"The best and the worst differ by {EstimateCell(spread.spread)}, where chance "
            f"alone would give about {format_compact_number(spread.spread_by_chance)} "
            f"({format_p_value(spread.p_value)})."
        )
        title = f"Formats of {spread.template or 'the prompt'}"
        header = ["Format", f"{spread.metric} ({INTERVAL_LABEL})"]
        return build_table_if_nonempty(
            title, header, rows, description=description, is_detail=spread.p_value > ALPHA
        )

    def _describe_variant(self, item_id: str) -> str:
        item = cast(TrialItem, self.item_status.items_by_id[item_id])
        change = item.change or f"“{item.original}” became “{item.replacement}”"
        change = truncate_text(change, MAX_QUOTE_LENGTH)
        before = truncate_text(self._get_original_item(item).output, MAX_QUOTE_LENGTH)
        after = truncate_text(item.output, MAX_QUOTE_LENGTH)
        return f"{change}, and the output went from “{before}” to “{after}”."

    def _build_variant_diff_row(self, item_id: str, metric: str) -> list[Cell]:
        item = cast(TrialItem, self.item_status.items_by_id[item_id])
        score = f"{metric} {format_compact_number(item.scores.get(metric))}"
        label = "\n".join(filter(None, [item.kind, item.change, score]))
        old_input, new_input = diff_texts(INPUT_LABELS, *self._get_original_and_changed_input(item))
        original_output = self._get_original_item(item).output or ""
        old_output, new_output = diff_texts(OUTPUT_LABELS, original_output, item.output or "")
        return [
            label,
            old_input.to_excerpt(),
            "" if old_input.text == new_input.text else new_input.to_excerpt(),
            old_output.to_excerpt(),
            new_output.to_excerpt(),
        ]

    @override
    def describe_metric(self, metric: str) -> str:
        return super().describe_metric(metric) or "The score of one of the suite's scorers."

    @override
    def get_source_metric(self, metric: str) -> str:
        # Older reports have no formulas that link an excess metric to its source.
        source_by_excess = {measure.excess: measure.variant for measure in BUILT_IN_MEASURES}
        return super().get_source_metric(source_by_excess.get(metric, metric))

    @property
    @override
    def primary_metric(self) -> str | None:
        gated = (self.get_source_metric(rule.metric) for rule in self.item_status.rules)
        variants = (name for item in self.items if item.role == "variant" for name in item.scores)
        return next(filter(None, gated), None) or next(variants, None)

    @override
    def get_facets(self, item: TrialItem) -> dict[str, str]:
        return {**super().get_facets(item), "role": item.role}

    @override
    def get_input_text(self, item: TrialItem) -> str:
        text = item.input or self._get_original_item(item).input or ""
        if item.replacement is None:
            return text
        return text[: item.start] + item.replacement + text[item.end :]

    @override
    def get_input_output_preview(self, item: TrialItem) -> tuple[str | None, str | None]:
        if item.replacement is None:
            return f"{item.change or 'Unchanged'}: {self.get_input_text(item)}", item.output
        edit = f"{item.original} → {item.replacement}"
        return f"{edit}: {self._get_original_and_changed_input(item, 40)[1]}", item.output

    @override
    def build_input_passages(self, item: TrialItem) -> list[Passage]:
        before, after = self._get_original_and_changed_input(item)
        inputs = (
            diff_texts(INPUT_LABELS, before, after)
            if before != after
            else build_optional_passage("Input", after)
        )
        return [*build_optional_passage("What changed", item.change), *inputs]

    @override
    def get_reference_or_label_text(self, item: TrialItem) -> str | None:
        return self._get_original_item(item).label or super().get_reference_or_label_text(item)

    @override
    def build_output_passages(self, item: TrialItem) -> list[Passage]:
        original = self._get_original_item(item)
        if original is item or original.output is None or item.output is None:
            return super().build_output_passages(item)
        return [*diff_texts(OUTPUT_LABELS, original.output, item.output)]

    @override
    def get_evidence(self, item: TrialItem) -> Mapping[str, object]:
        if not item.predicted_class:
            return item.evidence
        return {"unanswered_rate": {"class read": item.predicted_class}, **item.evidence}

    def _get_original_item(self, item: TrialItem) -> TrialItem:
        return self.originals.get((item.case, item.template), item)

    def _get_original_and_changed_input(
        self, item: TrialItem, context_length: int = EDIT_CONTEXT_LENGTH
    ) -> tuple[str, str]:
        """Return the original and the edited input, cut to `context_length` around an edit."""
        text, start, end = self._get_original_item(item).input or "", item.start or 0, item.end or 0
        if item.replacement is None:
            return text, self.get_input_text(item)
        prefix = "…" * (start > context_length) + text[max(0, start - context_length) : start]
        suffix = text[end : end + context_length] + "…" * (len(text) > end + context_length)
        return f"{prefix}{item.original or ''}{suffix}", f"{prefix}{item.replacement}{suffix}"
