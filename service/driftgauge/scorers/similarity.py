"""Similarity of the output to reference texts: IOO, BLEU, ROUGE and embedding cosines."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, override
from unicodedata import normalize

import numpy as np
import regex
from rapidfuzz.distance import LCSseq

from driftgauge.core.case import Case, Response
from driftgauge.core.score import Metric, Score
from driftgauge.errors import Unmeasured
from driftgauge.models.embedder_selection import MULTILINGUAL, select_embedder_by_language
from driftgauge.providers.types import Vector, compute_reference_cosine, require_vector
from driftgauge.scorers.base import Check, Scorer, ScorerOptions, ScoringContext
from driftgauge.serialization.schema import BoundedList, Text
from driftgauge.text.overlap import MAX_CELLS, OVERLAP_METRICS
from driftgauge.text.segmentation import UNSPACED_SCRIPTS, extract_terms

MAX_REFERENCES = 1_000

_UNSPACED = regex.compile(UNSPACED_SCRIPTS)
_OTHER_UNSPACED = regex.compile(rf"(?V1)[{UNSPACED_SCRIPTS}--\p{{Han}}]")
_ASCII_TERM = regex.compile(r"[a-z0-9]+")


class OverlapCheck[OptionsT: ScorerOptions](Check[OptionsT]):
    """Compares the output with each reference, and keeps the best score."""

    required_fields = ("output", "reference")

    def compare_texts(self, reference: str, output: str) -> Score:
        """Return the score of `output` against one `reference`."""
        raise NotImplementedError

    @override
    def check(self, case: Case, response: Response) -> Score:
        scores = (self.compare_texts(reference, response.text) for reference in case.references)
        return max(scores, key=lambda score: score.value or 0)


@dataclass(frozen=True, kw_only=True)
class IooOptions(ScorerOptions):
    """The share of the reference that the output keeps, in order."""


class Ioo(OverlapCheck[IooOptions]):
    Options = IooOptions

    @override
    def compare_texts(self, reference: str, output: str) -> Score:
        return Score(OVERLAP_METRICS[self.type](reference, output))


@dataclass(frozen=True, kw_only=True)
class CosineOptions(ScorerOptions):
    """The cosine of the embeddings of the output and the reference."""


class Cosine(Scorer[CosineOptions]):
    Options = CosineOptions
    version = 2
    uses_embedder = True
    required_fields = ("output", "reference")
    metric = Metric(scale=(-1, 1))

    @override
    async def score(self, case: Case, response: Response) -> Score:
        *references, output = await self.context.embed_texts(*case.references, response.text)
        return Score(max(compute_reference_cosine(reference, output) for reference in references))


@dataclass(frozen=True, kw_only=True)
class BleuOptions(ScorerOptions):
    """sacreBLEU's sentence BLEU against the reference, from 0 to 1."""

    tokenize: Annotated[
        Literal["auto", "13a", "intl", "zh", "char", "none"],
        "sacreBLEU's tokenizer. `auto` is 13a, unless the reference's script has no spaces.",
    ] = "auto"


class Bleu(OverlapCheck[BleuOptions]):
    Options = BleuOptions
    version = 2

    def __init__(self, options: BleuOptions, context: ScoringContext) -> None:
        super().__init__(options, context)
        _load_bleu("13a")  # import sacreBLEU now: it is slow, and __init__ runs off the event loop

    @override
    def compare_texts(self, reference: str, output: str) -> Score:
        tokenize, evidence = self.options.tokenize, {}
        if not reference.strip():
            raise Unmeasured("empty_reference", "The reference has no word to compare with.")
        if tokenize == "auto" and not reference.isascii() and _UNSPACED.search(reference):
            tokenize = evidence["tokenize"] = "char" if _OTHER_UNSPACED.search(reference) else "zh"
        reference_tokens, output_tokens = (
            _tokenize_for_bleu(normalize("NFC", text), tokenize) for text in (reference, output)
        )
        match_counts = [_count_shared_ngrams(output_tokens, reference_tokens, 1)]
        for n in 2, 3, 4:
            can_match = match_counts[-1] >= 2  # a shared n-gram implies two shared (n-1)-grams
            count = _count_shared_ngrams(output_tokens, reference_tokens, n) if can_match else 0
            match_counts.append(count)
        ngram_counts = [_count_ngrams(output_tokens, n) for n in (1, 2, 3, 4)]
        bleu = _load_bleu("13a").compute_bleu(
            match_counts,
            ngram_counts,
            len(output_tokens),
            len(reference_tokens),
            smooth_method="exp",
            effective_order=True,
        )
        return Score(min(1, bleu.score / 100), evidence)


def _tokenize_for_bleu(text: str, tokenizer_name: str) -> list[str]:
    """Return sacreBLEU's tokens. `13a` is slow, so alphanumeric words, which it keeps, skip it."""
    if tokenizer_name not in ("auto", "13a"):
        return [*_load_bleu(tokenizer_name).tokenizer(text.rstrip()).split()]
    tokenizer, tokens = _load_bleu("13a").tokenizer, []
    for word in text.rstrip().replace("<skipped>", "").replace("-\n", "").split():
        if word.isalnum():
            tokens.append(word)
        else:
            tokens += tokenizer(word).split()
    return tokens


@cache
def _load_bleu(tokenizer_name: str) -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(tokenize=tokenizer_name)


@dataclass(frozen=True, kw_only=True)
class RougeOptions(ScorerOptions):
    """The words that the output shares with the reference: ROUGE, without stemming."""

    variant: Annotated[
        Literal["rougeL", "rouge1", "rouge2", "rouge3", "rouge4"],
        "The longest common subsequence of words, or shared n-grams.",
    ] = "rougeL"
    measure: Annotated[Literal["fmeasure", "precision", "recall"], "The ratio to report."] = (
        "fmeasure"
    )
    tokenize: Annotated[
        Literal["auto", "ascii", "unicode"],
        "`auto` and `unicode` keep the words of every language. `ascii` keeps a-z and 0-9, as "
        "rouge-score does.",
    ] = "auto"


class Rouge(OverlapCheck[RougeOptions]):
    Options = RougeOptions
    version = 2

    @override
    def compare_texts(self, reference: str, output: str) -> Score:
        tokenize = _split_ascii_terms if self.options.tokenize == "ascii" else extract_terms
        if not (reference_words := tokenize(reference)):
            raise Unmeasured("empty_reference", "The reference has no word to compare with.")
        shared_count, output_count, reference_count = _count_rouge_units(
            self.options.variant, tokenize(output), reference_words
        )
        ratios = {
            "precision": shared_count / max(output_count, 1),
            "recall": shared_count / max(reference_count, 1),
            "fmeasure": 2 * shared_count / max(output_count + reference_count, 1),
        }
        return Score(ratios[self.options.measure], ratios)


def _split_ascii_terms(text: str) -> list[str]:
    return [*_ASCII_TERM.findall(text.lower())]


def _count_rouge_units(
    variant: str, output: Sequence[str], reference: Sequence[str]
) -> tuple[int, int, int]:
    """Return the counts of shared units, output units and reference units."""
    if variant == "rougeL":
        if len(output) * len(reference) > MAX_CELLS:
            raise Unmeasured("too_long", "The texts are too long to align. Use rouge1 or rouge2.")
        return LCSseq.similarity(output, reference), len(output), len(reference)
    n = int(variant[-1])
    return (
        _count_shared_ngrams(output, reference, n),
        _count_ngrams(output, n),
        _count_ngrams(reference, n),
    )


def _count_ngrams(words: Sequence[str], n: int) -> int:
    """Return the number of n-grams in `words`."""
    return max(0, len(words) - n + 1)


def _count_shared_ngrams(output: Sequence[str], reference: Sequence[str], n: int) -> int:
    """Return the clipped count of n-grams that occur in both texts."""
    remaining, shared_count = Counter(_iter_ngrams(output, n)), 0
    for ngram in filter(remaining.__contains__, _iter_ngrams(reference, n)):
        if remaining[ngram]:
            remaining[ngram] -= 1
            shared_count += 1
    return shared_count


def _iter_ngrams(words: Sequence[str], n: int) -> Iterable[object]:
    return words if n == 1 else zip(*[words[i:] for i in range(n)], strict=False)


@dataclass(frozen=True, kw_only=True)
class NearestOptions(ScorerOptions):
    """The cosine of the output and the closest of some texts."""

    texts: Annotated[
        Sequence[str],
        BoundedList(Text(min_length=1), "Examples of good outputs.", max_length=MAX_REFERENCES),
    ]


class NearestReference(Scorer[NearestOptions]):
    Options = NearestOptions
    version = 2
    uses_embedder = True
    metric = Metric(scale=(-1, 1))

    def __init__(self, options: NearestOptions, context: ScoringContext) -> None:
        super().__init__(options, context)
        self._reference_embedder = ""  # the embedder that supports the language of `texts`
        self._vectors_by_embedder: dict[str, Vector] = {}
        self._embedding_lock = asyncio.Lock()

    @override
    async def score(self, case: Case, response: Response) -> Score:
        session, texts = self.context.session, self.options.texts
        embedder = await select_embedder_by_language(
            session, self.context.embedder, [response.text]
        )
        async with self._embedding_lock:
            if not self._reference_embedder:
                self._reference_embedder = await select_embedder_by_language(
                    session, self.context.embedder, texts
                )
            embedder = MULTILINGUAL if self._reference_embedder == MULTILINGUAL else embedder
            if embedder not in self._vectors_by_embedder:
                vectors = await session.embed_texts(embedder, texts)
                self._vectors_by_embedder[embedder] = np.array([*map(require_vector, vectors)])
        references = self._vectors_by_embedder[embedder]
        [output] = await session.embed_texts(embedder, [response.text])
        nearest_index = 0 if isinstance(output, Unmeasured) else (references @ output).argmax()
        return Score(compute_reference_cosine(references[nearest_index], output))
