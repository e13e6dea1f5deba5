"""Retries, limits and budgets, on a simulated clock."""

import asyncio
import random
from itertools import pairwise

import pytest

from driftgauge.errors import Unmeasured
from driftgauge.models.budget import Budget
from driftgauge.models.rate_limits import FairSemaphore
from driftgauge.models.session import Session
from driftgauge.providers.errors import CallError, TransientError
from driftgauge.providers.types import Reply
from tests.support.model_calls import build_call, get_reply_or_error
from tests.support.simulation import (
    get_loop_time,
    make_fixed_window,
    make_rate_limited_model,
    make_sliding_window,
    make_steady_model,
    make_token_bucket,
    run_simulation,
    send_from_workers,
)


def simulate_run(respond, call_count, budget=None, params=None, **settings):
    """Return a simulated run's failure reasons, duration and session."""

    async def run_calls(catalog):
        session = Session(catalog, Budget(**budget or {}))
        outcomes = await send_from_workers(session, call_count, params=params or {})
        return (
            [result.reason for result in outcomes if not isinstance(result, Reply)],
            get_loop_time(),
            session,
        )

    return run_simulation(respond, run_calls, **settings)


def build_flaky_responder(error_rate, latency=0.1, seed=0):
    rng = random.Random(seed)

    async def build_reply(call):
        if rng.random() < error_rate:
            reason = rng.choice(["rate_limited", "provider_error", "connection", "stall"])
            await asyncio.sleep(10_000 if reason == "stall" else 0.002)
            raise TransientError(reason, "")
        return await make_steady_model(latency)(call)

    return build_reply


@pytest.mark.parametrize(("latency", "slots"), [(0.01, 1), (0.01, 64), (20, 256)])
def test_random_errors_are_retried_and_not_fatal(latency, slots):
    failed_reasons, _, session = simulate_run(
        build_flaky_responder(0.3, latency), 2000, max_concurrency=slots, timeout_seconds=30
    )
    assert len(failed_reasons) <= 20
    assert not session.fatal_errors


@pytest.mark.parametrize("slots", [1, 4, 64])
@pytest.mark.parametrize(
    "failure",
    [(TransientError, "provider_error"), (TransientError, "rate_limited"), (CallError, "rejected")],
)
def test_always_failing_provider_is_disabled_quickly(failure, slots):
    async def build_reply(call):
        await asyncio.sleep(0.002)
        raise failure[0](failure[1], "")

    failed_reasons, seconds, session = simulate_run(build_reply, 5000, max_concurrency=slots)
    assert failed_reasons == [failure[1]] * 5000
    assert seconds < (20 if slots == 1 else 8)
    assert session.get_usage().calls < 20 + 7 * slots


def test_provider_is_disabled_after_mid_run_outage():
    async def build_reply(call):
        if get_loop_time() > 5:
            raise TransientError("connection", "")
        return await make_steady_model()(call)

    _, seconds, session = simulate_run(build_reply, 10_000)
    assert session.fatal_errors["m"].reason == "connection"
    assert seconds < 20


def test_timeouts_do_not_affect_other_calls():
    async def build_reply(call):
        return await make_steady_model(1e6 if call.messages[0].text.endswith("7") else 0.1)(call)

    failed_reasons, seconds, session = simulate_run(build_reply, 200, timeout_seconds=1)
    assert (failed_reasons, session.fatal_errors) == (["timeout"] * 20, {})
    assert seconds < 6


def test_retry_after_is_honoured_and_backoff_grows():
    times = []

    async def build_reply(call):
        times.append(get_loop_time())
        raise TransientError("provider_error", "", 7 if len(times) == 1 else None)

    simulate_run(build_reply, 1)
    retry_after_delay, *waits = [end - start for start, end in pairwise(times)]
    assert 7 <= retry_after_delay <= 7.7
    assert len(waits) == 4
    assert waits == sorted(waits)


@pytest.mark.parametrize("wait", [None, 1])
@pytest.mark.parametrize(
    "limit",
    [
        lambda: make_token_bucket(50, 5),
        lambda: make_token_bucket(50, 50),
        lambda: make_sliding_window(50),
        lambda: make_fixed_window(50),
    ],
)
def test_adapts_to_unconfigured_rate_limit(limit, wait):
    failed_reasons, seconds, session = simulate_run(
        make_rate_limited_model(limit(), 0.02, wait), 1000
    )
    assert not failed_reasons
    assert 1000 / seconds >= 0.8 * 50
    assert session.get_usage().calls < 1300


def test_adapts_to_unconfigured_concurrency_limit():
    ends = []

    def is_allowed(time):
        if allowed := len(ends) < 8 or ends[-8] <= time:
            ends.append(time + 0.2)
        return allowed

    failed_reasons, seconds, session = simulate_run(
        make_rate_limited_model(is_allowed, 0.2), 1000, max_concurrency=64
    )
    assert not failed_reasons
    assert 1000 / seconds >= 0.8 * 8 / 0.2
    assert session.get_usage().calls < 1500


def test_retries_through_per_minute_window():
    assert simulate_run(make_rate_limited_model(make_fixed_window(300, 60), 1), 1000)[0] == []


def test_rate_recovers_after_limit_is_removed():
    bucket = make_token_bucket(10, 10)
    _, seconds, _ = simulate_run(
        make_rate_limited_model(lambda time: time > 10 or bucket(time), 0.1), 3000
    )
    assert seconds < 10 + 10 + 3000 / 320


def test_random_429s_keep_half_of_throughput():
    rng = random.Random(0)
    failed_reasons, seconds, _ = simulate_run(
        make_rate_limited_model(lambda time: rng.random() > 0.3, 0.2), 4000
    )
    assert not failed_reasons
    assert seconds < 2 * 4000 * 0.2 / 32


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({"requests_per_minute": 600}, 30),
        ({"requests_per_minute": 600, "workers": 2}, 60),
        ({"tokens_per_minute": 60_000}, 60),
        ({"max_concurrency": 6, "workers": 2}, 10),
    ],
)
def test_throughput_matches_configured_limits(settings, seconds):
    assert simulate_run(make_steady_model(output_tokens=190), 300, **settings)[1] == pytest.approx(
        seconds, rel=0.03
    )


@pytest.mark.parametrize("settings", [{"max_concurrency": 8}, {"requests_per_minute": 4800}])
def test_large_request_does_not_starve_small_request(settings):
    async def run_calls(catalog):
        large = Session(catalog)
        large_calls = asyncio.gather(
            *(large.request_complete_reply("m", build_call()) for _ in range(1000))
        )
        await asyncio.sleep(1)
        await send_from_workers(Session(catalog), 40)
        seconds = get_loop_time() - 1
        await large_calls
        return seconds

    assert run_simulation(make_steady_model(), run_calls, **settings) < 1.3


def test_cancelled_calls_release_slots():
    async def run_calls(catalog):
        session, rng = Session(catalog), random.Random(0)
        tasks = [asyncio.create_task(get_reply_or_error(session, build_call())) for _ in range(200)]
        for task in rng.sample(tasks, 200):
            await asyncio.sleep(rng.choice([0, 0.05]))
            task.cancel()
        await asyncio.wait(tasks)
        return catalog.get_model("m").limits

    limits = run_simulation(build_flaky_responder(0.3), run_calls, max_concurrency=4)
    assert (limits.slots.available, limits.active_call_count) == (4, 0)


def test_slot_granted_during_cancellation_is_released():
    async def run_calls():
        slots = FairSemaphore(1)
        await slots.acquire("a")
        waiter = asyncio.create_task(slots.acquire("b"))
        await asyncio.sleep(0)
        slots.release("a")
        waiter.cancel()
        await asyncio.wait([waiter])
        return slots.available

    assert asyncio.run(run_calls()) == 1


@pytest.mark.parametrize("limit", [1, 37, 500])
def test_max_calls_counts_retries(limit):
    sent, respond = [], build_flaky_responder(0.3)
    _, _, session = simulate_run(
        lambda call: sent.append(1) or respond(call), 1000, {"max_calls": limit}
    )
    assert len(sent) == session.get_usage().calls == limit
    assert session.stop_cause.reason == "budget"


def test_exactly_sufficient_budget_completes_run():
    budget = {"max_calls": 100, "max_cost_usd": 0.124}  # the last call reserves more than it costs
    failed_reasons, _, session = simulate_run(
        make_steady_model(), 100, budget, price={"input": 100, "output": 100}
    )
    assert (failed_reasons, session.stop_cause) == ([], None)


@pytest.mark.parametrize("params", [{}, {"max_tokens": 500}])
def test_cost_and_token_limits_apply_under_concurrency(params):
    respond = make_steady_model(input_tokens=300, output_tokens=500)
    settings = {"params": params, "max_concurrency": 64, "price": {"input": 1000, "output": 2000}}
    usage = simulate_run(respond, 500, {"max_cost_usd": 20}, **settings)[2].get_usage()
    assert 20 - 1.3 < usage.cost_usd <= 20
    usage = simulate_run(respond, 500, {"max_tokens": 20_000}, **settings)[2].get_usage()
    assert 20_000 - 800 < usage.input_tokens + usage.output_tokens <= 20_000


def test_a_model_without_a_price_is_not_called_under_a_cost_limit():
    failed_reasons, _, session = simulate_run(make_steady_model(), 3, {"max_cost_usd": 1})
    assert (failed_reasons, session.get_usage().calls) == (["unpriced"] * 3, 0)


def test_stopping_wakes_calls_that_wait_to_retry():
    async def run_calls(catalog):
        session = Session(catalog)
        asyncio.get_running_loop().call_later(1, session.stop, Unmeasured("shutdown"))
        return (await get_reply_or_error(session, build_call())).reason, get_loop_time()

    assert run_simulation(
        make_rate_limited_model(lambda time: False, 0, retry_after_seconds=100), run_calls
    ) == ("shutdown", 1)
