"""Parse an application's stream of server-sent events or JSON lines. Slow to import."""

import json
import re
import time
from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import httpx2
import orjson

from driftgauge.core.case import FinishReason
from driftgauge.providers.application_settings import StreamSettings
from driftgauge.providers.errors import ApiError, TransientError, parse_reply_json
from driftgauge.providers.finish_markers import raise_on_failure_event, read_finish_reason
from driftgauge.providers.lenient_json import parse_json, repair_surrogates
from driftgauge.providers.templates import search_jmespath
from driftgauge.providers.thinking import remove_thought_parts

DONE_SENTINEL = "[DONE]"
_END_NAMES = {
    *("done", "end", "close", "complete", "finish", "message_end", "message-end", "message_stop"),
    *("messageStop", "response.completed", "response.incomplete", "response.done", "RUN_FINISHED"),
}
# These belong to protocols that always send an end event.
_START_NAMES = {
    *("message_start", "message-start", "messageStart", "response.created", "text-start"),
    "RUN_STARTED",
}
# The delta of such an event is thinking, a tool's arguments or audio.
_NON_ANSWER_NAME = re.compile(
    r"(?<![a-z])(reasoning|thinking|thoughts?|tool|call)(?![a-z])|audio\.delta", re.IGNORECASE
)
_NOT_JSON = object()
_EVENT_END = b"\xff"  # never occurs in UTF-8


@dataclass
class StreamReader:
    """Accumulates the text, events and finish reason of one streamed reply."""

    settings: StreamSettings
    path_keys: Collection[str] = ()  # the keys on the paths to the answer
    deltas: list[str] = field(default_factory=list)
    # Parsed events take up to 25 times their size, so they are stored as text until the end.
    _event_data: bytearray = field(default_factory=bytearray, init=False)
    first_token_time: float | None = None
    has_ended: bool | None = None  # None until an event indicates whether more follow
    finish: FinishReason = "stop"

    @cached_property
    def events(self) -> list[Any]:
        """The parsed JSON events. Access it only after `read_stream` has returned."""
        return [_try_parse_json(data.decode()) for data in self._event_data.split(_EVENT_END)[:-1]]

    @property
    def text(self) -> str | None:
        """The joined deltas, or None. A surrogate pair may be split between two deltas."""
        return repair_surrogates("".join(self.deltas)) if self.deltas else None

    async def read_stream(self, chunks: AsyncIterator[bytes]) -> None:
        """Consume `chunks`, the body of the response.

        Raises:
            ApiError: An event reports an error or an abort.
            TransientError: An event is malformed, or an expected end marker is missing.
        """
        async for name, data in _iterate_events(chunks):
            if data.strip() == DONE_SENTINEL:
                self._update_has_ended(not self.settings.done)
                break
            self._handle_event(name, data)
        is_incomplete = self.has_ended is False or (self.settings.done and not self.has_ended)
        if is_incomplete and self.finish == "stop":
            raise build_incomplete_stream_error()

    def _handle_event(self, name: str, data: str) -> None:
        value = _try_parse_json(data)
        fields = value if isinstance(value, dict) else {}
        candidates = name, fields.get("type"), fields.get("event")
        event_types = [candidate for candidate in candidates if isinstance(candidate, str)]
        if fields.get("error") or ("error" in event_types and "errorText" not in fields):
            raise ApiError(200, fields or data)
        if len(fields) == 1 and isinstance(next(iter(fields.values())), dict):
            event_types += fields  # Bedrock's events are objects whose only key is their type
        for event_type in event_types:
            raise_on_failure_event(event_type, fields)
        if (finish := read_finish_reason(value, self.path_keys)) and finish != "stop":
            self.finish = finish
        if value is not _NOT_JSON:
            self._event_data += data.encode() + _EVENT_END
        if self.settings.done:
            self._update_has_ended(bool(search_jmespath(self.settings.done, fields)))
        elif any(event_type in _END_NAMES for event_type in event_types):
            self._update_has_ended(True)
        elif any(event_type in _START_NAMES for event_type in event_types):
            self._update_has_ended(False)
        else:
            for is_last in _iterate_is_last_flags(fields):
                self._update_has_ended(is_last)
        if any(
            event_type != self.settings.event and _NON_ANSWER_NAME.search(event_type)
            for event_type in event_types
        ):
            return
        if (delta := self._extract_text_delta(name, data, value)) is not None:
            self.deltas.append(delta)
            if delta and self.first_token_time is None:
                self.first_token_time = time.monotonic()

    def _update_has_ended(self, is_last: bool) -> None:
        self.has_ended = self.has_ended or is_last

    def _extract_text_delta(self, name: str, data: str, value: Any) -> str | None:
        delta_path, expected_event = self.settings.delta, self.settings.event
        if not delta_path:
            return data if name == (expected_event or "message") else None
        if expected_event and name != expected_event:
            return None
        if value is _NOT_JSON:
            # Other named events, such as `ping`, need not be JSON.
            is_text_event = name == (expected_event or "message")
            if data.lstrip().startswith("{") or (data.strip() and is_text_event):
                parse_reply_json(data)  # raises with the cause
            return None
        delta = search_jmespath(delta_path, remove_thought_parts(value))
        if isinstance(delta, str | list) and "\ufffd" in str(delta):
            # The standard parser keeps half a surrogate pair, which the next delta may complete.
            delta = search_jmespath(
                delta_path, remove_thought_parts(json.loads(data.lstrip("\ufeff")))
            )
        match delta:
            case None | []:
                return None
            case str(text):
                return text
            case int() | float() as number:
                return orjson.dumps(number).decode()
            case list(texts) if all(isinstance(text, str) for text in texts):
                return "".join(texts)
        raise TransientError("bad_reply", f"The value at `{delta_path}` in an event is not text.")


def build_incomplete_stream_error() -> TransientError:
    return TransientError("connection", "The stream ended before its final event.")


def _try_parse_json(data: str) -> Any:
    try:
        return parse_json(data)
    except ValueError:
        return _NOT_JSON


def _iterate_is_last_flags(event: object) -> Iterator[bool]:
    """Yield whether `event` is the last, if it has a known API's end-of-stream field."""
    match event:
        case {"done": bool(is_last)} | {"stop": bool(is_last)}:
            yield is_last
        case {"choices": [{"finish_reason": reason}, *_]}:
            yield reason is not None
        case {"candidates": [{"content": _} as candidate, *_]}:
            yield bool(candidate.get("finishReason") or candidate.get("finish_reason"))
        case {"candidates": [{"finishReason": str()}, *_]} | {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn" | "stop_sequence"},
        }:
            yield True


async def _iterate_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[str, str]]:
    """Yield each event's name and data. The first character determines the stream format."""
    head = b""
    async for chunk in chunks:
        if head := (head + chunk).lstrip(b" \r\n\xef\xbb\xbf"):
            break
    is_json_lines = head.startswith((b"{", b"[", b'"'))
    iterate = _iterate_json_lines if is_json_lines else _iterate_sse_events
    async for event in iterate(_prepend_chunk(head, chunks)):
        yield event


async def _prepend_chunk(head: bytes, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield head
    async for chunk in chunks:
        yield chunk


async def _iterate_json_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[str, str]]:
    # Only a line feed ends a line: JSON may hold Unicode's other line breaks unescaped.
    line = bytearray()
    async for chunk in chunks:
        *line_endings, rest = chunk.split(b"\n")
        for line_ending in line_endings:
            if text := (line + line_ending).strip():
                yield "message", text.decode(errors="replace")
            line.clear()
        line += rest
    if line.strip():
        yield "message", line.decode(errors="replace")


async def _iterate_sse_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[str, str]]:
    response = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream"},
        content=_terminate_last_event_or_raise(chunks),
        request=httpx2.Request("POST", ""),
    )
    async for event in httpx2.EventSource(response, max_event_size=None):
        yield event.event, event.data


async def _terminate_last_event_or_raise(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield `chunks` and a final blank line, or raise if they end in the middle of a line.

    The SSE parser silently drops an unterminated event, which would hide an interruption.
    """
    last_byte = b"\n"
    async for chunk in chunks:
        last_byte = chunk[-1:] or last_byte
        yield chunk
    if last_byte not in b"\r\n}]":
        raise build_incomplete_stream_error()
    yield b"\n\n"
