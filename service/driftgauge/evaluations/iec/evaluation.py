"""The `iec` evaluation: instruction load at the points that the request specifies."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, override

from driftgauge.core.score import Metric
from driftgauge.evaluations.base import EvaluationRequest, ModelRequest, Summary, Task
from driftgauge.evaluations.iec.base import (
    IecItem,
    RewritingEvaluation,
    RewritingTrial,
    set_ratio_scores,
)
from driftgauge.evaluations.iec.curves import AnswerResult, LookupResult, build_curves
from driftgauge.evaluations.iec.design import Loads, format_point
from driftgauge.hashing import create_rng
from driftgauge.models.session import Session
from driftgauge.providers.types import Call
from driftgauge.text.iec.exercise import LOOKUP_TEMPLATE
from driftgauge.text.iec.scoring import (
    RATIO_METRICS,
    Tally,
    count_words_by_outcome,
    is_lookup_correct,
)

LOOKUP_ACCURACY = "lookup_accuracy"
METRICS = {
    "p_sync": Metric(about="The share of words at which the model kept its place in the text."),
    "rule_accuracy": Metric(
        about="Where it kept its place, the share of replacements that it made."
    ),
    "misfire_rate": Metric(
        "lower", about="The share of words without a rule that it replaced anyway."
    ),
    "p_correct": Metric(about="The share of all words that came out right, in their place."),
    LOOKUP_ACCURACY: Metric(
        about="How often it named a word's replacement, when asked for only that."
    ),
}


@dataclass(frozen=True, kw_only=True)
class IecRequest(ModelRequest, Loads):
    lookup: Annotated[
        bool, "Also send each rule list alone, and ask for one word's replacement."
    ] = False


class FixedPointsEvaluation[RequestT: EvaluationRequest](RewritingEvaluation[RequestT]):
    """The scores and curves of an `iec` report, for both generated and recorded answers."""

    kind = "iec"
    facets = ("point", "group")
    metrics = {name: METRICS[name] for name in RATIO_METRICS}

    def score_item(self, item: IecItem, tally: Tally) -> None:
        """Set the ratio scores and the word counts of `item` from `tally`."""
        set_ratio_scores(item, RATIO_METRICS, tally.total)
        item.words = count_words_by_outcome([tally])

    @override
    def summarize_items(self, items: Sequence[IecItem]) -> Summary:
        answers, lookups = [], []
        for item in items:
            point = self.trials_by_id[item.id].point
            if "p_sync" in item.scores and (tally := self.get_tally(item)):
                answers.append(AnswerResult(point, tally))
            if LOOKUP_ACCURACY in item.scores:
                position = self._choose_lookup_rule_index(item) + 1
                lookups.append(LookupResult(point.rules, position, item.scores[LOOKUP_ACCURACY]))
        summary = super().summarize_items(items)
        summary.sections["words"] = count_words_by_outcome([answer.tally for answer in answers])
        summary.sections["curves"] = build_curves(answers, lookups)
        summary.notes += self.build_loop_and_token_cap_notes(items)
        return summary

    def _choose_lookup_rule_index(self, item: IecItem) -> int:
        """Return the seeded index of the rule that the lookup of `item` asks for."""
        rule_count = self.trials_by_id[item.id].point.rules
        return create_rng(self.seed, "lookup", item.id).randrange(rule_count)


class Iec(FixedPointsEvaluation[IecRequest]):
    """Measure how well a model applies many replacement rules to a text.

    Reports `p_sync`, `rule_accuracy`, `misfire_rate` and `p_correct`, by point and as `curves`
    against five loads. With `lookup`, it also reports `lookup_accuracy`.
    """

    Request = IecRequest
    example = {
        "model": "local",
        "points": [{"distinct_words": 5, "repeats": 2, "rules": 1}],
        "samples": 2,
    }

    def __init__(self, request: IecRequest, session: Session) -> None:
        super().__init__(request, session)
        if request.lookup:
            self.metrics = {**self.metrics, LOOKUP_ACCURACY: METRICS[LOOKUP_ACCURACY]}

    @override
    def describe_test(self) -> Mapping[str, object]:
        points = self.exercise_generator.expand_to_exercise_points(self.request)
        return {
            **self.exercise_generator.describe_test(),
            "points": sorted(Counter(map(format_point, points)).items()),
            "lookup": self.request.lookup and LOOKUP_TEMPLATE,
        }

    @override
    def plan_tasks(self) -> Iterator[Task[IecItem]]:
        points = self.exercise_generator.expand_to_exercise_points(self.request)
        for id, point, exercise in self.exercise_generator.generate_exercises(points):
            yield self.register_trial_and_create_task(
                id, RewritingTrial(point, exercise), self.metrics, point=format_point(point)
            )

    @override
    def estimate_calls(self, task: Task[IecItem]) -> Iterable[tuple[str, Call]]:
        item = task.items[0]
        needs_rewrite = "p_sync" in item.pending_metrics
        calls = [*super().estimate_calls(task)] if needs_rewrite else []
        is_too_long = needs_rewrite and not calls
        if LOOKUP_ACCURACY in item.pending_metrics and not is_too_long:
            calls.append((self.request.model, self._build_lookup_call(item)[1]))
        return calls

    @override
    async def measure_task(self, task: Task[IecItem]) -> None:
        item = task.items[0]
        if "p_sync" in item.pending_metrics:
            self.score_item(item, await self.request_and_tally_rewrite(item))
        if LOOKUP_ACCURACY in item.pending_metrics:
            word, call = self._build_lookup_call(item)
            reply = await self.subject_model.send_call(call)
            self.subject_model.require_finished(reply)
            item.lookup = {"word": word, "answer": reply.text}
            exercise = self.trials_by_id[item.id].exercise
            item.set_score(LOOKUP_ACCURACY, int(is_lookup_correct(exercise, word, reply.text)))

    def _build_lookup_call(self, item: IecItem) -> tuple[str, Call]:
        exercise = self.trials_by_id[item.id].exercise
        word = list(exercise.rules)[self._choose_lookup_rule_index(item)]
        prompt = exercise.render_prompt(LOOKUP_TEMPLATE, word=word)
        return word, self.subject_model.build_call(prompt, f"{item.id}/lookup", expected_tokens=4)
