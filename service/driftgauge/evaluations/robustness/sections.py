"""The sections specific to a `robustness` report, and its histograms."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from driftgauge.core.item import Item
from driftgauge.core.score import Interval, Metric
from driftgauge.metrics import RATIO_BUCKETS
from driftgauge.serialization.records import Extensible
from driftgauge.serialization.schema import Json


@dataclass(frozen=True, kw_only=True)
class WorstVariant(Extensible):
    id: str
    output: str | None
    value: float
    # `extra` has its edit, and the `diff` of its output.


@dataclass(frozen=True, kw_only=True)
class FragileCase(Extensible):
    """An input whose variants score much worse than its controls."""

    output: str | None
    metric: str
    value: float
    noise: float | None
    n: int
    worst: WorstVariant
    # `extra` has the fields of its original's item.


@dataclass(frozen=True, slots=True, kw_only=True)
class TemplateDifference(Interval):
    """The score of template `b` minus that of template `a`."""

    a: str
    b: str
    metric: str
    p_value: float
    adjusted_p_value: float
    winner: str | None


@dataclass(frozen=True)
class TemplateComparison:
    verdict: str | None
    differences: Sequence[TemplateDifference]


@dataclass(frozen=True, slots=True, kw_only=True)
class Harm(Interval):
    """The loss beyond noise for one kind of change. `p_value` is adjusted for multiple tests."""

    kind: str
    metric: str
    p_value: float
    harmful: bool
    worst: str | None  # the id of the variant with the largest loss


@dataclass(frozen=True, slots=True, kw_only=True)
class FormatScore(Interval):
    format: str
    text: str  # the template in this format


@dataclass(frozen=True, kw_only=True)
class FormatSpread:
    template: str | None
    metric: str
    formats: Sequence[FormatScore]  # the best first
    best: str
    worst: str
    spread: Interval  # `best` versus `worst`, with the interval corrected for their selection
    spread_by_chance: float  # the expected spread if the format had no effect
    p_value: float


@dataclass(frozen=True)
class RobustnessSections(Extensible):
    """The sections specific to a `robustness` report, for loading a saved one."""

    harm: Sequence[Harm] = ()
    formats: Sequence[FormatSpread] = ()
    fragile: Sequence[FragileCase] = ()
    template_comparison: TemplateComparison | None = None


def build_histograms(
    items: Sequence[Item], metrics: Mapping[str, Metric], facets: Sequence[str]
) -> Json:
    """Return a histogram of each bounded metric in `metrics`, overall and by `facets`.

    A mean of 0.97 can come from many small changes or from a few large ones. Each bin includes its
    lower edge, and the last bin also includes its upper edge.
    """
    return {
        name: _build_histogram(scored_items, name, metric.scale, facets)
        for name, metric in metrics.items()
        if metric.scale and (scored_items := [item for item in items if name in item.scores])
    }


def _build_histogram(
    items: Sequence[Item], metric_name: str, scale: tuple[float, float], facets: Sequence[str]
) -> Json:
    low, high = scale
    start = 0 if scale == (-1, 1) else low  # a negative cosine is rare, and joins the first bin
    edges = [low, *(round(start + (high - start) * ratio, 9) for ratio in RATIO_BUCKETS[1:])]
    counts = [0] * (len(edges) - 1)
    counts_by_facet: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for item in items:
        bin_index = bisect_right(edges, item.scores[metric_name], 1, len(counts)) - 1
        counts[bin_index] += 1
        for facet in facets:
            if (value := item.get_facet(facet)) is not None:
                counts_by_facet[facet].setdefault(value, [0] * len(counts))[bin_index] += 1
    return {"edges": edges, "counts": counts, **counts_by_facet}
