"""Markdown, JUnit XML and CSV renderers. Each escapes user text for its format."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from driftgauge.core.item import Item
from driftgauge.presentation.blocks import Cell, Table
from driftgauge.presentation.passages import escape_control_characters, truncate_text
from driftgauge.presentation.presenter import AnyPresenter, format_rule_name
from driftgauge.reports.view import ReportSection, ReportView
from driftgauge.serialization.records import to_json
from driftgauge_client.formatting import escape_unprintable, format_guard_name

MAX_SUMMARY_ROWS = 10
MAX_LINE_LENGTH = 2_000
# Without a byte order mark, Excel decodes UTF-8 with the system code page.
BYTE_ORDER_MARK = "\ufeff"
FORMULA_PREFIX = re.compile(r"[\t\r\n]|[\s\ufeff]*[-=+@＝＋－＠]")
CSV_TEXT_COLUMNS = ("input", "reference", "output", "baseline_output")
CSV_STATUS_COLUMNS = ("failing", "unscored", "error", "evidence")


def render_markdown(view: ReportView) -> str:
    """Render `view` as a Markdown summary for a pull request or a CI job."""
    lines = [
        f"# {_escape_markdown(view.title or 'driftgauge')}: {view.label.upper()}",
        view.verdict_counts_text,
    ]
    for section in view.sections:
        lines.append(f"## {_escape_markdown(section.name)}: {section.label.upper()}")
        lines += map(_escape_markdown, _get_opening_lines(section))
        for table in _get_summary_tables(section):
            rows = _get_summary_header_and_rows(table)
            header, *body = (
                f"| {' | '.join(_escape_markdown(cell) for cell in row)} |" for row in rows
            )
            lines.append(f"### {_escape_markdown(_format_title_with_row_count(table))}")
            lines.append("\n".join([header, "|---" * len(rows[0]) + "|", *body]))
        lines.append("\n".join(f"- {_escape_markdown(note)}" for note in section.notes))
    return "\n\n".join(filter(None, lines)) + "\n"


def _escape_markdown(text: object) -> str:
    """Return `text` as one line that Markdown displays literally."""
    line = " ".join(escape_control_characters(truncate_text(text, MAX_LINE_LENGTH)).split())
    # U+2060 (word joiner) stops GitHub and GitLab from linking URLs, @names and #numbers.
    line = re.sub(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", "\u2060", line)
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?![\d.])", r"\\\g<0>", line)


def _get_opening_lines(section: ReportSection) -> list[str]:
    summary = " ".join([section.test_description, *section.findings])
    run_facts = " · ".join(section.run_facts)
    guard_reasons = (guard.reason for guard in section.guards)
    return [line for line in (*guard_reasons, summary, run_facts, section.error) if line]


def _get_summary_tables(section: ReportSection) -> list[Table]:
    return [table for table in (*section.tables, *section.example_tables) if not table.is_detail]


def _get_summary_header_and_rows(table: Table) -> list[Sequence[Cell]]:
    """Return the header and the displayed rows of `table`, without HTML-only columns."""
    rows = table.rows[:MAX_SUMMARY_ROWS] if table.lists_cases else table.rows
    column_indexes = [i for i in range(len(table.header)) if any(str(row[i]) for row in rows)]
    return [[row[i] for i in column_indexes] for row in (table.header, *rows)]


def _format_title_with_row_count(table: Table) -> str:
    row_count = len(_get_summary_header_and_rows(table)) - 1
    if row_count < table.total_row_count:
        return f"{table.title} ({row_count} of {table.total_row_count:,})"
    return table.title


def render_junit(view: ReportView) -> str:
    """Render `view` as JUnit XML, with a test suite per evaluation and a test case per rule.

    A guard gets a test case if it keeps the gate from passing. An evaluation with an error or
    without rules also gets a `measured` test case. An inconclusive verdict is a JUnit `error`.
    """
    root = ElementTree.Element(
        "testsuites", name=escape_unprintable(escape_control_characters(view.title or "driftgauge"))
    )
    root.extend(_build_test_suite(section) for section in view.sections if not section.is_ranking)
    for element in (root, *root):
        for key, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
            element.set(key, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document.decode() + "\n"


def _build_test_suite(section: ReportSection) -> ElementTree.Element:
    suite_name = escape_unprintable(escape_control_characters(section.name))
    suite = ElementTree.Element("testsuite", name=suite_name, time=str(section.seconds))
    text = escape_control_characters("\n".join(_format_section_as_plain_text(section)))
    for name, verdict, reason in _iterate_junit_test_cases(section):
        test_name = escape_control_characters(name)
        case = ElementTree.SubElement(suite, "testcase", classname=suite_name, name=test_name)
        if verdict != "pass":
            tag = "failure" if verdict == "fail" else "error"
            message = escape_control_characters(reason)
            ElementTree.SubElement(case, tag, type=verdict, message=message).text = text
    ElementTree.SubElement(suite, "system-out").text = text
    return suite


def _iterate_junit_test_cases(section: ReportSection) -> Iterator[tuple[str, str, str]]:
    """Yield the name, verdict and reason of each JUnit test case of `section`."""
    for guard in section.guards:
        yield format_guard_name(guard.guard, guard.metric, guard.slice), guard.verdict, guard.reason
    for rule in section.rules:
        yield format_rule_name(rule), rule.verdict, rule.reason
    if section.error or not section.rules:
        yield "measured", "inconclusive" if section.error else "pass", section.error or ""


def _format_section_as_plain_text(section: ReportSection) -> Iterator[str]:
    yield from (*_get_opening_lines(section), *section.notes)
    for table in _get_summary_tables(section):
        yield f"\n{_format_title_with_row_count(table)}"
        for row in _get_summary_header_and_rows(table):
            yield "  " + " | ".join(
                " ".join(truncate_text(cell, MAX_LINE_LENGTH).split()) for cell in row
            )


def render_csv(view: ReportView) -> str:
    """Render `view` as CSV, with a row per item and a numeric column per metric."""
    rows = list(_build_csv_rows(view))
    column_names = dict.fromkeys(name for row in rows for name in row)
    key_columns = ["evaluation", "id", *(name for name in column_names if name.startswith("by:"))]
    score_columns = [name for name in column_names if name.startswith("score:")]
    columns = [*key_columns, *CSV_TEXT_COLUMNS, *score_columns, *CSV_STATUS_COLUMNS]
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_escape_formula, _build_csv_header(columns)))
    writer.writerows([_escape_formula(row.get(name)) for name in columns] for row in rows)
    return BYTE_ORDER_MARK + file.getvalue()


def _build_csv_rows(view: ReportView) -> Iterator[dict[str, str | float | None]]:
    """Yield a row for each item, then one for each evaluation that produced no report."""
    for section in view.sections:
        if section.is_ranking or not section.presenter:
            continue
        for candidate, presenter in section.presenter.get_candidate_presenters().items():
            keys = {"evaluation": section.name} | ({"by:candidate": candidate} if candidate else {})
            for item in presenter.report.items:
                yield {**keys, **_build_csv_cells(presenter, item)}
    for section in view.sections:
        if not section.presenter:
            yield {"evaluation": section.name, "error": section.error}


def _build_csv_cells(presenter: AnyPresenter, item: Item) -> dict[str, str | float | None]:
    status, evidence = presenter.item_status, presenter.get_evidence(item)
    return {
        "id": presenter.get_row_id(item),
        **{f"by:{name}": value for name, value in presenter.get_facets(item).items()},
        "input": presenter.get_input_text(item),
        "reference": presenter.get_reference_or_label_text(item),
        "output": presenter.get_output_text(item),
        "baseline_output": status.baseline_outputs.get(item.id),
        **{f"score:{name}": score for name, score in item.scores.items()},
        "failing": ", ".join(name for name in item.scores if status.is_failing(item, name)),
        "unscored": ", ".join(f"{name}: {reason}" for name, reason in item.unscored.items()),
        "error": item.error,
        "evidence": to_json(evidence).decode() if evidence else None,
    }


def _build_csv_header(columns: list[str]) -> Iterator[str]:
    """Yield `columns` without their `by:` or `score:` prefix, unless names would collide."""
    short_names = [name.partition(":")[2] or name for name in columns]
    for name, short_name in zip(columns, short_names, strict=True):
        yield short_name if short_names.count(short_name) == 1 else name


def _escape_formula(cell: str | float | None) -> str | float | None:
    """Prefix `cell` with an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA_PREFIX.match(cell) else cell
