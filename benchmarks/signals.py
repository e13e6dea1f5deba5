"""Throughput of the five model-free scorers over HTTP, versus six Presidio recognizers."""

from benchmarks.harness import measure_medians, print_comparison, run_peer, time_post
from benchmarks.signal_agreement import load_rows
from tests.support.servers import Gunicorn

SIGNALS = ["refusal", "pii", "repetition", "truncated", "language"]
CASES = 5_000


def measure_driftgauge(server, distinct, names):
    cases = [{"id": str(n), **distinct[n % len(distinct)]} for n in range(CASES)]
    request = {"cases": cases, "scorers": [{"type": name} for name in names]}
    server.evaluate("cases", **request | {"cases": cases[: len(distinct)]})
    _, seconds = time_post(server, "/v1/evaluations/cases", request)
    return CASES / seconds


def measure_round():
    long = [row for row in load_rows("ifeval.jsonl") if len(row["response"]) >= 600]
    cases = [{"input": row["prompt"], "output": row["response"][:600]} for row in long]
    presidio = run_peer("presidio", texts=[case["output"] for case in cases])["speed"]
    with Gunicorn({}) as server:
        return (
            measure_driftgauge(server, cases, SIGNALS),
            measure_driftgauge(server, cases, ["pii"]),
            presidio,
        )


def main():
    all_five, pii, presidio = measure_medians(measure_round)
    print_comparison("All five signals, answers/s", all_five, "Presidio", presidio, 2)
    print_comparison("pii alone, answers/s", pii, "Presidio", presidio, 10)


if __name__ == "__main__":
    main()
