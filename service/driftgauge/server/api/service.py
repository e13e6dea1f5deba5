"""The state of one worker process: models, monitors, limits and the event loop."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flask import has_request_context, request

from driftgauge.core.report import Report
from driftgauge.errors import Unmeasured
from driftgauge.models.catalog import Catalog
from driftgauge.models.session import Session
from driftgauge.monitoring.monitors import MonitorRegistry
from driftgauge.monitoring.probes import ProbeRunner
from driftgauge.runs.runner import GRACE_SECONDS, Run
from driftgauge.server.api.capacity import CapacityLease, ConcurrencyLimit
from driftgauge.server.api.connection import (
    DISCONNECT_POLL_SECONDS,
    BodyReader,
    ClientDisconnectedError,
    raise_if_disconnected,
)
from driftgauge.server.api.tuning import CpuGate
from driftgauge.server.config import Settings
from driftgauge.shared import SharedState

if TYPE_CHECKING:
    from driftgauge.jobs.service import JobService
    from driftgauge.monitoring.otlp.receiver import OtlpReceiver

SHUTDOWN_SECONDS = 30  # from SIGTERM until gunicorn kills a worker
QUEUE_DRAIN_SECONDS = SHUTDOWN_SECONDS - 5


class Service:
    """The dependencies that every route receives.

    Call `open()` in the process that serves requests, because threads do not survive a fork. The
    constructor raises InvalidRequest for an invalid monitor or probe.
    """

    def __init__(self, settings: Settings, workers: int = 1) -> None:
        self.settings = settings
        self.shared = SharedState(settings.redis_url)
        catalog = settings.build_catalog(workers)
        self._catalogs_by_caller = {"": catalog} | {
            name: catalog.restrict_to_caller(caller.build_access_policy(name), self.shared)
            for name, caller in settings.callers.items()
        }
        self.monitors = MonitorRegistry(settings.monitors, catalog, workers, self.shared)
        self.probes = ProbeRunner(settings.probes, catalog, settings.run_limits, self.shared)
        self.request_limit = ConcurrencyLimit(settings.limits.max_requests, "requests")
        self.waiting_caller_limit = ConcurrencyLimit(
            settings.limits.max_requests * 3 // 4, "waiting callers"
        )
        self.evaluation_limit = ConcurrencyLimit(settings.limits.max_runs, "evaluations")
        self.jobs: JobService | None = None
        self.body_reader = BodyReader(settings.limits.max_body_seconds)
        self.cpu_gate = CpuGate()
        self.is_draining = False
        self._active_runs: set[Run] = set()
        self._shed_task: Future[None] | None = None

    def open(self) -> None:
        """Connect the job service, start the event loop thread and begin loading models."""
        if url := self.settings.redis_url:
            from driftgauge.jobs.rate_limits import install_shared_rate_limiters
            from driftgauge.jobs.service import JobService

            limits = self.settings.limits
            self.jobs = JobService(url, self.shared, limits.max_jobs, limits.job_expiry_seconds)
            install_shared_rate_limiters(self.catalog, self.shared)
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, name="model-calls", daemon=True).start()
        self._deadline_task = self.submit_coroutine(self.body_reader.enforce_deadlines())
        self._load_task = self.submit_coroutine(self.monitors.load_local_models_until_ready())

    def close(self, drain_seconds: float = 0) -> None:
        """Let monitors score their queues for up to `drain_seconds`, then release resources."""
        self.run_coroutine_while_connected(self.monitors.close(drain_seconds))
        for task in (self._deadline_task, self._load_task, self._shed_task):
            if task:
                task.cancel()
        self.run_coroutine_while_connected(self.catalog.close())
        if self.jobs:
            self.jobs.close()
        self.loop.call_soon_threadsafe(self.loop.stop)

    @property
    def caller_name(self) -> str:
        """The name of the configured caller that made this request, or ""."""
        return str(request.environ.get("request.caller", "")) if has_request_context() else ""

    @property
    def catalog(self) -> Catalog:
        """The models that the caller of this request may use."""
        return self._catalogs_by_caller[self.caller_name]

    @property
    def request_lease(self) -> CapacityLease:
        """The current request's lease on `request_limit`."""
        lease: CapacityLease = request.environ["request.lease"]
        return lease

    @cached_property
    def otlp_receiver(self) -> OtlpReceiver:
        """The receiver of OTLP exports, created on first use because protobuf imports slowly."""
        from driftgauge.monitoring.otlp.receiver import OtlpReceiver

        return OtlpReceiver(self.monitors.get_service_monitor_or_default)

    def read_body_and_acquire_cpu_gate(self, max_bytes: int | None = None) -> bytearray:
        """Return the current request's body, and acquire the CPU gate.

        `max_bytes` defaults to `max_body_bytes`. See `BodyReader.read_body` for the exceptions.
        """
        body = self.body_reader.read_body(
            request, max_bytes or self.settings.limits.max_body_bytes, self.request_lease
        )
        self.cpu_gate.acquire()
        return body

    def create_session(self) -> Session:
        """Return a model session with the caller's models and the configured run limits."""
        return Session(self.catalog, self.settings.run_limits.cap_budget())

    def submit_coroutine[T](self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Release the CPU gate, schedule `coroutine` on the event loop and return its future."""
        self.cpu_gate.release()  # this thread is about to block on the future
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def run_coroutine_while_connected[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run `coroutine` on the event loop, and block the request thread for its result.

        Raises:
            ClientDisconnectedError: The client disconnected, so `coroutine` was cancelled.
        """
        future = self.submit_coroutine(coroutine)
        try:
            while not wait([future], DISCONNECT_POLL_SECONDS).done:
                raise_if_disconnected()
        except ClientDisconnectedError:
            future.cancel()
            raise
        return future.result()

    async def finish_run(self, run: Run) -> Report:
        """Finish `run` and return its report, which is partial if the server shuts down."""
        self._active_runs.add(run)
        if self.is_draining:
            self._stop_runs()
        try:
            return await run.finish()
        finally:
            self._active_runs.remove(run)

    def begin_shutdown(self) -> None:
        """Reject new evaluations, and stop running ones with a partial report."""
        self.is_draining = True
        self.loop.call_soon_threadsafe(self._stop_runs)
        self._shed_task = self._shed_task or self.submit_coroutine(
            self._close_monitors_after_drain_timeout()
        )

    async def _close_monitors_after_drain_timeout(self) -> None:
        """Shed the monitors' queues after QUEUE_DRAIN_SECONDS.

        A slow request can delay `close` until the worker is killed, so this needs its own timer.
        """
        await asyncio.sleep(QUEUE_DRAIN_SECONDS)
        await self.monitors.close()

    def _stop_runs(self) -> None:
        reason = Unmeasured("shutdown", "The server shut down. Send this report as `resume`.")
        for run in self._active_runs:
            run.stop(reason, GRACE_SECONDS)
