"""The marshmallow fields and schemas that load a request's cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, get_args, override

from marshmallow import ValidationError, fields, post_load, validate

from driftgauge.core.case import Case, FinishReason, Reference, Response, get_last_assistant_text
from driftgauge.core.message import (
    Message,
    ToolCall,
    parse_log_entry,
    parse_openai_tool_call,
    to_text_or_json,
)
from driftgauge.providers.errors import ApiError
from driftgauge.providers.finish_markers import read_finish_reason
from driftgauge.scorers.base import ScorerOptions
from driftgauge.scorers.registry import MAX_SCORERS, build_scorer_field
from driftgauge.scorers.signature import compute_case_fingerprint
from driftgauge.serialization.schema import (
    MAX_TEXT_LENGTH,
    BoundedList,
    Choice,
    Json,
    JsonValue,
    Key,
    Name,
    Number,
    Schema,
    Text,
)

MAX_TURNS = 1_000
MAX_CONTEXTS = 1_000
MAX_REFERENCES = 1_000
MAX_INSTRUCTIONS = 100
MAX_TAGS = 50


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestCase(Case):
    """A case in a request, with its optional output and its own scorers."""

    output: Response | None = None
    scorers: Sequence[ScorerOptions] | None = None

    @property
    def fingerprint(self) -> str:
        return compute_case_fingerprint(self, self.scorers)


class RatingField(fields.Raw):
    """A number, or a boolean that is loaded as 1 or 0."""

    number_field = Number()

    def __init__(self, description: str = "", types: Sequence[str] = ("number", "boolean")) -> None:
        super().__init__(metadata={"description": description, "type": [*types]}, allow_none=True)

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return float(value) if isinstance(value, bool) else self.number_field.deserialize(value)


class HumanRatingsField(RatingField):
    """One rating, or a map from metric names to ratings."""

    def __init__(self, description: str) -> None:
        super().__init__(description, ("number", "boolean", "object"))

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> float | dict[str, float]:
        load_rating = super()._deserialize
        if isinstance(value, dict):
            return {
                name: load_rating(rating) for name, rating in value.items() if rating is not None
            }
        return float(load_rating(value))


def _build_open_object_schema(properties: Mapping[str, object]) -> Mapping[str, object]:
    """Return an open object schema. Generated clients treat a plain `object` as empty."""
    return {"type": "object", "properties": properties, "additionalProperties": True}


class MessageField(JsonValue):
    """One log entry in any supported format, loaded as a list of messages."""

    def __init__(self) -> None:
        description = (
            "A message as OpenAI, Anthropic, Gemini, Bedrock Converse, the Vercel AI SDK or "
            "LangChain logs it, or an item of OpenAI's Responses API."
        )
        properties = {"role": {"type": "string"}, "content": {}}
        super().__init__(
            metadata={"description": description, **_build_open_object_schema(properties)}
        )

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[Message]:
        try:
            messages = parse_log_entry(super()._deserialize(value))
        except ValueError as error:
            raise ValidationError(str(error)) from None
        if any(len(message.text) > MAX_TEXT_LENGTH for message in messages):
            raise ValidationError(f"A message may have at most {MAX_TEXT_LENGTH:,} characters.")
        return messages


class MessageListField(BoundedList):
    """A list of log entries, loaded as one flat list of messages."""

    def __init__(self, description: str = "") -> None:
        super().__init__(MessageField(), description, max_length=MAX_TURNS)

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        messages: list[Message] = []
        entries = super()._deserialize(value)
        for entry, loaded in zip(value, entries, strict=True):
            # The Responses API logs one item per call. Merge them into one message per step.
            is_call = "role" not in entry and "call_id" in entry and len(loaded) == 1
            if is_call and loaded[0].tool_calls and messages and messages[-1].role == "assistant":
                calls = (*messages[-1].tool_calls, *loaded[0].tool_calls)
                messages[-1] = replace(messages[-1], tool_calls=calls)
            else:
                messages += loaded
        return messages


class ExpectedCallField(JsonValue):
    """An expected tool call."""

    def __init__(self) -> None:
        properties = {"name": {"type": "string"}, "arguments": {}}
        super().__init__(
            metadata={"description": "`{name, arguments}`", **_build_open_object_schema(properties)}
        )

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> ToolCall:
        try:
            call = parse_openai_tool_call(super()._deserialize(value))
        except ValueError as error:
            raise ValidationError(str(error)) from None
        # A call with only a `name` matches any arguments.
        return replace(call, arguments="") if value.keys() == {"name"} else call


class OutputField(fields.Raw):
    """A string, or the messages that an application produced, loaded as a `Response`."""

    text_field, messages_field = Text(), MessageListField()

    def __init__(self, description: str) -> None:
        super().__init__(metadata={"description": description, "type": ["string", "array"]})

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Response:
        if not isinstance(value, list):
            return Response(self.text_field.deserialize(value))
        messages: list[Any] = self.messages_field.deserialize(value)
        if not any(message.role == "assistant" for message in messages):
            raise ValidationError("Give a message whose role is `assistant`.")
        try:
            finish = read_finish_reason(value) or "stop"
        except ApiError:  # generation failed, so the logged text is incomplete
            finish = "truncated"
        return Response(get_last_assistant_text(messages), messages, finish=finish)


class ReferenceField(JsonValue):
    """A string, a number, an object, or a list of acceptable answers."""

    text_field, list_field = Text(), BoundedList(JsonValue(), max_length=MAX_REFERENCES)

    def __init__(self, description: str) -> None:
        types = ["string", "number", "object", "array"]
        super().__init__(metadata={"description": description, "type": types})

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Reference:
        if isinstance(value, list):
            return [
                self.text_field.deserialize(to_text_or_json(v))
                for v in self.list_field.deserialize(value)
            ]
        if isinstance(value, str | bool):
            return self.text_field.deserialize(to_text_or_json(value))
        reference: Reference = super()._deserialize(value)
        return reference


def build_tags_field() -> fields.Dict:
    """Return the field for the `tags` of a case or a question."""
    description = "Values by name. The cases with one value are a slice. Tags change no id."
    return fields.Dict(
        Name(),
        Key("The tag's value."),
        validate=validate.Length(max=MAX_TAGS, error="A case has at most {max} tags."),
        metadata={"description": description},
    )


def _build_mapping_field(description: str) -> fields.Dict:
    return fields.Dict(Name(), JsonValue(allow_none=True), metadata={"description": description})


class InputSchema(Schema):
    """The input of a case: one prompt, or a conversation."""

    loads_into: ClassVar[type[Case]] = RequestCase

    id = Key("Unique in the request. The default is a hash of the input.")
    input = Text("The user's prompt.")
    messages = MessageListField("A chat, in place of `input`.")
    reference = ReferenceField("The expected answer, or a list of acceptable ones.")
    contexts = BoundedList(
        Text(), "The passages on which the answer is based.", min_length=0, max_length=MAX_CONTEXTS
    )
    group = Key("Metrics are also reported per group, and a gate rule may name a group.")
    tags = build_tags_field()
    unit = Key("Cases that are not independent share a unit. The default is a hash of the input.")

    @post_load
    def _build_case(self, loaded: Json, **_: Any) -> Case:
        messages, turns = loaded.pop("messages", []), loaded.pop("turns", [])
        if "input" in loaded:
            if messages:
                raise ValidationError("Give `input` or `messages`, not both.", "messages")
            messages = [Message("user", loaded.pop("input"))]
        if turns and not (messages and messages[-1].role in ("user", "tool")):
            messages, turns = [*messages, Message("user", turns[0])], turns[1:]
        if messages and not any(message.role == "user" for message in messages):
            raise ValidationError("A chat needs a turn whose role is `user`.", "messages")
        if "output" in loaded and "contexts" in loaded:
            loaded["output"] = replace(loaded["output"], contexts=loaded["contexts"])
        if finish := loaded.pop("finish", None):
            if "output" not in loaded:
                raise ValidationError("`finish` requires `output`.", "finish")
            loaded["output"] = replace(loaded["output"], finish=finish)
        if "scores" in loaded:
            loaded["scores"] = {k: v for k, v in loaded["scores"].items() if v is not None}
        return self.loads_into(messages=messages, turns=turns, **loaded)


class CaseSchema(InputSchema):
    """An input, its expected results and, optionally, the output to score."""

    turns = BoundedList(
        Text(), "User turns, each sent after the reply to the previous one.", max_length=MAX_TURNS
    )
    vars = _build_mapping_field("Values for the template's placeholders.")
    output = OutputField(
        "The answer to score: a text, or the messages that the application produced."
    )
    finish = Choice(get_args(FinishReason), "Why the output ended, if it was cut off or withheld.")
    numeric_reference = ReferenceField("What `number` reads in place of `reference`.")
    label = Key("The true class, in a classification task.")
    reference_contexts = BoundedList(
        Text(),
        "The passages that should have been retrieved.",
        min_length=0,
        max_length=MAX_CONTEXTS,
    )
    expected_tools = BoundedList(
        ExpectedCallField(), "The tool calls to expect.", min_length=0, max_length=MAX_TURNS
    )
    tool_results = _build_mapping_field(
        "The result that each tool returns to the model, by tool name."
    )
    scores = fields.Dict(
        Name(), RatingField(), metadata={"description": "Caller-supplied scores, by name."}
    )
    human = HumanRatingsField(
        "A person's rating of the output, or a map from metric names to ratings."
    )
    scorers = BoundedList(
        build_scorer_field(),
        "Additional scorers for this case.",
        min_length=0,
        max_length=MAX_SCORERS,
    )
    instruction_id_list = BoundedList(Name(), "IFEval's instructions.", max_length=MAX_INSTRUCTIONS)
    kwargs = BoundedList(
        _build_mapping_field(""), "The arguments of each instruction.", max_length=MAX_INSTRUCTIONS
    )
