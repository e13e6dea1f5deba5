"""The `number` scorer, which compares the output's final number with the reference."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated, override

from marshmallow import ValidationError

from driftgauge.core.case import Case, Response
from driftgauge.core.score import Score
from driftgauge.scorers.base import BadReference, Check, ScorerOptions, ScoringContext
from driftgauge.serialization.schema import JsonValue
from driftgauge.text.parsers.expressions import find_math_symbols
from driftgauge.text.parsers.numbers import (
    Quantity,
    parse_final_expression,
    parse_final_number,
    parse_reference_number,
)

_PERCENTAGE = re.compile(r"\d{1,6}(?:\.\d{1,12})? ?%")


@dataclass(frozen=True, kw_only=True)
class NumberOptions(ScorerOptions):
    """The output's final number equals the reference."""

    tolerance: Annotated[
        float | str,
        JsonValue(
            metadata={
                "description": 'The allowed error: a number, or a percentage such as "1%".',
                "type": ["number", "string"],
            }
        ),
    ] = 0

    def __post_init__(self) -> None:
        tolerance = self.tolerance
        if not (
            _PERCENTAGE.fullmatch(tolerance)
            if isinstance(tolerance, str)
            else _is_valid_absolute_tolerance(tolerance)
        ):
            raise ValidationError(
                'Give a non-negative number, or a percentage such as "1%".', "tolerance"
            )


class FinalNumber(Check[NumberOptions]):
    Options = NumberOptions
    version = 2
    is_binary = True
    required_fields = ("output", "reference")

    def __init__(self, options: NumberOptions, context: ScoringContext) -> None:
        super().__init__(options, context)
        amount = Fraction(str(options.tolerance).rstrip(" %"))
        is_relative = isinstance(options.tolerance, str)
        self.tolerances = (Fraction(0), amount / 100) if is_relative else (amount, Fraction(0))

    @override
    def validate_case(self, case: Case) -> None:
        self._parse_references(case)

    @override
    def check(self, case: Case, response: Response) -> Score:
        references = self._parse_references(case)
        if number := parse_final_number(response.text):
            numbers = (reference for reference in references if isinstance(reference, Quantity))
            is_correct = any(number.is_close_to(expected, *self.tolerances) for expected in numbers)
            return Score(is_correct, {"number": number.text})
        expressions = [reference for reference in references if isinstance(reference, str)]
        if expressions and (expression := parse_final_expression(response.text)):
            return _score_symbolic_expression(expression, expressions)
        return Score(0, {"fault": "The output gives no one final number."})

    def _parse_references(self, case: Case) -> list[Quantity | str]:
        """Return each reference as a number, or else as a symbolic expression."""
        if case.numeric_reference is not None:
            case = replace(case, reference=case.numeric_reference)
        if isinstance(case.reference, dict):
            raise BadReference("The reference must be a number, not a JSON object.")
        references: list[Quantity | str] = []
        for text in case.references:
            has_digit = any(map(str.isdigit, text))
            parsed = parse_reference_number(text) or (has_digit and parse_final_expression(text))
            if not parsed:
                raise BadReference(
                    "The reference must be one number, or a text that ends in one. "
                    "If it contains several numbers, put the result after `####`."
                )
            if isinstance(parsed, str) and any(self.tolerances):
                raise BadReference("`tolerance` requires a numeric reference, not an expression.")
            references.append(parsed)
        return references


def _score_symbolic_expression(expression: str, references: Sequence[str]) -> Score:
    """Score 1 for an identical expression and 0 for one in other symbols; otherwise raise."""
    is_identical = expression in references
    if not is_identical and find_math_symbols(expression) in map(find_math_symbols, references):
        raise BadReference(
            "The output and the reference are different expressions in the same symbols. "
            "`number` does not test algebraic equivalence."
        )
    return Score(is_identical, {"expression": expression})


def _is_valid_absolute_tolerance(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e100
