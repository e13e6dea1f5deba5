"""Types of the service's responses.

They are TypedDicts, so a response from a newer service may have additional keys.
"""

from typing import Any, Literal, NamedTuple, NotRequired, Required, TypedDict

type Json = dict[str, Any]
type Verdict = Literal["pass", "fail", "inconclusive"]
type DocumentFormat = Literal["junit", "markdown", "html", "csv"]


class IntervalDict(TypedDict, total=False):
    """A point estimate with its 95% interval. `value` is None for an empty sample."""

    value: Required[float | None]
    low: float | None
    high: float | None


class FormulaDict(TypedDict):
    """How a derived metric is computed from the item scores of the metric `of`."""

    kind: str
    of: str
    label: NotRequired[str]


class Estimate(IntervalDict, total=False):
    """A metric's value, interval and sample counts."""

    n: int
    unscored: int
    not_applicable: int
    better: Literal["higher", "lower"]
    scale: list[float] | None
    about: str
    formula: FormulaDict


class DifferenceDict(IntervalDict):
    """The candidate's value minus the baseline's."""

    baseline: NotRequired[float | None]
    candidate: NotRequired[float | None]
    n: NotRequired[int]
    change: Literal["worse", "better", "none"]


class RuleDict(TypedDict, total=False):
    metric: Required[str]
    group: str
    min: float
    max: float
    max_regression: float | str
    confident: bool


class RuleVerdictDict(RuleDict):
    verdict: Verdict
    reason: str
    measured: bool
    item_ids: NotRequired[list[str]]  # absent if the rule passed, and in older reports


class GuardVerdictDict(TypedDict):
    """A finding of a guard: a comparison with the baseline that runs without a rule."""

    guard: str
    verdict: Verdict
    reason: str
    measured: NotRequired[bool]  # present only if it is false
    metric: NotRequired[str]
    slice: NotRequired[str]
    item_ids: list[str]


class GateDict(TypedDict):
    verdict: Verdict
    rules: list[RuleVerdictDict]
    guards: NotRequired[list[GuardVerdictDict]]
    skipped_guards: NotRequired[list[str]]


class ScoreChangeDict(TypedDict):
    baseline: float
    candidate: float | None


class ChangedItemDict(TypedDict):
    id: str
    metrics: dict[str, ScoreChangeDict]
    input: NotRequired[str]
    output: NotRequired[str]
    baseline_output: NotRequired[str]


class ChangedItemsDict(TypedDict):
    total: int
    items: list[ChangedItemDict]


class SliceChangeDict(TypedDict):
    slice: str  # a facet and its value, as in `group=refunds`
    discovered: bool
    metric: str
    cases: int
    worse: int
    better: int
    baseline: float
    candidate: float
    value: float
    p_value: NotRequired[float]
    change: str  # `worse` or `none`


class ComparisonDict(TypedDict):
    changed: list[str]
    cases: NotRequired[dict[str, int]]  # counts by `paired`, `new`, `changed` and `gone`
    # Metric names by `new`, `changed`, `gone` and `rescored`.
    scoring: NotRequired[dict[str, list[str]]]
    metrics: dict[str, DifferenceDict]
    slices: NotRequired[list[SliceChangeDict]]
    worse: ChangedItemsDict
    better: ChangedItemsDict


class GateSectionsDict(TypedDict, total=False):
    gate: GateDict
    comparison: ComparisonDict


class ItemDict(TypedDict, total=False):
    id: Required[str]
    unit: Required[str]
    scores: Required[dict[str, float]]
    unscored: Required[dict[str, str]]
    failed_by: dict[str, Literal["subject", "instrument"]]
    error: str
    evidence: dict[str, Json]
    reused: list[str]  # judge scorers whose verdicts were copied from the baseline
    case: str  # the case id, if the case has several items
    candidate: str  # the candidate's name, in an experiment
    fingerprint: str
    input: str
    question: str
    messages: list[Json]
    reference: Any
    label: str
    options: dict[str, str]  # a question's option texts, by letter
    expected: str  # the letter of the correct option
    original: str  # in a robustness run, the word that became `replacement`
    replacement: str
    change: str  # the description of any other perturbation
    group: str
    tags: dict[str, str]
    output: str
    output_messages: list[Json]
    contexts: list[str]


class SubjectDict(TypedDict, total=False):
    model: str | None
    version: str | None
    signature: str


class CountsDict(TypedDict):
    planned: int
    scored: int
    unscored: dict[str, int]
    skipped: NotRequired[int]
    resumed: NotRequired[int]


class UsageDict(TypedDict, total=False):
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    seconds: float


class CandidateDict(TypedDict):
    name: str
    metrics: dict[str, Estimate]
    versus_best: DifferenceDict | None
    dropped_after: int | None
    verdict: NotRequired[Verdict]  # of the gate of its own report


class TradeOffDict(TypedDict):
    """A metric on which `candidate` is better than the first candidate."""

    candidate: str
    metric: str
    difference: DifferenceDict


class RankingDict(TypedDict, total=False):
    """The candidates of an experiment, or reports of the same test, from best to worst."""

    metric: str
    conclusion: str
    best: list[str]
    candidates: list[CandidateDict]
    trade_offs: list[TradeOffDict]


class HarmDict(IntervalDict):
    """The degradation that one kind of perturbation causes beyond sampling noise."""

    kind: str
    metric: str
    p_value: float
    harmful: bool
    worst: str | None  # the id of the worst item


class FormatSpreadDict(TypedDict):
    """The score difference between the best and the worst format of a prompt."""

    template: str | None
    metric: str
    best: str
    worst: str
    spread: IntervalDict
    spread_by_chance: float
    p_value: float


class SampleDict(TypedDict):
    """The part of the test that a run with `limit` measured."""

    units: int
    total_units: int
    omitted_items: int
    case_indexes: list[int]


class Report(GateSectionsDict, RankingDict):
    """The result of one evaluation."""

    kind: str
    format: int
    seed: int
    order_seed: NotRequired[int]
    sample: NotRequired[SampleDict]
    signature: str
    metric_signatures: NotRequired[dict[str, str]]
    status: Literal["complete", "partial", "stopped_early"]
    stopped: NotRequired[dict[str, str]]
    subject: SubjectDict
    metrics: dict[str, Estimate]
    breakdowns: dict[str, dict[str, dict[str, Estimate]]]
    counts: CountsDict
    usage: UsageDict
    notes: list[str]
    harm: NotRequired[list[HarmDict]]
    formats: NotRequired[list[FormatSpreadDict]]
    failing_cases: NotRequired[list[Json]]
    python_scorers: NotRequired[dict[str, str]]  # "version:VERSION" or "", by scorer name
    items: list[ItemDict]


class CostEstimateDict(TypedDict):
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    models: list[str]


class NoiseMarginDict(TypedDict):
    """The smallest margin if two runs of one release differ on the share `noise` of items."""

    noise: float
    smallest_margin: float | None


class Forecast(TypedDict):
    """The result of a dry run."""

    kind: str
    planned: int
    estimate: CostEstimateDict
    smallest_margin: float | None
    margins_by_noise: NotRequired[list[NoiseMarginDict]]  # absent from an older service
    notes: list[str]


class ProblemDict(TypedDict, total=False):
    """An RFC 9457 problem details object."""

    status: int
    title: str
    detail: str
    errors: dict[str, str]


class JobProgress(TypedDict, total=False):
    done: int
    planned: int
    usage: UsageDict


class Job(TypedDict):
    """The state of an evaluation that runs on the service's workers."""

    id: str
    status: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: JobProgress
    report: NotRequired[Report]
    error: NotRequired[ProblemDict]


class Event(JobProgress, total=False):
    """One line of an evaluation's stream. In a `start` event, `report` is only the header."""

    event: Required[str]
    report: Report
    item: ItemDict
    error: ProblemDict
    id: str  # the job id, in a `job` event


class Progress(NamedTuple):
    """The counts of completed and planned items, and the cumulative `usage`."""

    done: int
    planned: int
    usage: UsageDict
