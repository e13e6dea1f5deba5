"""Tables of text cells, and the CSV and TSV reader."""

import csv
from _csv import Reader
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.text_file import MAX_ROWS, ROW_LIMIT_MESSAGE, TextFile

MAX_TITLE_ROWS = 20
MAX_CELL_CHARACTERS = 16_000_000
DELIMITERS = ",\t;|"

# Scores a row as a header candidate. A score of 0 means that the row is not a header.
type HeaderScorer = Callable[[list[str]], int]


class InvalidCell(str):
    """A cell without a usable value. The string describes the problem."""

    __slots__ = ()


class NumberCell(str):
    """The displayed, possibly rounded, text of a workbook number, with its stored value."""

    number: float
    number_format: str


class DateTimeCell(str):
    """The displayed text of a workbook date, time or duration."""

    __slots__ = ()


class TableRow(NamedTuple):
    number: int
    cells: list[str]


class Table(NamedTuple):
    """The header and the non-empty rows below it. `name` identifies the file or sheet."""

    name: str
    rows: list[TableRow]


class CsvRecord(NamedTuple):
    """A row with untrimmed cells. `line` is its first line, since a cell may span several."""

    number: int
    line: int
    cells: list[str]


class MergedRowsError(InvalidRequest):
    """A multi-line cell may be several rows between two stray quotes."""


def read_delimited_table(
    file: TextFile, score_header: HeaderScorer, quoted: bool | None = None
) -> Table:
    """Read `file` with the delimiter whose header has the highest `score_header`.

    `quoted` says whether quotes enclose cells. With None, ambiguous quoting is an error.

    Raises:
        InvalidRequest: The file is empty, malformed, or exceeds a size limit.
    """
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    default_delimiter = "\t" if file.path.suffix.lower() == ".tsv" else ","
    delimiter = max(
        dict.fromkeys(default_delimiter + DELIMITERS),
        key=lambda candidate: get_best_header_score(
            CsvReader(file, candidate, strict=False).iter_rows(), score_header
        ),
    )
    reader = CsvReader(file, delimiter, quoted)
    try:
        return reader.read_table(score_header)
    except InvalidRequest as error:
        if quoted is not None or delimiter != "\t" or isinstance(error, MergedRowsError):
            raise
        # Spreadsheets quote TSV cells. Other programs do not, so retry with literal quotes.
        try:
            return replace(reader, quoted=False).read_table(score_header)
        except InvalidRequest:
            raise error from None


@dataclass(frozen=True)
class CsvReader:
    """Streams a file in one dialect. With `quoted=None`, ambiguous quoting is an error."""

    file: TextFile
    delimiter: str
    quoted: bool | None = None
    strict: bool = True

    def read_table(self, score_header: HeaderScorer) -> Table:
        """Validate the file in constant memory, and only then load its rows."""
        path = self.file.path
        header = drop_title_rows(
            path, list(islice(self.iter_rows(), MAX_TITLE_ROWS)), score_header
        )[0]
        self._validate_rows(header)
        return Table(str(path), [row for row in self.iter_rows() if row.number >= header.number])

    def iter_rows(self) -> Iterator[TableRow]:
        """Yield each non-empty row, with its cells trimmed."""
        for record in self._iter_records():
            yield TableRow(record.number, [cell.strip() for cell in record.cells])

    def _iter_records(self) -> Iterator[CsvRecord]:
        row_number, line = 0, 1
        with self.file.open() as stream:
            reader = self._create_reader(stream, strict=self.strict)
            try:
                for row_number, cells in enumerate(reader, 1):
                    if any(map(str.strip, cells)):
                        yield CsvRecord(row_number, line, cells)
                    line = reader.line_num + 1
            except csv.Error as error:
                if self.strict:
                    raise self._build_syntax_error(CsvRecord(row_number + 1, line, [])) from error

    def _create_reader(self, stream: TextIO, strict: bool) -> Reader:
        return csv.reader(
            stream,
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=strict,
            quoting=csv.QUOTE_NONE if self.quoted is False else csv.QUOTE_MINIMAL,
        )

    def _build_syntax_error(self, record: CsvRecord) -> InvalidRequest:
        """Return the error for a `record` that the strict reader rejected.

        `csv.Error` has no error code, but a lenient reader fails only on the cell size limit.
        """
        message = "A quoted text is not closed, or has text after it. Double each quote inside it."
        with self.file.open() as stream:
            lenient_reader = self._create_reader(stream, strict=False)
            try:
                next(islice(lenient_reader, record.number - 1, None), None)
            except csv.Error:
                message = (
                    f"A cell has more than {MAX_CELL_CHARACTERS:,} characters. Check its quotes."
                )
        return InvalidRequest(f"{self._format_location(record)}: {message}")

    def _validate_rows(self, header: TableRow) -> None:
        min_width = max(index for index, name in enumerate(header.cells, 1) if name)
        max_width = len(header.cells)

        def has_valid_width(cells: Sequence[str]) -> bool:
            return len(cells) >= min_width and not any(map(str.strip, cells[max_width:]))

        records = (record for record in self._iter_records() if record.number >= header.number)
        is_padded = f"{self.delimiter} " in self._read_line(next(records).line)
        for row_count, record in enumerate(records, 1):
            if row_count > MAX_ROWS:
                raise self.file.build_error(ROW_LIMIT_MESSAGE)
            if not has_valid_width(record.cells):
                raise InvalidRequest(
                    f"{self._format_location(record)}: The header has {min_width} cells, and this "
                    f"row, which starts {record.cells[0][:30]!r}, has {len(record.cells)}. "
                    f"Quote a text that holds {self.delimiter!r} or a line break."
                )
            if self.quoted is None and (
                min_width == 1 or self._may_contain_merged_rows(record, is_padded)
            ):
                lines = self._split_record_into_rows(record)
                filled_lines = [cells for cells in lines if any(cells)]
                if len(filled_lines) > 1 and all(map(has_valid_width, filled_lines)):
                    raise MergedRowsError(
                        f"{self._format_location(record)}: A quote opens here, on line "
                        f"{record.line}, and closes on line {record.line + len(lines) - 1}, but "
                        "each of those lines has the cells of a row. If they are one text, give "
                        "`quoted: true` beside `file`. If they are rows, remove the stray quotes "
                        "or give `quoted: false`."
                    )

    def _may_contain_merged_rows(self, record: CsvRecord, is_padded: bool) -> bool:
        """Return whether a multi-line cell has delimiters, most of which are not punctuation.

        Punctuation is followed by a space. That is no evidence if the file pads its delimiters
        (`is_padded`), and a tab is never punctuation.
        """
        for cell in record.cells:
            if "\n" in cell:
                punctuation_count = 0 if is_padded else cell.count(f"{self.delimiter} ")
                if self.delimiter == "\t" or cell.count(self.delimiter) > 2 * punctuation_count:
                    return True
        return False

    def _split_record_into_rows(self, record: CsvRecord) -> list[list[str]]:
        """Return the cells of each line of `record`, treating multi-line quotes as literal."""
        cells = (c if "\n" in c else c.replace(self.delimiter, " ") for c in record.cells)
        return [line.split(self.delimiter) for line in self.delimiter.join(cells).split("\n")]

    def _read_line(self, line_number: int) -> str:
        with self.file.open() as stream:
            return next(islice(stream, line_number - 1, None))

    def _format_location(self, record: CsvRecord) -> str:
        line = "" if record.line == record.number else f" (line {record.line})"
        return f"{self.file.path}, row {record.number}{line}"


def get_best_header_score(rows: Iterator[TableRow], score_header: HeaderScorer) -> int:
    """Return the highest `score_header` among the first `MAX_TITLE_ROWS` of `rows`."""
    return max((score_header(row.cells) for row in islice(rows, MAX_TITLE_ROWS)), default=0)


def drop_title_rows(path: Path, rows: list[TableRow], score_header: HeaderScorer) -> list[TableRow]:
    """Return `rows` from the best header candidate on, or all of them if there is none.

    Raises:
        InvalidRequest: `rows` is empty.
    """
    if not rows:
        raise InvalidRequest(f"{path}: The file is empty.")
    return rows[max(range(len(rows[:MAX_TITLE_ROWS])), key=lambda i: score_header(rows[i].cells)) :]
