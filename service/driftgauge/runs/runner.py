"""`Run` executes one evaluation, from its request to its report."""

import asyncio
import copy
import secrets
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from driftgauge import metrics
from driftgauge.core.item import Item
from driftgauge.core.report import Report, ReportHeader, Stopped, Subject, Usage
from driftgauge.core.score import Estimate
from driftgauge.errors import InvalidRequest, Unmeasured, UpstreamFailed, UpstreamTimedOut
from driftgauge.evaluations.base import (
    Evaluation,
    Task,
    build_mixed_version_notes,
    collect_model_versions,
)
from driftgauge.evaluations.capabilities import MultiSubjectEvaluation
from driftgauge.evaluations.subject import track_failed_attempts
from driftgauge.gates.forecast import GateForecast, forecast_smallest_margins
from driftgauge.gates.gate import Gate
from driftgauge.gates.rules import parse_rules
from driftgauge.models.catalog import Catalog
from driftgauge.models.model import Model
from driftgauge.models.secrets import mask_items, mask_secrets
from driftgauge.models.session import DRY_RUN, MAX_VERSIONS, Session, collect_reply_versions
from driftgauge.runs import report
from driftgauge.runs.dry_run import DryRun, estimate_spend
from driftgauge.runs.prior_reports import (
    get_resumable_items,
    match_baseline_to_plan,
    needs_rescoring,
    rescore_baseline,
)
from driftgauge.runs.report import ReportSizeLimit
from driftgauge.runs.request import RunLimits, RunRequest
from driftgauge.runs.sample import build_sample_info, describe_sample
from driftgauge.runs.schedule import Schedule
from driftgauge.runs.version_changes import set_item_model_versions
from driftgauge.serialization.records import to_json_value

# Tasks in flight beyond the models' own limits, so that scoring overlaps waiting for a model.
EXTRA_CONCURRENT_TASKS = 32
# Calls in flight are already billed, so a cancelled run waits this long for their replies.
GRACE_SECONDS = 5
ORDER_SEED_BITS = 31  # every JSON parser reads an integer of this size exactly


@dataclass(frozen=True, slots=True)
class Progress:
    done: Annotated[int, "The number of finished items."]
    planned: Annotated[int, "The number of items planned so far."]
    usage: Usage


class Run:
    """One execution of an evaluation. Call `await start()`, and then `await finish()`.

    Args:
        evaluation_type: The kind of evaluation.
        request: The validated request.
        catalog: The models that the caller may use.
        limits: The operator's limits on one run.
        session: The session for model calls. The default is a new one with the request's budget.

    Raises:
        InvalidRequest: If the evaluation or the gate rejects the request.
    """

    def __init__(
        self,
        evaluation_type: type[Evaluation[Any, Any]],
        request: RunRequest,
        catalog: Catalog,
        limits: RunLimits,
        session: Session | None = None,
    ) -> None:
        self.start_time = time.monotonic()
        self.request = request
        self.options = request.options
        self.limits = limits
        self.session = session or Session(catalog, limits.cap_budget(self.options.budget))
        self.evaluation: Evaluation[Any, Item] = evaluation_type(request.evaluation, self.session)
        self.model = self.evaluation.model
        self.model_label = catalog.get_model(self.model).label if self.model else "none"
        self._secrets = {
            key
            for name in self.evaluation.subject_names
            for key in catalog.get_model(name).secret_keys
        }
        self.evaluation.baseline_items = (
            self.options.baseline.items if self.options.baseline else ()
        )
        if isinstance(self.evaluation, MultiSubjectEvaluation):
            is_gated = bool(self.options.gate or self.options.baseline)
            self.evaluation.configure_run(self.options.stop_early, is_gated)
        # Validate the rules now, because `start` may call a judge.
        parse_rules(self.options, self.evaluation.reported_metrics)
        self.on_items: Callable[[Sequence[Item]], None] | None = None
        self.measured_ids: set[str] = set()
        self._interrupted = asyncio.Event()

    async def start(self, prior_report: ReportHeader | None = None) -> None:
        """Prepare and plan the run, without calling the subject.

        Nondeterministic inputs are reused from `prior_report`, or else from the request's `resume`
        or `baseline`. The baseline's `order_seed` is never reused.
        Raises:
            InvalidRequest: If the plan, the budget or a prior report is invalid.
            UpstreamFailed: If a call that the preparation needs fails.
        """
        if self.options.dry_run:
            self.session.stop(DRY_RUN)
        if self.options.stop_early:
            self.evaluation.order_seed = self._choose_order_seed(prior_report)
        prior_report = prior_report or self.options.resume or self.options.baseline
        if prior_report and prior_report.kind != self.evaluation.kind:
            field = "resume" if self.options.resume else "baseline"
            raise InvalidRequest(field, f"The report is of kind '{prior_report.kind}'.")
        try:
            self.evaluation.prepared = await self.evaluation.prepare_run(
                prior_report.prepared if prior_report else None
            )
        except Unmeasured as failure:
            raise _build_upstream_error("The run could not be prepared", failure) from None
        await asyncio.to_thread(self._prepare_schedule_gate_and_limits)
        if (
            self.baseline
            and needs_rescoring(self.evaluation, self.baseline)
            and not self.options.dry_run
        ):
            await rescore_baseline(self.evaluation, self.baseline)

    async def finish(self) -> Report:
        """Measure all tasks and return the report. Raises UpstreamFailed as `build_report` does."""
        await self.run_until_deadline(self._measure_all_waves())
        return await asyncio.to_thread(self.build_report)

    async def run_until_deadline(self, coroutine: Coroutine[None, None, None]) -> None:
        """Run `coroutine` until it ends, the run is interrupted, or `budget.max_seconds`
        elapses.
        """
        if (timeout_seconds := self.options.budget.max_seconds) is not None:
            timeout_seconds -= time.monotonic() - self.start_time
        measure_task = asyncio.create_task(coroutine)
        interrupt_task = asyncio.create_task(self._interrupted.wait())
        try:
            done, _ = await asyncio.wait(
                [measure_task, interrupt_task],
                timeout=timeout_seconds,
                return_when=asyncio.FIRST_COMPLETED,
            )
        finally:
            measure_task.cancel()
            interrupt_task.cancel()
        if not done:
            self.stop(Unmeasured("budget", "budget.max_seconds is spent."))
        await asyncio.wait([measure_task])
        if not measure_task.cancelled():
            measure_task.result()

    def stop(self, cause: Unmeasured, grace_seconds: float = 0) -> None:
        """Block new model calls with `cause`, and cancel those in flight after `grace_seconds`."""
        self.session.stop(cause)
        self.schedule_interrupt(grace_seconds)

    def schedule_interrupt(self, grace_seconds: float = 0) -> None:
        """Cancel the measurement in `run_until_deadline` after `grace_seconds`."""
        asyncio.get_running_loop().call_later(grace_seconds, self._interrupted.set)

    def get_progress(self) -> Progress:
        """Return the item counts and the usage so far."""
        usage = replace(
            self.session.get_usage(), seconds=round(time.monotonic() - self.start_time, 3)
        )
        done_count = len(self.measured_ids) + len(self.schedule.resumed_ids)
        return Progress(done_count, len(self.schedule.items), usage)

    async def measure_tasks(self, tasks: Sequence[Task[Item]]) -> None:
        """Measure `tasks` concurrently, until all are done or the run is stopped."""
        queue = iter(tasks)
        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(tasks), self.concurrency + EXTRA_CONCURRENT_TASKS)):
                group.create_task(self._measure_queued_tasks(queue))
                await asyncio.sleep(0)  # stagger the tasks, or their calls stay synchronized

    def record_prometheus_scores(self, items: Sequence[Item]) -> None:
        """Add the scores of `items` to the Prometheus metrics."""
        metrics.export_item_scores(
            self.evaluation.kind, self.model_label, items, self.evaluation.reported_metrics
        )

    def build_report(self) -> Report:
        """Return the report of the items measured so far, with its gate and comparison.

        Raises:
            UpstreamFailed: If the subject failed before any item had an output or a score.
        """
        stop_cause = self.session.stop_cause
        if stop_cause:
            self.schedule.restart_on_version_change()
        items: Sequence[Item] = self.schedule.items
        if stop_cause:
            for item in items:
                if item.id not in self.measured_ids and item.id not in self.schedule.resumed_ids:
                    item.mark_unscored(stop_cause)
        for model in self.evaluation.subject_names:
            failure = self.session.failures.get(model)
            if failure and not any(item.scores or item.output is not None for item in items):
                raise _build_upstream_error(
                    f"The model '{model}' failed before anything was scored", failure
                )

        self.evaluation.derive_scores(items)
        items = mask_items(items, self._secrets)
        summary = self.evaluation.summarize_items(items)
        versions = collect_model_versions(items)[:MAX_VERSIONS] if self.model else []
        notes = [*self.session.notes, *summary.notes, *build_mixed_version_notes(versions)]
        header, skipped_count = self.header, self.schedule.skipped_count
        counts = report.count_items_by_outcome(
            items, skipped_count, len(self.schedule.resumed_ids), summary.counts
        )
        extra = summary.sections
        if self._secrets:
            extra = mask_secrets(to_json_value(extra), self._secrets)
        result = Report(
            kind=header.kind,
            format=header.format,
            seed=header.seed,
            order_seed=header.order_seed,
            sample=header.sample,
            signature=header.signature,
            test=header.test,
            metric_signatures=header.metric_signatures,
            subject=report.finalize_subject(header.subject, versions, self._get_omitted_params()),
            prepared=header.prepared,
            status="stopped_early" if skipped_count else "complete",
            metrics=self._mask_secrets_in_descriptions(summary.metrics),
            breakdowns={
                facet: {
                    value: self._mask_secrets_in_descriptions(estimates)
                    for value, estimates in groups.items()
                }
                for facet, groups in summary.breakdowns.items()
            },
            counts=counts,
            usage=self.get_progress().usage,
            notes=notes,
            items=items,
            extra=extra,
        )
        if stop_cause and (counts.unscored or self.evaluation.max_calls):
            result = replace(
                result, status="partial", stopped=Stopped(stop_cause.reason, str(stop_cause))
            )
        sections = self.gate.build_gate_and_comparison_sections(result)
        return replace(result, gate=sections.gate, comparison=sections.comparison)

    def _mask_secrets_in_descriptions(
        self, estimates: Mapping[str, Estimate]
    ) -> dict[str, Estimate]:
        """Mask secrets in each estimate's `about`, which may quote a scorer's options."""
        return {
            name: replace(estimate, about=mask_secrets(estimate.about, self._secrets))
            for name, estimate in estimates.items()
        }

    def _choose_order_seed(self, job_header: ReportHeader | None) -> int:
        """Return the `order_seed` of `job_header`, the request or `resume`, or else a new one.

        With a fixed order, a release that fixes only the cases of an early stop would pass.
        """
        for source in job_header, self.options, self.options.resume:
            if source and source.order_seed is not None:
                return source.order_seed
        return secrets.randbits(ORDER_SEED_BITS)

    def _prepare_schedule_and_header(self) -> None:
        evaluation, options = self.evaluation, self.options
        header = report.build_header(evaluation, self._secrets)
        self.schedule = Schedule(evaluation, None if evaluation.max_calls else options.limit)
        self.schedule.on_restart = self._stream_outdated_as_unscored
        sample = build_sample_info(self.schedule.items, self.schedule.all_items)
        order_seed = evaluation.order_seed if options.stop_early else None
        self.header = replace(header, order_seed=order_seed, sample=sample)
        add_note = self.session.add_note
        if sample:
            add_note(f"This run is {describe_sample(sample)}. The others were not measured.")
        if options.limit and evaluation.max_calls:
            add_note(f"`limit` has no effect, since {evaluation.kind} plans adaptively.")
        if options.baseline and options.baseline.sample:
            add_note(f"The baseline is {describe_sample(options.baseline.sample)}.")

    def _prepare_schedule_gate_and_limits(self) -> None:
        self._prepare_schedule_and_header()
        # Prior reports are matched with all items, so that unsampled cases do not count as removed.
        evaluation, header, items = self.evaluation, self.header, self.schedule.all_items
        baseline = self.options.baseline
        self.baseline = (
            match_baseline_to_plan(evaluation, header, items, baseline) if baseline else None
        )
        if resumed_report := self.options.resume:
            retry_unscored = self.options.retry_unscored
            resumable_items = get_resumable_items(
                evaluation, header, items, resumed_report, retry_unscored
            )
            self.schedule.resume_items(resumable_items, bool(self._secrets), retry_unscored)
            if resumed_report.stopped and not retry_unscored:
                self.session.stop(
                    Unmeasured(resumed_report.stopped.reason, resumed_report.stopped.detail)
                )
        self._size_limit = ReportSizeLimit(
            self.limits.max_report_bytes, self.schedule.items, self.schedule.resumed_ids
        )
        options = self.options
        if isinstance(evaluation, MultiSubjectEvaluation):
            self.schedule.rounds = evaluation.plan_elimination_rounds(self.schedule.first_round)
            options = replace(options, stop_early=False)  # the rounds replace the gate's looks
        self.gate = Gate(
            options, evaluation.reported_metrics, items, evaluation.facets, self.baseline
        )
        tasks = self.schedule.filter_pending_tasks(self.schedule.first_round)
        call_counts = Counter(
            name for task in tasks for name in evaluation.list_called_models(task)
        )
        models = [self.session.catalog.get_model(name) for name in call_counts]
        self._secrets.update(key for model in models for key in model.secret_keys)
        self.concurrency = sum(model.max_concurrency for model in models)
        call_count = call_counts.total()
        if call_count and evaluation.max_calls:  # an adaptive evaluation plans further rounds
            call_count = evaluation.max_calls
        self._validate_call_and_cost_limits(call_count, models)

    def _validate_call_and_cost_limits(self, call_count: int, models: Sequence[Model]) -> None:
        """Raise InvalidRequest if `call_count` exceeds the limit, or a cost limit is
        unenforceable.
        """
        budget, max_calls = self.options.budget, self.limits.max_calls
        is_budget_within_limit = budget.max_calls is not None and budget.max_calls <= max_calls
        if call_count > max_calls and not is_budget_within_limit:
            raise InvalidRequest(
                "budget.max_calls",
                f"The run needs about {call_count:,} calls, and the server allows {max_calls:,}. "
                "Reduce the request, or set `budget.max_calls` within that limit and resume.",
            )
        for model in models:
            if budget.max_cost_usd is not None and (error := model.get_unbounded_cost_reason()):
                raise InvalidRequest("budget.max_cost_usd", error)

    async def _measure_all_waves(self) -> None:
        waves = self.schedule.iter_waves(self.gate)
        while not self.session.stop_cause and (wave := await asyncio.to_thread(next, waves, None)):
            await self.measure_tasks(wave)

    async def _measure_queued_tasks(self, queue: Iterator[Task[Item]]) -> None:
        while not self.session.stop_cause and (task := next(queue, None)):
            items = self.schedule.get_pending_items(task)
            await self._measure_task_with_versions(task, items)
            for model, cause in self.session.fatal_errors.items():
                if not (
                    isinstance(self.evaluation, MultiSubjectEvaluation)
                    and self.evaluation.can_continue_without_model(model)
                ):
                    self.session.stop(cause)
            self.measured_ids.update(item.id for item in items)
            if not self._size_limit.add_items_and_check_fit(items):
                self.session.stop(self._size_limit.error)
            self.record_prometheus_scores(items)
            if self.on_items:
                self.on_items(mask_items(items, self._secrets))
            if len(self.measured_ids) % 8 == 0:
                await asyncio.sleep(0)  # tasks that call no model would block the event loop

    async def _measure_task_with_versions(self, task: Task[Item], items: Sequence[Item]) -> None:
        metrics = self.evaluation.metrics.keys()
        partly_scored_ids = {
            item.id for item in items if not (item.reused or metrics.isdisjoint(item.scores))
        }
        with collect_reply_versions() as versions, track_failed_attempts(items):
            try:
                await self.evaluation.measure_task(task)
            except Unmeasured as failure:
                for item in items:
                    item.mark_unscored(failure)
            finally:  # a cancelled task may already have stored an output
                for item in items:
                    set_item_model_versions(
                        item, versions, self._secrets, keep_existing=item.id in partly_scored_ids
                    )

    def _stream_outdated_as_unscored(self, outdated_ids: set[str]) -> None:
        """Stream the outdated items as unscored, so that a caller's checkpoint drops them too."""
        self.measured_ids -= outdated_ids
        self.session.add_note(
            "A model's version changed, so the items from before it were discarded."
        )
        items = [item for item in self.schedule.items if item.id in outdated_ids]
        if self.on_items:
            self.on_items(mask_items(copy.deepcopy(items), self._secrets))

    @property
    def _resumed_subject(self) -> Subject | None:
        resumed_report = self.options.resume
        has_resumed_results = any(
            item.scores or item.reusable_response for item in self.schedule.prior_items.values()
        )
        return resumed_report.subject if resumed_report and has_resumed_results else None

    def _get_omitted_params(self) -> list[str]:
        """Return the parameters that the subject rejected, in this run or the resumed one."""
        subject = self._resumed_subject
        prior_params = subject.parts.get(report.OMITTED_PARAMS_PART) if subject else None
        return _merge_names(self.session.left_out.get(self.model, ()), prior_params)

    def build_dry_run(self) -> DryRun:
        """Return the estimated spend and the smallest passing margins of the planned run."""
        gate = (
            GateForecast()
            if self.evaluation.max_calls
            else forecast_smallest_margins(self.gate, self.schedule.items)
        )
        return DryRun(
            kind=self.evaluation.kind,
            dry_run=True,
            planned=len(self.schedule.items),
            estimate=estimate_spend(
                self.evaluation, self.schedule.filter_pending_tasks(self.schedule.first_round)
            ),
            notes=self.session.notes,
            smallest_margin=gate.smallest_margin,
            margins_by_noise=gate.margins_by_noise,
            margins=gate.margins,
        )


def _merge_names(names: Iterable[str], comma_separated_names: str | None) -> list[str]:
    """Return the sorted union of `names` and `comma_separated_names`."""
    return sorted({*names, *(comma_separated_names.split(", ") if comma_separated_names else ())})


def _build_upstream_error(summary: str, failure: Unmeasured) -> UpstreamFailed:
    error_type = UpstreamTimedOut if failure.reason == "timeout" else UpstreamFailed
    return error_type(f"{summary} ({failure.reason}): {failure}")
