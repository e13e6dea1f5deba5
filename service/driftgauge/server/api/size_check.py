"""Checking a JSON body against its schema's size limits before it is parsed.

Parsing takes up to 45 times a body's size in memory. This scan allocates nothing per value: it
skips small values with one regular expression, and descends only into large ones.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import orjson
from marshmallow import RAISE, Schema, fields, validate
from werkzeug.exceptions import RequestEntityTooLarge

from driftgauge.core.item import MAX_ITEMS
from driftgauge.errors import BadRequest, InvalidRequest
from driftgauge.serialization.schema import (
    MAX_DEPTH,
    MAX_NAME_LENGTH,
    MAX_TEXT_LENGTH,
    format_name_suggestion,
)
from driftgauge.server.api.connection import build_too_large_error

# The fields that hold saved reports, which may be larger than the requests that produced them.
REPORT_FIELDS = frozenset({"resume", "baseline", "candidate", "reports"})

MIN_SCANNED_BYTES = 2**17  # a smaller body is parsed at once
SMALL_VALUE_BYTES = 2000  # too short for a list of more than 1,000 entries
MAX_SKIPPED_DEPTH = MAX_DEPTH + 16  # free-form JSON, and the report or row around it
MAX_UNKNOWN_FIELDS = 100
# A body may have BASE_CONTAINER_COUNT arrays and objects, plus one per BYTES_PER_CONTAINER bytes.
BASE_CONTAINER_COUNT, BYTES_PER_CONTAINER = 500_000, 16

_STRING_SOURCE = rb'"[^"\\]*+(?:\\.?[^"\\]*+)*+(?:"|\Z)'
_CHARACTER_SOURCE = (
    rb'[^"\\][\x80-\xbf]*+|\\u[dD][89abAB]..\\u....|\\u....|\\.'  # one code point, in any spelling
)
_SPACE = re.compile(rb"\s*+")
_KEY = re.compile(rb"(%s)\s*+:\s*+" % _STRING_SOURCE, re.DOTALL)
_SEPARATOR = re.compile(rb"\s*+([,\]}])\s*+")

type _Field = fields.Field[Any] | None  # None for a value that the schema does not describe


def check_json_size_limits(body: bytearray, schema: Schema, max_body_bytes: int) -> None:
    """Raise a 413 or a 422 if `body` exceeds a limit. `max_body_bytes` excludes saved reports."""
    if len(body) <= min(max_body_bytes, MIN_SCANNED_BYTES):
        return
    if len(body) > max_body_bytes and not any(b'"%s"' % f.encode() in body for f in REPORT_FIELDS):
        raise build_too_large_error(max_body_bytes)
    scanner = _Scanner(body)
    scanner.check_root(_find_match_end(_SPACE, body, 0), schema)
    if len(body) - scanner.report_bytes > max_body_bytes:
        raise build_too_large_error(max_body_bytes)
    _check_container_count(body)
    if {"repeats", "outputs"} <= schema.fields.keys():
        _check_repeated_item_count(scanner.case_count, scanner.root_scalars)


def _check_repeated_item_count(case_count: int, root_scalars: dict[str, object]) -> None:
    """Refuse a `cases` request in which every case is repeated, if that exceeds MAX_ITEMS."""
    repeats, repeats_every_case = root_scalars.get("repeats"), root_scalars.get("outputs") != "keep"
    if repeats_every_case and isinstance(repeats, int) and case_count * repeats > MAX_ITEMS:
        raise InvalidRequest("", f"This plans over {MAX_ITEMS:,} items. Split the request.")


def _check_container_count(body: bytearray) -> None:
    limit = BASE_CONTAINER_COUNT + len(body) // BYTES_PER_CONTAINER
    if body.count(b"{") + body.count(b"[") <= limit:
        return
    if re.match(rb'(?s)(?:(?:[^"\[{]++|%s)*+[\[{]){%d}+' % (_STRING_SOURCE, limit + 1), body):
        raise RequestEntityTooLarge(
            f"The body has over {limit:,} arrays and objects in {len(body):,} bytes. "
            "Split the request."
        )


class _Scanner:
    """Each `check_` method takes the offset of a value, and returns the offset after it."""

    def __init__(self, body: bytearray) -> None:
        self._body = body
        self.report_bytes = 0
        self.case_count = 0
        self.root_scalars: dict[str, object] = {}  # the short values of top-level fields

    def check_root(self, start: int, schema: Schema) -> int:
        if self._body.startswith(b"{", start):
            return self._check_object(start, schema, "")
        return self._check_value(start, None, "")

    def _check_value(self, start: int, field: _Field, path: str) -> int:
        body, window_end = self._body, start + SMALL_VALUE_BYTES
        end = _find_match_end(_compile_json_value_pattern(), body, start, window_end)
        if end < window_end and not body.startswith((b"[", b"{"), end):
            return end
        if body.startswith(b'"', start):
            return self._check_string_length(start, field, path)
        if isinstance(field, fields.Nested) and body.startswith(b"{", start):
            return self._check_object(start, field.schema, path)
        if body.startswith((b"[", b"{"), start):
            return self._check_collection(start, field, path)
        return _find_match_end(_compile_json_value_pattern(), body, start)

    def _check_string_length(self, start: int, field: _Field, path: str) -> int:
        end = _find_match_end(_compile_json_value_pattern(), self._body, start)
        limit = _get_max_length(field) or (
            None if isinstance(field, fields.String) else MAX_TEXT_LENGTH
        )
        if (
            limit
            and end - start > limit
            and _compile_overlong_string_pattern(limit).match(self._body, start)
        ):
            raise InvalidRequest(path, f"Give at most {limit:,} characters.")
        return end

    def _check_object(self, start: int, schema: Schema, path: str) -> int:
        known = {field.data_key or name: field for name, field in schema.load_fields.items()}

        def check_member(offset: int, index: int, name: str) -> int:
            member_path = f"{path}.{name}" if path else name
            if name not in known and schema.unknown == RAISE:
                raise InvalidRequest(
                    member_path, f"Unknown field. {format_name_suggestion(name, known)}"
                )
            end = self._check_value(offset, known.get(name), member_path)
            if member_path in REPORT_FIELDS:
                self.report_bytes += end - offset
            if not path and end - offset <= MAX_NAME_LENGTH:
                with suppress(orjson.JSONDecodeError):
                    self.root_scalars[name] = orjson.loads(self._body[offset:end])
            return end

        try:
            return self._visit_entries(start, len(known) + MAX_UNKNOWN_FIELDS, check_member)
        except _TooManyEntries as error:
            raise InvalidRequest(path, f"Give at most {error.limit:,} fields.") from None

    def _check_collection(self, start: int, field: _Field, path: str) -> int:
        limit, element = _get_max_length(field), _get_element_field(field)

        def check_entry(offset: int, index: int, name: str) -> int:
            if path == "cases":
                self.case_count = index + 1
            return self._check_value(
                offset, element, f"{path}.{name}" if name else f"{path}[{index}]"
            )

        try:
            if element and (limit or isinstance(field, fields.Mapping)):
                return self._visit_entries(start, limit or MAX_ITEMS, check_entry)
            return self._skip_entries(start, limit or MAX_ITEMS, path)
        except _TooManyEntries as error:
            raise InvalidRequest(path, f"Give at most {error.limit:,} entries.") from None

    def _skip_entries(self, start: int, max_entries: int, path: str) -> int:
        end = _find_match_end(_compile_entries_pattern(max_entries), self._body, start + 1)
        if self._body.startswith(b",", end):
            raise _TooManyEntries(max_entries)
        if self._body.startswith((b"[", b"{"), end):
            raise _build_depth_error(path)
        return end + 1

    def _visit_entries(
        self, start: int, max_entries: int, visit: Callable[[int, int, str], int]
    ) -> int:
        """Call `visit(offset, index, key)` on each value of the array or object at `start`."""
        body, is_object = self._body, self._body.startswith(b"{", start)
        offset = _find_match_end(_SPACE, body, start + 1)
        if body.startswith((b"]", b"}"), offset):
            return offset + 1
        for index in range(max_entries):
            name = ""
            if is_object:
                name, offset = self._read_key(offset)
            offset = visit(offset, index, name)
            if not (separator := _SEPARATOR.match(body, offset)):
                raise _build_syntax_error(offset)
            if separator[1] != b",":
                return separator.end(1)
            offset = separator.end()
        raise _TooManyEntries(max_entries)

    def _read_key(self, offset: int) -> tuple[str, int]:
        """Return the key at `offset`, truncated to MAX_NAME characters, and its value's offset."""
        if key := _KEY.match(self._body, offset):
            if key.end(1) - offset > 12 * MAX_NAME_LENGTH:
                prefix = self._body[offset + 1 : offset + MAX_NAME_LENGTH]
                return prefix.decode(errors="replace"), key.end()
            with suppress(orjson.JSONDecodeError):
                return orjson.loads(key[1])[:MAX_NAME_LENGTH], key.end()
        raise _build_syntax_error(offset)


class _TooManyEntries(Exception):
    def __init__(self, limit: int) -> None:
        self.limit = limit


def _get_max_length(field: _Field) -> int | None:
    validators = field.validators if field else ()
    return next(
        (validator.max for validator in validators if isinstance(validator, validate.Length)), None
    )


def _get_element_field(field: _Field) -> _Field:
    """Return the field of a collection's elements, or None if there is none to check.

    The rows of a list that is validated row by row are not checked, so one invalid row does not
    reject the others.
    """
    if isinstance(field, fields.List) and getattr(field, "validates_elements", True):
        return field.inner
    return field.value_field if isinstance(field, fields.Mapping) else None


def _find_match_end(pattern: re.Pattern[bytes], body: bytearray, *bounds: int) -> int:
    match = pattern.match(body, *bounds)
    return match.end() if match else bounds[0]


@cache
def _build_container_regex_source() -> bytes:
    """Return a pattern for a possibly truncated array or object; it fails on too deep nesting."""
    source = b"(?!)"
    for _ in range(MAX_SKIPPED_DEPTH):
        source = rb'[\[{](?:[^"\[\]{}]++|%s|%s)*+(?:[\]}]|\Z)' % (_STRING_SOURCE, source)
    return source


@cache
def _compile_json_value_pattern() -> re.Pattern[bytes]:
    sources = _STRING_SOURCE, _build_container_regex_source()
    return re.compile(rb'%s|%s|[^"\[\]{},]*+' % sources, re.DOTALL)


@cache
def _compile_entries_pattern(max_entries: int) -> re.Pattern[bytes]:
    """Return a pattern for up to `limit` entries; a comma follows the match if there are more."""
    entry = rb'(?:[^"\[\]{},]++|%s|%s)*+' % (_STRING_SOURCE, _build_container_regex_source())
    return re.compile(rb"%s(?:,%s){0,%d}+" % (entry, entry, max_entries - 1), re.DOTALL)


@cache
def _compile_overlong_string_pattern(max_length: int) -> re.Pattern[bytes]:
    return re.compile(rb'"(?:%s){%d}+' % (_CHARACTER_SOURCE, max_length + 1), re.DOTALL)


def _build_depth_error(path: str) -> InvalidRequest:
    return InvalidRequest(path, f"Nested more than {MAX_DEPTH} levels deep.")


def _build_syntax_error(offset: int) -> BadRequest:
    return BadRequest(f"The body is not strict JSON in UTF-8: unexpected data at byte {offset:,}.")
