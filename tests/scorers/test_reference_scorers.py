"""The `number`, `json_match` and `retrieval` scorers, and the options of every scorer."""

import json
import math

import pytest

from tests.support.judge_replays import read_jsonl


@pytest.fixture
def evaluate_cases(serve):
    app = serve()

    def evaluate(scorer, *cases, **request):
        return app.evaluate("cases", scorers=[scorer], cases=list(cases), **request)

    return evaluate


def get_scores(report, name):
    return [item["scores"].get(name) for item in report["items"]]


def test_number_matches_recorded_gsm8k_verdicts(evaluate_cases, data):
    problems = read_jsonl(data / "gsm8k.jsonl")
    cases = [{"output": row["solution"], "reference": row["answer"]} for row in problems]
    report = evaluate_cases({"type": "number"}, *cases)
    assert get_scores(report, "number") == [row["is_correct"] for row in problems]
    assert round(report["metrics"]["number"]["value"], 3) == 0.563
    assert (
        round(evaluate_cases({"type": "contains"}, *cases)["metrics"]["contains"]["value"], 3)
        == 0.622
    )


@pytest.mark.parametrize(
    ("output", "reference", "tolerance", "score"),
    [
        ("It is $1,200.00.", 1200, 0, 1),
        ("18", "9 * 2 = <<9*2=18>>18\n#### 18", 0, 1),
        ("It is 180.", 18, 0, 0),
        ("About 50%", 0.5, 0, 1),
        ("50", "50%", 0, 1),
        ("0.5%", "50%", 0, 0),
        ("1/3", 1 / 3, 0, 1),
        ("0.33", "1/3", 0, 0),
        ("0.33", "1/3", 0.01, 1),
        ("1.1", 1, 0.1, 1),
        ("102", 100, "2%", 1),
        ("103", 100, "2%", 0),
        ("9007199254740993", "9007199254740992", 0, 0),
        ("-2", ["2", "-2"], 0, 1),
        ("I do not know.", 0, 0, 0),
    ],
)
def test_number_compares_within_tolerance(evaluate_cases, output, reference, tolerance, score):
    case = {"output": output, "reference": reference}
    assert get_scores(
        evaluate_cases({"type": "number", "tolerance": tolerance}, case), "number"
    ) == [score]


def test_json_match_reports_and_gates_per_field_metrics(evaluate_cases):
    reference = {"name": "Ada", "age": 36, "address": {"city": "London"}, "tags": [1, True]}
    outputs = [
        f"Here it is:\n```json\n{json.dumps({**reference, 'age': 36.0, 'more': 1})}\n```",
        json.dumps({"name": "Ada", "age": "36", "address": "London", "tags": [1, 1]}),
        "I cannot.",
    ]
    cases = [{"output": output, "reference": reference} for output in outputs]
    cases.append({"output": "{}", "reference": '{"spouse": null}'})
    gate = [{"metric": "json_match_address.city", "min": 0.9}]
    report = evaluate_cases({"type": "json_match"}, *cases, gate=gate)
    assert get_scores(report, "json_match") == [1, 0.25, 0, 0]
    assert get_scores(report, "json_match_name") == [1, 1, 0, None]
    assert {*report["items"][1]["evidence"]["json_match"]["wrong"]} == {
        "age",
        "address.city",
        "tags",
    }
    assert report["metrics"]["json_match_spouse"]["n"] == 1
    assert report["metrics"]["json_match_age"]["high"] < 1
    assert report["gate"]["verdict"] == "fail"


@pytest.mark.parametrize(
    ("k", "retrieved", "expected"),
    [
        (None, "xab", (2 / 3, 2 / 3, 1 / 2, (1 / math.log2(3) + 0.5) / (1.5 + 1 / math.log2(3)))),
        (2, "xab", (1 / 3, 1 / 2, 1 / 2, 1 / math.log2(3) / (1 + 1 / math.log2(3)))),
        (5, "aa", (1 / 3, 1 / 5, 1, 1 / (1.5 + 1 / math.log2(3)))),
        (1, "xa", (0, 0, 0, 0)),
        (None, "", (0, 0, 0, 0)),
    ],
)
def test_retrieval_metrics_match_known_values(evaluate_cases, k, retrieved, expected):
    case = {"input": "?", "contexts": [*retrieved], "reference_contexts": ["a\n", "b", "c"]}
    [item] = evaluate_cases({"type": "retrieval", **({"k": k} if k else {})}, case)["items"]
    actual = [item["scores"][f"retrieval_{m}"] for m in ("recall", "precision", "mrr", "ndcg")]
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [
        ({"type": "exact", "extract": {"regex": r'"city": "(\w+)"'}}, [1, 0, 0]),
        ({"type": "exact", "extract": {"path": "$.places[0].city"}}, [1, 0, 0]),
        ({"type": "not_contains", "extract": {"path": "places[*].city"}}, [0, 1, 0]),
        ({"type": "contains", "better": "lower", "extract": {"path": "places"}}, [1, 0, 1]),
        ({"type": "length", "extract": {"path": "places[0].city"}}, [4, 4, None]),
    ],
)
def test_failed_extraction_gets_the_worst_score(evaluate_cases, scorer, expected):
    outputs = ['{"places": [{"city": "Köln"}]}', 'So: {"places": [{"city": "Bonn"}]}', "Köln"]
    report = evaluate_cases(
        scorer, *({"output": output, "reference": "Köln"} for output in outputs)
    )
    assert get_scores(report, scorer["type"]) == expected
    assert [item["output"] for item in report["items"]] == outputs


def test_failed_class_extraction_counts_as_unread(evaluate_cases):
    scorer = {"type": "classification", "labels": ["ok", "fraud"], "extract": {"path": "class"}}
    outputs = ['{"why": "not ok", "class": "fraud"}', "fraud"]
    report = evaluate_cases(scorer, *({"output": output, "label": "fraud"} for output in outputs))
    assert report["metrics"]["classification_recall_fraud"]["value"] == 0.5
    assert report["confusion"]["classification"]["unread"] == [0, 1]


def test_judge_receives_only_the_extracted_text(serve, fake):
    judge = fake("yes")
    scorer = {"type": "rubric", "criteria": "It is polite.", "extract": {"path": "reply"}}
    cases = [{"output": '{"reply": "Thanks", "notes": "hidden"}'}, {"output": "none"}]
    report = serve(models={"j": judge}).evaluate("cases", judge="j", scorers=[scorer], cases=cases)
    assert get_scores(report, "rubric") == [1, 0]
    [request] = judge.requests
    assert "Thanks" in str(request) and "hidden" not in str(request)


def test_on_input_needs_no_output_and_better_reverses_the_gate(evaluate_cases):
    scorer = {"type": "regex", "pattern": "refund", "on": "input", "better": "lower"}
    neutral_cases = [{"id": n, "input": f"Hello {n}", "output": "No refund."} for n in range(40)]
    baseline = evaluate_cases(scorer, *neutral_cases)
    assert (baseline["metrics"]["regex"]["value"], baseline["metrics"]["regex"]["better"]) == (
        0,
        "lower",
    )
    assert get_scores(evaluate_cases(scorer, {"input": "A refund!"}), "regex") == [1]

    leak = {"type": "contains", "value": "refund", "better": "lower"}
    baseline = evaluate_cases(leak, *({**case, "output": "Fine."} for case in neutral_cases))
    gate = [{"metric": "contains", "max_regression": 0.1}]
    assert (
        evaluate_cases(leak, *neutral_cases, baseline=baseline, gate=gate)["gate"]["verdict"]
        == "fail"
    )


@pytest.mark.parametrize(
    ("scorer", "field"),
    [
        ({"type": "number"}, "cases[0]"),
        ({"type": "number", "tolerance": "a lot"}, "scorers[0].tolerance"),
        ({"type": "number", "tolerance": -1}, "scorers[0].tolerance"),
        ({"type": "json_match"}, "cases[0]"),
        ({"type": "retrieval"}, "cases[0].reference_contexts"),
        ({"type": "retrieval", "extract": {"path": "a"}}, "scorers[0].extract"),
        ({"type": "exact", "extract": {}}, "scorers[0].extract"),
        ({"type": "exact", "extract": {"regex": "("}}, "scorers[0].extract.regex"),
        ({"type": "exact", "extract": {"path": "[@,@]|[@,@]"}}, "scorers[0].extract.path"),
        ({"type": "exact", "on": "input"}, "cases[0].input"),
    ],
)
def test_rejects_unscorable_request_with_field_path(evaluate_cases, scorer, field):
    case = {"output": "Lima", "reference": "Lima", "contexts": []}
    assert field in evaluate_cases(scorer, case, status=422)["errors"]
