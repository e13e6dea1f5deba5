"""Define the slices of a run: those that its cases declare, and those found in its inputs."""

import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from driftgauge.core.item import Item
from driftgauge.core.report import Report
from driftgauge.gates.trials import get_case_id
from driftgauge.stats.slice_tests import Indexes, Mask
from driftgauge.text.grounding.word_comparison import parse_word_set
from driftgauge.text.signals.language import (
    detect_language_probabilities,
    get_top_language_if_confident,
)

MIN_CHANGED_ITEMS = 5  # among thousands of slices, fewer changes coincide by chance
MAX_SEARCHED_LENGTH = 1_000  # characters of each input that are searched for words
MAX_LANGUAGE_SAMPLE_LENGTH = 200
MAX_WORD_LENGTH = 20
MAX_PAIR_DISTANCE = 3  # in words other than stop words
LENGTH_BAND_STARTS = (0, 25, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000)  # characters
PUNCTUATION = f"{string.punctuation}“”‘’«»¿¡…"
STOP_WORDS = parse_word_set(
    """a about am an and any are as at be been being but by can could did do does for from had has
    have he her him his i if in into is it its just me my of on or our please she should so some
    than that the their them then there these they this those to us was we were what which will with
    would you your"""
)


@dataclass(frozen=True, slots=True)
class Slice:
    """A set of items.

    Attributes:
        facet: The property that the items share, such as `group`, `tags.plan` or `word`.
        value: The value of that property.
        description: The phrase that follows "cases" in a sentence.
        members: The indexes of the items, in ascending order.
    """

    facet: str
    value: str
    description: str
    members: Indexes

    @property
    def name(self) -> str:
        return f"{self.facet}={self.value}"


def list_declared_slices(report: Report) -> list[Slice]:
    """Return a slice for each group, breakdown value, class and tag value of `report`."""
    items = report.items
    facets = [name for name in dict.fromkeys(["group", *report.breakdowns]) if name != "iteration"]
    labels = {get_case_id(item): item.label.casefold() for item in items if item.label}
    slices = [
        slice_
        for facet in facets
        for slice_ in _split_by_value(
            facet, [item.get_facet(facet) for item in items], f"in {facet} '{{}}'"
        )
    ]
    if labels:  # a robustness run stores the label only in each case's original item
        classes = [labels.get(get_case_id(item)) for item in items]
        slices += _split_by_value("class", classes, "of class '{}'")
    members_by_tag = defaultdict(list)
    for index, item in enumerate(items):
        for tag in item.tags.items():
            members_by_tag[tag].append(index)
    slices += [
        Slice(f"tags.{name}", value, f"whose {name} is '{value}'", np.array(members))
        for (name, value), members in sorted(members_by_tag.items())
    ]
    return _remove_duplicate_slices(slices, len(items))


def discover_slices(items: Sequence[Item], is_changed: Mask) -> list[Slice]:
    """Return the slices of `items` by history, language, length, word and pair of words.

    Args:
        items: The run's items.
        is_changed: Whether each item's scores changed. Slices with fewer than `MIN_CHANGED_ITEMS`
            are omitted. The direction of a change must not affect which slices are tested.
    """
    if np.count_nonzero(is_changed) < MIN_CHANGED_ITEMS:
        return []
    texts = _list_input_texts(items)
    histories = ["yes" if _has_history(item) else "no" for item in items]
    history_slices = (
        Slice(
            "history", value, f"{preposition} a history", np.flatnonzero(np.equal(histories, value))
        )
        for value, preposition in (("yes", "with"), ("no", "without"))
    )
    slices = chain(
        history_slices,
        _split_by_language(texts, is_changed),
        _split_by_length(texts),
        _find_word_slices(texts, is_changed),
    )
    testable = (
        slice_ for slice_ in slices if is_changed[slice_.members].sum() >= MIN_CHANGED_ITEMS
    )
    return _remove_duplicate_slices(testable, len(items))


def _remove_duplicate_slices(slices: Iterable[Slice], item_count: int) -> list[Slice]:
    """Return the first of `slices` for each set of members, except for the set of all items."""
    slices_by_members: dict[bytes, Slice] = {}
    for slice_ in slices:
        if len(slice_.members) < item_count:
            slices_by_members.setdefault(slice_.members.tobytes(), slice_)
    return [*slices_by_members.values()]


def _split_by_value(facet: str, values: Iterable[str | None], template: str) -> list[Slice]:
    members_by_value = defaultdict(list)
    for index, value in enumerate(values):
        if value:
            members_by_value[value].append(index)
    return [
        Slice(facet, value, template.replace("{}", value), np.array(members))
        for value, members in sorted(members_by_value.items())
    ]


def _list_input_texts(items: Sequence[Item]) -> list[str]:
    """Return the user's text in each item's case. Variants get the text of their original."""
    case_ids = [*map(get_case_id, items)]
    text_by_case: dict[str, str] = {}
    for case_id, item in zip(case_ids, items, strict=True):
        if not text_by_case.get(case_id):
            user_texts = [message.text for message in item.messages if message.role == "user"]
            text = "\n".join(user_texts) or item.input or item.get_facet("question")
            text_by_case[case_id] = text or ""
    return [text_by_case[case_id] for case_id in case_ids]


def _has_history(item: Item) -> bool:
    """Return whether `item` has several user turns, in its input or in its conversation."""
    messages = (*item.messages, *item.output_messages)
    return bool(messages) and (
        sum(message.role == "user" for message in messages) + (not item.messages) > 1
    )


def _split_by_language(texts: Sequence[str], is_changed: Mask) -> list[Slice]:
    """Return a slice per language, if enough changed inputs have letters outside ASCII.

    The condition avoids loading the language identifier for an English suite.
    """
    samples = [text[:MAX_LANGUAGE_SAMPLE_LENGTH] for text in texts]
    non_ascii_count = sum(
        not sample.isascii() and not "".join(filter(str.isalpha, sample)).isascii()
        for sample in (samples[index] for index in np.flatnonzero(is_changed))
    )
    if non_ascii_count < MIN_CHANGED_ITEMS:
        return []
    languages = {
        sample: get_top_language_if_confident(detect_language_probabilities(sample))
        for sample in set(samples)
    }
    return _split_by_value("language", map(languages.get, samples), "in language '{}'")


def _split_by_length(texts: Sequence[str]) -> Iterator[Slice]:
    """Yield the inputs above and below each band's start, since a length limit affects all."""
    lengths = np.array([*map(len, texts)])
    for start in LENGTH_BAND_STARTS[1:]:
        for value, phrase, is_member in (
            (f"{start}+", f"of {start:,} or more characters", lengths >= start),
            (f"0-{start - 1}", f"of fewer than {start:,} characters", lengths < start),
        ):
            yield Slice("length", value, phrase, np.flatnonzero(is_member & (lengths > 0)))


def _find_word_slices(texts: Sequence[str], is_changed: Mask) -> Iterator[Slice]:
    """Yield a slice for each word, and for each pair of words that occur close together."""
    tokens_by_text = [
        text[:MAX_SEARCHED_LENGTH].lower().replace("-", " ").split() for text in texts
    ]
    tokens = [*chain.from_iterable(tokens_by_text)]
    words: list[str] = []  # the most frequent form of each stem
    index_by_stem: dict[str, int] = {}
    index_by_token = {}
    for token, _ in Counter(tokens).most_common():
        # Tokens with digits or inner punctuation are skipped: they may be addresses or keys.
        word = token.strip(PUNCTUATION)
        if not word.isalpha() or word in STOP_WORDS or len(word) > MAX_WORD_LENGTH:
            index_by_token[token] = -1
            continue
        index_by_token[token] = index_by_stem.setdefault(_strip_inflection(word), len(words))
        if len(index_by_stem) > len(words):
            words.append(word)
    word_indexes = np.fromiter(map(index_by_token.__getitem__, tokens), np.intp, len(tokens))
    item_indexes = np.repeat(np.arange(len(texts)), [*map(len, tokens_by_text)])
    word_indexes, item_indexes = word_indexes[word_indexes >= 0], item_indexes[word_indexes >= 0]

    for key, members in _group_items_by_key(word_indexes, item_indexes, is_changed):
        yield Slice("word", words[key], f"that mention '{words[key]}'", members)

    pair_keys, pair_items = [], []
    for distance in range(1, MAX_PAIR_DISTANCE + 1):
        left, right = word_indexes[:-distance], word_indexes[distance:]
        is_pair = (item_indexes[:-distance] == item_indexes[distance:]) & (left != right)
        keys = np.minimum(left, right) * len(words) + np.maximum(left, right)
        pair_keys.append(keys[is_pair])
        pair_items.append(item_indexes[distance:][is_pair])
    pairs = _group_items_by_key(np.concatenate(pair_keys), np.concatenate(pair_items), is_changed)
    for key, members in pairs:
        first, second = (words[index] for index in divmod(key, len(words)))
        yield Slice(
            "words", f"{first} {second}", f"that mention '{first}' near '{second}'", members
        )


def _strip_inflection(word: str) -> str:
    """Return `word` without an English suffix, so that `charge` and `charged` share a slice."""
    for suffix in ("ing", "ed", "es", "s", "e"):
        if word.endswith(suffix) and len(word) >= len(suffix) + 3 and not word.endswith("ss"):
            word = word.removesuffix(suffix)
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


def _group_items_by_key(
    keys: Indexes, item_indexes: Indexes, is_changed: Mask
) -> Iterator[tuple[int, Indexes]]:
    """Yield each of `keys` that at least `MIN_CHANGED_ITEMS` changed items have, with its items."""
    entries = np.sort(keys * len(is_changed) + item_indexes)
    entries = entries[np.diff(entries, prepend=-1) > 0]
    sorted_keys, members = np.divmod(entries, len(is_changed))
    starts = np.flatnonzero(np.diff(sorted_keys, prepend=-1))
    ends = np.append(starts[1:], len(entries))
    changed_counts = np.add.reduceat(is_changed[members].astype(np.intp), starts)
    for index in np.flatnonzero(changed_counts >= MIN_CHANGED_ITEMS):
        yield int(sorted_keys[starts[index]]), members[starts[index] : ends[index]]
