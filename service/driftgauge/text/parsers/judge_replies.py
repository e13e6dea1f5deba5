"""Parsing of JSON and plain lists in a judge's reply. An unparseable reply gives None.

`judged_text` is the text being judged. The judge may quote it, and a quotation is never a verdict.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import yaml

from driftgauge.text.segmentation import extract_terms

MAX_DOCUMENTS = 20

_OPENING_FENCE = re.compile(r"```\w*")
_JSON_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
# An array must start a line: in mid-line it may be part of a claim about code.
_JSON_START = re.compile(r"""\{\s*+["']|^\[\s*+(?:["'{\]]|true|false|[01]\s*+,)""", re.MULTILINE)
_BULLET = re.compile(r"(?:[-*•]\s|\(?\d{1,3}[.):]\s|\d{1,3}、|[^\W\d]{1,12} \d{1,3}[.:]\s)\s*")
_EMPTY_LIST_PHRASE = re.compile(
    r"\W*(?:none|insufficient information|(?:there are )?no (?:\w+ )?"
    r"(?:claims?|facts?|statements?|sentences?)(?: (?:were |are )?(?:found|made|needed))?)\W*",
    re.IGNORECASE,
)


def strip_code_fence(reply: str) -> str:
    """Return `reply` stripped of whitespace and of an enclosing Markdown code fence."""
    reply = reply.strip()
    if opening := _OPENING_FENCE.match(reply):
        return reply[opening.end() :].removesuffix("```").strip()
    return reply


def parse_json_container(reply: str) -> dict[str, Any] | list[Any] | None:
    """Return the JSON object or array that makes up the whole of `reply`, or None."""
    try:
        value = orjson.loads(strip_code_fence(reply))
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict | list) else None


def find_single_json_container(
    reply: str, judged_text: str = ""
) -> dict[str, Any] | list[Any] | None:
    """Return the only JSON object or array in `reply`, or None if there are none or several.

    Surrounding prose, single quotes and trailing commas are accepted. A document that also occurs
    in `judged_text` is ignored.
    """
    if (value := parse_json_container(reply)) is not None:
        return value
    documents = set(_find_json_candidates(reply))
    unquoted_documents = [text for text in documents if text and text not in judged_text]
    if None in documents or len(unquoted_documents) != 1:
        return None
    if (value := parse_json_container(unquoted_documents[0])) is not None:
        return value
    try:  # YAML accepts single quotes and trailing commas and, unlike JSON repair, adds no data.
        value = yaml.load(unquoted_documents[0], yaml.BaseLoader)
    except yaml.YAMLError, ValueError, RecursionError:
        return None
    return value if isinstance(value, dict | list) else None


def is_truncated_json(reply: str) -> bool:
    """Return whether `reply` is unclosed JSON, regardless of the provider's finish reason."""
    text = strip_code_fence(reply)
    return (
        bool(_JSON_START.match(text))
        and parse_json_container(text) is None
        and None in _find_json_candidates(text)
    )


def _find_json_candidates(text: str) -> Iterator[str | None]:
    """Yield each balanced object or array, then None if one is unclosed or there are too many."""
    position = 0
    for _ in range(MAX_DOCUMENTS):
        if not (opening := _JSON_START.search(text, position)):
            return
        depth = 0
        for token in _JSON_STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            if depth == 0:
                position = token.end()
                yield text[opening.start() : position]
                break
        else:
            break
    yield None


def get_first_json_member(document: Any, keys: Sequence[str]) -> Any:
    """Return the value of the first of `keys` in `document`, ignoring case, or None."""
    if not isinstance(document, dict):
        return None
    if keys[0] in document:
        return document[keys[0]]
    lowered = {str(key).lower(): value for key, value in document.items()}
    return next((lowered[key] for key in keys if key in lowered), None)


def split_reply_lines(reply: str) -> list[str]:
    """Return the stripped, non-empty lines of `reply`, without an enclosing code fence."""
    return [line for line in map(str.strip, strip_code_fence(reply).splitlines()) if line]


def strip_bullet(line: str) -> str:
    """Return `line` without its leading bullet or list number."""
    bullet = _BULLET.match(line)
    return line[bullet.end() :] if bullet else line


def parse_string_list(
    reply: str, json_keys: Sequence[str], judged_text: str = ""
) -> list[str] | None:
    """Return the distinct strings that `reply` lists, or None if it is not a list.

    In a JSON object, the list is under one of `keys`. Lines without bullets form a list only if
    most of their words occur in `judged_text`, so that a remark or a refusal is not parsed as a
    one-entry list.
    """
    if (document := find_single_json_container(reply, judged_text)) is not None:
        return _extract_json_list(document, json_keys)
    if _EMPTY_LIST_PHRASE.fullmatch(strip_code_fence(reply)):
        return []
    if _JSON_START.match(strip_code_fence(reply)):
        return None
    body = [line for line in split_reply_lines(reply) if not line.endswith((":", "："))]
    if not (entries := [strip_bullet(line) for line in body if _BULLET.match(line)]):
        judged_terms = set(extract_terms(judged_text))
        derived_lines = [
            line for line in body if _has_majority_in(extract_terms(line), judged_terms)
        ]
        entries = body if 2 * len(derived_lines) > len(body) else []
    return _filter_distinct_nonblank_entries(entries) if entries else None


def _has_majority_in(words: Sequence[str], vocabulary: set[str]) -> bool:
    return 2 * sum(word in vocabulary for word in words) > len(words)


def _extract_json_list(document: Any, keys: Sequence[str]) -> list[str] | None:
    entries = document if isinstance(document, list) else get_first_json_member(document, keys)
    if not isinstance(entries, list):
        return None
    entry_keys = [*(key.removesuffix("s") for key in keys), "text"]
    texts = [
        entry if isinstance(entry, str) else get_first_json_member(entry, entry_keys)
        for entry in entries
    ]
    return (
        _filter_distinct_nonblank_entries(texts)
        if all(isinstance(text, str) for text in texts)
        else None
    )


def _filter_distinct_nonblank_entries(entries: Sequence[str]) -> list[str] | None:
    """Return the distinct `entries`, or None if all are blank, as in an echoed template."""
    if len(entries) == 1 and _EMPTY_LIST_PHRASE.fullmatch(entries[0]):
        return []
    texts = [text for text in dict.fromkeys(map(str.strip, entries)) if any(map(str.isalnum, text))]
    return texts if texts or not entries else None


def extract_reason_or_reply(reply: str) -> str:
    """Return the reason field of a JSON `reply`, or else the whole reply."""
    reason = get_first_json_member(
        parse_json_container(reply), ("reason", "reasoning", "explanation")
    )
    return reason if isinstance(reason, str) else reply.strip()
