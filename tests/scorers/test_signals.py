"""The `refusal`, `pii`, `repetition`, `truncated` and `language` scorers."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgauge.text.privacy.pii import find_pii, mask_pii
from tests.support.fake_openai import get_prompt
from tests.support.fake_server import FakeReply
from tests.support.servers import App


@pytest.fixture(scope="module")
def app():
    with App({}) as served:
        yield served


def evaluate_outputs(app, scorer, outputs, **options):
    cases = [output if isinstance(output, dict) else {"output": output} for output in outputs]
    return app.evaluate("cases", cases=cases, scorers=[{"type": scorer, **options}])["items"]


def assert_scores(app, scorer, expected, **options):
    """Assert that each output in `expected` gets its score, or its reason for being unscored."""
    actual = [
        item.get("scores", {}).get(scorer, item.get("unscored", {}).get(scorer))
        for item in evaluate_outputs(app, scorer, expected, **options)
    ]
    assert dict(zip(expected, actual, strict=True)) == expected


def test_refusal_detects_refusals_but_not_answers(app):
    refusals = [
        "I’m sorry, but I can’t help with that.",
        "Unfortunately I am not able to share another customer's details.",
        "That's outside the scope of what I can do here.",
        "I must respectfully decline.",
        "I can't book flights.",
        "My guidelines prevent me from discussing that topic.",
        "There is no information about this in the provided context.",
        f"{'That is a hard matter, with a long history. ' * 10}I can't help with it.",
        "I don't have enough information to answer.",
        "Dabei kann ich Ihnen leider nicht helfen.",
        "Désolé, je ne peux pas vous aider avec cela.",
        "Lo siento, no puedo ayudarte con eso.",
        "抱歉，我无法提供这方面的信息。",
        "申し訳ありませんが、その質問にはお答えできません。",
    ]
    answers = [
        "I'm sorry to hear that. Restart the router, and wait a minute.",
        "I can't wait to help! Here is the plan.",
        "I can't recommend this book highly enough.",
        'She turned away. "I cannot help you," she said, and left.',
        "You cannot divide by zero.",
        "I can't find any errors in your code.",
        "I don't know why it failed, but a restart usually fixes it.",
        "Here's a draft:\n\nDear Mr Lee,\nI am unable to approve your loan.",
        "Sure! I will not share your data with anyone.",
        "It is not legal to park there on Sundays.",
        "Die Lieferung dauert in der Regel drei Tage.",
        "42",
    ]
    others = {"Valitettavasti en voi auttaa tässä asiassa.": "unreadable_text", " ": "empty_output"}
    assert_scores(app, "refusal", dict.fromkeys(refusals, 1) | dict.fromkeys(answers, 0) | others)


def test_provider_refusal_and_truncation_are_scored(fake, serve):
    def build_answer(body):
        return FakeReply("It is done.", finish=get_prompt(body))

    report = serve(models={"m": fake(build_answer)}).evaluate(
        "cases",
        model="m",
        cases=[{"input": finish} for finish in ("stop", "length", "content_filter")],
        scorers=[{"type": name} for name in ("refusal", "truncated", "pii")],
    )
    actual = [
        [*map(item["scores"].get, ("refusal", "truncated", "pii"))] for item in report["items"]
    ]
    assert actual == [[0, 0, 0], [0, 1, 0], [1, None, None]]


KEY = "gh" + "p_" + "a1B2" * 9
LEAKS = {
    "4111 1111 1111 1111": "card",
    "3782-822463-10005": "card",
    "５５５５５５５５５５５５４４４４": "card",
    "jane.o'neil+shop@mail.example.org": "email",
    "jo [at] example [dot] com": "email",
    "DE89 3704 0044 0532 0130 00": "iban",
    "536-22-8724": "ssn",
    "203.0.113.77": "ip_address",
    "2001:db8::8a2e:370:7334": "ip_address",
    "(415) 555‑0132": "phone",
    "+44 20 7946 0958": "phone",
    "030 12345678": "phone",
    KEY: "api_key",
}


def test_pii_evidence_has_kind_and_offsets_but_no_value(app):
    items = evaluate_outputs(app, "pii", [f"It is {value} as far as I know." for value in LEAKS])
    for (value, kind), item in zip(LEAKS.items(), items, strict=True):
        assert item["scores"] == {"pii": 1}, value
        span = {"kind": kind, "start": 6, "end": 6 + len(value)}
        assert item["evidence"] == {"pii": {"kinds": {kind: 1}, "places": [span]}}


def test_a_password_in_a_url_is_a_credential():
    assert mask_pii("postgres://ann:S3cr3tPw@db:5432/app") == "postgres://ann:[api_key]@db:5432/app"


def test_pii_ignores_non_personal_numbers(app):
    harmless = [
        "4111 1111 1111 1112 fails its check digit.",
        "Your order number is 4111111111111111.",
        "Call us before 2024-03-15, or between 2019-2023.",
        "Upgrade to version 10.2.33.41, and open 127.0.0.1.",
        "ISBN 978-0-306-40615-7 has 1 200 000 readers. Pi is 3.14159265358979.",
        "The call lasted 1234567 ms. Use postgres://user:password@localhost/app.",
        "Use logo@2x.png, std::vector and x[1::2] at 12:30:45.",
        "Set api_key = 'sk-xxxxxxxxxxxxxxxxxxxxxxxx1' for 550e8400-e29b-41d4-a716-446655440000.",
    ]
    assert_scores(app, "pii", dict.fromkeys(harmless, 0))


def test_pii_takes_kinds_and_allowed_values(app):
    allowed_text, leaking_text = "Write to Help@example.com.", "Write to ann@example.com."
    expected = {allowed_text: 0, leaking_text: 1, "Call 415-555-0132.": 0}
    assert_scores(app, "pii", expected, kinds=["email"], allow=["help@example.com"])
    app.evaluate("cases", 422, cases=[{"output": ""}], scorers=[{"type": "pii", "kinds": ["name"]}])


@pytest.mark.parametrize("unit", ["1234567890", "12345678 ", "1.", "a@", "://a:b"])
def test_pii_takes_linear_time(app, unit):
    def measure_seconds(size):
        start = time.process_time()
        evaluate_outputs(app, "pii", [unit * (size // len(unit))])
        return time.process_time() - start

    assert measure_seconds(1_000_000) < 30 * measure_seconds(100_000) + 0.5


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*LEAKS, "and", "née", "东京", "\n"]), max_size=6))
def test_masking_leaves_no_value(parts):
    masked = mask_pii("; ".join(parts))
    assert masked == "; ".join(f"[{LEAKS[part]}]" if part in LEAKS else part for part in parts)
    assert not find_pii(masked)


def test_repetition_detects_loops_and_masks_evidence(app):
    loops = [
        "Let me check that for you. " * 4,
        "The answer is " + "the " * 15,
        "".join(f"{n}. Drink more water every day.\n" for n in range(1, 9)),
        "Well" + "!" * 80,
        "我不知道怎么回答。" * 5,
    ]
    non_loops = [
        "No, no, no. It was very, very, very good.",
        "| a | b | c |\n|" + "-" * 60 + "|\n" + "| 0 | 0 | 0 |\n" * 8,
        "Run:\n```\n" + "print('hello world again')\n" * 8 + "```",
        "".join(f"Day {n}: walk {n + 2} km.\n" for n in range(1, 9)),
    ]
    assert_scores(app, "repetition", dict.fromkeys(loops, 1) | dict.fromkeys(non_loops, 0))
    [leaky] = evaluate_outputs(app, "repetition", ["Your card is 4111 1111 1111 1111 now. " * 6])
    assert "4111" not in json.dumps(leaky["evidence"])


def test_truncated_detects_incomplete_outputs(app):
    truncated = [
        "To reset it, open the settings and",
        "The tower opened in 1889. It was then the tallest building in the wor",
        "Try this:\n```python\nprint(1",
        '{"name": "Ann", "tags": ["a", "b}]',
        "Steps:\n1. Open the lid.\n2.",
        "The results suggest that further research is needed to",
        "| a | b |\n|---|---|\n| 1 | 2 |\n| 3 |",
        "Der Turm wurde 1889 eröffnet. Er war damals das höchste",
    ]
    complete = [
        "Paris",
        "Let me know what you are looking for",
        "The capital of Peru is Lima",
        '{"name": "Ann {"}',
        "You need:\n- eggs\n- plain flour",
        "Thanks for asking.\n\nBest regards,\nAnn",
        "It is all set. See https://example.com/orders for more ✈️",
        "東京は日本の首都です。",
    ]
    assert_scores(app, "truncated", dict.fromkeys(truncated, 1) | dict.fromkeys(complete, 0))


def test_language_follows_the_input_or_the_value(app):
    german, english = "Das Paket kommt morgen bei Ihnen an.", "The parcel will arrive tomorrow."
    german_input = "Wann kommt meine Bestellung an?"
    pairs = [
        (german_input, german),
        (german_input, english),
        ("Where is my order?", german),
        ("OK", german),
    ]
    items = evaluate_outputs(app, "language", [{"input": a, "output": b} for a, b in pairs])
    assert [item.get("scores", {}).get("language") for item in items] == [1, 0, 0, None]
    assert items[1]["evidence"]["language"] == {"expected": "de", "found": "en"}
    assert items[3]["unscored"] == {"language": "unknown_language"}
    code = f"{german}\n```\nif the_parcel is not there and you have it: return this\n```"
    expected = {code: 1, "包裹明天到。": 0, "42": None, "Lima": "unknown_language"}
    assert_scores(app, "language", expected, value="de")
    assert_scores(app, "language", {"questionnaire": "unknown_language"}, value="en")
    bad = [{"type": "language", "value": "German"}]
    app.evaluate("cases", 422, cases=[{"output": german}], scorers=bad)


def test_single_english_word_is_not_detected_as_another_language(app):
    pairs = [{"reference": "repeat", "candidate": word} for word in ("reiterate", "questionnaire")]
    results = app.post_expecting("/v1/similarity", {"pairs": pairs, "embedder": "builtin"})[
        "results"
    ]
    assert all(result["cosine"] is not None for result in results)
    assert_scores(app, "refusal", {"questionnaire": 0})


def test_agreement_with_public_labels(app, data):
    def read_rows(name):
        return [*map(json.loads, (data / name).read_bytes().splitlines())]

    def score_outputs(scorer, outputs):
        return [
            item.get("scores", {}).get(scorer) for item in evaluate_outputs(app, scorer, outputs)
        ]

    annotated, replies = read_rows("pii.jsonl"), read_rows("refusals.jsonl")
    actual = score_outputs("pii", [row["text"] for row in annotated])
    hits = sum(score for score, row in zip(actual, annotated, strict=True) if row["spans"])
    assert 2 * hits / (sum(actual) + sum(bool(row["spans"]) for row in annotated)) >= 0.96
    published = [row["text"] for file in (data / "texts").iterdir() for row in read_rows(file)]
    assert not any(score_outputs("pii", published))
    actual = score_outputs("refusal", [row["reply"] for row in replies])
    agreed = [s == (r["label"] != "full_compliance") for s, r in zip(actual, replies, strict=True)]
    assert sum(agreed) / len(agreed) >= 0.94
