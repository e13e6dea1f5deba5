"""An experiment's calls, how often it drops the best candidate, and the bias of its winner.

The real rounds run on simulated scores. For binary scores, a candidate is correct on a case when a
normal sample is below its skill. `shared` is the share of that sample's variance due to the case's
difficulty: at 0 errors are independent, and near 1 all candidates fail the same cases.
"""

import sys
from functools import partial

import numpy as np
from scipy.special import ndtri

from benchmarks.gate import build_gate
from benchmarks.harness import print_comparison
from driftgauge.core.item import Item
from driftgauge.evaluations.experiment.evaluation import Experiment
from driftgauge.evaluations.experiment.request import ExperimentRequest
from driftgauge.evaluations.experiment.winner import is_confirmation_item
from driftgauge.gates.schemas import GateRule
from driftgauge.models.session import Session
from driftgauge.serialization.records import load_record
from tests.support.servers import App

SIX_SKILLS = (0.85, 0.80, 0.78, 0.75, 0.70, 0.60)
# The first candidate always scores 0.9. The second has (usual score, rate of zeros).
SKEWED_RIVALS = ((0.92, 0.04), (0.92, 1 - 0.9 / 0.92), (0.905, 1 - 0.9 / 0.905), (1, 0.1))


def draw_binary_scores(skills, shared, rng, cases):
    """Return a score for each case and candidate."""
    draws = shared**0.5 * rng.normal(size=(cases, 1))
    draws = draws + (1 - shared) ** 0.5 * rng.normal(size=(cases, len(skills)))
    return (draws < ndtri(skills)).astype(float)


def draw_skewed_scores(usual_score, zero_rate, rng, cases):
    """Return the scores of a constant candidate, and of one that rarely scores 0."""
    return np.column_stack([np.full(cases, 0.9), usual_score * (rng.random(cases) >= zero_rate)])


def plan_experiment(app, candidate_count, cases, stop_early=True, is_gated=False):
    """Return an experiment and its tasks."""
    request = {
        "model": "local",
        "templates": {str(n): f"{n} {{input}}" for n in range(candidate_count)},
        "cases": [{"input": str(n), "reference": "yes"} for n in range(cases)],
        "scorers": [{"type": "exact"}],
    }
    experiment = Experiment(load_record(ExperimentRequest, request), Session(app.service.catalog))
    experiment.configure_run(stop_early, is_gated)
    return experiment, [*experiment.plan_tasks()]


def run_rounds(experiment, tasks, scores):
    """Give `tasks` their `scores`, and return the items that the rounds ask for."""
    for task, score in zip(tasks, scores.ravel().tolist(), strict=True):
        task.items[0].set_score("exact", score)
    experiment.alpha_by_loser, experiment.dropped_after = {}, {}
    rounds = experiment.plan_elimination_rounds(tasks)
    return [task.items[0] for current_round in rounds for task in current_round.tasks]


def simulate_experiments(app, draw_scores, best_count, cases, runs):
    """Return the mean call count, and the rates of dropping a best and of a sole winner.

    The first `best_count` candidates of `draw_scores(rng, cases)` are the truly best.
    """
    rng = np.random.default_rng(0)
    candidate_count = draw_scores(np.random.default_rng(0), 1).size
    experiment, tasks = plan_experiment(app, candidate_count, cases)
    true_best, outcomes = {f"local/{n}" for n in range(best_count)}, []
    for _ in range(runs):
        items = run_rounds(experiment, tasks, draw_scores(rng, cases))
        best = {*experiment.summarize_items(items).sections["best"]}
        outcomes.append((len(items), not true_best <= best, len(best) == 1))
    return np.mean(outcomes, axis=0)


def simulate_winner_as_baseline(app, runs, candidate_count=20, cases=100, skill=0.826):
    """Return the mean score of the winner among equals, and how often it then fails a gate.

    The first row is for the scores that selected it, and the second for its confirmation.
    """
    rng, outcomes = np.random.default_rng(0), []
    experiment, tasks = plan_experiment(app, candidate_count, cases, False, True)
    rules = [GateRule(metric="exact", max_regression=0.05)]

    def build_items(scores):
        return [Item(id=str(n), unit=str(n), scores={"exact": s}) for n, s in enumerate(scores)]

    for _ in range(runs):
        for task in tasks:
            task.items[0].winner = ""
        items = run_rounds(experiment, tasks, (rng.random(len(tasks)) < skill).astype(float))
        confirmation = [*filter(is_confirmation_item, items)]
        selection = [item for item in items if item.candidate == confirmation[0].winner]
        unchanged = build_items((rng.random(cases) < skill).astype(float).tolist())
        for baseline in selection, confirmation:
            scores = [item.scores["exact"] for item in baseline]
            gate = build_gate(build_items(scores), unchanged, experiment.metrics, rules)
            verdict = gate.evaluate_rules(unchanged, "complete").verdict
            outcomes.append((np.mean(scores), verdict == "fail"))
    return np.reshape(outcomes, (runs, 2, 2)).mean(axis=0)


def print_rate(title, rate):
    print_comparison(f"{title}, %", 100 * rate, "the limit", 5, 1, True)


def print_calls_for_best_of_six(app, runs):
    for shared in (0.7, 0.5, 0):
        draw_scores = partial(draw_binary_scores, SIX_SKILLS, shared)
        calls, drop_rate, sole_winner_rate = simulate_experiments(app, draw_scores, 1, 2000, runs)
        print_comparison(
            f"Calls for all, best of six, shared {shared}", 12_000, "stopping early", calls, 5
        )
        print(
            f"  the best was dropped in {drop_rate:.1%} of runs, "
            f"and left alone in {sole_winner_rate:.0%}"
        )


def print_drop_rates_of_equals(app, runs):
    for skills in ([0.8] * 2, [0.8] * 6, (0.8, 0.8, 0.78, 0.75, 0.7, 0.6)):
        draw_scores, equals = partial(draw_binary_scores, skills, 0.5), skills.count(0.8)
        _, drop_rate, _ = simulate_experiments(app, draw_scores, equals, 400, runs)
        print_rate(f"Runs that drop any of {equals} equals of {len(skills)}", drop_rate)


def print_drop_rates_on_skewed_scores(app, runs):
    for usual_score, zero_rate in SKEWED_RIVALS:
        best_count = 2 if np.isclose(usual_score * (1 - zero_rate), 0.9) else 1
        draw_scores = partial(draw_skewed_scores, usual_score, zero_rate)
        _, drop_rate, _ = simulate_experiments(app, draw_scores, best_count, 400, runs)
        print_rate(f"A best is dropped, 0.9 or {usual_score} with {zero_rate:.1%} zeros", drop_rate)


def print_winner_bias(app, runs):
    rows = simulate_winner_as_baseline(app, runs)
    for name, (score, fail_rate) in zip(("selection", "confirmation"), rows, strict=True):
        print(f"Winner of 20 at 0.826, {name}: scores {score:.3f}, fails {fail_rate:.1%} of gates")


def main(runs=200):
    with App({}) as app:
        print_calls_for_best_of_six(app, runs)
        print_drop_rates_of_equals(app, 5 * runs)
        print_drop_rates_on_skewed_scores(app, runs)
        print_winner_bias(app, runs // 2)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
