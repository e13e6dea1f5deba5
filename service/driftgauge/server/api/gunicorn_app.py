"""The gunicorn application, with graceful shutdown and configuration reloading."""

import logging
import socket
from collections.abc import Callable
from multiprocessing.sharedctypes import RawValue
from types import FrameType
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger
from gunicorn.workers.gthread import ThreadWorker
from prometheus_client.multiprocess import mark_process_dead

from driftgauge.errors import Problem, Unmeasured
from driftgauge.server.api.app import create_app
from driftgauge.server.api.service import QUEUE_DRAIN_SECONDS, SHUTDOWN_SECONDS, Service
from driftgauge.server.api.tuning import tune_interpreter
from driftgauge.server.config import Settings

log = logging.getLogger("driftgauge")

# Threads beyond the concurrency limits, for health checks and 503s. They start on demand.
EXTRA_THREAD_COUNT = 512
RELOAD_GRACE_SECONDS = 24 * 3600  # for a replaced worker to finish its requests


class DrainingWorker(ThreadWorker):  # type: ignore[misc]
    """A worker that drains its work on SIGTERM, for which gunicorn has no hook.

    gunicorn sends SIGTERM both at shutdown and to the workers that a reload replaces.
    """

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.app.drain_seconds = QUEUE_DRAIN_SECONDS
        if self.age <= self.app.last_replaced_age.value:
            self.cfg.set("graceful_timeout", RELOAD_GRACE_SECONDS)
        elif self.app.service:
            self.app.service.begin_shutdown()
        super().handle_exit(sig, frame)


class ReloadingArbiter(Arbiter):  # type: ignore[misc]
    """An arbiter that validates the configuration on SIGHUP before it replaces the workers.

    gunicorn's default reload exits on an invalid file, and interrupts running requests.
    """

    def handle_hup(self) -> None:
        try:
            self.app.settings = self.app.read_settings()
        except (Problem, Unmeasured) as error:
            log.error("reload_refused", extra={"fields": {"cause": str(error)}})
            return
        self.app.load_config()
        self.app.last_replaced_age.value = self.worker_age
        for _ in range(self.num_workers):
            self.spawn_worker()
        self.manage_workers()
        log.info("reloaded")

    def stop(self, graceful: bool = True) -> None:
        self.app.last_replaced_age.value = 0
        super().stop(graceful)


class JsonLogger(Logger):  # type: ignore[misc]
    """Propagates gunicorn's warnings to the root logger's JSON handler."""

    def setup(self, cfg: Any) -> None:
        self.error_log.setLevel(logging.WARNING)
        self.error_log.propagate = True


class GunicornServer(BaseApplication):  # type: ignore[misc]
    """Serves the Flask application with `worker_count` threaded workers.

    Args:
        settings: The initial settings.
        read_settings: Returns validated settings; called on each SIGHUP.
        listener: A listening socket, which the server takes over.
        worker_count: The number of worker processes.
        on_ready: Called in the first worker after it has initialized.
    """

    def __init__(
        self,
        settings: Settings,
        read_settings: Callable[[], Settings],
        listener: socket.socket,
        worker_count: int,
        on_ready: Callable[[], None],
    ) -> None:
        self.settings, self.read_settings = settings, read_settings
        self.service: Service | None = None
        self.drain_seconds = 0  # SIGINT and SIGQUIT do not wait for monitors' queues
        self.last_replaced_age = RawValue("q", 0)  # workers up to this age have old settings
        self.options = {
            "bind": f"fd://{listener.detach()}",
            "workers": worker_count,
            "worker_class": DrainingWorker,
            "worker_connections": 4096,
            "keepalive": 75,  # longer than load balancers keep an idle connection
            "timeout": 120,
            "graceful_timeout": SHUTDOWN_SECONDS,
            "control_socket_disable": True,
            "logger_class": JsonLogger,
            "post_worker_init": lambda worker: on_ready() if worker.age == 1 else None,
            "worker_exit": lambda arbiter, worker: self.close_service(),
            "child_exit": lambda arbiter, worker: mark_process_dead(worker.pid),  # type: ignore[no-untyped-call]
        }
        super().__init__()

    def load_config(self) -> None:
        limits = self.settings.limits
        self.cfg.set("threads", limits.max_requests + limits.max_runs + EXTRA_THREAD_COUNT)
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        tune_interpreter()
        service = Service(self.settings, self.cfg.workers)
        service.open()
        self.service = service
        return create_app(service)

    def close_service(self) -> None:
        if self.service:
            self.service.close(self.drain_seconds)

    def run(self) -> None:
        ReloadingArbiter(self).run()
