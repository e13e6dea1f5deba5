"""Formatting variants of a template, as in FormatSpread (Sclar et al. 2024).

Only separators, spacing, the letter case of headings and list markers change. Words, placeholders
and fenced code are preserved.
"""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from driftgauge.hashing import compute_hash

_SEPARATORS = {"colon": ": ", "spaced colon": " : ", "dash": " - ", "double colon": ":: "}
_SEPARATORS |= {"line break": ":\n", "tab": ":\t"}
_CASES: dict[str, Callable[[str], str]] = {"upper": str.upper, "lower": str.lower}
_SPACINGS = {"single": "\n", "double": "\n\n", "triple": "\n\n\n"}
_MARKERS = {"star": ("*", "{})"), "dash": ("-", "{}."), "bullet": ("•", "({})")}

_CODE_BLOCK = re.compile(r"(```.*?(?:```|\Z))", re.DOTALL)
_WORDS = r"[^\W\d_]+(?:[ '’-][^\W_]+){0,3}"
_LABEL = re.compile(rf"^([ \t]*)({_WORDS}):( |(?=\n|\Z))", re.MULTILINE)
_HEADING = re.compile(r"^(#{1,6} )([^\n{}`<>:/\\]+)$", re.MULTILINE)
_LIST_MARKER = re.compile(r"^([ \t]*)(?:[-*•]|\(?(\d{1,2}|[A-Ha-h])[.)])(?= )", re.MULTILINE)
_LINE_BREAKS = re.compile(r"(?<=\S)\n+(?=.)")


class TemplateFormat(NamedTuple):
    """A set of formatting changes. A field that is None leaves that aspect unchanged."""

    separator: str | None = None
    case: str | None = None
    spacing: str | None = None
    markers: str | None = None

    def __str__(self) -> str:
        descriptions = ("{} after labels", "{}-case headings", "{} spacing", "{} markers")
        return ", ".join(w.format(part) for w, part in zip(descriptions, self, strict=True) if part)

    def apply(self, template: str) -> str:
        """Return `template` reformatted, except inside fenced code blocks."""
        parts = _CODE_BLOCK.split(template)
        return "".join(
            part if i % 2 else self._reformat_prose(part) for i, part in enumerate(parts)
        )

    def _reformat_prose(self, text: str) -> str:
        if self.spacing:
            text = _LINE_BREAKS.sub(_SPACINGS[self.spacing], text)
        if self.markers:
            bullet, number_format = _MARKERS[self.markers]
            text = _LIST_MARKER.sub(
                lambda m: m[1] + (number_format.format(m[2]) if m[2] else bullet), text
            )
        text = _HEADING.sub(lambda match: match[1] + self._apply_case(match[2]), text)
        return _LABEL.sub(self._format_label, text)

    def _format_label(self, match: re.Match[str]) -> str:
        indent, words, space = match.groups()
        separator = _SEPARATORS[self.separator or "colon"]
        return indent + self._apply_case(words) + (separator if space else separator.rstrip())

    def _apply_case(self, words: str) -> str:
        cased = _CASES[self.case](words) if self.case else words
        return cased if cased.lower() == words.lower() else words  # avoids turning ß into SS


def sample_distinct_formats(template: str, max_count: int, seed: int) -> list[TemplateFormat]:
    """Return up to `count` formats that each render `template` differently.

    The sampling order depends only on `seed`, so a reworded template keeps its formats and stays
    comparable with its baseline.
    """
    return [*itertools.islice(_generate_distinct_formats(template, seed), max_count)]


def _generate_distinct_formats(template: str, seed: int) -> Iterator[TemplateFormat]:
    choices = ([None, *values] for values in (_SEPARATORS, _CASES, _SPACINGS, _MARKERS))
    all_formats = itertools.starmap(TemplateFormat, itertools.product(*choices))
    seen = {template}
    for template_format in sorted(
        all_formats, key=lambda template_format: compute_hash(seed, *template_format)
    ):
        if (text := template_format.apply(template)) not in seen:
            seen.add(text)
            yield _clear_no_op_fields(template_format, template, text)


def _clear_no_op_fields(
    template_format: TemplateFormat, template: str, formatted_template: str
) -> TemplateFormat:
    """Return `template_format` without the fields that have no effect on `template`."""
    for field in TemplateFormat._fields:
        if (reduced := template_format._replace(**{field: None})).apply(
            template
        ) == formatted_template:
            template_format = reduced
    return template_format
