"""`Client.observe`: batching, queue limits and dropped cases."""

import subprocess
import sys
import threading

from driftgauge_client import Client
from driftgauge_client.library import observer
from tests.support.scripted_service import build_json_reply, build_problem_reply


def build_scores_reply(request):
    cases = request.body["observations"]
    bad = {"rejected": True, "error": "observations[0].output: Not a valid string."}
    results = [{"id": c["id"], "scores": {}} | (bad if c["output"] == 5 else {}) for c in cases]
    return build_json_reply({"results": results})


def get_received_cases(service):
    return [case for request in service.requests for case in request.body["observations"]]


def test_observations_are_batched_by_labels_and_results_are_delivered(scripted_service):
    service, results = scripted_service(build_scores_reply), []
    client = Client(service.url, on_results=results.extend)
    ids = [client.observe("m", output=f"{n}", labels={"v": f"{n % 2}"}) for n in range(1000)]
    assert client.observer.flush(60)
    assert sorted(result["id"] for result in results) == sorted(ids)
    assert client.observer.sent == len(set(ids)) == 1000
    assert len(service.requests) < 100
    for request in service.requests:
        versions = {str(int(case["output"]) % 2) for case in request.body["observations"]}
        assert versions == {request.body["labels"]["v"]}


def test_stalled_service_neither_blocks_caller_nor_exceeds_queue_limits(
    scripted_service, monkeypatch
):
    monkeypatch.setattr(observer, "MAX_QUEUED_BYTES", 10_000)
    arrived, release = threading.Event(), threading.Event()

    def wait_for_release(request):
        arrived.set()
        release.wait(60)
        return build_scores_reply(request)

    client = Client(scripted_service(wait_for_release).url, max_queued=10)
    client.observe("m", output="first")
    assert arrived.wait(60)
    client.observe("m", output="x" * 10_000)
    assert client.observer.dropped == {"queue_full": 1}
    for _ in range(100):
        client.observe("m", output="later")
    release.set()
    assert client.observer.flush(60)
    assert (client.observer.sent, client.observer.dropped) == (11, {"queue_full": 91})


def test_invalid_case_or_failing_callback_drops_no_other_case(scripted_service, caplog):
    client = Client(scripted_service(build_scores_reply).url, on_results=lambda results: 1 / 0)
    for output in ["private", 5, object(), "\ud800", "private", "private"]:
        client.observe("m", {"input": "private"}, output=output)
    client.observe("m", "not a mapping")
    assert client.observer.flush(60)
    assert (client.observer.sent, client.observer.dropped) == (3, {"invalid": 3, "refused": 1})
    assert "dropped as refused" in caplog.text
    assert "private" not in caplog.text


def test_outage_and_an_unknown_monitor_are_counted(scripted_service):
    service = scripted_service(None, build_problem_reply(422, errors={"monitor": "Not known."}))
    client = Client(service.url, patience=0)
    for _ in range(2):
        client.observe("m", output="x")
        assert client.observer.flush(60)
    assert client.observer.dropped == {"unavailable": 1, "refused": 1}


def test_forked_process_flushes_only_own_cases_at_exit(scripted_service):
    service = scripted_service(build_scores_reply)
    program = f"""
import os
from driftgauge_client import Client
client = Client("{service.url}")
turns = ["as it was"]
client.observe("m", id="parent", output="x", contexts=turns)
turns.clear()
if os.fork():
    os.wait()
else:
    client.observe("m", id="child", output="x")
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
    assert sorted((case["id"], case.get("contexts")) for case in get_received_cases(service)) == [
        ("child", None),
        ("parent", ["as it was"]),
    ]
