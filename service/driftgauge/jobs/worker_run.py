"""A worker's run of a job. All workers compute the same plan, and read results from Redis."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import override

from driftgauge.core.item import Item
from driftgauge.core.report import ReportHeader, Stopped
from driftgauge.errors import Problem
from driftgauge.evaluations.base import Task
from driftgauge.evaluations.registry import EVALUATION_KINDS
from driftgauge.jobs.shared_session import SharedSession
from driftgauge.jobs.steps import Step
from driftgauge.jobs.store import JobRecord, JobResult, JobStore, RoundPlan, ShardResult
from driftgauge.jobs.worker_metrics import MetricsForwarder
from driftgauge.models.access import AccessPolicy
from driftgauge.models.catalog import Catalog
from driftgauge.runs.request import RunLimits, get_request_schema
from driftgauge.runs.runner import GRACE_SECONDS, Run
from driftgauge.serialization.records import to_json_value
from driftgauge.serialization.schema import Json, load_with_schema

# A shard's size is the total concurrency of its models, or this if it calls no model.
SHARD_SIZE_WITHOUT_MODELS = 256
SYNC_INTERVAL_SECONDS = 0.25
CANCELLED = Stopped("cancelled", "The job was cancelled.")


@dataclass(frozen=True, slots=True)
class JobSpec:
    """The data from which a worker reproduces the replica's plan. It is stored in Redis."""

    request: Json  # the raw request
    header: ReportHeader
    ceilings: RunLimits
    access: AccessPolicy


class WorkerRun(Run):
    """A `Run` that executes single steps of the job `id`."""

    session: SharedSession

    def __init__(
        self,
        id: str,
        job: JobRecord,
        spec: JobSpec,
        catalog: Catalog,
        store: JobStore,
        recovery_seconds: float,
    ) -> None:
        evaluation_type = EVALUATION_KINDS[spec.header.kind].evaluation_type
        request = load_with_schema(get_request_schema(evaluation_type)(), spec.request)
        budget = spec.ceilings.cap_budget(request.options.budget)
        exchange = partial(store.exchange_snapshots, id, job.life)
        session = SharedSession(catalog, budget, exchange, recovery_seconds)
        super().__init__(evaluation_type, request, catalog, spec.ceilings, session)
        self.start_time = time.monotonic() - (time.time() - job.began)
        self._id, self._store, self._submitted_header = id, store, spec.header
        self._round = -1
        self._tasks: Sequence[Task[Item]] = []
        self._items: dict[str, Item] = {}
        self._replay_lock = asyncio.Lock()

    async def execute_step(
        self, step: Step, forwarder: MetricsForwarder
    ) -> ShardResult | RoundPlan | JobResult:
        """Replay the job's stored results up to the round of `step`, and execute `step`.

        Returns:
            A `ShardResult` for a shard. For a planning step, a `RoundPlan`, or a `JobResult` if no
            task remains or the job is stopped.
        """
        async with self._replay_lock:
            await self.session.ledger.sync_spending()
            if not self.session.is_ready:
                await self._start_and_verify_plan()
            while self._round < step.round:
                is_planning_step = step.shard is None and self._round + 1 == step.round
                await asyncio.to_thread(
                    self._advance_round,
                    should_plan=not (is_planning_step and self.session.stop_cause),
                )
        if step.shard is not None:
            return await self._measure_shard(step.shard)
        if self._tasks and not self.session.stop_cause:
            progress = self.get_progress()
            return RoundPlan(self._shard_count, progress.done, progress.planned)
        self.session.merge_remote_report_metadata()
        return await asyncio.to_thread(self._build_job_result, forwarder)

    @override
    def record_prometheus_scores(self, items: Sequence[Item]) -> None:
        """Do nothing. A shard may run twice, so `_build_job_result` records the scores."""

    @property
    def _shard_size(self) -> int:
        return self.concurrency or SHARD_SIZE_WITHOUT_MODELS

    @property
    def _shard_count(self) -> int:
        return math.ceil(len(self._tasks) / self._shard_size)

    async def _start_and_verify_plan(self) -> None:
        await self.start(self._submitted_header)
        if to_json_value(self.header) != to_json_value(self._submitted_header):
            raise Problem(
                "The worker's plan differs from that of the replica that accepted the job. "
                "Both must have the same version, configuration and files."
            )
        self._waves = self.schedule.iter_waves(self.gate)
        self.session.is_ready = True

    def _advance_round(self, should_plan: bool) -> None:
        """Replace this round's local results with the stored ones, and go to the next round."""
        self.measured_ids -= self._items.keys()
        self._apply_shard_results(
            self._store.iter_shard_results(self._id, self._round, range(self._shard_count))
        )
        self._tasks = next(self._waves, []) if should_plan else []
        self._items = {item.id: item for task in self._tasks for item in task.items}
        self._round += 1

    def _apply_shard_results(self, results: Iterable[ShardResult]) -> None:
        for result in results:
            for saved_item in result.items:
                item = self._items[saved_item["id"]]
                item.copy_from(item.from_json(saved_item))
            self.measured_ids.update(result.measured)

    async def _measure_shard(self, shard: int) -> ShardResult:
        tasks = self._tasks[shard * self._shard_size : (shard + 1) * self._shard_size]
        partial_results = self._store.iter_shard_results(
            self._id, self._round, range(shard, shard + 1)
        )
        self._apply_shard_results(await asyncio.to_thread(list, partial_results))
        sync_task = asyncio.create_task(self._poll_spending_and_cancellation())
        try:
            await self.run_until_deadline(
                self.measure_tasks([task for task in tasks if not self._is_task_done(task)])
            )
        finally:
            sync_task.cancel()
        is_complete = bool(self.session.stop_cause) or all(map(self._is_task_done, tasks))
        await self.session.ledger.sync_spending()
        kept_tasks = (task for task in tasks if is_complete or self._is_task_done(task))
        items = [item for task in kept_tasks for item in self.schedule.get_pending_items(task)]
        measured_ids = [item.id for item in items if item.id in self.measured_ids]
        return ShardResult(to_json_value(items), measured_ids, is_complete)

    def _is_task_done(self, task: Task[Item]) -> bool:
        return all(item.id in self.measured_ids for item in self.schedule.get_pending_items(task))

    async def _poll_spending_and_cancellation(self) -> None:
        """Exchange snapshots on a timer, since none is exchanged while no call starts."""
        while True:
            await asyncio.sleep(SYNC_INTERVAL_SECONDS)
            await self.session.ledger.sync_spending()
            if self.session.stop_cause and self.session.stop_cause.reason == CANCELLED.reason:
                self.schedule_interrupt(GRACE_SECONDS)

    def _build_job_result(self, forwarder: MetricsForwarder) -> JobResult:
        measured_items = [item for item in self.schedule.items if item.id in self.measured_ids]
        report, progress = self.build_report(), self.get_progress()
        cancelled = report.stopped and report.stopped.reason == CANCELLED.reason
        return JobResult(
            "cancelled" if cancelled else "done",
            {"report": report},
            (progress.done, progress.planned),
            forwarder.collect_increments(
                lambda: Run.record_prometheus_scores(self, measured_items)
            ),
        )
