"""Type resolution for unquoted scalars.

The parsers preserve the source text of these scalars. The field then determines the type:
`reference: 1.10` is a string, and `min: 0.80` is a number.
"""

import json
import re
from collections.abc import Callable
from typing import Any

# Fields whose value is a string, or a list or mapping of strings.
TEXT_FIELDS = frozenset(
    {
        *("id", "input", "content", "output", "contexts", "reference_contexts", "turns", "a", "b"),
        *("label", "labels", "group", "unit", "question", "correct_answer", "incorrect_answers"),
        *("category", "value", "pattern", "criteria", "steps", "name", "metric", "vocabulary"),
        *("model", "models", "judge", "embedder", "system", "template", "templates", "stop"),
        *("difficulty", "variants", "protect", "file", "sheet", "columns", "encoding"),
        *("choices", "tool_call_id", "extract", "paraphraser", "numeric_reference"),
    }
)
# Fields with user-defined keys, which must not be interpreted as field names.
DATA_FIELDS = frozenset(
    {
        *("schema", "kwargs", "human", "scores", "response_format"),
        *("tools", "tool_calls", "function_call", "tool_results", "expected_tools"),
    }
)

NULLS = ("", "~", "null", "Null", "NULL")
INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
ZERO_PADDED = re.compile(r"0[0-9]+")


class UnquotedScalar(str):
    """The source text of a scalar that was written without quotes."""

    __slots__ = ()


def resolve_scalars_by_field(tree: Any, field: str = "", is_text: bool = False) -> Any:
    """Resolve each unquoted scalar in `tree` as YAML 1.2 does, except in string fields.

    Args:
        tree: A parsed value.
        field: The key under which `tree` is stored.
        is_text: Whether `tree` is inside a string field.
    """
    if field == "vars":
        return _map_unquoted_scalars(tree, _parse_if_lossless)
    if field in DATA_FIELDS or (field == "reference" and _contains_object(tree)):
        return _map_unquoted_scalars(tree, _parse_unless_zero_padded)
    if field == "answer" and isinstance(tree, UnquotedScalar) and INTEGER.fullmatch(tree):
        return int(tree)
    if field == "tags" and isinstance(tree, dict):  # user-defined keys, whose values are strings
        values = {name: resolve_scalars_by_field(v, is_text=True) for name, v in tree.items()}
        return {name: value for name, value in values.items() if value not in (None, "")}
    if field in ("templates", "columns"):  # user-defined keys
        return resolve_scalars_as_text(tree)
    is_text = is_text or field in TEXT_FIELDS or field in ("reference", "answer")
    if isinstance(tree, list):
        return [resolve_scalars_by_field(entry, "", is_text) for entry in tree]
    if isinstance(tree, dict):
        return {key: resolve_scalars_by_field(value, key, is_text) for key, value in tree.items()}
    if isinstance(tree, bool) and is_text:
        return json.dumps(tree)
    if isinstance(tree, UnquotedScalar):
        return _parse_text_or_null(tree) if is_text else parse_scalar(tree)
    return tree


def resolve_scalars_as_text(tree: Any) -> Any:
    """Resolve each unquoted scalar in `tree` to a string, or to None for a null."""
    return _map_unquoted_scalars(tree, _parse_text_or_null)


def parse_scalar(scalar: str) -> str | float | None:
    """Parse `scalar` as None, a boolean or a number, or else return it as a string."""
    if scalar in NULLS:
        return None
    if scalar.lower() in ("true", "false"):
        return scalar.lower() == "true"
    if INTEGER.fullmatch(scalar):
        return int(scalar)
    return float(scalar) if DECIMAL.fullmatch(scalar) else str(scalar)


def _parse_text_or_null(scalar: str) -> str | None:
    return None if scalar in NULLS else str(scalar)


def _parse_unless_zero_padded(scalar: str) -> object:
    """Parse `scalar`, keeping a zero-padded value such as a postcode as a string."""
    return str(scalar) if ZERO_PADDED.fullmatch(scalar) else parse_scalar(scalar)


def _parse_if_lossless(scalar: str) -> object:
    """Parse `scalar` only if a prompt would render the result as the same text."""
    value = parse_scalar(scalar)
    return value if value is None or json.dumps(value) == scalar else str(scalar)


def _contains_object(tree: Any) -> bool:
    return any(isinstance(entry, dict) for entry in (tree if isinstance(tree, list) else [tree]))


def _map_unquoted_scalars(tree: Any, parse: Callable[[str], object]) -> Any:
    if isinstance(tree, list):
        return [_map_unquoted_scalars(entry, parse) for entry in tree]
    if isinstance(tree, dict):
        return {key: _map_unquoted_scalars(value, parse) for key, value in tree.items()}
    return parse(tree) if isinstance(tree, UnquotedScalar) else tree
