"""Throughput of /v1/observations versus OTLP spans, with the `default` monitor's scorers."""

import gzip
import time
import uuid
from itertools import cycle, islice

import orjson
import requests

from benchmarks.harness import load_texts, print_comparison
from tests.support import otlp
from tests.support.servers import Gunicorn

MODEL_FREE_SCORERS = ("refusal", "pii", "repetition", "truncated", "language")
MONITORS = {"support": {"scorers": [{"type": kind} for kind in MODEL_FREE_SCORERS]}}
QUESTION = "What did the study find, and how sure can we be of it?"
BATCH, REQUESTS, ROUNDS = 100, 20, 5
JSON = {"Content-Type": "application/json"}


def build_observations_request(answers):
    cases = [{"id": uuid.uuid4().hex, "input": QUESTION, "output": text} for text in answers]
    body = {"monitor": "support", "observations": cases}
    return "/v1/observations", orjson.dumps(body), JSON


def build_spans_request(answers):
    body = gzip.compress(
        otlp.serialize_export([otlp.build_chat_span(QUESTION, text) for text in answers])
    )
    return "/v1/traces", body, {**otlp.PROTOBUF, "Content-Encoding": "gzip"}


def build_non_llm_spans_request(answers):
    spans = [otlp.build_span({f"http.field_{i}": "value" for i in range(10)}) for _ in answers]
    return "/v1/traces", otlp.serialize_export(spans), otlp.PROTOBUF


def main():
    answers = [text[:600] for text in islice(cycle(load_texts("pubmed")), BATCH)]
    rates = dict.fromkeys(
        [build_observations_request, build_spans_request, build_non_llm_spans_request], 0.0
    )
    with Gunicorn({"monitors": MONITORS}) as server, requests.Session() as http:
        for _ in range(ROUNDS):
            for build_request, best in rates.items():
                sent, start_time = (
                    [build_request(answers) for _ in range(REQUESTS)],
                    time.perf_counter(),
                )
                for path, body, headers in sent:
                    http.post(server.url + path, body, headers=headers).raise_for_status()
                rates[build_request] = max(
                    best, BATCH * REQUESTS / (time.perf_counter() - start_time)
                )
        scored = server.sum_metric_samples("driftgauge_monitor_score_ratio_count", scorer="pii")
    assert scored == 2 * ROUNDS * REQUESTS * BATCH
    print_comparison(
        "OTLP spans a second",
        rates[build_spans_request],
        "/v1/observations",
        rates[build_observations_request],
        0.5,
    )
    print(f"Spans that are no model call: {rates[build_non_llm_spans_request]:,.0f} a second")


if __name__ == "__main__":
    main()
