"""Seeded selection of the spans to edit in a text, and of their replacements."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from rapidfuzz.distance import Postfix, Prefix

from driftgauge.errors import InvalidRequest
from driftgauge.hashing import create_rng
from driftgauge.text.perturb import glove, phrasing, spelling
from driftgauge.text.perturb.editable_spans import (
    ProtectedPhrases,
    drain_in_random_order,
    iter_shuffled_word_spans,
    mask_non_prose,
)
from driftgauge.text.perturb.synonyms import find_synonyms_in_context, load_lexicon

WORD_TRANSFORMS: dict[str, Callable[[str], list[str]]] = {
    "typo": spelling.generate_adjacent_key_typos,
    "swap": spelling.generate_transpositions,
    "drop": spelling.generate_deletions,
    "double": spelling.generate_duplications,
    "case": spelling.generate_case_variants,
    "whitespace": spelling.generate_whitespace_variants,
    "ocr": spelling.generate_ocr_errors,
}
PHRASE_TRANSFORMS = {
    "punctuation": (phrasing.PUNCTUATION_MARK, phrasing.get_punctuation_variants),
    "contraction": (phrasing.CONTRACTION, phrasing.get_contraction_variants),
}
EDIT_KINDS = ("synonym", "glove", *WORD_TRANSFORMS, *PHRASE_TRANSFORMS)
MAX_GLOVE_SEARCHES = 10_000
_GLOVE_BATCH_SIZE = 256


class Edit(NamedTuple):
    """The replacement of `original`, at code points `start` to `end`, by `replacement`."""

    kind: str
    start: int
    end: int
    original: str
    replacement: str

    def apply(self, text: str) -> str:
        """Return `text` with this edit applied."""
        return f"{text[: self.start]}{self.replacement}{text[self.end :]}"

    @classmethod
    def from_texts(cls, text: str, variant: str, kind: str) -> Self:
        """Return the shortest single edit that turns `text` into `variant`."""
        start = Prefix.similarity(text, variant)
        suffix_length = Postfix.similarity(text[start:], variant[start:])
        end = len(text) - suffix_length
        return cls(kind, start, end, text[start:end], variant[start : len(variant) - suffix_length])


class _EditSite(NamedTuple):
    start: int
    end: int
    replacements_by_kind: dict[str, Sequence[str]]


class Perturber:
    """Generates edits of `kinds` that depend only on the constructor's arguments and the text."""

    def __init__(
        self,
        kinds: Iterable[str],
        *,
        max_words: int = 5,
        variants_per_word: int = 3,
        protect: Iterable[str] = (),
        seed: int = 0,
        glove_path: Path | None = None,
        keyboard: str | None = None,
    ) -> None:
        self.kinds = sorted(set(kinds), key=EDIT_KINDS.index)
        self.word_kinds = [kind for kind in self.kinds if kind not in PHRASE_TRANSFORMS]
        self.max_words = max_words
        self.variants_per_word = variants_per_word
        self.protected = ProtectedPhrases(protect)
        self.seed = seed
        self.keyboard = keyboard
        self.glove = glove.load_table(glove_path) if "glove" in self.kinds else None
        self.glove_search_count = 0

    def generate_edits(self, texts: Iterable[str]) -> Iterator[list[Edit]]:
        """Yield the edits of each of `texts`, ordered by offset.

        Raises:
            InvalidRequest: `glove` needs more than `MAX_GLOVE_SEARCHES` neighbor searches.
        """
        texts = iter(texts)
        batch_size = max(1, _GLOVE_BATCH_SIZE * 5 // self.max_words) if self.glove else 1
        while batch := list(islice(texts, batch_size)):
            rngs = [create_rng(self.seed, text) for text in batch]
            sites_by_text = [
                self._sample_word_and_phrase_sites(text, rng)
                for text, rng in zip(batch, rngs, strict=True)
            ]
            if self.glove:
                batch_sites = [site for sites in sites_by_text for site in sites]
                self._resolve_glove_replacements(self.glove, batch_sites)
            for text, rng, sites in zip(batch, rngs, sites_by_text, strict=True):
                yield self._sample_edits(text, sites, rng)

    def _sample_edits(self, text: str, sites: list[_EditSite], rng: random.Random) -> list[Edit]:
        """Return up to `variants_per_word` edits for each kind at each of `sites`."""
        edits = []
        for start, end, replacements_by_kind in sorted(sites, key=lambda site: site.start):
            for kind, replacements in replacements_by_kind.items():
                shuffled = drain_in_random_order([*replacements], rng)
                for replacement in islice(shuffled, self.variants_per_word):
                    edits.append(Edit(kind, start, end, text[start:end], replacement))
        return edits

    def _sample_word_and_phrase_sites(self, text: str, rng: random.Random) -> list[_EditSite]:
        masked_text = self.protected.mask(mask_non_prose(text))
        sites = self._select_word_sites(text, masked_text, rng) if self.word_kinds else []
        for kind, (pattern, transform) in PHRASE_TRANSFORMS.items():
            if kind in self.kinds:
                matches = drain_in_random_order(list(pattern.finditer(masked_text)), rng)
                phrase_sites = (
                    _EditSite(match.start(), match.end(), {kind: replacements})
                    for match in matches
                    if (replacements := transform(match))
                )
                sites += islice(phrase_sites, self.max_words)
        return sites

    def _select_word_sites(
        self, text: str, masked_text: str, rng: random.Random
    ) -> list[_EditSite]:
        """Return up to `max_words` sites.

        Words that every kind can edit come first, so that kinds are compared on the same words.
        """
        complete_sites, partial_spans = [], []
        for start, end in iter_shuffled_word_spans(masked_text, rng):
            replacements_by_kind = {}
            for kind in self.word_kinds:
                if not (replacements := self._get_replacements(kind, text, start, end)):
                    partial_spans.append((start, end))
                    break
                replacements_by_kind[kind] = replacements
            else:
                complete_sites.append(_EditSite(start, end, replacements_by_kind))
                if len(complete_sites) == self.max_words:
                    break
        partial_sites = (
            site
            for span in partial_spans
            if (site := self._build_word_edit_site(text, *span)).replacements_by_kind
        )
        return [*complete_sites, *islice(partial_sites, self.max_words - len(complete_sites))]

    def _build_word_edit_site(self, text: str, start: int, end: int) -> _EditSite:
        replacements_by_kind = {
            kind: replacements
            for kind in self.word_kinds
            if (replacements := self._get_replacements(kind, text, start, end))
        }
        return _EditSite(start, end, replacements_by_kind)

    def _get_replacements(self, kind: str, text: str, start: int, end: int) -> Sequence[str]:
        """Return the replacements of `text[start:end]`; for `glove`, a placeholder."""
        word = text[start:end]
        if kind == "synonym":
            return find_synonyms_in_context(text, start, end)
        if kind == "glove" and self.glove:
            key = word.lower()
            is_eligible = key in self.glove.rows_by_word and key not in load_lexicon().stop_words
            return [word] if is_eligible else []
        return _generate_spelling_variants(kind, word, self.keyboard)

    def _resolve_glove_replacements(self, table: glove.GloveTable, sites: list[_EditSite]) -> None:
        """Replace the `glove` placeholders in `sites` with neighbors, in one batched search."""
        pending = [
            site.replacements_by_kind for site in sites if "glove" in site.replacements_by_kind
        ]
        unsearched_rows = table.get_rows_without_neighbors(
            replacements_by_kind["glove"][0].lower() for replacements_by_kind in pending
        )
        self.glove_search_count += len(unsearched_rows)
        if self.glove_search_count > MAX_GLOVE_SEARCHES:
            raise InvalidRequest(
                "kinds",
                f"'glove' would search for over {MAX_GLOVE_SEARCHES} rare words. Send fewer.",
            )
        table.compute_and_cache_neighbors(unsearched_rows)
        for replacements_by_kind in pending:
            [word] = replacements_by_kind["glove"]
            neighbors = (
                candidate
                for candidate in table.get_neighbors(word.lower())
                if candidate[:1].isalpha()
            )
            replacements_by_kind["glove"] = _filter_new_inoffensive_words(
                word, (spelling.copy_letter_case(word, candidate) for candidate in neighbors)
            )


@lru_cache(maxsize=4096)
def _generate_spelling_variants(kind: str, word: str, keyboard: str | None) -> Sequence[str]:
    return _filter_new_inoffensive_words(
        word,
        spelling.generate_adjacent_key_typos(word, keyboard)
        if kind == "typo"
        else WORD_TRANSFORMS[kind](word),
    )


def _filter_new_inoffensive_words(word: str, replacements: Iterable[str]) -> Sequence[str]:
    """Return the distinct `replacements` that differ from `word` and are not offensive.

    An accidental slur would trigger a content filter.
    """
    offensive = load_lexicon().offensive
    distinct = dict.fromkeys(replacements)
    return [
        candidate
        for candidate in distinct
        if candidate != word and candidate.lower() not in offensive
    ]
