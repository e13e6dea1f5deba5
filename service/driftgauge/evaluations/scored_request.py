"""The request fields and helpers of the kinds that apply scorers to the caller's cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, override

from marshmallow import ValidationError

from driftgauge.core.case import Case
from driftgauge.core.item import Item
from driftgauge.errors import InvalidRequest
from driftgauge.evaluations.base import ModelRequest
from driftgauge.evaluations.target import ModelTarget, Toolbox
from driftgauge.models.session import Session
from driftgauge.providers.types import NO_PARAMS, Params
from driftgauge.scorers.base import ScorerOptions, ScoringContext
from driftgauge.scorers.registry import MAX_SCORERS, build_scorer_field
from driftgauge.scorers.scorer_set import ScorerSet
from driftgauge.serialization.schema import (
    BoundedList,
    Integer,
    Json,
    JsonValue,
    Name,
    reject_duplicates,
)

MAX_TOOLS = 512


class ToolField(JsonValue):
    """A tool definition in OpenAI's format, or only its inner `function` object."""

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Json:
        match super()._deserialize(value):
            case {"type": "function", "function": {"name": str()}}:
                return {**value}
            case {"name": str()} if value.get("type", "function") == "function":
                function = {key: part for key, part in value.items() if key != "type"}
                return {"type": "function", "function": function}
        raise ValidationError(
            "Expected {type: function, function: {name, description, parameters}}."
        )


@dataclass(frozen=True, kw_only=True)
class ScoredRequest(ModelRequest):
    scorers: Annotated[
        Sequence[ScorerOptions],
        BoundedList(
            build_scorer_field(), "Scorers for every case.", min_length=0, max_length=MAX_SCORERS
        ),
    ] = ()
    judge: Annotated[str | None, Name("The judge model, for scorers that need one.")] = None
    judge_params: Params = NO_PARAMS
    tools: Annotated[
        Sequence[Json],
        BoundedList(ToolField(), "Functions that the model may call.", max_length=MAX_TOOLS),
    ] = ()
    max_steps: Annotated[
        int, Integer(1, 100, "The maximum number of model calls per turn, with `tool_results`.")
    ] = 10

    @property
    def toolbox(self) -> Toolbox:
        reject_duplicates("tools", (tool["function"]["name"] for tool in self.tools))
        return Toolbox(self.tools, self.max_steps)

    def build_tools_signature_part(self) -> Mapping[str, object]:
        """Return the part of the subject's signature that describes `tools`, if there are any."""
        return {"tools": self.toolbox} if self.tools else {}

    def build_scorer_set(self, session: Session) -> ScorerSet:
        """Return the request's scorers. Raise `InvalidRequest` for an unknown embedder or judge."""
        session.catalog.get_embedder(self.embedder)
        judge = self.judge or ""
        context = ScoringContext(session, judge, self.judge_params, self.embedder, self.seed)
        return ScorerSet(self.scorers, context)


def require_tool_call_support(scorers: ScorerSet, target: ModelTarget) -> None:
    """Raise `InvalidRequest` if one of `scorers` needs tool calls that `target` cannot return."""
    needs_tool_calls = any(
        "expected_tools" in scorer.required_fields for scorer in scorers.all_scorers
    )
    if needs_tool_calls and not target.can_call_tools:
        raise InvalidRequest(
            "tools",
            f"'{target.model.name}' cannot return tool calls. Set `tools` or, for an application, "
            "configure its `tool_calls` path.",
        )


def copy_case_fields_to_item[ItemT: Item](item: ItemT, case: Case) -> ItemT:
    """Copy the input and the expected values of `case` into `item`, and return `item`."""
    item.input = case.transcript if case.messages or case.vars else None
    is_plain_text = len(case.messages) == 1 and not case.messages[0].parts
    item.messages = () if is_plain_text else case.messages
    item.reference, item.label, item.group = case.reference, case.label, case.group
    item.tags = case.tags
    item.reference_contexts, item.expected_tools = case.reference_contexts, case.expected_tools
    return item
