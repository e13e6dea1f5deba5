"""Similarity metrics for batches of text pairs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated

from driftgauge.core.item import Item, build_pending_reasons
from driftgauge.core.score import Metric
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.models.embedder_selection import select_embedders_by_language
from driftgauge.models.session import Session
from driftgauge.providers.types import compute_cosine
from driftgauge.serialization.schema import Text
from driftgauge.text.overlap import MAX_CELLS, OVERLAP_METRICS

SIMILARITY_METRICS = {"ioo": Metric(), "ioo_words": Metric(), "cosine": Metric(scale=(-1, 1))}

MAX_REQUEST_CELLS = 20 * MAX_CELLS
MAX_DIFF_CHARACTERS = 1_000_000
MAX_LOCAL_CHARACTERS = 4_000_000
EMBEDDING_BATCH_PAIRS = 1024  # bounds the vectors in memory


@dataclass(frozen=True, slots=True)
class TextPair:
    reference: Annotated[str, Text("The reference text.")]
    candidate: Annotated[str, Text("The text to compare with `reference`.")]


def check_size_limits(
    pairs: Sequence[TextPair], *, uses_alignment: bool, uses_diff: bool, uses_local_embedder: bool
) -> None:
    """Raise InvalidRequest if `pairs` exceed the size limit of an operation that is in use."""
    characters = cells = 0
    for pair in pairs:
        reference_length, candidate_length = len(pair.reference), len(pair.candidate)
        characters += reference_length + candidate_length
        cells += min(reference_length * candidate_length, MAX_CELLS)
    for applies, size, limit, limit_description in (
        (
            uses_alignment,
            cells,
            MAX_REQUEST_CELLS,
            "for the products of the pairs' lengths, summed",
        ),
        (uses_diff, characters, MAX_DIFF_CHARACTERS, "characters with `diff`"),
        (
            uses_local_embedder,
            characters,
            MAX_LOCAL_CHARACTERS,
            "characters for a built-in embedder",
        ),
    ):
        if applies and size > limit:
            raise InvalidRequest(
                "pairs", f"The limit is {limit:,} {limit_description}. Split the request."
            )


def score_overlaps(pair: TextPair, metric_names: Collection[str]) -> Item:
    """Return the pair's item with its overlap scores, leaving `cosine` pending.

    Pairs with the same reference share a unit.
    """
    item = Item(id="", unit=pair.reference, unscored=build_pending_reasons(metric_names))
    for name in OVERLAP_METRICS.keys() & metric_names:
        try:
            item.set_score(name, OVERLAP_METRICS[name](pair.reference, pair.candidate))
        except Unmeasured as failure:
            item.mark_unscored(failure, [name])
    return item


async def score_cosines(
    pairs: Sequence[TextPair], items: Sequence[Item], session: Session, embedder: str
) -> None:
    """Embed `pairs` in batches, and record each cosine or failure in the parallel `items`."""
    for start in range(0, len(pairs), EMBEDDING_BATCH_PAIRS):
        batch = [
            (pair.reference, pair.candidate)
            for pair in pairs[start : start + EMBEDDING_BATCH_PAIRS]
        ]
        embedders = await select_embedders_by_language(session, embedder, batch)
        for name in dict.fromkeys(embedders):
            indexes = [index for index, chosen in enumerate(embedders) if chosen == name]
            vectors = await session.embed_texts(
                name, [text for index in indexes for text in batch[index]]
            )
            for index, reference_vector, candidate_vector in zip(
                indexes, vectors[::2], vectors[1::2], strict=True
            ):
                item = items[start + index]
                if name != embedder:
                    item.extra["embedder"] = name
                try:
                    item.set_score("cosine", compute_cosine(reference_vector, candidate_vector))
                except Unmeasured as failure:
                    item.mark_unscored(failure, ["cosine"])
