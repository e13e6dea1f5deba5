"""Load JSON into dataclasses with marshmallow, and serialize dataclasses to JSON.

Each field is declared once, in its dataclass. `Annotated` gives it a marshmallow field or a
description; otherwise its type determines the marshmallow field. A field without a default is
required. Checks across fields go in `__post_init__` and raise ValidationError. Unknown fields are
rejected, unless the dataclass extends `Extensible`.
"""

import copy
import dataclasses
import types
from collections.abc import Callable, Mapping, Sequence
from functools import cache, singledispatch
from typing import (
    Annotated,
    Any,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    override,
)

import marshmallow
import orjson
from marshmallow import fields

from driftgauge.serialization.schema import (
    Choice,
    Flag,
    Json,
    JsonValue,
    Number,
    Schema,
    load_with_schema,
)

T = TypeVar("T")

_ALWAYS = object()
# Marks a field that is serialized even at its default. It is not a `type` alias, because
# `get_type_hints` must expand it.
Always = Annotated[T, _ALWAYS]


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Extensible:
    """A dataclass that preserves unknown fields, such as a later release's, in `extra`."""

    extra: Json = dataclasses.field(default_factory=dict)


def cache_by_class[T](function: Callable[[type], T]) -> Callable[[type], T]:
    """Return `functools.cache(function)`. mypy rejects dataclass types as unhashable without it."""
    return cache(function)


@cache_by_class
def get_schema(record_type: type) -> type[Schema]:
    """Return the schema class that loads JSON into the dataclass `record_type`."""
    hints = get_type_hints(record_type, include_extras=True)
    schema_fields = {
        member.name: _build_dataclass_field(member, hints[member.name])
        for member in dataclasses.fields(record_type)
        if member.init and member.name != "extra"
    }

    @marshmallow.post_load
    def build(schema: Schema, loaded: Json, **_: Any) -> Any:
        if not issubclass(record_type, Extensible):
            return record_type(**loaded)
        known = {name: loaded.pop(name) for name in schema_fields.keys() & loaded.keys()}
        return record_type(**known, extra=loaded)

    unknown = marshmallow.INCLUDE if issubclass(record_type, Extensible) else marshmallow.RAISE
    attributes = {
        "__module__": record_type.__module__,
        "__doc__": record_type.__doc__,
        "build": build,
    }
    return type(
        record_type.__name__,
        (Schema,),
        {
            **schema_fields,
            **attributes,
            "Meta": type("Meta", (), {"unknown": unknown, "register": False}),
        },
    )


class Record(fields.Nested):
    """A nested object that loads into the dataclass `record_type`."""

    def __init__(self, record_type: type, doc: str = "", **options: Any) -> None:
        super().__init__(
            get_schema(record_type), metadata={"description": doc} if doc else {}, **options
        )


class AnyOf(fields.Field[Any]):
    """A union: the value is loaded by the first of `alternatives` that accepts it."""

    def __init__(self, alternatives: Sequence[fields.Field[Any]]) -> None:
        super().__init__()
        self.alternatives = alternatives

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        messages: list[Any] = []
        for alternative in self.alternatives:
            try:
                return alternative.deserialize(value)
            except marshmallow.ValidationError as error:
                messages.append(error.messages)
        # An alternative that reports a path accepted the container, so it is the closest match.
        nested_errors = next(
            (error_messages for error_messages in messages if isinstance(error_messages, dict)),
            None,
        )
        raise marshmallow.ValidationError(
            nested_errors or [text for error_messages in messages for text in error_messages]
        )


def load_record[T](record_type: type[T], data: Any, field_path: str = "") -> T:
    """Load `data` into the dataclass `record_type`.

    Raises:
        InvalidRequest: With the path of each invalid field, prefixed by `field_path`.
    """
    record: T = load_with_schema(get_schema(record_type)(), data, field_path)
    return record


def get_non_default_fields(record: Any) -> Json:
    """Return the fields of the dataclass `record` that differ from their defaults or are `Always`.

    The entries of `extra` are merged in. Because defaults are omitted, adding a field changes no
    existing hash or report. Changing a default does not change a hash either, so
    tests/serialization/test_hashed_defaults.py pins the defaults.
    """
    values = {
        name: value
        for name, default in _get_field_defaults(type(record))
        if (value := getattr(record, name)) is not default
        and value != default
        and not (type(default) is tuple and value == [*default])
    }
    return {**values.pop("extra"), **values} if "extra" in values else values


@singledispatch
def to_shallow_dict(record: Any) -> Json:
    """Convert the dataclass `record` to a dict, one level deep.

    A type with a custom JSON format registers its own implementation.
    """
    return get_non_default_fields(record)


def to_json(value: Any, option: int = 0) -> bytes:
    """Serialize `value`, which may contain dataclasses. `option` adds orjson flags."""
    option |= orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps(value, to_shallow_dict, option)


def to_json_value(value: Any) -> Any:
    """Return `value` after a round trip through JSON, so that it contains no dataclass."""
    return orjson.loads(to_json(value))


@cache_by_class
def _get_field_defaults(record_type: type) -> list[tuple[str, object]]:
    """Return each field's name and default. An `Always` field has a sentinel default."""
    hints = get_type_hints(record_type, include_extras=True)
    return [
        (
            member.name,
            _ALWAYS if _ALWAYS in get_args(hints[member.name])[1:] else _get_default(member),
        )
        for member in dataclasses.fields(record_type)
        if member.init
    ]


def _get_default(member: dataclasses.Field[Any]) -> object:
    factory = member.default_factory
    return member.default if factory is dataclasses.MISSING else factory()


def _build_dataclass_field(member: dataclasses.Field[Any], hint: Any) -> fields.Field[Any]:
    field, default = _build_field_from_type_hint(hint), _get_default(member)
    field.required, field.load_default = default is dataclasses.MISSING, marshmallow.missing
    if not field.required and default not in (None, (), ""):
        field.metadata = {**field.metadata, "default": to_json_value(default)}
    return field


def _build_field_from_type_hint(hint: Any) -> fields.Field[Any]:
    """Return a new field for the type `hint`. An `Annotated` field is copied: aliases share it."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        declared = next(
            (argument for argument in arguments if isinstance(argument, fields.Field)), None
        )
        field = copy.copy(declared) if declared else _build_field_from_type_hint(arguments[0])
        if doc := next((argument for argument in arguments if isinstance(argument, str)), None):
            field.metadata = {**field.metadata, "description": doc}
        return field
    if origin in (Union, types.UnionType):
        member_types = [argument for argument in arguments if argument is not types.NoneType]
        field = (
            _build_field_from_type_hint(member_types[0])
            if len(member_types) == 1
            else AnyOf([*map(_build_field_from_type_hint, member_types)])
        )
        field.allow_none = types.NoneType in arguments
        return field
    if origin is Literal:
        return Choice(arguments)
    if origin is tuple:
        return fields.Tuple([*map(_build_field_from_type_hint, arguments)])
    if origin in (list, Sequence):
        return fields.List(_build_field_from_type_hint(arguments[0]))
    if origin in (dict, Mapping):
        return fields.Dict(
            _build_field_from_type_hint(arguments[0]), _build_field_from_type_hint(arguments[1])
        )
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return Record(hint)
    if hint is int:
        return fields.Integer(strict=True)
    if hint is Any:
        return JsonValue(allow_none=True)
    scalar_fields: dict[type, type[fields.Field[Any]]] = {
        str: fields.String,
        float: Number,
        bool: Flag,
    }
    return scalar_fields[hint]()
