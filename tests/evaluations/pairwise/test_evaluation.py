import itertools
import json
import re

import pytest

from driftgauge.text.parsers.verdicts import parse_first_answer_win_share
from tests.support.judge_replays import extract_tagged_text, read_jsonl, replay_llmbar

PAIRS = [
    {"id": "1", "input": "Peru?", "a": "Lima, it is", "b": "Quito", "human": "a"},
    {"id": "2", "input": "Norway?", "a": "Bergen, it is", "b": "Oslo", "human": "b"},
    {"id": "3", "input": "Italy?", "a": "Rome", "b": "Roma"},
]


def extract_outputs(body):
    """Return the two answers in the order of the judge's prompt."""
    return extract_tagged_text("output_A", body), extract_tagged_text("output_B", body)


@pytest.fixture
def compare(fake, serve):
    def run(answer, cases=PAIRS, **request):
        app = serve(models={"j": fake(answer)})
        report = app.evaluate("pairwise", judge="j", cases=cases, **request)
        return report, {name: metric["value"] for name, metric in report["metrics"].items()}

    return run


@pytest.mark.parametrize("reply", ["A", "Output (a)", '{"reason": "So.", "winner": "A"}'])
def test_judge_that_always_picks_first_output_gives_tie(compare, reply):
    report, values = compare(reply)
    assert (values["win_rate_a"], values["position_consistency"]) == (0.5, 0)
    assert values["first_win_rate"] == 1
    assert len(report["review"]) == 3


def test_length_bias_appears_in_longer_win_rate(compare):
    def pick_longer_output(body):
        first, second = map(len, extract_outputs(body))
        return "tie" if first == second else "A" if first > second else "B"

    report, values = compare(pick_longer_output)
    assert values == pytest.approx(
        {
            "win_rate_a": 2.5 / 3,
            "position_consistency": 1,
            "first_win_rate": 0.5,
            "longer_win_rate": 1,
            "human_agreement": 0.5,
        }
    )
    assert [item["winner"] for item in report["items"]] == ["a", "a", "tie"]
    assert report["agreement"]["kappa"]["value"] == 0
    assert report["review"] == []


def test_pair_is_unscored_if_one_order_is_unreadable(compare):
    report, values = compare(
        lambda body: "A" if extract_outputs(body)[0] == "Rome" else "Hmm.", PAIRS[2:]
    )
    assert values["win_rate_a"] is None
    assert report["counts"]["unscored"] == {"unreadable_verdict": 1}


def test_samples_are_averaged_within_each_order(compare):
    replies = {"Rome": iter("AAAB"), "Roma": itertools.chain("B", itertools.repeat("?"))}
    report, values = compare(
        lambda body: next(replies[extract_outputs(body)[0]]), PAIRS[2:], samples=4
    )
    assert (values["win_rate_a"], values["position_consistency"]) == ((0.75 + 1) / 2, 1)
    assert report["usage"]["calls"] == 8


@pytest.mark.parametrize(
    "name",
    ["faireval/ChatGPT/Vanilla_NoRules", "llmbar-natural/GPT-4/CoT", "llmbar-natural/LLaMA2/CoT"],
)
def test_llmbar_replies_reproduce_published_counts(fake, serve, data, name):
    expected = json.loads((data / "pairwise/expected.json").read_text())[name]
    judge = fake("")
    counts = replay_llmbar(serve(models={"j": judge}), judge, data, name, verbatim=True)
    assert counts.items() <= expected.items()


def test_parsed_winners_match_published_except_mislabeled_replies(data):
    differing = []
    for row in read_jsonl(data / "pairwise/judgments.jsonl"):
        for order, shares in ("original", {"1": 1, "2": 0}), ("swapped", {"1": 0, "2": 1}):
            if parse_first_answer_win_share(row[order]["reply"]) != shares.get(
                row[order]["winner"]
            ):
                differing.append(row[order]["reply"])
    # These were published as wins for (a), or as having no winner.
    assert all(re.search(r"Output \(b\) is better\.|equally good", reply) for reply in differing)
    assert len(differing) == 23
