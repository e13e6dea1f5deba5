"""Deterministic hashes, ids and seeds, which are equal on every machine."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from driftgauge.serialization.records import to_json


def compute_hash(*parts: Any) -> str:
    """Return a 16-digit hexadecimal hash of `parts`, which are JSON values or dataclasses."""
    encoded = to_json(parts, orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(encoded, digest_size=8).hexdigest()


def suffix_duplicate_ids(ids: Iterable[str]) -> Iterator[str]:
    """Yield `ids` with a numeric suffix on each duplicate: `x`, `x~2`, `x~3`."""
    counts: Counter[str] = Counter()
    for id in ids:
        counts[id] += 1
        yield id if counts[id] == 1 else f"{id}~{counts[id]}"


def derive_seed(*identity: Any) -> int:
    """Return a 31-bit seed, which every provider accepts, from the hash of `identity`."""
    return int(compute_hash(*identity), 16) % 2**31


def shuffle_with_seed(options: Sequence[str], *identity: Any) -> list[str]:
    """Return `options` in an order that is determined by the hash of `identity`.

    For short lists only: the hash has 64 bits. This is faster than seeding a `random.Random`.
    """
    remaining, entropy, shuffled = [*options], int(compute_hash(*identity), 16), []
    while remaining:
        entropy, index = divmod(entropy, len(remaining))
        shuffled.append(remaining.pop(index))
    return shuffled


def create_rng(*identity: Any) -> random.Random:
    """Return a generator seeded by `identity`, such as the run's seed and an item's id."""
    return random.Random(int(compute_hash(*identity), 16))
