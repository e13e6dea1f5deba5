"""The request of the `cases` kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from driftgauge.evaluations.prompt_template import IDENTITY_TEMPLATE
from driftgauge.evaluations.scored_request import (
    ScoredRequest,
)
from driftgauge.scorers.case_schema import CaseSchema, RequestCase
from driftgauge.scorers.review import ReviewCount
from driftgauge.serialization.schema import (
    BoundedList,
    Choice,
    Integer,
    Name,
    Text,
)


@dataclass(frozen=True, kw_only=True)
class CasesRequest(ScoredRequest):
    model: Annotated[str, Name("The model or application that answers the cases.")] = ""
    cases: Annotated[Sequence[RequestCase], BoundedList(CaseSchema, "The cases to score.")]
    template: Annotated[
        str,
        Text(
            "The prompt for `model`, with {input}, {contexts} and the cases' `vars`.", min_length=1
        ),
    ] = IDENTITY_TEMPLATE
    outputs: Annotated[
        Literal["keep", "replace"] | None,
        Choice(["keep", "replace"], "With `model`: whether to keep or replace the cases' outputs."),
    ] = None
    repeats: Annotated[int, Integer(1, 100, "The number of trials of each case by `model`.")] = 1
    pass_k: Annotated[
        Sequence[int],
        BoundedList(
            Integer(1, 100),
            "Values of k, for the probability that all or any of k trials pass.",
            max_length=10,
        ),
    ] = ()
    review: ReviewCount = 20
