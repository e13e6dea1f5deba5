"""Whether an early pass would leave a group unchecked.

These checks only delay a pass, so they cannot raise the rate of false passes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from driftgauge.core.item import Item
from driftgauge.gates.gate import Gate
from driftgauge.stats.estimators import create_estimator

# A stratified order reaches every group of this size within about a fifth of the units.
MIN_REQUIRED_GROUP_UNITS = 5
SUSPECT_REGRESSION_SHARE = 0.5  # of the metric's scale


def has_unchecked_group(
    gate: Gate, measured_items: Sequence[Item], planned_items: Sequence[Item]
) -> bool:
    """Return whether a group needs more of its `planned_items` before `gate` may pass early.

    A group of at least `MIN_REQUIRED_GROUP_UNITS` units does if none is in `measured_items`, or if
    only some are and they show a large regression.
    """
    measured_counts = _count_units_by_group(measured_items)
    suspect_groups = {*_find_suspect_groups(gate, measured_items)}
    return any(
        not measured_counts[group] or (group in suspect_groups and measured_counts[group] < count)
        for group, count in _count_units_by_group(planned_items).items()
        if count >= MIN_REQUIRED_GROUP_UNITS
    )


def _count_units_by_group(items: Sequence[Item]) -> Counter[str | None]:
    return Counter(group for group, _ in {(item.group, item.unit) for item in items})


def _find_suspect_groups(gate: Gate, items: Sequence[Item]) -> Iterator[str | None]:
    """Yield the groups in which a gated score regressed by `SUSPECT_REGRESSION_SHARE` or more."""
    baseline_items = gate.baseline.items if gate.baseline else {}
    for name in {create_estimator(rule.metric_name, gate.metrics).source for rule in gate.rules}:
        if not ((metric := gate.metrics.get(name)) and metric.scale):
            continue
        regressions_by_group = defaultdict(list)
        for item in items:
            baseline_item = baseline_items.get(item.id)
            if baseline_item and name in baseline_item.scores and name in item.scores:
                change = item.scores[name] - baseline_item.scores[name]
                regressions_by_group[item.group].append(metric.worse_direction * change)
        threshold = SUSPECT_REGRESSION_SHARE * (metric.scale[1] - metric.scale[0])
        for group, regressions in regressions_by_group.items():
            if fmean(regressions) >= threshold:
                yield group
