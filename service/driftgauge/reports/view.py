"""The format-independent view of a set of named reports, which every renderer reads."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from driftgauge.core.report import GuardVerdict, Moved, Report, RuleVerdict
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.experiment.presenter import RankingPresenter
from driftgauge.evaluations.experiment.ranking import Ranking
from driftgauge.evaluations.registry import create_presenter
from driftgauge.gates.failing_items import add_failing_item_ids
from driftgauge.presentation.blocks import CaseLink, ConfusionTable, Table, format_compact_number
from driftgauge.presentation.charts import Chart
from driftgauge.presentation.passages import Passage
from driftgauge.presentation.presenter import AnyPresenter
from driftgauge.reports import tables
from driftgauge.reports.explorer import ExplorerData, build_explorer_data
from driftgauge.reports.rankings import build_rankings
from driftgauge.serialization.records import to_json_value
from driftgauge.text.formatting import format_truncated_list

# The client's verdict logic is reused, so that documents always agree with the exit code.
from driftgauge_client import verdicts
from driftgauge_client.formatting import describe_baseline_changes, format_count

VERDICT_DESCRIPTIONS = {
    "fail": "At least one rule or guard failed.",
    "inconclusive": "This run cannot tell whether all is well.",
    "pass": "No rule or guard failed.",
    "measured": "No rule was set, so nothing passed or failed.",
}
VERDICT_LABELS = [*VERDICT_DESCRIPTIONS]  # the most severe first
_SORT_ORDER_BY_LABEL = {"fail": 0, "inconclusive": 1, "pass": 2, "measured": 2}


@dataclass
class ReportSection:
    """The content for one evaluation. `error` says why its report is missing or unreliable."""

    name: str
    label: str  # the verdict, or `measured` without a gate
    error: str | None = None
    presenter: AnyPresenter | None = None
    is_ranking: bool = False  # compares other sections, and has no items of its own
    anchor: str = ""
    test_description: str = ""
    findings: Sequence[str] = ()
    run_facts: Sequence[str] = ()
    notes: Sequence[str] = ()
    seconds: float = 0
    rules: Sequence[RuleVerdict] = ()
    guards: Sequence[GuardVerdict] = ()  # those that keep the gate from passing
    headlines: Sequence[tuple[str, CaseLink | None]] = ()  # for the document's header
    tables: Sequence[Table] = ()
    example_tables: Sequence[Table] = ()
    confusion_tables: Sequence[ConfusionTable] = ()
    prompts: Sequence[Passage] = ()

    @cached_property
    def charts(self) -> list[Chart]:
        return [*self.presenter.build_charts()] if self.presenter else []

    @cached_property
    def explorer_data(self) -> ExplorerData | None:
        return build_explorer_data(self.presenter) if self.presenter else None


@dataclass
class ReportView:
    """The sections of a document, in display order."""

    sections: Sequence[ReportSection]
    title: str | None  # from the request
    default_title: str

    @property
    def label(self) -> str:
        """The most severe label of all sections."""
        return min((section.label for section in self.sections), key=VERDICT_LABELS.index)

    @property
    def label_description(self) -> str:
        return VERDICT_DESCRIPTIONS[self.label]

    @property
    def verdict_counts_text(self) -> str:
        label_counts = Counter(section.label for section in self.sections if not section.is_ranking)
        breakdown = ", ".join(f"{n} {label}" for label, n in label_counts.items())
        return f"{format_count(label_counts.total(), 'evaluation')}: {breakdown}"


def build_report_view(
    reports: Mapping[str, Report],
    errors: Mapping[str, str],
    title: str | None = None,
    metric: str | None = None,
) -> ReportView:
    """Build the view: rankings, then failed, inconclusive and other evaluations.

    Args:
        reports: The reports, by name.
        errors: Error messages of the evaluations that produced no report, by name.
        title: The document's heading. By default it lists the evaluations.
        metric: The metric by which reports of the same test are ranked.

    Raises:
        InvalidRequest: There is nothing to render, a report is unfinished or malformed, or no
            reports can be ranked by `metric`.
    """
    rankings = build_rankings(reports, metric)
    sections = [
        ReportSection(name, "inconclusive", message, headlines=[(message, None)])
        for name, message in errors.items()
    ]
    for name, report in reports.items():
        presenter = _create_presenter_with_item_ids(report)
        sections.append(_build_section(name, presenter, *_get_verdict_label_and_error(report)))
    if not sections:
        raise InvalidRequest("reports", "Give at least one report.")
    default_title = (
        f"Evaluation of {format_truncated_list([section.name for section in sections], 4)}"
    )
    sections.sort(key=lambda section: _SORT_ORDER_BY_LABEL[section.label])
    presenters = {section.name: section.presenter for section in sections if section.presenter}
    sections[:0] = (_build_ranking_section(ranking, presenters) for ranking in rankings)
    for number, section in enumerate(sections, 1):
        section.anchor = f"part-{number}"
    return ReportView(sections, title, default_title)


def _create_presenter_with_item_ids(report: Report) -> AnyPresenter:
    """Return the presenter of `report`, adding `item_ids` to rules that were saved without."""
    presenter = create_presenter(report)
    if not report.gate:
        return presenter
    metrics = {**presenter.fallback_metrics, **report.metric_definitions}
    gate = add_failing_item_ids(report.gate, presenter.report, metrics, presenter.get_source_metric)
    return presenter if gate == report.gate else create_presenter(replace(report, gate=gate))


def _build_ranking_section(
    ranking: Ranking, presenters: Mapping[str, AnyPresenter]
) -> ReportSection:
    best_report = presenters[ranking.candidates[0].name].report
    ungated_report = replace(
        best_report, gate=None, comparison=None, counts=None, notes=(), breakdowns={}
    )
    presenter = RankingPresenter(ungated_report, ranking, presenters)
    candidate_names = [candidate.name for candidate in ranking.candidates]
    name = f"Which is best: {format_truncated_list(candidate_names, 3)}"
    return replace(
        _build_section(name, presenter, "measured"),
        is_ranking=True,
        run_facts=(),
        example_tables=(),
    )


def _get_verdict_label_and_error(report: Report) -> tuple[str, str | None]:
    """Return the label of `report`, and the reason why it is unreliable, if any."""
    # The client's functions take JSON. One scored item is enough for them, and cheap to convert.
    sample_items = next(([item] for item in report.items if item.scores), [])
    report_json = to_json_value(
        replace(report, items=sample_items, comparison=None, breakdowns={}, extra={})
    )
    verdict = verdicts.verdict(report_json)
    label = "measured" if verdict == "pass" and not report.gate else verdict
    return label, verdicts.get_unmeasured_reason(report_json)


def _build_section(
    name: str, presenter: AnyPresenter, label: str, error: str | None = None
) -> ReportSection:
    report, rules = presenter.report, presenter.item_status.rules
    findings = [*filter(None, presenter.describe_findings())]
    headlines = [
        (reason, link)
        for verdict, reason, link in tables.iter_gate_findings(presenter)
        if verdict != "pass"
    ]
    if error:
        headlines.append((error, None))
    if not headlines or presenter.always_shows_first_finding:
        headlines[:0] = [(sentence, None) for sentence in findings[:1]]
    return ReportSection(
        name,
        label,
        error,
        presenter,
        test_description=presenter.describe_test(),
        findings=[
            *findings,
            *_describe_baseline_changes(presenter),
            *_describe_unscored_items(presenter),
        ],
        run_facts=_list_run_facts(report),
        notes=presenter.get_notes(),
        seconds=(report.usage and report.usage.seconds) or 0,
        rules=rules,
        guards=presenter.item_status.blocking_guards,
        headlines=headlines,
        tables=[*tables.build_overview_tables(presenter)],
        example_tables=[*tables.build_problem_item_tables(presenter)],
        confusion_tables=[*presenter.build_confusion_tables()],
        prompts=presenter.build_prompt_passages(),
    )


def _describe_baseline_changes(presenter: AnyPresenter) -> Iterator[str]:
    if not (comparison := presenter.report.comparison):
        return
    status = presenter.item_status
    changes = []
    for name, difference in comparison.metrics.items():
        is_usage = presenter.get_source_metric(name) in status.usage_metrics
        if difference.change != "none" and (name in status.gated_metrics or not is_usage):
            before = format_compact_number(difference.baseline)
            after = format_compact_number(difference.candidate)
            changes.append(f"“{name}” got {difference.change} ({before} → {after})")
    regressed_count = format_count(comparison.worse.total, presenter.item_noun)
    average = "average" if status.blocking_guards else "score"
    summary = format_truncated_list(changes, 4) or f"no {average} changed by more than noise"
    yield (
        f"Against the baseline, {summary}. "
        f"{regressed_count} got worse, and {comparison.better.total:,} better."
    )
    header = replace(comparison, worse=Moved(0, ()), better=Moved(0, ()))
    reused_count = sum(bool(item.reused) for item in presenter.items)
    if suite_changes := " ".join(describe_baseline_changes(to_json_value(header), reused_count)):
        yield suite_changes
    if len(comparison.worse.items) < comparison.worse.total:
        yield f"This report names only {len(comparison.worse.items):,} of those that got worse."


def _describe_unscored_items(presenter: AnyPresenter) -> Iterator[str]:
    if (counts := presenter.report.counts) and counts.unscored:
        causes = ", ".join(
            f"{reason.replace('_', ' ')}: {n:,}" for reason, n in counts.unscored.items()
        )
        yield f"{sum(counts.unscored.values()):,} could not be scored in full ({causes})."


def _list_run_facts(report: Report) -> list[str]:
    subject, counts, usage = report.subject, report.counts, report.usage
    facts = [
        subject.version and f"model version {subject.version}",
        counts and f"{counts.scored:,} of {format_count(counts.planned, 'item')} scored",
        report.status != "complete" and str(report.status).replace("_", " "),
        usage and usage.calls and format_count(usage.calls, "call"),
        usage and usage.cost_usd and f"${usage.cost_usd:.4g}",
        usage and usage.seconds is not None and f"{usage.seconds:,.1f} s",
        f"test signature {report.signature}",
    ]
    return [str(fact) for fact in facts if fact]
