"""Accuracy and interval coverage of the capacity search, on models with a known capacity.

In the `text` rows a simulated model rewrites real exercises, and its answers are aligned. The
`scores` rows sample each request's score directly from the same distribution, which allows more
runs.
"""

import argparse
from statistics import fmean, median

import numpy as np

from driftgauge.evaluations.iec.capacity import PATHS
from driftgauge.hashing import create_rng
from driftgauge.stats.crossing import LoadTrial, choose_next_loads, estimate_crossing
from driftgauge.text.iec.exercise import Exercise, load_builtin_vocabulary
from driftgauge.text.iec.scoring import SOURCE_ACCURACY, AnswerKey
from tests.support.iec_models import LoadLimitedModel

CALLS = 240


def simulate_text_trial(model, point, *identity):
    exercise = Exercise.generate(point, load_builtin_vocabulary(), create_rng(*identity))
    return SOURCE_ACCURACY.count_events_and_trials(
        AnswerKey(exercise).count_answer_outcomes(model(exercise.render_prompt())).tail
    ).tolist()


def simulate_score_trial(model, point, rng):
    probability = model.compute_success_probability(point.rules, rng.normal(0, model.variance**0.5))
    lines = -(-point.word_count // 100)  # in the last tenth, with five source words each
    kept = rng.binomial(lines, probability**model.skips)
    return rng.binomial(5 * kept, probability ** (1 - model.skips)), 5 * lines


def run_capacity_search(level, path, model, seed):
    probes, rng, calls = [], np.random.default_rng(seed), 0
    while calls < CALLS and (
        loads := choose_next_loads(probes, path.min_load, path.default_max_load, CALLS - calls)
    ):
        for load in loads:
            calls += 1
            if level == "text":
                right, trials = simulate_text_trial(model, path.get_point(load), seed, calls)
            else:
                right, trials = simulate_score_trial(model, path.get_point(load), rng)
            if trials:
                probes.append(LoadTrial(load, right / trials, trials))
    return estimate_crossing(probes)


ROWS = [
    ("text", "stress", "crossing at 1,187 words", LoadLimitedModel(1187 * 0.95, load="position")),
    ("text", "rules", "crossing at 90 rules", LoadLimitedModel(90, skips=0.3)),
    ("text", "length", "crossing at 700 words", LoadLimitedModel(700, load="words")),
    ("scores", "stress", "crossing at 23.7 rules", LoadLimitedModel(23.7)),
    ("scores", "stress", "slope 3", LoadLimitedModel(23.7, slope=3)),
    ("scores", "stress", "slope 2", LoadLimitedModel(23.7, slope=2)),
    ("scores", "stress", "slope 1, variance 3", LoadLimitedModel(23.7, slope=1, variance=3)),
    ("scores", "stress", "never above 80% right", LoadLimitedModel(30, best=0.8)),
    ("scores", "stress", "crossing at 3.3 rules", LoadLimitedModel(3.3)),
    ("scores", "stress", "crossing at 150 rules", LoadLimitedModel(150)),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=int, default=100, help="runs of each text row")
    parser.add_argument("--scores", type=int, default=500, help="runs of each scores row")
    runs = vars(parser.parse_args())
    print(f"{'level':7}{'path':8}{'model':26}{'runs':>5}{'±10%':>8}{'covered':>9}{'error':>8}")
    for level, name, label, model in ROWS:
        if not runs[level]:
            continue
        path = PATHS[name]
        truth = (
            model.compute_true_capacity()
            / path.units_per_load["rules" if model.load == "rules" else "words"]
        )
        estimates = [run_capacity_search(level, path, model, seed) for seed in range(runs[level])]
        errors = [abs((run.value or np.inf) / truth - 1) for run in estimates]
        near = fmean(error <= 0.1 for error in errors)
        covered = fmean((run.low or 0) <= truth <= (run.high or np.inf) for run in estimates)
        cells = f"{len(estimates):5}{near:8.1%}{covered:9.1%}{median(errors):8.1%}"
        print(f"{level:7}{name:8}{label:26}{cells}", flush=True)


if __name__ == "__main__":
    main()
