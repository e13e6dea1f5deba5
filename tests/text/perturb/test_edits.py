import json
import unicodedata
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgauge.text.perturb.edits import EDIT_KINDS, Edit, Perturber

OFFLINE_KINDS = [kind for kind in EDIT_KINDS if kind != "glove"]
WORDS = """
    the big Movie DON'T it's not do cafe\u0301 नमस्ते привет 東京 👩‍👩‍👧 ❤️ İ ß ǆ ſ 42
    v2.1.0 <br /> $x$ \\( \\) ` ``` ** _ a@b.org http://x.org/y . , ! ? ' ’ - ( )
"""
FRAGMENTS = [*WORDS.split(), " ", " ", " ", "  ", "\n", "\r\n", "\t", "\u00a0"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=30).map("".join)


def generate_edits(text, *kinds, **options):
    options = {"max_words": 1000, "variants_per_word": 50, **options}
    [edits] = Perturber(kinds, **options).generate_edits([text])
    return edits


def get_edited_words(text, *kinds, **options):
    return {edit.original for edit in generate_edits(text, *kinds, **options)}


def get_replacements(text, kind, word=None):
    return {
        edit.replacement for edit in generate_edits(text, kind) if word in (None, edit.original)
    }


@settings(derandomize=True, deadline=None, max_examples=300)
@given(TEXTS, st.integers(0, 9))
def test_variant_differs_only_in_edited_span(text, seed):
    edits = generate_edits(text, *OFFLINE_KINDS, max_words=4, variants_per_word=3, seed=seed)
    for edit in edits:
        variant = edit.apply(text)
        assert variant != text
        assert text[edit.start : edit.end] == edit.original
        assert variant[: edit.start] == text[: edit.start]
        assert variant[edit.start + len(edit.replacement) :] == text[edit.end :]
        if edit.kind not in ("punctuation", "contraction"):
            assert not unicodedata.category((text + " ")[edit.end]).startswith("M")
    assert len({(edit.kind, edit.apply(text)) for edit in edits}) == len(edits)
    assert max(Counter((edit.kind, edit.start) for edit in edits).values(), default=0) <= 3
    assert max(Counter(edit.kind for edit in edits).values(), default=0) <= 12


@settings(derandomize=True, deadline=None)
@given(st.text("ab ", max_size=8), st.text("ab ", max_size=8))
def test_edit_from_texts_reproduces_variant(text, variant):
    assert Edit.from_texts(text, variant, "custom").apply(text) == variant


def test_preserves_text_outside_edit():
    text = "Don't  ship v2.1.0 (yet) !"
    edits = generate_edits(text, "typo", "synonym")
    assert {edit.original for edit in edits} == {"Don't", "ship", "yet"}
    for edit in edits:
        assert edit.apply(text).replace(edit.replacement, edit.original, 1) == text


def test_variants_are_independent_of_batch_and_thread():
    batch = [f"Story {n}: the big doctor often buys a small car in the city." for n in range(40)]
    expected = [
        generate_edits(text, *OFFLINE_KINDS, max_words=3, variants_per_word=2, seed=7)
        for text in batch
    ]

    def generate_batch(_):
        perturber = Perturber(OFFLINE_KINDS[::-1], max_words=3, variants_per_word=2, seed=7)
        return list(perturber.generate_edits(batch[::-1]))[::-1]

    with ThreadPoolExecutor(8) as pool:
        assert all(result == expected for result in pool.map(generate_batch, range(8)))
    assert (
        generate_edits(batch[0], *OFFLINE_KINDS, max_words=3, variants_per_word=2, seed=8)
        != expected[0]
    )


def test_samples_words_uniformly():
    text = "an extraordinarily well-made film"
    chosen = Counter(
        generate_edits(text, "typo", max_words=1, seed=s)[0].original for s in range(1000)
    )
    assert len(chosen) == 5
    assert all(150 < count < 250 for count in chosen.values())


def test_kinds_edit_the_same_words():
    text = "Zxqv and the doctor, with a movie of the zxqv and of the car."
    edits = generate_edits(text, "typo", "synonym", max_words=3)
    assert {edit.original for edit in edits} == {"doctor", "movie", "car"}
    assert len({edit.start for edit in generate_edits(text, "typo", "synonym", max_words=5)}) == 5


@pytest.mark.parametrize(
    "kept",
    [
        "https://example.org/some/path?q=big",
        "(www.example.org)",
        "https://de.wikipedia.org/wiki/Köln",
        "first.last@example.org",
        "@handle #topic",
        "/usr/share/words C:\\Users\\name report.pdf",
        "`big code`",
        "``a `big` span``",
        "```python\nprint(big)\n```",
        "<br /><br />",
        '<a href="big page" class=wide>',
        "<code>big code</code>",
        "<!-- big comment -->",
        "&amp; &nbsp;",
        "$\\alpha_{max} + big$",
        "$$ big sum $$",
        "\\(big\\) \\[big\\]",
        "\\cite{big paper} \\newline",
        "[1](target)",
        "{name} {{ first name }}",
        "42 3.14 1,000 2nd v2.1.0 H2O snake_case_name",
        "👩‍👩‍👧 ❤️ 1️⃣",
    ],
)
def test_only_prose_is_eligible(kept):
    assert get_edited_words(f"Look {kept} here", "typo", "drop", "case") == {"Look", "here"}


@pytest.mark.parametrize(
    "text",
    [
        "**bold** _words_",
        "bold.<br /><br />words",
        "[bold words](https://example.org)",
        "\\textbf{bold words}",
        "$5 bold, $10 words",
        "## bold/words",
        "'bold'...words",
        "1 < 2 bold words 3 > 2",
    ],
)
def test_prose_inside_markup_is_eligible(text):
    assert get_edited_words(text, "typo") == {"bold", "words"}


@pytest.mark.parametrize("opener", ["<a ", "`", "$a ", "\\(", "\\[", "](", "{{", "_", "a'", "a."])
def test_scans_unclosed_markup_in_linear_time(opener):
    # A quadratic pattern would take many minutes on this input.
    assert "ending" in get_edited_words("ending " + opener * 100_000, "typo", "punctuation")


def test_typo_uses_adjacent_key_and_preserves_case():
    assert "lesst" in get_replacements("least", "typo")
    assert get_replacements("Sp", "typo") == {*(key + "p" for key in "WEADZX"), "S0", "So", "Sl"}


def test_typo_never_produces_offensive_word():
    assert "vigger" in get_replacements("bigger", "typo")
    assert not any(word[0] == "n" for word in get_replacements("bigger", "typo"))


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("swap", "book", {"obok", "boko"}),
        ("drop", "book", {"ook", "bok", "boo"}),
        ("double", "it's", {"iit's", "itt's", "it'ss"}),
        ("case", "Book", {"book", "BOOK", "bOOK"}),
        ("whitespace", "cat", {"c at", "ca t", "cat ", "cat\n", "cat\t"}),
        ("ocr", "corn", {"eorn", "c0rn", "corri", "com"}),
        ("punctuation", "Why? 3.5", {"", ".", "??", " ?"}),
        ("punctuation", "reset it", {".", "!", "..."}),
        ("contraction", "Do not go, we can’t stay", {"Don't", "cannot"}),
        ("contraction", "I'm sure we have seen it", {"I am", "we've"}),
        ("contraction", "Don't you? It's been so. We have two. Yes it is.", set()),
        ("drop", "ne\u0301", {"n", "e\u0301"}),
        ("typo", "e\u0301e\u0300 नमस्ते 東京", set()),
        ("swap", "да 東京", {"ад", "京東"}),
    ],
)
def test_replacements_by_kind(kind, text, expected):
    assert get_replacements(text, kind) == expected


@pytest.mark.parametrize(
    ("text", "word", "synonym"),
    [
        ("Two movies", "movies", "films"),
        ("Doctors agree", "Doctors", "Physicians"),
        ("a BIG day out there", "BIG", "LARGE"),
        ("she bought one", "bought", "purchased"),
        ("the biggest one", "biggest", "largest"),
        ("it begins now", "begins", "starts"),
        ("they were chosen", "chosen", "selected"),
    ],
)
def test_synonym_preserves_case_and_inflection(text, word, synonym):
    assert synonym in get_replacements(text, "synonym", word)


def test_synonym_agrees_with_indefinite_article():
    assert "automobile" in get_replacements("the car", "synonym")
    assert "automobile" not in get_replacements("a car", "synonym")


@pytest.mark.parametrize(
    "text", ["Zxqv 42", "it is not in there", "side effects", "with Mr Big", "big-hearted"]
)
def test_no_synonyms_for_stop_words_compounds_or_names(text):
    assert generate_edits(text, "synonym") == []


def test_does_not_edit_protected_phrases():
    text = "Acme's new York office is NOT in New  York, do not ask"
    edits = get_edited_words(text, "typo", "contraction", protect=["acme", "not", "York office"])
    assert edits == {"new", "is", "in", "New", "York", "do", "ask"}


def test_generates_variants_for_real_texts(data):
    lines = [line for path in data.glob("texts/*.jsonl") for line in path.open()]
    texts = [json.loads(line)["text"] for line in lines]
    counts = [
        Counter(e.kind for e in edits)
        for edits in Perturber(["typo", "synonym"]).generate_edits(texts)
    ]
    assert len(counts) == 332
    assert all(count["typo"] == 15 and 1 <= count["synonym"] <= 15 for count in counts)
