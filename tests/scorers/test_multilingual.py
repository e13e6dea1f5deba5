"""Number boundaries, non-English text, and criteria that mention a missing field."""

import json

import pytest

from tests.support.fake_openai import get_prompt

WORD_SCORER = {"type": "json", "schema": {"type": "string", "pattern": r"^\w+\s\d$"}}
WORD_KEYS_SCHEMA = {"patternProperties": {r"^\w+$": True}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("scorer", "output", "reference", "score"),
    [
        ({"type": "contains"}, "It is 180.", "18", 0),
        ({"type": "contains"}, "-7", "7", 0),
        ({"type": "contains"}, "Of 180, it is $18.00.", "18", 1),
        ({"type": "not_contains"}, "It costs 1,800.", "800", 1),
        ({"type": "not_contains"}, "Der Code ist 4711.", "4711", 0),
        ({"type": "rouge"}, "Tôi bán cá", "Tối bàn cà", 0),
        ({"type": "rouge"}, "Größe", "Grüße", 0),
        ({"type": "rouge"}, "cat 猫", "cat", 2 / 3),
        ({"type": "rouge", "tokenize": "ascii"}, "Tôi bán cá", "Tối bàn cà", 1),
        ({"type": "bleu"}, "un cafe\u0301 tre\u0300s fort", "un café très fort", 1),
        ({"type": "regex", "pattern": r"^\w+$"}, "Müller", "", 1),
        ({"type": "regex", "pattern": r"\bna\b"}, "naïve", "", 0),
        ({"type": "regex", "pattern": r"^\d\s\d$"}, "٣\u00a0٤", "", 1),
        ({"type": "regex", "pattern": r"^(\w+\s?)+$"}, "é" * 10_000 + "!", "", 0),
        (WORD_SCORER, '"Straße ٣"', "", 1),
        ({"type": "json", "schema": WORD_KEYS_SCHEMA}, '{"größe": 1}', "", 1),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_checks_handle_number_boundaries_and_unicode(serve, scorer, output, reference, score):
    case = {"output": output, "reference": reference}
    [item] = serve().evaluate("cases", scorers=[scorer], cases=[case])["items"]
    assert item["scores"] == {scorer["type"]: pytest.approx(score)}


def test_ifeval_detects_words_and_commas_in_unspaced_scripts(serve):
    case = {
        "output": "我喜欢苹果，也喜欢梨",
        "instruction_id_list": ["keywords:forbidden_words", "punctuation:no_comma"],
        "kwargs": [{"forbidden_words": ["苹果"]}, {}],
    }
    [item] = serve().evaluate("cases", scorers=[{"type": "ifeval"}], cases=[case])["items"]
    assert item["evidence"]["ifeval"]["strict"] == [False, False]


def test_hypothetical_rating_is_not_parsed(serve, fake):
    replies = {"one": "It reads well. 5", "two": "It is choppy. With edits it could be 5 out of 5."}
    judge = fake(lambda body: replies["one" if "\none\n" in get_prompt(body) else "two"])
    scorer = {"type": "g_eval", "name": "fluency", "samples": 1}
    cases = [{"output": output} for output in replies]
    report = serve(models={"j": judge}).evaluate("cases", judge="j", scorers=[scorer], cases=cases)
    assert [item["scores"] for item in report["items"]] == [{"fluency": 5}, {}]
    assert report["counts"]["unscored"] == {"unreadable_verdict": 1}


@pytest.mark.parametrize("scorer_type", ["g_eval", "rubric"])
@pytest.mark.parametrize(
    ("criteria", "field"),
    [
        ("The output agrees with the reference.", "reference"),
        ("Compare the actual output with the expected output.", "reference"),
        ("Penalise any deviation from reference.", "reference"),
        ("How close is it to the correct answer?", "reference"),
        ("It gives the correct answer, in reference to the question.", None),
        ("Die Antwort stimmt mit der Referenz überein.", "reference"),
        ("Everything is supported by the retrieved context.", "contexts"),
        ("It cites its references, and is polite in the context of a complaint.", None),
    ],
)
def test_rejects_criteria_that_mention_a_missing_field(serve, fake, scorer_type, criteria, field):
    judge = fake(json.dumps({"steps": ["Read it."], "score": 4, "verdict": "yes"}))
    app = serve(models={"j": judge})
    request = {"judge": "j", "scorers": [{"type": scorer_type, "criteria": criteria}]}
    case = {"input": "Where?", "output": "Lima."}
    if field:
        problem = app.evaluate("cases", 422, **request, cases=[case])
        assert "criteria" in problem["errors"][f"cases[0].{field}"]
        assert judge.calls == 0
        case[field] = ["Lima."]
    assert app.evaluate("cases", **request, cases=[case])["counts"]["scored"] == 1


def test_rejects_pairwise_criteria_that_mention_a_missing_field(serve, fake):
    request = {"criteria": "It is closer to the reference.", "cases": [{"a": "x", "b": "y"}]}
    problem = serve(models={"j": fake("A")}).evaluate("pairwise", 422, judge="j", **request)
    assert "cases[0].reference" in problem["errors"]
