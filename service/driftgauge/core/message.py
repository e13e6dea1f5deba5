"""Conversation messages and tool calls, and parsers for their logged formats.

The formats are OpenAI's Chat Completions and Responses, Anthropic's Messages, Gemini, Bedrock
Converse, the Vercel AI SDK and LangChain. Every parser raises ValueError for unsupported input.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

import orjson

from driftgauge.serialization.records import to_shallow_dict
from driftgauge.serialization.schema import Json

Role = Literal["system", "developer", "user", "assistant", "tool"]
SYSTEM_ROLES = ("system", "developer")  # the roles of a system prompt


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to call the tool `name`."""

    name: str
    arguments: str = "{}"  # the model's raw string, which may be invalid JSON
    id: str = ""

    @property
    def parsed_arguments(self) -> Any:
        """`arguments` parsed as JSON, or the raw string if it is invalid JSON."""
        try:
            return orjson.loads(self.arguments or "{}")
        except orjson.JSONDecodeError:
            return self.arguments

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a conversation."""

    role: Role
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str | None = None  # in a tool message, the id of the call that it answers
    name: str | None = None
    parts: Sequence[Json] = ()  # all of OpenAI's content parts, where some are not text

    @property
    def display_text(self) -> str:
        """`text`, followed by a placeholder for each media part and tool call."""
        if not (self.parts or self.tool_calls):
            return self.text
        parts = (f"[{part['type']}]" for part in self.parts if part["type"] != "text")
        calls = (f"[calls {call}]" for call in self.tool_calls)
        return "\n".join(filter(None, [self.text, *parts, *calls]))


def to_text_or_json(value: Any) -> str:
    """Return `value` if it is a string, and otherwise its JSON encoding."""
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def format_transcript(messages: Sequence[Message]) -> str:
    """Join `messages` into one string, with role prefixes if there are several."""
    if len(messages) == 1:
        return messages[0].display_text
    return "\n\n".join(f"{message.role}: {message.display_text}" for message in messages)


@to_shallow_dict.register
def _serialize_tool_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


@to_shallow_dict.register
def _serialize_message(message: Message) -> Json:
    """Return `message` in OpenAI's Chat Completions format."""
    serialized: Json = {"role": message.role, "content": message.parts or message.text}
    if message.tool_calls:
        serialized["content"] = serialized["content"] or None
        serialized["tool_calls"] = [*map(_serialize_tool_call, message.tool_calls)]
    if message.tool_call_id is not None:
        serialized["tool_call_id"] = message.tool_call_id
    if message.name is not None:
        serialized["name"] = message.name
    return serialized


def parse_openai_tool_call(logged: Any) -> ToolCall:
    """Parse a tool call in OpenAI's format or as `{name, arguments}`, or raise ValueError."""
    function = (logged.get("function") or logged) if isinstance(logged, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError("A tool call must have a string `name`, and may have `arguments`.")
    candidates = (function[key] for key in ("arguments", "args", "input") if key in function)
    arguments = next(candidates, None)
    if arguments is None and function.keys() - {"name", "id", "type", "arguments"}:
        raise ValueError("A tool call's arguments must be in `arguments`.")
    if not isinstance(arguments, str):
        arguments = orjson.dumps({} if arguments is None else arguments).decode()
    return ToolCall(function["name"], arguments, str(logged.get("id") or ""))


def parse_openai_message(logged: Any) -> Message:
    """Parse a message in OpenAI's Chat Completions format, or raise ValueError."""
    match logged:
        case {"role": "system" | "developer" | "user" | "assistant" | "tool" as role}:
            content, calls = logged.get("content"), logged.get("tool_calls") or []
        case _:
            raise ValueError("`role` must be system, developer, user, assistant or tool.")
    if not isinstance(calls, list):
        raise ValueError("`tool_calls` must be a list.")
    if legacy_call := logged.get("function_call"):
        calls = [*calls, legacy_call]
    if content is None and role != "assistant":
        raise ValueError("`content` is required: a string or a list of parts.")
    text, parts = _parse_openai_content(
        (logged.get("refusal") or "") if content is None else content
    )
    call_id, name = logged.get("tool_call_id"), logged.get("name")
    if not (isinstance(call_id, str | None) and isinstance(name, str | None)):
        raise ValueError("`tool_call_id` and `name` must be strings.")
    return Message(role, text, tuple(map(parse_openai_tool_call, calls)), call_id, name, parts)


def _parse_openai_content(content: Any) -> tuple[str, Sequence[Json]]:
    """Return the text of `content`, and all its parts if any of them is not text."""
    if isinstance(content, str):
        return content, ()
    if not isinstance(content, list):
        raise ValueError("`content` must be a string or a list of parts.")
    texts = []
    for part in content:
        match part:
            case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
                texts.append(text)
            case {"type": str(part_type)} if part_type not in ("text", "refusal"):
                pass
            case _:
                raise ValueError('A part needs a `type`, as in {"type": "text", "text": "Hi"}.')
    return "\n".join(texts), content if len(texts) < len(content) else ()


# A text or media part in OpenAI's format, a tool call, or a tool's result.
_Element = Json | ToolCall | Message

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_CALL_FIELDS = ("tool_calls", "toolCalls", "invalid_tool_calls", "toolInvocations")
_KNOWN_FIELDS = {"role", "content", "parts", "refusal", "name", "function_call", *_CALL_FIELDS}
_METADATA_FIELD = re.compile(
    r"metadata|usage|reasoning|thinking|thought|annotations|citations|logprobs|cache_?control"
    r"|^provider|^extra_content$|^container$|^context_management$|^(stop|finish)|time(stamp)?$"
    r"|(^|_)(date|at)$|(?-i:At)$"
    r"|(^|_)ids?$|^(model|author|agent|sender|tags|tool_call_chunks)$",
    re.IGNORECASE,
)
_CONTENT_FIELD = re.compile(
    r"call|tool|function|action|text|content|output|answer|response|reply|message", re.IGNORECASE
)
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_CALL_TYPE = re.compile(r"(\w+_)?tool_use|\w+_call|tool-call|tool-input-available|function|custom")
_RESULT_TYPE = re.compile(
    r"(\w+_)?tool_result|\w+_call_(output|response)|tool-(result|error|output-available)"
)
_MEDIA_TYPE = re.compile(
    r"((input|output)_)?(image|audio|video|file|document)([_-](url|data|file|embeds))?"
    r"|search_result|media"
)
_SKIPPED_TYPE = re.compile(
    r"(redacted[_-])?(thinking|reasoning)(_content|_text)?|step-start|source(-url|-document)?"
    r"|mcp_list_tools"
)
# Gemini and Bedrock identify a part by its key. These are in lower case, without underscores.
_CALL_KEYS = ("functioncall", "tooluse")
_RESULT_KEYS = ("functionresponse", "toolresult")
_MEDIA_KEYS = ("inlinedata", "filedata", "image", "document", "video", "audio")
_SKIPPED_KEYS = {"reasoningcontent", "cachepoint", "thought", "thoughtsignature"}
_ID_KEYS = ("call_id", "toolCallId", "toolUseId", "tool_use_id", "tool_call_id", "id")
_ARGUMENT_KEYS = ("arguments", "args", "input", "rawInput")
_RESULT_VALUE_KEYS = ("output", "result", "response", "content", "errorText", "error")


def parse_log_entry(logged: Any) -> list[Message]:
    """Parse one log entry in any supported format, or raise ValueError.

    Each tool result becomes a separate message. Reasoning parts are dropped.
    """
    entry = _unwrap_langchain_message(logged)
    if "role" not in entry and isinstance(entry.get("type"), str):  # an item of the Responses API
        return _group_elements_into_messages("assistant", [*_parse_part(entry)])
    if (role := _ROLES.get(str(entry.get("role")))) is None:
        raise ValueError("`role` must be system, developer, user, assistant or tool.")
    if len(entry) == 2 and isinstance(content := entry.get("content"), str):
        return [Message(role, content)]
    if role == "assistant":
        _reject_unknown_content_fields(entry)
    call_id, name = entry.get("tool_call_id"), entry.get("name")
    if not (isinstance(call_id, str | None) and isinstance(name, str | None)):
        raise ValueError("`tool_call_id` and `name` must be strings.")
    elements = _parse_content(entry, role)
    # LangChain and Vercel list a call both in the content and in a field.
    content_call_ids = {
        element.id for element in elements if isinstance(element, ToolCall) and element.id
    }
    elements += (call for call in _parse_tool_call_fields(entry) if call.id not in content_call_ids)
    return _group_elements_into_messages(role, elements, call_id, name) or [
        Message(role, "", (), call_id, name)
    ]


def parse_saved_report_message(saved: Any) -> list[Message]:
    """Parse one message of a saved report. Parts of unsupported types are kept unchanged."""
    message = parse_openai_message(saved)
    try:
        return parse_log_entry(saved) if message.parts else [message]
    except ValueError:
        return [message]


def parse_tool_calls(logged: Any) -> list[ToolCall]:
    """Return the tool calls in `logged`: a call, a content part or a message."""
    if isinstance(logged, dict) and "name" in logged and logged.keys() & _ARGUMENT_KEYS:
        return [_parse_tool_call(logged)]
    entry = _unwrap_langchain_message(logged)
    if "role" in entry:
        return [call for message in parse_log_entry(entry) for call in message.tool_calls]
    if not entry or ("type" not in entry and entry.keys() & {"name", "function", "toolName"}):
        return [_parse_tool_call(entry)]
    try:
        return [element for element in _parse_part(entry) if isinstance(element, ToolCall)]
    except ValueError:
        if "name" not in entry:
            raise
        return [parse_openai_tool_call(entry)]  # an application may have its own `type` for calls


def _unwrap_langchain_message(logged: Any) -> Json:
    """Return `logged` without LangChain's envelope, and with its message type as `role`."""
    match logged:
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict(fields)}:
            return _unwrap_langchain_message({**fields, "type": class_name})
        case {"type": str(message_type), "data": dict(fields)} if _get_langchain_role(message_type):
            return _unwrap_langchain_message({**fields, "type": message_type})
        case {"type": str(message_type)} if (
            "role" not in logged
            and "content" in logged
            and (role := _get_langchain_role(message_type))
        ):
            return {**logged, "role": role}
    return logged if isinstance(logged, dict) else {}


def _get_langchain_role(message_type: str) -> Role | None:
    return _ROLES.get(message_type.lower().removesuffix("chunk").removesuffix("message"))


def _reject_unknown_content_fields(entry: Json) -> None:
    """Raise ValueError for an unknown field of `entry` that could contain a tool call or text."""
    for name, value in entry.items():
        if name in _KNOWN_FIELDS or not value or _METADATA_FIELD.search(name):
            continue
        if name == "additional_kwargs" and isinstance(value, dict):
            _reject_unknown_content_fields(
                {k: v for k, v in value.items() if not k.startswith("__")}
            )
        elif name == "audio" and isinstance(value, dict):
            continue  # its transcript is read as text
        elif isinstance(value, dict | list) or (
            isinstance(value, str) and (" " in value or _CONTENT_FIELD.search(name))
        ):
            raise ValueError(
                f"The field `{name}` is not supported, and could hold text or a tool call. "
                "Move it to `content`, `tool_calls` or `metadata`."
            )


def _parse_content(entry: Json, role: Role) -> list[_Element]:
    content, parts = entry.get("content"), entry.get("parts")
    if content is None and parts is None and role != "assistant":
        raise ValueError("`content` is required: a string or a list of parts.")
    if not (isinstance(content, str | list | None) and isinstance(parts, list | None)):
        raise ValueError("`content` must be a string or a list of parts.")
    elements = [element for part in parts or () for element in _parse_part(part)]
    if isinstance(content, list):
        elements += (element for part in content for element in _parse_part(part))
    elif content:
        # Vercel's `content` repeats the text of its `parts`.
        texts = (element.get("text", "") for element in elements if isinstance(element, dict))
        if "".join(content.split()) != "".join("".join(texts).split()):
            elements.append(_build_text_part(content))
    match entry:
        case (
            {"refusal": str(text)}
            | {"additional_kwargs": {"refusal": str(text)}}
            | {"audio": {"transcript": str(text)}}
        ) if text and text != content:
            elements.append(_build_text_part(text))
    return elements


def _parse_tool_call_fields(entry: Json) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for name in _CALL_FIELDS:
        if not isinstance(entries := entry.get(name) or [], list):
            raise ValueError(f"`{name}` must be a list.")
        calls += map(_parse_tool_call, entries)
    if legacy_call := entry.get("function_call"):
        calls.append(parse_openai_tool_call(legacy_call))
    if not calls and (chunks := entry.get("tool_call_chunks")):  # LangChain's unparsed calls
        return _parse_tool_call_fields({"tool_calls": chunks})
    if not calls and isinstance(provider_fields := entry.get("additional_kwargs"), dict):
        return _parse_tool_call_fields(provider_fields)
    return calls


def _parse_part(part: Any) -> Iterator[_Element]:
    match part:
        case str():
            yield _build_text_part(part)
        case {"type": str(part_type)}:
            yield from _parse_typed_part(part_type, part)
        case dict():
            yield from _parse_part_without_type(part)
        case _:
            raise ValueError('A part needs a `type`, as in {"type": "text", "text": "Hi"}.')


def _parse_typed_part(part_type: str, part: Json) -> Iterator[_Element]:
    if part_type in _TEXT_TYPES:
        if not isinstance(
            text := _get_first_non_null_value(part, ("text", "refusal", "content")), str
        ):
            raise ValueError(f"A part of type `{part_type}` needs a string in `text`.")
        yield part if part_type == "text" and part.get("text") == text else _build_text_part(text)
    elif _RESULT_TYPE.fullmatch(part_type):
        yield _parse_tool_result(part)
    elif part_type == "tool-invocation" and isinstance(
        invocation := part.get("toolInvocation"), dict
    ):
        yield from _parse_tool_call_and_result(invocation)
    elif _CALL_TYPE.fullmatch(part_type):
        if part_type.endswith("_call") and part_type not in ("function_call", "tool_call"):
            # A built-in tool of the Responses API has no name, and its own key for arguments.
            arguments = _get_first_non_null_value(part, (*_ARGUMENT_KEYS, "action", "operation"))
            inputs = {key: part[key] for key in ("queries", "code") if key in part}
            part = {
                "name": part_type.removesuffix("_call"),
                **part,
                "arguments": arguments or inputs,
            }
        yield from _parse_tool_call_and_result(part)
    elif part_type == "dynamic-tool" or (part_type.startswith("tool-") and "state" in part):
        yield from _parse_tool_call_and_result(
            {"toolName": part_type.removeprefix("tool-"), **part}
        )
    elif _MEDIA_TYPE.fullmatch(part_type):
        yield part
        if isinstance(transcript := part.get("transcript"), str):
            yield _build_text_part(transcript)
    elif not _SKIPPED_TYPE.fullmatch(part_type):
        raise ValueError(f"A part or an item of type `{part_type}` is not supported.")


def _parse_part_without_type(part: Json) -> Iterator[_Element]:
    for name, value in part.items():
        key = name.replace("_", "").lower()
        if value is None or key in _SKIPPED_KEYS or key.endswith("metadata"):
            continue
        if key == "text" and isinstance(value, str):
            if not part.get("thought"):
                yield _build_text_part(value)
        elif key in _CALL_KEYS:
            yield _parse_tool_call(value)
        elif key in _RESULT_KEYS and isinstance(value, dict):
            yield _parse_tool_result(value)
        elif key in _MEDIA_KEYS:
            yield {**part, "type": name if key in ("image", "video", "audio") else "file"}
        else:
            raise ValueError(f"A part with no `type` and the field `{name}` is not supported.")


def _parse_tool_call_and_result(part: Json) -> Iterator[_Element]:
    """Yield the tool call in `part`, and then its result if `part` has one."""
    yield _parse_tool_call(part)
    if _get_first_non_null_value(part, ("output", "result", "errorText")) is not None:
        yield _parse_tool_result(part)


def _parse_tool_call(logged: Any) -> ToolCall:
    match logged:
        case {"custom": dict(function)}:
            call = parse_openai_tool_call(function)
        case {"toolName": name}:
            call = parse_openai_tool_call(
                {"name": name, "arguments": _get_first_non_null_value(logged, _ARGUMENT_KEYS)}
            )
        case {"name": name} if logged.keys() & _ARGUMENT_KEYS and "function" not in logged:
            call = parse_openai_tool_call(
                {"name": name, "arguments": _get_first_non_null_value(logged, _ARGUMENT_KEYS)}
            )
        case {"name": name, "toolUseId": _}:  # the first event of a call in Bedrock's streams
            call = parse_openai_tool_call({"name": name})
        case _:
            call = parse_openai_tool_call(logged)
    return replace(call, id=str(_get_first_non_null_value(logged, _ID_KEYS) or ""))


def _parse_tool_result(part: Json) -> Message:
    value = _get_first_non_null_value(part, _RESULT_VALUE_KEYS)
    match value:
        case {"type": "text" | "json" | "error-text" | "error-json", "value": inner}:
            value = inner
        case [_, *_] if all(isinstance(element, dict) and "text" in element for element in value):
            value = "\n".join(to_text_or_json(element["text"]) for element in value)
    text = "" if value is None else to_text_or_json(value)
    return Message("tool", text, tool_call_id=str(_get_first_non_null_value(part, _ID_KEYS) or ""))


def _group_elements_into_messages(
    role: Role, elements: Sequence[_Element], call_id: str | None = None, name: str | None = None
) -> list[Message]:
    """Return the tool results, and one message of `role` for each sequence between them."""
    messages: list[Message] = []
    for _, group in groupby(elements, lambda element: isinstance(element, Message)):
        run = [*group]
        if results := [element for element in run if isinstance(element, Message)]:
            messages += results
            continue
        calls = tuple(element for element in run if isinstance(element, ToolCall))
        parts = [element for element in run if isinstance(element, dict)]
        texts = [part["text"] for part in parts if part["type"] == "text"]
        mixed_parts = parts if len(texts) < len(parts) else ()
        messages.append(Message(role, "\n".join(texts), calls, call_id, name, mixed_parts))
    return messages


def _build_text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def _get_first_non_null_value(fields: Json, keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)
