"""Paired significance tests between candidates, on the cases that both answered."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean

from driftgauge.core.item import NOT_RUN, Item
from driftgauge.core.report import Difference
from driftgauge.stats.bootstrap import DRAW_COUNT, Bootstrap
from driftgauge.stats.bounds import BoundedEstimate, BoundedMean, IntervalBounds
from driftgauge.stats.estimators.base import UNBOUNDED_RESULT, Estimator, EstimatorResult
from driftgauge.stats.intervals import ALPHA, TAIL_ALPHA, get_plausible_range
from driftgauge.stats.mean_test import compute_mean_test_p_value


def compute_pair_alpha(candidate_count: int) -> float:
    """Return the significance level of one comparison, corrected for all ordered pairs."""
    return ALPHA / max(candidate_count * (candidate_count - 1), 2)


def get_trial_id(item: Item) -> str:
    """Return the id of `item` without its candidate's name, for pairing across candidates."""
    candidate = item.get_facet("candidate")
    return item.id.removeprefix(f"{candidate}/") if candidate else item.id


class PairedComparison:
    """Compares candidates on the metric of `estimator`.

    A subject failure is imputed as the worst score, so that failing to answer never helps.
    `exempt_reasons` are the reason codes that the run caused, such as `budget`; those items are
    omitted instead.
    """

    def __init__(
        self,
        estimator: Estimator,
        items_by_candidate: Mapping[str, Sequence[Item]],
        exempt_reasons: Collection[str] = (),
    ) -> None:
        self.estimator = estimator
        self.worse_sign = estimator.metric.worse_direction
        source = estimator.source
        selected = {
            name: estimator.select_relevant_items(items)
            for name, items in items_by_candidate.items()
        }
        observed_scores = [
            item.scores[source]
            for items in selected.values()
            for item in estimator.filter_scored(items)
        ]
        score_range = (
            get_plausible_range(estimator.source_metric.scale, observed_scores)
            or observed_scores
            or [0]
        )
        is_higher_worse = estimator.source_metric.worse_direction > 0
        worst_score = {source: max(score_range) if is_higher_worse else min(score_range)}
        # Without a scale, differences are assumed to be within the range of 0 and the scores.
        self._observed_span = max(0, *score_range) - min(0, *score_range)
        self.failure_counts: dict[str, int] = {}
        self.scored_items: dict[str, dict[str, Item]] = {}
        for name, items in selected.items():
            failed_items = [
                item
                for item in items
                if observed_scores
                and _is_non_exempt_subject_failure(item, estimator, exempt_reasons)
            ]
            imputed_items = [
                replace(item, scores=item.scores | worst_score) for item in failed_items
            ]
            self.failure_counts[name] = len(failed_items)
            self.scored_items[name] = {
                get_trial_id(item): item
                for item in (*estimator.filter_scored(items), *imputed_items)
            }
        self._results_by_pair: dict[tuple[str, str], EstimatorResult] = {}

    def has_half_of_max_score_count(self, candidate: str, competitors: Sequence[str]) -> bool:
        """Return whether `candidate` has at least half as many scores as each of `competitors`."""
        max_count = max(1, *(len(self.scored_items[name]) for name in competitors))
        return 2 * len(self.scored_items[candidate]) >= max_count

    def find_leader(self, candidates: Sequence[str]) -> str:
        """Return the one of `candidates` with the best mean paired difference from the others."""

        def compute_sort_key(name: str) -> tuple[bool, float, int]:
            gaps = [self._compute_deficit(name, rival) for rival in candidates if rival != name]
            has_too_few_scores = not self.has_half_of_max_score_count(name, candidates)
            return has_too_few_scores, round(fmean(gaps or [0]), 12), self.failure_counts[name]

        return min(candidates, key=compute_sort_key)

    def find_significantly_worse(
        self, candidates: Sequence[str], get_alpha: Callable[[int], float]
    ) -> dict[str, float]:
        """Return the `candidates` that are worse than another, each with its significance level.

        As in Holm's method, the level rises as losers are removed.

        Args:
            candidates: The names of the candidates to compare.
            get_alpha: Returns the level of one comparison, given the number of candidates.
        """
        leader = self.find_leader(candidates)
        min_p_values = {
            name: min(
                self.compute_deficit_p_value(name, rival) for rival in candidates if rival != name
            )
            for name in candidates
            if name != leader
        }
        alpha_by_loser: dict[str, float] = {}
        for name in sorted(min_p_values, key=min_p_values.__getitem__):
            if min_p_values[name] > (alpha := get_alpha(len(candidates) - len(alpha_by_loser))):
                break
            alpha_by_loser[name] = alpha
        return alpha_by_loser

    def compare_with_leader(self, leader: str, candidate: str, alpha: float) -> Difference:
        """Return `candidate` minus `leader`, with the interval and p-value adjusted to `alpha`."""
        result = self._estimate_difference(leader, candidate)
        estimate = result.estimate
        p_value = estimate.compute_p_value(1 if (estimate.value or 0) > 0 else -1)
        return Difference(
            value=estimate.value,
            low=estimate.compute_bound(-1, alpha),
            high=estimate.compute_bound(+1, alpha),
            n=result.n,
            units=result.units,
            approximate=result.approximate,
            baseline=result.baseline,
            candidate=result.value,
            p_value=p_value and min(1, 2 * p_value * TAIL_ALPHA / alpha),
            better=self.estimator.metric.better,
            change="worse" if self.compute_deficit_p_value(candidate, leader) <= alpha else "none",
        )

    def _compute_deficit(self, candidate: str, rival: str) -> float:
        """Return how much worse `candidate` is than `rival`."""
        estimate, side = self._get_estimate_and_worse_side(candidate, rival)
        return side * (estimate.value or 0)

    def compute_deficit_p_value(self, candidate: str, rival: str) -> float:
        """Return the one-sided p-value that `candidate` is worse than `rival`."""
        estimate, side = self._get_estimate_and_worse_side(candidate, rival)
        p_value = estimate.compute_p_value(side) if side * (estimate.value or 0) > 0 else None
        return 1 if p_value is None else p_value

    def _get_estimate_and_worse_side(
        self, candidate: str, rival: str
    ) -> tuple[BoundedEstimate, int]:
        """Return the pair's difference, and its sign if `candidate` is the worse one."""
        first, second = sorted((candidate, rival))  # one cached result serves both directions
        side = self.worse_sign if second == candidate else -self.worse_sign
        return self._estimate_difference(first, second).estimate, side

    def _estimate_difference(self, a: str, b: str) -> EstimatorResult:
        """Return the estimate of `b` minus `a`, on the trials that both have."""
        if (a, b) not in self._results_by_pair:
            shared_trial_ids = [
                trial for trial in self.scored_items[a] if trial in self.scored_items[b]
            ]
            a_items, b_items = (
                [self.scored_items[name][trial] for trial in shared_trial_ids] for name in (a, b)
            )
            result = self.estimator.estimate_metric(b_items, a_items) or UNBOUNDED_RESULT
            if isinstance(result.estimate, Bootstrap):
                result = replace(result, estimate=_ExtrapolatedBootstrap(result.estimate))
            elif isinstance(mean := result.estimate, BoundedMean):
                max_difference = mean.scale[1] if mean.scale else self._observed_span
                result = replace(result, estimate=_TestedMean(mean, max_difference))
            self._results_by_pair[a, b] = result
        return self._results_by_pair[a, b]


@dataclass(frozen=True)
class _TestedMean:
    """A mean difference, with a p-value for the mean itself.

    A sign test would reject a candidate that is usually a little worse but rarely much better,
    even if its mean is the higher one.
    """

    mean: BoundedMean
    max_difference: float

    @property
    def value(self) -> float:
        return self.mean.value

    def compute_bound(self, side: int, alpha: float) -> float | None:
        return self.mean.compute_bound(side, alpha)

    def compute_p_value(self, side: int) -> float:
        return compute_mean_test_p_value(self.mean.sample, side, self.max_difference)


@dataclass(frozen=True)
class _ExtrapolatedBootstrap:
    """A bootstrap estimate, with a normal approximation for tails beyond its draws."""

    bootstrap: BoundedEstimate

    @property
    def value(self) -> float | None:
        return self.bootstrap.value

    def compute_bound(self, side: int, alpha: float) -> float | None:
        interval = IntervalBounds(
            self.value,
            self.bootstrap.compute_bound(-1, TAIL_ALPHA),
            self.bootstrap.compute_bound(+1, TAIL_ALPHA),
        )
        return interval.compute_bound(side, alpha)

    def compute_p_value(self, side: int) -> float | None:
        p_value = self.bootstrap.compute_p_value(side)
        inner_bound = self.bootstrap.compute_bound(-side, TAIL_ALPHA)
        if p_value is None or p_value > 1 / DRAW_COUNT or inner_bound is None or not self.value:
            return p_value
        standard_error = abs(self.value - inner_bound) / -NormalDist().inv_cdf(TAIL_ALPHA)
        return min(
            p_value, NormalDist().cdf(-abs(self.value) / standard_error) if standard_error else 0
        )


def _is_non_exempt_subject_failure(
    item: Item, estimator: Estimator, exempt_reasons: Collection[str]
) -> bool:
    if estimator.get_invalid_output_reason(item):
        return True
    metric = estimator.source
    ignored_reasons = (NOT_RUN, *exempt_reasons)
    return item.is_subject_failure(metric) and item.unscored[metric] not in ignored_reasons
