"""The gate's request fields and response sections."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, override

from marshmallow import ValidationError, fields

from driftgauge.core.report import GUARD_NAMES, Comparison, GateVerdict, GuardName, Report
from driftgauge.gates.saved_reports import ReportField
from driftgauge.serialization.records import Record
from driftgauge.serialization.schema import BoundedList, Choice, Name, Number

LimitKind = Literal["min", "max", "max_regression"]

MAX_RULES = 100
PERCENTAGE_PATTERN = r"^[0-9]{1,6}(\.[0-9]{1,6})? ?%$"


class MarginField(fields.Raw):
    """A number, or a percentage such as "20%"."""

    number = Number(0)

    def __init__(self) -> None:
        doc = 'The margin against the baseline: in the metric\'s units, or a share of it as "20%".'
        shapes = [
            {"type": "number", "minimum": 0},
            {"type": "string", "pattern": PERCENTAGE_PATTERN},
        ]
        super().__init__(metadata={"description": doc, "oneOf": shapes})

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> float | str:
        if not isinstance(value, str):
            return float(self.number.deserialize(value))
        if not re.fullmatch(PERCENTAGE_PATTERN, value):
            raise ValidationError('Must be a number, or a percentage such as "20%".')
        return value


@dataclass(frozen=True, kw_only=True)
class GateRule:
    """A limit on one metric. A rule with several limits counts as several rules."""

    metric: Annotated[str, Name("A metric of the evaluation.")]
    group: Annotated[
        str | None, Name("Only these items: a value in the report's breakdowns, or `facet=value`.")
    ] = None
    min: Annotated[float | None, Number(doc="The lowest value that passes.")] = None
    max: Annotated[float | None, Number(doc="The highest value that passes.")] = None
    max_regression: Annotated[float | str | None, MarginField()] = None
    confident: Annotated[
        bool, "Require the one-sided 95% bound, not only the value, to meet `min` or `max`."
    ] = False

    def __post_init__(self) -> None:
        if not self.list_limits():
            raise ValidationError("A rule must set `min`, `max` or `max_regression`.")

    def list_limits(self) -> list[tuple[LimitKind, float | str]]:
        """Return the kind and value of each limit that is set."""
        limits: list[tuple[LimitKind, float | str | None]] = [
            ("min", self.min),
            ("max", self.max),
            ("max_regression", self.max_regression),
        ]
        return [(kind, limit) for kind, limit in limits if limit is not None]


@dataclass(frozen=True, kw_only=True)
class GuardOptions:
    """The guards to leave out."""

    skip: Annotated[
        Sequence[GuardName],
        BoundedList(Choice(GUARD_NAMES), "Guards to turn off.", min_length=0, max_length=100),
    ] = ()


@dataclass(frozen=True, kw_only=True)
class GatePolicy:
    """The rules and guards, and how to treat inconclusive verdicts and unscored items."""

    gate: Annotated[
        Sequence[GateRule],
        BoundedList(Record(GateRule), "Rules that must all pass.", max_length=MAX_RULES),
    ] = ()
    on_inconclusive: Annotated[
        Literal["pass", "fail"] | None,
        Choice(["pass", "fail"]),
        "The verdict when there are too few items. It does not apply to a failure to measure.",
    ] = None
    max_unscored: Annotated[
        float, Number(0, 1, "No rule passes with more than this share of its items unmeasured.")
    ] = 0.05
    guards: Annotated[
        GuardOptions | bool,
        "Guards compare the run with its baseline without a rule. False turns them all off.",
    ] = True

    @property
    def skipped_guards(self) -> Sequence[GuardName]:
        """The names of the guards that `guards` turns off."""
        if isinstance(self.guards, GuardOptions):
            return [name for name in GUARD_NAMES if name in self.guards.skip]
        return () if self.guards else GUARD_NAMES


@dataclass(frozen=True, kw_only=True)
class GateOptions(GatePolicy):
    """A `GatePolicy` with the options that apply only during a run."""

    baseline: Annotated[
        Report | None, ReportField("A saved report of the same test, to compare with.")
    ] = None
    stop_early: Annotated[bool, "Stop as soon as the gate's verdict is certain."] = False


@dataclass(frozen=True, kw_only=True)
class GateSections:
    gate: Annotated[GateVerdict | None, "Present if there are rules or guards."] = None
    comparison: Annotated[Comparison | None, "Present with a baseline."] = None
