"""The client against real workers that are terminated during a run."""

import asyncio
import os
import signal
import threading

import pytest

from driftgauge_client import Client
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.servers import wait_until

CASES = [{"input": f"say {n}", "reference": f"say {n}"} for n in range(60)]
CONCURRENCY = 4


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_run_survives_worker_exit_and_repeats_only_in_flight_calls(fake, gunicorn, signal_number):
    worker_stopped = threading.Event()

    async def handle_request(body):
        while model.calls > 30 and not worker_stopped.is_set():
            await asyncio.sleep(0.01)
        return get_prompt(body)

    def stop_worker(progress):
        if progress.done == 30 and not worker_stopped.is_set():
            wait_until(lambda: model.active == CONCURRENCY)
            [worker] = service.get_worker_pids()
            os.kill(worker, signal_number)
            wait_until(lambda: not model.active)
            worker_stopped.set()

    model = fake(handle_request)
    service = gunicorn(models={"echo": model.build_config(max_concurrency=CONCURRENCY)})
    request = {"model": "echo", "cases": CASES, "scorers": [{"type": "exact"}]}
    client = Client(service.url, patience=120)
    report = client.evaluate("cases", request, on_progress=stop_worker)
    assert report["status"] == "complete"
    assert (report["counts"]["resumed"], report["metrics"]["exact"]["n"]) == (30, 60)
    assert model.calls == 60 + CONCURRENCY


def test_automatic_resume_remeasures_items_of_previous_version(fake, gunicorn):
    deployed = threading.Event()

    async def handle_request(body):
        while model.calls > 50 and not deployed.is_set():
            await asyncio.sleep(0.01)
        return FakeReply("wrong", version="fake-2") if deployed.is_set() else get_prompt(body)

    def kill_worker_and_deploy(progress):
        if progress.done == 50 and not deployed.is_set():
            [worker] = service.get_worker_pids()
            os.kill(worker, signal.SIGKILL)
            deployed.set()

    model = fake(handle_request)
    service = gunicorn(models={"echo": model.build_config(max_concurrency=CONCURRENCY)})
    request = {"model": "echo", "cases": CASES, "scorers": [{"type": "exact"}]}
    report = Client(service.url, patience=120).evaluate(
        "cases", request, on_progress=kill_worker_and_deploy
    )
    assert (report["metrics"]["exact"]["value"], report["metrics"]["exact"]["n"]) == (0, 60)
