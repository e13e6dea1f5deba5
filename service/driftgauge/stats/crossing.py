"""Adaptive search for the load at which a decreasing score crosses 0.5.

Loads are integers, and fitting uses their log2. Each probe is an independent request.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from driftgauge.stats.intervals import TAIL_ALPHA, Sample
from driftgauge.stats.logistic import LogisticFit

PROBES_PER_LOAD = 3  # while the search is still doubling the load
MIN_ROUND_SIZE = 12
# Probes near the crossing locate it best, but some spread is needed to estimate the slope.
PROBE_SPREAD_LOGITS = 0.9
# Probes outside this window are excluded, so that a distant plateau cannot bias the fit.
FIT_WINDOW_LOGITS = 2.5
# Adaptive loads lower the coverage of a nominal 95% interval by about one percentage point.
ADAPTIVE_TAIL_ALPHA = 0.0175
EDGE_STOP_ALPHA = 0.001  # for stopping at a load limit; low, as every round repeats the test
MAX_FAILED_PROBES = 4  # unscored probes above the highest scored load that cap the search


class LoadTrial(NamedTuple):
    """One probe. `score` is a proportion of `trials`, or None if it is unscored."""

    load: int
    score: float | None = None
    trials: float = 1


@dataclass(frozen=True, slots=True)
class Crossing:
    """A crossing load. `value` is None outside the measured loads, as is an unknown bound."""

    where: Literal["within", "above", "below"]
    value: float | None
    low: float | None
    high: float | None


def choose_next_loads(
    probes: Sequence[LoadTrial], min_load: int, max_load: int, remaining_probes: int
) -> list[int]:
    """Return the loads to probe in the next round, or an empty list if the search is finished.

    Args:
        probes: The results so far.
        min_load: The smallest allowed load.
        max_load: The largest allowed load.
        remaining_probes: The maximum number of loads to return.
    """
    if not probes:
        return _build_geometric_loads(min_load, (1, 2, 4, 8), max_load)[:remaining_probes]
    if not (scored := [probe for probe in probes if probe.score is not None]):
        return []
    max_scored_load = max(probe.load for probe in scored)
    if sum(probe.load > max_scored_load for probe in probes) >= MAX_FAILED_PROBES:
        max_load = max_scored_load
    if _is_crossing_beyond_edge(scored, min_load, +1) or _is_crossing_beyond_edge(
        scored, max_load, -1
    ):
        return []

    center, slope = _estimate_log2_crossing_and_slope(scored)
    if max_scored_load < max_load and center > np.log2(2 * max_scored_load):
        return _build_geometric_loads(max_scored_load, (2, 4), max_load)[:remaining_probes]
    round_size = min(remaining_probes, max(MIN_ROUND_SIZE, len(probes) // 2))
    offsets = (2 * np.arange(round_size) + 1) / round_size - 1
    # Few probes can overestimate the slope, and small loads must not all round to one integer.
    min_spread = max(MIN_ROUND_SIZE / len(probes), 1 / 2 ** np.clip(center, 0, 30))
    spread = min(max(PROBE_SPREAD_LOGITS / -slope, min_spread), 1) if slope else 0
    center = np.clip(center, np.log2(min_load) - spread / 2, np.log2(max_load) + spread / 2)
    loads = np.rint(2 ** (center + spread * offsets)).clip(min_load, max_load)
    return [*map(int, loads)]


def estimate_crossing(probes: Sequence[LoadTrial]) -> Crossing | None:
    """Return the crossing load with its 95% interval, or None if no probe was scored."""
    if not (scored := sorted(probe for probe in probes if probe.score is not None)):
        return None
    loads = [probe.load for probe in scored]
    center, _ = _estimate_log2_crossing_and_slope(scored)
    if center > np.log2(loads[-1]):
        return Crossing("above", None, _find_monotonic_bound(scored[::-1], -1), None)
    if center < np.log2(loads[0]):
        return Crossing("below", None, None, _find_monotonic_bound(scored, +1))

    value = float(np.clip(2**center, loads[0], loads[-1]))
    probes_below = [probe for probe in scored if probe.load <= value]
    probes_above = [probe for probe in scored if probe.load >= value]
    lows = [_find_monotonic_bound(probes_below[::-1], -1)]
    highs = [_find_monotonic_bound(probes_above, +1)]
    fit = _fit_logistic_near_crossing(scored)
    if fit and (fieller := fit.compute_midpoint_interval(ADAPTIVE_TAIL_ALPHA)):
        # The fit is not extrapolated beyond the measured loads.
        lows.append(2 ** fieller[0] if fieller[0] >= np.log2(loads[0]) else None)
        highs.append(2 ** fieller[1] if fieller[1] <= np.log2(loads[-1]) else None)
    low, high = max(filter(None, lows), default=None), min(filter(None, highs), default=None)
    # The crossing is interpolated, so its interval must include both adjacent measured loads.
    low = low and min(low, probes_below[-1].load)
    high = high and max(high, probes_above[0].load)
    return Crossing("within", value, low, high)


def _build_geometric_loads(base: int, factors: Sequence[int], max_load: int) -> list[int]:
    return sorted({min(base * factor, max_load) for factor in factors}) * PROBES_PER_LOAD


def _estimate_log2_crossing_and_slope(scored: Sequence[LoadTrial]) -> tuple[float, float | None]:
    """Return the log2 of the crossing load and the slope, or an infinity if no fit decreases."""
    if fit := _fit_logistic_near_crossing(scored):
        return fit.midpoint, fit.slope
    mean = np.mean(np.array(scored, float)[:, 1])
    return (np.inf if mean >= 0.5 else -np.inf), None


def _fit_logistic_near_crossing(scored: Sequence[LoadTrial]) -> LogisticFit | None:
    """Fit a decreasing logistic curve, narrowing the probes to those near its midpoint."""
    loads, scores, trials = np.array(scored, float).T
    x, in_window, fit = np.log2(loads), np.ones(len(loads), bool), None
    for _ in range(3):
        # Variance between requests dominates that within one, so requests get equal weights.
        weights = np.full(in_window.sum(), trials[in_window].mean())
        refit = LogisticFit.from_observations(
            x[in_window], scores[in_window], weights, np.arange(in_window.sum())
        )
        if refit is None or refit.slope > -1e-6:
            break
        fit = refit
        distances = abs(x - np.clip(fit.midpoint, x.min(), x.max()))
        in_window = distances <= max(FIT_WINDOW_LOGITS / -fit.slope, 1.01)
    return fit


def _is_crossing_beyond_edge(scored: Sequence[LoadTrial], edge_load: int, side: int) -> bool:
    """Return whether the probes at `edge_load` show that the crossing lies beyond that limit."""
    edge_probes = [probe for probe in scored if probe.load == edge_load]
    return _has_bound_excluding_half(edge_probes, side, EDGE_STOP_ALPHA)


def _has_bound_excluding_half(probes: Sequence[LoadTrial], side: int, alpha: float) -> bool:
    """Return whether the bound on `side` of the mean score excludes 0.5."""
    sample = Sample.from_values([probe.score for probe in probes if probe.score is not None])
    bound = sample.compute_confidence_bound(side, (0, 1), alpha) if sample else None
    return bound is not None and side * (bound - 0.5) < 0


def _find_monotonic_bound(probes_outward: Sequence[LoadTrial], side: int) -> float | None:
    """Return a bound on the crossing that assumes only that the score never rises with the load.

    If the mean of the probes up to some load is significantly on one side of 0.5, the score at that
    load is on the same side.
    """
    end_by_load = {probe.load: index + 1 for index, probe in enumerate(probes_outward)}
    for load, end in end_by_load.items():
        if _has_bound_excluding_half(probes_outward[:end], side, TAIL_ALPHA / 2):
            return load
    return None
