import json
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from driftgauge.errors import InvalidRequest
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.prometheus import parse_samples, run_promtool
from tests.support.servers import wait_until

COUNT, SUM = "driftgauge_monitor_score_ratio_count", "driftgauge_monitor_score_ratio_sum"
UNSCORED, SKIPPED = "driftgauge_monitor_unscored_total", "driftgauge_monitor_skipped_total"
POLITE = {"type": "contains", "name": "polite", "value": "please"}
RATED = {"type": "g_eval", "name": "rated", "criteria": "Kind.", "steps": ["Read."], "samples": 1}
RATING = '{"score": 4, "reason": "Kind enough."}'


def post_observations(app, monitor, outputs, status=200, **labels):
    cases = [{"input": "Hi", "output": o} if isinstance(o, str) else o for o in outputs]
    body = {"monitor": monitor, "labels": labels, "observations": cases}
    reply = app.post_expecting("/v1/observations", body, status)
    return reply.get("results", reply)


@pytest.fixture
def start_judged_app(serve, fake, name):
    def start_app(answer=RATING, scorer=RATED, retries=0, **options):
        judge = fake(answer)
        monitor = {"judge": "judge", "scorers": [POLITE, scorer], **options}
        models = {"judge": judge.build_config(max_retries=retries)}
        return serve(models=models, monitors={name: monitor}), judge

    return start_app


def test_scores_are_returned_and_exported_in_zero_initialized_series(serve, name):
    scorers = [{**POLITE, "floor": 0.8}, {"type": "length"}]
    app = serve(monitors={name: {"scorers": scorers, "labels": ["version"]}})
    text = app.get("/metrics").text
    assert [s.value for s in parse_samples(text, COUNT) if s.labels["monitor"] == name] == [0]

    results = post_observations(app, name, [{"id": "a", "output": "please"}, "no"], version="v2")
    assert results[0]["id"] == "a" and results[0]["unscored"] == {}
    assert [r["scores"] for r in results] == [
        {"polite": 1, "length": 6},
        {"polite": 0, "length": 2},
    ]
    assert app.sum_metric_samples(COUNT, monitor=name, version="v2") == 2
    assert app.sum_metric_samples(SUM, monitor=name) == 1
    assert app.sum_metric_samples("driftgauge_monitor_value_sum", monitor=name) == 8
    assert (
        app.sum_metric_samples(
            "driftgauge_monitor_score_squares_total", monitor=name, scorer="length"
        )
        == 40
    )
    assert app.sum_metric_samples("driftgauge_monitor_floor_ratio", monitor=name) == 0.8


def test_unscored_metric_does_not_affect_other_metrics(serve, name):
    app = serve(monitors={name: {"scorers": [POLITE, {"type": "contains"}]}})
    results = post_observations(app, name, ["please", {"output": "please", "reference": ""}])
    assert [r["unscored"]["contains"] for r in results] == ["no_reference", "invalid_case"]
    assert (
        app.sum_metric_samples(COUNT, monitor=name)
        == app.sum_metric_samples(UNSCORED, monitor=name)
        == 2
    )


def test_low_scores_are_logged_by_id_alone(start_judged_app, name, caplog):
    app, _ = start_judged_app(scorer={**RATED, "log_below": 4.5})
    with caplog.at_level(logging.INFO, "driftgauge"):
        post_observations(
            app, name, [{"id": "a", "output": "secret"}, {"id": "b", "output": "please"}]
        )
    lines = [record.fields for record in caplog.records if record.message == "low_score"]
    expected = [("polite", "a", 0), ("rated", "a", 4), ("rated", "b", 4)]
    assert [(line["scorer"], line["id"], line["score"]) for line in lines] == expected
    assert "secret" not in json.dumps(lines)


def test_unsampled_scores_are_skipped_not_unscored(start_judged_app, name):
    app, judge = start_judged_app(scorer={**RATED, "sample_rate": 0.2})
    results = post_observations(app, name, ["please"] * 500)
    rated = sum("rated" in result["scores"] for result in results)
    assert 50 < rated == judge.calls < 150
    assert sum(result.get("not_sampled") == ["rated"] for result in results) == 500 - rated
    assert not any(result["unscored"] for result in results)
    assert app.sum_metric_samples(SKIPPED, monitor=name, reason="not_sampled") == 500 - rated
    assert app.sum_metric_samples(SUM, monitor=name, scorer="rated") == 0.75 * rated


def test_call_limit_stops_only_judge_scorers(start_judged_app, name):
    app, judge = start_judged_app(max_calls_per_hour=10)
    results = post_observations(app, name, ["please"] * 7) + post_observations(
        app, name, ["please"] * 7
    )
    results += post_observations(app, name, ["please"])
    assert judge.calls == 10
    assert [r["unscored"] for r in results] == [{}] * 10 + [{"rated": "budget"}] * 5
    assert app.sum_metric_samples(COUNT, monitor=name, scorer="polite") == 15
    assert (
        app.sum_metric_samples(SKIPPED, monitor=name),
        app.sum_metric_samples(UNSCORED, monitor=name),
    ) == (5, 0)


def test_call_limit_is_used_for_complete_scores(start_judged_app, name):
    app, judge = start_judged_app(scorer={**RATED, "samples": 5}, max_calls_per_hour=22)
    assert sum("rated" in r["scores"] for r in post_observations(app, name, ["please"] * 50)) == 4
    assert judge.calls == 22


def test_retries_count_against_the_call_limit(start_judged_app, name):
    app, judge = start_judged_app(FakeReply(status=500), retries=5, max_calls_per_hour=2)
    post_observations(app, name, ["please"] * 3)
    assert judge.calls == 2


def test_failed_judge_is_retried_on_the_next_request(start_judged_app, name):
    app, judge = start_judged_app(FakeReply(status=401))
    [result] = post_observations(app, name, ["please"])
    assert (result["scores"], list(result["unscored"])) == ({"polite": 1}, ["rated"])
    assert app.sum_metric_samples(UNSCORED, monitor=name) == 1
    judge.respond = RATING
    assert post_observations(app, name, ["please"])[0]["scores"]["rated"] == 4


def test_a_slow_judge_times_out(start_judged_app, name):
    app, _ = start_judged_app(FakeReply(RATING, delay=600), timeout_seconds=1)
    [result] = post_observations(app, name, ["please"])
    assert (result["scores"], result["unscored"]) == ({"polite": 1}, {"rated": "timeout"})


def test_the_judge_writes_its_steps_once(start_judged_app, name):
    def build_reply(body):
        return RATING if "please" in get_prompt(body) else '{"steps": ["Read."]}'

    app, judge = start_judged_app(
        build_reply, {key: RATED[key] for key in RATED.keys() - {"steps"}}
    )
    for _ in range(3):
        assert post_observations(app, name, ["please"])[0]["scores"]["rated"] == 4
    assert judge.calls == 4


def test_outputs_are_compared_with_the_nearest_reference_text(serve, fake, name):
    embedder = fake("")
    scorer = {"type": "nearest_reference", "texts": ["your parcel left today", "we refunded you"]}
    monitor = {"embedder": "words", "scorers": [scorer]}
    app = serve(embedders={"words": embedder.build_config()}, monitors={name: monitor})
    results = post_observations(app, name, ["we refunded you"]) + post_observations(
        app, name, ["buy crypto now"]
    )
    near, far = (result["scores"]["nearest_reference"] for result in results)
    assert near == pytest.approx(1) and far < 0.5
    assert post_observations(app, name, [""])[0]["scores"] == {"nearest_reference": 0}
    assert sum("your parcel left today" in body["input"] for body in embedder.requests) == 1


@pytest.mark.parametrize(("labels", "max_series"), [(["a"], 22), (["a", "b", "c"], 102)])
def test_label_cardinality_is_bounded(serve, name, labels, max_series):
    app = serve(monitors={name: {"scorers": [POLITE], "labels": labels}})
    values = (map(str, (i, i % 19, i % 23)) for i in range(10_000))
    rows = [{"output": "please", "labels": dict(zip(labels, v, strict=False))} for v in values]
    post_observations(app, name, rows)
    series = [
        s for s in parse_samples(app.get("/metrics").text, COUNT) if s.labels["monitor"] == name
    ]
    assert len(series) <= max_series and sum(s.value for s in series) == 10_000
    assert app.sum_metric_samples(COUNT, monitor=name, a="other") == 10_000 - 20


def test_rejects_invalid_requests(serve, name):
    app = serve(monitors={name: {"scorers": [POLITE], "labels": ["version"]}})
    assert name in post_observations(app, name + "x", ["a"], 422)["detail"]
    assert "'version'" in post_observations(app, name, ["a"], 422, versoin="1")["detail"]
    post_observations(app, name, [{"output": "a", "scorers": [RATED]}], 422)
    post_observations(app, name, [], 422)
    assert app.sum_metric_samples("driftgauge_monitor_observations_total", monitor=name) == 0


@pytest.mark.parametrize(
    ("monitor", "message"),
    [
        ({"scorers": [RATED]}, "judge"),
        ({"scorers": [RATED], "judge": "nobody"}, "judge"),
        ({"scorers": [POLITE, POLITE]}, "polite"),
        ({"scorers": [{**POLITE, "floor": 80}]}, "floor"),
        ({"scorers": [{**POLITE, "sample_rate": 2}]}, "sample_rate"),
        ({"scorers": [POLITE], "labels": ["le"]}, "labels"),
        ({"scorers": [POLITE], "labels": ["a-b"]}, "labels"),
        ({"scorers": [POLITE], "embedder": "nothing"}, "embedder"),
    ],
)
def test_invalid_monitor_fails_at_startup(serve, name, monitor, message):
    with pytest.raises(InvalidRequest, match=f"monitors.{name}.*{message}"):
        serve(monitors={name: monitor})


def test_replicas_share_the_call_limit_and_survive_a_redis_outage(
    redis_server, start_judged_app, name
):
    (first, a), (second, b) = (
        start_judged_app(max_calls_per_hour=10),
        start_judged_app(max_calls_per_hour=10),
    )
    post_observations(first, name, ["please"] * 7)
    post_observations(second, name, ["please"] * 7)
    assert (a.calls, b.calls) == (7, 3)
    redis_server.kill()
    redis_server.wait()
    results = post_observations(first, name, ["please"] * 7)
    assert a.calls == 10 and all(result["scores"]["polite"] for result in results)


def test_workers_share_series_and_call_limit_across_a_worker_crash(gunicorn, fake):
    judge = fake(RATING)
    monitors = {
        "plain": {"scorers": [POLITE, {"type": "length"}]},
        "capped": {"scorers": [RATED], "judge": "judge", "max_calls_per_hour": 10},
        "labelled": {"scorers": [POLITE], "labels": ["user"], "max_label_values": 5},
    }
    server = gunicorn("--workers", "2", models={"judge": judge}, monitors=monitors)
    workers = wait_until(lambda: len(pids := server.get_worker_pids()) == 2 and pids)

    def send_observations(user):
        post_observations(server, "plain", ["please", "no"])
        post_observations(server, "labelled", ["please"], user=f'{user}"\n\\')

    # Pausing one worker makes the other take the requests.
    for paused in workers:
        wait_until(lambda: server.get("/readyz").ok)
        os.kill(paused, signal.SIGSTOP)
        try:
            post_observations(server, "capped", ["please"] * 20)
            for user in range(10):
                send_observations(f"{paused}-{user}")
        finally:
            os.kill(paused, signal.SIGCONT)
    assert judge.calls == 10

    os.kill(workers[0], signal.SIGKILL)
    wait_until(lambda: len(set(server.get_worker_pids()) - {workers[0]}) == 2)
    assert server.sum_metric_samples(COUNT, monitor="plain") == 40
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send_observations, range(20)))
    text = server.get("/metrics").text
    run_promtool("check", "metrics", text=text)
    counts = parse_samples(text, COUNT)
    assert [s.value for s in counts if s.labels["monitor"] == "plain"] == [80]
    labelled = sorted(s.value for s in counts if s.labels["monitor"] == "labelled")
    assert labelled == [0, 1, 1, 1, 1, 1, 35]
