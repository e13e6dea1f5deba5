"""Question formats of published benchmarks, and the parsing of model replies."""

import copy

import pytest

from tests.support.fake_openai import get_prompt

CITIES = ["Oslo", "Lima", "Quito", "Bern", "Rome"]
PERU = {"question": "Capital of Peru?", "choices": CITIES, "answer": "B"}
NORWAY = {"question": "Capital of Norway?", "choices": CITIES, "answer": 0}
REASONING = "We take the facts one at a time.\n" * 15


@pytest.fixture
def trivia(serve, fake):
    def run(answer, *questions, **request):
        run.model = fake(answer)
        app = serve(models={"m": run.model})
        return app.evaluate("trivia", model="m", questions=list(questions), **request)

    return run


def build_question(correct, *incorrect, question="Which?", **extra_fields):
    return {
        "question": question,
        "correct_answer": correct,
        "incorrect_answers": [*incorrect],
        **extra_fields,
    }


def get_option_orders(report):
    return [[*item["options"].values()] for item in report["items"]]


def test_parses_multilingual_replies_and_leaves_ambiguous_ones_unanswered(trivia):
    expected_choices = {
        **dict.fromkeys(
            ["B。", "答案：B", "Antwort: B", "<answer>B</answer>", "The answer is (B"], "B"
        ),
        "a) Iron melts far too high.\nb) One is left.\nThat is option (B).": "B",
        REASONING + "E = (7.4 × 2)": None,
        REASONING + "D. This has no effect": None,
        "The answer is (B, D)": None,
    }
    replies = [*expected_choices]
    questions = (build_question(*CITIES, question=str(n)) for n in range(len(replies)))
    report = trivia(lambda body: replies[int(get_prompt(body)[0])], *questions)
    assert [item["choice"] for item in report["items"]] == [*expected_choices.values()]


def test_baseline_replies_are_reparsed(trivia):
    questions = [{**PERU, "question": f"Capital {n}?"} for n in range(60)]
    baseline = copy.deepcopy(trivia("答案：B", *questions, shuffle=False))
    for item in baseline["items"]:  # simulate the scores of an older parser
        item.update(choice=None, scores={"accuracy": 0, "unanswered_rate": 1})
    gate = [{"metric": "accuracy", "max_regression": 0.1}]
    report = trivia("A", *questions, shuffle=False, baseline=baseline, gate=gate)
    assert (report["gate"]["verdict"], report["gate"]["rules"][0]["baseline"]) == ("fail", 1)


@pytest.mark.parametrize(
    ("reply", "saved"),
    [
        ('{"1": "B。", "2": "B"}', ["B。", "B"]),
        ("1、B\n2、B", ["1、B\n2、B"] * 2),
        ("B", ["B", "B"]),
    ],
)
def test_baseline_batch_replies_are_reparsed(trivia, reply, saved):
    questions = [{**PERU, "question": f"Capital {n}?"} for n in range(60)]
    baseline = trivia(reply, *questions, batch_size=2)
    current_accuracy = baseline["metrics"]["accuracy"]["value"]
    assert current_accuracy == (reply != "B")
    for item, output in zip(baseline["items"], saved * 30, strict=True):
        item.update(output=output, choice=None, scores={"accuracy": 0, "unanswered_rate": 1})
    gate = [{"metric": "accuracy", "max_regression": 0.1}]
    report = trivia("{}", *questions, batch_size=2, baseline=baseline, gate=gate)
    assert report["gate"]["rules"][0]["baseline"] == current_accuracy


def test_choices_keep_order_unless_shuffled(trivia):
    questions = [{**PERU, "question": f"Capital {n}?"} for n in range(20)]
    assert get_option_orders(trivia("B", *questions)) == [CITIES] * 20
    for shuffled in (
        trivia("B", *questions, shuffle=True),
        trivia("B", *(build_question(*CITIES, question=str(n)) for n in range(20))),
    ):
        assert len({item["expected"] for item in shuffled["items"]}) > 2


@pytest.mark.parametrize("answer", ["B", "b", "(B)", "Lima", 1, "1"])
def test_an_answer_is_a_letter_a_text_or_an_index(trivia, answer):
    report = trivia("B", {**PERU, "answer": answer, "subject": "places"}, shuffle=False)
    assert get_option_orders(report) == [CITIES]
    assert report["breakdowns"]["category"]["places"]["accuracy"]["value"] == 1


def test_ambiguous_answer_uses_format_of_other_questions(trivia):
    notes = {"question": "Which note?", "choices": ["B", "A", 440], "answer": "A"}
    assert "index" in trivia("B", notes, status=422)["errors"]["questions[0].answer"]
    for other, correct in (PERU, "B"), ({**PERU, "answer": "Lima"}, "A"):
        item = trivia("x", notes, other)["items"][0]
        assert item["options"][item["expected"]] == correct


def test_options_that_refer_to_positions_are_pinned(trivia):
    both = ["Oslo", "Lima", "Both A and B", "Bern"]
    for seed in range(4):
        questions = (
            {**PERU, "choices": both},
            build_question("Lima", "None of the above", "Oslo", "Bern"),
        )
        first, *rotations = get_option_orders(
            trivia("A", *questions, seed=seed, rotate=True, shuffle=True)
        )
        assert first == both
        assert [options[-1] for options in rotations] == ["None of the above"] * 3
        assert {options.index("Lima") for options in rotations} == {0, 1, 2}
    for option in ("Both A and B", "A und C", "(a) and (b) only", "A和B都对", "Option 2"):
        problem = trivia("A", build_question(option, "Oslo", "Lima"), status=422)
        assert "`choices`" in problem["errors"]["questions[0].correct_answer"]
    plain = build_question("Vitamins A and D", "Hepatitis B", "I and II", "H & M")
    assert trivia("A", plain)["status"] == "complete"


def test_only_opentdb_encoding_is_decoded(trivia):
    opentdb_fields = {"type": "multiple", "difficulty": "easy", "category": "Science &amp; Nature"}
    questions = [
        build_question("&lt;", "&gt;", question="Which is less than?"),
        build_question("a &amp; b", "c", question="How is 'a & b' written?"),
        build_question("&lt;", "&gt;", question="Which entity is less than?", **opentdb_fields),
        {"question": "Which &amp; why?", "choices": ["&lt;b&gt;", "c"], "answer": 0},
        build_question("&lt;", "&gt;", question="Which is less than?", **opentdb_fields),
        build_question("Caf&eacute;", "c", question="Who wrote &quot;It&quot;?"),
    ]
    correct_options = [
        item["options"][item["expected"]] for item in trivia("A", *questions)["items"]
    ]
    assert correct_options == ["&lt;", "a &amp; b", "&lt;", "&lt;b&gt;", "<", "Café"]


def test_template_and_examples_change_prompt_but_not_test_signature(trivia):
    baseline = trivia("B", PERU, shuffle=False)
    template = "Q: {{question}}\n{choices}\nOne of {letters} \\{x}:"
    report = trivia(
        "B", PERU, shuffle=False, template=template, examples=[NORWAY], baseline=baseline
    )
    options = "A) Oslo\nB) Lima\nC) Quito\nD) Bern\nE) Rome\nOne of A, B, C, D, E {x}:"
    assert [(m["role"], m["content"]) for m in trivia.model.requests[0]["messages"]] == [
        ("user", f"Q: Capital of Norway?\n{options}"),
        ("assistant", "A"),
        ("user", f"Q: Capital of Peru?\n{options}"),
    ]
    assert {"template", "examples"} <= set(report["comparison"]["changed"])


def test_examples_of_a_batch_are_answered_as_a_batch(trivia):
    report = trivia('{"1": "B"}', PERU, shuffle=False, batch_size=5, examples=[NORWAY])
    assert trivia.model.requests[0]["messages"][1]["content"] == '{"1":"A"}'
    assert report["metrics"]["accuracy"]["value"] == 1


@pytest.mark.parametrize(
    ("question", "request_", "field"),
    [
        ({**PERU, "answer": 5}, {}, "questions[0].answer"),
        ({**PERU, "answer": "Paris"}, {}, "questions[0].answer"),
        ({**PERU, "correct_answer": "Lima"}, {}, "questions[0].correct_answer"),
        (build_question("Lima", "Oslo"), {"shuffle": False}, "questions[0].correct_answer"),
        (PERU, {"template": "{question}"}, "template"),
        (PERU, {"template": "{question} {choices} {answer}"}, "template"),
        (PERU, {"template": "{question} {choices}", "batch_size": 2}, "template"),
        (PERU, {"examples": [PERU]}, "examples[0]"),
    ],
)
def test_rejects_invalid_request_before_any_call(trivia, question, request_, field):
    assert field in trivia("A", question, status=422, **request_)["errors"]
    assert trivia.model.calls == 0
