"""The service for tests and benchmarks, in this process or as a subprocess."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families


def resolve_fake_models(config):
    """Return `config` with each fake server in `models` replaced by its configuration."""
    models = {
        name: model if isinstance(model, dict) else build_openai_config(model)
        for name, model in config.get("models", {}).items()
    }
    return {**config, "models": models}


def build_openai_config(fake, **settings):
    return {"provider": "openai", "model": "fake", "base_url": fake.url, **settings}


def require_program(name):
    """Return the path of the executable `name`, or skip the test if it is not installed."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` and return its first truthy result. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_seconds} s"
        time.sleep(0.02)
    return result


class ServiceCaller:
    """Request helpers. Subclasses supply `get` and `post`, as in `requests`."""

    def post_expecting(self, path, body, status=200, **options):
        """POST `body` as JSON, assert the reply's `status`, and return its JSON."""
        reply = self.post(path, json=body, **options)
        assert reply.status_code == status, reply.text[:2000]
        return json.loads(reply.text)

    def evaluate(self, kind, status=200, **body):
        return self.post_expecting(f"/v1/evaluations/{kind}", body, status)

    def sum_metric_samples(self, name, **labels):
        """Return the sum of the /metrics samples that have `name` and all of `labels`."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            sample.value
            for sample in samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


class App(ServiceCaller):
    """The service in this process. All tests in the process share its Prometheus metrics."""

    def __init__(self, config):
        from driftgauge.server.api.app import create_app
        from driftgauge.server.api.service import Service
        from driftgauge.server.config import parse_settings

        self.service = Service(parse_settings(config))
        self.client = create_app(self.service).test_client()
        self.get, self.post, self.delete = self.client.get, self.client.post, self.client.delete

    def __enter__(self):
        self.service.open()
        return self

    def __exit__(self, *_):
        self.service.close()


class Command:
    """A long-running `driftgauge` subprocess whose output goes to a log file."""

    def __init__(self, config, arguments, env=None):
        self.directory = Path(tempfile.mkdtemp(prefix="driftgauge-test-"))
        self.config = self.directory / "config.yaml"
        self.config.write_text(yaml.safe_dump(config))
        with (self.directory / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "driftgauge_client", *arguments, "--config", self.config],
                env={**os.environ, **(env or {})},
                stdout=log,
                stderr=log,
            )

    def read_logs(self):
        return (self.directory / "log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)
        shutil.rmtree(self.directory)


class Gunicorn(Command, ServiceCaller):
    """`driftgauge serve` on a free port."""

    def __init__(self, config, arguments=(), env=None):
        super().__init__(config, ["serve", "--port", "0", *arguments], env)
        self.url = wait_until(self._read_ready_url)

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=300, **options)

    def post(self, path, **options):
        return requests.post(self.url + path, timeout=300, **options)

    def delete(self, path, **options):
        return requests.delete(self.url + path, timeout=300, **options)

    def get_worker_pids(self):
        """Return the process ids of the gunicorn workers."""
        listed = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True)
        return [int(pid) for pid in listed.stdout.split()]

    def _read_ready_url(self):
        assert self.process.poll() is None, self.read_logs()
        lines = [line for line in self.read_logs().split("\n")[:-1] if '"event":"ready"' in line]
        return lines and json.loads(lines[0])["url"]
