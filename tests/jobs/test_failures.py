"""Jobs under failures of workers, Redis and replicas."""

import asyncio
import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import yaml

from driftgauge.jobs.worker import MAX_STEP_DELIVERIES
from driftgauge_client import Client
from tests.support.cluster import ASYNC_HEADERS, PASSWORD, Cluster, Nginx
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.provider_behaviors import PRICE, BillingProvider
from tests.support.servers import find_free_port, wait_until

REQUEST = {
    "model": "m",
    "cases": [{"input": f"say {n}", "reference": f"say {n}"} for n in range(60)],
    "scorers": [{"type": "exact"}],
}
SHARD_SIZE = 2
RECOVERY_SECONDS = 3


@pytest.fixture
def blocking_model(fake):
    """A model that blocks the first calls of two shards until its `released` event is set."""
    blocked_prompts = {f"say {n}" for n in range(20, 20 + 2 * SHARD_SIZE)}

    async def respond(body):
        if (prompt := get_prompt(body)) in blocked_prompts:
            blocked_prompts.remove(prompt)
            model.blocked_count += 1
            while not model.released.is_set():
                await asyncio.sleep(0.01)
        return prompt

    model = fake(respond)
    model.released, model.blocked_count = threading.Event(), 0
    return model


@pytest.fixture
def cluster(stack, blocking_model):
    models = {
        "m": blocking_model.build_config(
            max_concurrency=SHARD_SIZE, price={"input": 1, "output": 1}
        )
    }
    limits = {"job_recovery_seconds": RECOVERY_SECONDS}
    return stack.enter_context(Cluster(models=models, limits=limits))


def start_blocked_job(cluster, blocking_model, **request_fields):
    """Return a replica, a job id, and two workers that are each blocked on one shard."""
    replica, workers = cluster.start_replica(), cluster.start_workers(2, "--concurrency", "1")
    id = replica.submit("cases", **REQUEST, **request_fields)
    wait_until(lambda: blocking_model.blocked_count == 2 * SHARD_SIZE)
    return replica, id, workers


def assert_job_complete(replica, id, model, repeated_calls):
    report = replica.wait_for_job(id)["report"]
    assert [item["output"] for item in report["items"]] == [f"say {n}" for n in range(60)]
    assert (
        replica.sum_metric_samples("driftgauge_score_ratio_count")
        == report["metrics"]["exact"]["n"]
        == 60
    )
    assert report["usage"]["calls"] == model.calls == 60 + repeated_calls


def test_dead_workers_shard_is_redelivered_and_slow_workers_is_not(cluster, blocking_model):
    replica, id, (killed, _) = start_blocked_job(
        cluster, blocking_model, budget={"max_cost_usd": 10}
    )
    killed.kill()
    cluster.start_workers(1)
    wait_until(lambda: replica.job(id)["progress"]["done"] >= 60 - SHARD_SIZE)
    time.sleep(1)  # the slow shard is now well past the recovery time, too
    blocking_model.released.set()
    assert_job_complete(replica, id, blocking_model, repeated_calls=SHARD_SIZE)
    report = replica.job(id)["report"]
    assert report["usage"]["cost_usd"] > (60 * 12 + SHARD_SIZE * 4096) / 1e6
    assert "A worker died with calls open, so each counts in full" in report["notes"]


def test_terminated_worker_requeues_its_shard(cluster, blocking_model):
    replica, id, (stopped, _) = start_blocked_job(cluster, blocking_model)
    stopped.process.terminate()
    assert stopped.process.wait(60) == 0
    blocking_model.released.set()
    assert_job_complete(replica, id, blocking_model, repeated_calls=SHARD_SIZE)


def test_worker_resumed_after_recovery_changes_nothing(cluster, blocking_model):
    replica, id, (frozen, _) = start_blocked_job(cluster, blocking_model)
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        blocking_model.released.set()
        job = replica.wait_for_job(id)
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    frozen.process.terminate()
    frozen.process.wait(60)
    assert replica.job(id) == job
    assert_job_complete(replica, id, blocking_model, repeated_calls=SHARD_SIZE)


def test_job_survives_redis_restart_and_other_routes_stay_available(cluster, blocking_model):
    del cluster.config["limits"]  # the outage is shorter than the usual recovery time
    cluster.config["models"]["limited"] = blocking_model.build_config(requests_per_minute=60_000)
    replica, id, workers = start_blocked_job(cluster, blocking_model)
    cluster.redis.kill()
    blocking_model.released.set()
    refused = replica.post("/v1/evaluations/cases", json=REQUEST, headers=ASYNC_HEADERS)
    for reply in (refused, replica.get(f"/v1/jobs/{id}"), replica.delete(f"/v1/jobs/{id}")):
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert "Redis" in reply.json()["detail"] and PASSWORD not in reply.text
    assert replica.get("/readyz").ok and replica.get("/metrics").ok
    direct = cluster.start_replica().evaluate("cases", **REQUEST | {"model": "limited"})
    assert direct["counts"]["scored"] == 60
    blocking_model.calls -= 60

    cluster.redis.start()
    wait_until(lambda: replica.get(f"/v1/jobs/{id}").ok)
    wait_until(lambda: replica.sum_metric_samples("driftgauge_score_ratio_count"))
    assert_job_complete(replica, id, blocking_model, repeated_calls=0)
    for process in (replica, *workers):
        assert "redis_unreachable" in process.read_logs() and PASSWORD not in process.read_logs()


def test_worker_with_different_model_config_fails_job_without_calls(cluster, blocking_model):
    replica = cluster.start_replica()
    cluster.config["models"]["m"]["model"] = "another"
    cluster.start_workers(1)
    job = replica.wait_for_job(replica.submit("cases", **REQUEST))
    assert (job["status"], blocking_model.calls) == ("failed", 0)
    assert "configuration" in job["error"]["detail"]


def test_rolling_restart_behind_nginx_loses_no_request(stack, fake):
    model = fake(lambda body: FakeReply(get_prompt(body), delay=0.02))
    cluster = stack.enter_context(Cluster(models={"m": model.build_config(max_concurrency=8)}))
    cluster.start_workers(1)
    ports = [find_free_port(), find_free_port()]
    replicas = [cluster.start_replica("--port", str(port)) for port in ports]
    client = Client(stack.enter_context(Nginx(ports)).url, patience=120)
    restarted, scored = threading.Event(), []

    def send_requests(job):
        while not restarted.is_set():
            scored.append(client.evaluate("cases", REQUEST, job=job)["counts"]["scored"])

    def wait_for_traffic():
        seen = len(scored)
        wait_until(lambda: len(scored) >= seen + 3)

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(send_requests, job) for job in (False, False, True)]
        try:
            for replica, port in zip(replicas, ports, strict=True):
                wait_for_traffic()
                replica.process.terminate()
                replica.process.wait(60)
                cluster.start_replica("--port", str(port))
            wait_for_traffic()
        finally:
            restarted.set()
    assert [caller.exception() for caller in callers] == [None] * 3
    assert set(scored) == {60}


def test_job_recovers_from_lost_message(cluster, blocking_model):
    blocking_model.released.set()
    replica = cluster.start_replica()
    id = replica.submit("cases", **REQUEST)
    store = redis.Redis.from_url(cluster.redis.url)
    assert store.delete(*store.keys("driftgauge:dramatiq:steps*"))
    cluster.start_workers(1)
    assert_job_complete(replica, id, blocking_model, repeated_calls=0)


def test_sighup_reloads_only_a_valid_config(cluster, blocking_model):
    blocking_model.released.set()
    [worker] = cluster.start_workers(1)
    worker.config.write_text("models: [")
    worker.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reload_refused" in worker.read_logs())
    cluster.config["models"]["new"] = blocking_model.build_config()
    worker.config.write_text(yaml.safe_dump(cluster.config))
    worker.process.send_signal(signal.SIGHUP)
    wait_until(lambda: worker.read_logs().count('"event":"ready"') == 2)
    report = cluster.start_replica().evaluate_as_job("cases", **REQUEST | {"model": "new"})
    assert report["counts"]["scored"] == 60


def test_callers_quota_stops_its_job(cluster, blocking_model):
    blocking_model.released.set()
    cluster.start_workers(2)
    caller = {"key_env": "CI_KEY", "allow": ["evaluations"], "max_calls_per_day": 30}
    cluster.config["callers"] = {"ci": caller}
    client = Client(cluster.start_replica(CI_KEY="key-of-ci").url, api_key="key-of-ci")
    report = client.wait(client.submit("cases", REQUEST)["id"])
    assert "30 calls" in report["stopped"]["detail"]
    assert report["usage"]["calls"] == blocking_model.calls == 30


def test_shared_cost_limit_holds_through_long_replies_timeouts_and_crash(cluster, fake):
    provider = BillingProvider(itertools.cycle([50, 50, 50, 9000, 700]), [0.05] * 6 + [60])
    model = fake(provider)
    cluster.config["models"]["m"] = model.build_config(
        max_concurrency=4, price=PRICE, timeout_seconds=1
    )
    killed, _ = cluster.start_workers(2)
    replica = cluster.start_replica()
    id = replica.submit("cases", **REQUEST, budget={"max_cost_usd": 1})
    wait_until(lambda: model.calls >= 10)
    killed.kill()
    report = replica.wait_for_job(id)["report"]
    assert report["stopped"]["reason"] == "budget"
    assert 0.2 < provider.billed_usd <= report["usage"]["cost_usd"] + 1e-9 <= 1 + 2e-9


def test_job_fails_after_max_step_deliveries(cluster, blocking_model):
    replica = cluster.start_replica()
    id = replica.submit("cases", **REQUEST)
    store = redis.Redis.from_url(cluster.redis.url)
    store.hset(f"driftgauge:claims:{id}", "0:plan:deliveries", MAX_STEP_DELIVERIES)
    cluster.start_workers(1)
    assert "memory" in replica.wait_for_job(id)["error"]["detail"]
