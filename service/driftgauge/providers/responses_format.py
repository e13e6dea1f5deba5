"""Build requests and parse replies of OpenAI's Responses API."""

from collections.abc import Iterator
from typing import Any

from driftgauge.core.message import Message, ToolCall
from driftgauge.providers import chat_format
from driftgauge.providers.errors import ApiError, build_bad_reply_error
from driftgauge.providers.request_options import RequestOptions
from driftgauge.providers.types import Call, Reply, SignedToolCall
from driftgauge.serialization.schema import Json

MIN_MAX_OUTPUT_TOKENS = 16


def build_responses_body(call: Call, options: RequestOptions) -> Json:
    """Return the request body for `call`, without `model` and without unset options."""
    tools = [{"type": "function", "strict": False, **tool["function"]} for tool in call.tools]
    if call.grounding:
        tools.append({"type": "web_search"})
    output_format = chat_format.build_response_format(options)
    body = {
        "input": [
            item for message in call.messages for item in _iterate_input_items(message, options)
        ],
        "temperature": options.temperature,
        "top_p": options.top_p,
        "max_output_tokens": options.max_tokens and max(options.max_tokens, MIN_MAX_OUTPUT_TOKENS),
        "reasoning": options.reasoning_effort and {"effort": options.reasoning_effort},
        "text": output_format
        and {"format": {"type": output_format["type"], **output_format.get("json_schema", {})}},
        "include": options.logprobs and ["message.output_text.logprobs"],
        "top_logprobs": options.logprobs,
        "store": options.store,
        "tools": tools or None,
    }
    return {name: value for name, value in body.items() if value is not None}


def _iterate_input_items(message: Message, options: RequestOptions) -> Iterator[object]:
    content = [*map(_convert_to_input_part, message.parts)] or message.text
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": content}
        return
    for call in message.tool_calls:
        if isinstance(call, SignedToolCall):
            yield from call.signature
    if content or not message.tool_calls:
        role = options.developer_role if message.role == "developer" else message.role
        yield {"role": role, "content": content}
    for call in message.tool_calls:
        call_fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        yield {"type": "function_call", **call_fields}


def _convert_to_input_part(part: object) -> object:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url, **image_options}}:
            return {
                "type": "input_image",
                "image_url": url,
                "detail": image_options.get("detail", "auto"),
            }
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part


def parse_responses_reply(data: Any, call: Call) -> Reply:
    """Return the Reply in the response `data`. Raises ApiError if generation failed."""
    status = data.get("status", "completed")
    if status not in ("completed", "incomplete"):
        raise ApiError(200, f"The response's status is {status}.")
    parts = [
        part
        for item in data["output"]
        if item["type"] == "message" and item.get("phase") != "commentary"
        for part in item["content"]
    ]
    texts = [part for part in parts if part["type"] == "output_text"]
    text = "".join(part["text"] for part in texts)
    reply = chat_format.build_reply_with_usage(text, data, "input_tokens", "output_tokens")
    logprobs = (token for part in texts for token in part.get("logprobs") or [])
    reply.tokens = chat_format.parse_logprobs(logprobs)
    reply.searched = any(item["type"] == "web_search_call" for item in data["output"])
    if refusals := [part["refusal"] for part in parts if part["type"] == "refusal"]:
        reply.text, reply.finish = text or "".join(refusals), "refused"
    elif status == "incomplete":
        reason = (data.get("incomplete_details") or {}).get("reason")
        reply.finish = chat_format.classify_finish_reason(reason, "truncated")
    if calls := [*_parse_tool_calls(data["output"])]:
        chat_format.attach_tool_calls(reply, call, calls)
    elif reply.finish == "stop" and not texts:
        raise build_bad_reply_error("a response with a message")
    return reply


def _parse_tool_calls(output: Any) -> Iterator[ToolCall]:
    """Yield each tool call with its encrypted reasoning, since responses are not stored."""
    reasoning = []
    for item in output:
        if item["type"] == "reasoning" and item.get("encrypted_content"):
            reasoning.append({name: value for name, value in item.items() if name != "status"})
        elif item["type"] == "function_call":
            yield SignedToolCall(item["name"], item["arguments"], item["call_id"], reasoning)
            reasoning = []
