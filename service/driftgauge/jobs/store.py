"""Job state in Redis. A step may execute twice, and only its first result is stored."""

import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, cast

import orjson
from redis import Redis
from redis.client import Pipeline

from driftgauge.core.report import Stopped, Usage
from driftgauge.errors import Unavailable
from driftgauge.jobs.steps import Step
from driftgauge.serialization.records import to_json
from driftgauge.serialization.schema import Json

JobStatus = Literal["queued", "running", "done", "failed", "cancelled"]
UNFINISHED_STATUSES = ("queued", "running")
RESULTS_PAGE_SIZE = 200
OPEN_JOBS_KEY, SUBMISSIONS_KEY, METRIC_COUNTS_KEY = (
    "driftgauge:jobs",
    "driftgauge:submissions",
    "driftgauge:counts",
)
STOPPED_FIELD = "stopped"  # in the hash of snapshots


class JobKeys(NamedTuple):
    """The Redis keys of one job. Each field's name is part of its key."""

    job: str  # a hash of `record` (JobRecord), `work` (JobSpec) and finally `outcome`
    claims: str  # the message token and the delivery count of each step
    results: str  # by shard
    shares: str  # each worker's snapshot, and the job's stop reason

    @classmethod
    def from_id(cls, id: str) -> JobKeys:
        return cls(*(f"driftgauge:{part}:{id}" for part in cls._fields))


@dataclass
class JobRecord:
    """A job's status and progress. The field names are stored in Redis."""

    owner: str  # a hash of the API key that submitted the job
    asked: str  # a hash of the request
    began: float
    life: int  # the time to live after the last update, in seconds
    done: int
    planned: int
    status: JobStatus = "queued"
    round: int = -1  # the latest planned round
    shards: int = 0  # the number of shards in that round
    begun: int = 0
    finished: int = 0
    usage: Usage | None = None  # set when the job ends

    def get_first_unstarted_step(self, id: str) -> Step:
        """Return the first step of job `id` that no worker has started."""
        if self.begun < self.shards:
            return Step(id, self.began, self.round, self.begun)
        return Step(id, self.began, self.round + 1)


@dataclass(frozen=True, slots=True)
class StepClaim:
    """A worker's permission to execute a step."""

    job: JobRecord
    delivery_count: int  # including this delivery; 0 if the step is already finished
    is_stopped: bool


@dataclass(frozen=True, slots=True)
class ShardResult:
    items: Sequence[Json]
    measured: Sequence[str]  # the ids of the finished items
    complete: bool  # if false, the shard is requeued for its remaining items


@dataclass(frozen=True, slots=True)
class RoundPlan:
    shard_count: int
    done_count: int
    planned_count: int


@dataclass(frozen=True, slots=True)
class JobResult:
    """The final status of a job, with its report or error."""

    status: JobStatus
    outcome: Mapping[str, object] = field(default_factory=dict)  # its `report` or `error`
    progress: tuple[int, int] | None = None  # items done, and planned
    metric_counts: Mapping[str, float] = field(default_factory=dict)  # for Prometheus


class JobStore:
    """Atomic operations on the jobs in `redis`. All methods block."""

    def __init__(self, redis: Redis) -> None:
        self.redis: Any = redis

    def create_job_if_absent(
        self, id: str, job: JobRecord, work: object, snapshot: object, max_open_jobs: int
    ) -> None:
        """Store job `id` unless it exists. Raises Unavailable at `max_open_jobs` unfinished
        jobs.
        """
        keys, packed = JobKeys.from_id(id), _compress_json(work)

        def insert_job(redis: Any) -> None:
            if redis.exists(keys.job):
                return
            if redis.zcount(OPEN_JOBS_KEY, time.time(), "+inf") >= max_open_jobs:
                raise Unavailable(f"{max_open_jobs:,} jobs are unfinished. Retry later.")
            redis.multi()
            redis.incr(SUBMISSIONS_KEY).delete(*keys).zremrangebyscore(
                OPEN_JOBS_KEY, 0, time.time()
            )
            redis.hset(keys.job, "work", packed).hset(keys.shares, "submission", to_json(snapshot))
            _save_record_and_renew_ttl(redis, id, job)

        self.redis.transaction(insert_job, SUBMISSIONS_KEY)

    def get_record(self, id: str) -> JobRecord | None:
        """Return the record of job `id`, or None if it does not exist."""
        return _parse_record(self.redis.hget(JobKeys.from_id(id).job, "record"))

    def load_field(self, id: str, name: Literal["work", "outcome"]) -> Any:
        """Return the JSON value in the field `name` of job `id`, or None if it is unset."""
        return _decompress_json(self.redis.hget(JobKeys.from_id(id).job, name))

    def get_snapshots(self, id: str) -> list[Json]:
        """Return every worker's snapshot for job `id`."""
        return list(
            _parse_stop_reason_and_snapshots(self.redis.hgetall(JobKeys.from_id(id).shares))[
                1
            ].values()
        )

    def exchange_snapshots(
        self, id: str, ttl_seconds: int, worker_id: str, snapshot: bytes, stopped: Stopped | None
    ) -> tuple[Stopped | None, list[Json]]:
        """Publish one worker's `snapshot`, and return the job's stop reason and the others'."""
        keys, pipeline = JobKeys.from_id(id), self.redis.pipeline()
        if stopped:
            pipeline.hsetnx(keys.shares, STOPPED_FIELD, to_json(stopped))
        pipeline.hset(keys.shares, worker_id, snapshot).expire(keys.shares, ttl_seconds)
        *_, hash_fields, is_running = (
            pipeline.hgetall(keys.shares).hexists(keys.job, "work").execute()
        )
        stopped, snapshots = _parse_stop_reason_and_snapshots(hash_fields)
        del snapshots[worker_id]
        if not is_running:
            stopped = Stopped("cancelled", "The job has ended.")
        return stopped, [*snapshots.values()]

    def iter_shard_results(self, id: str, round: int, shards: range) -> Iterator[ShardResult]:
        """Yield the stored results of `shards` in `round` of job `id`."""
        for start in range(0, len(shards), RESULTS_PAGE_SIZE):
            names = [f"{round}:{shard}" for shard in shards[start : start + RESULTS_PAGE_SIZE]]
            for packed in filter(None, self.redis.hmget(JobKeys.from_id(id).results, names)):
                yield ShardResult(**_decompress_json(packed))

    def claim_step(self, step: Step) -> StepClaim | None:
        """Claim `step`. Return None if it is a duplicate, or is not due in the job's current
        state.
        """
        keys = JobKeys.from_id(step.job)

        def update_claim(redis: Any, job: JobRecord) -> StepClaim | None:
            if step.shard is None:
                is_finished = step.round == job.round
                is_due = is_finished or (step.round == job.round + 1 and job.finished >= job.shards)
            else:
                is_finished = bool(redis.hexists(keys.claims, f"{step.name}:finished"))
                is_due = step.round == job.round
            token, deliveries = redis.hmget(keys.claims, [step.name, f"{step.name}:deliveries"])
            if not is_due or token not in (None, step.token.encode()):
                return None
            is_stopped, deliveries = (
                redis.hexists(keys.shares, STOPPED_FIELD),
                int(deliveries or 0) + 1,
            )
            if step.shard is not None and token is None:
                job.begun += 1
                if is_stopped:  # end the round with this shard, so that it enqueues no other
                    job.shards = step.shard + 1
            job.status = "running"
            redis.multi()
            redis.hset(keys.claims, step.name, step.token)
            redis.hset(keys.claims, f"{step.name}:deliveries", deliveries)
            return StepClaim(job, 0 if is_finished else deliveries, is_stopped)

        return self._update_unfinished_job(step.job, step.began, update_claim)

    def start_round(self, step: Step, plan: RoundPlan) -> None:
        """Store `plan` for the round of `step`, unless that round has already started."""

        def update_round(redis: Any, job: JobRecord) -> None:
            if job.round < step.round:
                job.round, job.shards, job.begun, job.finished = step.round, plan.shard_count, 0, 0
                job.done, job.planned = plan.done_count, plan.planned_count
                redis.multi()

        self._update_unfinished_job(step.job, step.began, update_round)

    def save_shard_and_check_stopped(self, step: Step, result: ShardResult) -> bool:
        """Store `result` unless the shard is finished, and return whether the job is stopped."""
        keys, packed = JobKeys.from_id(step.job), _compress_json(result)

        def store_result(redis: Any, job: JobRecord) -> bool:
            is_stopped = bool(redis.hexists(keys.shares, STOPPED_FIELD))
            if not redis.hexists(keys.claims, f"{step.name}:finished"):
                redis.multi()
                redis.hset(keys.results, step.name, packed)
                if result.complete:
                    redis.hset(keys.claims, f"{step.name}:finished", 1)
                    job.finished += 1
                    job.done += len(result.measured)
                else:  # a requeued shard must not count as a worker's crash
                    redis.hincrby(keys.claims, f"{step.name}:deliveries", -1)
            return is_stopped

        return bool(self._update_unfinished_job(step.job, step.began, store_result))

    def end_job(
        self, step: Step, result: JobResult, usage: Usage, required_status: JobStatus = "running"
    ) -> bool:
        """Store the job's `result` and `usage`, delete its working state, and return True.

        Return False if its status is not `required_status`, or it has advanced past `step`.
        """
        keys, packed = JobKeys.from_id(step.job), _compress_json(result.outcome)

        def store_outcome(redis: Any, job: JobRecord) -> bool:
            if job.status != required_status or job.round > step.round - (step.shard is None):
                return False
            job.status, job.usage = result.status, usage
            job.done, job.planned = result.progress or (job.done, job.planned)
            redis.multi()
            redis.hset(keys.job, "outcome", packed).hdel(keys.job, "work")
            redis.delete(keys.claims, keys.results, keys.shares)
            _increment_metric_counts(redis, result.metric_counts)
            return True

        return bool(self._update_unfinished_job(step.job, step.began, store_outcome))

    def request_stop(self, id: str, ttl_seconds: int, stopped: Stopped) -> None:
        """Set the stop reason of job `id` to `stopped`, unless it has one."""
        snapshots_key = JobKeys.from_id(id).shares
        self.redis.pipeline().hsetnx(snapshots_key, STOPPED_FIELD, to_json(stopped)).expire(
            snapshots_key, ttl_seconds
        ).execute()

    def add_metric_counts(self, counts: Mapping[str, float]) -> None:
        """Add a worker's Prometheus `counts` to the totals that await a replica."""
        pipeline = self.redis.pipeline()
        _increment_metric_counts(pipeline, counts)
        pipeline.execute()

    def pop_metrics_and_count_waiting_shards(self) -> tuple[dict[str, float], int]:
        """Remove and return the workers' Prometheus counts, with the number of waiting shards."""
        pipeline = self.redis.pipeline().hgetall(METRIC_COUNTS_KEY).delete(METRIC_COUNTS_KEY)
        for id in self.redis.zrangebyscore(OPEN_JOBS_KEY, time.time(), "+inf"):
            pipeline.hget(JobKeys.from_id(id.decode()).job, "record")
        counts, _, *records = pipeline.execute()
        jobs = filter(None, map(_parse_record, records))
        waiting_shard_count = sum(
            max(0, job.shards - job.begun) + (job.status == "queued") for job in jobs
        )
        return {
            name.decode(): float(amount) for name, amount in counts.items()
        }, waiting_shard_count

    def _update_unfinished_job[T](
        self, id: str, began: float, update: Callable[[Any, JobRecord], T]
    ) -> T | None:
        """Call `update` on an unfinished job in a transaction. It must call `multi` to save."""

        def run_transaction(redis: Pipeline) -> T | None:
            job = _parse_record(redis.hget(JobKeys.from_id(id).job, "record"))
            if not job or job.began != began or job.status not in UNFINISHED_STATUSES:
                return None
            result = update(redis, job)
            if redis.explicit_transaction:
                _save_record_and_renew_ttl(redis, id, job)
            return result

        return cast(
            T | None,
            self.redis.transaction(
                run_transaction, JobKeys.from_id(id).job, value_from_callable=True
            ),
        )


def _save_record_and_renew_ttl(redis: Any, id: str, job: JobRecord) -> None:
    redis.hset(JobKeys.from_id(id).job, "record", orjson.dumps(job))
    for key in JobKeys.from_id(id):
        redis.expire(key, job.life)
    if job.status in UNFINISHED_STATUSES:
        redis.zadd(OPEN_JOBS_KEY, {id: time.time() + job.life})
    else:
        redis.zrem(OPEN_JOBS_KEY, id)


def _increment_metric_counts(redis: Any, counts: Mapping[str, float]) -> None:
    for name, amount in counts.items():
        redis.hincrbyfloat(METRIC_COUNTS_KEY, name, amount)


def _parse_record(text: Any) -> JobRecord | None:
    if not text:
        return None
    saved = orjson.loads(text)
    usage = saved.pop("usage", None)
    return JobRecord(**saved, usage=usage and Usage(**usage))


def _parse_stop_reason_and_snapshots(
    hash_fields: Mapping[bytes, bytes],
) -> tuple[Stopped | None, dict[str, Json]]:
    snapshots = {name.decode(): orjson.loads(text) for name, text in hash_fields.items()}
    stopped = snapshots.pop(STOPPED_FIELD, None)
    return stopped and Stopped(**stopped), snapshots


def _compress_json(value: object) -> bytes:
    return zlib.compress(to_json(value), level=1)


def _decompress_json(packed: bytes | None) -> Any:
    return packed and orjson.loads(zlib.decompress(packed))
