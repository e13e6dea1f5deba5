"""Conversion of one row's values to a case or a question in the service's format."""

import re
from collections.abc import Iterable
from typing import Any

from driftgauge_client.files.columns import Column
from driftgauge_client.files.scalars import UnquotedScalar, resolve_scalars_by_field
from driftgauge_client.types import Json

DECIMAL_COMMA = re.compile(r"^(-?[0-9]+),(?![0-9]{3}$)([0-9]+)$")  # 1,234 could be either
TEXT_LIST_FIELDS = ("contexts", "reference_contexts", "variants", "turns")
RAGAS_ROLES = {"human": "user", "ai": "assistant", "tool": "tool"}
TOOL_RESULT_KEYS = ("toolResult", "functionResponse", "function_response")
ARGUMENT_KEYS = ("arguments", "args", "kwargs", "input_parameters", "inputParameters")
DEEPEVAL_ONLY_KEYS = {"description", "reasoning", "output", "type"}


def build_case_or_question(values: Iterable[tuple[Column, Any]]) -> Json:
    """Combine (column, value) pairs into one case or question.

    Raises:
        ValueError: Two columns fill the same field, or a value is malformed.
    """
    row: Json = {}
    for column, value in values:
        if column.is_dialogue and value is not None:
            row |= _convert_deepeval_turns(value, replay_turns=column.field == "turns")
            continue
        name, value = column.field, _normalize_value(column, value)
        if value is None:
            continue
        if column.key is not None:
            value = {column.key: value}
        elif column.is_list_entry and (name == "choices" or not isinstance(value, list)):
            value = [value]
        match row.get(name), value:
            case None, _:
                row[name] = value
            case list(existing), list() if column.is_list_entry:
                row[name] = existing + value
            case dict(existing), dict() if not existing.keys() & value.keys():
                row[name] = existing | value
            case _:
                raise ValueError(f"Two columns give `{column}`. Keep one.")
    _normalize_chat_fields(row)
    _normalize_question_fields(row)
    return {
        name: value for name, value in resolve_scalars_by_field(row).items() if value is not None
    }


def _normalize_value(column: Column, value: Any) -> Any:
    name = column.field
    if isinstance(value, UnquotedScalar) and resolve_scalars_by_field(value) is None:
        return None
    if name == "tags" and column.key is None and value is not None and not isinstance(value, dict):
        # Other tools write tags as a list of names, or as comma-separated names.
        tag_names = value if isinstance(value, list) else str(value).split(",")
        return {str(tag).strip(): "true" for tag in tag_names if str(tag).strip()} or None
    if isinstance(value, str):
        if name == "human" or (name == "scores" and column.key):
            number_text = DECIMAL_COMMA.sub(r"\1.\2", value.lower())
            return (
                None if number_text == "nan" else UnquotedScalar(number_text)
            )  # pandas' missing value
        if column.separator:
            return [part.strip() for part in value.split(column.separator) if part.strip()]
        if name in TEXT_LIST_FIELDS:
            return [value]
        if name == "choices" and not column.is_list_entry:  # as inspect_ai writes them
            return [part.strip() for part in value.split(",")]
        if name in ("expected_tools", "tools_called"):
            value = [part.strip() for part in value.split(";") if part.strip()]
    if name in ("expected_tools", "tools_called") and isinstance(value, list):
        return [_normalize_tool_call(call) for call in value]
    return value


def _convert_deepeval_turns(turns: object, replay_turns: bool) -> Json:
    """Convert deepeval's `turns` to case fields.

    With `replay_turns`, return only the user messages, to be sent to a model. Otherwise return the
    whole conversation and its retrieved contexts.
    """
    if not (isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns)):
        raise ValueError(
            "`turns` is not a list of `role` and `content`. Export it from deepeval again."
        )
    if replay_turns:
        return {"turns": [turn.get("content") for turn in turns if turn.get("role") == "user"]}
    messages: list[object] = []
    for turn in turns:
        if calls := turn.get("tools_called"):
            messages.append(
                {"role": "assistant", "tool_calls": [*map(_normalize_tool_call, calls)]}
            )
        messages.append({"role": turn.get("role"), "content": turn.get("content")})
    contexts = [text for turn in turns for text in turn.get("retrieval_context") or ()]
    return {"messages": messages, "contexts": contexts or None}


def _normalize_tool_call(call: Any) -> Any:
    """Convert a tool call from deepeval, ragas or tau-bench to `name` and `arguments`."""
    if isinstance(call, str):
        return {"name": str(call)}
    if not isinstance(call, dict) or "name" not in call:
        return call
    keys = (key for key in call if key not in DEEPEVAL_ONLY_KEYS and call[key] is not None)
    return {"arguments" if key in ARGUMENT_KEYS else key: call[key] for key in keys}


def _normalize_chat_fields(row: Json) -> None:
    if isinstance(row.get("input"), list) and "messages" not in row:
        row["messages"] = [_convert_ragas_message(message) for message in row.pop("input")]
    if (calls := row.pop("tools_called", None)) and isinstance(row.get("output"), str):
        final_message = {"role": "assistant", "content": row["output"]}
        row["output"] = [{"role": "assistant", "content": None, "tool_calls": calls}, final_message]


def _convert_ragas_message(message: Any) -> Any:
    match message:
        case {"type": str(message_type)} if message_type in RAGAS_ROLES and not message.keys() & {
            "role",
            "data",
        }:
            fields = {name: value for name, value in message.items() if value and name != "type"}
            return {"role": RAGAS_ROLES[message_type], "content": message.get("content"), **fields}
    return message


def _infer_openai_role(message: Any) -> str | None:
    """Return the OpenAI role of a logged `message` in any format that the service reads."""
    match message:
        case (
            {"role": str(raw_role)} | {"lc": _, "id": [*_, str(raw_role)]} | {"type": str(raw_role)}
        ):
            role = raw_role.lower().removesuffix("chunk").removesuffix("message")
        case _:
            return None
    parts = message.get("parts") or message.get("content")
    if isinstance(parts, list) and role == "user" and any(map(_is_tool_result, parts)):
        return "tool"
    if role == "function" or role.endswith("_call_output"):
        return "tool"
    if role in ("model", "reasoning") or role.endswith("_call"):
        return "assistant"
    return RAGAS_ROLES.get(role, role)


def _is_tool_result(part: Any) -> bool:
    return isinstance(part, dict) and (
        part.get("type") == "tool_result" or any(map(part.get, TOOL_RESULT_KEYS))
    )


def _normalize_question_fields(row: Json) -> None:
    if "incorrect_answers" in row and "correct_answer" not in row and "answer" in row:
        row["correct_answer"] = row.pop("answer")
    if isinstance(choices := row.get("choices"), list):
        while choices[-1:] == [""]:
            choices.pop()
        if "" in choices:
            raise ValueError("An option is empty, and others follow it.")


def split_logged_conversation(row: Json) -> None:
    """Split the `messages` of `row` in place into the prompt `messages` and the `output`.

    With tools, the output starts at the first assistant message. Otherwise it is the reply to the
    last user message.
    """
    messages = row.get("messages")
    if "output" in row or not isinstance(messages, list):
        return
    roles = [*map(_infer_openai_role, messages)]
    user_indexes = [i for i, role in enumerate(roles) if role == "user"]
    if not user_indexes or "assistant" not in roles[user_indexes[0] :]:
        return
    if "expected_tools" in row or "tool" in roles:
        start = roles.index("assistant", user_indexes[0])
    elif roles[-1] == "assistant":
        start = roles.index("assistant", user_indexes[-1])
    else:
        return
    row["messages"], row["output"] = messages[:start], messages[start:]
