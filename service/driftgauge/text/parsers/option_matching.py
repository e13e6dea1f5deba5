"""Matching of a multiple-choice option at one offset in a reply, by letter, text or both."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from driftgauge.text.parsers import cues
from driftgauge.text.parsers.cues import ANSWER, ARTICLE, BECAUSE, IS, OPTION, OR, RIGHT

type Options = Mapping[str, str]  # option text by label

_LEAD_IN = re.compile(
    rf"(?i:(?:therefore|thus|then|clearly|probably|(?:most )?likely|also|donc),? )?"
    rf"(?:(?i:(?:{ARTICLE} |l')?(?:{OPTION}|{ANSWER})):? |{ARTICLE} (?=\(?[A-Z]\b))?"
)
# Excludes a letter in a formula ("E = 2"), a name ("E. coli", "A. A. Milne") or a word ("I'd").
_BRACKETED_LETTER = r"[(\[]{1,2} *([A-Za-z]) *(?:[)\]]{1,2}|\.? *$)(?! ?[=×^])"
_PUNCTUATED_LETTER = r"([A-Za-z])(?=[):]|[.!]? *$|\. (?![A-Z]\.|[a-z]))"
_CAPITAL_IN_PROSE = r"[(\[]?([A-Z])(?=[,;/&]|\.[^\x00-\x7f]|\.? (?![=+×÷*^<>≈]|[A-Z]\.))"
LABEL = re.compile(rf"{_BRACKETED_LETTER}|{_PUNCTUATED_LETTER}|{_CAPITAL_IN_PROSE}", re.MULTILINE)
_LABEL_SEPARATOR = re.compile(r"[ .):,–—-]*")
_ALTERNATIVE = re.compile(
    rf"[ )]*(?:[,(]? ?{OR}(?: maybe| possibly| perhaps)? ?|[,/&] ?"
    r"(?:(?:but|though) (?:it )?(?:could|might|may) (?:also )?be )?"
    r"|[;:]? ?(?=\(?(?-i:[A-Z])\)?\.?$))",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_FINAL_PARTICLE = "です|でしょう|だ|입니다|이다|번|है|项|ครับ|ค่ะ|şıkkı(?:dır)?"
CLAUSE_END = re.compile(
    rf" *(?:[.,;:!()\n–—]|- (?!\d)|$|{BECAUSE}|{_SENTENCE_FINAL_PARTICLE})", re.IGNORECASE
)
SENTENCE_END = re.compile(rf"[ )]*(?:{_SENTENCE_FINAL_PARTICLE})?(?:[.!](?!\S)|$)", re.MULTILINE)
AFFIRMATION = re.compile(
    rf" ?(?:选项)?(?:(?:{IS}|が|[가이]) ?)?(?:{ARTICLE} |my )?(?:{RIGHT}|{ANSWER})", re.IGNORECASE
)
_TOKEN_CONTINUATION = re.compile(rf"[^\W{cues.JOINED_SCRIPTS}]|[+#]|[.,/]\d|'[^s]| ?[×^]")


class OptionMatch(NamedTuple):
    """The matched `labels`, the `end` offset, and whether a letter or a text was matched."""

    labels: frozenset[str] = frozenset()
    end: int = 0
    by_letter: bool = False
    by_text: bool = False


def match_option_with_alternative_at(reply: str, start: int, options: Options) -> OptionMatch:
    """Return the option that begins at `start`, with any alternative joined to it ("B or C").

    The result has no `labels` if no option begins there.
    """
    option_match = _match_single_option_at(reply, start, options)
    if option_match.labels and (connector := _ALTERNATIVE.match(reply, option_match.end)):
        other = _match_single_option_at(reply, connector.end(), options)
        if other.labels and not cues.is_denied(reply, connector.end(), other.end):
            return option_match._replace(labels=option_match.labels | other.labels, end=other.end)
    return option_match


def _match_single_option_at(reply: str, start: int, options: Options) -> OptionMatch:
    """Match an option's text, label or both. A conflicting label and text give two labels."""
    text_match = match_option_text_at(reply, start, options)
    if not text_match.labels and (lead_in := _LEAD_IN.match(reply, start)) and lead_in[0]:
        start = lead_in.end()
        text_match = match_option_text_at(reply, start, options)
    label_match = LABEL.match(reply, start)
    if not label_match or text_match.end >= label_match.end():
        return text_match
    letter, end = label_match[label_match.lastindex or 0].upper(), label_match.end()
    if letter not in options:  # may be an option's text in brackets
        return match_option_text_at(letter, 0, options)._replace(end=end)
    separator = _LABEL_SEPARATOR.match(reply, end)
    text_match = match_option_text_at(reply, separator.end() if separator else end, options)
    if letter in text_match.labels:
        return OptionMatch(frozenset(letter), text_match.end, by_letter=True, by_text=True)
    if _is_ordinary_word(reply, label_match):
        return OptionMatch()
    if text_match.labels and CLAUSE_END.match(reply, text_match.end):
        return OptionMatch(
            text_match.labels | {letter}, text_match.end, by_letter=True, by_text=True
        )
    return OptionMatch(frozenset(letter), end, by_letter=True)


def _is_ordinary_word(reply: str, label_match: re.Match[str]) -> bool:
    """Return whether the letter only begins a phrase: "A cat", "I think", "E. coli"."""
    end = label_match.end()
    if not label_match[3] or any(
        pattern.match(reply, end) for pattern in (AFFIRMATION, _ALTERNATIVE)
    ):
        return False
    if reply.startswith(". ", end):
        return not CLAUSE_END.match(reply, end + 1)
    starts_phrase = label_match[3] in "AI" and re.match(r" [A-Za-z0-9]", reply[end : end + 2])
    return bool(starts_phrase) and not CLAUSE_END.match(reply, end)


def match_option_text_at(reply: str, start: int, options: Options) -> OptionMatch:
    """Return the options with the longest text that occurs at `start` as a complete token.

    Matching ignores case, but an exact-case match wins a tie.
    """
    candidates = []
    for label, text in options.items():
        end = start + len(text)
        reply_slice = reply[start:end]
        if (
            not text
            or reply_slice.casefold() != text.casefold()
            or _TOKEN_CONTINUATION.match(reply, end)
        ):
            continue
        # "I think" does not select an option whose text is "I".
        if len(text) > 1 or CLAUSE_END.match(reply, end) or _ALTERNATIVE.match(reply, end):
            candidates.append(((end, reply_slice == text), label))
    if not candidates:
        return OptionMatch()
    best_rank = max(rank for rank, _ in candidates)
    return OptionMatch(
        frozenset(label for rank, label in candidates if rank == best_rank),
        best_rank[0],
        by_text=True,
    )
