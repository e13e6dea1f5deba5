import json
from contextlib import ExitStack

import pytest

from tests.reports.samples import build_sample_reports
from tests.support.browser import launch_chromium
from tests.support.fake_openai import FakeOpenAI
from tests.support.servers import App, resolve_fake_models


@pytest.fixture(scope="session")
def samples():
    """The running service and a report of every kind, by name."""
    with ExitStack() as stack:
        yield build_sample_reports(
            lambda **config: stack.enter_context(App(resolve_fake_models(config))),
            lambda respond: stack.enter_context(FakeOpenAI(respond)),
        )


@pytest.fixture(scope="session")
def render(samples):
    """`render(format, *names, **body)` renders the named samples, by default all."""
    app, reports = samples

    def render_document(format, *names, **body):
        body = {"reports": {name: reports[name] for name in names or reports}, **body}
        reply = app.post(
            f"/v1/reports/{format}", data=json.dumps(body), content_type="application/json"
        )
        assert reply.status_code == 200, reply.text
        return reply.text

    return render_document


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as launched:
        yield launched
