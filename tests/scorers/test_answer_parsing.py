"""The parsing of numbers, JSON, labels and ratings, through HTTP."""

import json
import random

import pytest

from driftgauge.hashing import compute_hash
from driftgauge.scorers.g_eval import PROMPTS_HASH, GEval
from tests.support.fake_openai import get_prompt
from tests.support.judge_replays import read_jsonl


def evaluate_pairs(app, scorer, pairs, **request):
    """Return the report for `pairs`, each of which starts with an output and a reference."""
    cases = [{"output": output, "reference": reference} for output, reference, *_ in pairs]
    return app.evaluate("cases", scorers=[scorer], cases=cases, **request)


def get_scores(report, name):
    return [item["scores"].get(name) for item in report["items"]]


def test_number_reads_the_whole_answer_and_the_whole_reference(serve):
    table = [
        (r"\boxed{n+1}", "m+1", 0),
        ("1", "m+1", 0),
        (r"\boxed{n+1}", 1, 0),
        ("2", r"\frac{\sqrt{2}}{2}", 0),
        ("5", "2x + y = 5", 0),
        (r"So \boxed{m + 1}.", "$m+1$", 1),
        (r"\boxed{1+m}", "m+1", None),
        (r"Either \boxed{4} or \boxed{9}.", 9, 0),
        (r"So \boxed{9}. I used \boxed{} as asked.", 9, 1),
        (r"$\boxed 7$ after 3 steps.", 7, 1),
        (r"\boxed{\frac12}", 0.5, 1),
        ("Total: __250__", 250, 1),
        ("合計は1万2000円です。", 12000, 1),
        ("18", "She sells 9 eggs. That makes 18 dollars.", 1),
        ("18", "x = 18", 1),
    ]
    report = evaluate_pairs(serve(), {"type": "number"}, table)
    assert get_scores(report, "number") == [expected for *_, expected in table]


def test_number_rejects_a_reference_with_several_numbers(serve):
    app = serve()
    for reference in "[1,2]", "(0.2, 0.4)", "a. 3, b. 4", "2 hours 30 minutes", "3+4", "2^{22}":
        body = evaluate_pairs(app, {"type": "number"}, [("4", reference)], status=422)
        assert "must be one number" in str(body["errors"])
    scorer = {"type": "number", "tolerance": 0.01}
    body = evaluate_pairs(app, scorer, [("1.41", r"\sqrt{2}")], status=422)
    assert "`tolerance`" in str(body["errors"])


def test_number_on_odyssey_math_passes_only_the_grader_errors(serve, data):
    solutions = [row for row in read_jsonl(data / "odyssey-math.jsonl") if not row["correct"]]
    solutions = [row for row in solutions if row["reference"].split("\\")[0].strip().isdecimal()]
    pairs = [(row["output"], row["reference"]) for row in solutions]
    scores = get_scores(evaluate_pairs(serve(), {"type": "number"}, pairs), "number")
    passed_ids = [row["id"] for row, score in zip(solutions, scores, strict=True) if score]
    assert passed_ids == ["Problem_84/gpt-4-o1-preview-solution"]  # its answer is the reference


def test_json_match_compares_an_array_by_index(serve):
    array = [{"n": 2}, {"n": 3}]
    table = [
        (json.dumps(array), array, 1),
        (json.dumps(array), json.dumps(array), 1),
        (f"Here it is: {json.dumps(array)}", array, 1),
        ('[{"n": 2}, {"n": 4}]', array, 0.5),
        ('[{"n": 2}]', array, 0.5),
        ('[{"n": 2}, {"n": 3}, {"n": 4}, 5]', array, 0.5),
        ('{"n": 3}', array, 1),  # a list of objects also lists alternatives
        ('{"n": 3}', json.dumps(array), 0),
        ("[1, 2]", [[1, 2], [3, 4]], 0),
        ("No JSON.", "null", 0),
    ]
    report = evaluate_pairs(serve(), {"type": "json_match"}, table)
    assert get_scores(report, "json_match") == [expected for *_, expected in table]
    assert get_scores(report, "json_match_n")[:5] == [1, 1, 1, 0.5, 0.5]


def generate_json_pair(rng, depth):
    """Return a random JSON value, and a copy of it with one changed leaf."""
    if not depth or rng.random() < 0.2:
        leaves = [0, 2.5, -7, True, False, None, "", "a", "12", "[3]", "é", [], {}]
        return rng.sample(leaves, 2)
    siblings = [generate_json_pair(rng, depth - 1)[0] for _ in range(rng.randrange(3))]
    index = rng.randint(0, len(siblings))
    pair = [[*siblings[:index], v, *siblings[index:]] for v in generate_json_pair(rng, depth - 1)]
    return pair if rng.random() < 0.5 else [dict(zip("abc", v, strict=False)) for v in pair]


def test_json_match_is_one_for_any_value_and_less_for_a_changed_leaf(serve):
    rng, table = random.Random(0), []
    for value, changed in (generate_json_pair(rng, 3) for _ in range(200)):
        references = [json.dumps(value)]
        if isinstance(value, dict) or (isinstance(value, list) and value and None not in value):
            references.append(value)
        for reference in references:
            table += [(json.dumps(value), reference, True), (json.dumps(changed), reference, False)]
    report = evaluate_pairs(serve(), {"type": "json_match", "per_field": False}, table)
    scores = get_scores(report, "json_match")
    assert [row for row, score in zip(table, scores, strict=True) if (score == 1) != row[2]] == []


@pytest.mark.parametrize(
    ("labels", "template"),
    [
        (["correct", "incorrect"], "{} EXPLANATION: the correct year differs."),
        (["A+", "A", "A-", "C", "C++", "C#", "-1", "1"], "Label: {}."),
    ],
)
def test_labels_are_distinguished_in_classification_and_robustness(serve, fake, labels, template):
    model = fake(lambda body: template.format(labels[get_prompt(body).count("#")]))
    app = serve(models={"m": model})
    cases = [
        {"input": f"Please classify this text {'#' * index}", "label": label}
        for index, label in enumerate(labels)
    ]
    scorer = {"type": "classification", "labels": labels}
    report = app.evaluate("cases", model="m", cases=cases, scorers=[scorer])
    assert [i["evidence"]["classification"]["predicted"] for i in report["items"]] == labels
    assert all(report["metrics"][f"classification_recall_{x}"]["value"] == 1 for x in labels)
    report = app.evaluate("robustness", model="m", cases=cases, labels=labels)
    assert report["metrics"]["accuracy_before"]["value"] == 1


def test_g_eval_reads_a_rating_after_a_verb(serve, fake):
    judge = fake(lambda body: "It reads well, thus scoring a 5 in fluency.")
    app = serve(models={"j": judge})
    scorer = {"type": "g_eval", "steps": ["Read it."], "samples": 1}
    report = app.evaluate("cases", judge="j", cases=[{"output": "Hello."}], scorers=[scorer])
    assert get_scores(report, "g_eval") == [5]


@pytest.mark.parametrize(("reader_version", "status"), [(2, 200), (0, 422)])
def test_g_eval_accepts_a_baseline_from_the_compatible_parser(
    serve, fake, monkeypatch, reader_version, status
):
    app = serve(models={"j": fake("Score: 4")})
    scorer = {"type": "g_eval", "steps": ["Read it."], "samples": 1}
    cases = [{"input": f"Question {index}", "output": "Hello."} for index in range(3)]
    request = {"judge": "j", "cases": cases, "scorers": [scorer]}
    with monkeypatch.context() as patch:
        patch.setattr(GEval, "version", compute_hash(PROMPTS_HASH, reader_version))
        baseline = app.evaluate("cases", **request)
    report = app.evaluate("cases", **request, baseline=baseline, status=status)
    if status == 200:
        assert report["metric_signatures"]["g_eval"] != baseline["metric_signatures"]["g_eval"]
        assert report["comparison"]["metrics"]["g_eval"]["n"] == 3
