import threading
import time

import pytest
from click.testing import CliRunner
from flask import Flask, request
from werkzeug.serving import make_server

from driftgauge.evaluations.trivia import opentdb
from driftgauge.server.commands.fetch import fetch

REQUEST_INTERVAL_SECONDS = 0.05


class FakeOpenTrivia:
    """A loopback API with 130 questions, and the real one's codes, tokens and rate limit."""

    def __init__(self):
        self.requests, self.offsets_by_token, self.rate_limited_count, self.last_request_time = (
            [],
            {},
            0,
            0,
        )
        self.rejections_left = 0
        app = Flask(__name__)
        app.add_url_rule("/<endpoint>", view_func=self.handle_request)
        self.server = make_server("127.0.0.1", 0, app)
        self.url = f"http://127.0.0.1:{self.server.port}"

    def handle_request(self, endpoint):
        self.requests.append(endpoint)
        is_too_early, self.last_request_time = (
            time.monotonic() - self.last_request_time < REQUEST_INTERVAL_SECONDS,
            time.monotonic(),
        )
        self.rate_limited_count += is_too_early
        if is_too_early or self.rejections_left:
            self.rejections_left = max(0, self.rejections_left - 1)
            return {"response_code": 5, "result": []}, 429
        if endpoint == "api_token.php":
            return {"response_code": 0, "token": f"t{len(self.requests)}"}
        amount, token = int(request.args["amount"]), request.args.get("token")
        start = self.offsets_by_token.get(token, 0)
        if amount > 50 or start + amount > 130:
            return {"response_code": 2 if amount > 50 else 4, "results": []}
        if token:
            self.offsets_by_token[token] = start + amount
        return {
            "response_code": 0,
            "results": [build_question(n) for n in range(start, start + amount)],
        }


def build_question(n):
    return {
        "type": "boolean",
        "difficulty": "easy",
        "category": "Science &amp; Nature",
        "question": f"Is &quot;{n}&quot; written &amp;amp;?",
        "correct_answer": "True",
        "incorrect_answers": ["False"],
    }


@pytest.fixture
def site(monkeypatch, tmp_path):
    monkeypatch.setattr(opentdb, "REQUEST_INTERVAL_SECONDS", REQUEST_INTERVAL_SECONDS)
    site = FakeOpenTrivia()
    monkeypatch.setenv("DRIFTGAUGE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("DRIFTGAUGE_OPENTDB_URL", site.url)
    threading.Thread(target=site.server.serve_forever, args=[0.01], daemon=True).start()
    yield site
    site.server.shutdown()


@pytest.fixture
def trivia(site, serve, fake):
    app = serve(models={"m": fake("True")})
    return lambda **request: app.evaluate("trivia", model="m", source="opentdb", **request)


def test_paginates_with_token_within_rate_limit(site, trivia):
    site.rejections_left = 2
    report = trivia(amount=60, iterations=2)
    assert report["metrics"]["accuracy"]["units"] == 120
    assert site.rate_limited_count == 0 and site.requests.count("api.php") == 3
    assert 'Is "0" written &amp;?' in {item["question"] for item in report["items"]}
    assert list(report["breakdowns"]["category"]) == ["Science & Nature"]
    assert "CC BY-SA" in report["notes"][0]


def test_baseline_and_dry_run_do_not_call_api(site, trivia):
    baseline = trivia(amount=5)
    assert trivia(amount=5, baseline=baseline)["signature"] == baseline["signature"]
    assert trivia(amount=500, dry_run=True)["estimate"]["calls"] == 500
    assert site.requests == ["api.php"]


def test_too_few_questions_or_unavailable_api_is_an_error(site, trivia):
    assert "only 130" in trivia(amount=140, status=422)["detail"]
    site.rejections_left = 100
    assert "limiting" in trivia(amount=5, status=502)["detail"]


def test_a_snapshot_is_sampled_by_seed(site, trivia):
    assert CliRunner().invoke(fetch, ["opentdb"]).exit_code == 0
    assert len(opentdb.load_snapshot()) == 130
    site.requests.clear()
    samples = [trivia(amount=10, seed=seed)["prepared"] for seed in (1, 1, 2)]
    assert samples[0] == samples[1] != samples[2]
    assert site.requests == []
