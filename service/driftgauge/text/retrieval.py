"""Passage splitting and BM25 search, used to select the context for a claim."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from driftgauge.text.segmentation import extract_terms, split_sentences

MAX_PASSAGE_LENGTH = 1_000  # characters: about 250 tokens of English
BM25_K1, BM25_B = 1.5, 0.75  # the standard BM25 parameters


def split_passages(text: str) -> Iterator[str]:
    """Yield passages of whole sentences, each at most `MAX_PASSAGE_LENGTH` characters long.

    A sentence is split only if it exceeds that length by itself.
    """
    passage = ""
    for sentence in split_sentences(text) if len(text) > MAX_PASSAGE_LENGTH else [text.strip()]:
        for start in range(0, len(sentence), MAX_PASSAGE_LENGTH):
            chunk = sentence[start : start + MAX_PASSAGE_LENGTH]
            if passage and len(passage) + len(chunk) >= MAX_PASSAGE_LENGTH:
                yield passage
                passage = ""
            passage = f"{passage} {chunk}" if passage else chunk
    if passage:
        yield passage


class PassageIndex:
    """A BM25 index over the passages of `texts`."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.passages = [passage for text in texts for passage in split_passages(text)]
        self._postings: dict[str, dict[int, int]] = defaultdict(dict)
        lengths = np.ones(len(self.passages))
        for i, passage in enumerate(self.passages):
            counts = Counter(extract_terms(passage))
            lengths[i] += counts.total()
            for term, count in counts.items():
                self._postings[term][i] = count
        self._length_norms = BM25_K1 * (
            1 - BM25_B + BM25_B * lengths * len(lengths) / max(lengths.sum(), 1)
        )

    def find_best_passage_indices(self, query: str, max_count: int) -> list[int]:
        """Return the indices in `passages` of the `count` best matches for `query`, best first."""
        scores = np.zeros(len(self.passages))
        for term in sorted(self._postings.keys() & set(extract_terms(query))):
            postings = self._postings[term]
            idf = math.log(1 + (len(scores) - len(postings) + 0.5) / (len(postings) + 0.5))
            indices, counts = list(postings), np.array(list(postings.values()))
            scores[indices] += idf * counts / (counts + self._length_norms[indices])
        return [*map(int, np.argsort(-scores, kind="stable")[:max_count])]
