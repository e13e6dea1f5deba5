"""A suite whose cases or scorers change is still compared with its baseline."""

from tests.support.trivia_questions import build_sum_questions, reply_75_percent_correct

MARGIN = {"metric": "exact", "max_regression": 0.05}
EXACT, JUDGE = {"type": "exact"}, {"type": "faithfulness"}


def build_cases(numbers, **fields):
    return [{"id": i, "input": f"q{i}", "reference": "right", **fields} for i in numbers]


def test_pairs_unchanged_cases_and_applies_limits_to_new_ones(deployment):
    baseline, gate = deployment.run_evaluation(100), [MARGIN, {"metric": "exact", "min": 0.9}]
    extended_cases = [
        *build_cases(range(5, 97)),
        *build_cases(range(97, 100), reference="other"),
        *build_cases(range(100, 130)),
    ]
    report = deployment.run_evaluation(
        0, dict.fromkeys(range(100, 130), "no"), cases=extended_cases
    )
    reply = deployment.compare_reports(baseline, report, gate=gate)
    assert reply["comparison"]["cases"] == {"paired": 92, "new": 30, "changed": 3, "gone": 5}
    regression, limit = reply["gate"]["rules"]
    assert (regression["verdict"], regression["n"], regression["unscored"]) == (
        "inconclusive",
        92,
        0,
    )
    assert "is 0 on the new or changed items (n = 33)" in regression["reason"]
    assert (limit["verdict"], limit["n"]) == ("fail", 125)
    worse = dict.fromkeys(range(20), "no")
    report = deployment.run_evaluation(
        0,
        worse,
        cases=extended_cases,
        baseline=baseline,
        gate=[MARGIN],
        stop_early=True,
        order_seed=0,
    )
    assert report["gate"]["verdict"] == "fail"


def test_regression_rule_cannot_pass_if_most_of_baseline_is_unpaired(deployment):
    request = {
        "baseline": deployment.run_evaluation(200),
        "gate": [MARGIN],
        "on_inconclusive": "pass",
    }
    assert deployment.run_evaluation(100, **request)["gate"]["verdict"] == "pass"
    for stop_early in False, True:
        [rule] = deployment.run_evaluation(99, stop_early=stop_early, **request)["gate"]["rules"]
        assert rule["verdict"] == "inconclusive" and "101 of the baseline's 200" in rule["reason"]
    problem = deployment.run_evaluation(
        0, cases=build_cases(range(200, 210)), status=422, **request
    )
    assert "differs in: cases." in problem["detail"]


def test_compare_reproduces_early_stop_on_extended_suite(deployment):
    baseline = deployment.run_evaluation(400)
    report = deployment.run_evaluation(
        420, baseline=baseline, gate=[MARGIN], stop_early=True, order_seed=0
    )
    assert (report["status"], report["gate"]["verdict"]) == ("stopped_early", "pass")
    assert deployment.compare_reports(baseline, report, gate=[MARGIN])["gate"] == report["gate"]


def test_new_or_changed_scorer_rescores_baseline_outputs(deployment):
    def run_evaluation(output, scorers, **request):
        return deployment.run_evaluation(
            0,
            model="m",
            outputs="keep",
            cases=build_cases(range(70), output=output),
            scorers=scorers,
            **request,
        )

    baseline = run_evaluation("Right", [EXACT])
    scorers = [{**EXACT, "ignore_case": True}, {"type": "length", "max": 5}]
    gate = [MARGIN, {"metric": "length", "max_regression": 0.05}]
    report = run_evaluation("wrong and long", scorers, baseline=baseline, gate=gate)
    assert [(r["baseline"], r["verdict"]) for r in report["gate"]["rules"]] == [(1, "fail")] * 2
    assert report["comparison"]["scoring"] == {
        "new": ["length"],
        "changed": ["exact"],
        "gone": [],
        "rescored": ["exact", "length"],
    }
    assert report["usage"]["calls"] == 0


def test_baseline_is_not_rescored_by_judge_or_reported_scorer(deployment):
    baseline, own = deployment.run_evaluation(70), {"type": "reported", "name": "own"}
    gate = [MARGIN, *({"metric": m, "max_regression": 0.5} for m in ("faithfulness", "own"))]
    report = deployment.run_evaluation(
        0,
        cases=build_cases(range(70), scores={"own": 1}, contexts=["right"]),
        scorers=[EXACT, JUDGE, own],
        judge="j",
        baseline=baseline,
        gate=gate,
        on_inconclusive="pass",
    )
    rules = report["gate"]["rules"]
    assert [rule["verdict"] for rule in rules] == ["pass", "inconclusive", "inconclusive"]
    assert "save a new baseline" in rules[1]["reason"]


def test_changed_judge_unpairs_only_its_metrics(deployment):
    request = {"scorers": [EXACT, JUDGE], "judge": "j"}
    old, new = (
        deployment.run_evaluation(3, **request),
        deployment.run_evaluation(3, judge_params={"top_p": 0.5}, **request),
    )
    comparison = deployment.compare_reports(old, new)["comparison"]
    assert comparison["scoring"]["changed"] == ["abstention_rate", "faithfulness"]
    assert "exact" in comparison["metrics"] and "faithfulness" not in comparison["metrics"]


def test_new_case_may_add_a_per_case_scorer(deployment):
    def build_cases_with_scorers(numbers):
        return [
            c | {"scorers": [{"type": "contains", "value": c["input"]}]}
            for c in build_cases(numbers)
        ]

    old, new = (
        deployment.run_evaluation(0, cases=build_cases_with_scorers(range(n))) for n in (3, 4)
    )
    assert deployment.compare_reports(old, new)["comparison"]["metrics"]["contains"]["n"] == 3


def test_resume_keeps_outputs_and_measures_only_new_work(deployment):
    request = {"scorers": [EXACT, JUDGE], "judge": "j"}
    first = deployment.run_evaluation(
        0, {1: "Right"}, cases=build_cases(range(4), contexts=["right"]), **request
    )
    request["scorers"] = [{**EXACT, "ignore_case": True}, JUDGE, {"type": "reported"}]
    for value in 0.25, 0.75:
        scored = build_cases(range(4), contexts=["right"], scores={"reported": value})
        first = deployment.run_evaluation(0, {0: "changed"}, cases=scored, resume=first, **request)
        means = [first["metrics"][name]["value"] for name in ("exact", "faithfulness", "reported")]
        assert (means, first["usage"]["calls"]) == ([1, 0.75, value], 0)
        assert first["subject"]["version"] == "fake-1"
    extended_cases = [{**scored[0], "input": "q9"}, *scored[1:]]
    assert (
        deployment.run_evaluation(0, cases=extended_cases, resume=first, **request)["usage"][
            "calls"
        ]
        == 3
    )
    problem = deployment.run_evaluation(
        0, cases=scored, resume=first, system="Be brief.", status=422, **request
    )
    assert "differs in: system." in problem["detail"]


def test_trivia_pairs_unchanged_questions(deployment):
    def run_evaluation(questions, **request):
        return deployment.run_evaluation(
            0, reply_75_percent_correct, kind="trivia", questions=questions, **request
        )

    questions = build_sum_questions(12)
    baseline = run_evaluation(questions[:10])
    questions[0]["incorrect_answers"][-1] = "99"
    comparison = run_evaluation(questions, baseline=baseline)["comparison"]
    assert comparison["cases"] == {"paired": 9, "new": 2, "changed": 1, "gone": 0}
