"""Loading of a data file as the cases or questions of a request."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files import tables
from driftgauge_client.files.cells import parse_cell_value, use_stored_numbers
from driftgauge_client.files.columns import (
    Column,
    ColumnMapper,
    RequiredColumns,
    get_choice_sort_key,
)
from driftgauge_client.files.parsing import YamlDocument, iter_json_values
from driftgauge_client.files.rows import build_case_or_question, split_logged_conversation
from driftgauge_client.files.scalars import parse_scalar
from driftgauge_client.files.text_file import TextFile, check_size_and_wrap_read_errors
from driftgauge_client.types import Json

TOTAL_LABEL = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
SEPARATOR_CELL = re.compile(r":?-+:?|=+")
MMLU_HEADER = ["question", "A", "B", "C", "D", "answer"]  # MMLU files have no header row

type LocatedRecord = tuple[str, Any]  # a location in the file, and the value there


@dataclass
class Dataset:
    """The rows of one data file, which is read on construction.

    Attributes:
        columns: Maps a column name to a field, or to None to ignore the column.
        sheet: The name of the workbook sheet to read.
        quoted: Whether quotes enclose CSV cells. With None, ambiguous quoting is an error.
        rows: The cases or questions.
        locations: The file and line or row number of each of `rows`, for error messages.

    Raises:
        InvalidRequest: The file is unreadable, malformed, ambiguous or too large.
    """

    file: TextFile
    required: RequiredColumns
    columns: Mapping[str, str | None] = field(default_factory=dict)
    sheet: str | None = None
    quoted: bool | None = None
    rows: list[Json] = field(default_factory=list, init=False)
    locations: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        path = self.file.path
        self.mapper = ColumnMapper(self.file, self.required, self.columns)
        with check_size_and_wrap_read_errors(path):
            match path.suffix.lower():
                case ".csv" | ".tsv" | ".txt":
                    self._reject_inapplicable_options(sheet=self.sheet)
                    self._load_table(
                        tables.read_delimited_table(self.file, self._score_header, self.quoted)
                    )
                case ".xlsx" | ".xlsm":
                    from driftgauge_client.files import workbooks  # openpyxl is slow to import

                    self._reject_inapplicable_options(
                        encoding=self.file.encoding, quoted=self.quoted
                    )
                    self._load_table(
                        workbooks.read_workbook_table(path, self._score_header, self.sheet)
                    )
                case ".json" | ".jsonl" | ".ndjson":
                    self._load_records(list(self._read_json_records()))
                case ".yaml" | ".yml":
                    self._load_records(list(self._read_yaml_records()))
                case _:
                    raise self.file.build_error(
                        "Save it as .json, .jsonl, .yaml, .csv, .tsv or .xlsx."
                    )
        if not self.rows:
            raise self.file.build_error("There are no rows of data.")
        if "output" in self.required.fields and not self.required.has_model:
            for row in self.rows:
                split_logged_conversation(row)

    def _reject_inapplicable_options(self, **options: object) -> None:
        for name, value in options.items():
            if value is not None:
                raise self.file.build_error(f"`{name}` does not apply to this kind of file.")

    def _read_json_records(self) -> Iterator[LocatedRecord]:
        path, values = self.file.path, list(iter_json_values(self.file))
        if len(values) == 1 and (entries := self._unwrap_rows(values[0][1])) is not None:
            return ((f"{path}, entry {n}", entry) for n, entry in enumerate(entries, 1))
        return ((f"{path}:{line}", value) for line, value in values)

    def _read_yaml_records(self) -> Iterator[LocatedRecord]:
        document = YamlDocument(self.file)
        if not isinstance(document.tree, list):
            raise self.file.build_error("Give a list, with one entry for each row.")
        return ((document.get_location(n), entry) for n, entry in enumerate(document.tree))

    def _unwrap_rows(self, value: Any) -> list[Any] | None:
        """Return the rows of an array or of a wrapper such as {"results": [...]}, or None."""
        if isinstance(value, dict) and not self.mapper.count_header_fields(list(value)):
            lists = [v for v in value.values() if isinstance(v, list) and v and type(v[0]) is dict]
            return lists[0] if len(lists) == 1 else None
        return value if isinstance(value, list) else None

    def _load_records(self, records: Sequence[LocatedRecord]) -> None:
        self._reject_inapplicable_options(sheet=self.sheet, quoted=self.quoted)
        for location, record in records:
            if not isinstance(record, dict):
                example = self.required.fields[1]
                raise InvalidRequest(f"{location}: Give an object, with keys such as `{example}`.")
        names = list(dict.fromkeys(name for _, record in records for name in record))
        columns = self._map_columns_in_choice_order(names) if records else []
        for location, record in records:
            self._add_row(location, ((column, record.get(names[i])) for i, column in columns))

    def _load_table(self, table: tables.Table) -> None:
        header, rows = self._split_header(table)
        columns = self._map_columns_in_choice_order(header.cells)
        rows = self._skip_repeated_headers(table.name, header, rows)
        if header.number > 1:
            self.file.notes.append(f"{table.name}: The header is row {header.number}.")
        for index, name in enumerate(header.cells):
            if not name and any(_get_cell(row.cells, index) for row in rows):
                self.file.add_note(f"Column {index + 1} has no name, and is not used.")
        for number, cells in rows:
            location = f"{table.name}, row {number}"
            if number == rows[-1].number and _is_total_row(cells):
                label = next(filter(None, cells))
                raise InvalidRequest(
                    f"{location}: '{label}' looks like a row of totals. Remove it."
                )
            if number == rows[0].number and _is_separator_row(cells):
                raise InvalidRequest(f"{location}: The row has only dashes or `=`. Remove it.")
            mapped = [(column, _get_cell(cells, index)) for index, column in columns]
            if any(cell for _, cell in mapped):
                present = [
                    (column, cell)
                    for column, cell in mapped
                    if cell or self._should_keep_empty_cell(column)
                ]
                self._add_row(location, self._parse_cells(present))
        self._convert_answers_to_indexes()

    def _split_header(self, table: tables.Table) -> tuple[tables.TableRow, list[tables.TableRow]]:
        """Return the header and the data rows. A headerless MMLU file gets `MMLU_HEADER`."""
        first_row, *other_rows = table.rows
        if self.mapper.count_header_fields(first_row.cells) or not self._is_mmlu_row(
            first_row.cells
        ):
            return first_row, other_rows
        self.file.add_note("There is no header, so the columns are taken to be MMLU's.")
        invalid_numbers = [row.number for row in other_rows if not self._is_mmlu_row(row.cells)]
        if first_row.number > 1:  # the rows above it were dropped as titles
            invalid_numbers.insert(0, 1)
        if invalid_numbers:
            message = "With no header, give a question, four options and a letter."
            raise InvalidRequest(f"{table.name}, row {invalid_numbers[0]}: {message}")
        return tables.TableRow(0, MMLU_HEADER), table.rows

    def _parse_cells(self, cells: list[tuple[Column, str]]) -> Iterator[tuple[Column, Any]]:
        if self.required.has_number_scorer or any(
            column.field == "scorers" and has_number_scorer(parse_cell_value(column, cell))
            for column, cell in cells
        ):
            cells = use_stored_numbers(cells)
        for column, cell in cells:
            yield column, parse_cell_value(column, cell)

    def _skip_repeated_headers(
        self, table_name: str, header: tables.TableRow, rows: list[tables.TableRow]
    ) -> list[tables.TableRow]:
        """Return `rows` without copies of `header`, which concatenated exports contain."""
        names = _normalize_header_cells(header.cells)
        data_rows = []
        for row in rows:
            first_cell = next(filter(None, row.cells), "")
            if (
                _normalize_header_cell(first_cell) not in names
            ):  # the fast path, for nearly every row
                data_rows.append(row)
            elif (row_names := _normalize_header_cells(row.cells)) == names:
                continue
            elif set(row_names) - {""} == set(names) - {""}:
                raise InvalidRequest(
                    f"{table_name}, row {row.number}: The header is repeated with its columns in "
                    f"another order. Give all rows the column order of row {header.number}."
                )
            else:
                data_rows.append(row)
        if skipped_count := len(rows) - len(data_rows):
            self.file.add_note(f"Skipped {skipped_count} row(s) that repeat the header.")
        return data_rows

    def _map_columns_in_choice_order(self, names: Sequence[str]) -> list[tuple[int, Column]]:
        """Return (index, column) pairs for `names`, with option columns in option order."""
        indexed_columns = [
            (i, column)
            for i, columns in enumerate(self.mapper.map_columns(names))
            for column in columns
        ]
        return sorted(indexed_columns, key=lambda entry: get_choice_sort_key(names[entry[0]]))

    def _should_keep_empty_cell(self, column: Column) -> bool:
        """Return whether an empty cell in `column` is an empty string, not an absent field."""
        if column.field == "output":  # without a model, it is a recorded empty output
            return not self.required.has_model
        if column.field in ("vars", "choices"):
            return column.key is not None or column.is_list_entry
        return column.field in ("a", "b")

    def _add_row(self, location: str, values: Iterable[tuple[Column, Any]]) -> None:
        try:
            self.rows.append(build_case_or_question(values))
        except ValueError as error:
            raise InvalidRequest(f"{location}: {error}") from error
        self.locations.append(location)

    def _score_header(self, cells: Sequence[str]) -> int:
        return self.mapper.count_header_fields(cells) or self._is_mmlu_row(cells)

    def _is_mmlu_row(self, cells: Sequence[str]) -> bool:
        if "choices" not in self.required.fields or len(cells) < len(MMLU_HEADER):
            return False
        answer, *extra_cells = cells[MMLU_HEADER.index("answer") :]
        return answer in ("A", "B", "C", "D") and not any(extra_cells)

    def _convert_answers_to_indexes(self) -> None:
        """Convert each `answer` to an integer if, in all rows, it is a valid option index.

        In a table, the answer 2 could be either an option's text or its index.
        """
        rows = [row for row in self.rows if _has_choices_and_answer(row)]
        indexes = [index for row in rows if (index := _parse_answer_index(row)) is not None]
        if not rows or len(indexes) < len(rows):
            return
        indexed_rows = list(zip(rows, indexes, strict=True))
        if all(row["answer"] in row["choices"] for row in rows):
            if all(row["choices"][index] == row["answer"] for row, index in indexed_rows):
                return
            raise self.file.build_error(
                "Each `answer` could be an option's text or its index. Give the answers as letters."
            )
        self.file.add_note("Each `answer` is read as an index, counted from 0.")
        for row, index in indexed_rows:
            row["answer"] = index


def has_number_scorer(scorers: object) -> bool:
    """Return whether `scorers` is a list that contains a `number` scorer."""
    return isinstance(scorers, list) and any(
        isinstance(scorer, dict) and scorer.get("type") == "number" for scorer in scorers
    )


def _get_cell(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""


def _normalize_header_cell(cell: str) -> str:
    """Normalize a header cell. After a mid-file byte order mark, its quotes are literal."""
    return cell.strip('\ufeff"').lower().replace(" ", "_")


def _normalize_header_cells(cells: Sequence[str]) -> list[str]:
    """Return the normalized `cells`, without trailing empty ones."""
    width = max((index for index, cell in enumerate(cells, 1) if cell), default=0)
    return [_normalize_header_cell(cell) for cell in cells[:width]]


def _has_choices_and_answer(row: Mapping[str, object]) -> bool:
    return "answer" in row and isinstance(row.get("choices"), list)


def _parse_answer_index(row: Json) -> int | None:
    text = str(row["answer"]).removesuffix(".0")  # pandas writes 2 as 2.0
    return int(text) if text in map(str, range(len(row["choices"]))) else None


def _is_separator_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` underline the header, as in a Markdown table or SQL output."""
    filled = [*filter(None, cells)]
    return len(filled) > 1 and all(map(SEPARATOR_CELL.fullmatch, filled))


def _is_total_row(cells: Sequence[str]) -> bool:
    label, *others = filter(None, cells)
    values = (parse_scalar(other.strip("$€£%").replace(",", "")) for other in others)
    return bool(TOTAL_LABEL.fullmatch(label)) and not any(
        isinstance(value, str) for value in values
    )
