"""Validating and scoring a batch of posted observations."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, override

from marshmallow import fields

from driftgauge.core.item import NOT_RUN, Item
from driftgauge.errors import InvalidRequest, Unavailable
from driftgauge.hashing import compute_hash
from driftgauge.monitoring.monitors import Monitor, SubmitCoroutine
from driftgauge.monitoring.observation import Observation, ScoringState
from driftgauge.monitoring.series import NOT_SAMPLED, TOOL_STEP
from driftgauge.scorers.case_schema import CaseSchema, RequestCase
from driftgauge.serialization.records import Always
from driftgauge.serialization.schema import (
    MAX_ERRORS,
    MAX_NAME_LENGTH,
    BoundedList,
    Json,
    Key,
    Name,
    load_with_schema,
)

type CreateWaitLease = Callable[[], AbstractContextManager[object]]

MAX_OBSERVATIONS = 10_000


def _build_labels_field(doc: str) -> fields.Dict:
    return fields.Dict(Name(), Key("Such as a prompt's version."), metadata={"description": doc})


@dataclass(frozen=True, slots=True, kw_only=True)
class ObservedCase(RequestCase):
    labels: Mapping[str, str] = field(default_factory=dict)


class ObservationSchema(CaseSchema):
    """A case, or `scores` alone as feedback. Only the operator chooses the scorers."""

    loads_into = ObservedCase

    class Meta:
        exclude = ("scorers",)

    id = Key("Your id, which is logged. An identical resent observation is counted once.")
    labels = _build_labels_field("Label values that override those of the request.")


class UnvalidatedRows(BoundedList):
    """A list whose rows are loaded individually later, so an invalid row rejects no other."""

    validates_elements = False

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        if not isinstance(value, list):
            raise self.make_error("invalid")
        return value


@dataclass(frozen=True, kw_only=True)
class ObservationsRequest:
    monitor: Annotated[str, Name("A monitor in the configuration, or `default`.")]
    labels: Annotated[
        Mapping[str, str], _build_labels_field("For the labels that the monitor declares.")
    ] = field(default_factory=dict)
    observations: Annotated[
        Sequence[object], UnvalidatedRows(ObservationSchema, max_length=MAX_OBSERVATIONS)
    ]
    wait: Annotated[bool, "Wait for judges and local models. If false, they are queued."] = True


@dataclass(frozen=True, slots=True, kw_only=True)
class ObservationResult:
    id: str
    scores: Always[Mapping[str, float]] = field(default_factory=dict)
    unscored: Annotated[
        Always[Mapping[str, str]], "Why a score is missing; `budget` is max_calls_per_hour."
    ] = field(default_factory=dict)
    not_sampled: Annotated[Sequence[str], "Scores that `sample_rate` left out."] = ()
    not_applicable: Annotated[Sequence[str], "Scores for which there was nothing to measure."] = ()
    queued: Annotated[Sequence[str], "Scores that are queued for later."] = ()
    weights: Mapping[str, float] = field(default_factory=dict)
    evidence: Annotated[Mapping[str, Json], "The scorers' evidence."] = field(default_factory=dict)
    rejected: Annotated[bool, "The observation is invalid, and was not scored."] = False
    repeated: Annotated[bool, "It was sent before, and is not counted again."] = False
    error: Annotated[str | None, "The detail of a rejection or a scoring failure."] = None


@dataclass(frozen=True, kw_only=True)
class ObservationsReply:
    results: Annotated[Sequence[ObservationResult], "In the order of `observations`."]
    folded: Annotated[
        Mapping[str, Sequence[str]], "By label, the values over the limit, which count as `other`."
    ] = field(default_factory=dict)


_ROW_SCHEMA = ObservationSchema()


def score_observations(
    monitor: Monitor,
    request: ObservationsRequest,
    submit: SubmitCoroutine,
    create_wait_lease: CreateWaitLease,
) -> ObservationsReply:
    """Score the valid rows of `request`, and return one result per row. This blocks.

    Args:
        monitor: The monitor that `request` names.
        request: The rows, which are validated individually.
        submit: Schedules a coroutine on the event loop.
        create_wait_lease: Returns a context manager to hold while waiting for a model. If it
            raises Unavailable, the scores are queued instead.

    Raises:
        InvalidRequest: `request.labels` has an undeclared label, or every row is invalid.
    """
    _require_declared_labels(monitor, request.labels, "labels")
    observations, errors_by_index = _load_observations(monitor, request)
    if errors_by_index:
        monitor.increment_rejected_counter(len(errors_by_index))

    scorings = monitor.score_inline(observations, submit)
    has_pending_scores = any(queue.filter_pending(scorings) for queue in monitor.queues)
    if has_pending_scores and request.wait:
        with suppress(Unavailable), create_wait_lease():
            submit(monitor.score_deferred(scorings, wait=True)).result()
            has_pending_scores = False
    # Build the results before queueing, because the queue mutates the items on another thread.
    valid_results = iter(
        [_build_result(scoring.item, repeated=not scoring.is_new) for scoring in scorings]
    )
    if has_pending_scores:
        submit(monitor.score_deferred(scorings, wait=False)).result()

    results = [
        _build_rejected_result(row, index, errors_by_index[index])
        if index in errors_by_index
        else next(valid_results)
        for index, row in enumerate(request.observations)
    ]
    return ObservationsReply(
        results=results, folded=_get_label_values_over_limit(monitor, scorings)
    )


def _load_observations(
    monitor: Monitor, request: ObservationsRequest
) -> tuple[list[Observation], dict[int, InvalidRequest]]:
    """Return the valid observations and the errors by row index; raise if no row is valid."""
    observations, errors_by_index = [], dict[int, InvalidRequest]()
    for index, row in enumerate(request.observations):
        try:
            field_path = f"observations[{index}]"
            observations.append(_load_observation(monitor, row, request.labels, field_path))
        except InvalidRequest as error:
            errors_by_index[index] = error.with_traceback(None)
    if not observations:
        field_errors = [
            entry for error in errors_by_index.values() for entry in error.fields.items()
        ]
        raise InvalidRequest(*field_errors[0], other_fields=dict(field_errors[:MAX_ERRORS]))
    return observations, errors_by_index


def _load_observation(
    monitor: Monitor, row: object, request_labels: Mapping[str, str], field_path: str
) -> Observation:
    case: ObservedCase = load_with_schema(_ROW_SCHEMA, row, field_path)
    _require_declared_labels(monitor, case.labels, f"{field_path}.labels")
    if case.human is not None:
        ratings = case.human if isinstance(case.human, Mapping) else {"human": case.human}
        _require_reported_scorers(monitor, ratings, f"{field_path}.human")
        case = replace(case, scores={**ratings, **case.scores}, human=None)
    _require_reported_scorers(monitor, case.scores, f"{field_path}.scores")
    labels = {**request_labels, **case.labels}
    key = case.id and compute_hash(monitor.name, row, labels)
    return Observation(case, case.output, labels, key)


def _require_declared_labels(monitor: Monitor, labels: Mapping[str, str], field_path: str) -> None:
    for name in labels:
        monitor.labels.require_declared_label(name, f"{field_path}.{name}")


def _require_reported_scorers(
    monitor: Monitor, scores: Mapping[str, float], field_path: str
) -> None:
    for name in scores.keys() - monitor.reported_names:
        scorer = f"{{type: reported, name: {name[:MAX_NAME_LENGTH]}}}"
        raise InvalidRequest(
            field_path, f"No scorer reads this score. Add {scorer} to the monitor."
        )


def _build_result(item: Item, repeated: bool) -> ObservationResult:
    states = item.unscored.items()
    return ObservationResult(
        id=item.id,
        scores={**item.scores},
        unscored={
            name: reason
            for name, reason in states
            if reason not in (NOT_SAMPLED, TOOL_STEP, NOT_RUN)
        },
        not_sampled=[name for name, reason in states if reason == NOT_SAMPLED],
        not_applicable=[
            *item.not_applicable,
            *(name for name, reason in states if reason == TOOL_STEP),
        ],
        queued=item.pending_metrics,
        weights={**item.weights},
        evidence={**item.evidence},
        repeated=repeated,
        error=item.error,
    )


def _build_rejected_result(row: object, index: int, error: InvalidRequest) -> ObservationResult:
    id = row.get("id") if isinstance(row, dict) else None
    id = str(id)[:MAX_NAME_LENGTH] if isinstance(id, str | int) else f"observations[{index}]"
    return ObservationResult(id=id, rejected=True, error=str(error))


def _get_label_values_over_limit(
    monitor: Monitor, scorings: Sequence[ScoringState]
) -> dict[str, Sequence[str]]:
    folded = defaultdict[str, set[str]](set)
    for scoring in scorings:
        for name, exported in zip(monitor.labels.names, scoring.label_set, strict=True):
            if (supplied := scoring.observation.labels.get(name, exported)) != exported:
                folded[name].add(supplied)
    return {name: sorted(values) for name, values in folded.items()}
