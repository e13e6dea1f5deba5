"""The probability that all, or any, of k trials pass (Chen et al. 2021; Yao et al. 2024)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import comb

from driftgauge.core.item import Item
from driftgauge.core.score import Metric
from driftgauge.errors import InvalidRequest


class PassK:
    """Derives pass@k and pass^k from each of `binary_metrics`, for each of `k_values`.

    The trials of a case are the items of one unit. Each trial stores its unit's estimate, weighted
    so that every unit counts once. Intervals, gates and comparisons then treat it like any other
    score. An empty output never passes.
    """

    def __init__(self, k_values: Sequence[int], binary_metrics: Mapping[str, Metric]) -> None:
        if k_values and not binary_metrics:
            raise InvalidRequest("pass_k", "Requires a pass/fail scorer, such as `exact`.")
        self.k_values = sorted(set(k_values))
        self.binary_metrics = binary_metrics if k_values else {}
        self.metrics = {
            f"{source_metric}_pass_{quantifier}_{k}": Metric(
                label=f"pass_{quantifier}",
                about=f"The chance that {quantifier} of {k} trials pass `{source_metric}`.",
            )
            for source_metric in self.binary_metrics
            for k in self.k_values
            for quantifier in ("all", "any")
        }

    @property
    def source_by_metric(self) -> dict[str, str]:
        """The name of the binary metric from which each of `metrics` is derived."""
        return {name: name.rpartition("_pass_")[0] for name in self.metrics}

    def validate_trial_counts(self, items: Sequence[Item]) -> None:
        """Raise `InvalidRequest` if a unit of `items` has fewer trials than the largest k."""
        for source_metric in self.binary_metrics:
            for trials in _group_trials_by_unit(items, source_metric):
                if len(trials) < self.k_values[-1]:
                    raise InvalidRequest(
                        "pass_k",
                        f"Requires {self.k_values[-1]} trials of each case, but '{trials[0].id}' "
                        f"has {len(trials)}. Raise `repeats`, or give the trials of a case the "
                        "same `unit`.",
                    )

    def find_non_binary_metrics(self, items: Sequence[Item]) -> list[str]:
        """Return the `binary_metrics` that have a score other than 0 and 1 in `items`."""
        return [
            name
            for name in self.binary_metrics
            if any(item.scores.get(name, 0) not in (0, 1) for item in items)
        ]

    def derive_scores(self, items: Sequence[Item]) -> None:
        """Set the derived scores of `items`, replacing any previous ones."""
        non_binary_metrics = self.find_non_binary_metrics(items)
        for source_metric, metric in self.binary_metrics.items():
            passing_score = float(metric.better == "higher")
            for trials in _group_trials_by_unit(items, source_metric):
                scored_trials = (item for item in trials if source_metric in item.scores)
                scores = [
                    1 - passing_score if item.has_empty_output else item.scores[source_metric]
                    for item in scored_trials
                ]
                pass_count = scores.count(passing_score)
                for name, rate in self._estimate_pass_rates(source_metric, len(scores), pass_count):
                    value = None if source_metric in non_binary_metrics else rate
                    _assign_unit_score(name, value, trials, source_metric)

    def _estimate_pass_rates(
        self, source_metric: str, trial_count: int, pass_count: int
    ) -> Iterator[tuple[str, float | None]]:
        for k in self.k_values:
            subset_count = comb(trial_count, k)
            yield (
                f"{source_metric}_pass_all_{k}",
                comb(pass_count, k) / subset_count if subset_count else None,
            )
            yield (
                f"{source_metric}_pass_any_{k}",
                1 - comb(trial_count - pass_count, k) / subset_count if subset_count else None,
            )


def _group_trials_by_unit(items: Iterable[Item], source_metric: str) -> Iterable[list[Item]]:
    trials_by_unit = defaultdict(list)
    for item in items:
        if item.has_metric(source_metric):
            trials_by_unit[item.unit].append(item)
    return trials_by_unit.values()


def _assign_unit_score(
    metric_name: str, value: float | None, trials: Sequence[Item], source_metric: str
) -> None:
    """Set the score `name` of all `trials` of one unit to `value`.

    If any trial is unscored, so are all: an estimate from the others could be biased upward.
    """
    unscored_trials = [item for item in trials if source_metric in item.unscored]
    for item in trials:
        item.remove_metric(metric_name)
        if unscored_trials:
            failed_by_subject = any(
                trial.is_subject_failure(source_metric) or trial.has_empty_output
                for trial in trials
            )
            item.unscored[metric_name] = unscored_trials[0].unscored[source_metric]
            item.failed_by[metric_name] = "subject" if failed_by_subject else "instrument"
        elif value is None:
            item.mark_not_applicable(metric_name)
        else:
            item.set_score(metric_name, value, 1 / len(trials))
