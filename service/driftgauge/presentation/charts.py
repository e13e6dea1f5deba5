"""Chart geometry. Positions are percentages of the plot area, measured from its bottom left."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log2, log10
from typing import Literal

from driftgauge.core.score import Interval, Scale

HISTOGRAM_BIN_COUNT = 20
LABEL_WIDTH, LABEL_HEIGHT = 70, 8  # the extent of two adjacent labels, in percent


@dataclass(frozen=True)
class Axis:
    """A chart axis. `ticks` holds (position, label) pairs."""

    label: str
    to_position: Callable[[float], float]
    ticks: Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Mark:
    """A dot, a line vertex or a bar, depending on the shape of its series."""

    x: float
    y: float
    size: float = 2.5  # a dot's radius, or a bar's width
    y_interval: tuple[float, float] | None = None  # the positions of its low and high bounds
    label: str = ""
    label_y: float = 0


@dataclass(frozen=True)
class ChartSeries:
    """Marks that share a shape, a color and a legend entry."""

    name: str
    shape: Literal["line", "dots", "bars"]
    marks: Sequence[Mark]


@dataclass(frozen=True)
class IntervalBand:
    """A vertical band that shows an estimate on the x axis with its interval."""

    name: str
    low: float
    value: float
    high: float


@dataclass(frozen=True)
class Chart:
    """A chart with two axes, one or more series and an optional band."""

    title: str
    description: str
    x: Axis
    y: Axis
    series: Sequence[ChartSeries]
    band: IntervalBand | None = None


def build_linear_axis(label: str, values: Sequence[float], min_step: float = 1e-9) -> Axis:
    """Return a linear axis over `values`, with round ticks at least `min_step` apart."""
    target_step = max((max(values) - min(values) or 1) / 5, min_step)
    magnitude = 10.0 ** floor(log10(target_step))
    step = next(
        magnitude * multiple
        for multiple in (1, 2, 5, 10)
        if magnitude * multiple >= target_step * 0.999
    )
    first_tick = floor(min(values) / step + 1e-6)
    last_tick = max(first_tick + 1, ceil(max(values) / step - 1e-6))

    def to_position(value: float) -> float:
        return 100 * (value / step - first_tick) / (last_tick - first_tick)

    ticks = [(to_position(n * step), f"{n * step:,.6g}") for n in range(first_tick, last_tick + 1)]
    return Axis(label, to_position, ticks)


def build_log2_axis(label: str, values: Sequence[float]) -> Axis:
    """Return a logarithmic axis over the positive `values`, with ticks at powers of 2."""
    min_exponent = floor(log2(min(values)))
    max_exponent = max(min_exponent + 1, ceil(log2(max(values))))

    def to_position(value: float) -> float:
        return max(0, min(100, 100 * (log2(value) - min_exponent) / (max_exponent - min_exponent)))

    exponents = range(min_exponent, max_exponent + 1, ceil((max_exponent - min_exponent) / 6))
    return Axis(
        label,
        to_position,
        [(to_position(2**exponent), f"{2**exponent:,g}") for exponent in exponents],
    )


def build_estimate_marks(
    x_axis: Axis, y_axis: Axis, points: Iterable[tuple[float, Interval]]
) -> list[Mark]:
    """Return a mark for each (x value, estimate) in `points` whose estimate has a value."""
    marks = []
    for x_value, estimate in points:
        if estimate.value is None:
            continue
        y_interval = None
        if estimate.low is not None and estimate.high is not None:
            y_interval = y_axis.to_position(estimate.low), y_axis.to_position(estimate.high)
        x, y = x_axis.to_position(x_value), y_axis.to_position(estimate.value)
        marks.append(Mark(x, y, y_interval=y_interval))
    return marks


def label_marks(marks: Sequence[Mark], labels: Iterable[str]) -> list[Mark]:
    """Return `marks` with their `labels`, each moved down until it overlaps none above it."""
    labeled: list[Mark] = []
    for mark, label in sorted(zip(marks, labels, strict=True), key=lambda pair: -pair[0].y):
        nearby_label_ys = (
            other.label_y for other in labeled if abs(other.x - mark.x) < LABEL_WIDTH
        )
        max_label_y = min(nearby_label_ys, default=200) - LABEL_HEIGHT
        labeled.append(replace(mark, size=4, label=label, label_y=min(mark.y, max_label_y)))
    return labeled


def build_interval_band(name: str, x_axis: Axis, estimate: Interval) -> IntervalBand | None:
    """Return a band for `estimate`, or None if its value is missing or 0.

    A missing bound extends to the edge of the plot.
    """
    if not estimate.value:
        return None
    low = x_axis.to_position(estimate.low) if estimate.low else 0
    high = x_axis.to_position(estimate.high) if estimate.high else 100
    return IntervalBand(name, low, x_axis.to_position(estimate.value), high)


def build_histogram(metric: str, scores: Sequence[float], scale: Scale | None, noun: str) -> Chart:
    """Return a histogram of the `scores` of `metric`. `noun` is the word for one item.

    The x axis starts at the lowest score instead of the start of `scale`, because cosines cluster
    near 1.
    """
    x_axis = build_linear_axis(metric, [*scores, scale[1]] if scale else scores)
    counts = Counter(_get_bin_index(x_axis.to_position(score)) for score in scores)
    y_axis = build_linear_axis(f"Number of {noun}s", [0, *counts.values()], min_step=1)
    width = 100 / HISTOGRAM_BIN_COUNT
    bars = [
        Mark(bin_index * width, max(1, y_axis.to_position(n)), width)
        for bin_index, n in counts.items()
    ]
    description = "A mean can hide a few very bad scores."
    series = ChartSeries(f"{noun}s with that score", "bars", bars)
    return Chart(f"The spread of {metric}", description, x_axis, y_axis, [series])


def _get_bin_index(position: float) -> int:
    """Return the histogram bin of `position`. The last bin includes the axis's end."""
    return min(HISTOGRAM_BIN_COUNT - 1, int(position / 100 * HISTOGRAM_BIN_COUNT + 1e-6))


def build_rating_scatter_plot(
    metric: str, pairs: Sequence[tuple[float, float]], x_label_suffix: str = ""
) -> Chart:
    """Plot (human rating, score) `pairs`. `legend` is appended to the x axis label."""
    ratings, scores = zip(*pairs, strict=True)
    x_axis = build_linear_axis(f"A person's rating{x_label_suffix}", ratings)
    y_axis = build_linear_axis(metric, scores)
    counts = Counter(
        (round(x_axis.to_position(rating)), round(y_axis.to_position(score) / 5) * 5)
        for rating, score in pairs
    )
    max_count = max(counts.values())
    dots = [Mark(x, y, 2 + 5 * (n / max_count) ** 0.5) for (x, y), n in counts.items()]
    series = ChartSeries("rated cases; a larger dot is more of them", "dots", dots)
    description = "Where the two agree, the dots rise from left to right."
    return Chart(f"{metric} against people's ratings", description, x_axis, y_axis, [series])
