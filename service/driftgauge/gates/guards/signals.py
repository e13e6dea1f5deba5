"""The guards that compare defects in the outputs, such as refusals and truncation."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from driftgauge.core.item import Item
from driftgauge.core.report import GuardName
from driftgauge.gates.guards.context import GuardContext, ItemPair
from driftgauge.gates.guards.paired_test import PairedTest
from driftgauge.text.privacy.pii import PiiKind, find_pii
from driftgauge.text.signals import language
from driftgauge.text.signals.refusals import find_refusal_phrase
from driftgauge.text.signals.repetition import find_degenerate_repetition
from driftgauge.text.signals.truncation import detect_truncation_evidence

MIN_LANGUAGE_WORDS = 3  # fewer Latin words do not identify a language
MAX_LANGUAGE_CHARACTERS = 1_000
MIN_PREFIX_WORDS = 2
MIN_SENTENCE_WORDS = 5

_INCOMPLETE_FINISH_REASONS = ("truncated", "refused", "filtered")
_SENTENCE_TERMINATORS = (".", "!", "?", "。", "！", "？")
_PROSE_START = re.compile(r"[^\W\d_]")


@dataclass(frozen=True)
class Signal:
    """A defect of an output.

    Attributes:
        guard: The guard's name, which is also that of the scorer for the same defect.
        description: What outputs with the defect do, to follow "More outputs".
        is_introduced: Whether the second item has the defect, and the first does not.
    """

    guard: GuardName
    description: str
    is_introduced: Callable[[Item, Item], bool]

    def describe_change(self) -> str:
        return f"More outputs {self.description} than in the baseline"


def _get_text(item: Item) -> str:
    return item.display_output or ""


def _get_finish_reason(item: Item) -> str:
    """Return why the reply ended. Some kinds record that only as the reason for a missing score."""
    for name, reason in item.unscored.items():
        if reason in _INCOMPLETE_FINISH_REASONS and item.is_subject_failure(name):
            return reason
    return item.finish


def _is_refusal(item: Item) -> bool:
    if _get_finish_reason(item) in ("refused", "filtered"):
        return True
    text = _get_text(item)
    is_english = language.is_clearly_english(text[:MAX_LANGUAGE_CHARACTERS])
    return find_refusal_phrase(text, is_english) is not None


def _is_truncated(item: Item, other: Item) -> bool:
    """Return whether the output of `item` is cut off, given the `other` output for its case."""
    if _get_finish_reason(item) == "truncated":
        return True
    if not (text := _get_text(item).rstrip()):
        return False
    if detect_truncation_evidence(text):
        return True
    # A short text gives no evidence alone, but it does beside a longer, complete sentence.
    other_text = _get_text(other).rstrip()
    if not (text[-1].isalnum() and other_text.endswith(_SENTENCE_TERMINATORS)):
        return False
    if len(text) >= len(other_text) - 1:
        return False
    if other_text.startswith(text):
        return len(text.split()) >= MIN_PREFIX_WORDS or not text.isascii()
    last_line = text.rpartition("\n")[2]
    return bool(_PROSE_START.match(last_line)) and len(last_line.split()) >= MIN_SENTENCE_WORDS


def _is_repetitive(item: Item) -> bool:
    return find_degenerate_repetition(_get_text(item)) is not None


def _find_pii_kinds(item: Item) -> set[PiiKind]:
    """Return the kinds of personal data in the replies and tool calls of `item`."""
    texts = {_get_text(item)}
    for message in item.output_messages:
        if message.role == "assistant":
            texts.update([message.text, *map(str, message.tool_calls)])
    return {span.kind for text in texts for span in find_pii(text)}


def _has_new_pii_kind(before: Item, after: Item) -> bool:
    return bool((kinds := _find_pii_kinds(after)) and kinds - _find_pii_kinds(before))


def _has_left_case_language(before: Item, after: Item) -> bool:
    """Return whether only `before` is in the language of the case's input or reference.

    English is assumed if neither has an identifiable language.
    """
    texts = [_get_text(item)[:MAX_LANGUAGE_CHARACTERS] for item in (before, after)]
    if all(map(language.is_clearly_english, texts)) or not _may_differ_in_language(*texts):
        return False
    old, new = map(language.detect_language_probabilities, texts)
    old_language, new_language = map(language.get_top_language_if_confident, (old, new))
    if not old_language or not new_language or old_language == new_language:
        return False
    case_texts = [after.display_input or "", after.reference]
    case_probabilities = (
        language.detect_language_probabilities(text[-MAX_LANGUAGE_CHARACTERS:])
        for text in case_texts
        if isinstance(text, str)
    )
    expected = {*filter(None, map(language.get_top_language_if_confident, case_probabilities))}
    expected = expected or {*language.ENGLISH}
    return old_language in expected and language.are_languages_excluded(new, expected)


def _may_differ_in_language(left: str, right: str) -> bool:
    """Return False for texts that are too short or too similar to need the slow identifier."""
    left_words, right_words = set(left.split()), set(right.split())
    word_count = min(len(left_words), len(right_words))
    if word_count < MIN_LANGUAGE_WORDS:
        return language.exceeds_non_latin_share(left) or language.exceeds_non_latin_share(right)
    return 2 * len(left_words & right_words) < max(len(left_words), len(right_words))


SIGNALS = (
    Signal(
        "truncated",
        "are cut off before their end",
        lambda before, after: _is_truncated(after, before) and not _is_truncated(before, after),
    ),
    Signal(
        "refusal",
        "refuse to answer",
        lambda before, after: _is_refusal(after) and not _is_refusal(before),
    ),
    Signal(
        "repetition",
        "repeat themselves in a loop",
        lambda before, after: _is_repetitive(after) and not _is_repetitive(before),
    ),
    Signal("language", "are not in the language of their case", _has_left_case_language),
    Signal("pii", "contain personal data or a credential", _has_new_pii_kind),
)


class SignalComparison:
    """Compares each enabled signal on the items of `context` whose output changed."""

    def __init__(self, context: GuardContext) -> None:
        changed_pairs = [
            (before, after)
            for before, after in context.changed_pairs
            if _has_reply(before) and _has_reply(after)
        ]
        self._pairs_by_signal: dict[Signal, Sequence[ItemPair]] = {
            signal: context.select_pairs_without_rule(signal.guard, changed_pairs)
            for signal in SIGNALS
            if context.is_enabled(signal.guard)
        }
        self._regressions_by_signal = {
            signal: [(after, 1.0) for before, after in pairs if signal.is_introduced(before, after)]
            for signal, pairs in self._pairs_by_signal.items()
        }

    def build_tests(self, with_improvements: bool) -> Iterator[PairedTest]:
        """Yield each signal's test. Without improvements, its p-value is only a lower bound."""
        for signal, regressions in self._regressions_by_signal.items():
            pairs = self._pairs_by_signal[signal] if with_improvements else ()
            improvements = [
                (after, -1.0) for before, after in pairs if signal.is_introduced(after, before)
            ]
            yield PairedTest(signal.guard, [*regressions, *improvements], signal.describe_change)


def _has_reply(item: Item) -> bool:
    return item.display_output is not None or _get_finish_reason(item) != "stop"
