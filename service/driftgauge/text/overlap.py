"""Overlap metrics and diffs based on the longest common subsequence (LCS) of two texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal
from unicodedata import normalize

from rapidfuzz.distance import LCSseq

from driftgauge.errors import Unmeasured

# LCS time is proportional to the number of matrix cells: the product of the two lengths.
MAX_CELLS = 100_000**2
# A diff also stores one bit per cell.
MAX_DIFF_CELLS = 30_000**2

DiffOperation = Literal["equal", "delete", "insert", "replace"]


@dataclass(frozen=True, slots=True)
class DiffSpan:
    op: Annotated[DiffOperation, "The edit applied to the reference's span."]
    reference_start: Annotated[int, "In code points."]
    reference_end: Annotated[int, "Exclusive."]
    candidate_start: Annotated[int, "In code points."]
    candidate_end: Annotated[int, "Exclusive."]


def compute_ioo(reference: str, candidate: str) -> float:
    """Return Intersection Over Origin: the LCS length divided by the length of `reference`.

    Lengths are in NFC code points. Two empty texts score 1.

    Raises:
        Unmeasured: Only `reference` is empty, or the lengths multiply to more than `MAX_CELLS`.
    """
    return _compute_lcs_ratio(normalize("NFC", reference), normalize("NFC", candidate))


def compute_word_ioo(reference: str, candidate: str) -> float:
    """Return `compute_ioo` over whitespace-separated words instead of characters."""
    return _compute_lcs_ratio(
        normalize("NFC", reference).split(), normalize("NFC", candidate).split()
    )


OVERLAP_METRICS = {"ioo": compute_ioo, "ioo_words": compute_word_ioo}


def compute_diff(reference: str, candidate: str) -> list[DiffSpan]:
    """Return consecutive spans that cover both texts, without Unicode normalization.

    Raises:
        Unmeasured: The lengths multiply to more than `MAX_DIFF_CELLS`.
    """
    _check_lcs_matrix_size(reference, candidate, MAX_DIFF_CELLS)
    spans = []
    reference_offset = candidate_offset = 0
    blocks = LCSseq.editops(reference, candidate).as_matching_blocks()
    for reference_start, candidate_start, size in blocks:
        has_deletion = reference_start > reference_offset
        has_insertion = candidate_start > candidate_offset
        if has_deletion or has_insertion:
            op: DiffOperation = "delete" if has_deletion else "insert"
            if has_deletion and has_insertion:
                op = "replace"
            spans.append(
                DiffSpan(op, reference_offset, reference_start, candidate_offset, candidate_start)
            )
        reference_offset, candidate_offset = reference_start + size, candidate_start + size
        if size:
            spans.append(
                DiffSpan(
                    "equal", reference_start, reference_offset, candidate_start, candidate_offset
                )
            )
    return spans


def _compute_lcs_ratio(reference: Sequence[str], candidate: Sequence[str]) -> float:
    if not reference:
        if candidate:
            raise Unmeasured(
                "empty_reference", "The reference is empty, so the overlap ratio is undefined."
            )
        return 1.0
    _check_lcs_matrix_size(reference, candidate, MAX_CELLS)
    return LCSseq.similarity(reference, candidate) / len(reference)


def _check_lcs_matrix_size(
    reference: Sequence[str], candidate: Sequence[str], max_cells: int
) -> None:
    if len(reference) * len(candidate) > max_cells:
        raise Unmeasured(
            "too_long",
            f"The texts are too long to align: their lengths multiply to more than {max_cells:,}. "
            "Compare them in parts.",
        )
