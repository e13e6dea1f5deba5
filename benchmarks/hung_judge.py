"""OTLP at twice capacity, with a hung judge: python -m benchmarks.hung_judge [SECONDS]

Twice `max_requests` exporters send continuously. Memory must stay constant, and each accepted span
must be counted once per scorer.
"""

import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import requests

from benchmarks.harness import build_model_config, load_texts, read_memory_mb, run_canned_model
from benchmarks.observations import MODEL_FREE_SCORERS, QUESTION
from driftgauge.monitoring.scoring_queues import MAX_QUEUED
from driftgauge.server.config import Limits
from tests.support import otlp
from tests.support.servers import Gunicorn, wait_until

EXPORTERS, BATCH = 2 * Limits().max_requests, 20
JUDGE_CALLS, TIMEOUT_SECONDS = 64, 2
JUDGED = {"type": "g_eval", "name": "judged", "criteria": "Kind.", "steps": ["Read."], "samples": 1}
MONITOR = {
    "scorers": [*({"type": kind} for kind in MODEL_FREE_SCORERS), JUDGED],
    "judge": "hung",
    "timeout_seconds": TIMEOUT_SECONDS,
    "max_calls_per_hour": 10**6,
    "otel": {"labels": {"version": "service.version"}},
}
TRACE_ID_PLACEHOLDER = b"sixteen bytes id"


def export_until(url, deadline, body):
    """Send `body` with new trace ids until `deadline`. 10% are sent twice, like retries."""
    statuses = Counter()
    with requests.Session() as http:
        while time.monotonic() < deadline:
            fresh = body.replace(TRACE_ID_PLACEHOLDER, trace := os.urandom(16))
            reply = http.post(f"{url}/v1/traces", fresh, headers=otlp.PROTOBUF, timeout=120)
            statuses[reply.status_code] += 1
            if reply.ok and trace[0] < 26:
                http.post(f"{url}/v1/traces", fresh, headers=otlp.PROTOBUF, timeout=120)
    return statuses


def generate_load(url, seconds):
    spans = [
        otlp.build_chat_span(QUESTION, text[:600], trace_id=TRACE_ID_PLACEHOLDER)
        for text in load_texts("pubmed")[:BATCH]
    ]
    bodies = [otlp.serialize_export(spans, version=f"v{n}") for n in range(EXPORTERS)]
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(EXPORTERS) as pool:
        return sum(pool.map(lambda body: export_until(url, deadline, body), bodies), Counter())


def main(seconds):
    with (
        run_canned_model(delay=3600) as judge,
        Gunicorn(
            {
                "models": {"hung": build_model_config(judge, JUDGE_CALLS)},
                "monitors": {"support": MONITOR},
            }
        ) as server,
        ProcessPoolExecutor(1) as pool,
    ):
        sending, sizes = pool.submit(generate_load, server.url, seconds), []
        while not sending.done():
            sizes.append(read_memory_mb(server.get_worker_pids(), "VmRSS"))
            time.sleep(0.5)
        statuses = sending.result()
        accepted_count = BATCH * statuses[200]
        print(
            f"Exports by status: {dict(statuses)}; "
            f"{accepted_count / seconds:,.0f} spans taken a second"
        )
        tenths = [sizes[len(sizes) * n // 10 - 1] for n in range(1, 11)]
        print("Worker's MB at each tenth:", *(f"{size:.0f}" for size in tenths))

        def read_counts(scorer):
            names = ("score_ratio_count", "unscored_total", "skipped_total")
            return [
                server.sum_metric_samples(f"driftgauge_monitor_{name}", scorer=scorer)
                for name in names
            ]

        assert statuses.keys() <= {200, 503}
        assert server.sum_metric_samples("driftgauge_monitor_observations_total") == accepted_count
        assert read_counts("pii") == [accepted_count, 0, 0]
        drain_timeout_seconds = 2 * TIMEOUT_SECONDS * MAX_QUEUED / JUDGE_CALLS + 30
        wait_until(
            lambda: time.sleep(1) or sum(read_counts("judged")) == accepted_count,
            drain_timeout_seconds,
        )
        print(
            "All {:,} are counted; judged {:,.0f}, unscored {:,.0f}, shed {:,.0f}".format(
                accepted_count, *read_counts("judged")
            )
        )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 600)
