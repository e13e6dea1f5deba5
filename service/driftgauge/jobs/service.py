"""The job operations of a replica: submit, get and cancel."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from prometheus_client import Gauge
from prometheus_client.registry import Collector

from driftgauge.core.report import Usage
from driftgauge.errors import InvalidRequest, NotFound
from driftgauge.hashing import compute_hash
from driftgauge.jobs.connection import connect_without_retries, translate_redis_errors
from driftgauge.jobs.shared_session import WorkerSnapshot, sum_usage
from driftgauge.jobs.steps import Step, StepQueue
from driftgauge.jobs.store import UNFINISHED_STATUSES, JobRecord, JobResult, JobStatus, JobStore
from driftgauge.jobs.worker_metrics import CombinedCollector
from driftgauge.jobs.worker_run import CANCELLED, JobSpec
from driftgauge.runs.runner import GRACE_SECONDS, Progress, Run
from driftgauge.serialization.schema import Json
from driftgauge.shared import SharedState

RESEND_SECONDS = 60
WAITING_SHARDS = Gauge(
    "driftgauge_job_shards_waiting",
    "Shards of jobs that no worker has taken. Every replica gives the same number.",
    multiprocess_mode="mostrecent",
)


@dataclass(frozen=True, slots=True)
class JobState:
    """A job as the API returns it. `report` or `error` is set once it has ended."""

    id: str
    status: JobStatus
    progress: Progress
    report: Json | None = None
    error: Json | None = None


class JobService:
    """Job operations on Redis. Methods block, and raise Unavailable if Redis is unreachable.

    `owner` is the caller's API key. Redis stores only its hash.
    """

    def __init__(self, url: str, shared: SharedState, max_jobs: int, expiry_seconds: int) -> None:
        self._redis = connect_without_retries(url)
        self._store, self._queue = JobStore(self._redis), StepQueue(self._redis)
        self._shared, self._max_jobs, self._expiry_seconds = shared, max_jobs, expiry_seconds

    @translate_redis_errors()
    def submit(
        self, run: Run, start_run: Callable[[], None], api_key: str, idempotency_key: str
    ) -> JobState:
        """Create a job for `run`, or return the existing job with the same `idempotency_key`.

        `start_run` prepares and plans `run`. It is called only if the job is new.

        Raises:
            InvalidRequest: If `idempotency_key` was used for a different request.
            Unavailable: If `max_jobs` jobs are unfinished.
        """
        id = _hash_texts(api_key, idempotency_key)[:32]
        request_hash = compute_hash(run.evaluation.kind, run.request.body)
        if not self._store.get_record(id):
            start_run()
            progress = run.get_progress()
            elapsed_seconds = time.monotonic() - run.start_time
            job = JobRecord(
                owner=_hash_texts(api_key),
                asked=request_hash,
                began=time.time() - elapsed_seconds,
                life=self._expiry_seconds,
                done=progress.done,
                planned=progress.planned,
            )
            spec = JobSpec(run.request.body, run.header, run.limits, run.session.catalog.access)
            snapshot = asdict(WorkerSnapshot.from_session(run.session))
            self._store.create_job_if_absent(id, job, spec, snapshot, self._max_jobs)
        job = self._get_owned_record(id, api_key)
        if job.asked != request_hash:
            message = "The key was used for another request. Repeat that request, or use a new key."
            raise InvalidRequest("Idempotency-Key", message)
        if job.status == "queued":  # also on a retry: the first attempt may have failed here
            self._queue.enqueue_step(job.get_first_unstarted_step(id))
        return self._build_state(id, job)

    @translate_redis_errors()
    def poll_job(self, id: str, api_key: str) -> JobState:
        """Return the state of job `id`, or raise NotFound unless it belongs to `owner`."""
        job = self._get_owned_record(id, api_key)
        if (state := self._build_state(id, job)).status in UNFINISHED_STATUSES:
            # A dropped connection can lose a message, so resend it. Duplicates are ignored.
            if self._redis.set(
                f"driftgauge:resent:{id}", 1, nx=True, ex=min(job.life, RESEND_SECONDS)
            ):
                self._queue.enqueue_step(job.get_first_unstarted_step(id))
            return state
        return replace(state, **self._store.load_field(id, "outcome") or {})

    @translate_redis_errors()
    def cancel(self, id: str, api_key: str) -> JobState:
        """Stop job `id`, wait a few seconds for its partial report, and return its state."""
        job = self._get_owned_record(id, api_key)
        if job.status in UNFINISHED_STATUSES:
            self._store.request_stop(id, job.life, CANCELLED)
            self._store.end_job(
                Step(id, job.began), JobResult("cancelled"), self._sum_worker_usage(id), "queued"
            )
        deadline = time.monotonic() + GRACE_SECONDS + 3
        while (
            state := self.poll_job(id, api_key)
        ).status in UNFINISHED_STATUSES and time.monotonic() < deadline:
            time.sleep(0.1)
        return state

    def pop_and_merge_worker_metrics(self, replica_collector: Collector) -> Collector:
        """Return `replica_collector` plus the worker counts that this replica has popped from
        Redis.
        """
        worker_counts = self._shared.call_redis_with_fallback(
            lambda redis: JobStore(redis).pop_metrics_and_count_waiting_shards(), lambda: None
        )
        with self._shared.edit_json_file_under_lock("worker-metrics") as totals:
            if worker_counts:
                counts, waiting_shard_count = worker_counts
                totals.update({key: totals.get(key, 0) + n for key, n in counts.items()})
                WAITING_SHARDS.set(waiting_shard_count)
        return CombinedCollector(replica_collector, totals)

    def close(self) -> None:
        self._redis.close()

    def _get_owned_record(self, id: str, api_key: str) -> JobRecord:
        job = self._store.get_record(id)
        if not job or job.owner != _hash_texts(api_key):
            raise NotFound("No such job. It has expired, or belongs to another API key.")
        return job

    def _build_state(self, id: str, job: JobRecord) -> JobState:
        usage = job.usage or self._sum_worker_usage(id)
        # Read the record again: if the job has just ended, its snapshots were deleted.
        job = job if job.usage else self._store.get_record(id) or job
        return JobState(id, job.status, Progress(job.done, job.planned, job.usage or usage))

    def _sum_worker_usage(self, id: str) -> Usage:
        return sum_usage(
            map(WorkerSnapshot.from_json, self._store.get_snapshots(id)), charge_open_calls=False
        )


def _hash_texts(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()
