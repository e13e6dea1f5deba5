"""Job routes on a replica that has no workers."""

import subprocess
import sys

import pytest
import redis

from driftgauge.errors import InvalidRequest
from driftgauge.server.config import parse_settings
from tests.support.cluster import ASYNC_HEADERS, Redis
from tests.support.servers import wait_until

ROUTE = "/v1/evaluations/cases"
REQUEST = {"cases": [{"output": "a", "reference": "a"}], "scorers": [{"type": "exact"}]}


@pytest.fixture
def store(stack, monkeypatch):
    url = stack.enter_context(Redis()).url
    monkeypatch.setenv("DRIFTGAUGE_REDIS_URL", url)
    return stack.enter_context(redis.Redis.from_url(url))


def test_prefer_header_is_ignored_without_redis(serve):
    app = serve()
    assert app.post_expecting(ROUTE, REQUEST, headers=ASYNC_HEADERS)["status"] == "complete"
    assert "DRIFTGAUGE_REDIS_URL" in app.get("/v1/jobs/abc").json["detail"]


def test_parses_respond_async_among_other_preferences(store, serve):
    app = serve()
    for prefer, status in [("wait=5, Respond-Async", 202), ("respond-asynchronously", 200)]:
        app.post_expecting(ROUTE, REQUEST, status, headers={"Prefer": prefer})


def test_job_is_visible_only_to_its_api_key(store, serve, monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_API_KEYS", "ann-key,bob-key")
    app, (ann, bob) = serve(), ({"Authorization": f"Bearer {n}-key"} for n in ("ann", "bob"))
    same = ASYNC_HEADERS | {"Idempotency-Key": "nightly"}
    job, other = (
        app.post_expecting(ROUTE, REQUEST, 202, headers=same | credentials)
        for credentials in (ann, bob)
    )
    path = f"/v1/jobs/{job['id']}"
    assert job["id"] != other["id"]
    assert (
        app.get(path, headers=bob).status_code == app.delete(path, headers=bob).status_code == 404
    )
    assert app.get(path, headers=ann).json == job
    assert (job["status"], job["progress"]["done"], job["progress"]["planned"]) == (
        "queued",
        0,
        1,
    )
    assert b"ann-key" not in b"".join(store.hvals(f"driftgauge:job:{job['id']}"))


def test_limits_unfinished_jobs_and_cancels_queued_job_immediately(store, serve):
    app = serve(limits={"max_jobs": 1})
    job = app.post_expecting(ROUTE, REQUEST, 202, headers=ASYNC_HEADERS)
    assert "unfinished" in app.post_expecting(ROUTE, REQUEST, 503, headers=ASYNC_HEADERS)["detail"]
    assert app.sum_metric_samples("driftgauge_job_shards_waiting") == 1
    assert app.delete(f"/v1/jobs/{job['id']}").json == job | {"status": "cancelled"}
    app.post_expecting(ROUTE, REQUEST, 202, headers=ASYNC_HEADERS)


def test_rejects_job_when_redis_is_out_of_memory(store, serve):
    store.config_set("maxmemory", 1)
    assert (
        "OutOfMemory"
        in serve().post_expecting(ROUTE, REQUEST, 503, headers=ASYNC_HEADERS)["detail"]
    )


def test_expired_job_leaves_no_keys(store, serve):
    app = serve(limits={"job_expiry_seconds": 2})
    id = app.post_expecting(ROUTE, REQUEST, 202, headers=ASYNC_HEADERS)["id"]
    wait_until(lambda: app.get(f"/v1/jobs/{id}").status_code == 404)
    wait_until(lambda: not store.keys(f"*{id}*"))


@pytest.mark.parametrize(
    "url",
    ["redis://:hunter2/x@host", "http://:hunter2@host", "redis://:hunter2@host/db", "hunter2"],
)
def test_rejects_invalid_redis_url_without_quoting_password(url, monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_REDIS_URL", url)
    with pytest.raises(InvalidRequest, match="DRIFTGAUGE_REDIS_URL") as error:
        parse_settings({})
    assert "hunter2" not in str(error.value)


def test_error_names_missing_jobs_extra(monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_REDIS_URL", "redis://127.0.0.1:9")
    monkeypatch.setitem(sys.modules, "dramatiq", None)
    with pytest.raises(InvalidRequest, match=r"\[jobs\]"):
        parse_settings({})


def test_service_needs_no_extra_and_worker_needs_redis_url():
    code = """import sys
sys.modules.update(dramatiq=None, redis=None)
from driftgauge.server.api import app, service
from driftgauge.server.commands.worker import worker
from driftgauge.server.config import parse_settings
service.Service(parse_settings({})).open()
worker([])"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 2 and "Set DRIFTGAUGE_REDIS_URL" in process.stderr
