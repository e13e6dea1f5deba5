"""The base class of the IEC evaluations, which sends an exercise and scores the answer."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, override

from driftgauge.core.item import Item, build_pending_reasons
from driftgauge.errors import Unmeasured
from driftgauge.evaluations.base import Evaluation, EvaluationRequest, Task
from driftgauge.evaluations.iec.design import (
    ExerciseGenerator,
    PromptOptions,
    build_exercise_record,
)
from driftgauge.evaluations.subject import build_response_with_total_usage
from driftgauge.models.session import Session, estimate_input_tokens
from driftgauge.providers.types import NO_PARAMS, Call, TruncatedReplyError, estimate_text_tokens
from driftgauge.serialization.records import Always
from driftgauge.text.iec.exercise import Exercise, Point
from driftgauge.text.iec.scoring import (
    AnswerKey,
    OutcomeCounts,
    OutcomeRatio,
    Tally,
    exceeds_loop_length,
)

# The output cap, as a multiple of the expected tokens: enough to detect a loop, and it ends one.
OUTPUT_TOKEN_FACTOR = 2
PREAMBLE_TOKENS = 64


@dataclass(slots=True)
class RewritingTrial:
    """An exercise and, once it is answered, the word outcomes of the answer."""

    point: Point
    exercise: Exercise
    tally: Tally | None = None

    def tally_answer(self, answer: str) -> Tally:
        """Align `answer` with the expected text, and store and return the word outcomes."""
        self.tally = AnswerKey(self.exercise).count_answer_outcomes(answer)
        return self.tally


@dataclass(slots=True, kw_only=True)
class IecItem(Item):
    """An exercise and its answer, in the fields of the published instrument's records."""

    D: int = 0
    n: int = 0
    m: int = 0
    rules: Sequence[Sequence[str]] = ()
    source_text: str = ""
    answer: Always[str | None] = None
    status: Always[str] = "na"
    point: str | None = None
    loop: bool = False
    words: Mapping[str, int] | None = None  # word counts by outcome
    lookup: Mapping[str, str] | None = None

    @property
    @override
    def display_input(self) -> str:
        return "\n".join([*map(" -> ".join, self.rules), "", self.source_text])

    @property
    @override
    def display_output(self) -> str | None:
        return self.answer


class RewritingEvaluation[RequestT: EvaluationRequest](Evaluation[RequestT, IecItem]):
    """An evaluation in which each item is one text to rewrite, and is its own unit."""

    item_type = IecItem

    def __init__(self, request: RequestT, session: Session) -> None:
        super().__init__(request, session)
        self.prompt_options = request if isinstance(request, PromptOptions) else PromptOptions()
        self.exercise_generator = ExerciseGenerator(self.prompt_options)
        self.trials_by_id: dict[str, RewritingTrial] = {}
        self.is_reasoning_model = False

    @override
    def describe_subject(self) -> Mapping[str, object]:
        return {**super().describe_subject(), "template": self.exercise_generator.template}

    def register_trial_and_create_task(
        self, id: str, trial: RewritingTrial, metrics: Iterable[str], **item_fields: Any
    ) -> Task[IecItem]:
        """Register `trial` under `id`, and return a task whose item has `metrics` pending."""
        self.trials_by_id[id] = trial
        all_fields = build_exercise_record(trial.point, trial.exercise) | item_fields
        return Task(
            [IecItem(id=id, unit=id, unscored=build_pending_reasons(metrics), **all_fields)]
        )

    def build_rewrite_call(self, exercise: Exercise, seed_label: str) -> Call:
        """Return the call for `exercise`, with an output cap unless the caller has set one.

        Raises:
            Unmeasured: The expected answer exceeds a known token limit of the model.
        """
        expected_tokens = estimate_text_tokens(exercise.expected_output)
        call = self.subject_model.build_call(
            exercise.render_prompt(self.exercise_generator.template),
            seed_label,
            expected_tokens=expected_tokens,
        )
        model = self.session.catalog.get_model(self.model)
        limits = {
            "max_tokens": self._get_explicit_max_tokens(),
            "max_output_tokens": model.max_output_tokens,
            "context_tokens": model.context_tokens
            and model.context_tokens - estimate_input_tokens(call),
        }
        known_limits = {name: tokens for name, tokens in limits.items() if tokens is not None}
        for name, tokens in known_limits.items():
            if tokens < expected_tokens:
                raise Unmeasured(
                    "too_long",
                    f"Not sent: the answer needs about {expected_tokens:,} tokens, and the model's "
                    f"{name} leaves {max(tokens, 0):,}.",
                )
        if "max_tokens" in known_limits or self.is_reasoning_model:
            return call
        # Words from a custom vocabulary may take several tokens each.
        vocabulary_factor = 2 if self.prompt_options.vocabulary else 1
        token_cap = OUTPUT_TOKEN_FACTOR * expected_tokens * vocabulary_factor + PREAMBLE_TOKENS
        max_tokens = min([token_cap, *known_limits.values()])
        return replace(call, params=replace(call.params, max_tokens=max_tokens))

    @override
    def estimate_calls(self, task: Task[IecItem]) -> Iterable[tuple[str, Call]]:
        return self.estimate_exercise_calls(self.trials_by_id[task.items[0].id].exercise)

    def estimate_exercise_calls(self, exercise: Exercise) -> list[tuple[str, Call]]:
        """Return the call for `exercise` with its model's name, or none if it cannot be sent."""
        try:
            return [(self.model, self.build_rewrite_call(exercise, "estimate"))]
        except Unmeasured:
            return []

    async def request_and_tally_rewrite(self, item: IecItem) -> Tally:
        """Send the exercise of `item`, store the answer in it, and return the word outcomes.

        Raises:
            Unmeasured: The call failed, or the reply was truncated and is not a loop.
        """
        trial = self.trials_by_id[item.id]
        has_automatic_cap = not self.is_reasoning_model and self._get_explicit_max_tokens() is None
        call = await asyncio.to_thread(self.build_rewrite_call, trial.exercise, item.id)
        try:
            reply = await self.subject_model.send_call(call)
            self.usage.set_usage_scores(item, build_response_with_total_usage([reply]))
            self.subject_model.require_finished(reply)
            item.answer = reply.text
        except TruncatedReplyError as truncation:
            if has_automatic_cap and not truncation.text:  # reasoning tokens exhausted the cap
                self.is_reasoning_model = True
                return await self.request_and_tally_rewrite(item)
            item.answer, item.status = truncation.text, "api_error"
            if not exceeds_loop_length(trial.exercise, truncation.text):
                raise
            item.loop = True
        except Unmeasured as error:
            item.status = "na" if error.reason == "budget" else "api_error"
            raise
        item.status = "ok"
        return await asyncio.to_thread(trial.tally_answer, item.answer)

    def get_tally(self, item: IecItem) -> Tally | None:
        """Return the word outcomes of `item`, aligning its answer again if it was resumed."""
        trial, answer = self.trials_by_id[item.id], item.answer
        if trial.tally is None and item.status == "ok" and isinstance(answer, str):
            trial.tally_answer(answer)
        return trial.tally

    def build_loop_and_token_cap_notes(self, items: Sequence[IecItem]) -> list[str]:
        """Return the report notes on looping replies and on the removal of the output cap."""
        notes = []
        if loop_count := sum(item.loop is True for item in items):
            notes.append(
                f"Replies that looped until cut off, and are scored as they stand: {loop_count}"
            )
        if self.is_reasoning_model:
            notes.append("A reply was cut off before it began, so later ones had no token cap")
        return notes

    def _get_explicit_max_tokens(self) -> int | None:
        configured = self.session.catalog.get_model(self.model).settings.params or NO_PARAMS
        return self.subject_model.params.merge_with_defaults(configured).max_tokens


def set_ratio_scores(
    item: IecItem, ratios: Mapping[str, OutcomeRatio], counts: OutcomeCounts
) -> None:
    """Set a score of `item` for each ratio in `shares`, weighted by its denominator."""
    for name, share in ratios.items():
        events, trials = share.count_events_and_trials(counts).tolist()
        if trials:
            item.set_score(name, events / trials, trials)
        else:
            item.mark_not_applicable(name)
