"""A file beyond a size limit exits with 2, also when memory is capped."""

import json
import random
import resource
import subprocess
import sys

import openpyxl
import pytest

from driftgauge.serialization import schema
from driftgauge_client import InvalidRequest
from driftgauge_client.files import parsing, tables, text_file, workbooks
from driftgauge_client.files.columns import RequiredColumns
from driftgauge_client.files.dataset import Dataset
from driftgauge_client.files.text_file import TextFile
from driftgauge_client.library.transport import encode_json, encode_json_in_chunks

MEMORY_LIMIT = 300 * 2**20
TEXT = "x" * 200
RECORD = json.dumps({"output": TEXT, "reference": "r"})
# The prefix, one row and the suffix of each format.
LAYOUTS = {
    "a.csv": ("output,reference\n", f"{TEXT},r\n", ""),
    "a.tsv": ("output\treference\n", f"{TEXT}\tr\n", ""),
    "a.jsonl": ("", f"{RECORD}\n", ""),
    "array.json": (f"[{RECORD}", f",{RECORD}", "]"),
    "wrapper.json": (f'{{"cases": [{RECORD}', f",{RECORD}", "]}"),
    "a.yaml": ("", f"- {RECORD}\n", ""),
}


def write_rows(path, row_count):
    if path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in [["Title"], ["output"], *[[TEXT]] * row_count]:
            workbook.active.append(row)
        workbook.save(path)
    else:
        prefix, row, suffix = LAYOUTS[path.name]
        path.write_text(prefix + row * (row_count - prefix.count(RECORD)) + suffix)


def run_capped_command(directory, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "driftgauge_client", *arguments],
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT,) * 2),
    )


@pytest.fixture
def run_with_memory_limit(driftgauge, shared_service, tmp_path):
    def run_suite(file_name):
        driftgauge.write_suite(
            a={"kind": "cases", "cases": file_name, "scorers": [{"type": "exact"}]}
        )
        result = run_capped_command(tmp_path, "run", "suite.yaml", "--url", shared_service.url)
        (tmp_path / file_name).unlink()
        assert result.returncode == 2, result.stderr
        return " ".join((result.stdout + result.stderr).split())

    return run_suite


@pytest.mark.parametrize(
    ("row_count", "message"), [(80_000, "Not a saved report"), (600_000, "Not enough memory")]
)
def test_large_results_file_does_not_crash(tmp_path, row_count, message):
    write_rows(path := tmp_path / "wrapper.json", row_count)
    result = run_capped_command(tmp_path, "report", path.name)
    path.unlink()
    assert result.returncode == 2, result.stderr
    assert message in result.stdout + result.stderr


def test_row_limit_matches_service():
    assert text_file.MAX_ROWS == schema.MAX_ROWS


@pytest.mark.parametrize("file_name", ["a.csv", "a.jsonl", "wrapper.json", "a.yaml"])
def test_too_many_rows_exit_with_2(run_with_memory_limit, tmp_path, file_name):
    write_rows(tmp_path / file_name, 300_000)
    assert "More than 100,000 rows" in run_with_memory_limit(file_name)


def test_running_out_of_memory_exits_with_2(run_with_memory_limit, tmp_path):
    (tmp_path / "a.json").write_text(f"[{'1,' * 5_000_000}1]")
    assert "a.json: Not enough memory" in run_with_memory_limit("a.json")


def test_oversized_request_body_exits_with_2(run_with_memory_limit, tmp_path):
    (tmp_path / "a.csv").write_text("output,reference\n" + f"{'x' * 7000},r\n" * 10_000)
    assert "The body is over" in run_with_memory_limit("a.csv")


@pytest.mark.parametrize("row_count", [0, 1, 100, 101, 200, 257])
def test_chunked_encoding_equals_plain_encoding(row_count):
    rows = [{"id": index, "input": "é"} for index in range(row_count)]
    body = {"cases": rows, 'a"b': {}, "baseline": {"items": rows, "more": {"rows": rows}}}
    assert encode_json_in_chunks(body) == encode_json(body)


@pytest.mark.parametrize("file_name", [*LAYOUTS, "a.xlsx"])
def test_row_limit_is_exact(monkeypatch, tmp_path, file_name):
    for module in parsing, tables, workbooks:
        monkeypatch.setattr(module, "MAX_ROWS", 30)
    write_rows(path := tmp_path / file_name, 30)
    assert len(Dataset(TextFile(path), RequiredColumns()).rows) == 30
    write_rows(path, 31)
    with pytest.raises(InvalidRequest, match="rows, the limit"):
        Dataset(TextFile(path), RequiredColumns())


def test_braces_in_json_strings_are_not_counted_as_rows(monkeypatch, tmp_path):
    monkeypatch.setattr(parsing, "MAX_ROWS", 3)
    rng, path = random.Random(0), tmp_path / "a.json"
    for _ in range(200):
        monkeypatch.setattr(parsing, "CHUNK_SIZE", rng.randrange(1, 20))
        rows = [{"input": "".join(rng.choices('{}[]"\\\n', k=12))} for _ in range(4)]
        path.write_text(json.dumps(rows[:3]))
        assert list(parsing.iter_json_values(TextFile(path))) == [(1, rows[:3])]
        path.write_text(json.dumps(rows))
        with pytest.raises(InvalidRequest, match="rows, the limit"):
            list(parsing.iter_json_values(TextFile(path)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encoding_is_detected_at_any_chunk_boundary(monkeypatch, tmp_path, encoding):
    monkeypatch.setattr(text_file, "CHUNK_SIZE", 256)
    line = "Le café coûte 5 € à Noël.\n" if encoding == "cp1252" else "Café 字字 😀😀 €\n"
    for offset in range(600, 640):
        content = "x" * offset + line * 40
        (tmp_path / "a.txt").write_bytes(content.encode(encoding))
        assert TextFile(tmp_path / "a.txt").read() == content
