"""Mixed load at twice the server's capacity: python -m benchmarks.soak [SECONDS]"""

import random
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import pairwise
from statistics import quantiles

import orjson
import requests

from benchmarks.harness import build_model_config, load_texts, read_memory_mb, run_canned_model
from driftgauge.server.config import Limits
from tests.support.servers import Gunicorn
from tests.support.trivia_questions import build_sum_questions

CALLERS = 2 * Limits.max_requests
ARRIVAL_SECONDS = 5  # over which the callers start
MONITORS = {
    "live": {"scorers": [{"type": "length", "max": 2000}, {"type": "regex", "pattern": "the"}]}
}


def build_requests():
    """Return (path, body) for each route in the load mix."""
    abstracts = load_texts("pubmed")
    pairs = [{"reference": a, "candidate": b} for a, b in pairwise(abstracts[:21])]
    cases = [{"input": "Why?", "output": text, "contexts": [text]} for text in abstracts[:5]]
    bodies = {
        "/v1/evaluations/trivia": {"model": "m", "questions": build_sum_questions(50)},
        "/v1/evaluations/cases": {
            "judge": "m",
            "cases": cases,
            "scorers": [{"type": "faithfulness"}],
        },
        "/v1/similarity": {"pairs": pairs, "metrics": ["ioo"]},
        "/v1/perturb": {"texts": abstracts[:5]},
        "/v1/iec/tasks": {"points": [{"distinct_words": 40, "repeats": 25, "rules": 20}]},
        "/v1/observations": {
            "monitor": "live",
            "observations": [{"output": t} for t in abstracts[:50]],
        },
    }
    return [(path, orjson.dumps(body)) for path, body in bodies.items()]


def call_until(url, deadline, mix, number):
    """Send requests until `deadline`. Even-numbered callers ignore Retry-After."""
    replies, rng = Counter(), random.Random(number)
    time.sleep(ARRIVAL_SECONDS * number / CALLERS)
    with requests.Session() as session:
        session.headers["Content-Type"] = "application/json"
        session.trust_env = False
        while time.monotonic() < deadline:
            path, body = rng.choice(mix)
            reply = session.post(url + path, data=body, timeout=120)
            replies[path, reply.status_code] += 1
            time.sleep(number % 2 * float(reply.headers.get("Retry-After", 0)))
    return replies


def generate_load(url, seconds):
    deadline, mix = time.monotonic() + seconds, build_requests()
    with ThreadPoolExecutor(CALLERS) as pool:
        return sum(pool.map(lambda n: call_until(url, deadline, mix, n), range(CALLERS)), Counter())


def main(seconds):
    with (
        run_canned_model(delay=0.05) as model,
        Gunicorn({"models": {"m": build_model_config(model, 64)}, "monitors": MONITORS}) as server,
        ProcessPoolExecutor(1) as pool,  # so that its threads do not delay the health checks
    ):
        sending, waits, sizes = pool.submit(generate_load, server.url, seconds), [], []
        while not sending.done():
            start_time = time.perf_counter()
            assert server.get("/healthz").ok
            waits.append(1000 * (time.perf_counter() - start_time))
            sizes.append(read_memory_mb(server.get_worker_pids(), "VmRSS"))
            time.sleep(0.2)
        replies = sending.result()
        for (path, status), sent in sorted(replies.items()):
            counted = server.sum_metric_samples(
                "driftgauge_requests_total", route=path, status=str(status)
            )
            print(f"{path:26}{status:4}  sent {sent:7,}  counted {counted:7,.0f}")
            assert status in (200, 503) and counted == sent
        scores = server.sum_metric_samples("driftgauge_score_ratio_count", metric="accuracy")
        assert scores == 50 * replies["/v1/evaluations/trivia", 200]
    cuts = quantiles(waits, n=100)
    print(f"/healthz, ms: median {cuts[49]:.0f}, 99% {cuts[98]:.0f}, most {max(waits):.0f}")
    print(
        "Worker's MB at each tenth:",
        *(f"{sizes[len(sizes) * n // 10 - 1]:.0f}" for n in range(1, 11)),
    )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 600)
