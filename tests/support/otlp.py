"""Builders for OTLP trace exports in the format that instrumentations send."""

import json
import os

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

PROTOBUF = {"Content-Type": "application/x-protobuf"}


def build_key_values(attributes):
    return [KeyValue(key=k, value=AnyValue(string_value=v)) for k, v in attributes.items()]


def build_span(attributes, **fields):
    ids = {"trace_id": os.urandom(16), "span_id": os.urandom(8)}
    return Span(name="chat", attributes=build_key_values(attributes), **ids | fields)


def build_chat_span(question, answer, finish="stop", attributes=None, **fields):
    """Return the span of one model call, in the current GenAI semantic conventions."""

    def encode_message(role, text, **extra_fields):
        return json.dumps(
            [{"role": role, "parts": [{"type": "text", "content": text}], **extra_fields}]
        )

    default_attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "some-model",
        "gen_ai.response.model": "some-model-1",
        "gen_ai.response.id": "chatcmpl-1",
        "gen_ai.input.messages": encode_message("user", question),
        "gen_ai.output.messages": encode_message("assistant", answer, finish_reason=finish),
    }
    return build_span(default_attributes | (attributes or {}), **fields)


def serialize_export(spans, service="support", version="v1"):
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    group.resource.attributes.extend(
        build_key_values({"service.name": service, "service.version": version})
    )
    group.scope_spans.add().spans.extend(spans)
    return request.SerializeToString()
