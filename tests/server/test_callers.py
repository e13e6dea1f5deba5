"""Caller permissions and quotas, and configuration reloads."""

import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from driftgauge.errors import InvalidRequest
from driftgauge.server.api.routes import ROUTES
from driftgauge.server.config import parse_settings
from tests.support.cluster import Redis
from tests.support.fake_openai import FakeReply
from tests.support.servers import wait_until
from tests.support.trivia_questions import build_sum_questions

PROTECTED_ROUTES = [route for route in ROUTES if not route.public]
GROUPS = sorted({route.group for route in PROTECTED_ROUTES})
TRIVIA, CASES = "/v1/evaluations/trivia", "/v1/evaluations/cases"


def build_auth_headers(name):
    return {"Authorization": f"Bearer key-of-{name}"}


@pytest.fixture
def callers(monkeypatch):
    """callers(ci={...}) returns the `callers` section and sets each key's variable."""

    def configure_callers(**options_by_name):
        for name in options_by_name:
            monkeypatch.setenv(f"KEY_{name}", f"key-of-{name}")
        return {
            name: {"key_env": f"KEY_{name}", **options} for name, options in options_by_name.items()
        }

    return configure_callers


def test_each_caller_is_refused_every_route_outside_its_list(serve, callers, monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_API_KEYS", "key-of-all")
    app = serve(callers=callers(**{group: {"allow": [group]} for group in GROUPS}))
    assert {"evaluations", "metrics", "probe", "observations", "similarity"} <= set(GROUPS)
    for route in PROTECTED_ROUTES:
        path = re.sub(r"<\w+>", "x", route.path)
        statuses = {
            name: app.client.open(
                path, method=route.method, json={}, headers=build_auth_headers(name)
            ).status_code
            for name in [*GROUPS, "all", "nobody"]
        }
        assert statuses.pop("nobody") == 401
        admitted = {name for name, status in statuses.items() if status != 403}
        also = {"evaluations"} if route.group == "jobs" else set()
        assert admitted == {route.group, "all", *also}, route.path


CASE = {"input": "Why?", "output": "So.", "reference": "So.", "contexts": ["So."]}
PAIR = {"reference": "a b", "candidate": "a c"}
MODEL_REQUESTS = {
    "model": (TRIVIA, {"model": "other", "questions": build_sum_questions(2)}),
    "built-in model": (TRIVIA, {"model": "local", "questions": build_sum_questions(2)}),
    "unlisted model": (TRIVIA, {"model": "openai/gpt-4o", "questions": build_sum_questions(2)}),
    "judge": (CASES, {"judge": "other", "cases": [CASE], "scorers": [{"type": "faithfulness"}]}),
    "pairwise judge": (
        "/v1/evaluations/pairwise",
        {"judge": "other", "criteria": "Right.", "cases": [{"input": "?", "a": "x", "b": "y"}]},
    ),
    "embedder": (CASES, {"embedder": "other", "cases": [CASE], "scorers": [{"type": "cosine"}]}),
    "similarity": ("/v1/similarity", {"embedder": "other", "pairs": [PAIR]}),
    "drift": (
        "/v1/drift",
        {"embedder": "other", "kind": "texts", "reference": ["a"], "current": ["b"]},
    ),
}


def test_a_caller_is_refused_every_model_outside_its_list(serve, fake, callers, monkeypatch):
    mine, other = fake("A"), fake("A")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    app = serve(
        models={"mine": mine, "other": other},
        embedders={"other": other.build_config()},
        probes={"smoke": {"kind": "trivia", "questions": build_sum_questions(2)}},
        callers=callers(ci={"allow": GROUPS, "models": ["mine"]}),
    )
    for use, (path, body) in MODEL_REQUESTS.items():
        assert (
            "'ci' may not use"
            in app.post_expecting(path, body, 403, headers=build_auth_headers("ci"))["detail"]
        ), use
    assert (
        app.get("/probe?module=smoke&target=other", headers=build_auth_headers("ci")).status_code
        == 403
    )
    assert other.calls == 0
    listed = app.get("/v1/models", headers=build_auth_headers("ci")).json
    assert [model["name"] for model in listed["models"]] == ["mine"]
    assert "other" not in json.dumps(listed) and not listed["prefixes"]
    app.post_expecting(
        TRIVIA,
        {"model": "mine", "questions": build_sum_questions(2)},
        headers=build_auth_headers("ci"),
    )


def test_daily_quota_is_per_caller_and_shared_across_replicas(
    serve, fake, callers, stack, monkeypatch
):
    monkeypatch.setenv("DRIFTGAUGE_REDIS_URL", stack.enter_context(Redis()).url)
    model, allow = fake("A"), {"allow": ["evaluations", "probe"]}
    config = {
        "models": {"m": model},
        "probes": {"smoke": {"kind": "trivia", "questions": build_sum_questions(10)}},
        "callers": callers(ci=allow | {"max_calls_per_day": 50}, free=allow),
    }
    first, second, request = (
        serve(**config),
        serve(**config),
        {"model": "m", "questions": build_sum_questions(30)},
    )
    assert (
        first.post_expecting(TRIVIA, request, headers=build_auth_headers("ci"))["status"]
        == "complete"
    )
    assert (
        first.get("/probe?module=smoke&target=m", headers=build_auth_headers("ci")).status_code
        == 200
    )
    partial = second.post_expecting(TRIVIA, request, headers=build_auth_headers("ci"))
    assert (partial["stopped"]["reason"], partial["usage"]["calls"]) == ("budget", 10)
    assert "50 calls" in partial["stopped"]["detail"] and model.calls == 50

    refused = first.post(TRIVIA, json=request, headers=build_auth_headers("ci"))
    assert refused.status_code == 429 and 0 < int(refused.headers["Retry-After"]) <= 86_400
    first.post_expecting(
        CASES, {"cases": [CASE], "scorers": [{"type": "exact"}]}, headers=build_auth_headers("ci")
    )
    assert (
        first.post_expecting(TRIVIA, request, headers=build_auth_headers("free"))["status"]
        == "complete"
    )


def test_a_key_may_be_the_password_of_a_url(serve, callers):
    app = serve(callers=callers(hook={"allow": ["models"]}))
    assert app.get("/v1/models", auth=("any", "key-of-hook")).status_code == 200
    assert app.get("/v1/models", auth=("key-of-hook", "wrong")).status_code == 401


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key_env": "KEY_first"}, "callers.second.key_env: .*same key"),
        ({"key_env": "UNSET"}, "UNSET is not set"),
        ({"models": ["locl"]}, "callers.second.models: .*Did you mean 'local'"),
    ],
)
def test_invalid_caller_error_names_the_field(callers, change, message):
    config = callers(first={"allow": ["metrics"]}, second={"allow": ["metrics"], **change})
    with pytest.raises(InvalidRequest, match=message):
        parse_settings({"callers": config})


def test_sighup_reloads_valid_config_without_interrupting_evaluations(gunicorn, fake, callers):
    released = threading.Event()
    model = fake(lambda body: FakeReply("A", delay=0 if released.is_set() else 0.1))
    both = callers(ci={"allow": ["evaluations"]}, scrape={"allow": ["metrics"]})
    server = gunicorn(
        models={"m": model.build_config(max_concurrency=1)}, callers={"ci": both["ci"]}
    )
    good = yaml.safe_load(server.config.read_text()) | {"callers": both}

    def reload_config(text, event):
        event_count = server.read_logs().count(event)
        server.config.write_text(text)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.read_logs().count(event) > event_count)

    def scrape_metrics():
        return server.get("/metrics", headers=build_auth_headers("scrape"))

    with ThreadPoolExecutor() as pool:
        request = {"model": "m", "questions": build_sum_questions(400)}
        running = pool.submit(
            server.post_expecting, TRIVIA, request, headers=build_auth_headers("ci")
        )
        wait_until(lambda: model.calls)
        reload_config("models: [", "reload_refused")
        reload_config(
            yaml.safe_dump(good).replace("- metrics", "- metrcs"), "Did you mean 'metrics'"
        )
        assert scrape_metrics().status_code == 401
        reload_config(yaml.safe_dump(good), "reloaded")
        wait_until(lambda: scrape_metrics().ok)
        assert not running.done()
        released.set()
        assert (running.result()["status"], model.calls) == ("complete", 400)
    wait_until(lambda: len(server.get_worker_pids()) == 1)

    metrics_text = scrape_metrics().text
    assert (
        f'driftgauge_requests_total{{caller="ci",route="{TRIVIA}",status="200"}} 1' in metrics_text
    )
    assert 'driftgauge_caller_model_calls_total{caller="ci"} 400' in metrics_text
    assert '"caller":"ci"' in server.read_logs() and "key-of" not in server.read_logs()
