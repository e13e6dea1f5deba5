"""The request of the `robustness` kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from marshmallow import ValidationError, fields, validate

from driftgauge.evaluations.robustness.changes import PARAPHRASE, WHOLE_CASE_KINDS
from driftgauge.evaluations.scored_request import ScoredRequest
from driftgauge.scorers.case_schema import CaseSchema, RequestCase
from driftgauge.serialization.schema import (
    MAX_NAME_LENGTH,
    BoundedList,
    Choice,
    Integer,
    Key,
    Name,
    Text,
)
from driftgauge.text.parsers.labels import normalize_label
from driftgauge.text.perturb.edits import EDIT_KINDS
from driftgauge.text.perturb.options import PerturbOptions, Variant, build_custom_variants_field

MAX_TEMPLATES = 10
MAX_LABELS = 1_000


@dataclass(frozen=True, slots=True, kw_only=True)
class RobustnessCase(RequestCase):
    variants: Sequence[Variant] = ()

    def __post_init__(self) -> None:
        if not (self.messages or self.vars):
            raise ValidationError("Set `input`, `messages` or `vars`.", "input")


class RobustnessCaseSchema(CaseSchema):
    """An input to perturb. In a chat, only the last user turn is edited."""

    class Meta:
        exclude = ("output", "finish", "human", "scores")

    loads_into = RobustnessCase

    variants = build_custom_variants_field()


TEMPLATE_NAME_FIELD = Text(
    validate=validate.Regexp(
        rf"^[^/]{{1,{MAX_NAME_LENGTH}}}$",
        error=f"Must have 1 to {MAX_NAME_LENGTH} characters, and no `/`.",
    )
)


@dataclass(frozen=True, kw_only=True)
class RobustnessRequest(ScoredRequest, PerturbOptions):
    cases: Annotated[Sequence[RobustnessCase], BoundedList(RobustnessCaseSchema, "The inputs.")]
    kinds: Annotated[
        Sequence[str] | None,
        BoundedList(
            Choice([*EDIT_KINDS, *WHOLE_CASE_KINDS]),
            "The default is typo and synonym, but none for a case with custom `variants`.",
            min_length=0,
            max_length=len(EDIT_KINDS) + len(WHOLE_CASE_KINDS),
        ),
    ] = None
    variants_per_kind: Annotated[
        int,
        Integer(
            1, 50, f"The maximum number of variants per input for: {', '.join(WHOLE_CASE_KINDS)}."
        ),
    ] = 5
    paraphraser: Annotated[str | None, Name("The model that writes the paraphrases.")] = None
    template: Annotated[
        str | None,
        Text("The prompt, with {input} and optionally {contexts}. The default is {input}."),
    ] = None
    templates: Annotated[
        Mapping[str, str] | None,
        fields.Dict(TEMPLATE_NAME_FIELD, Text(), validate=validate.Length(1, MAX_TEMPLATES)),
        "Templates by name, to compare on identical variants.",
    ] = None
    labels: Annotated[
        Sequence[str],
        BoundedList(
            Key("A class."), "The classes, for classification.", min_length=2, max_length=MAX_LABELS
        ),
    ] = ()
    repeats: Annotated[
        int, Integer(0, 50, "Repeats of each unchanged prompt: the noise floor.")
    ] = 3
    max_input_tokens: Annotated[
        int | None,
        Integer(1, 1_000_000, "Truncate each input to this many words and punctuation marks."),
    ] = None
    metrics: Annotated[
        Sequence[str],
        BoundedList(
            Choice(["ioo", "ioo_words", "cosine", "input_cosine"]),
            "The similarities to measure. Cosines take most of the service's own time.",
            min_length=0,
            max_length=4,
        ),
    ] = ("ioo", "cosine", "input_cosine")
    fragile: Annotated[int, Integer(0, 100, "The number of most fragile cases to list.")] = 10

    def has_explicit_variant_kind(self, kind: str) -> bool:
        """Return whether `kinds` explicitly lists `kind`."""
        return kind in (self.kinds or ())

    def __post_init__(self) -> None:
        if self.template is not None and self.templates:
            raise ValidationError("Set `template` or `templates`, not both.", "templates")
        if self.has_explicit_variant_kind(PARAPHRASE) != bool(self.paraphraser):
            message = "Must be set if, and only if, `kinds` contains `paraphrase`."
            raise ValidationError(message, "paraphraser")
        classes = {normalize_label(label) for label in self.labels}
        if len(classes) < len(self.labels):
            raise ValidationError("Labels must be distinct, ignoring case and spacing.", "labels")
        for index, case in enumerate(self.cases if classes else ()):
            if case.label is not None and normalize_label(case.label) not in classes:
                raise ValidationError({index: {"label": ["Must be one of `labels`."]}}, "cases")
