"""Reading of xlsx sheets as tables of displayed text."""

import posixpath
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.xml.functions import fromstring

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.number_formats import format_cell_datetime, format_cell_number
from driftgauge_client.files.tables import (
    MAX_TITLE_ROWS,
    DateTimeCell,
    HeaderScorer,
    InvalidCell,
    NumberCell,
    Table,
    TableRow,
    drop_title_rows,
    get_best_header_score,
)
from driftgauge_client.files.text_file import MAX_BYTES, MAX_ROWS, ROW_LIMIT_MESSAGE

MAX_CELLS = 20_000_000
MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+[0-9]+:[A-Z]+[0-9]+)"')
UNCALCULATED_FORMULA = InvalidCell(
    "a formula with no saved result. Open the workbook and save it again"
)


def read_workbook_table(path: Path, score_header: HeaderScorer, sheet_name: str | None) -> Table:
    """Read the sheet `sheet_name` or, if that is None, the only sheet that has a header.

    Raises:
        InvalidRequest: The workbook is unreadable or too large, or the sheet is ambiguous.
    """
    try:
        with ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                raise InvalidRequest(f"{path}: Unpacks to more than {MAX_BYTES >> 20} MB.")
        # openpyxl warns of styles and extensions that it skips. They hold no data.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheet = _select_sheet(
                path, openpyxl.load_workbook(file, read_only=True), score_header, sheet_name
            )
            rows = _load_header_and_data_rows(path, _iter_sheet_rows(sheet), score_header)
            if any(cell is UNCALCULATED_FORMULA for row in rows for cell in row.cells):
                results = openpyxl.load_workbook(file, read_only=True, data_only=True)
                rows = _load_header_and_data_rows(
                    path, _iter_sheet_rows(sheet, results[sheet.title]), score_header
                )
            header, *rows = rows
            _fill_merged_cells(_read_merged_ranges(path, sheet.title), rows)
    except (BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InvalidRequest(f"{path}: Not a readable xlsx workbook ({error}).") from error
    return Table(f"{path}, sheet {sheet.title}", [header, *rows])


def _load_header_and_data_rows(
    path: Path, rows: Iterator[TableRow], score_header: HeaderScorer
) -> list[TableRow]:
    """Return the header and the rows below it. Reading stops at the first row past MAX_ROWS."""
    loaded = drop_title_rows(path, list(islice(rows, MAX_TITLE_ROWS)), score_header)
    loaded += islice(rows, MAX_ROWS + 1 - len(loaded))
    if next(rows, None):
        raise InvalidRequest(f"{path}: {ROW_LIMIT_MESSAGE}")
    return loaded


def _select_sheet(
    path: Path, workbook: Any, score_header: HeaderScorer, sheet_name: str | None
) -> Any:
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if sheet_name in sheets:
        return sheets[sheet_name]
    candidates = (
        list(sheets)
        if sheet_name
        else [n for n in sheets if get_best_header_score(_iter_sheet_rows(sheets[n]), score_header)]
    )
    if sheet_name or len(candidates) > 1:
        raise InvalidRequest(f"{path}: Choose a `sheet` from: {', '.join(candidates)}.")
    return sheets[candidates[0]] if candidates else workbook.worksheets[0]


def _iter_sheet_rows(sheet: Any, cached_values_sheet: Any = None) -> Iterator[TableRow]:
    """Yield the non-empty rows. `results` is `sheet` with cached values instead of formulas."""
    sheets = [sheet, cached_values_sheet] if cached_values_sheet else [sheet]
    for worksheet in sheets:
        worksheet.reset_dimensions()  # wrong stored dimensions would truncate the sheet
    cell_count = 0
    parallel_rows = zip(*(worksheet.iter_rows() for worksheet in sheets), strict=True)
    for number, rows in enumerate(parallel_rows, 1):
        if (cell_count := cell_count + len(rows[0]) + 1) > MAX_CELLS:
            raise ValueError(f"a sheet has more than {MAX_CELLS:,} cells")
        if any(cells := list(map(_format_cell, rows[0], rows[-1], strict=False))):
            yield TableRow(number, cells)


def _format_cell(formula_cell: Any, cell: Any) -> str:
    """Return the displayed text of `cell`. `formula_cell` is the same cell with its formula."""
    if formula_cell.data_type == "f" and (
        cell is formula_cell or (cell.value, cell.data_type) == (None, "n")
    ):
        return UNCALCULATED_FORMULA
    match cell.value:
        case None:
            return ""
        case str(text) if cell.data_type == "e":
            return InvalidCell(f"the spreadsheet error {text}")
        case str(text):
            return text.replace("_x000D_", "").strip()
        case bool(flag):
            return str(flag).upper()
        case int(number) | float(number):
            number_cell = NumberCell(format_cell_number(number, cell.number_format))
            number_cell.number, number_cell.number_format = number, cell.number_format
            return number_cell
        case date() | time() | timedelta():
            return DateTimeCell(format_cell_datetime(cell.value, cell.number_format))
    return str(cell.value)


def _read_merged_ranges(path: Path, title: str) -> set[bytes]:
    """Return the merged ranges of the sheet `title`, which openpyxl's read-only mode omits."""
    with ZipFile(path) as archive:
        workbook = fromstring(archive.read("xl/workbook.xml"))
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet = next(
            element for element in workbook.iterfind(".//{*}sheet") if element.get("name") == title
        )
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(element.attrib["Target"] for element in links if element.get("Id") == link)
        return set(MERGED_RANGE.findall(archive.read(posixpath.join("xl", target).lstrip("/"))))


def _fill_merged_cells(ranges: set[bytes], rows: list[TableRow]) -> None:
    """Copy the value of each vertically merged cell to all the `rows` that it spans."""
    row_numbers = [row.number for row in rows]
    for column, top, _, bottom in (range_boundaries(cell_range.decode()) for cell_range in ranges):
        covered = rows[bisect_left(row_numbers, top) : bisect_right(row_numbers, bottom)]
        if covered and covered[0].number == top and column <= len(covered[0].cells):
            for row in covered[1:]:
                row.cells.extend([""] * (column - len(row.cells)))
                row.cells[column - 1] = covered[0].cells[column - 1]
