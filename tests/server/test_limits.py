"""Input at and past the limits, against a worker whose memory and CPU time are capped."""

import random
import resource
import sys

import orjson
import pytest

from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.servers import Gunicorn
from tests.support.trivia_questions import build_sum_questions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Requires prlimit")

MEMORY_BYTES, CPU_SECONDS = 3 * 2**30, 240
WORDS = " ".join(random.Random(0).choices(["river", "stone", "cold", "under", "the"], k=190_000))
LONGEST = WORDS[:1_000_000]
CASES, TRIVIA = "/v1/evaluations/cases", "/v1/evaluations/trivia"


@pytest.fixture(scope="module")
def server():
    with (
        FakeOpenAI("A") as model,
        FakeOpenAI(FakeReply(endless=True)) as endless,
        Gunicorn(
            {"models": {"m": model.build_config(), "endless": endless.build_config()}}
        ) as running,
    ):
        [worker] = running.get_worker_pids()
        resource.prlimit(worker, resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        resource.prlimit(worker, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        running.model = model
        yield running
        assert running.get_worker_pids() == [worker]


def build_nested_schema(depth):
    return orjson.Fragment(b'{"not":' * depth + b"{}" + b"}" * depth)


def build_cases_request(output, **scorer):
    return {"cases": [{"output": output}], "scorers": [scorer]}


REFUSED = {
    "huge body": ("/v1/perturb", lambda: {"texts": [LONGEST] * 80}, "bytes"),
    "long text": ("/v1/perturb", lambda: {"texts": [LONGEST * 2]}, "texts[0]"),
    "long list": (CASES, lambda: {"cases": [{}] * 1_000_000}, "entries"),
    "many errors": (
        TRIVIA,
        lambda: {"model": "m", "questions": [{"x": 1}] * 100_000},
        "questions[0]",
    ),
    "many fields": (TRIVIA, lambda: {f"f{n}": 0 for n in range(300_000)}, "Unknown field"),
    "deep schema": (
        CASES,
        lambda: build_cases_request("{}", type="json", schema=build_nested_schema(900)),
        "deep",
    ),
    "longest batch to perturb": ("/v1/perturb", lambda: {"texts": [LONGEST] * 60}, "texts"),
    "longest batch to compare": (
        "/v1/similarity",
        lambda: {"pairs": [{"reference": LONGEST, "candidate": LONGEST[::-1]}] * 30},
        "pairs",
    ),
    "oversized trivia": (
        TRIVIA,
        lambda: {
            "model": "m",
            "questions": build_sum_questions(200),
            "iterations": 1000,
            "rotate": True,
        },
        "items",
    ),
    "oversized iec": (
        "/v1/iec/tasks",
        lambda: {"points": [{"distinct_words": 900, "repeats": 50, "rules": 400}], "samples": 1000},
        "samples",
    ),
    "oversized robustness": (
        "/v1/evaluations/robustness",
        lambda: {
            "model": "m",
            "cases": [{"input": f"{n} {WORDS[:6000]}"} for n in range(100)],
            "max_words": 1000,
            "variants_per_word": 50,
        },
        "",
    ),
    "remote schema": (
        CASES,
        lambda: build_cases_request(
            "1", type="json", schema={"$ref": "http://127.0.0.1:9/schema.json"}
        ),
        "schema",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_over_limit_request_is_rejected_before_any_model_call(server, name):
    path, body, cause = REFUSED[name]
    calls = server.model.calls
    reply = server.post(
        path, data=orjson.dumps(body()), headers={"Content-Type": "application/json"}
    )
    assert reply.status_code in (413, 422), reply.text[:300]
    assert cause in reply.text and len(reply.text) < 20_000
    assert server.model.calls == calls


def test_backtracking_regex_is_scored_correctly(server):
    report = server.post_expecting(
        CASES, build_cases_request("a" * 900_000 + "!", type="regex", pattern="^(a+)+$")
    )
    assert report["metrics"]["regex"]["value"] == 0


def test_nul_character_is_valid_text(server):
    pairs = [{"reference": "a\0b", "candidate": "a\0c"}]
    [result] = server.post_expecting("/v1/similarity", {"pairs": pairs, "metrics": ["ioo"]})[
        "results"
    ]
    assert result["ioo"] == pytest.approx(2 / 3)


def test_endless_reply_fails_as_reply_too_large(server):
    problem = server.evaluate("trivia", model="endless", amount=4, status=502)
    assert "reply_too_large" in problem["detail"]
