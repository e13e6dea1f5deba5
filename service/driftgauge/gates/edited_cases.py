"""Find the cases whose expected results were edited, but whose input is unchanged."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from driftgauge.core.item import Item
from driftgauge.gates.trials import get_case_id, get_first_trial_id
from driftgauge.hashing import compute_hash


def pair_items_by_input(prior_items: Sequence[Item], items: Sequence[Item]) -> dict[str, Item]:
    """Return the prior items whose outputs can be scored against an edited case of `items`.

    Args:
        prior_items: The baseline's items whose cases were changed or removed.
        items: The run's items whose cases are new or changed.

    Returns:
        Each such item by its id in the baseline, with its id and its case id as they are in the
        run. These differ if the case has no `id`, because a generated id depends on the reference.
    """
    items_by_input: defaultdict[str, deque[Item]] = defaultdict(deque)
    for item in _select_first_item_of_each_case(items):
        items_by_input[_hash_input_and_id(item)].append(item)
    new_case_ids = {}
    for prior_item in _select_first_item_of_each_case(prior_items):
        matches = items_by_input.get(_hash_input_and_id(prior_item))
        if matches and prior_item.input and matches[0].fingerprint != prior_item.fingerprint:
            new_case_ids[get_case_id(prior_item)] = get_case_id(matches.popleft())

    renamed_items = {
        item.id: _copy_with_case_id(item, new_case_ids[get_case_id(item)])
        for item in prior_items
        if get_case_id(item) in new_case_ids and item.reusable_response
    }
    planned_ids = {*map(get_first_trial_id, items)}
    return {
        id: item for id, item in renamed_items.items() if get_first_trial_id(item) in planned_ids
    }


def _select_first_item_of_each_case(items: Iterable[Item]) -> Iterable[Item]:
    first_items: dict[str, Item] = {}
    for item in items:
        first_items.setdefault(get_case_id(item), item)
    return first_items.values()


def _hash_input_and_id(item: Item) -> str:
    """Return a hash of the input of `item`, and of its case id unless that is generated."""
    case_id = get_case_id(item)
    is_generated = item.fingerprint and case_id.startswith(item.fingerprint)
    return compute_hash(None if is_generated else case_id, item.unit, item.input, item.messages)


def _copy_with_case_id(item: Item, case_id: str) -> Item:
    """Return a copy of `item` with `case_id` in its `id` and its `case` facet."""
    renamed = replace(item, id=item.id.replace(get_case_id(item), case_id, 1))
    if "case" in item.extra:
        renamed.extra = {**item.extra, "case": case_id}
    elif hasattr(renamed, "case"):
        renamed.case = case_id
    return renamed
