"""Pair the trials of a case between two runs that have different `repeats`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from statistics import fmean

from driftgauge.core.item import Item

REPEATS_PART = "repeats"  # the key of `ReportHeader.test` that holds the trial count


def get_case_id(item: Item) -> str:
    """Return the id of the case that `item` belongs to."""
    return item.get_facet("case") or item.id


def get_first_trial_id(item: Item) -> str:
    """Return the id of `item` without the suffix, such as `#2`, of a repeated trial."""
    prefix, separator, _ = item.id.rpartition("#")
    return prefix if separator and prefix.endswith(get_case_id(item)) else item.id


def group_items_by_first_trial_id(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Return the trials of each case, keyed by the id of its first trial."""
    trials_by_id: dict[str, list[Item]] = {}
    for item in items:
        trials_by_id.setdefault(get_first_trial_id(item), []).append(item)
    return trials_by_id


def copy_trials_for_missing_ids(
    prior_items: Mapping[str, Item], items: Sequence[Item]
) -> dict[str, Item]:
    """Return a prior trial of the same case for each of `items` whose id `prior_items` lacks.

    The prior trials of a case are used in rotation. The result is keyed by the ids of `items`.
    """
    prior_trials_by_id = group_items_by_first_trial_id(prior_items.values())
    return {
        item.id: replace(trial, id=item.id, extra=trial.extra | {"case": get_case_id(item)})
        for first_id, trials in group_items_by_first_trial_id(items).items()
        for item, trial in zip(trials, cycle(prior_trials_by_id.get(first_id, ())), strict=False)
        if item.id not in prior_items
    }


def copy_with_case_mean(item: Item, trials: Sequence[Item], metric: str) -> Item:
    """Return `item` with the weighted mean of `metric` over `trials` as its only score.

    `item` is returned unchanged if `metric` does not apply to it, or if no trial has a score.
    """
    scored_trials = [trial for trial in trials if metric in trial.scores]
    weights = [trial.get_weight(metric) for trial in scored_trials]
    if metric in item.not_applicable or not any(weights):
        return item
    mean = fmean([trial.scores[metric] for trial in scored_trials], weights)
    return replace(item, scores={metric: mean}, weights={metric: fmean(weights)}, unscored={})
