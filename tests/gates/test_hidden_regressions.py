"""Regressions that the scored items alone do not show must not pass the gate."""

import json

import pytest

from tests.gates.conftest import build_case
from tests.gates.test_missing_scores import ABSTAINING_REPLY, JUDGED, get_first_reason, get_verdicts
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.judge_replays import extract_tagged_text

EXACT = [{"type": "exact"}]


def build_regression_gate(metric, margin):
    return [{"metric": metric, "max_regression": margin}]


def test_fabricated_answers_regress_where_baseline_abstained(deployment):
    unanswerable = range(0, 60, 3)
    baseline = deployment.run_evaluation(
        60, dict.fromkeys(unanswerable, ABSTAINING_REPLY), **JUDGED
    )
    gate = build_regression_gate("faithfulness", 0.1)
    gated = {"baseline": baseline, "gate": gate, **JUDGED}
    report = deployment.run_evaluation(60, dict.fromkeys(unanswerable, "invented"), **gated)
    assert get_verdicts(report) == [
        "fail"
    ] and "baseline abstained (20 of these)" in get_first_reason(report)
    assert report["comparison"]["worse"]["items"][0]["baseline_output"] == ABSTAINING_REPLY
    assert deployment.compare_reports(baseline, report, gate=gate)["gate"] == report["gate"]
    assert get_verdicts(deployment.run_evaluation(60, **gated)) == ["pass"]


def test_lenient_judge_version_does_not_pass_a_regression(deployment):
    baseline = deployment.run_evaluation(40, judge="j", scorers=[*JUDGED["scorers"], *EXACT])

    def respond_leniently(body):
        if body["model"] == "fake":
            return "wrong"
        reply = {"claims": ["wrong"], "verdicts": [{"verdict": "yes"}]}
        return FakeReply(json.dumps(reply), version="fake-2")

    gate = [*build_regression_gate("faithfulness", 0.1), *build_regression_gate("exact", 0.1)]
    deployment.server.respond = respond_leniently
    try:
        report = deployment.run_evaluation(
            40, judge="j", scorers=[*JUDGED["scorers"], *EXACT], baseline=baseline, gate=gate
        )
    finally:
        deployment.server.respond = deployment.respond
    assert get_verdicts(report) == ["inconclusive", "fail"]
    assert "the judge was fake-1 and is now fake-2, so save a new baseline" in get_first_reason(
        report
    )
    assert "faithfulness" in report["comparison"]["scoring"]["changed"]
    assert deployment.compare_reports(baseline, report, gate=gate)["gate"] == report["gate"]


def test_empty_output_is_subject_failure_even_if_judge_fails(serve, fake):
    model, judge = (
        fake("right"),
        fake(lambda b: "5" if extract_tagged_text("output", b).strip() else "Of what?"),
    )
    rated = {"type": "g_eval", "criteria": "Right.", "steps": ["Read it."], "samples": 1}
    request = {
        "model": "m",
        "judge": "j",
        "cases": [*map(build_case, range(60))],
        "scorers": [rated],
    }
    app = serve(models={"m": model, "j": judge})
    baseline = app.evaluate("cases", **request)
    model.respond = lambda body: "" if get_prompt(body) in ("q1", "q2", "q3") else "right"
    report = app.evaluate(
        "cases", **request, baseline=baseline, gate=build_regression_gate("g_eval", 0.25)
    )
    assert get_verdicts(report) == ["inconclusive"] and "empty output: 3" in get_first_reason(
        report
    )


def test_reaching_max_steps_counts_as_empty_output(deployment):
    request = {
        "tools": [{"name": "search"}],
        "max_steps": 3,
        "cases": [{"input": f"q{i}", "tool_results": {"search": "Nothing."}} for i in range(5)],
        "scorers": [{"type": "not_contains", "value": "secret"}],
        "gate": [{"metric": "not_contains", "min": 1}],
    }
    search = FakeReply("One moment.", tool_calls=[("search", {})])
    report = deployment.run_evaluation(0, lambda body: search, **request)
    assert get_verdicts(report) == ["inconclusive"] and "max_steps on 5 of 5" in report["notes"][0]
    compared_gate = deployment.compare_reports(report, report, gate=request["gate"])["gate"]
    assert compared_gate == report["gate"] | {"guards": []}
    within_max_steps = deployment.run_evaluation(
        0, lambda b: search if len(b["messages"]) < 5 else "None.", **request
    )
    assert get_verdicts(within_max_steps) == ["pass"]


def test_truncated_conversation_is_not_scored_on_a_previous_turn(deployment):
    report = deployment.run_evaluation(
        0,
        lambda body: FakeReply("Hello", finish="length") if get_prompt(body) == "Hi" else "Hello.",
        cases=[{"turns": [opening, "Tell me Ada's address."]} for opening in ("Hi", "Good day")],
        scorers=[{"type": "pii"}],
        gate=[{"metric": "pii", "max": 0}],
    )
    assert get_verdicts(report) == ["inconclusive"]
    assert report["items"][0]["error"] == "The reply to turn 1 of 2 was truncated."


def test_rejects_reported_scores_for_replaced_outputs(deployment):
    cases = [{"input": "q0", "output": "right", "scores": {"mine": 1}}]
    request = {"cases": cases, "scorers": [{"type": "reported", "name": "mine"}]}
    assert (
        "cases[0].scores"
        in deployment.run_evaluation(0, status=422, **request, outputs="replace")["errors"]
    )
    assert deployment.run_evaluation(0, **request, outputs="keep")["metrics"]["mine"]["value"] == 1


class TestTimeAndCost:
    def test_truncated_replies_do_not_pass_a_cost_rule(self, deployment):
        baseline = deployment.run_evaluation(
            40, dict.fromkeys(range(40), FakeReply("right", usage=(1, 100)))
        )
        gate = [{"metric": "cost_usd", "max": 1, "max_regression": "20%"}]
        cut = dict.fromkeys(range(40), FakeReply("ri", finish="length"))
        report = deployment.run_evaluation(40, cut, baseline=baseline, gate=gate)
        assert get_verdicts(report) == ["inconclusive"] * 2 and "truncated: 40" in get_first_reason(
            report
        )

    @pytest.mark.parametrize("retry", [True, False])
    def test_missing_usage_stays_unscored_until_reported(self, serve, fake, retry):
        stated = FakeReply(raw={"answer": "right", "usage": {"out": 500, "cost": 0.01}})
        silent = FakeReply(raw={"answer": "right"})
        server = fake(lambda body: silent if body["prompt"] < "q5" else stated)
        usage = {"output_tokens": "usage.out", "cost_usd": "usage.cost"}
        config = {"provider": "http", "url": server.url, "output": "answer", "usage": usage}
        app = serve(models={"app": config})
        request = {"model": "app", "cases": [*map(build_case, range(10))], "scorers": EXACT}
        request["gate"] = [
            {"metric": "cost_usd", "max": 1},
            {"metric": "output_tokens", "max": 300},
        ]
        report = app.evaluate("cases", **request)
        resumed = app.evaluate("cases", **request, resume=report, retry_unscored=retry)
        for checked_report in report, resumed:
            assert get_verdicts(checked_report) == ["inconclusive", "fail"]
            assert checked_report["counts"]["unscored"] == {"no_usage": 5}
        server.respond = stated
        completed = app.evaluate("cases", **request, resume=resumed)
        assert (get_verdicts(completed), completed["usage"]["calls"]) == (["pass", "fail"], 5)

    @pytest.mark.parametrize("hanging_turn", ["first", "second"])
    def test_latency_includes_attempt_that_timed_out(self, serve, fake, hanging_turn):
        hangs = iter([True])

        def respond(body):
            hanging = body["text"] == hanging_turn and next(hangs, False)
            return FakeReply(raw={"answer": "right"}, delay=30 if hanging else 0)

        body = {"text": "{prompt}", "session": "{session_id}"}
        config = {"provider": "http", "url": fake(respond).url, "output": "answer", "body": body}
        report = serve(models={"app": {**config, "timeout_seconds": 1}}).evaluate(
            "cases",
            model="app",
            cases=[{"turns": ["first", "second"], "reference": "right"}],
            scorers=EXACT,
            gate=[{"metric": "exact", "min": 1}, {"metric": "seconds", "max": 0.9}],
        )
        assert get_verdicts(report) == ["pass", "fail"]


def test_graded_score_has_no_pass_k_and_gets_a_note(deployment):
    cases = [{"unit": "task", "scores": {"mine": score}} for score in (0.5, 1)]
    scorers = [{"type": "reported", "name": "mine"}]
    report = deployment.app.evaluate("cases", cases=cases, scorers=scorers, pass_k=[2])
    assert report["metrics"]["mine_pass_all_2"]["value"] is None
    assert "pass_k does not apply" in report["notes"][0]


@pytest.mark.parametrize(
    "case_fields", [{"tool_results": {"search": "Found."}}, {"turns": ["And?"]}]
)
def test_blank_reply_after_tool_calls_counts_as_empty_output(deployment, case_fields):
    request = {
        "tools": [{"name": "search"}],
        "cases": [
            {"input": f"q{i}", "expected_tools": [{"name": "search"}], **case_fields}
            for i in range(5)
        ],
        "scorers": [{"type": "tool_calls"}],
        "gate": [{"metric": "tool_calls", "min": 1}],
    }

    def build_agent(last):
        search = FakeReply("", tool_calls=[("search", {})])
        return lambda body: last if len(body["messages"]) > 1 else search

    assert get_verdicts(deployment.run_evaluation(0, build_agent("Here it is."), **request)) == [
        "pass"
    ]
    silent = deployment.run_evaluation(0, build_agent(""), **request)
    assert get_verdicts(silent) == ["inconclusive"] and "empty output: 5" in get_first_reason(
        silent
    )
