"""The support that contexts give each output sentence, by entailment and word overlap."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import override

from driftgauge.core.case import Case, Response
from driftgauge.core.score import Score
from driftgauge.errors import Unmeasured
from driftgauge.models.entailment import ENTAILMENT, EntailmentLogOdds, infer_entailment
from driftgauge.scorers.base import ScorerOptions
from driftgauge.scorers.local_classifiers import ClassifierScorer
from driftgauge.scorers.signals import require_nonempty_output
from driftgauge.serialization.records import to_json_value
from driftgauge.text.grounding.claims import extract_claims
from driftgauge.text.grounding.lexical_grounding import ContextIndex, LexicalMatch
from driftgauge.text.signals.language import ENGLISH, is_outside_languages

MAX_SENTENCES = 1_000
SUPPORT_THRESHOLD = 0.5
LOGIT_SCALE = 0.4  # calibrates the overconfident entailment model
MISMATCH_FACTOR = 0.4  # multiplies the score if a number, a name or a negation differs


@dataclass(frozen=True, kw_only=True)
class GroundednessOptions(ScorerOptions):
    """How well the contexts support the output's sentences, on average, from 0 to 1."""


@dataclass(frozen=True, slots=True)
class SentenceSupport:
    """The evidence for one sentence. `changed` lists the terms that the contexts do not match."""

    sentence: str
    score: float
    passage: str  # the passage that determined the score
    changed: Sequence[str] = ()


class Groundedness(ClassifierScorer[GroundednessOptions]):
    Options = GroundednessOptions
    required_fields = ("output", "contexts")
    model_name = ENTAILMENT
    version = 2

    @override
    async def score(self, case: Case, response: Response) -> Score:
        require_nonempty_output(response)
        matches = await asyncio.to_thread(
            match_claims_lexically, response.text, response.contexts or ()
        )
        if not matches:
            return Score(evidence={"sentences": []})
        pairs = [*{(premise, match.claim) for match in matches for premise in match.premises}]
        log_odds = await infer_entailment(self.context.session, pairs)
        log_odds_by_pair = dict(zip(pairs, log_odds, strict=True))
        sentences = []
        for match in matches:
            inferences = [log_odds_by_pair[premise, match.claim] for premise in match.premises]
            sentences.append(score_sentence(match, inferences))
        unsupported = [entry.sentence for entry in sentences if entry.score < SUPPORT_THRESHOLD]
        evidence = {"unsupported": unsupported, "sentences": to_json_value(sentences)}
        return Score(fmean(entry.score for entry in sentences), evidence)


def match_claims_lexically(output: str, contexts: Sequence[str]) -> list[LexicalMatch]:
    """Return the lexical match in `contexts` of each claim in `output`.

    Raises:
        Unmeasured: A text is not English, or the output has over `MAX_SENTENCES` claims.
    """
    if any(is_outside_languages(ENGLISH, text) for text in (output, *contexts)):
        detail = "`groundedness` reads only English. Use `faithfulness`, with a judge."
        raise Unmeasured("unreadable_text", detail, by="subject")
    if len(claims := extract_claims(output)) > MAX_SENTENCES:
        detail = f"The output has over {MAX_SENTENCES:,} sentences."
        raise Unmeasured("too_long", detail, by="subject")
    return [*map(ContextIndex(contexts).match_claim, claims)]


def score_sentence(match: LexicalMatch, inferences: Sequence[EntailmentLogOdds]) -> SentenceSupport:
    """Average the best entailment probability and the lexical overlap, then penalize mismatches."""
    if not inferences:  # the claim occurs verbatim in the contexts, or they are empty
        return SentenceSupport(
            match.claim, float(bool(match.closest_sentence)), match.closest_sentence
        )
    best_entailment, passage = max(
        zip((inference.entails for inference in inferences), match.premises, strict=True)
    )
    lexical_score = fmean(
        [match.bigram_overlap, match.closest_overlap, 1 / (1 + match.new_word_count)]
    )
    score = fmean([_to_calibrated_probability(best_entailment), lexical_score])
    changed = match.altered_terms
    if changed:
        score *= MISMATCH_FACTOR
    elif match.added_terms:
        # The model accepts any passage that contains the name, so test only the closest sentence.
        contradiction = _to_calibrated_probability(inferences[0].contradicts)
        score *= 1 - (1 - MISMATCH_FACTOR) * contradiction
        changed = match.added_terms if contradiction > 0.5 else ()
    evidence_passage = passage if score >= SUPPORT_THRESHOLD else match.closest_sentence
    return SentenceSupport(match.claim, round(score, 3), evidence_passage, changed)


def _to_calibrated_probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-LOGIT_SCALE * log_odds))
