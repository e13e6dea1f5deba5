"""The `cases` evaluation: get a response to each case, and apply the scorers to it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import override

from driftgauge.core.case import Response
from driftgauge.core.item import Item, build_pending_reasons
from driftgauge.core.score import Metric
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.base import Summary, Task
from driftgauge.evaluations.capabilities import RescorableEvaluation
from driftgauge.evaluations.cases.human_ratings import HumanRatings
from driftgauge.evaluations.cases.pass_k import PassK
from driftgauge.evaluations.cases.request import CasesRequest
from driftgauge.evaluations.cases.verdict_cache import VerdictCache
from driftgauge.evaluations.prompt_template import PromptTemplate
from driftgauge.evaluations.scored_request import (
    copy_case_fields_to_item,
    require_tool_call_support,
)
from driftgauge.evaluations.target import (
    ModelTarget,
    SuppliedOutputTarget,
    Target,
    get_or_request_item_response,
)
from driftgauge.models.session import Session
from driftgauge.providers.types import Call
from driftgauge.scorers.case_schema import RequestCase
from driftgauge.scorers.reported import Reported
from driftgauge.scorers.review import select_highest_doubt_entries
from driftgauge.scorers.scorer_set import ScorerSet
from driftgauge.scorers.signature import assign_case_ids, get_case_unit
from driftgauge.serialization.records import get_non_default_fields
from driftgauge.serialization.schema import (
    Json,
    format_name_suggestion,
    reject_duplicates,
)

EXPECTED_TOKENS = 300


class Cases(RescorableEvaluation[CasesRequest, Item]):
    """Score outputs with checks, references and judges.

    Each case supplies its `output`, or `model` generates it. The report has a metric for each
    scorer's name, each item's `evidence`, a `review` list of the least certain verdicts and, if
    cases have a `human` rating, the `agreement` with those ratings.
    """

    kind = "cases"
    Request = CasesRequest
    uses_embedder = True
    example = {
        "cases": [
            {"input": "Capital of Peru?", "output": "It is Lima.", "reference": "Lima"},
            {"input": "Capital of Norway?", "output": "It is Bergen.", "reference": "Oslo"},
        ],
        "scorers": [{"type": "contains"}, {"type": "length", "name": "brief", "max": 80}],
    }

    def __init__(
        self, request: CasesRequest, session: Session, scorers: ScorerSet | None = None
    ) -> None:
        super().__init__(request, session)
        fingerprints = [case.fingerprint for case in request.cases]
        ids = assign_case_ids(request.cases, fingerprints)
        self.cases_by_id = dict(zip(ids, request.cases, strict=True))
        self.fingerprints = dict(zip(ids, fingerprints, strict=True))
        self.scorers = scorers or request.build_scorer_set(session)
        self.supplied_target = SuppliedOutputTarget()
        self.model_target: ModelTarget | None = None
        if self.model:
            template = PromptTemplate(request.template, request.system, request.cases)
            self.model_target = ModelTarget(
                self.subject_model, template, request.toolbox, EXPECTED_TOKENS
            )
        self._register_and_validate_cases()
        for id, case in self.cases_by_id.items():
            if len(case.messages) > 1 and self.get_target(case) is self.supplied_target:
                self.cases_by_id[id] = replace(case, logged=True)
        scorers = self.scorers
        human_ratings = (case.human for case in request.cases)
        self.pass_k = PassK(request.pass_k, self._get_binary_metrics())
        self.ratings = HumanRatings(human_ratings, scorers.metrics, scorers.doubt_descriptions)
        metric_groups = [
            scorers.metrics,
            scorers.derived_metrics,
            self.pass_k.metrics,
            self.ratings.metrics,
        ]
        reject_duplicates("scorers", (name for metrics in metric_groups for name in metrics))
        self.metrics = {
            name: metric for metrics in metric_groups for name, metric in metrics.items()
        }
        self.supplied_metrics = [
            name
            for scorer in scorers.all_scorers
            if scorer.is_caller_supplied
            for name in scorer.metrics
        ]
        self.cases_by_item_id: dict[str, RequestCase] = {}  # filled by `plan_tasks`

    @cached_property
    def verdict_cache(self) -> VerdictCache:
        return VerdictCache(self.scorers, self.baseline_items)

    def get_target(self, case: RequestCase) -> Target:
        """Return the target that produces the response to `case`."""
        if self.model_target and not (case.output and self.request.outputs == "keep"):
            return self.model_target
        return self.supplied_target

    @override
    async def prepare_run(self, prior_prepared: Json | None) -> Json:
        return await self.scorers.prepare_run(prior_prepared)

    @override
    def describe_test(self) -> Mapping[str, object]:
        cases = {id: [self.fingerprints[id], case.unit] for id, case in self.cases_by_id.items()}
        repeats = {"repeats": self.request.repeats} if self.request.repeats > 1 else {}
        return {"cases": cases, **self.scorers.signature.parts, **repeats}

    @override
    def compute_metric_signatures(self) -> Mapping[str, str]:
        hashes = self.scorers.signature.hash_settings_by_metric()
        return hashes | {
            name: hashes[source] for name, source in self.pass_k.source_by_metric.items()
        }

    @override
    def get_rescorable_metrics(self, has_contexts: bool) -> set[str]:
        rescorable = self.scorers.signature.get_rescorable_metrics(has_contexts)
        return rescorable | {
            name for name, source in self.pass_k.source_by_metric.items() if source in rescorable
        }

    @override
    def describe_subject(self) -> Mapping[str, object]:
        cases = self.cases_by_id.items()
        supplied_outputs = {
            id: case.output
            for id, case in cases
            if case.output and self.get_target(case) is self.supplied_target
        }
        return {
            **super().describe_subject(),
            **self.request.build_tools_signature_part(),
            "template": self.request.template,
            "outputs": {
                id: output.messages or output.text for id, output in supplied_outputs.items()
            },
            "contexts": {id: case.contexts for id, case in cases if case.contexts is not None},
            "groups": {id: case.group for id, case in cases if case.group},
        }

    @override
    def plan_tasks(self) -> Iterator[Task[Item]]:
        items = []
        for id, case in self.cases_by_id.items():
            is_generated = self.get_target(case) is self.model_target
            metrics = self.scorers.get_metric_names(case)
            trial_count = self.request.repeats if is_generated else 1
            for trial in range(1, trial_count + 1):
                item = Item(
                    id=id if trial == 1 else f"{id}#{trial}",
                    unit=get_case_unit(case, id),
                    unscored=build_pending_reasons(metrics),
                    fingerprint=self.fingerprints[id],
                    human=case.human,
                    extra={"case": id} if trial > 1 else {},
                )
                if trial > 1 and item.id in self.cases_by_id:
                    message = f"The id '{item.id}' is reserved for a repeat. Rename that case."
                    raise InvalidRequest("cases", message)
                if case.output and not is_generated:
                    item.reset_with_response(case.output, metrics)
                self.cases_by_item_id[item.id] = case
                items.append(copy_case_fields_to_item(item, case))
                yield Task([item])
        self.pass_k.validate_trial_counts(items)

    @override
    def estimate_calls(self, task: Task[Item]) -> Iterator[tuple[str, Call]]:
        [item] = task.items
        target = self.get_target(case := self.cases_by_item_id[item.id])
        if item.reusable_response is None:
            yield from target.estimate_calls(case)
        response = target.preview_response(case) or Response("", contexts=case.contexts)
        yield from self.scorers.plan_judge_calls(case, response, item)

    @override
    def list_called_models(self, task: Task[Item]) -> Iterator[str]:
        [item] = task.items
        target = self.get_target(case := self.cases_by_item_id[item.id])
        if item.reusable_response is None:
            yield from (model for model, _ in target.estimate_calls(case))
        response = target.preview_response(case) or Response("", contexts=case.contexts)
        yield from self.scorers.list_judge_name_per_call(case, response, item)

    @override
    async def measure_task(self, task: Task[Item]) -> None:
        [item] = task.items
        case = self.cases_by_item_id[item.id]
        response = await get_or_request_item_response(
            self.get_target(case), case, item, self.scorers.get_metric_names(case)
        )
        if response:
            self.usage.set_usage_scores(item, response)
        await self.verdict_cache.score_item_reusing_verdicts(case, response, item)

    @override
    def plan_outdated_score_tasks(self, items: Sequence[Item]) -> Iterator[Task[Item]]:
        for item in self.verdict_cache.invalidate_outdated_verdicts(items):
            item.unscored = build_pending_reasons(item.unscored.keys() & self.scorers.metrics)
            item.error = None
            yield Task([item])

    @override
    def derive_scores(self, items: Sequence[Item]) -> None:
        super().derive_scores(items)
        self.verdict_cache.invalidate_outdated_verdicts(items)
        self.pass_k.derive_scores(items)

    @override
    def summarize_items(self, items: Sequence[Item]) -> Summary:
        for item in items:  # the request may have newer ratings than the resumed report
            item.human = self.cases_by_item_id[item.id].human
        summary = super().summarize_items(items)
        summary.notes += self._iter_notes(items)
        if reused_count := sum(len(item.reused) for item in items):
            summary.counts["reused_verdicts"] = reused_count
        if judged_metrics := self.scorers.doubt_descriptions:
            summary.sections["review"] = select_highest_doubt_entries(
                items, judged_metrics, self.request.review
            )
        summary.sections |= self.scorers.build_sections(items)
        self.ratings.add_agreement(summary, items)
        return summary

    def _register_and_validate_cases(self) -> None:
        """Raise `InvalidRequest`, before any model call, if a case cannot be answered or scored."""
        self._validate_model_options()
        cases = self.request.cases
        self.scorers.register_cases(
            (case, self.get_target(case).preview_response(case)) for case in cases
        )
        if self.model_target:
            require_tool_call_support(self.scorers, self.model_target)
        for index, case in enumerate(cases):
            self._validate_case(case, f"cases[{index}]")

    def _validate_model_options(self) -> None:
        request = self.request
        if self.model:
            output_count = sum(case.output is not None for case in request.cases)
            if output_count and not request.outputs:
                raise InvalidRequest(
                    "outputs",
                    f"{output_count:,} of {len(request.cases):,} cases have an `output`. Set "
                    f"`replace` to have '{self.model}' answer them all, or `keep` to score those "
                    "outputs.",
                )
            return
        model_options = get_non_default_fields(request).keys() & {"tools", "max_steps", "repeats"}
        if request.outputs == "replace":
            model_options.add("outputs")
        if model_options:
            raise InvalidRequest("model", f"Required when `{min(model_options)}` is set.")

    def _validate_case(self, case: RequestCase, field_path: str) -> None:
        scorers, target = self.scorers, self.get_target(case)
        if not (scorers.scorers or case.scorers):
            raise InvalidRequest("scorers", f"No scorer applies to {field_path}. Add one.")
        if isinstance(case.human, Mapping):
            for name in case.human.keys() - scorers.metrics.keys():
                suggestion = format_name_suggestion(name, scorers.metrics)
                raise InvalidRequest(f"{field_path}.human", f"No metric '{name}'. {suggestion}")
        if case.output and target is self.model_target:
            for scorer in scorers.all_scorers:
                if scorer.is_caller_supplied and scorer.name in case.scores:
                    raise InvalidRequest(
                        f"{field_path}.scores",
                        f"'{scorer.name}' is a score of the `output` that '{self.model}' replaces. "
                        "Score its answers with a `python` scorer, or omit `model`.",
                    )
        target.validate_case(case, field_path)

    def _get_binary_metrics(self) -> dict[str, Metric]:
        """Return the pass/fail metrics. `reported` ones are assumed binary until they are
        scored.
        """
        return {
            scorer.name: scorer.metric
            for scorer in self.scorers.all_scorers
            if scorer.metric.scale == (0, 1) and (scorer.is_binary or isinstance(scorer, Reported))
        }

    def _iter_notes(self, items: Sequence[Item]) -> Iterator[str]:
        generated_cases = [
            case for case in self.cases_by_id.values() if self.get_target(case) is self.model_target
        ]
        case_count = len(self.cases_by_id)
        if self.model_target and (supplied_count := case_count - len(generated_cases)):
            yield f"{supplied_count:,} of {case_count:,} outputs were not given by {self.model}."
        if self.model_target and any(
            map(self.model_target.template.has_unsent_contexts, generated_cases)
        ):
            yield f"{self.model} did not see the contexts, since the template has no {{contexts}}."
        if step_limit_count := sum(item.out_of_steps for item in items):
            yield (
                f"{self.model} was still calling tools at max_steps on {step_limit_count:,} of "
                f"{len(items):,} items. A gate takes those for empty outputs."
            )
        for name in self.pass_k.find_non_binary_metrics(items):
            yield f"{name} has scores other than 0 and 1, so pass_k does not apply to it."
        yield from self.scorers.build_notes(items, self.model)
