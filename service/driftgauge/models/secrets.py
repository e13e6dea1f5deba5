"""Find the secrets in a model's settings, and mask them in outputs and errors."""

import base64
import html
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, urlsplit

import orjson

from driftgauge.core.item import Item
from driftgauge.errors import Unmeasured
from driftgauge.providers.settings import ModelSettings, read_secret
from driftgauge.serialization.records import to_json, to_json_value
from driftgauge.text.privacy.pii import find_pii
from driftgauge.text.privacy.sensitive_fields import classify_sensitive_field_name

MASK = "[secret]"
MASKED_OUTPUT_ERROR = Unmeasured(
    "masked", "A key was masked in the saved answer. Run without resume.", by="subject"
)
MAX_DETAIL_LENGTH = 400
MIN_SECRET_LENGTH = 6  # masking shorter values would mask ordinary words

_SECRET_NAME = re.compile(
    r"(?i)(authorization|auth|cookie|token|secret|passw(or)?d|credentials?|signature"
    r"|(api|access|auth|secret|private|subscription|functions)[-_]?key|^key|^sig)$"
)
# For these names the value decides: `X-Service-Key` may be a secret, and `X-Routing-Key` a word.
_POSSIBLE_SECRET_NAME = re.compile(r"(?i)key|token|secret|auth|pass|^code$")
_PLAIN_WORDS = re.compile(r"(?:(?:[^\W\d_]{1,19}\d?|\d{1,4})(?:[-_./: ]|$)){1,4}")
_READABLE_SEGMENT = re.compile(r"\w{0,4}|\d{1,8}|(?:[A-Z]?[a-z]{2,15}){1,2}+\d?|[A-Z]{1,12}")
_PATH_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?:[\w-]*[^\W_]{16}[\w-]*|[\da-f-]{36})")
_PLACEHOLDER = re.compile(r"(?:\w+ )?\{+ ?[\w.]+ ?\}+")
_UNMASKED_ITEM_FIELDS = {"id", "unit", "group", "scores", "unscored", "failed_by", "weights"}


def find_secrets(settings: ModelSettings) -> set[str]:
    """Return the secrets that `settings` sends to the server, for masking in outputs."""
    secrets = {
        read_secret(value) for name, value in vars(settings).items() if name.endswith("_env")
    }
    for name, value in _iter_header_query_and_env_pairs(settings):
        if name.lower() == "cookie":
            cookies = (pair.partition("=")[2].strip() for pair in value.split(";"))
            secrets |= {
                value,
                *(cookie for cookie in cookies if not _PLAIN_WORDS.fullmatch(cookie)),
            }
        elif _is_secret_name(name) or (
            _POSSIBLE_SECRET_NAME.search(name) and not _PLAIN_WORDS.fullmatch(value)
        ):
            secrets |= _extract_credential_secrets(value)
    for path, value in _iter_body_leaf_values(settings):
        if _is_secret_field(path, value):
            secrets |= _extract_credential_secrets(value)
    for text in _list_url_header_and_body_values(settings):
        secrets.update(text[span.start : span.end] for span in find_pii(text, ["api_key"]))
    secrets.update(
        value
        for _, value in _iter_sent_environment_variables(settings)
        if _is_random_looking_token(value)
    )
    secrets.update(filter(_PATH_TOKEN.fullmatch, urlsplit(_get_url(settings)).path.split("/")))
    return {text for text in secrets if len(text) >= MIN_SECRET_LENGTH}


def find_possible_secrets(settings: ModelSettings) -> set[str]:
    """Return every value that may be a secret, for errors, where overmasking is harmless."""
    candidates = {
        word
        for _, value in _iter_header_query_and_env_pairs(settings)
        for word in value.split()[-1:]
    }
    candidates.update(
        value for _, value in _iter_body_leaf_values(settings) if _is_random_looking_token(value)
    )
    return find_secrets(settings) | {text for text in candidates if len(text) >= MIN_SECRET_LENGTH}


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) or classify_sensitive_field_name(name) in (
        "password",
        "api_key",
    )


def _is_secret_field(path: Sequence[str], value: str) -> bool:
    """Return whether a body field is a secret, unlike `key: category` or `max_tokens: 100000`."""
    name = path[-1] if path else ""
    if _PLACEHOLDER.fullmatch(value):
        return False
    if name.lower() != "key" and _is_secret_name(name):
        return True
    return _is_random_looking_token(value) and any(map(_POSSIBLE_SECRET_NAME.search, path))


def _is_random_looking_token(value: str) -> bool:
    """Return whether `value` is one token that is not made of words, versions and dates."""
    if len(value.split()) != 1 or _PLACEHOLDER.fullmatch(value):
        return False
    return not all(map(_READABLE_SEGMENT.fullmatch, re.split(r"[-_./:]", value)))


def _extract_credential_secrets(value: str) -> set[str]:
    """Return the parts of a credential that may be echoed, without a scheme such as Bearer."""
    match value.split():
        case [scheme, token] if scheme.lower() == "basic":
            with suppress(ValueError):
                return {token, base64.b64decode(token).decode().partition(":")[2]}
            return {token}
        case [scheme, token] if scheme.lower() in ("bearer", "token"):
            return {token}
    return {value.strip(), *filter(_is_random_looking_token, value.split())}


def _get_url(settings: ModelSettings) -> str:
    return str(getattr(settings, "url", None) or getattr(settings, "base_url", None) or "")


def _iter_header_query_and_env_pairs(settings: ModelSettings) -> Iterator[tuple[str, str]]:
    """Yield the names and values of headers, query parameters and interpolated variables."""
    yield from (getattr(settings, "headers", None) or {}).items()
    query = urlsplit(_get_url(settings)).query
    yield from parse_qsl(query)
    yield from parse_qsl(query.replace("+", "%2B"))
    yield from _iter_sent_environment_variables(settings)


def _iter_sent_environment_variables(settings: ModelSettings) -> Iterator[tuple[str, str]]:
    """Yield the environment variables whose values are sent, except the server's address."""
    url, sent = _get_url(settings), "\n".join(_list_url_header_and_body_values(settings))
    for name, value in os.environ.items():
        value = value.strip()
        if value in sent and not url.startswith(value) and value not in urlsplit(url).netloc:
            yield name, value


def _list_url_header_and_body_values(settings: ModelSettings) -> list[str]:
    headers = getattr(settings, "headers", None) or {}
    return [
        _get_url(settings),
        *headers.values(),
        *(v for _, v in _iter_body_leaf_values(settings)),
    ]


def _iter_body_leaf_values(settings: ModelSettings) -> Iterator[tuple[tuple[str, ...], str]]:
    for name in ("body", "instance", "extra_body"):
        yield from _flatten_json(getattr(settings, name, None), ())


def _flatten_json(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each string and integer with its key path, including JSON nested in strings."""
    match value:
        case {"name": str(name), "value": child} | {"key": str(name), "value": child} if (
            len(value) == 2
        ):
            yield from _flatten_json(child, (*path, name))
        case dict():
            for name, child in value.items():
                yield from _flatten_json(child, (*path, str(name)))
        case list():
            for child in value:
                yield from _flatten_json(child, path)
        case str() | int():
            yield path, str(value)
            if str(value).startswith(("{", "[")):
                with suppress(orjson.JSONDecodeError):
                    yield from _flatten_json(orjson.loads(str(value)), path)


def mask_secrets(value: Any, secrets: Collection[str]) -> Any:
    """Return the JSON `value` with `secrets` replaced by MASK in every string and key."""
    if not secrets:
        return value
    pattern = _compile_secret_pattern(frozenset(secrets))

    def mask_value(node: Any) -> Any:
        if isinstance(node, str):
            return pattern.sub(MASK, node)
        if isinstance(node, list):
            return [*map(mask_value, node)]
        if isinstance(node, dict):
            return {mask_value(name): mask_value(child) for name, child in node.items()}
        return node

    return mask_value(value)


def mask_items(items: Sequence[Item], secrets: Collection[str]) -> Sequence[Item]:
    """Return `items` with `secrets` masked. Only items that contain a secret are copied."""
    if not secrets:
        return items
    json_pattern = _compile_json_escaped_secret_pattern(frozenset(secrets))
    return [
        _mask_item(item, secrets) if json_pattern.search(to_json(item).decode()) else item
        for item in items
    ]


def sanitize_failure(failure: Unmeasured, model_name: str, secrets: Collection[str]) -> None:
    """Mask `secrets` in `failure.detail`, shorten it and prefix `model_name`, in place."""
    detail = mask_secrets(failure.detail, secrets)
    detail = " ".join(detail[:MAX_DETAIL_LENGTH].split())
    detail = re.sub(r"(?i)(?<=bearer )[\w.~+/=-]{12,}|\b(sk-|ya29\.)[\w.*-]+", "[secret]", detail)
    failure.detail = f"{model_name}: {detail}"
    failure.args = (failure.detail,)


def has_masked_response(item: Item) -> bool:
    """Return whether the item's response contains a masked secret."""
    response = item.reusable_response
    return response is not None and MASK in response.transcript


def _mask_item(item: Item, secrets: Collection[str]) -> Item:
    item_json = to_json_value(item)
    unmasked_fields = {
        name: item_json.pop(name) for name in _UNMASKED_ITEM_FIELDS & item_json.keys()
    }
    return item.from_json(
        unmasked_fields | {name: mask_secrets(value, secrets) for name, value in item_json.items()}
    )


def _list_encoded_forms(secrets: Collection[str]) -> set[str]:
    """Return `secrets` with their JSON-escaped, URL-encoded, HTML-escaped and repr forms."""
    escaped = {to_json(text).decode()[1:-1] for text in secrets}
    escaped |= {json.dumps(text)[1:-1] for text in secrets}
    slash_escaped = (text.replace("/", "\\/") for text in escaped)
    encoded = (
        form
        for text in {*secrets, *escaped}
        for form in (quote(text, safe=""), quote(text), quote_plus(text), html.escape(text))
    )
    return {*secrets, *escaped, *slash_escaped, *encoded, *(repr(text)[1:-1] for text in secrets)}


@lru_cache(maxsize=256)
def _compile_json_escaped_secret_pattern(secrets: frozenset[str]) -> re.Pattern[str]:
    return _compile_secret_pattern(
        frozenset(to_json(text).decode()[1:-1] for text in _list_encoded_forms(secrets))
    )


@lru_cache(maxsize=256)
def _compile_secret_pattern(secrets: frozenset[str]) -> re.Pattern[str]:
    longest_first = sorted(_list_encoded_forms(secrets), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)), re.IGNORECASE)
