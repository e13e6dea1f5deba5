"""Simulated overhead of enforcing `max_cost_usd`: python -m benchmarks.budget"""

import asyncio
import random
from statistics import mean

from driftgauge.models.budget import Budget
from driftgauge.models.session import Session
from driftgauge.providers.types import Reply
from tests.support.provider_behaviors import PRICE, compute_bill_usd
from tests.support.simulation import get_loop_time, run_simulation, send_from_workers

CALLS, SEEDS = 500, 10


def simulate_budgeted_run(seed, spread, limit_ratio):
    """Return the duration, the cost relative to untruncated replies, and the answer rate."""
    rng, billed = random.Random(seed), []
    lengths = [1 + int(300 * rng.lognormvariate(0, spread)) for _ in range(CALLS)]
    full_cost_usd = sum(compute_bill_usd(10, length) for length in lengths)

    async def respond(call):
        full_length = lengths[int(call.messages[0].text)]
        output_tokens = min(full_length, call.params.max_tokens or full_length)
        billed.append(compute_bill_usd(10, output_tokens))
        await asyncio.sleep(0.5 + output_tokens / 100)
        finish = "stop" if output_tokens == full_length else "truncated"
        return Reply("B", finish, input_tokens=10, output_tokens=output_tokens)

    async def work(catalog):
        session = Session(catalog, Budget(max_cost_usd=limit_ratio and limit_ratio * full_cost_usd))
        answered = sum(
            isinstance(result, Reply) for result in await send_from_workers(session, CALLS)
        )
        return get_loop_time(), sum(billed) / full_cost_usd, answered / CALLS

    return run_simulation(respond, work, seed, price=PRICE)


def main():
    print("| Spread | Limit over need | Time over no limit | Billed over need | Answered |")
    for spread in (0.3, 1):
        unlimited_seconds = mean(
            simulate_budgeted_run(seed, spread, None)[0] for seed in range(SEEDS)
        )
        for limit_ratio in (10, 2, 1.2, 0.5):
            seconds, billed, answered = zip(
                *(simulate_budgeted_run(s, spread, limit_ratio) for s in range(SEEDS)), strict=True
            )
            assert max(billed) <= limit_ratio
            slowdown = mean(seconds) / unlimited_seconds
            cells = f"{slowdown:.2f} | {mean(billed):.3f} | {mean(answered):.1%}"
            print(f"| {spread} | {limit_ratio} | {cells} |")


if __name__ == "__main__":
    main()
