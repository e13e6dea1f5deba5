"""Per-caller access control: the allowed models and the daily call quota."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from driftgauge import metrics
from driftgauge.errors import Forbidden, TooManyRequests, Unmeasured
from driftgauge.models.budget import Ledger, Reservation
from driftgauge.shared import SharedState

if TYPE_CHECKING:
    from redis import Redis

DAY_SECONDS = 24 * 3600


@dataclass(frozen=True, slots=True)
class AccessPolicy:
    """The models and the daily quota of one authenticated caller."""

    caller: str = ""
    models: Sequence[str] | None = None  # None allows all models
    max_calls_per_day: int | None = None

    def can_use_model(self, name: str) -> bool:
        """Return whether `name` is allowed. `openai/*` matches every name with that prefix."""
        provider, slash, _ = name.partition("/")
        return self.models is None or name in self.models or f"{provider}{slash}*" in self.models

    def require_model_access(self, name: str, field: str) -> None:
        """Raise Forbidden for the request field `field` if the model `name` is not allowed."""
        if not self.can_use_model(name):
            remedy = "Add it to that caller's `models`, or use another key."
            problem = f"The caller '{self.caller}' may not use '{name}'. {remedy}"
            raise Forbidden(f"{field}: {problem}", fields={field: problem})


class CallMeter:
    """Counts one caller's model calls, and enforces its quota per UTC day."""

    def __init__(self, access: AccessPolicy, shared: SharedState) -> None:
        self._caller, self._limit, self._shared = access.caller, access.max_calls_per_day, shared

    async def count_call_and_enforce_quota(self, ledger: Ledger, reservation: Reservation) -> None:
        """Count an admitted call. Over the quota, cancel `reservation` and raise Unmeasured."""
        try:
            if (
                self._limit is not None
                and await asyncio.to_thread(self._increment_daily_count, 1) > self._limit
            ):
                raise Unmeasured("budget", self._format_quota_error())
        except BaseException:
            ledger.cancel_reservation(reservation)
            raise
        metrics.get_series(metrics.CALLER_CALLS, self._caller).inc()

    def require_remaining_quota(self) -> None:
        """Raise TooManyRequests if today's quota is exhausted. Blocks; call it off the loop."""
        if self._limit is not None and self._increment_daily_count(0) >= self._limit:
            raise TooManyRequests(
                self._format_quota_error(), DAY_SECONDS - int(time.time()) % DAY_SECONDS
            )

    def _format_quota_error(self) -> str:
        return (
            f"The caller '{self._caller}' has made its {self._limit:,} calls for today (UTC). "
            "Wait, or raise its max_calls_per_day."
        )

    def _increment_daily_count(self, call_count: int) -> int:
        """Add `call_count`, and return today's total across all processes."""
        day = int(time.time()) // DAY_SECONDS
        # Count locally as well, so that a Redis outage does not reset the quota.
        with self._shared.edit_json_file_under_lock("quotas") as days:
            for past_day in days.keys() - {str(day)}:
                del days[past_day]
            today = days.setdefault(str(day), {})
            local_count = today[self._caller] = int(today.get(self._caller, 0)) + call_count

        def increment_in_redis(redis: Redis) -> int:
            key = f"driftgauge:quota:{day}:{self._caller}"
            pipeline = redis.pipeline()
            pipeline.incrby(key, call_count)
            pipeline.expire(key, DAY_SECONDS)
            return int(pipeline.execute()[0])

        return self._shared.call_redis_with_fallback(increment_in_redis, lambda: local_count)
