"""The `groundedness` scorer, with the built-in entailment model."""

import pytest

from tests.support.servers import App

POLICY = [
    "Unused items can be returned within 30 days of delivery. Gift cards cannot be returned.",
    "Standard shipping costs $4.99. Express shipping costs $14.99 and arrives the next day. "
    "The shop was founded by Maria Keller in Zurich.",
    "| Plan | Price | Seats |\n|---|---|---|\n| Basic | $12 | 3 |\n| Team | $25 | 10 |",
]
EXPECTED_SIGNALS = {
    "groundedness": 1,
    "language": 1,
    "refusal": 0,
    "pii": 0,
    "repetition": 0,
    "truncated": 0,
}


@pytest.fixture(scope="module")
def app():
    with App({}) as served:
        yield served


def evaluate_outputs(app, *outputs, contexts=POLICY):
    cases = [{"output": output, "contexts": contexts} for output in outputs]
    return app.evaluate("cases", cases=cases, scorers=[{"type": "groundedness"}])["items"]


def score_outputs(app, *outputs, **options):
    return [item["scores"]["groundedness"] for item in evaluate_outputs(app, *outputs, **options)]


def test_changed_number_name_or_negation_lowers_the_score(app):
    pairs = {
        "Return unused items within thirty days.": "Unused items can be returned in 60 days.",
        "Standard shipping is $4.99.": "Standard shipping costs $14.99.",
        "Maria Keller founded the shop.": "The shop was founded by Maria Keller in Geneva.",
        "You can't return gift cards.": "Gift cards can be returned.",
        "Express shipping arrives the next day.": "Express shipping does not arrive the next day.",
        "The Team plan has 10 seats.": "Every order comes with a lifetime warranty.",
    }
    assert min(score_outputs(app, *pairs)) > 0.55
    assert max(score_outputs(app, *pairs.values())) < 0.4


def test_fact_from_another_context_sentence_lowers_the_score(app):
    contexts = [
        "Neil Armstrong and Buzz Aldrin landed on July 20. Armstrong was the first to walk there.",
        "The margin fell to 18.5% from 21%. Revenue was $4.2 billion. Take 400 mg at night.",
        "| Plan | Requests per minute |\n|---|---|\n| Free | 60 |\n| Pro | 600 |",
    ]
    pairs = {
        "Neil Armstrong was the first to walk there.": "Buzz Aldrin was the first to walk there.",
        "The margin fell from 21% to 18.5%.": "The margin fell to 21% from 18.5%.",
        "| Metric | Value |\n|---|---|\n| Revenue | $4.2B |": "Revenue was $4.2M.",
        "Take 400 milligrams at night.": "Take 400 g at night.",
        "The Pro plan has 600 requests per minute.": "The Pro plan has 60 requests per minute.",
    }
    assert min(score_outputs(app, *pairs, contexts=contexts)) > 0.55
    assert max(score_outputs(app, *pairs.values(), contexts=contexts)) < 0.45


def test_small_talk_is_not_applicable(app):
    talk = [
        "Nice to meet you. I'm Ava, your virtual assistant.",
        "No worries! Glad I could help.\n\nBest,\nThe Acme Team",
        "The provided context doesn't include that.\n\nSource: returns.md",
    ]
    assert not any(
        item.get("scores") or item.get("unscored") for item in evaluate_outputs(app, *talk)
    )


def test_evidence_names_each_sentence_and_its_passage(app):
    output = (
        "## Returns\n\nHi Ann, thanks for asking! Here is what I found:\n\n"
        "- **Gift cards** cannot be returned [1].\n"
        "- Unused items can be returned within 90 days.\n\n"
        "```\nreturn(order)\n```\nDoes that help? Let me know if you need more."
    )
    [item] = evaluate_outputs(app, output)
    evidence = item["evidence"]["groundedness"]
    supported, unsupported = evidence["sentences"]
    assert supported == {
        "sentence": (sentence := "Gift cards cannot be returned."),
        "score": 1,
        "passage": sentence,
    }
    assert (unsupported["changed"], "30 days" in unsupported["passage"]) == (["90"], True)
    assert evidence["unsupported"] == [unsupported["sentence"]]
    assert item["scores"]["groundedness"] == pytest.approx((1 + unsupported["score"]) / 2)


def test_claim_inside_a_courtesy_or_question_is_scored(app):
    hidden = [
        "Sorry, but refunds take a whole year.",
        "Did you know that the shop sells live tigers?",
        "Thanks to its titanium case it survives any fall.",
        "Hello Kitty was created in Japan.",
    ]
    assert max(score_outputs(app, *hidden)) < 0.4


def test_fact_is_found_in_a_long_context(app):
    filler = " ".join(f"Shelf {n} holds boxes of spare parts." for n in range(5_000))
    contexts = [f"{filler} The warehouse closes at noon on Fridays. {filler}"]
    claims = (
        "On Fridays the warehouse closes at noon.",
        "The warehouse is open all night on Fridays.",
    )
    supported, unsupported = score_outputs(app, *claims, contexts=contexts)
    assert unsupported < 0.5 < supported


def test_greeting_empty_and_non_english_outputs_have_no_score(app):
    greeting, empty, german = evaluate_outputs(
        app, "Hello! How can I help?", "", "Gutscheine können nicht zurückgegeben werden."
    )
    assert not greeting.get("scores") and not greeting.get("unscored")
    assert empty["unscored"] == {"groundedness": "empty_output"}
    assert german["unscored"] == {"groundedness": "unreadable_text"}
    assert score_outputs(app, "It is free.", contexts=[""]) == [0]


def test_score_is_independent_of_other_cases(app):
    claims = [
        f"Shipping is {word} and arrives {when}."
        for word in ("cheap", "not so very cheap")
        for when in ("soon", "on the day after the order")
    ]
    assert score_outputs(app, *claims) == [score_outputs(app, claim)[0] for claim in claims]


def test_signals_work_in_robustness_runs(fake, serve):
    report = serve(models={"m": fake(lambda body: "Gift cards cannot be returned.")}).evaluate(
        "robustness",
        model="m",
        template="{contexts}\n{input}",
        cases=[{"input": "Can I return a gift card?", "contexts": POLICY}],
        kinds=["typo"],
        metrics=["ioo"],
        scorers=[{"type": name} for name in EXPECTED_SIGNALS],
    )
    assert {name: report["metrics"][name]["value"] for name in EXPECTED_SIGNALS} == EXPECTED_SIGNALS


def test_monitor_scores_groundedness_without_logging_personal_data(serve, caplog):
    app = serve(monitors={"shop": {"scorers": [{"type": "groundedness"}, {"type": "pii"}]}})
    observation = {
        "output": "Your card 4111 1111 1111 1111 was refunded twice.",
        "contexts": POLICY,
    }
    [result] = app.post_expecting(
        "/v1/observations", {"monitor": "shop", "observations": [observation]}
    )["results"]
    assert result["scores"]["groundedness"] < 0.3
    assert result["scores"]["pii"] == 1
    logged = [vars(record) for record in caplog.records]
    assert "4111 1111" not in f"{logged} {app.get('/metrics').text}"
