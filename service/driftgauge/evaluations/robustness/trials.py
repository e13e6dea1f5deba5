"""The plan of a robustness run: the inputs, their variants, and one trial per call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Literal

import regex

from driftgauge.core.item import MAX_ITEMS, Item
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.robustness.changes import (
    CONTEXT_ORDER,
    DISTRACTOR,
    FORMAT,
    NAME,
    PARAPHRASE,
    Change,
    generate_context_order_changes,
    generate_distractor_changes,
    generate_name_swap_changes,
)
from driftgauge.evaluations.robustness.request import RobustnessCase, RobustnessRequest
from driftgauge.evaluations.target import ModelTarget
from driftgauge.scorers.signature import assign_case_ids, get_case_unit
from driftgauge.serialization.schema import Json
from driftgauge.text.perturb.editable_spans import ProtectedPhrases
from driftgauge.text.perturb.formats import TemplateFormat
from driftgauge.text.perturb.options import TextWithVariants, generate_requested_edits
from driftgauge.text.segmentation import UNSPACED_SCRIPTS
from driftgauge.text.template import find_placeholder_names

type Role = Literal["original", "repeat", "variant"]

MAX_CHARACTERS = 400_000_000
_TOKEN = regex.compile(rf"(?V1)[\w--{UNSPACED_SCRIPTS}]+|(?=\S)\X")


@dataclass(frozen=True, slots=True)
class StudyInput:
    """A truncated case, with the changes that produce its variants in every template."""

    id: str
    unit: str
    case: RobustnessCase
    changes: Sequence[Change]

    @property
    def text(self) -> str:
        return self.case.question


@dataclass(frozen=True, slots=True)
class StudiedTemplate:
    """One template of the request, with a target for its original and its other formats."""

    name: str | None
    target: ModelTarget
    formats: Mapping[TemplateFormat, ModelTarget]


@dataclass(slots=True, kw_only=True)
class TrialItem(Item):
    """The item of a trial. An original stores the whole input, and a variant only its edit."""

    case: str = ""
    role: str = ""
    template: str | None = None
    kind: str | None = None
    start: int | None = None
    end: int | None = None
    original: str | None = None
    replacement: str | None = None
    change: str | None = None  # a description, if the change is not a text edit
    format: str | None = None
    position: int | None = None  # the 1-based position of the relevant passage

    @property
    def predicted_class(self) -> str | None:
        """The class in the output. It is stored in `extra`, because `class` is a keyword."""
        return self.get_facet("class")


@dataclass(eq=False, slots=True)
class Trial:
    """One call: an input in a template, either unchanged or with one change."""

    input: StudyInput
    template_name: str | None
    target: ModelTarget
    role: Role
    key: str  # identifies the trial across templates
    change: Change | None = None
    compared_with: Trial | None = None
    item: TrialItem = field(init=False)

    @property
    def id(self) -> str:
        return "/".join(filter(None, [self.input.id, self.template_name, self.key]))

    @property
    def original(self) -> Trial:
        return self.compared_with or self

    @property
    def sent_case(self) -> RobustnessCase:
        return self.change.apply_for_subject(self.input.case) if self.change else self.input.case

    @property
    def scoring_case(self) -> RobustnessCase:
        return self.change.apply_for_scorers(self.input.case) if self.change else self.input.case

    @property
    def text(self) -> str:
        return self.sent_case.question

    @property
    def prompt(self) -> str:
        case = self.sent_case
        return self.target.template.render_prompt(case, case.question)

    @property
    def output(self) -> str | None:
        """The output text, including any tool calls."""
        messages = self.item.output_messages
        if self.item.output is None or not any(message.tool_calls for message in messages):
            return self.item.output
        return "\n".join(
            message.display_text for message in messages if message.role == "assistant"
        )

    def adapt_original_output(self, output: str) -> str:
        """Return the original's `output` as this trial is expected to reproduce it."""
        return self.change.swap_names_in_output(output) if self.change else output

    def build_change_fields(self) -> Json:
        """Return the item fields that describe the change, or none if there is no change."""
        if not (change := self.change):
            return {}
        if change.edit:
            return change.edit._asdict()
        item_fields = {
            "kind": change.kind,
            "change": change.description,
            "format": change.format and change.description,
            "position": change.position,
            "input": self.sent_case.transcript if change.names else None,
        }
        return {name: value for name, value in item_fields.items() if value is not None}

    def build_item_fields(self) -> Json:
        """Return the `TrialItem` fields that identify this trial."""
        case = self.input.case
        item_fields = {"case": self.input.id, "role": self.role, "template": self.template_name}
        item_fields |= {"group": case.group, **self.build_change_fields()}
        if self.role == "original":
            item_fields |= {
                "input": self.text if case.messages else case.transcript,
                "label": case.label,
            }
        return {name: value for name, value in item_fields.items() if value is not None}


def build_study_inputs(
    request: RobustnessRequest, templates: Sequence[StudiedTemplate], glove_path: Path | None
) -> list[StudyInput]:
    """Return the inputs of `request`, with the changes that need no model.

    Args:
        request: The request.
        templates: The templates in which every input is sent.
        glove_path: The word vectors for the kinds that need them, if configured.

    Raises:
        InvalidRequest: The run would exceed the limit on calls or on prompt characters.
    """
    cases = [_truncate_case(case, request.max_input_tokens) for case in request.cases]
    sources = [TextWithVariants(text=case.question, variants=case.variants) for case in cases]
    edits_by_case = generate_requested_edits(request, request.seed, sources, "cases", glove_path)
    ids = assign_case_ids(request.cases, [case.fingerprint for case in request.cases])
    passages = sorted({passage for case in cases for passage in case.contexts or ()})
    variants_per_kind, seed = request.variants_per_kind, request.seed
    protected = ProtectedPhrases(request.protect)
    paraphrase_count = variants_per_kind if request.has_explicit_variant_kind(PARAPHRASE) else 0
    inputs, trial_count, character_count = [], 0, 0
    for id, case, edits in zip(ids, cases, edits_by_case, strict=True):
        changes = [Change(edit.kind, edit) for edit in edits]
        if request.has_explicit_variant_kind(NAME):
            changes += generate_name_swap_changes(case, protected, variants_per_kind, seed)
        if request.has_explicit_variant_kind(CONTEXT_ORDER):
            changes += generate_context_order_changes(case, variants_per_kind, seed)
        if request.has_explicit_variant_kind(DISTRACTOR) and case.contexts is not None:
            changes += generate_distractor_changes(case, passages, variants_per_kind, seed)
        inputs.append(StudyInput(id, get_case_unit(case, id), case, changes))
        for template in templates:
            variant_count = len(changes) + len(template.formats) + paraphrase_count
            call_count = 1 + request.repeats + variant_count if variant_count else 0
            trial_count += call_count
            character_count += call_count * _estimate_prompt_characters(
                case, template.target.template.text
            )
        if trial_count > MAX_ITEMS or character_count > MAX_CHARACTERS:
            raise InvalidRequest(
                "cases",
                f"A run has at most {MAX_ITEMS:,} calls and {MAX_CHARACTERS:,} characters of "
                "prompts. Send fewer cases, lower max_words, or set max_input_tokens.",
            )
    return inputs


def iter_trials(
    study_input: StudyInput, templates: Sequence[StudiedTemplate], repeats: int
) -> Iterator[Trial]:
    """Yield the trials of `study_input` in each template: original, repeats, then variants."""
    for template in templates:
        variants = [(change, template.target) for change in study_input.changes]
        variants += (
            (Change(FORMAT, format=template_format, description=str(template_format)), target)
            for template_format, target in template.formats.items()
        )
        if not variants:
            continue
        name, base_target = template.name, template.target
        yield (original := Trial(study_input, name, base_target, "original", "original"))
        for number in range(1, repeats + 1):
            yield Trial(
                study_input, name, base_target, "repeat", f"repeat-{number}", compared_with=original
            )
        for change, target in variants:
            key = f"{change.kind}-{change.hash}"
            yield Trial(study_input, name, target, "variant", key, change, original)


def _estimate_prompt_characters(case: RobustnessCase, template: str) -> int:
    lengths = {name: len(str(value)) for name, value in case.vars.items()}
    lengths |= {"input": len(case.question), "contexts": sum(map(len, case.contexts or ()))}
    variables_length = sum(lengths.get(name, 0) for name in find_placeholder_names(template))
    return (
        len(template) + variables_length + sum(len(message.text) for message in case.messages[:-1])
    )


def _truncate_case(case: RobustnessCase, max_tokens: int | None) -> RobustnessCase:
    """Truncate the input and custom variants of `case`. Drop variants that then equal it."""
    if max_tokens is None or not case.messages:
        return case
    text = _truncate_text(case.question, max_tokens)
    variants = (
        replace(variant, text=_truncate_text(variant.text, max_tokens)) for variant in case.variants
    )
    return replace(
        case.with_question(text), variants=[variant for variant in variants if variant.text != text]
    )


def _truncate_text(text: str, max_tokens: int) -> str:
    boundary_tokens = list(islice(_TOKEN.finditer(text), max_tokens - 1, max_tokens + 1))
    return text[: boundary_tokens[0].end()] if len(boundary_tokens) == 2 else text
