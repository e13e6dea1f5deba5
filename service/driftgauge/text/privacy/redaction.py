"""Masking of personal data and credentials in a JSON value, with each key as context."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any

import orjson

from driftgauge.text.privacy.pii import find_pii, mask_pii
from driftgauge.text.privacy.sensitive_fields import (
    classify_sensitive_answer,
    classify_sensitive_field_name,
    find_sensitive_value_spans,
)

MAX_DEPTH = 128  # including JSON inside strings; anything deeper is masked whole
MAX_TRACKED_VALUES = 256
MIN_TRACKED_LENGTH = 4
MAX_KEY_SEGMENTS = 8
# The values of these keys select a message format, so masking them would make a row invalid.
_STRUCTURAL_KEYS = frozenset({"role", "type", "finish"})
# A segment of a key is tracked on its own, because the key may recur with an altered prefix.
_KEY_SEGMENT = re.compile(r"[A-Za-z0-9]{8,}")
_DIGIT = re.compile(r"\d")  # Every value that needs a preceding cue word contains a digit.

type _MaskScalar = Callable[[str, str, str | None], str]  # (text, key, kind) -> masked text


def mask_json(document: Any) -> Any:
    """Return a masked copy of `document`. A value detected once is masked wherever it recurs."""
    kinds_by_value: dict[str, str] = {}
    has_values = False

    def collect_values(text: str, key: str, kind: str | None) -> str:
        nonlocal has_values
        for start, end, detected_kind in _find_sensitive_spans(text, key, kind):
            has_values = True
            if end - start >= MIN_TRACKED_LENGTH and len(kinds_by_value) < MAX_TRACKED_VALUES:
                kinds_by_value.setdefault(text[start:end], detected_kind)
                if detected_kind == "api_key":
                    segments = _KEY_SEGMENT.findall(text, start, end)[:MAX_KEY_SEGMENTS]
                    for segment in filter(_DIGIT.search, segments):
                        kinds_by_value.setdefault(segment, detected_kind)
        return text

    with_masked_keys = _apply_mask_recursively(document, collect_values)
    if not has_values:
        return with_masked_keys
    alternatives = "|".join(map(re.escape, sorted(kinds_by_value, key=len, reverse=True)))
    recurrence = re.compile(rf"(?<![A-Za-z0-9])(?:{alternatives or '(?!)'})(?![A-Za-z0-9])")

    def mask_scalar(text: str, key: str, kind: str | None) -> str:
        if kind:
            return f"[{kind}]"
        for span in reversed(_find_pii_with_key_as_cue(text, key)):
            text = f"{text[: span[0]]}[{span[2]}]{text[span[1] :]}"
        text = mask_pii(text)
        if key in _STRUCTURAL_KEYS:
            return text
        return recurrence.sub(lambda match: f"[{kinds_by_value[match[0]]}]", text)

    return _apply_mask_recursively(document, mask_scalar)


def _find_sensitive_spans(text: str, key: str, kind: str | None) -> list[tuple[int, int, str]]:
    if kind:
        has_scheme = text.lower().startswith(("bearer ", "basic "))
        return [(text.index(" ") + 1 if has_scheme else 0, len(text), kind)]
    detected = [(span.start, span.end, span.kind) for span in find_pii(text)]
    return [*_find_pii_with_key_as_cue(text, key), *detected, *find_sensitive_value_spans(text)]


def _find_pii_with_key_as_cue(text: str, key: str) -> list[tuple[int, int, str]]:
    """Return the spans that `find_pii` detects in a short `text` when prefixed with `key: `."""
    if not key or len(text) > 256 or not _DIGIT.search(text):
        return []
    prefix = f"{key[-64:].replace('_', ' ')}: "
    offset = len(prefix)
    spans = find_pii(prefix + text)
    return [(s.start - offset, s.end - offset, s.kind) for s in spans if s.start >= offset]


def _apply_mask_recursively(
    value: Any, mask: _MaskScalar, key: str = "", kind: str | None = None, depth: int = 0
) -> Any:
    """Apply `mask` to each string, number and key. `kind` is inherited from a sensitive key."""
    if depth > MAX_DEPTH:
        return "[nested]"
    if isinstance(value, dict):
        sibling_kind = _classify_name_value_object(value)
        masked = {}
        for name, child in value.items():
            child_kind = classify_sensitive_field_name(name[-64:]) or kind
            if name.lower() == "value":
                child_kind = child_kind or sibling_kind
            elif key == "properties" and isinstance(child, dict) and "type" in child:
                child_kind = kind  # a JSON Schema that declares the field
            masked[_mask_pii_in_json_key(name)] = _apply_mask_recursively(
                child, mask, name, child_kind, depth + 1
            )
        return masked
    if isinstance(value, list):
        match value:
            case [str(name), str() | int()] if not kind and (
                pair_kind := _classify_short_field_name(name)
            ):
                return [
                    mask(name, key, None),
                    _apply_mask_recursively(value[1], mask, name, pair_kind),
                ]
        children = [_apply_mask_recursively(child, mask, key, kind, depth + 1) for child in value]
        for index, (previous, current) in enumerate(pairwise(value), 1):
            if not kind and (answer_kind := _classify_sensitive_user_reply(previous, current)):
                children[index]["content"] = mask(current["content"], "content", answer_kind)
        return children
    if value is None or isinstance(value, bool) or value == "":
        return value
    if isinstance(value, str) and not kind and value.lstrip().startswith(("{", "[", '"')):
        with suppress(orjson.JSONDecodeError):
            parsed = orjson.loads(value)
            mapped = _apply_mask_recursively(parsed, mask, key, None, depth + 1)
            # The text is scanned too, since parsing drops duplicate keys and rounds long numbers.
            value = value if mapped == parsed else orjson.dumps(mapped).decode()
    text = mask(str(value), key, kind)
    return value if text == str(value) else text


def _mask_pii_in_json_key(name: str) -> str:
    return _mask_short_key(name) if len(name) <= 64 else mask_pii(name)


_mask_short_key = lru_cache(maxsize=1024)(mask_pii)  # the same few keys recur in every row


def _classify_name_value_object(fields: dict[str, Any]) -> str | None:
    """Return the kind of `value` in an object such as `{"name": "password", "value": ...}`."""
    names = (v for k, v in fields.items() if k.lower() in ("name", "key", "field", "label", "type"))
    return next(
        filter(None, (_classify_short_field_name(n) for n in names if isinstance(n, str))), None
    )


def _classify_sensitive_user_reply(previous: Any, current: Any) -> str | None:
    """Return the kind of a user's bare answer to a turn such as "What is your password?"."""
    match previous, current:
        case {"role": "assistant", "content": str(prompt)}, {"role": "user", "content": str(reply)}:
            return classify_sensitive_answer(prompt, reply)
    return None


def _classify_short_field_name(text: str) -> str | None:
    return classify_sensitive_field_name(text) if len(text) <= 32 and text.count(" ") <= 2 else None
