"""Trivia through the real service, against a provider with errors or an undeclared rate limit."""

from tests.support.fake_openai import FakeOpenAI
from tests.support.provider_behaviors import apply_rate_limit, inject_errors
from tests.support.servers import Gunicorn
from tests.support.simulation import make_fixed_window, make_sliding_window, make_token_bucket
from tests.support.timings import strip_timings
from tests.support.trivia_questions import build_sum_questions, reply_75_percent_correct

RATE = 50
LIMITS = {
    "bucket of 5": lambda: make_token_bucket(RATE, 5),
    "bucket of 50": lambda: make_token_bucket(RATE, RATE),
    "sliding window": lambda: make_sliding_window(RATE),
    "fixed window": lambda: make_fixed_window(RATE),
}


def main():
    def run_trivia(respond, count):
        fake.respond = respond
        return server.evaluate("trivia", model="m", questions=build_sum_questions(count))

    fake = FakeOpenAI(record=False)
    with fake, Gunicorn({"models": {"m": fake.build_config(timeout_seconds=1)}}) as server:
        measure_error_recovery(run_trivia)
        measure_rate_limit_usage(run_trivia)


def measure_error_recovery(run_trivia):
    clean = {
        item["id"]: item
        for item in strip_timings(run_trivia(reply_75_percent_correct, 2000)["items"])
    }
    print(f"{'30% of calls fail':32}{'scored':>8}{'as clean':>10}{'calls':>8}{'seconds':>9}  lost")
    for seed in range(3):
        report = run_trivia(inject_errors(reply_75_percent_correct, 0.3, seed), 2000)
        same = sum(item == clean[item["id"]] for item in strip_timings(report["items"]))
        counts, usage = report["counts"], report["usage"]
        cells = f"{counts['scored']:8}{same:10}{usage['calls']:8}{usage['seconds']:9.1f}"
        print(f"{f'2,000 items, seed {seed}':32}{cells}  {counts['unscored']}", flush=True)


def measure_rate_limit_usage(run_trivia):
    print(f"\n{'Hidden limit, 1,000 items':32}{'scored':>8}{'of limit':>10}{'calls':>8}")
    for name, limit in LIMITS.items():
        for headers in ({}, {"Retry-After": "1"}):
            report = run_trivia(apply_rate_limit(reply_75_percent_correct, limit(), headers), 1000)
            scored, usage = report["counts"]["scored"], report["usage"]
            cells = f"{scored:8}{scored / usage['seconds'] / RATE:10.0%}{usage['calls']:8}"
            print(f"{', '.join([name, *headers]):32}{cells}", flush=True)


if __name__ == "__main__":
    main()
