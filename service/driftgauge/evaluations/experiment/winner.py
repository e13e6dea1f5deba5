"""The winning candidate's items, which are what a gate and a baseline compare.

The scores that selected the winner overstate it, because the highest of several noisy means is
biased upward. A gate therefore uses the confirmation: a second answer to every case, which the
winner gives after it has been selected.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, fields, replace

from driftgauge.core.item import Item
from driftgauge.core.report import Report
from driftgauge.evaluations.experiment.paired_comparison import get_trial_id

CONFIRMATION = "(confirmation)"  # the `candidate` of the confirmation's items


@dataclass(slots=True, kw_only=True)
class CandidateItem(Item):
    """An item of one candidate. Its id is the candidate, a slash, and its id in `cases`."""

    candidate: str = ""
    case: str = ""
    winner: str = ""  # in the confirmation, the name of the candidate that answers


def is_confirmation_item(item: Item) -> bool:
    """Return whether `item` belongs to the winner's confirmation."""
    return item.get_facet("candidate") == CONFIRMATION


def copy_item_for_confirmation(item: Item) -> Item:
    """Return the confirmation's copy of the unanswered `item`, with containers of its own."""
    values = {field.name: copy(getattr(item, field.name)) for field in fields(item)}
    values |= {"id": f"{CONFIRMATION}/{get_trial_id(item)}", "candidate": CONFIRMATION}
    return CandidateItem(**values)


def get_selection_bias_reason(report: Report) -> str | None:
    """Return why no gate may use `report`, with the remedy, or None if it has a confirmation."""
    if any(item.get_facet("winner") for item in report.items):
        return None
    return (
        "The experiment has only the scores that selected its winner, which overstate it. "
        "Run the experiment with `confirm_winner: true`, and use that report."
    )


def restrict_report_to_winner(report: Report) -> Report:
    """Return `report` with only the winner's items, or unchanged if it has no ranking.

    These are the confirmation's items if there are any. The result is `complete` if early stopping
    skipped none of them.
    """
    winner_items = [*filter(is_confirmation_item, report.items)]
    match report.extra:
        case {"candidates": [_, *_]} if winner_items:
            pass
        case {"best": [winner, *_], "candidates": [_, *_]}:
            winner_items = [item for item in report.items if item.get_facet("candidate") == winner]
        case _:
            return report
    has_all_items = len(winner_items) == _count_planned_items_per_candidate(report)
    status = "complete" if report.status == "stopped_early" and has_all_items else report.status
    return replace(report, items=winner_items, status=status)


def copy_baseline_winner_per_candidate(baseline: Report, items: Sequence[Item]) -> Report:
    """Return `baseline` with its winner's items copied for each candidate in `items`.

    The current winner is thus compared with the baseline's winner. If each candidate were compared
    with its own prior outputs, a poor candidate would pass as soon as the best one regressed.
    """
    winner_report = restrict_report_to_winner(baseline)
    if winner_report is baseline:
        return baseline
    names = dict.fromkeys(item.candidate for item in items if isinstance(item, CandidateItem))
    aligned_items = [
        replace(item, id=f"{name}/{get_trial_id(item)}", candidate=name)
        for name in names
        for item in winner_report.items
        if isinstance(item, CandidateItem)
    ]
    planned_count = _count_planned_items_per_candidate(baseline) * len(names)
    counts = winner_report.counts and replace(winner_report.counts, planned=planned_count)
    return replace(winner_report, items=aligned_items, counts=counts, extra={})


def _count_planned_items_per_candidate(report: Report) -> int:
    """Return the number of items that were planned for each candidate, or for the confirmation."""
    pass_count = len(report.extra["candidates"]) + any(map(is_confirmation_item, report.items))
    return report.counts.planned // pass_count if report.counts else 0
