"""Input that is refused for its size costs at most five times that size in memory."""

import gzip
import json
import random
import sys
from contextlib import nullcontext

import pytest

from benchmarks.refusals import MIB, list_body_scenarios, measure_refusal, start_capped_server
from driftgauge.errors import BadRequest, InvalidRequest
from driftgauge.serialization.schema import BoundedList, JsonValue, Schema, Text
from driftgauge.server.api import size_check
from driftgauge.server.api.routes import ROUTES
from tests.support.fake_openai import FakeReply
from tests.support.fake_server import FakeServer

BODY_BYTES, MAX_BODY_BYTES = 4 * MIB, 8 * MIB


@pytest.fixture(scope="module")
def server():
    with start_capped_server(limits={"max_body_bytes": MAX_BODY_BYTES}) as running:
        yield running


@pytest.mark.skipif(sys.platform != "linux", reason="Requires /proc")
@pytest.mark.parametrize(
    "scenario", list(list_body_scenarios(BODY_BYTES, MAX_BODY_BYTES)), ids=lambda each: each.name
)
def test_peak_memory_of_a_refusal(server, scenario):
    result = measure_refusal(server, scenario)
    assert result.status in (413, 422), result.text[:300]
    assert result.peak_bytes <= max(5 * result.body_bytes, 4 * MIB)


@pytest.mark.parametrize(
    "settings",
    [
        {"provider": "openai"},
        {"provider": "openai", "api_version": "1", "api_key_env": "MODEL_KEY"},
        {
            "provider": "vertex",
            "project": "p",
            "location": "global",
            "access_token_env": "MODEL_KEY",
        },
    ],
    ids=["openai", "azure", "vertex"],
)
def test_the_reply_limit_applies_after_decompression(serve, stack, monkeypatch, settings):
    monkeypatch.setenv("MODEL_KEY", "key-1234")
    reply = FakeReply(raw=gzip.compress(b" " * 33 * MIB, 1), headers={"Content-Encoding": "gzip"})
    provider = stack.enter_context(FakeServer(reply))
    app = serve(
        models={"m": {**settings, "model": "m", "base_url": provider.url, "max_retries": 0}}
    )
    assert "reply_too_large" in app.evaluate("trivia", 502, model="m", amount=1)["detail"]


class Row(Schema):
    text = Text(max_length=5)
    data = JsonValue(allow_none=True)


class Table(Schema):
    rows = BoundedList(Row, min_length=0, max_length=3)


def generate_text(generator, max_length):
    return "".join(generator.choices('a"\\[]{},: \né😀', k=generator.randint(0, max_length)))


def generate_value(generator, depth=3):
    if depth == 0 or generator.random() < 0.3:
        return generator.choice([None, True, -1.5e30, generate_text(generator, 9)])
    children = [generate_value(generator, depth - 1) for _ in range(generator.randrange(4))]
    return generator.choice([children, {generate_text(generator, 4): v for v in children}])


@pytest.mark.parametrize("small_value_bytes", [1, 4, 7])
def test_the_scan_agrees_with_the_schema(monkeypatch, small_value_bytes):
    monkeypatch.setattr(size_check, "MIN_SCANNED_BYTES", 0)
    monkeypatch.setattr(size_check, "SMALL_VALUE_BYTES", small_value_bytes)
    generator, schema = random.Random(small_value_bytes), Table()
    for _ in range(500):
        rows = [
            {"text": generate_text(generator, 6), "data": generate_value(generator)}
            for _ in range(generator.randrange(5))
        ]
        style = {"indent": generator.choice([None, 1]), "ensure_ascii": generator.random() < 0.5}
        body = bytearray(json.dumps({"rows": rows}, **style).encode())
        if schema.validate({"rows": rows}):
            with pytest.raises(InvalidRequest):
                size_check.check_json_size_limits(body, schema, MIB)
        else:
            size_check.check_json_size_limits(body, schema, MIB)
            with pytest.raises((BadRequest, InvalidRequest)):
                size_check.check_json_size_limits(
                    body[: generator.randrange(1, len(body))], schema, MIB
                )


def test_oversized_row_does_not_reject_other_rows(serve):
    rows = [{"output": "a" * 1_000_001}, {"input": "Hi", "output": "Hello."}]
    reply = serve().post_expecting("/v1/observations", {"monitor": "default", "observations": rows})
    assert [result.get("rejected", False) for result in reply["results"]] == [True, False]


@pytest.mark.parametrize(
    ("fields", "is_refused"),
    [
        ({"repeats": 50}, False),
        ({"repeats": 51}, True),
        ({"repeats": 51, "outputs": "keep"}, False),
    ],
)
def test_the_scan_limits_cases_times_repeats(fields, is_refused):
    body = json.dumps({"model": "m", "cases": [{"input": "a" * 40}] * 4000, **fields})
    [route] = [route for route in ROUTES if route.path == "/v1/evaluations/cases"]
    with pytest.raises(InvalidRequest, match="200,000 items") if is_refused else nullcontext():
        size_check.check_json_size_limits(bytearray(body.encode()), route.request_schema(), MIB)
