"""False alarms, power and speed of the `slice` guard, on seeded simulated scores.

    python -m benchmarks.slices [RUNS [WORD_IN_SCENARIO_NAME ...]]

The inputs are the questions of banking77.jsonl, in the directory that DRIFTGAUGE_TEST_DATA names.
"""

import json
import os
import sys
import time
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import numpy as np

from driftgauge.core.item import Item
from driftgauge.core.report import Report, Subject
from driftgauge.core.score import Metric
from driftgauge.gates.matching import match_and_validate_baseline
from driftgauge.gates.rules import parse_rules
from driftgauge.gates.schemas import GateOptions, GateRule
from driftgauge.gates.slices import SliceAnalysis

MARGIN = 0.1
INTENT_SIZE = 20


@cache
def load_questions_by_intent():
    lines = Path(os.environ["DRIFTGAUGE_TEST_DATA"], "banking77.jsonl").read_text().splitlines()
    questions = defaultdict(list)
    for row in map(json.loads, lines):
        questions[row["label"]].append(row["input"])
    return [np.array(texts, object) for texts in questions.values()]


def draw_inputs(rng, case_count):
    """Return `case_count` questions, in blocks of `INTENT_SIZE` that share an intent."""
    intents = load_questions_by_intent()
    order = np.resize(rng.permutation(len(intents)), case_count // INTENT_SIZE)
    return [text for index in order for text in rng.choice(intents[index], INTENT_SIZE, False)]


def draw_success_rates(rng, case_count, noise, layout="scattered"):
    """Return each case's probability of success, such that two runs differ on the share `noise`.

    Some cases succeed half of the time, and the others are deterministic. The `layout` named
    `clustered` puts the former in the same slices, which is the worst case for false alarms.
    """
    rates = (rng.random(case_count) < 0.95).astype(float)
    rates[: round(2 * noise * case_count)] = 0.5
    return rates if layout == "clustered" else rng.permutation(rates)


def draw_binary_scores(rng, rates, repeats=1, metric_count=1):
    """Return scores by case, repeat and metric."""
    return 1.0 * (rng.random((len(rates), repeats, metric_count)) < rates[:, None, None])


def build_report(inputs, scores, group_size):
    items = [
        Item(
            id=f"{case}#{repeat}" if repeat else str(case),
            unit=str(case),
            input=inputs[case],
            group=str(case // group_size) if group_size else None,
            scores=dict(zip("abcde", row, strict=False)),
            extra={"case": str(case)} if repeat else {},
        )
        for case, rows in enumerate(scores.tolist())
        for repeat, row in enumerate(rows)
    ]
    return Report(kind="cases", format=1, signature="", subject=Subject(signature=""), items=items)


def prepare_analysis(inputs, before, after, group_size, margin):
    """Return a function that creates the `SliceAnalysis` of the scores `before` and `after`."""
    baseline, report = (build_report(inputs, scores, group_size) for scores in (before, after))
    metrics = dict.fromkeys("abcde"[: before.shape[2]], Metric())
    specs = [GateRule(metric=name, max_regression=margin) for name in metrics] if margin else []
    rules = parse_rules(GateOptions(gate=specs, baseline=baseline), metrics)
    match = match_and_validate_baseline(baseline, report, report.items, metrics)
    return partial(SliceAnalysis, match, report, metrics, rules, [*metrics])


def list_failures(*arguments):
    verdicts = prepare_analysis(*arguments)().evaluate_guard()
    return [verdict for verdict in verdicts if verdict.verdict == "fail"]


def simulate_unchanged(rng, noise, layout="scattered", repeats=1, metric_count=1):
    """Return whether an unchanged release fails, with 400 cases in 50 groups and no rule."""
    rates = draw_success_rates(rng, 400, noise, layout)
    before, after = (draw_binary_scores(rng, rates, repeats, metric_count) for _ in range(2))
    return bool(list_failures(draw_inputs(rng, 400), before, after, 8, 0))


def simulate_continuous(rng, loss, margin):
    """Return whether scores with beta noise fail, if the mean of every case falls by `loss`."""
    means = rng.uniform(0.4, 0.9, (400, 1, 1))
    before, after = (rng.beta(5 * mean, 5 * (1 - mean)) for mean in (means, means - loss))
    return bool(list_failures(draw_inputs(rng, 400), before, after, 8, margin))


def simulate_even_regression(rng, noise):
    """Return whether a release fails if it is evenly worse by half of the margin."""
    rates = draw_success_rates(rng, 400, noise)
    before = draw_binary_scores(rng, rates)
    after = draw_binary_scores(rng, rates * (1 - MARGIN / 2 / rates.mean()))
    return bool(list_failures(draw_inputs(rng, 400), before, after, 8, MARGIN))


def simulate_broken_group(rng, noise, margin):
    """Return whether the guard names a group of 8 in 200 that goes from 7 right to none."""
    rates = draw_success_rates(rng, 200, noise)
    before, after = draw_binary_scores(rng, rates), draw_binary_scores(rng, rates)
    before[:7], before[7], after[:8] = 1, 0, 0
    failures = list_failures(draw_inputs(rng, 200), before, after, 8, margin)
    return any(verdict.slice == "group=0" for verdict in failures)


def simulate_broken_intent(rng, noise, margin):
    """Return whether the guard finds an unlabelled intent of 20 in 500 that is now always wrong.

    Most of the cases that the first verdict lists must belong to that intent.
    """
    rates = draw_success_rates(rng, 500, noise)
    before, after = draw_binary_scores(rng, rates), draw_binary_scores(rng, rates)
    after[:INTENT_SIZE] = 0
    failures = list_failures(draw_inputs(rng, 500), before, after, 0, margin)
    return bool(failures) and np.median([*map(int, failures[0].item_ids)]) < INTENT_SIZE


def time_analysis():
    """Return the CPU seconds of one analysis of 10,000 cases, of which a fifth changed."""
    rng = np.random.default_rng(0)
    rates = draw_success_rates(rng, 10_000, 0.2)
    before, after = draw_binary_scores(rng, rates), draw_binary_scores(rng, rates)
    create_analysis = prepare_analysis(draw_inputs(rng, 10_000), before, after, 200, MARGIN)
    start = time.process_time()
    analysis = create_analysis()
    analysis.evaluate_guard()
    analysis.rank_slices()
    return time.process_time() - start


SCENARIOS = {
    "Unchanged, no noise": partial(simulate_unchanged, noise=0),
    "Unchanged, 10% noise": partial(simulate_unchanged, noise=0.1),
    "Unchanged, 20% noise": partial(simulate_unchanged, noise=0.2),
    "Unchanged, 10% clustered": partial(simulate_unchanged, noise=0.1, layout="clustered"),
    "Unchanged, 20% clustered": partial(simulate_unchanged, noise=0.2, layout="clustered"),
    "Unchanged, 5 metrics": partial(simulate_unchanged, noise=0.2, metric_count=5),
    "Unchanged, 3 repeats": partial(simulate_unchanged, noise=0.2, repeats=3),
    "Unchanged, continuous": partial(simulate_continuous, loss=0, margin=0),
    "Half the margin, no noise": partial(simulate_even_regression, noise=0),
    "Half the margin, 10% noise": partial(simulate_even_regression, noise=0.1),
    "Half the margin, 20% noise": partial(simulate_even_regression, noise=0.2),
    "Half the margin, continuous": partial(simulate_continuous, loss=MARGIN / 2, margin=MARGIN),
    "Group of 8, no rule": partial(simulate_broken_group, noise=0.1, margin=0),
    "Group of 8, margin 0.1": partial(simulate_broken_group, noise=0.1, margin=MARGIN),
    "Intent, no noise, margin 0.1": partial(simulate_broken_intent, noise=0, margin=MARGIN),
    "Intent, no rule": partial(simulate_broken_intent, noise=0.1, margin=0),
    "Intent, margin 0.1": partial(simulate_broken_intent, noise=0.1, margin=MARGIN),
}

if __name__ == "__main__":
    run_count = int(sys.argv[1]) if sys.argv[1:] else 300
    for name, simulate in SCENARIOS.items():
        if sys.argv[2:] and not any(word in name for word in sys.argv[2:]):
            continue
        generator = np.random.default_rng(1)
        failure_rate = np.mean([simulate(generator) for _ in range(run_count)])
        print(f"{name:<32} fails in {failure_rate:6.1%} of {run_count:,} runs", flush=True)
    print(f"10,000 cases: {min(time_analysis() for _ in range(5)):.3f} s")
