"""A worker's cache of job plans between steps. Planning a large job takes seconds."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from driftgauge.jobs.steps import Step
from driftgauge.jobs.worker_run import WorkerRun

MAX_IDLE_PLANS = 16
IDLE_SECONDS = 30


@dataclass
class CachedPlan:
    """This worker's run of one job, with the steps that it has started."""

    latest_step: Step
    run: WorkerRun | None = None
    load_lock: threading.Lock = field(default_factory=threading.Lock)
    started_steps: set[Step] = field(default_factory=set)
    active_steps: set[Step] = field(default_factory=set)
    used_at: float = 0

    def is_reusable_for_step(self, step: Step) -> bool:
        """Return whether the cached run is valid for `step`.

        It is not if the job was recreated, `step` is of a past round or was started before, or a
        step of another round is still active.
        """
        return (
            step.began == self.latest_step.began
            and step.round >= self.latest_step.round
            and step not in self.started_steps
            and all(active.round == step.round for active in self.active_steps)
        )


class PlanCache:
    """A thread-safe cache with one `WorkerRun` for each job."""

    def __init__(self) -> None:
        self._plans: dict[str, CachedPlan] = {}
        self._lock = threading.Lock()

    @contextmanager
    def acquire_run(self, step: Step, load_run: Callable[[], WorkerRun]) -> Iterator[WorkerRun]:
        """Yield the run for `step`, calling `load_run` if no valid one is cached."""
        with self._lock:
            plan = self._plans.get(step.job)
            if not (plan and plan.is_reusable_for_step(step)):
                plan = self._plans[step.job] = CachedPlan(step)
            plan.latest_step = step
            plan.started_steps.add(step)
            plan.active_steps.add(step)
        try:
            with plan.load_lock:
                plan.run = plan.run or load_run()
            yield plan.run
        finally:
            with self._lock:
                plan.active_steps.remove(step)
                plan.used_at = time.monotonic()
            self.evict_idle_plans()

    def evict_idle_plans(self) -> None:
        """Evict the idle plans that exceed `IDLE_SECONDS` or `MAX_IDLE_PLANS`."""
        with self._lock:
            idle = sorted(
                (plan.used_at, id) for id, plan in self._plans.items() if not plan.active_steps
            )
            for index, (used_at, id) in enumerate(reversed(idle)):
                if index >= MAX_IDLE_PLANS or used_at < time.monotonic() - IDLE_SECONDS:
                    del self._plans[id]
