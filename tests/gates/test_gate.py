"""The gate through HTTP, with a fake model that fails the cases that entry test selects."""

import re

import pytest

from driftgauge.gates.schemas import GateSections
from driftgauge.serialization.records import load_record, to_json_value
from tests.support.fake_openai import FakeReply, get_prompt

MARGIN = {"metric": "exact", "max_regression": 0.03}
CUT_OFF = FakeReply("ri", finish="length")
REJECTED = FakeReply(status=400, error={"message": "Not this one."})


class Suite:
    def __init__(self, serve, fake):
        self.replies = {}
        self.model = fake(self.get_reply)
        self.app = serve(models={"m": self.model})

    def get_reply(self, body):
        return self.replies.get(int(re.search(r"\d+", get_prompt(body))[0]), "right")

    def run_model(self, n, failing_indexes=(), reply="wrong", status=200, **options):
        """Evaluate the model, which returns `reply` for the cases in `failing_indexes`."""
        self.replies = dict.fromkeys(failing_indexes, reply)
        return self.score_outputs(n, status=status, outputs=False, model="m", **options)

    def score_outputs(self, n, wrong_indexes=(), status=200, outputs=True, **options):
        """Evaluate supplied outputs, which are incorrect for the cases in `wrong_indexes`."""
        cases = [
            {"id": i, "input": f"q{i}", "reference": "right", "group": ["even", "odd"][i % 2]}
            | ({"output": "wrong" if i in wrong_indexes else "right"} if outputs else {})
            for i in range(n)
        ]
        options = {"cases": cases, "scorers": [{"type": "exact"}], **options}
        report = self.app.evaluate("cases", status, **options)
        load_record(GateSections, {k: report[k] for k in ("gate", "comparison") if k in report})
        return report

    def compare_reports(self, baseline, candidate, status=200, **options):
        body = {"baseline": baseline, "candidate": candidate, "gate": [MARGIN], **options}
        return self.app.post_expecting("/v1/compare", body, status)


@pytest.fixture
def suite(serve, fake):
    return Suite(serve, fake)


def get_only_rule(report):
    [only] = report["gate"]["rules"]
    assert only["verdict"] == report["gate"]["verdict"]
    return only


def test_min_and_max_apply_to_a_group_or_to_all_items(suite):
    gate = [
        {"metric": "exact", "min": 0.8, "max": 0.8},
        {"metric": "exact", "min": 1, "group": "even"},
        {"metric": "exact", "min": 0.7, "group": "group=odd"},
    ]
    actual = suite.score_outputs(10, {1, 3}, gate=gate)["gate"]
    assert [entry["verdict"] for entry in actual["rules"]] == ["pass", "pass", "pass", "fail"]
    assert actual["verdict"] == "fail"
    assert actual["rules"][3]["reason"] == "exact in group=odd is 0.6, below the minimum of 0.7."


def test_comparison_reports_changed_template(suite):
    baseline = suite.run_model(100)
    report = suite.run_model(
        100, range(10), template="Now: {input}", baseline=baseline, gate=[MARGIN]
    )
    assert get_only_rule(report)["verdict"] == "fail"
    assert (get_only_rule(report)["regression"], get_only_rule(report)["p_value"]) == pytest.approx(
        (0.1, 2**-10)
    )
    comparison = report["comparison"]
    assert comparison["changed"] == ["template"]
    assert comparison["metrics"]["exact"]["change"] == "worse"
    assert {item["id"] for item in comparison["worse"]["items"]} == {*map(str, range(10))}
    assert comparison["worse"]["items"][0]["baseline_output"] == "right"
    assert suite.compare_reports(baseline, report) == {
        "gate": report["gate"],
        "comparison": comparison,
    }


def test_comparison_reports_changed_outputs(suite):
    report = suite.score_outputs(
        300, {200}, baseline=suite.score_outputs(300, range(150)), gate=[MARGIN]
    )
    assert get_only_rule(report)["verdict"] == "pass"
    changed, worse, better = map(report["comparison"].get, ("changed", "worse", "better"))
    assert changed == ["outputs"]
    assert (worse["total"], better["total"], len(better["items"])) == (1, 150, 150)


def test_small_suite_is_inconclusive_and_reports_items_needed(suite):
    options = {"baseline": suite.score_outputs(30), "gate": [MARGIN]}
    actual = get_only_rule(suite.score_outputs(30, **options))
    assert actual["verdict"] == "inconclusive"
    assert 99 <= actual["items_needed"] <= 105
    for choice in "pass", "fail":
        assert (
            get_only_rule(suite.score_outputs(30, on_inconclusive=choice, **options))["verdict"]
            == choice
        )
    assert (
        get_only_rule(suite.score_outputs(30, range(8), on_inconclusive="pass", **options))[
            "verdict"
        ]
        == "fail"
    )


def test_dry_run_returns_smallest_passing_margin(suite):
    baseline = suite.score_outputs(60)
    smallest = suite.score_outputs(60, baseline=baseline, gate=[MARGIN], dry_run=True)[
        "smallest_margin"
    ]
    assert suite.score_outputs(60, dry_run=True)["smallest_margin"] == smallest
    for factor, verdict in (1.001, "pass"), (0.999, "inconclusive"):
        gate = [{"metric": "exact", "max_regression": smallest * factor}]
        assert (
            get_only_rule(suite.compare_reports(baseline, baseline, gate=gate))["verdict"]
            == verdict
        )


def test_model_that_fails_every_call_cannot_pass(suite):
    options = {"gate": [{"metric": "exact", "min": 0}], "on_inconclusive": "pass"}
    failure = FakeReply(status=500, headers={"retry-after-ms": "1"})
    assert "gate" not in suite.run_model(3, range(3), failure, status=502, **options)


@pytest.mark.parametrize("choice", ["pass", "fail"])
def test_on_inconclusive_does_not_apply_to_failure_to_measure(suite, choice):
    options = {"gate": [{"metric": "exact", "min": 0.5}], "on_inconclusive": choice}
    for report in (
        suite.run_model(40, {5, 15, 25}, REJECTED, **options),
        suite.run_model(40, budget={"max_calls": 30}, **options),
    ):
        assert (get_only_rule(report)["verdict"], get_only_rule(report)["measured"]) == (
            "inconclusive",
            False,
        )
    assert get_only_rule(suite.run_model(40, {5, 15}, REJECTED, **options))["verdict"] == "pass"
    assert (
        get_only_rule(suite.run_model(40, {5, 15, 25}, REJECTED, max_unscored=0.1, **options))[
            "verdict"
        ]
        == "pass"
    )


def test_items_missing_from_either_report_block_a_pass(suite):
    complete = suite.score_outputs(200)
    cut = {**complete, "items": complete["items"][:180]}
    for pair in (cut, complete), (complete, cut):
        actual = get_only_rule(suite.compare_reports(*pair, on_inconclusive="pass"))
        assert (actual["verdict"], actual["unscored"]) == ("inconclusive", 20)


def test_pass_must_hold_with_worst_scores_for_truncated_replies(suite):
    options = {"gate": [MARGIN], "on_inconclusive": "pass"}
    cut = suite.run_model(150, range(6), CUT_OFF, baseline=suite.run_model(150), **options)
    assert get_only_rule(cut)["verdict"] == "inconclusive"
    assert cut["comparison"]["worse"]["total"] == 6
    assert get_only_rule(suite.compare_reports(cut, cut))["verdict"] == "pass"


def test_large_regression_stops_early_and_compare_keeps_interim_bounds(suite):
    baseline, gate = suite.score_outputs(600), [MARGIN, {"metric": "exact", "min": 0.66}]
    options = {"gate": gate, "on_inconclusive": "pass"}
    report = suite.run_model(
        600, range(0, 600, 3), baseline=baseline, stop_early=True, order_seed=0, **options
    )
    assert report["status"] == "stopped_early"
    assert suite.model.calls == len(report["items"]) <= 50
    assert [entry["verdict"] for entry in report["gate"]["rules"]] == ["fail", "inconclusive"]
    assert suite.compare_reports(baseline, report, **options)["gate"] == report["gate"]
    near = [{"metric": "exact", "min": report["metrics"]["exact"]["value"] - 0.01}]
    gate = suite.compare_reports(baseline, report, gate=near)["gate"]
    assert [rule["verdict"] for rule in gate["rules"]] == ["inconclusive"]
    assert gate["verdict"] == "fail"  # a guard still finds the regression


def test_early_pass_requires_every_rule(suite):
    options = {"baseline": suite.score_outputs(600), "stop_early": True}
    report = suite.score_outputs(600, gate=[MARGIN], **options)
    assert (report["status"], get_only_rule(report)["verdict"]) == ("stopped_early", "pass")
    report = suite.score_outputs(600, gate=[MARGIN, {"metric": "exact", "min": 1}], **options)
    assert (report["status"], report["gate"]["verdict"]) == ("complete", "pass")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"metric": "exakt", "min": 1}, "gate[0].metric: No metric 'exakt'. Did you mean 'exact'?"),
        ({"metric": "exact", "min": 1, "group": "od"}, "Did you mean 'odd'?"),
        ({"metric": "exact"}, "A rule must set `min`, `max` or `max_regression`."),
        ({"metric": "exact", "max": 5}, "could never fail"),
        (MARGIN, "needs a `baseline`"),
    ],
)
def test_rejects_invalid_rule_before_any_call(suite, spec, message):
    assert message in suite.run_model(4, gate=[spec], status=422)["detail"]
    assert suite.model.calls == 0


def test_rejects_baseline_of_another_test_and_names_the_difference(suite):
    detail = suite.run_model(5, baseline=suite.score_outputs(4), seed=1, status=422)["detail"]
    assert "differs in: seed." in detail
    assert suite.model.calls == 0


def with_capacity_estimate(report, value, low, high, **fields):
    estimate = {"value": value, "low": low, "high": high, "better": "higher", **fields}
    return {**report, "metrics": {"capacity": estimate}}


@pytest.mark.parametrize(
    ("candidate", "limit", "verdict"),
    [
        ((100, 95, 105), {"max_regression": 10}, "pass"),
        ((100, 80, 120), {"max_regression": 10}, "inconclusive"),
        ((70, 65, 75), {"max_regression": 10}, "fail"),
        ((None, 200, None), {"max_regression": 10}, "pass"),
        ((None, None, 1), {"max_regression": 10}, "fail"),
        ((None, 200, None), {"min": 200}, "pass"),
        ((None, 200, None), {"min": 300}, "inconclusive"),
        ((None, None, 1), {"min": 5}, "fail"),
        ((None, None, None), {"min": 5}, "inconclusive"),
    ],
)
def test_metric_without_item_scores_is_compared_by_intervals(suite, candidate, limit, verdict):
    report = suite.score_outputs(1)
    pair = with_capacity_estimate(report, 100, 95, 105), with_capacity_estimate(report, *candidate)
    reply = suite.compare_reports(*pair, gate=[{"metric": "capacity", **limit}])
    assert get_only_rule(to_json_value(load_record(GateSections, reply)))["verdict"] == verdict


def test_lower_is_better_metric_regresses_upward(suite):
    fewer, more = suite.score_outputs(200, range(100)), suite.score_outputs(200, range(50))
    for report in fewer, more:
        report["metrics"]["exact"]["better"] = "lower"
    assert get_only_rule(suite.compare_reports(fewer, more))["verdict"] == "fail"
    assert get_only_rule(suite.compare_reports(more, fewer))["verdict"] == "pass"
