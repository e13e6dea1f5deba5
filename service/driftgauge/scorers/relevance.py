"""Answer relevance and context relevance, as the RAGAS paper defines them (Es et al. 2023)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, override

from driftgauge.core.case import Case, Response
from driftgauge.core.item import Item
from driftgauge.core.score import Metric, Score
from driftgauge.providers.types import compute_cosine
from driftgauge.scorers.base import ScorerOptions, run_in_thread_if_large
from driftgauge.scorers.judge import (
    JudgeQuestion,
    JudgeScorer,
    build_unreadable_reply_evidence,
    format_preceding_messages,
    hash_prompts,
)
from driftgauge.scorers.prompts import QUESTIONS_PROMPT, SENTENCES_PROMPT
from driftgauge.serialization.schema import Integer, Json
from driftgauge.text.parsers.judge_replies import parse_string_list, strip_bullet
from driftgauge.text.parsers.verdicts import parse_questions_and_evasive_flag
from driftgauge.text.segmentation import extract_terms, split_sentences


@dataclass(frozen=True, kw_only=True)
class AnswerRelevanceOptions(ScorerOptions):
    """How close the input is to questions that a judge writes from the output alone."""

    questions: Annotated[int, Integer(1, 20, "The number of questions to generate.")] = 3


class AnswerRelevance(JudgeScorer[AnswerRelevanceOptions]):
    Options = AnswerRelevanceOptions
    uses_embedder = True
    doubt_description = "The judge's questions were far apart in relevance."
    required_fields = ("input", "output")
    metric = Metric(scale=(-1, 1))
    version = hash_prompts(QUESTIONS_PROMPT)

    @override
    def plan_questions(self, case: Case, response: Response) -> Iterator[JudgeQuestion]:
        yield self._build_question(case, response)

    @override
    async def score(self, case: Case, response: Response) -> Score:
        question = self._build_question(case, response)
        generated: list[str] = []
        evasive = not response.text.strip()
        if not evasive:
            generated, evasive = await question.request_answer(
                self.context,
                lambda reply: parse_questions_and_evasive_flag(reply.text, response.text),
            )
        generated = generated[: self.options.questions]
        evidence = {
            "questions": generated,
            "evasive": evasive,
            **build_unreadable_reply_evidence(question),
        }
        if evasive:
            return Score(0, evidence)
        input_vector, *question_vectors = await self.context.embed_texts(
            case.question or case.transcript, *generated
        )
        cosines = [compute_cosine(input_vector, vector) for vector in question_vectors]
        doubt = round(min(1, max(cosines) - min(cosines)), 3)
        return Score(sum(cosines) / len(cosines), {**evidence, "cosines": cosines, "doubt": doubt})

    def _build_question(self, case: Case, response: Response) -> JudgeQuestion:
        count = str(self.options.questions)
        return JudgeQuestion(QUESTIONS_PROMPT, {"output": response.text}, {"count": count})


@dataclass(frozen=True, kw_only=True)
class ContextRelevanceOptions(ScorerOptions):
    """The share of the contexts' sentences that the input needs."""


class ContextRelevance(JudgeScorer[ContextRelevanceOptions]):
    Options = ContextRelevanceOptions
    doubt_description = "The judge picked sentences that are not in the context."
    required_fields = ("input", "contexts")
    version = hash_prompts(SENTENCES_PROMPT)

    @override
    def plan_questions(self, case: Case, response: Response) -> Iterator[JudgeQuestion]:
        yield self._build_question(case, response)

    @override
    async def score(self, case: Case, response: Response) -> Score:
        question = self._build_question(case, response)
        text = question.texts["context"]
        if not any(map(str.isalnum, text)):  # an empty retrieval must not raise the mean
            return Score(0, {"sentences": 0, "relevant": []})
        keys = ("sentences", "relevant_sentences")
        selected = await question.request_answer(
            self.context, lambda reply: parse_string_list(reply.text, keys, text)
        )
        matches = await run_in_thread_if_large(
            len(text), _match_context_sentences, selected, response.contexts
        )
        doubt = round(len(matches["not_in_context"]) / max(len(selected), 1), 3)
        evidence = {**matches, "doubt": doubt, **build_unreadable_reply_evidence(question)}
        return Score(len(matches["relevant"]) / matches["sentences"], evidence)

    @override
    def build_notes(self, items: Sequence[Item]) -> Iterator[str]:
        evidences = (item.evidence.get(self.name, {}) for item in items)
        if count := sum(bool(evidence.get("not_in_context")) for evidence in evidences):
            yield (
                f"{self.name}: in {count:,} cases the judge picked sentences that are not in the "
                "context. Those do not count, so the scores may be too low."
            )

    def _build_question(self, case: Case, response: Response) -> JudgeQuestion:
        context = "\n\n".join(response.contexts or ())
        return JudgeQuestion(
            SENTENCES_PROMPT,
            {"input": "", **format_preceding_messages(case, response), "context": context},
        )


def _match_context_sentences(selected: list[str], contexts: Sequence[str]) -> Json:
    """Match the `selected` sentences to those of `contexts`, ignoring case and punctuation."""
    all_sentences = [sentence for context in contexts for sentence in split_sentences(context)]
    sentences_by_key = {_normalize_sentence(sentence): sentence for sentence in all_sentences}
    relevant: dict[str, str] = {}
    unmatched = []
    for selection in selected:
        keys = [_normalize_sentence(selection)]
        if keys[0] not in sentences_by_key:  # the judge may have copied several sentences as one
            keys = [_normalize_sentence(sentence) for sentence in split_sentences(selection)]
        if matches := {key: sentences_by_key[key] for key in keys if key in sentences_by_key}:
            relevant |= matches
        else:
            unmatched.append(selection)
    return {
        "sentences": len(all_sentences),
        "relevant": [*relevant.values()],
        "not_in_context": unmatched,
    }


def _normalize_sentence(sentence: str) -> str:
    return " ".join(extract_terms(strip_bullet(sentence)))
