"""Simulation of the call policy on a virtual clock: minutes of traffic take milliseconds."""

import asyncio
import random
import selectors
from collections import deque
from types import SimpleNamespace
from unittest.mock import patch

from driftgauge.models import caller, catalog, rate_limits
from driftgauge.providers.base import ChatProvider
from driftgauge.providers.errors import TransientError
from driftgauge.providers.types import Reply
from driftgauge.serialization.records import load_record
from tests.support.model_calls import build_call, get_reply_or_error


class _VirtualClock(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout or 0
        return super().select(None if timeout is None else 0)


def get_loop_time():
    return asyncio.get_running_loop().time()


def run_simulation(respond, work, seed=0, workers=1, **settings):
    """Return `await work(catalog)`, where model `m` is the async function `respond(call)`."""
    clock = _VirtualClock()

    def create_loop():
        loop = asyncio.SelectorEventLoop(clock)
        loop.time = lambda: clock.now
        return loop

    class Scripted(ChatProvider):
        complete = staticmethod(respond)

    configured = load_record(Scripted.Settings, {"provider": "scripted", **settings})

    async def run():
        models = catalog.Catalog({"m": configured}, {}, workers=workers)
        await models.get_model("m").ensure_open(lambda: None)
        return await work(models)

    time = SimpleNamespace(monotonic=lambda: clock.now)
    with (
        patch.dict(catalog.BUILTIN_CHAT_PROVIDERS, scripted=Scripted),
        patch.multiple(
            caller, time=time, random=random.Random(seed), FIRST_BACKOFF_SECONDS=_BACKOFF
        ),
        patch.object(rate_limits, "time", time),
        asyncio.Runner(loop_factory=create_loop) as runner,
    ):
        return runner.run(run())


_BACKOFF = caller.FIRST_BACKOFF_SECONDS  # read before any fixture shortens it


async def send_from_workers(session, call_count, **options):
    """Send `call_count` calls from `max_concurrency` workers, as the runner does."""
    pending, outcomes = iter(range(call_count)), []

    async def run_worker():
        for index in pending:
            outcomes.append(await get_reply_or_error(session, build_call(str(index), **options)))

    await asyncio.gather(
        *(run_worker() for _ in range(session.catalog.get_model("m").max_concurrency))
    )
    return outcomes


def make_steady_model(latency=0.1, **reply):
    async def respond(call):
        await asyncio.sleep(latency)
        return Reply("B", **{"input_tokens": 10, "output_tokens": 2, **reply})

    return respond


def make_rate_limited_model(allow, latency, retry_after_seconds=None):
    """Return a model that raises a rate limit error whenever `allow(now)` is false."""

    async def respond(call):
        if allow(get_loop_time()):
            return await make_steady_model(latency)(call)
        await asyncio.sleep(0.002)
        raise TransientError("rate_limited", "Slow down.", retry_after_seconds)

    return respond


def make_token_bucket(rate, burst):
    tokens, last = burst, 0.0

    def allow(time):
        nonlocal tokens, last
        tokens, last = min(burst, tokens + (time - last) * rate), time
        allowed = tokens >= 1
        tokens -= allowed
        return allowed

    return allow


def make_sliding_window(calls, seconds=1):
    times = deque(maxlen=calls)

    def allow(time):
        allowed = len(times) < calls or time - times[0] >= seconds
        if allowed:
            times.append(time)
        return allowed

    return allow


def make_fixed_window(calls, seconds=1):
    window = used = 0

    def allow(time):
        nonlocal window, used
        used = used + 1 if time // seconds == window else 1
        window = time // seconds
        return used <= calls

    return allow
