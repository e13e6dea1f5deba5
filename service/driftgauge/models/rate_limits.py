"""Per-model limits: concurrency, configured rates, and a rate that adapts to HTTP 429s."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Hashable

type StopCheck = Callable[[], None]  # raises if the waiting call should be abandoned

TIMER_TOLERANCE_SECONDS = 0.005  # compensates for timers that fire late


class FairSemaphore:
    """A semaphore that gives a released slot to the waiting owner with the fewest slots."""

    def __init__(self, size: int) -> None:
        self.available = self.size = size
        self._count_by_owner: dict[Hashable, int] = {}
        self._waiters_by_owner: dict[Hashable, deque[asyncio.Future[None]]] = {}

    async def acquire(self, owner: Hashable) -> None:
        if self.available:
            self._grant_slot(owner)
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiters_by_owner.setdefault(owner, deque()).append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release(owner)
            raise

    def release(self, owner: Hashable) -> None:
        self.available += 1
        if remaining := self._count_by_owner.pop(owner) - 1:
            self._count_by_owner[owner] = remaining
        while self.available and self._waiters_by_owner:
            next_owner = min(
                self._waiters_by_owner, key=lambda candidate: self._count_by_owner.get(candidate, 0)
            )
            queue = self._waiters_by_owner.pop(next_owner)
            future = queue.popleft()
            if queue:
                self._waiters_by_owner[next_owner] = queue  # reinserted last, for round-robin
            if not future.cancelled():
                self._grant_slot(next_owner)
                future.set_result(None)

    def _grant_slot(self, owner: Hashable) -> None:
        self.available -= 1
        self._count_by_owner[owner] = self._count_by_owner.get(owner, 0) + 1


class RateLimiter:
    """A per-minute limit, spread evenly, because providers enforce it over shorter windows."""

    def __init__(self, per_minute: float) -> None:
        self.per_minute = per_minute
        self.next_allowed_time = 0.0

    async def consume_and_get_delay(self, amount: float) -> float:
        """Consume `amount`, and return the seconds to wait before using it.

        A negative `amount` refunds an overestimate.
        """
        now = time.monotonic()
        start_time = max(self.next_allowed_time, now - TIMER_TOLERANCE_SECONDS)
        self.next_allowed_time = start_time + amount * 60 / self.per_minute
        return start_time - now


class AdaptiveRate:
    """Estimates a provider's rate limit from its HTTP 429 responses, about once a second.

    On throttling, `rate` (calls per second) drops to just below the accepted rate, and then grows,
    slowly at first. If 429s persist after two decreases, our load does not cause them: their ratio
    is tolerated as background, and the decreases are reverted.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.rate = self._rate_before_decreases = math.inf
        self.sent_count = self.throttled_count = 0
        self._window_start: float | None = None
        self._background_ratio = self._growth = self._last_accepted_rate = 0.0
        # The throttled ratio before each of the last consecutive decreases.
        self._recent_throttled_ratios: list[float] = []

    def record_request_and_adjust(self, now: float) -> None:
        """Count a request sent at time `now`, and adjust `rate` if the window has ended."""
        if self._window_start is None:
            self._window_start = now
        seconds = now - self._window_start
        if seconds >= 1 and (self.sent_count >= 20 or not self.throttled_count or seconds >= 5):
            if self.throttled_count < self.sent_count:  # an outage does not reveal the limit
                self._adjust_rate(self.sent_count / seconds, self.throttled_count / self.sent_count)
            self._window_start, self.sent_count, self.throttled_count = now, 0, 0
        self.sent_count += 1

    def _adjust_rate(self, offered_rate: float, throttled_ratio: float) -> None:
        background, previous_ratios = self._background_ratio, self._recent_throttled_ratios
        noise_margin = 2 * math.sqrt(background * (1 - background) / self.sent_count)
        if self.throttled_count < 2 or throttled_ratio <= background + noise_margin + 0.02:
            self._increase_rate(offered_rate, throttled_ratio)
        elif len(previous_ratios) >= 2 and max(previous_ratios[-2:]) / 2 < throttled_ratio < 0.45:
            # Two decreases did not halve the ratio, so the 429s are independent of our load.
            self._background_ratio = (throttled_ratio + previous_ratios[-1]) / 2
            self.rate, self._recent_throttled_ratios = self._rate_before_decreases, []
        else:
            self._decrease_rate(offered_rate, throttled_ratio)

    def _increase_rate(self, offered_rate: float, throttled_ratio: float) -> None:
        self._last_accepted_rate, self._recent_throttled_ratios = offered_rate, []
        self._background_ratio += (
            (throttled_ratio - self._background_ratio) / 4 if self._background_ratio else 0
        )
        self.rate = math.inf if self.rate > 4 * offered_rate else self.rate * (1 + self._growth)
        self._growth = min(1.0, 2 * self._growth)

    def _decrease_rate(self, offered_rate: float, throttled_ratio: float) -> None:
        accepted_rate = offered_rate * (1 - throttled_ratio) / (1 - self._background_ratio)
        if not self._recent_throttled_ratios:
            self._rate_before_decreases = self.rate
        self._recent_throttled_ratios = [*self._recent_throttled_ratios[-1:], throttled_ratio]
        # Calls in backoff are not sent, so `accepted_rate` can be far below the actual limit.
        is_first_estimate = self.rate == math.inf and throttled_ratio > 0.5
        min_rate = (
            min(offered_rate / 2, math.sqrt(offered_rate * accepted_rate))
            if is_first_estimate
            else offered_rate / 4
        )
        self._growth = 0.25 if is_first_estimate else 0.03
        self.rate = max(
            min_rate, 0.95 * accepted_rate, 0.95 * min(self._last_accepted_rate, self.rate)
        )
        self._last_accepted_rate = 0.0


class ModelLimits:
    """One model's limits, shared by all requests of a worker.

    Each call enters it as a context manager. The adaptive rate is reset when the last one exits.
    """

    def __init__(
        self, max_concurrency: int, requests: RateLimiter | None, tokens: RateLimiter | None
    ) -> None:
        self.slots = FairSemaphore(max_concurrency)
        self.requests = requests
        self.tokens = tokens
        self.adaptive = AdaptiveRate()
        self.active_call_count = 0
        self._adaptive_limiter = RateLimiter(math.inf)
        self._queue = FairSemaphore(1)

    def __enter__(self) -> None:
        self.active_call_count += 1

    def __exit__(self, *_: object) -> None:
        self.active_call_count -= 1
        if not self.active_call_count:
            self.adaptive.reset()

    async def wait_for_rate_limits(
        self, owner: Hashable, tokens: int, raise_if_stopped: StopCheck
    ) -> None:
        """Wait until every rate limit allows one more call.

        Args:
            owner: Identifies the request, so that requests are served fairly.
            tokens: The call's estimated input plus output tokens.
            raise_if_stopped: Polled while waiting. Its exception propagates.
        """
        if self.requests or self.tokens or self.adaptive.rate < math.inf:
            await self._queue.acquire(owner)
            try:
                self._adaptive_limiter.per_minute = self.adaptive.rate * 60
                costs = [(self._adaptive_limiter, 1), (self.requests, 1), (self.tokens, tokens)]
                for limiter, _ in costs:
                    while limiter and (delay := limiter.next_allowed_time - time.monotonic()) > 0:
                        await _sleep_one_poll_interval(delay, raise_if_stopped)
                raise_if_stopped()
                # With a limit shared through Redis, other processes may have consumed capacity.
                wait_seconds = max(
                    [
                        await limiter.consume_and_get_delay(amount)
                        for limiter, amount in costs
                        if limiter
                    ]
                )
                start_time = time.monotonic() + wait_seconds
                while (delay := start_time - time.monotonic()) > 0:
                    await _sleep_one_poll_interval(delay, raise_if_stopped)
            finally:
                self._queue.release(owner)
        self.adaptive.record_request_and_adjust(time.monotonic())


async def _sleep_one_poll_interval(max_seconds: float, raise_if_stopped: StopCheck) -> None:
    raise_if_stopped()
    await asyncio.sleep(min(max_seconds, 0.25))
