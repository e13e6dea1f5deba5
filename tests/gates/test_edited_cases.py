"""Edited references, edited inputs and other `repeats` are still compared with the baseline."""

from collections import Counter

import pytest

from tests.support.fake_openai import get_prompt

GATE = [{"metric": "exact", "max_regression": 0.1}]


def build_cases(count, has_ids=True, edited_count=0, **edited_fields):
    cases = [{"input": f"q{i}", "reference": "right", "contexts": ["right"]} for i in range(count)]
    for index, case in enumerate(cases):
        case |= {"id": index} if has_ids else {}
        case |= edited_fields if index < edited_count else {}
    return cases


def get_first_rule(report):
    return report["gate"]["rules"][0]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("kind", ["cases", "experiment"])
def test_edited_reference_rescores_the_baseline_output(deployment, has_ids, kind):
    def run_suite(cases, replies=(), **request):
        deployment.replies = dict(replies)
        subject = (
            {"model": "m"}
            if kind == "cases"
            else {"models": ["m", "short_timeout"], "confirm_winner": True}
        )
        return deployment.app.evaluate(
            kind, cases=cases, scorers=[{"type": "exact"}], **subject, **request
        )

    baseline = run_suite(build_cases(40, has_ids), repeats=2)
    edited_cases = build_cases(40, has_ids, 10, reference="other")
    report = run_suite(edited_cases, baseline=baseline, gate=GATE)
    rule = get_first_rule(report)
    assert (rule["verdict"], rule["n"], rule["baseline"], rule["value"]) == ("pass", 40, 0.75, 0.75)
    assert report["metrics"]["exact"]["value"] == 0.75
    counts = {"paired": 40, "new": 0, "changed": 0, "gone": 0, "rescored": 10}
    assert report["comparison"]["cases"] == counts

    # The baseline's outputs satisfy these references, so wrong outputs are a paired regression.
    edited_cases = build_cases(40, has_ids, 40, reference=["right", "correct"])
    wrong_replies = {f"q{i}": "wrong" for i in range(10)}
    rule = get_first_rule(run_suite(edited_cases, wrong_replies, baseline=baseline, gate=GATE))
    assert (rule["verdict"], rule["regression"]) == ("fail", 0.25)


def test_edited_reference_is_unpaired_where_it_cannot_be_rescored(deployment):
    request = {"scorers": [{"type": "exact"}, {"type": "faithfulness"}], "judge": "j"}
    baseline = deployment.run_evaluation(0, cases=build_cases(45), **request)
    gate = [{"metric": "faithfulness", "max_regression": 0.1}]
    report = deployment.run_evaluation(
        0,
        dict.fromkeys(range(10), "wrong"),
        cases=build_cases(45, True, 10, reference="other"),
        baseline=baseline,
        gate=gate,
        **request,
    )
    for gated_report in report, deployment.compare_reports(baseline, report, gate=GATE):
        rule = get_first_rule(gated_report)
        assert (rule["verdict"], rule["measured"], rule["n"]) == ("inconclusive", False, 35)
        assert "is 0 on the new or changed items (n = 10)" in rule["reason"]


@pytest.mark.parametrize("has_ids", [True, False])
def test_edited_inputs_are_compared_unpaired(deployment, has_ids):
    baseline = deployment.run_evaluation(0, cases=build_cases(60, has_ids))
    cases = build_cases(60, has_ids)
    for case in cases[:29]:
        case["input"] += "?"
    request = {"cases": cases, "baseline": baseline, "gate": GATE, "on_inconclusive": "pass"}
    assert deployment.run_evaluation(0, **request)["gate"]["verdict"] == "pass"
    for stop_early in False, True:
        report = deployment.run_evaluation(
            0,
            lambda body: "wrong" if "?" in get_prompt(body) else "right",
            stop_early=stop_early,
            order_seed=0,
            **request,
        )
        assert report["gate"]["verdict"] != "pass"
        assert "significantly worse than 1 on the baseline's" in get_first_rule(report)["reason"]


def test_gate_without_rules_compares_edited_inputs(deployment):
    request = {"baseline": deployment.run_evaluation(0, cases=build_cases(30))}
    request["cases"] = cases = build_cases(30)
    for case in cases[:14]:
        case["input"] += "?"
    assert deployment.run_evaluation(0, repeats=3, **request)["gate"]["verdict"] == "pass"
    gate = deployment.run_evaluation(
        0, lambda body: "wrong" if "?" in get_prompt(body) else "right", **request
    )["gate"]
    assert gate["verdict"] == "inconclusive"
    assert "exact is 0 on the new or changed items (n = 14)" in gate["guards"][0]["reason"]


def make_responder_failing_every_fourth_trial():
    call_counts = Counter()

    def respond(body):
        call_counts[get_prompt(body)] += 1
        return "RIGHT" if call_counts[get_prompt(body)] % 4 == 1 else "right"

    return respond


def test_baseline_with_more_repeats_is_paired_on_case_means(deployment):
    baseline = deployment.run_evaluation(30, make_responder_failing_every_fourth_trial(), repeats=4)
    report = deployment.run_evaluation(30, baseline=baseline, gate=GATE)
    rule = get_first_rule(report)
    assert (rule["verdict"], rule["n"], rule["regression"]) == ("pass", 30, -0.25)
    assert report["comparison"]["metrics"]["exact"]["baseline"] == 0.75
    assert get_first_rule(deployment.compare_reports(baseline, report, gate=GATE)) == rule
    scorers = [{"type": "exact", "ignore_case": True}]
    rescored = deployment.run_evaluation(30, baseline=baseline, gate=GATE, scorers=scorers)
    assert get_first_rule(rescored)["baseline"] == 1
    problem = deployment.run_evaluation(30, resume=baseline, status=422)
    assert "differs in: repeats" in problem["detail"]


def test_baseline_with_fewer_repeats_is_paired_with_every_trial(deployment):
    gate = [*GATE, {"metric": "seconds_p95", "max_regression": 100}]
    report = deployment.run_evaluation(
        30,
        make_responder_failing_every_fourth_trial(),
        repeats=4,
        baseline=deployment.run_evaluation(30),
        gate=gate,
    )
    exact, latency = report["gate"]["rules"]
    assert (exact["verdict"], exact["n"], exact["regression"]) == ("fail", 120, 0.25)
    assert (latency["n"], latency["unscored"]) == (120, 0)


def test_robustness_pairs_other_repeats_and_edited_references(deployment):
    def run_suite(reference, **request):
        cases = [{"input": f"Review {i} praises acting.", "reference": reference} for i in range(4)]
        request |= {"kinds": ["typo"], "max_words": 1, "scorers": [{"type": "exact"}]}
        return deployment.run_evaluation(
            0, kind="robustness", cases=cases, metrics=["ioo"], **request
        )

    baseline = run_suite("right", repeats=2)
    for repeats in 1, 3:
        comparison = run_suite("right", repeats=repeats, baseline=baseline)["comparison"]
        assert comparison["cases"] == {"paired": 4, "new": 0, "changed": 0, "gone": 0}
        assert comparison["metrics"]["excess_ioo"]["value"] == 0
    comparison = run_suite("other", repeats=2, baseline=baseline)["comparison"]
    assert comparison["cases"]["rescored"] == 4
    changes = [change for name, change in comparison["metrics"].items() if "exact" in name]
    assert changes and {(change["baseline"], change["value"]) for change in changes} == {(0, 0)}
