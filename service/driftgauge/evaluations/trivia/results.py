"""The items and the sections of a `trivia` report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import override

from driftgauge.core.item import Item
from driftgauge.serialization.records import Always, Extensible
from driftgauge.text.parsers.choices import parse_choice
from driftgauge.text.parsers.option_matching import Options


@dataclass(slots=True, kw_only=True)
class TriviaItem(Item):
    """One question, with its options in one order."""

    question: str = ""
    options: Options = field(default_factory=dict)  # by letter
    expected: str = ""
    choice: Always[str | None] = None
    position: int = 0  # the 1-based position of the correct option
    iteration: int = 0
    category: str | None = None
    difficulty: str | None = None
    type: str | None = None

    @property
    @override
    def display_input(self) -> str:
        return "\n".join([self.question, *(f"{k}. {text}" for k, text in self.options.items())])

    def score_answers(self, answers: Sequence[str]) -> None:
        """Set `choice` and the scores from `answers`. Conflicting answers count as no choice."""
        choices = {parse_choice(answer, self.options) for answer in answers}
        self.choice = choice = choices.pop() if len(choices) == 1 else None
        # Published questions sometimes list the correct option twice, so compare the texts.
        is_correct = self.options.get(choice or "") == self.options[self.expected]
        self.set_score("accuracy", int(is_correct))
        self.set_score("unanswered_rate", int(choice is None))


@dataclass(frozen=True)
class Iteration:
    iteration: int
    accuracy: float | None
    n: int
    seconds: float | None


@dataclass(frozen=True)
class Spread:
    min: float | None
    mean: float | None
    max: float | None


@dataclass(frozen=True)
class PositionShares:
    picked: float
    expected: float  # for a model with no position bias


@dataclass(frozen=True)
class TriviaSections(Extensible):
    """The sections specific to a `trivia` report, for loading a saved one."""

    chance_accuracy: float | None = None
    position_bias: Mapping[str, PositionShares] = field(default_factory=dict)


def compute_position_bias(items: Sequence[TriviaItem]) -> dict[str, PositionShares]:
    """Return the observed and the unbiased share of choices in `items`, by 1-based position."""
    answered_items = [item for item in items if item.choice in item.options]
    picked, expected = defaultdict[int, float](float), defaultdict[int, float](float)
    for item in answered_items:
        picked[list(item.options).index(str(item.choice)) + 1] += 1 / len(answered_items)
        for position in range(1, len(item.options) + 1):
            expected[position] += 1 / len(item.options) / len(answered_items)
    return {
        str(position): PositionShares(picked[position], expected[position])
        for position in sorted(expected)
    }


def compute_min_mean_max(values: Sequence[float | None]) -> Spread:
    """Return the minimum, mean and maximum of the `values` that are not None."""
    present_values = [value for value in values if value is not None]
    if not present_values:
        return Spread(None, None, None)
    return Spread(min(present_values), fmean(present_values), max(present_values))
