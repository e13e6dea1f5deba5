"""Build a call's request options, adapting them to what the model has rejected."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from driftgauge.providers.errors import ApiError, RequestAdapted
from driftgauge.providers.types import Call, Reply
from driftgauge.serialization.schema import Json

MAX_CALL_SHAPES = 1024
MAX_ENUM_SIZE = 101

_SCHEMA_PATTERN = (
    r"response_?format|json_?schema|text\.format|response_?(mime|schema)|output_?format"
    r"|controlled generation|json mode|structured output"
)
# Matches the names that providers use for each option in error messages.
_ERROR_PATTERN_BY_OPTION = {
    "logprobs": r"logprobs|^include$",
    "max_tokens": r"max_?(completion_|output_?)?tokens",
    "temperature": r"temperature",
    "top_p": r"top_?p\b",
    "reasoning_effort": r"reasoning[_. ](effort|value)|^reasoning$"
    r"|thinking[_ ]?(level|budget|config)|support (setting )?thinking",
    "json_schema": _SCHEMA_PATTERN,
    "response_format": _SCHEMA_PATTERN,
    "seed": r"\bseed\b",
    "stop": r"\bstop(_?sequences)?\b",
    "store": r"\bstore\b",
}
_TOO_MANY_LOGPROBS = re.compile(
    r"top_logprobs.*(less than|at most|<=|between|maximum)|logprobs.*(greater than|range)"
)
# An invalid value is the caller's error, so the request is not adapted.
_BAD_VALUE = re.compile(
    r"too (large|big|long|small)|range|at (most|least)|(less|greater) than|between"
    r"|(above|below)[_ ]m(ax|in)|invalid schema"
)
_BOUND_KEYWORDS = {
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "uniqueItems",
}
_BOUNDS_ERROR = re.compile("invalid schema|" + "|".join(_BOUND_KEYWORDS).lower())


@dataclass(slots=True)
class RequestOptions:
    """The options of one attempt. Those that are None are not sent."""

    temperature: float | None
    top_p: float | None
    max_tokens: int | None
    stop: Sequence[str] | None
    reasoning_effort: str | None
    response_format: Json | None  # from the request's `params`
    json_schema: Json | None  # from a judge
    seed: int | None
    logprobs: int | None  # the number of alternatives per token
    store: bool | None = None
    max_tokens_parameter: str = "max_tokens"
    developer_role: str = "developer"
    notes: Sequence[str] = ()
    left_out: Sequence[str] = ()

    def copy_adaptation_notes_to_reply(self, reply: Reply) -> Reply:
        """Copy the adaptation notes and omitted parameters to `reply`, and return it."""
        reply.notes, reply.left_out = self.notes, self.left_out
        return reply


class RequestAdapter:
    """Remembers the options that one model has rejected, per call shape.

    A model may reject a parameter only in combination with another, so an adaptation applies only
    to calls with the same parameters.

    Args:
        max_tokens_parameters: The parameter names to try for `max_tokens`, in order.
        store: The value of the Responses API's `store`, or None to omit it.
    """

    def __init__(
        self, max_tokens_parameters: Sequence[str] = ("max_tokens",), store: bool | None = None
    ) -> None:
        self._max_tokens_parameters, self._store = max_tokens_parameters, store
        self._changes_by_shape: dict[Hashable, dict[str, str]] = {}  # each change maps to its note

    def build_options(self, call: Call) -> RequestOptions:
        """Return the options for `call`, with the known adaptations applied."""
        params = call.params
        options = RequestOptions(
            params.temperature,
            params.top_p,
            params.max_tokens,
            params.stop,
            params.reasoning_effort,
            None if call.json_schema else params.response_format,
            call.json_schema,
            None if call.seed is None else call.seed % 2**31,  # some servers take only 32 bits
            20 if call.logprobs else None,
            self._store,
            self._max_tokens_parameters[0],
        )
        if self._changes_by_shape and (
            changes := self._changes_by_shape.get(_build_adaptation_key(call))
        ):
            return self._apply_adaptations(options, changes)
        return options

    def _apply_adaptations(
        self, options: RequestOptions, changes: Mapping[str, str]
    ) -> RequestOptions:
        if "rename_max_tokens" in changes:
            options.max_tokens_parameter = self._max_tokens_parameters[1]
        if "reduce_logprobs" in changes:
            options.logprobs = 5
        if "remove_schema_bounds" in changes:
            options.json_schema = _remove_schema_bounds(options.json_schema)
        if "developer" in changes:
            options.developer_role = "system"
        dropped: dict[str, Any] = {
            name: None for name in changes if name in _ERROR_PATTERN_BY_OPTION
        }
        left_out = [name for name in dropped if name not in ("logprobs", "json_schema", "store")]
        return replace(options, **dropped, notes=[*changes.values()], left_out=left_out)

    def raise_if_adaptable(self, error: ApiError, call: Call, sent_options: RequestOptions) -> None:
        """Record an adaptation and raise RequestAdapted if `error` rejects an option in `sent`."""
        if error.can_be_parameter_error and (
            change := self._choose_adaptation(error, call, sent_options)
        ):
            self.record_adaptation_and_raise(call, *change)

    def record_adaptation_and_raise(self, call: Call, change: str, note: str) -> None:
        """Record `change` and its report `note` for calls like `call`, and raise RequestAdapted."""
        if len(self._changes_by_shape) >= MAX_CALL_SHAPES:
            del self._changes_by_shape[next(iter(self._changes_by_shape))]
        self._changes_by_shape.setdefault(_build_adaptation_key(call), {})[change] = note
        raise RequestAdapted

    def _choose_adaptation(
        self, error: ApiError, call: Call, sent_options: RequestOptions
    ) -> tuple[str, str] | None:
        """Return the change that avoids `error` and its note, or None if there is none."""
        error_text = f"{error.param.lower()} {_strip_quoted_request(error.search_text)}"
        if sent_options.logprobs == 20 and _TOO_MANY_LOGPROBS.search(error_text):
            return "reduce_logprobs", "rejected 20 top_logprobs, so 5 were asked for"
        if _BOUNDS_ERROR.search(error_text) and sent_options.json_schema != _remove_schema_bounds(
            sent_options.json_schema
        ):
            return "remove_schema_bounds", "rejected bounds in a JSON schema, so they were left out"
        if "role" in error_text and sends_developer_message(call, sent_options):
            return NO_DEVELOPER_ROLE
        match _find_rejected_option(error, sent_options):
            case None:
                return None
            case "max_tokens" if (
                sent_options.max_tokens_parameter != self._max_tokens_parameters[-1]
            ):
                fallback = self._max_tokens_parameters[1]
                return (
                    "rename_max_tokens",
                    f"rejected {sent_options.max_tokens_parameter}, so {fallback} was sent",
                )
            case "max_tokens":
                return (
                    "max_tokens",
                    f"rejected {sent_options.max_tokens_parameter}, so it was left out",
                )
            case "json_schema":
                return "json_schema", "rejected a JSON schema, so only the prompt asked for JSON"
            case "reasoning_effort" as name:
                return (
                    name,
                    f"rejected {name} '{sent_options.reasoning_effort}', so it was left out",
                )
            case name:
                return name, f"rejected {name}, so it was left out"


NO_DEVELOPER_ROLE = "developer", "has no developer role, so those messages were sent as system's"


def sends_developer_message(call: Call, sent_options: RequestOptions) -> bool:
    """Return whether `call` has a message that is sent with the role `developer`."""
    return any(
        message.role == sent_options.developer_role == "developer" for message in call.messages
    )


def _build_adaptation_key(call: Call) -> Hashable:
    params = call.params
    optional_values = params.max_tokens, params.stop, call.seed, call.json_schema
    return (
        (params.temperature, params.top_p, params.reasoning_effort),
        orjson.dumps(params.response_format),
        tuple(value is None for value in optional_values),
        (call.logprobs, call.grounding, bool(call.tools)),
        any(message.role == "developer" for message in call.messages),
    )


def _find_rejected_option(error: ApiError, sent: RequestOptions) -> str | None:
    param = error.param.lower()
    if _BAD_VALUE.search(error.search_text) or param.startswith(("messages", "input", "prompt")):
        return None
    names = [name for name in _ERROR_PATTERN_BY_OPTION if getattr(sent, name) is not None]
    for text in (param, _strip_quoted_request(error.search_text)):
        if matches := [
            (match.start(), name)
            for name in names
            if (match := re.search(_ERROR_PATTERN_BY_OPTION[name], text))
        ]:
            return min(matches)[1]
    return None


def _strip_quoted_request(error_text: str) -> str:
    """Remove an echoed request from `error_text`, because it may contain any option name."""
    return re.split(r"['\"](input|messages)['\"]:", error_text)[0]


def _remove_schema_bounds(schema: Any) -> Any:
    """Return `schema` without bound keywords. A small integer range becomes an enum."""
    if isinstance(schema, list):
        return [*map(_remove_schema_bounds, schema)]
    if not isinstance(schema, dict):
        return schema
    unbounded = {
        key: _remove_schema_bounds(value)
        for key, value in schema.items()
        if key not in _BOUND_KEYWORDS or isinstance(value, dict)  # a property may have such a name
    }
    match schema:
        case {"type": "integer", "minimum": int(low), "maximum": int(high)} if (
            high - low < MAX_ENUM_SIZE
        ):
            unbounded["enum"] = [*range(low, high + 1)]
    return unbounded
