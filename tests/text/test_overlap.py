import random
from unicodedata import normalize

import pytest

from driftgauge.errors import Unmeasured
from driftgauge.text.overlap import compute_diff, compute_ioo, compute_word_ioo


def compute_reference_lcs(a, b):
    row = [0] * (len(b) + 1)
    for x in a:
        previous_row, row = row, [0]
        for j, y in enumerate(b):
            row.append(previous_row[j] + 1 if x == y else max(previous_row[j + 1], row[j]))
    return row[-1]


def get_score_or_reason(measure, *pair):
    try:
        return measure(*pair)
    except Unmeasured as error:
        return error.reason


def generate_random_pairs(count=200):
    """Yield text pairs whose lengths cross the bit-parallel algorithm's 64-character blocks."""
    rng = random.Random(0)
    for _ in range(count):
        yield ["".join(rng.choices("abe  \né\u0301東😀", k=rng.randrange(150))) for _ in "ab"]


@pytest.mark.parametrize(("measure", "units"), [(compute_ioo, list), (compute_word_ioo, str.split)])
def test_overlap_matches_reference_lcs(measure, units):
    for pair in generate_random_pairs():
        a, b = (units(normalize("NFC", text)) for text in pair)
        assert get_score_or_reason(measure, *pair) == (
            compute_reference_lcs(a, b) / len(a) if a else "empty_reference"
        )


@pytest.mark.parametrize(
    ("reference", "candidate", "expected"),
    [
        ("abcd", "abxcdyy", 1),
        ("abxcdyy", "abcd", 4 / 7),
        ("", "", 1),
        ("", "a", "empty_reference"),
        ("a", "", 0),
        ("cafe\u0301", "café", 1),
    ],
)
def test_known_answers(reference, candidate, expected):
    assert get_score_or_reason(compute_ioo, reference, candidate) == expected


def test_diff_covers_both_texts_and_preserves_lcs():
    for reference, candidate in [*generate_random_pairs(), ("", ""), ("", "a"), ("a", "")]:
        spans = compute_diff(reference, candidate)
        left = [reference[s.reference_start : s.reference_end] for s in spans]
        right = [candidate[s.candidate_start : s.candidate_end] for s in spans]
        assert ("".join(left), "".join(right)) == (reference, candidate)
        for span, a, b in zip(spans, left, right, strict=True):
            changed = "replace" if a and b else "delete" if a else "insert"
            assert span.op == ("equal" if a == b else changed)
        kept = sum(len(a) for a, b in zip(left, right, strict=True) if a == b)
        assert kept == compute_reference_lcs(reference, candidate)


@pytest.mark.parametrize("measure", [compute_ioo, compute_word_ioo, compute_diff])
def test_rejects_oversized_texts(measure):
    with pytest.raises(Unmeasured) as error:
        measure("a b " * 250_000, "b c " * 250_000)
    assert error.value.reason == "too_long"
