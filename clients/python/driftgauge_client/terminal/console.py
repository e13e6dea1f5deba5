"""Terminal output. Results go to standard output, and progress and warnings to standard error.

If the stream is not a terminal, there is no color, progress bar or line wrapping.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import override

from rich import progress as rich_progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from driftgauge_client.formatting import escape_unprintable, format_usage_parts
from driftgauge_client.types import Progress

STYLES = {
    "pass": "bold green",
    "fail": "bold red",
    "inconclusive": "bold yellow",
    "measured": "bold",
    "better": "green",
    "worse": "red",
}
NON_TERMINAL_WIDTH = 10_000
PROGRESS_LOG_INTERVAL_SECONDS = 15


class PipeSafeConsole(Console):
    @override
    def on_broken_pipe(self) -> None:
        """Discard further output, so that a pipe to `head` affects neither run nor exit code."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


stdout_console = PipeSafeConsole(width=None if sys.stdout.isatty() else NON_TERMINAL_WIDTH)
stderr_console = PipeSafeConsole(
    width=None if sys.stderr.isatty() else NON_TERMINAL_WIDTH, stderr=True
)


def print_stderr(message: str, style: str = "") -> None:
    """Print `message` to standard error in the rich `style`, escaping control characters."""
    for line in message.split("\n"):
        stderr_console.print(Text(escape_unprintable(line), style), soft_wrap=True)


def print_stdout(message: str) -> None:
    """Print `message` to standard output, escaping control characters."""
    for line in message.split("\n"):
        stdout_console.print(Text(escape_unprintable(line)), soft_wrap=True)


def print_verdict(outcome: str, summary: str) -> None:
    """Print the last line of a command: `outcome` in uppercase, followed by `summary`."""
    stdout_console.print(
        Text.assemble((outcome.upper(), STYLES[outcome]), "  ", escape_unprintable(summary))
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Print `rows` under `header`, right-aligning all but the first column. Omit empty ones."""
    rows = list(rows)
    column_indexes = [i for i in range(len(header)) if any(row[i] for row in rows)]
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for i in column_indexes:
        table.add_column(
            _to_rich_text(header[i]), justify="right" if i else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(_to_rich_text(row[i]) for i in column_indexes))
    for segments in stdout_console.render_lines(table, pad=False) if column_indexes else ():
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        stdout_console.print(line)


def _to_rich_text(cell: str | Text) -> Text:
    return cell if isinstance(cell, Text) else Text(escape_unprintable(cell))


def print_heading(name: str, details: str) -> None:
    """Print `name` in bold, followed by `details`."""
    stdout_console.print(
        Text.assemble(
            (escape_unprintable(name), "bold"), "  ", (escape_unprintable(details), "dim")
        )
    )


def print_indented_line(message: str, style: str = "") -> None:
    """Print `message` indented and wrapped, in the rich `style`."""
    _print_wrapped_with_indent(Text(escape_unprintable(message), style))


def print_rule_verdict(outcome: str, reason: str) -> None:
    """Print an indented line with a rule's `outcome` and `reason`."""
    _print_wrapped_with_indent(
        Text.assemble((outcome.upper(), STYLES[outcome]), " ", escape_unprintable(reason))
    )


def _print_wrapped_with_indent(text: Text) -> None:
    for line in text.wrap(stdout_console, stdout_console.width - 2, overflow="fold"):
        line.rstrip()
        stdout_console.print(Text("  ") + line)


@contextmanager
def track_progress(title: str) -> Iterator[Callable[[Progress], None]]:
    """Yield an `on_progress` callback that draws a bar, or logs lines without a terminal."""
    bar = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.MofNCompleteColumn(),
        rich_progress.TimeElapsedColumn(),
        rich_progress.TextColumn("{task.fields[spent]}", style="dim"),
        console=stderr_console,
        transient=True,
    )
    task = bar.add_task(escape_unprintable(title), total=None, spent="")
    last_logged_at = time.monotonic()

    def update(progress: Progress) -> None:
        nonlocal last_logged_at
        usage_text = ", ".join(format_usage_parts(progress.usage))
        bar.update(task, completed=progress.done, total=progress.planned or None, spent=usage_text)
        if (
            not stderr_console.is_interactive
            and time.monotonic() > last_logged_at + PROGRESS_LOG_INTERVAL_SECONDS
        ):
            last_logged_at = time.monotonic()
            print_stderr(f"{title}: {progress.done:,} of {progress.planned:,} items")

    with bar if stderr_console.is_interactive else nullcontext():
        yield update
