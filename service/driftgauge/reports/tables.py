"""Tables common to all evaluation kinds: gate, baseline comparison, breakdowns and examples."""

from collections.abc import Iterator, Mapping, Sequence

from driftgauge.core.item import Item
from driftgauge.core.report import Comparison, Verdict
from driftgauge.core.score import Estimate
from driftgauge.presentation.blocks import (
    INTERVAL_LABEL,
    P_VALUE_HELP,
    CaseLink,
    Cell,
    EstimateCell,
    Table,
    VerdictBadge,
    build_table_if_nonempty,
    compute_symmetric_scale,
    format_compact_number,
    get_natural_sort_key,
)
from driftgauge.presentation.passages import diff_with_baseline, truncate_text
from driftgauge.presentation.presenter import (
    AnyPresenter,
    format_failing_items_title,
    format_guard_items_title,
)
from driftgauge.reports.explorer import format_score_with_baseline
from driftgauge_client.formatting import format_count, format_guard_reason, format_p_value

type Rows = Iterator[list[Cell]]

CHANGE_LABELS = {"worse": "worse", "better": "better", "none": "none detected"}


def iter_gate_findings(presenter: AnyPresenter) -> Iterator[tuple[Verdict, str, CaseLink | None]]:
    """Yield the verdict, reason and link to the items of each blocking guard, then of each rule."""
    status = presenter.item_status
    for index, guard in enumerate(status.blocking_guards):
        reason = format_guard_reason(guard.guard, guard.reason)
        yield guard.verdict, reason, _build_selection_link(presenter, f"guard-{index}")
    for index, rule in enumerate(status.rules):
        yield rule.verdict, rule.reason, _build_selection_link(presenter, f"rule-{index}")


def _build_selection_link(presenter: AnyPresenter, key: str) -> CaseLink | None:
    """Return a link to the items of the selection `key`, or None if there is none."""
    if not (selection := presenter.selections.get(key)):
        return None
    return CaseLink(key, f"See its {format_count(len(selection.ids), presenter.item_noun)}")


def build_overview_tables(presenter: AnyPresenter) -> Iterator[Table]:
    """Yield the gate, result, baseline comparison and breakdown tables of a report."""
    report = presenter.report
    rows: Rows = (
        [VerdictBadge(verdict), reason, link or ""]
        for verdict, reason, link in iter_gate_findings(presenter)
    )
    yield from build_table_if_nonempty("Gate", ["Verdict", "Why", "Cases"], rows)
    yield from presenter.build_tables()
    if report.comparison:
        yield from _build_baseline_comparison_table(report.comparison)
    for facet, groups in report.breakdowns.items():
        if len(groups) > 1:
            yield from _build_breakdown_table(
                facet, presenter.facet_descriptions.get(facet, ""), groups
            )


def _build_baseline_comparison_table(comparison: Comparison) -> list[Table]:
    rows: list[list[Cell]] = []
    for metric, difference in comparison.metrics.items():
        before = format_compact_number(difference.baseline)
        after = format_compact_number(difference.candidate)
        interval = EstimateCell(difference, compute_symmetric_scale([difference]), signed=True)
        change = CHANGE_LABELS[difference.change]
        if difference.value and difference.p_value is not None:
            change += f", {format_p_value(difference.p_value)}"
        rows.append([metric, f"{before} → {after}", interval, change])
    header = ["Metric", "Baseline → now", f"Difference ({INTERVAL_LABEL})", "Change"]
    description = f"On the cases that both runs scored. {P_VALUE_HELP}"
    return build_table_if_nonempty("Against the baseline", header, rows, description=description)


def _build_breakdown_table(
    facet: str, description: str, groups: Mapping[str, Mapping[str, Estimate]]
) -> list[Table]:
    metrics = dict.fromkeys(metric for estimates in groups.values() for metric in estimates)
    rows: Rows = (
        [metric, group, EstimateCell(estimate, estimate.scale), f"{estimate.n or 0:,}"]
        for metric in metrics
        for group in sorted(groups, key=get_natural_sort_key)
        if (estimate := groups[group].get(metric))
    )
    header = ["Metric", facet.capitalize(), f"Value ({INTERVAL_LABEL})", "Scored"]
    return build_table_if_nonempty(
        f"By {facet}", header, rows, description=description, is_detail=True
    )


def build_problem_item_tables(presenter: AnyPresenter) -> Iterator[Table]:
    """Yield tables of failing, regressed and unscored items, for output without scripts."""
    status, items = presenter.item_status, presenter.report.items
    for guard in status.blocking_guards:
        yield from _build_case_table(
            presenter, format_guard_items_title(guard), presenter.get_failing_items(guard)
        )
    unmet_rules = [rule for rule in status.rules if rule.verdict != "pass"]
    for rule in unmet_rules:
        yield from _build_case_table(
            presenter, format_failing_items_title(rule), presenter.get_failing_items(rule)
        )
    has_guard_table = any(guard.item_ids for guard in status.blocking_guards)
    if not has_guard_table and all(rule.max_regression is None for rule in unmet_rules):
        regressed_items = [
            status.items_by_id[id] for id in status.regressions if id in status.items_by_id
        ]
        yield from _build_case_table(presenter, "Got worse", regressed_items)
    yield from _build_case_table(presenter, "Failing", status.failing_items, is_detail=True)
    yield from _build_case_table(
        presenter, "Unscored", [item for item in items if item.unscored], is_detail=True
    )


def _build_case_table(
    presenter: AnyPresenter, title: str, items: Sequence[Item], is_detail: bool = False
) -> list[Table]:
    header = ["Id", "Scores", "Input", "Reference", "Baseline's output", "Output", "Evidence"]
    rows = (_build_case_row(presenter, item) for item in items)
    return build_table_if_nonempty(title, header, rows, case_count=len(items), is_detail=is_detail)


def _build_case_row(presenter: AnyPresenter, item: Item) -> list[Cell]:
    status = presenter.item_status
    input_text, output_text = presenter.get_input_output_preview(item)
    outputs: list[Cell] = ["", truncate_text(output_text)]
    if (baseline_output := status.get_changed_baseline_output(item)) is not None:
        passages = diff_with_baseline(baseline_output, item.display_output or "")
        outputs = [passage.to_excerpt() for passage in passages]
    gated_sources = set(map(presenter.get_source_metric, status.gated_metrics))
    hidden_metrics = status.usage_metrics - gated_sources
    metrics = [name for name in (*item.scores, *item.unscored) if name not in hidden_metrics]
    scores = [f"{name}: {format_score_with_baseline(presenter, item, name)}" for name in metrics]
    return [
        presenter.get_row_id(item),
        ",\n".join(scores),
        truncate_text(input_text),
        truncate_text(presenter.get_reference_or_label_text(item)),
        *outputs,
        truncate_text(item.error or format_evidence(presenter.get_evidence(item))),
    ]


def format_evidence(evidence: object) -> str:
    """Format `evidence` on one line, omitting a judge's `steps`, which every item repeats."""
    if isinstance(evidence, Mapping):
        return ", ".join(
            format_evidence(value) if key == "reason" else f"{key}: {format_evidence(value)}"
            for key, value in evidence.items()
            if key != "steps"
        )
    if isinstance(evidence, list):
        return "; ".join(map(format_evidence, evidence))
    return str(evidence)
