"""Peak memory of a worker while it refuses input for its size: `python -m benchmarks.refusals`."""

import gzip
import re
import resource
import sys
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import orjson
import requests
from marshmallow import fields

from driftgauge.server.api.routes import ROUTES
from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.fake_server import FakeServer
from tests.support.servers import Gunicorn
from tests.support.trivia_questions import build_sum_questions

MIB = 2**20
MEMORY_CAP_BYTES = 3 * 2**30
CASES = "/v1/evaluations/cases"
REPORT = b'{"cases":[{"output":"a"}],"baseline":{"items":[%s]}}'
PROTOBUF = {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}


@dataclass(frozen=True)
class Scenario:
    name: str
    path: str
    build_body: Callable[[], bytes]
    headers: dict = field(default_factory=dict)
    chunked: bool = False


@dataclass(frozen=True)
class Measurement:
    status: int
    text: str
    body_bytes: int
    peak_bytes: int  # the growth of the worker's resident set
    seconds: float


def build_repeated_entries(entry, size):
    return (entry + b",") * (size // (len(entry) + 1)) + entry


def list_body_scenarios(size, max_body_bytes):
    """Bodies of about `size` bytes, or above `max_body_bytes`, that a limit refuses."""
    oversize = max_body_bytes * 90 // 64
    otlp_size = max(size, 7 * MIB)  # above the limit of 3,000,000 parts

    def fill_template(template, entry, byte_count=size):
        return lambda: template % build_repeated_entries(entry, byte_count)

    def compress_body(build_body):
        return lambda: gzip.compress(build_body(), 1)

    def build_keys(template):
        return lambda: template % b",".join(b'"%x":0' % index for index in range(size // 10))

    for route in ROUTES:
        if route.method == "POST" and route.request_schema:
            members = route.request_schema().load_fields.items()
            lists = [n for n, f in members if isinstance(f, fields.List | fields.Mapping)]
            template = b'{"%s":[%%s]}' % lists[-1].encode()
            yield Scenario(
                f"{route.path}: list of {{}}", route.path, fill_template(template, b"{}")
            )
    rows, spans = b'{"cases":[%s]}', b'{"resourceSpans":[%s]}'
    contexts = b'{"contexts":[%s]}' % build_repeated_entries(b'"ab"', 5005)
    row = b'{"input":"What is one plus one?","output":"Two","reference":"Two"}'
    repeated_rows = b'{"model":"fake","cases":[%s],"repeats":100}'
    long_row = b'{"input":"%s"}' % (b"word " * 70)
    yield from [
        Scenario("rows of {}", CASES, fill_template(rows, b"{}")),
        Scenario("rows of {}, chunked", CASES, fill_template(rows, b"{}"), chunked=True),
        Scenario(
            "rows of {}, as a job", CASES, fill_template(rows, b"{}"), {"Prefer": "respond-async"}
        ),
        Scenario(
            "valid rows", CASES, fill_template(rows, row, max(size, 100_001 * (len(row) + 1)))
        ),
        Scenario("cases times repeats", CASES, fill_template(repeated_rows, long_row)),
        Scenario("max_body_bytes", CASES, fill_template(rows, b"{}", oversize)),
        Scenario(
            "max_body_bytes, chunked", CASES, fill_template(rows, b"{}", oversize), chunked=True
        ),
        Scenario(
            "max_body_bytes, no reports", "/v1/drift", fill_template(rows, b"0", oversize), {}, True
        ),
        Scenario("report items", CASES, fill_template(REPORT, b"{}", oversize)),
        Scenario(
            "compare items", "/v1/compare", fill_template(b'{"candidate":{"items":[%s]}}', b"{}")
        ),
        Scenario("report count", "/v1/reports/html", fill_template(b'{"reports":[%s]}', b"{}")),
        Scenario("contexts in each row", CASES, fill_template(rows, contexts)),
        Scenario("messages", CASES, fill_template(b'{"cases":[{"output":[%s]}]}', b'"ab"')),
        Scenario("nested lists", CASES, fill_template(b'{"cases":[{"vars":{"a":[[%s]]}}]}', b"{}")),
        Scenario("text", CASES, fill_template('{"cases":[{"output":"😀%s"}]}'.encode(), b"abc")),
        Scenario(
            "nesting",
            CASES,
            fill_template(b'{"cases":[{"vars":{"a":[%s]}}]}', b"[" * 99 + b"]" * 99),
        ),
        Scenario("top-level array", CASES, fill_template(b"[%s]", b"{}")),
        Scenario("unknown fields", CASES, build_keys(b"{%s}")),
        Scenario("variables", CASES, build_keys(b'{"cases":[{"vars":{%s}}]}')),
        Scenario("OTLP JSON objects", "/v1/traces", fill_template(spans, b"{}")),
        Scenario("OTLP JSON numbers", "/v1/logs", fill_template(spans, b"0", otlp_size)),
        Scenario("OTLP protobuf", "/v1/traces", lambda: b"\n\0" * (otlp_size // 2), PROTOBUF),
        Scenario(
            "OTLP gzip, parts", "/v1/traces", compress_body(fill_template(spans, b"{}")), GZIP
        ),
        Scenario(
            "OTLP gzip, size",
            "/v1/logs",
            compress_body(fill_template(spans, b"{}", oversize)),
            GZIP,
        ),
    ]


def list_plan_scenarios():
    """Small bodies that describe too much work."""
    points = [{"distinct_words": 900, "repeats": 50, "rules": 400}]
    cases = [{"input": f"{index} {'river stone cold ' * 350}"} for index in range(100)]
    rows = [{"input": f"{index}"} for index in range(5000)]
    bodies = {
        "/v1/evaluations/trivia": {
            "questions": build_sum_questions(200),
            "iterations": 1000,
            "rotate": True,
        },
        "/v1/evaluations/iec": {"points": points, "samples": 1000},
        "/v1/evaluations/robustness": {"cases": cases, "max_words": 1000, "variants_per_word": 50},
        CASES: {"cases": rows, "repeats": 100, "scorers": [{"type": "refusal"}]},
    }
    for path, body in bodies.items():
        yield Scenario(f"{path}: plan", path, lambda b=body: orjson.dumps({"model": "fake", **b}))


@contextmanager
def start_capped_server(**config):
    with Gunicorn(config) as server:
        [worker] = server.get_worker_pids()
        resource.prlimit(worker, resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
        server.post("/v1/traces", json={})  # imports the OTLP libraries
        yield server


def read_memory_bytes(pid, name):
    return 1024 * int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def measure_refusal(server, scenario):
    [worker], body = server.get_worker_pids(), scenario.build_body()
    Path(f"/proc/{worker}/clear_refs").write_text("5")  # resets VmHWM
    initial_bytes, start_time = read_memory_bytes(worker, "VmRSS"), time.monotonic()
    headers = {"Content-Type": "application/json", **scenario.headers}
    try:
        data = iter([body]) if scenario.chunked else body
        reply = server.post(scenario.path, data=data, headers=headers)
        status, text = reply.status_code, reply.text
    except requests.ConnectionError:
        status, text = 0, "The connection was closed."
    peak_bytes = read_memory_bytes(worker, "VmHWM") - initial_bytes
    return Measurement(status, text, len(body), peak_bytes, time.monotonic() - start_time)


def print_measurement(name, result):
    sizes = f"{result.body_bytes / MIB:.1f} MiB | {result.peak_bytes / MIB:.0f} MiB"
    detail = result.text.partition('"detail":')[2] or result.text
    print(f"| {name} | {result.status} | {sizes} | {result.seconds:.1f} s | {detail[:70]!r} |")


def measure_replies():
    """Providers' replies above the limit of 32 MiB."""
    compressed = FakeReply(raw=gzip.compress(b" " * 256 * MIB, 1), headers=GZIP)
    replies = {
        "endless": FakeReply(endless=True),
        "gzip": compressed,
        "JSON lines": FakeReply(
            chunks=[b'{"token":"word","index":1,"done":false}\n' * 25_000] * 40
        ),
    }
    for reply_name, reply in replies.items():
        with FakeServer(reply) as provider:
            common = {"model": "m", "base_url": provider.url, "max_retries": 0}
            models = {
                "stream": {"provider": "http", "url": provider.url, "stream": {"delta": "token"}},
                "http": {"provider": "http", "url": provider.url},
                "openai": {"provider": "openai", **common},
                "azure": {
                    "provider": "openai",
                    **common,
                    "api_version": "1",
                    "api_key_env": "HOME",
                },
                "gemini": {"provider": "vertex", **common, "project": "p", "location": "global"}
                | {"access_token_env": "HOME"},
            }
            names = ["stream"] if reply.chunks else [*models]
            scorers = [{"type": "refusal"}]
            with start_capped_server(models=models) as server:
                for name in names:
                    request = {"model": name, "cases": [{"input": "Hi"}], "scorers": scorers}
                    scenario = Scenario(name, CASES, lambda r=request: orjson.dumps(r))
                    provider.respond = FakeReply(status=400)
                    measure_refusal(server, scenario)  # imports the provider's libraries
                    provider.respond = reply
                    print_measurement(
                        f"{name} reply, {reply_name}", measure_refusal(server, scenario)
                    )


def main(groups):
    if "bodies" in groups:
        with start_capped_server() as server:
            for scenario in list_body_scenarios(29 * MIB, 64 * MIB):
                print_measurement(scenario.name, measure_refusal(server, scenario))
    if "plans" in groups:
        for scenario in list_plan_scenarios():
            with (
                FakeOpenAI("A") as m,
                start_capped_server(models={"fake": m.build_config()}) as server,
            ):
                print_measurement(scenario.name, measure_refusal(server, scenario))
    if "replies" in groups:
        measure_replies()


if __name__ == "__main__":
    main(sys.argv[1:] or ["bodies", "plans", "replies"])
