"""Context-sensitive synonym lookup, using the previous and the next word.

scripts/derive_synonyms.py generates the bundled lexicon from WordNet.
"""

import gzip
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import orjson

from driftgauge.text.perturb.spelling import copy_letter_case

LEXICON_PATH = Path(__file__).parent / "data" / "lexicon.json.gz"


@dataclass(frozen=True, slots=True)
class Lexicon:
    # By word, then by part of speech. The key "" maps to the word's default part of speech.
    synonyms: dict[str, dict[str, str]]
    compounds: frozenset[str]  # fixed word pairs, such as "side effects"
    stop_words: frozenset[str]
    offensive: frozenset[str]


@cache
def load_lexicon() -> Lexicon:
    """Return the bundled word lists, reading them on the first call."""
    lists = orjson.loads(gzip.decompress(LEXICON_PATH.read_bytes()))
    return Lexicon(lists.pop("synonyms"), **{name: frozenset(lists[name]) for name in lists})


_BEFORE_VERB = "i we you they he she can could will would should must may might don't didn't cannot"
_BEFORE_NOUN = "a an the my your his its our their every each"
_PARTICLES = {"up", "down", "out", "off", "away", "back", "over", "on", "upon", "for", "to", "of"}
_PARTS_OF_SPEECH_BY_PREVIOUS_WORD = dict.fromkeys(_BEFORE_VERB.split(), "verb") | dict.fromkeys(
    _BEFORE_NOUN.split(), "noun"
)
_VOWEL_SOUND = re.compile(r"(?!uni|us[aeu]|ut[ei]|ubi|eu|one|once)[aeiou]|hour|hon[eo][sru]|heir")
_CONTEXT_LENGTH = 30


def find_synonyms_in_context(text: str, start: int, end: int) -> list[str]:
    """Return the synonyms of the word `text[start:end]` that fit its context, in the same case."""
    word = text[start:end]
    key = word.lower()
    lexicon = load_lexicon()
    if key not in lexicon.synonyms:
        return []
    head, tail = text[max(0, start - _CONTEXT_LENGTH) : start], text[end : end + _CONTEXT_LENGTH]
    previous_word = head.rstrip().rpartition(" ")[2].lstrip('("').lower()
    next_word = tail[1:].partition(" ")[0].rstrip('.,;:!?)"').lower() if tail[:1] == " " else ""
    if (
        head.endswith("-")
        or tail.startswith("-")
        or f"{previous_word} {key}" in lexicon.compounds
        or f"{key} {next_word}" in lexicon.compounds
        or (not word.islower() and _is_proper_noun(word, head, tail))
    ):
        return []
    synonyms_by_part = lexicon.synonyms[key]
    default_part = synonyms_by_part[""]
    part_of_speech = _PARTS_OF_SPEECH_BY_PREVIOUS_WORD.get(previous_word, default_part)
    if part_of_speech == "noun" and default_part in ("adjective", "adverb"):
        part_of_speech = default_part
    if part_of_speech == "verb" and default_part == "adverb":
        part_of_speech = default_part
    if not part_of_speech or (part_of_speech == "verb" and next_word in _PARTICLES):
        return []
    synonyms = synonyms_by_part.get(part_of_speech, "").split()
    if previous_word in ("a", "an"):
        synonyms = [
            synonym
            for synonym in synonyms
            if bool(_VOWEL_SOUND.match(synonym)) == (previous_word == "an")
        ]
    return [copy_letter_case(word, synonym) for synonym in synonyms]


def _is_proper_noun(word: str, preceding_text: str, following_text: str) -> bool:
    """Return whether the capitalized `word` is neither sentence-initial nor in a heading."""
    if word.isupper() or (preceding_text + word + following_text).istitle():
        return False
    starts_sentence = preceding_text.rstrip(" \"'“*_#>-")[-1:] in ("", ".", "!", "?", ":", "\n")
    return not starts_sentence or following_text[:2].istitle()
