"""Parsing of the option that a reply selects in a multiple-choice question."""

import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from string import ascii_uppercase

from driftgauge.text.parsers import cues
from driftgauge.text.parsers.cues import ANSWER, ARTICLE, CHOOSE, IS, OPTION, RIGHT
from driftgauge.text.parsers.option_matching import (
    AFFIRMATION,
    CLAUSE_END,
    LABEL,
    SENTENCE_END,
    OptionMatch,
    Options,
    match_option_text_at,
    match_option_with_alternative_at,
)

# A longer reply is treated as reasoning, which mentions options without selecting them.
_MAX_SHORT_REPLY_LENGTH = 400
_MAX_PHRASE_LENGTH = 80
_STANDALONE_LETTER = re.compile(r"[^\w?¿!¬❌✗]*(?P<letter>[A-Z])[^\w?+#❌✗]*")
_MARKUP = re.compile(
    r"\\(?:text\w*|math\w+)\b|\\[()\[\]]|[*`${}\"“”„«»]|(?<!\w)_{1,3}|_{1,3}(?!\w)"
    r"|</?(?:b|i|p|em|strong)>|^#+ |(?<=\b[A-Z])'d[iı]r|<\|\w+\|>",
    re.MULTILINE,
)
_ANSWER_TAG = re.compile(
    rf"[<\[](/?)(?:{ANSWER}|{OPTION}|final(?:_?answer)?|result|solution)[>\]]", re.IGNORECASE
)
_TAGGED_LETTER = re.compile(r"<(\w+)>\s*(?P<letter>[A-Z])\s*</\1>")
# Cyrillic and Greek capitals that resemble labels, in positions where they cannot be words.
_HOMOGLYPH = re.compile(r"(?<![\w°])[АВСЕΑΒΕ](?=\)|\.?$)", re.MULTILINE)
_HOMOGLYPHS_TO_LATIN = str.maketrans("АВСЕΑΒΕ", "ABCEABE")
_ANSWER_NOUN = (
    rf"(?:{ANSWER}|final_answer|(?:{RIGHT}|\bfinal) ?(?:{OPTION}|one|match|的)|{OPTION} {RIGHT})"
)
_COPULA = rf"(?: *[:=\n–—-]|[^.\n:]{{0,60}}?(?:{IS}|:))[\s:]*"
_ANSWER_MARKER = r"\\boxed *|^#### "
_SELECTION_VERB = rf"{CHOOSE}:? ?(?:[^.\n]{{0,60}}?\bwhich is )?"
_SELF_CORRECTION = (
    r"\b(?:actually|wait|I mean)[,:]? (?:no, )?(?:it's |it is )?(?=\(?(?-i:[A-Z])\)?\.?$)"
)
_ANSWER_STATEMENT = re.compile(
    rf"{_ANSWER_NOUN}{_COPULA}|{_ANSWER_MARKER}|{_SELECTION_VERB}|{_SELF_CORRECTION}",
    re.IGNORECASE | re.MULTILINE,
)
_CORRECTION = re.compile(
    cues.build_alternation(
        r"final[e]? actually wait correction second_thought I_mean choose pick select endgültige "
        r"definitiva окончательный",
        "最终 最終 최종",
    ),
    re.IGNORECASE,
)
_WRONG_STATEMENT_PREFIX = re.compile(rf"{cues.WRONG}[ 误的]{{0,2}}\Z", re.IGNORECASE)
_WRONG_OPTION_PREFIX = re.compile(rf"{cues.WRONG} \w+ {IS} \Z", re.IGNORECASE)
_LETTER = re.compile(r"(?<![\w°'./^-])\(?[A-Z](?![\w'])")
_OPTION_HEADING_PREFIX = re.compile(rf"\n{OPTION} \Z", re.IGNORECASE)
_IT_IS = re.compile(r"(?:so )?(?:it|that|this)(?:'s| is) ", re.IGNORECASE)
_OPTION_NOUN_PREFIX = re.compile(rf"(?:{OPTION}|{ANSWER}):? \Z", re.IGNORECASE)
_RESULT_PREFIX = re.compile(
    rf"(?:{IS}|\b(?:so|thus|hence|therefore|matches|leaves|probably|definitely|think)|[:,→]|^)"
    rf" ?(?:{ARTICLE} |l')?(?:(?:{OPTION}|{ANSWER}) )?\Z",
    re.IGNORECASE,
)
_CONCLUSION_PREFIX = re.compile(
    r"(?:so|thus|hence|therefore)\b.* (?:is|are|be) (?:\w+ly |about )?\Z", re.I
)
_TOKEN_START = rf"(?<![^\W{cues.JOINED_SCRIPTS}])(?<!\d[.,/^])(?<!-(?=\d))"
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.) +|\n")


def assign_option_letters(texts: Sequence[str]) -> dict[str, str]:
    """Return `texts` by label (A, B, C...), skipping any letter that is itself an option's text."""
    reserved_letters = {text.strip("()[]*.\"' ").upper() for text in texts}
    return dict(
        zip(filterfalse(reserved_letters.__contains__, ascii_uppercase), texts, strict=False)
    )


def parse_choice(reply: str, options: Options) -> str | None:
    """Return the label in `options` that `reply` selects, or None if it selects none or several."""
    reply = reply.strip()
    if reply in options:
        return reply
    labels = {label for label, text in options.items() if text == reply}
    if not labels:
        letter_match = _STANDALONE_LETTER.fullmatch(reply) or _TAGGED_LETTER.fullmatch(reply)
        if letter_match and letter_match["letter"] in options:
            return letter_match["letter"]
        reply, options = (
            _normalize_markup_and_homoglyphs(reply),
            {label: _normalize_markup_and_homoglyphs(text) for label, text in options.items()},
        )
        labels = (
            _find_answer_statement_labels(reply, options)
            or _find_leading_labels(reply, options)
            or _find_last_line_labels(reply, options)
            or _find_mentioned_labels(reply, options)
        )
    return labels.pop() if len(labels) == 1 else None


def _normalize_markup_and_homoglyphs(text: str) -> str:
    """Return `text` without markup, homoglyphs and repeated whitespace."""
    text = cues.normalize_punctuation(text)
    text = _ANSWER_TAG.sub(lambda tag: "\n" if tag[1] else "\nAnswer: ", text)
    text = _MARKUP.sub("", text)
    text = _HOMOGLYPH.sub(lambda letter: letter[0].translate(_HOMOGLYPHS_TO_LATIN), text)
    return "\n".join(" ".join(line.split()) for line in text.strip().splitlines())


def _find_answer_statement_labels(reply: str, options: Options) -> set[str]:
    """Return the labels after "the answer is" or similar. Only a correction drops earlier ones."""
    labels: set[str] = set()
    previous_end = 0
    for statement in _ANSWER_STATEMENT.finditer(reply):
        start, end = statement.span()
        match = match_option_with_alternative_at(reply, end, options)
        if not match.labels or not (match.by_letter or CLAUSE_END.match(reply, match.end)):
            continue
        if cues.is_negated_or_conditional(reply, start) or cues.is_denied(reply, end, match.end):
            continue
        if _WRONG_STATEMENT_PREFIX.search(reply, max(0, start - 15), start):
            continue
        if _are_first_two_options(
            reply[end : end + _MAX_SHORT_REPLY_LENGTH].splitlines()[:2], options
        ):
            continue
        if _CORRECTION.search(reply, previous_end, end):
            labels = set()
        labels, previous_end = labels | match.labels, end
    return labels


def _find_leading_labels(reply: str, options: Options) -> set[str]:
    """Return the labels that `reply` starts with, unless they begin a list of options or parts."""
    match = match_option_with_alternative_at(reply, 0, options)
    if not match.labels or cues.is_denied(reply, 0, match.end):
        return set()
    labels = set(match.labels)
    first_line, *other_lines = reply.splitlines()
    if _is_option_only_line(first_line, options):
        for line in other_lines:
            if LABEL.match(line) and _is_option_only_line(line, options):
                labels |= match_option_with_alternative_at(line, 0, options).labels
        return labels
    if AFFIRMATION.match(reply, match.end):
        return labels
    later_sentences = _SENTENCE_BREAK.split(reply[match.end :])[1:]
    later_labels = map(_parse_list_item_label, later_sentences)
    if match.by_letter and any(label and label not in labels for label in later_labels):
        return set()
    if reply.startswith("A: ") and not match.by_text:  # abbreviates "Answer:"
        return set()
    if later_sentences and not match.by_text and re.match(r"\(?a[.)]", reply):
        return set()  # part a) of a worked answer
    is_delimited = match.by_letter and (
        reply[match.end - 1] in ")]" or CLAUSE_END.match(reply, match.end)
    )
    if not (is_delimited or SENTENCE_END.match(reply, match.end)):
        return set()
    last_sentence = later_sentences[-1] if later_sentences else ""
    return labels | _find_labels_by_letter(last_sentence, options, conclusions_only=True)


def _find_last_line_labels(reply: str, options: Options) -> set[str]:
    """Return the labels on a last line that holds only an option and does not end a list."""
    *previous_lines, last_line = reply.splitlines() or [""]
    if not previous_lines or not _is_option_only_line(last_line, options):
        return set()
    match = match_option_with_alternative_at(last_line, 0, options)
    listed_labels = set(map(_parse_list_item_label, previous_lines)) & options.keys()
    if listed_labels and not match.labels <= listed_labels:
        return set()
    if re.search(r"(?i)(?:options|choices):\s*\Z", "".join(previous_lines[-2:])):
        return set()
    if not match.by_letter and any(_is_option_only_line(line, options) for line in previous_lines):
        return set()
    return set(match.labels)


def _find_mentioned_labels(reply: str, options: Options) -> set[str]:
    """Return the last sentence's conclusion, or else all undenied options in a short reply."""
    last_sentence = _SENTENCE_BREAK.split(reply[-_MAX_SHORT_REPLY_LENGTH:])[-1]
    if concluding_labels := _find_labels_by_letter(last_sentence, options, conclusions_only=True):
        return concluding_labels
    if len(reply) > _MAX_SHORT_REPLY_LENGTH:
        return {
            label
            for start, match in _find_undenied_option_texts(last_sentence, options)
            if _CONCLUSION_PREFIX.match(last_sentence, 0, start)
            and last_sentence[match.end :] in (".", "!")
            for label in match.labels
        }
    sentences = [part for part in _SENTENCE_BREAK.split(reply) if part]
    if sum(_parse_list_item_label(part) is not None for part in sentences) > 1:
        # The reply discusses each option in turn.
        return _find_labels_by_letter(reply, options, conclusions_only=True)
    if last_sentence in options:
        return {last_sentence}
    labels, text_matches = (
        _find_labels_by_letter(reply, options, conclusions_only=False),
        list(_find_undenied_option_texts(reply, options)),
    )
    if labels or any(
        _is_main_answer(reply, sentences, text_start, match.end)
        for text_start, match in text_matches
    ):
        labels.update(label for _, match in text_matches for label in match.labels)
    return labels


def _is_main_answer(reply: str, sentences: Sequence[str], start: int, end: int) -> bool:
    """Return whether the option text `reply[start:end]` is the answer, not an intermediate step."""
    in_first_sentence, in_last_sentence = (
        end <= len(sentences[0]),
        start >= len(reply) - len(sentences[-1]),
    )
    if in_first_sentence and in_last_sentence and len(reply) <= _MAX_PHRASE_LENGTH:
        return True
    ends_clause = CLAUSE_END.match(reply, end)
    if ends_clause and _RESULT_PREFIX.search(reply, max(0, start - 30), start):
        # A number in the first sentence may be an input to a calculation.
        return in_last_sentence or (in_first_sentence and not reply[start].isdigit())
    starts_reply = start == 0 or reply[:start].lower() == "the "
    return in_first_sentence and len(sentences) <= 2 and bool(starts_reply or ends_clause)


def _find_labels_by_letter(text: str, options: Options, conclusions_only: bool) -> set[str]:
    """Return the letters in prose that select options; with `conclusions_only`, only results."""
    labels: set[str] = set()
    for letter in _LETTER.finditer(text):
        start = letter.start()
        match = match_option_with_alternative_at(text, start, options)
        if not match.by_letter or cues.is_denied(text, start, match.end):
            continue
        prefix = text[max(0, start - 30) : start]
        if cues.is_negated_or_conditional(text, start) or _WRONG_OPTION_PREFIX.search(prefix):
            continue
        is_heading = _OPTION_HEADING_PREFIX.search(prefix) and text.startswith(": ", match.end)
        if is_heading and not match.by_text:
            continue  # The reply discusses each option in turn.
        follows_option_noun = _OPTION_NOUN_PREFIX.search(prefix)
        follows_result_cue = _RESULT_PREFIX.search(prefix) if prefix else None
        is_explicit = follows_option_noun or letter[0][0] == "("
        if conclusions_only:
            is_option = (
                is_explicit
                or match.by_text
                or _IT_IS.fullmatch(prefix)
                or re.search(OPTION, text, re.IGNORECASE)
            )
            is_result = follows_result_cue or (
                follows_option_noun and re.search(r"\b(?:to|with) \w+ \Z", prefix)
            )
            is_choice = bool(is_option and is_result and SENTENCE_END.match(text, match.end))
        else:
            is_short_result = follows_result_cue and len(text) <= 2 * _MAX_PHRASE_LENGTH
            is_choice = bool((is_explicit or is_short_result) and CLAUSE_END.match(text, match.end))
        if is_choice or AFFIRMATION.match(text, match.end):
            labels |= match.labels
    return labels


def _find_undenied_option_texts(text: str, options: Options) -> Iterator[tuple[int, OptionMatch]]:
    """Yield the offset and match of each complete, undenied option text in `text`."""
    distinct_texts = {option_text for option_text in options.values() if len(option_text) > 1}
    longest_first = sorted(distinct_texts, key=len, reverse=True)
    alternatives = "|".join(map(re.escape, longest_first))
    for occurrence in re.finditer(rf"{_TOKEN_START}(?i:{alternatives})", text):
        start = occurrence.start()
        match = match_option_text_at(text, start, options)
        if distinct_texts and match.labels and not cues.is_denied(text, start, match.end):
            yield start, match


def _parse_list_item_label(line: str) -> str | None:
    """Return the upper-case letter of a list item such as "b) One is left", or None."""
    item = re.match(r"(?:[-•] )?(?i:option )?\(?([A-Za-z])[.):](?!\S)", line)
    return item[1].upper() if item else None


def _is_option_only_line(line: str, options: Options) -> bool:
    match = match_option_with_alternative_at(line, 0, options)
    return bool(match.labels) and not line[match.end :].strip(" .!):")


def _are_first_two_options(lines: Sequence[str], options: Options) -> bool:
    """Return whether `lines` are the first two options, one per line."""
    return [*map(_parse_list_item_label, lines)] == [*options][:2] and _is_option_only_line(
        lines[1], options
    )
