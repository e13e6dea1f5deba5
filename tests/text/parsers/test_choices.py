import json
import random

import pytest

from driftgauge.text.parsers.choices import assign_option_letters, parse_choice
from driftgauge.text.parsers.numbered_answers import parse_numbered_answers

CITIES = assign_option_letters(["Oslo", "New York", "Lima", "York"])
REASONING = "We take the facts one at a time, and see where they lead.\n" * 8


@pytest.mark.parametrize(
    "reply",
    [
        *["C", "c", "C.", "C)", "(c)", "[C]", "$C$", "**C**", "`C`", '"C"', r"\boxed{\text{C}}"],
        *["Answer: **C**", "**Answer:** c", "The correct answer is (C).", "Option C", "I pick C"],
        *["Lima", "lima.", "C) Lima", "C. Lima", "C - Lima", "The answer is Lima.", "It is Lima"],
        *['{"answer": "C"}', "C\n\nOslo is in Norway.", "Lima, the capital of Peru"],
        "The answer is A. Wait, the final answer is C.",
        "It is not Oslo. It's Lima.",
        "Oslo is wrong; the city is Lima.",
        "A city in Peru: Lima.",
        "C is the correct one.",
        *["Doğru cevap C'dir.", "[ANSWER]C[/ANSWER]", "✅ C", "Sure! C", "Odpowiedź to C"],
        "The answer to A is hard, but the answer to this question is C.",
        *["The capital of Peru is Lima. It is large. It is dry.", "Lima is the capital of Peru."],
        *[
            "C。",
            "答案：C",
            "答案是C。",
            "正确答案为（C）",
            "故选C",
            "Ｃ",
            "【C】",
            "C选项正确",
            "我认为是C",
        ],
        *["答えはCです。", "Cです", "正解は「C」です", "정답은 C입니다.", "उत्तर C है।", "คำตอบคือ C"],
        *["Antwort: C", "Die richtige Antwort ist C.", "Antwort C ist richtig.", "Es ist C."],
        *["La réponse est C.", "Réponse : C", "C'est la C.", "La respuesta correcta es la C."],
        *["A resposta é a letra C.", "La risposta è C", "Правильный ответ — C.", "Ответ: C"],
        *["Cevap: C", "Cevap C", "الإجابة هي C", "Đáp án là C", "Jawabannya adalah C.", "Ateb: C"],
        *["<answer>C</answer>", "<answer>\nc\n</answer>", "<answer>Lima</answer>", "[[C]]"],
        *["The answer is (C", "### Answer\nC", "答案是Lima。", "C, because it is in Peru."],
        *["The answer is C, not A.", "Nicht A, sondern Lima.", "Answer: A. Actually, C."],
        "a) Oslo is far too cold.\nb) One is left.\nThat is option (C).",
        "A) Oslo is in Norway.\nB) New York is too big.\nC) Lima fits.\nD) York is small.\n\nC",
        "a) Oslo is out.\nb) One remains.\nIt is C.",
        *["Ответ: \N{CYRILLIC CAPITAL LETTER ES}", "<antwort>C</antwort>", "<output>C</output>"],
        "C) Lima\n\nA) Oslo is in Norway.\nB) New York is too big.",
        "If the answer is A, it is in Norway. So the answer is C.",
        REASONING + "This corresponds to option C.",
        REASONING + "Therefore, the capital is Lima.",
    ],
)
def test_parses_single_choice(reply):
    assert parse_choice(reply, CITIES) == "C"


@pytest.mark.parametrize(
    "reply",
    [
        *["", "E", "I don't know.", "A hard question!", "The answer is a city.", "Not Oslo."],
        *["A or C", "A, C", "Answer: A and B", "Oslo or Lima", "A) Lima", "Limassol"],
        *["A) Oslo\nB) New York\nC) Lima\nD) York", "The answer is A.\nThe answer is B."],
        "I'm not sure whether it is Lima",
        *["The answer is (B, D)", "The answer is (B) and (D).", "答案：B、D", "答案是B和D", "BD"],
        *["Antwort: B oder D", "Nicht B.", "Die Antwort ist nicht B.", "Antwort B ist falsch."],
        *[
            "答案不是B。",
            "答えはBではありません。",
            "정답은 B가 아닙니다.",
            "Cevap B değil",
            "Wrong: B",
        ],
        *["I don't think the answer is B.", "Is the answer B?", "A wrong answer is B."],
        *["B cells make antibodies.", "C. elegans is a worm.", "D = (7.4 × 2)", "Take vitamin C."],
        *["It is 20 °C.", "Answer: D = 2", "A) Oslo is cold.\nB) It is too big.", "A型血"],
        "It is 300 miles to Lima by road. We double that. Then we add the rest.",
        *["Answer: B D", "(B)(D)", "The answer is B (or D)", "B, though it could be D."],
        *["Let me see.\nOption D: This has no effect", "A: I am not sure."],
        "Assume the answer is B. Then we get a contradiction.",
        "Let me see.\nD. This has no effect",
        "The answer is one of these:\nA) Oslo\nB) New York\nC) Lima",
        *(
            REASONING + end
            for end in ["D = (7.4 × 2)", "D. This has no effect", "Take the area (A)."]
        ),
        *(REASONING + end for end in ["Option B is too big.", "We then fly to Lima.", "B is 4."]),
        REASONING + "A) Oslo\nB) New York",
        "Oslo, being far north, is cold. " + REASONING,
    ],
)
def test_returns_none_for_no_choice_or_multiple_choices(reply):
    assert parse_choice(reply, CITIES) is None


@pytest.mark.parametrize(
    "texts",
    [
        ["A", "X", "D", "B"],
        ["Java", "C++", "C", "C#"],
        ["i", "e", "a", "x"],
        ["-", "+", "X", "÷"],
        ["1", "1.5", "1,000", "10"],
        ["New York", "York", "Yorkshire", "A. A. Milne"],
        ["Dp", "DP", "dp", "Δr"],
    ],
)
def test_labels_and_texts_are_never_confused(texts):
    options = assign_option_letters(texts)
    assert list(options.values()) == texts
    for label, text in options.items():
        for reply in (label, text, f"{label}) {text}", f"Answer: {text}", f"Answer: **{label}**"):
            assert parse_choice(reply, options) == label, reply


def test_matches_recorded_choices_on_real_replies(data):
    """Replies that differ from the recorded choice must select no option or several."""
    rows = [json.loads(line) for line in (data / "mcq-replies.jsonl").read_text().splitlines()]
    choices = [
        parse_choice(r["reply"], dict(zip("ABCDEFGHIJ", r["options"], strict=False))) for r in rows
    ]
    differing = [
        choice for choice, row in zip(choices, rows, strict=True) if choice != row["recorded_pred"]
    ]
    assert differing == [None] * 29


@pytest.mark.parametrize(
    "reply",
    [
        '{"1": "A", "2": "C"}',
        '{"2": "C", "1": "A"}',
        'Here you go:\n```json\n{"1": "A", "2": "C",}\n```',
        "{1: 'A', 2: 'C'",
        '{"answers": [{"number": 2, "answer": "C"}, {"number": 1, "answer": "A"}]}',
        '{"Q1": "A", "question_2": {"answer": "C"}}',
        '["A", "C"]',
        "1. A\n2) C",
        "1. A, 2. C",
        "1、A\n2：C",
    ],
)
def test_numbered_answers(reply):
    assert parse_numbered_answers(reply, 2) == {1: ["A"], 2: ["C"]}


def test_rejects_unnumbered_list_of_wrong_length():
    assert parse_numbered_answers('["A", "C"]', 3) == {}


def test_random_replies_do_not_raise():
    fragments = [
        *'ABcd12(){}[]":,.\n $*\\',
        "answer is ",
        "Lima",
        " or ",
        "\\boxed",
        "not ",
        "é",
        "null",
    ]
    rng = random.Random(0)
    for _ in range(3000):
        reply = "".join(rng.choices(fragments, k=rng.randrange(25)))
        assert parse_choice(reply, CITIES) in {None, *CITIES}
        assert all(isinstance(number, int) for number in parse_numbered_answers(reply, 3))
