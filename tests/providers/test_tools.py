"""Tools, roles, parts and response formats in each provider's wire format."""

from dataclasses import replace

import pytest

from driftgauge.core.message import Message, ToolCall, parse_openai_message
from driftgauge.models.session import Session
from driftgauge.providers.types import Call
from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.fake_vertex import FakeApp, FakeEndpoint, FakeVertex
from tests.support.model_calls import build_call, run_with_catalog, send_call

CITY_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY_SCHEMA}}]
CITIES = [{"city": "Oslo"}, {"city": "Rome"}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk0"}}
IMAGE_MESSAGE = parse_openai_message(
    {"role": "user", "content": [{"type": "text", "text": "What?"}, IMAGE]}
)
RESPONSE_FORMAT = {"type": "json_schema", "json_schema": {"name": "place", "schema": CITY_SCHEMA}}


def capture_tool_result_request(server, **settings):
    """Return the request body that contains the results of two tool calls."""

    async def run_tool_loop(catalog):
        session, call = Session(catalog), build_call("Where is it warmer?", tools=TOOLS)
        calls = (await session.request_complete_reply("m", call)).tool_calls
        assert [tool_call.parsed_arguments for tool_call in calls] == CITIES
        assert len({tool_call.id for tool_call in calls}) == 2
        results = [
            Message("tool", tool_call.parsed_arguments["city"], tool_call_id=tool_call.id)
            for tool_call in calls
        ]
        messages = [*call.messages, Message("assistant", tool_calls=calls), *results]
        await session.request_complete_reply("m", replace(call, messages=messages))

    with server(FakeReply(None, tool_calls=[("weather", city) for city in CITIES])) as fake:
        run_with_catalog(run_tool_loop, fake.build_config(**settings))
    return fake.requests[1]


def capture_request(server, call, **settings):
    with server() as fake:
        assert send_call(fake.build_config(**settings), call).text == "B"
    return fake.requests[-1]


@pytest.mark.parametrize("server", [FakeOpenAI, FakeEndpoint])
def test_tools_in_a_chat_completion(server):
    body = capture_tool_result_request(server)
    body = body.get("instances", [body])[0]
    _, assistant_turn, *results = body["messages"]
    assert (body["tools"], assistant_turn["content"]) == (TOOLS, None)
    assert [result["tool_call_id"] for result in results] == [
        c["id"] for c in assistant_turn["tool_calls"]
    ]


def test_responses_api_replays_encrypted_reasoning():
    body = capture_tool_result_request(FakeOpenAI, api="responses")
    assert body["tools"] == [{"type": "function", "strict": False, **TOOLS[0]["function"]}]
    _, reasoning, call, _, result, _ = body["input"]
    assert (reasoning["encrypted_content"], call["type"]) == ("sealed", "function_call")
    assert result == {"type": "function_call_output", "call_id": call["call_id"], "output": "Oslo"}


def test_gemini_receives_signature_and_grouped_results():
    body = capture_tool_result_request(FakeVertex)
    (declared,) = body["tools"][0]["functionDeclarations"]
    assert CITY_SCHEMA in declared.values()
    _, assistant_turn, results = body["contents"]
    assert [part.get("thoughtSignature") for part in assistant_turn["parts"]] == ["c2VhbGVk", None]
    function_responses = [part["functionResponse"] for part in results["parts"]]
    assert function_responses == [
        {"name": "weather", "response": {"output": c["city"]}} for c in CITIES
    ]


def test_logged_tool_call_gets_placeholder_signature():
    logged = Message("assistant", tool_calls=[ToolCall("weather", "{}", "1")])
    messages = [Message("user", "Hi"), logged, Message("tool", "Warm", tool_call_id="1")]
    (part,) = capture_request(FakeVertex, Call(messages))["contents"][1]["parts"]
    assert part["thoughtSignature"] == "skip_thought_signature_validator"


def test_extracts_application_tool_calls():
    with FakeApp(FakeReply(None, tool_calls=[("weather", CITIES[0])])) as fake:
        reply = send_call(fake.build_config(tool_calls="steps[*].call"))
    assert (reply.text, [*map(str, reply.tool_calls)]) == ("", ['weather({"city":"Oslo"})'])


def test_parts_roles_and_formats_reach_each_provider():
    call = replace(
        build_call(params={"response_format": RESPONSE_FORMAT}),
        messages=[Message("developer", "Be brief"), IMAGE_MESSAGE],
    )
    chat = capture_request(FakeOpenAI, call)
    assert [turn["role"] for turn in chat["messages"]] == ["developer", "user"]
    assert (chat["messages"][1]["content"][1], chat["response_format"]) == (IMAGE, RESPONSE_FORMAT)

    responses = capture_request(FakeOpenAI, call, api="responses")
    assert [p["type"] for p in responses["input"][1]["content"]] == ["input_text", "input_image"]
    assert responses["text"]["format"] == {"type": "json_schema", **RESPONSE_FORMAT["json_schema"]}

    gemini = capture_request(FakeVertex, call)
    assert gemini["systemInstruction"]["parts"] == [{"text": "Be brief"}]
    assert set(gemini["contents"][0]["parts"][1]["inlineData"].values()) == {"image/png", "aGk0"}
    assert gemini["generationConfig"]["responseJsonSchema"] == CITY_SCHEMA


def test_rejected_developer_role_falls_back_to_system():
    error = FakeReply(status=400, error={"message": "Unexpected message role."})
    with FakeOpenAI(lambda body: error if "developer" in str(body) else "B") as fake:
        send_call(
            fake.build_config(), Call([Message("developer", "Be brief"), Message("user", "Hi")])
        )
    assert [body["messages"][0]["role"] for body in fake.requests] == ["developer", "system"]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (build_call(tools=TOOLS), "tools"),
        (Call([IMAGE_MESSAGE]), "image_url"),
        (build_call(params={"response_format": RESPONSE_FORMAT}), "response_format"),
    ],
)
def test_error_names_unsupported_input(call, named):
    with FakeApp() as fake:
        assert named in send_call(fake.build_config(body={"question": "{prompt}"}), call).detail
    assert fake.calls == 0
