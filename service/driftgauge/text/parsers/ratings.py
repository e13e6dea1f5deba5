"""Parsing of a judge's rating, and of its probability distribution from token logprobs."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from driftgauge.text.parsers.judge_replies import parse_json_container

# A token that is either a rating or the prefix of one is ignored below this probability.
NEGLIGIBLE_PROBABILITY = 0.01

_NUMBER = r"(?P<number>(?<![\w.])(?<!\d,)-?\d{1,6}(?:[.,]\d{1,6})?)(?![\d%]|[.,]\d|[a-z])"
_SCALE_MAXIMUM = r"[*\s]{0,4}(?:/|out of|von|sur|de|su|van|из)\s?(?P<top>\d{1,6})"
_RATING = rf"{_NUMBER}(?:{_SCALE_MAXIMUM})?"
_MARKUP = r"[-*_`\"'#>\[\]() \t]{0,8}"
_RATING_NOUNS = (
    "score|rating|grade|bewertung|punktzahl|puntuación|calificación|pontuação|punteggio|оценка"
    "|评分|得分|評価|점수"
)
_PARENTHETICAL = r"(?: ?\([^()\n]{1,40}\))?"
_LINE_END = rf"[分点점]?{_PARENTHETICAL}{_MARKUP}[.。]?{_MARKUP}\r?$"


def _compile_patterns(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.IGNORECASE | re.MULTILINE) for pattern in patterns]


# Explicit patterns label the number as a rating. Implicit patterns apply only if none matches.
_EXPLICIT_PATTERNS = _compile_patterns(
    # "Score: 4"
    rf"\b(?:{_RATING_NOUNS}){_PARENTHETICAL}{_MARKUP}(?:[:=：>]|\bis:?|\bof|would be)?"
    rf"{_MARKUP}\s{{0,4}}{_RATING}",
    # "[[4]]"
    rf"\[\[{_RATING}\]\]",
    # A number alone on its line.
    rf"^(?:[-*] |\d\. )?[*_`\"'#\[( \t]{{0,8}}{_RATING}{_LINE_END}",
)
_IMPLICIT_PATTERNS = _compile_patterns(
    # "Engagingness: 3" is a rating, and "Errors: 3" a count.
    rf"^(?:\d\. )?{_MARKUP}(?:[^\W\d]{{1,20}} )?[^\W\d]{{2,20}}(?<![^s]s)(?<!count)(?<!found)"
    rf"{_PARENTHETICAL}{_MARKUP}[:：]{_MARKUP}{_RATING}{_LINE_END}",
    # A number that is the last sentence, but not after "No." or "p.".
    rf"[^\W\d]{{2}}(?<!\bno)(?<!\bpp)(?<!\bvs)(?<!\bfig)(?<!approx)[\"')]?"
    rf"(?:[.!]{{1,3}} +|[。！] ?)[*_\[(]{{0,3}}{_RATING}[分点점]?[*_\])]{{0,3}}\.?\s{{0,4}}\Z",
    # "It reads well: 4"
    rf"[^\W\d] [^\W\d]{{2,20}}(?<![^s]s)(?<!count)(?<!found)(?:[,;:] | [-–—] | \()\**{_RATING}"
    r"[*)]{0,3}\.?\s{0,4}\Z",
    # "I'd say 4"
    rf"(?:\A|\bI(?:['’]d| would)? (?:say|go with) (?:an? )?)\**{_RATING}(?: stars?)?\**\.?\Z",
    # "It deserves a 4"
    rf"\b(?:is|it['’]s|deserves|earns|gets|overall,?) (?:a |an |a solid )\**{_RATING}\**(?:\.|\Z)",
    # "4 out of 5" as a statement of its own, and not "covers 4 out of 5 points".
    rf"(?:^|[.!:,;(–—。：，]|\s-|\b(?:an?|is|solid|overall|so|gets|earns|deserves|scores|it|as|at)\s)"
    rf"[*\s]{{0,4}}{_NUMBER}{_SCALE_MAXIMUM}"
    r"(?! (?!for|because|as|since|on|in|overall|stars|due)[^\W\d])",
    # "The score for this response is 4"
    rf"\b(?:{_RATING_NOUNS})\b[^\d.\n]{{1,60}} is {_MARKUP}{_RATING}",
    # "I would rate it a 4"
    rf"\bI(?:['’]d| would| will)? (?:rate|give|score) (?:it|th\w+(?: \w+)?) "
    rf"(?:as )?(?:an? )?{_MARKUP}{_RATING}",
    # "4 - clear"
    rf"\A\s{{0,4}}\**{_RATING}\**(?: [-–—] |, | \(| because )(?=[^\W\d])",
)
# A rating as the object of a verb: "thus scoring a 5 in fluency", "It earns a 4 for clarity".
_SUBJECT = (
    r"(?:it|this|(?:the|this) (?:response|summary|output|answer|text|reply|translation|writing))"
)
_CONNECTIVE = r"(?:thus|therefore|hence|thereby|so|consequently|overall)"
_PARTICIPLE = (
    rf"(?:,(?! \w+ \d)|\b{_CONNECTIVE}) "
    r"(?:scor|earn|deserv|merit|warrant|receiv|gett|rat|giv|award|mak|justify|achiev|result)ing"
)
_THIRD_PERSON_VERB = (
    rf"\b(?:{_SUBJECT}|and|{_CONNECTIVE})(?: {_CONNECTIVE}| clearly| easily)? "
    r"(?:(?:score|earn|deserve|merit|warrant|receive|get|rate)s|(?:scor|earn|receiv)ed"
    r"|is (?:rated|scored|given|awarded))"
)
_FIRST_PERSON_VERB = (
    rf"\b(?:I|we)(?:['’]d| would| will)?(?: {_CONNECTIVE})? (?:assign|award|give|rate|score)"
)
_RATING_OBJECT = (
    rf"(?: {_SUBJECT})? (?:(?:as|at|in) )?(?:an? (?:solid |perfect |strong )?)?\**{_RATING}\**"
)
_CRITERION = r"(?: (?:in|for|on) (?:terms of )?(?:its |the )?[^\W\d]+(?: and [^\W\d]+)?| overall)"
_SENTENCE_END_OR_REASON = (
    r"(?=[.!](?:\s|\Z)|\r?$|,? (?:because|since|due to|as it) [^\d.\n]*(?:[.\n]|\Z))"
)
_VERB_PATTERNS = _compile_patterns(
    rf"(?:{_PARTICIPLE}|{_THIRD_PERSON_VERB}|{_FIRST_PERSON_VERB})"
    rf"{_RATING_OBJECT}{_CRITERION}?{_SENTENCE_END_OR_REASON}"
)
# A verb pattern depends on earlier clauses, so the judge must assert its whole sentence.
_UNASSERTED_PREFIX = re.compile(
    r"(?:\b(?:if|unless|whether|when|once|were|had|suppos\w+|imagine|assum\w+|could|might|may|can"
    r"|should|must|maybe|perhaps|(?<!\bI )(?<!\bwe )(?:would|will)|sa(?:ys?|id)|claim\w*|asks?"
    r"|according|thinks?|doubt|example|e\.g\.|rubric|previous\w*|earlier|reference|original|other"
    r"|another|ideal\w*|revis\w+|rewrit\w+|(?:not|n['’]t) (?:true|sure|say|agree))(?!\w)"
    r"|(?:\A|[.!\n] ?)an? |[\"“‘`]|(?<!\w)')[^.!\n]*\Z",
    re.IGNORECASE,
)
_RANGE_OR_DEFINITION_SUFFIX = re.compile(
    r"\s?(?:(?:[-–/]|to|or|and)\s?\d|means|indicates|would|requires|needs|\?)"
)
_NEGATION_PREFIX = re.compile(
    r"(?:\bnot|n['’]t|\bcannot|\bnever|\bneither|\bif|\bnicht|\bkeine?|\bpas)\b"
    r"(?:(?! so | but )[^.,;:\n])*\Z",
    re.IGNORECASE,
)
_HYPOTHETICAL_CUE = (  # "could be 5", "to get a 5"
    r"\b(?:could|might|may|(?<!I )can|potential|almost|nearly|close to|otherwise|"
    r"hardly|aims|claims (?:it|to|that)|(?:it|this|that)['’]d|would (?:have|need)"
    r"|(?<!\bI )(?<!\bwe )(?<!score )(?<!rating )(?<!grade )would"
    r"|an? (?:perfect|flawless|better|ideal|revised|edited|rewritten) (?!\d)"
    r"|an? \w+ \w+ (?:gets|earns|deserves|scores)"
    r"|to (?:get|reach|earn|merit|deserve|achieve)|(?:short of|far from|keeps it from|than)"
    r"|(?:maximum|highest|lowest|perfect|best possible) (?:score|rating)"
    r"|(?:without|instead of|from|of) (?:scor|earn|gett|reach|receiv|achiev|deserv|be)ing"
    r"|(?:fail(?:s|ed)?|unable|unlikely) to (?:score|receive|be)"
    r"|könnte|wäre|pourrait|serait|podría|sería|poderia|potrebbe)\b"
    r"(?:(?!\b(?:so|but|I)\b)[^.,;:\n])*\Z"
)
_HYPOTHETICAL_LABEL = (  # "Max score: 5", "After editing: 5"
    r"\b(?:max(?:imum)?|potential|possible|target|ideal|previous) (?:score|rating)\W{0,4}\Z"
    r"|\bafter (?:edit|revis|rewrit|fix)\w*\W{0,4}\Z"
)
_REPORTED_SPEECH = r"\b(?:says|said):? [\"'“‘][^\"'”’\n]*\Z"
_REVISION_SENTENCE = (  # "With some edits, 5"
    r"(?:\A|[.!\n] ?)(?:(?:with|after) [\w ]{0,20}(?:edit|revis|change|work|polish|fix|rewrit)"
    r"|(?:fix|cut|add|remove|shorten) )(?:(?!\b(?:but|now|I)\b)[^.;:\n])*\Z"
)
_CONDITIONAL_SENTENCE = (  # "If it were shorter, I would give it a 5"
    r"(?:\A|[.!\n] ?)(?:if|had|were|with|without|after|once)\b"
    r"(?:(?!\b(?:so|but|that|mind|overall|all|consider\w+)\b)[^.;:\n])*"
    r"(?:\bwould|['’]d)\b[^.;:\n]*\Z"
)
# Precedes a rating that is hypothetical, or that only explains the scale.
_HYPOTHETICAL_PREFIX = re.compile(
    rf"{_HYPOTHETICAL_CUE}|{_HYPOTHETICAL_LABEL}|{_REPORTED_SPEECH}"
    rf"|{_REVISION_SENTENCE}|{_CONDITIONAL_SENTENCE}",
    re.IGNORECASE,
)
_CONDITION_SUFFIX = re.compile(r"\**,? (?:only )?(?:if|once|unless|had|were|wenn)\b", re.IGNORECASE)
_INTEGER_TOKEN = re.compile(r"[^\w-]*(\d{1,6})\W*")


@dataclass(frozen=True, slots=True)
class Rating:
    value: float
    start: int  # `reply[start:end]` is the number
    end: int


def parse_rating(
    reply: str, scale: Sequence[int], judged_text: str = "", extra_json_key: str = "score"
) -> Rating | None:
    """Return the rating in `reply`, or None unless there is exactly one, within `scale`.

    Args:
        reply: The judge's reply.
        scale: The minimum and maximum rating.
        judged_text: The text being judged. A rating quoted from it is ignored.
        label: An additional key under which a JSON reply may give the rating.
    """
    if isinstance(parse_json_container(reply), dict):
        matches = list(_compile_json_rating_pattern(extra_json_key).finditer(reply))
    else:
        matches = (
            _find_asserted_ratings(_EXPLICIT_PATTERNS, reply, judged_text)
            or _find_asserted_ratings(_IMPLICIT_PATTERNS, reply, judged_text)
            or _find_ratings_after_verbs(reply, judged_text)
        )
    values = {float(match["number"].replace(",", ".")) for match in matches}
    if len(values) != 1 or any(int(match["top"] or scale[1]) != scale[1] for match in matches):
        return None
    value = values.pop()
    first_span = min(match.span("number") for match in matches)
    return Rating(value, *first_span) if scale[0] <= value <= scale[1] else None


def is_rating_misparsed(reply: str, rating: float, scale: Sequence[int]) -> bool:
    """Return whether `reply` appears to give `rating`, but `parse_rating` does not return it."""
    rating_mention = (
        rf"(?:{_RATING_NOUNS}|rate|give|[:：])\D{{0,20}}{rating:g}\b|\b{rating:g}\W*(?:/|out of)"
    )
    if not re.search(rating_mention, reply, re.IGNORECASE):
        return False
    parsed = parse_rating(reply, scale)
    return parsed is None or parsed.value != rating


@lru_cache(maxsize=128)
def _compile_json_rating_pattern(extra_json_key: str) -> re.Pattern[str]:
    key = rf'"(?<!\\")(?:{_RATING_NOUNS}|{re.escape(extra_json_key)})"'
    return re.compile(rf'{key}\s*:\s*"?{_RATING}"?\s*[,}}]', re.IGNORECASE)


def _find_asserted_ratings(
    patterns: Iterable[re.Pattern[str]], reply: str, judged_text: str
) -> list[re.Match[str]]:
    """Return the matches of `patterns` that the judge asserts as its own rating."""
    matches = (match for pattern in patterns for match in pattern.finditer(reply))
    return [
        match
        for match in matches
        if not _RANGE_OR_DEFINITION_SUFFIX.match(reply, match.end())
        and not _is_hypothetical(match)
        and not is_clause_negated_or_conditional(reply, _find_negation_search_end(match))
        and not is_quoted_from_judged_text(match[0], reply, judged_text)
    ]


def _is_hypothetical(match: re.Match[str]) -> bool:
    reply, number_start = match.string, match.start("number")
    return bool(
        _CONDITION_SUFFIX.match(reply, match.end())
        or _HYPOTHETICAL_PREFIX.search(reply, max(0, number_start - 120), number_start)
    )


def _find_ratings_after_verbs(reply: str, judged_text: str) -> list[re.Match[str]]:
    """Return the `_VERB_PATTERNS` matches, or none if another number in `reply` may be a rating."""
    matches = [
        match
        for match in _find_asserted_ratings(_VERB_PATTERNS, reply, judged_text)
        if not _UNASSERTED_PREFIX.search(reply, max(0, match.start() - 300), match.start("number"))
        and not _is_in_quotation(reply, match.start("number"))
    ]
    values = {match["number"] for match in matches}
    other_numbers = re.findall(r"\b(?:an?|only) \**(\d+)\b", reply) if matches else []
    return matches if values.issuperset(other_numbers) else []


def _is_in_quotation(reply: str, position: int) -> bool:
    """Return whether an odd number of double quotation marks precedes `position`."""
    return sum(reply.count(mark, 0, position) for mark in '"“”') % 2 == 1


def _find_negation_search_end(match: re.Match[str]) -> int:
    """Return the offset to search backward from for a negation of `match`.

    A match may begin in the sentence before its number, where a negation does not apply.
    """
    prefix = match.string[match.start() : match.start("number")]
    has_rating_noun = re.search(_RATING_NOUNS, prefix, re.IGNORECASE)
    if not has_rating_noun and re.search(r"[.!,;:。，]", prefix):
        return match.start("number")
    return match.start()


def is_clause_negated_or_conditional(reply: str, position: int) -> bool:
    """Return whether the clause of `reply` before `position` contains a negation or "if"."""
    return bool(_NEGATION_PREFIX.search(reply, max(0, position - 60), position))


def is_quoted_from_judged_text(excerpt: str, reply: str, judged_text: str) -> bool:
    """Return whether `excerpt`, a proper part of `reply`, may be copied from `judged_text`."""
    excerpt = excerpt.strip()
    if excerpt == reply.strip() or excerpt not in judged_text:
        return False
    # Most texts contain any given digit or letter, so a short excerpt must match a whole line.
    return len(excerpt) > 3 or excerpt in map(str.strip, judged_text.splitlines())


def compute_rating_distribution(
    reply: str,
    rating: Rating,
    tokens: Sequence[tuple[str, Mapping[str, float]]],
    scale: Sequence[int],
) -> dict[int, float] | None:
    """Return the probability of each scale value at the rating's token, renormalized to sum to 1.

    Args:
        reply: The judge's reply.
        rating: The result of `parse_rating` for `reply`.
        tokens: Each generated token, with the logprobs of its alternatives.
        scale: The minimum and maximum rating.

    Returns:
        Probabilities by rating, or None if tokenization makes them ambiguous, as when `10` is the
            two tokens `1` and `0`.
    """
    if (token := _find_rating_token(reply, rating, tokens)) is None:
        return None
    text, alternatives = token
    if _parse_integer_token(text) != rating.value:
        return None
    probabilities: dict[int, float] = {}
    for alternative, logprob in alternatives.items():
        value = _parse_integer_token(alternative)
        if value is not None and (probability := math.exp(min(logprob, 0))):
            probabilities[value] = probabilities.get(value, 0) + probability
    if max(probabilities, default=0) < 10:  # The tokenizer may emit one digit per token.
        prefixes = [value for value in probabilities if 0 < value * 10 <= scale[1]]
        if any(probabilities[value] >= NEGLIGIBLE_PROBABILITY for value in prefixes):
            return None
        probabilities = {value: p for value, p in probabilities.items() if value not in prefixes}
    probabilities = {
        value: probabilities[value]
        for value in sorted(probabilities)
        if scale[0] <= value <= scale[1]
    }
    total = sum(probabilities.values())
    return (
        {value: p / total for value, p in probabilities.items()}
        if rating.value in probabilities
        else None
    )


@lru_cache(maxsize=1024)
def _parse_integer_token(token: str) -> int | None:
    match = _INTEGER_TOKEN.fullmatch(token)
    return int(match[1]) if match else None


def _find_rating_token(
    reply: str, rating: Rating, tokens: Sequence[tuple[str, Mapping[str, float]]]
) -> tuple[str, Mapping[str, float]] | None:
    """Return the token where `rating` starts. `tokens` may include reasoning or partial UTF-8."""
    token_text = "".join(text for text, _ in tokens)
    head, tail = reply[: rating.end].lstrip(), reply[rating.start :].rstrip()
    if (reply_offset := token_text.rfind(reply)) >= 0:
        offset = reply_offset + rating.start
    elif token_text.lstrip().startswith(head):
        offset = token_text.index(head) + len(head) - (rating.end - rating.start)
    elif token_text.rstrip().endswith(tail):
        offset = token_text.rindex(tail)
    else:
        return None
    for token in tokens:
        if (offset := offset - len(token[0])) < 0:
            return token
    return None
