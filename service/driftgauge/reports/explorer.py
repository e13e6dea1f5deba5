"""The data of the HTML page's case explorer, built from a report's items.

page/types.d.ts declares the same types for the page's scripts.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from driftgauge.core.item import Item
from driftgauge.hashing import compute_hash, create_rng
from driftgauge.presentation.blocks import format_compact_number, get_natural_sort_key
from driftgauge.presentation.passages import Passage, diff_with_baseline, truncate_text
from driftgauge.presentation.presenter import AnyPresenter, RatingScale
from driftgauge.serialization.schema import Json

PREVIEW_LENGTH = 140

type _CandidateItem = tuple[str, AnyPresenter, Item]  # a candidate's name, presenter and item


@dataclass(frozen=True, slots=True)
class ExplorerScore:
    """One score of an answer, or evidence that belongs to no single metric."""

    metric: str
    value: float | None
    text: str  # the value, its change from the baseline, or the reason why it is missing
    flags: Sequence[str]  # any of failing, worse, better and unscored
    evidence: object


@dataclass(frozen=True, slots=True)
class ExplorerAnswer:
    """One candidate's output for a case, with its scores."""

    name: str  # the candidate's name, or "" if there is only one
    outputs: Sequence[Passage]
    scores: Sequence[ExplorerScore]
    error: str | None


@dataclass(frozen=True, slots=True)
class ExplorerRow:
    """One case, with the answer of each candidate."""

    id: str
    facets: Mapping[str, str]
    inputs: Sequence[Passage]
    references: Sequence[Passage]  # also the contexts, if all candidates had the same
    answers: Sequence[ExplorerAnswer]
    preview: tuple[str, str]  # the truncated input and output
    severity: float  # the sort key; higher is worse
    case_fields: Json  # the fields that a ratings download needs and no passage holds


@dataclass(frozen=True, slots=True)
class RowFilter:
    """The indexes of the rows behind a finding, such as a failed rule."""

    label: str
    rows: Sequence[int]
    metric: str = ""


@dataclass(frozen=True, slots=True)
class RatingForm:
    """The form in which a reader rates a random sample of the outputs."""

    key: str  # the localStorage key, which is specific to these outputs
    order: Sequence[int]  # the shuffled indexes of the rows that have an output
    scales: Sequence[RatingScale]


@dataclass(frozen=True, slots=True)
class ExplorerMetric:
    """How the page describes and sorts a metric."""

    description: str
    regression_sign: int  # +1 if higher is worse, or else -1
    is_usage: bool  # it measures time, tokens or cost


@dataclass(frozen=True, slots=True)
class ExplorerData:
    """The JSON that is embedded in the page for one report."""

    item_noun: str
    rows: Sequence[ExplorerRow]
    metrics: Mapping[str, ExplorerMetric]
    primary_metric: str | None
    facets: Mapping[str, Sequence[str]]  # the values of each facet that can filter the rows
    row_filters: Mapping[str, RowFilter]
    rating_form: RatingForm | None


def build_explorer_data(presenter: AnyPresenter) -> ExplorerData:
    """Return the explorer's data for a report. Candidates' answers to a case share a row."""
    items_by_row_id: dict[str, list[_CandidateItem]] = {}
    metrics = {}
    for name, candidate in presenter.get_candidate_presenters().items():
        for item in candidate.report.items:
            row_id = candidate.get_row_id(item)
            items_by_row_id.setdefault(row_id, []).append((name, candidate, item))
        status = candidate.item_status
        for metric in status.scores_by_metric:
            metrics[metric] = ExplorerMetric(
                description=candidate.describe_metric(metric),
                regression_sign=status.get_regression_sign(metric),
                is_usage=metric in status.usage_metrics,
            )
    rows = [_build_row(row_id, items) for row_id, items in items_by_row_id.items()]
    index_by_row_id = {row.id: index for index, row in enumerate(rows)}
    row_filters = {}
    for key, selection in presenter.selections.items():
        row_indexes = [index_by_row_id[id] for id in selection.ids if id in index_by_row_id]
        row_filters[key] = RowFilter(selection.label, row_indexes, selection.metric)
    return ExplorerData(
        item_noun=presenter.item_noun,
        rows=rows,
        metrics=metrics,
        primary_metric=presenter.primary_metric,
        facets=_collect_varying_facet_values(rows),
        row_filters=row_filters,
        rating_form=_build_rating_form(presenter),
    )


def _build_row(row_id: str, candidate_items: Sequence[_CandidateItem]) -> ExplorerRow:
    """Return the row of one case. The first candidate supplies its input and its severity."""
    _, presenter, item = candidate_items[0]
    has_shared_contexts = all(other.contexts == item.contexts for _, _, other in candidate_items)
    answers = [
        _build_answer(*candidate_item, include_contexts=not has_shared_contexts)
        for candidate_item in candidate_items
    ]
    references = presenter.build_reference_passages(item)
    if has_shared_contexts:
        references += presenter.build_context_passages(item)
    input_text, output_text = presenter.get_input_output_preview(item)
    input_preview = truncate_text(input_text, PREVIEW_LENGTH)
    output_preview = truncate_text(output_text, PREVIEW_LENGTH)
    return ExplorerRow(
        id=row_id,
        facets=presenter.get_facets(item),
        inputs=presenter.build_input_passages(item),
        references=references,
        answers=answers,
        preview=(input_preview, output_preview),
        severity=_compute_severity(presenter, item),
        case_fields=presenter.get_rating_download_fields(item) if len(candidate_items) == 1 else {},
    )


def _compute_severity(presenter: AnyPresenter, item: Item) -> float:
    """Return the number of adverse flags on `item`, plus its mean shortfall to break ties."""
    status = presenter.item_status
    metrics = (*item.scores, *item.unscored)
    flag_count = sum(
        flag != "better" for name in metrics for flag in status.iter_score_status_flags(item, name)
    )
    shortfalls = [
        status.compute_normalized_shortfall(name, score) for name, score in item.scores.items()
    ]
    return round(flag_count + fmean(shortfalls or [0]), 4)


def _build_answer(
    candidate_name: str, presenter: AnyPresenter, item: Item, include_contexts: bool
) -> ExplorerAnswer:
    passages = presenter.build_output_passages(item)
    baseline_output = presenter.item_status.get_changed_baseline_output(item)
    if baseline_output is not None:
        baseline_passage, current_passage = diff_with_baseline(
            baseline_output, item.display_output or ""
        )
        if passages and passages[-1].text == current_passage.text:
            current_passage = replace(current_passage, field=passages.pop().field)
        passages += [baseline_passage, current_passage]
    if include_contexts:
        passages += presenter.build_context_passages(item)
    return ExplorerAnswer(candidate_name, passages, [*_build_scores(presenter, item)], item.error)


def _build_scores(presenter: AnyPresenter, item: Item) -> Iterator[ExplorerScore]:
    status, evidence = presenter.item_status, dict(presenter.get_evidence(item))
    metrics = (*item.scores, *item.unscored, *item.not_applicable)
    for metric in sorted(metrics, key=status.usage_metrics.__contains__):
        value, text = item.scores.get(metric), format_score_with_baseline(presenter, item, metric)
        flags = [*status.iter_score_status_flags(item, metric)]
        yield ExplorerScore(metric, value, text, flags, evidence.pop(metric, None))
    for scorer, scorer_evidence in evidence.items():
        yield ExplorerScore(scorer, None, "", (), scorer_evidence)
    if item.human is not None:
        yield ExplorerScore("a person's rating", None, "", (), item.human)


def format_score_with_baseline(presenter: AnyPresenter, item: Item, metric: str) -> str:
    """Format the score of `item` on `metric`, after the baseline's score if it changed."""
    if metric in item.scores:
        text = format_compact_number(item.scores[metric])
    elif metric in item.unscored:
        text = f"unscored: {item.unscored[metric].replace('_', ' ')}"
    else:
        text = "not applicable"
    change = presenter.item_status.get_score_change(item, metric)
    return f"{format_compact_number(change.baseline)} → {text}" if change else text


def _collect_varying_facet_values(rows: Sequence[ExplorerRow]) -> Mapping[str, Sequence[str]]:
    """Return the sorted values of each facet that distinguishes some of `rows`."""
    values_by_facet: dict[str, set[str]] = {}
    for row in rows:
        for name, value in row.facets.items():
            values_by_facet.setdefault(name, set()).add(value)
    return {
        name: sorted(values, key=get_natural_sort_key)
        for name, values in values_by_facet.items()
        if len(values) > 1 or any(name not in row.facets for row in rows)
    }


def _build_rating_form(presenter: AnyPresenter) -> RatingForm | None:
    items, scales = presenter.report.items, presenter.build_rating_scales()
    order = [index for index, item in enumerate(items) if item.display_output is not None]
    if not (scales and order):
        return None
    key = compute_hash(
        presenter.report.signature, [(item.id, item.display_output) for item in items]
    )
    create_rng(key).shuffle(order)
    return RatingForm(f"driftgauge-ratings-{key}", order, scales)
