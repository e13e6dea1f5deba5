"""The `reported` scorer, which gives a caller-supplied score intervals and gates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, override

from marshmallow import ValidationError

from driftgauge.core.case import Case, Response
from driftgauge.core.item import NO_SCORE
from driftgauge.core.score import Metric, Score
from driftgauge.errors import Unmeasured
from driftgauge.scorers.base import Scorer, ScorerOptions, ScoringContext
from driftgauge.serialization.schema import BoundedList, Number


@dataclass(frozen=True, kw_only=True)
class ReportedOptions(ScorerOptions):
    """A score that you measured yourself.

    It is the entry of the case's `scores` that has this scorer's name.
    """

    scale: Annotated[
        Sequence[float] | None,
        BoundedList(
            Number(),
            "The lowest and highest score; null for none.",
            min_length=2,
            max_length=2,
            allow_none=True,
        ),
    ] = (0, 1)

    def __post_init__(self) -> None:
        if self.scale and self.scale[0] >= self.scale[1]:
            raise ValidationError(
                f"`scale` must be [low, high] with low < high, not {list(self.scale)}.", "scale"
            )


class Reported(Scorer[ReportedOptions]):
    Options = ReportedOptions
    is_caller_supplied = True
    required_fields = ()

    def __init__(self, options: ReportedOptions, context: ScoringContext) -> None:
        super().__init__(options, context)
        scale = (options.scale[0], options.scale[1]) if options.scale else None
        self.metric = Metric(scale=scale)

    @override
    async def score(self, case: Case, response: Response) -> Score:
        if self.name not in case.scores:
            raise Unmeasured(NO_SCORE, f"The case's `scores` has no '{self.name}'.")
        return Score(case.scores[self.name])
