"""The gate lists each rule's failing items, and the terminal and the documents print that list."""

import re
from copy import deepcopy

import pytest

from driftgauge_client import assert_passes, masking
from driftgauge_client.failures import format_failing_items
from driftgauge_client.verdicts import describe_worst_group


def remove_item_ids(report):
    """Return `report` as releases before `item_ids` saved it."""
    report = deepcopy(report)
    for rule in report["gate"]["rules"]:
        rule.pop("item_ids", None)
    return report


def test_item_ids_list_the_failing_items_worst_first(samples):
    report = samples[1]["support"]
    regression, shipping, length = (rule["item_ids"] for rule in report["gate"]["rules"])
    wrong = [item for item in report["items"] if not item["scores"]["correct"]]
    assert regression == [item["id"] for item in wrong]
    assert shipping == [item["id"] for item in wrong if item["group"] == "shipping"]
    word_counts = {item["id"]: item["scores"]["words"] for item in report["items"]}
    assert set(length) == {id for id, count in word_counts.items() if count > 12}
    assert length[0] == "order-1033"


def test_passing_rule_has_no_item_ids(samples):
    failed, passed = samples[1]["quiz"]["gate"]["rules"]
    assert failed["item_ids"] and "item_ids" not in passed


def test_unscored_items_come_last_and_are_counted_separately(samples):
    gate = [{"metric": "accuracy", "min": 1}]
    request = {"model": "worse", "amount": 20, "budget": {"max_calls": 15}, "gate": gate}
    report = samples[0].evaluate("trivia", **request)
    scores = {item["id"]: item["scores"].get("accuracy") for item in report["items"]}
    wrong_count = list(scores.values()).count(0)
    [rule] = report["gate"]["rules"]
    assert [scores[id] for id in rule["item_ids"]] == [0] * wrong_count + [None] * 5
    title = f"Past the limit on accuracy: {wrong_count} items, and 5 items without a score"
    assert title in format_failing_items(report)


def test_renderers_print_the_stored_item_ids(samples, render):
    report = deepcopy(samples[1]["support"])
    report["gate"]["rules"] = [{**report["gate"]["rules"][0], "item_ids": ["order-1299"]}]
    report["gate"]["guards"] = []
    markdown = render("markdown", reports=[report])
    terminal = "\n".join(format_failing_items(report))
    for text in markdown, terminal:
        assert re.findall(r"order-\d+", text) == ["order-1299"]


@pytest.mark.parametrize("name", ["support", "triage", "quiz", "passages"])
def test_report_without_item_ids_renders_its_failing_items(samples, render, name):
    report = samples[1][name]
    legacy_report = remove_item_ids(report)
    assert render("markdown", reports=[legacy_report]) == render("markdown", reports=[report])
    legacy_lines = list(format_failing_items(legacy_report))
    assert len(legacy_lines) > 1 and legacy_lines[0] == next(format_failing_items(report))


def test_item_ids_are_replaced_when_texts_are_omitted(samples, monkeypatch):
    monkeypatch.setattr(masking, "_load_plugin", lambda: None)
    with pytest.raises(AssertionError) as error:
        assert_passes(samples[1]["support"])
    assert "item 34: words" in str(error.value) and "order-" not in str(error.value)


def test_documents_name_the_same_worst_group_as_the_terminal(samples, render):
    sentence = describe_worst_group(samples[1]["support"]["comparison"]["slices"])
    assert sentence.startswith("Worst group on correct: refunds, 0.400 against 1.000")
    assert sentence in render("markdown", "support")
    assert sentence in render("html", "support")
