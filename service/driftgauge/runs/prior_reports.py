"""Adapt a run's baseline report and resumed report to its current test."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from driftgauge.core.item import Item, build_pending_reasons
from driftgauge.core.report import Report, ReportHeader
from driftgauge.core.score import select_sources_and_pass_k_metrics
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.evaluations.base import Evaluation, Task
from driftgauge.evaluations.capabilities import MultiSubjectEvaluation, RescorableEvaluation
from driftgauge.gates.matching import (
    ReportMatch,
    find_differing_keys,
    find_incompatible_test_parts,
    match_and_validate_baseline,
    match_prior_report,
)
from driftgauge.gates.trials import get_case_id, get_first_trial_id
from driftgauge.hashing import compute_hash
from driftgauge.migrations.evaluations import find_compatible_metrics, reparse_saved_outputs
from driftgauge.migrations.reports import backfill_item_model_versions
from driftgauge.runs.report import OMITTED_PARAMS_PART

RESCORE_BATCH_SIZE = 64  # outputs are scored concurrently, so that an embedder gets batches

type AnyEvaluation = Evaluation[Any, Item]


def get_resumable_items(
    evaluation: AnyEvaluation,
    header: ReportHeader,
    planned_items: Sequence[Item],
    resumed_report: Report,
    retry_unscored: bool,
) -> list[Item]:
    """Return the items of `resumed_report` for unchanged cases, with scores of unchanged scorers.

    With `retry_unscored`, scores that the caller supplies are dropped too.

    Raises:
        InvalidRequest: If the report's test or subject is incompatible with `header`.
    """
    compatible_metrics = find_compatible_metrics(evaluation, resumed_report)
    match = match_prior_report(
        resumed_report, header, planned_items, evaluation.reported_metrics, compatible_metrics
    )
    conflicting_parts = find_incompatible_test_parts(match, header)
    if not conflicting_parts and resumed_report.subject.signature != header.subject.signature:
        ignored_parts = {
            OMITTED_PARAMS_PART,
            *_find_parts_unchanged_on_prior_cases(evaluation, resumed_report),
        }
        changed_parts = find_differing_keys(header.subject.parts, resumed_report.subject.parts)
        changed_parts = changed_parts or ["signature"]
        conflicting_parts = [part for part in changed_parts if part not in ignored_parts]
    if conflicting_parts:
        raise InvalidRequest(
            "resume",
            f"The report is of another request; it differs in: {', '.join(conflicting_parts)}. "
            "Send the same request as before, or run without `resume`.",
        )
    valid_metrics = match.comparable_metrics
    if retry_unscored:  # the caller may have recomputed the scores that it supplies
        valid_metrics = valid_metrics - {*evaluation.supplied_metrics}
    items = {id: item.copy_with_only_metrics(valid_metrics) for id, item in match.items.items()}
    supplied_ids = {item.id for item in planned_items if item.display_output is not None}
    backfill_item_model_versions(
        (item for id, item in items.items() if id not in supplied_ids), resumed_report.subject
    )
    if resumed_report.test.get("judge") != header.test.get("judge"):
        for item in items.values():
            item.judge_version = None
    reparse_saved_outputs(evaluation, items, resumed_report.signature == header.signature)
    return [*items.values()]


def match_baseline_to_plan(
    evaluation: AnyEvaluation, header: ReportHeader, planned_items: Sequence[Item], baseline: Report
) -> ReportMatch:
    """Match `baseline` with `planned_items`, or raise InvalidRequest if it is incompatible.

    The result's `scoring.rescored` lists the metrics that `rescore_baseline` must still compute.
    """
    compatible_metrics = find_compatible_metrics(evaluation, baseline)
    metrics = evaluation.reported_metrics
    baseline_contexts_hash = baseline.subject.parts.get("contexts")
    has_same_contexts = baseline_contexts_hash == header.subject.parts.get("contexts")
    items_with_response = [item for item in baseline.items if item.reusable_response]
    extended_parts = _find_parts_unchanged_on_prior_cases(evaluation, baseline)
    has_contexts = (
        has_same_contexts
        or "contexts" in extended_parts
        or all(item.contexts is not None for item in items_with_response)
    )
    rescorable_metrics = (
        evaluation.get_rescorable_metrics(has_contexts=has_contexts)
        if items_with_response and isinstance(evaluation, RescorableEvaluation)
        else set()
    )
    match = match_and_validate_baseline(
        baseline,
        header,
        planned_items,
        metrics,
        compatible_metrics,
        rescorable_metrics=rescorable_metrics,
    )
    match.extended_parts = extended_parts
    match.scoring = replace(
        match.scoring, rescored=sorted(rescorable_metrics - match.comparable_metrics)
    )
    match.comparable_metrics |= rescorable_metrics
    reparse_saved_outputs(evaluation, match.items, baseline.signature == header.signature)
    return match


def needs_rescoring(evaluation: AnyEvaluation, match: ReportMatch) -> bool:
    """Return whether `rescore_baseline` has any metric to compute.

    That includes a metric derived from a supplied one, whose scores a client may have replaced.
    """
    supplied = {*evaluation.supplied_metrics}
    return bool(
        match.scoring.rescored
        or match.edited_items
        or select_sources_and_pass_k_metrics(supplied, match.comparable_metrics) - supplied
    )


async def rescore_baseline(evaluation: AnyEvaluation, match: ReportMatch) -> None:
    """Score the outputs in `match` whose scorers or references changed, without calling a judge.

    A second evaluation of the same request does the scoring, as if it resumed the baseline.
    """
    rescoring_evaluation = await asyncio.to_thread(
        type(evaluation), evaluation.request, evaluation.session
    )
    if isinstance(rescoring_evaluation, MultiSubjectEvaluation):
        rescoring_evaluation.configure_run(stop_early=False, is_gated=True)
    rescoring_evaluation.prepared = evaluation.prepared
    tasks_by_id = await asyncio.to_thread(_plan_rescoring_tasks, rescoring_evaluation, match)

    async def measure_task(task: Task[Item]) -> None:
        try:
            await rescoring_evaluation.measure_task(task)
        except Unmeasured as failure:
            task.items[0].mark_unscored(failure)

    for is_first_wave in True, False:
        wave = [task for task in tasks_by_id.values() if (task.dependency is None) == is_first_wave]
        for start in range(0, len(wave), RESCORE_BATCH_SIZE):
            await asyncio.gather(*map(measure_task, wave[start : start + RESCORE_BATCH_SIZE]))
    for id, task in tasks_by_id.items():
        [item] = task.items
        item.id = id
        item.unscored |= match.items[id].unscored
        item.failed_by |= match.items[id].failed_by
        match.items[id] = item
    rescoring_evaluation.derive_scores([*match.items.values()])


def _plan_rescoring_tasks(evaluation: AnyEvaluation, match: ReportMatch) -> dict[str, Task[Item]]:
    """Return a task for each output in `match`, by item id, with only outdated metrics pending.

    A trial beyond the run's `repeats` has no planned task, so it uses its first trial's id.
    """
    planned_tasks = {task.items[0].id: task for task in evaluation.plan_tasks()}
    planned_metrics = {id: task.items[0].pending_metrics for id, task in planned_tasks.items()}
    tasks_by_id = {}
    for id, baseline_item in match.items.items():
        planned_id = id if id in planned_tasks else get_first_trial_id(baseline_item)
        if not (planned_id in planned_tasks and baseline_item.reusable_response):
            continue
        task = planned_tasks[planned_id]
        if planned_id != id:
            task = Task([replace(task.items[0])])
        [item] = task.items
        metrics = match.rescorable_metrics if id in match.edited_items else match.scoring.rescored
        pending_metrics = (name for name in planned_metrics[planned_id] if name in metrics)
        scored_item = baseline_item.copy_with_only_metrics(
            {*baseline_item.scores, *baseline_item.not_applicable}
        )
        item.copy_from(
            replace(
                scored_item,
                id=planned_id,
                unscored=build_pending_reasons(pending_metrics),
                label=item.label,
                reference=item.reference,
            )
        )
        tasks_by_id[id] = task
    return tasks_by_id


def _find_parts_unchanged_on_prior_cases(
    evaluation: AnyEvaluation, prior_report: Report
) -> set[str]:
    """Return the subject's per-case parts that are unchanged on the cases of `prior_report`."""
    case_ids = {*map(get_case_id, prior_report.items)}
    return {
        name
        for name, part in evaluation.describe_subject().items()
        if isinstance(part, dict)
        and name != "params"
        and compute_hash({id: part[id] for id in case_ids & part.keys()})
        == prior_report.subject.parts.get(name)
    }
