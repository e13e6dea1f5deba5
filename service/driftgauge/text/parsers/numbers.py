"""Parsing of the final numeric answer in a text, and number-aware substring search."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

from driftgauge.text.parsers import cues
from driftgauge.text.parsers.expressions import (
    is_operand,
    is_operand_in_marked_answer,
    parse_symbolic_expression,
)
from driftgauge.text.parsers.math_notation import normalize_notation

_MAX_NUMBER_LENGTH = 300  # characters
_MAX_ANSWER_DISTANCE = 200  # characters from "the answer is" to its number
_MAX_ALTERNATIVE_DISTANCE = 40  # characters from a marked answer to the end of an alternative

_COMMA_GROUPS = r"(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?"  # 1,234.5 and 12,34,567
_POINT_GROUPS = r"(?:\.\d{3})+,\d+|(?:\.\d{3}){2,}"  # 1.234,5 and 1.234.567
_SPACE_GROUPS = r"(?:(?:['’\u00a0\u2009\u202f]| (?=0))\d{3})+(?:[.,]\d+)?"  # 1'234 and 2 000
_GROUPED_DIGITS = rf"(?!0)\d{{1,3}}(?:{_COMMA_GROUPS}|{_POINT_GROUPS}|{_SPACE_GROUPS})"
_SEPARATED_DIGITS = rf"(?:{_GROUPED_DIGITS}|\d+\.\d+|\d+,\d\d?|0,\d+)(?![.,]?\d)"
_SIGN = rf"(?:(?<![^\W{cues.JOINED_SCRIPTS}])(?<![)\]%-])[-−–][$€£¥₹]?)"
# A digit sequence that is not one valid number, such as `1,2,3` or a date, is several numbers.
_UNSIGNED_NUMBER = (
    rf"(?:(?<!\d[.,]){_SEPARATED_DIGITS}|(?<![\w.)])\.\d+|\d+)(?:[eE][-+]?\d{{1,3}}(?!\d))?"
)
_NUMBER_TOKEN = re.compile(
    rf"(?=[-−–.\d]){_SIGN}?(?:(?<!/)\d{{1,3}}/\d{{1,3}}(?![/\d]|[.,]\d)|{_UNSIGNED_NUMBER})",
)
_IDENTIFIER = re.compile(r"[A-Za-z][-_]?\d+\Z")

_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_NOT_IN_IDENTIFIER_OR_EXPONENT = r"(?<![A-Za-z_^\d])(?<![A-Za-z]-)(?<!\^-)"
_NOT_IN_TIME_OR_RATIO = r"(?<!\d:)(?!\d+:\d)"
_MIXED_FRACTION = (
    rf"(?:(?P<whole>\d+) (?=\d\d?/\d))?(?P<digits>{_UNSIGNED_NUMBER})"
    rf"(?: ?/ ?(?P<denominator>{_UNSIGNED_NUMBER}))?"
)
_POWER_OF_TEN = r"(?: ?[x×*·] ?10\^\(?(?P<power>[-−+]?\d{1,3})\)?)"
_SCALE_WORD = rf"(?: ?(?P<scale>{'|'.join(_SCALES)})(?![a-z]))"
_PERCENT = r"(?P<percent> ?(?:%|per ?cent\b))"
_NUMBER = re.compile(
    rf"(?=[-−–.\d])(?P<sign>{_SIGN})?{_NOT_IN_IDENTIFIER_OR_EXPONENT}{_NOT_IN_TIME_OR_RATIO}"
    rf"{_MIXED_FRACTION}{_POWER_OF_TEN}?{_SCALE_WORD}?{_PERCENT}?"
)
_SPACED_GROUPS = re.compile(r"[1-9](?<![\d.,].)\d{0,2}(?: \d{3})+(?!\d)")
_BOXED = r"\\(?:boxed|fbox)(?: ?(?P<brace>\{)| *(?P<bare>-?\.?\d[^\s$]*))"
_ANSWER_ELEMENT = r"<answer>(?P<tagged>(?:[^<]|<(?![/a-z]))*+)(?:</answer>|(?=<))"
_HASH_LINE = r"^#### *(?P<hashed>\S+) *$"
_ANSWER_MARKER = re.compile(rf"{_BOXED}|{_ANSWER_ELEMENT}|{_HASH_LINE}", re.MULTILINE)
_BRACE = re.compile(r"[{}]")
_PLACEHOLDER = re.compile(r"[\W_]*(?:(?:your )?(?:final )?answer(?: here)?|[lc]?dots)?[\W_]*")
_ANSWER_STATEMENT = re.compile(  # for lower-case text, because a case-sensitive search is faster
    rf"{cues.ANSWER}(?:[*\"]* ?[:=]|[^.,\n:]{{0,30}}?{cues.IS}:?)\s*"
)
_JSON_ANSWER = re.compile(r'"(?:final[_ ]?)?answer" ?: *("(?:[^"\\]|\\.)*+"|null|true|false)')
_NON_NUMERIC_ANSWER = re.compile(
    r"\W{0,3}(?:unknown|undefined|infinit[ey]|∞|none|no solution|not a number)\W*"
)
_SENTENCE_END = re.compile(r"[.!?;](?!\S)|\n|, |\s\(| (?:because|since|as) ")
_DIGIT = re.compile(r"\d")
_BOLD = re.compile(r"\*\*([^*\n]*\d[^*\n]*)\*\*")
_OR = r"(?:or|oder|ou|o|или|或者?|または|又は|か|또는)"
_HEDGE_ADVERB = r"(?:maybe|perhaps|possibly|probably|alternatively)"
_ALTERNATIVE = (
    rf"(?:{_OR}\W{{1,3}}{_HEDGE_ADVERB}|{_OR}|{_HEDGE_ADVERB})"
    r"(?: (?:even|else|it(?: is|'s| (?:could|might|may) be)))?\W{0,4}(?:[a-z] ?= ?\W?)?"
)
_HEDGE = re.compile(rf"\W{{0,4}}(?:{_ALTERNATIVE}|to\W{{0,3}})|[-–~][$€£]?")
_HEDGE_WITH_UNIT = re.compile(rf" ?(?P<unit>[^\W\d]+),? {_ALTERNATIVE}")
_CONJUNCTION = re.compile(r"[$*]{0,2}(?:,|,? and) [$*]{0,2}(?:[a-z] ?= ?)?")
_CLAUSE_END = re.compile(r"[$*]{0,2}(?:[.,;\n]|\Z)")
# Between two different marked answers: the second one replaces the first, or is an alternative.
_REVISION = re.compile(
    rf"{cues.ANSWER}|\b(?:wait|actually|final\w*|correct\w*|mistake|wrong|instead|so|thus|hence"
    r"|therefore|then|total|gives|get|step|result)\b|所以|因此"
)
_DISJUNCTION = re.compile(
    rf"\A\W*(?:{_OR}|{_HEDGE_ADVERB})\b"
    rf"|\b(?:or|oder|ou|или|{_HEDGE_ADVERB}|otherwise|also|if|could|might)\b[^.\n]{{0,60}}\W*\Z"
)
_PRECEDING_ALTERNATIVE = re.compile(
    rf"\d(?: [^\W\d]+)?\W{{1,4}}or (?:{_HEDGE_ADVERB} )?(?:the )?(?:final )?\Z"
)
_FACTORIAL = re.compile(r"[\s$]*\d+!+[\s$]*")
_BETWEEN = re.compile(r"between \S+ and \W?\Z")
_DENIAL = re.compile(r"(?:\bnot|n't(?: be)?) \W?\Z", re.IGNORECASE)


class NumberAwareText:
    """A text whose `in` operator does not match a number inside another: `18` is not in `180`."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __contains__(self, value: str) -> bool:
        start = self.text.find(value)
        if start < 0 or not any(map(str.isdecimal, value[:2] + value[-1:])):
            return start >= 0
        is_identifier = _IDENTIFIER.search(value[-40:])  # `sk-12` is an identifier prefix
        while start >= 0:
            end = start + len(value)
            ends_at_boundary = (
                is_identifier
                or not self._number_interior_mask[end]
                or self._has_zero_decimals_at(end)
            )
            if ends_at_boundary and not self._number_interior_mask[start]:
                return True
            start = self.text.find(value, self._number_interior_mask.index(0, start + 1))
        return False

    @cached_property
    def _number_interior_mask(self) -> bytearray:
        """For each offset, 1 if it lies between two characters of one number, else 0."""
        mask = bytearray(len(self.text) + 1)
        for number in _NUMBER_TOKEN.finditer(self.text):
            start, end = number.span()
            # `-$7` contains `$7`, so the offset after its sign is a boundary.
            has_currency_after_sign = number[0][0] in "-−–" and not number[0][1].isdecimal()
            interior_start = start + 1 + has_currency_after_sign
            mask[interior_start:end] = b"\1" * (end - interior_start)
        return mask

    def _has_zero_decimals_at(self, position: int) -> bool:
        return bool(re.match(r"[.,]00?(?![.,]?\d)", self.text[position : position + 5]))


@dataclass(frozen=True, slots=True)
class Quantity:
    """A parsed number."""

    value: Fraction
    text: str  # the source text, after normalization
    is_percent: bool = False

    def is_close_to(
        self, expected: Quantity, absolute_tolerance: Fraction, relative_tolerance: Fraction
    ) -> bool:
        """Return whether this value is within the larger of the two tolerances of `expected`.

        If only one of the two is a percentage, 50% equals both 50 and 0.5.
        """
        values = [self.value]
        if self.is_percent != expected.is_percent:
            values.append(self.value / 100 if self.is_percent else self.value * 100)
        if expected.value.denominator != 1:  # 1/3 has no exact decimal form
            relative_tolerance = max(relative_tolerance, Fraction(1, 10**12))
        tolerance = (
            max(absolute_tolerance, relative_tolerance * abs(expected.value))
            if relative_tolerance
            else absolute_tolerance
        )
        return any(abs(value - expected.value) <= tolerance for value in values)


@dataclass(frozen=True, slots=True)
class _MarkedAnswer:
    """The content of a box, `<answer>` element or `####` line, and the span of its marker."""

    content: str
    start: int
    end: int


def parse_final_number(text: str) -> Quantity | None:
    """Return the final answer of `text`, or None if it is missing, hedged or symbolic.

    The answer is the last marked number, or else the last one stated as the answer, or else the
    last number in `text`.
    """
    return _parse_answer_number(text, is_reference=False)


def parse_reference_number(reference: str) -> Quantity | None:
    """Return `parse_final_number(reference)`, but None for a factorial or an ambiguous ending."""
    if _FACTORIAL.fullmatch(reference):
        return None
    return _parse_answer_number(reference, is_reference=True)


def parse_final_expression(text: str) -> str | None:
    """Return the symbolic expression that `text` marks or states as its answer, or consists of."""
    text = normalize_notation(text).lower().strip()
    if answers := _find_marked_answers(text):
        return (
            None
            if _has_alternative_answer(text, answers)
            else parse_symbolic_expression(answers[-1].content)
        )
    if values := _JSON_ANSWER.findall(text):
        return parse_symbolic_expression(values[-1].strip('"'))
    start = max((statement.end() for statement in _ANSWER_STATEMENT.finditer(text)), default=0)
    return parse_symbolic_expression(text[start:])


def _parse_answer_number(text: str, is_reference: bool) -> Quantity | None:
    text = normalize_notation(text).lower()
    if answers := _find_marked_answers(text):
        if _has_alternative_answer(text, answers):
            return None
        return _parse_marked_number(answers[-1].content)
    if values := _JSON_ANSWER.findall(text):
        text = "answer: " + values[-1].strip('"')
    for statement in reversed(list(_ANSWER_STATEMENT.finditer(text))):
        start, end = statement.span()
        if cues.is_negated_or_conditional(text, start):
            continue
        if _PRECEDING_ALTERNATIVE.search(text, max(0, start - _MAX_ALTERNATIVE_DISTANCE), start):
            return None  # "The answer is 4, or the answer is 9."
        following_text = text[end : end + _MAX_ANSWER_DISTANCE]
        clause = _SENTENCE_END.split(following_text, 1)[0]
        line = following_text.partition("\n")[0]
        numbers = list(_find_undenied_numbers(line))
        equals_offset = clause.rfind("=")
        for index, number in enumerate(numbers):
            if equals_offset < number.start() < len(clause):
                return _parse_unhedged_number(line, numbers, index)
        if not numbers and (
            parse_symbolic_expression(clause) or _NON_NUMERIC_ANSWER.fullmatch(clause)
        ):
            return None
    return _parse_last_number(text, is_reference)


def _parse_last_number(text: str, is_reference: bool) -> Quantity | None:
    """Return the result on the last line of `text` that contains an undenied number."""
    for line in filter(_DIGIT.search, reversed(text.splitlines())):
        if numbers := list(_find_undenied_numbers(line)):
            candidates = _select_result_candidates(line, numbers)
            if is_reference and _is_ambiguous_reference(line, candidates):
                return None
            return _parse_unhedged_number(line, numbers, numbers.index(candidates[-1]))
    return None


def _find_marked_answers(text: str) -> list[_MarkedAnswer]:
    """Return the marked answers in order, without empty, placeholder and denied ones."""
    answers: list[_MarkedAnswer] = []
    if not any(marker in text for marker in ("box", "<answer>", "####")):
        return answers
    end = 0
    while marker := _ANSWER_MARKER.search(text, end):
        content, end = marker[marker.lastgroup or 0], marker.end()
        if marker["brace"]:
            closing_index = _find_closing_brace(text, end)
            # The content of an unclosed box is truncated, so it must not be read.
            content = text[end:closing_index] if closing_index < len(text) else "truncated"
            end = closing_index + 1
        elif marker["tagged"] and _ANSWER_MARKER.search(content):
            end = marker.start("tagged")
            continue
        is_denied = _DENIAL.search(text, max(0, marker.start() - 9), marker.start())
        if not is_denied and not _PLACEHOLDER.fullmatch(content[:_MAX_NUMBER_LENGTH]):
            answers.append(_MarkedAnswer(content.strip(), marker.start(), end))
    return answers


def _find_closing_brace(text: str, start: int) -> int:
    """Return the index of the brace that closes the group open at `start`, or `len(text)`."""
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    return len(text)


def _parse_marked_number(content: str) -> Quantity | None:
    """Return the single number in a marked answer's `content`, after its last `=`, or None."""
    left_side, _, result = content.rpartition("=")
    if re.search(
        rf"\d(?:, |;|,[a-z]|\W+(?:{_OR}|and)\b)(?![^(]*\))", left_side[-_MAX_NUMBER_LENGTH:]
    ):
        return None  # several solutions: x = 4, y = 9
    numbers = list(_find_undenied_numbers(result))
    if len(numbers) != 1 or is_operand_in_marked_answer(result, *numbers[0].span()):
        return None
    return _build_quantity(numbers[0])


def _has_alternative_answer(text: str, answers: list[_MarkedAnswer]) -> bool:
    """Return whether `text` offers another answer beside the last of `answers`."""
    last = answers[-1]
    quantity = _parse_marked_number(last.content)
    for previous, following in reversed(list(pairwise(answers))):
        if previous.content != last.content and not _is_same_value(
            _parse_marked_number(previous.content), quantity
        ):
            between = text[previous.end : following.start]
            if _DISJUNCTION.search(between) or not _REVISION.search(between):
                return True
            break
    # An unmarked alternative: "4 or \boxed{9}".
    prefix = text[max(0, last.start - _MAX_ALTERNATIVE_DISTANCE) : last.start]
    suffix = text[last.end : last.end + _MAX_ALTERNATIVE_DISTANCE]
    gaps = [(n, prefix[n.end() :]) for n in list(_find_undenied_numbers(prefix))[-1:]]
    gaps += [(n, suffix[: n.start()]) for n in list(_find_undenied_numbers(suffix))[:1]]
    return any(
        re.fullmatch(rf"\W{{0,4}}{_ALTERNATIVE}", gap)
        and not _is_same_value(_build_quantity(number), quantity)
        for number, gap in gaps
    )


def _is_same_value(first: Quantity | None, second: Quantity | None) -> bool:
    """Return whether both denote one value, as `1/2` and `50%` or `1/3` and `0.33` do."""
    if not first or not second:
        return False
    is_rounded = ("/" in first.text) != ("/" in second.text)
    return first.is_close_to(second, Fraction(is_rounded, 200), Fraction(0))


def _find_undenied_numbers(text: str) -> Iterator[re.Match[str]]:
    """Yield the numbers in `text`, except those that follow "not"."""
    normalized = _SPACED_GROUPS.sub(lambda m: m[0].replace(" ", "\u00a0"), text)
    for number in _NUMBER.finditer(normalized):
        if not _DENIAL.search(text, max(0, number.start() - 9), number.start()):
            yield number


def _select_result_candidates(line: str, numbers: list[re.Match[str]]) -> list[re.Match[str]]:
    """Return the `numbers` in the only bold span, or else those before a final parenthesis."""
    bold_spans = list(_BOLD.finditer(line))
    if len(bold_spans) == 1 and not bold_spans[0][1].endswith(":"):
        start, end = bold_spans[0].span()
        numbers = [number for number in numbers if start < number.start() < end] or numbers
        line = line[: end - 2]
    # "18 eggs (9 a day)"
    parenthetical_start = line.rfind(" (") if line.rstrip(". ").endswith(")") else len(line)
    return [number for number in numbers if number.start() < parenthetical_start] or numbers


def _is_ambiguous_reference(line: str, numbers: list[re.Match[str]]) -> bool:
    """Return whether `line` ends in an equation in variables, or in several different numbers."""
    left_side, equals, _ = line.rpartition("=")
    if equals and parse_symbolic_expression(line) and re.search(r"[-+^\d]", left_side):
        return True
    separators = re.finditer(r"=|(?<=\w\w)[.!?] ", line[: numbers[-1].start()])
    start = max((separator.end() for separator in separators), default=0)
    return len({number["digits"] for number in numbers if number.start() >= start}) > 1


def _parse_unhedged_number(line: str, numbers: list[re.Match[str]], index: int) -> Quantity | None:
    """Return `numbers[index]`, unless it is an operand or a neighbor is an alternative to it."""
    number = numbers[index]
    for first, second in pairwise(numbers[max(0, index - 1) : index + 2]):
        if line.endswith(("from ", "from $"), 0, first.start()) and _HEDGE.fullmatch(
            line, first.end(), second.start()
        ):
            number = second
        elif _is_alternative_range_or_list(line, first, second):
            return None
    return None if is_operand(line, *number.span()) else _build_quantity(number)


def _is_alternative_range_or_list(line: str, first: re.Match[str], second: re.Match[str]) -> bool:
    """Return whether two consecutive numbers are alternatives, a range or a list."""
    gap = line[first.end() : second.start()]
    with_unit = _HEDGE_WITH_UNIT.fullmatch(gap)
    is_joined = (
        _HEDGE.fullmatch(gap)
        or (with_unit and line[second.end() :].lstrip().startswith(with_unit["unit"]))
        or (_CONJUNCTION.fullmatch(gap) and _CLAUSE_END.match(line, second.end()))
        or (first["scale"] and gap == " ")  # 1 million 200 thousand
        or _BETWEEN.search(line, max(0, first.start() - 9), second.start())
    )
    return bool(is_joined) and not _is_same_value(_build_quantity(first), _build_quantity(second))


def _build_quantity(number: re.Match[str]) -> Quantity | None:
    if len(number[0]) > _MAX_NUMBER_LENGTH:
        return None
    value = _parse_digits_with_separators(number["digits"])
    if number["denominator"]:
        if not (denominator := _parse_digits_with_separators(number["denominator"])):
            return None
        value = value / denominator + int(number["whole"] or 0)
    if number["power"]:
        value *= Fraction(10) ** int(number["power"].replace("−", "-"))
    if number["scale"]:
        value *= _SCALES[number["scale"]]
    return Quantity(-value if number["sign"] else value, number[0], bool(number["percent"]))


def _parse_digits_with_separators(digits: str) -> Fraction:
    """Return the value of `digits`, inferring its separators.

    A single comma before three digits separates thousands; a single point is a decimal point.
    """
    if digits.isdecimal():
        return Fraction(int(digits))
    digits = re.sub(r"['’\s]", "", digits)
    has_thousands_commas = digits.count(",") > 1 or re.fullmatch(
        r"(?!0)\d{1,3},\d{3}(?:\.\d+)?(?:e.*)?", digits
    )
    if has_thousands_commas:
        return Fraction(digits.replace(",", ""))
    if "," in digits or digits.count(".") > 1:
        return Fraction(digits.replace(".", "").replace(",", "."))
    return Fraction(digits)
