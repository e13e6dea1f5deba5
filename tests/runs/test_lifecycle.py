"""Client disconnection, saturation and shutdown under gunicorn."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from tests.support.fake_openai import FakeReply
from tests.support.servers import wait_until
from tests.support.trivia_questions import build_sum_questions, reply_75_percent_correct

PATH = "/v1/evaluations/trivia"
REQUEST = {"model": "m", "questions": build_sum_questions(400)}
NDJSON = {"Accept": "application/x-ndjson"}


def answer_slowly(body):
    return FakeReply(reply_75_percent_correct(body), delay=0.1)


@pytest.mark.parametrize("headers", [{}, NDJSON])
def test_client_disconnect_stops_model_calls(gunicorn, fake, headers):
    model = fake(FakeReply("A", delay=600))
    server = gunicorn(models={"m": model.build_config(max_concurrency=2)})
    connection = HTTPConnection(server.url.removeprefix("http://"))
    connection.request(
        "POST", PATH, json.dumps(REQUEST), {"Content-Type": "application/json", **headers}
    )
    wait_until(lambda: model.active == 2)
    connection.close()
    wait_until(lambda: model.active == 0)
    time.sleep(0.3)
    assert model.calls == 2


def test_saturated_server_rejects_runs_but_answers_health_checks(gunicorn, fake):
    server = gunicorn(models={"m": fake(FakeReply("A", delay=600))}, limits={"max_runs": 1})
    with server.post(PATH, json=REQUEST, headers=NDJSON, stream=True) as running:
        lines = running.iter_lines()
        assert [json.loads(next(lines))["event"] for _ in range(3)] == ["start", *["progress"] * 2]
        refused = server.post(PATH, json=REQUEST)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert [server.get(p).status_code for p in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    wait_until(lambda: server.post(PATH, json={**REQUEST, "dry_run": True}).ok)


def test_sigterm_returns_partial_report_that_resumes_without_repeated_calls(gunicorn, serve, fake):
    model = fake(answer_slowly)
    server = gunicorn(models={"m": model.build_config(max_concurrency=4)})
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.evaluate, "trivia", **REQUEST)
        wait_until(lambda: model.calls > 8)
        server.process.terminate()
        partial = running.result()
    assert (partial["status"], partial["stopped"]["reason"]) == ("partial", "shutdown")
    assert server.process.wait(30) == 0

    model.respond = reply_75_percent_correct
    report = serve(models={"m": model}).evaluate("trivia", **REQUEST, resume=partial)
    assert (report["metrics"]["accuracy"]["value"], model.calls) == (0.75, 400)


def test_rejected_request_keeps_connection_open(gunicorn, fake):
    model = fake(FakeReply("A", delay=600))
    server = gunicorn(models={"m": model}, limits={"max_requests": 1})
    headers, large = {"Content-Type": "application/json"}, json.dumps({"texts": ["x" * 500_000]})
    busy, refused = (HTTPConnection(server.url.removeprefix("http://")) for _ in range(2))
    busy.request("POST", PATH, json.dumps(REQUEST), headers)
    wait_until(lambda: model.active)
    for _ in range(3):
        refused.request("POST", "/v1/perturb", large, headers)
        assert json.loads(refused.getresponse().read())["status"] == 503
    busy.close()
