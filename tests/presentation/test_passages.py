from hypothesis import given, settings
from hypothesis import strategies as st

from driftgauge.presentation.passages import MAX_EXCERPT_LENGTH, diff_texts

TEXTS = st.text("ab 1.,\n東京\u0301", max_size=30)


@settings(derandomize=True, max_examples=200)
@given(TEXTS, TEXTS)
def test_diff_preserves_both_texts_and_aligns_common_segments(before, after):
    old, new = diff_texts(("", ""), before, after)
    assert (old.text, new.text) == (before, after)
    assert old.segments[::2] == new.segments[::2]
    assert (len(old.segments) == 1) == (before == after)


def test_diff_treats_number_as_one_token():
    old, new = diff_texts(("", ""), "It costs 1,042.50 now", "It costs 1,038.50 now")
    assert (old.segments[1], new.segments[1]) == ("1,042.50", "1,038.50")


def test_excerpt_includes_late_change_in_long_text():
    words = " ".join(map(str, range(100_000)))
    _, new = diff_texts(("", ""), f"{words} yes {words}", f"{words} no {words}")
    assert new.to_excerpt().segments[1] == "no" and len(new.to_excerpt().text) <= MAX_EXCERPT_LENGTH
