"""Multiple-choice items per second over HTTP, versus lm-eval."""

from benchmarks.harness import (
    build_model_config,
    measure_medians,
    print_comparison,
    read_memory_mb,
    run_canned_model,
    run_peer,
    time_post,
)
from tests.support.servers import Gunicorn
from tests.support.trivia_questions import build_sum_questions

QUESTIONS = build_sum_questions(20_000)


def measure_driftgauge(model, env=None):
    with Gunicorn({"models": {"m": model}}, env=env) as server:
        server.evaluate("trivia", model="m", amount=2)  # imports are left out, as the peer's are
        request = {"model": "m", "questions": QUESTIONS}
        report, seconds = time_post(server, "/v1/evaluations/trivia", request)
        assert report["counts"]["scored"] == len(QUESTIONS)
        return len(QUESTIONS) / seconds, read_memory_mb(server.get_worker_pids())


def measure_round():
    with run_canned_model() as url:
        speed, peak = measure_driftgauge(build_model_config(url, 64))
        theirs = run_peer("lm-eval", url=url, concurrency=64, questions=QUESTIONS)
        # A model without a `base_url` is OpenAI's own, and goes through the SDK.
        hosted = {"provider": "openai", "model": "m", "max_concurrency": 64}
        by_sdk, _ = measure_driftgauge(hosted, {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"})
    with run_canned_model(delay=0.2) as url:
        delayed, _ = measure_driftgauge(build_model_config(url, 256))
    return speed, peak, by_sdk, delayed, theirs["speed"], theirs["peak"]


def main():
    speed, peak, by_sdk, delayed, their_speed, their_peak = measure_medians(measure_round)
    print_comparison("Trivia, no latency, items/s", speed, "lm-eval", their_speed, 6)
    print_comparison("Trivia, the worker's peak MB", peak, "lm-eval", their_peak, 0.5, at_most=True)
    print_comparison("Trivia through the OpenAI SDK, items/s", by_sdk, "lm-eval", their_speed, 2)
    print_comparison("Trivia, 200 ms, 256 at once, items/s", delayed, "the limit", 256 / 0.2, 0.9)


if __name__ == "__main__":
    main()
