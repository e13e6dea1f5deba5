"""Behaviour common to all providers, using their real SDKs against fake servers."""

import math

import orjson
import pytest

from driftgauge.core.message import Message
from driftgauge.core.report import Usage
from driftgauge.providers import errors
from driftgauge.providers.types import Call, TruncatedReplyError
from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.fake_vertex import TOKEN_VARIABLE, FakeApp, FakeEndpoint, FakeVertex
from tests.support.model_calls import build_call, send_call, send_calls

KEY_SETTINGS = {"api_key_env": TOKEN_VARIABLE}
MODELS = {
    "chat": (FakeOpenAI, KEY_SETTINGS),
    "responses": (FakeOpenAI, KEY_SETTINGS | {"api": "responses"}),
    "azure": (FakeOpenAI, KEY_SETTINGS | {"api_version": "2024-10-21"}),
    "gemini": (FakeVertex, {}),
    "endpoint": (FakeEndpoint, {}),
}
PROVIDERS = MODELS | {"http": (FakeApp, KEY_SETTINGS)}


def build_server_fixture(providers):
    @pytest.fixture(params=providers)
    def fixture(request):
        server, settings = providers[request.param]
        with server() as fake:
            fake.model = fake.build_config(**settings)
            yield fake

    return fixture


provider_server, model_server = build_server_fixture(PROVIDERS), build_server_fixture(MODELS)


def build_sequential_responder(*answers):
    remaining = iter(answers)
    return lambda body: next(remaining)


def test_sends_full_conversation(provider_server):
    turns = [("system", "Be brief"), ("user", "Où?"), ("assistant", "東京"), ("user", "{prompt}")]
    provider_server.respond = "Blå"
    reply = send_call(provider_server.model, Call([Message(role, text) for role, text in turns]))
    assert (reply.text, reply.version) == ("Blå", "fake-1")
    sent = orjson.dumps(provider_server.requests).decode()
    assert all(text in sent for _, text in turns)
    assert any("vertex-token-1234" in value for value in provider_server.headers[0].values())


@pytest.mark.parametrize(
    ("error_reply", "reason"),
    [
        (FakeReply(status=500), "provider_error"),
        (FakeReply(status=503, raw=b"<html>Down</html>"), "provider_error"),
        (FakeReply(status=429), "rate_limited"),
        (FakeReply(reset=True), "connection"),
        (FakeReply(raw=b'{"choices": [{"mess'), "bad_reply"),
        (FakeReply(raw=[1]), "bad_reply"),
        (FakeReply(raw={}), "bad_reply"),
        (FakeReply(text=None), "bad_reply"),
        (FakeReply(error={"code": 502, "message": "Upstream died"}), "error_in_reply"),
    ],
)
def test_transient_error_is_retried_max_retries_times(provider_server, error_reply, reason):
    provider_server.respond = error_reply
    (failure,), session = send_calls(provider_server.model | {"max_retries": 2}, [build_call()])
    assert failure.reason == reason
    assert provider_server.calls == session.get_usage().calls == 3
    assert session.failures["m"].reason == reason


def test_retry_returns_reply(provider_server):
    provider_server.respond = build_sequential_responder(
        FakeReply(status=500), FakeReply(reset=True), "Yes"
    )
    assert send_call(provider_server.model).text == "Yes"


@pytest.mark.parametrize(
    ("error_reply", "reason"),
    [
        (FakeReply(status=401), "auth"),
        (FakeReply(status=402), "quota"),
        (FakeReply(status=429, error={"code": "insufficient_quota"}), "quota"),
        (FakeReply(status=429, headers={"Retry-After": "86400"}), "rate_limited"),
        (FakeReply(status=307, headers={"Location": "/elsewhere"}), "redirect"),
    ],
)
def test_fatal_error_stops_all_calls(provider_server, error_reply, reason):
    provider_server.respond = error_reply
    outcomes, session = send_calls(
        provider_server.model | {"max_concurrency": 1}, [build_call()] * 20
    )
    assert (
        {failure.reason for failure in outcomes} == {reason} == {session.fatal_errors["m"].reason}
    )
    assert provider_server.calls == 1


def test_unresponsive_server_times_out(provider_server):
    provider_server.respond = FakeReply(delay=60)
    (failure,), session = send_calls(
        provider_server.model | {"timeout_seconds": 0.02}, [build_call()]
    )
    assert (failure.reason, session.get_usage().calls) == ("timeout", 3)


def test_rejects_unbounded_reply(provider_server, monkeypatch):
    monkeypatch.setattr(errors, "MAX_REPLY_BYTES", 2**21)
    provider_server.respond = FakeReply(endless=True)
    assert (send_call(provider_server.model).reason, provider_server.calls) == (
        "reply_too_large",
        1,
    )


def test_masks_key_echoed_in_error(provider_server):
    provider_server.respond = FakeReply(
        status=401, error={"message": "Bad key vertex-token-1234, sk-ab***yz."}
    )
    assert send_call(provider_server.model).detail.endswith("HTTP 401: Bad key [secret], [secret]")


def test_thinking_is_removed(provider_server):
    provider_server.respond = "<think>Well, maybe</think>Blue sky"
    if isinstance(provider_server, FakeApp):  # an application's output is never modified
        assert send_call(provider_server.model).text == provider_server.respond
        return
    assert send_call(provider_server.model).text == "Blue sky"


def test_context_overflow_fails_only_one_call(provider_server):
    message = "The maximum context length is 8192 tokens, and max_tokens asks for more."
    provider_server.respond = FakeReply(status=400, error={"message": message})
    outcomes, session = send_calls(
        provider_server.model, [build_call(params={"max_tokens": 9})] * 20
    )
    assert {failure.reason for failure in outcomes} == {"context_overflow"}
    assert (provider_server.calls, session.failures, session.fatal_errors) == (20, {}, {})


def test_usage_includes_thinking_tokens(model_server):
    model_server.respond = FakeReply("Yes", usage=(11, 7))
    _, session = send_calls(
        model_server.model | {"price": {"input": 1, "output": 10}}, [build_call()] * 2
    )
    assert session.get_usage() == Usage(calls=2, input_tokens=22, output_tokens=14, cost_usd=162e-6)


@pytest.mark.parametrize("text", [None, "The answer i"])
def test_truncated_reply_is_charged(model_server, text):
    model_server.respond = FakeReply(text, finish="length")
    (failure,), session = send_calls(model_server.model, [build_call()])
    assert isinstance(failure, TruncatedReplyError)
    assert failure.text == (text or "")
    assert (model_server.calls, session.get_usage().input_tokens, session.failures) == (1, 10, {})


def test_filtered_reply_has_filtered_reason(model_server):
    model_server.respond = FakeReply(None, finish="content_filter")
    assert send_call(model_server.model).reason == "filtered"


def test_logprobs_include_alternatives(model_server):
    model_server.respond = FakeReply(
        "4!", logprobs=[("4", {"4": -0.5, "5": -1.0}), ("!", {"!": 0.0})]
    )
    first, second = send_call(model_server.model, build_call(logprobs=True)).tokens
    assert (first.text, first.alternatives) == ("4", {"4": -0.5, "5": -1.0})
    assert math.exp(second.alternatives["!"]) == 1


@pytest.mark.parametrize(
    ("word", "status", "message", "options"),
    [
        ("temperature", 400, "'temperature' does not support 0", {"params": {"temperature": 0}}),
        ("logprobs", 403, "You are not allowed to request logprobs", {"logprobs": True}),
        ("logprobs", 400, "Logprobs is not supported for this model", {"logprobs": True}),
        ("schema", 400, "json_schema is not supported", {"json_schema": {"type": "object"}}),
        ("think|reason", 400, "Unknown reasoning_effort", {"params": {"reasoning_effort": "low"}}),
    ],
)
def test_rejected_parameter_is_omitted_without_using_retry(
    model_server, word, status, message, options
):
    def build_reply(body):
        sent = any(keyword in str(body).lower() for keyword in word.split("|"))
        return FakeReply(status=status, error={"message": message}) if sent else "Fine"

    model_server.respond = build_reply
    replies, session = send_calls(
        model_server.model | {"max_retries": 0}, [build_call(**options)] * 80
    )
    assert {reply.text for reply in replies} == {"Fine"}
    assert model_server.calls <= 80 + 32
    (note,) = session.notes
    assert note.startswith("m rejected")


def test_unset_parameters_are_not_sent(model_server):
    send_call(model_server.model)
    sent = str(model_server.requests[0]).lower()
    unset_names = ["'n'", "candidatecount", "temperature", "top_p", "seed", "logprobs", "tokens"]
    assert [word for word in unset_names if word in sent] == []
