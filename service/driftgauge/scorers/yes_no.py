"""Judge scorers that ask yes-or-no questions: correctness, rubric, context recall and precision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from textwrap import shorten
from typing import Annotated, ClassVar, override

from driftgauge.core.case import Case, Response
from driftgauge.core.score import Score
from driftgauge.errors import Unmeasured
from driftgauge.scorers import prompts
from driftgauge.scorers.base import ScorerOptions, ScoringContext
from driftgauge.scorers.claims import MAX_CLAIMS, Claim
from driftgauge.scorers.judge import (
    EXCERPT_CHARACTERS,
    MAX_CRITERIA_CHARACTERS,
    JudgeQuestion,
    JudgeScorer,
    build_numbered_question,
    build_unreadable_reply_evidence,
    collect_case_texts,
    find_case_fields_in_criteria,
    format_preceding_messages,
    gather_then_raise_first_error,
    hash_prompts,
)
from driftgauge.serialization.schema import Integer, Text
from driftgauge.text.segmentation import split_sentences


class SingleVerdictScorer[OptionsT: ScorerOptions](JudgeScorer[OptionsT]):
    """Asks the judge one question about the output, and scores 1 for yes."""

    is_binary = True
    prompt: ClassVar[prompts.Prompt]
    prompt_values: Mapping[str, str] = {}
    includes_contexts = True

    @override
    def plan_questions(self, case: Case, response: Response) -> Iterator[JudgeQuestion]:
        yield self._build_question(case, response)

    @override
    async def score(self, case: Case, response: Response) -> Score:
        if response.is_empty:
            return self.build_worst_score(case, "The output is empty.")
        question = self._build_question(case, response)
        [verdict] = await question.request_verdicts(self.context, 1)
        reason = {"reason": verdict.reason[:EXCERPT_CHARACTERS]} if verdict.reason else {}
        return Score(verdict.supported, {**reason, **build_unreadable_reply_evidence(question)})

    def _build_question(self, case: Case, response: Response) -> JudgeQuestion:
        texts = collect_case_texts(
            case, response.contexts if self.includes_contexts else None, self.criteria_fields
        )
        return JudgeQuestion(
            self.prompt, {**texts, "output": response.transcript}, self.prompt_values
        )


@dataclass(frozen=True, kw_only=True)
class CorrectnessOptions(ScorerOptions):
    """A judge finds that the output agrees with the reference."""


class Correctness(SingleVerdictScorer[CorrectnessOptions]):
    Options = CorrectnessOptions
    required_fields = ("output", "reference")
    prompt = prompts.CORRECTNESS_PROMPT
    version = hash_prompts(prompt)
    includes_contexts = False  # an incorrect passage must not justify an incorrect answer


@dataclass(frozen=True, kw_only=True)
class RubricOptions(ScorerOptions):
    """A judge finds that the output meets your criteria."""

    criteria: Annotated[
        str,
        Text(
            "A statement or question that is true or false.",
            min_length=1,
            max_length=MAX_CRITERIA_CHARACTERS,
        ),
    ]


class Rubric(SingleVerdictScorer[RubricOptions]):
    Options = RubricOptions
    prompt = prompts.RUBRIC_PROMPT
    version = hash_prompts(prompt)

    def __init__(self, options: RubricOptions, context: ScoringContext) -> None:
        super().__init__(options, context)
        self.prompt_values = {"criteria": options.criteria}
        self.criteria_fields = find_case_fields_in_criteria([options.criteria])
        self.required_fields = ("output", *self.criteria_fields)

    @property
    @override
    def metric_description(self) -> str:
        criteria = shorten(self.options.criteria, 300, placeholder=" …").removesuffix(".")
        return f"A judge finds that the output meets this: {criteria}."


@dataclass(frozen=True, kw_only=True)
class BatchOptions(ScorerOptions):
    per_call: Annotated[
        int, Integer(1, 100, "Verdicts per judge call. Use 1 for a small judge.")
    ] = 10


class MultiVerdictScorer[OptionsT: BatchOptions](JudgeScorer[OptionsT]):
    """Asks the judge for a verdict on each of several parts. An empty retrieval scores 0."""

    prompt: ClassVar[prompts.Prompt]
    tag: ClassVar[str]  # the tag that encloses the numbered parts

    def get_alternative_part_lists(self, case: Case, response: Response) -> list[Sequence[str]]:
        """Return one or more alternative lists of parts. The best list's score is kept."""
        raise NotImplementedError

    def get_background_texts(self, case: Case, response: Response) -> dict[str, str]:
        """Return the texts against which the parts are judged, by tag."""
        raise NotImplementedError

    def combine_verdicts(self, claims: Sequence[Claim]) -> Score:
        """Return the score of one list of judged parts."""
        raise NotImplementedError

    @override
    def plan_questions(self, case: Case, response: Response) -> Iterator[JudgeQuestion]:
        for parts in self.get_alternative_part_lists(case, response):
            for _, question in self._iter_batched_questions(
                parts, self.get_background_texts(case, response)
            ):
                yield question

    @override
    async def score(self, case: Case, response: Response) -> Score:
        if not any(map(str.strip, response.contexts or ())):
            return self.build_worst_score(case, "No context was retrieved.")
        texts = self.get_background_texts(case, response)
        scores = await gather_then_raise_first_error(
            self._judge_parts(parts, texts)
            for parts in self.get_alternative_part_lists(case, response)
        )
        return max(scores, key=lambda score: score.value or 0)

    async def _judge_parts(self, parts: Sequence[str], texts: Mapping[str, str]) -> Score:
        batches = list(self._iter_batched_questions(parts, texts))
        answers = await gather_then_raise_first_error(
            question.request_verdicts(self.context, len(batch_parts))
            for batch_parts, question in batches
        )
        verdicts = (verdict for answer in answers for verdict in answer)
        pairs = zip(parts, verdicts, strict=True)
        claims = [Claim(part, None, verdict.supported, verdict.reason) for part, verdict in pairs]
        score = self.combine_verdicts(claims)
        questions = [question for _, question in batches]
        return Score(score.value, score.evidence | build_unreadable_reply_evidence(*questions))

    def _iter_batched_questions(
        self, parts: Sequence[str], background_texts: Mapping[str, str]
    ) -> Iterator[tuple[Sequence[str], JudgeQuestion]]:
        for start in range(0, len(parts), self.options.per_call):
            batch_parts = parts[start : start + self.options.per_call]
            yield (
                batch_parts,
                build_numbered_question(self.prompt, background_texts, self.tag, batch_parts),
            )


@dataclass(frozen=True, kw_only=True)
class ContextRecallOptions(BatchOptions):
    """The share of the reference's sentences that the contexts support."""


class ContextRecall(MultiVerdictScorer[ContextRecallOptions]):
    Options = ContextRecallOptions
    required_fields = ("reference", "contexts")
    doubt_description = "The judge found some of the reference in the contexts, and some not."
    prompt, tag = prompts.CONTEXT_RECALL_PROMPT, "claims"
    version = hash_prompts(prompt)

    @override
    def validate_case(self, case: Case) -> None:
        if not all(any(map(str.isalnum, reference)) for reference in case.references):
            raise ValueError(f"The scorer '{self.name}' needs a reference that is not blank.")

    @override
    def get_alternative_part_lists(self, case: Case, response: Response) -> list[Sequence[str]]:
        return [split_sentences(reference) for reference in case.references]

    @override
    async def score(self, case: Case, response: Response) -> Score:
        if sum(map(len, self.get_alternative_part_lists(case, response))) > MAX_CLAIMS:
            raise Unmeasured("too_long", f"The reference has over {MAX_CLAIMS} sentences.")
        return await super().score(case, response)

    @override
    def get_background_texts(self, case: Case, response: Response) -> dict[str, str]:
        return {
            **format_preceding_messages(case, response),
            "context": "\n\n".join(response.contexts or ()),
        }

    @override
    def combine_verdicts(self, claims: Sequence[Claim]) -> Score:
        share = sum(claim.supported is True for claim in claims) / len(claims)
        return Score(share, {"claims": claims, "doubt": round(1 - abs(2 * share - 1), 3)})


@dataclass(frozen=True, kw_only=True)
class ContextPrecisionOptions(BatchOptions):
    """The average precision of the contexts: how highly the useful ones are ranked."""


class ContextPrecision(MultiVerdictScorer[ContextPrecisionOptions]):
    Options = ContextPrecisionOptions
    required_fields = ("input", "contexts")
    prompt, tag = prompts.CONTEXT_PRECISION_PROMPT, "passages"
    version = hash_prompts(prompt)

    @override
    def get_alternative_part_lists(self, case: Case, response: Response) -> list[Sequence[str]]:
        return [response.contexts or ()]

    @override
    def get_background_texts(self, case: Case, response: Response) -> dict[str, str]:
        return collect_case_texts(case, None) | format_preceding_messages(case, response)

    @override
    def combine_verdicts(self, claims: Sequence[Claim]) -> Score:
        useful = [claim.supported is True for claim in claims]
        cumulative_counts = enumerate(accumulate(useful), 1)
        precisions = [count / rank for rank, count in cumulative_counts if useful[rank - 1]]
        evidence = {"useful": useful, "reasons": [claim.reason for claim in claims]}
        return Score(sum(precisions) / (len(precisions) or 1), evidence)
