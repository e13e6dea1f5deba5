import gzip
import json
import logging
import random

import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from benchmarks.fuzz_otlp import post_mutated_exports
from driftgauge.monitoring.otlp.calls import extract_span_calls
from tests.monitoring.test_live_traffic import RECEIVED, get_log_fields
from tests.monitoring.test_observations import COUNT, SKIPPED, SUM, UNSCORED
from tests.support.otlp import PROTOBUF, build_chat_span, build_span, serialize_export
from tests.support.prometheus import parse_samples, run_promtool

SCORERS = [
    {"type": "refusal"},
    {"type": "truncated"},
    {"type": "contains", "name": "monday", "value": "Monday"},
    {"type": "contains", "name": "asks", "value": "my order", "on": "input"},
]


def post_export(app, body, signal="traces", status=200, **headers):
    reply = app.post(f"/v1/{signal}", data=body, headers={**PROTOBUF, **headers})
    assert reply.status_code == status, reply.data
    return reply


def replay_export(app, file):
    headers = {"Content-Type": "application/json"} if file.suffix == ".json" else {}
    return post_export(app, file.read_bytes(), file.name.split(".")[1], **headers)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "emitter", ["openllmetry", "openinference", "litellm", "official-latest", "official-capture"]
)
def test_each_emitters_six_calls_are_scored_once(serve, data, emitter, order):
    otel = {"labels": {"version": "service.version"}}
    app = serve(monitors={"support": {"scorers": SCORERS, "otel": otel}})
    for file in sorted((data / "otel").glob(f"{emitter}.*"))[::order] * 2:
        replay_export(app, file)
    assert (
        app.sum_metric_samples(RECEIVED)
        == app.sum_metric_samples(COUNT, scorer="refusal", version="v7")
        == 6
    )
    sums = [
        app.sum_metric_samples(SUM, scorer=s, monitor="support")
        for s in ("refusal", "truncated", "monday", "asks")
    ]
    assert sums == [1, 1, 3, 1]
    assert app.sum_metric_samples(SKIPPED, scorer="monday", reason="tool_step") == 1
    assert (
        app.sum_metric_samples(UNSCORED)
        == app.sum_metric_samples(UNSCORED, reason="empty_output")
        <= 1
    )


def test_nodejs_json_export_reaches_the_default_monitor(serve, data):
    app = serve()
    for file in (data / "otel").glob("node-official.*"):
        assert replay_export(app, file).json == {}
    labels = {"monitor": "default", "service_name": "unknown_service:node"}
    assert (
        app.sum_metric_samples(RECEIVED)
        == app.sum_metric_samples(COUNT, scorer="pii", **labels)
        == 2
    )
    assert app.sum_metric_samples(SUM, scorer="truncated") == 1
    run_promtool("check", "metrics", text=app.get("/metrics").text)


def test_calls_without_text_are_counted_and_logged_once(serve, data, caplog):
    app = serve()
    for file in (data / "otel").glob("official-default.*"):
        replay_export(app, file)
    assert (
        app.sum_metric_samples(RECEIVED)
        == app.sum_metric_samples("driftgauge_monitor_without_text_total")
        == 6
    )
    assert app.sum_metric_samples(COUNT) == 0
    [line] = get_log_fields(caplog, "no_text")
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in line["detail"]


def test_a_prompt_joins_a_reply_that_comes_in_a_later_export(serve, data):
    app = serve(monitors={"support": {"scorers": SCORERS}})
    body = (data / "otel" / "official-capture.logs.pb").read_bytes()
    for i in range(15):
        one = ExportLogsServiceRequest.FromString(body)
        records = one.resource_logs[0].scope_logs[0].log_records
        del records[i + 1 :], records[:i]
        post_export(app, one.SerializeToString(), "logs")
    assert (
        app.sum_metric_samples(COUNT, scorer="asks"),
        app.sum_metric_samples(SUM, scorer="asks"),
    ) == (6, 1)
    assert app.sum_metric_samples(SUM, scorer="refusal") == 1


def test_other_spans_are_ignored_and_a_call_traced_twice_counts_once(serve, caplog):
    app = serve(monitors={"eu": {"scorers": SCORERS[:1], "otel": {"services": ["support"]}}})
    outer = build_chat_span("Hi", "I can't help with that.")
    inner = build_chat_span("Hi", "I can't help with that.", parent_span_id=outer.span_id)
    others = [
        build_span({"http.route": "/chat"}),
        build_span({"gen_ai.operation.name": "embeddings"}),
        build_chat_span("Hi", "Hello", attributes={"gen_ai.operation.name": "invoke_agent"}),
        build_span({"openinference.span.kind": "CHAIN", "llm.system": "openai"}),
    ]
    with caplog.at_level(logging.INFO, "driftgauge"):
        post_export(
            app,
            gzip.compress(serialize_export([inner, outer, *others])),
            **{"Content-Encoding": "gzip"},
        )
    assert app.sum_metric_samples(RECEIVED) == app.sum_metric_samples(SUM, monitor="eu") == 1
    assert [line["trace_id"] for line in get_log_fields(caplog)] == [inner.trace_id.hex()]


@pytest.mark.parametrize("inner_has_text", [True, False])
def test_call_traced_twice_counts_once_across_exports(serve, inner_has_text):
    app, outer = serve(), build_chat_span("Hi", "Hello")
    ids = {"trace_id": outer.trace_id, "parent_span_id": outer.span_id}
    textless_span = build_span({"gen_ai.operation.name": "chat"}, **ids)
    for exported_span in (
        build_chat_span("Hi", "Hello", **ids) if inner_has_text else textless_span,
        outer,
    ):
        post_export(app, serialize_export([exported_span]))
    assert app.sum_metric_samples(RECEIVED) == app.sum_metric_samples(COUNT, scorer="pii") == 1


def test_failed_and_unreadable_calls_are_unscored_and_reported(serve):
    app = serve()
    cut = build_chat_span("Hi", "Hello", attributes={"gen_ai.output.messages": '[{"role": "assi'})
    failed = build_span({"gen_ai.operation.name": "chat"}, status={"code": "STATUS_CODE_ERROR"})
    reply = post_export(app, serialize_export([cut, failed, build_chat_span("Hi", "Hello")]))
    assert ExportTraceServiceResponse.FromString(reply.data).partial_success.rejected_spans == 1
    reasons = [
        app.sum_metric_samples(UNSCORED, scorer="pii", reason=r)
        for r in ("unreadable", "model_error")
    ]
    assert reasons == [1, 1] and app.sum_metric_samples(COUNT, scorer="pii") == 1


def test_accepts_repetitive_prompts_and_marks_deep_arguments_unreadable(serve):
    app, prompt = serve(), 'Rule 2: say "Just jazz".\n' * 400
    body = gzip.compress(serialize_export([build_chat_span(prompt, "Hello") for _ in range(50)]))
    post_export(app, body, **{"Content-Encoding": "gzip"})
    deep = '[{"parts": [{"type": "tool_call", "name": "f", "arguments": %s}]}]' % (
        "[" * 400 + "]" * 400
    )
    post_export(
        app,
        serialize_export([build_chat_span("Hi", "", attributes={"gen_ai.output.messages": deep})]),
    )
    assert (
        app.sum_metric_samples(COUNT, scorer="pii"),
        app.sum_metric_samples(UNSCORED, scorer="pii"),
    ) == (50, 1)


def test_the_older_flattened_attributes_are_read():
    older = {
        "llm.request.type": "chat",
        "gen_ai.system_instructions": "Be brief.",
        **{f"gen_ai.prompt.{i}.content": f"{i}" for i in (10, 9)},
        "gen_ai.completion.0.content": "Order 8",
        "gen_ai.completion.0.finish_reason": "length",
    }
    [call] = extract_span_calls(
        ExportTraceServiceRequest.FromString(serialize_export([build_span(older)]))
    )
    assert call.outcome.contexts == ["Be brief.", "9", "10"]
    assert (call.outcome.text, call.outcome.finish) == ("Order 8", "truncated")


def test_service_label_cardinality_is_bounded(serve):
    app = serve()
    post_export(
        app,
        b"".join(
            serialize_export([build_chat_span("Hi", "Hi")], f"{i}-" * 200, f"{i}")
            for i in range(500)
        ),
    )
    series = [
        s for s in parse_samples(app.get("/metrics").text, COUNT) if s.labels["scorer"] == "pii"
    ]
    assert len(series) == 22 and sum(s.value for s in series) == 500


def test_invalid_bodies_return_an_otlp_status(serve):
    app, gzipped = serve(), {"Content-Encoding": "gzip"}
    bomb = post_export(app, gzip.compress(bytes(20 * 2**20)), status=413, **gzipped)
    assert "decompresses" in Status.FromString(bomb.data).message
    empty_spans = serialize_export([]) + b"\x0a\x84\x80\x40\x12\x80\x80\x40" + b"\x12\x00" * 2**19
    post_export(app, gzip.compress(empty_spans), status=413, **gzipped)
    post_export(app, gzip.compress(serialize_export([]))[:-5], status=400, **gzipped)
    post_export(app, b"\xff\xff", status=400)
    post_export(app, b"", status=415, **{"Content-Type": "application/grpc"})
    secret = json.dumps({"resourceSpans": "a secret"})
    refusal = post_export(app, secret, status=400, **{"Content-Type": "application/json"})
    assert "secret" not in refusal.json["message"]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_any_text_reaches_the_scorers_unchanged(question, answer):
    [call] = extract_span_calls(
        ExportTraceServiceRequest.FromString(serialize_export([build_chat_span(question, answer)]))
    )
    assert (call.case.question, call.outcome.text) == (question, answer)


def test_mutated_exports_never_break_the_service(serve, data, caplog):
    statuses = post_mutated_exports(serve(), data / "otel", 300, random.Random(0))
    assert statuses.keys() == {200, 400} and not get_log_fields(caplog, "scorer_error")
