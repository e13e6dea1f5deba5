import csv
import io
import re
from xml.etree import ElementTree

import pytest

from tests.reports.samples import MARKUP_TEXT


def test_markdown_tables_keep_their_columns(render):
    document = render("markdown")
    assert document.startswith("# driftgauge: FAIL") and "<img" not in document
    assert "\x1b" not in document and "http://x" not in document
    tables = [block for block in document.split("\n\n") if block.startswith("|")]
    assert any(r"a\|b" in table for table in tables)
    for table in tables:
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1


def test_junit_has_test_per_rule_and_escapes_control_characters(samples, render):
    root = ElementTree.fromstring(render("junit", reports=samples[1], errors={"lost": MARKUP_TEXT}))
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["17", "10", "1"]
    assert sum("guard" in case.get("name") for case in root.iter("testcase")) == 3
    failure = root.find("testsuite[@name='quiz']/testcase[@name='accuracy max_regression 0.03']/*")
    assert failure.tag == "failure" and "Got worse" in failure.text
    assert r"\x00\x1b[2J" in root.find(".//error").get("message")


def test_partial_run_renders_as_inconclusive(samples, render):
    partial = samples[0].evaluate("trivia", model="quiz", budget={"max_calls": 0})
    assert render("markdown", reports=[partial]).startswith("# driftgauge: INCONCLUSIVE")
    assert ElementTree.fromstring(render("junit", reports=[partial])).get("errors") == "1"


def test_rejects_malformed_report(samples):
    app, reports = samples
    malformed = {**reports["summaries"], "fragile": [{}]}
    assert (
        "fragile[0]"
        in app.post_expecting("/v1/reports/html", {"reports": [malformed]}, 422)["detail"]
    )
    malformed = {**reports["quiz"], "items": [{**reports["quiz"]["items"][0], "options": 4}]}
    assert (
        "reports" in app.post_expecting("/v1/reports/html", {"reports": [malformed]}, 422)["errors"]
    )


def test_markdown_lists_only_failing_cases_of_each_rule(render):
    document = render("markdown", "support")
    shipping = document.partition("minimum of 0.9 for correct in shipping (10 of 20)")[2]
    table = shipping.partition("###")[0]
    assert table.count("arrive?") == 10 and "return" not in table
    assert "### Against the maximum of 12 for words" in document


def test_every_metric_has_description(samples):
    for report in samples[1].values():
        assert all(estimate["about"].endswith(".") for estimate in report["metrics"].values())


def test_csv_has_untruncated_items_and_numeric_scores(samples, render):
    text = render("csv")
    assert text.startswith("\ufeff")
    rows = [*csv.DictReader(io.StringIO(text[1:], newline=""))]
    assert len(rows) == sum(len(report["items"]) for report in samples[1].values())
    assert all(row["input"] for row in rows)
    [long_row] = (
        row for row in rows if (row["evaluation"], row["id"]) == ("support", "order-1033")
    )
    assert long_row["output"].endswith("14 days.") and long_row["baseline_output"].endswith(
        "30 days."
    )
    assert (long_row["group"], float(long_row["correct"]), long_row["reference"]) == (
        "refunds",
        0,
        "30 days",
    )


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1"])
def test_csv_escapes_formulas(samples, render, text):
    case = {"id": text, "input": text, "output": text, "reference": text, "group": text}
    scorers = [{"type": "length", "name": text}, {"type": "length", "name": "output"}]
    report = samples[0].evaluate("cases", cases=[case], scorers=scorers)
    header, row = csv.reader(io.StringIO(render("csv", reports={text: report})[1:], newline=""))
    assert row.count(f"'{text}") == 6 and f"'{text}" in header and text not in [*header, *row]
    assert len({*header}) == len(header)
