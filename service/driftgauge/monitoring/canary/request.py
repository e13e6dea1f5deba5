"""The request of a canary comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from marshmallow import ValidationError, fields

from driftgauge.core.report import RuleVerdict
from driftgauge.errors import InvalidRequest
from driftgauge.gates.schemas import MAX_RULES, GateRule
from driftgauge.monitoring.labels import OTHER
from driftgauge.monitoring.monitors import Monitor
from driftgauge.serialization.records import Record
from driftgauge.serialization.schema import BoundedList, Key, Name, Number, format_name_suggestion

MAX_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True, kw_only=True)
class CanaryRequest:
    monitor: Annotated[str, Name("A monitor in the configuration.")]
    label: Annotated[str, Name("The monitor's label that identifies the version.")]
    baseline: Annotated[str, Key("Its value for the version that is known to be good.")]
    candidate: Annotated[str, Key("Its value for the canary.")]
    labels: Annotated[
        Mapping[str, str],
        fields.Dict(Name(), Key("A value.")),
        "Count only the scores with these values of other labels, such as one `service_name`.",
    ] = field(default_factory=dict)
    since_seconds: Annotated[
        float, Number(1, MAX_SECONDS, "How far back to look. Cover the canary's whole life.")
    ] = 3600
    gate: Annotated[
        Sequence[GateRule],
        BoundedList(Record(GateRule), "Rules that must all pass.", max_length=MAX_RULES),
    ]
    max_unscored: Annotated[
        float, Number(0, 1, "No rule passes with more than this share of answers unscored.")
    ] = 0.05

    def __post_init__(self) -> None:
        if self.candidate in (self.baseline, OTHER):
            raise ValidationError(
                f"Give a value that is not the baseline or `{OTHER}`.", "candidate"
            )
        if self.label in self.labels:
            raise ValidationError(f"Leave out `{self.label}`, which is being compared.", "labels")


def validate_and_build_initial_verdicts(
    request: CanaryRequest, monitor: Monitor
) -> list[RuleVerdict]:
    """Return an inconclusive verdict for each limit of each rule in `request.gate`.

    Raises:
        InvalidRequest: A label or metric is unknown to `monitor`, or a rule has a `group`.
    """
    monitor.labels.require_declared_label(request.label, "label")
    for name in request.labels:
        monitor.labels.require_declared_label(name, f"labels.{name}")
    verdicts = []
    for i, rule in enumerate(request.gate):
        if rule.metric not in monitor.series:
            remedy = format_name_suggestion(rule.metric, monitor.series)
            raise InvalidRequest(f"gate[{i}].metric", f"The monitor has no such score. {remedy}")
        if rule.group:
            raise InvalidRequest(f"gate[{i}].group", "Live scores have no groups.")
        undecided = RuleVerdict(metric=rule.metric, verdict="inconclusive", reason="")
        for limit_name, limit in rule.list_limits():
            limit_field: dict[str, Any] = {limit_name: limit}
            verdicts.append(replace(undecided, **limit_field))
    return verdicts
