"""Compare each slice of a run with the baseline, for `comparison.slices` and the `slice` guard."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftgauge.core.report import GuardVerdict, Report, SliceChange
from driftgauge.core.score import Metric
from driftgauge.gates.matching import ReportMatch
from driftgauge.gates.rules import Rule
from driftgauge.gates.slices_discovery import Slice, discover_slices, list_declared_slices
from driftgauge.gates.slices_scores import PairedScores, compute_item_margins, pair_scores
from driftgauge.gates.trials import get_case_id
from driftgauge.stats.intervals import ALPHA
from driftgauge.stats.slice_tests import (
    Floats,
    Indexes,
    PairedLosses,
    SliceMembership,
    find_regressed_slices,
)

SLICE_ALPHA = 0.01  # half for the declared slices, and half for the discovered ones

MAX_LISTED_SLICES = 50
MAX_SLICE_VERDICTS = 5
MAX_OVERLAP = 0.5  # of a verdict's worse items that earlier verdicts may already list


@dataclass(frozen=True)
class SliceFamily:
    """Slices that are tested together, at one error rate."""

    slices: Sequence[Slice]
    membership: SliceMembership
    is_discovered: bool


@dataclass(frozen=True)
class SliceResult:
    """A slice on one metric. `p_value` is None unless it regressed significantly."""

    slice: Slice
    scores: PairedScores
    is_discovered: bool
    p_value: float | None = None

    @property
    def paired_members(self) -> Indexes:
        return self.slice.members[~np.isnan(self.scores.losses[self.slice.members])]

    @property
    def mean_loss(self) -> float:
        return float(self.scores.losses[self.paired_members].mean())

    @property
    def worse_members(self) -> list[int]:
        """The indexes of the items that got worse, with the largest loss first."""
        members = self.slice.members[self.scores.losses[self.slice.members] > 0]
        return [*map(int, members[np.argsort(-self.scores.losses[members], kind="stable")])]


class SliceAnalysis:
    """The slices of a finished run, compared with its baseline.

    Args:
        match: The baseline, matched with the items of `report`. It has no imputed scores.
        report: The finished report.
        metrics: The definition of every metric.
        rules: The gate's rules, which set the margins.
        quality_metrics: The names of the item metrics to compare.
    """

    def __init__(
        self,
        match: ReportMatch,
        report: Report,
        metrics: Mapping[str, Metric],
        rules: Sequence[Rule],
        quality_metrics: Collection[str],
    ) -> None:
        self.report, self.metrics, self.rules = report, metrics, rules
        self.paired_scores = pair_scores(match, report, {n: metrics[n] for n in quality_metrics})

    def rank_slices(self) -> list[SliceChange]:
        """Return the significant regressions, then the other declared slices that changed.

        Each part is ordered by the paired change, with the largest regression first.
        """
        if not self.paired_scores:
            return []
        results = sorted(self._significant_results, key=lambda result: -result.mean_loss)
        listed_names = {result.slice.name for result in results}
        others = [
            r for r in self._list_changed_declared_slices() if r.slice.name not in listed_names
        ]
        return [*map(self._build_slice_change, [*results, *others][:MAX_LISTED_SLICES])]

    def evaluate_guard(self) -> list[GuardVerdict]:
        """Return a `fail` for each slice that is shown to be worse by more than its margin.

        A slice that is only shown to be worse is `inconclusive`, which does not affect the gate.
        """
        if not self.paired_scores:
            return []
        margins = {
            scores.name: compute_item_margins(scores, self.report.items, self.rules, self.metrics)
            for scores in self.paired_scores
        }
        failures = self._test_family(self._families[0], [*margins.values()]) + [
            result
            for result in self._significant_results
            if result.is_discovered and self._exceeds_margin(result, margins[result.scores.name])
        ]
        verdicts, listed_members = [], set[int]()
        for index, result in enumerate([*failures, *self._significant_results]):
            worse_members = result.worse_members
            if len(listed_members.intersection(worse_members)) > MAX_OVERLAP * len(worse_members):
                continue
            listed_members.update(worse_members)
            margin = margins[result.scores.name][result.paired_members].mean() * result.scores.span
            verdicts.append(self._build_verdict(result, margin, is_failure=index < len(failures)))
        return verdicts[:MAX_SLICE_VERDICTS]

    @cached_property
    def _units(self) -> Indexes:
        """The unit index of each item."""
        return _index_distinct_values(item.unit for item in self.report.items)

    @cached_property
    def _families(self) -> tuple[SliceFamily, SliceFamily]:
        """The declared slices and the discovered ones."""
        items, units = self.report.items, self._units
        declared = list_declared_slices(self.report)
        is_changed = np.logical_or.reduce([abs(s.losses) > 0 for s in self.paired_scores])
        discovered = discover_slices(items, is_changed)
        return (
            SliceFamily(declared, SliceMembership([s.members for s in declared], units), False),
            SliceFamily(discovered, SliceMembership([s.members for s in discovered], units), True),
        )

    def _exceeds_margin(self, result: SliceResult, margins: Floats) -> bool:
        """Return whether the loss of `result` exceeds `margins`, at the error rate of a rule.

        The test is not adjusted, because `result` is already shown to be worse than the other
        items.
        """
        membership = SliceMembership([result.slice.members], self._units)
        sums = membership.compute_sums(PairedLosses(result.scores.losses, margins))
        return bool(sums.p_values[0] <= ALPHA)

    @cached_property
    def _significant_results(self) -> list[SliceResult]:
        """The slices that are significantly worse, whatever the margins."""
        margins = [np.zeros(len(self.report.items))] * len(self.paired_scores)
        return [
            result for family in self._families for result in self._test_family(family, margins)
        ]

    def _test_family(self, family: SliceFamily, margins: Sequence[Floats]) -> list[SliceResult]:
        """Return the slices that are worse by more than `margins`, an array for each metric."""
        losses = [
            PairedLosses(scores.losses, item_margins)
            for scores, item_margins in zip(self.paired_scores, margins, strict=True)
        ]
        family_count = len(self._families)
        return [
            SliceResult(
                family.slices[finding.slice_index],
                self.paired_scores[finding.metric_index],
                family.is_discovered,
                finding.p_value * family_count,
            )
            for finding in find_regressed_slices(
                family.membership, losses, SLICE_ALPHA / family_count, family.is_discovered
            )
        ]

    def _list_changed_declared_slices(self) -> list[SliceResult]:
        """Return each declared slice that changed, on its worst metric, by descending loss."""
        family, no_margins = self._families[0], np.zeros(len(self.report.items))
        mean_losses = np.full((len(self.paired_scores), len(family.slices)), -np.inf)
        for row, scores in zip(mean_losses, self.paired_scores, strict=True):
            sums = family.membership.compute_sums(PairedLosses(scores.losses, no_margins))
            np.divide(sums.losses, sums.unit_counts, out=row, where=sums.absolute_losses > 0)
        worst_losses, worst_metrics = mean_losses.max(axis=0), mean_losses.argmax(axis=0)
        return [
            SliceResult(family.slices[index], self.paired_scores[worst_metrics[index]], False)
            for index in np.argsort(-worst_losses, kind="stable")[:MAX_LISTED_SLICES]
            if np.isfinite(worst_losses[index])
        ]

    @cached_property
    def _case_indexes(self) -> Indexes:
        return _index_distinct_values(map(get_case_id, self.report.items))

    def _build_slice_change(self, result: SliceResult) -> SliceChange:
        members, scores = result.paired_members, result.scores
        _, cases = np.unique(self._case_indexes[members], return_inverse=True)
        case_losses = np.bincount(cases, scores.losses[members]).round(9)
        baseline, candidate = scores.baseline[members].mean(), scores.candidate[members].mean()
        return SliceChange(
            slice=result.slice.name,
            discovered=result.is_discovered,
            metric=scores.name,
            cases=len(case_losses),
            worse=int(np.count_nonzero(case_losses > 0)),
            better=int(np.count_nonzero(case_losses < 0)),
            baseline=float(baseline),
            candidate=float(candidate),
            value=float(candidate - baseline),
            p_value=result.p_value,
            change="none" if result.p_value is None else "worse",
        )

    def _build_verdict(self, result: SliceResult, margin: float, is_failure: bool) -> GuardVerdict:
        change = self._build_slice_change(result)
        reason = (
            f"{change.worse:,} of {change.cases:,} cases {result.slice.description} got worse: "
            f"{change.metric} went from {change.baseline:.3g} to {change.candidate:.3g}"
        )
        if not is_failure:
            reason += f", which is not shown to exceed the margin of {margin:.3g}"
        elif margin:
            reason += f", which exceeds the margin of {margin:.3g}"
        return GuardVerdict(
            guard="slice",
            verdict="fail" if is_failure else "inconclusive",
            reason=f"{reason}.",
            metric=change.metric,
            slice=change.slice,
            item_ids=[self.report.items[index].id for index in result.worse_members],
        )


def _index_distinct_values(values: Iterable[str]) -> Indexes:
    """Return an index for each of `values`, which is equal for equal values."""
    index_by_value: dict[str, int] = {}
    return np.array([index_by_value.setdefault(value, len(index_by_value)) for value in values])
