"""Jobs on two replicas and two workers, none of which fails."""

import itertools
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import yaml

from driftgauge_client import Client
from tests.support.cluster import ASYNC_HEADERS, Cluster, Replica
from tests.support.fake_openai import FakeOpenAI, FakeReply, get_prompt
from tests.support.iec_models import parse_iec_prompt, rewrite_correctly
from tests.support.servers import wait_until
from tests.support.timings import strip_timings
from tests.support.trivia_questions import (
    build_sum_questions,
    find_question_numbers,
    reply_75_percent_correct,
)

PRICE = {"input": 1000, "output": 1000}  # $0.012 a call
EXACT = [{"type": "exact"}]
STEPS = itertools.count()


def build_echo_cases(count):
    return [{"input": f"say {n}", "reference": f"say {n - n % 2}"} for n in range(count)]


def answer_quiz(body):
    if find_question_numbers(body) == [13]:
        return FakeReply("The answer is", finish="length", version="quiz-False")
    return FakeReply(
        reply_75_percent_correct(body), version=f"quiz-{find_question_numbers(body)[0] == 77}"
    )


def answer_as_judge(body):
    prompt = get_prompt(body)
    if "short steps" in prompt:
        return FakeReply(refusal="No.") if "taboo" in prompt else f'{{"steps": ["{next(STEPS)}"]}}'
    return json.dumps({"score": 1 + len(prompt) % 5, "winner": "A", "reason": "So."})


def answer_up_to_five_rules(body):
    rules, _ = parse_iec_prompt(prompt := get_prompt(body))
    return rewrite_correctly(prompt) if len(rules) < 6 else prompt.partition("\nText:\n")[2]


def refuse_secret_prompts(body):
    return FakeReply(refusal="No.") if "secret" in get_prompt(body) else get_prompt(body)


@pytest.fixture(scope="module")
def deployment():
    call_times = []
    answers = {
        "quiz": (answer_quiz, {"max_concurrency": 8, "price": PRICE}),
        "echo": (lambda body: FakeReply(get_prompt(body), delay=0.1), {"max_concurrency": 2}),
        "priced": (lambda body: FakeReply("x", delay=0.1), {"max_concurrency": 2, "price": PRICE}),
        "judge": (answer_as_judge, {"max_concurrency": 2}),
        "tiring": (answer_up_to_five_rules, {"max_concurrency": 2}),
        "shy": (refuse_secret_prompts, {"max_concurrency": 2}),
        "locked": (FakeReply(status=401), {}),
        "paced": (
            lambda body: call_times.append(time.monotonic()) or "x",
            {"requests_per_minute": 1200, "max_concurrency": 2},
        ),
        "wordy": (
            lambda body: call_times.append(time.monotonic()) or FakeReply("x", usage=(900, 100)),
            {"tokens_per_minute": 1_200_000, "max_concurrency": 1},
        ),
    }
    with Cluster() as cluster:
        fakes = {name: cluster.enter_context(FakeOpenAI(a)) for name, (a, _) in answers.items()}
        cluster.config["models"] = {
            n: fakes[n].build_config(**settings) for n, (_, settings) in answers.items()
        }
        cluster.start_workers(2)
        replica_a, replica_b = cluster.start_replica(), cluster.start_replica()
        yield SimpleNamespace(
            cluster=cluster,
            replica_a=replica_a,
            replica_b=replica_b,
            call_times=call_times,
            **fakes,
        )


def normalize_report(report):
    """Return `report` without its durations, and with its cost rounded."""
    del report["usage"]["seconds"]
    report["usage"]["cost_usd"] = report["usage"]["cost_usd"] and round(
        report["usage"]["cost_usd"], 6
    )
    for iteration in report.get("iterations", ()):
        del iteration["seconds"]
    report.get("across_iterations", {}).pop("seconds", None)
    return report


REQUESTS = {
    "trivia": (
        "trivia",
        {
            "model": "quiz",
            "questions": build_sum_questions(300),
            "gate": [{"metric": "accuracy", "min": 0.6}],
        },
    ),
    "early stop": (
        "trivia",
        {
            "model": "quiz",
            "questions": build_sum_questions(1000),
            "stop_early": True,
            "gate": [{"metric": "accuracy", "min": 0.5}],
        },
    ),
    "sample": ("trivia", {"model": "quiz", "questions": build_sum_questions(100), "limit": 20}),
    "no model": (
        "cases",
        {
            "cases": [{**case, "output": case["input"]} for case in build_echo_cases(1000)],
            "scorers": EXACT,
        },
    ),
    "adaptive": (
        "iec-capacity",
        {"model": "tiring", "path": "rules", "max_rules": 32, "calls": 40},
    ),
    "iec": (
        "iec",
        {
            "model": "tiring",
            "samples": 5,
            "points": [{"distinct_words": 20, "repeats": 2, "rules": n} for n in (2, 8)],
        },
    ),
    "two waves": (
        "robustness",
        {
            "model": "shy",
            "metrics": ["ioo"],
            "kinds": ["typo"],
            "cases": [
                {"input": f"{word} number {n} is here"}
                for n in range(4)
                for word in ("secret", "parcel")
            ],
        },
    ),
    "confirmed winner": (
        "experiment",
        {
            "model": "shy",
            "templates": {"padded": "Well, {input}", "plain": "{input}"},
            "cases": build_echo_cases(20),
            "scorers": EXACT,
            "gate": [{"metric": "exact", "min": 0.4}],
        },
    ),
    "pairwise": (
        "pairwise",
        {
            "judge": "judge",
            "criteria": "Right.",
            "cases": [{"input": f"{n}?", "a": "Yes", "b": "No"} for n in range(9)],
        },
    ),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_job_report_equals_direct_run(deployment, name):
    kind, request = REQUESTS[name]
    job = deployment.replica_b.wait_for_job(deployment.replica_a.submit(kind, **request))
    if request.get("stop_early"):
        request = {**request, "order_seed": job["report"]["order_seed"]}
    direct = deployment.replica_a.evaluate(kind, **request)
    assert strip_timings(normalize_report(job["report"])) == strip_timings(normalize_report(direct))
    assert direct["status"] == ("stopped_early" if name == "early stop" else "complete")
    assert job["progress"]["done"] == job["progress"]["planned"] == len(direct["items"])


def test_model_concurrency_applies_per_worker(deployment):
    id = deployment.replica_a.submit(
        "cases", model="echo", cases=build_echo_cases(2000), scorers=EXACT
    )
    wait_until(lambda: deployment.echo.peak_concurrency >= 4)
    deployment.replica_a.delete(f"/v1/jobs/{id}")
    assert (
        deployment.replica_a.wait_for_job(id)["status"] == "cancelled"
        and deployment.echo.peak_concurrency == 4
    )


def test_all_workers_share_judge_steps_generated_once(deployment):
    cases = [{"input": "Hello?", "output": "o" * n} for n in range(1, 21)]
    scorers = [{"type": "g_eval", "name": "kind", "criteria": "Kindness", "samples": 1}]
    before = deployment.judge.calls
    report = deployment.replica_a.evaluate_as_job(
        "cases", cases=cases, scorers=scorers, judge="judge"
    )
    assert len({tuple(item["evidence"]["kind"]["steps"]) for item in report["items"]}) == 1
    assert report["usage"]["calls"] == deployment.judge.calls - before == 21

    scorers[0]["criteria"] = "taboo"
    report = deployment.replica_a.evaluate_as_job(
        "cases", cases=cases, scorers=scorers, judge="judge"
    )
    assert (report["counts"]["scored"], report["usage"]["calls"]) == (0, 1)


def test_call_budget_holds_across_workers_and_job_resumes(deployment):
    # Exclude question 77: its different version would invalidate the resumed items before it.
    request = {"model": "quiz", "questions": build_sum_questions(280)[100:]}
    before = deployment.quiz.calls
    partial = deployment.replica_a.evaluate_as_job("trivia", **request, budget={"max_calls": 75})
    assert (partial["status"], partial["stopped"]["reason"]) == ("partial", "budget")
    assert (
        deployment.quiz.calls - before
        == partial["usage"]["calls"]
        == partial["counts"]["scored"]
        == 75
    )
    assert partial["counts"]["unscored"] == {"budget": 105}

    resumed = deployment.replica_a.evaluate_as_job(
        "trivia", **request, resume=partial, baseline=partial
    )
    assert (resumed["status"], resumed["counts"]["resumed"]) == ("complete", 75)
    assert deployment.quiz.calls - before == 180 and "comparison" in resumed


def test_cost_budget_holds_across_workers_without_serializing_calls(deployment):
    request = {"model": "priced", "cases": build_echo_cases(200), "scorers": EXACT}
    report = deployment.replica_a.evaluate_as_job("cases", **request, budget={"max_cost_usd": 1})
    assert report["stopped"]["reason"] == "budget"
    assert report["usage"]["cost_usd"] == pytest.approx(deployment.priced.calls * 0.012)
    assert 0.9 < report["usage"]["cost_usd"] <= 1
    assert deployment.priced.peak_concurrency > 2


def test_replica_token_limit_holds_across_workers(deployment):
    config = deployment.cluster.config | {"limits": {"max_tokens": 600}}
    with Replica(config, env=deployment.cluster.env) as strict:
        report = strict.evaluate_as_job(
            "cases", model="echo", cases=build_echo_cases(200), scorers=EXACT
        )
    assert "max_tokens" in report["stopped"]["detail"]
    assert 200 < report["usage"]["input_tokens"] + report["usage"]["output_tokens"] <= 600


def test_time_budget_stops_job(deployment):
    request = {"model": "echo", "cases": build_echo_cases(5000), "scorers": EXACT}
    report = deployment.replica_a.evaluate_as_job("cases", **request, budget={"max_seconds": 1})
    assert report["stopped"] == {"reason": "budget", "detail": "budget.max_seconds is spent."}
    assert report["counts"]["scored"] + report["counts"]["unscored"]["budget"] == 5000


@pytest.mark.parametrize("model", ["paced", "wordy"])
def test_rate_limit_holds_across_replicas_and_workers(deployment, model):
    """Both allow 20 calls a second. Tokens are settled after a call, so a few may lead."""
    request = {"model": model, "cases": build_echo_cases(20), "scorers": EXACT}
    deployment.call_times.clear()
    id = deployment.replica_a.submit("cases", **request)
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda replica: replica.evaluate("cases", **request),
                [deployment.replica_a, deployment.replica_b],
            )
        )
    deployment.replica_a.wait_for_job(id)
    assert len(deployment.call_times) == 60
    assert deployment.call_times[-1] - deployment.call_times[0] > 50 / 20


def test_cancellation_keeps_all_completed_calls(deployment):
    before = deployment.echo.calls
    id = deployment.replica_a.submit(
        "cases", model="echo", cases=build_echo_cases(5000), scorers=EXACT
    )
    wait_until(lambda: deployment.replica_a.job(id)["progress"]["done"])
    assert deployment.replica_b.delete(f"/v1/jobs/{id}").status_code in (200, 202)
    job = deployment.replica_a.wait_for_job(id)
    assert job["status"] == job["report"]["stopped"]["reason"] == "cancelled"
    assert 0 < job["report"]["counts"]["scored"] == deployment.echo.calls - before < 5000
    assert deployment.replica_a.delete(f"/v1/jobs/{id}").json() == job


def test_provider_failure_before_any_score_fails_job(deployment):
    request = {"model": "locked", "questions": build_sum_questions(100)}
    job = deployment.replica_a.wait_for_job(deployment.replica_a.submit("trivia", **request))
    direct = deployment.replica_a.evaluate("trivia", 502, **request)
    assert job["status"] == "failed" and "report" not in job
    assert job["error"] == {**direct, "request_id": job["id"]}


def test_idempotency_key_returns_same_job_and_rejects_different_request(deployment):
    request, key = (
        {"model": "quiz", "questions": build_sum_questions(10)},
        {"Idempotency-Key": "nightly"},
    )
    before = deployment.quiz.calls
    with ThreadPoolExecutor() as pool:
        [id] = set(
            pool.map(
                lambda r: r.submit("trivia", key, **request),
                [deployment.replica_a, deployment.replica_b] * 3,
            )
        )
    deployment.replica_a.wait_for_job(id)
    repeated = deployment.replica_b.post(
        "/v1/evaluations/trivia", json=request, headers=ASYNC_HEADERS | key
    )
    assert (repeated.status_code, repeated.json()["status"]) == (202, "done")
    assert repeated.headers["Location"] == f"/v1/jobs/{id}"
    assert deployment.quiz.calls - before == 10
    other = deployment.replica_a.post_expecting(
        "/v1/evaluations/trivia", request | {"seed": 1}, 422, headers=ASYNC_HEADERS | key
    )
    assert "Idempotency-Key" in other["errors"]


def test_invalid_request_and_dry_run_create_no_job(deployment):
    request = {"model": "quiz", "questions": build_sum_questions(10)}
    bad = request | {"gate": [{"metric": "acuracy", "min": 0.5}]}
    assert (
        "accuracy"
        in deployment.replica_a.post_expecting(
            "/v1/evaluations/trivia", bad, 422, headers=ASYNC_HEADERS
        )["detail"]
    )
    assert deployment.replica_a.post_expecting(
        "/v1/evaluations/trivia", request | {"dry_run": True}, headers=ASYNC_HEADERS
    )["dry_run"]


def test_worker_metrics_are_exported_by_one_replica(deployment):
    def read_counters():
        labels = {"model": "quiz", "metric": "accuracy"}
        names = (
            "driftgauge_score_ratio_count",
            "driftgauge_score_ratio_sum",
            "driftgauge_unscored_total",
        )
        replicas = (deployment.replica_a, deployment.replica_b)
        calls = sum(
            r.sum_metric_samples("driftgauge_model_calls_total", model="quiz") for r in replicas
        )
        return [
            *(sum(r.sum_metric_samples(name, **labels) for r in replicas) for name in names),
            calls,
        ]

    before = read_counters()
    deployment.replica_a.evaluate_as_job("trivia", model="quiz", questions=build_sum_questions(100))
    assert [after - n for after, n in zip(read_counters(), before, strict=True)] == [99, 74, 1, 100]


def test_client_runs_submits_attaches_and_cancels(deployment):
    client, request = (
        Client(deployment.replica_a.url),
        {"model": "quiz", "questions": build_sum_questions(12)},
    )
    events = []
    report = client.evaluate("trivia", request, job=True, on_event=events.append)
    assert events[0]["event"] == "job" and report["metrics"]["accuracy"]["value"] == 0.75
    repeated = Client(deployment.replica_b.url).wait(client.submit("trivia", request)["id"])
    assert strip_timings(repeated["items"]) == strip_timings(report["items"])

    id = client.submit(
        "cases", {"model": "echo", "cases": build_echo_cases(2000), "scorers": EXACT}
    )["id"]
    wait_until(lambda: client.job(id)["progress"]["done"])
    client.cancel(id)
    assert client.wait(id)["status"] == "partial"


def test_command_line_reattaches_after_kill(deployment, tmp_path):
    suite = {"kind": "cases", "model": "echo", "cases": build_echo_cases(100), "scorers": EXACT}
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump({"evaluations": {"echo": suite}}))
    driftgauge = [sys.executable, "-m", "driftgauge_client"]
    run = [*driftgauge, "run", "suite.yaml", "--job", "--out", "out.json", "--url"]
    before = deployment.echo.calls
    printing = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*run, deployment.replica_a.url], cwd=tmp_path, **printing) as first:
        job_line = next(line for line in first.stdout if " is job " in line)
        first.kill()
    subprocess.run([*run, deployment.replica_b.url, "--resume"], cwd=tmp_path, check=True)
    assert deployment.echo.calls - before == 100

    id = job_line.split()[3].strip(",")
    attach = [
        *driftgauge,
        "job",
        id,
        "--url",
        deployment.replica_b.url,
        "--out",
        "repeated.json",
        "--name",
        "echo",
    ]
    subprocess.run(attach, cwd=tmp_path, check=True)
    out, repeated = (json.loads((tmp_path / f).read_text()) for f in ("out.json", "repeated.json"))
    assert out == repeated
