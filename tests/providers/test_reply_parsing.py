"""Finish markers, thinking and non-standard JSON in the replies of models and applications."""

import json

import pytest

from tests.support.fake_openai import FakeReply
from tests.support.fake_vertex import FakeApp, FakeEndpoint, FakeVertex
from tests.support.model_calls import send_call

CARD = "The card is 4111 1111 1111 1111."
HI = {"type": "text-delta", "delta": "Hi"}


@pytest.fixture
def evaluate(serve, stack):
    """A function that returns the report item for each scripted application reply."""

    def evaluate_answers(answers, **settings):
        server = stack.enter_context(FakeApp(lambda body: answers[int(body["prompt"])]))
        app = serve(
            models={"m": {"provider": "http", "url": server.url, "max_retries": 0, **settings}}
        )
        cases = [{"input": str(index), "reference": "Hi"} for index in range(len(answers))]
        request = {"model": "m", "cases": cases, "max_unscored": 1}
        return app.evaluate("cases", **request, scorers=[{"type": "exact"}])["items"]

    return evaluate_answers


def build_stream(*events):
    return FakeReply(chunks=[f"data: {json.dumps(event)}\n\n".encode() for event in events])


def build_incomplete(reason):
    return {"object": "response", "status": "incomplete", "incomplete_details": {"reason": reason}}


MARKERS = [
    ({"type": "abort"}, "error_in_reply"),
    ({"type": "finish", "finishReason": "error"}, "error_in_reply"),
    ({"type": "finish", "finishReason": "length"}, "truncated"),
    ({"type": "finish", "finishReason": "content-filter"}, "filtered"),
    (
        {"type": "response.failed", "response": {"object": "response", "status": "failed"}},
        "error_in_reply",
    ),
    (
        {"type": "response.incomplete", "response": build_incomplete("max_output_tokens")},
        "truncated",
    ),
    ({"type": "response.incomplete", "response": build_incomplete("content_filter")}, "filtered"),
    ({"choices": [{"finish_reason": "length"}]}, "truncated"),
    ({"choices": [{"finish_reason": "content_filter"}]}, "filtered"),
    ({"choices": [{"finish_reason": "stop", "message": {"refusal": "No."}}]}, "refused"),
    ({"message": {"stop_reason": "max_tokens"}}, "truncated"),
    ({"stop_reason": "refusal"}, "refused"),
    ({"candidates": [{"finishReason": "MAX_TOKENS"}]}, "truncated"),
    ({"candidates": [{"finishReason": "SAFETY"}]}, "filtered"),
    ({"candidates": [{"finishReason": "OTHER"}]}, "error_in_reply"),
    ({"messageStop": {"stopReason": "guardrail_intervened"}}, "filtered"),
    ({"done": True, "done_reason": "length"}, "truncated"),
    ({"response_metadata": {"finish_reason": "length"}}, "truncated"),
    ({"type": "finish", "finishReason": "stop"}, None),
    ({"type": "response.completed", "response": {"incomplete_details": None}}, None),
    ({"status": "failed", "order": {"stop_reason": "error"}}, None),
]


def test_stream_with_incomplete_marker_is_unscored(evaluate):
    markers = [
        *MARKERS,
        ({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}, "truncated"),
        ({"type": "RUN_ERROR", "message": "Died"}, "error_in_reply"),
        ({"modelStreamErrorException": {"message": "Died"}}, "error_in_reply"),
        ({"type": "message_start"}, "connection"),
    ]
    token = {"token": "Hi"}
    answers = [build_stream(token, event) for event, _ in markers]
    items = evaluate([build_stream(token), *answers], stream={"delta": "token"})
    assert [item["unscored"].get("exact") for item in items[1:]] == [cause for _, cause in markers]
    assert "`abort`" in items[1]["error"]


def test_json_reply_with_incomplete_marker_is_unscored(evaluate):
    answers = [
        FakeReply(raw={"answer": {"text": "Hi", **fields}}) for fields, _ in [({}, 0), *MARKERS]
    ]
    items = evaluate(answers, output="answer.text")
    assert [item["unscored"].get("exact") for item in items[1:]] == [cause for _, cause in MARKERS]


def test_thinking_and_tool_arguments_are_not_part_of_a_streamed_answer(evaluate):
    types = [
        *("reasoning-delta", "response.reasoning_summary_text.delta", "TOOL_CALL_ARGS"),
        *("THINKING_TEXT_MESSAGE_CONTENT", "response.function_call_arguments.delta"),
    ]
    answers = [build_stream({"type": kind, "delta": "Hm"}, HI) for kind in types]
    parts = [{"text": "Hm", "thought": True}, {"text": "Hi"}]
    gemini = {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}
    path = "candidates[0].content.parts[0].text"
    items = evaluate([*answers, build_stream(gemini)], stream={"delta": f"delta || {path}"})
    items += evaluate([FakeReply(raw=gemini)], output=path)
    items += evaluate([FakeReply(raw=gemini)], output=path.replace("parts[0]", "parts[1]"))
    assert {item["output"] for item in items} == {"Hi"}


def test_parses_application_tool_calls_in_each_format(evaluate):
    block = {"type": "tool_use", "id": "c1", "name": "delete", "input": {"id": 7}}
    step_lists = [
        [{"type": "text", "text": "Hi"}, block],
        [{"type": "tool", "name": "delete", "args": {"id": 7}, "content": "ok"}],
        [{"functionCall": {"name": "delete", "args": {"id": 7}}}],
        [{"role": "user", "content": "Go"}, {"role": "assistant", "content": [block]}],
    ]
    answers = [FakeReply(raw={"text": "Hi", "steps": steps}) for steps in step_lists]
    items = evaluate(answers, output="text", tool_calls="steps")
    fragments = [{"delta": {"partial_json": text}} for text in ("", '{"id"', ":7}")]
    stream = build_stream({"content_block": {**block, "input": {}}}, *fragments)
    items += evaluate([stream], stream={"delta": "delta.text"}, tool_calls="content_block")
    for item in items:
        [call] = item["output_messages"][0]["tool_calls"]
        assert call["function"] == {"name": "delete", "arguments": '{"id":7}'}


def test_non_finite_numbers_and_unpaired_surrogates_are_read(evaluate, serve, fake):
    unused = b'"score": NaN, "low": -Infinity, "high": 1e999, "preview": "\\ud83d"'
    bodies = [b'{"text": "Hi", %s}' % unused, b'{"text": "Hi", "score": nan}']
    items = evaluate([FakeReply(raw=body) for body in bodies], output="text")
    assert items[0]["scores"]["exact"] == 1
    assert "line 1 column 25" in items[1]["error"]
    chunks = [b'data: {"delta": "Hi \\ud83d", %s}\n\n' % unused, b'data: {"delta": "\\ude42"}\n\n']
    assert evaluate([FakeReply(chunks=chunks)], stream={"delta": "delta"})[0]["output"] == "Hi 🙂"
    model = fake(FakeReply(raw=b'{"choices": [{"message": {"content": "Hi"}}], %s}' % unused))
    request = {"model": "m", "cases": [{"input": "?"}], "scorers": [{"type": "pii"}]}
    assert serve(models={"m": model}).evaluate("cases", **request)["items"][0]["output"] == "Hi"


def test_a_thinking_tag_in_a_sentence_or_in_code_is_text(serve, fake):
    texts = [
        f"{CARD} Reasoning ends at the </think> tag.",
        f"{CARD} Reasoning ends at </think>.",
        f"{CARD} Reasoning ends at </think>\nThen comes the answer.",
        f"{CARD} </think> is the closing tag.",
        f"{CARD} Mistral writes [/THINK] there.",
        f"{CARD} Split on `</think>` or text.split('</think>').",
        f"{CARD} Like this\n```\n</think>\n```\nDone.",
        f"{CARD} The tag is:\n</think>\nDone.",
        f"{CARD} 推理在</think>标签处结束。",
        f"<think> is the opening tag. {CARD}",
        f"<think> and </think> enclose the reasoning. {CARD}",
    ]
    expected = {text: text for text in texts} | {
        "Let me see.\n</think>\n\nyes": "yes",
        "Let me see.</think>yes it is": "yes it is",
        "<think> let me see </think> yes": "yes",
        "<think>I end with the </think> tag.\n</think>\nYes": "Yes",
        f"Let me see.\n</think>\n{texts[0]}": texts[0],
    }
    app = serve(models={"m": fake(lambda body: body["messages"][-1]["content"])})
    cases = [{"input": text} for text in expected]
    items = app.evaluate("cases", model="m", cases=cases, scorers=[{"type": "pii"}])["items"]
    assert [item["output"] for item in items] == [*expected.values()]
    assert items[0]["scores"]["pii"] == 1


@pytest.mark.parametrize(
    ("server_class", "content"),
    [
        (FakeVertex, b'"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]'),
        (FakeEndpoint, b'"predictions": {"choices": [{"message": {"content": "Hi"}}]}'),
    ],
)
def test_vertex_replies_may_have_non_standard_json(server_class, content):
    with server_class(
        FakeReply(raw=b'{%s, "score": NaN, "preview": "\\ud83d"}' % content)
    ) as server:
        assert send_call(server.build_config()).text == "Hi"
