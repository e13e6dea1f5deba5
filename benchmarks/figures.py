"""Interval coverage and gate error rates for latency, macro F1 and agreement, in simulation."""

from collections import Counter

import numpy as np

from benchmarks.gate import build_gate
from driftgauge.core.item import Item
from driftgauge.core.score import Formula, Metric
from driftgauge.gates.schemas import GateRule
from driftgauge.stats.estimators import create_estimator

LATENCY = {
    "seconds": Metric("lower", None),
    "seconds_p95": Metric("lower", None, formula=Formula(kind="p95", of="seconds")),
}
RATED = {"mark": Metric(scale=None)} | {
    kind: Metric(scale=(-1, 1), formula=Formula(kind=kind, of="mark"))
    for kind in ("pearson", "spearman")
}


def simulate_verdict_rates(draw_items, metrics, name, margin, runs):
    """Return the rate of each verdict. `draw_items(rng)` returns baseline and current items."""
    rng, counts = np.random.default_rng(0), Counter()
    for _ in range(runs):
        before, after = draw_items(rng)
        gate = build_gate(before, after, metrics, [GateRule(metric=name, max_regression=margin)])
        counts[gate.evaluate_rules(after, "complete").verdict] += 1
    return {verdict: counts[verdict] / runs for verdict in ("pass", "fail")}


def build_timed_items(seconds):
    return [Item(id=str(i), unit=str(i), scores={"seconds": s}) for i, s in enumerate(seconds)]


def draw_latencies(rng, typical_seconds):
    """Return lognormal latencies around `typical_seconds`, of which 2% are tripled."""
    return (
        typical_seconds
        * rng.lognormal(0, 0.4, len(typical_seconds))
        * np.where(rng.random(len(typical_seconds)) < 0.02, 3, 1)
    )


def simulate_latency_gate(name, slowdown, n, runs):
    def draw_items(rng):
        typical_seconds = rng.lognormal(0, 0.5, n)
        return [
            build_timed_items((factor * draw_latencies(rng, typical_seconds)).tolist())
            for factor in (1, slowdown)
        ]

    return simulate_verdict_rates(draw_items, LATENCY, name, "20%", runs)


def simulate_p95_coverage(n, runs):
    rng, estimator = np.random.default_rng(0), create_estimator("seconds_p95", LATENCY)
    truth = np.quantile(draw_latencies(rng, rng.lognormal(0, 0.5, 10**6)), 0.95)
    intervals = (
        estimator.compute_interval(build_timed_items(draw_latencies(rng, rng.lognormal(0, 0.5, n))))
        for _ in range(runs)
    )
    return sum(interval.low <= truth <= (interval.high or np.inf) for interval in intervals) / runs


def build_joint_distribution(shares, recalls):
    """Return P(true class, predicted class). Errors are distributed by class `shares`."""
    shares, others = np.array(shares), 1 - np.eye(len(shares))
    errors = others * shares / (others * shares).sum(axis=1, keepdims=True)
    return shares[:, None] * (np.diag(recalls) + (1 - np.array(recalls))[:, None] * errors)


CLASSIFIERS = {
    "4% rare, 95% recall": build_joint_distribution([0.96, 0.04], [0.995, 0.95]),
    "4% rare, 75% recall": build_joint_distribution([0.66, 0.3, 0.04], [0.95, 0.9, 0.75]),
    "4% rare, 20% recall": build_joint_distribution([0.96, 0.04], [0.99, 0.2]),
    "five of 4%, 85% recall": build_joint_distribution([0.8, *[0.04] * 5], [0.97, *[0.85] * 5]),
}


def compute_macro_f1(table):
    return np.mean(2 * np.diag(table) / (table.sum(axis=0) + table.sum(axis=1)))


def _build_f1_metrics(table):
    formula = Formula(kind="macro_f1", of="right", labels=[*map(str, range(len(table)))])
    return {"right": Metric(), "f1": Metric(formula=formula)}


def _draw_classified_items(rng, table, truths):
    limits = (table / table.sum(axis=1, keepdims=True)).cumsum(axis=1)
    predictions = (rng.random(len(truths))[:, None] > limits[truths]).sum(axis=1)
    return [
        Item(
            id=str(i),
            unit=str(i),
            label=str(truth),
            scores={"right": float(truth == predicted)},
            evidence={"right": {"predicted": str(predicted)}},
        )
        for i, (truth, predicted) in enumerate(zip(truths, predictions, strict=True))
    ]


def simulate_f1_coverage(table, runs, n=200):
    rng, estimator, covered = (
        np.random.default_rng(0),
        create_estimator("f1", _build_f1_metrics(table)),
        0,
    )
    for _ in range(runs):
        truths = rng.choice(len(table), n, p=table.sum(axis=1))
        interval = estimator.compute_interval(_draw_classified_items(rng, table, truths))
        covered += interval.low <= compute_macro_f1(table) <= interval.high
    return covered / runs


def simulate_f1_gate(old, new, margin, n, runs):
    def draw_items(rng):
        truths = rng.choice(len(old), n, p=old.sum(axis=1))
        return [_draw_classified_items(rng, table, truths) for table in (old, new)]

    return simulate_verdict_rates(draw_items, _build_f1_metrics(old), "f1", margin, runs)


def simulate_agreement_gate(name, old, new, margin, n, runs):
    """Gate two scorers whose correlations with normal ratings are `old` and `new`."""

    def draw_items(rng):
        humans = rng.normal(size=n).tolist()
        return [
            [
                Item(id=str(i), unit=str(i), human=human, scores={"mark": r * human + noise})
                for i, (human, noise) in enumerate(
                    zip(humans, rng.normal(0, (1 - r * r) ** 0.5, n), strict=True)
                )
            ]
            for r in (old, new)
        ]

    return simulate_verdict_rates(draw_items, RATED, name, margin, runs)


def print_verdict_rates(title, shares):
    print(f"{title:56} passes {shares['pass']:6.1%}, fails {shares['fail']:6.1%}", flush=True)


def main(runs=200):
    for name, table in CLASSIFIERS.items():
        print(f"Macro F1, 200 cases, {name}: covered {simulate_f1_coverage(table, 5 * runs):.1%}")
    for n in 100, 500:
        print(f"seconds_p95, {n} cases: covered {simulate_p95_coverage(n, 5 * runs):.1%}")
    for name in LATENCY:
        for n in 40, 100, 500:
            for slowdown in 1, 1.2, 2:
                print_verdict_rates(
                    f"{name}, {n} cases, {slowdown} times as slow",
                    simulate_latency_gate(name, slowdown, n, runs),
                )
    old, new = (
        CLASSIFIERS["4% rare, 75% recall"],
        build_joint_distribution([0.66, 0.3, 0.04], [0.95, 0.9, 0.45]),
    )
    margin = compute_macro_f1(old) - compute_macro_f1(new)
    for n in 200, 1000:
        print_verdict_rates(
            f"Macro F1, {n} cases, worse by the margin", simulate_f1_gate(old, new, margin, n, runs)
        )
        print_verdict_rates(
            f"Macro F1, {n} cases, unchanged", simulate_f1_gate(old, old, margin, n, runs)
        )
    ranks = 6 / np.pi * (np.arcsin(0.8 / 2) - np.arcsin(0.7 / 2))
    for name, margin in ("pearson", 0.1), ("spearman", ranks):
        print_verdict_rates(
            f"{name}, 200, worse by the margin",
            simulate_agreement_gate(name, 0.8, 0.7, margin, 200, runs),
        )
        print_verdict_rates(
            f"{name}, 200, unchanged", simulate_agreement_gate(name, 0.8, 0.8, margin, 200, runs)
        )


if __name__ == "__main__":
    main()
