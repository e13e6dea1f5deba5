"""Fixtures that run the command line against one shared service."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from driftgauge_client import load_reports
from tests.support.fake_openai import FakeOpenAI, get_prompt
from tests.support.scripted_service import ScriptedService
from tests.support.servers import Gunicorn


@pytest.fixture
def scripted_service(stack):
    return lambda *steps: stack.enter_context(ScriptedService(*steps))


class CommandRunner:
    """Runs the `driftgauge` command in a temporary directory."""

    def __init__(self, directory, stack):
        self.directory, self.stack = directory, stack

    def write_suite(self, **evaluations):
        text = yaml.safe_dump({"evaluations": evaluations}, sort_keys=False)
        (self.directory / "suite.yaml").write_text(text)

    def write_files(self, contents):
        for name, content in contents.items():
            (self.directory / name).write_bytes(
                content if type(content) is bytes else content.encode()
            )

    def load_reports(self, name="out.json"):
        return load_reports(self.directory / name)

    def start(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "driftgauge_client", *arguments],
            cwd=self.directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def __call__(self, exit_code, *arguments):
        """Run the command, assert its `exit_code`, and return its stdout and stderr."""
        process = self.start(*arguments)
        output, _ = process.communicate(timeout=180)
        assert process.returncode == exit_code, output
        assert "Traceback" not in output
        return output


@pytest.fixture
def driftgauge(tmp_path, stack):
    return CommandRunner(tmp_path, stack)


@pytest.fixture(scope="session")
def shared_service():
    with FakeOpenAI() as model, FakeOpenAI("\x1b]0;owned\x07[red]\u202e\x9b") as unprintable_model:
        models = {
            "echo": model.build_config(max_concurrency=4, max_retries=0),
            "unprintable": unprintable_model.build_config(),
        }
        with Gunicorn({"models": models}) as service:
            yield SimpleNamespace(model=model, url=service.url, config=service.config)


@pytest.fixture
def model(shared_service):
    shared_service.model.respond, shared_service.model.calls = get_prompt, 0
    return shared_service.model


@pytest.fixture
def run_suite(driftgauge, shared_service, model):
    return lambda exit_code, *options: driftgauge(
        exit_code, "run", "suite.yaml", "--url", shared_service.url, *options
    )
