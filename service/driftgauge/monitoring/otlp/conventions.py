"""Parsing messages in the attribute conventions of the supported instrumentations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from driftgauge.core.case import FinishReason, Response, get_last_assistant_text
from driftgauge.core.message import (
    Message,
    ToolCall,
    parse_log_entry,
    parse_openai_message,
    parse_openai_tool_call,
    to_text_or_json,
)
from driftgauge.monitoring.otlp.wire import (
    Attributes,
    get_string_value,
    parse_json_value,
    to_python_value,
)

INPUT_ATTRIBUTE, OUTPUT_ATTRIBUTE = "gen_ai.input.messages", "gen_ai.output.messages"
ROLE_ALIASES = {"model": "assistant", "ai": "assistant", "human": "user", "function": "tool"}
FINISH_BY_REASON: dict[str, FinishReason] = {
    **dict.fromkeys(["length", "max_tokens", "max_output_tokens"], "truncated"),
    **dict.fromkeys(["content_filter", "content_filtered", "safety"], "filtered"),
    "refusal": "refused",
}
NORMAL_FINISH_REASONS = ("stop", "end_turn")
REDACTED = "__REDACTED__"


def read_prompt(span: Attributes) -> list[Message]:
    """Return the messages sent to the model. Raise ValueError if `span` has malformed ones."""
    if INPUT_ATTRIBUTE in span:
        logged = _require_object_list(parse_json_value(span[INPUT_ATTRIBUTE]))
    else:
        logged = _read_flattened_messages(span, "llm.input_messages.") or _read_flattened_messages(
            span, "gen_ai.prompt."
        )
    if instructions := span.get("gen_ai.system_instructions"):
        text = get_string_value(instructions)
        parts = (
            [{"type": "text", "content": text}]
            if text[:1] not in "["
            else parse_json_value(instructions)
        )
        logged = [{"role": "system", "parts": parts}, *logged]
    return [message for entry in logged for message in parse_logged_message(entry)]


def read_reply(span: Attributes) -> Response | None:
    """Return the model's response, or None if its text was not recorded.

    Raises:
        ValueError: The output attributes of `span` are malformed.
    """
    legacy_choices = _read_flattened_messages(span, "gen_ai.completion.")
    if OUTPUT_ATTRIBUTE in span:
        choices = _require_object_list(parse_json_value(span[OUTPUT_ATTRIBUTE]))
        if choices and legacy_choices:  # LiteLLM leaves its tool calls in the older attributes
            choices[0] = legacy_choices[0] | choices[0]
    elif choices := _read_flattened_messages(span, "llm.output_messages."):
        if choices[0].keys() == {"role"}:
            choices[0] |= _read_provider_reply_message(span)
    else:
        choices = [choice for choice in legacy_choices if choice.keys() - {"role", "finish_reason"}]
    reason = get_string_value(span.get("llm.finish_reason"))
    replies = [parse_choice(choice, choice.get("finish_reason") or reason) for choice in choices]
    reply = next(
        (candidate for candidate in replies if not candidate.is_empty),
        replies[0] if replies else None,
    )
    return None if reply is None or reply.text == REDACTED else reply


def parse_choice(logged: dict[str, object], finish_reason: object) -> Response:
    """Return the response for the `logged` assistant message and its finish `reason`."""
    messages = parse_logged_message({**logged, "role": "assistant"})
    last_message = messages[-1]
    parts = _require_object_list(logged.get("parts") or [])
    finish_reason = str(finish_reason).lower()
    # Several emitters drop the text of a refusal, and record an empty, finished message.
    is_text_dropped = (
        finish_reason in NORMAL_FINISH_REASONS
        and not (parts or last_message.display_text)
        and logged.get("content") is None
    )
    refused = (
        is_text_dropped or logged.get("refusal") or any(p.get("type") == "refusal" for p in parts)
    )
    finish = "refused" if refused else FINISH_BY_REASON.get(finish_reason, "stop")
    if any(message.tool_calls for message in messages[:-1]):
        return Response(get_last_assistant_text(messages), messages, finish=finish)
    return Response(
        last_message.text, (last_message,) if last_message.tool_calls else (), finish=finish
    )


def parse_logged_message(logged: dict[str, object]) -> list[Message]:
    """Parse a message in OpenAI's format or with `parts`, or raise ValueError.

    Each tool result in `parts` becomes a separate message.
    """
    role = str(logged.get("role", "user")).lower()
    content = logged.get("content") or logged.get("refusal") or ""
    content = content if isinstance(content, list) else to_text_or_json(content)
    if isinstance(content, list) and "parts" not in logged:  # a provider's own content blocks
        return parse_log_entry({**logged, "role": ROLE_ALIASES.get(role, role)})
    results: list[Message] = []
    calls: list[ToolCall] = []
    if "parts" in logged:
        content = parts = list[object]()
        for part in _require_object_list(logged["parts"] or []):
            match part.get("type"):
                case "text" | "refusal":
                    parts.append({"type": "text", "text": part.get("content", part.get("text"))})
                case "tool_call":
                    calls.append(parse_openai_tool_call(part))
                case "tool_call_response":
                    result = to_text_or_json(part.get("response", part.get("result")))
                    results.append(Message("tool", result, tool_call_id=str(part.get("id") or "")))
                case "uri" if part.get("modality") == "image":
                    parts.append({"type": "image_url", "image_url": {"url": part.get("uri")}})
                case kind if kind != "reasoning":
                    parts.append({"type": kind})
    if results and not (content or calls):
        return results
    message = parse_openai_message(
        {**logged, "role": ROLE_ALIASES.get(role, role), "content": content}
    )
    return [*results, replace(message, tool_calls=tuple(calls)) if calls else message]


def extract_non_assistant_texts(prompt: Iterable[Message]) -> list[str] | None:
    """Return the texts of the non-assistant messages in `prompt`, or None if there are none.

    Spans have no attribute for retrieved passages, so the whole prompt serves as the context.
    """
    return [
        message.text for message in prompt if message.role != "assistant" and message.text
    ] or None


def _require_object_list(value: object) -> list[dict[str, object]]:
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise ValueError("Messages and their parts are lists of objects.")
    return value


def _read_provider_reply_message(span: Attributes) -> dict[str, object]:
    """Return the message in the raw provider reply, the only place OpenInference keeps a
    refusal.
    """
    if get_string_value(span.get("output.mime_type")) == "application/json":
        match parse_json_value(span.get("output.value")):
            case {"choices": [{"message": dict(message)}, *_]}:
                return {"content": None} | message
    return {}


def _read_flattened_messages(span: Attributes, prefix: str) -> list[dict[str, object]]:
    """Return messages in OpenAI's format from keys such as `<prefix>0.message.content`."""
    start = len(prefix)
    fields = [(key[start:], to_python_value(span[key])) for key in span if key.startswith(prefix)]
    return [*map(_unflatten_message, _group_by_index(fields, "", "message."))] if fields else []


def _unflatten_message(fields: dict[str, object]) -> dict[str, object]:
    names = ("role", "content", "refusal", "name", "tool_call_id", "finish_reason")
    message = {name: fields[name] for name in names if name in fields}
    if len(message) == len(fields):
        return message
    if parts := _group_by_index(fields.items(), "contents.", "message_content."):
        message["parts"] = parts
    if calls := _group_by_index(fields.items(), "tool_calls.", "tool_call."):
        message["tool_calls"] = [*_iter_tool_calls(calls, "function.")]
    elif "function_call.name" in fields:
        message["tool_calls"] = [*_iter_tool_calls([fields], "function_call.")]
    return message


def _iter_tool_calls(
    calls: Sequence[dict[str, object]], prefix: str
) -> Iterator[dict[str, object]]:
    for call in calls:
        yield {key: call.get(prefix + key, call.get(key)) for key in ("id", "name", "arguments")}


def _group_by_index(
    fields: Iterable[tuple[str, object]], prefix: str, wrapper: str
) -> list[dict[str, object]]:
    """Group the `fields` with keys `<prefix><index>.<wrapper><name>` into one dict per index."""
    entries: dict[int, dict[str, object]] = {}
    for key, value in fields:
        index, _, name = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and index.isdecimal():
            entries.setdefault(int(index), {})[name.removeprefix(wrapper)] = value
    return [entries[index] for index in sorted(entries)]
