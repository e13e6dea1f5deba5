"""Presentation of `trivia` reports."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import override

from driftgauge.evaluations.trivia.evaluation import Trivia
from driftgauge.evaluations.trivia.results import TriviaItem, TriviaSections
from driftgauge.presentation.blocks import Table, build_table_if_nonempty
from driftgauge.presentation.presenter import Presenter, format_percentage
from driftgauge_client.formatting import format_count


class TriviaPresenter(Presenter[TriviaItem]):
    """Adds chance accuracy, position bias and the text of each chosen option."""

    item_noun = "question"
    fallback_metrics = Trivia.metrics
    facet_descriptions = {
        "position": "Where the right answer stood among the options: 1 is A.",
        "iteration": "An iteration is one round of questions.",
    }

    @cached_property
    def sections(self) -> TriviaSections:
        return self.load_sections(TriviaSections)

    @override
    def describe_test(self) -> str:
        questions = format_count(len(self.items), "multiple-choice question")
        return f"{questions}, put to {self.subject_name}."

    @override
    def describe_findings(self) -> Iterator[str]:
        sentence = f"It got {self.format_metric_percentage('accuracy')} right"
        if chance_accuracy := self.sections.chance_accuracy:
            sentence += f", where guessing would get {format_percentage(chance_accuracy)}"
        yield f"{sentence}."
        if self.item_status.get_estimate("unanswered_rate").value:
            unanswered_rate = self.format_metric_percentage("unanswered_rate")
            yield f"It picked no option, or several, for {unanswered_rate}."
        yield from self.describe_worst_group()

    @override
    def build_tables(self) -> Iterator[Table]:
        yield from super().build_tables()
        rows = (
            [position, format_percentage(shares.picked), format_percentage(shares.expected)]
            for position, shares in self.sections.position_bias.items()
        )
        header = ["Position", "Picked", "Expected without bias"]
        description = "Every question was asked with its right answer in each position."
        yield from build_table_if_nonempty(
            "Does it favour a position?", header, rows, description=description
        )

    @override
    def get_input_output_preview(self, item: TriviaItem) -> tuple[str | None, str | None]:
        picked = _format_option(item, item.choice)
        return item.question, picked if picked and item.output == item.choice else item.output

    @override
    def get_reference_or_label_text(self, item: TriviaItem) -> str | None:
        return _format_option(item, item.expected)

    @override
    def get_evidence(self, item: TriviaItem) -> Mapping[str, object]:
        parsed_option = _format_option(item, item.choice) or "no one option"
        return {"accuracy": {"read as": parsed_option}} if item.scores else {}


def _format_option(item: TriviaItem, letter: str | None) -> str | None:
    return f"{letter}. {item.options[letter]}" if letter and letter in item.options else None
