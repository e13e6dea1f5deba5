import os

# Before any import: these libraries would otherwise make external requests.
os.environ.update(NO_GCE_CHECK="true", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
# Under CPU contention, OpenBLAS threads spend most of their time synchronizing.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
for name in list(os.environ):
    is_service_setting = name.startswith("DRIFTGAUGE_") and not name.endswith(
        ("_TEST_DATA", "_CACHE_DIR")
    )
    if is_service_setting or name.startswith(("OPENAI_", "GOOGLE_", "AZURE_")):
        del os.environ[name]
os.environ["DRIFTGAUGE_LOCAL_MODEL"] = "HuggingFaceTB/SmolLM2-135M-Instruct"
os.environ["DRIFTGAUGE_OPENTDB_URL"] = "http://127.0.0.1:9"

from contextlib import ExitStack  # noqa: E402
from pathlib import Path  # noqa: E402

import pytest  # noqa: E402

from tests.support.fake_openai import FakeOpenAI  # noqa: E402
from tests.support.servers import App, Gunicorn, resolve_fake_models  # noqa: E402


@pytest.fixture
def stack():
    """An ExitStack that is closed after the test."""
    with ExitStack() as exit_stack:
        yield exit_stack


@pytest.fixture
def fake(stack):
    """`fake(respond)` starts a loopback OpenAI server. `respond` maps a body to a reply."""
    return lambda respond: stack.enter_context(FakeOpenAI(respond))


@pytest.fixture
def serve(stack):
    """`serve(**config)` starts the service in this process. A model may be a fake server."""
    return lambda **config: stack.enter_context(App(resolve_fake_models(config)))


@pytest.fixture
def gunicorn(stack):
    """gunicorn(*arguments, env={}, **config) runs `driftgauge serve` on a free port."""

    def start(*arguments, env=None, **config):
        return stack.enter_context(Gunicorn(resolve_fake_models(config), arguments, env))

    return start


@pytest.fixture
def data():
    """The directory of public data sets that are not part of this repository."""
    if not (directory := os.environ.get("DRIFTGAUGE_TEST_DATA")):
        pytest.skip("set DRIFTGAUGE_TEST_DATA to the directory of public test data")
    return Path(directory)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("A skipped test fails CI.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
