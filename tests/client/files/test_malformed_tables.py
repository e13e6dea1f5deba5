"""Stray quotes and repeated headers in CSV files and workbooks."""

import csv
import random
from functools import partial

import openpyxl
import pytest

from driftgauge_client import InvalidRequest
from driftgauge_client.files import tables
from driftgauge_client.files.columns import RequiredColumns
from driftgauge_client.files.dataset import Dataset
from driftgauge_client.files.text_file import TextFile


def build_evaluation(cases):
    return {"kind": "cases", "cases": cases, "scorers": [{"type": "exact"}]}


@pytest.fixture
def read_csv(tmp_path):
    def read_rows(text, **options):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return Dataset(TextFile(tmp_path / "a.csv"), RequiredColumns(), **options).rows

    return read_rows


def test_stray_quote_error_includes_line_numbers(driftgauge, run_suite):
    text = 'input,output,reference\nq1,"Yes he said,a\nq2,No,b\nq3,15",c\n'
    driftgauge.write_files({"a.csv": text})
    driftgauge.write_suite(a=build_evaluation("a.csv"))
    assert "on line 2, and closes on line 4" in " ".join(run_suite(2).split())
    driftgauge.write_suite(a=build_evaluation({"file": "a.csv", "quoted": False}))
    run_suite(0, "--out", "out.json")
    assert driftgauge.load_reports()["a"]["metrics"]["exact"]["n"] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('input;output\n"a;b\n\nc;d\ne";f', "on line 2, and closes on line 5"),
        ('output\n"Yes he said\nNo\n15"\nok', "on line 2, and closes on line 4"),
        ('input,output\na,"\nc,d\ne,"', "on line 2, and closes on line 4"),
        ('input, output\na, "b\nc, d"', "on line 2, and closes on line 3"),
        ('input,output,id\n"x, y","b,1\nc,d",2', "on line 2, and closes on line 3"),
        ('input,output\na,"one\ntwo"\nb,"c\nd,e"', "on line 4, and closes on line 5"),
        ('input,output\na,"one\ntwo"\nb,"c\nd,"e', r"row 3 \(line 4\): A quoted text"),
        ('input,output\na,"one\ntwo"\nb,"c\nd",e', r"row 3 \(line 4\): The header has 2"),
        ("|output|reference|\n|:--|---|\n|a|b|", "row 2: The row has only dashes"),
        ("input,output\na,b\noutput,input\nc,d", "row 3: The header is repeated"),
    ],
)
def test_ambiguous_csv_is_rejected(read_csv, text, message):
    with pytest.raises(InvalidRequest, match=message):
        read_csv(text)


@pytest.mark.parametrize(
    "output",
    [
        "one\ntwo",
        "Dear Bob\nThanks, Alice",
        "Poem\nRoses are red, violets are blue\n\nSugar is sweet, and so are you",
        "Verse\nOne, two\nIt costs $1,200",
        "name,age\nBob,3",
        "def add(a,b):\n    return a+b",
    ],
)
def test_multiline_cell_is_one_cell(read_csv, output):
    assert read_csv(f'input,output\nq,"{output}"\n') == [{"input": "q", "output": output}]


def test_oversized_cell_is_distinguished_from_quoting_error(read_csv, monkeypatch, request):
    request.addfinalizer(partial(csv.field_size_limit, csv.field_size_limit()))
    monkeypatch.setattr(tables, "MAX_CELL_CHARACTERS", 50)
    long_row = "q," + "x" * 51
    with pytest.raises(InvalidRequest, match="row 3: A cell has more than 50 characters"):
        read_csv(f"input,output\nq,a\n{long_row}")
    with pytest.raises(InvalidRequest, match="row 2: A quoted text is not closed"):
        read_csv(f'input,output\nq,"a"b\n{long_row}')


def test_quoted_true_accepts_a_cell_that_looks_like_rows(read_csv):
    rows = read_csv('input,output\nq,"Total\n1,000"', quoted=True)
    assert rows == [{"input": "q", "output": "Total\n1,000"}]


def test_single_column_csv_accepts_unambiguous_multiline_cell(read_csv):
    assert read_csv('output\n"Dear Bob,\nHi, again"\nok')[0] == {"output": "Dear Bob,\nHi, again"}
    assert read_csv('output\n"one\ntwo"', quoted=True) == [{"output": "one\ntwo"}]


def test_two_stray_quotes_never_drop_a_row(read_csv):
    rng = random.Random(0)
    for _ in range(200):
        delimiter = rng.choice(",;\t|")
        rows = [[f"text {row} {column}" for column in range(3)] for row in range(6)]
        first_row, last_row = sorted(rng.sample(rows, 2))
        column = rng.randrange(3)
        first_row[column] = '"' + first_row[column]
        last_row[rng.randrange(3)] += '"'
        text = "\n".join(map(delimiter.join, [["input", "output", "reference"], *rows]))
        try:
            assert len(read_csv(text)) == len(rows)
        except InvalidRequest:
            continue


def test_repeated_header_is_not_a_case(driftgauge, run_suite, tmp_path):
    header, workbook = ["output", "reference"], openpyxl.Workbook()
    for text in "abc":  # three exports, concatenated with their byte order marks
        with (tmp_path / "a.csv").open("a", newline="", encoding="utf-8") as file:
            file.write("\ufeff")
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, [text, text]])
        workbook.active.append([name.title() for name in header] if text == "b" else header)
        workbook.active.append([text, text])
    workbook.save(tmp_path / "a.xlsx")
    driftgauge.write_suite(csv=build_evaluation("a.csv"), xlsx=build_evaluation("a.xlsx"))
    run_suite(0, "--out", "out.json")
    for report in driftgauge.load_reports().values():
        assert [item["output"] for item in report["items"]] == ["a", "b", "c"]
