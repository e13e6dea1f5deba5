"""Targets, which produce the response to a case: supplied outputs, a model or an application."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from driftgauge.core.case import Case, Response, get_last_assistant_text
from driftgauge.core.item import Item
from driftgauge.core.message import Message, ToolCall, to_text_or_json
from driftgauge.errors import InvalidRequest, Unmeasured
from driftgauge.evaluations.prompt_template import PromptTemplate
from driftgauge.evaluations.subject import SubjectModel, build_response_with_total_usage
from driftgauge.providers.errors import SessionLostError
from driftgauge.providers.types import Call, Reply
from driftgauge.scorers.case_schema import RequestCase
from driftgauge.serialization.schema import Json

NO_RESULT = "The tool gave no result."


class Target(Protocol):
    """A source of responses to cases."""

    def validate_case(self, case: RequestCase, field_path: str) -> None:
        """Raise `InvalidRequest`, under `field_path`, if the target cannot answer `case`."""

    def preview_response(self, case: RequestCase) -> Response | None:
        """Return what is known of the response in advance, to validate scorers and estimate
        cost.
        """

    def estimate_calls(self, case: RequestCase) -> Iterable[tuple[str, Call]]:
        """Return the `(model name, call)` pairs that the response to `case` is likely to need."""

    async def get_response(self, case: RequestCase, seed_label: str) -> Response | None:
        """Return the response to `case`. `seed_label` determines the seeds of its calls.

        Raises:
            Unmeasured: The subject failed.
        """


class SuppliedOutputTarget:
    """Returns each case's own `output`, which is None if it has only contexts or scores."""

    def validate_case(self, case: RequestCase, field_path: str) -> None:
        if case.turns:
            message = "Requires `model`. For a logged conversation, use `messages` and `output`."
            raise InvalidRequest(f"{field_path}.turns", message)

    def preview_response(self, case: RequestCase) -> Response | None:
        return case.output

    def estimate_calls(self, case: RequestCase) -> Iterable[tuple[str, Call]]:
        return ()

    async def get_response(self, case: RequestCase, seed_label: str) -> Response | None:
        return case.output


@dataclass(frozen=True, slots=True)
class Toolbox:
    """The tools that a model is offered, and the maximum number of model calls per turn."""

    tools: Sequence[Json] = ()
    max_steps: int = 1


class ModelTarget:
    """Sends a case to a model or an application: each turn in order, and the tool results."""

    def __init__(
        self, model: SubjectModel, template: PromptTemplate, toolbox: Toolbox, expected_tokens: int
    ) -> None:
        self.model = model
        self.template = template
        self.toolbox = toolbox
        self.expected_tokens = expected_tokens
        self._catalog_model = model.session.catalog.get_model(model.name)
        self._tool_names = {tool["function"]["name"] for tool in toolbox.tools}
        if toolbox.tools and not self._catalog_model.abilities.tools:
            raise InvalidRequest("tools", f"'{model.name}' does not support `tools`.")
        if error := self._catalog_model.get_unsupported_input_reason(Call((), model.params)):
            raise InvalidRequest("params", error)

    @property
    def can_call_tools(self) -> bool:
        return bool(self.toolbox.tools) or self._catalog_model.abilities.tool_calls

    def validate_case(self, case: RequestCase, field_path: str) -> None:
        self.template.validate_case(case, field_path)
        if error := self._catalog_model.get_unsupported_input_reason(Call(case.messages)):
            raise InvalidRequest(f"{field_path}.messages", error)
        if case.turns and not self._catalog_model.abilities.history:
            raise InvalidRequest(
                f"{field_path}.turns",
                f"'{self.model.name}' would receive only the last turn. Add {{messages}}, "
                "{history} or {session_id} to its configured `body`.",
            )
        for name in sorted(case.tool_results.keys() - self._tool_names):
            raise InvalidRequest(
                f"{field_path}.tool_results", f"'{name}' is not defined in `tools`."
            )

    def preview_response(self, case: RequestCase) -> Response:
        return Response(
            "", contexts=[""] if self._catalog_model.abilities.contexts else case.contexts
        )

    def estimate_calls(self, case: RequestCase) -> Iterable[tuple[str, Call]]:
        step_count = min(1 + len(case.tool_results), self.toolbox.max_steps)
        call = self._build_call(
            case, self.template.render_first_call_messages(case), "estimate", []
        )
        return [(self.model.name, call)] * (step_count + len(case.turns))

    async def get_response(self, case: RequestCase, seed_label: str) -> Response:
        # A turn that may have reached the application is never sent to the same session again.
        failed_attempt_seconds = 0.0
        for _ in range(self._catalog_model.settings.max_retries):
            try:
                return await self._run_conversation(case, seed_label, failed_attempt_seconds)
            except SessionLostError as error:
                failed_attempt_seconds += error.seconds
        return await self._run_conversation(case, seed_label, failed_attempt_seconds)

    async def _run_conversation(
        self, case: Case, seed_label: str, failed_attempt_seconds: float
    ) -> Response:
        """Run all turns of `case` in a new session. Its latency includes
        `failed_attempt_seconds`.
        """
        sent_messages = self.template.render_first_call_messages(case)
        # Everything after the first messages. User turns are stored without the template.
        output_messages: list[Message] = []
        replies: list[Reply] = []
        turns, step_count, turn_start = iter(case.turns), 0, 0
        while True:
            reply = await self.model.send_call(
                self._build_call(case, sent_messages, seed_label, replies)
            )
            replies.append(reply)
            step_count += 1
            # An application's internal tool calls are recorded, but not sent back to it.
            tool_calls = reply.tool_calls if self.toolbox.tools else ()
            output_messages.append(Message("assistant", reply.text, reply.tool_calls))
            sent_messages.append(Message("assistant", reply.text, tool_calls))
            has_all_results = bool(tool_calls) and all(
                call.name in case.tool_results for call in tool_calls
            )
            if reply.finish != "stop":
                if unsent_count := len([*turns]):  # it must not be scored as the final reply
                    turn_count = 1 + len(case.turns)
                    turn_number = turn_count - unsent_count
                    detail = f"The reply to turn {turn_number} of {turn_count} was {reply.finish}."
                    raise Unmeasured(reply.finish, detail, by="subject")
                break
            should_continue_turn = has_all_results and step_count < self.toolbox.max_steps
            if not should_continue_turn and (turn := next(turns, None)) is None:
                break
            results = [_build_mock_tool_message(case, call) for call in tool_calls]
            output_messages += results
            sent_messages += results
            if not should_continue_turn:
                assert turn is not None
                output_messages.append(Message("user", turn))
                sent_messages.append(Message("user", self.template.render_prompt(case, turn)))
                step_count, turn_start = 0, len(output_messages)
        response = build_response_with_total_usage(replies)
        return replace(
            response,
            seconds=failed_attempt_seconds + (response.seconds or 0),
            out_of_steps=has_all_results and step_count > 1,
            text=get_last_assistant_text(output_messages[turn_start:]),
            messages=output_messages if len(output_messages) > 1 or reply.tool_calls else (),
            contexts=reply.contexts if self._catalog_model.abilities.contexts else case.contexts,
        )

    def _build_call(
        self,
        case: Case,
        messages: Sequence[Message],
        seed_label: str,
        previous_replies: Sequence[Reply],
    ) -> Call:
        return self.model.build_call(
            messages,
            f"{seed_label}/{len(previous_replies)}" if previous_replies else seed_label,
            self.template.render_system_prompt(case),
            expected_tokens=self.expected_tokens,
            tools=self.toolbox.tools,
            conversation=previous_replies[-1].conversation if previous_replies else None,
        )


def _build_mock_tool_message(case: Case, call: ToolCall) -> Message:
    text = to_text_or_json(case.tool_results.get(call.name, NO_RESULT))
    return Message("tool", text, tool_call_id=call.id)


async def get_or_request_item_response(
    target: Target, case: RequestCase, item: Item, metrics: Iterable[str]
) -> Response | None:
    """Return the saved response of `item`, or get one from `target` and store it in `item`."""
    if saved_response := item.reusable_response:
        # Report format 1 stored only the contexts that an application had retrieved.
        lacks_contexts = saved_response.contexts is None and case.contexts is not None
        if (
            lacks_contexts
            and (preview := target.preview_response(case))
            and preview.contexts is case.contexts
        ):
            return replace(saved_response, contexts=case.contexts)
        return saved_response
    if response := await target.get_response(case, item.id):
        item.reset_with_response(response, metrics)
    return response
