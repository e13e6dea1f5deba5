"""Detection of outputs that are cut off, from their text alone."""

import re

import regex

from driftgauge.text.segmentation import CODE_FENCE

_JSON_START = re.compile(r'\s*(?:\{\s*"|\[\s*["{\[\d])')
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_TERMINAL_SUFFIX = regex.compile(
    r"""(?r)(?:[\p{Sentence_Terminal}…]|\p{Extended_Pictographic}|[:;]-?[()DP])[\W_\p{M}]*$"""
)
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[\"'”’)*]*(?:\s|$)|[。！？]")
_LIST_OR_HEADING_MARKER = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)]|#{1,6})(?:\s+|$)")
_LITERAL_SUFFIX = re.compile(r"(?:://|www\.|[@#])\S+$|[`|>\]})$%\"”»*]$")

# English words that never end a sentence.
_NON_FINAL_WORD = re.compile(
    "an?|the|and|n?or|but|because|although|whereas|whether|if|than|of|its|their|y?our|my|such"
    "|very|into|onto|via|including"
)
# Words that end an unpunctuated sentence only if it is short or a question.
_RARELY_FINAL_WORD = re.compile(
    "to|in|on|at|by|for|from|with|as|that|which|is|are|was|were|has|have|can|will"
)
_QUESTION_WORD = re.compile(r"(?i)\b(?:wh(?:at|o|ere|en)|how|if|as)\b.")


def detect_truncation_evidence(text: str) -> str | None:
    """Return the evidence that `text` is cut off, such as `mid_sentence`, or None."""
    if len(CODE_FENCE.findall(text)) % 2 and text.count("```") % 2:
        return "open_code_block"
    if _JSON_START.match(text):
        structure = _JSON_STRING.sub("", text)
        opening_count = structure.count("{") + structure.count("[")
        closing_count = structure.count("}") + structure.count("]")
        if opening_count > closing_count:
            return "open_json"
    preceding_text, _, line = text.rstrip().rpartition("\n")
    marker = _LIST_OR_HEADING_MARKER.match(line)
    content = line[marker.end() :] if marker else line.strip()
    if not content:
        return "empty_item" if marker and preceding_text else None
    words = content.split()
    if _TERMINAL_SUFFIX.match(content[-20:]):
        return None
    if len(words) > 2 and _NON_FINAL_WORD.fullmatch(words[-1]):
        return "mid_sentence"
    if (
        len(words) > 5
        and _RARELY_FINAL_WORD.fullmatch(words[-1])
        and not _QUESTION_WORD.search(content[-40:])
    ):
        return "mid_sentence"
    if content[0] == "|" and preceding_text.rpartition("\n")[2].count("|") > content.count("|"):
        return "open_table_row"
    if content[-1] in ",:;(，、：" and (preceding_text or len(words) > 2):
        return "mid_sentence"
    if content.count("**") % 2 or (content.count("(") > content.count(")") and len(words) > 2):
        return "mid_sentence"
    if _LITERAL_SUFFIX.search(words[-1][-200:]):
        return None
    if _is_missing_terminator(content, preceding_text, is_list_item=bool(marker)):
        return "mid_sentence"
    return None


def _is_missing_terminator(line: str, preceding_text: str, *, is_list_item: bool) -> bool:
    """Return whether the last `line` lacks the final punctuation that comparable lines have."""
    if _SENTENCE_END.search(line, pos=min(len(line), 12)) and not line.istitle():
        return len(line) > 40
    previous_line = preceding_text.rstrip().rpartition("\n")[2]
    if is_list_item:
        return bool(
            _LIST_OR_HEADING_MARKER.match(previous_line)
            and _TERMINAL_SUFFIX.match(previous_line[-20:])
        )
    if not previous_line:
        return len(line.split()) >= 25
    # Shorter lines are signatures, headings or final answers.
    is_sentence = len(line.split()) >= 5 and not line.istitle() and ":" not in line[:20]
    return is_sentence and bool(_TERMINAL_SUFFIX.match(previous_line[-20:]))
