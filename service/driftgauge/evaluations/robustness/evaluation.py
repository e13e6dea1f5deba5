"""The `robustness` evaluation: compare the outputs of perturbed and original inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import override

from driftgauge.core.item import build_pending_reasons
from driftgauge.core.score import Estimate
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.evaluations.base import Summary, Task
from driftgauge.evaluations.capabilities import RescorableEvaluation
from driftgauge.evaluations.prompt_template import IDENTITY_TEMPLATE, PromptTemplate
from driftgauge.evaluations.robustness.changes import CONTEXT_ORDER, DISTRACTOR, FORMAT
from driftgauge.evaluations.robustness.excess import (
    ExcessLoss,
    estimate_harm_by_kind,
    export_worst_variants_as_cases,
    find_fragile_cases,
)
from driftgauge.evaluations.robustness.measures import MeasureSet, fill_missing_expectations
from driftgauge.evaluations.robustness.request import RobustnessRequest
from driftgauge.evaluations.robustness.rewording import Reworder
from driftgauge.evaluations.robustness.sections import build_histograms
from driftgauge.evaluations.robustness.template_comparison import (
    compare_template_pairs,
    iter_format_spreads,
)
from driftgauge.evaluations.robustness.trials import (
    StudiedTemplate,
    StudyInput,
    Trial,
    TrialItem,
    build_study_inputs,
    iter_trials,
)
from driftgauge.evaluations.scored_request import require_tool_call_support
from driftgauge.evaluations.target import ModelTarget, get_or_request_item_response
from driftgauge.hashing import compute_hash
from driftgauge.models.embedder_selection import get_embedder_identity
from driftgauge.models.session import Session
from driftgauge.providers.types import Call
from driftgauge.serialization.schema import Json
from driftgauge.text.parsers import labels
from driftgauge.text.perturb.formats import sample_distinct_formats


class Robustness(RescorableEvaluation[RobustnessRequest, TrialItem]):
    """Measure how much typos, wording, passages and format change a prompt's output.

    Each variant's output is compared with the original's. So are repeats of the unchanged prompt,
    which give the noise floor. The `excess_*` metrics are the loss beyond that floor. The report
    adds the `harm` of each kind, `failing_cases`, `histograms`, the most `fragile` cases and, where
    they apply, the spread of `formats` and a `template_comparison`.
    """

    kind = "robustness"
    Request = RobustnessRequest
    uses_embedder = True
    item_type = TrialItem
    facets = ("group", "kind", "template", "position")
    example = {
        "model": "local",
        "template": "Review: {input}\nIs this review positive or negative? Answer in one word.",
        "labels": ["positive", "negative"],
        "cases": [{"input": "A terrible movie with a huge cast.", "label": "negative"}],
        "max_words": 2,
        "variants_per_word": 1,
        "repeats": 1,
    }

    def __init__(self, request: RobustnessRequest, session: Session) -> None:
        super().__init__(request, session)
        single_template = IDENTITY_TEMPLATE if request.template is None else request.template
        self.template_texts: dict[str | None, str] = (
            dict([*request.templates.items()]) if request.templates else {None: single_template}
        )
        self.studied_templates = [
            self._build_studied_template(name, text) for name, text in self.template_texts.items()
        ]
        self.scorers = request.build_scorer_set(session)
        self._register_and_validate_cases()
        self.measures = MeasureSet(request, session, self.scorers)
        self.metrics = self.measures.metrics
        if all(measure.excess is None for measure in self.measures.all):
            raise InvalidRequest(
                "metrics", "No metric measures the outputs. Add one, or add a scorer."
            )
        self.reworder = Reworder(request, session)
        self._base_inputs = build_study_inputs(
            request, self.studied_templates, session.catalog.glove_path
        )
        self.trials_by_id: dict[str, Trial] = {}

    @override
    async def prepare_run(self, prior_prepared: Json | None) -> Json:
        rewordings = await self.reworder.prepare_rewordings(self._base_inputs, prior_prepared)
        return {**await self.scorers.prepare_run(prior_prepared), **rewordings}

    @cached_property
    def inputs(self) -> list[StudyInput]:
        """The inputs with all of their changes. Valid only after `prepare_run`."""
        return self.reworder.apply_rewordings(self._base_inputs, self.prepared)

    @cached_property
    def embedder_identity(self) -> object:
        texts = (study_input.text for study_input in self._base_inputs)
        return get_embedder_identity(self.session.catalog, self.request.embedder, texts)

    @override
    def describe_test(self) -> Mapping[str, object]:
        format_keys = [
            f"{template.name}/{format}"
            for template in self.studied_templates
            for format in template.formats
        ]
        parts = {
            "cases": {
                study_input.id: [study_input.case.fingerprint, study_input.unit]
                for study_input in self.inputs
            },
            "variants": {
                study_input.id: sorted(
                    [*(change.hash for change in study_input.changes), *format_keys]
                )
                for study_input in self.inputs
            },
            "template_names": sorted(filter(None, self.template_texts)),
            "labels": sorted(self.request.labels),
            "metrics": sorted(set(self.request.metrics)),
            "repeats": self.request.repeats,
            **self.scorers.signature.parts,
        }
        if self.measures.embedding_measures:
            parts["embedder"] = self.embedder_identity
        if self.measures.class_measures:
            parts["class_reader"] = labels.VERSION
        return parts

    @override
    def compute_metric_signatures(self) -> Mapping[str, str]:
        measures, hashes = self.measures, self.scorers.signature.hash_settings_by_metric()
        signatures = {
            name: compute_hash(name) for name in measures.get_item_metric_names(measures.all)
        }
        signatures |= dict.fromkeys(
            measures.get_item_metric_names(measures.embedding_measures),
            compute_hash(self.embedder_identity),
        )
        signatures |= dict.fromkeys(
            measures.get_item_metric_names(measures.class_measures), compute_hash(labels.VERSION)
        )
        for name, measure in measures.scorer_measures.items():
            signatures |= dict.fromkeys(measures.get_item_metric_names([measure]), hashes[name])
        return signatures

    @override
    def get_rescorable_metrics(self, has_contexts: bool) -> set[str]:
        measures = self.measures
        scorer_measures = (
            measures.scorer_measures[name]
            for name in self.scorers.signature.get_rescorable_metrics(has_contexts)
        )
        return measures.get_item_metric_names(
            [*measures.class_measures, *measures.similarity_measures, *scorer_measures]
        )

    @override
    def describe_subject(self) -> Mapping[str, object]:
        return {
            **super().describe_subject(),
            **self.request.build_tools_signature_part(),
            "template": sorted(self.template_texts.items()),
            "contexts": {study_input.id: study_input.case.contexts for study_input in self.inputs},
        }

    @override
    def plan_tasks(self) -> Iterator[Task[TrialItem]]:
        for study_input in self.inputs:
            fingerprint = study_input.case.fingerprint
            for trial in iter_trials(study_input, self.studied_templates, self.request.repeats):
                metric_names = self.measures.list_trial_metrics(trial)
                trial.item = TrialItem(
                    id=trial.id,
                    unit=study_input.unit,
                    unscored=build_pending_reasons(metric_names),
                    fingerprint=fingerprint,
                    tags=trial.input.case.tags,
                    **trial.build_item_fields(),
                )
                self.trials_by_id[trial.id] = trial
                yield Task([trial.item], trial.compared_with.item if trial.compared_with else None)

    @override
    def estimate_calls(self, task: Task[TrialItem]) -> Iterator[tuple[str, Call]]:
        trial = self.trials_by_id[task.items[0].id]
        if trial.item.reusable_response is None:
            yield from trial.target.estimate_calls(trial.sent_case)
        yield from self.measures.estimate_judge_calls(trial)

    @override
    async def measure_task(self, task: Task[TrialItem]) -> None:
        trial = self.trials_by_id[task.items[0].id]
        original = trial.original.item
        if trial.compared_with and (original.output is None or original.finish != "stop"):
            # Without the original's output this trial cannot be scored, so skip its call.
            reason = next(iter(original.unscored.values()), original.reason)
            cause = f"The original got no reply. {original.error or ''}"
            raise Unmeasured(reason or "no_original", cause.strip(), by="subject")
        response = await get_or_request_item_response(
            trial.target, trial.sent_case, trial.item, self.measures.list_trial_metrics(trial)
        )
        assert response
        self.usage.set_usage_scores(trial.item, response)
        if not (self.measures.scorer_measures or trial.item.change):
            trial.item.contexts = None  # they would only duplicate the case's contexts
        await self.measures.score_trial(trial, response)

    @override
    def summarize_items(self, items: Sequence[TrialItem]) -> Summary:
        summary = super().summarize_items(items)
        trials = [self.trials_by_id[item.id] for item in items]
        paired_measures = [measure for measure in self.measures.all if measure.excess]
        excesses = [ExcessLoss(measure, trials) for measure in paired_measures]
        for excess in excesses:
            if estimate := summary.metrics.get(excess.name):
                summary.metrics[excess.name] = replace(estimate, p_value=excess.compute_p_value())
        if not items:
            summary.metrics = {
                name: Estimate(
                    value=None,
                    n=0,
                    units=0,
                    unscored=0,
                    better=metric.better,
                    scale=metric.scale,
                    about=metric.about,
                )
                for name, metric in self.metrics.items()
            }
        histogram_metrics = {
            name: metric
            for measure in self.measures.all
            if measure not in self.measures.class_measures
            for name, metric in measure.build_metrics().items()
        }
        summary.sections |= self._build_harm_sections(excesses, trials, summary)
        summary.sections["histograms"] = build_histograms(items, histogram_metrics, self.facets)
        summary.sections["fragile"] = find_fragile_cases(excesses, self.request.fragile)
        if len(self.template_texts) > 1:
            compared_metrics = {
                name: self.metrics[name]
                for measure in paired_measures
                for name in filter(None, [measure.original, measure.variant])
            }
            summary.sections["template_comparison"] = compare_template_pairs(
                trials, compared_metrics
            )
        has_formats = any(template.formats for template in self.studied_templates)
        ids_without_variants = [
            study_input.id
            for study_input in self.inputs
            if not (study_input.changes or has_formats)
        ]
        summary.sections["without_variants"] = ids_without_variants
        summary.counts = {"inputs": len(self.inputs), "no_variants": len(ids_without_variants)}
        summary.notes += self._iter_notes(items, len(ids_without_variants))
        return summary

    def _build_studied_template(self, name: str | None, text: str) -> StudiedTemplate:
        request = self.request
        field_path = f"templates.{name}" if name else "template"
        expected_tokens = 10 if request.labels else 200

        def build_target(text: str) -> ModelTarget:
            template = PromptTemplate(text, request.system, request.cases, field_path)
            return ModelTarget(self.subject_model, template, request.toolbox, expected_tokens)

        other_formats = (
            sample_distinct_formats(text, request.variants_per_kind, self.seed)
            if request.has_explicit_variant_kind(FORMAT)
            else []
        )
        if request.has_explicit_variant_kind(FORMAT) and not other_formats:
            remedy = "It needs labels such as `Question:`, headings, lists or several lines."
            raise InvalidRequest(
                field_path, f"`format` finds nothing to change in the template. {remedy}"
            )
        return StudiedTemplate(
            name,
            build_target(text),
            {
                template_format: build_target(template_format.apply(text))
                for template_format in other_formats
            },
        )

    def _register_and_validate_cases(self) -> None:
        """Raise `InvalidRequest`, before any model call, if a case cannot be sent or scored."""
        request, first_target = self.request, self.studied_templates[0].target
        cases_with_placeholders = (
            fill_missing_expectations(case, "the original's output", ()) for case in request.cases
        )
        self.scorers.register_cases(
            (case, first_target.preview_response(case)) for case in cases_with_placeholders
        )
        require_tool_call_support(self.scorers, first_target)
        for template in self.studied_templates:
            for index, case in enumerate(request.cases):
                template.target.validate_case(case, f"cases[{index}]")
            for kind in filter(request.has_explicit_variant_kind, [CONTEXT_ORDER, DISTRACTOR]):
                if not template.target.template.has_contexts_placeholder:
                    remedy = "Add `contexts` to the cases, and {contexts} to the template."
                    raise InvalidRequest("kinds", f"`{kind}` changes a case's passages. {remedy}")

    def _build_harm_sections(
        self, excesses: Sequence[ExcessLoss], trials: Sequence[Trial], summary: Summary
    ) -> dict[str, object]:
        """Measure harm by classes and scorers. Use output similarity only if there are none."""
        testable = [excess for excess in excesses if excess.strata]
        preferred = [
            excess for excess in testable if excess.measure not in self.measures.similarity_measures
        ] or testable
        if not preferred:
            return {}
        sections: dict[str, object] = {
            "harm": estimate_harm_by_kind(preferred, summary.breakdowns.get("kind", {})),
            "failing_cases": export_worst_variants_as_cases(preferred[0]),
        }
        if self.request.has_explicit_variant_kind(FORMAT):
            # Prefer an absolute score to a distance from the original's output.
            measures = [excess.measure for excess in preferred]
            measure = max(measures, key=lambda measure: bool(measure.original))
            sections["formats"] = [*iter_format_spreads(trials, measure)]
        return sections

    def _iter_notes(self, items: Sequence[TrialItem], excluded_count: int) -> Iterator[str]:
        if excluded_count:
            input_count = len(self.inputs)
            yield f"{excluded_count} of {input_count} inputs have no variant, and were left out."
        if not self.request.repeats:
            yield "Without repeats there is no noise floor: the model's own noise counts as change."
        if not self.measures.label_parser and any(
            study_input.case.label for study_input in self.inputs
        ):
            yield "Cases have a `label`, but without `labels` no class was read."
        yield from self.reworder.iter_missing_paraphrase_notes(self.inputs)
        yield from self.scorers.build_notes(items, self.model)
