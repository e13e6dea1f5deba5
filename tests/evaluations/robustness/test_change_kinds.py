"""Paraphrases, names, passages, formats, checked synonyms and tool calls, through the service."""

import json

import pytest

from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.weak_models import (
    KINDS,
    LABELS,
    TEMPLATE,
    WeakModel,
    build_case,
    build_paraphrases,
    reply_as_paraphraser,
)

CASES = [*map(build_case, range(12))]
REQUEST = {"model": "m", "template": TEMPLATE, "cases": CASES, "labels": LABELS, "metrics": []}


@pytest.fixture
def run(serve, fake):
    def evaluate(model, status=200, **request):
        evaluate.model.respond = lambda body: model(get_prompt(body))
        return evaluate.app.evaluate("robustness", status, **{**REQUEST, **request})

    evaluate.model, evaluate.writer = (
        fake(""),
        fake(lambda body: reply_as_paraphraser(get_prompt(body))),
    )
    evaluate.app = serve(models={"m": evaluate.model, "writer": evaluate.writer})
    return evaluate


def get_variants(report, kind):
    return [item for item in report["items"] if item.get("kind") == kind]


def apply_item_edit(item):
    text = build_case(int(item["case"][1:]))["input"]
    return text[: item["start"]] + item["replacement"] + text[item["end"] :]


def test_only_injected_weakness_is_marked_harmful(run):
    request = {"kinds": KINDS, "paraphraser": "writer", "cases": CASES[:6], "max_words": 2}
    baseline = run(WeakModel(None, 0, noise=0), **request)
    assert not any(row["harmful"] for row in baseline["harm"]) and not baseline["failing_cases"]
    for kind in KINDS:
        report = run(WeakModel(kind, 0, noise=0, harm=100), **request, baseline=baseline)
        assert [row["kind"] for row in report["harm"] if row["harmful"]] == [kind]
        worst = next(item for item in report["items"] if item["id"] == report["harm"][0]["worst"])
        assert (worst["kind"], worst["output"]) == (kind, "no")
    assert run.writer.calls == 6


def test_harm_is_detected_with_many_kinds_and_scorers(run):
    scorers = [{"type": "contains", "value": "yes", "name": f"s{n}"} for n in range(26)]
    request = {"kinds": ["name", "distractor"], "scorers": scorers, "cases": CASES[:6]}
    report = run(WeakModel("name", 0, noise=0, harm=100), **request)
    assert [row["kind"] for row in report["harm"] if row["harmful"]] == ["name"]


def test_a_paraphrase_that_reverses_a_direction_is_dropped(run):
    good, reversed_ = (
        "Move $200 from savings to checking.",
        "Transfer $200 from checking to savings.",
    )
    run.writer.respond = json.dumps({"paraphrases": [reversed_, good]})
    cases = [{"input": "Transfer $200 from savings to checking."}]
    request = {"kinds": ["paraphrase"], "paraphraser": "writer", "template": "{input}"}
    report = run(lambda prompt: "yes", cases=cases, **request)
    assert [*report["prepared"]["paraphrases"].values()] == [[good]]


def test_paraphrases_keep_meaning_numbers_and_protected_words(run):
    request = {"kinds": ["paraphrase"], "paraphraser": "writer", "cases": CASES[:1]}
    kept = {*map(apply_item_edit, get_variants(run(lambda _: "yes", **request), "paraphrase"))}
    assert kept and kept <= {*build_paraphrases(CASES[0]["input"])}
    report = run(lambda _: "yes", **request, protect=["Can Sarah"])
    assert report["without_variants"] == ["c0"] and "no paraphrase" in " ".join(report["notes"])
    calls = run.writer.calls
    assert run(lambda _: "yes", **request, dry_run=True)["estimate"]["calls"] == 9
    assert run.writer.calls == calls


def test_name_swap_applies_to_input_contexts_and_expected_output(run):
    base_case = {"input": "Where does Maria live?", "contexts": ["Maria lives near Tom."]}
    report = run(
        lambda prompt: prompt.splitlines()[1],
        kinds=["name"],
        cases=[{**base_case, "reference": "Maria lives near Tom."}],
        labels=["a", "b"],
        metrics=["ioo"],
        scorers=[{"type": "exact"}],
    )
    outputs = {item["output"] for item in get_variants(report, "name")}
    assert len(outputs) == 5 and not any("Maria" in text or "Tom" in text for text in outputs)
    assert [report["metrics"][name]["value"] for name in ("exact", "output_ioo")] == [1, 1]


def test_breaks_down_by_position_of_relevant_passage(run):
    def read_outer_passages_only(prompt):
        passages = prompt.split("\n\n")
        return "yes" if "Room" in passages[0] + passages[-1] else "no"

    report = run(read_outer_passages_only, kinds=["context_order"])
    by_position = {
        k: v["accuracy_after"]["value"] for k, v in report["breakdowns"]["position"].items()
    }
    assert [by_position[position] for position in "234"] == [0, 0, 1]

    saved = report["failing_cases"]
    cases_report = run.app.evaluate(
        "cases", model="m", template=TEMPLATE, cases=saved, scorers=[{"type": "exact"}]
    )
    assert cases_report["metrics"]["exact"]["value"] == 0 and len(saved) >= 24


def test_format_spread_is_corrected_for_selection(run):
    report = run(
        lambda prompt: "no" if "QUESTION" in prompt else "yes",
        kinds=["format"],
        variants_per_kind=8,
    )
    [spread] = report["formats"]
    assert "upper-case" in spread["worst"] and "upper-case" not in spread["best"]
    assert spread["spread"]["value"] == 1 > spread["spread_by_chance"] and spread["p_value"] < 0.01
    [noise] = run(WeakModel(None, 1, noise=0.5), kinds=["format"], variants_per_kind=8)["formats"]
    assert noise["spread"]["low"] < 0 < noise["spread"]["value"] and noise["p_value"] > 0.05


def test_a_synonym_in_another_sense_is_not_sent(run):
    text = "The trial had eleven subjects, and the movie was enormous."
    perturbed = run.app.post_expecting("/v1/perturb", {"texts": [text], "kinds": ["synonym"]})
    assert "topics" in {variant["replacement"] for variant in perturbed["results"][0]["variants"]}
    request = {"kinds": ["synonym"], "cases": [{"input": text}], "template": "{input}"}
    assert run(lambda _: "yes", **request, dry_run=True)["estimate"]["calls"] > 4
    report = run(lambda _: "yes", **request)
    words = {item["replacement"] for item in get_variants(report, "synonym")}
    assert "film" in words and "topics" not in words


def test_a_typo_that_changes_a_tool_call_is_found(run):
    def call_weather_tool(prompt):
        return FakeReply(None, tool_calls=[("weather", {"city": prompt.split()[-1]})])

    report = run(
        call_weather_tool,
        template="{input}",
        cases=[{"input": f"Day {n} Oslo"} for n in range(12)],
        kinds=["typo"],
        labels=["a", "b"],
        metrics=["ioo"],
        tools=[{"name": "weather"}],
        scorers=[{"type": "tool_calls"}],
    )
    values = [report["metrics"][f"tool_calls{role}"]["value"] for role in ("_noise", "", "_excess")]
    assert values == [1, 0.5, 0.5] and report["metrics"]["output_ioo"]["value"] < 1


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"kinds": ["paraphrase"]}, "paraphraser"),
        ({"kinds": ["typo"], "paraphraser": "writer"}, "paraphraser"),
        ({"kinds": ["paraphrase"], "paraphraser": "nobody"}, "paraphraser"),
        ({"kinds": ["format"], "template": "{input}"}, "template"),
        ({"kinds": ["distractor"], "template": "{input}"}, "kinds"),
        ({"keyboard": "dvorak"}, "keyboard"),
    ],
)
def test_rejects_inapplicable_kind(run, changes, field):
    problem = run(lambda _: "yes", 422, **changes)
    assert problem["detail"].startswith(f"{field}: "), json.dumps(problem)
    assert run.model.calls == run.writer.calls == 0
