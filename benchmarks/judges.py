"""Judged items per second over HTTP, versus ragas and deepeval."""

from benchmarks.canned import CLAIMS
from benchmarks.harness import (
    build_model_config,
    load_texts,
    measure_medians,
    print_comparison,
    run_canned_model,
    run_peer,
    time_post,
)
from tests.support.servers import Gunicorn

STEPS = ["Read the input.", "Rate how well the output answers it."]


def build_cases(count):
    contexts = load_texts("pubmed", "arxiv")
    return [
        {"input": f"Question {n}?", "output": " ".join(CLAIMS), "contexts": [contexts[n % 200]]}
        for n in range(count)
    ]


def measure_driftgauge(url, scorer, judged):
    with Gunicorn({"models": {"m": build_model_config(url, 64)}}) as server:
        request = {"judge": "m", "scorers": [scorer]}
        server.evaluate("cases", **request, cases=judged[:2])
        report, seconds = time_post(server, "/v1/evaluations/cases", {**request, "cases": judged})
    assert report["counts"]["scored"] == len(judged)
    return len(judged) / seconds


def measure_round():
    with run_canned_model() as url:
        return (
            measure_driftgauge(url, {"type": "faithfulness"}, build_cases(1000)),
            run_peer("ragas", url=url, concurrency=64, cases=build_cases(1000))["speed"],
            measure_driftgauge(
                url, {"type": "g_eval", "criteria": "Helpful.", "steps": STEPS}, build_cases(500)
            ),
            run_peer("deepeval", url=url, concurrency=64, cases=build_cases(500), steps=STEPS)[
                "speed"
            ],
        )


def main():
    faithfulness, ragas, g_eval, deepeval = measure_medians(measure_round)
    print_comparison("Faithfulness, items/s", faithfulness, "ragas", ragas, 8)
    print_comparison("G-Eval, items/s", g_eval, "deepeval", deepeval, 60)


if __name__ == "__main__":
    main()
