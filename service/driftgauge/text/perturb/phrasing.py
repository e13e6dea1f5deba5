"""Punctuation and contraction edits, which match their own spans instead of single words."""

import re

from driftgauge.text.perturb.spelling import copy_letter_case

_REPLACEMENTS_BY_MARK = {
    ".": ["", "!", "...", " ."],
    ",": ["", ";", ",,", " ,"],
    ";": ["", ",", ".", " ;"],
    ":": ["", ";", " -", " :"],
    "!": ["", ".", "!!", " !"],
    "?": ["", ".", "??", " ?"],
    "": [".", "!", "..."],
}
# A punctuation mark after a word, or the end of a text that has no final mark.
PUNCTUATION_MARK = re.compile(r"(?:(?<=[^\W\d])|(?<=[)\"”]))(?:[.,;:!?](?!\S)|\Z)")

_NEGATABLE_VERBS = "do does did is are was were has have had could should would must"
_CONTRACTIONS = {
    **{f"{verb} not": f"{verb}n't" for verb in _NEGATABLE_VERBS.split()},
    "cannot": "can't",
    "will not": "won't",
    "I am": "I'm",
    **{f"{who} are": f"{who}'re" for who in ("you", "we", "they")},
    **{f"{who} is": f"{who}'s" for who in ("he", "she", "it", "that", "there", "what")},
    **{f"{who} will": f"{who}'ll" for who in ("I", "you", "he", "she", "it", "we", "they")},
    **{f"{who} have": f"{who}'ve" for who in ("I", "you", "we", "they")},
}
_OTHER_FORM = {long.lower(): short for long, short in _CONTRACTIONS.items()} | {
    short.lower(): long for long, short in _CONTRACTIONS.items()
}
_ALL_FORMS = "|".join(_OTHER_FORM).replace("'", "['’]")
CONTRACTION = re.compile(rf"(?<![\w'’-])(?a:{_ALL_FORMS})(?![\w'’-])", re.IGNORECASE)
_NEXT_WORD = re.compile(r" ([\w'’]+)")
_SUBJECTS = {"i", "you", "he", "she", "it", "we", "they", "there"}
_PARTICIPLE = re.compile(r"\w{2,}ed|been|got|had|done|gone|made|seen|taken|become|come|shown|found")


def get_punctuation_variants(mark: re.Match[str]) -> list[str]:
    """Return the replacements for `mark`, a match of `PUNCTUATION_MARK`."""
    return _REPLACEMENTS_BY_MARK[mark[0]]


def get_contraction_variants(phrase: re.Match[str]) -> list[str]:
    """Return `phrase` contracted or expanded, unless the next word makes that ungrammatical."""
    normalized = phrase[0].lower().replace("’", "'")
    next_match = _NEXT_WORD.match(phrase.string, phrase.end())
    next_word = next_match[1].lower() if next_match else ""
    is_perfect_tense = bool(_PARTICIPLE.fullmatch(next_word))
    if (
        (normalized.endswith("n't") and next_word in _SUBJECTS)  # "Don't you?"
        or (normalized.endswith("'s") and is_perfect_tense)  # "It's been" is "it has been"
        or (normalized.endswith(" have") and not is_perfect_tense)  # "We have two"
        or (not next_word and not normalized.endswith(("not", "n't")))  # "Yes, it is."
    ):
        return []
    return [copy_letter_case(phrase[0], _OTHER_FORM[normalized])]
