import subprocess
import uuid

import pytest
import redis

from tests.support.servers import find_free_port, require_program, wait_until


@pytest.fixture
def name():
    """A unique monitor name, because applications in one process share their metrics."""
    return f"m{uuid.uuid4().hex[:8]}"


@pytest.fixture
def start(stack):
    """start(program, *arguments) keeps a program running until the test ends."""

    def start_program(name, *arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = stack.enter_context(
            subprocess.Popen([require_program(name), *arguments], **quiet)
        )
        stack.callback(process.kill)
        return process

    return start_program


@pytest.fixture
def redis_server(start, monkeypatch):
    """A Redis that the services of this test share."""
    port = find_free_port()
    process = start("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
    monkeypatch.setenv("DRIFTGAUGE_REDIS_URL", f"redis://127.0.0.1:{port}")

    def is_ready():
        try:
            return redis.Redis("127.0.0.1", port).ping()
        except redis.ConnectionError:
            return False

    wait_until(is_ready)
    return process
