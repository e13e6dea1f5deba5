"""Keyboard adjacency, and generators of every typing or OCR error of one kind for a word."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate

import regex

_DIGITS = "1234567890"
# A space marks a key that types no letter or digit.
KEYBOARD_LAYOUTS = {
    "qwerty": [_DIGITS, "qwertyuiop", "asdfghjkl", "zxcvbnm"],
    "qwertz": [_DIGITS + "ß", "qwertzuiopü", "asdfghjklöä", "yxcvbnm"],
    "azerty": [" é    è çà", "azertyuiop", "qsdfghjklmù", "wxcvbn"],
    "jcuken": [_DIGITS, "йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю"],
    "greek": [_DIGITS, " ςερτυθιοπ", "ασδφγηξκλ", "ζχψωβνμ"],
}
_DEFAULT_LAYOUTS = ("qwerty", "jcuken", "greek")
# (row, column) offsets. Each keyboard row is shifted right of the one above by part of a key.
_ADJACENT_OFFSETS = [(-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0)]


@cache
def get_adjacent_keys(keyboard: str | None = None) -> Mapping[str, str]:
    """Return each key's same-case neighbors. `keyboard` overrides its script's default layout."""
    adjacent_keys: dict[str, str] = {}
    for name in filter(None, [*_DEFAULT_LAYOUTS, keyboard]):
        adjacent_keys |= _compute_adjacent_keys(KEYBOARD_LAYOUTS[name])
    return adjacent_keys


def _compute_adjacent_keys(rows: list[str]) -> dict[str, str]:
    keys = {(r, c): key for r, row in enumerate(rows) for c, key in enumerate(row) if key != " "}
    lower = {
        key: "".join(
            keys.get((row + down, column + right), "") for down, right in _ADJACENT_OFFSETS
        )
        for (row, column), key in keys.items()
    }
    # The upper case of ß is two letters.
    upper = {key.upper(): adjacent.replace("ß", "").upper() for key, adjacent in lower.items()}
    return upper | lower


_OCR_CONFUSIONS = """
    a:o b:h:6 c:e d:cl e:c f:t g:9:q h:b:li i:l:1 l:1:I m:rn n:ri o:0 q:g s:5 t:f u:v:ii v:y w:vv
    y:v z:2 rn:m cl:d vv:w B:8 D:O E:F G:6:C I:l:1 O:0:Q S:5 Z:2
"""
_OCR_REPLACEMENTS = {
    original: replacements
    for original, *replacements in (entry.split(":") for entry in _OCR_CONFUSIONS.split())
}
_GRAPHEME = regex.compile(r"\X")


def _slide_letter_window(word: str, width: int = 1) -> Iterator[tuple[str, Sequence[str], str]]:
    """Yield (prefix, window, suffix) for each run of `width` graphemes that has no apostrophe."""
    letters = word if word.isascii() else _GRAPHEME.findall(word)
    offsets = [0, *accumulate(map(len, letters))]
    for start in range(len(letters) - width + 1):
        window = letters[start : start + width]
        if "'" not in window and "’" not in window:
            yield word[: offsets[start]], window, word[offsets[start + width] :]


def generate_adjacent_key_typos(word: str, keyboard: str | None = None) -> list[str]:
    """Return `word` with one letter replaced by an adjacent key on `keyboard`, in every way."""
    adjacent_keys = get_adjacent_keys(keyboard)
    return [
        head + key + tail
        for head, [letter], tail in _slide_letter_window(word)
        for key in adjacent_keys.get(letter, "")
    ]


def generate_transpositions(word: str) -> list[str]:
    """Return `word` with two adjacent letters swapped, in every way."""
    return [
        head + second + first + tail
        for head, [first, second], tail in _slide_letter_window(word, 2)
    ]


def generate_deletions(word: str) -> list[str]:
    """Return `word` with one letter deleted, in every way."""
    return [head + tail for head, _, tail in _slide_letter_window(word) if head or tail]


def generate_duplications(word: str) -> list[str]:
    """Return `word` with one letter doubled, in every way."""
    return [head + letter + letter + tail for head, [letter], tail in _slide_letter_window(word)]


def generate_case_variants(word: str) -> list[str]:
    """Return `word` in lower, upper, capitalized and inverted capitalized case."""
    return [word.lower(), word.upper(), word.capitalize(), word.capitalize().swapcase()]


def generate_whitespace_variants(word: str) -> list[str]:
    """Return `word` with a space inserted at each position, and with trailing whitespace."""
    splits = [
        f"{head}{first} {second}{tail}"
        for head, [first, second], tail in _slide_letter_window(word, 2)
    ]
    return [*splits, word + " ", word + "\n", word + "\t"]


def generate_ocr_errors(word: str) -> list[str]:
    """Return `word` with one or two letters replaced by similar glyphs, in every way."""
    return [
        head + replacement + tail
        for width in (1, 2)
        for head, window, tail in _slide_letter_window(word, width)
        for replacement in _OCR_REPLACEMENTS.get("".join(window), ())
    ]


def copy_letter_case(original: str, replacement: str) -> str:
    """Return `replacement` in upper case or capitalized if `original` is."""
    if original.isupper():
        return replacement.upper()
    return replacement[0].upper() + replacement[1:] if original[0].isupper() else replacement
