"""The `driftgauge serve` command."""

import atexit
import logging
import os
import shutil
import socket
import tempfile
import threading
from pathlib import Path

import click

from driftgauge.errors import Problem
from driftgauge.server.commands.options import CommandError, config_option, reraise_as_command_error


@click.command()
@config_option
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option("--workers", type=click.IntRange(1, 64), default=1, show_default=True)
@click.option("--tour", is_flag=True, help="Run a demonstration on the built-in models.")
def serve(config: Path | None, host: str, port: int, workers: int, tour: bool) -> None:
    """Run the service."""
    _create_prometheus_multiproc_directory()

    from driftgauge.logs import configure_logging
    from driftgauge.server.api.auth import check_allow_lists, is_loopback
    from driftgauge.server.api.gunicorn_app import GunicornServer
    from driftgauge.server.api.service import Service
    from driftgauge.server.config import Settings, read_settings

    def load_checked_settings() -> Settings:
        settings = read_settings(config)
        Service(settings, workers)  # report configuration errors once, not in each worker
        check_allow_lists(settings.callers)
        if not (is_loopback(host) or settings.callers_by_key or settings.allow_no_auth):
            raise Problem(
                f"Anyone who reaches {host} could spend your credit. Set DRIFTGAUGE_API_KEYS or "
                "`callers` or, behind a proxy that checks callers, DRIFTGAUGE_ALLOW_NO_AUTH=true."
            )
        return settings

    with reraise_as_command_error(config or "configuration"):
        settings = load_checked_settings()
    listener, url = _open_listener(host, port)

    def on_ready() -> None:
        logging.getLogger("driftgauge").info("ready", extra={"fields": {"url": url}})
        if tour:
            from driftgauge.server.commands.tour import run_tour

            key = next(iter(settings.callers_by_key), None)
            threading.Thread(target=run_tour, args=(url, key), daemon=True).start()

    configure_logging()
    GunicornServer(settings, load_checked_settings, listener, workers, on_ready).run()


def _create_prometheus_multiproc_directory() -> None:
    """Set PROMETHEUS_MULTIPROC_DIR to an empty directory, before prometheus_client is imported."""
    directory, owner_pid = tempfile.mkdtemp(prefix="driftgauge-metrics-"), os.getpid()
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = directory

    @atexit.register
    def remove_directory() -> None:
        if os.getpid() == owner_pid:  # forked workers inherit this handler, and may exit earlier
            shutil.rmtree(directory, ignore_errors=True)


def _open_listener(host: str, port: int) -> tuple[socket.socket, str]:
    """Return a socket that listens on `host` and `port`, and the URL that reaches it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise CommandError(f"Cannot listen: {error.strerror}. Try another --port.") from None
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"[{address}]" if ":" in address else address
    return listener, f"http://{address}:{listener.getsockname()[1]}"
