"""Perturbations of a case's retrieved passages: reordering, and insertion of a distractor."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice

DRAWS_PER_VARIANT = 50  # random draws allowed, since many may be duplicates


def find_answer_bearing_passage(
    contexts: Sequence[str], reference_contexts: Sequence[str], answers: Sequence[str]
) -> str | None:
    """Return the passage of `contexts` that the answer depends on, or None if it is unknown.

    That is the first of `reference_contexts` in `contexts`, or else the only passage that contains
    one of `answers`.
    """
    if retrieved := [passage for passage in reference_contexts if passage in contexts]:
        return retrieved[0]
    with_answer = {passage for passage in contexts if _contains_answer(passage, answers)}
    return with_answer.pop() if len(with_answer) == 1 else None


def sample_passage_orders(
    contexts: Sequence[str], needed_passage: str | None, max_count: int, rng: random.Random
) -> list[list[str]]:
    """Return up to `count` distinct reorderings of `contexts`.

    `needed_passage` is moved to the middle, the end and the start before random orders are used.
    """

    def generate_orders() -> Iterator[tuple[str, ...]]:
        if needed_passage is not None:
            index, size = contexts.index(needed_passage), len(contexts)
            other_passages = [*contexts[:index], *contexts[index + 1 :]]
            for target_index in [
                size // 2,
                size - 1,
                0,
                *rng.sample(range(size), min(size, max_count)),
            ]:
                yield (
                    *other_passages[:target_index],
                    needed_passage,
                    *other_passages[target_index:],
                )
        for _ in range(DRAWS_PER_VARIANT * max_count):
            yield tuple(rng.sample(contexts, len(contexts)))

    return [*map(list, islice(_filter_new_orders(generate_orders(), tuple(contexts)), max_count))]


def sample_contexts_with_distractor(
    contexts: Sequence[str],
    answers: Sequence[str],
    distractor_pool: Sequence[str],
    max_count: int,
    rng: random.Random,
) -> list[list[str]]:
    """Return up to `count` copies of `contexts`, each with one passage inserted at a random index.

    The passages come from `distractor_pool`, and contain none of `answers`.
    """
    sampled = dict.fromkeys(
        rng.choice(distractor_pool)
        for _ in range(DRAWS_PER_VARIANT * max_count if distractor_pool else 0)
    )
    eligible = (
        passage
        for passage in sampled
        if passage not in contexts and not _contains_answer(passage, answers)
    )
    insertions = (
        (passage, rng.randint(0, len(contexts))) for passage in islice(eligible, max_count)
    )
    return [[*contexts[:index], passage, *contexts[index:]] for passage, index in insertions]


def _contains_answer(passage: str, answers: Sequence[str]) -> bool:
    return any(answer and answer.casefold() in passage.casefold() for answer in answers)


def _filter_new_orders(
    orders: Iterator[tuple[str, ...]], original: tuple[str, ...]
) -> Iterator[tuple[str, ...]]:
    seen = {original}
    for order in orders:
        if order not in seen:
            seen.add(order)
            yield order
