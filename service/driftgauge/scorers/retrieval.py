"""Retrieval metrics (recall, precision, MRR and nDCG), as trec_eval defines them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, override
from unicodedata import normalize

from driftgauge.core.case import Case, Response
from driftgauge.core.score import Metric, Score
from driftgauge.scorers.base import Check, ScorerOptions
from driftgauge.serialization.schema import Integer

DESCRIPTIONS_BY_MEASURE = {
    "recall": "The share of the relevant passages that were retrieved.",
    "precision": "The share of the retrieved passages that are relevant.",
    "mrr": "The reciprocal rank of the first relevant passage.",
    "ndcg": "The discounted cumulative gain, as a share of that of the ideal order.",
}


@dataclass(frozen=True, kw_only=True)
class RetrievalOptions(ScorerOptions):
    """The `contexts`, best first, against the case's `reference_contexts`.

    Its metrics add `_recall`, `_precision`, `_mrr` and `_ndcg` to the scorer's name.
    """

    k: Annotated[int | None, Integer(1, 1_000, "The rank cutoff. By default, none.")] = None


class Retrieval(Check[RetrievalOptions]):
    Options = RetrievalOptions
    required_fields = ("contexts", "reference_contexts")

    @property
    @override
    def metrics(self) -> dict[str, Metric]:
        return {
            f"{self.name}_{name}": Metric(self.metric.better, about=about)
            for name, about in DESCRIPTIONS_BY_MEASURE.items()
        }

    @override
    def check(self, case: Case, response: Response) -> Score:
        if not (relevant := set(map(_normalize_passage, case.reference_contexts or ()))):
            return Score()
        k, retrieved = self.options.k, response.contexts or ()
        ranks = _find_relevant_ranks(retrieved[:k], relevant)
        values = {
            "recall": len(ranks) / len(relevant),
            "precision": len(ranks) / (k or len(retrieved) or 1),
            "mrr": 1 / ranks[0] if ranks else 0,
            "ndcg": _compute_dcg(ranks) / _compute_dcg(range(1, len(relevant) + 1)[:k]),
        }
        others = {f"{self.name}_{name}": value for name, value in values.items()}
        return Score(None, {"ranks": ranks, "wanted": len(relevant)}, others)


def _normalize_passage(passage: str) -> str:
    return " ".join(normalize("NFC", passage).split())


def _find_relevant_ranks(retrieved: Sequence[str], relevant: set[str]) -> list[int]:
    """Return the 1-based rank of the first occurrence of each `relevant` passage."""
    first_ranks: dict[str, int] = {}
    for rank, key in enumerate(map(_normalize_passage, retrieved), 1):
        if key in relevant:
            first_ranks.setdefault(key, rank)
    return [*first_ranks.values()]


def _compute_dcg(ranks: Iterable[int]) -> float:
    return sum(1 / math.log2(rank + 1) for rank in ranks)
