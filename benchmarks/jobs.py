"""Jobs at full size, on real Redis, workers and nginx: python -m benchmarks.jobs [CHECK ...]"""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import redis

from benchmarks.harness import build_model_config, read_memory_mb, run_canned_model
from driftgauge_client import Client
from tests.support.cluster import ASYNC_HEADERS, Cluster, Nginx
from tests.support.servers import find_free_port, wait_until
from tests.support.timings import strip_timings
from tests.support.trivia_questions import build_sum_questions


def read_cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def build_trivia_request(count):
    return {"model": "m", "questions": build_sum_questions(count)}


@contextmanager
def start_cluster(workers, delay, concurrency):
    with (
        run_canned_model(delay) as url,
        Cluster(models={"m": build_model_config(url, concurrency)}) as cluster,
    ):
        yield cluster, cluster.start_replica(), cluster.start_workers(workers)


def assert_equal_reports(replica, job, direct):
    for part in ("status", "items", "metrics", "breakdowns", "counts", "subject"):
        assert strip_timings(job[part]) == strip_timings(direct[part]), part
    counted = replica.sum_metric_samples("driftgauge_score_ratio_count", metric="accuracy")
    assert counted == 2 * len(job["items"]), counted


def check_job_equals_direct_run():
    with start_cluster(2, 0, 32) as (cluster, replica, workers):
        pids = [worker.process.pid for worker in workers]
        others = [cluster.redis.process.pid, *replica.get_worker_pids()]
        before = [sum(map(read_cpu_seconds, pids)), *map(read_cpu_seconds, others)]
        job = Client(replica.url).evaluate("trivia", build_trivia_request(20_000), job=True)
        after = [sum(map(read_cpu_seconds, pids)), *map(read_cpu_seconds, others)]
        stored = redis.Redis.from_url(cluster.redis.url).info("memory")["used_memory_peak"]
        assert_equal_reports(
            replica, job, replica.evaluate("trivia", **build_trivia_request(20_000))
        )
        direct = read_cpu_seconds(others[1]) - after[2]
        used = [(b - a) / 20 for a, b in zip(before, after, strict=True)]
        print("20,000 items: a job on 2 workers equals a direct run")
        print(
            "  CPU ms an item: workers {:.2f}, Redis {:.2f}, replica {:.2f}".format(*used), end=""
        )
        print(f"; direct {direct / 20:.2f}")
        peak = max(read_memory_mb([pid]) for pid in pids)
        print(f"  peak MB: a worker {peak:.0f}, Redis's data {stored / 2**20:.0f}")


def check_recovery(label, interrupt):
    with start_cluster(2, 0.05, 32) as (cluster, replica, workers):
        id = replica.submit("trivia", **build_trivia_request(4000))
        wait_until(lambda: replica.job(id)["progress"]["done"] >= 1000)
        interrupt(cluster, replica, workers)
        start_time = time.monotonic()
        wait_until(lambda: replica.get(f"/v1/jobs/{id}").ok)
        job = replica.wait_for_job(id)["report"]
        seconds = time.monotonic() - start_time
        assert_equal_reports(replica, job, replica.evaluate("trivia", **build_trivia_request(4000)))
        repeated_calls = job["usage"]["calls"] - 4000
        print(
            f"{label}: done {seconds:.0f} s later, equal to a direct run; "
            f"{repeated_calls} calls repeated"
        )


def check_worker_kill():
    check_recovery("SIGKILL of a worker", lambda cluster, replica, workers: workers[0].kill())


def check_redis_restart():
    def simulate_outage(cluster, replica, workers):
        cluster.redis.kill()
        refused = replica.post(
            "/v1/evaluations/trivia", json=build_trivia_request(1), headers=ASYNC_HEADERS
        )
        assert refused.status_code == 503
        print(f"Redis down: 503 in {refused.elapsed.total_seconds() * 1000:.0f} ms")
        time.sleep(20)
        cluster.redis.start()

    check_recovery("SIGKILL of Redis, back after 20 s", simulate_outage)


def check_scaling():
    seconds = {}
    for count in (1, 4):
        with start_cluster(count, 0.5, 8) as (_, replica, _):
            seconds[count] = replica.evaluate_as_job("trivia", **build_trivia_request(640))[
                "usage"
            ]["seconds"]
    print(
        f"640 calls of 0.5 s, 8 at once in a worker: {seconds[1]:.1f} s on 1 worker, "
        f"{seconds[4]:.1f} s on 4: {seconds[1] / seconds[4]:.2f} times as fast"
    )


def check_rolling_restarts():
    with (
        run_canned_model(0.02) as url,
        Cluster(models={"m": build_model_config(url, 32)}) as cluster,
    ):
        cluster.start_workers(1)
        ports = [find_free_port(), find_free_port()]
        replicas = {port: cluster.start_replica("--port", str(port)) for port in ports}
        client, done = Client(cluster.enter_context(Nginx(ports)).url), threading.Event()
        senders = [
            lambda: client.similarity([("a b", "a b")], metrics=["ioo"])["results"][0]["ioo"] == 1,
            lambda: client.evaluate("trivia", build_trivia_request(100))["counts"]["scored"] == 100,
            lambda: (
                client.evaluate("trivia", build_trivia_request(100), job=True)["counts"]["scored"]
                == 100
            ),
        ]

        def repeat_request(send):
            return [send() for _ in iter(done.is_set, True)]

        with ThreadPoolExecutor(9) as pool:
            answers = pool.map(repeat_request, senders * 3)
            for port in ports * 3:
                time.sleep(2)
                replicas[port].process.terminate()
                replicas[port].process.wait()
                replicas[port] = cluster.start_replica("--port", str(port))
            done.set()
        results = [answer for caller_results in answers for answer in caller_results]
        print(f"6 restarts behind nginx, 9 callers: {sum(results):,} of {len(results):,} answered")


if __name__ == "__main__":
    checks = {
        "same": check_job_equals_direct_run,
        "kill": check_worker_kill,
        "redis": check_redis_restart,
        "scale": check_scaling,
        "nginx": check_rolling_restarts,
    }
    for name in sys.argv[1:] or checks:
        checks[name]()
