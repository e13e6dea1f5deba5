"""Build requests and parse replies of OpenAI's Chat Completions API."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import orjson

from driftgauge.core.case import FinishReason
from driftgauge.core.message import Message, ToolCall, parse_openai_tool_call
from driftgauge.providers.errors import ApiError, CallError, build_bad_reply_error
from driftgauge.providers.request_options import RequestOptions
from driftgauge.providers.types import Call, Reply, SignedToolCall, Token
from driftgauge.serialization.records import to_shallow_dict
from driftgauge.serialization.schema import Json

# Servers use nonstandard reasons, and may append a cause, as in `content_filter: RECITATION`.
_PATTERN_BY_FINISH: dict[FinishReason, re.Pattern[str]] = {
    "filtered": re.compile(
        "filter|safety|recitation|prohibited|blocklist|spii|guardrail|sensitive|toxic",
        re.IGNORECASE,
    ),
    "truncated": re.compile(
        "length|max_(output_)?tokens|context_window|error_limit", re.IGNORECASE
    ),
    "refused": re.compile("refusal", re.IGNORECASE),
}
_FAILED_REASON = re.compile(
    "(error|abort|insufficient_system_resource|network_error)(:|$)", re.IGNORECASE
)


def build_chat_body(call: Call, options: RequestOptions) -> Json:
    """Return the request body for `call`, without `model` and without unset options."""
    body = {
        "messages": [_serialize_message(message, options) for message in call.messages],
        "temperature": options.temperature,
        "top_p": options.top_p,
        options.max_tokens_parameter: options.max_tokens,
        "stop": options.stop,
        "reasoning_effort": options.reasoning_effort,
        "response_format": build_response_format(options),
        "seed": options.seed,
        "logprobs": options.logprobs and True,
        "top_logprobs": options.logprobs,
        "tools": call.tools or None,
    }
    return {name: value for name, value in body.items() if value is not None}


def _serialize_message(message: Message, options: RequestOptions) -> Json:
    message_json = to_shallow_dict(message)
    if message.role == "developer":
        message_json["role"] = options.developer_role
    for index, call in enumerate(message.tool_calls):
        if isinstance(call, SignedToolCall):
            message_json["tool_calls"][index]["extra_content"] = call.signature
    return message_json


def build_response_format(options: RequestOptions) -> Json | None:
    """Return the `response_format` for a judge's schema, or else the request's, or None."""
    if (schema := options.json_schema) is None:
        return options.response_format
    named_schema = {
        "name": "reply",
        "schema": schema,
        "strict": _is_strict_serialized_schema(orjson.dumps(schema)),
    }
    return {"type": "json_schema", "json_schema": named_schema}


@lru_cache(maxsize=128)  # a judge sends one schema with every call
def _is_strict_serialized_schema(schema: bytes) -> bool:
    return _meets_strict_mode_rules(orjson.loads(schema))


def _meets_strict_mode_rules(schema: Any) -> bool:
    """Return whether every object in `schema` requires all its properties and forbids others."""
    if isinstance(schema, list):
        return all(map(_meets_strict_mode_rules, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", [])) != set(schema.get("properties", {}))
    ):
        return False
    return all(map(_meets_strict_mode_rules, schema.values()))


def parse_chat_reply(data: Any, call: Call) -> Reply:
    """Return the Reply in the response `data`. Raises ApiError if generation failed."""
    choice = data["choices"][0]
    finish = choice.get("finish_reason")
    if choice.get("error") or _FAILED_REASON.match(finish or ""):
        raise ApiError(200, choice.get("error") or "Generation failed.")
    message = choice.get("message") or {}
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    reply = build_reply_with_usage(content or "", data, "prompt_tokens", "completion_tokens")
    reply.finish = classify_finish_reason(finish, "stop")
    if refusal := message.get("refusal"):
        reply.text, reply.finish = reply.text or str(refusal), "refused"
    if calls := message.get("tool_calls") or message.get("function_call"):
        calls = calls if isinstance(calls, list) else [calls]
        attach_tool_calls(reply, call, map(_parse_tool_call, calls))
    elif reply.finish == "stop" and content is None:
        raise build_bad_reply_error("a message with content")
    if logprobs := choice.get("logprobs"):
        reply.tokens = parse_logprobs(logprobs.get("content") or [])
        if message.get("reasoning") or message.get("reasoning_content"):
            reply.tokens = _get_tokens_after_thinking(reply)
        elif reply.tokens and reply.tokens[0].text.startswith("```"):
            # llama.cpp strips a code fence from JSON content, but not from the tokens.
            reply.tokens = _get_tokens_after_thinking(reply) or reply.tokens
    return reply


def _parse_tool_call(raw_call: Any) -> ToolCall:
    call = parse_openai_tool_call(raw_call)
    if signature := raw_call.get("extra_content"):  # from Gemini's compatible endpoint
        return SignedToolCall(call.name, call.arguments, call.id, signature)
    return call


def attach_tool_calls(reply: Reply, call: Call, tool_calls: Iterable[ToolCall]) -> None:
    """Set `reply.tool_calls` if `call` offered tools, generating any missing ids.

    Raises:
        CallError: `call` offered no tools, and the reply has only tool calls.
    """
    if call.tools:
        step = len(call.messages)
        reply.tool_calls = [
            tool_call if tool_call.id else replace(tool_call, id=f"call{step:03}{index:02}")
            for index, tool_call in enumerate(tool_calls)
        ]
    elif reply.finish == "stop" and not reply.text:
        raise CallError("tool_call", "The model called a tool, though it was given none.")


def classify_finish_reason(reason: str | None, default: FinishReason) -> FinishReason:
    """Map a server's finish `reason` to a FinishReason, or to `default` if none matches."""
    if not reason or reason == "stop":
        return default
    return next(
        (finish for finish, pattern in _PATTERN_BY_FINISH.items() if pattern.search(reason)),
        default,
    )


def parse_token_count(value: Any) -> int | None:
    """Return `value` as an int if it is a plausible count, and otherwise None."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 1e12 else None


def build_reply_with_usage(text: Any, data: Any, input_key: str, output_key: str) -> Reply:
    """Return a Reply with `text`, and the version and the named usage counts from `data`."""
    if not isinstance(text, str):
        raise build_bad_reply_error()
    usage, version = data.get("usage") or {}, data.get("model")
    input_tokens, output_tokens = (
        parse_token_count(usage.get(input_key)),
        parse_token_count(usage.get(output_key)),
    )
    if input_tokens is not None and (total := parse_token_count(usage.get("total_tokens"))):
        # Some servers count thinking tokens only in the total.
        output_tokens = max(output_tokens or 0, total - input_tokens)
    version = version if isinstance(version, str) else None
    return Reply(text, version=version, input_tokens=input_tokens, output_tokens=output_tokens)


def parse_logprobs(entries: Iterable[Any]) -> list[Token] | None:
    """Return a Token for each OpenAI logprobs entry, or None if there are none."""
    tokens = []
    for entry in entries:
        alternatives: dict[str, float] = {}
        for alternative in [*(entry.get("top_logprobs") or []), entry]:
            # Different tokens can decode to the same text. Keep the first, which is most likely.
            if alternative.get("logprob") is not None:
                alternatives.setdefault(alternative["token"], float(alternative["logprob"]))
        tokens.append(Token(entry["token"], alternatives))
    return tokens or None


def _get_tokens_after_thinking(reply: Reply) -> list[Token] | None:
    """Return the tokens from the start of `reply.text`; logprobs may also cover thinking."""
    tokens = list(reply.tokens or [])
    start = "".join(token.text for token in tokens).rfind(reply.text.strip())
    if start < 0:
        return None
    for index, token in enumerate(tokens):
        start -= len(token.text)
        if start < 0:
            return tokens[index:]
    return None
