"""`Item`, one row of a report."""

import dataclasses
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

from driftgauge.core.case import FinishReason, Reference, Response
from driftgauge.core.message import (
    Message,
    ToolCall,
    parse_openai_message,
    parse_openai_tool_call,
    parse_saved_report_message,
)
from driftgauge.errors import FailureSource, Unmeasured
from driftgauge.serialization.records import Always, cache_by_class, get_non_default_fields
from driftgauge.serialization.schema import Json

NOT_RUN = "not_run"
NO_SCORE = "no_score"  # the case lacks a reported score, which a client may add later
NO_USAGE = "no_usage"  # a reply lacks the token count or cost that its model should report
MAX_ITEMS = 200_000  # in one report


@dataclass(slots=True, kw_only=True)
class Item:
    """The input, output and scores of one measurement.

    Every metric starts unscored, and only a measurement changes that. Items are mutated as the run
    proceeds, so that an interrupted run keeps its partial results. An evaluation that needs more
    fields defines a subclass.
    """

    id: str
    unit: str  # the statistical cluster: items of one unit are not independent
    scores: Always[dict[str, float]] = field(default_factory=dict)
    unscored: Always[dict[str, str]] = field(default_factory=dict)  # reason codes by metric
    failed_by: dict[str, FailureSource] = field(default_factory=dict)  # by unscored metric
    weights: dict[str, float] = field(default_factory=dict)
    not_applicable: list[str] = field(default_factory=list)
    error: str | None = None
    reason: str | None = None  # the reason code of a failed item that has no metrics
    evidence: dict[str, Json] = field(default_factory=dict)  # by scorer
    judged: Mapping[str, str] = field(default_factory=dict)  # a hash of each judge's input
    judge_version: str | None = None
    reused: list[str] = field(default_factory=list)  # judges whose baseline verdicts were reused

    fingerprint: str | None = None  # a hash of the case's input and references
    input: str | None = None
    messages: Sequence[Message] = ()  # the input, unless it is a single text message
    reference: Reference | None = None
    label: str | None = None
    reference_contexts: Sequence[str] | None = None
    expected_tools: Sequence[ToolCall] | None = None
    group: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    human: float | str | Mapping[str, float] | None = None

    versions: Sequence[str] = ()  # of the subject, as its replies for this item reported them
    had_failed_attempt: bool = False  # whether an application failed, even if a retry succeeded
    output: str | None = None
    output_messages: Sequence[Message] = ()  # the output, unless it is only text
    contexts: Sequence[str] | None = None
    finish: FinishReason = "stop"
    out_of_steps: bool = False  # whether `max_steps` was reached during tool calls

    extra: Json = field(default_factory=dict)  # saved fields that this class does not declare

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Return the item for a `saved` JSON object. Raises ValueError for a malformed message."""
        field_names = _get_field_names(cls)
        item = cls(**{name: value for name, value in saved.items() if name in field_names})
        item.extra = {name: value for name, value in saved.items() if name not in field_names}
        item.messages = tuple(map(parse_openai_message, item.messages))
        item.output_messages = tuple(
            chain.from_iterable(map(parse_saved_report_message, item.output_messages))
        )
        if item.expected_tools:
            item.expected_tools = [*map(parse_openai_tool_call, item.expected_tools)]
        return item

    @property
    def display_input(self) -> str | None:
        """The input to show in a report."""
        return self.input

    @property
    def display_output(self) -> str | None:
        """The output to show in a report, or None if the subject has not answered."""
        return self.output

    @property
    def reusable_response(self) -> Response | None:
        """The stored response, or None if there is none or the subject must be called again."""
        if self.output is None or "subject" in self.failed_by.values():
            return None
        return Response(self.output, self.output_messages, self.contexts, self.finish)

    @property
    def is_cut_off(self) -> bool:
        """Whether the item is unscored because its output was truncated, filtered or refused."""
        return self.finish != "stop" and "subject" in self.failed_by.values()

    @property
    def has_empty_output(self) -> bool:
        """Whether the subject reached `max_steps`, or gave a blank output that was not expected."""
        if self.out_of_steps:
            return True
        if (text := self.display_output) is None or text.strip() or self.reference == "":
            return False
        return Response(text, self.output_messages).is_empty

    @property
    def has_output_or_score(self) -> bool:
        """Whether the item has an output or a score."""
        return bool(self.scores) or self.display_output is not None

    @property
    def pending_metrics(self) -> list[str]:
        """The metrics that have not been measured yet."""
        return [metric for metric, reason in self.unscored.items() if reason == NOT_RUN]

    @property
    def is_fully_scored(self) -> bool:
        """Whether the item has no unscored metric and no error, so that it needs no retry."""
        return not self.unscored and self.error is None

    def has_metric(self, metric: str) -> bool:
        """Return whether `metric` is scored, unscored or not applicable on this item."""
        return metric in self.scores or metric in self.unscored or metric in self.not_applicable

    def get_weight(self, metric: str) -> float:
        """Return the number of trials that the score of `metric` is the mean of."""
        return self.weights.get(metric, 1)

    def is_subject_failure(self, metric: str) -> bool:
        """Return whether `metric` is unscored, unless the instrument is known to be the cause."""
        return metric in self.unscored and self.failed_by.get(metric) != "instrument"

    def get_facet(self, name: str) -> str | None:
        """Return the breakdown field `name`, such as `group`, as a string or None."""
        value = (
            getattr(self, name) if name in _get_field_names(type(self)) else self.extra.get(name)
        )
        return None if value is None else str(value)

    def reset_with_response(self, response: Response, metrics: Iterable[str]) -> None:
        """Store `response`, discard all scores, and mark `metrics` as pending."""
        self.unscored = build_pending_reasons(metrics)
        self.scores, self.weights, self.not_applicable = {}, {}, []
        self.failed_by, self.evidence, self.reused = {}, {}, []
        self.output, self.output_messages = response.text, response.messages
        self.contexts, self.finish = response.contexts, response.finish
        self.out_of_steps = response.out_of_steps

    def set_score(self, metric: str, value: float, weight: float | None = None) -> None:
        """Store `value` for `metric`. `weight` is the number of trials that it is the mean of."""
        self._clear_unscored(metric)
        self.scores[metric] = value
        if weight is not None:
            self.weights[metric] = weight

    def mark_not_applicable(self, metric: str) -> None:
        """Exclude this item from the mean of `metric`, without counting it as a failure."""
        self._clear_unscored(metric)
        self.not_applicable.append(metric)

    def mark_unscored(self, failure: Unmeasured, metrics: Iterable[str] | None = None) -> None:
        """Record `failure` for `metrics`, which default to all pending metrics.

        If `failure.by` is None, the failure is attributed to the subject when there is no output
        yet, and otherwise to the instrument.
        """
        default_source: FailureSource = "subject" if self.display_output is None else "instrument"
        for metric in self.pending_metrics if metrics is None else metrics:
            self.unscored[metric] = failure.reason
            self.failed_by[metric] = failure.by or self.failed_by.get(metric, default_source)
        if failure.reason != NO_SCORE or self.error is None:
            self.error = str(failure)
        if not self.unscored:
            self.reason = failure.reason

    def remove_metric(self, metric: str) -> None:
        """Remove `metric` from this item, whether it is scored, unscored or not applicable."""
        self._clear_unscored(metric)
        self.scores.pop(metric, None)
        self.weights.pop(metric, None)
        self.not_applicable = [name for name in self.not_applicable if name != metric]

    def copy_from(self, other: Item) -> None:
        """Overwrite every field with that of `other`, another instance of the same item."""
        for name in _get_field_names(type(other)):
            setattr(self, name, getattr(other, name))

    def copy_with_only_metrics(self, metrics: Collection[str]) -> Self:
        """Return a copy that has only the scores, reasons and evidence of `metrics`."""
        return dataclasses.replace(
            self,
            scores={k: v for k, v in self.scores.items() if k in metrics},
            unscored={k: v for k, v in self.unscored.items() if k in metrics},
            failed_by={k: v for k, v in self.failed_by.items() if k in metrics},
            weights={k: v for k, v in self.weights.items() if k in metrics},
            not_applicable=[k for k in self.not_applicable if k in metrics],
            evidence={
                scorer: evidence
                for scorer, evidence in self.evidence.items()
                if scorer in metrics or any(name.startswith(scorer) for name in metrics)
            },
            extra={**self.extra},
        )

    def restore_from(self, prior_item: Item, known_metrics: Container[str]) -> None:
        """Copy the output, the evidence and the scores of `known_metrics` from `prior_item`.

        Planned metrics that `prior_item` left unscored stay pending, except those with reason
        `no_usage`.
        """
        planned_metrics = self.unscored
        saved_fields = get_non_default_fields(prior_item).keys() - {"unit", "fingerprint", "tags"}
        for name in saved_fields & _get_field_names(type(prior_item)):
            setattr(self, name, getattr(prior_item, name))
        self.extra = {**self.extra, **prior_item.extra}
        self.scores = {
            name: value for name, value in prior_item.scores.items() if name in known_metrics
        }
        measured_metrics = {*self.scores, *self.not_applicable}
        self.unscored = build_pending_reasons(
            name for name in planned_metrics if name not in measured_metrics
        )
        self.unscored |= {
            name: reason for name, reason in prior_item.unscored.items() if reason == NO_USAGE
        }
        self.failed_by = {k: v for k, v in prior_item.failed_by.items() if k in self.unscored}
        self.error = self.reason = None

    def _clear_unscored(self, metric: str) -> None:
        self.unscored.pop(metric, None)
        self.failed_by.pop(metric, None)


def build_pending_reasons(metrics: Iterable[str]) -> dict[str, str]:
    """Return the `Item.unscored` of a planned item: each of `metrics` with reason `not_run`."""
    return dict.fromkeys(metrics, NOT_RUN)


@cache_by_class
def _get_field_names(item_type: type) -> frozenset[str]:
    return frozenset(member.name for member in dataclasses.fields(item_type))
