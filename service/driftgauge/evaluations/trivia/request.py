"""The request of the `trivia` kind, with questions in Open Trivia DB's or a benchmark's format."""

import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self, override

from marshmallow import ValidationError, fields

from driftgauge.core.message import to_text_or_json
from driftgauge.evaluations.base import ModelRequest
from driftgauge.scorers.case_schema import build_tags_field
from driftgauge.serialization.records import Record
from driftgauge.serialization.schema import MAX_ROWS, BoundedList, Choice, Integer, Key, Name, Text

MAX_OPTIONS = 13  # half of the alphabet, because labels skip letters that are option texts
MAX_OPTION_LENGTH = 10_000

_ENTITY = re.compile(r"&#?\w{1,32};")
_UNENCODED = re.compile(r"""[<>"']|&(?!#?\w{1,32};)""")
_MENTIONS_ENTITIES = re.compile(
    r"\bentit(?:y|ies)\b|\bcharacter reference|\bescape[sd]? ", re.IGNORECASE
)
_MENTIONS_MARKUP = re.compile(r"\b(?:X?HTML5?|XML)\b", re.IGNORECASE)


class OptionField(fields.Raw):
    """An option's text. Numbers and booleans, which data sets also use, are converted to text."""

    def __init__(self) -> None:
        super().__init__(metadata={"type": ["string", "number", "boolean"]})

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        if (
            isinstance(value, list | dict)
            or not 0 < len(text := to_text_or_json(value)) <= MAX_OPTION_LENGTH
        ):
            raise ValidationError(f"Expected a number, or 1 to {MAX_OPTION_LENGTH:,} characters.")
        return text


class AnswerField(fields.Raw):
    def __init__(self) -> None:
        doc = "The correct one of `choices`: its letter, its text, or its 0-based index."
        super().__init__(metadata={"description": doc, "type": ["string", "integer"]})

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str | int:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise ValidationError("Expected a letter, an option's text, or a 0-based index.")
        return value


@dataclass(frozen=True, slots=True, kw_only=True)
class QuestionRow:
    """A question with `choices` and `answer`, or with `correct_answer` and `incorrect_answers`."""

    id: Annotated[str | None, Key("By default, a hash of the question and its options.")] = None
    question: Annotated[str, Text(min_length=1, max_length=100_000)]
    choices: Annotated[
        Sequence[str] | None,
        BoundedList(OptionField(), "The options, in order.", min_length=2, max_length=MAX_OPTIONS),
    ] = None
    answer: Annotated[str | int | None, AnswerField()] = None
    correct_answer: Annotated[str | None, Text(min_length=1, max_length=MAX_OPTION_LENGTH)] = None
    incorrect_answers: Annotated[
        Sequence[str] | None,
        BoundedList(Text(min_length=1, max_length=MAX_OPTION_LENGTH), max_length=MAX_OPTIONS - 1),
    ] = None
    category: Annotated[str | None, Name()] = None
    subject: Annotated[str | None, Name("An alias of `category`.")] = None
    difficulty: Annotated[str | None, Name()] = None
    type: Annotated[str | None, Name()] = None
    group: Annotated[str | None, Name("A custom group, for breakdowns and gates.")] = None
    tags: Annotated[Mapping[str, str] | None, build_tags_field()] = None

    def __post_init__(self) -> None:
        if self.category and self.subject:
            raise ValidationError("Set `category` or `subject`, not both.", "subject")
        if self.choices or self.answer is not None:
            if self.correct_answer or self.incorrect_answers:
                raise ValidationError("Not allowed with `choices` and `answer`.", "correct_answer")
            if not self.choices or self.answer is None:
                missing_field = "answer" if self.choices else "choices"
                raise ValidationError("Set both `choices` and `answer`.", missing_field)
        elif not self.correct_answer or not self.incorrect_answers:
            missing_field = "incorrect_answers" if self.correct_answer else "correct_answer"
            raise ValidationError("Required unless `choices` and `answer` are set.", missing_field)
        elif not self.correct_answer.strip():
            raise ValidationError("Must not be blank.", "correct_answer")
        elif self.correct_answer.strip() in map(str.strip, self.incorrect_answers):
            raise ValidationError("Must not be one of `incorrect_answers`.", "correct_answer")

    @property
    def options(self) -> Sequence[str]:
        return self.choices or [self.correct_answer or "", *(self.incorrect_answers or ())]

    @property
    def is_html_encoded(self) -> bool:
        """Whether the HTML entities are Open Trivia DB's encoding, rather than the question's
        topic.

        That encoding leaves no HTML special character unescaped.
        """
        text = "\n".join([self.question, *self.options, self.category or ""])
        if self.choices or "&" not in text or _UNENCODED.search(text):
            return False
        has_entity_option = any(map(_ENTITY.fullmatch, self.options))
        if self.type in ("multiple", "boolean") and self.difficulty and self.category:
            return not (has_entity_option and _MENTIONS_ENTITIES.search(self.question))
        return not (has_entity_option or _MENTIONS_MARKUP.search(self.question))

    def decode_html(self) -> Self:
        """Return a copy with the HTML entities decoded."""
        return replace(
            self,
            question=_decode_entities(self.question),
            correct_answer=_decode_entities(self.correct_answer or ""),
            incorrect_answers=[*map(_decode_entities, self.incorrect_answers or ())],
            category=self.category and _decode_entities(self.category),
        )


def _decode_entities(text: str) -> str:
    """Decode complete entities only: `html.unescape` would turn `R&notes` into `R¬es`."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


@dataclass(frozen=True, kw_only=True)
class TriviaRequest(ModelRequest):
    questions: Annotated[
        Sequence[QuestionRow] | None,
        BoundedList(Record(QuestionRow), "Custom questions, instead of a `source`."),
    ] = None
    source: Annotated[
        str | None, Choice(["starter", "opentdb"], "The question source; `starter` by default.")
    ] = None
    amount: Annotated[
        int | None,
        Integer(
            1,
            MAX_ROWS,
            "Questions per iteration, sampled without replacement. The default is 20 from a "
            "`source`, or all `questions` in every iteration.",
        ),
    ] = None
    iterations: Annotated[int, Integer(1, 1000)] = 1
    batch_size: Annotated[int, Integer(1, 100, "Questions per prompt.")] = 1
    rotate: Annotated[bool, "Ask each question with its answer in every position."] = False
    shuffle: Annotated[
        bool | None,
        "Put each question's options in a seeded random order. By default `choices` keep their "
        "order, and a `correct_answer` is shuffled among the incorrect ones.",
    ] = None
    template: Annotated[
        str | None,
        Text(
            "The prompt, with {question}, {choices} and optionally {letters} and {category}.",
            min_length=1,
        ),
    ] = None
    examples: Annotated[
        Sequence[QuestionRow],
        BoundedList(
            Record(QuestionRow),
            "Few-shot examples, sent with their answers before each question.",
            min_length=0,
            max_length=100,
        ),
    ] = ()
    grounding: Annotated[bool, "Enable the provider's web search."] = False

    def __post_init__(self) -> None:
        if self.questions and self.source:
            raise ValidationError("Set `questions` or `source`, not both.", "source")
        if self.shuffle is False and not self.questions:
            raise ValidationError("`false` requires `questions` with `choices`.", "shuffle")
        if self.template and self.batch_size > 1:
            raise ValidationError("Requires `batch_size` to be 1.", "template")
