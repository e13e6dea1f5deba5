"""Stalled uploads, capacity limits and client disconnects, under gunicorn."""

import json
import socket
import time
from http.client import HTTPConnection, HTTPResponse

import pytest

from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.servers import Gunicorn, wait_until

JSON = {"Content-Type": "application/json"}
PERTURB = "/v1/perturb"
MIB = 2**20


@pytest.fixture(scope="module")
def server():
    with (
        FakeOpenAI(embedding=lambda body: FakeReply(delay=600)) as embedder,
        Gunicorn(
            {
                "embedders": {"slow": embedder.build_config(max_concurrency=2)},
                "limits": {"max_body_seconds": 2},
            }
        ) as running,
    ):
        running.embedder = embedder
        yield running


def begin_upload(server, header):
    host, port = server.url.removeprefix("http://").split(":")
    connection = socket.create_connection((host, int(port)), timeout=30)
    head = f"POST {PERTURB} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}{header}\r\n\r\n".encode())
    return connection


def read_problem(connection):
    with connection:
        reply = HTTPResponse(connection)
        reply.begin()
        return json.loads(reply.read())


def test_stalled_uploads_time_out_without_blocking_other_requests(server):
    stalled = [begin_upload(server, "Content-Length: 66000000") for _ in range(4)]
    stalled.append(begin_upload(server, "Transfer-Encoding: chunked"))
    time.sleep(0.2)
    server.post_expecting(PERTURB, {"texts": ["Some words to change."]})
    for problem in map(read_problem, stalled):
        assert problem["status"] == 408 and "within 2 seconds" in problem["detail"]


def test_slow_upload_times_out(server):
    connection = begin_upload(server, "Content-Length: 100000")
    connection.settimeout(0.1)
    for _ in range(200):
        connection.sendall(b" ")
        try:
            assert b" 408 " in connection.recv(100)
            return connection.close()
        except TimeoutError:
            continue
    pytest.fail("The upload did not time out.")


def test_chunked_body_reserves_capacity_as_bytes_arrive(gunicorn):
    server = gunicorn(limits={"max_requests": 4})

    def get_status():
        return server.post(PERTURB, json={"texts": ["Some words to change."]}).status_code

    with begin_upload(server, "Transfer-Encoding: chunked") as upload:
        chunk = b"%x\r\n%b\r\n" % (MIB, b" " * MIB)
        upload.sendall(chunk)
        assert get_status() == 200
        upload.sendall(chunk * 6)
        wait_until(lambda: get_status() == 503, 8)
    wait_until(lambda: get_status() == 200)


TEXTS = [f"This is sentence number {n} of many." for n in range(2000)]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/drift", {"reference": TEXTS[:1000], "current": TEXTS[1000:]}),
        ("/v1/similarity", {"pairs": [{"reference": t, "candidate": t[::-1]} for t in TEXTS]}),
    ],
)
def test_client_disconnect_cancels_the_request(server, path, body):
    connection = HTTPConnection(server.url.removeprefix("http://"))
    connection.request("POST", path, json.dumps(body | {"embedder": "slow"}), JSON)
    wait_until(lambda: server.embedder.active == 2)
    calls = server.embedder.calls
    connection.close()
    wait_until(
        lambda: server.sum_metric_samples("driftgauge_requests_total", route=path, status="499"), 20
    )
    wait_until(lambda: server.embedder.active == 0, 20)
    assert server.embedder.calls == calls


def test_a_saved_report_may_be_larger_than_any_other_body(serve):
    app = serve(limits={"max_body_bytes": 4000, "max_report_bytes": 50_000})
    cases = [{"output": f"{n}", "reference": "1"} for n in range(60)]
    request = {"cases": cases, "scorers": [{"type": "exact"}]}
    report = app.evaluate("cases", **request)
    assert len(json.dumps(report)) > 4000
    assert "comparison" in app.evaluate("cases", **request, baseline=report)
    app.evaluate("cases", 413, **request | {"cases": cases * 3}, baseline=report)
    app.evaluate("cases", 413, **request, baseline=report | {"notes": ["x" * 104_000]})
