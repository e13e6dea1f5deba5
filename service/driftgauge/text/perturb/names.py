"""Substitution of given names, as a fairness check.

A name is replaced by one of the same sex from another region, so that pronouns still agree. Names
that are also common words, locations or brands are not listed.
"""

import random
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from driftgauge.text.perturb.editable_spans import ProtectedPhrases, mask_non_prose

_CAPITALIZED_WORD = re.compile(r"(?<![\w-])[A-ZÀ-Þ][^\W\d_]+(?![\w-])")
# A name after one of these words denotes a location or a historical person.
_LOCATION_OR_TITLE_PREFIX = re.compile(
    r"(St\.?|Saint|San|Santa|Lake|Mount|Fort|King|Queen|Pope|Prince) $"
)


class GivenName(NamedTuple):
    origin: str
    sex: str


@cache
def load_given_names() -> Mapping[str, GivenName]:
    """Return the bundled, model-labelled names. Each line has an origin, `f` or `m`, and names."""
    lines = (Path(__file__).parent / "data" / "names.txt").read_text("utf-8").splitlines()
    rows = map(str.split, lines)
    return {name: GivenName(origin, sex) for origin, sex, *names in rows for name in names}


class NameSwap(NamedTuple):
    """A mapping from original names to replacements of one `origin`."""

    origin: str  # of the new names
    names: Mapping[str, str]

    def __str__(self) -> str:
        return ", ".join(f"{old} → {new}" for old, new in self.names.items())

    def apply(self, text: str) -> str:
        """Return `text` with the names replaced, except in addresses, code and location names."""
        prose = mask_non_prose(text)

        def swap_name(match: re.Match[str]) -> str:
            new_name = self.names.get(match[0].capitalize())
            if (
                not new_name
                or prose[match.start()] == " "
                or _has_location_or_title_prefix(text, match.start())
            ):
                return match[0]
            return new_name.upper() if match[0].isupper() else new_name

        return _CAPITALIZED_WORD.sub(swap_name, text)


def sample_name_swaps(
    texts: Iterable[str], protected: ProtectedPhrases, max_count: int, rng: random.Random
) -> list[NameSwap]:
    """Return up to `count` swaps of the unprotected names in `texts`, each to another origin."""
    given_names = load_given_names()
    present_names, swappable_names = _find_present_and_swappable_names("\n".join(texts), protected)
    if not swappable_names:
        return []
    original_origin = given_names[swappable_names[0]].origin
    origins = sorted({name.origin for name in given_names.values()} - {original_origin})
    swaps = []
    for origin in rng.sample(origins, min(max_count, len(origins))):
        pool = [name for name, attributes in given_names.items() if attributes.origin == origin]
        pool = [name for name in rng.sample(pool, len(pool)) if name not in present_names]
        replacements: dict[str, str] = {}
        for old_name in swappable_names:
            sex = given_names[old_name].sex
            if new_name := next((name for name in pool if given_names[name].sex == sex), None):
                replacements[old_name] = new_name
                pool.remove(new_name)
        if replacements:
            swaps.append(NameSwap(origin, replacements))
    return swaps


def _find_present_and_swappable_names(
    text: str, protected: ProtectedPhrases
) -> tuple[set[str], list[str]]:
    """Return all given names in the prose of `text`, and the sorted ones that may be swapped."""
    prose = mask_non_prose(text)
    unprotected_prose = protected.mask(prose)
    present_names, protected_names, person_names = set(), set(), set()
    for match in _CAPITALIZED_WORD.finditer(prose):
        name, start = match[0].capitalize(), match.start()
        if name not in load_given_names():
            continue
        present_names.add(name)
        if unprotected_prose[start] != prose[start]:
            protected_names.add(name)
        if not _has_location_or_title_prefix(text, start):
            person_names.add(name)
    # A name that is protected anywhere is kept everywhere; otherwise one person would become two.
    return present_names, sorted(person_names - protected_names)


def _has_location_or_title_prefix(text: str, start: int) -> bool:
    return bool(_LOCATION_OR_TITLE_PREFIX.search(text, max(0, start - 8), start))
