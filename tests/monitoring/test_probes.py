import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from driftgauge.errors import InvalidRequest
from tests.support.fake_openai import FakeReply
from tests.support.prometheus import parse_samples, run_promtool
from tests.support.servers import wait_until
from tests.support.trivia_questions import (
    build_sum_questions,
    find_question_numbers,
    reply_75_percent_correct,
)

SMOKE = {"kind": "trivia", "questions": build_sum_questions(20)}
PATH = "/probe?module=smoke&target=prod"
TIMEOUT = "X-Prometheus-Scrape-Timeout-Seconds"


@pytest.fixture
def start_probed_app(serve, fake):
    def start_app(answer, **options):
        model = fake(answer)
        models = {"prod": model.build_config(max_retries=0)}
        return serve(models=models, probes={"smoke": {**SMOKE, **options}}), model

    return start_app


def scrape_probe(app, **options):
    reply = app.get(PATH, **options)
    assert reply.status_code == 200, reply.text
    run_promtool("check", "metrics", text=reply.text)
    return reply.text


def get_gauge(text, name, **labels):
    matches = parse_samples(text, f"driftgauge_probe_{name}")
    [value] = [sample.value for sample in matches if labels.items() <= sample.labels.items()]
    return value


async def reply_slowly(body):
    await asyncio.sleep(0.3)
    return reply_75_percent_correct(body)


def test_a_probe_gives_scores_intervals_counts_and_the_version(start_probed_app):
    app, _ = start_probed_app(reply_75_percent_correct, gate=[{"metric": "accuracy", "min": 0.9}])
    text = scrape_probe(app, headers={TIMEOUT: "30"})
    low, value, high = (
        get_gauge(text, f"score{s}_ratio", metric="accuracy") for s in ("_low", "", "_high")
    )
    assert 0.4 < low < value == 0.75 < high < 1
    assert get_gauge(text, "success") == get_gauge(text, "model_info", version="fake-1") == 1
    assert get_gauge(text, "scores", metric="accuracy") == get_gauge(text, "items_scored") == 20
    assert (get_gauge(text, "timeout_seconds"), get_gauge(text, "gate_passed")) == (29.5, 0)
    assert "driftgauge_probe_" not in app.get("/metrics").text


def test_probe_reports_a_changed_model_version(start_probed_app):
    app, model = start_probed_app("A", min_interval_seconds=0)
    scrape_probe(app)
    model.respond = FakeReply("A", version='new "one"')
    assert "fake-1" not in wait_until(lambda: "new" in (text := scrape_probe(app)) and text)


@pytest.mark.parametrize(
    "answer",
    [
        FakeReply(status=500),
        FakeReply(status=401),
        FakeReply("A", delay=600),
        lambda body: FakeReply("A", delay=600 * (find_question_numbers(body)[0] > 9)),
        lambda body: FakeReply(
            "A", finish="length" if find_question_numbers(body)[0] > 9 else "stop"
        ),
    ],
    ids=["errors", "bad key", "hangs", "half hangs", "half cut off"],
)
def test_a_failed_probe_gives_no_score(start_probed_app, answer):
    text = scrape_probe(start_probed_app(answer)[0], headers={TIMEOUT: "1.5"})
    assert get_gauge(text, "success") == 0
    assert "_ratio" not in text


def test_overlapping_and_frequent_scrapes_share_one_run(start_probed_app):
    app, model = start_probed_app(reply_slowly)
    with ThreadPoolExecutor(8) as pool:
        texts = {*pool.map(lambda _: app.client.application.test_client().get(PATH).text, range(8))}
    assert texts == {scrape_probe(app)}
    assert model.calls == 20


def test_failed_probe_result_is_cached(start_probed_app):
    app, model = start_probed_app(FakeReply("A", finish="length"))
    first, calls = scrape_probe(app), model.calls
    assert (scrape_probe(app), model.calls) == (first, calls)


def test_workers_share_one_run(gunicorn, fake):
    model = fake(reply_slowly)
    server = gunicorn("--workers", "2", models={"prod": model}, probes={"smoke": SMOKE})
    wait_until(lambda: len(server.get_worker_pids()) == 2)
    with ThreadPoolExecutor(8) as pool:
        texts = set(pool.map(lambda _: server.get(PATH).text, range(64)))
    assert [get_gauge(text, "success") for text in texts] == [1]
    assert model.calls == 20
    run_promtool("check", "metrics", text=server.get("/metrics").text)


def test_replicas_share_one_run_and_survive_a_redis_outage(redis_server, serve, fake):
    model = fake(reply_75_percent_correct)
    first, second = (serve(models={"prod": model}, probes={"smoke": SMOKE}) for _ in range(2))
    assert scrape_probe(first) == scrape_probe(second)
    assert model.calls == 20
    redis_server.kill()
    redis_server.wait()
    assert get_gauge(scrape_probe(second), "success") == 1


def test_invalid_parameters_make_no_model_calls(start_probed_app, monkeypatch):
    app, model = start_probed_app("A")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    queries = ["", "module=smoke", "module=smok&target=prod", "module=smoke&target=openai/any"]
    assert {app.get(f"/probe?{query}").status_code for query in queries} == {400}
    for seconds in ("soon", "nan", "0", "-1"):
        assert app.get(PATH, headers={TIMEOUT: seconds}).status_code == 400
    assert model.calls == 0


@pytest.mark.parametrize("invalid_options", [{"kind": "quiz"}, {"amuont": 5}, {"model": "local"}])
def test_invalid_probe_fails_at_startup(start_probed_app, invalid_options):
    with pytest.raises(InvalidRequest, match=f"probes.smoke.*{next(iter(invalid_options))}"):
        start_probed_app("A", **invalid_options)


def test_probe_fails_only_on_an_incompatible_target(serve, fake):
    probes = {"smoke": {**SMOKE, "grounding": True}}
    app = serve(models={"prod": fake("A").build_config(api="responses")}, probes=probes)
    assert get_gauge(scrape_probe(app), "success") == 1
    assert get_gauge(app.get("/probe?module=smoke&target=local").text, "success") == 0
