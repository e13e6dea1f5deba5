"""JSON scorers: `json` validates syntax and a schema, and `json_match` compares fields."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Any, override
from unicodedata import normalize

import orjson
from marshmallow import ValidationError

from driftgauge.core.case import Case, Response
from driftgauge.core.score import Metric, Score
from driftgauge.errors import Unmeasured
from driftgauge.scorers.base import BadReference, Check, Scorer, ScorerOptions
from driftgauge.scorers.text_checks import IgnoreCase
from driftgauge.serialization.schema import MAX_DEPTH, JsonValue
from driftgauge.text.parsers.judge_replies import (
    find_single_json_container,
    parse_json_container,
    strip_code_fence,
)

MAX_SCHEMA_TIMEOUTS = 3


@dataclass(frozen=True, kw_only=True)
class JsonOptions(ScorerOptions):
    """The output is one JSON value."""

    schema: Annotated[
        Any, JsonValue("A JSON Schema for the output. Each `$ref` must be local.")
    ] = None
    allow_fence: Annotated[bool, "Accept a Markdown code fence around the JSON."] = False

    def __post_init__(self) -> None:
        if self.schema is None:
            return
        from driftgauge.scorers.json_schema import check_schema

        try:
            check_schema(orjson.dumps(self.schema))
        except ValueError as error:
            raise ValidationError(str(error), "schema") from None


class ValidJson(Scorer[JsonOptions]):
    Options = JsonOptions
    is_binary = True
    version = 2
    timeout_count = 0  # validation stops after MAX_SCHEMA_TIMEOUTS

    @override
    async def score(self, case: Case, response: Response) -> Score:
        text = strip_code_fence(response.text) if self.options.allow_fence else response.text
        try:
            value = orjson.loads(text)
        except orjson.JSONDecodeError as error:
            return Score(0, {"fault": f"Not JSON: {error}"})
        if self.options.schema is None:
            return Score(1)
        violation = await asyncio.to_thread(self._find_schema_violation, value, text)
        return Score(0, {"fault": violation}) if violation else Score(1)

    def _find_schema_violation(self, value: Any, text: str) -> str | None:
        from driftgauge.scorers.json_schema import find_first_violation

        if self.timeout_count < MAX_SCHEMA_TIMEOUTS:
            try:
                return find_first_violation(self.options.schema, value, len(text))
            except TimeoutError, RecursionError:
                self.timeout_count += 1
        raise Unmeasured("too_complex", "Validation timed out. Simplify `schema`.")


JsonPath = tuple[str | int, ...]  # object keys, after an index if the root is an array

_ABSENT = object()
_INVALID_REFERENCE = "The reference must be a JSON value, or a text that contains only one."


@dataclass(frozen=True, slots=True)
class _Element:
    """An element of a list `reference`. `Case` stores it as text, so `1` and `"1"` both match."""

    text: str


@dataclass(frozen=True, kw_only=True)
class JsonMatchOptions(ScorerOptions):
    """The share of the reference's fields that the output's JSON has right."""

    ignore_case: IgnoreCase = False
    per_field: Annotated[bool, "Give each field a metric, `<name>_<field>`."] = True


class JsonMatch(Check[JsonMatchOptions]):
    Options = JsonMatchOptions
    version = 2
    required_fields = ("output", "reference")

    @override
    def validate_case(self, case: Case) -> None:
        if not _parse_references(case):
            raise BadReference(_INVALID_REFERENCE)

    @override
    def get_case_metrics(self, case: Case) -> dict[str, Metric]:
        if not self.options.per_field:
            return {}
        paths = (
            path for candidate in _parse_references(case) for path, _ in _iter_leaves(candidate)
        )
        metric = Metric(
            self.metric.better, about="The share of outputs that have this field right."
        )
        return {name: metric for path in paths if (name := self._get_field_metric_name(path))}

    @override
    def check(self, case: Case, response: Response) -> Score:
        output, references = _extract_json_from_prose(response.text), _parse_references(case)
        if not references:
            raise BadReference(_INVALID_REFERENCE)
        same_type = [candidate for candidate in references if type(candidate) is type(output)]
        scores = (
            self._compare_with_reference(reference, output) for reference in same_type or references
        )
        return max(scores, key=lambda score: score.value or 0)

    def _compare_with_reference(self, reference: object, output: object) -> Score:
        matches_by_path = {
            path: self._is_equal(value, _get_value_at_path(output, path))
            for path, value in _iter_leaves(reference)
        }
        if isinstance(reference, list) and isinstance(output, list):
            matches_by_path |= {(index,): False for index in range(len(reference), len(output))}
        wrong_paths = [
            ".".join(map(str, path)) for path, is_equal in matches_by_path.items() if not is_equal
        ]
        type_error = {}
        if isinstance(reference, dict | list) and type(output) is not type(reference):
            type_name = "object" if isinstance(reference, dict) else "array"
            type_error = {"fault": f"The output has no one JSON {type_name}."}
        matches_by_metric = defaultdict(list)
        for path, is_equal in matches_by_path.items():
            if name := self._get_field_metric_name(path):
                matches_by_metric[name].append(is_equal)
        rates = {name: fmean(values) for name, values in matches_by_metric.items()}
        return Score(
            1 - len(wrong_paths) / len(matches_by_path), {"wrong": wrong_paths, **type_error}, rates
        )

    def _get_field_metric_name(self, path: JsonPath) -> str | None:
        """Return the metric of `path`, or None if it has no keys. Array indexes are ignored."""
        keys = [key for key in path if isinstance(key, str)]
        return f"{self.name}_{'.'.join(keys)}" if keys else None

    def _is_equal(self, expected: object, actual: object, depth: int = MAX_DEPTH) -> bool:
        """Compare as JSON values: 1 equals 1.0, but neither true nor "1"."""
        match expected, actual:
            case _Element(text), _:
                value = text if isinstance(actual, str) else _try_parse_unfenced_json(text)
                return value is not _ABSENT and self._is_equal(value, actual)
            case str(first), str(second):
                if self.options.ignore_case:
                    first, second = first.casefold(), second.casefold()
                return normalize("NFC", first) == normalize("NFC", second)
            case list(first), list(second) if depth and len(first) == len(second):
                return all(
                    self._is_equal(a, b, depth - 1) for a, b in zip(first, second, strict=True)
                )
            case dict(first), dict(second) if depth and first.keys() == second.keys():
                return all(self._is_equal(first[key], second[key], depth - 1) for key in first)
        return isinstance(expected, bool) == isinstance(actual, bool) and expected == actual


def _try_parse_unfenced_json(text: str) -> object:
    """Return the JSON value of `text`, or `_ABSENT` if it is not valid JSON."""
    try:
        return orjson.loads(strip_code_fence(text))
    except orjson.JSONDecodeError:
        return _ABSENT


def _extract_json_from_prose(text: str) -> object:
    """Return the one JSON value in `text`, which may have prose around it, or `_ABSENT`."""
    if (value := _try_parse_unfenced_json(text)) is not _ABSENT:
        return value
    # `find_single_json_container` recognizes an array only at the start of a line.
    start, end = text.find("["), text.rfind("]") + 1
    if 0 <= start < end and "{" not in text[:start] + text[end:]:
        value = _try_parse_unfenced_json(text[start:end])
    if value is _ABSENT and (document := find_single_json_container(text)) is not None:
        return document
    return value


def _parse_references(case: Case) -> list[object]:
    """Return the acceptable JSON values. A list is one array, and may also list alternatives."""
    if isinstance(case.reference, dict):
        return [case.reference]
    if not isinstance(case.reference, list):
        return [
            value
            for value in map(_try_parse_unfenced_json, case.references)
            if value is not _ABSENT
        ]
    elements = [
        value if isinstance(value := parse_json_container(text), dict) else _Element(text)
        for text in case.reference
    ]
    has_alternatives = all(isinstance(element, dict) and element for element in elements)
    return [*elements, elements] if has_alternatives else [elements]


def _iter_leaves(value: object, parent_path: JsonPath = ()) -> Iterator[tuple[JsonPath, object]]:
    """Yield the path and value of each leaf of `value`. A nested array is one leaf."""
    if isinstance(value, dict) and value and len(parent_path) <= MAX_DEPTH:
        for key, child in value.items():
            yield from _iter_leaves(child, (*parent_path, key))
    elif isinstance(value, list) and value and not parent_path:
        for index, child in enumerate(value):
            yield from _iter_leaves(child, (index,))
    else:
        yield parent_path, value


def _get_value_at_path(value: object, path: JsonPath) -> object:
    for key in path:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list) and key < len(value) else _ABSENT
        else:
            value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value
