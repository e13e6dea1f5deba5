"""Word alignment of a text with an answer that may skip, repeat, merge or split its lines.

Each word is encoded as one character, so that lines can be hashed, sliced and compared as strings.
Offsets therefore count words. Exact copies of lines become anchors, and the gaps between anchors
are aligned by edit distance.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, batched, pairwise
from math import inf

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import Hamming, LCSseq, Levenshtein, Postfix, Prefix

UNALIGNED = -1
# With fewer distinct words, unrelated lines often match in half of their words by chance.
MIN_UNAMBIGUOUS_WORDS = 16
SKIP_COST = 3  # the mismatched words that cost as much as one skipped plus one repeated line
NEARBY_LINES = 8  # lines on each side that an inexact line may be a copy of instead
MAX_JOINED_LINES = 4  # answer lines that may combine into whole text lines
BAND_LINES = 64  # search margin around the line indices that a gap's size implies
SEGMENT_BATCH_SIZE = 64  # answer segments compared with the text per `cdist` call
MAX_WORDS_PER_LINE = 20
_HASH_FACTORS = np.array(
    [pow(48271, k, 2**24 - 3) | 1 for k in range(1, MAX_WORDS_PER_LINE + 1)], float
)

type Anchor = tuple[int, int]  # (line index in the text, offset in the answer)


def align_words(
    encoded_text: str, encoded_answer_lines: Sequence[str], words_per_line: int
) -> NDArray[np.intp]:
    """Return, for each word of `text`, its offset in the joined `answer` lines, or `UNALIGNED`.

    `text` has `width` words per line. The aligned offsets strictly increase.
    """
    if "".join(encoded_answer_lines) == encoded_text:
        return np.arange(len(encoded_text))
    aligner = _Aligner(encoded_text, encoded_answer_lines, words_per_line)
    aligner.align_lines()
    line_offsets = np.array(aligner.line_offsets)[:, None]
    word_offsets = np.where(
        line_offsets == UNALIGNED, UNALIGNED, line_offsets + np.arange(words_per_line)
    )
    alignment = word_offsets.ravel()[: len(encoded_text)]
    indices = np.arange(len(aligner.answer))
    for start, offset, word_count in aligner.partial_matches:
        alignment[start : start + word_count] = indices[offset : offset + word_count]
    if aligner.is_ambiguous and _is_positional_alignment_better(
        encoded_text, aligner.answer, alignment, words_per_line
    ):
        return np.arange(len(encoded_text))
    return alignment


def _is_positional_alignment_better(
    text: str, answer: str, alignment: NDArray[np.intp], width: int
) -> bool:
    """Return whether pairing words by position costs no more than `alignment`.

    With few distinct words, an inexact line may equal another line, which is not a skip.
    """
    if len(text) != len(answer):
        return False
    text_codes, answer_codes = to_code_points(text), to_code_points(answer)
    is_mismatch, is_unaligned = text_codes != answer_codes, alignment == UNALIGNED
    line_starts = np.arange(0, len(text), width)
    # The lengths are equal, so each deleted word implies an inserted one.
    cost = np.minimum(np.add.reduceat(2 * is_unaligned, line_starts), SKIP_COST).sum()
    cost += (text_codes != answer_codes[alignment])[~is_unaligned].sum()
    every_line_mostly_matches = np.add.reduceat(1 - 2 * is_mismatch, line_starts).min() > 0
    return bool(every_line_mostly_matches and is_mismatch.sum() <= cost)


def to_code_points(words: str) -> NDArray[np.uint32]:
    """Return the code point of each character in `words`."""
    return np.frombuffer(words.encode("utf-32-le", "surrogatepass"), "<u4")


class _Aligner:
    """Advances through the text and the answer together, resynchronizing at anchors.

    The cursor is `line_index` in the text and `offset` in the answer. A gap runs from the cursor to
    `end_line` and `end_offset`, both exclusive.
    """

    def __init__(self, text: str, answer: Sequence[str], width: int) -> None:
        self.text, self.answer, self.width = text, "".join(answer), width
        self.lines = [text[offset : offset + width] for offset in range(0, len(text), width)]
        self.codes_by_line = dict(zip(self.lines, map(chr, range(len(self.lines))), strict=True))
        self.answer_lines = [line for line in answer if line]
        self.breaks = [0, *accumulate(map(len, self.answer_lines))]
        self.break_offsets = set(self.breaks)
        self.is_ambiguous = len(set(text[: MIN_UNAMBIGUOUS_WORDS * width])) < MIN_UNAMBIGUOUS_WORDS
        self.line_offsets = [UNALIGNED] * len(self.lines)  # of lines aligned word for word
        # For the other lines: (text offset, answer offset, word count).
        self.partial_matches: list[tuple[int, int, int]] = []
        self.line_index = self.offset = 0

    def align_lines(self) -> None:
        """Fill `line_offsets` and `partial_matches`."""
        for line_index, offset in self._find_longest_anchor_chain(
            self.lines, self._find_exact_line_copies()
        ):
            if self.offset < offset:
                self._align_gap(line_index, offset)
                # If the cursor is already at this line, the anchor is a repeat of it.
                is_repeat = self.line_index == line_index and self.offset < offset
                if is_repeat and self._try_align_next_line(offset):
                    continue
            self.line_offsets[line_index] = offset
            self.line_index, self.offset = line_index + 1, offset + len(self.lines[line_index])
        self._align_gap(len(self.lines), len(self.answer))

    def _find_exact_line_copies(self) -> dict[int, str]:
        """Return the code of each exactly copied line by answer offset, ignoring line breaks."""
        codes_by_line, width, next_free_offset = self.codes_by_line, self.width, 0
        pairs = zip(self.breaks, map(codes_by_line.get, self.answer_lines), strict=False)
        copies = {offset: code for offset, code in pairs if code}
        if len(copies) == len(self.answer_lines):
            return copies
        line_starts = [*copies, len(self.answer)]
        for offset in self._find_line_hash_offsets([*copies]):
            if offset < next_free_offset:
                continue
            if code := codes_by_line.get(self.answer[offset : offset + width]):
                index = bisect_left(line_starts, offset)
                overlaps_next = offset + width > line_starts[index]
                overlaps_previous = index and line_starts[index - 1] + width > offset
                if not (overlaps_next or overlaps_previous):
                    copies[offset], next_free_offset = code, offset + width
        return dict(sorted(copies.items()))

    def _find_line_hash_offsets(self, excluded_offsets: list[int]) -> list[int]:
        """Return the answer offsets whose next `width` words have the hash of some text line."""
        if min(len(self.text), len(self.answer)) < self.width:
            return []
        factors, table_size = _HASH_FACTORS[: self.width], 2 ** (128 * len(self.lines)).bit_length()
        text_hashes, answer_hashes = (
            np.correlate(to_code_points(words), factors).astype(np.intp) & (table_size - 1)
            for words in (self.text, self.answer)
        )
        is_line_hash = np.zeros(table_size, bool)
        is_line_hash[text_hashes[:: self.width]] = True
        is_candidate = np.append(is_line_hash[answer_hashes], np.zeros(self.width, bool))
        is_candidate[excluded_offsets] = False
        return np.flatnonzero(is_candidate).tolist()

    def _find_longest_anchor_chain(
        self, lines: Sequence[str], codes_by_offset: Mapping[int, str]
    ) -> Iterator[Anchor]:
        """Yield the longest ordered chain of matched `lines`, each at its earliest offset."""
        text_codes = "".join(map(self.codes_by_line.__getitem__, lines))
        answer_codes = "".join(codes_by_offset.values())
        offsets, index = list(codes_by_offset), -1
        for tag, first, stop, _, _ in LCSseq.opcodes(text_codes, answer_codes).as_list():
            if tag == "equal":
                for line_index in range(first, stop):
                    index = answer_codes.index(text_codes[line_index], index + 1)
                    yield line_index, offsets[index]

    def _align_gap(self, end_line: int, end_offset: int) -> None:
        """Align as many lines before `end_line` as possible with the answer before `end_offset`."""
        anchors = None
        while self.line_index < end_line and self.offset < end_offset:
            is_short = end_offset - self.offset < min(2, end_line - self.line_index) * self.width
            if is_short and self._try_align_single_deletion(end_line, end_offset):
                return
            if self._try_align_next_line(end_offset):
                continue
            anchors = anchors or iter(self._find_approximate_anchors(end_line, end_offset))
            for line_index, offset in anchors:
                if line_index >= self.line_index and offset >= self.offset:
                    self.line_index, self.offset = line_index, offset
                    if self._try_align_next_line(end_offset, is_anchored=True):
                        break
            else:
                return

    def _find_approximate_anchors(self, end_line: int, end_offset: int) -> list[Anchor]:
        """Return anchors for the gap: segments that match over half of one of its lines."""
        matches: list[tuple[int, int, str]] = []
        for distance, offset, line in self._match_segments_to_lines(end_line, end_offset):
            if not matches or matches[-1][2] != line or 2 * (offset - matches[-1][1]) > self.width:
                matches.append((distance, offset, line))
            else:  # overlapping matches of one line
                matches[-1] = min(matches[-1], (distance, offset, line))
        codes_by_offset = {offset: self.codes_by_line[line] for _, offset, line in matches}
        chain = self._find_longest_anchor_chain(
            self.lines[self.line_index : end_line], codes_by_offset
        )
        return [(self.line_index + line, offset) for line, offset in chain]

    def _match_segments_to_lines(
        self, end_line: int, end_offset: int
    ) -> Iterator[tuple[int, int, str]]:
        """Yield (edit distance, offset, closest line) for each segment that resembles a line."""
        # An exact copy that is not an anchor is a repeat.
        segments = sorted(
            (offset, segment)
            for offset, segment in self._split_gap_segments(end_offset)
            if segment not in self.codes_by_line
        )
        width = self.width
        for batch in batched(segments, SEGMENT_BATCH_SIZE, strict=False):
            # Estimate the batch's line indices from both ends of the gap.
            offsets = batch[0][0], batch[-1][0]
            estimates = [self.line_index + (offset - self.offset) // width for offset in offsets]
            estimates += [end_line - (end_offset - offset) // width for offset in offsets]
            band_start = max(self.line_index, min(estimates) - BAND_LINES)
            band_end = min(end_line, max(estimates) + BAND_LINES)
            lines = self.lines[band_start:band_end]
            distinct = list({segment for _, segment in batch})
            distances = process.cdist(distinct, lines, scorer=Levenshtein.distance, dtype=np.uint8)
            indices = dict(zip(distinct, distances.argmin(axis=1).tolist(), strict=True))
            for offset, segment in batch:
                line = lines[indices[segment]]
                if 2 * (distance := Levenshtein.distance(segment, line)) < width:
                    yield distance, offset, line

    def _split_gap_segments(self, end_offset: int) -> Iterator[tuple[int, str]]:
        """Yield the gap's (offset, segment) pairs, splitting long lines and extending short."""
        width, last_padded_start = self.width, -self.width
        inner_breaks = self.breaks[
            bisect_right(self.breaks, self.offset) : bisect_left(self.breaks, end_offset)
        ]
        breaks = [self.offset, *inner_breaks, end_offset]
        for index, (start, stop) in enumerate(pairwise(breaks), 1):
            if stop - start == width:
                yield start, self.answer[start:stop]
                continue
            if 2 * abs(stop - start - width) < width:
                yield start, self.answer[start:stop]
            aligned_break = _find_break_at_width_multiple(
                start, breaks[index : index + MAX_JOINED_LINES], width
            )
            if aligned_break or stop - start > width or 2 * (start - last_padded_start) >= width:
                last_padded_start = start
                for offset in range(start, aligned_break or stop, width):
                    yield offset, self.answer[offset : min(offset + width, end_offset)]

    def _try_align_next_line(self, end_offset: int, is_anchored: bool = False) -> bool:
        """Align the next line at the cursor, or return False unless most words match."""
        line, offset = self.lines[self.line_index], self.offset
        line_end = offset + len(line)
        segment = self.answer[offset : min(line_end, end_offset)]
        mismatch_count = Hamming.distance(line, segment)
        if (
            self.is_ambiguous
            and mismatch_count > 1
            and self._matches_nearby_line(segment, 0 if is_anchored else mismatch_count - 1)
        ):
            return False
        has_majority_match = 2 * mismatch_count < len(line) == len(segment)
        if mismatch_count and not (
            has_majority_match and offset in self.break_offsets and line_end in self.break_offsets
        ):
            if not has_majority_match or self.is_ambiguous or segment[-2:] != line[-2:]:
                segment = self._find_closest_segment(line, end_offset)
            if not has_majority_match or len(segment) != len(line):
                return bool(segment) and self._try_align_by_edit_distance(line, segment)
        self.line_offsets[self.line_index] = offset
        self.line_index, self.offset = self.line_index + 1, line_end
        return True

    def _find_closest_segment(self, line: str, end_offset: int) -> str:
        """Return the segment at the cursor that is closest to `line`. Line breaks win ties."""
        offset, line_end = self.offset, self.offset + len(line)
        lookahead = self.answer[offset : min(end_offset, line_end + len(line))]
        distance_lower_bound = len(line) - LCSseq.similarity(line, lookahead)
        if 2 * distance_lower_bound >= len(line):
            return ""
        first = bisect_right(self.breaks, offset)
        stops = [
            *self.breaks[first : bisect_right(self.breaks, offset + len(lookahead))],
            end_offset,
        ]
        if _find_break_at_width_multiple(offset, self.breaks[first : first + 2], self.width):
            stops.append(line_end)  # The line was split or merged, and no word is missing.
        stops.sort(key=lambda stop: abs(stop - line_end))
        best_distance, best_segment = inf, ""
        for stop in (*stops, line_end, line_end - 1, line_end + 1, line_end - 2, line_end + 2):
            if offset < stop <= offset + len(lookahead):
                segment = lookahead[: stop - offset]
                if (distance := Levenshtein.distance(line, segment)) == distance_lower_bound:
                    return segment
                if distance < best_distance:
                    best_distance, best_segment = distance, segment
        return best_segment

    def _matches_nearby_line(self, segment: str, max_distance: int) -> bool:
        nearby = self.lines[
            max(0, self.line_index - NEARBY_LINES) : self.line_index + NEARBY_LINES + 1
        ]
        return bool(
            process.extractOne(segment, nearby, scorer=Hamming.distance, score_cutoff=max_distance)
        )

    def _try_align_by_edit_distance(self, line: str, segment: str) -> bool:
        """Align `line` with `segment` by edits, or return False unless most words match."""
        blocks = Levenshtein.opcodes(line, segment).as_list()
        match_count = sum(stop - start for tag, start, stop, _, _ in blocks if tag == "equal")
        if 2 * match_count <= max(len(line), len(segment)):
            return False
        for tag, start, stop, offset, _ in blocks:
            if tag in ("equal", "replace"):
                self._add_partial_match(
                    self.line_index * self.width + start, self.offset + offset, stop - start
                )
        self.line_index, self.offset = self.line_index + 1, self.offset + len(segment)
        return True

    def _try_align_single_deletion(self, end_line: int, end_offset: int) -> bool:
        """Align the rest of the gap if it is the text minus one span. Return whether it is."""
        start, stop = self.line_index * self.width, min(end_line * self.width, len(self.text))
        remainder, text = self.answer[self.offset : end_offset], self.text
        if len(remainder) >= stop - start:
            return False
        prefix_length = Prefix.similarity(remainder, text[start : start + len(remainder)])
        suffix_length = len(remainder) - prefix_length
        if suffix_length > Postfix.similarity(remainder, text[stop - len(remainder) : stop]):
            return False
        self._add_partial_match(start, self.offset, prefix_length)
        self._add_partial_match(stop - suffix_length, end_offset - suffix_length, suffix_length)
        self.line_index, self.offset = end_line, end_offset
        return True

    def _add_partial_match(self, start: int, offset: int, word_count: int) -> None:
        self.partial_matches.append((start, offset, word_count))


def _find_break_at_width_multiple(start: int, breaks: Sequence[int], width: int) -> int | None:
    """Return the first of `breaks` that is a multiple of `width` after `start`, or None."""
    for stop in breaks:
        if (stop - start) % width == 0:
            return stop
    return None
