"""Match a prior report with a test whose cases or scorers may have changed.

Items are paired if their case is unchanged, or if only its expected results changed and the prior
output can be scored again. Metrics are paired if their scorer is unchanged.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from driftgauge.core.item import Item
from driftgauge.core.report import CaseChanges, Report, ReportHeader, ScoringChanges
from driftgauge.core.score import Metric, select_sources_and_pass_k_metrics
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.registry import get_report_policy_or_default
from driftgauge.gates.edited_cases import pair_items_by_input
from driftgauge.gates.trials import (
    REPEATS_PART,
    copy_trials_for_missing_ids,
    copy_with_case_mean,
    get_case_id,
    get_first_trial_id,
    group_items_by_first_trial_id,
)
from driftgauge.migrations.reports import get_legacy_baseline_error_hint, has_same_case_fields
from driftgauge.scorers.claims import ABSTENTION_METRIC
from driftgauge.stats.estimators import create_estimator
from driftgauge.stats.estimators.base import Estimator
from driftgauge.stats.summary import group_items_by_metric

# The parts of a test that `metric_signatures` also covers, one metric at a time.
SCORING_PARTS = {"scorers", "judge", "judge_steps", "embedder", "metrics", "class_reader"}
# The formulas that are linear in the scores, so that a case's mean can replace its trials.
LINEAR_FORMULAS = {"mean", "recall"}


@dataclass
class ReportMatch:
    """A prior report, matched with the items and metrics of a run.

    Attributes:
        report: The prior report.
        saved_items: Its items whose cases are unchanged, by id.
        items: The same items and `edited_items`, with only the scores of `comparable_metrics`.
        unpaired_items: Its items whose cases were changed or removed.
        new_or_changed_ids: The ids of the run's items that the prior report cannot contain.
        comparable_metrics: The metrics whose scorers are unchanged.
        cases: The counts of paired, new, changed and removed cases.
        scoring: The metrics whose scorers are new, changed or removed.
        extended_parts: The subject's parts that differ only because cases were added.
        judge_changes: A description of the judge's version change, by affected metric.
        imputed_metrics_by_id: The metrics whose abstentions were imputed, by item id.
        edited_items: Its items whose cases have the same input but other expected results, as
            they were saved, by their id in the run.
        rescorable_metrics: The metrics that are computed again for `edited_items`.
        unrescorable_metrics: The metrics, such as a judge's, on which `edited_items` are unpaired.
        has_other_repeats: Whether its `repeats` differs from the run's.
        copied_trial_ids: The ids in `items` that are copies of another trial, because the run has
            more `repeats`.
    """

    report: Report
    saved_items: dict[str, Item]
    items: dict[str, Item]
    unpaired_items: list[Item]
    new_or_changed_ids: set[str]
    comparable_metrics: set[str]
    cases: CaseChanges
    scoring: ScoringChanges
    extended_parts: Collection[str] = ()
    judge_changes: Mapping[str, str] = field(default_factory=dict)
    imputed_metrics_by_id: Mapping[str, Collection[str]] = field(default_factory=dict)
    edited_items: Mapping[str, Item] = field(default_factory=dict)
    rescorable_metrics: Collection[str] = ()
    unrescorable_metrics: Collection[str] = ()
    has_other_repeats: bool = False
    copied_trial_ids: Collection[str] = ()
    _selected_items_by_metric: dict[str, dict[str, Item]] = field(default_factory=dict, init=False)

    def adjust_for_judge_and_abstentions(self, items: Sequence[Item]) -> ReportMatch:
        """Return this match adjusted for the judge versions, trials and abstentions of `items`."""
        match = self.drop_outdated_judge_scores(items).add_missing_trials(items)
        return match.impute_prior_abstentions_with_mean(items)

    def can_compare(self, estimator: Estimator) -> bool:
        """Return whether the prior scores for `estimator` are comparable with the run's."""
        return estimator.measures_scorer or estimator.formula.of in self.comparable_metrics

    def select_prior_items_by_id(self, estimator: Estimator) -> dict[str, Item]:
        """Return the prior items that `estimator` uses, by id.

        An estimator that evaluates the scorer itself gets the scores as they were saved. If
        `has_other_repeats`, the estimator of a mean gets each case's mean in all of its trials.
        """
        if estimator.name not in self._selected_items_by_metric:
            items_by_id = self.saved_items if estimator.measures_scorer else self.items
            items = estimator.select_relevant_items([*items_by_id.values()])
            if self.has_other_repeats and estimator.formula.kind in LINEAR_FORMULAS:
                items = self._copy_with_case_means(items, estimator.source)
            self._selected_items_by_metric[estimator.name] = {item.id: item for item in items}
        return self._selected_items_by_metric[estimator.name]

    def select_unpaired_prior_items(self, estimator: Estimator) -> list[Item]:
        """Return the prior items of changed or removed cases that `estimator` cannot pair."""
        edited_items = () if self._can_pair_edited_items(estimator) else self.edited_items.values()
        return estimator.select_relevant_items([*self.unpaired_items, *edited_items])

    def is_new_or_changed(self, item: Item, estimator: Estimator) -> bool:
        """Return whether the run's `item` has no pair for `estimator`, because its case differs."""
        return item.id in self.new_or_changed_ids or (
            not self._can_pair_edited_items(estimator)
            and get_first_trial_id(item) in self._edited_first_trial_ids
        )

    def pair_edited_cases(
        self, header: ReportHeader, items: Sequence[Item], rescorable_metrics: Collection[str]
    ) -> ReportMatch:
        """Return this match with the cases paired in which only the expected results changed.

        Their prior items keep only usage scores. The caller must compute `rescorable_metrics`.
        """
        changed_items = [item for item in items if item.id in self.new_or_changed_ids]
        if not (renamed_items := pair_items_by_input(self.unpaired_items, changed_items)):
            return self
        edited_items = {item.id: item for item in renamed_items.values()}
        first_trial_ids = {*map(get_first_trial_id, edited_items.values())}
        case_ids = {*map(get_case_id, edited_items.values())}
        renamed_count = len(case_ids - {*map(get_case_id, self.unpaired_items)})
        usage_metrics = self.comparable_metrics - header.metric_signatures.keys()
        return replace(
            self,
            items=self.items
            | {id: item.copy_with_only_metrics(usage_metrics) for id, item in edited_items.items()},
            unpaired_items=[item for item in self.unpaired_items if item.id not in renamed_items],
            new_or_changed_ids={
                item.id for item in changed_items if get_first_trial_id(item) not in first_trial_ids
            },
            cases=CaseChanges(
                paired=self.cases.paired + len(case_ids),
                new=self.cases.new - renamed_count,
                changed=self.cases.changed - (len(case_ids) - renamed_count),
                gone=self.cases.gone - renamed_count,
                rescored=len(case_ids),
            ),
            edited_items=edited_items,
            rescorable_metrics=rescorable_metrics,
            unrescorable_metrics=header.metric_signatures.keys() - rescorable_metrics,
        )

    def add_missing_trials(self, items: Sequence[Item]) -> ReportMatch:
        """Return this match with a prior trial for each of `items` beyond the prior `repeats`."""
        if not self.has_other_repeats:
            return self
        copies = copy_trials_for_missing_ids(self.items, items)
        return replace(
            self,
            items=self.items | copies,
            saved_items=self.saved_items | copy_trials_for_missing_ids(self.saved_items, items),
            copied_trial_ids={*self.copied_trial_ids, *copies},
        )

    def drop_outdated_judge_scores(self, items: Sequence[Item]) -> ReportMatch:
        """Return this match without judged scores if `items` show a new version of the judge.

        A more lenient version could otherwise hide a regression.
        """
        if not (prior_versions := self._judge_versions):
            return self
        if (current_versions := _get_judge_versions(items)) <= prior_versions:
            return self
        judged_metrics = {ABSTENTION_METRIC, *(name for item in items for name in item.judged)}
        outdated_metrics = select_sources_and_pass_k_metrics(
            judged_metrics, self.comparable_metrics
        )
        change = (
            f"the judge was {', '.join(sorted(prior_versions))} "
            f"and is now {', '.join(sorted(current_versions))}"
        )
        comparable_metrics = self.comparable_metrics - outdated_metrics
        return replace(
            self,
            items={
                id: item.copy_with_only_metrics(comparable_metrics)
                for id, item in self.items.items()
            },
            comparable_metrics=comparable_metrics,
            scoring=replace(
                self.scoring, changed=sorted({*self.scoring.changed, *outdated_metrics})
            ),
            judge_changes=dict.fromkeys(outdated_metrics, change),
        )

    def impute_prior_abstentions_with_mean(self, items: Sequence[Item]) -> ReportMatch:
        """Return this match with the prior mean as the score wherever only the prior run abstained.

        Otherwise, an answer that the subject now fabricates would be unpaired and ignored.
        """
        if not (means := self._abstained_metric_means):
            return self
        prior_items, imputed_metrics_by_id = {**self.items}, {}
        for item in items:
            if not (prior_item := prior_items.get(item.id)):
                continue
            if names := (means.keys() & prior_item.not_applicable) - {*item.not_applicable}:
                imputed_metrics_by_id[item.id] = names
                prior_items[item.id] = replace(
                    prior_item,
                    scores=prior_item.scores | {name: means[name] for name in names},
                    not_applicable=[
                        name for name in prior_item.not_applicable if name not in names
                    ],
                )
        return replace(self, items=prior_items, imputed_metrics_by_id=imputed_metrics_by_id)

    def _can_pair_edited_items(self, estimator: Estimator) -> bool:
        return not (estimator.measures_scorer or estimator.formula.of in self.unrescorable_metrics)

    def _copy_with_case_means(self, items: Sequence[Item], metric: str) -> list[Item]:
        """Return `items`, each with the mean of `metric` over the saved trials of its case."""
        trials_by_id = group_items_by_first_trial_id(
            item for item in items if item.id not in self.copied_trial_ids
        )
        return [
            copy_with_case_mean(item, trials_by_id.get(get_first_trial_id(item), ()), metric)
            for item in items
        ]

    @cached_property
    def _edited_first_trial_ids(self) -> set[str]:
        return {*map(get_first_trial_id, self.edited_items.values())}

    @cached_property
    def _judge_versions(self) -> set[str]:
        return _get_judge_versions(self.items.values())

    @cached_property
    def _abstained_metric_means(self) -> dict[str, float]:
        allows_abstention = get_report_policy_or_default(self.report.kind).allows_abstention
        items = self.items.values() if allows_abstention else ()
        names = {name for item in items for name in item.not_applicable}
        scores = {name: [i.scores[name] for i in items if name in i.scores] for name in names}
        return {name: fmean(values) for name, values in scores.items() if values}


def _get_judge_versions(items: Iterable[Item]) -> set[str]:
    joined_versions = {item.judge_version for item in items}
    return {version for joined in joined_versions if joined for version in joined.split(", ")}


def find_differing_keys(left: Mapping[str, str], right: Mapping[str, str]) -> list[str]:
    """Return the sorted keys whose values differ between `left` and `right`."""
    return sorted(name for name in {*left, *right} if left.get(name) != right.get(name))


def match_prior_report(
    prior_report: Report,
    header: ReportHeader,
    items: Sequence[Item],
    metrics: Mapping[str, Metric],
    compatible_metrics: Collection[str] | None = None,
    skipped_count: int = 0,
) -> ReportMatch:
    """Pair the items and metrics of `prior_report` with those of a run.

    Args:
        prior_report: The baseline or resumed report.
        header: The run's header.
        items: The run's items.
        metrics: The definitions of the run's metrics.
        compatible_metrics: The metrics that are unchanged despite unequal hashes. None if the
            run's scorers are not available, as when two saved reports are compared.
        skipped_count: The number of planned items that an early stop left out of `items`.
    """
    cases = _diff_cases(prior_report, header, items, skipped_count)
    saved_items = {item.id: item for item in prior_report.items if item.id not in cases.unpaired}

    prior_metrics = group_items_by_metric(prior_report.items).keys()
    current_metrics = group_items_by_metric(items).keys()
    changed_metrics = _find_metrics_with_changed_scorers(
        prior_report, header, metrics, compatible_metrics
    )
    changed_metrics |= header.get_possibly_changed_python_metrics(prior_report)
    comparable_metrics = (prior_metrics & metrics.keys()) - changed_metrics
    if prior_metrics <= comparable_metrics:
        comparable_items = {**saved_items}
    else:
        comparable_items = {
            id: item.copy_with_only_metrics(comparable_metrics) for id, item in saved_items.items()
        }
    return ReportMatch(
        report=prior_report,
        saved_items=saved_items,
        items=comparable_items,
        unpaired_items=[*cases.unpaired.values()],
        new_or_changed_ids=cases.new_or_changed_ids,
        comparable_metrics=comparable_metrics,
        cases=cases.counts,
        scoring=ScoringChanges(
            new=sorted(current_metrics - prior_metrics) if prior_metrics else [],
            changed=sorted((prior_metrics & current_metrics) - comparable_metrics),
            gone=sorted(prior_metrics - metrics.keys()),
        ),
        has_other_repeats=REPEATS_PART in find_differing_keys(prior_report.test, header.test),
    )


@dataclass(frozen=True)
class _CaseDiff:
    unpaired: dict[str, Item]  # the prior items whose cases were changed or removed, by id
    new_or_changed_ids: set[str]  # of the run's items
    counts: CaseChanges


def _diff_cases(
    prior_report: Report, header: ReportHeader, items: Sequence[Item], skipped_count: int
) -> _CaseDiff:
    """Return how the cases of `items` differ from those of `prior_report`."""
    case_ids = {*map(get_case_id, items)}
    prior_case_ids = {*map(get_case_id, prior_report.items)}
    differing_parts = set(find_differing_keys(prior_report.test, header.test))
    if differing_parts.isdisjoint(get_report_policy_or_default(header.kind).case_parts):
        counts = CaseChanges(paired=len(case_ids & prior_case_ids), new=0, changed=0, gone=0)
        return _CaseDiff({}, set(), counts)

    prior_by_id = {item.id: item for item in prior_report.items}
    changed_case_ids = {
        get_case_id(item)
        for item in items
        if item.id in prior_by_id and not _is_same_case(prior_by_id[item.id], item)
    }
    # An item that is missing from an incomplete report may have been in its test, so is not new.
    has_all_items = (
        not prior_report.sample
        and prior_report.counts
        and prior_report.counts.planned <= len(prior_by_id)
    )
    prior_trials_by_id = group_items_by_first_trial_id(prior_report.items)
    new_or_changed_items = [
        item
        for item in items
        if get_case_id(item) in changed_case_ids
        or (has_all_items and get_first_trial_id(item) not in prior_trials_by_id)
    ]
    new_or_changed_ids = {item.id for item in new_or_changed_items}

    # Items that an early stop skipped are absent too. Estimate how many of them had a pair.
    first_trial_ids = {*map(get_first_trial_id, items)}
    absent_trials = [
        trials for id, trials in prior_trials_by_id.items() if id not in first_trial_ids
    ]
    paired_ids = first_trial_ids - {*map(get_first_trial_id, new_or_changed_items)}
    skipped_pair_count = round(skipped_count * len(paired_ids) / max(len(items), 1))
    removed_items = [item for trials in absent_trials[skipped_pair_count:] for item in trials]
    changed_items = [item for item in prior_report.items if get_case_id(item) in changed_case_ids]

    counts = CaseChanges(
        paired=len((case_ids & prior_case_ids) - changed_case_ids),
        new=len({*map(get_case_id, new_or_changed_items)} - prior_case_ids),
        changed=len(changed_case_ids),
        gone=len({*map(get_case_id, removed_items)} - case_ids),
    )
    unpaired = {item.id: item for item in (*removed_items, *changed_items)}
    return _CaseDiff(unpaired, new_or_changed_ids, counts)


def _find_metrics_with_changed_scorers(
    prior_report: Report,
    header: ReportHeader,
    metrics: Collection[str],
    compatible_metrics: Collection[str] | None,
) -> set[str]:
    """Return the metrics whose scorers differ from those of `prior_report`."""
    signatures = header.metric_signatures
    if prior_report.metric_signatures and signatures:
        changed_metrics = find_differing_keys(prior_report.metric_signatures, signatures)
        return set(changed_metrics).difference(compatible_metrics or ())
    # Some kinds of evaluation have no per-metric hashes, and neither did release 0.1.0.
    if compatible_metrics is not None:
        return signatures.keys() - compatible_metrics
    differing_parts = find_differing_keys(prior_report.test, header.test)
    return set() if SCORING_PARTS.isdisjoint(differing_parts) else set(metrics)


def find_incompatible_test_parts(match: ReportMatch, header: ReportHeader) -> list[str]:
    """Return the differing test parts that prevent any pairing with the test in `header`."""
    prior_report = match.report
    if prior_report.signature == header.signature:
        return []
    parts = find_differing_keys(prior_report.test, header.test)
    case_parts = get_report_policy_or_default(header.kind).case_parts
    tolerated_parts = {*case_parts} if match.cases.paired or not prior_report.items else set()
    if header.metric_signatures or prior_report.metric_signatures:
        tolerated_parts = tolerated_parts | SCORING_PARTS
    return [part for part in parts if part not in tolerated_parts] if parts else ["signature"]


def match_and_validate_baseline(
    baseline: Report,
    header: ReportHeader,
    items: Sequence[Item],
    metrics: Mapping[str, Metric],
    compatible_metrics: Collection[str] | None = None,
    skipped_count: int = 0,
    rescorable_metrics: Collection[str] = (),
) -> ReportMatch:
    """Return `match_prior_report` for `baseline`, after checking that it is comparable.

    `rescorable_metrics` are those that the caller will compute from the baseline's outputs.

    Raises:
        InvalidRequest: If `baseline` is of another kind or test, or shares no case or no metric.
    """
    if baseline.kind != header.kind:
        kinds = f"'{baseline.kind}', not '{header.kind}'"
        raise InvalidRequest("baseline", f"The report is of kind {kinds}.")
    baseline = get_report_policy_or_default(baseline.kind).align_baseline(baseline, items)
    match = match_prior_report(baseline, header, items, metrics, compatible_metrics, skipped_count)
    if rescorable_metrics:
        match = match.pair_edited_cases(header, items, rescorable_metrics)
    parts = [part for part in find_incompatible_test_parts(match, header) if part != REPEATS_PART]
    estimators = (create_estimator(name, metrics) for name in metrics)
    if not (parts or rescorable_metrics or any(map(match.can_compare, estimators))):
        parts = sorted(SCORING_PARTS.intersection(find_differing_keys(baseline.test, header.test)))
    if parts:
        remedy = "Run the same test, or save a new baseline."
        if compatible_metrics is None:
            remedy += get_legacy_baseline_error_hint(baseline, header)
        cause = f"The report is of another test; it differs in: {', '.join(parts)}."
        raise InvalidRequest("baseline", f"{cause} {remedy}")
    return match


def _is_same_case(prior_item: Item, item: Item) -> bool:
    if prior_item.fingerprint and item.fingerprint:
        return prior_item.fingerprint == item.fingerprint
    return has_same_case_fields(prior_item, item)
