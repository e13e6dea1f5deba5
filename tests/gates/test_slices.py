"""Slices: tags, `comparison.slices` and the `slice` guard, through HTTP."""

import random

import pytest

from driftgauge_client.verdicts import describe_worst_group
from tests.support.fake_openai import FakeReply

RULE = {"metric": "exact", "max_regression": 0.1}


def score_outputs(deployment, case_count, wrong, build_fields, **request):
    """Score supplied outputs, which are right except at the indexes in `wrong`."""
    cases = [
        {
            "id": index,
            "input": f"q{index}",
            "reference": "right",
            "output": "wrong" if index in wrong else "right",
            **build_fields(index),
        }
        for index in range(case_count)
    ]
    cases = [{key: value for key, value in case.items() if value is not None} for case in cases]
    return deployment.app.evaluate("cases", cases=cases, scorers=[{"type": "exact"}], **request)


def run_against_baseline(deployment, case_count, wrong_before, wrong_after, build_fields, gate):
    baseline = score_outputs(deployment, case_count, wrong_before, build_fields)
    return score_outputs(
        deployment, case_count, wrong_after, build_fields, baseline=baseline, gate=gate
    )


def list_failures(report):
    guards = report["gate"].get("guards", [])
    return [guard for guard in guards if (guard["guard"], guard["verdict"]) == ("slice", "fail")]


def build_group_of_eight(index):
    return {"group": f"g{index // 8}"}


def test_broken_group_fails_despite_gains_elsewhere(deployment):
    def build_fields(index):
        return {"group": "refunds" if index < 30 else "other"}

    report = run_against_baseline(deployment, 1000, range(30, 60), range(30), build_fields, [RULE])
    assert (report["gate"]["verdict"], report["gate"]["rules"][0]["verdict"]) == ("fail", "pass")
    [failure] = list_failures(report)
    assert failure["reason"] == (
        "30 of 30 cases in group 'refunds' got worse: exact went from 1 to 0, "
        "which exceeds the margin of 0.1."
    )
    assert failure["item_ids"] == [*map(str, range(30))]
    slices = report["comparison"]["slices"]
    assert [(row["slice"], row["change"]) for row in slices if not row["discovered"]] == [
        ("group=refunds", "worse"),
        ("group=other", "none"),
    ]
    assert describe_worst_group(slices).startswith("Worst group on exact: refunds, 0.000")


@pytest.mark.parametrize("group_count", [1, 3])
def test_groups_of_eight_fail_among_noise(deployment, group_count):
    wrong_before = {7, 15, 23, *range(30, 200, 18)}
    wrong_after = {*range(8 * group_count), *range(35, 200, 18)}
    report = run_against_baseline(
        deployment, 200, wrong_before, wrong_after, build_group_of_eight, [RULE]
    )
    expected = [f"group=g{index}" for index in range(group_count)]
    assert [failure["slice"] for failure in list_failures(report)] == expected


def test_lost_items_have_the_worst_score(deployment):
    cases = [
        {"id": index, "input": f"q{index}", "reference": "right", **build_group_of_eight(index)}
        for index in range(200)
    ]
    baseline = deployment.run_evaluation(0, {7: "wrong"}, cases=cases)
    errors = dict.fromkeys(range(8), FakeReply(status=500))
    report = deployment.run_evaluation(0, errors, cases=cases, baseline=baseline, gate=[RULE])
    [failure] = list_failures(report)
    assert failure["reason"].startswith("7 of 8 cases in group 'g0' got worse")
    assert list_failures(deployment.compare_reports(baseline, report, gate=[RULE])) == [failure]


def test_lost_recall_of_a_rare_class_fails(deployment):
    def classify(fraud_output, **request):
        cases = [
            {"input": f"q{index}", "label": "fraud", "output": fraud_output}
            if index < 10
            else {"input": f"q{index}", "label": "normal", "output": "normal"}
            for index in range(400)
        ]
        scorers = [{"type": "classification", "name": "exact", "labels": ["fraud", "normal"]}]
        return deployment.app.evaluate("cases", cases=cases, scorers=scorers, **request)

    [failure] = list_failures(classify("normal", baseline=classify("fraud"), gate=[RULE]))
    assert failure["slice"] == "class=fraud"


def test_tags_are_slices_and_change_no_identity(deployment):
    def build_fields(index):
        return {"id": None, "tags": {"plan": "free" if index < 12 else "paid"}}

    baseline = score_outputs(deployment, 200, (), lambda index: {"id": None})
    tagged = score_outputs(deployment, 200, (), build_fields)
    for key in ("signature", "subject"):
        assert tagged[key] == baseline[key]
    assert [{**item, "tags": None} for item in tagged["items"]] == [
        {**item, "tags": None} for item in baseline["items"]
    ]
    report = score_outputs(deployment, 200, range(12), build_fields, baseline=baseline, gate=[RULE])
    [failure] = list_failures(report)
    assert failure["slice"] == "tags.plan=free"
    assert failure["reason"].startswith("12 of 12 cases whose plan is 'free' got worse")


@pytest.mark.parametrize(
    "tags", [["a"], {"a": ""}, {"a": {}}, dict.fromkeys(map(str, range(51)), "x")]
)
def test_invalid_tags_are_refused(deployment, tags):
    deployment.run_evaluation(0, status=422, cases=[{"input": "q", "reference": "a", "tags": tags}])


HISTORY = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]


@pytest.mark.parametrize(
    ("build_input", "phrase"),
    [
        (
            lambda n: {"input": f"{'Refunds?' if n % 3 == 0 else 'refund'} {n}"},
            "that mention 'refund'",
        ),
        (lambda n: {"input": f"我想知道我的订单什么时候能送到{n}"}, "in language 'zh'"),
        (lambda n: {"input": f"{n} " * 400}, "or more characters"),
        (
            lambda n: {"input": None, "messages": [*HISTORY, {"role": "user", "content": f"q{n}"}]},
            "with a history",
        ),
    ],
)
def test_slices_are_discovered_from_inputs(deployment, build_input, phrase):
    def build_fields(index):
        return build_input(index) if index < 20 else {}

    report = run_against_baseline(deployment, 300, (), range(19), build_fields, [RULE])
    [failure] = list_failures(report)
    assert failure["reason"].startswith("19 of 20 cases ")
    assert f"{phrase} got worse" in failure["reason"]
    assert describe_worst_group(report["comparison"]["slices"]) is None


def test_pair_of_words_is_discovered(deployment):
    def build_fields(index):
        verb, noun = ("cancel", "track")[index % 10 > 1], ("card", "order")[index % 100 >= 20]
        return {"input": f"{verb} my {noun} {index:03}"}

    wrong = [index for index in range(400) if index % 10 <= 1 and index % 100 < 20]
    [failure] = list_failures(
        run_against_baseline(deployment, 400, (), wrong, build_fields, [RULE])
    )
    assert failure["reason"].startswith("16 of 16 cases that mention 'cancel' near 'card'")


def test_even_regression_within_the_margin_passes(deployment):
    wrong = random.Random(1).sample(range(600), 30)
    report = run_against_baseline(deployment, 600, (), wrong, build_group_of_eight, [RULE])
    assert report["gate"]["verdict"] == "pass"
    assert describe_worst_group(report["comparison"]["slices"]) is None


def test_margin_of_a_group_rule_applies_to_its_slice(deployment):
    def run_with_gate(*gate):
        return run_against_baseline(
            deployment, 600, (), range(40), lambda index: {"group": f"g{index // 100}"}, gate
        )

    assert list_failures(run_with_gate(RULE))
    report = run_with_gate(RULE, {**RULE, "group": "g0", "max_regression": 0.6})
    assert report["gate"]["verdict"] == "pass"


def test_early_stop_reports_slices_that_were_barely_run(deployment):
    cases = [
        {"input": f"q{index}", "reference": "right", "group": "rare" if index < 8 else "common"}
        for index in range(600)
    ]
    baseline = deployment.run_evaluation(0, cases=cases)
    report = deployment.run_evaluation(
        0, cases=cases, baseline=baseline, gate=[RULE], stop_early=True, order_seed=0
    )
    run_count = sum(item["group"] == "rare" for item in report["items"])
    [finding] = report["gate"]["guards"]
    assert (report["gate"]["verdict"], finding["verdict"]) == ("pass", "inconclusive")
    assert f"{run_count} of 8 cases in group 'rare'" in finding["reason"]


def test_items_of_one_unit_count_once(deployment):
    def build_fields(index):
        return {**build_group_of_eight(index), "unit": str(index // 4)}

    report = run_against_baseline(deployment, 200, (), range(8), build_fields, [RULE])
    assert not list_failures(report)


def test_trivia_categories_and_tags_are_slices(deployment):
    questions = [
        {
            "question": f"{'History' if index < 12 else 'Art'} {index}?",
            "choices": ["right", "wrong"],
            "answer": "right",
            "category": "History" if index < 12 else "Art",
            "tags": {"parity": index % 2},
        }
        for index in range(60)
    ]

    def run_trivia(respond, **request):
        return deployment.run_evaluation(
            0, respond, kind="trivia", questions=questions, seed=1, **request
        )

    baseline = run_trivia(lambda body: "right")
    report = run_trivia(
        lambda body: "wrong" if "History" in str(body) else "right", baseline=baseline
    )
    assert list_failures(report)[0]["slice"] == "category=History"
    assert "tags.parity=1" in {row["slice"] for row in report["comparison"]["slices"]}


def test_robustness_kinds_are_slices(deployment):
    inputs = [f"Please tell me where parcel {index} is today" for index in range(20)]
    request = {
        "kind": "robustness",
        "cases": [{"input": text, "tags": {"parity": n % 2}} for n, text in enumerate(inputs)],
        "kinds": ["typo", "case"],
        "metrics": ["ioo"],
        "seed": 1,
    }

    def respond(body):
        return "right" if any(text.lower() in str(body).lower() for text in inputs) else "no"

    baseline = deployment.run_evaluation(0, lambda body: "right", **request)
    report = deployment.run_evaluation(0, respond, baseline=baseline, **request)
    assert list_failures(report)[0]["slice"] == "kind=typo"
    assert all(item["tags"] for item in report["items"])
