"""The steps of a job, and their delivery through Dramatiq.

Dramatiq detects a dead worker by its heartbeat, so a shard may take any time. Celery on Redis has
only a fixed timeout, which either repeats slow shards or recovers late.

Each shard enqueues the next when it starts. A job thus has one queued message at a time, and
concurrent jobs are served in round-robin order.
"""

import logging
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import dramatiq
from dramatiq.brokers.redis import MAINTENANCE_SCALE, RedisBroker
from dramatiq.rate_limits import Barrier
from dramatiq.rate_limits.backends import RedisBackend
from redis import Redis

QUEUE, ACTOR = "steps", "step"
POLL_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Step:
    """One shard of a round. If `shard` is None, the step plans the round or ends the job."""

    job: str
    began: float  # the job's start time, which distinguishes it from an expired job with its id
    round: int = 0
    shard: int | None = None
    # A step may be sent twice. Only the first message to arrive, and its redeliveries, count.
    token: str = field(default_factory=lambda: secrets.token_hex(8), compare=False)

    @property
    def name(self) -> str:
        return f"{self.round}:{'plan' if self.shard is None else self.shard}"

    def with_round_and_shard(self, round: int, shard: int | None = None) -> Self:
        """Return the step of the same job for `round` and `shard`, with a new token."""
        return type(self)(self.job, self.began, round, shard)


class StepQueue:
    """The queue of steps. A worker with no heartbeat for `recovery_seconds` is presumed dead."""

    def __init__(self, redis: Redis, recovery_seconds: float | None = None) -> None:
        logging.getLogger("dramatiq").setLevel(logging.CRITICAL + 1)  # it would log the URL
        # Workers check for dead peers while polling, about ten times per `recovery_seconds`.
        maintenance_probability = (
            min(1, 10 * POLL_SECONDS / recovery_seconds) if recovery_seconds else 0
        )
        self._broker = RedisBroker(  # type: ignore[no-untyped-call]
            client=redis,
            namespace="driftgauge:dramatiq",
            middleware=[],
            heartbeat_timeout=round(1000 * (recovery_seconds or 0)),
            maintenance_chance=round(maintenance_probability * MAINTENANCE_SCALE),
        )
        self._barriers = RedisBackend(client=redis)

    def enqueue_step(self, step: Step) -> None:
        """Enqueue `step` for any worker."""
        self._broker.enqueue(dramatiq.Message(QUEUE, ACTOR, (), asdict(step), {}))

    def create_barrier(self, step: Step, shard_count: int, ttl_seconds: int) -> None:
        """Create the barrier for the `shard_count` shards of the round of `step`."""
        self._get_barrier(step, ttl_seconds).create(shard_count)

    def enter_barrier_and_check_last(self, step: Step, ttl_seconds: int) -> bool:
        """Count `step` as finished without blocking, and return whether it is its round's last."""
        return bool(self._get_barrier(step, ttl_seconds).wait(block=False))

    def create_consumer(
        self, handle_step: Callable[[Step], None], thread_count: int
    ) -> dramatiq.Worker:
        """Return an unstarted consumer that calls `handle_step` and then acknowledges each step."""

        @dramatiq.actor(broker=self._broker, queue_name=QUEUE, actor_name=ACTOR)
        def step(**fields: Any) -> None:
            handle_step(Step(**fields))

        worker = dramatiq.Worker(
            self._broker, worker_threads=thread_count, worker_timeout=round(1000 * POLL_SECONDS)
        )
        worker.queue_prefetch = thread_count  # a busy worker leaves steps to the others
        return worker

    def _get_barrier(self, step: Step, ttl_seconds: int) -> Any:
        key = f"driftgauge:round:{step.job}:{step.began}:{step.round}"
        return Barrier(self._barriers, key, ttl=1000 * ttl_seconds)  # type: ignore[no-untyped-call]
