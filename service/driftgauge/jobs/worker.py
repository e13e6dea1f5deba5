"""The worker process. There is no coordinator, so a job survives the loss of any worker."""

import asyncio
import logging
import os
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from driftgauge.errors import Problem, Unmeasured
from driftgauge.jobs.connection import TIMEOUT_SECONDS, connect_with_unlimited_retries
from driftgauge.jobs.plan_cache import IDLE_SECONDS, PlanCache
from driftgauge.jobs.rate_limits import install_shared_rate_limiters
from driftgauge.jobs.shared_session import WorkerSnapshot, sum_usage
from driftgauge.jobs.steps import Step, StepQueue
from driftgauge.jobs.store import JobResult, JobStore, RoundPlan, ShardResult, StepClaim
from driftgauge.jobs.worker_metrics import MetricsForwarder
from driftgauge.jobs.worker_run import JobSpec, WorkerRun
from driftgauge.models.catalog import Catalog
from driftgauge.serialization.records import load_record
from driftgauge.shared import SharedState

log = logging.getLogger("driftgauge")

MAX_STEP_DELIVERIES = 5  # each redelivery means that a worker died on the step


class Worker:
    """Executes steps. Dramatiq's threads call Redis, and one event loop makes all model calls."""

    def __init__(
        self, url: str, catalog: Catalog, grace_seconds: float, recovery_seconds: float
    ) -> None:
        redis = connect_with_unlimited_retries(url)
        self._store, self._queue = JobStore(redis), StepQueue(redis, recovery_seconds)
        self._catalog, self._shared = catalog, SharedState(url)
        self._grace_seconds, self._recovery_seconds = grace_seconds, recovery_seconds
        self._loop = asyncio.new_event_loop()
        self._forwarder, self._plan_cache = MetricsForwarder(), PlanCache()
        self._grace_expired = asyncio.Event()
        install_shared_rate_limiters(catalog, self._shared)

    def run(self, concurrency: int, stop_event: threading.Event) -> None:
        """Execute up to `concurrency` steps at a time until `stop_event` is set.

        Running shards then have `grace_seconds` to finish, after which they are requeued.
        """
        threading.Thread(target=self._loop.run_forever, name="model-calls", daemon=True).start()
        self._run_coroutine(self._open_offline_clients())
        consumer = self._queue.create_consumer(self._claim_and_handle_step, concurrency)
        consumer.start()
        log.info("ready")
        while not stop_event.wait(IDLE_SECONDS / 10):
            self._plan_cache.evict_idle_plans()

        self._loop.call_soon_threadsafe(
            self._loop.call_later, self._grace_seconds, self._grace_expired.set
        )
        # If Redis is down, requeuing blocks. Exit anyway: Dramatiq redelivers the steps.
        exit_timer = threading.Timer(self._grace_seconds + 4 * TIMEOUT_SECONDS, os._exit, [1])
        exit_timer.start()
        consumer.stop()
        self._run_coroutine(self._catalog.close())
        exit_timer.cancel()

    def _run_coroutine[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _open_offline_clients(self) -> None:
        """Open the clients that need no download or authentication, before the first job."""
        for model in self._catalog.list_configured_models():
            if model.provider.opens_offline:
                with suppress(Unmeasured):  # the job that needs this model reports it
                    await model.ensure_open(raise_if_stopped=lambda: None)

    def _claim_and_handle_step(self, step: Step) -> None:
        try:
            if claim := self._store.claim_step(step):
                if claim.delivery_count > MAX_STEP_DELIVERIES:
                    raise Problem(
                        f"{MAX_STEP_DELIVERIES} workers died on one step. Check their memory limit."
                    )
                if step.shard is None:
                    self._start_round_or_end_job(step, claim)
                else:
                    self._measure_shard_and_enqueue_next(step, step.shard, claim)
        except Problem as problem:
            self._end_job(step, _build_failed_result(problem))
        except Exception:
            log.exception("internal_error", extra={"fields": {"request_id": step.job}})
            self._end_job(
                step,
                _build_failed_result(
                    Problem("Internal error in driftgauge. See the worker's log.")
                ),
            )

    def _start_round_or_end_job(self, step: Step, claim: StepClaim) -> None:
        if claim.delivery_count:
            result = self._execute_step(step, claim)
            if isinstance(result, JobResult):
                self._end_job(step, result)
                return
            assert isinstance(result, RoundPlan)
            self._queue.create_barrier(step, result.shard_count, claim.job.life)
            self._store.start_round(step, result)
        self._queue.enqueue_step(step.with_round_and_shard(step.round, 0))

    def _measure_shard_and_enqueue_next(self, step: Step, shard: int, claim: StepClaim) -> None:
        if shard + 1 < claim.job.shards:
            self._queue.enqueue_step(step.with_round_and_shard(step.round, shard + 1))
        is_stopped = claim.is_stopped
        if claim.delivery_count:
            result = self._execute_step(step, claim)
            assert isinstance(result, ShardResult)
            self._store.add_metric_counts(self._forwarder.collect_increments())
            is_stopped = self._store.save_shard_and_check_stopped(step, result)
            if not result.complete:
                self._queue.enqueue_step(step)
                return
        # A stopped round never fills its barrier. `claim_step` rejects a step that is too early.
        if self._queue.enter_barrier_and_check_last(step, claim.job.life) or is_stopped:
            self._queue.enqueue_step(step.with_round_and_shard(step.round + 1))

    def _execute_step(self, step: Step, claim: StepClaim) -> ShardResult | RoundPlan | JobResult:
        def load_run() -> WorkerRun:
            if not (saved := self._store.load_field(step.job, "work")):
                raise Problem("The job has ended.")
            work, catalog = load_record(JobSpec, saved), self._catalog
            if work.access.caller:
                catalog = catalog.restrict_to_caller(work.access, self._shared)
            return WorkerRun(
                step.job, claim.job, work, catalog, self._store, self._recovery_seconds
            )

        with self._plan_cache.acquire_run(step, load_run) as run:
            return self._run_coroutine(self._execute_interruptible_step(run, step))

    async def _execute_interruptible_step(
        self, run: WorkerRun, step: Step
    ) -> ShardResult | RoundPlan | JobResult:
        async def interrupt_after_grace() -> None:
            await self._grace_expired.wait()
            run.schedule_interrupt()

        interrupt_task = asyncio.create_task(interrupt_after_grace())
        try:
            return await run.execute_step(step, self._forwarder)
        finally:
            interrupt_task.cancel()

    def _end_job(self, step: Step, result: JobResult) -> None:
        usage = sum_usage(
            map(WorkerSnapshot.from_json, self._store.get_snapshots(step.job)),
            charge_open_calls=True,
        )
        if self._store.end_job(step, result, usage):
            log.info("job_ended", extra={"fields": {"job": step.job, "status": result.status}})


def _build_failed_result(problem: Problem) -> JobResult:
    error = {"status": problem.status, "detail": str(problem), "errors": problem.fields}
    return JobResult("failed", {"error": error})
