"""Parsing of a reply that answers several numbered questions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import orjson

_QUESTION_NUMBER = re.compile(r"(?:q(?:uestion)?|answer)?[ _#]*(\d{1,6})[.):]?", re.IGNORECASE)
_NUMBERED_LINE = re.compile(
    r"^[ *#-]*(?:(?i:q|question|answer|frage|pregunta|问题) ?)?"
    r"(\d{1,6})(?:\.(?!\d)|[):：、．）])[* ]*(.+)$",
    re.MULTILINE,
)
# Separates the answers in "1. A, 2. C".
_INLINE_ANSWER_SEPARATOR = re.compile(r"(?<=\b[A-Za-z])[,;]? (?=\d{1,3}[.):] ?[A-Za-z]\b)")
_NUMBER_KEYS = ("number", "question", "question_number", "id", "n", "q")
_ANSWER_KEYS = ("answer", "letter", "choice", "option")
_MAX_REPAIR_LENGTH = 20_000


def parse_numbered_answers(reply: str, question_count: int) -> dict[int, list[str]]:
    """Return the answers in `reply` by question number, from JSON or lines such as `2. B`.

    An array of unnumbered answers is used only if its length is `question_count`.
    """
    pairs = list(_extract_numbered_pairs(_parse_json_with_repair(reply), question_count))
    if not pairs:
        pairs = _NUMBERED_LINE.findall(_INLINE_ANSWER_SEPARATOR.sub("\n", reply))
    answers = defaultdict(list)
    for key, answer in pairs:
        if number := _QUESTION_NUMBER.fullmatch(str(key).strip()):
            answers[int(number[1])].append(str(answer))
    return dict(answers)


def _parse_json_with_repair(reply: str) -> Any:
    """Return `reply` as JSON, repairing syntax errors if it is short enough; otherwise None."""
    try:
        return orjson.loads(reply)
    except orjson.JSONDecodeError:
        import json_repair

    try:
        return json_repair.loads(reply) if len(reply) <= _MAX_REPAIR_LENGTH else None
    except ValueError, RecursionError:
        return None


def _extract_numbered_pairs(
    value: Any, question_count: int, max_depth: int = 4
) -> Iterator[tuple[Any, Any]]:
    """Yield each (question number, answer) pair in the JSON `value`, down to `max_depth`."""
    if not max_depth:
        return
    if isinstance(value, list):
        if len(value) == question_count and all(isinstance(entry, str) for entry in value):
            yield from enumerate(value, 1)  # A complete list is numbered by its order.
        for entry in value:
            yield from _extract_numbered_pairs(entry, question_count, max_depth - 1)
    elif isinstance(value, dict):
        entry = {key.lower(): child for key, child in value.items()}
        numbers = [entry[k] for k in _NUMBER_KEYS if _QUESTION_NUMBER.fullmatch(str(entry.get(k)))]
        if numbers:
            yield numbers[0], _extract_answer(entry)
            return
        for key, child in entry.items():
            if _QUESTION_NUMBER.fullmatch(key.strip()):
                yield key, _extract_answer(child)
            else:
                yield from _extract_numbered_pairs(child, question_count, max_depth - 1)


def _extract_answer(value: Any) -> Any:
    if isinstance(value, dict):
        value = next((value[key] for key in _ANSWER_KEYS if key in value), "")
    if isinstance(value, list):
        return " or ".join(map(str, value))
    return "" if value is None else value
