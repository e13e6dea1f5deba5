"""Data files from spreadsheets and other tools, through the command line."""

import csv
import io
import json

import openpyxl
import pytest

from tests.support.fake_openai import get_prompt


def build_evaluation(cases, **fields):
    return {"kind": "cases", "cases": cases, "scorers": [{"type": "exact"}], **fields}


def format_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    ("header", "cells", "columns", "prompt"),
    [
        (
            ["context", "retrieval_context"],
            ["Gold.", "Found."],
            {"retrieval_context": "contexts"},
            "Found.",
        ),
        (["contexts"], ["['One.' 'Two.'\n \"It's three.\"]"], {}, "One.\n\nTwo.\n\nIt's three."),
    ],
)
def test_context_columns_are_sent_to_model(
    driftgauge, run_suite, model, header, cells, columns, prompt
):
    driftgauge.write_files(
        {"a.csv": format_csv(["input", "reference", *header], ["q", "r", *cells])}
    )
    source = {"file": "a.csv", "columns": columns}
    driftgauge.write_suite(a=build_evaluation(source, model="echo", template="{contexts}|{input}"))
    run_suite(0)
    assert get_prompt(model.requests[-1]) == f"{prompt}|q"


def test_reference_cell_accepts_json_list(driftgauge, run_suite):
    driftgauge.write_files(
        {"a.csv": format_csv(["output", "reference"], ["NYC", '["New York", "NYC"]'])}
    )
    driftgauge.write_suite(a=build_evaluation("a.csv", gate=[{"metric": "exact", "min": 1}]))
    run_suite(0)


def test_text_scorers_read_displayed_workbook_values(driftgauge, run_suite, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["output", "reference"])
    for displayed, value, code in (
        ("33.3%", 1 / 3, "0.0%"),
        ("1,200", 1200, "#,##0"),
        ("TRUE", True, "@"),
    ):
        workbook.active.append([displayed, value])
        workbook.active.cell(workbook.active.max_row, 2).number_format = code
    workbook.save(tmp_path / "a.xlsx")
    driftgauge.write_suite(a=build_evaluation("a.xlsx", gate=[{"metric": "exact", "min": 1}]))
    run_suite(0)


def test_stray_quotes_never_merge_tsv_rows(driftgauge, run_suite):
    driftgauge.write_files({"a.tsv": 'output\treference\n"Yes, he said\ta\nNo\tb\n15"\tc\n'})
    driftgauge.write_suite(a=build_evaluation("a.tsv"))
    assert "a.tsv, row 2: A quote opens here" in run_suite(2)
    driftgauge.write_suite(a=build_evaluation({"file": "a.tsv", "quoted": False}))
    run_suite(0, "--out", "out.json")
    outputs = [item["output"] for item in driftgauge.load_reports()["a"]["items"]]
    assert outputs == ['"Yes, he said', "No", '15"']


def test_excel_encodings_are_detected_and_cp1252_is_noted(driftgauge, run_suite):
    text = "“Café” – 5 €"
    driftgauge.write_files(
        {
            "western.csv": f"output;reference\r\n{text};x\r\n".encode("cp1252"),
            "unicode.txt": f"output\treference\r\n{text}\tx\r\n".encode("utf-16"),
            "russian.csv": "output,reference\nДа,x".encode("cp1251"),
        }
    )
    named = {"file": "russian.csv", "encoding": "cp1251"}
    driftgauge.write_suite(
        a=build_evaluation("western.csv"),
        b=build_evaluation("unicode.txt"),
        c=build_evaluation(named),
    )
    output = run_suite(0, "--out", "out.json")
    assert [r["items"][0]["output"] for r in driftgauge.load_reports().values()] == [
        text,
        text,
        "Да",
    ]
    assert output.count("Read as") == output.count("western.csv: Read as Windows-1252") == 1


def test_prompt_files_are_filled_from_extra_columns(driftgauge, run_suite, model):
    driftgauge.write_files(
        {
            "prompt.txt": "In {{language}}, not \\{by}: {input}\n",
            "system.txt": "Be brief.\n",
            "a.csv": "question,Language,by,answer\nHello,Czech,me,Ahoj",
        }
    )
    prompts = {"template": {"file": "prompt.txt"}, "system": {"file": "system.txt"}}
    driftgauge.write_suite(a=build_evaluation("a.csv", model="echo", **prompts))
    output = run_suite(0)
    sent = [message["content"] for message in model.requests[-1]["messages"]]
    assert sent == ["Be brief.", "In Czech, not {by}: Hello"]
    assert "Read 'question' as input, 'Language' as vars.language, 'answer' as reference" in output
    assert "not used: 'by'" in output


def test_tau_bench_logs_load_without_column_mapping(driftgauge, run_suite, data):
    reward = {"type": "reported", "name": "reward"}
    logs = data / "tau-airline.jsonl"
    driftgauge.write_suite(tau={"kind": "cases", "cases": str(logs), "scorers": [reward]})
    run_suite(0, "--out", "out.json")
    report = driftgauge.load_reports()["tau"]
    assert report["metrics"]["reward"].items() >= {"value": 0.42, "n": 200, "units": 50}.items()
    for item, line in zip(report["items"], logs.read_text().splitlines(), strict=True):
        assert len(item["output_messages"]) == len(json.loads(line)["messages"]) - 1
