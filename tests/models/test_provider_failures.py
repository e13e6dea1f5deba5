"""Provider failures, tested through the HTTP API."""

import pytest

from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.fake_vertex import FakeEndpoint, FakeVertex
from tests.support.provider_behaviors import apply_rate_limit, inject_errors
from tests.support.simulation import make_token_bucket
from tests.support.timings import strip_timings
from tests.support.trivia_questions import (
    build_sum_questions,
    find_question_numbers,
    reply_75_percent_correct,
)


@pytest.fixture
def trivia(fake, serve):
    def run(respond, count, status=200, model=None, **request):
        run.fake = fake(respond)
        app = serve(models={"m": run.fake.build_config(**model or {})})
        return app.evaluate(
            "trivia", status, model="m", questions=build_sum_questions(count), **request
        )

    return run


def test_random_errors_do_not_change_scores(trivia):
    clean = trivia(reply_75_percent_correct, 300)
    report = trivia(inject_errors(reply_75_percent_correct, 0.3), 300, model={"timeout_seconds": 1})
    scored = [item for item in report["items"] if item["scores"]]
    assert len(scored) >= 297
    expected = strip_timings(clean["items"])
    assert all(item in expected for item in strip_timings(scored))
    assert len(scored) + sum(report["counts"]["unscored"].values()) == 300


def test_unconfigured_rate_limit_leaves_no_item_unscored(trivia):
    report = trivia(
        apply_rate_limit(
            reply_75_percent_correct, make_token_bucket(50, 10), {"Retry-After": "0.2"}
        ),
        80,
    )
    assert report["counts"]["scored"] == 80


def test_max_calls_equals_provider_call_count(trivia):
    def build_reply(body):
        return FakeReply(reset=True) if trivia.fake.calls % 3 == 0 else "A"

    report = trivia(build_reply, 200, budget={"max_calls": 90})
    assert (report["status"], report["usage"]["calls"], trivia.fake.calls) == ("partial", 90, 90)


def test_timeout_leaves_one_item_unscored(trivia):
    def build_reply(body):
        return FakeReply("A", delay=60 * (find_question_numbers(body) == [3]))

    report = trivia(build_reply, 10, model={"timeout_seconds": 0.7})
    assert (report["counts"]["scored"], report["counts"]["unscored"]) == (9, {"timeout": 1})


def test_truncated_null_content_is_unscored(trivia):
    report = trivia(
        lambda b: (
            FakeReply(None, "length")
            if find_question_numbers(b) == [0]
            else reply_75_percent_correct(b)
        ),
        4,
    )
    assert report["counts"]["unscored"] == {"truncated": 1}
    assert report["metrics"]["accuracy"]["value"] == 1


def test_iterations_are_separate_calls_without_rejected_parameters(trivia):
    def build_reply(body):
        name = next((name for name in ("n", "temperature") if name in body), None)
        return FakeReply(status=400, error={"param": name}) if name else "A"

    report = trivia(build_reply, 2, iterations=3)
    assert report["counts"]["scored"] == 6
    assert "m rejected temperature, so it was left out" in report["notes"]
    assert not any("n" in body for body in trivia.fake.requests)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (FakeReply(status=429, error={"code": "insufficient_quota"}), "quota"),
        (FakeReply(status=429, headers={"Retry-After": "86400"}), "86400"),
        (FakeReply(status=500), "HTTP 500"),
    ],
)
def test_unavailable_provider_ends_run_with_cause(trivia, answer, cause):
    assert cause in trivia(answer, 2000, status=502)["detail"]
    assert trivia.fake.calls < 500


@pytest.mark.parametrize("server", [FakeOpenAI, FakeVertex, FakeEndpoint])
def test_no_scorer_sees_thinking(server, stack, serve):
    model = stack.enter_context(server("<think>Well, maybe</think>Blue sky")).build_config()
    case = {"input": "Sky?", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    request = {"model": "m", "cases": [case], "scorers": [{"type": "ifeval"}]}
    report = serve(models={"m": model}).evaluate("cases", **request)
    (item,) = report["items"]
    assert (item["output"], item["scores"]["ifeval"]) == ("Blue sky", 1)
    assert report["subject"]["version"] == "fake-1"
