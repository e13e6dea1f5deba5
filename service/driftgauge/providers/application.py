"""The `http` provider, which calls the user's application at any JSON endpoint."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, override
from urllib.parse import quote

from driftgauge.core.case import FinishReason
from driftgauge.core.message import ToolCall, parse_tool_calls, to_text_or_json
from driftgauge.providers.application_settings import (
    ApplicationSettings,
    StreamSettings,
    UsagePaths,
)
from driftgauge.providers.base import ChatProvider
from driftgauge.providers.chat_format import parse_token_count
from driftgauge.providers.errors import (
    ApiError,
    CallError,
    FatalError,
    TransientError,
    parse_reply_json,
)
from driftgauge.providers.finish_markers import read_finish_reason
from driftgauge.providers.settings import (
    build_bearer_header,
)
from driftgauge.providers.templates import (
    SESSION_ID,
    BodyTemplate,
    render_json_template,
    require_text_at_path,
    search_jmespath,
)
from driftgauge.providers.thinking import remove_thought_parts
from driftgauge.providers.types import Call, Conversation, Reply

_STREAM_TYPES = ("text/event-stream", "ndjson", "jsonl", "json-lines", "stream+json")
_SSE_BODY = re.compile(rb"((event|id): ?.*\r?\n)*data: ?.*\r?\n\r?\n(data|event|id):")


class ApplicationProvider(ChatProvider):
    """Posts a templated body, and reads the reply or stream with JMESPath expressions."""

    Settings = ApplicationSettings
    settings: ApplicationSettings
    opens_offline = True

    def __init__(self, settings: ApplicationSettings) -> None:
        super().__init__(settings)
        self._body = BodyTemplate(settings.body)
        self._headers = {name.lower(): value for name, value in (settings.headers or {}).items()}
        self._usage_paths = usage = settings.usage or UsagePaths()
        paths = settings.output, settings.contexts, settings.version, settings.session
        self._reads_json = any([*paths, settings.tool_calls, settings.usage])
        answer_paths = settings.output, settings.stream.delta if settings.stream else None
        self._path_keys = {key for path in answer_paths if path for key in re.findall(r"\w+", path)}
        self._has_end_markers = False
        self.abilities = replace(
            self._body.abilities,
            application=True,
            history=self._body.has_history or settings.has_sessions,
            tool_calls=bool(settings.tool_calls),
            contexts=bool(settings.contexts),
            sessions=settings.has_sessions,
            streams=bool(settings.stream),
            reports_cost=bool(usage.cost_usd),
            reports_tokens=bool(usage.input_tokens or usage.output_tokens),
        )

    @override
    def open(self) -> None:
        from driftgauge.providers.http_client import HttpClient

        self._client = HttpClient(self.settings.url, build_bearer_header(self.settings.api_key_env))

    @override
    async def close(self) -> None:
        await self._client.close()

    @override
    async def complete(self, call: Call) -> Reply:
        settings, conversation = self.settings, call.conversation or Conversation()
        session_id = conversation.application_id if settings.session else conversation.id
        if conversation.turn and session_id is None:
            raise CallError("no_session", f"No reply had a session id at `{settings.session}`.")
        url = render_json_template(
            settings.url, {SESSION_ID: session_id}, lambda text: quote(text, safe="")
        )
        headers = render_json_template(
            self._headers, {SESSION_ID: None if session_id is None else str(session_id)}
        )
        body = self._body.render_body(call, session_id)
        try:
            if settings.stream:
                reply, documents = await self._request_streamed_reply(
                    settings.stream, url, body, headers
                )
            else:
                reply, documents = await self._request_non_streamed_reply(url, body, headers)
        except ApiError as error:
            failure = error.to_failure()
            if isinstance(failure, FatalError) and error.status in (403, 404):
                # An application may return these statuses for a single input.
                failure = CallError(failure.reason, failure.detail)
                failure.is_unbilled = True
            raise failure from None
        self._set_contexts_version_and_usage(reply, documents)
        if self.abilities.sessions:
            application_id = self._extract_session_id(documents) or conversation.application_id
            reply.conversation = Conversation(
                conversation.id, application_id, conversation.turn + 1
            )
        reply.notes = self._body.get_omission_notes(
            call, has_session_history=bool(conversation.turn)
        )
        return reply

    async def _request_non_streamed_reply(
        self, url: str, body: Any, headers: Mapping[str, str]
    ) -> tuple[Reply, list[Any]]:
        content, response_headers = await self._client.post(url, body, headers)
        content_type = response_headers.get("content-type", "").lower()
        has_stream_type = any(stream_type in content_type for stream_type in _STREAM_TYPES)
        if has_stream_type or _SSE_BODY.match(content):
            remedy = "Configure the path of each event's text, as in `stream: {delta: token}`."
            raise FatalError("streamed", f"The application answered with a stream. {remedy}")
        if not self._reads_json:
            return Reply(_decode_text(content, content_type)), []
        documents = [parse_reply_json(content)]
        finish = read_finish_reason(documents[0], self._path_keys) or "stop"
        return self._build_reply(None, documents, finish), documents

    async def _request_streamed_reply(
        self, settings: StreamSettings, url: str, body: Any, headers: Mapping[str, str]
    ) -> tuple[Reply, list[Any]]:
        from driftgauge.providers.streams import StreamReader, build_incomplete_stream_error

        start_time, stream = time.monotonic(), StreamReader(settings, self._path_keys)
        async with self._client.post_streaming(url, body, headers) as (chunks, response_headers):
            await stream.read_stream(chunks)
        # HTTP framing detects an interrupted body. Without framing, require an end marker if
        # this application has sent one before.
        is_framed = "content-length" in response_headers or "transfer-encoding" in response_headers
        if (
            self._has_end_markers
            and not (is_framed or stream.has_ended)
            and stream.finish == "stop"
        ):
            raise build_incomplete_stream_error()
        self._has_end_markers |= bool(stream.has_ended)
        reply = self._build_reply(stream.text, stream.events, stream.finish)
        reply.first_token_seconds = stream.first_token_time and stream.first_token_time - start_time
        return reply, stream.events

    def _build_reply(
        self, streamed_text: str | None, documents: Sequence[Any], finish: FinishReason
    ) -> Reply:
        """Return a Reply with the streamed `text`, or if that is None, the text at `output`."""
        stream, output = self.settings.stream, self.settings.output
        calls = _extract_tool_calls(self.settings.tool_calls, documents)
        if streamed_text is None:
            path = output or (stream and stream.delta) or "@"
            documents = [_remove_unselected_thoughts(path, document) for document in documents]
            matching = [
                document for document in documents if search_jmespath(path, document) is not None
            ]
            if matching and output:
                streamed_text = require_text_at_path(path, matching[-1])
            elif calls or finish != "stop":
                streamed_text = ""
            elif stream and stream.delta and matching:
                detail = f"The stream has only thinking or tool arguments at `{path}`."
                raise TransientError("bad_reply", detail)
            else:
                streamed_text = require_text_at_path(path, (matching or documents or [None])[-1])
        return Reply(streamed_text, finish, tool_calls=calls)

    def _set_contexts_version_and_usage(self, reply: Reply, documents: Sequence[Any]) -> None:
        settings, usage = self.settings, self._usage_paths
        # If the path matches nothing, `contexts` stays None, which differs from an empty list.
        for value in _find_all_values(settings.contexts, documents):
            texts = [*map(to_text_or_json, value if isinstance(value, list) else [value])]
            previous = reply.contexts or []
            reply.contexts = texts if texts[: len(previous)] == previous else [*previous, *texts]
        if (version := _find_last_value(settings.version, documents)) is not None:
            reply.version = str(version)
        reply.input_tokens = parse_token_count(_find_last_value(usage.input_tokens, documents))
        reply.output_tokens = parse_token_count(_find_last_value(usage.output_tokens, documents))
        reply.usage_missing = bool(usage.output_tokens) and reply.output_tokens is None
        if parse_token_count(cost := _find_last_value(usage.cost_usd, documents)) is not None:
            reply.cost_usd = float(cost)

    def _extract_session_id(self, documents: Sequence[Any]) -> str | int | None:
        session_id = _find_last_value(self.settings.session, documents)
        if not isinstance(session_id, str | int | None) or not str(session_id).isprintable():
            raise TransientError("bad_reply", f"`{self.settings.session}` is not a session id.")
        return session_id


def _remove_unselected_thoughts(path: str, document: Any) -> Any:
    """Return `document` without thought parts, unless `path` already selects an answer part."""
    match document:
        case {"candidates": [{"content": {"parts": list(parts)}}, *_]}:
            answers = (
                part.get("text")
                for part in parts
                if isinstance(part, dict) and not part.get("thought")
            )
            if search_jmespath(path, document) not in filter(None, answers):
                return remove_thought_parts(document)
    return document


def _decode_text(content: bytes, content_type: str) -> str:
    """Decode `content`, trying UTF-8 first, because some frameworks label all text Latin-1."""
    for charset in "utf-8", *re.findall(r'charset="?([\w-]+)', content_type):
        with suppress(UnicodeError, LookupError):
            return content.decode(charset)
    return content.decode(errors="replace")


def _find_all_values(path: str | None, documents: Sequence[Any]) -> Iterator[Any]:
    """Yield the non-null value at `path` in each document."""
    if path:
        yield from (
            value
            for document in documents
            if (value := search_jmespath(path, document)) is not None
        )


def _find_last_value(path: str | None, documents: Sequence[Any]) -> Any:
    return next(_find_all_values(path, documents[::-1]), None)


def _extract_tool_calls(path: str | None, documents: Sequence[Any]) -> list[ToolCall]:
    """Return the tool calls at `path` in a reply or its events, joining streamed arguments."""
    if not path:
        return []
    calls: list[ToolCall] = []
    arguments_by_index: dict[int, str] = {}
    for document in documents:
        if calls and (fragment := _get_tool_argument_fragment(document)) is not None:
            last_index = len(calls) - 1
            arguments_by_index[last_index] = arguments_by_index.get(last_index, "") + fragment
        elif (value := search_jmespath(path, document)) is not None:
            _merge_tool_calls(calls, value if isinstance(value, list) else [value], path)
    for index, arguments in arguments_by_index.items():
        calls[index] = replace(calls[index], arguments=arguments or calls[index].arguments)
    return calls


def _get_tool_argument_fragment(event: Any) -> str | None:
    """Return the arguments that Anthropic or Bedrock stream after a call's first event."""
    match event:
        case {"delta": {"partial_json": str(fragment)} | {"toolUse": {"input": str(fragment)}}}:
            return fragment
        case {"contentBlockDelta": {"delta": {"toolUse": {"input": str(fragment)}}}}:
            return fragment
    return None


def _merge_tool_calls(calls: list[ToolCall], raw_calls: Sequence[Any], path: str) -> None:
    """Add one document's `raw_calls` to `calls`, in place. `path` is used in errors."""
    index_by_id = {call.id: index for index, call in enumerate(calls) if call.id}
    for raw_call in raw_calls:
        match raw_call:
            # OpenAI streams a call's name first, and then fragments of its arguments.
            case {"index": int(index), "function": {"arguments": str(fragment), **rest}}:
                if not rest.get("name") and 0 <= index < len(calls):
                    arguments = calls[index].arguments + fragment
                    calls[index] = replace(calls[index], arguments=arguments)
                    continue
            case {"index": int(), "function": {"name": str(), **rest} as function} if not rest:
                raw_call = {**raw_call, "function": {**function, "arguments": ""}}
        try:
            parsed_calls = parse_tool_calls(raw_call)
        except ValueError as error:
            raise TransientError("bad_reply", f"At `{path}`: {error}") from None
        for call in parsed_calls:
            if call.id in index_by_id:  # a later event repeats the call
                calls[index_by_id[call.id]] = call
            else:
                calls.append(call)
