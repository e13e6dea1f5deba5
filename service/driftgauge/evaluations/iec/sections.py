"""The sections specific to `iec` and `iec-capacity` reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from driftgauge.core.score import Interval
from driftgauge.serialization.records import Always, Extensible


@dataclass(frozen=True, slots=True, kw_only=True)
class Bin(Interval):
    """A metric over a range of loads. The lower edge is `extra["from"]`, as `from` is a keyword."""

    below: float
    load: float  # the mean of the range
    trials: int


@dataclass(frozen=True, kw_only=True)
class FittedLaw:
    """A logistic fit over log2 of the load. A load outside the measured range is null."""

    intercept: float
    slope: float
    slope_low: float | None
    slope_high: float | None
    half_load: float | None
    half_low: float | None
    half_high: float | None
    approximate: Always[bool] = True


@dataclass(frozen=True)
class Curve:
    bins: Sequence[Bin]
    law: FittedLaw | None


@dataclass(frozen=True)
class IecSections(Extensible):
    """The sections specific to an `iec` report, for loading a saved one."""

    curves: Mapping[str, Mapping[str, Curve]] = field(default_factory=dict)  # by load and metric


@dataclass(frozen=True)
class LoadAccuracy:
    rules: int
    words: int
    tail_accuracy: Interval


@dataclass(frozen=True, kw_only=True)
class Capacity:
    path: str
    crossing: str | None
    statement: str
    errors: Mapping[str, Interval] | None
    loads: Sequence[LoadAccuracy]


@dataclass(frozen=True)
class CapacitySections(Extensible):
    """The sections specific to an `iec-capacity` report, for loading a saved one."""

    capacity: Capacity
