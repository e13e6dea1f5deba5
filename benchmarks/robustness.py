"""False positive rate and power of a robustness run, on simulated classifiers.

The real evaluation plans, scores and summarizes; only the model is simulated.
"""

import asyncio
import random
import sys
from statistics import fmean

from driftgauge.evaluations.robustness.evaluation import Robustness
from driftgauge.models.catalog import Catalog
from driftgauge.models.session import Session
from driftgauge.providers.types import Reply
from driftgauge.serialization.records import load_record
from tests.support import weak_models

INPUTS = 30
LABELS = ["positive", "negative"]
CASES = [{"input": f"{n} the story was long and dull", "label": "negative"} for n in range(INPUTS)]
# The chance of a flip at random, and of a flip by an edit in each template.
SCENARIOS = {
    "blind, noise 0.3": (0.3, [0, 0]),
    "blind, noise 0.02": (0.02, [0, 0]),
    "2 equal templates, edits flip 0.15": (0.05, [0.15, 0.15]),
    "4 equal templates, edits flip 0.15": (0.05, [0.15] * 4),
    "edits flip 0.05 against 0.25": (0.05, [0.05, 0.25]),
}
# Each kind, and how much more often a model with that weakness is wrong. These inputs have only one
# synonym that passes the check, so that kind is also tried with a greater weakness.
WEAKNESSES = [*((kind, 0.3) for kind in weak_models.KINDS), ("synonym", 0.5), (None, 0)]


class NoisyClassifierSession(Session):
    """A classifier whose sensitivity varies by input, so variants' errors are correlated."""

    def __init__(self, noise, flips, seed):
        super().__init__(Catalog({}, {}))
        self.noise, self.flips, self.rng = noise, flips, random.Random(seed)
        self.fragility = [self.rng.uniform(0, 2) for _ in CASES]

    async def request_reply(self, model_name, call):
        template, text = call.messages[-1].text.split(":")
        case = int(text.split()[0])
        probability = (
            self.flips[int(template)] * self.fragility[case] * (text != CASES[case]["input"])
        )
        return Reply(LABELS[(self.rng.random() < probability) == (self.rng.random() < self.noise)])


async def simulate_run(noise, flips, seed):
    request = {
        "model": "local",
        "templates": {f"t{n}": f"{n}:{{input}}" for n in range(len(flips))},
        "cases": CASES,
        "labels": LABELS,
        "kinds": ["typo"],
        "variants_per_word": 2,
        "metrics": ["ioo"],
        "seed": seed,
    }
    evaluation = Robustness(
        load_record(Robustness.Request, request), NoisyClassifierSession(noise, flips, seed)
    )
    return await run_evaluation(evaluation)


async def run_evaluation(evaluation):
    tasks = list(evaluation.plan_tasks())
    for task in tasks:
        await evaluation.measure_task(task)
    return evaluation.summarize_items([item for task in tasks for item in task.items])


def simulate_detection_rates(noise, flips, runs):
    """Return the rates of a template difference, a significant excess, and coverage."""
    truth = fmean(flips) * (1 - 2 * noise) ** 2
    rows = []
    for seed in range(runs):
        summary = asyncio.run(simulate_run(noise, flips, seed))
        excess = summary.metrics["excess_flip_rate"]
        different = summary.sections["template_comparison"].verdict == "different"
        rows.append((different, excess.p_value <= 0.05, excess.low <= truth <= excess.high))
    return [fmean(column) for column in zip(*rows, strict=True)]


class WeakModelSession(Session):
    def __init__(self, catalog, model):
        super().__init__(catalog)
        self.model = model

    async def request_reply(self, model_name, call):
        prompt = call.messages[-1].text
        return Reply(
            weak_models.reply_as_paraphraser(prompt) if call.json_schema else self.model(prompt)
        )


async def simulate_harmful_kinds(runs):
    """Yield each weakness and its harm, with the kinds reported as harmful in each run."""
    request = {
        "model": "local",
        "paraphraser": "local",
        "template": weak_models.TEMPLATE,
        "cases": [*map(weak_models.build_case, range(INPUTS))],
        "labels": weak_models.LABELS,
        "kinds": weak_models.KINDS,
        "variants_per_word": 1,
        "metrics": [],
    }
    request, catalog, prepared = load_record(Robustness.Request, request), Catalog({}, {}), None
    for weakness, harm in WEAKNESSES:
        kinds_by_run = []
        for seed in range(runs // 4 if weakness else runs):
            model = weak_models.WeakModel(weakness, seed, harm=harm)
            evaluation = Robustness(request, WeakModelSession(catalog, model))
            evaluation.prepared = prepared = await evaluation.prepare_run(prepared)
            summary = await run_evaluation(evaluation)
            kinds_by_run.append({row.kind for row in summary.sections["harm"] if row.harmful})
        yield weakness, harm, kinds_by_run


async def print_harmful_kind_rates(runs):
    print(f"{'Weakness':36} {'runs':>9} {'found':>9} {'other':>9}")
    async for weakness, harm, kinds_by_run in simulate_harmful_kinds(runs):
        hit = fmean(weakness in harmful_kinds for harmful_kinds in kinds_by_run)
        other = fmean(bool(harmful_kinds - {weakness}) for harmful_kinds in kinds_by_run)
        name = f"{weakness}, fails {harm:.0%} more" if weakness else "none"
        print(f"{name:36} {len(kinds_by_run):9} {hit:9.1%} {other:9.1%}", flush=True)


def main(runs=200):
    print(f"{runs} runs of {INPUTS} inputs, each with 10 variants and 3 repeats")
    print(f"{'Model':36} {'different':>9} {'excess':>9} {'covered':>9}")
    for name, (noise, flips) in SCENARIOS.items():
        shares = " ".join(
            f"{share:9.1%}" for share in simulate_detection_rates(noise, flips, int(runs))
        )
        print(f"{name:36} {shares}", flush=True)
    asyncio.run(print_harmful_kind_rates(int(runs)))


if __name__ == "__main__":
    main(*sys.argv[1:])
