"""The 25 verifiable instruction types of IFEval (Zhou et al. 2023), in strict and loose mode."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, get_args, get_origin

from driftgauge.serialization.schema import format_name_suggestion
from driftgauge.text.ifeval.checkers import CHECKERS, Language
from driftgauge.text.signals.language import get_supported_languages

type Arguments = Mapping[str, object]

MAX_LIST_LENGTH = 100


def validate_instructions(instructions: Sequence[str], kwargs: Sequence[Arguments]) -> None:
    """Validate each id in `instructions` against its entry in `kwargs`.

    Raises:
        ValueError: The lengths differ, an id is unknown, or an argument is missing, unexpected or
            invalid.
    """
    if len(instructions) != len(kwargs):
        raise ValueError("Give one object in `kwargs` for each entry of `instruction_id_list`.")
    for instruction_id, arguments in zip(
        instructions, map(_drop_null_arguments, kwargs), strict=True
    ):
        if instruction_id not in CHECKERS:
            suggestion = format_name_suggestion(instruction_id, CHECKERS)
            raise ValueError(f"There is no instruction '{instruction_id}'. {suggestion}")
        annotations = _get_checker_annotations(instruction_id)
        if arguments.keys() != annotations.keys():
            raise ValueError(
                f"'{instruction_id}' takes: {', '.join(annotations) or 'no arguments'}."
            )
        for name, value in arguments.items():
            if expected := _get_violated_constraint(value, annotations[name]):
                raise ValueError(f"`{name}` of '{instruction_id}' must be {expected}.")


def check_instructions_followed(
    output: str, instructions: Sequence[str], kwargs: Sequence[Arguments], loose: bool = False
) -> list[bool]:
    """Return whether `output` follows each of `instructions`, given its entry in `kwargs`.

    With `loose`, any of `_build_loose_variants` may satisfy an instruction. An empty output follows
    none.
    """
    variants = [
        variant
        for variant in (_build_loose_variants(output) if loose else [output])
        if variant.strip()
    ]
    return [
        any(
            CHECKERS[instruction_id](variant, **_drop_null_arguments(arguments))
            for variant in variants
        )
        for instruction_id, arguments in zip(instructions, kwargs, strict=True)
    ]


def _build_loose_variants(output: str) -> list[str]:
    """Return `output` with and without its first line, last line and Markdown asterisks."""
    lines = output.split("\n")
    trimmed = ["\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1])]
    return list(
        dict.fromkeys(
            variant for text in (output, *trimmed) for variant in (text, text.replace("*", ""))
        )
    )


def _drop_null_arguments(arguments: Arguments) -> Arguments:
    """Return the non-null `arguments`. The benchmark's tables list every argument on every row."""
    return {name: value for name, value in arguments.items() if value is not None}


@cache
def _get_checker_annotations(instruction_id: str) -> dict[str, object]:
    _, *parameters = inspect.signature(CHECKERS[instruction_id]).parameters.values()
    return {parameter.name: parameter.annotation for parameter in parameters}


def _get_violated_constraint(value: object, annotation: object) -> str | None:
    """Return a description of the valid values if `value` violates `annotation`, else None."""
    if annotation is Language or get_origin(annotation) is Literal:
        choices = get_supported_languages() if annotation is Language else get_args(annotation)
        return None if value in choices else f"one of: {', '.join(choices)}"
    if annotation is int:
        is_integer = isinstance(value, int | float) and value >= 0 and value == int(value)
        return None if is_integer and not isinstance(value, bool) else "a whole number"
    if annotation is str:
        return None if isinstance(value, str) and value.strip() else "a non-empty string"
    entries = value if isinstance(value, list) else []
    is_valid = 0 < len(entries) <= MAX_LIST_LENGTH and not any(
        _get_violated_constraint(entry, str) for entry in entries
    )
    return None if is_valid else f"a list of 1 to {MAX_LIST_LENGTH} non-empty strings"
