"""The request and reply of /v1/similarity, and scoring its batch of pairs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from marshmallow import fields

from driftgauge import metrics
from driftgauge.core.item import Item
from driftgauge.core.score import Estimate, Metric
from driftgauge.errors import Unmeasured
from driftgauge.models.catalog import Catalog
from driftgauge.providers.builtin.embedder import AUTO
from driftgauge.scorers.text_pairs import (
    SIMILARITY_METRICS,
    TextPair,
    check_size_limits,
    score_overlaps,
)
from driftgauge.serialization.records import Record
from driftgauge.serialization.schema import BoundedList, Choice, Json, Name, Number, Schema, Text
from driftgauge.stats.summary import summarize_metrics
from driftgauge.text.overlap import DiffSpan, compute_diff

type IterateCancellably = Callable[[Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True, kw_only=True)
class SimilarityRequest:
    pairs: Annotated[Sequence[TextPair], BoundedList(Record(TextPair), "The texts to compare.")]
    metrics: Annotated[
        Sequence[str], BoundedList(Choice(SIMILARITY_METRICS), "What to measure.", max_length=3)
    ] = ("ioo", "cosine")
    embedder: Annotated[str, Name("The embedder for `cosine`.")] = AUTO
    diff: Annotated[bool, "Also give the spans in which the texts agree and differ."] = False


class PairSimilarity(Schema):
    ioo = Number(0, 1, "The share of the reference's characters kept, in order.", allow_none=True)
    ioo_words = Number(0, 1, "The share of its words kept, in order.", allow_none=True)
    cosine = Number(-1, 1, "The cosine of the two embeddings.", allow_none=True)
    embedder = Name("The one that `auto` chose, for a pair that is not all English.")
    diff = BoundedList(
        Record(DiffSpan), "Spans that tile both texts.", min_length=0, allow_none=True
    )
    unscored = fields.Dict(
        Name(), Name(), required=True, metadata={"description": "The reason for each null."}
    )
    error = Text("The cause of a null, and its remedy.")


class SimilarityReply(Schema):
    results = BoundedList(PairSimilarity, "One for each pair, in order.", required=True)
    metrics = fields.Dict(
        Name(),
        Record(Estimate),
        metadata={"description": "With several pairs: each mean, clustered on the reference."},
    )


def validate_and_score_overlaps(
    request: SimilarityRequest, catalog: Catalog, iterate_cancellably: IterateCancellably
) -> list[Item]:
    """Return an item per pair, with overlap metrics scored and any cosine pending.

    `iterate` wraps the loop over pairs, and may raise to cancel it.

    Raises:
        InvalidRequest: The embedder is not in `catalog`, or the pairs exceed a size limit.
    """
    definitions = _get_metric_definitions(request)
    embedder = catalog.get_embedder(request.embedder)
    check_size_limits(
        request.pairs,
        uses_alignment=definitions.keys() != {"cosine"},
        uses_diff=request.diff,
        uses_local_embedder="cosine" in definitions and embedder.abilities.local,
    )
    return [score_overlaps(pair, definitions) for pair in iterate_cancellably(request.pairs)]


def record_scores_and_build_reply(
    request: SimilarityRequest, items: Sequence[Item], iterate_cancellably: IterateCancellably
) -> Json:
    """Record the scored `items` in Prometheus, and return the reply with means and diffs."""
    definitions = _get_metric_definitions(request)
    metrics.export_item_scores("similarity", "none", items, definitions)
    summary = {"metrics": summarize_metrics(items, definitions)} if len(items) > 1 else {}
    results = [dict.fromkeys(definitions) | _serialize_item(item) for item in items]
    if request.diff:
        for pair, result in iterate_cancellably(zip(request.pairs, results, strict=True)):
            _add_diff(pair, result)
    return {"results": results, **summary}


def _get_metric_definitions(request: SimilarityRequest) -> dict[str, Metric]:
    return {name: SIMILARITY_METRICS[name] for name in request.metrics}


def _serialize_item(item: Item) -> Json:
    result = {**item.scores, **item.extra, "unscored": item.unscored}
    if item.error:
        result["error"] = item.error
    return result


def _add_diff(pair: TextPair, result: Json) -> None:
    try:
        result["diff"] = compute_diff(pair.reference, pair.candidate)
    except Unmeasured as failure:
        result["unscored"]["diff"] = failure.reason
        result.update(diff=None, error=failure.detail)
