"""Find the finish reason in a reply, a stream event or a logged message of any common API."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from driftgauge.core.case import FinishReason
from driftgauge.providers.chat_format import classify_finish_reason
from driftgauge.providers.errors import ApiError
from driftgauge.serialization.schema import Json

_REASON_KEYS = (
    *("finish_reason", "finishReason", "stop_reason", "stopReason"),
    *("done_reason", "stop_type", "completionReason"),
)
_ENVELOPE_KEYS = frozenset(
    {
        *("choices", "candidates", "delta", "message", "messageStop", "response", "details"),
        *("metadata", "messageMetadata", "response_metadata", "kwargs", "data", "chunk", "result"),
    }
)
_MAX_DEPTH = 6
# Gemini's OTHER and LANGUAGE are failures. Vercel's lower-case `other` is not.
_FAILED_REASON = re.compile(
    r"OTHER|LANGUAGE|(?i:(\w+_)?error|abort(ed)?|cancell?ed|failed|timeout|malformed_\w+"
    r"|unexpected_tool_call|too_many_tool_calls|insufficient_system_resource)(:.*)?"
)
_TRUNCATED_REASONS = ("limit", "incomplete", "pause_turn")
_FAILED_EVENT = re.compile(
    r"((response|run|thread\.run|turn|workflow|stream)[._-])?"
    r"(error|abort(ed)?|failed|cancell?ed|expired)|\w*exception",
    re.IGNORECASE,
)


def read_finish_reason(document: Any, path_keys: Collection[str] = ()) -> FinishReason | None:
    """Return the finish reason that `document` reports, or None.

    Args:
        document: A reply, a stream event or a logged message.
        path_keys: Additional keys to descend into: those on the path to the answer.

    Raises:
        ApiError: The document reports that generation failed.
    """
    finish: FinishReason | None = None
    for fields in _walk_envelopes(document, path_keys, _MAX_DEPTH):
        if (reason := _get_raw_finish_reason(fields)) is None:
            continue
        if _FAILED_REASON.fullmatch(reason):
            raise _build_failed_generation_error(reason, fields)
        candidate = classify_finish_reason(
            reason, "truncated" if reason.startswith(_TRUNCATED_REASONS) else "stop"
        )
        if candidate != "stop" or finish is None:  # an inner object has the more specific reason
            finish = candidate
    return finish


def raise_on_failure_event(event_type: str, fields: Json) -> None:
    """Raise ApiError if a stream event reports that generation failed or was aborted."""
    if _FAILED_EVENT.fullmatch(event_type):
        response = fields.get("response")
        raise _build_failed_generation_error(
            event_type, response if isinstance(response, dict) else fields
        )


def _build_failed_generation_error(marker: str, fields: Json) -> ApiError:
    cause = next(filter(None, map(fields.get, ("error", "errorText", "reason", "message"))), "")
    if isinstance(cause, dict):
        cause = cause.get("message")
    detail = f" {cause}" if cause and isinstance(cause, str) else ""
    return ApiError(200, f"The reply ended with `{marker}`.{detail}")


def _walk_envelopes(value: Any, path_keys: Collection[str], max_depth: int) -> Iterator[Json]:
    if not max_depth:
        return
    if isinstance(value, list):
        # The last entry is the newest message. LangGraph streams pairs of a chunk and metadata.
        is_pair = len(value) == 2 and isinstance(value[1], dict) and "langgraph_node" in value[1]
        for entry in value[:1] if is_pair else value[-1:]:
            yield from _walk_envelopes(entry, path_keys, max_depth - 1)
    elif isinstance(value, dict):
        yield value
        for key, child in value.items():
            if key in _ENVELOPE_KEYS or key in path_keys:
                if key in ("choices", "candidates") and isinstance(child, list):
                    child = child[:1]
                yield from _walk_envelopes(child, path_keys, max_depth - 1)


def _get_raw_finish_reason(fields: Json) -> str | None:
    match fields.get("delta") or fields.get("message"):
        case {"refusal": str(refusal)} if refusal:
            return "refusal"
    for key in _REASON_KEYS:
        reason = fields.get(key)
        reason = reason.get("unified") if isinstance(reason, dict) else reason
        if reason and isinstance(reason, str) and reason != "none":
            return reason
    object_type, status = fields.get("type") or fields.get("object"), fields.get("status")
    if isinstance(details := fields.get("incomplete_details"), dict):
        return f"incomplete: {details.get('reason')}"
    if object_type in ("response", "message") and status in ("incomplete", "failed", "cancelled"):
        return str(status)
    if object_type in ("response.incomplete", "abort"):
        return str(object_type).removeprefix("response.")
    if object_type in ("response.refusal.delta", "response.refusal.done"):
        return "refusal"
    if isinstance(feedback := fields.get("promptFeedback"), dict) and feedback.get("blockReason"):
        return "content_filter"
    return None
