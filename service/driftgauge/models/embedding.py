"""Embed texts of any length: split, batch, isolate failures and average the parts."""

import asyncio
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from driftgauge.errors import Unmeasured
from driftgauge.models.caller import ModelCaller
from driftgauge.models.cost_reservations import MESSAGE_OVERHEAD_TOKENS, CallSize
from driftgauge.models.model import Model
from driftgauge.models.secrets import sanitize_failure
from driftgauge.providers.base import Embedder, RemoteEmbedder
from driftgauge.providers.errors import (
    ProviderCrashError,
    build_bad_reply_error,
    convert_provider_exceptions,
    validate_usage,
)
from driftgauge.providers.types import (
    Embedded,
    Vector,
    build_empty_text_error,
    estimate_text_tokens,
)

type Result = Vector | Unmeasured

MIN_SPLIT_CHARACTERS = 200  # a shorter text cannot overflow a context window


async def embed_locally(
    provider: Embedder, model: Model, owner: Hashable, texts: Sequence[str]
) -> list[Result]:
    """Return a vector or an Unmeasured for each of `texts`, from an in-process embedder.

    If the embedder raises for the batch, each text is retried separately. `owner` identifies the
    request, for fair scheduling.
    """
    try:
        with convert_provider_exceptions():
            results = await provider.embed(texts, owner=owner)
            _check_vector_count(results, texts)
            return [
                result if isinstance(result, Unmeasured) else _to_vector(result)
                for result in results
            ]
    except Unmeasured as failure:
        if len(texts) == 1 or failure.reason == "download_failed":
            sanitize_failure(failure, model.name, model.possible_secrets)
            return [failure] * len(texts)
    return [(await embed_locally(provider, model, owner, [text]))[0] for text in texts]


async def embed_remotely(
    provider: RemoteEmbedder, caller: ModelCaller, texts: Sequence[str]
) -> list[Result]:
    """Return a unit vector or an Unmeasured for each of `texts`, from an embedding API.

    A text that exceeds the context is split, and gets the length-weighted mean of its parts.
    """
    # Use half of the limit: the count is an estimate, and some servers truncate silently.
    max_part_tokens = (caller.model.context_tokens or 0) // 2
    parts_by_text = [
        list(_split_text(text, max_part_tokens)) if text.strip() else [] for text in texts
    ]
    all_parts = [part for parts in parts_by_text for part in parts]
    batches = _iterate_batches(all_parts, provider.batch_size, provider.batch_tokens // 2)
    batch_results = await asyncio.gather(
        *(_embed_batch_with_bisection(provider, caller, batch) for batch in batches)
    )
    results = (result for batch in batch_results for result in batch)
    means = (
        _compute_weighted_unit_mean(parts, [next(results) for _ in parts])
        for parts in parts_by_text
    )
    return await asyncio.to_thread(lambda: list(means))


async def _embed_batch_with_bisection(
    provider: RemoteEmbedder, caller: ModelCaller, batch: Sequence[str]
) -> list[Result]:
    tokens = sum(map(estimate_text_tokens, batch))
    max_tokens = sum(len(text.encode()) + MESSAGE_OVERHEAD_TOKENS for text in batch)
    try:
        embedded = await caller.call_with_retries(
            lambda cap: _request_vectors(provider, batch), CallSize(tokens, max_tokens, 0, 1)
        )
    except Unmeasured as failure:
        # One text can fail a whole batch, so bisect the batch to isolate it.
        depends_on_text = failure.reason in ("context_overflow", "filtered", "rejected")
        if len(batch) > 1 and (depends_on_text or isinstance(failure, ProviderCrashError)):
            middle = len(batch) // 2
            return await _embed_batch_with_bisection(
                provider, caller, batch[:middle]
            ) + await _embed_batch_with_bisection(provider, caller, batch[middle:])
        if failure.reason == "context_overflow" and len(batch[0]) > MIN_SPLIT_CHARACTERS:
            halves = _split_in_half(batch[0])
            return [
                _compute_weighted_unit_mean(
                    halves, await _embed_batch_with_bisection(provider, caller, halves)
                )
            ]
        return [failure] * len(batch)
    return list(embedded.vectors)


async def _request_vectors(provider: RemoteEmbedder, batch: Sequence[str]) -> Embedded:
    """Make one attempt, and validate its result, because plugins are not type-checked."""
    embedded = await provider.embed_batch(batch)
    _check_vector_count(embedded.vectors, batch)
    validate_usage(embedded.input_tokens, embedded.output_tokens)
    return Embedded(
        [*map(_to_vector, embedded.vectors)], embedded.input_tokens, embedded.output_tokens
    )


def _check_vector_count(results: Sequence[Result], texts: Sequence[str]) -> None:
    if len(results) != len(texts):
        raise build_bad_reply_error("one vector for each text")


def _to_vector(values: Vector) -> Vector:
    vector = np.asarray(values, dtype=np.float32)
    if vector.ndim != 1:
        raise build_bad_reply_error("a list of one-dimensional vectors")
    return vector


def _split_text(text: str, max_tokens: int) -> Iterator[str]:
    if estimate_text_tokens(text) <= max_tokens or len(text) <= MIN_SPLIT_CHARACTERS:
        yield text
    else:
        for half in _split_in_half(text):
            yield from _split_text(half, max_tokens)


def _split_in_half(text: str) -> list[str]:
    middle = len(text) // 2
    space_index = text.find(" ", middle, middle + MIN_SPLIT_CHARACTERS // 4)
    split_index = max(middle, space_index)
    return [text[:split_index], text[split_index:]]


def _iterate_batches(texts: Sequence[str], max_texts: int, max_tokens: int) -> Iterator[list[str]]:
    batch: list[str] = []
    batch_tokens = 0
    for text in texts:
        tokens = estimate_text_tokens(text)
        if batch and (len(batch) == max_texts or batch_tokens + tokens > max_tokens):
            yield batch
            batch, batch_tokens = [], 0
        batch.append(text)
        batch_tokens += tokens
    if batch:
        yield batch


def _compute_weighted_unit_mean(text_parts: Sequence[str], results: Sequence[Result]) -> Result:
    """Return the normalized mean of `results`, weighted by the lengths of `parts`."""
    if not text_parts:
        return build_empty_text_error()
    vectors = []
    for result in results:
        if isinstance(result, Unmeasured):
            return result
        vectors.append(result)
    if len({vector.shape for vector in vectors}) == 1:
        mean = np.average(vectors, axis=0, weights=[len(part) for part in text_parts])
        if 0 < (length := np.linalg.norm(mean)) < np.inf:
            return (mean / length).astype(np.float32)
    return Unmeasured(
        "bad_reply", "The embedder returned a zero, non-finite or inconsistently sized vector."
    )
