"""Claim verification: faithfulness (Es et al. 2023) and FActScore (Min et al. 2023)."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, override

from driftgauge.core.case import Case, Response
from driftgauge.core.score import Metric, Score
from driftgauge.errors import Unmeasured
from driftgauge.scorers.base import ScorerOptions
from driftgauge.scorers.judge import (
    JudgeQuestion,
    JudgeScorer,
    build_numbered_question,
    build_unreadable_reply_evidence,
    format_preceding_messages,
    gather_then_raise_first_error,
    hash_prompts,
)
from driftgauge.scorers.prompts import FACTS_PROMPT, STATEMENTS_PROMPT, VERIFY_PROMPT, Prompt
from driftgauge.serialization.schema import Integer
from driftgauge.text.parsers.judge_replies import parse_string_list
from driftgauge.text.retrieval import MAX_PASSAGE_LENGTH, PassageIndex

ABSTENTION_METRIC = "abstention_rate"
MAX_CLAIMS = 500
SUSPICIOUS_ABSTENTION_CHARACTERS = 500  # an output of this length rarely has no claims


@dataclass(frozen=True, kw_only=True)
class FaithfulnessOptions(ScorerOptions):
    """The share of the output's claims that its contexts support."""

    claims_per_call: Annotated[
        int, Integer(1, 100, "Claims verified per judge call. Use 1 for a small judge.")
    ] = 10


@dataclass(frozen=True, kw_only=True)
class FactScoreOptions(FaithfulnessOptions):
    """The share of the output's atomic facts that the best passages of its contexts support."""

    passages: Annotated[int, Integer(1, 50, "The number of passages retrieved per fact.")] = 5
    length_penalty: Annotated[
        bool, "Multiply by exp(1 - gamma / facts) where there are fewer than gamma."
    ] = False
    gamma: Annotated[int, Integer(1, MAX_CLAIMS, "The minimum fact count with no penalty.")] = 10


@dataclass(frozen=True, slots=True)
class Claim:
    """A claim and the judge's verdict on it, as written to the evidence."""

    claim: str
    passages: Sequence[int] | None = None  # the indexes of the retrieved passages
    supported: bool | None = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class ClaimBatch:
    """Claims that are verified in one judge call."""

    claims: Sequence[Claim]
    contexts: Sequence[str]
    passage_indexes: Sequence[int] = ()  # set if `contexts` are retrieved passages

    def build_verification_question(self) -> JudgeQuestion:
        texts = {"context": "\n\n".join(self.contexts)}
        return build_numbered_question(
            VERIFY_PROMPT, texts, "claims", [claim.claim for claim in self.claims]
        )


class ClaimScorer[OptionsT: FaithfulnessOptions](JudgeScorer[OptionsT]):
    """Asks the judge to split the output into claims, then to verify each against the contexts."""

    required_fields = ("output", "contexts")
    split_prompt: ClassVar[Prompt]

    @property
    @override
    def metrics(self) -> dict[str, Metric]:
        about = "The share of outputs that claim nothing."
        return {
            self.name: self.metric,
            ABSTENTION_METRIC: Metric("lower", label=ABSTENTION_METRIC, about=about),
        }

    @override
    def plan_questions(self, case: Case, response: Response) -> Iterator[JudgeQuestion]:
        yield self._build_claim_extraction_question(case, response)
        yield ClaimBatch(
            [Claim(response.text)], response.contexts or ()
        ).build_verification_question()

    @override
    def count_judge_calls(self, case: Case, response: Response) -> int:
        return 2

    @override
    async def score(self, case: Case, response: Response) -> Score:
        split_question = self._build_claim_extraction_question(case, response)
        texts = await self._extract_claims(split_question) if response.text.strip() else []
        if not texts:
            doubt = round(min(1, len(response.text) / SUSPICIOUS_ABSTENTION_CHARACTERS), 3)
            evidence = {
                "claims": [],
                "doubt": doubt,
                **build_unreadable_reply_evidence(split_question),
            }
            return Score(None, evidence, {ABSTENTION_METRIC: 1})
        contexts = response.contexts or ()
        batches = await self.build_batches(texts, contexts) if any(map(str.strip, contexts)) else []
        questions = [batch.build_verification_question() for batch in batches]
        try:
            verified = await gather_then_raise_first_error(
                map(self._verify_batch, batches, questions, strict=True)
            )
        except Unmeasured as failure:
            evidence = {
                "claims": [*map(Claim, texts)],
                **build_unreadable_reply_evidence(split_question, *questions),
            }
            return Score(None, evidence, {ABSTENTION_METRIC: 0}, failure=failure)
        claims = [claim for batch_claims in verified for claim in batch_claims]
        if not claims:
            claims = [Claim(text, supported=False, reason="There is no context.") for text in texts]
        supported_share = sum(claim.supported is True for claim in claims) / len(claims)
        evidence = {"claims": claims, "doubt": round(1 - abs(2 * supported_share - 1), 3)}
        passages: dict[int, str] = {}
        for batch in batches:
            passages.update(zip(batch.passage_indexes, batch.contexts, strict=False))
        if passages:
            evidence["passages"] = {str(index): passages[index] for index in sorted(passages)}
        evidence |= build_unreadable_reply_evidence(split_question, *questions)
        penalty = self.compute_length_multiplier(len(claims))
        return Score(supported_share * penalty, evidence, {ABSTENTION_METRIC: 0})

    async def build_batches(
        self, texts: Sequence[str], contexts: Sequence[str]
    ) -> list[ClaimBatch]:
        """Group the claims in `texts` into batches of at most `claims_per_call`."""
        claims, batch_size = [*map(Claim, texts)], self.options.claims_per_call
        return [
            ClaimBatch(claims[i : i + batch_size], contexts)
            for i in range(0, len(claims), batch_size)
        ]

    def compute_length_multiplier(self, claim_count: int) -> float:
        """Return the score's multiplier for an output with `claim_count` claims."""
        return 1

    def _build_claim_extraction_question(self, case: Case, response: Response) -> JudgeQuestion:
        return JudgeQuestion(
            self.split_prompt,
            {**format_preceding_messages(case, response), "output": response.text},
        )

    async def _extract_claims(self, question: JudgeQuestion) -> list[str]:
        judged_text, keys = "\n".join(question.texts.values()), ("claims", "statements", "facts")
        claims = await question.request_answer(
            self.context, lambda reply: parse_string_list(reply.text, keys, judged_text)
        )
        if len(claims) > MAX_CLAIMS:
            detail = f"Over {MAX_CLAIMS} claims. Score the output in parts."
            raise Unmeasured("too_long", detail, by="subject")
        return claims

    async def _verify_batch(self, batch: ClaimBatch, question: JudgeQuestion) -> list[Claim]:
        verdicts = await question.request_verdicts(self.context, len(batch.claims))
        return [
            Claim(claim.claim, claim.passages, verdict.supported, verdict.reason)
            for claim, verdict in zip(batch.claims, verdicts, strict=True)
        ]


class Faithfulness(ClaimScorer[FaithfulnessOptions]):
    Options = FaithfulnessOptions
    doubt_description = "The judge found some claims supported and some not."
    split_prompt = STATEMENTS_PROMPT
    version = hash_prompts(STATEMENTS_PROMPT, VERIFY_PROMPT)


class FactScore(ClaimScorer[FactScoreOptions]):
    Options = FactScoreOptions
    doubt_description = "The judge found some facts supported and some not."
    split_prompt = FACTS_PROMPT
    version = hash_prompts(FACTS_PROMPT, VERIFY_PROMPT)

    @override
    def plan_questions(self, case: Case, response: Response) -> Iterator[JudgeQuestion]:
        max_batch_characters = 2 * self.options.passages * MAX_PASSAGE_LENGTH
        retrieved = "\n\n".join(response.contexts or ())[:max_batch_characters]
        return super().plan_questions(case, replace(response, contexts=[retrieved]))

    @override
    async def build_batches(
        self, texts: Sequence[str], contexts: Sequence[str]
    ) -> list[ClaimBatch]:
        return await asyncio.to_thread(self._batch_with_retrieved_passages, texts, contexts)

    def _batch_with_retrieved_passages(
        self, claim_texts: Sequence[str], contexts: Sequence[str]
    ) -> list[ClaimBatch]:
        """Retrieve passages per fact, and batch adjacent facts up to twice `passages` in total."""
        index, passage_count = PassageIndex(contexts), self.options.passages
        groups: list[tuple[list[Claim], set[int]]] = [([], set())]
        for text in claim_texts:
            best_indexes = index.find_best_passage_indices(text, passage_count)
            batch_claims, batch_indexes = groups[-1]
            is_full = len(batch_claims) == self.options.claims_per_call
            if is_full or len({*batch_indexes, *best_indexes}) > 2 * passage_count:
                groups.append(([Claim(text, best_indexes)], set(best_indexes)))
            else:
                batch_claims.append(Claim(text, best_indexes))
                batch_indexes.update(best_indexes)
        return [
            ClaimBatch(
                facts, [index.passages[i] for i in sorted(batch_indexes)], sorted(batch_indexes)
            )
            for facts, batch_indexes in groups
        ]

    @override
    def compute_length_multiplier(self, claim_count: int) -> float:
        if not self.options.length_penalty:
            return 1
        return min(1, math.exp(1 - self.options.gamma / claim_count))
