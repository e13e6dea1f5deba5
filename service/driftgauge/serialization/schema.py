"""Strict marshmallow fields and schemas, which accept only what openapi.yaml describes."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, override

import marshmallow
from marshmallow import ValidationError, fields, validate

from driftgauge.errors import InvalidRequest

Json = dict[str, Any]

MAX_TEXT_LENGTH = 1_000_000
MAX_NAME_LENGTH = 256
MAX_ROWS = 100_000
MAX_DEPTH = 64
MAX_SEED = 2**63 - 1
MAX_ERRORS = 20
MIN_ROWS_TO_PRUNE_SCHEMA = 50  # below this, building a smaller schema costs more than it saves


class Schema(marshmallow.Schema):
    """A schema that rejects unknown fields, and suggests the closest known field."""

    @override
    def handle_error(self, error: ValidationError, data: Any, **kwargs: Any) -> None:
        if isinstance(error.messages, dict):
            unknown = [self.error_messages["unknown"]]
            names = [name for name, messages in error.messages.items() if messages == unknown]
            for name in names[:MAX_ERRORS]:
                error.messages[name] = [
                    f"Unknown field. {format_name_suggestion(str(name), self.load_fields)}"
                ]


def _add_description(doc: str, options: Json) -> Json:
    return {"metadata": {"description": doc}, **options} if doc else options


class Text(fields.String):
    """A string of `min_length` to `max_length` characters. `doc` is its OpenAPI description."""

    def __init__(
        self,
        doc: str = "",
        *,
        min_length: int = 0,
        max_length: int = MAX_TEXT_LENGTH,
        **options: Any,
    ):
        options.setdefault("validate", validate.Length(min_length or None, max_length))
        super().__init__(**_add_description(doc, options))


class Name(Text):
    """A non-empty string of at most `MAX_NAME_LENGTH` characters."""

    def __init__(self, doc: str = "", **options: Any) -> None:
        super().__init__(doc, min_length=1, max_length=MAX_NAME_LENGTH, **options)


class Key(fields.Raw):
    """A name or an integer, loaded as a string. Data sets often have integer ids."""

    def __init__(self, doc: str, **options: Any) -> None:
        super().__init__(metadata={"description": doc, "type": ["string", "integer"]}, **options)

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        if type(value) not in (str, int) or not 0 < len(str(value)) <= MAX_NAME_LENGTH:
            raise ValidationError(
                f"Must be an integer, or a string of 1 to {MAX_NAME_LENGTH} characters."
            )
        return str(value)


class Choice(Text):
    """One of the strings in `choices`."""

    def __init__(self, choices: Iterable[str], doc: str = "", **options: Any) -> None:
        super().__init__(doc, validate=validate.OneOf(list(choices)), **options)


class Integer(fields.Integer):
    """An integer from `low` to `high`, inclusive."""

    def __init__(self, low: int, high: int, doc: str = "", **options: Any) -> None:
        super().__init__(
            strict=True, validate=validate.Range(low, high), **_add_description(doc, options)
        )


class Seed(Integer):
    """A random seed, 0 by default."""

    def __init__(self) -> None:
        super().__init__(0, MAX_SEED, "The same request and seed plan the same.", load_default=0)


class Number(fields.Float):
    """A number from `low` to `high`, inclusive. Numeric strings are rejected."""

    def __init__(self, low: float = -1e100, high: float = 1e100, doc: str = "", **options: Any):
        super().__init__(validate=validate.Range(low, high), **_add_description(doc, options))

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> float:
        if isinstance(value, str):
            raise self.make_error("invalid")
        return super()._deserialize(value, *args, **kwargs)


class Flag(fields.Boolean):
    """A JSON boolean. Strings and numbers are rejected."""

    def __init__(self, doc: str = "", *, load_default: Any = False, **options: Any) -> None:
        super().__init__(load_default=load_default, **_add_description(doc, options))

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> bool:
        if not isinstance(value, bool):
            raise self.make_error("invalid")
        return value


class BoundedList(fields.List[Any]):
    """A list of `min_length` to `max_length` elements, each loaded by `element`.

    The length is checked before any element, and loading stops after `MAX_ERRORS` errors.
    """

    def __init__(
        self,
        element: fields.Field[Any] | type[Schema],
        doc: str = "",
        *,
        min_length: int = 1,
        max_length: int = MAX_ROWS,
        **options: Any,
    ) -> None:
        inner = element if isinstance(element, fields.Field) else fields.Nested(element)
        self.length = validate.Length(
            min_length, max_length, error="Give from {min} to {max} entries."
        )
        super().__init__(inner, validate=self.length, **_add_description(doc, options))

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        if not isinstance(value, list):
            raise self.make_error("invalid")
        self.length(value)
        loaded, errors, element_field = [], {}, self._build_pruned_element_field(value)
        for index, element in enumerate(value):
            try:
                loaded.append(element_field.deserialize(element))
            except ValidationError as error:
                errors[index] = error.messages
                if len(errors) == MAX_ERRORS:
                    break
        if errors:
            raise ValidationError(errors)
        return loaded

    def _build_pruned_element_field(self, rows: list[Any]) -> fields.Field[Any]:
        """Return the element field, without the optional fields that no row has.

        This saves time, because marshmallow visits every field of a schema for every row.
        """
        if len(rows) < MIN_ROWS_TO_PRUNE_SCHEMA or not isinstance(self.inner, fields.Nested):
            return self.inner
        if not all(isinstance(row, dict) for row in rows):
            return self.inner
        schema, present_keys = self.inner.schema, set[str]().union(*rows)
        names_by_key = {field.data_key or name: name for name, field in schema.load_fields.items()}
        if present_keys - names_by_key.keys():  # the error must list all known fields
            return self.inner
        used_names = {names_by_key[key] for key in present_keys} | {
            name
            for name, field in schema.load_fields.items()
            if field.required or field.load_default is not marshmallow.missing
        }
        return fields.Nested(type(schema)(only=used_names))


class JsonValue(fields.Raw):
    """Any JSON value that is nested at most `MAX_DEPTH` levels deep."""

    def __init__(self, doc: str = "", **options: Any) -> None:
        super().__init__(**_add_description(doc, options))

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        level = [value]
        for _ in range(MAX_DEPTH):
            nested = (v.values() if isinstance(v, dict) else v for v in level if _is_container(v))
            if not (level := [child for children in nested for child in children]):
                return value
        raise ValidationError(f"Nested more than {MAX_DEPTH} levels deep.")


def _is_container(value: Any) -> bool:
    return isinstance(value, dict | list)


class OneOf(fields.Field[Any]):
    """A tagged union: the object's `tag` field selects one of `schemas`, which all declare it."""

    def __init__(
        self, tag: str, schemas: Mapping[str, type[marshmallow.Schema]], **options: Any
    ) -> None:
        super().__init__(**options)
        self.tag = tag
        self.schemas = {name: schema() for name, schema in schemas.items()}

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, dict):
            raise ValidationError(f"Must be an object with the field `{self.tag}`.")
        name = str(value.get(self.tag, ""))
        if name not in self.schemas:
            raise ValidationError(
                {self.tag: [f"Not known. {format_name_suggestion(name, self.schemas)}"]}
            )
        return self.schemas[name].load(value)


def format_name_suggestion(unknown_name: str, known_names: Iterable[str]) -> str:
    """Return a sentence with the closest of `known_names` to `unknown_name`, or with all of
    them.
    """
    names = sorted(known_names)
    if matches := difflib.get_close_matches(unknown_name[:MAX_NAME_LENGTH].lower(), names, n=1):
        return f"Did you mean '{matches[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def load_with_schema(schema: marshmallow.Schema, data: Any, field_path: str = "") -> Any:
    """Return `schema.load(data)`.

    Raises:
        InvalidRequest: With the path of each invalid field, prefixed by `field_path`.
    """
    try:
        return schema.load(data)
    except ValidationError as error:
        field_errors = [
            f
            for f, _ in zip(
                _iter_field_errors(error.messages, field_path), range(MAX_ERRORS), strict=False
            )
        ]
        raise InvalidRequest(*field_errors[0], other_fields=dict(field_errors)) from None


def _iter_field_errors(messages: Any, path: str) -> Iterator[tuple[str, str]]:
    """Flatten marshmallow's nested `messages` into pairs of field path and message."""
    if not isinstance(messages, dict):
        yield path, " ".join(map(str, messages))
        return
    for key, nested_messages in messages.items():
        if isinstance(key, int):
            yield from _iter_field_errors(nested_messages, f"{path}[{key}]")
        else:
            # marshmallow nests the errors of a mapping's entry under the key "value".
            is_mapping_entry = key == "value" and isinstance(nested_messages, dict)
            segment = "" if key == "_schema" or is_mapping_entry else str(key)[:MAX_NAME_LENGTH]
            yield from _iter_field_errors(nested_messages, ".".join(filter(None, [path, segment])))


def reject_duplicates(field: str, names: Iterable[str]) -> None:
    """Raise InvalidRequest for the request field `field` if `names` has a duplicate."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InvalidRequest(field, f"'{name}' is used {count} times. Each must be unique.")
