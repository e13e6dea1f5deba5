"""Parsing of table cells into field values. Invalid cells raise ValueError."""

import ast
import io
import json
import re
import tokenize
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from driftgauge_client.files.columns import Column
from driftgauge_client.files.number_formats import format_stored_number
from driftgauge_client.files.scalars import UnquotedScalar
from driftgauge_client.files.tables import DateTimeCell, InvalidCell, NumberCell

LIST_FIELDS = {
    *("contexts", "reference_contexts", "messages", "turns", "variants", "incorrect_answers"),
    *("choices", "scorers", "instruction_id_list", "kwargs", "expected_tools", "tools_called"),
    "tags",
}
MAPPING_FIELDS = {"human", "scores", "vars", "tool_results", "tags"}
LIST_LITERAL = re.compile(r"""\[\s*(["'{]|\]$)|\[[-0-9.,\s]+\]$""")
NUMBER_DECORATION = re.compile(r"[$€£¥,]|\.0+(?=%?$)")


def parse_cell_value(column: Column, cell: str) -> Any:
    """Return the value of `cell` for `column`: a string, a number, a list or a mapping.

    Raises:
        ValueError: The cell is an `InvalidCell`, or has a malformed list or mapping.
    """
    if isinstance(cell, InvalidCell):
        raise ValueError(f"`{column}` holds {cell}.")
    if isinstance(cell, NumberCell):
        if column.field in ("human", "scores"):
            return cell.number
        if column.field == "numeric_reference":
            return _get_unrounded_text(cell)
    cell = str(cell)
    name, list_match = column.field, LIST_LITERAL.match(cell)
    if column.key is not None or (name == "choices" and column.is_list_entry):
        return cell
    if (name in LIST_FIELDS and list_match) or (name in MAPPING_FIELDS and cell.startswith("{")):
        if (value := _parse_json_or_python_literal(cell)) is None:
            raise ValueError(f"`{column}` is not valid JSON: {cell[:40]!r}.")
        return value
    if (
        name in ("reference", "input", "output")
        and list_match
        and (entries := _parse_json_or_python_literal(cell))
    ):
        # These are free text, so only a list of strings or of chat messages is parsed as a list.
        is_entry = _is_explicit_string if name == "reference" else _is_chat_message
        return entries if isinstance(entries, list) and all(map(is_entry, entries)) else cell
    if name == "incorrect_answers" and not column.is_list_entry:
        if cell.lower() in ("true", "false"):
            return [cell]
        raise ValueError(f'Write `{name}` as ["a", "b"], or in columns incorrect_answer_1, _2, _3.')
    return cell


def use_stored_numbers(cells: Sequence[tuple[Column, str]]) -> list[tuple[Column, str]]:
    """Return a workbook row with stored values, since `number` must not read rounded ones.

    Text scorers keep the displayed `reference`, and the stored one becomes `numeric_reference`. A
    case has only one `output`, so if that is rounded, both columns get their stored values.

    Raises:
        ValueError: `reference` is a date or a time.
    """
    fields = {column.field for column, _ in cells}
    references = [(column, cell) for column, cell in cells if column.field == "reference"]
    for _, cell in references:
        if isinstance(cell, DateTimeCell) and not (
            cell.isdecimal() or "numeric_reference" in fields
        ):
            raise ValueError(
                f"`reference` is the date or time {cell}, but `number` needs a number."
            )
    if any(column.field == "output" and _is_display_lossy(cell) for column, cell in cells):
        return [
            (column, _get_unrounded_text(cell) if column.field in ("output", "reference") else cell)
            for column, cell in cells
        ]
    if "numeric_reference" in fields or not any(_is_display_lossy(c) for _, c in references):
        return list(cells)
    stored = ((replace(column, field="numeric_reference"), cell) for column, cell in references)
    return [*cells, *stored]


def _get_unrounded_text(cell: str) -> str:
    if isinstance(cell, NumberCell):
        return format_stored_number(cell.number, cell.number_format)
    return cell


def _is_display_lossy(cell: str) -> bool:
    """Return whether the format adds more than currency symbols, commas and a zero fraction."""
    if not isinstance(cell, NumberCell):
        return False
    return NUMBER_DECORATION.sub("", cell) != _get_unrounded_text(cell)


def _is_explicit_string(entry: object) -> bool:
    return isinstance(entry, str) and not isinstance(entry, UnquotedScalar)


def _is_chat_message(entry: object) -> bool:
    match entry:
        case {"role": "system" | "developer" | "user" | "assistant" | "tool"}:
            return True
        case {"type": "human" | "ai" | "tool", "content": _}:
            return True
    return False


def _parse_json_or_python_literal(cell: str) -> Any:
    """Parse `cell` as JSON or as a Python literal, as pandas writes lists, or return None."""
    try:
        return json.loads(cell, parse_int=UnquotedScalar, parse_float=UnquotedScalar, strict=False)
    except json.JSONDecodeError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # invalid escape sequences
            value = ast.literal_eval(_insert_missing_commas(cell))
        return json.loads(json.dumps(value), parse_int=UnquotedScalar, parse_float=UnquotedScalar)
    except ValueError, SyntaxError, TypeError, MemoryError, tokenize.TokenError:
        return None


def _insert_missing_commas(cell: str) -> str:
    """Insert the commas that NumPy's repr omits. Python would concatenate adjacent strings."""
    pieces, is_after_value = [], False
    for token in tokenize.generate_tokens(io.StringIO(cell).readline):
        if not token.string.strip():
            continue
        if token.type == tokenize.COMMENT:
            raise ValueError("Text follows the list.")
        is_scalar = token.type in (tokenize.STRING, tokenize.NUMBER)
        if is_after_value and (is_scalar or token.string == "{"):
            pieces.append(",")
        pieces.append(token.string)
        is_after_value = is_scalar or token.string == "}"
    return " ".join(pieces)
