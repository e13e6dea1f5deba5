"""Pass-or-fail checks of an output's text: equality, substrings, patterns and length."""

import unicodedata
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Annotated, Any, Literal, override

from marshmallow import ValidationError, fields

from driftgauge.core.case import Case, Response
from driftgauge.core.score import Metric, Score
from driftgauge.scorers.base import Check, ScorerOptions, ScoringContext
from driftgauge.scorers.patterns import MAX_PATTERN_CHARACTERS, Pattern, compile_pattern
from driftgauge.serialization.schema import MAX_TEXT_LENGTH, BoundedList, Choice, Integer, Text
from driftgauge.text.parsers.numbers import NumberAwareText
from driftgauge.text.segmentation import split_sentences, split_words

MAX_VALUES = 1_000


class TextsField(fields.Raw):
    """A string or a list of strings, loaded as a list."""

    def __init__(self, description: str, *, min_length: int) -> None:
        super().__init__(metadata={"description": description, "type": ["string", "array"]})
        self.list_field = BoundedList(Text(min_length=min_length), max_length=MAX_VALUES)

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        if isinstance(value, list):
            return self.list_field.deserialize(value)
        return [self.list_field.inner.deserialize(value)]


IgnoreCase = Annotated[bool, "Compare case-insensitively."]


@dataclass(frozen=True, kw_only=True)
class ValueOptions(ScorerOptions):
    value: Sequence[str] | None = None
    ignore_case: IgnoreCase = False
    verbatim: Annotated[
        bool,
        "Compare code points: no trimming, no Unicode normalization and no number boundaries. "
        "`ignore_case` then only converts to lower case.",
    ] = False


@dataclass(frozen=True, kw_only=True)
class ExactOptions(ValueOptions):
    """The output, without surrounding whitespace, equals the value."""

    value: Annotated[
        Sequence[str] | None,
        TextsField("One or more accepted answers. The default is `reference`.", min_length=0),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ContainsOptions(ValueOptions):
    """The output contains the value."""

    value: Annotated[
        Sequence[str] | None,
        TextsField("One or more required substrings. The default is `reference`.", min_length=1),
    ] = None
    match: Annotated[Literal["all", "any"], "Whether all values must occur, or any one."] = "all"


@dataclass(frozen=True, kw_only=True)
class NotContainsOptions(ValueOptions):
    """The output contains none of the values."""

    value: Annotated[
        Sequence[str] | None,
        TextsField("One or more forbidden substrings. The default is `reference`.", min_length=1),
    ] = None


class ValueCheck[OptionsT: ValueOptions](Check[OptionsT]):
    """Compares the output with `value`, or with `case.references` if `value` is unset."""

    is_binary = True

    def __init__(self, options: OptionsT, context: ScoringContext) -> None:
        super().__init__(options, context)
        self.required_fields = ("output",) if options.value else ("output", "reference")

    @property
    @override
    def metric_description(self) -> str:
        quoted_values = ", ".join(f'"{value[:60]}"' for value in (self.options.value or ())[:5])
        description = self.get_type_description()
        if quoted_values:
            return f"{description.removesuffix('.')}: {quoted_values}."
        return description.replace("value", "reference")

    def build_score(self, passed: bool) -> Score:
        """Return the score. A failure's evidence lists `value`, which the item does not show."""
        expected = [value[:200] for value in (self.options.value or ())[:5]]
        return Score(passed, {"expected": expected}) if expected and not passed else Score(passed)

    def normalize_output_and_expected(self, case: Case, response: Response) -> list[str]:
        """Return the output followed by the expected values, all normalized in the same way."""
        texts = [response.text, *(self.options.value or case.references)]
        if self.options.verbatim:
            return [text.lower() for text in texts] if self.options.ignore_case else texts
        if self.options.ignore_case:
            texts = [text.casefold() for text in texts]
        return [unicodedata.normalize("NFC", text) for text in texts]


class Exact(ValueCheck[ExactOptions]):
    Options = ExactOptions

    @override
    def check(self, case: Case, response: Response) -> Score:
        texts = self.normalize_output_and_expected(case, response)
        output, *values = texts if self.options.verbatim else map(str.strip, texts)
        return self.build_score(output in values)


class SubstringCheck[OptionsT: ValueOptions](ValueCheck[OptionsT]):
    version = 2

    @override
    def validate_case(self, case: Case) -> None:
        if not self.options.value and not all(case.references):
            raise ValueError(
                f"An empty `reference` matches every output. Set `value` on '{self.name}'."
            )

    def compute_value_presence_flags(self, case: Case, response: Response) -> list[bool]:
        """Return whether the output contains each expected value."""
        output, *values = self.normalize_output_and_expected(case, response)
        searched = output if self.options.verbatim else NumberAwareText(output)
        return [value in searched for value in values]


class Contains(SubstringCheck[ContainsOptions]):
    Options = ContainsOptions

    @override
    def check(self, case: Case, response: Response) -> Score:
        # References are alternatives, so any one is sufficient.
        combine = all if self.options.value and self.options.match == "all" else any
        return self.build_score(combine(self.compute_value_presence_flags(case, response)))


class NotContains(SubstringCheck[NotContainsOptions]):
    Options = NotContainsOptions

    @override
    def check(self, case: Case, response: Response) -> Score:
        return Score(not any(self.compute_value_presence_flags(case, response)))


@dataclass(frozen=True, kw_only=True)
class RegexOptions(ScorerOptions):
    """The pattern matches somewhere in the output."""

    pattern: Annotated[
        str | None,
        Text(
            "A regular expression, in RE2 syntax.", min_length=1, max_length=MAX_PATTERN_CHARACTERS
        ),
    ] = None
    value: Annotated[
        str | None,
        Text("An alias of `pattern`.", min_length=1, max_length=MAX_PATTERN_CHARACTERS),
    ] = None
    ignore_case: IgnoreCase = False
    unicode: Annotated[
        bool,
        r"If false, `\w`, `\d`, `\s` and `\b` are ASCII-only and the pattern matches UTF-16 code "
        "units, as in JavaScript without the `u` flag.",
    ] = True

    def __post_init__(self) -> None:
        if (self.pattern is None) == (self.value is None):
            raise ValidationError("Give exactly one of `pattern` and `value`.", "pattern")
        try:
            self.get_pattern()
        except ValueError as error:
            raise ValidationError(str(error), "pattern") from None

    def get_pattern(self) -> Pattern:
        return compile_pattern(
            self.pattern or self.value or "", self.ignore_case, unicode=self.unicode
        )


class Regex(Check[RegexOptions]):
    Options = RegexOptions
    version = 2
    is_binary = True

    @override
    def check(self, case: Case, response: Response) -> Score:
        return Score(self.options.get_pattern().search(response.text) is not None)


SPLITTERS_BY_UNIT: dict[str, Callable[[str], Sized]] = {
    "characters": str,
    "words": split_words,
    "sentences": split_sentences,
}


@dataclass(frozen=True, kw_only=True)
class LengthOptions(ScorerOptions):
    """The output's length is within bounds. With no bound, the score is the length itself."""

    min: Annotated[int | None, Integer(0, MAX_TEXT_LENGTH, "The minimum length, inclusive.")] = None
    max: Annotated[int | None, Integer(0, MAX_TEXT_LENGTH, "The maximum length, inclusive.")] = None
    unit: Annotated[str, Choice(SPLITTERS_BY_UNIT, "The unit of length.")] = "characters"

    def __post_init__(self) -> None:
        if self.max is not None and (self.min or 0) > self.max:
            raise ValidationError(f"`min` ({self.min}) must not exceed `max` ({self.max}).", "min")


class Length(Check[LengthOptions]):
    Options = LengthOptions

    def __init__(self, options: LengthOptions, context: ScoringContext) -> None:
        super().__init__(options, context)
        self.is_binary = options.min is not None or options.max is not None
        if not self.is_binary:
            self.metric = Metric(better="lower", scale=None)

    @property
    @override
    def metric_description(self) -> str:
        bounds = {"at least": self.options.min, "at most": self.options.max}
        limits = " and ".join(f"{side} {n:,}" for side, n in bounds.items() if n is not None)
        unit = self.options.unit
        return f"The output has {limits} {unit}." if limits else f"The output's length in {unit}."

    @override
    def check(self, case: Case, response: Response) -> Score:
        options = self.options
        length = len(SPLITTERS_BY_UNIT[options.unit](response.text))
        is_within_bounds = (options.min or 0) <= length and (
            options.max is None or length <= options.max
        )
        return Score(is_within_bounds if self.is_binary else length, {options.unit: length})
