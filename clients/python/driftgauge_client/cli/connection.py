"""Selection of the service that a command uses."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from driftgauge_client import terminal
from driftgauge_client.cli.service_process import run_local_service
from driftgauge_client.library.client import Client


@contextmanager
def open_client(url: str | None, config: Path | None = None) -> Iterator[Client]:
    """Yield a client for `url` or DRIFTGAUGE_URL.

    If neither is set, or if `config` is given, a local service runs for the duration of the block.
    """
    with ExitStack() as stack:
        url, api_key = None if config else url or os.environ.get("DRIFTGAUGE_URL"), None
        if not url:
            url, api_key = stack.enter_context(run_local_service(config, terminal.print_stderr))
        yield stack.enter_context(Client(url, api_key))
