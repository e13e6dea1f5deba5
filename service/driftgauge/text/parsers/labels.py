"""Parsing of the class label that a reply gives in a classification task."""

from collections.abc import Sequence
from itertools import pairwise
from unicodedata import normalize

import regex

from driftgauge.text.parsers import cues
from driftgauge.text.segmentation import UNSPACED_SCRIPTS

VERSION = 3  # Part of report signatures. Increment it when any reply would parse differently.

_SPACED_WORD_CHARACTER = rf"[\w--{UNSPACED_SCRIPTS}]"
# Not inside a word or a decimal number. Unspaced scripts have no word boundaries.
_BOUNDARY = (
    rf"(?:(?<!{_SPACED_WORD_CHARACTER})|(?!{_SPACED_WORD_CHARACTER}))"
    r"(?<!\d\.(?=\d))(?!(?<=\d)\.\d)"
)
_NO_LEADING_SIGN = r"(?<!(?<!\w)-(?=\d))"
# Not the start of `A-`, `C++` or `C#`, and not the `A-` of `A-level`.
_NO_TRAILING_SIGN = r"(?!(?<=\b[a-z][-+#]*)(?:[+#]|-(?![-\w])))(?!(?<=-)\w)"
_WORD_SEPARATOR = regex.compile(r"(?<=\S)[\s_-]++(?=\S)")  # a leading or trailing hyphen is a sign
_MINUS = regex.compile(r"−|(?<=\b[A-Za-z])–(?!\w)|(?<!\w)–(?=\d)")
_MARKUP = r"""[\s*_`"'“”‘’$#>()\[\]{}]*+"""
_ASCII_PUNCTUATION = str.maketrans("’：？", "':?")
_CONTEXT_LENGTH = 60  # characters of context on each side of a mention

_DECLARATION_PREFIX = regex.compile(
    rf"(?i)(?:{cues.ANSWER}|\b(?:label|class|classification|category|sentiment|verdict|intent|result))"
    rf"(?:{_MARKUP}[:=]|(?P<copula> ?{cues.IS}:?)){_MARKUP}$"
)
# "in-correct" and "partially correct" are not the class `correct`.
_MODIFIER_PREFIX = regex.compile(r"(?i)\b(?:(?:in|un|dis|anti|semi|half)-|(?:partially|partly) )$")
_MARKUP_ONLY = regex.compile(rf"{_MARKUP}$")
# A word that introduces the explanation after a label.
_EXPLANATION = (
    r"(?i:\b(?:explanation|reason(?:s|ing)?|rationale|justification|analysis|evidence|feedback"
    r"|comments?|notes?|why|confidence|begründung|explication|explicación)[ *_]*+[:=]"
    r"|\b(?:because|since|weil|denn|parce que|porque|perché|omdat)\b)"
)
_EXPLANATION_START = regex.compile(_EXPLANATION)
_LABEL_TERMINATOR = regex.compile(
    r"""[ *_`"'”’$)\]}]*+"""
    rf"(?:[.,;:!(|\t\r\n–—。，]|-(?!\w)|$|[#\[<]* ?{_EXPLANATION}|(?:The|This|It|There)\b)"
)
_LIST_SEPARATOR = regex.compile(rf"(?i){_MARKUP}(?:,|/|\||,? ?{cues.OR}|\n[\s-]*+){_MARKUP}")


def normalize_label(label: str) -> str:
    """Return the comparison key of `label`, ignoring case, word separators and minus-sign style."""
    return _WORD_SEPARATOR.sub(" ", _normalize_minus_signs(label).casefold().strip()) or label


def _normalize_minus_signs(text: str) -> str:
    """Return `text` in NFC, with each minus sign as a hyphen."""
    return text if text.isascii() else _MINUS.sub("-", normalize("NFC", text))


class LabelParser:
    """Finds which of `labels` a reply gives."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels_by_spelling = {normalize_label(label): label for label in labels}
        longest_first = sorted(self.labels_by_spelling, key=len, reverse=True)
        spellings = (
            r"[\s_-]+".join(map(regex.escape, spelling.split())) for spelling in longest_first
        )
        self._mention_pattern = regex.compile(
            rf"(?iV1){_BOUNDARY}{_NO_LEADING_SIGN}(?:{'|'.join(spellings)})"
            rf"{_BOUNDARY}{_NO_TRAILING_SIGN}"
        )

    def parse(self, reply: str) -> str | None:
        """Return the label that `reply` declares, starts with or alone mentions; otherwise None."""
        if exact_label := self.labels_by_spelling.get(normalize_label(reply)):
            return exact_label
        reply = _normalize_minus_signs(reply).translate(_ASCII_PUNCTUATION)
        mentions = list(self._mention_pattern.finditer(reply))
        explanation = _EXPLANATION_START.search(reply)
        declared: list[str] = []
        leading: list[str] = []
        mentioned: set[str | None] = set()  # None is a modified label, which matches no class.
        for index, mention in enumerate(mentions):
            start, end = mention.span()
            label = self.labels_by_spelling.get(normalize_label(mention[0]))
            if not label or cues.is_denied(reply, start, end):
                continue
            prefix = reply[max(0, start - _CONTEXT_LENGTH) : start]
            if _MODIFIER_PREFIX.search(prefix):
                mentioned.add(None)
                continue
            is_terminated = _LABEL_TERMINATOR.match(reply[end : end + _CONTEXT_LENGTH])
            is_listed = _is_label_list(reply, mentions[max(0, index - 1) : index + 2])
            if _is_short_wordlike_label(label) and not (is_terminated or is_listed):
                continue
            if not cues.is_negated(reply, start):
                mentioned.add(label)
            if is_listed:
                continue
            declaration = _DECLARATION_PREFIX.search(prefix)
            if declaration and not cues.is_negated_or_conditional(prefix, declaration.start()):
                # "Incorrect because only part of the result is correct" declares no new class.
                is_explained = (declared or leading) and explanation and explanation.end() <= start
                if not (is_explained and declaration["copula"]):
                    declared.append(label)
            elif is_terminated and start < _CONTEXT_LENGTH and _MARKUP_ONLY.match(prefix):
                leading.append(label)
        if declared or leading:
            return (declared or leading)[-1]
        return mentioned.pop() if len(mentioned) == 1 else None


def _is_short_wordlike_label(label: str) -> bool:
    """Return whether `label` also occurs in ordinary prose, as "A", "no" and "1" do."""
    return len(label) <= 2 and label.isascii() and not label.endswith(("+", "-", "#"))


def _is_label_list(reply: str, mentions: Sequence[regex.Match[str]]) -> bool:
    """Return whether two consecutive `mentions` form a list, as in "positive or negative"."""
    return any(
        _LIST_SEPARATOR.fullmatch(reply, first.end(), second.start())
        for first, second in pairwise(mentions)
    )
