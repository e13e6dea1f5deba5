"""The `driftgauge worker` command."""

import logging
import os
import signal
import sys
import threading
from pathlib import Path

import click

from driftgauge.errors import Problem
from driftgauge.server.commands.options import CommandError, config_option, reraise_as_command_error


@click.command()
@config_option
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=4,
    show_default=True,
    help="Concurrent shards. Each model's max_concurrency limits concurrent calls.",
)
@click.option(
    "--grace",
    type=click.FloatRange(0),
    default=20,
    show_default=True,
    help="Seconds that shards get to finish after SIGTERM.",
)
def worker(config: Path | None, concurrency: int, grace: float) -> None:
    """Run jobs from the Redis at DRIFTGAUGE_REDIS_URL."""
    from driftgauge.logs import configure_logging
    from driftgauge.server.config import read_settings

    with reraise_as_command_error(config or "configuration"):
        settings = read_settings(config)
    if not settings.redis_url:
        raise CommandError("Set DRIFTGAUGE_REDIS_URL to the Redis that the service uses.")

    from driftgauge.jobs.worker import Worker

    stopping, reloading = threading.Event(), threading.Event()

    def handle_stop(*_: object) -> None:
        reloading.clear()
        stopping.set()

    def handle_reload(*_: object) -> None:
        try:
            read_settings(config)
        except Problem as error:
            logging.getLogger("driftgauge").error(
                "reload_refused", extra={"fields": {"cause": str(error)}}
            )
        else:
            if not stopping.is_set():
                reloading.set()
                stopping.set()

    for signal_number, handler in (
        (signal.SIGTERM, handle_stop),
        (signal.SIGINT, handle_stop),
        (signal.SIGHUP, handle_reload),
    ):
        signal.signal(signal_number, handler)
    configure_logging()
    recovery_seconds = settings.limits.job_recovery_seconds
    Worker(settings.redis_url, settings.build_catalog(), grace, recovery_seconds).run(
        concurrency, stopping
    )
    if reloading.is_set():
        os.execv(sys.executable, sys.orig_argv)
