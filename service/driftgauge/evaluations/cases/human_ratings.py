"""Agreement between the scores of a run and human ratings."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from driftgauge.core.item import Item
from driftgauge.core.score import Estimate, Formula, Interval, Metric
from driftgauge.evaluations.base import Summary
from driftgauge.scorers.classification import ConfusionMatrix
from driftgauge.scorers.review import ReviewEntry
from driftgauge.serialization.records import Extensible
from driftgauge.stats.agreement import RatedCase, estimate_agreement
from driftgauge.stats.estimators.agreement import cluster_items_by_group, get_human_rating
from driftgauge.stats.intervals import build_estimate

AGREEMENT_STATISTICS: dict[Literal["pearson", "spearman", "kappa"], str] = {
    "pearson": "Pearson's correlation",
    "spearman": "Spearman's rank correlation",
    "kappa": "Cohen's kappa",
}


@dataclass(frozen=True)
class CasesSections(Extensible):
    """The sections specific to a `cases` report, for loading a saved one."""

    review: Sequence[ReviewEntry] = ()
    agreement: Mapping[str, Mapping[str, Estimate]] = field(default_factory=dict)  # by metric
    confusion: Mapping[str, ConfusionMatrix] = field(default_factory=dict)  # by scorer


class HumanRatings:
    """The agreement metrics for the cases' `human` ratings.

    A rating that names no metric applies to `judged_metrics`, or to all `metrics` if none is
    judged.
    """

    def __init__(
        self,
        case_ratings: Iterable[object],
        metrics: Collection[str],
        judged_metrics: Collection[str],
    ) -> None:
        ratings = [rating for rating in case_ratings if rating is not None]
        named_metrics = {
            name for rating in ratings if isinstance(rating, Mapping) for name in rating
        }
        has_unnamed_rating = any(not isinstance(rating, Mapping) for rating in ratings)
        default_metrics = (judged_metrics or metrics) if has_unnamed_rating else ()
        rated_metrics = [
            name for name in metrics if name in named_metrics or name in default_metrics
        ]
        self.metrics = {
            f"{name}_{kind}": Metric(
                scale=(-1, 1),
                about=f"How well {name} agrees with people, by {statistic}.",
                formula=Formula(kind=kind, of=name, named_only=name not in default_metrics),
            )
            for name in rated_metrics
            for kind, statistic in AGREEMENT_STATISTICS.items()
        }

    def add_agreement(self, summary: Summary, items: Sequence[Item]) -> None:
        """Add the `agreement` section for `items` to `summary`, with the metrics for a gate."""
        # Without groups, the outputs for one input form a group.
        has_shared_units = len({item.unit for item in items}) < len(items)
        cluster_by_unit = has_shared_units and not any(item.group for item in items)
        unit_by_id = {item.id: item.unit for item in cluster_items_by_group(items)}
        section: dict[str, dict[str, Interval]] = {}
        for name, metric in self.metrics.items():
            formula = metric.formula
            assert formula
            if not (scored_items := [item for item in items if formula.of in item.scores]):
                continue
            if formula.of not in section:
                section[formula.of] = estimate_agreement(
                    [
                        RatedCase(
                            item.scores[formula.of],
                            get_human_rating(item, formula),
                            item.unit if cluster_by_unit else item.group,
                        )
                        for item in scored_items
                    ],
                    [unit_by_id[item.id] for item in scored_items],
                )
            if interval := section[formula.of].get(formula.kind):
                unscored_items = (item for item in items if formula.of in item.unscored)
                unscored_count = sum(
                    get_human_rating(item, formula) is not None for item in unscored_items
                )
                summary.metrics[name] = build_estimate(interval, metric, unscored_count)
        if section:
            summary.sections["agreement"] = section
