"""The measures of a trial, and their metric names for each role."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from driftgauge.core.case import Response
from driftgauge.core.item import NOT_RUN, Item, build_pending_reasons
from driftgauge.core.message import ToolCall
from driftgauge.core.score import Formula, Metric
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.evaluations.robustness.request import RobustnessCase, RobustnessRequest
from driftgauge.evaluations.robustness.trials import Role, StudyInput, Trial
from driftgauge.models.embedder_selection import select_embedder_by_language
from driftgauge.models.session import Session
from driftgauge.providers.types import Call, Vector, compute_cosine, compute_reference_cosine
from driftgauge.scorers.base import run_in_thread_if_large
from driftgauge.scorers.scorer_set import DETAILS_BY_FINISH, AnyScorer, ScorerSet
from driftgauge.stats.significance import get_difference_scale
from driftgauge.text.overlap import compute_ioo, compute_word_ioo
from driftgauge.text.parsers.labels import LabelParser, normalize_label


@dataclass(frozen=True)
class Measure:
    """One measure, with its metric name for each role. `excess` is variants versus controls."""

    metric: Metric
    variant: str
    repeat: str | None = None
    original: str | None = None
    excess: str | None = None

    def get_metric_name(self, role: Role) -> str | None:
        """Return the metric name for trials of `role`, or None if they are not measured."""
        return {"variant": self.variant, "repeat": self.repeat, "original": self.original}[role]

    @property
    def control_role(self) -> Role:
        return "repeat" if self.repeat else "original"

    def build_metrics(self) -> dict[str, Metric]:
        """Return the definitions of all of this measure's metrics, by name."""
        metrics = {}
        for name in filter(None, [self.original, self.variant, self.repeat]):
            label = self.metric.label and self.metric.label + name.removeprefix(self.variant)
            metrics[name] = replace(self.metric, label=label, about=self._describe_metric(name))
        if self.excess:
            formula = Formula(
                kind="excess", of=self.variant, control=str(self.get_metric_name(self.control_role))
            )
            scale = get_difference_scale(self.metric.scale)
            description = self._describe_metric(self.excess)
            metrics[self.excess] = Metric("lower", scale, about=description, formula=formula)
        return metrics

    def _describe_metric(self, name: str) -> str:
        if name == self.variant:
            return self.metric.about
        if name == self.repeat:
            return f"The same as {self.variant}, for repeats with no edit: the model's own noise."
        if name == self.original:
            return f"The same as {self.variant}, for the inputs before any edit."
        control = self.get_metric_name(self.control_role)
        return f"How much worse {self.variant} is than {control}: the edits' harm."


def _build_cosine_metric(operand: str) -> Metric:
    return Metric(
        scale=(-1, 1), about=f"How close in meaning {operand} is to the original's; 1 is the same."
    )


def _build_overlap_metric(unit: str) -> Metric:
    return Metric(about=f"The share of the original output's {unit} that an edit leaves in order.")


_FLIP_METRIC = Metric(
    "lower", about="The share of edits that change the class that the model answers."
)
_ACCURACY_METRIC = Metric(about="The share of edited inputs that get their true label.")
_UNANSWERED_METRIC = Metric("lower", about="The share of replies that name no class, or several.")
FLIP = Measure(_FLIP_METRIC, "flip_rate", "noise_flip_rate", excess="excess_flip_rate")
ACCURACY = Measure(_ACCURACY_METRIC, "accuracy_after", None, "accuracy_before", "accuracy_drop")
UNANSWERED = Measure(_UNANSWERED_METRIC, "unanswered_rate", "unanswered_rate", "unanswered_rate")
COSINE = Measure(
    _build_cosine_metric("the output after an edit"),
    "output_cosine",
    "noise_cosine",
    excess="excess_cosine",
)
IOO = Measure(_build_overlap_metric("characters"), "output_ioo", "noise_ioo", excess="excess_ioo")
IOO_WORDS = Measure(
    _build_overlap_metric("words"), "output_ioo_words", "noise_ioo_words", excess="excess_ioo_words"
)
INPUT_COSINE = Measure(_build_cosine_metric("an edited input"), "input_cosine")
TEMPLATED_INPUT_COSINE = Measure(
    _build_cosine_metric("the whole edited prompt"), "templated_input_cosine"
)
BUILT_IN_MEASURES = (
    FLIP,
    ACCURACY,
    UNANSWERED,
    COSINE,
    IOO,
    IOO_WORDS,
    INPUT_COSINE,
    TEMPLATED_INPUT_COSINE,
)
_EMBEDDING_MEASURES = (COSINE, INPUT_COSINE, TEMPLATED_INPUT_COSINE)
_SIMILARITIES = {
    "cosine": [COSINE],
    "ioo": [IOO],
    "ioo_words": [IOO_WORDS],
    "input_cosine": [INPUT_COSINE, TEMPLATED_INPUT_COSINE],
}


class MeasureSet:
    """The measures of a request, which score its trials. `all` is in order of priority."""

    def __init__(self, request: RobustnessRequest, session: Session, scorers: ScorerSet) -> None:
        self.session, self.scorers, self.embedder = session, scorers, request.embedder
        self.label_parser = LabelParser(request.labels) if request.labels else None
        self.class_measures = [FLIP, UNANSWERED] if self.label_parser else []
        if self.label_parser and any(case.label for case in request.cases):
            self.class_measures.insert(1, ACCURACY)
        self.similarity_measures = [
            measure
            for name, measures in _SIMILARITIES.items()
            if name in request.metrics
            for measure in measures
        ]
        self.embedding_measures = [
            measure for measure in self.similarity_measures if measure in _EMBEDDING_MEASURES
        ]
        self.scorer_measures = {
            name: Measure(metric, name, f"{name}_noise", f"{name}_before", f"{name}_excess")
            for name, metric in scorers.metrics.items()
        }
        self.all = [*self.class_measures, *self.scorer_measures.values(), *self.similarity_measures]
        self.metrics: dict[str, Metric] = {}
        for metrics in map(Measure.build_metrics, self.all):
            for name in metrics.keys() & self.metrics.keys():
                raise InvalidRequest("scorers", f"Duplicate metric '{name}'. Rename the scorer.")
            self.metrics |= metrics
        if not request.repeats:
            for measure in self.all:
                if measure.excess and measure.repeat:
                    del self.metrics[measure.repeat], self.metrics[measure.excess]
        self._original_embeddings: dict[
            tuple[str, str], asyncio.Task[list[Vector | Unmeasured]]
        ] = {}

    def list_trial_metrics(self, trial: Trial) -> list[str]:
        """Return the names of the metrics that apply to `trial`."""
        case, role, change = trial.input.case, trial.role, trial.change
        has_label = case.label is not None
        changes_input_text = bool(change and (change.edit or change.names))
        measures = [
            measure for measure in self.class_measures if has_label or measure is not ACCURACY
        ]
        for scorer in self._select_scorers(trial.input, role):
            measures += (self.scorer_measures[name] for name in scorer.get_all_metrics(case))
        measures += (
            measure
            for measure in self.similarity_measures
            if changes_input_text or measure is not INPUT_COSINE
        )
        return [name for measure in measures if (name := measure.get_metric_name(role))]

    def get_item_metric_names(self, measures: Iterable[Measure]) -> set[str]:
        """Return the names of the per-item metrics of `measures`, which excludes `excess`."""
        names = (
            name
            for measure in measures
            for name in (measure.original, measure.variant, measure.repeat)
        )
        return {name for name in names if name and name in self.metrics}

    def estimate_judge_calls(self, trial: Trial) -> Iterator[tuple[str, Call]]:
        """Yield the `(judge name, call)` pairs that `trial` is likely to need."""
        if self.scorers.doubt_descriptions:
            scratch_item = self._build_item_with_scorer_metrics(
                trial, self._select_scorers(trial.input, trial.role)
            )
            yield from self.scorers.plan_judge_calls(
                trial.input.case, trial.target.preview_response(trial.input.case), scratch_item
            )

    async def score_trial(self, trial: Trial, response: Response) -> None:
        """Set the pending scores of `trial`. An error in one measure affects only its metric.

        Raises:
            Unmeasured: `response` is incomplete.
        """
        item, output = trial.item, trial.output or ""
        original = trial.adapt_original_output(trial.original.output or "")
        if response.finish != "stop":
            raise Unmeasured(response.finish, DETAILS_BY_FINISH[response.finish], by="subject")
        if self.label_parser:
            item.extra["class"] = await run_in_thread_if_large(
                len(output), self.label_parser.parse, response.text
            )
        for measure in (*self.class_measures, *self.similarity_measures):
            if (name := measure.get_metric_name(trial.role)) and item.unscored.get(name) == NOT_RUN:
                try:
                    item.set_score(
                        name, await self._compute_builtin_measure(measure, trial, output, original)
                    )
                except Unmeasured as error:
                    if measure not in self.embedding_measures:  # no instrument is involved
                        error.by = "subject"
                    item.mark_unscored(error, [name])
        if self.scorer_measures:
            await self._apply_scorers(trial, response)

    async def _compute_builtin_measure(
        self, measure: Measure, trial: Trial, output: str, original_output: str
    ) -> float:
        predicted_class = trial.item.predicted_class
        if measure is UNANSWERED:
            return int(predicted_class is None)
        if measure is ACCURACY:
            label = normalize_label(trial.input.case.label or "")
            return int(predicted_class is not None and normalize_label(predicted_class) == label)
        if measure is FLIP:
            if trial.original.item.predicted_class is None:
                raise Unmeasured(
                    "no_class", "The original's reply does not name exactly one class."
                )
            return int(predicted_class != trial.original.item.predicted_class)
        if measure is COSINE:
            return await self._compute_cosine(original_output, output, compute_reference_cosine)
        if measure is INPUT_COSINE:
            return await self._compute_cosine(trial.original.text, trial.text)
        if measure is TEMPLATED_INPUT_COSINE:
            if (
                trial.target.template.text == "{input}"
                and INPUT_COSINE.variant in trial.item.scores
            ):
                return trial.item.scores[INPUT_COSINE.variant]
            return await self._compute_cosine(trial.original.prompt, trial.prompt)
        overlap = compute_ioo if measure is IOO else compute_word_ioo
        return await run_in_thread_if_large(
            len(original_output) + len(output), overlap, original_output, output
        )

    async def _compute_cosine(
        self, original: str, other: str, compare: Callable[..., float] = compute_cosine
    ) -> float:
        """Return the cosine of two texts. `original` is embedded once for all of its trials."""
        if other == original:
            return 1.0
        embedder = await select_embedder_by_language(self.session, self.embedder, [original, other])
        if (embedder, original) not in self._original_embeddings:
            embedding = self.session.embed_texts(embedder, [original])
            self._original_embeddings[embedder, original] = asyncio.create_task(embedding)
        [first], [second] = await asyncio.gather(
            self._original_embeddings[embedder, original],
            self.session.embed_texts(embedder, [other]),
        )
        return compare(first, second)

    def _select_scorers(self, study_input: StudyInput, role: Role) -> list[AnyScorer]:
        """Return the case's scorers, without any that would compare an original with itself."""
        scorers = self.scorers.get_scorers_for_case(study_input.case)
        return [
            scorer
            for scorer in scorers
            if role != "original" or not _needs_original_as_reference(scorer, study_input)
        ]

    def _build_item_with_scorer_metrics(self, trial: Trial, scorers: Iterable[AnyScorer]) -> Item:
        """Return a temporary item with the trial's pending metrics, under the scorers' names."""
        pending_metrics = trial.item.pending_metrics
        names = (name for scorer in scorers for name in scorer.get_all_metrics(trial.input.case))
        pending_names = (
            name
            for name in names
            if self.scorer_measures[name].get_metric_name(trial.role) in pending_metrics
        )
        return Item(
            id=trial.id, unit=trial.input.unit, unscored=build_pending_reasons(pending_names)
        )

    async def _apply_scorers(self, trial: Trial, response: Response) -> None:
        """Score `response` against the unedited input, which is what the user intended to ask."""
        scorers_by_need: dict[bool, list[AnyScorer]] = {}
        for scorer in self._select_scorers(trial.input, trial.role):
            needs_original = _needs_original_as_reference(scorer, trial.input)
            scorers_by_need.setdefault(needs_original, []).append(scorer)
        for needs_original in sorted(scorers_by_need):
            scratch_item = self._build_item_with_scorer_metrics(
                trial, scorers_by_need[needs_original]
            )
            trial_names = {
                name: str(self.scorer_measures[name].get_metric_name(trial.role))
                for name in scratch_item.pending_metrics
            }
            case = (
                _build_case_with_original_reference(trial) if needs_original else trial.scoring_case
            )
            await self.scorers.run_pending_scorers(case, response, scratch_item)
            _copy_results_renaming_metrics(scratch_item, trial.item, trial_names)


def _copy_results_renaming_metrics(
    source: Item, target: Item, target_names: Mapping[str, str]
) -> None:
    """Copy the results of `source` to `target`, renaming the metrics by `target_names`."""
    for name, value in source.scores.items():
        target.set_score(target_names[name], value, source.weights.get(name))
    for name in source.not_applicable:
        target.mark_not_applicable(target_names[name])
    for name, reason in source.unscored.items():
        error = Unmeasured(reason, source.error or "", by=source.failed_by.get(name))
        target.mark_unscored(error, [target_names[name]])
    target.evidence |= source.evidence


def _needs_original_as_reference(scorer: AnyScorer, study_input: StudyInput) -> bool:
    """Return whether `scorer` needs a reference or expected tool calls that the case lacks."""
    expectations = {
        "reference": study_input.case.reference,
        "expected_tools": study_input.case.expected_tools,
    }
    return any(
        field in scorer.required_fields and value is None for field, value in expectations.items()
    )


def _build_case_with_original_reference(trial: Trial) -> RobustnessCase:
    case, original = trial.scoring_case, trial.original.item
    calls = [call for message in original.output_messages for call in message.tool_calls]
    calls = [replace(call, arguments=trial.adapt_original_output(call.arguments)) for call in calls]
    return fill_missing_expectations(
        case, trial.adapt_original_output(original.output or ""), calls
    )


def fill_missing_expectations(
    case: RobustnessCase, reference: str, tool_calls: Sequence[ToolCall]
) -> RobustnessCase:
    """Return `case` with `reference` and `tool_calls` as defaults for its expected values."""
    return replace(
        case,
        reference=reference if case.reference is None else case.reference,
        expected_tools=tool_calls if case.expected_tools is None else case.expected_tools,
    )
