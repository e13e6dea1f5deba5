"""Per-minute request and token limits for each model, across all replicas and workers."""

import asyncio
import time
from typing import override

from redis import Redis

from driftgauge.models.catalog import Catalog
from driftgauge.models.rate_limits import TIMER_TOLERANCE_SECONDS, RateLimiter
from driftgauge.shared import SharedState

# `RateLimiter.consume` on Redis's clock. It returns the number of seconds to wait.
RATE_LIMIT_SCRIPT = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local due = math.max(tonumber(redis.call('GET', KEYS[1])) or 0, now - ARGV[2])
redis.call('SET', KEYS[1], due + ARGV[1], 'EX', 60 + math.ceil(math.max(0, due + ARGV[1] - now)))
return tostring(due - now)
"""


class SharedRateLimiter(RateLimiter):
    """A limiter in Redis. While Redis is down, `local_per_minute` applies to this process."""

    def __init__(
        self, shared: SharedState, key: str, cluster_per_minute: float, local_per_minute: float
    ) -> None:
        super().__init__(local_per_minute)
        self._shared, self._key, self._cluster_per_minute = shared, key, cluster_per_minute

    @override
    async def consume_and_get_delay(self, amount: float) -> float:
        seconds = amount * 60 / self._cluster_per_minute

        def consume_in_redis(redis: Redis) -> float | None:
            script = redis.register_script(RATE_LIMIT_SCRIPT)
            return float(script([self._key], [seconds, TIMER_TOLERANCE_SECONDS]))

        wait_seconds = await asyncio.to_thread(
            self._shared.call_redis_with_fallback, consume_in_redis, lambda: None
        )
        if wait_seconds is None:
            return await super().consume_and_get_delay(amount)
        self.next_allowed_time = time.monotonic() + wait_seconds + seconds
        return wait_seconds


def install_shared_rate_limiters(catalog: Catalog, shared: SharedState) -> None:
    """Replace the rate limiters of every model in `catalog` with `SharedRateLimiter`s."""
    for model in catalog.list_configured_models():
        limits, key = model.limits, f"driftgauge:rate:{type(model).__name__}:{model.name}"
        if limits.requests and (cluster_per_minute := model.settings.requests_per_minute):
            local_per_minute = limits.requests.per_minute
            limits.requests = SharedRateLimiter(
                shared, f"{key}:requests", cluster_per_minute, local_per_minute
            )
        if limits.tokens and (cluster_per_minute := model.settings.tokens_per_minute):
            local_per_minute = limits.tokens.per_minute
            limits.tokens = SharedRateLimiter(
                shared, f"{key}:tokens", cluster_per_minute, local_per_minute
            )
