"""Word-level matching of a claim against contexts: its likely source, and what differs from it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from driftgauge.text.grounding.claims import extract_plain_sentences
from driftgauge.text.grounding.word_comparison import (
    SPACED_NUMBER,
    TOKEN,
    Word,
    find_misplaced_numbers,
    find_negation_changes,
    find_prefix_antonyms,
    find_substituted_names_and_numbers,
    parse_words,
)

MAX_COVERING_SENTENCES = 3  # selected to cover a claim's words
MAX_PASSAGE_SENTENCES = 5
MAX_PASSAGE_LENGTH = 1_000  # characters; the closest sentence is kept even if it is longer
MAX_SHORT_CONTEXT_WORDS = 60  # contexts this short form one passage
# Fractions of a claim's words that one sentence must contain.
MIN_RESTATEMENT_OVERLAP = 0.75  # to count as the claim's source
MIN_SIMILAR_OVERLAP = 0.6  # to be expected to have the claim's numbers


@dataclass(frozen=True, slots=True)
class LexicalMatch:
    """The word-level comparison of one claim with the contexts."""

    claim: str
    closest_sentence: str  # the context sentence that covers most of the claim
    premises: Sequence[str]  # candidates for entailment; empty if the claim is a verbatim copy
    new_word_count: int  # content words that occur in no context
    bigram_overlap: float  # fraction of the claim's bigrams that occur in the contexts
    closest_overlap: float  # fraction of the claim's words that occur in `closest_sentence`
    altered_terms: Sequence[str]  # numbers, names and negations that the contexts do not support
    added_terms: Sequence[str] = ()  # names and numbers added to a restated `closest_sentence`


class ContextIndex:
    """An inverted index over the sentences of the contexts `texts`."""

    def __init__(self, texts: Sequence[str]) -> None:
        spaced_numbers = (number for text in texts for number in SPACED_NUMBER.findall(text))
        self._spaced_numbers = {number.replace(" ", ""): number for number in spaced_numbers}
        self.sentences = [sentence for text in texts for sentence in extract_plain_sentences(text)]
        self._words_by_sentence = [*map(parse_words, self.sentences)]
        self._bigrams = {
            bigram for words in self._words_by_sentence for bigram in _get_bigrams(words)
        }
        indices_by_key = defaultdict(list)
        for index, words in enumerate(self._words_by_sentence):
            for key in {word.key for word in words}:
                indices_by_key[key].append(index)
        self._sentence_indices_by_key = {
            key: np.array(indices) for key, indices in indices_by_key.items()
        }
        capitalized_words = [
            word for words in self._words_by_sentence for word in words if word.text[0].isupper()
        ]
        self._initials = "".join(
            word.text[0] for word in capitalized_words if not word.is_function_word
        )
        self._name_prefixes = {
            word.key[:4] for word in capitalized_words if not word.is_function_word
        }
        self._name_keys = {word.key for word in capitalized_words if word.is_name}
        # A capitalized first word counts as a name only if another name follows it.
        first_words = (
            words[0] for words in self._words_by_sentence if words[1:] and words[1].is_name
        )
        self._name_keys |= {word.key for word in first_words if not word.is_function_word}
        self._is_short = sum(map(len, self._words_by_sentence)) <= MAX_SHORT_CONTEXT_WORDS

    def match_claim(self, claim: str) -> LexicalMatch:
        """Return the closest sentence, premises, overlap and unsupported terms for `claim`."""
        if not self.sentences:
            return LexicalMatch(claim, "", (), 0, 0, 0, ())
        words = self._parse_claim(claim)
        content_words = [word for word in words if not word.is_function_word] or words
        new_words = [
            word for word in content_words if word.key not in self._sentence_indices_by_key
        ]
        indices = self._select_covering_sentence_indices(content_words)
        closest_sentence = self.sentences[indices[0]]
        closest_words = self._words_by_sentence[indices[0]]
        closest_keys = {word.key for word in closest_words}

        altered_terms = [word.text for word in new_words if self._is_unsupported_entity(word)]
        # With a negation, a prefix may preserve the meaning: `not able` is `unable`.
        if not any(word.is_negation for word in [*words, *closest_words]):
            altered_terms += find_prefix_antonyms(new_words, closest_words)
        non_numbers = [word for word in content_words if not word.is_number]
        if _compute_matched_word_fraction(non_numbers, closest_keys) >= MIN_SIMILAR_OVERLAP:
            altered_terms += find_misplaced_numbers(words, closest_words)
            altered_terms += self._find_numbers_from_other_sentences(content_words, closest_words)
        added_terms = []
        non_entities = [word for word in non_numbers if not word.is_name]
        if _compute_matched_word_fraction(non_entities, closest_keys) >= MIN_RESTATEMENT_OVERLAP:
            altered_terms += find_substituted_names_and_numbers(words, closest_words)
            altered_terms += find_negation_changes(words, closest_words)
            added_terms = _find_added_entities(words, closest_keys)

        passage = " ".join(self.sentences[index] for index in sorted(indices))
        is_verbatim = claim.lower().rstrip(". ") == closest_sentence.lower().rstrip(". ")
        bigrams = _get_bigrams(words)
        shared_bigram_count = sum(bigram in self._bigrams for bigram in bigrams)
        return LexicalMatch(
            claim=claim,
            closest_sentence=closest_sentence,
            premises=() if is_verbatim else [*dict.fromkeys([closest_sentence, passage])],
            new_word_count=len({word.key for word in new_words}),
            bigram_overlap=shared_bigram_count / len(bigrams) if bigrams else not new_words,
            closest_overlap=_compute_matched_word_fraction(words, closest_keys),
            altered_terms=[*dict.fromkeys(altered_terms)],
            added_terms=added_terms,
        )

    def _parse_claim(self, claim: str) -> list[Word]:
        """Return the words of `claim`, using the contexts' number spacing and known names."""
        words = parse_words(TOKEN.sub(lambda m: self._spaced_numbers.get(m[0], m[0]), claim))
        if words and words[0].key in self._name_keys and words[0].text.istitle():
            words[0] = replace(words[0], is_name=True)
        return words

    def _is_unsupported_entity(self, word: Word) -> bool:
        """Return whether `word`, which no context contains, is a numeral or an unrelated name.

        Derived forms and acronyms of the contexts' names are supported: `Europe` for `European`.
        """
        if word.is_number:
            return not word.text.isalpha()  # A spelled-out number often counts listed entities.
        if word.is_name and word.text.isupper():
            return word.text not in self._initials
        return (
            word.is_name
            and word.key[:4] not in self._name_prefixes
            and word.key[:3] not in self._name_prefixes
        )

    def _find_numbers_from_other_sentences(
        self, content_words: Sequence[Word], source: Sequence[Word]
    ) -> list[str]:
        """Return the numbers that replace one in `source` and come from an unrelated sentence.

        A sentence is unrelated if it supplies none of the claim's words that `source` lacks.
        """
        source_keys = {word.key for word in source}
        claim_keys = {word.key for word in content_words}
        # Only a year can replace a year.
        omitted_year_flags = {
            _is_year(word) for word in source if word.is_number and word.key not in claim_keys
        }
        numbers = []
        for index, word in enumerate(content_words):
            if not word.is_number or word.key in source_keys:
                continue
            if (sentence_indices := self._sentence_indices_by_key.get(word.key)) is None:
                continue
            related_keys = {
                other.key
                for other_index, other in enumerate(content_words)
                if not other.is_number and (not other.is_name or abs(other_index - index) == 1)
            }
            origin_keys = {
                other.key for i in sentence_indices for other in self._words_by_sentence[i]
            }
            is_unrelated = origin_keys.isdisjoint(related_keys - source_keys)
            if is_unrelated and _is_year(word) in omitted_year_flags:
                numbers.append(word.text)
        return numbers

    def _select_covering_sentence_indices(self, content_words: Sequence[Word]) -> list[int]:
        """Return the sentence indices of a claim's passage, the closest sentence first.

        Sentences are added greedily to cover the claim's rarest words. If that takes several, the
        first sentence, which states the topic, and the next best matches are added too.
        """
        uncovered_weights = {
            word.key: weight * math.log(3 + len(self.sentences) / len(indices))
            for word, weight in _assign_word_weights(content_words)
            if (indices := self._sentence_indices_by_key.get(word.key)) is not None
        }
        selected: list[int] = []
        overall_scores = self._score_sentences(uncovered_weights)
        while uncovered_weights and len(selected) < MAX_COVERING_SENTENCES:
            scores = self._score_sentences(uncovered_weights) + 0.01 * overall_scores
            selected.append(int(scores.argmax()))
            for word in self._words_by_sentence[selected[-1]]:
                uncovered_weights.pop(word.key, None)
        if self._is_short or len(selected) != 1:
            best_indices = np.argsort(-overall_scores, kind="stable")[:20].tolist()
            selected = [*dict.fromkeys([*selected, 0, *best_indices])]
        cumulative_lengths = accumulate(len(self.sentences[index]) for index in selected)
        sentence_count = sum(length <= MAX_PASSAGE_LENGTH for length in cumulative_lengths)
        if not self._is_short:
            sentence_count = min(sentence_count, MAX_PASSAGE_SENTENCES)
        return selected[: max(1, sentence_count)]

    def _score_sentences(self, weights_by_key: dict[str, float]) -> NDArray[np.float64]:
        scores = np.zeros(len(self.sentences))
        for key, weight in weights_by_key.items():
            scores[self._sentence_indices_by_key[key]] += weight
        return scores


def _assign_word_weights(content_words: Sequence[Word]) -> Iterator[tuple[Word, float]]:
    """Yield each word with its weight.

    Numbers and names weigh less, so that an incorrect one does not determine the source sentence.
    """
    for is_name, group in groupby(content_words, lambda word: word.is_name):
        run = [*group]
        for word in run:
            if is_name:
                yield word, 0.8 / len(run)
            else:
                yield word, 0.3 if word.is_number else 1


def _find_added_entities(claim: Sequence[Word], source_keys: set[str]) -> list[str]:
    """Return the numbers and names in `claim` that have no word in `source_keys`."""
    runs = (
        [*run] for is_entity, run in groupby(claim, lambda w: w.is_name or w.is_number) if is_entity
    )
    return [
        " ".join(word.text for word in run)
        for run in runs
        if source_keys.isdisjoint(word.key for word in run)
    ]


def _is_year(number: Word) -> bool:
    return len(number.text) == 4 and number.text.startswith(("1", "20"))


def _get_bigrams(words: Sequence[Word]) -> list[tuple[str, str]]:
    return [*pairwise(word.key for word in words)]


def _compute_matched_word_fraction(words: Sequence[Word], keys: set[str]) -> float:
    """Return the fraction of `words` whose key is in `keys`, or 0 if there are no words."""
    return sum(word.key in keys for word in words) / len(words) if words else 0
