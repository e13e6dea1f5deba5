"""Format-independent tables and table cells. All strings are plain text, not markup."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil, floor, log10

from driftgauge.core.score import Estimate, Interval, Scale
from driftgauge.presentation.passages import Passage
from driftgauge.stats.intervals import get_plausible_range
from driftgauge_client.formatting import format_number, format_p_value

MAX_CASE_ROWS = 25
MAX_ROWS = 1_000
INTERVAL_LABEL = "95% interval"
P_VALUE_HELP = "p is the chance of so large a difference by noise alone."
P_VERSUS_INTERVAL_HELP = (
    "It is about the inputs that were tested. The interval is about all inputs like them, so with "
    "few inputs it may include 0 although p is small."
)


@dataclass(frozen=True)
class VerdictBadge:
    """A cell that shows a rule's verdict."""

    verdict: str

    def __str__(self) -> str:
        return self.verdict.upper()


@dataclass(frozen=True)
class Term:
    """A cell with a name and its description. Only HTML shows the description."""

    name: str
    description: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class CaseLink:
    """A cell that links to the explorer's row filter named `key`. It is empty outside HTML."""

    key: str
    text: str

    def __str__(self) -> str:
        return ""


@dataclass(frozen=True)
class IntervalBar:
    """The geometry of an interval graphic. Positions are percentages of the axis length."""

    start_label: str
    end_label: str
    low: float
    value: float
    high: float
    zero: float | None


@dataclass(frozen=True)
class EstimateCell:
    """A cell with an estimate and its interval. HTML also draws it if `scale` is set."""

    estimate: Interval
    scale: Scale | None = None
    signed: bool = False

    def __str__(self) -> str:
        numbers = self.estimate.value, self.estimate.low, self.estimate.high
        value, low, high = (format_number(end, "+" if self.signed else "") for end in numbers)
        if value == "-":
            bound = f"at least {low}" if low != "-" else f"below {high}"
            return "not measured" if low == high == "-" else bound
        if low == high and low in ("-", value):
            return value
        if "-" in (low, high):
            return f"{value} (at least {low})" if high == "-" else f"{value} (at most {high})"
        return f"{value} ({'about ' * self.estimate.approximate}{low} to {high})"

    @property
    def bar(self) -> IntervalBar | None:
        """The interval graphic, or None without a scale or a two-sided interval."""
        low, value, high = self.estimate.low, self.estimate.value, self.estimate.high
        if low is None or value is None or high is None or low == high or not self.scale:
            return None
        start, end = (not self.signed and get_plausible_range(self.scale, [low])) or self.scale

        def to_position(number: float) -> float:
            return round(min(max(100 * (number - start) / (end - start or 1), 0), 100), 1)

        zero = to_position(0) if start < 0 < end else None
        return IntervalBar(
            format_compact_number(start),
            format_compact_number(end),
            to_position(low),
            to_position(value),
            to_position(high),
            zero,
        )


def compute_symmetric_scale(differences: Iterable[Interval]) -> Scale:
    """Return a scale centered on 0, with round limits, that contains all `differences`."""
    extent = max(
        (abs(end or 0) for difference in differences for end in (difference.low, difference.high)),
        default=0,
    )
    step = 10.0 ** floor(log10(extent or 1))
    extent = ceil(extent / step) * step or 1
    return -extent, extent


Cell = str | VerdictBadge | Term | CaseLink | EstimateCell | Passage


@dataclass(frozen=True)
class Table:
    """A titled table. `rows` may hold fewer rows than `total_row_count`."""

    title: str
    description: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    total_row_count: int
    lists_cases: bool  # the rows are a sample of a longer list of cases
    is_detail: bool  # collapsed in HTML, and omitted from Markdown and JUnit


def build_table_if_nonempty(
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[Cell]],
    *,
    description: str = "",
    case_count: int = 0,
    is_detail: bool = False,
) -> list[Table]:
    """Return a list with one table, or an empty list if there are no rows.

    Args:
        title: The table's heading.
        header: The column names. Columns whose cells are all empty are dropped.
        rows: The cells of each row. At most `MAX_ROWS` rows are kept.
        description: A caption that explains the table.
        case_count: The total number of cases, if each row is a case. Only the first `MAX_CASE_ROWS`
            rows are then consumed.
        is_detail: Whether the table is collapsed in HTML and omitted from summaries.
    """
    source_rows = list(islice(rows, MAX_CASE_ROWS if case_count else None))
    if not source_rows:
        return []
    column_indexes = [i for i in range(len(header)) if any(row[i] for row in source_rows)]
    cells = [[row[i] for i in column_indexes] for row in source_rows[:MAX_ROWS]]
    names = [header[i] for i in column_indexes]
    total_row_count = case_count or len(source_rows)
    return [Table(title, description, names, cells, total_row_count, bool(case_count), is_detail)]


def build_estimate_table(
    title: str,
    estimates: Mapping[str, Interval],
    describe_metric: Callable[[str], str],
    description: str = "",
) -> list[Table]:
    """Return a table with a row for each of `estimates`, as `build_table_if_nonempty` does.

    `describe_metric` maps a metric's name to its description. An `Interval` that is not an
    `Estimate` is treated as a proportion.
    """

    def build_row(name: str, estimate: Interval) -> list[Cell]:
        term, scored = Term(name, describe_metric(name)), f"{estimate.n or 0:,}"
        if not isinstance(estimate, Estimate):
            return [term, EstimateCell(estimate, (0, 1)), "", scored, "", ""]
        better = estimate.better if estimate.unscored is not None else ""
        unscored = f"{estimate.unscored:,}" if estimate.unscored else ""
        return [
            term,
            EstimateCell(estimate, estimate.scale),
            better,
            scored,
            unscored,
            format_p_value(estimate.p_value),
        ]

    rows = (build_row(name, estimate) for name, estimate in estimates.items())
    header = [
        "Metric",
        f"Value ({INTERVAL_LABEL})",
        "Better is",
        "Scored",
        "Unscored",
        "Significance",
    ]
    return build_table_if_nonempty(title, header, rows, description=description)


@dataclass(frozen=True)
class ConfusionTable:
    """Prediction counts, with a row per true label and a column per predicted label."""

    title: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[int]]]


def format_compact_number(value: float | None) -> str:
    """Format `value` without trailing zeros."""
    text = format_number(value)
    return text.rstrip("0").rstrip(".") if "." in text else text


def get_natural_sort_key(name: str) -> str:
    """Return a key that compares digit runs numerically, so `m8` sorts before `m16`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
