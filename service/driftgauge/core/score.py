"""Scores of single responses, metric definitions, and estimates over many items."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Annotated, Literal

from driftgauge.errors import Unmeasured
from driftgauge.serialization.records import Always, Extensible
from driftgauge.serialization.schema import BoundedList, Json, Name

Better = Literal["higher", "lower"]
Scale = tuple[float, float]

MAX_CLASSES = 200

# The names of the usage metrics, which measure the subject's calls instead of its outputs.
SECONDS, SECONDS_P95, FIRST_TOKEN = "seconds", "seconds_p95", "first_token_seconds"
OUTPUT_TOKENS, COST, ERROR_RATE = "output_tokens", "cost_usd", "error_rate"
USAGE_METRICS = frozenset({SECONDS, SECONDS_P95, FIRST_TOKEN, OUTPUT_TOKENS, COST, ERROR_RATE})


@dataclass(frozen=True, slots=True, kw_only=True)
class Formula:
    """How a derived metric is computed from the items' scores."""

    kind: Literal[
        "mean", "p95", "macro_f1", "precision", "recall", "pearson", "spearman", "kappa", "excess"
    ]
    of: Annotated[str, "The item metric that it is computed from."]
    label: Annotated[str, "The class of a precision or a recall."] = ""
    labels: Annotated[
        Sequence[str], BoundedList(Name(), "A macro F1's classes.", max_length=MAX_CLASSES)
    ] = ()
    control: Annotated[str, "For an excess, the metric of the unchanged prompts."] = ""
    named_only: Annotated[bool, "Use only human ratings that are keyed by this metric."] = False


@dataclass(frozen=True, slots=True)
class Metric:
    """The definition of a metric.

    Attributes:
        better: The direction in which the score improves.
        scale: The lowest and highest possible score, or None if it is unbounded.
        label: The Prometheus label that replaces a caller-defined metric name.
        about: A sentence that describes the metric.
        formula: How a derived metric is computed. None means the mean of the items' scores.
    """

    better: Better = "higher"
    scale: Scale | None = (0, 1)
    label: str | None = None
    about: str = field(default="", compare=False)
    formula: Formula | None = None

    @property
    def worse_direction(self) -> int:
        """-1 if a lower score is worse, and +1 if a higher score is worse."""
        return -1 if self.better == "higher" else 1


@dataclass(frozen=True, slots=True)
class Score:
    """A scorer's result for one response.

    A scorer that cannot measure raises Unmeasured, or returns it as `failure`.

    Attributes:
        value: The score of the metric that has the scorer's name. None means not applicable.
        evidence: JSON details that explain the score.
        others: The scores of the scorer's other metrics, by name.
        weights: By metric, the number of trials that a score is the mean of.
        failure: Why the metrics that have no value are unscored.
    """

    value: float | None = None
    evidence: Json = field(default_factory=dict)
    others: Mapping[str, float | None] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    failure: Unmeasured | None = None


def select_sources_and_pass_k_metrics(sources: Set[str], metrics: Iterable[str]) -> set[str]:
    """Return the `metrics` that are in `sources`, or are a `pass_k` metric of one of them."""
    return {name for name in metrics if {name, name.rpartition("_pass_")[0]} & sources}


@dataclass(frozen=True, slots=True, kw_only=True)
class Interval(Extensible):
    """A mean with its 95% interval. `value` is null if no item was scored."""

    value: float | None
    low: Always[float | None] = None
    high: Always[float | None] = None
    n: Annotated[int | None, "The number of scored items."] = None
    units: Annotated[int | None, "The number of independent units among the scored items."] = None
    approximate: Annotated[bool, "Whether the interval uses a normal approximation."] = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate(Interval):
    """A metric's mean with its 95% interval. `value` is null if no item was scored."""

    unscored: Annotated[int | None, "The number of items that could not be measured."] = None
    not_applicable: Annotated[int, "The number of items to which the metric does not apply."] = 0
    better: Always[Better] = "higher"
    scale: Always[Scale | None] = None
    p_value: Annotated[float | None, "The p-value of the loss under sampling noise alone."] = None
    about: Annotated[str, "A description of the metric."] = ""
    formula: Annotated[Formula | None, "Present if it is not the mean of items' scores."] = None
    at_worst: Annotated[
        Interval | None, "The capacity if unscored exercises count as failures."
    ] = None
