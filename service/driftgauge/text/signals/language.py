"""Language identification that gives no result when the evidence is insufficient."""

import math
import re
import threading
from collections.abc import Collection, Mapping
from functools import cache, lru_cache

import regex

from driftgauge.text.segmentation import extract_prose

ENGLISH = ("en",)
MIN_LANGUAGE_PROBABILITY = 0.5  # required to report a language
MAX_DISCOUNTED_BYTES = 400  # the length discount stops growing here
MAX_CACHED_LENGTH = 2_000  # characters

# English function words that also occur in other languages. The next set adds English-only ones.
_SHARED_FUNCTION_WORDS = frozenset(
    b"""a an are as at be but by for had has her in is it more most my not of on or such to was
    we""".split()
)
_ENGLISH_FUNCTION_WORDS = _SHARED_FUNCTION_WORDS.union(
    b"""the and that with this you your were have from they their what which would could should
    there been its she his him can about when where how why who does did yes please thanks thank
    hello sorry because these those than then them our into some any if sure need know
    between both after before during through while without within however each only other used
    using many often""".split()
)
_NON_LETTERS_TO_SPACES = bytes(c if chr(c).islower() or c > 127 else 32 for c in range(256))
_NON_LATIN_LETTER = regex.compile(r"(?V1)[\p{L}--\p{Latin}--\p{Common}]")
_LETTER = re.compile(r"[^\W\d_]")
_WORD = re.compile(r"[^\W\d_]{2,}")
_NAME_PARTICLE = re.compile("d[aeiou]|de[lnr]|della|dos|l[ae]|v[ao]n|[ae]l|bin")

# Varieties that the identifier distinguishes, but that users treat as one language.
_LANGUAGES_BY_VARIETY = {
    "yue": "zh",
    "wuu": "zh",
    "ary": "ar",
    "arz": "ar",
    "nn": "no",
    "pcm": "en",
}
# These get a higher prior: a short text that fits Spanish and Galician is more often Spanish.
_WIDESPREAD_LANGUAGES = {
    "ar",
    "de",
    "en",
    "es",
    "fr",
    "hi",
    "id",
    "it",
    "ja",
    "nl",
    "pl",
    "pt",
    "ru",
    "zh",
}
_INDISTINGUISHABLE_LANGUAGES = ({"hr", "bs", "sr"}, {"id", "ms"})

_identifier_lock = threading.Lock()


@cache
def get_supported_languages() -> list[str]:
    """Return the detectable ISO 639-1 codes. The first call blocks while the model loads."""
    return sorted({code for code, _ in rank_languages("") if len(code) == 2})


def rank_languages(text: str) -> list[tuple[str, float]]:
    """Return (language code, log likelihood) pairs for `text`, most likely first."""
    import py3langid

    with _identifier_lock:  # Otherwise each thread would load its own 100 MB model.
        return list(py3langid.rank(text))


def is_clearly_english(text: str) -> bool:
    """Return whether function words alone show `text` to be English, without the identifier."""
    words = text.encode(errors="replace").lower().translate(_NON_LETTERS_TO_SPACES).split()
    function_words = [word for word in words if word in _ENGLISH_FUNCTION_WORDS]
    english_only_count = len(function_words) - sum(
        map(_SHARED_FUNCTION_WORDS.__contains__, function_words)
    )
    # Technical prose has fewer function words, but six English-only ones do not occur by chance.
    max_words_per_function_word = 7 if english_only_count >= 6 else 5
    has_few_function_words = max_words_per_function_word * len(function_words) < len(words)
    if has_few_function_words or 25 * english_only_count <= len(words):
        return False
    return text.isascii() or not exceeds_non_latin_share(text, 0.1)


def exceeds_non_latin_share(text: str, threshold: float = 0.5) -> bool:
    """Return whether more than `threshold` of the letters in `text` are in non-Latin scripts."""
    if text.isascii() or not (non_latin_count := len(_NON_LATIN_LETTER.findall(text))):
        return False
    return non_latin_count > threshold * len(_LETTER.findall(text))


def detect_language_probabilities(text: str) -> Mapping[str, float]:
    """Return the probability of each language for the prose in `text`, most likely first.

    The result is empty for proper nouns and for a single ASCII word, because those are unreliable:
    `questionnaire` scores as French.
    """
    text = extract_prose(text)
    if is_clearly_english(text):
        return {"en": 1.0}
    is_single_word = text.isascii() and len(_WORD.findall(text)) == 1
    if is_single_word or not _LETTER.search(text) or _has_only_proper_nouns(text):
        return {}
    return (
        _compute_probabilities(text)
        if len(text) > MAX_CACHED_LENGTH
        else _compute_cached_probabilities(text)
    )


def _compute_probabilities(text: str) -> Mapping[str, float]:
    ranked = rank_languages(text)
    # Naive Bayes treats overlapping n-grams as independent; this discount corrects for that.
    discount = math.sqrt(min(len(text.encode(errors="replace")), MAX_DISCOUNTED_BYTES))
    weights: dict[str, float] = {}
    for code, score in ranked:
        if len(code := _LANGUAGES_BY_VARIETY.get(code, code)) == 2 or code == "zxx":
            likelihood = math.exp(max(-50, (score - ranked[0][1]) / discount))
            weights[code] = weights.get(code, 0) + likelihood * (
                5 if code in _WIDESPREAD_LANGUAGES else 1
            )
    total = sum(weights.values())
    weights.pop("zxx")  # non-linguistic content, such as code
    return {
        code: weights[code] / total
        for code in sorted(weights, key=weights.__getitem__, reverse=True)
    }


# Several scorers identify the language of the same output.
_compute_cached_probabilities = lru_cache(maxsize=64)(_compute_probabilities)


def get_top_language_if_confident(probabilities: Mapping[str, float]) -> str | None:
    """Return the top language in `probabilities`, or None below `MIN_LANGUAGE_PROBABILITY`."""
    top_language = next(iter(probabilities), None)
    return (
        top_language
        if top_language
        and sum_language_probabilities(probabilities, [top_language]) >= MIN_LANGUAGE_PROBABILITY
        else None
    )


def sum_language_probabilities(
    probabilities: Mapping[str, float], languages: Collection[str]
) -> float:
    """Return the total probability of `languages` and of those indistinguishable from them."""
    equivalent_languages = set(languages).union(
        *(group for group in _INDISTINGUISHABLE_LANGUAGES if not group.isdisjoint(languages))
    )
    return sum(probabilities.get(code, 0) for code in equivalent_languages)


def is_outside_languages(languages: Collection[str], text: str) -> bool:
    """Return whether `text` is clearly in none of `languages`. False for a name or a number."""
    if languages == ENGLISH and exceeds_non_latin_share(text):
        return True
    return are_languages_excluded(detect_language_probabilities(text), languages)


def are_languages_excluded(probabilities: Mapping[str, float], languages: Collection[str]) -> bool:
    """Return whether `probabilities` are decisive, with `languages` under 1/20 of the top one."""
    top_probabilities = list(probabilities.values())[:3]
    return (
        sum(top_probabilities) >= MIN_LANGUAGE_PROBABILITY
        and sum_language_probabilities(probabilities, languages) < top_probabilities[0] / 20
    )


def _has_only_proper_nouns(text: str) -> bool:
    """Return whether `text` is a language-neutral name, such as `Leonardo da Vinci`."""
    if len(text) > 100 or exceeds_non_latin_share(text, 0) or text.rstrip()[-1] in "?!":
        return False
    words = _WORD.findall(text)
    lowercase_words = [word for word in words if word.islower()]
    return not text.isupper() and all(map(_NAME_PARTICLE.fullmatch, lowercase_words))
