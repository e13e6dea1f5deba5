"""Scorers that run in the caller's process."""

from contextlib import nullcontext
from functools import partial

import pytest

from driftgauge_client import Client, InvalidRequest, verdict
from tests.support.echo_suite import ECHO_CASES, ECHO_EVALUATION
from tests.support.fake_openai import FakeReply, get_prompt

METRICS = """
from limits import LIMIT

def brevity(case):
    return len(case["output"]) <= LIMIT{more}
"""


def build_request(function, **fields):
    scorer = {"type": "python", "name": "own", "function": function}
    return {"model": "echo", "cases": ECHO_CASES, "scorers": [scorer], **fields}


def write_brevity_suite(driftgauge, limit, **options):
    driftgauge.write_files({"metrics.py": METRICS.format(more=""), "limits.py": f"LIMIT = {limit}"})
    scorers = [{"type": "python", "function": "metrics.py:brevity", **options}]
    gate = [{"metric": "brevity", "max_regression": 0.1}]
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "scorers": scorers, "gate": gate})


def test_suite_scorer_is_gated_against_baseline(driftgauge, run_suite, model):
    write_brevity_suite(driftgauge, limit=6)
    assert "40 calls" in run_suite(0, "--no-gate", "--out", "base.json")
    model.respond = "at great length"
    assert "brevity 1.000 -> 0.000" in run_suite(1, "--baseline", "base.json")

    model.respond = get_prompt  # a stricter scorer must not count as a regression
    driftgauge.write_files({"metrics.py": METRICS.format(more=" - 1")})
    run_suite(0, "--baseline", "base.json", "--out", "out.json")
    assert driftgauge.load_reports()["echo"]["comparison"]["metrics"]["brevity"]["baseline"] == 0.25
    assert model.calls == 120


def test_changed_scorer_import_hides_no_regression(driftgauge, run_suite, model):
    write_brevity_suite(driftgauge, limit=0)
    run_suite(0, "--no-gate", "--out", "base.json")
    model.respond = "at great length"
    driftgauge.write_files({"limits.py": "LIMIT = 6  # milder"})
    assert "brevity 1.000 -> 0.000" in run_suite(1, "--baseline", "base.json")


def test_changed_scorer_data_file_hides_no_regression(driftgauge, run_suite, model):
    source = "def clean(case):\n    return open('banned.txt').read() not in case['output']\n"
    driftgauge.write_files({"metrics.py": source, "banned.txt": "say"})
    scorers = [{"type": "python", "function": "metrics.py:clean", "version": 1}]
    gate = [{"metric": "clean", "max_regression": 0.1}]
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "scorers": scorers, "gate": gate})
    run_suite(0, "--no-gate", "--out", "base.json")
    driftgauge.write_files({"banned.txt": "rude"})
    model.respond = "rude"
    assert "clean 1.000 -> 0.000" in run_suite(1, "--baseline", "base.json")


def test_compare_command_requires_equal_declared_versions(driftgauge, run_suite, model):
    compare = ("compare", "base.json", "base.json", "--suite", "suite.yaml")
    write_brevity_suite(driftgauge, limit=6)
    run_suite(0, "--no-gate", "--out", "base.json")
    assert "Not compared, because the scorer is changed: brevity" in driftgauge(3, *compare)
    write_brevity_suite(driftgauge, limit=6, version=1)
    run_suite(0, "--no-gate", "--out", "base.json")
    driftgauge(0, *compare)


@pytest.mark.parametrize(
    ("old_version", "new_version", "comparable"),
    [("1", "1", True), ("1", "2", False), ("", "1", False), ("1", "", False), ("", "", False)],
)
def test_saved_reports_need_an_equal_version(
    shared_service, model, old_version, new_version, comparable
):
    client, gate = Client(shared_service.url), [{"metric": "own", "max_regression": 0.2}]
    scorer = {"type": "python", "name": "own", "function": lambda case: 1}
    old, new = (
        client.evaluate("cases", build_request(None, scorers=[{**scorer, "version": version}]))
        for version in (old_version, new_version)
    )
    assert (client.compare(old, new, gate=gate)["gate"]["verdict"] == "pass") == comparable
    with nullcontext() if comparable else pytest.raises(InvalidRequest, match="ranked by 'own'"):
        assert client.rank({"old": old, "new": new}, metric="own")


def test_released_source_hash_is_not_a_declared_version(shared_service, model):
    client, gate = Client(shared_service.url), [{"metric": "own", "max_regression": 0.2}]
    report = client.evaluate("cases", build_request(lambda case: 1))
    report["python_scorers"] = {"own": "5d1c0e7a9b3f2c48"}
    assert client.compare(report, report, gate=gate)["gate"]["verdict"] == "inconclusive"
    gated = client.evaluate("cases", build_request(lambda case: 1, baseline=report, gate=gate))
    assert verdict(gated) == "pass"


def test_resumed_items_and_pass_k_are_rescored(shared_service, model):
    client, state = Client(shared_service.url), {"score": 0}
    body = build_request(lambda case: state["score"], repeats=2, pass_k=[2])
    first = client.evaluate("cases", body)
    state["score"] = 1
    gate = [{"metric": "own_pass_all_2", "max_regression": 0.2}]
    report = client.evaluate("cases", {**body, "resume": first, "baseline": first, "gate": gate})
    [rule] = report["gate"]["rules"]
    assert (rule["verdict"], rule["baseline"], report["metrics"]["own"]["value"]) == ("pass", 1, 1)
    assert (model.calls, report["counts"]["unscored"]) == (80, {})


def test_callable_without_source_file_rescores_baseline(shared_service, model):
    def is_within(limit, case):
        return len(case["output"]) <= limit

    client, gate = Client(shared_service.url), [{"metric": "own", "max_regression": 0.1}]
    baseline = client.evaluate("cases", build_request(partial(is_within, 0)))
    model.respond = "at great length"
    report = client.evaluate(
        "cases", build_request(partial(is_within, 6), baseline=baseline, gate=gate)
    )
    assert (verdict(report), report["gate"]["rules"][0]["baseline"]) == ("fail", 1)
    assert client.compare(baseline, report, gate=gate)["gate"]["verdict"] == "inconclusive"


def test_new_scorer_is_gated_against_existing_baseline(shared_service, model):
    client, exact = Client(shared_service.url), ECHO_EVALUATION["scorers"]
    baseline = client.evaluate("cases", build_request(None, scorers=exact))
    model.respond = "at great length"
    gate = [{"metric": "own", "max_regression": 0.1}]
    body = build_request(lambda case: len(case["output"]) < 9, baseline=baseline, gate=gate)
    report = client.evaluate("cases", {**body, "scorers": exact + body["scorers"]})
    assert (verdict(report), report["gate"]["rules"][0]["baseline"]) == ("fail", 1)


def test_failures_stay_unscored_without_repeated_calls(shared_service, model):
    model.respond = lambda body: FakeReply(status=400) if get_prompt(body) == "say 0" else "x"

    def score_case(case):
        return {"c1": lambda: 1 / 0, "c2": lambda: 7, "c3": lambda: None}.get(
            case["id"], lambda: 1
        )()

    report = Client(shared_service.url).evaluate(
        "cases", build_request(score_case, gate=[{"metric": "own", "min": 1}])
    )
    assert (model.calls, report["usage"]["calls"]) == (40, 40)
    assert (report["metrics"]["own"]["n"], verdict(report)) == (36, "inconclusive")
    assert report["counts"]["unscored"]["scorer_error"] == 3
    errors = [item.get("error") for item in report["items"]]
    assert "400" in errors[0]
    assert "ZeroDivisionError" in errors[1]
    assert "outside its `scale`" in errors[2]
    assert errors[4:] == [None] * 36


def test_each_repeat_is_scored_with_matching_case_and_output(shared_service, model):
    model.respond = lambda body: f"{get_prompt(body)} {model.calls}"
    cases = [{"vars": {"n": n}} for n in (1, 2, 2, 3)]
    outputs = []

    def score_case(case):
        outputs.append(case["output"])
        return case["output"].startswith(f"say {case['vars']['n']} ")

    body = build_request(score_case, cases=cases, template="say {n}", repeats=3, pass_k=[2])
    metrics = Client(shared_service.url).evaluate("cases", body)["metrics"]
    assert (metrics["own"]["value"], len(set(outputs)), model.calls) == (1, 12, 12)


def test_exhausted_budget_gives_resumable_partial_report(shared_service, model):
    client, body = (
        Client(shared_service.url),
        build_request(lambda case: 1, budget={"max_calls": 30}),
    )
    first = client.evaluate("cases", body)
    assert (first["status"], first["metrics"]["own"]["n"]) == ("partial", 30)
    second = client.evaluate("cases", {**body, "resume": first})
    assert (second["status"], second["metrics"]["own"]["n"], model.calls) == ("complete", 40, 40)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (build_request("lost.py:f"), "function: lost.py: FileNotFoundError"),
        (build_request("json:lost"), "no function 'lost'"),
        (build_request(lambda output, reference: 1), "one argument"),
        (build_request(len, stop_early=True), "stop_early"),
        (build_request(len, gate=[{"metric": "onw", "min": 1}]), "own"),
    ],
)
def test_invalid_scorer_is_rejected_before_any_call(shared_service, model, body, message):
    with pytest.raises(InvalidRequest, match=message):
        Client(shared_service.url).evaluate("cases", body)
    assert model.calls == 0
