"""Group-sequential designs: when to test interim results (a "look"), and at which alpha.

Gates spend alpha on a schedule that is independent of the suite's size, so the unit count of a
report that stopped early determines the alpha of its bounds. Experiments eliminate candidates with
the boundaries of Wang and Tsiatis (1987), whose overall error rate is that of one test.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

GATE_LOOKS = (25, 50, 75, *(round(110 * 1.4**step) for step in range(25)))
EARLY_ALPHA_SHARE = 0.6  # for all early looks together; the final look gets the rest
HALF_SPENT_UNITS = 120  # a large regression is detectable early, so most alpha is spent early
# Looks share most of their units, so their errors are correlated. In simulation, this multiple of
# each look's share keeps the overall error rate below alpha, and stops a failing run 25% sooner.
LOOK_OVERLAP_FACTOR = 3

FIRST_ELIMINATION_LOOK = 30
ELIMINATION_LOOK_GROWTH = 1.15
MIN_ELIMINATION_STEP = 10
# At 0, all looks have the same level. A small positive value keeps more power for the last looks.
BOUNDARY_SHAPE_EXPONENT = 0.05
INTEGRATION_GRID_SIZE = 150


def plan_gate_looks(unit_count: int) -> list[int]:
    """Return the unit counts at which a gate is tested, ending with `unit_count`."""
    return [*takewhile(lambda look: look < unit_count, GATE_LOOKS), unit_count]


def _compute_spent_alpha_share(unit_count: int) -> float:
    return EARLY_ALPHA_SHARE * unit_count**2 / (unit_count**2 + HALF_SPENT_UNITS**2)


def compute_early_alpha_share(unit_count: int) -> float:
    """Return the fraction of alpha for the look taken once `unit_count` units are complete."""
    *previous, current = [look for look in GATE_LOOKS if look <= unit_count] or GATE_LOOKS[:1]
    return _compute_spent_alpha_share(current) - _compute_spent_alpha_share(
        max(previous, default=0)
    )


def compute_final_alpha_share(unit_count: int) -> float:
    """Return the fraction of alpha that remains for the final look at `unit_count` units."""
    return 1 - _compute_spent_alpha_share(max(plan_gate_looks(unit_count)[:-1], default=0))


def plan_elimination_looks(unit_count: int) -> tuple[int, ...]:
    """Return the unit counts at which candidates are compared, ending with `unit_count`."""
    look_sizes, look = [], FIRST_ELIMINATION_LOOK
    while look < unit_count:
        look_sizes.append(look)
        look = max(look + MIN_ELIMINATION_STEP, round(look * ELIMINATION_LOOK_GROWTH))
    return (*look_sizes, unit_count)


@lru_cache(1024)
def compute_elimination_alphas(look_sizes: tuple[int, ...], alpha: float) -> Sequence[float]:
    """Return a one-sided level for each of `look_sizes`, with an overall error rate of `alpha`."""
    from scipy.optimize import brentq
    from scipy.special import ndtr

    if len(look_sizes) == 1:
        return [alpha]
    sizes = np.array(look_sizes, float)
    shape = (sizes[-1] / sizes) ** BOUNDARY_SHAPE_EXPONENT
    final_z = brentq(
        lambda z: _compute_crossing_probability(sizes, z * shape) - alpha, 1, 7, xtol=1e-3
    )
    alphas: list[float] = ndtr(-final_z * shape).tolist()
    return alphas


def _compute_crossing_probability(
    look_sizes: NDArray[np.float64], z_boundaries: NDArray[np.float64]
) -> float:
    """Return the probability that a random walk's z-score exceeds its limit at any look.

    The density of the walks that have not yet crossed is propagated between looks on a grid.
    """
    from scipy.special import ndtr

    sums, mass, crossed = np.zeros(1), np.ones(1), 0.0
    for size, step, limit in zip(
        look_sizes, np.diff(look_sizes, prepend=0), z_boundaries, strict=True
    ):
        edges = np.linspace(-5, limit, INTEGRATION_GRID_SIZE) * np.sqrt(size)
        below = mass @ ndtr((edges - sums[:, None]) / np.sqrt(step))
        crossed += mass.sum() - below[-1]
        sums, mass = (edges[1:] + edges[:-1]) / 2, np.diff(below)
    return float(crossed)
