"""Two-sample drift tests for numbers, labels and texts."""

import asyncio
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, override

import numpy as np
from marshmallow import ValidationError, fields

from driftgauge.errors import InvalidRequest, Unmeasured, UpstreamFailed
from driftgauge.models.embedder_selection import select_embedder_by_language
from driftgauge.models.session import Session
from driftgauge.providers.builtin.embedder import AUTO
from driftgauge.serialization.records import Always
from driftgauge.serialization.schema import MAX_ROWS, BoundedList, Name, Number, Seed
from driftgauge.stats import drift
from driftgauge.stats.drift import Direction, Drift, MovedLabel

SampleKind = Literal["numbers", "labels", "texts"]

TYPES_BY_KIND: dict[str, set[type]] = {
    "numbers": {int, float},
    "labels": {str, bool, int, float},
    "texts": {str},
}
TESTS_BY_KIND = {"numbers": "anderson_darling", "labels": "chi_squared", "texts": "energy_distance"}
MAX_TEXTS = 2_000
MAX_CHARACTERS = 5_000_000
MAX_UNSCORED_SHARE = 0.05
MAX_LABEL_WORDS, MAX_LABEL_CHARACTERS = 3, 40
EXCERPT_CHARACTERS = 500
OVERFLOW_SCALE = 1 << MAX_ROWS.bit_length()


class SampleField(BoundedList):
    """A list of scalars, validated in bulk: per-value fields would be slower than the test."""

    def __init__(self, doc: str) -> None:
        value = fields.Raw(metadata={"type": ["number", "string", "boolean"]})
        super().__init__(value, doc, max_length=MAX_ROWS)

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        if not isinstance(value, list) or not set(map(type, value)) <= TYPES_BY_KIND["labels"]:
            raise ValidationError("Give a list of numbers, labels or texts.")
        return value


@dataclass(frozen=True, kw_only=True)
class DriftRequest:
    reference: Annotated[list[Any], SampleField("The earlier sample.")]
    current: Annotated[list[Any], SampleField("The later sample.")]
    kind: Annotated[
        SampleKind | None, "By default, strings of up to 3 words and 40 characters are labels."
    ] = None
    alpha: Annotated[float, Number(0.001, 0.5, "The largest significant p-value.")] = drift.ALPHA
    min_effect: Annotated[float | None, Number(0, 1, "The minimum effect above `noise`.")] = None
    embedder: Annotated[str, Name("For texts.")] = AUTO
    seed: Annotated[int, Seed()] = 0


@dataclass(frozen=True)
class SampleCounts:
    n: Annotated[int, "Values that were compared."]
    unscored: Annotated[Always[Mapping[str, int]], "Others, by reason."] = field(
        default_factory=dict
    )
    mean: Annotated[float | None, "Of numbers, or of true and false."] = None


@dataclass(frozen=True)
class MovedText:
    index: Annotated[int, "Its index in `current`."]
    text: Annotated[str, "Its first 500 characters."]
    novelty: Annotated[float, "How much farther it is from `reference` than from its own sample."]


@dataclass(frozen=True, kw_only=True)
class DriftReply:
    kind: SampleKind
    test: Annotated[str, "The test statistic. Its p-value comes from a permutation test."]
    drifted: Annotated[bool | None, "Significant and large enough; null if too much is unscored."]
    direction: Annotated[
        Direction | None, "Of the mean, or of the share of the first of `labels`, if it drifted."
    ]
    p_value: float
    effect_size: Annotated[float, "0 for equal samples."]
    noise: Annotated[float, "The expected effect size if there is no drift."]
    alpha: float
    min_effect: float
    reference: SampleCounts
    current: SampleCounts
    labels: Annotated[Sequence[MovedLabel], "The labels whose shares moved most."] = ()
    examples: Annotated[Sequence[MovedText], "The texts that are least like `reference`."] = ()
    notes: Sequence[str]


async def detect_sample_drift(request: DriftRequest, session: Session) -> DriftReply:
    """Test whether `request.current` and `request.reference` come from one distribution.

    Texts are embedded through `session`.

    Raises:
        InvalidRequest: The values have mixed types, or a sample is too large or cannot be embedded.
        UpstreamFailed: The embedder failed for every text of a sample.
    """
    samples = request.reference, request.current
    types = {*map(type, request.reference), *map(type, request.current)}
    kind = await asyncio.to_thread(_infer_sample_kind, request, types)
    examples: list[MovedText] = []
    if kind == "texts":
        result, counts, examples = await _measure_text_drift(request, session)
    else:
        test = drift.measure_number_drift if kind == "numbers" else drift.measure_label_drift
        result = await asyncio.to_thread(test, *samples, request.seed)
        counts = [
            SampleCounts(len(s), mean=None if str in types else _compute_mean(s)) for s in samples
        ]
    drifted: bool | None = result.has_drifted(request.alpha, request.min_effect)
    before, after = counts
    notes, n, m = [*session.notes], before.n, after.n
    # With equal sizes, swapping the samples gives the same statistic and doubles the minimum p.
    if min(n, m) < 20 and math.comb(n + m, n) * request.alpha < 1 + (n == m):
        notes.append("The samples are too small for any difference to be significant.")
    if kind == "labels" and len({*request.reference, *request.current}) > 0.9 * (n + m):
        notes.append("Hardly any label occurs twice. If these are texts, set `kind` to `texts`.")
    if any(c.n < (1 - MAX_UNSCORED_SHARE) * len(s) for c, s in zip(counts, samples, strict=True)):
        drifted = drifted or None
        notes.append("Over 5% of a sample could not be embedded, so drift cannot be ruled out.")
    direction = next((drift.get_direction(x.reference, x.current) for x in result.labels), None)
    if before.mean is not None and after.mean is not None:
        direction = drift.get_direction(before.mean, after.mean)
    return DriftReply(
        kind=kind,
        test=TESTS_BY_KIND[kind],
        drifted=drifted,
        direction=direction if drifted else None,
        p_value=result.p_value,
        effect_size=result.effect_size,
        noise=result.noise,
        alpha=request.alpha,
        min_effect=result.min_effect if request.min_effect is None else request.min_effect,
        reference=before,
        current=after,
        labels=result.labels,
        examples=examples,
        notes=notes,
    )


def _compute_mean(values: Sequence[float]) -> float:
    """Return the mean of `values`, scaling them first so that their sum cannot overflow."""
    return math.fsum(value / OVERFLOW_SCALE for value in values) / len(values) * OVERFLOW_SCALE


def _infer_sample_kind(request: DriftRequest, types: set[type]) -> SampleKind:
    if request.kind:
        if not types <= TYPES_BY_KIND[request.kind]:
            raise InvalidRequest("kind", f"Not all of the values are {request.kind}.")
        return request.kind
    if types <= TYPES_BY_KIND["numbers"]:
        return "numbers"
    if types == {bool}:
        return "labels"
    if types == {str}:
        return (
            "labels"
            if all(map(_is_short_enough_for_label, [*request.reference, *request.current]))
            else "texts"
        )
    raise InvalidRequest("current", "Give values of one type in both samples, or set `kind`.")


def _is_short_enough_for_label(text: str) -> bool:
    return len(text) <= MAX_LABEL_CHARACTERS and len(text.split()) <= MAX_LABEL_WORDS


async def _measure_text_drift(
    request: DriftRequest, session: Session
) -> tuple[Drift, list[SampleCounts], list[MovedText]]:
    samples = {"reference": request.reference, "current": request.current}
    for side, sample in samples.items():
        if len(sample) > MAX_TEXTS or sum(map(len, sample)) > MAX_CHARACTERS:
            limits = f"{MAX_TEXTS:,} texts and {MAX_CHARACTERS:,} characters"
            raise InvalidRequest(side, f"Give a random sample of at most {limits}.")
    # In one call, so that equal texts get equal vectors whichever sample they are in.
    texts = sorted({*request.reference, *request.current})
    embedder = await select_embedder_by_language(session, request.embedder, texts)
    vectors = dict(zip(texts, await session.embed_texts(embedder, texts), strict=True))
    embedded_indexes, counts = {}, []
    for side, sample in samples.items():
        results = [vectors[text] for text in sample]
        failures = [result for result in results if isinstance(result, Unmeasured)]
        embedded_indexes[side] = [
            i for i, result in enumerate(results) if not isinstance(result, Unmeasured)
        ]
        counts.append(
            SampleCounts(len(embedded_indexes[side]), Counter(f.reason for f in failures))
        )
        if not embedded_indexes[side]:
            message = f"No text could be embedded ({failures[0].reason}): {failures[0]}"
            raise UpstreamFailed(message) if session.failures else InvalidRequest(side, message)
    reference, current = (
        np.array([vectors[samples[s][i]] for i in embedded_indexes[s]]) for s in samples
    )
    drift_result = await asyncio.to_thread(
        drift.measure_vector_drift, reference, current, request.seed
    )
    examples = []
    for row, novelty in drift_result.novelty:
        index = embedded_indexes["current"][row]
        examples.append(MovedText(index, request.current[index][:EXCERPT_CHARACTERS], novelty))
    return drift_result, counts, examples
