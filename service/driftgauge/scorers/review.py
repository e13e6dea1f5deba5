"""A report's notes about the judge, and its list of cases for human review."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from driftgauge.core.item import Item
from driftgauge.models.session import Session
from driftgauge.serialization.schema import Integer

ReviewCount = Annotated[int, Integer(0, 1_000, "The maximum number of cases to list for review.")]


@dataclass(frozen=True, slots=True)
class ReviewEntry:
    """A case that is listed for human review."""

    id: str
    metric: str
    doubt: float
    why: str


def select_highest_doubt_entries(
    items: Sequence[Item], doubt_descriptions: dict[str, str], max_count: int
) -> list[ReviewEntry]:
    """Return up to `max_count` entries for the items with the highest `doubt`, one per item.

    `doubt_descriptions` maps each judge scorer's name to the explanation of its `doubt`.
    """
    entries = []
    for item in items:
        if candidates := list(_iter_review_entries(item, doubt_descriptions)):
            entries.append(max(candidates, key=lambda entry: (entry.doubt, entry.metric)))
    return heapq.nsmallest(max_count, entries, key=lambda entry: (-entry.doubt, entry.id))


def _iter_review_entries(item: Item, doubt_descriptions: dict[str, str]) -> Iterator[ReviewEntry]:
    for name, evidence in item.evidence.items():
        if name not in doubt_descriptions:
            continue
        if name in item.unscored and "unread_replies" in evidence:
            yield ReviewEntry(item.id, name, 1.0, "The judge's reply could not be read.")
        elif doubt := evidence.get("doubt"):
            explanation = (
                doubt_descriptions[name] if name in item.scores else "The judge found no claim."
            )
            yield ReviewEntry(item.id, name, doubt, explanation)


def build_judge_warning_notes(
    session: Session, judge: str, subject_model: str | None
) -> Iterator[str]:
    """Yield a note if `judge` is also the subject `model`, and one if a judge call failed."""
    catalog = session.catalog
    if subject_model and (
        catalog.get_model(subject_model).identity == catalog.get_model(judge).identity
        or set(session.versions.get(subject_model, ())) & set(session.versions.get(judge, ()))
    ):
        yield (
            f"{subject_model} judged itself, and models favour their own outputs. "
            "Use another judge."
        )
    if failure := session.fatal_errors.get(judge) or session.failures.get(judge):
        yield f"A call to the judge {judge} failed ({failure.reason}): {failure}"
