import json

import pytest

from tests.support.fake_openai import FakeOpenAI, FakeReply, get_prompt
from tests.support.judge_replays import extract_tagged_text
from tests.support.servers import App


class FakeDeployment:
    """A fake model, application and judge, whose replies are configured by input."""

    def __init__(self):
        self.replies, self.judge_replies = {}, {}

    def respond(self, body):
        if "prompt" in body:
            reply = self.replies.get(body["prompt"], "right")
            return reply if isinstance(reply, FakeReply) else FakeReply(raw={"answer": reply})
        if body["model"] == "fake":
            reply = self.replies
            return reply(body) if callable(reply) else reply.get(get_prompt(body), "right")
        if extract_tagged_text("claims", body):
            supported = extract_tagged_text("claims", body).endswith("right")
            return json.dumps({"verdicts": [{"verdict": "yes" if supported else "no"}]})
        output = extract_tagged_text("output", body)
        claims = [] if output == "I do not know." else [output]
        return self.judge_replies.get(
            extract_tagged_text("input", body), json.dumps({"claims": claims})
        )

    def run_evaluation(self, case_count, replies=(), status=200, kind="cases", **request):
        """Evaluate the cases q0, q1, and so on. `replies` overrides the reply "right" by index."""
        self.replies = replies if callable(replies) else {f"q{i}": replies[i] for i in replies}
        if kind == "cases":
            cases = [build_case(i) for i in range(case_count)]
            request = {"cases": cases, "scorers": [{"type": "exact"}], **request}
        return self.app.evaluate(kind, status, **{"model": "m", **request})

    def compare_reports(self, baseline, candidate, **policy):
        return self.app.post_expecting(
            "/v1/compare", {"baseline": baseline, "candidate": candidate, **policy}
        )


def build_case(i):
    return {"id": i, "input": f"q{i}", "reference": "right", "contexts": ["It is right."]}


@pytest.fixture(scope="module")
def shared_deployment():
    deployment = FakeDeployment()
    with FakeOpenAI(deployment.respond, record=False) as deployment.server:
        config, no_retries = deployment.server.build_config, {"max_retries": 0}
        models = {
            "m": config(**no_retries, price={"input": 1, "output": 1}),
            "short_timeout": config(**no_retries, timeout_seconds=2),
            "j": config(**no_retries, model="judge"),
            "app": {
                "provider": "http",
                "url": deployment.server.url,
                "output": "answer",
                **no_retries,
            },
        }
        with App({"models": models}) as deployment.app:
            yield deployment


@pytest.fixture
def deployment(shared_deployment):
    shared_deployment.judge_replies = {}
    return shared_deployment
