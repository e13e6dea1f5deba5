"""JSON request templates, and JMESPath lookups in replies."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, override

import jmespath
from jmespath.exceptions import JMESPathError
from marshmallow import ValidationError

from driftgauge.core.message import SYSTEM_ROLES
from driftgauge.providers.base import Abilities
from driftgauge.providers.errors import ApiError, TransientError
from driftgauge.providers.types import Call
from driftgauge.serialization.records import get_non_default_fields, to_shallow_dict
from driftgauge.serialization.schema import JsonValue, Name, format_name_suggestion
from driftgauge.text.template import Placeholder, find_placeholders, render_template

SESSION_ID = "session_id"
_TEXT_PLACEHOLDERS = ("prompt", "system", SESSION_ID)
_PARAM_PLACEHOLDERS = (
    "temperature",
    "top_p",
    "max_tokens",
    "stop",
    "reasoning_effort",
    "response_format",
)
_VALUE_PLACEHOLDERS = ("messages", "history", "seed", *_PARAM_PLACEHOLDERS)


def get_placeholder_names(template: Any) -> set[str]:
    """Return the names of the placeholders in the JSON value `template`."""
    return {placeholder.name for placeholder, _ in _walk_placeholders(template)}


def validate_placeholders(
    template: Any, allowed_names: Collection[str], field: str = "_schema"
) -> None:
    """Check the placeholders in the JSON value `template`.

    Raises:
        ValidationError: For the setting `field`, if a placeholder is not in `allowed_names`, or a
            non-text placeholder is embedded in a longer string.
    """
    for (name, source), string in _walk_placeholders(template):
        if name not in allowed_names:
            escape_hint = f"To send it as it is, write \\{source}."
            suggestion = format_name_suggestion(name, allowed_names)
            message = f"{source} names nothing. {suggestion} {escape_hint}"
            raise ValidationError(message, field)
        if name not in _TEXT_PLACEHOLDERS and source != string:
            raise ValidationError(f"{source} is not text, so it must be the whole value.", field)


def _walk_placeholders(template: Any) -> Iterator[tuple[Placeholder, str]]:
    """Yield each placeholder in a JSON value, with the string that contains it."""
    if isinstance(template, str):
        yield from ((placeholder, template) for placeholder in find_placeholders(template))
    elif isinstance(template, list | dict):
        for child in template.values() if isinstance(template, dict) else template:
            yield from _walk_placeholders(child)


def render_json_template(
    template: Any, values: Mapping[str, Any], quote: Callable[[str], str] = str
) -> Any:
    """Return the JSON value `template` with its placeholders replaced by `values`.

    A placeholder that is an entire string keeps its value's type, and its key is removed if the
    value is None. If `template` is a string, `quote` escapes the values embedded in it.
    """
    if isinstance(template, list):
        return [render_json_template(child, values) for child in template]
    if isinstance(template, dict):
        rendered = (
            (str(key), child, render_json_template(child, values))
            for key, child in template.items()
        )
        return {key: value for key, child, value in rendered if value is not None or child is None}
    if not isinstance(template, str):
        return template
    matches = find_placeholders(template)
    if matches and matches[0].source == template:
        return values[matches[0].name]
    return render_template(
        template, {name: quote(_format_value(values[name])) for name, _ in matches}
    )


def _format_value(value: object) -> str:
    return "" if value is None else str(value)


class BodyField(JsonValue):
    """A JSON body template. With `sessions`, it may use `{session_id}`."""

    def __init__(self, doc: str, *, sessions: bool = False) -> None:
        super().__init__(doc)
        self.allowed_names = [
            name
            for name in (*_TEXT_PLACEHOLDERS, *_VALUE_PLACEHOLDERS)
            if sessions or name != SESSION_ID
        ]

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        body = super()._deserialize(value, *args, **kwargs)
        if not get_placeholder_names(body) & {"prompt", "messages"}:
            raise ValidationError('Must contain "{prompt}" or "{messages}", in quotes.')
        validate_placeholders(body, self.allowed_names)
        return body


class PathField(Name):
    """A JMESPath expression."""

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        path = super()._deserialize(value, *args, **kwargs)
        try:
            jmespath.compile(path)
        except JMESPathError:
            raise ValidationError(
                "Must be a JMESPath expression, such as choices[0].text."
            ) from None
        return path


class BodyTemplate:
    """A JSON template for the request body of a call."""

    def __init__(self, template: Any) -> None:
        self._template = template
        self.placeholder_names = get_placeholder_names(template)
        self.has_history = bool(self.placeholder_names & {"messages", "history"})

    def render_body(self, call: Call, session_id: str | int | None = None) -> Any:
        """Return the JSON body for `call`, with `session_id` as `{session_id}`."""
        *history, last = call.messages
        values = {name: getattr(call.params, name) for name in _PARAM_PLACEHOLDERS}
        system = "\n\n".join(turn.text for turn in history if turn.role in SYSTEM_ROLES)
        values |= {"prompt": last.text, "system": system, SESSION_ID: session_id, "seed": call.seed}
        if self.has_history:
            messages = [*map(to_shallow_dict, call.messages)]
            values |= {"messages": messages, "history": messages[:-1]}
        return render_json_template(self._template, values)

    def get_omission_notes(self, call: Call, has_session_history: bool = False) -> list[str]:
        """Return a note for each part of `call` that the template has no placeholder for.

        With `has_session_history`, the server already has the previous turns.
        """
        omitted = [
            name
            for name in get_non_default_fields(call.params)
            if name not in self.placeholder_names
        ]
        if not self.has_history:
            roles = {turn.role for turn in call.messages[:-1]}
            if roles.intersection(SYSTEM_ROLES) and "system" not in self.placeholder_names:
                omitted.append("the system prompt")
            if roles.difference(SYSTEM_ROLES) and not has_session_history:
                omitted.append("the conversation before the last turn")
        return [
            f"was not sent {name}, because its `body` has no placeholder for it" for name in omitted
        ]

    @property
    def abilities(self) -> Abilities:
        return Abilities(
            parts="messages" in self.placeholder_names,
            response_format="response_format" in self.placeholder_names,
            history=self.has_history,
            token_cap="max_tokens" in self.placeholder_names,
        )


def search_jmespath(path: str, data: Any) -> Any:
    """Return the value of the JMESPath `path` in `data`, or None if evaluation fails."""
    try:
        return jmespath.search(path, data)
    except JMESPathError:
        return None


def require_text_at_path(path: str, data: Any) -> str:
    """Return the text at `path` in `data`. A number or boolean is converted to text.

    Raises:
        ApiError: `data` has an `error` instead.
        TransientError: There is no text at `path`.
    """
    value = search_jmespath(path, data)
    if isinstance(value, int | float):
        return str(value).lower()
    if not value and isinstance(data, dict) and data.get("error"):
        raise ApiError(200, data)
    if not isinstance(value, str):
        keys = f" Its keys are: {', '.join(data)}." if isinstance(data, dict) else ""
        raise TransientError("bad_reply", f"The reply has no text at `{path}`.{keys}")
    return value
