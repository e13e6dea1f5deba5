"""The request of the `pairwise` kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from driftgauge.core.case import Case
from driftgauge.evaluations.base import EvaluationRequest
from driftgauge.providers.types import NO_PARAMS, Params
from driftgauge.scorers.case_schema import InputSchema
from driftgauge.scorers.judge import (
    MAX_CRITERIA_CHARACTERS,
    MAX_SAMPLES,
)
from driftgauge.scorers.prompts import DEFAULT_PAIRWISE_CRITERIA
from driftgauge.scorers.review import (
    ReviewCount,
)
from driftgauge.serialization.schema import BoundedList, Choice, Integer, Name, Text


@dataclass(frozen=True, slots=True, kw_only=True)
class Pair(Case):
    a: str
    b: str
    preferred: str | None = None


class PairSchema(InputSchema):
    loads_into = Pair

    a = Text("One answer.", required=True)
    b = Text("The other answer.", required=True)
    preferred = Choice(
        ["a", "b", "tie"], "The answer that a person preferred.", allow_none=True, data_key="human"
    )


@dataclass(frozen=True, kw_only=True)
class PairwiseRequest(EvaluationRequest):
    judge: Annotated[str, Name("The judge model.")]
    judge_params: Params = NO_PARAMS
    criteria: Annotated[
        str,
        Text(
            "The criteria for the better answer.", min_length=1, max_length=MAX_CRITERIA_CHARACTERS
        ),
    ] = DEFAULT_PAIRWISE_CRITERIA
    cases: Annotated[Sequence[Pair], BoundedList(PairSchema, "The pairs to compare.")]
    samples: Annotated[int, Integer(1, MAX_SAMPLES, "Verdicts to average in each order.")] = 1
    review: ReviewCount = 20
    params: Annotated[Params, "An alias of `judge_params`."] = NO_PARAMS
