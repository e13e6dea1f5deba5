"""Queued monitor scores are drained on SIGTERM, or logged as shed."""

import json
import time

from driftgauge.server.api import service
from tests.monitoring.test_observations import RATED, RATING, SKIPPED
from tests.support.fake_openai import FakeReply
from tests.support.servers import wait_until

MONITOR = {"judge": "judge", "scorers": [RATED], "max_calls_per_hour": 100_000}


def enqueue_observations(server, monitor, row_count):
    rows = [{"input": "Hi", "output": f"Answer {index}"} for index in range(row_count)]
    server.post_expecting(
        "/v1/observations", {"monitor": monitor, "observations": rows, "wait": False}
    )


def test_sigterm_drains_the_queue(gunicorn, fake):
    judge = fake(FakeReply(RATING, delay=0.2))
    server = gunicorn(models={"judge": judge}, monitors={"support": MONITOR})
    enqueue_observations(server, "support", 300)
    server.process.terminate()
    assert server.process.wait(30) == 0
    events = [json.loads(line)["event"] for line in server.read_logs().splitlines()]
    assert judge.calls == 300 and "scores_shed" not in events


def test_scores_left_at_the_deadline_are_logged_as_shed(serve, fake, name, monkeypatch, caplog):
    monkeypatch.setattr(service, "QUEUE_DRAIN_SECONDS", 0.3)
    app = serve(models={"judge": fake(FakeReply(RATING, delay=600))}, monitors={name: MONITOR})
    enqueue_observations(app, name, 300)
    start_time = time.monotonic()
    app.service.begin_shutdown()
    wait_until(lambda: app.sum_metric_samples(SKIPPED, monitor=name, reason="shed") == 300)
    assert time.monotonic() - start_time >= 0.3
    enqueue_observations(app, name, 2)
    logged = [record.fields for record in caplog.records if record.message == "scores_shed"]
    assert [(fields["monitor"], fields["count"]) for fields in logged] == [(name, 300), (name, 2)]
