"""Classification of each exercise word by its outcome in an answer, and the derived metrics."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import count, repeat
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from driftgauge.text.iec.alignment import MAX_WORDS_PER_LINE, UNALIGNED, align_words, to_code_points
from driftgauge.text.iec.exercise import WORDS_PER_LINE, Exercise

type OutcomeCounts = NDArray[np.int64]  # word counts; the last axis is indexed by `WordOutcome`

LOOP_RATIO = 1.5
UNKNOWN_WORD = "\0"  # the code of every word that is not in the exercise
_LINE_BREAK = "\0\x01"  # a sentinel word for "\n", so that an answer is split only once


class WordOutcome(IntEnum):
    """The result for one word: 0 to 4 for a rule's source word, 5 to 8 for a background word."""

    REPLACED = 0
    UNREPLACED = 1
    WRONG_RULE = 2
    OTHER_WORD = 3
    SOURCE_LOST = 4
    KEPT = 5
    MISFIRED = 6
    CHANGED = 7
    BACKGROUND_LOST = 8


_OUTCOME_NAMES = [outcome.name.lower() for outcome in WordOutcome]
# Outcomes of a source word. A background word's outcome is `_BACKGROUND_OFFSET` higher.
_OWN_TARGET, _SAME, _OTHER_TARGET, _OTHER = range(WordOutcome.SOURCE_LOST)
_BACKGROUND_OFFSET = WordOutcome.KEPT - WordOutcome.UNREPLACED
ALIGNED_SOURCE_OUTCOMES = [
    WordOutcome.REPLACED,
    WordOutcome.UNREPLACED,
    WordOutcome.WRONG_RULE,
    WordOutcome.OTHER_WORD,
]
ALIGNED_BACKGROUND_OUTCOMES = [WordOutcome.KEPT, WordOutcome.MISFIRED, WordOutcome.CHANGED]


class OutcomeRatio:
    """A metric: words with an outcome in `events`, divided by words with an outcome in `trials`."""

    def __init__(
        self, events: Sequence[WordOutcome], trials: Sequence[WordOutcome] = (*WordOutcome,)
    ) -> None:
        self._table = np.array(
            [[outcome in events, outcome in trials] for outcome in WordOutcome], np.int64
        )

    def count_events_and_trials(self, counts: OutcomeCounts) -> OutcomeCounts:
        """Return `counts` with its last axis reduced to (event count, trial count)."""
        totals: OutcomeCounts = counts @ self._table
        return totals


RATIO_METRICS = {
    "p_sync": OutcomeRatio(ALIGNED_SOURCE_OUTCOMES + ALIGNED_BACKGROUND_OUTCOMES),
    "rule_accuracy": OutcomeRatio([WordOutcome.REPLACED], ALIGNED_SOURCE_OUTCOMES),
    "misfire_rate": OutcomeRatio([WordOutcome.MISFIRED], ALIGNED_BACKGROUND_OUTCOMES),
    "p_correct": OutcomeRatio([WordOutcome.REPLACED, WordOutcome.KEPT]),
}
_SOURCE_ERROR_OUTCOMES = {
    "lost_place": WordOutcome.SOURCE_LOST,
    "unreplaced": WordOutcome.UNREPLACED,
    "wrong_rule": WordOutcome.WRONG_RULE,
    "other_word": WordOutcome.OTHER_WORD,
}
SOURCE_ACCURACY = OutcomeRatio(
    [WordOutcome.REPLACED], [WordOutcome.REPLACED, *_SOURCE_ERROR_OUTCOMES.values()]
)
SOURCE_ERRORS = {
    name: OutcomeRatio([outcome], [*_SOURCE_ERROR_OUTCOMES.values()])
    for name, outcome in _SOURCE_ERROR_OUTCOMES.items()
}


@dataclass(frozen=True, slots=True)
class Tally:
    """The outcome counts of one answer. Bin k holds the 1-based positions 2^k to 2^(k+1) - 1."""

    total: OutcomeCounts
    tail: OutcomeCounts  # in the last tenth of the text
    by_position: OutcomeCounts
    by_rule: OutcomeCounts  # of source words, by the position of their rule in the list
    inserted: int


def count_words_by_outcome(tallies: Sequence[Tally]) -> dict[str, int]:
    """Return total word counts by outcome name, plus `matched`, `deleted` and `inserted`."""
    zero_counts = np.zeros(len(_OUTCOME_NAMES), np.int64)
    total = sum((tally.total for tally in tallies), zero_counts).tolist()
    deleted = total[WordOutcome.SOURCE_LOST] + total[WordOutcome.BACKGROUND_LOST]
    return {
        "matched": sum(total) - deleted,
        "deleted": deleted,
        "inserted": sum(tally.inserted for tally in tallies),
        **dict(zip(_OUTCOME_NAMES, total, strict=True)),
    }


class AnswerKey:
    """An exercise prepared for scoring, with each word encoded as one character.

    For m rules, source words have the codes 1 to m in rule order, and their targets m + 1 to 2m.
    """

    def __init__(self, exercise: Exercise) -> None:
        rules, unused_codes = exercise.rules, map(chr, count(1))
        self.rule_count = len(rules)
        self.codes = defaultdict[str, str](unused_codes.__next__)
        self.codes.update(zip([*rules, *rules.values()], unused_codes, strict=False))
        self.text = self._encode_words(exercise.text)
        self.line_break = self.codes[_LINE_BREAK] = next(unused_codes)
        self.codes.default_factory = repeat(UNKNOWN_WORD).__next__
        width = len(exercise.text.partition("\n")[0].split())
        self.width = width if WORDS_PER_LINE / 2 <= width <= MAX_WORDS_PER_LINE else WORDS_PER_LINE

    def count_distinct_and_detect_targets(self) -> tuple[int, bool]:
        """Return the number of distinct words in the text, and whether any is a rule's target."""
        word_counts = np.bincount(to_code_points(self.text))
        target_counts = word_counts[self.rule_count + 1 : 2 * self.rule_count + 1]
        return int(np.count_nonzero(word_counts)), bool(target_counts.any())

    def count_answer_outcomes(self, answer: str) -> Tally:
        """Align `answer` with the text, and return the count of each word outcome."""
        text_codes = to_code_points(self.text)
        answer_body = self._encode_answer_body(answer)
        alignment = align_words(
            self.text, self._revert_targets_and_split_lines(answer_body), self.width
        )
        is_unaligned, is_source = alignment == UNALIGNED, text_codes <= self.rule_count

        # `UNALIGNED` is -1, so it indexes the appended `UNKNOWN_WORD`.
        answer_codes = to_code_points(answer_body.replace(self.line_break, "") + UNKNOWN_WORD)
        aligned_codes = answer_codes[alignment]
        outcomes = np.where(self._is_target(aligned_codes), _OTHER_TARGET, _OTHER + is_unaligned)
        outcomes[aligned_codes == text_codes] = _SAME
        outcomes[is_source & (aligned_codes == text_codes + self.rule_count)] = _OWN_TARGET
        outcomes = np.where(is_source, outcomes, outcomes + _BACKGROUND_OFFSET)

        word_count = len(text_codes)
        aligned_count = word_count - int(np.count_nonzero(is_unaligned))
        by_position = _count_by_log2_bin(np.arange(1, word_count + 1), outcomes)
        return Tally(
            total=by_position.sum(axis=0),
            tail=np.bincount(outcomes[word_count * 9 // 10 :], minlength=len(_OUTCOME_NAMES)),
            by_position=by_position,
            by_rule=_count_by_log2_bin(text_codes[is_source], outcomes[is_source]),
            inserted=len(answer_codes) - 1 - aligned_count,
        )

    def _is_target(self, codes: NDArray[np.uint32]) -> NDArray[np.bool_]:
        return (codes > self.rule_count) & (codes <= 2 * self.rule_count)

    def _revert_targets_and_split_lines(self, answer_body: str) -> list[str]:
        """Return the encoded answer's lines with each target replaced by its source word."""
        codes = to_code_points(answer_body)
        reverted = np.where(self._is_target(codes), codes - self.rule_count, codes).astype("<u4")
        return reverted.tobytes().decode("utf-32-le", "surrogatepass").split(self.line_break)

    def _encode_words(self, text: str) -> str:
        words = text.split()
        return "".join(itemgetter(*words)(self.codes)) if words else ""  # faster than `map`

    def _encode_answer_body(self, answer: str) -> str:
        """Return the encoded `answer`, without outer lines that have no exercise word."""
        encoded = self._encode_words(answer.replace("\n", f" {_LINE_BREAK} "))
        ignored_codes = UNKNOWN_WORD + self.line_break
        if not (stripped := encoded.lstrip(ignored_codes)):
            return ""
        start = encoded.rfind(self.line_break, 0, len(encoded) - len(stripped)) + 1
        stop = (encoded + self.line_break).index(
            self.line_break, len(encoded.rstrip(ignored_codes))
        )
        return encoded[start:stop]


def exceeds_loop_length(exercise: Exercise, truncated_reply: str) -> bool:
    """Return whether `truncated_reply` is long enough to indicate a loop, not a low limit."""
    expected = exercise.expected_output
    if len(truncated_reply.split()) >= LOOP_RATIO * len(expected.split()):
        return True
    return len(truncated_reply) >= 2 * LOOP_RATIO * len(expected)  # A loop may contain no spaces.


def is_lookup_correct(exercise: Exercise, source_word: str, reply: str) -> bool:
    """Return whether `reply` contains the target of `source` and no other rule's target."""
    words = {*reply.split(), *re.findall(r"\w+", reply)}
    mentioned = words | {word.lower() for word in words}
    return mentioned.intersection(exercise.rules.values()) == {exercise.rules[source_word]}


def _count_by_log2_bin(
    positions: NDArray[np.integer], outcomes: NDArray[np.integer]
) -> OutcomeCounts:
    """Return the counts of `outcomes`, with one row per power-of-two bin of `positions`."""
    bins = np.frexp(positions)[1] - 1
    size = len(_OUTCOME_NAMES) * (int(bins.max(initial=0)) + 1)
    return np.bincount(bins * len(_OUTCOME_NAMES) + outcomes, minlength=size).reshape(
        -1, len(_OUTCOME_NAMES)
    )
