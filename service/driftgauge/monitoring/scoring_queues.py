"""Applying a monitor's scorers: inline, or through a queue for local models or the judge."""

import asyncio
import logging
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, override

from driftgauge.core.item import NOT_RUN
from driftgauge.core.message import Message
from driftgauge.errors import Unmeasured
from driftgauge.models.budget import Budget, Ledger, Reservation
from driftgauge.models.catalog import Catalog
from driftgauge.models.session import Session
from driftgauge.monitoring.observation import ScoringState
from driftgauge.monitoring.series import CALL_LIMIT_REACHED, SHED
from driftgauge.monitoring.settings import MonitorConfig
from driftgauge.providers.types import Call, Params, Vector, require_vector
from driftgauge.scorers.base import ScorerOptions, ScoringContext
from driftgauge.scorers.judge import gather_then_raise_first_error
from driftgauge.scorers.scorer_set import AnyScorer, ScorerSet, record_score, run_scorer
from driftgauge.serialization.schema import Json
from driftgauge.shared import SharedState

if TYPE_CHECKING:
    from limits.strategies import MovingWindowRateLimiter
    from redis import Redis


class HourlyCallLimit:
    """A monitor's `max_calls_per_hour`, enforced over a moving 60-minute window.

    With Redis, all replicas share the limit. Otherwise each worker gets an equal share of it.
    """

    def __init__(self, monitor: str, max_calls: int, workers: int, shared: SharedState) -> None:
        from limits import RateLimitItemPerHour, storage, strategies

        self._monitor = monitor
        self._shared_limit = RateLimitItemPerHour(max_calls, namespace="driftgauge")
        self._worker_limit = RateLimitItemPerHour(max_calls // workers)
        self._shared = shared
        self._local_limiter = strategies.MovingWindowRateLimiter(storage.MemoryStorage())

    def try_acquire(self) -> bool:
        """Count one call and return True, or return False if the limit is reached."""

        def acquire_locally() -> bool:
            return self._local_limiter.hit(self._worker_limit, self._monitor)

        def acquire_in_redis(redis: Redis) -> bool:
            if is_acquired := _get_redis_limiter(redis).hit(self._shared_limit, self._monitor):
                acquire_locally()  # so that a Redis outage does not reset the window
            return is_acquired

        return self._shared.call_redis_with_fallback(acquire_in_redis, acquire_locally)

    def get_remaining_calls(self) -> int:
        """Return the number of calls that the current window still allows."""
        return self._shared.call_redis_with_fallback(
            lambda redis: _get_redis_limiter(redis).get_window_stats(
                self._shared_limit, self._monitor
            ),
            lambda: self._local_limiter.get_window_stats(self._worker_limit, self._monitor),
        ).remaining


@cache
def _get_redis_limiter(redis: Redis) -> MovingWindowRateLimiter:
    from limits import storage, strategies

    pool = redis.connection_pool
    return strategies.MovingWindowRateLimiter(storage.RedisStorage("redis://", pool))


class HourlyLedger(Ledger):
    """A ledger that counts every call attempt, including retries, against `call_limit`."""

    def __init__(self, call_limit: HourlyCallLimit) -> None:
        super().__init__(Budget())
        self._call_limit = call_limit

    @override
    async def reserve_or_wait(self, hold: Reservation) -> bool:
        if not await asyncio.to_thread(self._call_limit.try_acquire):
            raise Unmeasured(CALL_LIMIT_REACHED, "The monitor's max_calls_per_hour is reached.")
        return await super().reserve_or_wait(hold)


log = logging.getLogger("driftgauge")

type RecordScores = Callable[
    [Sequence[ScoringState], Sequence[str]], None
]  # takes the scorings and the names of their finalized metrics

LOCAL_CONCURRENCY = 64
RESERVED_CALLS_PER_CASE = 20  # more than most cases need
MAX_QUEUED, MAX_QUEUED_CHARACTERS = 1_000, 16_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class MonitorContext(ScoringContext):
    """A scoring context whose embedding calls do not count against the judge's call limit."""

    embedding_session: Session

    @override
    async def embed_texts(self, *texts: str) -> list[Vector | Unmeasured]:
        return await ScoringContext(self.embedding_session, embedder=self.embedder).embed_texts(
            *texts
        )


def create_monitor_context(config: MonitorConfig, catalog: Catalog) -> MonitorContext:
    """Return a scoring context with new sessions for the judge and the embedder of `config`."""
    return MonitorContext(
        Session(catalog),
        config.judge or "",
        embedder=config.embedder,
        embedding_session=Session(catalog),
    )


async def apply_scorer_if_pending(scorer: AnyScorer, scoring: ScoringState) -> None:
    """Apply `scorer` and store the result in `scoring.item`, if that score is pending.

    The user saw the response even if it was truncated or refused, so every scorer receives it.
    """
    case, response = scoring.observation.case, scoring.observation.response
    states = scoring.item.unscored
    state = states.get(scorer.name) or states.get(next(iter(scorer.metrics)))
    if state != NOT_RUN:
        return
    if response and response.finish != "stop":
        accepts_finish = scorer.accepts_unfinished and response.finish != "refused"
        if not accepts_finish and scorer.type != "refusal":
            response = replace(response, finish="stop")
    record_score(scoring.item, scorer, case, await run_scorer(scorer, case, response))


async def apply_inline_scorers(
    scorers: Sequence[AnyScorer], scorings: Sequence[ScoringState]
) -> None:
    """Apply `scorers`, which call no model, to each of `scorings`."""
    for scored_count, scoring in enumerate(scorings, 1):
        for scorer in scorers:
            await apply_scorer_if_pending(scorer, scoring)
        if scored_count % 32 == 0:
            await asyncio.sleep(0)  # yield, so that CPU-bound checks do not block the event loop


class ScoringQueue:
    """Applies scorers that need a model, immediately or from a bounded queue.

    Entries are dequeued at random, both for scoring and for shedding, so the scores remain an
    unbiased sample under overload. All coroutines run on the service's event loop.

    Args:
        monitor: The monitor's name, for logs.
        scorers: The scorers to apply.
        config: The monitor's configuration.
        catalog: The available models.
        call_limit: The limit on judge calls, or None if `scorers` use no judge.
        record_scores: Called in a thread with each batch of finalized scorings.
    """

    def __init__(
        self,
        monitor: str,
        scorers: Sequence[AnyScorer],
        config: MonitorConfig,
        catalog: Catalog,
        call_limit: HourlyCallLimit | None,
        record_scores: RecordScores,
    ) -> None:
        self.metrics = [*{name: None for scorer in scorers for name in scorer.metrics}]
        self._options: list[ScorerOptions] = [scorer.options for scorer in scorers]
        self._monitor = monitor
        self._config = config
        self._catalog = catalog
        self._call_limit = call_limit
        self._record_scores = record_scores
        self._prepared_state: Json = {}
        self._prepare_lock = asyncio.Lock()
        self._queue: list[tuple[ScoringState, int]] = []  # with character counts
        self._queued_characters = 0
        self._consumer_task: asyncio.Task[None] | None = None
        self._running: dict[asyncio.Task[None], ScoringState] = {}
        self._is_closed = False
        self._recreate_context_and_scorers()
        self._has_local_judge = (
            bool(call_limit) and catalog.get_model(self._context.judge).abilities.local
        )
        embeds = any(scorer.uses_embedder for scorer in scorers)
        self._has_local_embedder = embeds and catalog.get_embedder(config.embedder).abilities.local
        self.has_local_models = (
            self._has_local_judge
            or self._has_local_embedder
            or any(s.uses_local_model for s in scorers)
        )

    def filter_pending(self, scorings: Sequence[ScoringState]) -> list[ScoringState]:
        """Return the `scorings` in which one of this queue's metrics is pending."""
        return [
            scoring
            for scoring in scorings
            if NOT_RUN in map(scoring.item.unscored.get, self.metrics)
        ]

    async def load_local_models(self) -> None:
        """Load the models that run in this process, or raise Unmeasured."""
        session = Session(self._catalog)
        if self._has_local_judge:
            call = Call([Message("user", "Hello")], Params(max_tokens=1))
            await session.request_reply(self._context.judge, call)
        if self._has_local_embedder:
            require_vector(*await session.embed_texts(self._config.embedder, ["Hello"]))
        for scorer in self._scorers.scorers:
            await scorer.load_model()

    async def score_and_record_batch(
        self, scorings: Sequence[ScoringState], concurrency: int | None = None
    ) -> None:
        """Score and record `scorings`. Scores still pending at the timeout become unscored.

        `concurrency` defaults to what the call limit allows; 0 means that the limit is reached.
        """
        unscored_reason = Unmeasured(
            "timeout", "The monitor's timeout_seconds passed.", by="instrument"
        )
        try:
            async with asyncio.timeout(self._config.timeout_seconds):
                if (
                    concurrency := await self._get_allowed_concurrency()
                    if concurrency is None
                    else concurrency
                ):
                    scorers, remaining = await self._prepare_scorers(), iter(scorings)
                    await gather_then_raise_first_error(
                        _score_sequentially(scorers, remaining)
                        for _ in range(min(concurrency, len(scorings)))
                    )
                else:
                    unscored_reason = Unmeasured(
                        CALL_LIMIT_REACHED, "The monitor's max_calls_per_hour is reached."
                    )
        except TimeoutError:
            pass
        except Unmeasured as failure:
            unscored_reason = failure
        await self._mark_pending_unscored_and_record(scorings, unscored_reason)

    async def enqueue_and_shed_overflow(self, scorings: Sequence[ScoringState]) -> None:
        """Queue `scorings`, and shed random entries while the queue exceeds its limits."""
        if self._is_closed:
            self._log_shed_at_shutdown(scorings)
            await self._mark_pending_unscored_and_record(scorings, Unmeasured(SHED))
            return
        sized = [(scoring, scoring.observation.character_count) for scoring in scorings]
        self._queue += sized
        self._queued_characters += sum(size for _, size in sized)
        shed = []
        while len(self._queue) > MAX_QUEUED or self._queued_characters > MAX_QUEUED_CHARACTERS:
            shed.append(self._pop_random())
        if self._consumer_task is None or self._consumer_task.done():
            self._consumer_task = asyncio.create_task(self._consume_queue())
        await self._mark_pending_unscored_and_record(shed, Unmeasured(SHED))

    async def close(self, timeout_seconds: float) -> None:
        """Score the queue for up to `timeout_seconds`, then count and log the rest as shed."""
        if self._consumer_task:
            await asyncio.wait([self._consumer_task], timeout=timeout_seconds)
        if self._is_closed:
            return
        self._is_closed = True
        unscored, self._queue = [scoring for scoring, _ in self._queue], []
        self._log_shed_at_shutdown([*unscored, *self.filter_pending([*self._running.values()])])
        if self._consumer_task:
            self._consumer_task.cancel()
            await asyncio.wait([self._consumer_task])
        await self._mark_pending_unscored_and_record(unscored, Unmeasured(SHED))

    def _log_shed_at_shutdown(self, scorings: Sequence[ScoringState]) -> None:
        if scorings:
            fields = {"monitor": self._monitor, "metrics": self.metrics, "count": len(scorings)}
            log.warning("scores_shed", extra={"fields": fields | {"reason": "shutdown"}})

    async def _consume_queue(self) -> None:
        running = self._running
        try:
            while self._queue or running:
                concurrency = await self._get_allowed_concurrency()
                while self._queue and len(running) < (concurrency or LOCAL_CONCURRENCY):
                    scoring = self._pop_random()
                    running[
                        asyncio.create_task(self.score_and_record_batch([scoring], concurrency))
                    ] = scoring
                # The timeout lets new entries start even if no running task completes.
                done, _ = await asyncio.wait(running, timeout=0.1, return_when="FIRST_COMPLETED")
                for task in done:
                    del running[task]
                    if error := task.exception():
                        log.error("internal_error", exc_info=error)
        finally:
            for task in running:
                task.cancel()
            interrupted = self.filter_pending([*running.values()])
            running.clear()
            await self._mark_pending_unscored_and_record(interrupted, Unmeasured(SHED))

    def _pop_random(self) -> ScoringState:
        index = random.randrange(len(self._queue))
        self._queue[index], self._queue[-1] = self._queue[-1], self._queue[index]
        scoring, size = self._queue.pop()
        self._queued_characters -= size
        return scoring

    async def _mark_pending_unscored_and_record(
        self, scorings: Sequence[ScoringState], failure: Unmeasured
    ) -> None:
        """Mark this queue's pending metrics as unscored with `failure`, and record `scorings`."""
        for scoring in scorings:
            if pending_metrics := [
                name for name in scoring.item.pending_metrics if name in self.metrics
            ]:
                scoring.item.mark_unscored(failure, pending_metrics)
        if scorings:
            await asyncio.to_thread(self._record_scores, scorings, self.metrics)

    async def _get_allowed_concurrency(self) -> int:
        """Return how many cases to score concurrently, or 0 if the call limit is reached.

        For a judge, the remaining calls must be enough to complete every case that starts.
        """
        if self._call_limit is None:
            return LOCAL_CONCURRENCY
        remaining_calls = await asyncio.to_thread(self._call_limit.get_remaining_calls)
        if remaining_calls <= min(RESERVED_CALLS_PER_CASE, self._config.max_calls_per_hour // 100):
            return 0
        max_concurrency = self._catalog.get_model(self._context.judge).max_concurrency
        return max(1, min(max_concurrency, remaining_calls // RESERVED_CALLS_PER_CASE))

    async def _prepare_scorers(self) -> Sequence[AnyScorer]:
        async with self._prepare_lock:
            # A session stops calling a provider after a fatal error, but a monitor must retry.
            if self._context.session.failures or self._context.embedding_session.failures:
                self._recreate_context_and_scorers()
            self._prepared_state = await self._scorers.prepare_run(self._prepared_state)
            return self._scorers.scorers

    def _recreate_context_and_scorers(self) -> None:
        self._context = create_monitor_context(self._config, self._catalog)
        if self._call_limit:
            self._context.session.ledger = HourlyLedger(self._call_limit)
        self._scorers = ScorerSet(self._options, self._context)


async def _score_sequentially(
    scorers: Sequence[AnyScorer], scorings: Iterator[ScoringState]
) -> None:
    for scoring in scorings:
        await gather_then_raise_first_error(
            apply_scorer_if_pending(scorer, scoring) for scorer in scorers
        )
