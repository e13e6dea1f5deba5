"""Normalized questions, their option orders, and the built-in starter set."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from string import ascii_uppercase
from typing import NamedTuple

import orjson
from marshmallow import ValidationError

from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.trivia.request import QuestionRow
from driftgauge.hashing import compute_hash, shuffle_with_seed, suffix_duplicate_ids
from driftgauge.serialization.schema import reject_duplicates
from driftgauge.text.parsers.option_references import (
    has_position_reference,
    has_preceding_options_reference,
    may_reference_other_options,
)

FACETS: tuple[str, ...] = ("category", "difficulty", "type", "group")
_USE_CHOICES_HINT = "List the options in order as `choices`, with `answer`."


class Question(NamedTuple):
    """A normalized question. The order of the fields is an input to the test's signature."""

    id: str
    unit: str
    text: str
    correct_option: str
    incorrect_options: list[str]
    facets: dict[str, str]
    ordered_options: Sequence[str] = ()  # all options, if they must not be shuffled
    pinned_options: Sequence[str] = ()  # trailing options that refer to others by position
    tags: Mapping[str, str] | None = None

    @property
    def signature(self) -> Sequence[object]:
        """The hash input. It omits `tags`, and unset option orders to match older reports."""
        return self[:8] if self.ordered_options or self.pinned_options else self[:6]

    def iter_option_orders(self, rotate: bool, *seed_parts: object) -> Iterator[list[str]]:
        """Yield the options in seeded order. With `rotate`, yield every rotation of that order."""
        movable = [
            option
            for option in self.ordered_options or (self.correct_option, *self.incorrect_options)
            if option not in self.pinned_options
        ]
        if not self.ordered_options:
            movable = shuffle_with_seed(movable, *seed_parts)
        for offset in range(len(movable) if rotate and self.correct_option in movable else 1):
            yield [*movable[offset:], *movable[:offset], *self.pinned_options]


def parse_questions(
    rows: Sequence[QuestionRow],
    field_path: str,
    shuffle: bool | None,
    is_html_encoded: bool = False,
) -> list[Question]:
    """Return a `Question` with a unique id for each of `rows`.

    Args:
        rows: The questions, as the request or Open Trivia DB provides them.
        field_path: The request field that errors name.
        shuffle: Whether to shuffle the options. None shuffles only rows without `choices`.
        is_encoded: Whether the rows are from Open Trivia DB, and so are HTML-encoded.

    Raises:
        InvalidRequest: An id is duplicated, or an answer is invalid or ambiguous.
    """
    reject_duplicates(field_path, (row.id for row in rows if row.id))
    interpretations = [_get_answer_index_by_format(row) for row in rows if row.choices]
    common_formats = {"letter", "text", "index"}.intersection(*filter(None, interpretations))
    questions = []
    for index, row in enumerate(rows):
        try:
            row = row.decode_html() if is_html_encoded or row.is_html_encoded else row
            answer_index = _resolve_answer_index(row, common_formats) if row.choices else 0
            should_shuffle = not row.choices if shuffle is None else shuffle
            questions.append(
                _build_question(row, answer_index, should_shuffle, is_unordered=is_html_encoded)
            )
        except ValidationError as error:
            raise InvalidRequest(
                f"{field_path}[{index}].{error.field_name}", error.args[0]
            ) from None
    questions_with_ids = zip(
        questions, suffix_duplicate_ids(question.id for question in questions), strict=True
    )
    return [
        question if question.id == id else question._replace(id=id)
        for question, id in questions_with_ids
    ]


def _get_answer_index_by_format(row: QuestionRow) -> dict[str, int]:
    """Return the option index that `row.answer` denotes in each format that it matches."""
    options, answer = [option.strip() for option in row.options], str(row.answer).strip()
    index_by_format = {}
    if answer.isdecimal() and len(answer) <= 2 and int(answer) < len(options):
        index_by_format["index"] = int(answer)
    if isinstance(row.answer, str):
        if answer in options:
            index_by_format["text"] = options.index(answer)
        letter = answer.strip("().").upper()
        if len(letter) == 1 and letter in ascii_uppercase[: len(options)]:
            index_by_format["letter"] = ascii_uppercase.index(letter)
    return index_by_format


def _resolve_answer_index(row: QuestionRow, common_formats: set[str]) -> int:
    """Return the correct option's index. If ambiguous, prefer the formats that fit every row."""
    if not (index_by_format := _get_answer_index_by_format(row)):
        message = "Must be the letter, the text or the 0-based index of one of `choices`."
        raise ValidationError(message, "answer")
    candidates = {
        answer_format: index
        for answer_format, index in index_by_format.items()
        if answer_format in common_formats
    } or index_by_format
    if len(set(candidates.values())) > 1 and "letter" in candidates:
        message = f"'{row.answer}' is one option's letter and another's text. Use the index."
        raise ValidationError(message, "answer")
    return candidates["text"] if "text" in candidates else next(iter(candidates.values()))


def _build_question(
    row: QuestionRow, answer_index: int, shuffle: bool, is_unordered: bool
) -> Question:
    """Normalize `row`. If `is_unordered`, no option is taken to refer to another's position."""
    text, options = row.question.strip(), [option.strip() for option in row.options]
    correct = options[answer_index]
    incorrect = sorted(options[:answer_index] + options[answer_index + 1 :])
    facet_values = (row.category or row.subject, row.difficulty, row.type, row.group)
    facets = {
        name: value.strip() for name, value in zip(FACETS, facet_values, strict=True) if value
    }
    phrases = [*filter(may_reference_other_options, options)]
    positional_option = next(
        (phrase for phrase in phrases if has_position_reference(phrase, len(options))), None
    )
    pinned = sorted(filter(has_preceding_options_reference, phrases))
    if row.choices and (positional_option or pinned):
        pinned = options
    elif positional_option and not is_unordered:
        raise ValidationError(
            f"'{positional_option}' refers to other options by position. {_USE_CHOICES_HINT}",
            "correct_answer",
        )
    elif not (shuffle or row.choices):
        raise ValidationError(
            f"Without `shuffle`, it would always be the first option. {_USE_CHOICES_HINT}",
            "correct_answer",
        )
    # Questions that differ only in their incorrect options are not independent, so share a unit.
    id, unit = row.id or compute_hash(text, correct, incorrect), compute_hash(text, correct)
    ordered = () if shuffle else options
    return Question(id, unit, text, correct, incorrect, facets, ordered, pinned, row.tags)


@cache
def load_starter_questions() -> Sequence[QuestionRow]:
    """Return the built-in questions: stable facts, written and labelled by a model."""
    lines = files(__package__).joinpath("starter.jsonl").read_bytes().splitlines()
    return tuple(QuestionRow(**orjson.loads(line)) for line in lines)
