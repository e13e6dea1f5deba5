"""The request fields that select variants, shared by /v1/perturb and robustness runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

from driftgauge.errors import InvalidRequest
from driftgauge.serialization.records import Record
from driftgauge.serialization.schema import (
    MAX_TEXT_LENGTH,
    BoundedList,
    Choice,
    Integer,
    Name,
    Text,
)
from driftgauge.text.perturb.edits import EDIT_KINDS, Edit, Perturber
from driftgauge.text.perturb.spelling import KEYBOARD_LAYOUTS

DEFAULT_KINDS = ("typo", "synonym")
MAX_CUSTOM_VARIANTS = 1_000
MAX_PROTECTED_PHRASES = 10_000


@dataclass(frozen=True, kw_only=True)
class PerturbOptions:
    kinds: Annotated[
        Sequence[str] | None,
        BoundedList(
            Choice(EDIT_KINDS),
            "Edit kinds. Defaults to typo and synonym, or to none for a text that has `variants`.",
            min_length=0,
            max_length=len(EDIT_KINDS),
        ),
    ] = None
    max_words: Annotated[int, Integer(1, 1_000, "Maximum words edited per text.")] = 5
    variants_per_word: Annotated[int, Integer(1, 50, "Maximum variants per word and kind.")] = 3
    protect: Annotated[
        Sequence[str],
        BoundedList(
            Name(),
            "Words and phrases that are never edited.",
            min_length=0,
            max_length=MAX_PROTECTED_PHRASES,
        ),
    ] = ()
    keyboard: Annotated[
        str | None,
        Choice(KEYBOARD_LAYOUTS, "The layout for `typo`. Defaults to that of the text's script."),
    ] = None


class TextOrRecord(Record):
    """A field that accepts an object with a `text`, or a string as shorthand for that object."""

    or_string = True  # for the OpenAPI document

    def __init__(self, record_type: type) -> None:
        super().__init__(record_type)
        self.record_type = record_type

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(value, dict):
            return super()._deserialize(value, *args, **kwargs)
        return self.record_type(text=self.schema.fields["text"].deserialize(value))


@dataclass(frozen=True, kw_only=True)
class Variant:
    """A variant of a text. A variant returned by /v1/perturb is valid as input."""

    kind: Annotated[str, Name("The edit kind.")] = "custom"
    text: Annotated[str, Text("The full text after the edit.")]
    start: Annotated[
        int | None,
        Integer(0, MAX_TEXT_LENGTH, "Start offset in the original, in code points."),
    ] = None
    end: Annotated[int | None, Integer(0, MAX_TEXT_LENGTH, "End offset, exclusive.")] = None
    original: Annotated[str | None, Text("The replaced substring.")] = None
    replacement: Annotated[str | None, Text("The new substring.")] = None


def build_custom_variants_field() -> BoundedList:
    """Return the schema field for a list of caller-supplied variants."""
    return BoundedList(
        TextOrRecord(Variant),
        "Caller-supplied variants.",
        min_length=0,
        max_length=MAX_CUSTOM_VARIANTS,
    )


@dataclass(frozen=True, kw_only=True)
class TextWithVariants:
    text: Annotated[str, Text("The original text.")]
    variants: Annotated[Sequence[Variant], build_custom_variants_field()] = ()


def generate_requested_edits(
    options: PerturbOptions,
    seed: int,
    sources: Sequence[TextWithVariants],
    field_path: str,
    glove_path: Path | None,
) -> Iterator[list[Edit]]:
    """Yield the generated and the custom edits of each of `sources`.

    `field_path` is the location of `sources` in the request, for error messages.

    Raises:
        InvalidRequest: A custom variant equals its original, or `glove` is unavailable or over its
            search limit.
    """
    perturber = Perturber(
        DEFAULT_KINDS if options.kinds is None else {*options.kinds} & {*EDIT_KINDS},
        max_words=options.max_words,
        variants_per_word=options.variants_per_word,
        protect=options.protect,
        seed=seed,
        glove_path=glove_path,
        keyboard=options.keyboard,
    )
    needs_generation = [options.kinds is not None or not source.variants for source in sources]
    generated = perturber.generate_edits(
        source.text for source in compress(sources, needs_generation)
    )
    for index, source in enumerate(sources):
        custom_edits = _build_custom_edits(
            source.text, source.variants, f"{field_path}[{index}].variants"
        )
        yield [*next(generated), *custom_edits] if needs_generation[index] else custom_edits


def _build_custom_edits(text: str, variants: Sequence[Variant], field_path: str) -> list[Edit]:
    edits = [Edit.from_texts(text, variant.text, variant.kind) for variant in variants]
    for index, edit in enumerate(edits):
        if edit.original == edit.replacement:
            raise InvalidRequest(
                f"{field_path}[{index}]",
                "The variant equals the original text. Change or remove it.",
            )
    return list(dict.fromkeys(edits))
