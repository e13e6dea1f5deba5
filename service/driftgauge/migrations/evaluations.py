"""Migrations that depend on the kind of evaluation. A new kind needs none."""

from collections.abc import Mapping
from functools import singledispatch
from typing import Any

from driftgauge.core.report import Report
from driftgauge.evaluations.base import Evaluation
from driftgauge.evaluations.cases.evaluation import Cases
from driftgauge.evaluations.robustness.evaluation import Robustness
from driftgauge.evaluations.trivia.evaluation import Trivia
from driftgauge.hashing import compute_hash
from driftgauge.migrations.scorers import find_compatible_scorer_metrics


@singledispatch
def find_compatible_metrics(evaluation: Evaluation[Any, Any], prior_report: Report) -> set[str]:
    """Return the metrics of `prior_report` that are unchanged despite unequal hashes."""
    return set()


@find_compatible_metrics.register(Cases)
def _find_compatible_cases_metrics(evaluation: Cases, prior_report: Report) -> set[str]:
    cases_by_id = evaluation.cases_by_id
    cases = (cases_by_id[item.id] for item in prior_report.items if item.id in cases_by_id)
    case_scorers = (options for case in cases for options in case.scorers or ())
    return find_compatible_scorer_metrics(evaluation.scorers.signature, prior_report, case_scorers)


@find_compatible_metrics.register(Robustness)
def _find_compatible_robustness_metrics(evaluation: Robustness, prior_report: Report) -> set[str]:
    """Class metrics are never compatible, because the label parser has changed."""
    measures = evaluation.measures
    case_ids = {item.get_facet("case") for item in prior_report.items}
    cases = (source.case for source in evaluation.inputs if source.id in case_ids)
    case_scorers = (options for case in cases for options in case.scorers or ())
    scorer_metrics = find_compatible_scorer_metrics(
        evaluation.scorers.signature, prior_report, case_scorers
    )
    similarity_measures = [
        measure
        for measure in measures.similarity_measures
        if measure not in measures.embedding_measures
        or prior_report.test.get("embedder") == compute_hash(evaluation.embedder_identity)
    ]
    scorer_measures = [measures.scorer_measures[name] for name in scorer_metrics]
    return measures.get_item_metric_names([*similarity_measures, *scorer_measures])


@singledispatch
def reparse_saved_outputs(
    evaluation: Evaluation[Any, Any], items_by_id: Mapping[str, Any], is_same_test: bool
) -> None:
    """Score saved outputs in place with the current parser, so that only the subject differs.

    Args:
        evaluation: The current evaluation.
        items_by_id: The items of the baseline or resumed report.
        is_same_test: Whether that report has the signature of `evaluation`.
    """


@reparse_saved_outputs.register(Trivia)
def _reparse_trivia_outputs(
    evaluation: Trivia, items_by_id: Mapping[str, Any], is_same_test: bool
) -> None:
    scored_by_id = {
        id: item
        for id, item in items_by_id.items()
        if "accuracy" in item.scores and item.expected in item.options
    }
    is_batched = evaluation.request.batch_size > 1
    # A standalone item's output is its own answer. Any other may hold its batch's whole reply.
    standalone_items = [item for item in scored_by_id.values() if item.choice or not is_batched]
    # The batches can be reconstructed only if the test is unchanged.
    if is_same_test and len(standalone_items) < len(scored_by_id):
        for task in evaluation.plan_tasks():
            batch = {
                number: scored_by_id[item.id]
                for number, item in enumerate(task.items, 1)
                if item.id in scored_by_id
            }
            unanswered_items = [item for item in batch.values() if not item.choice]
            if len({item.output for item in batch.values()}) > 1:
                standalone_items += unanswered_items
            elif unanswered_items and (reply := unanswered_items[0].output):
                evaluation.score_reply(batch, len(task.items), reply)
    for item in standalone_items:
        if item.output is not None:
            item.score_answers([item.output])
