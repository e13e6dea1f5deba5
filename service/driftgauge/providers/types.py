"""The inputs and results of providers, and helpers for vectors and token estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self
from uuid import uuid4

import numpy as np
from marshmallow import ValidationError
from numpy.typing import NDArray

from driftgauge.core.case import FinishReason
from driftgauge.core.message import Message, ToolCall
from driftgauge.errors import Unmeasured
from driftgauge.providers.prices import UsageDetails
from driftgauge.serialization.records import get_non_default_fields
from driftgauge.serialization.schema import (
    BoundedList,
    Choice,
    Integer,
    Json,
    JsonValue,
    Name,
    Number,
)

type Vector = NDArray[np.float32]

EMPTY_TEXT = "empty_text"


REASONING_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def _validate_response_format(value: object) -> None:
    match value:
        case {"type": "text" | "json_object", **rest} if not rest:
            pass
        case {"type": "json_schema", "json_schema": {"name": str(), "schema": dict()}}:
            pass
        case _:
            raise ValidationError(
                'Must be {"type": "json_object"} or {"type": "json_schema", "json_schema": '
                '{"name": ..., "schema": {...}}}.'
            )


@dataclass(frozen=True, slots=True, kw_only=True)
class Params:
    """Generation parameters. One that the model rejects is omitted, with a note in the report."""

    temperature: Annotated[float | None, Number(0, 2)] = None
    top_p: Annotated[float | None, Number(0, 1)] = None
    max_tokens: Annotated[
        int | None, Integer(1, 1_000_000, "The maximum output tokens, including thinking.")
    ] = None
    stop: Annotated[Sequence[str] | None, BoundedList(Name(), max_length=4)] = None
    reasoning_effort: Annotated[str | None, Choice(REASONING_EFFORTS)] = None
    response_format: Annotated[
        Json | None, JsonValue("In OpenAI's format.", validate=_validate_response_format)
    ] = None

    def merge_with_defaults(self, defaults: Self) -> Self:
        """Return these parameters, with unset ones taken from `defaults`."""
        return replace(defaults, **get_non_default_fields(self))


NO_PARAMS = Params()


@dataclass(frozen=True, slots=True)
class Conversation:
    """The state of a server-side session with an application.

    Attributes:
        id: The session id that driftgauge generates for each conversation.
        application_id: The session id from the application's last reply, if any.
        turn: The number of turns answered in this session.
    """

    id: str = field(default_factory=lambda: str(uuid4()))
    application_id: str | int | None = None
    turn: int = 0


@dataclass(frozen=True, slots=True)
class Call:
    """The input of one chat call.

    Attributes:
        messages: The conversation, oldest first. Each message has a `role` and a `text`.
        params: The generation parameters. Those that are None should not be sent.
        seed: The sampling seed.
        json_schema: The JSON Schema that a judge's reply should match. A provider may ignore it.
        logprobs: Whether to fill `Reply.tokens`. A provider may ignore it.
        grounding: Whether to offer web search. Requires `Abilities.web_search`.
        expected_tokens: The expected output tokens, for rate limits and cost estimates.
        tools: Tool definitions in OpenAI's function format. Requires `Abilities.tools`.
        conversation: The session state, for a provider with `Abilities.sessions`.
    """

    messages: Sequence[Message]
    params: Params = NO_PARAMS
    seed: int | None = None
    json_schema: Json | None = None
    logprobs: bool = False
    grounding: bool = False
    expected_tokens: int = 100
    tools: Sequence[Json] = ()
    conversation: Conversation | None = None


@dataclass(frozen=True, slots=True)
class SignedToolCall(ToolCall):
    """A tool call with encrypted reasoning, which must be sent back with the tool's result."""

    signature: Any = None


@dataclass(frozen=True, slots=True)
class Token:
    """An output token, with the log probabilities of the top alternatives at its position."""

    text: str
    alternatives: Mapping[str, float]


@dataclass(slots=True)
class Reply:
    """The result of one chat call. Only `text` is required.

    Attributes:
        text: The output text.
        finish: `stop` for a complete reply; otherwise `truncated`, `refused` or `filtered`.
        version: The model version that the server reported.
        input_tokens: The reported input tokens. None is estimated for the budget.
        output_tokens: The reported output tokens, including thinking. None is estimated.
        tokens: The output tokens with log probabilities, if `Call.logprobs` was honoured.
        contexts: The retrieved passages. None means unknown, and empty means none.
        notes: Notes for the report. Each is appended to the model's name to form a sentence.
        left_out: The parameters that were omitted because the model rejected them.
        may_drop_turns: The server drops old turns to fit a long conversation.
        searched: The model used web search.
        tool_calls: The tool calls that the model requested or the application made.
        conversation: The updated session state, to send with the next turn.
        usage_missing: Configured usage was absent, so metrics must not use an estimate.
        seconds: The duration of all attempts, without queueing and backoff. The service measures it
            unless the provider sets it for this attempt.
        first_token_seconds: The time to the first token of a stream.
        cost_usd: The reported cost. If None, the service calculates it from the price.
        usage_details: The raw usage, for list prices of cached tokens, audio and searches.
        had_failed_attempt: Set by the service if an earlier attempt failed, except by a rate limit.
    """

    text: str
    finish: FinishReason = "stop"
    version: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    tokens: Sequence[Token] | None = None
    contexts: Sequence[str] | None = None
    notes: Sequence[str] = ()
    left_out: Sequence[str] = ()
    may_drop_turns: bool = False
    searched: bool = False
    tool_calls: Sequence[ToolCall] = ()
    conversation: Conversation | None = None
    usage_missing: bool = False
    seconds: float | None = None
    first_token_seconds: float | None = None
    cost_usd: float | None = None
    usage_details: UsageDetails | None = None
    had_failed_attempt: bool = False

    def estimate_output_tokens(self) -> int:
        """Return the estimated tokens of `text` and `tool_calls`."""
        call_tokens = (estimate_text_tokens(call.name + call.arguments) for call in self.tool_calls)
        return estimate_text_tokens(self.text) + sum(call_tokens)


class TruncatedReplyError(Unmeasured):
    """The reply was truncated. `text` is the partial output, without thinking."""

    def __init__(self, text: str) -> None:
        super().__init__("truncated", "The reply was cut off. Raise params.max_tokens.")
        self.text = text


@dataclass(slots=True)
class Embedded:
    """The result of one embedding call: a vector per text, in order, and the reported usage."""

    vectors: Sequence[Vector]
    input_tokens: int | None = None
    output_tokens: int | None = 0


def build_empty_text_error() -> Unmeasured:
    return Unmeasured(EMPTY_TEXT, "An empty text has no embedding.")


def require_vector(vector: Vector | Unmeasured) -> Vector:
    """Return `vector`, or raise it if it is an Unmeasured."""
    if isinstance(vector, Unmeasured):
        # Raise a copy, because re-raising a shared instance accumulates tracebacks.
        raise Unmeasured(vector.reason, vector.detail, by=vector.by)
    return vector


def compute_cosine(first: Vector | Unmeasured, second: Vector | Unmeasured) -> float:
    """Return the cosine of two unit vectors. Raises Unmeasured if either is missing."""
    first, second = require_vector(first), require_vector(second)
    # Despite float32 rounding, equal vectors give exactly 1, and results stay within [-1, 1].
    return 1.0 if (first == second).all() else max(-1.0, min(1.0, float(first @ second)))


def compute_reference_cosine(reference: Vector | Unmeasured, output: Vector | Unmeasured) -> float:
    """Return the cosine of `output` and `reference`, or 0 if the output text was empty.

    Raises:
        Unmeasured: A vector is missing for any other reason.
    """
    reference = require_vector(reference)
    is_empty = isinstance(output, Unmeasured) and output.reason == EMPTY_TEXT
    return 0.0 if is_empty else compute_cosine(reference, output)


def estimate_text_tokens(text: str) -> int:
    """Estimate the tokens of `text`: one per four ASCII characters or two other bytes."""
    if text.isascii():
        return (len(text) + 3) // 4
    ascii_count = len(text.encode("ascii", "ignore"))
    return (ascii_count + 3) // 4 + (len(text.encode(errors="replace")) - ascii_count + 1) // 2
