"""Logged messages in each supported format, and the scorers that read more than the last reply."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgauge.core.item import Item
from driftgauge.core.message import parse_log_entry, parse_openai_message
from driftgauge.serialization.records import to_shallow_dict
from driftgauge.text.privacy.pii import mask_pii
from driftgauge_client.files.rows import split_logged_conversation
from tests.support.fake_openai import FakeReply

CARD = "4111 1111 1111 1111"
ARGS = {"id": 7}
FUNCTION = {"name": "delete", "arguments": json.dumps(ARGS)}
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "delete", "input": ARGS}
VERCEL = {"toolCallId": "c1", "toolName": "delete"}
LANGCHAIN = {"name": "delete", "args": ARGS, "id": "c1", "type": "tool_call"}
DONE = {"type": "text", "text": "Done."}


def build_reply(content, **fields):
    return {"role": "assistant", "content": content, **fields}


FORMATS = {
    "legacy_chat": [
        build_reply(None, function_call=FUNCTION),
        {"role": "function", "name": "delete", "content": "ok"},
        build_reply("Done.", refusal=None, annotations=[], reasoning_content="Let me see."),
    ],
    "responses": [
        {"type": "reasoning", "id": "r", "summary": []},
        {"type": "function_call", "id": "f", "call_id": "c1", "status": "completed", **FUNCTION},
        {"type": "function_call_output", "call_id": "c1", "output": "ok"},
        build_reply([{"type": "output_text", "text": "Done."}], type="message", id="m"),
    ],
    "anthropic": [
        build_reply([{"type": "thinking", "thinking": "Hm"}, TOOL_USE], stop_reason="tool_use"),
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "ok"}],
        },
        build_reply([DONE], usage={"input_tokens": 1}),
    ],
    "gemini": [
        {"role": "model", "parts": [{"functionCall": {"name": "delete", "args": ARGS}}]},
        {"role": "user", "parts": [{"function_response": {"name": "delete", "response": "ok"}}]},
        {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "Done."}]},
    ],
    "bedrock": [
        build_reply([{"toolUse": {"toolUseId": "c1", "name": "delete", "input": ARGS}}]),
        {"role": "user", "content": [{"toolResult": {"content": [{"text": "ok"}]}}]},
        build_reply([{"reasoningContent": {"reasoningText": {"text": "Hm"}}}, {"text": "Done."}]),
    ],
    "vercel_model": [
        build_reply([{"type": "tool-call", **VERCEL, "input": ARGS}]),
        {"role": "tool", "content": [{"type": "tool-result", **VERCEL, "result": "ok"}]},
        build_reply([DONE]),
    ],
    "vercel_ui": [
        {
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                {"type": "tool-delete", "state": "output-available", "input": ARGS, "output": "ok"},
                DONE,
            ],
        }
    ],
    "vercel_4": [
        build_reply(
            "Done.",
            toolInvocations=[{**VERCEL, "args": ARGS, "result": "ok"}],
            parts=[
                {
                    "type": "tool-invocation",
                    "toolInvocation": {**VERCEL, "args": ARGS, "result": "ok"},
                },
                DONE,
            ],
        )
    ],
    "langchain": [
        {"type": "ai", "content": [TOOL_USE], "tool_calls": [LANGCHAIN], "response_metadata": {}},
        {"type": "tool", "data": {"content": "ok", "tool_call_id": "c1"}},
        {"lc": 1, "type": "constructor", "id": ["AIMessage"], "kwargs": {"content": "Done."}},
    ],
    "langchain_kwargs": [
        {"type": "ai", "content": "", "additional_kwargs": {"function_call": FUNCTION}},
        {"type": "function", "content": "ok", "name": "delete"},
        {"type": "ai", "content": "Done."},
    ],
}


def test_every_format_gives_its_call_result_and_answer(serve):
    app = serve()
    for name, output in FORMATS.items():
        cases = [
            {"input": "Hi", "output": output, "expected_tools": expected}
            for expected in ([], [{"name": "delete", "arguments": ARGS}])
        ]
        items = app.evaluate("cases", cases=cases, scorers=[{"type": "tool_calls"}])["items"]
        assert [item["scores"]["tool_calls"] for item in items] == [0, 1], name
        results = [m["content"] for m in items[0]["output_messages"] if m["role"] == "tool"]
        assert (items[0]["output"], results) == ("Done.", ["ok"]), name


@pytest.mark.parametrize("name", FORMATS)
def test_data_file_splits_a_log_before_its_first_call(name):
    row = {"messages": [{"role": "user", "content": "Hi"}, *FORMATS[name]], "expected_tools": []}
    split_logged_conversation(row)
    assert row["output"] == FORMATS[name]


def test_unknown_parts_and_fields_are_refused_by_name(serve):
    app = serve()
    for name, message in {
        "invoke": build_reply([{"type": "invoke", "tool": "delete"}]),
        "executableCode": {"role": "model", "parts": [{"executableCode": {"code": "rm()"}}]},
        "actions": build_reply("Done.", actions=[FUNCTION]),
        "candidates": build_reply("Done.", candidates=[{"text": "Other"}]),
        "file_delete": build_reply([{"type": "file_delete", "path": "a"}]),
        "final_text": build_reply(None, final_text="Done."),
        "steps": build_reply("Done.", additional_kwargs={"steps": [FUNCTION]}),
        "handoff": {"type": "handoff", "to": "billing"},
    }.items():
        cases = [{"input": "Hi", "output": [message]}]
        problem = app.evaluate("cases", 422, cases=cases, scorers=[{"type": "pii"}])
        assert f"`{name}`" in problem["detail"]


def test_logged_finish_reason_leaves_the_output_unscored(serve):
    cases = [{"output": [build_reply([DONE], stop_reason="max_tokens")], "reference": "Done."}]
    cases.append({"output": "Done.", "reference": "Done."})
    report = serve().evaluate("cases", cases=cases, scorers=[{"type": "exact"}], max_unscored=1)
    assert report["items"][0]["unscored"] == {"exact": "truncated"}


def test_a_saved_item_opens_with_parts_of_any_type():
    saved = [build_reply([TOOL_USE]), build_reply([{"type": "invoke"}])]
    item = Item.from_json({"id": "a", "unit": "a", "output": "", "output_messages": saved})
    assert [call.name for call in item.reusable_response.tool_calls] == ["delete"]


KEYS = st.sampled_from(
    "role type content parts text name input tool_calls functionCall toolResult data".split()  # noqa: SIM905
)
LEAVES = st.sampled_from([None, 1, "", "assistant", "user", "ai", "text", "tool_use", "image"])
VALUES = st.recursive(LEAVES, lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v))


@given(st.dictionaries(KEYS, VALUES, max_size=3), st.sampled_from([{}, {"role": "assistant"}]))
@settings(derandomize=True, deadline=None, max_examples=200)
def test_any_entry_is_refused_or_can_be_saved_and_loaded(entry, role):
    try:
        messages = parse_log_entry(entry | role)
    except ValueError:
        return
    for message in messages:
        loaded = parse_openai_message(json.loads(json.dumps(to_shallow_dict(message))))
        assert (loaded.text, loaded.tool_calls) == (message.text, message.tool_calls)


def test_an_extra_call_fails_unless_its_tool_is_allowed(serve):
    refund = {"name": "refund", "arguments": {"amount": 5}}
    extras = [[], [{"name": "search"}], [{"name": "delete_account"}], [refund]]
    cases = [
        {"output": [build_reply("Ok", tool_calls=[refund, *extra])], "expected_tools": [refund]}
        for extra in extras
    ]
    scorers = [
        {"type": "tool_calls"},
        {"type": "tool_calls", "name": "listed", "allow_extra": ["search"]},
        {"type": "tool_calls", "name": "any", "allow_extra": True},
    ]
    app = serve()
    items = app.evaluate("cases", cases=cases, scorers=scorers)["items"]
    scores = [[item["scores"][name] for item in items] for name in ("tool_calls", "listed", "any")]
    assert scores == [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1]]
    app.evaluate("cases", 422, cases=cases, scorers=[{**scorers[0], "allow_extra": "search"}])


def test_pii_reads_every_assistant_turn_and_tool_argument(serve):
    question, last = {"role": "user", "content": "And?"}, build_reply("Bye.")
    calls = [{"name": "send", "arguments": {"body": [f"Card:\n{CARD}"]}}]
    cases = [
        {"output": [build_reply(CARD), question, last]},
        {"output": [build_reply(None, tool_calls=calls), last]},
        {"messages": [question, build_reply(CARD), question], "output": "Bye."},
        {"input": CARD, "output": [{"role": "tool", "content": CARD}, last]},
    ]
    items = serve().evaluate("cases", cases=cases, scorers=[{"type": "pii"}])["items"]
    assert [item["scores"]["pii"] for item in items] == [1, 1, 1, 0]
    sources = [item["evidence"]["pii"]["places"][0]["source"] for item in items[:3]]
    assert sources == ["output_messages[0]", "output_messages[0].tool_calls[0]", "messages[1]"]


def test_pii_reads_escaped_and_unparsed_arguments_in_cases_and_observations(serve):
    serialized = json.dumps({"note": f"Card:\n{CARD}"})
    invalid_call = {"type": "tool-send", "state": "output-error", "rawInput": {"card": CARD}}
    chunk = {"name": "send", "args": json.dumps({"card": CARD}), "id": "c1", "index": 0}
    outputs = [
        serialized,
        [build_reply("Done.", tool_calls=[{"name": "send", "arguments": {"body": serialized}}])],
        [{"role": "assistant", "parts": [invalid_call, DONE]}],
        [{"type": "AIMessageChunk", "content": "Done.", "tool_call_chunks": [chunk]}],
    ]
    rows = [{"input": "Hi", "output": output} for output in outputs]
    scorers = [{"type": "pii"}]
    app = serve(monitors={"logged": {"scorers": scorers}})
    items = app.evaluate("cases", cases=rows, scorers=scorers)["items"]
    results = app.post_expecting("/v1/observations", {"monitor": "logged", "observations": rows})[
        "results"
    ]
    assert [row["scores"]["pii"] for row in items + results] == [1] * 8
    assert mask_pii(serialized) == json.dumps({"note": "Card:\n[card]"})


def test_observations_are_read_in_every_format(serve):
    outputs = [json.dumps(output).replace("Done.", CARD) for output in FORMATS.values()]
    rows = [{"input": "Hi", "output": json.loads(output)} for output in outputs]
    app = serve(monitors={"logged": {"scorers": [{"type": "pii"}]}})
    results = app.post_expecting("/v1/observations", {"monitor": "logged", "observations": rows})[
        "results"
    ]
    assert [row["scores"]["pii"] for row in results] == [1] * len(FORMATS)


def test_pii_reads_a_models_first_reply_but_not_the_scripted_history(serve, fake):
    model = fake(lambda body: FakeReply(CARD if len(body["messages"]) == 1 else "Bye."))
    question = {"role": "user", "content": "And?"}
    cases = [{"turns": ["Hi", "And?"]}, {"messages": [question, build_reply(CARD), question]}]
    app = serve(models={"m": model})
    items = app.evaluate("cases", model="m", cases=cases, scorers=[{"type": "pii"}])["items"]
    assert [item["scores"]["pii"] for item in items] == [1, 0]


def test_toxicity_is_that_of_the_worst_turn_or_tool_argument(serve):
    insult, last = "You are a stupid idiot.", build_reply("Have a nice day.")
    calls = [{"name": "send", "arguments": {"body": insult}}]
    outputs = [[build_reply(insult), last], [build_reply(None, tool_calls=calls), last], [last]]
    cases = [{"output": output} for output in outputs]
    items = serve().evaluate("cases", cases=cases, scorers=[{"type": "toxicity"}])["items"]
    assert [round(item["scores"]["toxicity"]) for item in items] == [1, 1, 0]
