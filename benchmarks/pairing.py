"""Error rates of a regression rule with other `repeats`, edited inputs and judge failures."""

from collections import Counter
from functools import partial

import numpy as np

from driftgauge.core.item import Item
from driftgauge.core.report import Counts, Report, Subject
from driftgauge.core.score import Metric
from driftgauge.gates.gate import Gate
from driftgauge.gates.matching import match_and_validate_baseline
from driftgauge.gates.schemas import GateOptions, GateRule

CASE_COUNT = 300
RUN_COUNT = 400
MARGIN = 0.05
METRICS = {"score": Metric()}


def draw_pass_probabilities(rng):
    """Return each case's probability of a right answer. Two runs differ on 10% of the cases."""
    return rng.choice([0, 0.1, 0.5, 0.9, 1], CASE_COUNT, p=[0.05, 0.05, 0.1, 0.23, 0.57])


def build_report(rng, probabilities, repeats=1, edited_count=0):
    """Return a report of binary scores, whose first `edited_count` cases have another input."""
    scores = rng.random((repeats, CASE_COUNT)) < probabilities
    items = [
        Item(
            id=f"{case}#{trial}" if trial > 1 else str(case),
            unit=str(case),
            scores={"score": float(score)},
            fingerprint="edited" if case < edited_count else "original",
            extra={"case": str(case)} if trial > 1 else {},
        )
        for trial, row in enumerate(scores.tolist(), 1)
        for case, score in enumerate(row)
    ]
    test = {"repeats": str(repeats), "cases": str(edited_count)}
    return Report(
        kind="cases",
        format=1,
        signature=str(test),
        test=test,
        subject=Subject(signature=""),
        counts=Counts(planned=len(items)),
        items=items,
    )


def draw_repeated_runs(rng, baseline_repeats, repeats, regression):
    """Return a baseline and a run whose expected score is lower by `regression`."""
    probabilities = draw_pass_probabilities(rng)
    lower_probabilities = probabilities * (1 - regression / probabilities.mean())
    return (
        build_report(rng, probabilities, baseline_repeats),
        build_report(rng, lower_probabilities, repeats),
    )


def draw_edited_runs(rng, edited_count, retained_share):
    """Return a baseline and a run whose edited cases keep `retained_share` of their score."""
    probabilities = draw_pass_probabilities(rng)
    baseline = build_report(rng, probabilities)
    probabilities[:edited_count] *= retained_share
    return baseline, build_report(rng, probabilities, edited_count=edited_count)


def draw_judged_runs(rng, failure_rate, hidden_regression=0.0):
    """Return two runs whose judge fails at random, and on each answer that has become wrong."""
    probabilities = draw_pass_probabilities(rng)
    baseline, run = (build_report(rng, probabilities) for _ in range(2))
    for report, regression in (baseline, 0), (run, hidden_regression):
        for item, (noise, loss) in zip(report.items, rng.random((CASE_COUNT, 2)), strict=True):
            is_hidden = item.scores["score"] and loss < regression / probabilities.mean()
            if noise < failure_rate or is_hidden:
                item.scores, item.unscored = {}, {"score": "unreadable"}
                item.failed_by = {"score": "instrument"}
    return baseline, run


def simulate_verdicts(draw_runs, margin=MARGIN):
    """Return the count of each verdict of one rule, on `RUN_COUNT` results of `draw_runs`."""
    rng, verdict_counts = np.random.default_rng(0), Counter()
    rules = [GateRule(metric="score", max_regression=margin)]
    for _ in range(RUN_COUNT):
        baseline, run = draw_runs(rng)
        match = match_and_validate_baseline(baseline, run, run.items, METRICS)
        options = GateOptions(gate=rules, baseline=baseline, max_unscored=1)
        gate = Gate(options, METRICS, run.items, baseline=match)
        verdict_counts[gate.evaluate_rules(run.items, "complete").rules[0].verdict] += 1
    return verdict_counts


def iter_scenarios():
    """Yield the description, the sampler and the margin of each scenario."""
    for baseline_repeats, repeats in (1, 1), (4, 1):
        draw = partial(draw_repeated_runs, baseline_repeats=baseline_repeats, repeats=repeats)
        label = f"repeats {baseline_repeats}, then {repeats}"
        yield f"{label}: unchanged", partial(draw, regression=0), MARGIN
        yield f"{label}: unchanged, margin 0", partial(draw, regression=0), 0
        yield f"{label}: worse by the margin", partial(draw, regression=MARGIN), MARGIN
    for retained_share in 1, 0.5, 0:
        draw = partial(draw_edited_runs, edited_count=60, retained_share=retained_share)
        yield f"60 edited inputs keep {retained_share:.0%} of their score", draw, MARGIN
    for failure_rate, regression in (0.02, 0), (0, MARGIN), (0.02, MARGIN):
        draw = partial(draw_judged_runs, failure_rate=failure_rate, hidden_regression=regression)
        yield f"judge fails on {failure_rate:.0%}, and hides a fall of {regression}", draw, MARGIN


def main():
    print(f"{f'{CASE_COUNT} cases, {RUN_COUNT} runs':52}    pass    fail")
    for description, draw_runs, margin in iter_scenarios():
        counts = simulate_verdicts(draw_runs, margin)
        rates = (f"{counts[verdict] / RUN_COUNT:7.1%}" for verdict in ("pass", "fail"))
        print(f"{description:52}", *rates, flush=True)


if __name__ == "__main__":
    main()
