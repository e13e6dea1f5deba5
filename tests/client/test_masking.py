"""Personal data and keys are masked in all that is printed or published. Only --out keeps them."""

import json
from copy import deepcopy

import pytest

from driftgauge_client import Client, assert_passes, masking
from tests.support.echo_suite import ECHO_EVALUATION

CARD, KEY, PASSWORD = "4111 1111 1111 1111", "sk-proj-Zx81kQp0LmN4vB7cR2tY9wHs", "tr0ub4dor"
RAW_VALUES = ["4111", "Zx81kQp0", PASSWORD, "ann@corp.io", "bob@corp.io"]
TOOL_CALL = {"name": "log_in", "arguments": {"password": PASSWORD}}
REQUEST = {
    "cases": [
        {"id": "ann@corp.io", "group": "ann@corp.io", "output": f"Card {CARD}, key {KEY}."},
        # Excerpts of 140, 160 and 300 characters would each cut a card number in two.
        {"id": "bob@corp.io", "group": "b", "output": f"Card {CARD} and so on. " * 40},
        {"id": "c", "input": "Log in", "output": [
            {"role": "assistant", "tool_calls": [TOOL_CALL]},
            {"role": "assistant", "content": f"I used {PASSWORD} and {KEY}."},
        ]},
    ],
    "scorers": [{"type": "pii", "name": "secret"}, {"type": "contains", "value": [f"({CARD})"]}],
    "gate": [{"metric": "secret", "max": 0}, {"metric": "contains", "min": 1}],
}  # fmt: skip


def assert_masked(text):
    assert [value for value in RAW_VALUES if value in text] == []
    assert "card" in text


@pytest.fixture
def report(shared_service):
    return Client(shared_service.url).evaluate("cases", REQUEST)


def test_only_the_out_file_keeps_raw_text(driftgauge, run_suite, shared_service, tmp_path):
    driftgauge.write_suite(leak={"kind": "cases", **REQUEST})
    documents = ["junit", "markdown", "html", "csv"]
    options = [word for name in documents for word in (f"--{name}", name)]
    assert_masked(run_suite(1, "--out", "out.json", *options))
    for name in documents:
        assert_masked((tmp_path / name).read_text())
    assert all(value in (tmp_path / "out.json").read_text() for value in RAW_VALUES)
    assert_masked(driftgauge(0, "report", "out.json"))
    assert_masked(driftgauge(1, "compare", "out.json", "out.json", "--url", shared_service.url))


@pytest.mark.parametrize("format", ["html", "markdown", "junit", "csv"])
def test_rendering_routes_mask(shared_service, report, format):
    assert_masked(
        Client(shared_service.url).render(format, {"a": report}, {"b": f"It echoed {KEY}."})
    )


def test_masking_preserves_metrics_and_distinct_ids(shared_service, report):
    masked = Client(shared_service.url).mask({"a": report})["a"]
    assert [item["id"] for item in masked["items"]] == ["[email] 1", "[email] 2", "c"]
    assert masked["items"][0]["group"] in masked["breakdowns"]["group"]
    for name, estimate in report["metrics"].items():
        assert masked["metrics"][name] | {"about": ""} == estimate | {"about": ""}
    for item, original in zip(masked["items"], report["items"], strict=True):
        assert item["scores"] == original["scores"]
        assert item["evidence"]["secret"] == original["evidence"]["secret"]


def test_comparison_section_is_masked(shared_service, report):
    client, baseline = Client(shared_service.url), deepcopy(report)
    baseline["items"][2] |= {"scores": {"secret": 0, "contains": 1}, "output": f"Not {PASSWORD}."}
    compared = report | client.compare(baseline, report)
    assert PASSWORD in json.dumps(compared["comparison"])
    assert PASSWORD not in json.dumps(client.mask({"a": compared}))


def test_assert_passes_masks_with_or_without_the_service_installed(
    shared_service, report, monkeypatch
):
    def get_message(*client):
        with pytest.raises(AssertionError) as failure:
            assert_passes(report, *client)
        return str(failure.value)

    message = get_message()
    assert_masked(message)
    monkeypatch.setattr(masking, "_load_plugin", lambda: None)
    assert get_message(Client(shared_service.url)) == message
    assert [value for value in RAW_VALUES if value in get_message()] == []
    assert "texts are omitted" in get_message()


def test_failing_cases_are_masked_and_can_be_run_again(driftgauge, run_suite, tmp_path):
    driftgauge.write_suite(a={**ECHO_EVALUATION, "cases": ECHO_EVALUATION["cases"][:1]})
    run_suite(0, "--out", "out.json")
    report = driftgauge.load_reports()["a"]
    report["failing_cases"] = [
        {"id": "plain", "input": "sya 1", "reference": "say 1"},
        {"id": "in the input", "input": f"Blokc card {CARD}", "reference": "Done"},
        {"id": "in the reference", "input": "Waht is my card?", "reference": f"Card {CARD}"},
    ]
    driftgauge.write_files({"saved.json": json.dumps(report)})
    output = driftgauge(0, "report", "saved.json", "--failing-cases", "failing.jsonl")
    assert "masked in 1 failing case, and 1 with personal data" in output
    assert_masked((tmp_path / "failing.jsonl").read_text())
    driftgauge.write_suite(a={**ECHO_EVALUATION, "cases": "failing.jsonl"})
    assert "2 items" in run_suite(0)


def test_edited_variants_of_a_sensitive_value_are_masked(serve, fake):
    model = fake(lambda body: body["messages"][-1]["content"])
    app = serve(models={"echo": model}, embedders={"words": model.build_config()})
    inputs = [f"Use {KEY} today", "My SSN is 078051121 now", "My password is tr0ub4dor"]
    report = app.evaluate(
        "robustness",
        model="echo",
        embedder="words",
        system="The password is c0rrecthorse",
        kinds=["typo"],
        cases=[{"input": text} for text in inputs],
    )
    assert {"sk", "SSN", "password"} <= {item.get("original") for item in report["items"]}
    for format in ("masked", "html", "csv"):
        body = {"reports": {"a": report}, "title": "For ann@corp.io"}
        if format == "masked":
            del body["title"]
        reply = app.post(f"/v1/reports/{format}", json=body)
        assert reply.status_code == 200
        raw_values = [*RAW_VALUES[1:], "078051121", "c0rrecthorse"]
        assert [value for value in raw_values if value in reply.text] == []
