"""Parsing of a judge's verdicts: per claim, between two answers, and on evasiveness."""

import re
from dataclasses import dataclass
from typing import Any

from driftgauge.text.parsers.judge_replies import (
    find_single_json_container,
    get_first_json_member,
    parse_string_list,
    split_reply_lines,
    strip_bullet,
    strip_code_fence,
)
from driftgauge.text.parsers.ratings import (
    is_clause_negated_or_conditional,
    is_quoted_from_judged_text,
)

_YES = "yes|true|supported|oui|ja|sí|sì|sim|да|是|はい"
_NO = "no|false|unsupported|not supported|contradicted|non|nein|não|нет|否|いいえ"
_BOOLEANS_BY_WORD = {"1": True, "0": False}
_BOOLEANS_BY_WORD |= dict.fromkeys(_YES.split("|"), True) | dict.fromkeys(_NO.split("|"), False)
_STRIPPED_CHARACTERS = " \t*_`\"'.。![]()"
_MARKUP = r"[*_`\"'\[\]() \t]{0,8}"
_CLAIM_NUMBER = re.compile(r"\d{1,3}")
_NUMBERED_LINE = re.compile(r"\W{0,4}(?:[^\W\d]{1,12} )?(\d{1,3})\**(?:[.):、]| -| (?=\w))", re.I)
# The verdict must be delimited at one end of its line: "No one knows" is not a no.
_LEADING_VERDICT = re.compile(
    rf"[-• ]{{0,3}}{_MARKUP}({_NO}|{_YES}){_MARKUP}(?:$|[.,;:!。，(–—]|- |because)", re.I
)
_TRAILING_VERDICT = re.compile(rf"(?:[:：.。–—>(]| -){_MARKUP}({_NO}|{_YES}){_MARKUP}[.。]?$", re.I)
_LABELLED_VERDICT = re.compile(
    rf"\b(?:verdict|answer){_MARKUP}:{_MARKUP}({_NO}|{_YES})\b(?! \w)", re.I
)
_VERDICT_KEYS = ("verdict", "supported", "answer")


@dataclass(frozen=True, slots=True)
class Verdict:
    """A verdict on one claim, with the reason and claim `number` if the judge gave them."""

    supported: bool
    reason: str | None = None
    number: int | None = None


def parse_boolean(value: Any) -> bool | None:
    """Return the boolean that a yes/no word, 1 or 0 denotes, or None for any other `value`."""
    if isinstance(value, str | int):
        return _BOOLEANS_BY_WORD.get(str(value).strip(_STRIPPED_CHARACTERS).lower())
    return None


def parse_claim_verdicts(
    reply: str, claim_count: int, judged_text: str = ""
) -> list[Verdict] | None:
    """Return the verdicts in claim order, or None unless there are exactly `claim_count`."""
    document = find_single_json_container(reply, judged_text)
    parsed = (
        _parse_text_verdicts(reply, judged_text)
        if document is None
        else _parse_json_verdicts(document)
    )
    verdicts = [verdict for verdict in parsed if verdict]
    if not len(parsed) == len(verdicts) == claim_count:
        return None
    if all(verdict.number is None for verdict in verdicts):
        return verdicts
    verdicts_by_number = {verdict.number: verdict for verdict in verdicts}
    numbers = range(1, claim_count + 1)
    return (
        [verdicts_by_number[n] for n in numbers]
        if verdicts_by_number.keys() == set(numbers)
        else None
    )


def _parse_json_verdicts(document: Any) -> list[Verdict | None]:
    if isinstance(document, list):
        return [_parse_json_verdict(entry) for entry in document]
    entries = get_first_json_member(
        document, ("verdicts", "results", "claims", "statements", "facts")
    )
    if isinstance(entries, list | dict):
        return _parse_json_verdicts(entries)
    if all(map(_CLAIM_NUMBER.fullmatch, document)):
        return [_parse_json_verdict(entry, key) for key, entry in document.items()]
    return [_parse_json_verdict(document)]


def _parse_json_verdict(entry: Any, number: Any = None) -> Verdict | None:
    supported = parse_boolean(
        get_first_json_member(entry, _VERDICT_KEYS) if isinstance(entry, dict) else entry
    )
    if supported is None:
        return None
    reason = get_first_json_member(entry, ("reason",))
    if number is None and isinstance(entry, dict) and entry.keys() - {"reason", "verdict"}:
        number = get_first_json_member(entry, ("number", "claim", "passage", "id"))
    return Verdict(
        supported,
        reason if isinstance(reason, str) else None,
        int(number)
        if isinstance(number, int | str) and _CLAIM_NUMBER.fullmatch(str(number))
        else None,
    )


def _parse_text_verdicts(reply: str, judged_text: str) -> list[Verdict | None]:
    word_values = [
        parse_boolean(word) for word in re.findall(r"[^,;\s-]+", strip_code_fence(reply))
    ]
    if None not in word_values and not re.search(r"\d", reply):  # A digit may be a claim number.
        return [Verdict(bool(supported)) for supported in word_values]
    verdicts: list[Verdict | None] = []
    number = None  # A verdict belongs to the last claim number before it.
    for line in split_reply_lines(re.sub(r"[,;] (?=\d{1,3}[.):] )", "\n", reply)):
        if number_match := _NUMBERED_LINE.match(line):
            number, line = int(number_match[1]), line[number_match.end() :].strip()
        if (supported := parse_boolean(line)) is not None and not re.search(r"\d", line):
            verdicts.append(Verdict(supported, None, number))
        else:
            matches = (
                _LEADING_VERDICT.match(line),
                _TRAILING_VERDICT.search(line),
                _LABELLED_VERDICT.search(line),
            )
            values = {parse_boolean(match[1]) for match in matches if match}
            if values and not is_quoted_from_judged_text(line, reply, judged_text):
                verdicts.append(Verdict(True in values, line, number) if len(values) == 1 else None)
    return verdicts


_WIN_SHARES_BY_SIDE = {"a": 1.0, "1": 1.0, "first": 1.0, "b": 0.0, "2": 0.0, "second": 0.0}
_WIN_SHARES_BY_SIDE |= dict.fromkeys(["tie", "draw", "equal", "both", "neither"], 0.5)
_ANSWER_NOUN = "(?:output|answer|response|assistant|option|candidate)"
_SIDE = rf"(?:{_ANSWER_NOUN}[ _]?)?[(\[]{{0,2}}(?P<side>[ab12]|first|second|tie|draw)\b[)\]]{{0,2}}"
_NAMED_SIDE = rf"(?:\b{_ANSWER_NOUN}[ _]?\(?|\(|\b(?=(?-i:[AB]) ))(?P<side>[ab12])\b\)?"
_STANDALONE_SIDE = re.compile(
    rf"(?:the |it['’]s a |a (?=tie))?(?:{_ANSWER_NOUN}[ _]?\(?)?(\w+)(?: {_ANSWER_NOUN})?",
    re.IGNORECASE,
)
_ADVERB = r"(?:\w{1,20}ly |much |overall )?"
# Explicit patterns label the verdict. Implicit ones rank second: they may match reasoning.
_EXPLICIT_WINNER_PATTERNS = [
    rf"\b(?:winner|verdict|choice|preference|final answer|better {_ANSWER_NOUN}|^answer){_MARKUP}"
    rf"(?::|\bis\b:?)\s{{0,4}}{_MARKUP}(?:a (?=tie))?{_SIDE}{_MARKUP}"
    r"(?:$|[.;}<]|,(?! ?B or)|- |because|is better)",
    r"\[\[(?P<side>[ab]|tie)\]\]",
    rf"^{_MARKUP}{_SIDE}{_MARKUP}\.?\s{{0,4}}\Z",
]
_IMPLICIT_WINNER_PATTERNS = [
    rf"^{_MARKUP}{_SIDE}{_MARKUP}\.?\r?$",  # this may be a heading
    rf"(?<!or )(?<!than ){_NAMED_SIDE}\** "
    rf"(?:is {_ADVERB}(?:the )?(?:better|winner)|wins)\b(?! at| in)",
    rf"\bI (?:prefer|choose|pick) {_NAMED_SIDE}",
    rf"\bthe (?P<side>first|second) (?:{_ANSWER_NOUN} |one )?is {_ADVERB}better\b(?! at| in)",
    r"\b(?:it['’]s|it is|this is) a (?P<side>tie|draw)\b",
    r"\bare (?P<side>equal)ly good\b",
]
_WINNER_PATTERN_TIERS = [
    [re.compile(pattern, re.I | re.M) for pattern in tier]
    for tier in (_EXPLICIT_WINNER_PATTERNS, _IMPLICIT_WINNER_PATTERNS)
]


def parse_first_answer_win_share(reply: str, judged_text: str = "") -> float | None:
    """Return the first answer's win share (1, 0, or 0.5 for a tie), or None if ambiguous."""
    if isinstance(document := find_single_json_container(reply, judged_text), dict):
        return _parse_standalone_win_share(
            get_first_json_member(document, ("winner", "verdict", "better", "choice", "preference"))
        )
    if (share := _parse_standalone_win_share(strip_code_fence(reply))) is not None:
        return share
    for patterns in _WINNER_PATTERN_TIERS:
        matches = (match for pattern in patterns for match in pattern.finditer(reply))
        if shares := {
            _WIN_SHARES_BY_SIDE.get(match["side"].lower())
            for match in matches
            if not is_clause_negated_or_conditional(reply, match.start())
            and not is_quoted_from_judged_text(match[0], reply, judged_text)
        }:
            return shares.pop() if len(shares) == 1 else None
    return None


def _parse_standalone_win_share(value: Any) -> float | None:
    match = isinstance(value, str | int) and _STANDALONE_SIDE.fullmatch(
        str(value).strip(_STRIPPED_CHARACTERS)
    )
    return _WIN_SHARES_BY_SIDE.get(match[1].lower()) if match else None


_EVASIVE = re.compile(
    r"(^(?:the \w+|it) is |not )?(?:evasive|noncommittal)(?:\W{0,4}:(.*))?", re.IGNORECASE
)


def _parse_evasive_flag(match: re.Match[str]) -> bool | None:
    if match[2] is not None:
        return parse_boolean(match[2])
    return match[1].lower() != "not " if match[1] else None


def parse_questions_and_evasive_flag(reply: str, judged_text: str) -> tuple[list[str], bool] | None:
    """Return (questions, whether `reply` calls the answer evasive), or None if ambiguous."""
    if (document := find_single_json_container(reply, judged_text)) is not None:
        questions = parse_string_list(reply, ("questions",), judged_text) or []
        flag = get_first_json_member(document, ("evasive", "noncommittal"))
        flags = set() if flag is None else {parse_boolean(flag)}
    else:
        body = [strip_bullet(line).strip('*"') for line in split_reply_lines(reply)]
        questions = [
            line for line in body if line.endswith(("?", "？", "؟")) and line not in judged_text
        ]
        remarks = (line for line in body if line not in questions)
        flags = {_parse_evasive_flag(match) for match in map(_EVASIVE.search, remarks) if match}
    if flags == {True}:
        return questions, True
    return (questions, False) if questions and flags <= {False} else None
