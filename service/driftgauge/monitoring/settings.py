"""The schema of an entry of `monitors` in the configuration file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Self

from marshmallow import ValidationError, fields, validate

from driftgauge.monitoring.series import RESERVED_LABELS
from driftgauge.providers.builtin.embedder import AUTO
from driftgauge.scorers.base import ScorerOptions
from driftgauge.scorers.registry import MAX_SCORERS, build_scorer_field
from driftgauge.serialization.records import load_record
from driftgauge.serialization.schema import BoundedList, Integer, Name, Number, Text

DEFAULT_MONITOR = "default"
SERVICE_LABEL = "service_name"
MAX_LABELS = 5


@dataclass(frozen=True, kw_only=True)
class MonitoringOptions:
    """Options that every scorer in a monitor accepts. Thresholds are on the scorer's scale."""

    sample_rate: Annotated[float, Number(0, 1, "The share of observations to score.")] = 1
    floor: Annotated[float | None, Number(doc="Alert when the mean is under this.")] = None
    ceiling: Annotated[float | None, Number(doc="Alert when the mean is over this.")] = None
    log_below: Annotated[float | None, Number(doc="A score under this is a failure.")] = None
    log_above: Annotated[float | None, Number(doc="A score over this is a failure.")] = None


def _build_label_name_field() -> Text:
    return Text(
        validate=[
            validate.Regexp(r"[a-zA-Z][a-zA-Z0-9_]*\Z", error="Use letters, digits and `_`."),
            validate.NoneOf(RESERVED_LABELS, error="Reserved label names: {values}."),
        ]
    )


@dataclass(frozen=True, kw_only=True)
class OtelConfig:
    services: Annotated[
        Sequence[str], BoundedList(Name(), "Further values of service.name.", min_length=0)
    ] = ()
    labels: Annotated[
        Mapping[str, str], fields.Dict(_build_label_name_field(), Name("An attribute."))
    ] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class CaptureConfig:
    path: Annotated[
        str, Text("A JSON Lines file, relative to the configuration file.", min_length=1)
    ]
    per_hour: Annotated[int, Integer(1, 100_000, "Conversations, on each replica.")] = 100
    max_bytes: Annotated[int, Integer(1, 2**40, "Nothing is added past this size.")] = 50 * 2**20


@dataclass(frozen=True, kw_only=True)
class MonitorConfig:
    scorers: Annotated[
        Sequence[ScorerOptions],
        BoundedList(build_scorer_field(MonitoringOptions), max_length=MAX_SCORERS),
    ]
    judge: Annotated[str | None, Name("The model for scorers that need one.")] = None
    embedder: Annotated[str, Name()] = AUTO
    labels: Annotated[
        Sequence[str],
        BoundedList(_build_label_name_field(), "Those that callers may set.", min_length=0),
    ] = ()
    max_label_values: Annotated[int, Integer(1, 1000, "More count as `other`.")] = 20
    label_idle_seconds: Annotated[float, Number(0, 10**8, "Idle time before eviction.")] = 900
    max_calls_per_hour: Annotated[int, Integer(0, 10**7, "To the judge, with retries.")] = 1000
    timeout_seconds: Annotated[float, Number(0.1, 3600, "For judges and local models.")] = 60
    otel: OtelConfig = field(default_factory=OtelConfig)
    capture: CaptureConfig | None = None

    def __post_init__(self) -> None:
        if len(self.label_names) > MAX_LABELS:
            raise ValidationError(f"Give at most {MAX_LABELS} labels.", "labels")

    @property
    def label_names(self) -> list[str]:
        return [*self.labels, *(name for name in self.otel.labels if name not in self.labels)]

    def resolve_paths(self, base_directory: Path) -> Self:
        """Return a copy whose capture path is resolved against `base_directory`."""
        if not self.capture:
            return self
        path = (base_directory / Path(self.capture.path).expanduser()).absolute()
        return replace(self, capture=replace(self.capture, path=str(path)))


def build_default_monitor() -> MonitorConfig:
    """Return the configuration of the monitor for services that no other monitor covers."""
    scorer_types = ("refusal", "pii", "repetition", "truncated", "language", "length")
    labels = {SERVICE_LABEL: "service.name", "service_version": "service.version"}
    scorers = [{"type": scorer_type} for scorer_type in scorer_types]
    return load_record(MonitorConfig, {"scorers": scorers, "otel": {"labels": labels}})
