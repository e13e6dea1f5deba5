import html
import json
import random
import zlib

import pytest

from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.trivia_questions import (
    build_sum_questions,
    find_option_label,
    find_question_numbers,
    reply_75_percent_correct,
)


@pytest.fixture
def trivia(serve, fake):
    def run(answer, **request):
        run.model = fake(answer)
        return serve(models={"m": run.model}).evaluate("trivia", model="m", **request)

    return run


def test_reports_accuracy_with_interval_and_breakdowns(trivia):
    report = trivia(reply_75_percent_correct, questions=build_sum_questions(100))
    accuracy = report["metrics"]["accuracy"]
    assert (accuracy["value"], accuracy["n"], accuracy["better"]) == (0.75, 100, "higher")
    assert (accuracy["low"], accuracy["high"]) == pytest.approx((0.6534, 0.8312), abs=1e-3)
    by_difficulty = report["breakdowns"]["difficulty"]
    assert [by_difficulty[d]["accuracy"]["value"] for d in ("easy", "hard")] == [0.5, 1]
    assert report["chance_accuracy"] == 0.25
    assert report["subject"]["version"] == "fake-1"
    assert {body["temperature"] for body in trivia.model.requests} == {0}


@pytest.mark.parametrize("by_text", [False, True])
def test_recovers_known_accuracy_on_all_opentdb_questions(trivia, data, by_text):
    questions = json.loads((data / "opentdb.json").read_text())["results"]

    def decode_text(text):
        return html.unescape(text).strip()

    def build_key(text, options):
        return text, frozenset(options)

    keys = [
        build_key(
            decode_text(q["question"]),
            map(decode_text, [q["correct_answer"], *q["incorrect_answers"]]),
        )
        for q in questions
    ]
    is_known = {k: zlib.crc32(k[0].encode()) % 10 < 7 for k in keys}
    replies = {
        k: decode_text(q["correct_answer"] if is_known[k] else q["incorrect_answers"][0])
        for k, q in zip(keys, questions, strict=True)
    }

    def respond(body):
        text, *options = get_prompt(body).rpartition("\n\n")[0].split("\n")
        reply = replies[build_key(text, (option[3:] for option in options))]
        return reply if by_text else find_option_label(reply, get_prompt(body))

    metrics = trivia(respond, questions=questions)["metrics"]
    assert metrics["accuracy"]["n"] == 5250
    assert metrics["accuracy"]["value"] == sum(is_known[k] for k in keys) / 5250
    assert metrics["unanswered_rate"]["value"] == 0


def test_reply_without_choice_is_wrong_and_truncated_reply_is_unscored(trivia):
    replies = ["No idea.", "A or B", FakeReply(None, finish="length"), "<think>5?</think>4"]
    report = trivia(
        lambda body: replies[find_question_numbers(body)[0]], questions=build_sum_questions(4)
    )
    assert report["metrics"]["accuracy"]["value"] == pytest.approx(1 / 3)
    assert report["metrics"]["unanswered_rate"]["value"] == pytest.approx(2 / 3)
    assert report["counts"]["unscored"] == {"truncated": 1}


def test_batches_match_answers_by_number(trivia):
    def respond(body):
        pairs = [
            f'"{i}": "{n + 1}"' for i, n in enumerate(find_question_numbers(body), 1) if n != 7
        ]
        return f"```json\n{{{', '.join(reversed(pairs))},}}\n```"

    report = trivia(respond, questions=build_sum_questions(25), batch_size=10)
    assert report["usage"]["calls"] == 3
    assert [item["id"] for item in report["items"] if not item["scores"]["accuracy"]] == ["q7"]
    assert report["metrics"]["unanswered_rate"]["value"] == 1 / 25


def test_iterations_draw_without_replacement(trivia):
    report = trivia("A", source="starter", amount=25, iterations=4)
    assert len({item["question"] for item in report["items"]}) == 100
    accuracies = [run["accuracy"] for run in report["iterations"]]
    assert report["across_iterations"]["accuracy"] == {
        "min": min(accuracies),
        "mean": pytest.approx(report["metrics"]["accuracy"]["value"]),
        "max": max(accuracies),
    }
    assert [run["seconds"] > 0 for run in report["iterations"]] == [True] * 4
    assert "only 100" in trivia("A", amount=26, iterations=4, status=422)["detail"]


@pytest.mark.parametrize("batch_size", [1, 4])
def test_rotation_shows_position_bias_and_adds_no_units(trivia, batch_size):
    reply = "A" if batch_size == 1 else json.dumps(dict.fromkeys(range(1, 5), "A"))
    report = trivia(reply, questions=build_sum_questions(20), rotate=True, batch_size=batch_size)
    accuracy = report["metrics"]["accuracy"]
    assert (accuracy["value"], accuracy["n"], accuracy["units"]) == (0.25, 80, 20)
    assert report["position_bias"]["1"] == pytest.approx({"picked": 1, "expected": 0.25})
    assert report["breakdowns"]["position"]["1"]["accuracy"]["value"] == 1


def test_the_plan_depends_on_the_seed_but_not_on_the_order_of_questions(trivia):
    def get_plan(questions, seed):
        report = trivia("A", questions=questions, seed=seed)
        return report["signature"], {item["id"]: item["options"] for item in report["items"]}

    questions = [{k: v for k, v in q.items() if k != "id"} for q in build_sum_questions(30)]
    assert get_plan(questions, 1) == get_plan(random.Random(0).sample(questions, 30), 1)
    assert get_plan(questions, 1)[1] != get_plan(questions, 2)[1]


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        ({"questions": build_sum_questions(1) * 2}, "questions"),
        (
            {"questions": [{**build_sum_questions(1)[0], "correct_answer": " 2"}]},
            "questions[0].correct_answer",
        ),
        ({"questions": build_sum_questions(1), "source": "starter"}, "source"),
    ],
)
def test_rejects_invalid_request_before_any_call(serve, fake, request_, field):
    model = fake("A")
    app = serve(models={"m": model.build_config()})
    assert field in app.evaluate("trivia", model="m", status=422, **request_)["errors"]
    assert model.calls == 0
