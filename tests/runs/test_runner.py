"""Streaming, dry runs, budgets and resuming, through HTTP."""

import json

import pytest

from driftgauge.evaluations.registry import EVALUATION_KINDS
from tests.support.fake_openai import FakeReply
from tests.support.timings import strip_timings
from tests.support.trivia_questions import (
    build_sum_questions,
    find_question_numbers,
    reply_75_percent_correct,
)

REQUEST = {"model": "m", "questions": build_sum_questions(40)}
NDJSON = {"Accept": "application/x-ndjson"}


def stream_events(app, **request):
    reply = app.post("/v1/evaluations/trivia", json={**REQUEST, **request}, headers=NDJSON)
    assert reply.headers["Content-Type"] == "application/x-ndjson"
    return [json.loads(line) for line in reply.text.splitlines()]


def test_stream_has_header_all_items_and_report(serve, fake):
    start, *events, last = stream_events(serve(models={"m": fake(reply_75_percent_correct)}))
    assert (start["event"], start["planned"], last["event"]) == ("start", 40, "report")
    assert start["report"]["signature"] == last["report"]["signature"]
    items = {event["item"]["id"]: event["item"] for event in events if event["event"] == "item"}
    assert items == {item["id"]: item for item in last["report"]["items"]}
    assert events[-1]["done"] == events[-1]["usage"]["calls"] == 40


def test_dry_run_estimates_without_calls(serve, fake):
    model = fake("A")
    app = serve(models={"m": model.build_config(price={"input": 1, "output": 2})})
    estimate = app.evaluate("trivia", **REQUEST, rotate=True, dry_run=True)["estimate"]
    assert (estimate["calls"], model.calls) == (160, 0)
    tokens = estimate["input_tokens"] + 2 * estimate["output_tokens"]
    assert estimate["cost_usd"] == pytest.approx(tokens / 1e6) and tokens > 160 * 20


def test_budget_gives_partial_report_that_resume_completes(serve, fake):
    model = fake(reply_75_percent_correct)
    app = serve(models={"m": model})
    partial = app.evaluate("trivia", **REQUEST, budget={"max_calls": 15})
    assert (partial["status"], partial["stopped"]["reason"], model.calls) == (
        "partial",
        "budget",
        15,
    )
    assert partial["counts"]["unscored"] == {"budget": 25}
    assert partial["metrics"]["accuracy"]["unscored"] == 25

    resumed = app.evaluate("trivia", **REQUEST, resume=partial)
    assert (resumed["status"], resumed["counts"]["resumed"], model.calls) == ("complete", 15, 40)
    uninterrupted = app.evaluate("trivia", **REQUEST, budget={"max_calls": 40})
    for part in ("status", "items", "metrics", "breakdowns", "subject"):
        assert strip_timings(resumed[part]) == strip_timings(uninterrupted[part])


def test_resumes_from_header_and_subset_of_items(serve, fake):
    model = fake(reply_75_percent_correct)
    app = serve(models={"m": model})
    start, *_, last = stream_events(app)
    checkpoint = {**start["report"], "items": last["report"]["items"][:30]}
    assert strip_timings(
        app.evaluate("trivia", **REQUEST, resume=checkpoint)["items"]
    ) == strip_timings(last["report"]["items"])
    assert model.calls == 50


@pytest.mark.parametrize("kind", EVALUATION_KINDS)
def test_resumes_from_items_without_evidence(serve, fake, kind):
    model = fake('{"winner": "A"}' if kind == "pairwise" else "A")
    app = serve(models={"local": model}, embedders={"builtin": model.build_config()})
    request = {
        **EVALUATION_KINDS[kind].evaluation_type.example,
        **({"rotate": True} if kind == "trivia" else {}),
    }
    report = app.evaluate(kind, **request)
    kept = ("id", "unit", "scores", "unscored", "weights", "not_applicable")
    items = [{key: item[key] for key in kept if key in item} for item in report["items"]]
    resumed = app.evaluate(kind, **request, resume={**report, "items": items})
    assert resumed["metrics"] == report["metrics"] and resumed["counts"]["resumed"]


def test_invalid_gate_makes_no_judge_call(serve, fake):
    judge = fake('{"steps": ["Read it."]}')
    request = {"cases": [{"output": "Hi"}], "scorers": [{"type": "g_eval", "criteria": "Polite."}]}
    gate = [{"metric": "geval", "min": 3}]
    problem = serve(models={"j": judge}).evaluate("cases", 422, **request, judge="j", gate=gate)
    assert "Did you mean 'g_eval'?" in problem["detail"] and judge.calls == 0


def test_resume_retries_unscored_items(serve, fake):
    model = fake(
        lambda body: FakeReply("", finish="length") if find_question_numbers(body) == [3] else "A"
    )
    app = serve(models={"m": model})
    first = app.evaluate("trivia", **REQUEST)
    model.respond = "A"
    second = app.evaluate("trivia", **REQUEST, resume=first)
    assert (first["counts"]["scored"], second["counts"]["scored"], model.calls) == (39, 40, 41)
    assert "error" not in second["items"][3]


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"seed": 1}, "seed"),
        ({"questions": build_sum_questions(50)[40:]}, "questions"),
        ({"model": "other"}, "model"),
        ({"system": "Be brief."}, "system"),
    ],
)
def test_rejects_resuming_report_of_another_request(serve, fake, change, part):
    model = fake("A")
    app = serve(models={"m": model, "other": model.build_config(model="other")})
    prior_report = app.evaluate("trivia", **REQUEST)
    problem = app.evaluate("trivia", **{**REQUEST, **change}, resume=prior_report, status=422)
    assert f"differs in: {part}" in problem["errors"]["resume"]


def test_time_budget_cancels_hanging_calls(serve, fake):
    model = fake(
        lambda body: FakeReply("A", delay=600 if find_question_numbers(body) == [3] else 0)
    )
    app = serve(models={"m": model})
    app.evaluate("trivia", model="m", questions=build_sum_questions(1))
    report = app.evaluate("trivia", **REQUEST, budget={"max_seconds": 2})
    assert report["status"] == "partial"
    assert report["items"][3]["unscored"]["accuracy"] == "budget"


def test_server_call_limit_overrides_budget(serve, fake):
    model = fake("A")
    app = serve(models={"m": model}, limits={"max_calls": 10})
    problem = app.evaluate("trivia", **REQUEST, budget={"max_calls": 1000}, status=422)
    assert "needs about 40 calls" in problem["detail"]
    assert (
        "price"
        in app.evaluate("trivia", model="m", amount=5, budget={"max_cost_usd": 1}, status=422)[
            "detail"
        ]
    )
    assert model.calls == 0


@pytest.mark.parametrize(
    ("answer", "status"),
    [(FakeReply(status=500), 502), (FakeReply(status=401), 502), (FakeReply(delay=60), 504)],
)
def test_provider_failure_before_any_score_is_an_error(serve, fake, answer, status):
    app = serve(models={"m": fake(answer).build_config(max_retries=0, timeout_seconds=1)})
    request = {"questions": build_sum_questions(4)}
    assert (
        "failed before anything"
        in app.evaluate("trivia", model="m", **request, status=status)["detail"]
    )
    last = stream_events(app, **request)[-1]
    assert (last["event"], last["error"]["status"]) == ("error", status)


def test_fatal_provider_error_mid_run_gives_partial_report(serve, fake):
    model = fake(lambda body: "A" if model.calls <= 10 else FakeReply(status=401))
    report = serve(models={"m": model.build_config(max_concurrency=1)}).evaluate(
        "trivia", **REQUEST
    )
    assert (report["status"], report["counts"]["scored"], model.calls) == ("partial", 10, 11)
