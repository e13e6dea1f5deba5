import json
import platform

import pytest

from driftgauge import __version__
from tests.support.trivia_questions import build_sum_questions

TRIVIA = "/v1/evaluations/trivia"
JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ('{"model": "local",}', 400, "strict JSON"),
        ('{"model": "local", "seed": NaN}', 400, "strict JSON"),
        ('{"model": "\\ud800"}', 400, "strict JSON"),
        pytest.param("[" * 100_000, 400, "depth", id="deep"),
        ("[]", 422, "Invalid input"),
        ('{"model": "local", "ammount": 3}', 422, "ammount: Unknown field. Did you mean 'amount'?"),
        ('{"model": "locl"}', 422, "Did you mean 'local'?"),
        ('{"model": "local", "amount": 2.5}', 422, "amount"),
        ('{"model": "local", "rotate": "yes"}', 422, "rotate"),
        ('{"model": "local", "params": {"temperature": "1"}}', 422, "params.temperature"),
        ('{"model": "local", "questions": [{}]}', 422, "questions[0].question"),
        ('{"model": "local", "resume": {"kind": "trivia"}}', 422, "resume.format"),
    ],
)
def test_invalid_body_returns_problem_details_with_the_cause(serve, body, status, message):
    reply = serve().post(TRIVIA, data=body, headers=JSON)
    assert (reply.status_code, reply.content_type) == (status, "application/problem+json")
    assert reply.json["status"] == status and message in reply.json["detail"]


def test_unknown_paths_and_methods_return_problem_details(serve):
    app = serve()
    assert app.get("/v1/nothing").json["status"] == 404
    assert "POST" in app.get(TRIVIA).headers["Allow"]


def test_all_routes_except_health_and_docs_require_a_key(serve, monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_API_KEYS", "first, second")
    app = serve()
    for path in ("/healthz", "/readyz", "/docs", "/docs/swagger-ui.css", "/openapi.yaml"):
        assert app.get(path).status_code == 200
    for path in ("/metrics", "/v1/models"):
        for wrong in ("", "Bearer", "Bearer firs", "Basic first", "Bearer é"):
            refused = app.get(path, headers={"Authorization": wrong})
            assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
        headers = {"Authorization": "Bearer second", "Host": "gauge.example"}
        assert app.get(path, headers=headers).status_code == 200


def test_cross_site_requests_are_rejected_without_keys(serve):
    app, body = serve(), json.dumps({"model": "local", "dry_run": True})
    for headers, status in [
        ({"Content-Type": "text/plain"}, 415),
        ({**JSON, "Host": "rebound.example:8080"}, 403),
        ({**JSON, "Host": "127.0.0.1.example"}, 403),
        ({**JSON, "Sec-Fetch-Site": "cross-site"}, 403),
        ({**JSON, "Host": "[::1]:8080", "Sec-Fetch-Site": "same-origin"}, 200),
    ]:
        assert app.post(TRIVIA, data=body, headers=headers).status_code == status


def test_a_body_over_the_limit_is_refused_with_or_without_a_length(gunicorn):
    server, body = gunicorn(limits={"max_body_bytes": 2000}), b" " * 3000 + b"{}"
    assert server.post(TRIVIA, data=body, headers=JSON).status_code == 413
    assert server.post(TRIVIA, data=iter([body]), headers=JSON).status_code == 413


def test_logs_are_json_with_a_request_id_and_no_text_or_key(gunicorn, fake):
    model = fake("A").build_config(api_key_env="MODEL_KEY")
    server = gunicorn(models={"m": model}, env={"MODEL_KEY": "hush", "DRIFTGAUGE_API_KEYS": "shh"})
    headers = {"Authorization": "Bearer shh", "X-Request-Id": "trace-7"}
    reply = server.post(
        TRIVIA, json={"model": "m", "questions": build_sum_questions(2)}, headers=headers
    )
    assert reply.headers["X-Request-Id"] == "trace-7"
    last = [json.loads(line) for line in server.read_logs().splitlines()][-1]
    assert (last["request_id"], last["route"], last["status"]) == ("trace-7", TRIVIA, 200)
    assert not any(secret in server.read_logs() for secret in ("hush", "shh", "plus 1"))
    assert "hush" not in reply.text


def test_metrics_are_summed_over_workers(gunicorn, fake):
    server = gunicorn("--workers", "2", models={"m": fake("1")})
    for _ in range(10):
        server.evaluate("trivia", model="m", questions=build_sum_questions(3))
    score = {"evaluation": "trivia", "metric": "accuracy", "model": "m"}
    assert server.sum_metric_samples("driftgauge_score_ratio_count", **score) == 30
    assert server.sum_metric_samples("driftgauge_score_ratio_sum", **score) == 10
    assert server.sum_metric_samples("driftgauge_model_calls_total", model="m", outcome="ok") == 30
    assert server.sum_metric_samples("driftgauge_model_tokens_total", direction="input") == 300
    assert server.sum_metric_samples("driftgauge_requests_total", route=TRIVIA, status="200") == 10


@pytest.mark.parametrize("worker_count", [1, 3])
def test_build_info_is_one_with_any_number_of_workers(gunicorn, worker_count):
    server = gunicorn("--workers", str(worker_count))
    labels = {"version": __version__, "python_version": platform.python_version()}
    assert server.sum_metric_samples("driftgauge_build_info", **labels) == 1
    assert server.get("/metrics").text.count("driftgauge_build_info{") == 1
