"""Throughput of /v1/iec/score in words per second, on clean and corrupted answers.

The published implementation scores about 52,000 words per second per process, on its author's
machine.
"""

import random
import time

import orjson

from driftgauge.text.iec.exercise import Exercise, Point, load_builtin_vocabulary
from tests.support.servers import Gunicorn

WORDS = 500_000  # in a request
POINTS = [Point(40, 25, 20), Point(400, 25, 200), Point(10, 1000, 5)]


def replace_random_words(lines, words, rng):
    return [[rng.choice(words) if rng.random() < 0.1 else w for w in line] for line in lines]


def corrupt_lines(lines, words, rng):
    """Skip, repeat, merge, split or shorten lines, each with probability 0.1."""
    answer = [[]]
    for line in replace_random_words(lines, words, rng):
        mutations = [[], [line, line], None, [line[:4], line[4:]], [line[1:]], *[[line]] * 5]
        if (mutation := rng.choice(mutations)) is None:
            answer[-1] = answer[-1] + line
        else:
            answer += mutation
    return answer


CORRUPTIONS = {
    "clean": lambda lines, words, rng: lines,
    "10% wrong words": replace_random_words,
    "skips": lambda lines, words, rng: [line for line in lines if rng.random() < 0.7],
    "loop": lambda lines, words, rng: lines[: len(lines) // 5] * 10,
    "noise": lambda lines, words, rng: [rng.choices(words, k=10) for _ in lines],
    "noise, one line": lambda lines, words, rng: [rng.choices(words, k=len(words))],
    "all at once": corrupt_lines,
}


def build_records(point, corrupt):
    rng = random.Random(0)
    for _ in range(WORDS // point.word_count):
        exercise = Exercise.generate(point, load_builtin_vocabulary(), rng)
        lines = [line.split() for line in exercise.expected_output.split("\n")]
        answer = "\n".join(map(" ".join, corrupt(lines, exercise.expected_output.split(), rng)))
        yield {"rules": [*exercise.rules.items()], "source_text": exercise.text, "answer": answer}


def time_scoring_request(service, body):
    start_time = time.perf_counter()
    reply = service.post("/v1/iec/score", data=body, headers={"Content-Type": "application/json"})
    reply.raise_for_status()
    return time.perf_counter() - start_time


def main():
    titles = (f"{point.word_count:,} words, D={point.distinct_words}" for point in POINTS)
    print(f"{'words/s':18}" + "".join(f"{title:>22}" for title in titles))
    with Gunicorn({}) as service:
        for name, corrupt in CORRUPTIONS.items():
            bodies = (
                orjson.dumps({"records": [*build_records(point, corrupt)]}) for point in POINTS
            )
            rates = (
                WORDS / min(time_scoring_request(service, body) for _ in range(3))
                for body in bodies
            )
            print(f"{name:18}" + "".join(f"{rate:22,.0f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
