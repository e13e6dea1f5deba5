"""A model session that all workers of a job share: one budget, stop reason and usage total.

Each worker publishes a snapshot of its cumulative totals, so publishing is idempotent.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, override

import orjson

from driftgauge.core.report import Stopped, Usage
from driftgauge.errors import Unmeasured
from driftgauge.models.budget import Budget, Ledger, Reservation, Spending
from driftgauge.models.catalog import Catalog
from driftgauge.models.cost_reservations import UsageStats
from driftgauge.models.model import Model
from driftgauge.models.session import Session
from driftgauge.providers.types import Call, Reply
from driftgauge.serialization.schema import Json

# Takes a worker's id, snapshot and stop reason. Returns the job's stop reason and the snapshots of
# the other workers.
type ExchangeSnapshots = Callable[[str, bytes, Stopped | None], tuple[Stopped | None, list[Json]]]


@dataclass(frozen=True, slots=True)
class WorkerSnapshot:
    """One process's spending on a job, and its observations of the models, at the time `at`."""

    at: float
    spent: Spending
    priced: bool
    habits: Mapping[str, UsageStats]
    versions: Mapping[str, Sequence[str]]
    left_out: Mapping[str, Sequence[str]]
    failures: Mapping[str, Stopped]
    notes: Sequence[str]

    @classmethod
    def from_session(cls, session: Session) -> Self:
        """Return the current snapshot of `session`."""
        callers = [*session.callers.values()]
        return cls(
            time.time(),
            session.ledger.spent,
            session.is_priced,
            {_get_model_key(caller.model): caller.reservations.local_stats for caller in callers},
            {name: sorted(versions) for name, versions in session.versions.items()},
            {name: sorted(params) for name, params in session.left_out.items()},
            {
                caller.model.name: to_stopped(failure)
                for caller in callers
                if (failure := caller.fatal_error or caller.last_failure)
            },
            session.notes,
        )

    @classmethod
    def from_json(cls, saved: Json) -> Self:
        """Load `saved` without a schema, for speed: every model call loads every snapshot."""
        return replace(
            cls(**saved),
            spent=Spending(**saved["spent"]),
            habits={name: UsageStats(**fields) for name, fields in saved["habits"].items()},
            failures={name: Stopped(**fields) for name, fields in saved["failures"].items()},
        )


def to_stopped(failure: Unmeasured) -> Stopped:
    """Return the serializable form of `failure`."""
    return Stopped(failure.reason, failure.detail)


def sum_usage(snapshots: Iterable[WorkerSnapshot], *, charge_open_calls: bool) -> Usage:
    """Return the total usage of `snapshots`.

    With `final`, a call that is still open belongs to a dead worker, and counts at its reserved
    cost.
    """
    snapshots = [*snapshots]
    spent = sum((snapshot.spent for snapshot in snapshots), Spending())
    if charge_open_calls:
        spent = spent.charge_open_reservations()
    return spent.to_usage(all(snapshot.priced for snapshot in snapshots))


class SharedLedger(Ledger):
    """A ledger that includes the spending of a job's other workers.

    Each reservation is published before its call is made. If two workers compete for the remaining
    budget, the one whose write reaches Redis second sees the other's reservation and withdraws.
    """

    def __init__(self, budget: Budget, exchange: Callable[[], Awaitable[bool]]) -> None:
        super().__init__(budget)
        self.remote_spending = Spending()
        self._exchange = exchange  # returns False once no call may begin
        self._exchange_lock = asyncio.Lock()
        self._next_exchange: asyncio.Task[bool] | None = None

    @property
    @override
    def total(self) -> Spending:
        return self.spent + self.remote_spending

    async def sync_spending(self) -> bool:
        """Exchange snapshots with the other workers, and return whether calls may still begin.

        All callers that arrive during one exchange share the next one.
        """
        self._next_exchange = self._next_exchange or asyncio.create_task(self._run_exchange())
        return await asyncio.shield(self._next_exchange)

    @override
    async def reserve_or_wait(self, reservation: Reservation) -> bool:
        spent_before, is_admitted = replace(self.spent), False
        if await super().reserve_or_wait(reservation):
            try:
                is_admitted = await self.sync_spending() and not self._find_exceeded_limit(
                    spent_before + self.remote_spending, reservation
                )
            finally:
                if not is_admitted:
                    self.cancel_reservation(reservation)
        return is_admitted

    async def _run_exchange(self) -> bool:
        async with self._exchange_lock:
            self._next_exchange = None
            can_continue = await self._exchange()
        self._settled_event.set()
        return can_continue


class SharedSession(Session):
    """One worker's session. A worker with no snapshot for `recovery_seconds` is presumed dead."""

    ledger: SharedLedger

    def __init__(
        self, catalog: Catalog, budget: Budget, exchange: ExchangeSnapshots, recovery_seconds: float
    ) -> None:
        super().__init__(catalog, budget)
        self.ledger = SharedLedger(budget, self._exchange_snapshots)
        self.is_ready = False
        self._exchange, self._recovery_seconds = exchange, recovery_seconds
        self._worker_id = secrets.token_hex(8)
        self._remote_snapshots: list[WorkerSnapshot] = []

    @override
    async def request_reply(self, model_name: str, call: Call) -> Reply:
        if not self.is_ready:  # calls in `prepare` would give each worker a different test
            cause = self.stop_cause or self.failures.get(model_name)
            raise cause or Unmeasured("unprepared", f"{model_name} could not prepare the job.")
        return await super().request_reply(model_name, call)

    @property
    @override
    def failures(self) -> dict[str, Unmeasured]:
        remote_failures = (
            pair for snapshot in self._remote_snapshots for pair in snapshot.failures.items()
        )
        return {
            name: Unmeasured(failure.reason, failure.detail) for name, failure in remote_failures
        } | super().failures

    @override
    def get_usage(self) -> Usage:
        return sum_usage(
            [*self._remote_snapshots, WorkerSnapshot.from_session(self)], charge_open_calls=True
        )

    def merge_remote_report_metadata(self) -> None:
        """Add the other workers' notes, versions and omitted parameters, for the report."""
        for snapshot in self._remote_snapshots:
            for note in snapshot.notes:
                self.add_note(note)
            if snapshot.spent.held_cost:
                self.add_note("A worker died with calls open, so each counts in full")
            for name, versions in snapshot.versions.items():
                self.versions.setdefault(name, set()).update(versions)
            for name, params in snapshot.left_out.items():
                self.left_out.setdefault(name, set()).update(params)

    async def _exchange_snapshots(self) -> bool:
        snapshot = orjson.dumps(WorkerSnapshot.from_session(self))
        stopped = to_stopped(self.stop_cause) if self.stop_cause else None
        stopped, remote_snapshots = await asyncio.to_thread(
            self._exchange, self._worker_id, snapshot, stopped
        )
        if stopped:
            self.stop(Unmeasured(stopped.reason, stopped.detail))
        self._remote_snapshots = [*map(WorkerSnapshot.from_json, remote_snapshots)]
        liveness_cutoff = time.time() - self._recovery_seconds
        spendings = (
            remote.spent if remote.at > liveness_cutoff else remote.spent.charge_open_reservations()
            for remote in self._remote_snapshots
        )
        self.ledger.remote_spending = sum(spendings, Spending())
        for caller in self.callers.values():
            remote_stats = (
                snapshot.habits.get(_get_model_key(caller.model))
                for snapshot in self._remote_snapshots
            )
            caller.reservations.remote_stats = sum(filter(None, remote_stats), UsageStats())
        # Calls that were already admitted are within the budget, so they may still be made.
        return not stopped or stopped.reason == "budget"


def _get_model_key(model: Model) -> str:
    """Return a key that distinguishes a chat model from an embedder of the same name."""
    return f"{type(model).__name__}:{model.name}"
