"""Monitors in production: slow judges, invalid rows, retries, new labels and feedback."""

import json
import logging
import stat
import subprocess
import sys
import threading
import time
from contextlib import suppress

import yaml

from driftgauge.errors import InvalidRequest
from driftgauge.monitoring import scoring_queues
from driftgauge.scorers.registry import SCORERS
from driftgauge.serialization.records import load_record, to_json_value
from driftgauge.server.config import read_settings
from driftgauge_client import Client
from tests.monitoring.test_observations import (
    COUNT,
    POLITE,
    RATED,
    RATING,
    SKIPPED,
    SUM,
    UNSCORED,
    post_observations,
)
from tests.support import otlp
from tests.support.fake_openai import FakeReply
from tests.support.prometheus import parse_samples
from tests.support.servers import wait_until

RECEIVED = "driftgauge_monitor_observations_total"
HANGING_REPLY = FakeReply(RATING, delay=600)


def get_log_fields(caplog, event="low_score"):
    return [record.fields for record in caplog.records if record.message == event]


def test_hung_judge_does_not_delay_inline_scores(gunicorn, fake):
    monitor = {"judge": "judge", "scorers": [POLITE, {**RATED, "sample_rate": 0.01}]}
    release = threading.Event()
    judge = fake(lambda body: release.wait(60) and RATING)
    server = gunicorn(models={"judge": judge}, monitors={"m": monitor})
    plain, listening = Client(server.url), Client(server.url, on_results=lambda results: None)
    for _ in range(3):
        for client in plain, listening:
            for _ in range(500):
                client.observe("m", input="Hi", output="please")
    wait_until(lambda: server.sum_metric_samples(COUNT, scorer="polite") == 3000, 30)
    assert plain.observer.flush(30) and plain.observer.sent == 1500
    assert not plain.observer.dropped and not listening.observer.dropped
    release.set()
    assert listening.observer.flush(30) and listening.observer.sent == 1500


def test_the_queue_sheds_at_random_and_every_observation_is_accounted_for(
    serve, fake, name, monkeypatch
):
    monkeypatch.setattr(scoring_queues, "MAX_QUEUED", 60)
    judge = fake(RATING)
    monitor = {"judge": "judge", "scorers": [POLITE, RATED], "labels": ["half"]}
    app = serve(models={"judge": judge}, monitors={name: monitor})
    rows = [{"input": "Hi", "output": "x", "labels": {"half": i // 200}} for i in range(400)]
    reply = app.post_expecting(
        "/v1/observations", {"monitor": name, "observations": rows, "wait": False}
    )
    assert all(r["scores"] == {"polite": 0} and r["queued"] == ["rated"] for r in reply["results"])
    wait_until(lambda: app.sum_metric_samples(COUNT, scorer="rated") == 60)
    assert app.sum_metric_samples(SKIPPED, reason="shed") == 340 and judge.calls == 60
    assert 10 < app.sum_metric_samples(COUNT, scorer="rated", half="0") < 50


def test_hung_judge_times_out_without_blocking_the_embedder(serve, fake, name):
    near = {"type": "nearest_reference", "texts": ["hello"]}
    monitor = {"judge": "judge", "embedder": "e", "scorers": [RATED, near], "timeout_seconds": 3}
    app = serve(
        models={"judge": fake(HANGING_REPLY)},
        embedders={"e": fake("").build_config()},
        monitors={name: monitor},
    )
    app.post(
        "/v1/traces",
        data=otlp.serialize_export([otlp.build_chat_span("Hi", "hello")], name),
        headers=otlp.PROTOBUF,
    )
    wait_until(lambda: app.sum_metric_samples(COUNT, scorer="nearest_reference") == 1)
    wait_until(lambda: app.sum_metric_samples(UNSCORED, scorer="rated", reason="timeout") == 1)


def test_where_lower_is_better_the_high_scores_are_logged(serve, name, caplog):
    leak = {"type": "regex", "name": "leak", "pattern": "sk-[a-z]+", "better": "lower"}
    app = serve(monitors={name: {"scorers": [{**leak, "ceiling": 0.01}], "labels": ["v"]}})
    with caplog.at_level(logging.INFO, "driftgauge"):
        post_observations(
            app, name, [{"id": "a", "output": "sk-abc"}, {"id": "b", "output": "Hi"}], v="2"
        )
    expected = {"monitor": name, "scorer": "leak", "id": "a", "score": 1, "labels": {"v": "2"}}
    assert get_log_fields(caplog) == [expected]
    assert app.sum_metric_samples("driftgauge_monitor_ceiling_ratio", monitor=name) == 0.01
    assert (
        app.sum_metric_samples("driftgauge_monitor_scorer_info", monitor=name, better="lower") == 1
    )


def test_invalid_rows_are_rejected_individually(serve, name):
    app = serve(monitors={name: {"scorers": [POLITE]}})
    rows = [{"output": "please"}] * 100
    rows[7:10] = [{"id": "x", "output": 5}, {"output": "a", "labels": {"v": "1"}}, None]
    results = post_observations(app, name, rows)
    assert [i for i, result in enumerate(results) if result.get("rejected")] == [7, 8, 9]
    assert results[7]["id"] == "x" and results[7]["error"].startswith("observations[7].output")
    assert app.sum_metric_samples(COUNT, monitor=name) == 97
    assert app.sum_metric_samples("driftgauge_monitor_rejected_total", monitor=name) == 3


def test_a_batch_that_is_sent_again_counts_once(serve, name):
    app = serve(monitors={name: {"scorers": [POLITE]}})
    rows = [{"id": i, "output": "please"} for i in range(5)]
    first, again = (
        post_observations(app, name, rows),
        post_observations(app, name, [*rows, {"id": 0, "output": "no"}]),
    )
    assert [r["scores"] for r in again[:5]] == [r["scores"] for r in first]
    assert [r.get("repeated", False) for r in again] == [True] * 5 + [False]
    assert (
        app.sum_metric_samples(COUNT, monitor=name)
        == app.sum_metric_samples(RECEIVED, monitor=name)
        == 6
    )


def test_with_redis_a_retry_on_another_replica_counts_once(redis_server, serve, name):
    replicas = [serve(monitors={name: {"scorers": [POLITE]}}) for _ in range(2)]
    for app in replicas:
        post_observations(app, name, [{"id": "a", "output": "please"}])
    assert [app.sum_metric_samples(COUNT, monitor=name) for app in replicas] == [1, 0]


def test_feedback_is_scored_separately_and_unused_ratings_are_rejected(serve, name):
    scorers = [POLITE, {"type": "reported", "name": "thumbs_up"}]
    app = serve(monitors={name: {"scorers": scorers}})
    rows = [
        {"id": "a", "output": "please"},
        {"id": "a", "scores": {"thumbs_up": False}},
        {"output": "please", "human": {"thumbs_up": 1}},
        {"output": "please", "human": 4},
        {"scores": {"thumbs_up": 7}},
    ]
    answer, feedback, rated, unread, out_of_range = post_observations(app, name, rows)
    assert (answer["scores"], feedback["scores"]) == ({"polite": 1}, {"thumbs_up": 0})
    assert answer["unscored"] == feedback["unscored"] == {}
    assert rated["scores"] == {"polite": 1, "thumbs_up": 1}
    assert unread["rejected"] and "{type: reported, name: human}" in unread["error"]
    assert out_of_range["unscored"] == {"thumbs_up": "out_of_range"}
    assert (
        app.sum_metric_samples(COUNT, scorer="thumbs_up"),
        app.sum_metric_samples(SUM, scorer="thumbs_up"),
    ) == (2, 1)


def test_input_scorer_has_no_better_direction(serve, name, tmp_path):
    asks = "{type: contains, name: refunds, value: refund, on: input}"
    (path := tmp_path / "config.yaml").write_text(f"monitors: {{m: {{scorers: [{asks}]}}}}")
    [options] = read_settings(path).monitors["m"].scorers
    app = serve(monitors={name: {"scorers": [to_json_value(options)]}})
    [result] = post_observations(app, name, [{"input": "I want a refund", "output": "No."}])
    assert result["scores"] == {"refunds": 1}
    assert (
        app.sum_metric_samples("driftgauge_monitor_scorer_info", monitor=name, better="neither")
        == 1
    )


def test_idle_label_values_are_evicted_and_folded_values_are_reported(serve, name, monkeypatch):
    app = serve(monitors={name: {"scorers": [POLITE], "labels": ["v"], "max_label_values": 2}})

    def send_label(value):
        body = {"monitor": name, "labels": {"v": value}, "observations": [{"output": "x"}]}
        return app.post_expecting("/v1/observations", body).get("folded")

    assert [send_label(value) for value in "abc"] == [None, None, {"v": ["c"]}]
    later = time.time() + 1000
    monkeypatch.setattr(time, "time", lambda: later)
    assert [send_label(value) for value in "bc"] == [None, None]
    matches = [
        s for s in parse_samples(app.get("/metrics").text, COUNT) if s.labels["monitor"] == name
    ]
    assert {s.labels["v"]: s.value for s in matches} == {"": 0, "b": 2, "c": 1}
    assert app.sum_metric_samples(RECEIVED, monitor=name) == 5


def test_call_limit_excludes_embedder_calls(serve, fake, name):
    judge = fake(json.dumps({"questions": ["Where is it?"] * 3, "noncommittal": False}))
    scorers = [{"type": "answer_relevance"}]
    monitor = {"judge": "judge", "embedder": "e", "scorers": scorers, "max_calls_per_hour": 10}
    app = serve(
        models={"judge": judge}, embedders={"e": fake("").build_config()}, monitors={name: monitor}
    )
    results = post_observations(
        app, name, [{"input": f"Where is {i}?", "output": "Here."} for i in range(20)]
    )
    assert sum("answer_relevance" in result["scores"] for result in results) == 10


def test_capture_is_masked_private_and_capped(serve, name, tmp_path, caplog):
    path, small = tmp_path / "failures.jsonl", tmp_path / "small.jsonl"
    monitors = {
        name: {"scorers": [POLITE], "capture": {"path": str(path), "per_hour": 3}},
        "small": {"scorers": [POLITE], "capture": {"path": str(small), "max_bytes": 500}},
    }
    app = serve(monitors=monitors)
    row = {
        "id": "ann@mail.org",
        "input": "I am ann@mail.org",
        "output": "Card 4111 1111 1111 1111",
        "vars": {"card": 4111111111111111},
    }
    for monitor in monitors:
        post_observations(app, monitor, ["please", *[row] * 10])
    text = path.read_text()
    assert len({json.loads(line)["id"] for line in text.splitlines()}) == 3
    assert "ann@" not in text and "4111" not in text and "please" not in text
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert 0 < small.stat().st_size <= 500 and len(get_log_fields(caplog, "capture_failed")) == 1


def test_captured_cases_fail_a_gate_until_the_model_is_fixed(gunicorn, fake, tmp_path):
    model = fake("I can't help with that.")
    scorers = [
        {"type": "refusal", "ceiling": 0.05, "sample_rate": 1},
        {"type": "reported", "name": "thumbs_up"},
    ]
    monitor = {"scorers": scorers, "capture": {"path": str(tmp_path / "failures.jsonl")}}
    server = gunicorn(models={"prod": model}, monitors={"support": monitor})
    spans = [
        otlp.build_chat_span("A refund?", "I can't help with that."),
        otlp.build_chat_span("A refund!", "", "refusal"),
    ]
    server.post(
        "/v1/traces",
        data=otlp.serialize_export([*spans, otlp.build_chat_span("Hi", "Hi")]),
        headers=otlp.PROTOBUF,
    )

    def run_suite(**extra_fields):
        evaluation = {
            "kind": "cases",
            "cases": "failures.jsonl",
            "scorers": scorers,
            **extra_fields,
        }
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump({"evaluations": {"e": evaluation}}))
        command = [
            sys.executable,
            "-m",
            "driftgauge_client",
            "run",
            "suite.yaml",
            "--url",
            server.url,
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run_suite().returncode == run_suite(model="prod", outputs="replace").returncode == 1
    model.respond = "Of course."
    assert run_suite(model="prod", outputs="replace").returncode == 0 and model.calls == 4


def test_a_replica_is_ready_only_once_its_monitors_models_have_loaded(
    serve, gunicorn, tmp_path, name
):
    monitor = {"scorers": [{"type": "nearest_reference", "texts": ["Hello"]}]}
    app = serve(monitors={name: monitor})
    wait_until(lambda: app.get("/readyz").status_code == 200)
    empty = dict.fromkeys(["DRIFTGAUGE_CACHE_DIR", "HF_HUB_CACHE"], str(tmp_path))
    app = gunicorn(env={**empty, "HF_HUB_OFFLINE": "1"}, monitors={name: monitor})
    wait_until(lambda: "did not load" in app.get("/readyz").text)
    assert (app.get("/readyz").status_code, app.get("/healthz").status_code) == (503, 200)


def test_every_scorer_with_default_options_handles_incomplete_observations(serve, fake, name):
    rows = [{"input": "Hi", "output": "Hello"}, {"input": "Hi"}, {}]
    scorers = [{"type": "classification", "labels": ["a", "b"]}]
    for kind in (kind for kind, scorer in SCORERS.items() if not scorer.uses_local_model):
        with suppress(InvalidRequest):
            scorers.append(to_json_value(load_record(SCORERS[kind].Options, {"type": kind})))
    monitor = {"scorers": scorers, "judge": "judge", "embedder": "e"}
    models = {"models": {"judge": fake("?")}, "embedders": {"e": fake("").build_config()}}
    app = serve(**models, monitors={name: monitor})
    results = post_observations(app, name, rows)
    reasons = {reason for result in results for reason in result["unscored"].values()}
    assert "scorer_error" not in reasons and not any("queued" in result for result in results)
    text, counts = app.get("/metrics").text, (COUNT, "driftgauge_monitor_value_count")
    matches = [
        sample for count in (*counts, UNSCORED, SKIPPED) for sample in parse_samples(text, count)
    ]
    for metric in app.service.monitors[name].series:
        labels = {"monitor": name, "scorer": metric}.items()
        counted = sum(sample.value for sample in matches if labels <= sample.labels.items())
        assert counted == (0 if metric == "reported" else 3), metric
