"""The check that keeps a gate without rules from passing a run that it could not compare."""

from collections.abc import Iterator

from driftgauge.core.report import GuardVerdict
from driftgauge.gates.guards.context import GuardContext
from driftgauge.gates.guards.metrics import list_interval_metrics
from driftgauge.stats.summary import group_items_by_metric


def check_completeness(context: GuardContext) -> Iterator[GuardVerdict]:
    """Yield an unmeasured finding if there is no rule and too little is comparable.

    A rule makes this check on its own metric. Skipping a guard does not disable it.
    """
    if not context.rules and (cause := next(_iter_incompleteness_causes(context), None)):
        reason = f"The run was not compared well enough with the baseline: {cause}."
        yield GuardVerdict(guard="metric", verdict="inconclusive", reason=reason, measured=False)


def _iter_incompleteness_causes(context: GuardContext) -> Iterator[str]:
    report, match = context.report, context.match.add_missing_trials(context.report.items)
    if report.status == "partial":
        yield "it is partial"
    if len(match.unpaired_items) > len(match.items):
        yield "most of the baseline's items have changed or gone, so save a new baseline"
    items_by_metric = group_items_by_metric(report.items)
    has_comparison = bool(list_interval_metrics(context))
    for name in context.quality_metrics:
        if name in match.scoring.changed and name not in match.comparable_metrics:
            yield f"the scorer or judge of {name} has changed, so save a new baseline"
        items = items_by_metric[name]
        if 2 * (unscored_count := sum(name in item.unscored for item in items)) > len(items):
            yield f"{name} is unscored on {unscored_count:,} of {len(items):,} items"
        if name not in match.comparable_metrics:
            continue
        paired_count = lost_count = unpaired_count = 0
        for item in (item for item in items if item.id not in match.new_or_changed_ids):
            baseline_item = match.items.get(item.id)
            if baseline_item is None or name in baseline_item.unscored:
                unpaired_count += 1
            elif name in baseline_item.scores:
                paired_count += 1
                lost_count += name in item.unscored
        max_unscored = context.policy.max_unscored
        if paired_count and lost_count / paired_count > max_unscored:
            yield (
                f"{name} is unscored on {lost_count:,} of the {paired_count:,} items that the "
                f"baseline scored, and max_unscored allows {max_unscored * 100:g}%"
            )
        if 2 * unpaired_count > len(items):
            yield f"the baseline has no score for {name} on most items, so save a new baseline"
        has_comparison |= paired_count > lost_count
    if not has_comparison:
        yield "no quality metric has scores in both runs"
