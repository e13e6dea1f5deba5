"""Detection of degenerate repetition in an output."""

import re
import string
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from driftgauge.text.segmentation import extract_terms, remove_code_blocks

MIN_LOOP_WORDS = 12  # shorter repeats are emphasis, as in "no, no, no"
SHINGLE_WORDS = 8  # words
MAX_PHRASE_WORDS = 12  # words

_NUMBERING = re.compile(r"\n[ \t]*\d{1,4}[.)] ")
_TABLE_RULE = re.compile(r"[-=_*#~.:|+\u2500-\u259f]+")
_CHARACTER_REPEAT = re.compile(r"(.{1,12}?)\1{19}")
_PUNCTUATION_TO_SPACES = str.maketrans(string.punctuation, " " * len(string.punctuation))


@dataclass(frozen=True, slots=True)
class Repetition:
    """A repeated `phrase` and its number of occurrences."""

    phrase: str
    count: int


def find_degenerate_repetition(text: str) -> Repetition | None:
    """Return the phrase that `text` repeats more than a refrain or table would, or None."""
    text = _NUMBERING.sub("\n", f"\n{text}")
    if repetition := _find_character_repetition(text):
        return repetition
    # Code is legitimately repetitive, so it is checked only if its block is unclosed.
    if text.count("```") % 2 == 0:
        text = remove_code_blocks(text)
    words = (
        text.lower().translate(_PUNCTUATION_TO_SPACES).split()
        if text.isascii()
        else extract_terms(text)
    )
    trigrams = list(zip(words, words[1:], words[2:], strict=False))
    if len(trigrams) - len(set(trigrams)) < MIN_LOOP_WORDS / 2:
        return None
    return _find_consecutive_repetition(words, trigrams) or _find_scattered_repetition(words)


def _find_character_repetition(text: str) -> Repetition | None:
    """Return a short character sequence that repeats 20 times without whitespace, or None."""
    for run in [run for run in text.split() if len(run) >= 40]:
        for match in _CHARACTER_REPEAT.finditer(run):
            if not (_TABLE_RULE.fullmatch(match[1]) or match[1].isdigit()) or len(run) > 1000:
                return Repetition(match[1], run.count(match[1]))
    return None


def _find_consecutive_repetition(
    words: list[str], trigrams: list[tuple[str, str, str]]
) -> Repetition | None:
    """Return a phrase that repeats back to back, or None.

    Within such a loop, the distance from each trigram to its previous occurrence is the period.
    """
    last_indices: dict[tuple[str, str, str], int] = {}
    distances = []
    for index, trigram in enumerate(trigrams):
        distances.append(index - last_indices.get(trigram, index))
        last_indices[trigram] = index
    index = 0
    for period, run in groupby(distances):
        run_length = len(list(run))
        if period and (span := period + run_length + 2) >= MIN_LOOP_WORDS:
            phrase, repeat_count = words[index - period : index], span // period
            is_tabular = period < 4 and not all(map(str.isalpha, phrase))  # as in a row of zeros
            if repeat_count >= (100 if is_tabular else 3):
                return Repetition(" ".join(phrase[:MAX_PHRASE_WORDS]), repeat_count)
        index += run_length
    return None


def _find_scattered_repetition(words: list[str]) -> Repetition | None:
    """Return the most frequent shingle if it occurs 3 times and half of all are duplicates."""
    shingles = Counter(zip(*(words[i:] for i in range(SHINGLE_WORDS)), strict=False))
    if not shingles or 2 * len(shingles) > shingles.total():
        return None
    [(phrase, repeat_count)] = shingles.most_common(1)
    is_tabular = max(map(len, phrase)) == 1
    return (
        Repetition(" ".join(phrase), repeat_count)
        if repeat_count >= (100 if is_tabular else 3)
        else None
    )
