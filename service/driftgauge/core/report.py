"""`Report`, the result of an evaluation, with its gate and comparison sections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, get_args

from driftgauge.core.item import Item
from driftgauge.core.score import (
    Better,
    Estimate,
    Interval,
    Metric,
    select_sources_and_pass_k_metrics,
)
from driftgauge.serialization.records import Always, Extensible
from driftgauge.serialization.schema import Json

REPORT_FORMAT = 1
DECLARED_VERSION_PREFIX = "version:"  # a prefix that the source hashes of release 0.2.0 do not have

Verdict = Literal["fail", "inconclusive", "pass"]  # ordered from worst to best
GuardName = Literal[
    "metric", "slice", "error", "refusal", "truncated", "repetition", "language", "pii", "new_tool"
]
GUARD_NAMES: tuple[GuardName, ...] = get_args(GuardName)
Status = Literal["complete", "partial", "stopped_early"]
Breakdowns = Mapping[str, Mapping[str, Mapping[str, Estimate]]]  # by facet, its value and metric


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleVerdict(Extensible):
    """A rule with exactly one limit, and its verdict."""

    metric: str
    group: str | None = None
    min: float | None = None
    max: float | None = None
    max_regression: float | str | None = None
    confident: bool = False
    verdict: Annotated[Verdict, "The verdict after `on_inconclusive` is applied."]
    reason: Annotated[str, "A sentence that explains the verdict."]
    measured: Annotated[Always[bool], "False after a failure to measure."] = True
    value: Annotated[Always[float | None], "This run's value, over the paired items if any."] = None
    baseline: Annotated[float | None, "The metric in the baseline, over the same items."] = None
    regression: Annotated[float | None, "The regression's size; negative if it improved."] = None
    low: Annotated[Always[float | None], "A one-sided bound on the regression or value."] = None
    high: Annotated[Always[float | None], "The other one-sided bound."] = None
    p_value: Annotated[float | None, "The one-sided p-value that the candidate is worse."] = None
    n: Annotated[Always[int], "The number of items that the verdict is based on."] = 0
    unscored: Annotated[Always[int], "Items unscored, not run, or missing from the baseline."] = 0
    items_needed: Annotated[int | None, "The estimated item count for a conclusive verdict."] = None
    item_ids: Annotated[
        Sequence[str] | None,
        "The items that count against the rule: the worst first, then those without a score. "
        "Absent if the rule passed, in a canary, and in older reports.",
    ] = None

    def compute_signed_limit_violation(self, score: float) -> float:
        """Return how far `score` is below `min` or above `max`. It is negative within the limit."""
        return self.min - score if self.min is not None else score - (self.max or 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class GuardVerdict(Extensible):
    """A finding of a guard: a comparison with the baseline that runs without a rule."""

    guard: Annotated[str, "The guard's name, as `guards.skip` takes it."]
    verdict: Annotated[
        Verdict, "`inconclusive` is a suspicion, which affects the gate only if not `measured`."
    ]
    reason: Annotated[str, "A sentence that states what got worse."]
    measured: Annotated[bool, "False if a gate without rules had too little to compare."] = True
    metric: Annotated[str | None, "The metric that got worse, if any."] = None
    slice: Annotated[str | None, "The slice that got worse, if any."] = None
    item_ids: Annotated[Always[Sequence[str]], "The items that got worse, the worst first."] = ()

    @property
    def blocks_pass(self) -> bool:
        """Whether this finding keeps the gate from passing."""
        return self.verdict == "fail" or not self.measured


def get_worst_verdict(findings: Sequence[RuleVerdict | GuardVerdict]) -> Verdict:
    """Return the worst verdict among `findings`: fail, then inconclusive, then pass."""
    verdicts = (finding.verdict for finding in findings)
    return min(verdicts, key=get_args(Verdict).index, default="pass")


@dataclass(frozen=True, slots=True, kw_only=True)
class GateVerdict(Extensible):
    verdict: Annotated[Verdict, "Fail if a rule or a guard fails; pass if all rules pass."]
    rules: Annotated[Sequence[RuleVerdict], "In the order of the request."]
    guards: Annotated[
        Sequence[GuardVerdict] | None, "What the guards found. Absent if they did not run."
    ] = None
    skipped_guards: Annotated[Sequence[str], "The guards that the request turned off."] = ()
    stop_early: Annotated[Always[bool], "Whether interim analyses used part of the error rate."] = (
        False
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference(Interval):
    """The candidate's value minus the baseline's, with its 95% interval."""

    baseline: Annotated[Always[float | None], "The baseline's value on the paired items."] = None
    candidate: Annotated[Always[float | None], "The candidate's value on the paired items."] = None
    p_value: Annotated[Always[float | None], "Two-sided; null without pairs."] = None
    better: Always[Better] = "higher"
    change: Annotated[
        Always[Literal["worse", "better", "none"]], "`none` is no detectable difference."
    ] = "none"


@dataclass(frozen=True, slots=True)
class ScoreChange:
    baseline: float
    candidate: Annotated[float | None, "Null if the candidate has no score for the item."]


@dataclass(frozen=True, slots=True, kw_only=True)
class MovedItem(Extensible):
    id: Annotated[str, "The item's id in both reports."]
    metrics: Annotated[Mapping[str, ScoreChange], "The scores that changed, by metric."]
    input: str | None = None
    output: str | None = None
    baseline_output: str | None = None


@dataclass(frozen=True, slots=True)
class Moved:
    total: Annotated[int, "The number of items."]
    items: Annotated[Sequence[MovedItem], "Changes in gated metrics first, then by size."]


@dataclass(frozen=True, slots=True)
class BaselineSubject:
    model: str | None
    version: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseChanges:
    """How the cases differ from the baseline's. Only the `paired` ones are compared one by one."""

    paired: int
    new: int
    changed: int
    gone: int
    rescored: Annotated[
        int, "The paired cases whose reference changed, so that the old output was scored again."
    ] = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoringChanges:
    """The metrics whose scorers differ from the baseline's."""

    new: Always[Sequence[str]] = ()
    changed: Always[Sequence[str]] = ()
    gone: Always[Sequence[str]] = ()
    rescored: Annotated[
        Always[Sequence[str]], "The metrics for which the baseline's outputs were scored again."
    ] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class SliceChange(Extensible):
    """The paired change of one metric within a slice. Lost items have the worst score."""

    slice: Annotated[str, "A facet and its value, as in `group=refunds` or `word=refund`."]
    discovered: Annotated[bool, "Whether the slice was found in the inputs, not declared."]
    metric: str
    cases: Annotated[int, "The number of paired cases in the slice."]
    worse: Annotated[int, "The number of those cases that got worse."]
    better: Annotated[int, "The number of those cases that got better."]
    baseline: Annotated[float, "The baseline's mean score in the slice."]
    candidate: Annotated[float, "The candidate's mean score in the slice."]
    value: Annotated[float, "`candidate` minus `baseline`."]
    p_value: Annotated[
        float | None, "One-sided, and adjusted for all slices. Absent unless `change` is `worse`."
    ] = None
    change: Annotated[Literal["worse", "none"], "`worse` is a significant regression."]


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison(Extensible):
    changed: Annotated[Sequence[str], "The parts of the subject that differ from the baseline's."]
    baseline: BaselineSubject
    metrics: Mapping[str, Difference]
    slices: Annotated[
        Always[Sequence[SliceChange]],
        "Significant regressions first, then other changed slices; each part by paired change.",
    ] = ()
    cases: CaseChanges | None = None
    scoring: ScoringChanges | None = None
    worse: Annotated[Moved, "Items with a score that got worse."]
    better: Annotated[Moved, "Items with a score that got better."]


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject(Extensible):
    """The model or application under test, with its prompts."""

    model: Always[str | None] = None
    version: Annotated[Always[str | None], "The model version that answered."] = None
    system: Annotated[str | None, "Its system prompt."] = None
    template: Annotated[str | None, "Its template."] = None
    signature: str
    parts: Annotated[Mapping[str, str], "A hash of each part of the subject."] = field(
        default_factory=dict
    )


@dataclass(frozen=True, slots=True)
class Stopped:
    """Why a run is partial."""

    reason: str
    detail: Always[str] = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Counts(Extensible):
    planned: Always[int] = 0
    scored: Always[int] = 0
    unscored: Annotated[Always[Mapping[str, int]], "By reason."] = field(default_factory=dict)
    skipped: Annotated[Always[int], "Items skipped after an early stop."] = 0
    resumed: Annotated[Always[int], "Items copied from `resume`."] = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage(Extensible):
    """The resources that a request used. `calls` includes retries; `cost_usd` needs a price."""

    calls: Always[int] = 0
    input_tokens: Always[int | None] = None
    output_tokens: Always[int | None] = None
    cost_usd: Always[float | None] = None
    seconds: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class SampleInfo(Extensible):
    """The part of the test that a run with `limit` measured."""

    units: Annotated[int, "The number of units in the sample."]
    total_units: Annotated[int, "The number of units in the whole test."]
    omitted_items: Annotated[int, "The number of items outside the sample."]
    case_indexes: Annotated[
        Sequence[int], "The zero-based index of each sampled case among all planned cases."
    ]


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportHeader(Extensible):
    """The fields of a report that are known before any item is measured."""

    kind: str
    format: int
    seed: int | None = None
    order_seed: Annotated[int | None, "The seed of the units' order, with `stop_early`."] = None
    sample: Annotated[SampleInfo | None, "Present if `limit` omitted any unit."] = None
    signature: Annotated[str, "A hash of the test."]
    test: Annotated[Mapping[str, str], "A hash of each part of the test."] = field(
        default_factory=dict
    )
    metric_signatures: Annotated[
        Mapping[str, str], "A hash of each metric's scorers. Metrics pair only if it is equal."
    ] = field(default_factory=dict)
    python_scorers: Annotated[
        Mapping[str, str],
        "By Python scorer: `version:` and its declared version, or an empty string.",
    ] = field(default_factory=dict)
    subject: Subject
    prepared: Annotated[Always[Json], "Nondeterministic inputs, saved for later runs."] = field(
        default_factory=dict
    )

    def get_possibly_changed_python_metrics(self, other: ReportHeader) -> set[str]:
        """Return the metrics of Python scorers that lack an equal declared `version` in `other`."""
        versions, other_versions = self.python_scorers, other.python_scorers
        scorers = {
            name
            for name in {*versions, *other_versions}
            if versions.get(name) != other_versions.get(name)
            or not versions[name].startswith(DECLARED_VERSION_PREFIX)
        }
        return select_sources_and_pass_k_metrics(scorers, self.metric_signatures)


@dataclass(frozen=True, slots=True, kw_only=True)
class Report(ReportHeader):
    """The result of an evaluation. Resuming needs only its header and any subset of its items."""

    status: Annotated[Status | None, "Absent if the run did not end."] = None
    stopped: Stopped | None = None
    metrics: Always[Mapping[str, Estimate]] = field(default_factory=dict)
    breakdowns: Always[Breakdowns] = field(default_factory=dict)
    counts: Counts | None = None
    usage: Usage | None = None
    notes: Always[Sequence[str]] = ()
    gate: Annotated[GateVerdict | None, "Present if there are rules or guards."] = None
    comparison: Annotated[Comparison | None, "Present with a baseline."] = None
    items: Sequence[Item]
    # `extra` has the evaluation's own sections.

    def resolve_facet_value_or_default(self, group: str) -> tuple[str, str]:
        """Return the (facet, value) that a rule's `group` names, as in `hard` or `level=hard`.

        The facet `group` takes precedence, and is also the default if no breakdown matches.
        """
        matches = [
            (facet, value)
            for facet, values in self.breakdowns.items()
            for value in values
            if group in (value, f"{facet}={value}")
        ]
        default = ("group", group)
        return matches[0] if matches and default not in matches else default

    @property
    def metric_definitions(self) -> dict[str, Metric]:
        """The definition of each metric, by name."""
        return {
            name: Metric(estimate.better, estimate.scale, formula=estimate.formula)
            for name, estimate in self.metrics.items()
        }
