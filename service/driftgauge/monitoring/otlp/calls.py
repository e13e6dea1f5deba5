"""Extracting model calls from a decoded OTLP export."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import orjson
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from driftgauge.core.case import Case, Response
from driftgauge.core.message import Message
from driftgauge.hashing import compute_hash
from driftgauge.monitoring.otlp import conventions
from driftgauge.monitoring.otlp.wire import (
    Attributes,
    get_string_value,
    has_model_call_marker,
    index_attributes,
    to_label_value,
    to_python_value,
)

type Resource = Mapping[str, str]
type MissingReason = Literal["no_text", "model_error", "unreadable"]

OPERATIONS = ("chat", "text_completion", "generate_content", "completion")
PROMPT_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")
}
CHOICE_EVENT, DETAILS_EVENT = "gen_ai.choice", "gen_ai.client.inference.operation.details"
PARSE_ERRORS = (
    ValueError,
    orjson.JSONEncodeError,
)  # orjson raises the latter for excessive nesting
MAX_BUFFERED_BYTES = 16 * 2**20
RECORD_OVERHEAD_BYTES = 400  # the memory of the containers that hold a buffered record


@dataclass(frozen=True, slots=True)
class TracedCall:
    """One call to a model. Its case has the span's id."""

    trace_id: str
    parent_id: str  # "" for a root span, or for a call that was read from logs
    case: Case
    outcome: Response | MissingReason
    attributes: Attributes
    resource: Resource

    def get_attribute_as_label_value(self, name: str) -> str:
        """Return the span or resource attribute `name` as a label value, or "" if it is unset."""
        return to_label_value(self.attributes.get(name)) or self.resource.get(name, "")


def extract_span_calls(export: ExportTraceServiceRequest) -> list[TracedCall]:
    """Return the model calls in the spans of `export`, without nested duplicates."""
    calls = []
    for group in export.resource_spans:
        resource = _read_resource(group.resource.attributes)
        for scope in group.scope_spans:
            for span in scope.spans:
                if not has_model_call_marker(span.SerializeToString()):
                    continue
                if _is_model_call(call_attributes := index_attributes(span.attributes)):
                    failed = span.status.code == Status.STATUS_CODE_ERROR
                    calls.append(_parse_call(span, call_attributes, resource, failed))
    return _deduplicate_nested_calls(calls)


def _read_resource(pairs: Iterable[KeyValue]) -> Resource:
    return {pair.key: to_label_value(pair.value) for pair in pairs}


def _is_model_call(span: Attributes) -> bool:
    if kind := get_string_value(span.get("openinference.span.kind")):
        return kind == "LLM"
    return (
        get_string_value(span.get("gen_ai.operation.name", span.get("llm.request.type")))
        in OPERATIONS
    )


def _deduplicate_nested_calls(calls: Sequence[TracedCall]) -> list[TracedCall]:
    """Keep one span of each call that both a framework and its SDK traced.

    The inner span is kept, unless only the outer span has text.
    """
    ids = {call.case.id for call in calls}
    answered_ids = {call.case.id for call in calls if isinstance(call.outcome, Response)}
    duplicate_ids: set[str | None] = set()
    for call in calls:
        if (parent := call.parent_id) in ids and parent != call.case.id:
            duplicate_ids.add(
                call.case.id if call.outcome == "no_text" and parent in answered_ids else parent
            )
    return [call for call in calls if call.case.id not in duplicate_ids]


def _parse_call(
    source: Span | LogRecord, call_attributes: Attributes, resource: Resource, failed: bool
) -> TracedCall:
    prompt: list[Message] = []
    with suppress(*PARSE_ERRORS):  # attribute limits often truncate only the prompt
        prompt = conventions.read_prompt(call_attributes)
    outcome: Response | MissingReason
    try:
        outcome = "model_error" if failed else conventions.read_reply(call_attributes) or "no_text"
    except PARSE_ERRORS:
        outcome = "unreadable"
    return _build_traced_call(source, prompt, outcome, call_attributes, resource)


def _build_traced_call(
    source: Span | LogRecord,
    prompt: Sequence[Message],
    outcome: Response | MissingReason,
    call_attributes: Attributes,
    resource: Resource,
) -> TracedCall:
    if isinstance(outcome, Response):
        outcome = replace(outcome, contexts=conventions.extract_non_assistant_texts(prompt))
    id = source.span_id[:8].hex() or compute_hash(source.SerializeToString().hex())
    case = Case(id=id, messages=prompt)
    parent_id = source.parent_span_id[:8].hex() if isinstance(source, Span) else ""
    return TracedCall(
        source.trace_id[:16].hex(), parent_id, case, outcome, call_attributes, resource
    )


class LogReader:
    """Extracts model calls from log records, which it joins by span id.

    A prompt is logged when its call starts, so it often arrives in an earlier export than the
    reply. Prompts are buffered up to MAX_BUFFERED_BYTES, and the oldest are evicted first.
    """

    def __init__(self) -> None:
        self._prompts: dict[bytes, dict[bytes, str]] = {}  # by span: each record, and its role
        self._buffered_bytes = 0
        self._lock = threading.Lock()

    def buffer_prompts_and_extract_calls(
        self, export: ExportLogsServiceRequest
    ) -> list[TracedCall]:
        """Buffer the prompts in `export`, and return the calls whose replies it contains."""
        replies = []
        with self._lock:
            for record, call_attributes, resource in _iter_records_with_call_marker(export):
                event = record.event_name or get_string_value(call_attributes.get("event.name"))
                if event in PROMPT_EVENTS and record.span_id:
                    self._buffer_prompt(record, PROMPT_EVENTS[event])
                elif event in (CHOICE_EVENT, DETAILS_EVENT):
                    replies.append((event, record, call_attributes, resource))
            calls = [
                self._join_choice_with_prompt(record, call_attributes, resource)
                if event == CHOICE_EVENT
                else _parse_call(record, call_attributes, resource, "error.type" in call_attributes)
                for event, record, call_attributes, resource in replies
                if event == CHOICE_EVENT
                or _is_model_call(call_attributes)
                or conventions.OUTPUT_ATTRIBUTE in call_attributes
            ]
            while self._buffered_bytes > MAX_BUFFERED_BYTES:
                self._pop_prompt(next(iter(self._prompts)))
        return [call for call in calls if call]

    def _buffer_prompt(self, record: LogRecord, role: str) -> None:
        records = self._prompts.setdefault(record.span_id, {})
        if (raw := record.SerializeToString()) not in records:  # an export may be sent again
            records[raw] = role
            self._buffered_bytes += len(raw) + RECORD_OVERHEAD_BYTES

    def _pop_prompt(self, span_id: bytes) -> dict[bytes, str]:
        records = self._prompts.pop(span_id, {})
        self._buffered_bytes -= sum(len(raw) + RECORD_OVERHEAD_BYTES for raw in records)
        return records

    def _join_choice_with_prompt(
        self, record: LogRecord, call_attributes: Attributes, resource: Resource
    ) -> TracedCall | None:
        """Return the call that a `gen_ai.choice` record completes, or None for a choice after the
        first.
        """
        choice = to_python_value(record.body)
        if isinstance(choice, dict) and choice.get("index"):
            return None
        prompt: list[Message] = []
        with suppress(*PARSE_ERRORS):
            prompt = [
                m
                for entry in self._pop_prompt(record.span_id).items()
                for m in _parse_prompt_record(*entry)
            ]
        outcome: Response | MissingReason = "unreadable"
        if isinstance(choice, dict) and isinstance(message := choice.get("message") or {}, dict):
            with suppress(*PARSE_ERRORS):
                reply = conventions.parse_choice(message, choice.get("finish_reason"))
                outcome = (
                    reply
                    if reply.text or conventions.extract_non_assistant_texts(prompt)
                    else "no_text"
                )
        return _build_traced_call(record, prompt, outcome, call_attributes, resource)


def _iter_records_with_call_marker(
    export: ExportLogsServiceRequest,
) -> Iterator[tuple[LogRecord, Attributes, Resource]]:
    for group in export.resource_logs:
        resource = _read_resource(group.resource.attributes)
        for scope in group.scope_logs:
            for record in scope.log_records:
                if has_model_call_marker(record.SerializeToString()):
                    yield record, index_attributes(record.attributes), resource


def _parse_prompt_record(raw: bytes, role: str) -> list[Message]:
    body = to_python_value(LogRecord.FromString(raw).body)
    fields = body if isinstance(body, dict) else {"content": body}
    return conventions.parse_logged_message(
        {"role": role, "tool_call_id": fields.get("id"), **fields}
    )
