"""A local service that runs as a child process for the duration of one command."""

import json
import os
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from driftgauge_client.errors import DriftgaugeError, InvalidRequest, Unavailable
from driftgauge_client.plugins import COMMANDS_GROUP, list_plugin_names, load_plugin

STOP_TIMEOUT_SECONDS = 10


@contextmanager
def run_local_service(
    config: Path | None, on_message: Callable[[str], None]
) -> Iterator[tuple[str, str]]:
    """Start a service with `config`, yield its URL and API key, and then stop it.

    `on_message` receives its error logs and any output that is not JSON.

    Raises:
        InvalidRequest: The service is not installed, or `config` is invalid.
        Unavailable: The service failed to start for another reason.
    """
    if "serve" not in list_plugin_names(COMMANDS_GROUP):
        raise InvalidRequest("Only the client is installed here. Name a service with --url.")
    api_key = secrets.token_urlsafe()  # prevents other local users from calling models through it
    options = ["--config", str(config)] if config else []
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, "--port", "0", "--workers", "1", *options],
        env={**os.environ, "DRIFTGAUGE_API_KEYS": api_key},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # only the parent receives Ctrl-C
    ) as process:
        ready = Future[str | None]()
        relay = threading.Thread(
            target=_forward_errors_and_ready_url,
            args=(process.stdout, ready, on_message),
            daemon=True,
        )
        relay.start()
        try:
            if not (url := ready.result()):
                error_type: type[DriftgaugeError] = (
                    InvalidRequest if process.wait() == 2 else Unavailable
                )
                raise error_type("The service did not start.")
            yield url, api_key
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_TIMEOUT_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            relay.join()


def _forward_errors_and_ready_url(
    output: IO[str], ready_url: Future[str | None], on_message: Callable[[str], None]
) -> None:
    for line in filter(None, map(str.rstrip, output)):
        try:
            entry = json.loads(line)
        except json.JSONDecodeError:
            entry = None
        match entry:
            case {"event": "ready", "url": url} if not ready_url.done():
                ready_url.set_result(url)
            case {"level": "error" | "critical"} | None:
                on_message(line)
    if not ready_url.done():
        ready_url.set_result(None)


def _exit_with_parent() -> None:
    """Send SIGTERM to this process when stdin closes, as it does even if the parent is killed."""
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    load_plugin(COMMANDS_GROUP, "serve")(prog_name="driftgauge serve")
