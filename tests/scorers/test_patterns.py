import random
import re
import time

import pytest

from driftgauge.scorers.patterns import compile_pattern

ATOMS = [*"aé1 -.", r"\w", r"\W", r"\d", r"\D", r"\s", r"\S", r"[\w-]", r"[^\w ]", r"[^\W\d]"]
ATOMS += [r"[a-zé\d]", r"[]\s]", r"[^a]", r"\.", r"\x61", r"[\s^]", r"(?:é|\d\w)", r"[\\w]"]


def test_patterns_match_like_python_re_in_any_script():
    rng = random.Random(0)
    match_count = 0
    for _ in range(400):
        parts = [
            rng.choice([r"\b", r"\b", "^", "$", "|"])
            if rng.random() < 0.25
            else rng.choice(ATOMS) + rng.choice(["", "", "+", "*", "?", "{2}", "+?"])
            for _ in range(rng.randint(1, 4))
        ]
        pattern = rng.choice(["(?m)", "(?ms)", "(?mi)"]) + "".join(parts)
        for _ in range(10):
            text = "".join(rng.choices("aAéÉ東1٣ \u00a0\n-.]^_«\\", k=rng.randint(1, 8)))
            expected = re.search(pattern, text)
            assert compile_pattern(pattern).search(text) == (expected and expected[0]), (
                pattern,
                text,
            )
            match_count += bool(expected)
    assert match_count > 1000


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"^\w+$", "हिन्दी", "हिन्दी"),
        (r"\bna\b", "nai\u0308ve naïve", None),
        (r"\Bve\b", "naïve", "ve"),
        (r"\Qé.\E\d", "éx1 é.2", "é.2"),
        (r"\p{Greek}\w[[:digit:]\s]", "é αβ1", "αβ1"),
        (r"Größe: (?P<size>\w+)", "Die Größe: groß.", "groß"),
        (r"(\d+) €|€(\d+)", "für €12", "12"),
        (r"^\w{1,1000}$", "ü" * 1000, "ü" * 1000),
    ],
)
def test_search_returns_expected_match(pattern, text, expected):
    assert compile_pattern(pattern, capture_groups=True).search(text) == expected


def test_backtracking_pattern_runs_in_linear_time():
    start_time = time.process_time()
    assert not compile_pattern(r"^(\w+\s?)+\b$").search("ü" * 500_000 + "!")
    assert time.process_time() - start_time < 2
