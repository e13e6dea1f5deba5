"""Error rates and early-stopping savings of the real Gate, on seeded simulated scores."""

from collections import Counter
from functools import cache

import numpy as np
from scipy.stats import binom

from driftgauge.core.item import Item
from driftgauge.core.report import Report, Subject
from driftgauge.core.score import Metric
from driftgauge.gates.forecast import forecast_smallest_margins
from driftgauge.gates.gate import Gate
from driftgauge.gates.matching import match_and_validate_baseline
from driftgauge.gates.schemas import GateOptions, GateRule

MARGIN = 0.03


def make_flip_sampler(worse, better=0.0):
    """Return a sampler of binary scores in which the shares `worse` and `better` flip."""

    def draw(rng, n):
        uniforms = rng.random(n)
        before = uniforms < 0.8
        return 1 * before, 1 * (before ^ ((uniforms < worse) | (uniforms >= 1 - better)))

    return draw


def make_collapse_sampler(share, noise):
    """Return a sampler of scores within `noise` of 0.9, of which `share` drop to 0."""

    def draw(rng, n):
        after = rng.uniform(0.9 - noise, 0.9 + noise, n) * (rng.random(n) >= share)
        return rng.uniform(0.9 - noise, 0.9 + noise, n), after

    return draw


@cache
def _build_item(n, *scores):
    return Item(id=str(n), unit=str(n), scores=dict(zip("abcde", scores, strict=False)))


def _build_items(columns):
    rows = zip(*(column.round(2).tolist() for column in columns), strict=True)
    return [_build_item(index, *scores) for index, scores in enumerate(rows)]


def build_gate(before, after, metrics, rules, **options):
    """Return the gate for the items `after`, with a baseline that has the items `before`."""
    baseline = Report(
        kind="cases", format=1, signature="", subject=Subject(signature=""), items=before
    )
    options = GateOptions(gate=rules, baseline=baseline, **options)
    match = match_and_validate_baseline(baseline, baseline, after, metrics)
    return Gate(options, metrics, after, baseline=match)


def simulate_run(draw, rng, n, stop_early, rules, margin):
    """Return the verdict and call count of one run, with the runner's interim analyses."""
    before, after = map(_build_items, zip(*(draw(rng, n) for _ in range(rules)), strict=True))
    metrics = dict.fromkeys("abcde"[:rules], Metric())
    gate_rules = [GateRule(metric=name, max_regression=margin) for name in metrics]
    gate = build_gate(before, after, metrics, gate_rules, stop_early=stop_early)
    calls = next(
        (
            size
            for size in gate.plan_analysis_unit_counts(n)[:-1]
            if gate.is_interim_verdict_conclusive(after[:size])
        ),
        n,
    )
    return gate.evaluate_rules(
        after[:calls], "complete" if calls == n else "stopped_early"
    ).verdict, calls


def simulate_gate(draw, n, runs, stop_early=False, rules=1, margin=MARGIN):
    """Return the rate of each verdict, and the mean number of `calls`."""
    rng = np.random.default_rng(n)
    verdicts, calls = zip(
        *(simulate_run(draw, rng, n, stop_early, rules, margin) for _ in range(runs)), strict=True
    )
    counts = Counter(verdicts)
    return {verdict: counts[verdict] / runs for verdict in ("pass", "fail")} | {
        "calls": np.mean(calls)
    }


def compute_exact_pass_rate(n, better):
    """Return the pass probability of a full run at the margin, summed over likely outcomes."""

    def is_passing(losses, gains):
        indexes = np.arange(n)
        before = indexes < n - gains
        scores = 1 * before, 1 * (~before | (indexes >= losses))
        return simulate_run(lambda *_: scores, None, n, False, 1, MARGIN)[0] == "pass"

    rate, max_losses = 0, -1  # the most losses that pass, which only grows with the gains
    for gains in range(int(binom.isf(1e-6, n, better)) + 1):
        while max_losses + 1 + gains <= n and is_passing(max_losses + 1, gains):
            max_losses += 1
        losing = (MARGIN + better) / (1 - better)
        rate += binom.pmf(gains, n, better) * binom.cdf(max_losses, n - gains, losing)
    return rate


def print_forecast_pass_rates(runs=1000):
    """Print how often an unchanged release passes the margins that a dry run gives."""
    for n in 40, 200, 1000:
        items = _build_items([np.ones(n)])
        rules = [GateRule(metric="a", max_regression=MARGIN)]
        forecast = forecast_smallest_margins(
            build_gate(items, items, {"a": Metric()}, rules), items
        )
        for entry in forecast.margins_by_noise[1:]:
            draw = make_flip_sampler(entry.noise / 2, entry.noise / 2)
            pass_rate = simulate_gate(draw, n, runs, margin=entry.smallest_margin)["pass"]
            label = f"{n} items, {entry.noise:.0%} flip, margin {entry.smallest_margin:.3f}"
            print(f"{label:48} {pass_rate:6.1%}", flush=True)


SAVINGS = {
    "10 points worse, one way": make_flip_sampler(0.10),
    "10 points worse, 4% more flip": make_flip_sampler(0.12, 0.02),
    "unchanged, 4% flip": make_flip_sampler(0.02, 0.02),
    "2 points worse, one way": make_flip_sampler(0.02),
    "2 points worse, 4% more flip": make_flip_sampler(0.04, 0.02),
}
AT_MARGIN = {
    "one-way flips": make_flip_sampler(MARGIN),
    "two-way flips": make_flip_sampler(MARGIN + 0.02, 0.02),
    "jitter and collapses": make_collapse_sampler(MARGIN / 0.9, 0.1),
}
ACCEPTABLE = {
    "unchanged, 20% flip, 100 items": (make_flip_sampler(0.1, 0.1), 100, 1, MARGIN),
    "the same with 5 rules": (make_flip_sampler(0.1, 0.1), 100, 5, MARGIN),
    "unchanged, 20% flip, 500 items, margin 0": (make_flip_sampler(0.1, 0.1), 500, 1, 0),
    "2 points worse, one way, 200 items": (make_flip_sampler(0.02), 200, 1, MARGIN),
    "2 points worse, one way, 500 items": (make_flip_sampler(0.02), 500, 1, MARGIN),
}
SIZES = {30: 1000, 100: 2000, 300: 1000, 2000: 400}  # and the runs at each


def main():
    print(f"2,000 items, margin {MARGIN}, stop_early{'':8}  calls  fewer    pass    fail")
    for name, draw in SAVINGS.items():
        result = simulate_gate(draw, 2000, 500, stop_early=True)
        saving = f"{result['calls']:6.0f} {2000 / result['calls']:5.1f}x"
        print(f"{name:44} {saving} {result['pass']:7.1%} {result['fail']:7.1%}", flush=True)
    print(f"\n{'Passes at the margin (with stop_early)':40}", *(f"{n:>13}" for n in SIZES))
    for name, draw in AT_MARGIN.items():
        rates = (
            [simulate_gate(draw, *size, early)["pass"] for early in (False, True)]
            for size in SIZES.items()
        )
        print(f"{name:40}", *(f"{full:6.1%} ({early:.1%})" for full, early in rates), flush=True)
    for name, better in ("one-way flips, exactly", 0), ("two-way flips, exactly", 0.02):
        print(f"{name:40}", *(f"{compute_exact_pass_rate(n, better):13.2%}" for n in SIZES))
    print("\nWrong fails (with stop_early)")
    for name, (draw, n, rules, margin) in ACCEPTABLE.items():
        full, early = (
            simulate_gate(draw, n, 1000, e, rules, margin)["fail"] for e in (False, True)
        )
        print(f"{name:48} {full:6.1%} ({early:.1%})", flush=True)
    print("\nPasses of an unchanged release at the dry run's margin")
    print_forecast_pass_rates()


if __name__ == "__main__":
    main()
