"""Labeled texts for display: inputs, conversations, and word-level diffs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from rapidfuzz.distance import LCSseq, Postfix, Prefix

from driftgauge.core.message import Message
from driftgauge.text.overlap import MAX_DIFF_CELLS
from driftgauge_client.formatting import escape_unprintable

MAX_EXCERPT_LENGTH = 300
LEGACY_BASELINE_OUTPUT_LENGTH = 2_000
EXCERPT_CONTEXT_LENGTH = 60  # characters kept before the first change
# A number with separators, one CJK character, a word, whitespace, or any other character.
DIFF_TOKEN = re.compile(r"\d+(?:[.,]\d+)+|[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\s+|.")


@dataclass(frozen=True, slots=True)
class Passage:
    """A labeled text in which changed segments can be highlighted."""

    label: str
    segments: Sequence[str]  # the text in order; segments at odd indexes are changes
    style: Literal["plain", "code", "given", "before", "after", "right", "wrong"] = "plain"
    field: str | None = None  # the case field that receives the text in a ratings download

    @property
    def text(self) -> str:
        return "".join(self.segments)

    def __str__(self) -> str:
        return self.text

    def to_excerpt(self) -> Self:
        """Return a copy truncated to `MAX_EXCERPT_LENGTH`, starting near the first change."""
        first, *rest = self.segments
        if rest and len(first) > EXCERPT_CONTEXT_LENGTH:
            first = "…" + first[-EXCERPT_CONTEXT_LENGTH:].split(" ", 1)[-1]
        segments, remaining_length = [], MAX_EXCERPT_LENGTH - 1
        for segment in (first, *rest):
            segments.append(
                segment if len(segment) <= remaining_length else segment[:remaining_length] + "…"
            )
            if (remaining_length := remaining_length - len(segment)) < 0:
                break
        return replace(self, segments=segments)


def build_optional_passage(label: str, text: str | None, field: str | None = None) -> list[Passage]:
    """Return a list with one passage, or an empty list if `text` is None."""
    return [] if text is None else [Passage(label, [text], field=field)]


def build_message_passages(messages: Iterable[Message]) -> Iterator[Passage]:
    """Yield a passage for each message, tool call and tool result in `messages`."""
    tool_names_by_call_id: dict[str, str] = {}
    for message in messages:
        if message.role == "tool":
            name = message.name or tool_names_by_call_id.get(message.tool_call_id or "", "a tool")
            yield Passage(f"Result of {name}", [message.text], "code")
        elif message.text or message.parts or not message.tool_calls:
            yield Passage(message.role.capitalize(), [replace(message, tool_calls=()).display_text])
        for call in message.tool_calls:
            tool_names_by_call_id[call.id] = call.name
            yield Passage("Tool call", [str(call)], "code")


def diff_texts(labels: tuple[str, str], before: str, after: str) -> tuple[Passage, Passage]:
    """Return the complete `before` and `after` texts with their differing tokens marked.

    `labels` holds the labels of the two passages.
    """
    old_tokens, new_tokens = DIFF_TOKEN.findall(before), DIFF_TOKEN.findall(after)
    old_segments, new_segments = [""], [""]
    old_end = new_end = 0
    for old_start, new_start, size in _find_matching_blocks(old_tokens, new_tokens):
        removed, added = old_tokens[old_end:old_start], new_tokens[new_end:new_start]
        common = old_tokens[old_start : old_start + size]
        if removed and added and removed[-1] == added[-1]:  # a space ends both changes
            common.insert(0, removed.pop())
            added.pop()
        for segments, changed in (old_segments, removed), (new_segments, added):
            if removed or added:
                segments.extend(["".join(changed), "".join(common)])
            else:
                segments[-1] += "".join(common)
        old_end, new_end = old_start + size, new_start + size
    return Passage(labels[0], old_segments, "before"), Passage(labels[1], new_segments, "after")


def diff_with_baseline(baseline_output: str, output: str) -> tuple[Passage, Passage]:
    """Return the diff of `baseline_output` and `output`, as `diff_texts` does.

    The first release truncated stored baseline outputs to `LEGACY_BASELINE_OUTPUT_LENGTH`. A
    baseline output of exactly that length is compared only with the same prefix of `output`.
    """
    if len(baseline_output) != LEGACY_BASELINE_OUTPUT_LENGTH:
        return diff_texts(("Before, in the baseline", "Now"), baseline_output, output)
    labels = f"Before: its first {len(baseline_output):,} characters", "Now"
    old, new = diff_texts(labels, baseline_output, output[: len(baseline_output)])
    return old, replace(
        new, segments=[*new.segments[:-1], new.segments[-1] + output[len(baseline_output) :]]
    )


def _find_matching_blocks(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
    """Yield (old index, new index, length) per common run. The last ends both lists."""
    prefix_length = int(Prefix.similarity(old, new))
    suffix_length = int(Postfix.similarity(old[prefix_length:], new[prefix_length:]))
    old_middle = old[prefix_length : len(old) - suffix_length]
    new_middle = new[prefix_length : len(new) - suffix_length]
    yield 0, 0, prefix_length
    # Above this size, the whole middle counts as changed.
    if len(old_middle) * len(new_middle) <= MAX_DIFF_CELLS:
        for i, j, size in LCSseq.editops(old_middle, new_middle).as_matching_blocks():
            # A match of only whitespace would fragment a change.
            if "".join(old_middle[i : i + size]).strip():
                yield prefix_length + i, prefix_length + j, size
    yield len(old) - suffix_length, len(new) - suffix_length, suffix_length


def truncate_text(text: object, max_length: int = MAX_EXCERPT_LENGTH) -> str:
    """Return `text` as a string of at most `max_length` characters. None becomes ""."""
    full_text = "" if text is None else str(text)
    return full_text if len(full_text) <= max_length else full_text[: max_length - 1] + "…"


def escape_control_characters(text: object) -> str:
    """Return `text` with control characters, except line breaks, written as escapes."""
    lines = str(text).replace("\r\n", "\n").expandtabs(4).split("\n")
    return re.sub("[\ufffe\uffff]", "\ufffd", "\n".join(map(escape_unprintable, lines)))
