"""Build requests and parse replies of Gemini's generateContent API."""

import mimetypes
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from driftgauge.core.case import FinishReason
from driftgauge.core.message import SYSTEM_ROLES, Message, ToolCall
from driftgauge.errors import Unmeasured
from driftgauge.providers.chat_format import attach_tool_calls, build_response_format
from driftgauge.providers.errors import CallError, build_bad_reply_error
from driftgauge.providers.request_options import RequestOptions
from driftgauge.providers.types import Call, Reply, SignedToolCall, Token
from driftgauge.serialization.schema import Json

# Google's signature for a tool call that Gemini did not generate, such as a logged one.
PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"
_THINKING_LEVEL_BY_EFFORT = {"minimal": "MINIMAL", "low": "LOW", "medium": "MEDIUM"}
_FINISH_BY_REASON: dict[str, FinishReason] = {
    "STOP": "stop",
    **dict.fromkeys(["MAX_TOKENS", "CONTINUATION"], "truncated"),
    **dict.fromkeys(["SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "SPII"], "filtered"),
    **dict.fromkeys(["PROHIBITED_CONTENT", "MODEL_ARMOR"], "filtered"),
}


def build_generation_config(call: Call, options: RequestOptions) -> Json:
    """Return the arguments of GenerateContentConfig for `call`, without unset options."""
    instructions = [turn.text for turn in call.messages if turn.role in SYSTEM_ROLES]
    tools: list[object] = [{"google_search": {}}] if call.grounding else []
    if call.tools:
        tools.append(
            {
                "function_declarations": [
                    _build_function_declaration(tool["function"]) for tool in call.tools
                ]
            }
        )
    output_format = build_response_format(options) or {"type": "text"}
    config = {
        "system_instruction": "\n\n".join(instructions) or None,
        "tools": tools or None,
        "temperature": options.temperature,
        "top_p": options.top_p,
        "max_output_tokens": options.max_tokens,
        "stop_sequences": options.stop,
        "seed": options.seed,
        "response_logprobs": options.logprobs and True,
        "logprobs": options.logprobs,
        "response_mime_type": None if output_format["type"] == "text" else "application/json",
        "response_json_schema": output_format.get("json_schema", {}).get("schema"),
    }
    if effort := options.reasoning_effort:
        level = {"thinking_level": _THINKING_LEVEL_BY_EFFORT.get(effort, "HIGH")}
        config["thinking_config"] = {"thinking_budget": 0} if effort == "none" else level
    return {name: value for name, value in config.items() if value is not None}


def _build_function_declaration(function: Any) -> object:
    return {
        "name": function["name"],
        "description": function.get("description"),
        "parameters_json_schema": function.get("parameters"),
    }


def build_contents(messages: Sequence[Message]) -> list[Any]:
    """Return the non-system `messages` as Gemini contents. Raises Unmeasured if unsupported."""
    turns: list[Any] = []
    tool_name_by_id: dict[str | None, str] = {}
    previous_role = ""
    for message in messages:
        tool_name_by_id |= {call.id: call.name for call in message.tool_calls}
        if message.role == "tool":
            name = tool_name_by_id.get(message.tool_call_id, message.name)
            result = {"function_response": {"name": name, "response": {"output": message.text}}}
            if previous_role != "tool":  # one step's results share a turn
                turns.append({"role": "user", "parts": []})
            turns[-1]["parts"] += [
                result,
                *(
                    _convert_to_gemini_part(part)
                    for part in message.parts
                    if part["type"] != "text"
                ),
            ]
        elif message.role not in SYSTEM_ROLES:
            role = "user" if message.role == "user" else "model"
            turns.append({"role": role, "parts": [*_iterate_message_parts(message)]})
        previous_role = message.role
    return turns


def _iterate_message_parts(message: Message) -> Iterator[object]:
    if message.parts:
        yield from map(_convert_to_gemini_part, message.parts)
    elif message.text or not message.tool_calls:
        yield {"text": message.text}
    for index, call in enumerate(message.tool_calls):
        # Gemini signs only the first call of a step.
        signature = (
            call.signature
            if isinstance(call, SignedToolCall)
            else None
            if index
            else PLACEHOLDER_SIGNATURE
        )
        if not isinstance(arguments := call.parsed_arguments, dict):
            raise _build_unsupported_input_error(
                f"arguments of {call.name} that are not a JSON object"
            )
        function_call = {"name": call.name, "args": arguments}
        yield {"function_call": function_call, "thought_signature": signature}


def _convert_to_gemini_part(part: Any) -> object:
    match part:
        case {"type": "text", "text": text}:
            return {"text": text}
        case {"input_audio": {"data": str(data), "format": media_type}}:
            return {"inline_data": {"mime_type": f"audio/{media_type}", "data": data}}
        case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}}:
            media_type, separator, data = url.removeprefix("data:").partition(";base64,")
            if separator:
                return {"inline_data": {"mime_type": media_type, "data": data}}
            media_type = mimetypes.guess_type(url.partition("?")[0])[0] or "image/jpeg"
            return {"file_data": {"mime_type": media_type, "file_uri": url}}
    raise _build_unsupported_input_error(f"this part of type {part['type']}")


def _build_unsupported_input_error(description: str) -> Unmeasured:
    return Unmeasured("unsupported_input", f"Gemini cannot be sent {description}.")


def parse_gemini_reply(data: Any, call: Call) -> Reply:
    """Return the Reply in the response `data`. Raises CallError if generation failed."""
    version = data.get("modelVersion")
    reply = Reply("", version=version and str(version))
    if "promptTokenCount" in (usage := data.get("usageMetadata", {})):
        reply.input_tokens = _sum_token_counts(usage, "promptTokenCount", "toolUsePromptTokenCount")
        reply.output_tokens = _sum_token_counts(usage, "candidatesTokenCount", "thoughtsTokenCount")
    if data.get("promptFeedback", {}).get("blockReason"):
        reply.finish = "filtered"
        return reply
    candidate = data["candidates"][0]
    finish = candidate.get("finishReason", "STOP")
    if finish not in _FINISH_BY_REASON:
        raise CallError("error_in_reply", f"The reply ended with {finish}.")
    reply.finish = _FINISH_BY_REASON[finish]
    parts = candidate.get("content", {}).get("parts", [])
    texts = [part["text"] for part in parts if "text" in part and not part.get("thought")]
    reply.text = "".join(texts)
    if calls := [_parse_tool_call(part) for part in parts if "functionCall" in part]:
        attach_tool_calls(reply, call, calls)
    elif reply.finish == "stop" and not texts:
        raise build_bad_reply_error("a candidate with text")
    reply.tokens = _parse_logprobs(candidate.get("logprobsResult", {}))
    reply.searched = bool(candidate.get("groundingMetadata"))
    return reply


def _parse_tool_call(part: Any) -> ToolCall:
    function_call = part["functionCall"]
    arguments = orjson.dumps(function_call.get("args", {})).decode()
    return SignedToolCall(
        function_call["name"], arguments, function_call.get("id", ""), part.get("thoughtSignature")
    )


def _sum_token_counts(usage: Any, *names: str) -> int:
    return sum(max(0, int(usage.get(name, 0))) for name in names)


def _parse_logprobs(result: Any) -> list[Token] | None:
    tokens = []
    top_candidates = iter(result.get("topCandidates", []))
    for chosen in result.get("chosenCandidates", []):
        alternatives: dict[str, float] = {}
        top: Any = next(top_candidates, {})
        for candidate in [*top.get("candidates", []), chosen]:
            # Protocol buffers omit a value of zero.
            alternatives.setdefault(
                candidate.get("token", ""), float(candidate.get("logProbability", 0))
            )
        tokens.append(Token(chosen.get("token", ""), alternatives))
    return tokens or None
