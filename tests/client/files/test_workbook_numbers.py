"""`number` reads the stored value of a workbook cell, and text scorers its displayed text."""

import json
from datetime import datetime

import openpyxl

# The stored value, its format, the displayed text, and an output with the stored value.
CELLS = [
    (1234.56, "#,##0", "1,235", "1234.56"),
    (0.126, "#,##0", "0", "0.126"),
    (0.126, "0%", "13%", "12.6%"),
    (0.126, "0%", "13%", "0.126"),
    (19.994, '"$"#,##0.00', "$19.99", "$19.994"),
    (-1200, "#,##0;(#,##0)", "(1,200)", "-1200"),
    (2540000, '0.0,," M"', "2.5 M", "2,540,000"),
    (12345.678, "0.00E+00", "1.23E+04", "12345.678"),
    (0.33, "# ?/?", "1/3", "0.33"),
]
NUMBER, EXACT = {"type": "number"}, {"type": "exact"}


def write_workbook(path, header, rows):
    """Each row ends with the number format of all its cells."""
    workbook = openpyxl.Workbook()
    workbook.active.append(header)
    for *values, number_format in rows:
        workbook.active.append(values)
        for cell in workbook.active[workbook.active.max_row]:
            cell.number_format = number_format
    workbook.save(path)


def test_number_reads_the_stored_value_and_exact_the_displayed_text(
    driftgauge, run_suite, tmp_path
):
    rows = [(output, value, code) for value, code, *outputs in CELLS for output in outputs]
    write_workbook(tmp_path / "both.xlsx", ["output", "reference"], rows)
    write_workbook(
        tmp_path / "per_case.xlsx",
        ["scorers", "output", "reference_1", "reference_2"],
        [(json.dumps([NUMBER]), text, 1234.56, "7", "#,##0") for text in ("1235", "1234.56", "7")],
    )
    write_workbook(
        tmp_path / "outputs.xlsx",
        ["output", "reference"],
        [(1234.56, 1234.56, "#,##0"), (1234.9, 1234.56, "#,##0"), (0.126, "0.126", "0")],
    )
    driftgauge.write_suite(
        both={"kind": "cases", "cases": "both.xlsx", "scorers": [NUMBER, EXACT]},
        per_case={"kind": "cases", "cases": "per_case.xlsx"},
        outputs={"kind": "cases", "cases": "outputs.xlsx", "scorers": [NUMBER]},
    )
    run_suite(0, "--out", "out.json")

    def get_scores(name, metric):
        return [item["scores"][metric] for item in driftgauge.load_reports()[name]["items"]]

    assert get_scores("both", "number") == [0, 1] * len(CELLS)
    assert get_scores("both", "exact") == [1, 0] * len(CELLS)
    assert get_scores("per_case", "number") == [0, 1, 1]
    assert get_scores("outputs", "number") == [1, 0, 1]


def test_number_rejects_date_reference(driftgauge, run_suite, tmp_path):
    rows = [("2024", datetime(2024, 1, 2), "d mmm yyyy")]
    write_workbook(tmp_path / "a.xlsx", ["output", "reference"], rows)
    driftgauge.write_suite(a={"kind": "cases", "cases": "a.xlsx", "scorers": [NUMBER]})
    assert "row 2: `reference` is the date or time 2 Jan 2024" in " ".join(run_suite(2).split())
