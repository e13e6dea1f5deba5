"""Validation against untrusted JSON Schemas: local references, RE2 and a CPU timeout."""

import re
import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any

import attrs
import orjson
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema_specifications import REGISTRY
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from driftgauge.errors import Unmeasured
from driftgauge.scorers.patterns import compile_pattern
from driftgauge.serialization.schema import Json

MAX_SCHEMA_BYTES = 100_000
MAX_ERROR_CHARACTERS = 300
# The library's `unevaluated` keywords take quadratic time in the output's length.
MAX_UNEVALUATED_CHARACTERS = 50_000
BASE_TIMEOUT_SECONDS, TIMEOUT_SECONDS_PER_CHARACTER = 1, 2e-5

_deadline: ContextVar[float] = ContextVar("deadline")
_formats = FormatChecker(())


@lru_cache(maxsize=64)
def check_schema(encoded: bytes) -> None:
    """Raise ValueError unless `encoded` is a valid JSON Schema that is safe to evaluate."""
    if len(encoded) > MAX_SCHEMA_BYTES:
        raise ValueError(f"A schema may have at most {MAX_SCHEMA_BYTES:,} bytes.")
    if b'"patternProperties":' in encoded and b'"unevaluatedProperties":' in encoded:
        raise ValueError(
            "With patternProperties, use additionalProperties, not unevaluatedProperties."
        )
    schema = orjson.loads(encoded)
    try:
        _get_validator_class(schema).check_schema(schema, format_checker=_formats)
        root = Resource.from_contents(schema, default_specification=DRAFT202012)
        _check_references_resolve(root, REGISTRY.resolver_with_root(root))
    except SchemaError as error:
        detail = str(error.cause or error.message)[:MAX_ERROR_CHARACTERS]
        raise ValueError(f"Not a JSON Schema, at {error.json_path}: {detail}") from None
    except Unresolvable:
        raise ValueError("Unresolvable $ref. Remote schemas are not fetched; use $defs.") from None
    except TypeError, AttributeError, RecursionError:
        raise ValueError("Not a JSON Schema.") from None


def find_first_violation(schema: Any, value: Any, character_count: int) -> str | None:
    """Return a description of the first violation of `schema` by `value`, or None if it is valid.

    Args:
        schema: A schema that has passed `check_schema`.
        value: The parsed JSON.
        character_count: The length of its text, which determines the timeout.

    Raises:
        TimeoutError: Validation exceeded its CPU time.
        Unmeasured: The text is too long, or a `$ref` does not resolve to a schema.
    """
    if character_count > MAX_UNEVALUATED_CHARACTERS and b'"unevaluated' in orjson.dumps(schema):
        raise Unmeasured("too_long", "The output is too long for the `unevaluated` keywords.")
    _deadline.set(
        time.thread_time() + BASE_TIMEOUT_SECONDS + TIMEOUT_SECONDS_PER_CHARACTER * character_count
    )
    validator = _build_bounded_validator_class(_get_validator_class(schema))(
        schema, registry=REGISTRY
    )
    try:
        error = next(validator.iter_errors(value), None)
    except Unresolvable, TypeError, AttributeError, ValueError, ArithmeticError:
        raise Unmeasured("bad_schema", "A $ref does not resolve to a schema.") from None
    return error and f"{error.json_path}: {error.message}"[:MAX_ERROR_CHARACTERS]


def _get_validator_class(schema: Any) -> Any:
    return validators.validator_for(schema, default=Draft202012Validator)


def _check_references_resolve(resource: Resource, resolver: Any) -> None:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for subresource in resource.subresources():
        _check_references_resolve(subresource, resolver.in_subresource(subresource))


@cache
def _build_bounded_validator_class(validator_class: Any) -> Any:
    """Extend `validator_class`, replacing the keywords that backtrack or take quadratic time."""
    keywords = {
        "pattern": _validate_pattern,
        "patternProperties": _validate_pattern_properties,
        "additionalProperties": _validate_additional_properties,
        "uniqueItems": _validate_unique_items,
    }
    bounded_class = validators.extend(validator_class, keywords)  # type: ignore[no-untyped-call]
    bounded_class.evolve = _evolve_validator
    return bounded_class


def _evolve_validator(validator: Any, **changes: Any) -> Any:
    """Check the deadline at each subschema, and keep our keywords, which `$schema` would drop."""
    _check_deadline()
    return attrs.evolve(validator, **changes)


def _check_deadline() -> None:
    if time.thread_time() > _deadline.get():
        raise TimeoutError


@_formats.checks("regex", raises=ValueError)
def _compile_schema_pattern(pattern: Any) -> Any:
    # Translate JSON Schema's \uXXXX escapes to RE2's \x{XXXX}.
    code_point = r"(?<!\\)((?:\\\\)*)\\u([0-9a-fA-F]{4})"
    return not isinstance(pattern, str) or compile_pattern(
        re.sub(code_point, r"\1\\x{\2}", pattern)
    )


def _matches_pattern(pattern: str, text: str) -> bool:
    _check_deadline()
    return _compile_schema_pattern(pattern).search(text) is not None


def _validate_pattern(
    validator: Any, pattern: str, value: Any, schema: Json
) -> Iterator[Exception]:
    if isinstance(value, str) and not _matches_pattern(pattern, value):
        yield ValidationError(f"does not match {pattern!r}")


def _validate_pattern_properties(
    validator: Any, subschemas: Json, value: Any, schema: Json
) -> Iterator[Any]:
    for key in value if isinstance(value, dict) else ():
        for pattern, subschema in subschemas.items():
            if _matches_pattern(pattern, key):
                yield from validator.descend(value[key], subschema, path=key)


def _validate_additional_properties(
    validator: Any, subschema: Any, value: Any, schema: Json
) -> Iterator[Any]:
    declared, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for key in value if isinstance(value, dict) else ():
        if key in declared or any(_matches_pattern(pattern, key) for pattern in patterns):
            continue
        if subschema is False:
            yield ValidationError(f"the property {key!r} is not allowed")
        else:
            yield from validator.descend(value[key], subschema, path=key)


def _validate_unique_items(
    validator: Any, unique: bool, value: Any, schema: Json
) -> Iterator[Exception]:
    if unique and isinstance(value, list) and len(set(map(_to_hashable, value))) < len(value):
        yield ValidationError("has repeated entries")


def _to_hashable(value: Any) -> Any:
    """Return a hashable form with JSON's equality: 1 equals 1.0, but not true."""
    if isinstance(value, dict):
        return frozenset((key, _to_hashable(child)) for key, child in value.items())
    if isinstance(value, list):
        return tuple(map(_to_hashable, value))
    return isinstance(value, bool), value
