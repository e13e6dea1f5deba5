"""Throughput, batch invariance and peak memory of the built-in chat model over HTTP."""

import time

from benchmarks.harness import read_memory_mb
from tests.support.servers import Gunicorn

TOPICS = ["rain", "the Roman Empire", "a compiler", "inflation", "snow", "a volcano"]
QUESTIONS = ["Explain {}.", "Give one fact about {}.", "Write a poem on {}.", "Who studies {}?"]
POD_LIMIT = 3072  # MiB, as in deploy/kubernetes/pod.yaml


def generate_replies(server, model, prompts, max_tokens):
    start_time = time.perf_counter()
    report = server.evaluate(
        "cases",
        model=model,
        cases=[{"input": prompt} for prompt in prompts],
        params={"temperature": 0, "max_tokens": max_tokens},
        scorers=[{"type": "truncated"}],
    )
    speed = report["usage"]["output_tokens"] / (time.perf_counter() - start_time)
    return [item["output"] for item in report["items"]], speed


def main():
    prompts = [question.format(topic) for topic in TOPICS for question in QUESTIONS]
    with Gunicorn({"models": {"alone": {"provider": "local", "max_concurrency": 1}}}) as server:
        for model in ("alone", "local"):
            generate_replies(server, model, ["Hello"], 1)
        (alone, slow), (batched, fast) = (
            generate_replies(server, m, prompts, 24) for m in ("alone", "local")
        )
    changed = sum(a != b for a, b in zip(alone, batched, strict=True))
    print(
        f"Tokens/s: {slow:.0f} alone, {fast:.0f} batched. {changed} of {len(alone)} replies differ."
    )
    with Gunicorn({}) as server:
        generate_replies(
            server, "local", [f"{animal} " * 3800 for animal in ("cat", "dog", "cow")], 8
        )
        peak = read_memory_mb([server.process.pid, *server.get_worker_pids()])
    print(f"Three prompts of 3,800 words: {peak:,.0f} MiB, of {POD_LIMIT:,} allowed")
    assert not changed and peak < POD_LIMIT


if __name__ == "__main__":
    main()
