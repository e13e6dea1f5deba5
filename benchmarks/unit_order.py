"""Error rates of `stop_early` under the real Schedule's stratified order, on simulated scores."""

import sys
from functools import cache

import numpy as np

from benchmarks.gate import MARGIN, build_gate
from driftgauge.core.item import Item
from driftgauge.core.score import Metric
from driftgauge.evaluations.base import Evaluation, EvaluationRequest, Task
from driftgauge.gates.schemas import GateRule
from driftgauge.runs.schedule import Schedule

GROUP_SIZES = [500, *[60] * 5, *[8] * 25]
GROUP_INDEXES = np.repeat(np.arange(len(GROUP_SIZES)), GROUP_SIZES)
CASE_COUNT = len(GROUP_INDEXES)
REGRESSED_CASES = {
    "all groups": GROUP_INDEXES >= 0,
    "the largest group": GROUP_INDEXES == 0,
    "the smallest groups": GROUP_INDEXES > 5,
}
MAX_ATTEMPTS = 4


class PrescoredEvaluation(Evaluation):
    """An evaluation whose `items` already have their scores."""

    metrics = reported_metrics = {"score": Metric()}

    def __init__(self, items, order_seed):
        super().__init__(EvaluationRequest(), session=None)
        self.items, self.order_seed = items, order_seed

    def describe_test(self):
        return {}

    def plan_tasks(self):
        return (Task([item]) for item in self.items)

    def estimate_calls(self, task):
        return []

    async def measure_task(self, task):
        pass

    def derive_scores(self, items):
        pass


@cache
def build_item(index, score):
    group = str(GROUP_INDEXES[index])
    return Item(id=str(index), unit=str(index), group=group, scores={"score": float(score)})


def build_items(scores):
    return [build_item(index, score) for index, score in enumerate(scores.tolist())]


def run_schedule(before, after, order_seed):
    """Return the verdict and the measured items of one run with `stop_early`."""
    evaluation = PrescoredEvaluation(build_items(after), order_seed)
    rules = [GateRule(metric="score", max_regression=MARGIN)]
    gate = build_gate(
        build_items(before), evaluation.items, evaluation.metrics, rules, stop_early=True
    )
    schedule = Schedule(evaluation)
    schedule.restart_on_version_change = lambda: False  # the items have no versions
    for _ in schedule.iter_waves(gate):
        pass
    status = "stopped_early" if schedule.skipped_count else "complete"
    return gate.evaluate_rules(schedule.items, status).verdict, schedule.items


def simulate_verdict_rates(is_affected, loss_rate, gain_rate, runs):
    """Return the pass and fail rates if only the cases in the mask `is_affected` can change.

    `loss_rate` and `gain_rate` are the expected shares of all cases that get worse and better.
    """
    rng, verdicts = np.random.default_rng(0), []
    for order_seed in range(runs):
        uniforms = np.where(is_affected, rng.random(CASE_COUNT) * is_affected.mean(), 1)
        is_loss, is_gain = uniforms < loss_rate, uniforms < loss_rate + gain_rate
        verdicts.append(run_schedule(is_loss | ~is_gain, ~is_loss, order_seed)[0])
    return verdicts.count("pass") / runs, verdicts.count("fail") / runs


def simulate_partial_fixes(has_fixed_order, trials):
    """Return the share of trials that pass while they are worse by more than the margin.

    A release is 15 points worse. After each run, only the failures that it measured are fixed.
    """
    rng, pass_count = np.random.default_rng(0), 0
    for trial in range(trials):
        scores = rng.random(CASE_COUNT) >= 0.15
        for attempt in range(MAX_ATTEMPTS):
            order_seed = trial * MAX_ATTEMPTS + (0 if has_fixed_order else attempt)
            verdict, items = run_schedule(np.ones(CASE_COUNT), scores, order_seed)
            if verdict == "pass":
                pass_count += 1 - scores.mean() > MARGIN
                break
            scores[[int(item.id) for item in items]] = True
    return pass_count / trials


def main(runs=400):
    print(f"{'Changes in':20} at the margin, passes   unchanged, fails")
    for name, is_affected in REGRESSED_CASES.items():
        pass_rate, _ = simulate_verdict_rates(is_affected, MARGIN + 0.02, 0.02, runs)
        _, fail_rate = simulate_verdict_rates(is_affected, 0.05, 0.05, runs)
        print(f"{name:20} {pass_rate:21.1%} {fail_rate:18.1%}", flush=True)
    for name, has_fixed_order in ("fixed", True), ("fresh", False):
        pass_rate = simulate_partial_fixes(has_fixed_order, runs // 4)
        print(f"Wrong passes after partial fixes, {name} order: {pass_rate:.1%}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
