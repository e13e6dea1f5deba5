"""The request and reply of /v1/perturb, and generating variants for its batch of texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from driftgauge.errors import InvalidRequest
from driftgauge.serialization.records import Record
from driftgauge.serialization.schema import BoundedList, Json, Schema, Seed, Text
from driftgauge.text.perturb.options import (
    PerturbOptions,
    TextOrRecord,
    TextWithVariants,
    Variant,
    generate_requested_edits,
)

MAX_VARIANTS = 200_000
MAX_CHARACTERS = 64_000_000


@dataclass(frozen=True, kw_only=True)
class PerturbRequest(PerturbOptions):
    texts: Annotated[
        Sequence[TextWithVariants],
        BoundedList(TextOrRecord(TextWithVariants), "The texts to vary."),
    ]
    seed: Annotated[int, Seed()] = 0


class Variants(Schema):
    variants = BoundedList(
        Record(Variant),
        "Ordered by the offset of the edit.",
        min_length=0,
        max_length=MAX_VARIANTS,
    )
    note = Text("The reason that there are no variants.")


class PerturbReply(Schema):
    results = BoundedList(Variants, "One for each text, in order.")


def generate_variant_results(request: PerturbRequest, glove_path: Path | None) -> Iterator[Json]:
    """Yield the variants of each text in `request`, in the format of `Variants`.

    `glove_path` is the configured file of word vectors, if any.

    Raises:
        InvalidRequest: The results exceed MAX_VARIANTS or MAX_CHARACTERS in total.
    """
    variant_count = character_count = 0
    edit_lists = generate_requested_edits(request, request.seed, request.texts, "texts", glove_path)
    for source, edits in zip(request.texts, edit_lists, strict=True):
        variant_count += len(edits)
        character_count += len(edits) * len(source.text)
        if variant_count > MAX_VARIANTS or character_count > MAX_CHARACTERS:
            raise InvalidRequest(
                "texts",
                f"A reply holds at most {MAX_VARIANTS:,} variants and {MAX_CHARACTERS:,} "
                "characters. Send fewer texts, or lower max_words or variants_per_word.",
            )
        variants = [{**edit._asdict(), "text": edit.apply(source.text)} for edit in edits]
        note = {} if edits else {"note": "No word of this text is eligible for these kinds."}
        yield {"variants": variants, **note}
