"""The seeded sample of units that a run with `limit` measures."""

from collections.abc import Sequence

from driftgauge.core.item import Item
from driftgauge.core.report import SampleInfo
from driftgauge.evaluations.base import Task, group_tasks_by_shuffled_unit
from driftgauge.gates.trials import get_case_id
from driftgauge.hashing import derive_seed


def select_sample_tasks(
    tasks: Sequence[Task[Item]], unit_limit: int, seed: int
) -> list[Task[Item]]:
    """Return the `tasks` of `unit_limit` units, stratified by group, in their planned order.

    For one `seed`, a larger sample contains every smaller one.
    """
    sampled_units = group_tasks_by_shuffled_unit(tasks, derive_seed(seed, "sample"))[:unit_limit]
    unit_ids = {unit_tasks[0].items[0].unit for unit_tasks in sampled_units}
    return [task for task in tasks if task.items[0].unit in unit_ids]


def build_sample_info(
    sampled_items: Sequence[Item], all_items: Sequence[Item]
) -> SampleInfo | None:
    """Return a report's `sample` section, or None if `sampled_items` are all of `all_items`."""
    if len(sampled_items) == len(all_items):
        return None
    sampled_case_ids = {*map(get_case_id, sampled_items)}
    all_case_ids = dict.fromkeys(map(get_case_id, all_items))
    return SampleInfo(
        units=len({item.unit for item in sampled_items}),
        total_units=len({item.unit for item in all_items}),
        omitted_items=len(all_items) - len(sampled_items),
        case_indexes=[index for index, id in enumerate(all_case_ids) if id in sampled_case_ids],
    )


def describe_sample(sample: SampleInfo) -> str:
    """Return the size of `sample` as a noun phrase, for a report's notes."""
    return f"a sample of {sample.units:,} of {sample.total_units:,} units"
