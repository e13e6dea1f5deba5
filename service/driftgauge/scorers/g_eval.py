"""G-Eval (Liu et al. 2023): a rating by the caller's criteria, weighted by token probabilities."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Annotated, Any, override

from marshmallow import ValidationError

from driftgauge.core.case import Case, Response
from driftgauge.core.item import Item
from driftgauge.core.score import Metric, Score
from driftgauge.errors import Unmeasured
from driftgauge.hashing import compute_hash
from driftgauge.providers.types import Reply
from driftgauge.scorers.base import ScorerOptions, ScoringContext
from driftgauge.scorers.judge import (
    EXCERPT_CHARACTERS,
    MAX_CRITERIA_CHARACTERS,
    MAX_SAMPLES,
    JudgeQuestion,
    JudgeScorer,
    UnreadableReplyError,
    build_unreadable_reply_evidence,
    collect_case_texts,
    find_case_fields_in_criteria,
    hash_prompts,
)
from driftgauge.scorers.prompts import (
    DIMENSIONS,
    RATING_PROMPT,
    STEPS_PROMPT,
    STRING_SCHEMA,
    build_strict_object_schema,
)
from driftgauge.serialization.schema import BoundedList, Integer, Json, Text
from driftgauge.text.parsers.judge_replies import extract_reason_or_reply, parse_string_list
from driftgauge.text.parsers.ratings import (
    Rating,
    compute_rating_distribution,
    parse_rating,
)

MAX_STEPS = 50
PROMPTS_HASH = compute_hash(hash_prompts(STEPS_PROMPT, RATING_PROMPT), DIMENSIONS)


@dataclass(frozen=True, kw_only=True)
class GEvalOptions(ScorerOptions):
    """A judge rates the output by your criteria."""

    criteria: Annotated[
        str | None,
        Text(
            f"What makes an output good, or one of: {', '.join(DIMENSIONS)}.",
            min_length=1,
            max_length=MAX_CRITERIA_CHARACTERS,
        ),
    ] = None
    steps: Annotated[
        Sequence[str] | None,
        BoundedList(
            Text(min_length=1, max_length=MAX_CRITERIA_CHARACTERS),
            "The evaluation steps. By default, the judge generates them once per run.",
            min_length=0,
            max_length=MAX_STEPS,
        ),
    ] = None
    scale: Annotated[
        Sequence[int],
        BoundedList(Integer(0, 100), "The lowest and highest rating.", min_length=2, max_length=2),
    ] = (1, 5)
    samples: Annotated[
        int, Integer(1, MAX_SAMPLES, "Ratings to average if the judge returns no logprobs.")
    ] = 5

    def __post_init__(self) -> None:
        if self.scale[0] >= self.scale[1]:
            raise ValidationError(
                f"`scale` must be [low, high] with low < high, not {list(self.scale)}.", "scale"
            )
        if not (self.criteria or self.steps or self.name in DIMENSIONS):
            raise ValidationError(
                f"Give `criteria`, `steps` or a built-in dimension: {', '.join(DIMENSIONS)}.",
                "criteria",
            )


class GEval(JudgeScorer[GEvalOptions]):
    Options = GEvalOptions
    doubt_description = "The judge's ratings were spread out."
    version = compute_hash(PROMPTS_HASH, 3)  # the number is the rating parser's version

    def __init__(self, options: GEvalOptions, context: ScoringContext) -> None:
        super().__init__(options, context)
        low, high = options.scale
        self.scale = (low, high)
        self.metric = Metric(scale=(low, high))
        self.schema = build_strict_object_schema(
            score={"type": "integer", "minimum": low, "maximum": high}, reason=STRING_SCHEMA
        )
        criteria = options.criteria or (self.name if self.name in DIMENSIONS else "")
        self.criteria, steps = DIMENSIONS.get(criteria.lower(), (criteria, None))
        self.steps: Sequence[str] | None = steps if options.steps is None else options.steps
        custom_criteria = None if criteria.lower() in DIMENSIONS else criteria
        self.criteria_fields = find_case_fields_in_criteria(
            [custom_criteria, *(options.steps or ())]
        )
        self.required_fields = ("output", *self.criteria_fields)
        self.preparation_error: Unmeasured | None = None

    @property
    @override
    def metric_description(self) -> str:
        criteria = shorten(self.criteria or " ".join(self.steps or ()), 300, placeholder=" …")
        return f"A judge's rating of the output, by this: {criteria.removesuffix('.')}."

    @override
    async def prepare_run(self, prior_state: Json | None) -> Json | None:
        session, samples = self.context.session, self.options.samples
        if session.is_dry_run and samples > 1:
            session.add_note(
                f"{self.name}: a judge without logprobs takes {samples} calls for each case, not 1."
            )
        if self.steps is not None:
            return None
        prior_steps = prior_state.get("steps") if isinstance(prior_state, dict) else None
        if isinstance(prior_steps, list) and all(isinstance(step, str) for step in prior_steps):
            self.steps = prior_steps[:MAX_STEPS]
        else:
            try:
                question = JudgeQuestion(STEPS_PROMPT, {}, {"criteria": self.criteria})
                self.steps = (await question.request_answer(self.context, _parse_steps))[:MAX_STEPS]
            except UnreadableReplyError:
                self.steps = []
            except Unmeasured as failure:  # scores without steps would not be comparable
                self.preparation_error = failure
                return None
        return {"name": self.name, "steps": self.steps}

    @override
    def plan_questions(self, case: Case, response: Response) -> Iterator[JudgeQuestion]:
        yield self._build_rating_question(case, response)

    @override
    def count_judge_calls(self, case: Case, response: Response) -> int:
        return 1

    @override
    async def score(self, case: Case, response: Response) -> Score:
        if self.preparation_error:
            raise Unmeasured(self.preparation_error.reason, self.preparation_error.detail)
        question = self._build_rating_question(case, response)
        judged_text = "\n".join(question.texts.values())

        def parse_reply(reply: Reply) -> tuple[Reply, Rating] | None:
            rating = parse_rating(reply.text, self.scale, judged_text, self.name)
            return (reply, rating) if rating else None

        reply, rating = await question.request_answer(self.context, parse_reply)
        evidence = {
            "steps": self.steps or [],
            "reason": extract_reason_or_reply(reply.text)[:EXCERPT_CHARACTERS],
        }
        evidence |= build_unreadable_reply_evidence(question)
        tokens = [(token.text, token.alternatives) for token in reply.tokens or ()]
        if probabilities := compute_rating_distribution(reply.text, rating, tokens, self.scale):
            rounded = {str(value): round(p, 6) for value, p in probabilities.items()}
            return self._build_weighted_mean_score(
                probabilities, {**evidence, "method": "logprobs", "probabilities": rounded}
            )

        question.logprobs = False
        extra_samples = await question.sample_answers(
            self.context, parse_reply, self.options.samples
        )
        ratings = [rating.value, *(sample.value for _, sample in extra_samples)]
        sampled = {"method": "sampled", "ratings": ratings, "samples": question.call_count}
        return self._build_weighted_mean_score(Counter(ratings), {**evidence, **sampled})

    @override
    def build_notes(self, items: Sequence[Item]) -> Iterator[str]:
        evidences = [item.evidence.get(self.name, {}) for item in items]
        methods = Counter(evidence.get("method") for evidence in evidences)
        if self.steps == [] and self.options.steps is None:
            yield f"{self.name}: the judge's steps could not be read, so it had only the criteria."
        if methods["logprobs"]:
            yield f"{self.name}: {methods['logprobs']:,} scores are weighted by logprobs."
        if methods["sampled"]:
            readable_count = sum(len(evidence.get("ratings", ())) for evidence in evidences)
            sample_count = sum(evidence.get("samples", 0) for evidence in evidences)
            yield (
                f"{self.name}: {methods['sampled']:,} scores are means of sampled ratings, since "
                "no token probabilities covered the rating; "
                f"{readable_count:,} of {sample_count:,} could be read."
            )

    def _build_weighted_mean_score(
        self, weight_by_rating: Mapping[Any, float], evidence: Json
    ) -> Score:
        """Return the weighted mean rating. `doubt` is the standard deviation over its maximum."""
        low, high = self.scale
        total = sum(weight_by_rating.values())
        mean = sum(value * weight for value, weight in weight_by_rating.items()) / total
        variance = (
            sum((value - mean) ** 2 * weight for value, weight in weight_by_rating.items()) / total
        )
        doubt = round(2 * math.sqrt(variance) / (high - low), 3)
        return Score(min(max(mean, low), high), {**evidence, "doubt": doubt})

    def _build_rating_question(self, case: Case, response: Response) -> JudgeQuestion:
        rubric = [f"Criteria:\n{self.criteria}"] if self.criteria else []
        if self.steps:
            rubric.append("Steps:" + "".join(f"\n- {step}" for step in self.steps))
        low, high = map(str, self.scale)
        texts = collect_case_texts(case, response.contexts, self.criteria_fields)
        return JudgeQuestion(
            RATING_PROMPT,
            {**texts, "output": response.transcript},
            {"low": low, "high": high, "rubric": "\n\n".join(rubric)},
            self.schema,
            # If the first reply has no logprobs, it serves as the first sample.
            temperature=1 if self.options.samples > 1 else 0,
            logprobs=True,
        )


def _parse_steps(reply: Reply) -> list[str] | None:
    return parse_string_list(reply.text, ("steps",)) or None
