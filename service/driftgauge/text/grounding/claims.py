"""Extraction of sentences and factual claims from Markdown."""

import re
from collections.abc import Iterator

from driftgauge.text.grounding.word_comparison import parse_word_set
from driftgauge.text.segmentation import extract_terms, remove_code_blocks, split_sentences

MAX_SENTENCE_WORDS = 80  # a longer sentence is split

_LIST_MARKER = re.compile(r"^[\s>]*(?:(?:[-*+•]|\d{1,3}[.)])\s+)?(?:\[[ x]\]\s+)?")
_HEADING = re.compile(r"\s*(?:#{1,6}\s|\*\*[^*.]{1,60}\*\*:?\s*$)")
_TABLE_RULE = re.compile(r"[\s|:-]+")
_LINK = re.compile(r"!?\[([^\[\]]{0,300})\]\([^()]{0,2000}\)")
_CITATION = re.compile(
    r"(?i) ?(?:\[\^?(?:(?:source|doc|document|context|passage) ?)?\d{1,3}(?:, ?\d{1,3}){0,9}\]"
    r"|【[^】]{0,40}】|\((?:source|see):? [^()]{0,80}\))"
)
_MARKUP = re.compile(r"\*+|`+|__|~~|</?[a-z]{1,10} ?/?>|^#+ ")
_SOFT_LINE_BREAK = re.compile(r"(?<=[a-z,])\n(?=[a-z])")

_SOURCES = (
    r"(?:the|this|these|our|your) (?:\w+ )?"
    r"(?:contexts?|documents?|documentation|passages?|sources?|information|texts?|articles?)"
    r"(?: (?:provided|given|above|you provided))?"
)
_LEAD_IN = re.compile(
    r"(?i)(?:(?:yes|yeah|no|sure|certainly|absolutely|of course|well|oh|okay|ok|hi|hello|however"
    r"|also|additionally|in (?:summary|short|addition)|overall|unfortunately|actually)\s?[,!:]\s*"
    rf"|(?:according to|based on|as (?:stated|mentioned) in|from) {_SOURCES},?\s*"
    rf"|{_SOURCES} (?:says?|states?|mentions?|notes?|indicates?) that\s*"
    r"|(?:please )?note that\s*|(?:the )?answer(?: is|:)\s*)*"
)
_RHETORICAL_QUESTION = re.compile(r"(?i)(?:did|do) you know,? (?:that |(?=the ))")
_COURTESY = re.compile(
    r"(?i)(?:(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening))"
    r"(?: [\w.]+){0,2}(?= ?[^\w\s]|$)|(?:many )?thanks(?! to)|thank you|welcome (?:to|back)"
    r"|(?:i )?hope (?:this|that|it|you)|(?:please |just )?(?:let (?:me|us) know|feel free"
    r"|do(?:n't| not) hesitate)|(?:i(?:'m|'d| am| would)(?: be)? )?(?:happy|glad|here) to"
    r"|(?:i(?:'m| am) )?(?:so |very )?sorry|i apologi[sz]e|apologies|i appreciate|good luck"
    r"|have an? \w+ (?:day|trip|stay|time|week(?:end)?|evening|flight)|enjoy your"
    r"|please (?:confirm|provide|tell|specify)|i(?:'ll| will) (?:proceed|check|look|help)"
    r"|i (?:can (?:help|assist)|understand)|let(?: me|'s) (?:check|help|explain|look|break|walk|go)"
    r"|i(?:'m| am) (?:\w+, )?(?:an?|your|the) (?:\w+ ){0,2}(?:assistant|chatbot|language model)"
    r"|(?:if|should) you (?:have|need) (?:any(?:thing)?|more|further|other)\b[^,]*, "
    r"(?:please|just|feel|let|do(?:n't| not)|i)"
    r"|here(?:'s| is| are) (?:what|how|an? (?:\w+ )?(?:summary|overview|breakdown))"
    r"|i (?:do not|don't|cannot|can't|could not|couldn't|(?:am|was) (?:not able|unable) to) "
    r"(?:know|have|find|see|answer|say|tell|help)|i(?:'m| am) not sure"
    rf"|{_SOURCES} do(?:es)?(?: not|n't) "
    r"(?:say|mention|contain|specify|provide|state|include|cover)"
    rf"|there(?:'s| is) no (?:information|mention)\b[^,]{{0,80}} {_SOURCES})\b"
)
# A sentence that consists only of these words makes no factual claim.
_CONVERSATIONAL_WORDS = parse_word_set("""
    a about absolutely again all always am an and answer any anything anytime appreciate are ask
    asking assist assistance awesome back be below best bye can care certainly cheers clarify clear
    concern concerns confusion could course d detail details do doing else everything excellent
    explain fair fine for from frustrating further get glad good goodbye got great happy have hear
    hello help helpful helping helps here hi i if information interesting into is it key kind know
    let lets ll look luck m main me meet moment more much must my need nice no of ok okay other out
    overview patience perfect please pleasure point points problem question questions quick re
    reach reaching really regards right s see sincerely so soon sounds stay summary sure take talk
    thank thanks that the there thing things this to today too touch unclear understood up us ve
    very wait warm was we welcome well what wish wishes wishing with wonderful worries yeah yes you
    your
""")
_SIGN_OFF = re.compile(
    r"(?im)^(?:(?:best|kind|warm) (?:regards|wishes)|best|regards|sincerely|cheers|thanks),"
    r"(?:\s*\n[^\n\d]{1,40}){1,3}\s*\Z"
)
_SOURCE_LINE = re.compile(r"(?i)(?:sources?|references?|citations?):")
_GENERIC_COLUMN = re.compile(
    r"(?i)\W*(?:metric|value|details?|feature|item|description|field|attribute|category|topic)\W*"
)
_NEXT_CLAUSE = re.compile(r"(?:[,;:] (?:but |and |however,? )?| but | [-–—] |—)")


def extract_plain_sentences(text: str) -> list[str]:
    """Return every sentence, heading, list item and table row of `text`, without markup."""
    return [
        sentence
        for line, _ in _parse_lines_with_heading_flags(text)
        for sentence in _split_bounded_sentences(line)
    ]


def extract_claims(text: str) -> list[str]:
    """Return the assertions in `text`, without code, headings, questions and courtesies."""
    text = _SIGN_OFF.sub("", remove_code_blocks(text))
    lines = (
        line
        for line, is_heading in _parse_lines_with_heading_flags(text)
        if not (is_heading or _SOURCE_LINE.match(line))
    )
    claims = (
        _extract_claim(sentence) for line in lines for sentence in _split_bounded_sentences(line)
    )
    return [claim for claim in claims if any(map(str.isalnum, claim))]


def _parse_lines_with_heading_flags(text: str) -> Iterator[tuple[str, bool]]:
    """Yield (plain text, is heading) for each line. Table cells get their column names."""
    lines = _SOFT_LINE_BREAK.sub(" ", text.replace("’", "'")).splitlines()
    columns: list[str] = []
    for line, next_line in zip(lines, [*lines[1:], ""], strict=False):
        if "|" not in line:
            columns = []
        elif "|" in next_line and "--" in next_line and _TABLE_RULE.fullmatch(next_line):
            columns = [
                "" if _GENERIC_COLUMN.fullmatch(name) else name for name in _split_table_row(line)
            ]
            continue
        elif columns and not _TABLE_RULE.fullmatch(line):
            named_cells = zip(
                [*columns, *[""] * line.count("|")], _split_table_row(line), strict=False
            )
            line = ", ".join(f"{name}: {cell}".lstrip(": ") for name, cell in named_cells if cell)
        content = _CITATION.sub("", _LINK.sub(r"\1", _LIST_MARKER.sub("", line)))
        is_heading = _HEADING.match(line) and not any(
            map(str.isdigit, content.lstrip("#*0123456789"))
        )
        yield _MARKUP.sub("", content), bool(is_heading) and len(lines) > 1


def _split_table_row(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip().strip("|").split("|")]


def _split_bounded_sentences(line: str) -> Iterator[str]:
    """Yield the sentences of `line`, split into parts of at most `MAX_SENTENCE_WORDS` words."""
    for sentence in split_sentences(line):
        words = sentence.split()
        for start in range(0, len(words), MAX_SENTENCE_WORDS):
            yield " ".join(words[start : start + MAX_SENTENCE_WORDS])


def _extract_claim(sentence: str) -> str:
    """Return the assertion in `sentence` without lead-ins and courtesies, or "" if it has none."""
    sentence = _LEAD_IN.sub("", sentence, count=1)
    if question := _RHETORICAL_QUESTION.match(sentence):
        return sentence[question.end() :].rstrip("? ")
    if sentence.rstrip("\"')").endswith("?") or _CONVERSATIONAL_WORDS.issuperset(
        extract_terms(sentence)
    ):
        return ""
    has_digits = any(map(str.isdigit, sentence))
    if courtesy := _COURTESY.match(sentence):
        if clause := _NEXT_CLAUSE.search(sentence, courtesy.end()):
            remainder = _extract_claim(sentence[clause.end() :])
            return remainder if len(remainder.split()) > 3 else ""
        return sentence if has_digits else ""
    is_introduction = sentence.endswith(":") and not has_digits and len(sentence.split()) < 16
    return "" if is_introduction else sentence
