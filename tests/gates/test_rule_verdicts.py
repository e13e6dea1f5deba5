"""A rule's verdict and its sentence claim only what the data shows."""

from tests.support.fake_openai import FakeReply

REJECTED = FakeReply(status=400, error={"message": "Not this one."})
JUDGED = {"judge": "j", "scorers": [{"type": "faithfulness"}]}


def get_first_rule(report):
    return report["gate"]["rules"][0]


def test_judge_failures_beyond_baseline_share_get_worst_score(deployment):
    def run_with_judge_failures(*indexes):
        deployment.judge_replies = {f"q{index}": REJECTED for index in indexes}
        return deployment.run_evaluation(20, **JUDGED)

    def compare_reports(baseline, candidate):
        gate = [{"metric": "faithfulness", "max_regression": 0.17}]
        policy = {"gate": gate, "on_inconclusive": "pass", "max_unscored": 0.2}
        return get_first_rule(deployment.compare_reports(baseline, candidate, **policy))

    one_failure, two_failures = run_with_judge_failures(0), run_with_judge_failures(1, 2)
    rule = compare_reports(one_failure, two_failures)
    assert (rule["verdict"], rule["measured"]) == ("inconclusive", False)
    assert "worst score for 1 lost item " in rule["reason"] and rule["high"] > 0.17
    rule = compare_reports(two_failures, one_failure)
    assert rule["verdict"] == "pass" and "leaves out 1 item " in rule["reason"]


def test_judge_failures_do_not_help_a_gate_without_rules(deployment):
    baseline = deployment.run_evaluation(25, **JUDGED)
    deployment.judge_replies = {f"q{index}": REJECTED for index in range(10)}
    candidate = deployment.run_evaluation(25, **JUDGED)
    gate = deployment.compare_reports(baseline, candidate, max_unscored=0.5)["gate"]
    assert gate["verdict"] == "inconclusive"
    assert "worst score for its 10 lost items" in gate["guards"][0]["reason"]
    gate = deployment.compare_reports(candidate, candidate, max_unscored=0.5)["gate"]
    assert gate["verdict"] == "pass"


def test_stated_bounds_include_lost_items(deployment):
    report = deployment.run_evaluation(
        200,
        dict.fromkeys(range(8), REJECTED),
        baseline=deployment.run_evaluation(200, {0: "wrong"}),
        gate=[{"metric": "exact", "min": 0.9, "max_regression": 0.1}],
    )
    minimum, regression = report["gate"]["rules"]
    assert minimum["low"] < 0.96 and regression["high"] > 0.035
    assert f"at most {regression['high']:.3g}," in regression["reason"]
    assert "The bound includes the worst score for 8 lost items" in regression["reason"]


def test_adding_rules_never_turns_fail_into_pass(deployment):
    baseline = deployment.run_evaluation(50)
    candidate = deployment.run_evaluation(50, dict.fromkeys(range(7), "wrong"))
    rule, unrelated_rule = (
        {"metric": "exact", "max_regression": 0.1},
        {"metric": "seconds", "max_regression": 100},
    )
    alone, with_others = (
        deployment.compare_reports(baseline, candidate, gate=gate, on_inconclusive="pass")
        for gate in ([rule], [rule, *[unrelated_rule] * 9])
    )
    assert alone["gate"]["verdict"] == "fail" and with_others["gate"]["verdict"] != "pass"
    assert "It would fail as the only rule" in get_first_rule(with_others)["reason"]


def test_reason_says_past_the_margin_only_if_the_bound_is(deployment):
    gate, baseline = [{"metric": "exact", "max_regression": 0.05}], deployment.run_evaluation(100)
    small, large = (
        get_first_rule(
            deployment.run_evaluation(
                100, dict.fromkeys(range(wrong_count), "wrong"), baseline=baseline, gate=gate
            )
        )
        for wrong_count in (6, 20)
    )
    assert small["verdict"] == large["verdict"] == "fail"
    assert "past the margin" not in small["reason"]
    assert "estimated at 0.06, over the margin of 0.05, though its interval" in small["reason"]
    assert "a significant regression of 0.2, past the margin of 0.05" in large["reason"]


def test_confident_rule_holds_the_bound_to_the_limit(deployment):
    def evaluate_minimum(case_count, replies=(), policy=None, **rule):
        gate = [{"metric": "exact", **rule}]
        return get_first_rule(
            deployment.run_evaluation(case_count, replies, gate=gate, **policy or {})
        )

    rule = evaluate_minimum(1, min=0.99)
    assert rule["verdict"] == "pass"
    assert rule["reason"].endswith("its interval reaches below that, to 0.05.")
    rule = evaluate_minimum(1, min=0.99, confident=True)
    assert (rule["verdict"], rule["confident"], rule["measured"]) == ("inconclusive", True, True)
    assert 299 <= rule["items_needed"] <= 315
    rule = evaluate_minimum(1, policy={"on_inconclusive": "fail"}, min=0.99, confident=True)
    assert rule["verdict"] == "fail"
    rule = evaluate_minimum(30, min=0.9, confident=True)
    assert rule["verdict"] == "pass" and "interval" not in rule["reason"]
    assert evaluate_minimum(2, {0: "wrong"}, min=0.6, confident=True)["verdict"] == "fail"
