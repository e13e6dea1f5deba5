"""Remove a model's thinking from its reply, so that it is never scored."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from driftgauge.providers.types import Reply

# The thinking delimiters of each model family.
_CLOSING_TAG_BY_OPENING_TAG = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_OPENED_BY_TEMPLATES = ("<think>", "[THINK]")
_OPENING_TAG = re.compile(rf"\s*({'|'.join(map(re.escape, _CLOSING_TAG_BY_OPENING_TAG))})")
_MAX_TAGS = 100  # bounds the work on a reply that repeats a tag in a loop
_FENCE = re.compile(r"^ *(?:```|~~~)", re.MULTILINE)
_ENCLOSING_PAIRS = (
    '""',
    "''",
    "()",
    "[]",
    "**",
    "><",
    "\u201c\u201d",
    "\u2018\u2019",
    "「」",
    "«»",
)
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?…。\uff01\uff1f]\s*$")
_PUNCTUATION = re.compile(r"[,;:!?)\]]|\.(?!\w)")
_SENTENCE_CONTINUATION = re.compile(rf"{_PUNCTUATION.pattern}| [a-z]+(?:[,.:]| \S)")


def remove_thinking(reply: Reply) -> None:
    """Remove leading thinking from the text and tokens of `reply`, in place.

    Unterminated thinking leaves an empty text, and marks the reply as truncated.
    """
    start = _find_answer_start(reply.text)
    if start is None:
        reply.text, reply.tokens = "", None
        if reply.finish == "stop" and not reply.tool_calls:
            reply.finish = "truncated"
    elif start:
        reply.text = reply.text[start:]
        if tokens := reply.tokens:
            start = _find_answer_start("".join(token.text for token in tokens))
            ends = accumulate(len(token.text) for token in tokens)
            # If the tokens omit the tags, the answer's tokens cannot be identified.
            kept = [token for token, end in zip(tokens, ends, strict=True) if start and end > start]
            reply.tokens = kept or None


def remove_thought_parts(document: Any) -> Any:
    """Return a Gemini reply or stream event without the parts that are marked `thought`."""
    match document:
        case {"candidates": [{"content": {"parts": list(parts)} as content} as candidate, *_]}:
            kept = [part for part in parts if not (isinstance(part, dict) and part.get("thought"))]
            return {
                **document,
                "candidates": [{**candidate, "content": {**content, "parts": kept}}],
            }
    return document


def _find_answer_start(text: str) -> int | None:
    """Return the index where the answer starts, or None if the thinking is unterminated."""
    start = 0
    # A chat template may have emitted the opening tag. An opening tag mid-answer is literal text.
    for opening in _OPENED_BY_TEMPLATES:
        closing = _CLOSING_TAG_BY_OPENING_TAG[opening]
        indexes = (
            index
            for index in _find_tag_indexes(text, closing, 0)
            if _is_end_of_thinking(text, index, closing)
        )
        if (end := next(indexes, None)) is not None and opening not in text[:end]:
            start = end + len(closing)
            break
    while opening_match := _OPENING_TAG.match(text, start):
        closing = _CLOSING_TAG_BY_OPENING_TAG[opening_match[1]]
        closings = [*_find_tag_indexes(text, closing, opening_match.end())]
        end = next(
            (index for index in closings if not _is_literal_mention(text, index, closing)), None
        )
        if end is None and _SENTENCE_CONTINUATION.match(text, opening_match.end()):
            break  # the opening tag is the first word of a sentence
        if not closings:
            return None
        start = (closings[0] if end is None else end) + len(closing)
    return start and len(text) - len(text[start:].lstrip())


def _find_tag_indexes(text: str, tag: str, start: int) -> Iterator[int]:
    """Yield the indexes of `tag` in `text`, from `start`."""
    for _ in range(_MAX_TAGS):
        if (index := text.find(tag, start)) < 0:
            return
        yield index
        start = index + len(tag)


def _split_line_around_tag(text: str, index: int, tag: str) -> tuple[str, str]:
    """Return the text before and after the tag at `index`, within its line."""
    return text[:index].rpartition("\n")[2], text[index + len(tag) :].partition("\n")[0]


def _is_literal_mention(text: str, index: int, tag: str) -> bool:
    """Return whether the tag at `index` is in code, in quotes, or inside a sentence."""
    before, after = _split_line_around_tag(text, index, tag)
    if len(_FENCE.findall(text, 0, index)) % 2 and _FENCE.search(text, index):
        return True
    if before.count("`") % 2 and "`" in after:
        return True
    if before[-1:] + after[:1] in _ENCLOSING_PAIRS:
        return True
    return bool(before[-1:] in ("", " ") and _SENTENCE_CONTINUATION.match(after))


def _is_end_of_thinking(text: str, index: int, closing_tag: str) -> bool:
    """Return whether a closing tag without an opening tag ends thinking."""
    before, after = _split_line_around_tag(text, index, closing_tag)
    if _is_literal_mention(text, index, closing_tag) or text[:index].rstrip().endswith(
        (":", "\uff1a")
    ):
        return False
    if not before.strip():
        return not before.startswith(("    ", "\t"))  # an indented code block
    if before.count('"') % 2 and '"' in after:
        return False
    if _SENTENCE_END.search(before[-20:]):
        return not _PUNCTUATION.match(after)
    # With no sentence end before it, only a tag that is joined to the last word is a delimiter.
    last = before[-1]
    if not after.strip():
        return last.isalnum() or last in ")]}$"
    return last.isascii() and last.isalnum() and after[0].isascii() and after[0].isalnum()
