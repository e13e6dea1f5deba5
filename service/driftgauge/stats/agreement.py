"""Agreement between a judge and human ratings: correlations, kappa and a bias-corrected mean."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import hypot, sqrt

import numpy as np

from driftgauge.core.score import Estimate, Interval, Metric, Scale
from driftgauge.stats.agreement_statistics import (
    RatedScore,
    build_kappa_statistic,
    build_pearson_statistic,
    compute_kappa,
    rank_rows,
    relabel_units_by_content,
)
from driftgauge.stats.bootstrap import Bootstrap, Statistic
from driftgauge.stats.intervals import (
    TAIL_ALPHA,
    Sample,
    build_estimate,
    build_mean_interval,
    compute_t_critical_value,
    estimate_mean,
)

JACKKNIFE_BLOCKS = 30
KENDALL_FISHER_VARIANCE = 0.437  # n times the variance of its Fisher transform on normal data
MIN_CLUSTER_COUNT = 10  # fewer groups are treated as fixed categories, not as clusters
MIN_CORRECTION_UNITS = 3


@dataclass(frozen=True, slots=True)
class Correlation:
    """A correlation coefficient."""

    name: str
    # Takes two matrices, and correlates each row of one with the same row of the other.
    correlate_rows: Callable[[np.ndarray, np.ndarray], np.ndarray]


def _compute_pearson(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from scipy.stats import pearsonr

    return np.asarray(pearsonr(x, y, axis=1).statistic)


def _compute_spearman(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from scipy.stats import spearmanrho

    return np.asarray(spearmanrho(x, y, axis=1).statistic)


def _compute_kendall(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return tau-b. scipy loops over the rows, so rows with equal ranks are computed once."""
    from scipy.stats import kendalltau, rankdata

    ranks = np.hstack([rankdata(x, axis=1), rankdata(y, axis=1)])
    patterns = [row.tobytes() for row in ranks]
    index_by_pattern = {pattern: index for index, pattern in enumerate(patterns)}
    indexes = [*index_by_pattern.values()]
    taus = np.atleast_1d(kendalltau(x[indexes], y[indexes], axis=1).statistic)
    tau_by_pattern = dict(zip(index_by_pattern, taus, strict=True))
    return np.array([tau_by_pattern[pattern] for pattern in patterns])


PEARSON = Correlation("pearson", _compute_pearson)
SPEARMAN = Correlation("spearman", _compute_spearman)
KENDALL = Correlation("kendall", _compute_kendall)
CORRELATIONS = (PEARSON, SPEARMAN, KENDALL)


def _correlate_nonconstant_rows(
    correlation: Correlation, x: np.ndarray, y: np.ndarray
) -> list[float]:
    """Return the correlation of each row in which neither `x` nor `y` is constant."""
    is_varying = (x != x[:, :1]).any(1) & (y != y[:, :1]).any(1)
    if not is_varying.any():
        return []
    values: list[float] = correlation.correlate_rows(x[is_varying], y[is_varying]).tolist()
    return values


def estimate_pooled_correlation(
    correlation: Correlation, x: np.ndarray, y: np.ndarray, units: Sequence[Hashable]
) -> Interval:
    """Return the correlation of all pairs of `x` and `y`, with its interval over `units`.

    The intervals of Pearson's and Spearman's correlation are the bootstrap that gates use.
    """
    if correlation is KENDALL:
        return _estimate_pooled_kendall(x, y, units)
    rows = [*zip(x.tolist(), y.tolist(), strict=True)]
    if correlation is SPEARMAN:
        rows = rank_rows(rows)
    return _estimate_by_bootstrap(build_pearson_statistic(rows), rows, units)


def _estimate_by_bootstrap(
    statistic: Statistic[RatedScore] | None, rows: Sequence[RatedScore], units: Sequence[Hashable]
) -> Interval:
    """Return `statistic`, which lies between -1 and 1, with its interval over `units`."""
    interval = Interval(value=None, n=len(rows), units=len({*units}), approximate=True)
    if not statistic:
        return interval
    estimate = Bootstrap(statistic, relabel_units_by_content(units, rows), rows)
    if not np.isfinite(estimate.value):
        return interval
    low, high = (estimate.compute_bound(side, TAIL_ALPHA) for side in (-1, 1))
    return replace(
        interval,
        value=estimate.value,
        low=-1.0 if low is None else low,
        high=1.0 if high is None else high,
    )


def _estimate_pooled_kendall(x: np.ndarray, y: np.ndarray, units: Sequence[Hashable]) -> Interval:
    """Return tau-b with a Fisher-z jackknife interval, since it is no function of sums."""
    n = len(x)
    index_by_unit = {unit: index for index, unit in enumerate(dict.fromkeys(units))}
    base_interval = Interval(value=None, n=n, units=len(index_by_unit), approximate=True)
    if not (overall := _correlate_nonconstant_rows(KENDALL, x[None], y[None])):
        return base_interval

    block_count = min(len(index_by_unit), JACKKNIFE_BLOCKS)
    blocks = np.array([index_by_unit[unit] % block_count for unit in units])
    leave_one_out = []
    for block in range(block_count):
        mask = blocks != block
        leave_one_out += _correlate_nonconstant_rows(KENDALL, x[None, mask], y[None, mask])
    low, high = -1.0, 1.0
    if n > 4 and len(leave_one_out) == block_count:
        shrink = n / (n + 1)  # keeps a perfect correlation finite
        jackknife_variance = (block_count - 1) * np.arctanh(shrink * np.array(leave_one_out)).var()
        standard_error = np.sqrt(max(jackknife_variance, KENDALL_FISHER_VARIANCE / (n - 3)))
        margin = standard_error * compute_t_critical_value(block_count - 1)
        z_limits = np.arctanh(shrink * overall[0]) + np.array([-margin, margin])
        low, high = (np.tanh(z_limits) / shrink).clip(-1, 1).tolist()
    return replace(base_interval, value=overall[0], low=low, high=high)


def estimate_mean_group_correlation(
    correlation: Correlation, x: np.ndarray, y: np.ndarray, groups: Sequence[Hashable]
) -> Interval:
    """Return the mean of the per-group correlations. `n` counts the groups that have one."""
    rows_by_group = defaultdict(list)
    for row, group in enumerate(groups):
        if group is not None:
            rows_by_group[group].append(row)
    groups_by_size = defaultdict(list)
    for rows in rows_by_group.values():
        groups_by_size[len(rows)].append(rows)
    values = []
    for index_matrix in groups_by_size.values():  # groups of one size are correlated in one call
        values += _correlate_nonconstant_rows(correlation, x[index_matrix], y[index_matrix])
    return build_mean_interval(Sample.from_values(values), (-1, 1))


@dataclass(frozen=True, slots=True)
class RatedCase:
    """A judge's score for one case, with its human rating and its group if it has them."""

    judge: float | str
    human: float | str | None = None
    group: Hashable = None


def estimate_agreement(
    ratings: Sequence[RatedCase], units: Sequence[Hashable] | None = None
) -> dict[str, Interval]:
    """Return agreement statistics with 95% intervals, by name.

    Args:
        ratings: Values are either all numbers (booleans count as 0 and 1) or all labels.
        units: The cluster of each rating. By default it is its group, if there are enough groups.
    Returns:
        For numbers: `pearson`, `spearman` and `kendall`, each also with the suffix
        `_within_groups` if there are groups, and `judge_mean`, `human_mean` and `corrected_mean`.
        For labels and integers: `kappa` and `exact_agreement`.
    """
    units = _get_rating_clusters(ratings) if units is None else units
    rated_indexes = [index for index, rating in enumerate(ratings) if rating.human is not None]
    judge = [ratings[index].judge for index in rated_indexes]
    human = [ratings[index].human for index in rated_indexes]
    rated_units = [units[index] for index in rated_indexes]
    if any(isinstance(rating.judge, str) for rating in ratings):
        return _estimate_kappa_and_exact_agreement(judge, human, rated_units)

    x, y = np.array(judge, float), np.array(human, float)
    groups = [ratings[index].group for index in rated_indexes]
    estimates: dict[str, Interval] = {
        correlation.name: _build_agreement_estimate(
            estimate_pooled_correlation(correlation, x, y, rated_units)
        )
        for correlation in CORRELATIONS
    }
    if any(group is not None for group in groups):
        for correlation in CORRELATIONS:
            estimates[f"{correlation.name}_within_groups"] = _build_agreement_estimate(
                estimate_mean_group_correlation(correlation, x, y, groups)
            )
    if rated_indexes and not (x % 1).any() and not (y % 1).any():
        estimates |= _estimate_kappa_and_exact_agreement(judge, human, rated_units)

    judge_scores, human_scores = [float(rating.judge) for rating in ratings], y.tolist()
    return {
        **estimates,
        "judge_mean": estimate_mean(judge_scores, units, scale=_infer_binary_scale(judge_scores)),
        "human_mean": estimate_mean(
            human_scores, rated_units, scale=_infer_binary_scale(human_scores)
        ),
        "corrected_mean": estimate_prediction_powered_mean(
            judge_scores, units, rated_indexes, human_scores
        ),
    }


def should_cluster_by_group(groups: Iterable[Hashable]) -> bool:
    """Return whether there are enough distinct `groups` to serve as the independent units."""
    return len({*groups} - {None}) >= MIN_CLUSTER_COUNT


def _get_rating_clusters(ratings: Sequence[RatedCase]) -> Sequence[Hashable]:
    """Return each rating's cluster. Ratings in one group are not independent."""
    groups = [rating.group for rating in ratings]
    if not should_cluster_by_group(groups):
        return range(len(ratings))
    return [(index,) if group is None else group for index, group in enumerate(groups)]


def _infer_binary_scale(values: Sequence[float]) -> Scale | None:
    return (0, 1) if {*values} <= {0, 1} else None


def _build_agreement_estimate(interval: Interval, scale: Scale = (-1, 1)) -> Estimate:
    return build_estimate(interval, Metric(scale=scale))


def _estimate_kappa_and_exact_agreement(
    judge: Sequence[float | str | None],
    human: Sequence[float | str | None],
    units: Sequence[Hashable],
) -> dict[str, Interval]:
    """Return exact agreement, and Cohen's kappa with the bootstrap interval that gates use."""
    exact = estimate_mean([a == b for a, b in zip(judge, human, strict=True)], units)
    categories = sorted({rating for rating in (*judge, *human) if rating is not None})
    indexes: dict[object, int] = {rating: index for index, rating in enumerate(categories)}
    rows = [(indexes[a], indexes[b]) for a, b in zip(judge, human, strict=True)]
    if statistic := build_kappa_statistic(rows):
        kappa = _estimate_by_bootstrap(statistic, rows, units)
    else:
        kappa = _derive_kappa_from_exact_agreement(exact, rows)
    return {
        "kappa": _build_agreement_estimate(kappa),
        "exact_agreement": _build_agreement_estimate(exact, (0, 1)),
    }


def _derive_kappa_from_exact_agreement(exact: Interval, rows: Sequence[RatedScore]) -> Interval:
    """Return kappa for too many categories to bootstrap, treating chance agreement as known."""
    human_counts = Counter(human for _, human in rows)
    chance = sum(human_counts[judge] for judge, _ in rows) / len(rows) ** 2 if rows else 1
    value, low, high = (
        None if share is None or chance == 1 else max(-1.0, compute_kappa(share, chance))
        for share in (exact.value, exact.low, exact.high)
    )
    return replace(exact, value=value, low=low, high=high, approximate=True)


def estimate_prediction_powered_mean(
    judge_scores: Sequence[float],
    units: Sequence[Hashable],
    rated_indexes: Sequence[int],
    human_ratings: Sequence[float],
) -> Interval:
    """Estimate the mean human rating of all rows from the ratings of a random subset.

    This is prediction-powered inference. The judge's weight is fitted by least squares, so a weak
    judge, or one on another scale, does not bias the estimate.

    Args:
        judge: The judge's score for every row.
        units: The cluster of every row.
        rated_indexes: The indexes of the rows that have a human rating.
        human: The human rating for each of `rated_indexes`.
    """
    rated_units = [units[index] for index in rated_indexes]
    unit_count, binary_scale = len({*rated_units}), _infer_binary_scale(human_ratings)
    base_interval = Interval(
        value=None,
        n=len(judge_scores),
        units=len({*units}),
        approximate=True,
        extra={"rated": len(rated_indexes)},
    )
    if len(rated_indexes) == len(judge_scores):
        return replace(
            estimate_mean(human_ratings, rated_units, scale=binary_scale), extra=base_interval.extra
        )
    if unit_count < MIN_CORRECTION_UNITS:
        return base_interval

    predictors, y = np.array(judge_scores), np.array(human_ratings, float)
    predictors = (predictors - predictors.mean()) / (np.ptp(predictors) or 1)
    x = predictors[rated_indexes]
    # An infinite variance gives a constant judge a slope of zero.
    predictor_variance = x.var() if np.ptp(x) > 1e-9 else np.inf
    slope = ((x - x.mean()) * y).mean() / predictor_variance
    residuals = Sample.from_values((y - slope * x).tolist(), rated_units)
    predicted = Sample.from_values((slope * predictors).tolist(), units)
    assert residuals and predicted

    # Fitting the slope uses a degree of freedom, and adds variance if rated rows are atypical.
    inflation = sqrt((unit_count - 1) / (unit_count - 2) * (1 + x.mean() ** 2 / predictor_variance))
    regression_margin = (
        compute_t_critical_value(unit_count - 2) * residuals.standard_error * inflation
    )
    # With binary ratings, disagreements may be too rare to occur in the sample.
    residual_range = (
        (residuals.mean - 1, residuals.mean + 1)
        if binary_scale
        else (min(residuals.unit_means), max(residuals.unit_means))
    )
    prediction_margin = (
        compute_t_critical_value(len(predicted.unit_means) - 1) * predicted.standard_error
    )

    def compute_bound(side: int) -> float:
        skewed_bound = residuals.compute_confidence_bound(side, residual_range)
        assert skewed_bound is not None
        residual_margin = max(regression_margin, abs(skewed_bound - residuals.mean))
        return residuals.mean + side * hypot(residual_margin, prediction_margin)

    value, low, high = residuals.mean, compute_bound(-1), compute_bound(+1)
    if binary_scale:
        value, low, high = (min(max(estimate, 0.0), 1.0) for estimate in (value, low, high))
    return replace(base_interval, value=value, low=low, high=high)
