"""Pass rate of an unchanged model when 30% of its calls fail and are retried.

The real call policy and gate run on a virtual clock.
"""

import asyncio
import random

from benchmarks.gate import build_gate
from driftgauge.core.item import Item, build_pending_reasons
from driftgauge.core.score import Metric
from driftgauge.errors import Unmeasured
from driftgauge.gates.schemas import GateRule
from driftgauge.models.session import Session
from driftgauge.providers.errors import TransientError
from driftgauge.providers.types import Reply
from tests.support.model_calls import build_call, get_reply_or_error
from tests.support.simulation import run_simulation

ITEMS, RUNS, CONCURRENCY = 2000, 100, 32


def simulate_run(seed):
    """Return the items of a model with 80% accuracy, of whose answers 2% flip at random."""
    rng, numbers, items = random.Random(seed), iter(range(ITEMS)), []

    async def respond(call):
        await asyncio.sleep(0.1)
        if rng.random() < 0.3:
            raise TransientError("server_error", "Try again.")
        is_correct = int(call.messages[0].text) % 5 != 0
        return Reply(str(int(is_correct != (rng.random() < 0.02))), input_tokens=1, output_tokens=1)

    async def run_worker(session):
        for id in map(str, numbers):
            items.append(item := Item(id=id, unit=id, unscored=build_pending_reasons(["right"])))
            if isinstance(reply := await get_reply_or_error(session, build_call(id)), Unmeasured):
                item.mark_unscored(reply)
            else:
                item.set_score("right", float(reply.text))

    async def run_workers(catalog):
        session = Session(catalog)
        await asyncio.gather(*(run_worker(session) for _ in range(CONCURRENCY)))

    run_simulation(respond, run_workers, seed)
    return items


def main():
    rule, before, rules = GateRule(metric="right", max_regression=0.03), simulate_run(0), []
    for seed in range(1, RUNS + 1):  # each run is the baseline of the next
        after = simulate_run(seed)
        gate = build_gate(before, after, {"right": Metric()}, [rule])
        rules += gate.evaluate_rules(after, "complete").rules
        before = after
    passed, lost = sum(r.verdict == "pass" for r in rules), sum(r.unscored for r in rules) / RUNS
    print(f"{passed} of {RUNS} runs pass; on average {lost:.1f} items cannot be paired")


if __name__ == "__main__":
    main()
