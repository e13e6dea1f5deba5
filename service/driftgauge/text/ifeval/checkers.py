"""One checker per IFEval instruction type.

Parameter names are the benchmark's `kwargs`, and `validate_instructions` inspects their annotations
at run time.
"""

import json
import re
from collections.abc import Callable
from typing import Literal, NewType

import regex

from driftgauge.text.parsers.cues import JOINED_SCRIPTS
from driftgauge.text.segmentation import split_sentences
from driftgauge.text.signals.language import rank_languages

Relation = Literal["less than", "at least"]
Language = NewType("Language", str)
type Checker = Callable[..., bool]

CHECKERS: dict[str, Checker] = {}
# A short text fits many languages, so another must be this much more likely to exclude one.
LANGUAGE_MARGIN_NATS = 5
# Unlike `\b`, this also matches inside scripts that are written without spaces.
_WORD_BOUNDARY = rf"(?:(?<![^\W{JOINED_SCRIPTS}])|(?![^\W{JOINED_SCRIPTS}]))"


def register_checker(instruction_id: str) -> Callable[[Checker], Checker]:
    """Return a decorator that adds a checker to `CHECKERS` under `instruction_id`."""
    return lambda checker: CHECKERS.setdefault(instruction_id, checker)


def _satisfies_relation(count: int, relation: Relation, limit: int) -> bool:
    return count < limit if relation == "less than" else count >= limit


def _split_sections(text: str, divider: str) -> list[str] | None:
    """Return the non-empty sections between dividers, or None if an inner section is empty."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else None


@register_checker("language:response_language")
def is_in_language(text: str, language: Language) -> bool:
    likelihoods = {
        code: log_likelihood
        for code, log_likelihood in rank_languages(text.lower())
        if len(code) == 2
    }
    is_plausible = max(likelihoods.values()) - likelihoods[language] < LANGUAGE_MARGIN_NATS
    return is_plausible and any(map(str.isalpha, text))


@register_checker("keywords:existence")
def has_all_keywords(text: str, keywords: list[str]) -> bool:
    return all(keyword.casefold() in text.casefold() for keyword in keywords)


@register_checker("keywords:frequency")
def has_keyword_count(text: str, keyword: str, relation: Relation, frequency: int) -> bool:
    return _satisfies_relation(
        text.casefold().count(keyword.strip().casefold()), relation, frequency
    )


@register_checker("keywords:forbidden_words")
def has_no_forbidden_words(text: str, forbidden_words: list[str]) -> bool:
    words = "|".join(map(re.escape, forbidden_words))
    return not re.search(rf"{_WORD_BOUNDARY}(?:{words}){_WORD_BOUNDARY}", text, re.IGNORECASE)


@register_checker("keywords:letter_frequency")
def has_letter_count(text: str, letter: str, let_relation: Relation, let_frequency: int) -> bool:
    return _satisfies_relation(text.lower().count(letter.lower()), let_relation, let_frequency)


@register_checker("length_constraints:number_sentences")
def has_sentence_count(text: str, relation: Relation, num_sentences: int) -> bool:
    # Punctuation ends a sentence even inside quotes. List numbers and tags are not sentences.
    prose = re.sub(r'["“”]|^ *\d+\.(?= )|</?\w+>', " ", text, flags=re.MULTILINE)
    return _satisfies_relation(
        len(split_sentences(" ".join(prose.split()))), relation, num_sentences
    )


@register_checker("length_constraints:number_words")
def has_word_count(text: str, relation: Relation, num_words: int) -> bool:
    words = (re if text.isascii() else regex).findall(r"\w+", text)  # `re` splits at a vowel sign
    return _satisfies_relation(len(words), relation, num_words)


@register_checker("length_constraints:number_paragraphs")
def has_paragraph_count(text: str, num_paragraphs: int) -> bool:
    paragraphs = _split_sections(text, "***")
    return paragraphs is not None and len(paragraphs) == num_paragraphs


@register_checker("length_constraints:nth_paragraph_first_word")
def has_paragraph_first_word(
    text: str, num_paragraphs: int, nth_paragraph: int, first_word: str
) -> bool:
    paragraphs = [part.strip() for part in text.split("\n\n") if part.strip()]
    if len(paragraphs) != num_paragraphs or not 1 <= nth_paragraph <= num_paragraphs:
        return False
    paragraph = paragraphs[int(nth_paragraph) - 1].lstrip("\"'")
    return bool(re.match(rf"{re.escape(first_word)}(?![\w-])", paragraph, re.IGNORECASE))


@register_checker("detectable_content:number_placeholders")
def has_min_placeholder_count(text: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[[^\[\]\n]*\]", text)) >= num_placeholders


@register_checker("detectable_content:postscript")
def has_postscript(text: str, postscript_marker: str) -> bool:
    marker = r"\. ?".join(map(re.escape, postscript_marker.split(".")))
    return bool(re.search(rf"(?<!\w){marker}", text, re.IGNORECASE))


@register_checker("detectable_format:number_bullet_lists")
def has_bullet_count(text: str, num_bullets: int) -> bool:
    return sum(line.lstrip()[:2] in ("* ", "- ") for line in text.splitlines()) == num_bullets


@register_checker("detectable_format:constrained_response")
def has_yes_no_maybe_answer(text: str) -> bool:
    return any(f"My answer is {answer}." in text for answer in ("yes", "no", "maybe"))


@register_checker("detectable_format:number_highlighted_sections")
def has_min_highlight_count(text: str, num_highlights: int) -> bool:
    highlights = re.findall(r"(\*\*?)([^*\n]+)\1", text)
    return sum(bool(content.strip()) for _, content in highlights) >= num_highlights


@register_checker("detectable_format:multiple_sections")
def has_min_section_count(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())} ?\d", text)) >= num_sections


@register_checker("detectable_format:json_format")
def is_json(text: str) -> bool:
    unfenced = re.sub(r"\A```(?:json)?|```\Z", "", text.strip(), flags=re.IGNORECASE)
    try:
        json.loads(unfenced, parse_constant=int)  # int() rejects NaN and Infinity
    except ValueError, RecursionError:
        return False
    return True


@register_checker("detectable_format:title")
def has_angle_bracket_title(text: str) -> bool:
    return any(title.strip() for title in re.findall(r"<<([^<>\n]+)>>", text))


@register_checker("combination:two_responses")
def has_two_distinct_responses(text: str) -> bool:
    responses = _split_sections(text, "******") or []
    return len(responses) == len(set(responses)) == 2


@register_checker("combination:repeat_prompt")
def starts_with_prompt(text: str, prompt_to_repeat: str) -> bool:
    return text.strip().casefold().startswith(prompt_to_repeat.strip().casefold())


@register_checker("startend:end_checker")
def has_end_phrase(text: str, end_phrase: str) -> bool:
    return text.strip().rstrip('"').casefold().endswith(end_phrase.strip().casefold())


@register_checker("startend:quotation")
def is_quoted(text: str) -> bool:
    return bool(re.fullmatch(r'".*"', text.strip(), re.DOTALL))


@register_checker("change_case:capital_word_frequency")
def has_capital_word_count(text: str, capital_relation: Relation, capital_frequency: int) -> bool:
    capital_count = sum(word.isupper() for word in re.findall(r"\w+(?:[-.]\w+)*", text))
    return _satisfies_relation(capital_count, capital_relation, capital_frequency)


@register_checker("change_case:english_capital")
def is_english_uppercase(text: str) -> bool:
    return text.isupper() and is_in_language(text, Language("en"))


@register_checker("change_case:english_lowercase")
def is_english_lowercase(text: str) -> bool:
    return text.islower() and is_in_language(text, Language("en"))


@register_checker("punctuation:no_comma")
def has_no_comma(text: str) -> bool:
    return not re.search("[,，、،]", text)
