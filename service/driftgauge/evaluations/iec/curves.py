"""Curves of each IEC metric against each load: log2 bins and a logistic fit."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import lgamma, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftgauge.evaluations.iec.sections import Bin, Curve, FittedLaw
from driftgauge.serialization.records import get_non_default_fields
from driftgauge.stats.intervals import estimate_mean
from driftgauge.stats.logistic import Array, LogisticFit
from driftgauge.text.iec.exercise import Point
from driftgauge.text.iec.scoring import RATIO_METRICS, OutcomeCounts, Tally


class AnswerResult(NamedTuple):
    point: Point
    tally: Tally


class LookupResult(NamedTuple):
    rules: int
    position: int  # the 1-based position of the queried rule
    score: float


def build_curves(
    answers: Sequence[AnswerResult], lookups: Sequence[LookupResult]
) -> dict[str, dict[str, Curve]]:
    """Return the curves of `answers` and `lookups`, by load name and then by metric."""
    curves_by_load: dict[str, dict[str, Curve]] = defaultdict(dict)
    for load, (log_loads, units, counts) in _build_outcome_arrays_by_load(answers).items():
        for metric, share in RATIO_METRICS.items():
            events, trials = share.count_events_and_trials(counts).T
            if (has_trials := trials > 0).any():
                shares = events[has_trials] / trials[has_trials]
                curves_by_load[load][metric] = _build_binned_curve_with_fit(
                    log_loads[has_trials], shares, trials[has_trials], units[has_trials]
                )
    if lookups:
        rules, positions, scores = np.array(lookups, float).T
        for load, loads in (("rules", rules), ("rule_position", positions)):
            trials, units = np.ones_like(scores), np.arange(len(scores))
            curves_by_load[load]["lookup_accuracy"] = _build_binned_curve_with_fit(
                np.log2(loads), scores, trials, units
            )
    return dict(curves_by_load)


def _build_outcome_arrays_by_load(
    answers: Sequence[AnswerResult],
) -> Mapping[str, tuple[Array, NDArray[np.intp], OutcomeCounts]]:
    """Return three aligned arrays per load name: log2 loads, answer indexes and outcomes."""
    if not answers:
        return {}
    points, tallies = zip(*answers, strict=True)
    distinct, _, rules = np.array(points).T
    units, totals = np.arange(len(answers)), np.array([tally.total for tally in tallies])
    lengths = totals.sum(axis=1)
    return {
        "rules": (np.log2(rules), units, totals),
        "length": (np.log2(lengths), units, totals),
        "density": (np.log2(rules / distinct), units, totals),
        "position": _stack_position_tables(
            [tally.by_position for tally in tallies], lengths.tolist()
        ),
        "rule_position": _stack_position_tables(
            [tally.by_rule for tally in tallies], rules.tolist()
        ),
    }


def _stack_position_tables(
    tables: Sequence[OutcomeCounts], last_positions: Sequence[int]
) -> tuple[Array, NDArray[np.intp], OutcomeCounts]:
    centers = {last: list(_iter_log2_bin_centers(last)) for last in set(last_positions)}
    log_loads = [
        center
        for table, last in zip(tables, last_positions, strict=True)
        for center in centers[last][: len(table)]
    ]
    units = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    return np.array(log_loads), units, np.concatenate(tables)


def _iter_log2_bin_centers(last_position: int) -> Iterator[float]:
    """Yield the mean log2 position of each log2 bin, for positions 1 to `last_position`."""
    for bin_index in range(last_position.bit_length()):
        start, stop = 2**bin_index, min(2 ** (bin_index + 1), last_position + 1)
        yield max(bin_index, (lgamma(stop) - lgamma(start)) / log(2) / (stop - start))


def _build_binned_curve_with_fit(
    log_loads: Array, shares: Array, trials: Array, units: NDArray[np.intp]
) -> Curve:
    indices, bins = np.floor(log_loads), []
    for index in np.unique(indices).tolist():
        in_bin = indices == index  # each answer has at most one row per bin
        mean = estimate_mean(shares[in_bin].tolist(), None, trials[in_bin].tolist())
        bins.append(
            Bin(
                extra={"from": 2**index},
                below=2 ** (index + 1),
                load=float(2 ** np.average(log_loads[in_bin], weights=trials[in_bin])),
                **get_non_default_fields(mean),
                trials=int(trials[in_bin].sum()),
            )
        )
    fit = LogisticFit.from_observations(log_loads, shares, trials, units)
    return Curve(bins, _build_fitted_law(fit, log_loads.min(), log_loads.max()) if fit else None)


def _build_fitted_law(fit: LogisticFit, min_log_load: float, max_log_load: float) -> FittedLaw:
    def to_load_in_range(log_load: float | None) -> float | None:
        if log_load is None or not min_log_load <= log_load <= max_log_load:
            return None
        return 2**log_load

    slope_low, slope_high = fit.compute_slope_interval() or (None, None)
    half_low, half_high = fit.compute_midpoint_interval() or (None, None)
    return FittedLaw(
        intercept=fit.intercept,
        slope=fit.slope,
        slope_low=slope_low,
        slope_high=slope_high,
        half_load=to_load_in_range(fit.midpoint),
        half_low=to_load_in_range(half_low),
        half_high=to_load_in_range(half_high),
    )
