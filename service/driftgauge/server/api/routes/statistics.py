"""Routes that compute statistics on the caller's data: rater agreement and drift."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, override

from marshmallow import ValidationError, fields, post_load

from driftgauge.core.score import Interval
from driftgauge.errors import InvalidRequest
from driftgauge.monitoring.drift_detection import DriftReply, DriftRequest, detect_sample_drift
from driftgauge.serialization.records import get_schema
from driftgauge.serialization.schema import BoundedList, Key, Name, Number, Schema
from driftgauge.server.api.routing import post
from driftgauge.server.api.service import Service
from driftgauge.stats.agreement import RatedCase, estimate_agreement


class NumberOrLabel(fields.Raw):
    """A number or a label. True and false count as 1 and 0."""

    number, label = Number(), Name()

    def __init__(self, doc: str, **options: Any) -> None:
        types = ["number", "string", "boolean"]
        super().__init__(metadata={"description": doc, "type": types}, **options)

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> float | str:
        if isinstance(value, bool):
            return float(value)
        if not isinstance(value, str | int | float):
            raise ValidationError("Give a number or a label.")
        return (self.label if isinstance(value, str) else self.number).deserialize(value)


class RatingSchema(Schema):
    judge = NumberOrLabel("The judge's score or label.", required=True)
    human = NumberOrLabel("The human rating. Omit it for an unrated case.", allow_none=True)
    group = Key("Shared by related ratings, such as those of one document.", allow_none=True)

    @post_load
    def build_rated_case(self, loaded: Mapping[str, Any], **_: Any) -> RatedCase:
        return RatedCase(**loaded)


@dataclass(frozen=True)
class AgreementRequest:
    ratings: Annotated[
        Sequence[RatedCase], BoundedList(RatingSchema, "All numbers, or all labels.")
    ]

    def __post_init__(self) -> None:
        expects_labels = isinstance(self.ratings[0].judge, str)
        expected = "a label" if expects_labels else "a number"
        for index, rating in enumerate(self.ratings):
            for rater, value in (("judge", rating.judge), ("human", rating.human)):
                if value is not None and isinstance(value, str) != expects_labels:
                    message = f"Give {expected}, as ratings[0].judge is."
                    raise InvalidRequest(f"ratings[{index}].{rater}", message)


@dataclass(frozen=True)
class AgreementReply:
    metrics: Annotated[
        Mapping[str, Interval],
        "For numbers `pearson`, `spearman`, `kendall`, each also `_within_groups`, `judge_mean`, "
        "`human_mean` and `corrected_mean`. For labels and whole numbers `kappa` and "
        "`exact_agreement`.",
    ]


AGREEMENT_EXAMPLE = {
    "ratings": [
        *({"judge": j, "human": h} for j, h in [(2.1, 1), (3.4, 2), (3.2, 3), (4.6, 4), (4.9, 5)]),
        {"judge": 4.4},
    ]
}


@post(
    "/v1/agreement",
    get_schema(AgreementRequest),
    get_schema(AgreementReply),
    example=AGREEMENT_EXAMPLE,
)
def measure_agreement(service: Service, body: AgreementRequest) -> AgreementReply:
    """Measure how well a judge agrees with people, and correct its mean for its bias.

    The corrected mean covers all ratings, and assumes that people rated a random sample of them.
    """
    return AgreementReply(estimate_agreement(body.ratings))


DRIFT_EXAMPLE = {
    "reference": [4, 5, 4, 5, 5, 4, 5, 4, 5, 5],
    "current": [3, 2, 4, 3, 3, 2, 4, 3, 2, 3],
}


@post(
    "/v1/drift",
    get_schema(DriftRequest),
    get_schema(DriftReply),
    example=DRIFT_EXAMPLE,
    operation_id="drift",
)
def detect_drift(service: Service, body: DriftRequest) -> DriftReply:
    """Test whether two samples of numbers, labels or texts come from one distribution."""
    return service.run_coroutine_while_connected(
        detect_sample_drift(body, service.create_session())
    )
