"""`Case`, the input and expected result of one test, and `Response`, the subject's output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal, Self

from driftgauge.core.message import Message, ToolCall, format_transcript, to_text_or_json
from driftgauge.serialization.schema import Json

Reference = str | float | Json | list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """One input to the subject, with the references that scorers compare the output with."""

    id: str | None = None
    messages: Sequence[Message] = ()  # an `input` is one message from the user
    logged: bool = False  # whether the subject wrote the assistant turns in `messages`
    turns: Sequence[str] = ()  # further user turns, each sent after the reply to the last
    vars: Mapping[str, Any] = field(default_factory=dict)
    contexts: Sequence[str] | None = None  # passages for the prompt; scorers read the response's
    tool_results: Mapping[str, Any] = field(default_factory=dict)

    reference: Reference | None = None
    numeric_reference: Reference | None = None  # overrides `reference` for the `number` scorer
    label: str | None = None
    reference_contexts: Sequence[str] | None = None
    expected_tools: Sequence[ToolCall] | None = None
    instruction_id_list: Sequence[str] | None = None
    kwargs: Sequence[Json] | None = None

    scores: Mapping[str, float] = field(default_factory=dict)  # measured by the caller
    human: float | Mapping[str, float] | None = None
    group: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    unit: str | None = None

    @property
    def question(self) -> str:
        """The text of the last user turn."""
        if self.turns:
            return self.turns[-1]
        return next((m.text for m in reversed(self.messages) if m.role == "user"), "")

    @property
    def transcript(self) -> str:
        """The messages before the first reply, or else `vars`, as one string."""
        if not self.messages:
            return "\n".join(
                f"{name}: {to_text_or_json(value)}" for name, value in self.vars.items()
            )
        return format_transcript(self.messages)

    @property
    def references(self) -> list[str]:
        """The acceptable answers, as strings."""
        if self.reference is None:
            return []
        return (
            self.reference
            if isinstance(self.reference, list)
            else [to_text_or_json(self.reference)]
        )

    def with_question(self, text: str) -> Self:
        """Return a copy of this case in which `text` replaces `question`."""
        if self.turns:
            return replace(self, turns=[*self.turns[:-1], text])
        return replace(self, messages=replace_last_user_text(self.messages, text))


def replace_last_user_text(messages: Sequence[Message], text: str) -> list[Message]:
    """Return a copy of `messages` in which `text` is the text of the last user message.

    That message keeps its media parts. If there is no user message, one is appended.
    """
    user_indexes = [i for i, message in enumerate(messages) if message.role == "user"]
    if not user_indexes:
        return [*messages, Message("user", text)]
    index, original = user_indexes[-1], messages[user_indexes[-1]]
    if original.text == text:
        return [*messages]
    media_parts = [part for part in original.parts if part["type"] != "text"]
    parts = [{"type": "text", "text": text}, *media_parts] if media_parts else ()
    return [
        *messages[:index],
        Message("user", text, name=original.name, parts=parts),
        *messages[index + 1 :],
    ]


FinishReason = Literal["stop", "truncated", "filtered", "refused"]


@dataclass(frozen=True, slots=True)
class Response:
    """The subject's output for a case. Unknown values, such as a supplied output's cost, are
    None.
    """

    text: str  # of the last assistant message that has text
    messages: Sequence[Message] = ()  # all messages after the case's; empty if only `text`
    contexts: Sequence[str] | None = None  # the passages that the subject was given or retrieved
    finish: FinishReason = "stop"
    seconds: float | None = None
    first_token_seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    version: str | None = None
    out_of_steps: bool = False  # whether `max_steps` was reached during tool calls

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for message in self.messages for call in message.tool_calls]

    @property
    def transcript(self) -> str:
        """All messages as one string, for a judge's prompt."""
        return format_transcript(self.messages) if self.messages else self.text

    @property
    def is_empty(self) -> bool:
        """Whether `text` is blank and the last assistant message has no tool calls."""
        if self.text.strip():
            return False
        replies = (message for message in reversed(self.messages) if message.role == "assistant")
        return not any(reply.tool_calls for reply in islice(replies, 1))


def get_last_assistant_text(messages: Sequence[Message]) -> str:
    """Return the last non-empty text of an assistant message in `messages`, or ""."""
    texts = (m.text for m in reversed(messages) if m.role == "assistant" and m.text)
    return next(texts, "")
