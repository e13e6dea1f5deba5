"""Errors are injected into correct answers, and scoring must recover exactly those errors."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgauge.text.iec.alignment import UNALIGNED, align_words
from driftgauge.text.iec.exercise import Exercise, Point, load_builtin_vocabulary
from driftgauge.text.iec.scoring import (
    AnswerKey,
    count_words_by_outcome,
    exceeds_loop_length,
    is_lookup_correct,
)

SEED_COUNT = 100


def generate_exercise(seed, point=None):
    rng = random.Random(seed)
    distinct = rng.choice([20, 40, 100])
    point = point or Point(distinct, rng.randint(4, 12), rng.randint(2, distinct // 2))
    exercise = Exercise.generate(point, load_builtin_vocabulary(), rng)
    return rng, exercise, [line.split() for line in exercise.expected_output.split("\n")]


def join_lines(lines):
    return "\n".join(map(" ".join, lines))


def count_errors(exercise, answer):
    """Return the nonzero error counts of `answer`, which is a string or a list of word lists."""
    text = answer if isinstance(answer, str) else join_lines(answer)
    counts = count_words_by_outcome([AnswerKey(exercise).count_answer_outcomes(text)])
    excluded_outcomes = ("matched", "replaced", "kept", "source_lost", "background_lost")
    return Counter(
        {name: count for name, count in counts.items() if count and name not in excluded_outcomes}
    )


def corrupt_words(rng, exercise, line, max_count):
    """Replace up to `max_count` words of `line` in place, and return counts by error type."""
    sources = {target: source for source, target in exercise.rules.items()}
    injected = Counter()
    for word_index in rng.sample(range(len(line)), rng.randint(0, max_count)):
        other = rng.choice([target for target in sources if target != line[word_index]])
        if line[word_index] in sources:
            corruptions = {
                "unreplaced": sources[line[word_index]],
                "wrong_rule": other,
                "other_word": "zzz",
            }
        else:
            corruptions = {"misfired": other, "changed": line[word_index].title()}
        error_type, line[word_index] = rng.choice(list(corruptions.items()))
        injected[error_type] += 1
    return injected


@pytest.mark.parametrize("max_errors_per_line", [0, 1, 4])
def test_recovers_skipped_repeated_joined_split_lines_and_wrong_words(max_errors_per_line):
    for seed in range(SEED_COUNT):
        rng, exercise, lines = generate_exercise(seed)
        answer, injected = [], Counter()
        for line in lines:
            operation = rng.choice(["skip", "repeat", "join", "split", *["keep"] * 4])
            if operation == "skip":
                injected["deleted"] += len(line)
                continue
            injected += corrupt_words(rng, exercise, line, max_errors_per_line)
            if operation == "join" and answer:
                answer[-1] = answer[-1] + line
            elif operation == "split":
                split_index = rng.randint(1, 9)
                answer += [line[:split_index], line[split_index:]]
            else:
                copies = rng.randint(1, 3) if operation == "repeat" else 0
                answer += [line] * (1 + copies)
                injected["inserted"] += copies * len(line)
        assert count_errors(exercise, answer) == +injected, seed


@pytest.mark.parametrize("distinct", [2, 4, 6])
def test_few_distinct_words_do_not_hide_skips_and_repeats(distinct):
    for seed in range(SEED_COUNT):
        rng, exercise, lines = generate_exercise(seed, Point(distinct, 25, distinct // 2))
        if len(set(map(tuple, lines))) < len(lines):
            continue  # a skip and a repeat of equal lines are undetectable
        del lines[rng.randrange(len(lines))]
        repeated_index = rng.randrange(len(lines))
        lines.insert(repeated_index, lines[repeated_index])
        actual = count_errors(exercise, lines)
        # A line that differs from the skipped one by a few words aligns with it instead.
        assert actual == {"deleted": 10, "inserted": 10} or actual.total() <= 3, seed


@pytest.mark.parametrize("repeats", [25, 250])
def test_misfires_between_two_words_are_not_read_as_skips(repeats):
    for seed in range(20):
        rng, exercise, lines = generate_exercise(seed, Point(2, repeats, 1))
        [target], injected = exercise.rules.values(), 0
        for line in lines:
            for word_index in rng.sample(range(10), 2):
                injected += line[word_index] != target
                line[word_index] = target
        assert count_errors(exercise, lines) == {"misfired": injected}, seed


def test_dropped_and_added_words_count_as_one_error_each():
    for seed in range(SEED_COUNT):
        rng, exercise, lines = generate_exercise(seed)
        dropped, added = np.split(np.array(rng.sample(range(0, len(lines), 2), 4)), 2)
        for index in dropped:
            del lines[index][rng.randrange(10)]
        for index in added:
            lines[index].insert(rng.randint(1, 9), "zzz")
        assert count_errors(exercise, lines) == {"deleted": 2, "inserted": 2}, seed


@pytest.mark.parametrize("width", [1, 7, 10, 13, 10_000])
def test_recovers_span_deleted_from_rewrapped_text(width):
    for seed in range(SEED_COUNT):
        rng, exercise, _ = generate_exercise(seed)
        words = exercise.expected_output.split()
        start, size = rng.randrange(len(words) - 40), rng.randint(1, 40)
        del words[start : start + size]
        lines = [
            words[word_index : word_index + width] for word_index in range(0, len(words), width)
        ]
        assert count_errors(exercise, lines) == {"deleted": size}, seed


def test_truncated_answer_matches_all_of_its_words():
    _, exercise, lines = generate_exercise(0, Point(20, 5, 4))
    for kept in range(100):
        answer = [line[: max(0, kept - 10 * index)] for index, line in enumerate(lines)]
        assert count_errors(exercise, answer) == {"deleted": 100 - kept}


def test_first_copy_is_aligned_even_if_second_is_better():
    for seed in range(SEED_COUNT):
        rng, exercise, correct_lines = generate_exercise(seed)
        first = [list(line) for line in correct_lines]
        injected = sum((corrupt_words(rng, exercise, line, 3) for line in first), Counter())
        first[2:4] = [first[2] + first[3]]
        inserted = Counter(inserted=10 * len(correct_lines))
        assert count_errors(exercise, first + correct_lines) == injected + inserted, seed
        assert count_errors(exercise, correct_lines + first) == inserted, seed


def test_out_of_order_line_does_not_shift_alignment():
    _, exercise, lines = generate_exercise(0, Point(40, 5, 4))
    assert count_errors(exercise, [lines[0], lines[-2], *lines[1:]]) == {"inserted": 10}


@pytest.mark.parametrize(("mismatch_count", "deleted"), [(4, 0), (5, 10), (10, 10)])
def test_line_aligns_only_if_most_words_match(mismatch_count, deleted):
    _, exercise, lines = generate_exercise(0, Point(50, 1, 5))
    lines[2][:mismatch_count] = ["zzz"] * mismatch_count
    actual = count_errors(exercise, lines)
    assert (actual["deleted"], actual["inserted"]) == (deleted, deleted)


def test_random_words_do_not_align():
    rng, exercise, _ = generate_exercise(0, Point(50, 40, 10))
    noise = [rng.choices(exercise.expected_output.split(), k=10) for _ in range(200)]
    assert count_errors(exercise, noise) == {"deleted": 2000, "inserted": 2000}


@pytest.mark.parametrize(
    "wrapper",
    ["Here is the rewritten text:\n\n{}", "```text\n{}\n```\nHope this helps!", "\n{}  \r\n"],
)
def test_preambles_and_fences_are_dropped(wrapper):
    _, exercise, _ = generate_exercise(0)
    assert not count_errors(exercise, wrapper.format(exercise.expected_output))


def test_echoed_prompt_counts_as_inserted_rules_and_unreplaced_text():
    _, exercise, _ = generate_exercise(0, Point(20, 5, 4))
    assert count_errors(exercise, exercise.render_prompt()) == {"unreplaced": 20, "inserted": 13}


def test_positions_of_words_and_of_rules():
    exercise = Exercise({"a": "A", "b": "B", "c": "C"}, "a x b x c x a x b c")
    counts = AnswerKey(exercise).count_answer_outcomes("A x B x C x A x B c")
    assert counts.by_position.sum(axis=1).tolist() == [1, 2, 4, 3]
    assert counts.by_rule[:, :2].tolist() == [[2, 0], [3, 1]]
    assert counts.tail.tolist() == [0, 1, 0, 0, 0, 0, 0, 0, 0]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.text("abc", min_size=1, max_size=70), st.data(), st.integers(5, 12))
def test_alignment_is_monotonic_and_in_range_for_any_answer(text, data, width):
    bounds = st.integers(0, len(text))
    segment = st.text("abc?", max_size=25) | st.builds(lambda a, b: text[a:b], bounds, bounds)
    answer = data.draw(st.lists(segment, max_size=10))
    indices = align_words(text, answer, width)
    matched = indices[indices != UNALIGNED]
    assert len(indices) == len(text)
    assert (np.diff(matched) > 0).all()
    assert set(matched) <= set(range(len("".join(answer))))


def test_only_long_truncated_reply_is_a_loop():
    _, exercise, lines = generate_exercise(0, Point(20, 5, 4))
    assert exceeds_loop_length(exercise, join_lines(lines + lines[:5]))
    assert not exceeds_loop_length(exercise, join_lines(lines + lines[:4]))
    assert exceeds_loop_length(exercise, "!" * 5000)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("stone", True),
        ("**Stone**.", True),
        ('"lake" becomes "stone"', True),
        ("lake->stone", True),
        ("lake", False),
        ("stones", False),
        ("stone or bird", False),
    ],
)
def test_parses_lookup_reply(reply, expected):
    exercise = Exercise({"lake": "stone", "hill": "bird"}, "lake hill")
    assert is_lookup_correct(exercise, "lake", reply) is expected
