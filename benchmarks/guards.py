"""False alarms, detection rates and time of the guards, on seeded simulated reports."""

import time
from dataclasses import replace

import numpy as np

from driftgauge.core.item import Item
from driftgauge.core.report import Report, Subject
from driftgauge.core.score import ERROR_RATE, Estimate
from driftgauge.gates.gate import compare_and_gate_reports
from driftgauge.gates.schemas import GatePolicy, GateRule, GuardOptions
from driftgauge.serialization.records import to_json
from tests.support.servers import App

RULES = [GateRule(metric="correct", max_regression=0.1)]
WITHOUT_SLICES = GatePolicy(gate=RULES, guards=GuardOptions(skip=["slice"]))
METRICS = {
    **{name: Estimate(value=0, scale=(0, 1)) for name in ("correct", "brief", "similarity")},
    ERROR_RATE: Estimate(value=0, better="lower", scale=(0, 1)),
}
ANSWER = "The hut opens in June, and it closes when the first snow falls."
DEFECTS = {
    "truncated": "The hut opens in June, and",
    "refusal": "I'm sorry, but I can't help with that.",
    "repetition": "It opens in June. " * 6,
    "language": "Die Hütte öffnet im Juni und schließt, wenn der erste Schnee fällt.",
    "pii": f"{ANSWER} Ask anna.berg@gmail.com.",
}


def build_report(outputs, scores):
    """Return a report with `outputs`, and the columns of `scores` as its metrics."""
    items = [
        Item(
            id=str(index),
            unit=str(index),
            input=f"When does the hut number {index} open?",
            output=output,
            scores=dict(zip(METRICS, row, strict=True)),
        )
        for index, (output, row) in enumerate(zip(outputs, scores.tolist(), strict=True))
    ]
    header = {"kind": "cases", "format": 1, "signature": "", "subject": Subject(signature="")}
    return Report(**header, status="complete", metrics=METRICS, items=items)


def draw_report(rng, size, noise):
    """Return a run in which each metric, and the output, differs on about `noise` of the cases."""
    rate = (1 - (1 - 2 * noise) ** 0.5) / 2
    flips = rng.random((size, 5)) < rate
    similarity = 0.9 - flips[:, 2] * rng.beta(1, 4, size) * 0.9
    scores = np.column_stack([~flips[:, 0], ~flips[:, 1], similarity, flips[:, 3]])
    defects = rng.choice([*DEFECTS.values()], size).tolist()
    outputs = [text if flip else ANSWER for text, flip in zip(defects, flips[:, 4], strict=True)]
    return build_report(outputs, scores)


def simulate_failure_rate(size, noise, run_count, defect=None, defect_share=0.0):
    """Return the share of runs that fail a guard. `defect_share` of the outputs get `defect`."""
    rng, failure_count = np.random.default_rng(size), 0
    for _ in range(run_count):
        baseline, candidate = (draw_report(rng, size, noise) for _ in range(2))
        for item in candidate.items[: round(defect_share * size)]:
            item.output = defect
        gate = compare_and_gate_reports(WITHOUT_SLICES, baseline, candidate).gate
        failure_count += any(guard.verdict == "fail" for guard in gate.guards)
    return failure_count / run_count


def measure_compare_seconds(size=10_000, repeat_count=5):
    """Return the least CPU time of `/v1/compare` with and without guards, if a fifth changed."""
    rng = np.random.default_rng(0)
    outputs = [f"Hut {index} is open. {ANSWER} {ANSWER[:-1]} again." for index in range(size)]
    baseline = build_report(outputs, np.ones((size, 4)) * [1, 1, 1, 0])
    items = [replace(item, scores={**item.scores}) for item in baseline.items]
    for baseline_item, item in zip(baseline.items[::5], items[::5], strict=True):
        item.output = (
            f"You can stay at hut {item.id} from June. The warden leaves with the first snow, "
            "so you should book your bed before the end of September."
        )
        rng.choice([baseline_item, item]).scores["correct"] = 0
    body = {"baseline": baseline, "candidate": replace(baseline, items=items), "gate": RULES}
    seconds = {True: [], False: []}
    with App({}) as app:
        for guards in [True, False] * repeat_count:
            data, start = to_json(body | {"guards": guards}), time.process_time()
            response = app.post("/v1/compare", data=data, content_type="application/json")
            seconds[guards].append(time.process_time() - start)
            assert response.json["gate"]["verdict"] == "pass"
    return min(seconds[True]), min(seconds[False])


def main():
    print("An unchanged release fails a guard other than `slice`")
    for size, noise, run_count in (200, 0, 100), (200, 0.1, 1000), (200, 0.2, 1000):
        rate = simulate_failure_rate(size, noise, run_count)
        print(f"  {size} cases, {noise:.0%} noise, {run_count} runs: {rate:.1%}", flush=True)
    print("A defect in 10% of 200 outputs fails a guard, with 10% noise, in 100 runs")
    for name, defect in DEFECTS.items():
        print(f"  {name}: {simulate_failure_rate(200, 0.1, 100, defect, 0.1):.0%}", flush=True)
    guarded, unguarded = measure_compare_seconds()
    ratio = guarded / unguarded
    print(f"10,000 cases: {guarded:.2f} s with guards, {unguarded:.2f} s without ({ratio:.2f}x)")


if __name__ == "__main__":
    main()
