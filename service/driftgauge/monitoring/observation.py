"""A live observation, and its scoring state in a monitor."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from driftgauge.core.case import Case, Response
from driftgauge.core.item import Item
from driftgauge.monitoring.labels import LabelSet

NO_TEXT = "no_text"


@dataclass(frozen=True, slots=True)
class Observation:
    """One input and output of a live application.

    If `response` is None it is feedback, unless `missing_reason` explains the missing response.
    """

    case: Case
    response: Response | None
    labels: Mapping[str, str] = field(default_factory=dict)
    key: str | None = None  # the deduplication key, which is stable across retries
    trace_id: str | None = None
    missing_reason: str | None = None
    # The parent span's key. A parent that is also a model call is the same call, traced twice.
    parent_key: str | None = None

    @property
    def character_count(self) -> int:
        """The approximate number of characters in the case and the response."""
        response = self.response or Response("")
        texts = [response.text, *(response.contexts or ()), *self.case.references]
        messages = (*self.case.messages, *response.messages)
        parts = (len(str(m.parts)) + len(str(m.tool_calls)) + len(m.text) for m in messages)
        return sum(map(len, texts)) + sum(parts) + len(str(self.case.vars))


@dataclass(slots=True, eq=False)
class ScoringState:
    """An observation and the item that accumulates its scores."""

    observation: Observation
    item: Item
    label_set: LabelSet  # as exported, after the cardinality limit
    is_new: bool  # false for a duplicate, which is not counted again
    is_captured: bool = False
