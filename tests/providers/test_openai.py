"""Behaviour specific to OpenAI, Azure and compatible servers."""

import gzip
import time
from email.utils import formatdate

import pytest

from driftgauge.models.session import Session
from driftgauge.providers.errors import is_possibly_billed, parse_retry_after
from driftgauge.serialization.records import to_json_value
from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.model_calls import (
    build_call,
    get_reply_or_error,
    run_with_catalog,
    send_call,
    send_calls,
)


@pytest.fixture
def fake():
    with FakeOpenAI() as server:
        yield server


def build_rejecting_responder(*names, message="Unsupported parameter."):
    def build_reply(body):
        name = next((name for name in names if name in body), None)
        return FakeReply(status=400, error={"param": name, "message": message}) if name else "B"

    return build_reply


def build_completion(message, **choice):
    return FakeReply(raw={"choices": [{"message": message, "finish_reason": "stop", **choice}]})


@pytest.mark.parametrize("route", [{}, {"api_version": "1"}])
def test_base_url_receives_no_environment_credentials(fake, monkeypatch, route):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: ambient\nAuthorization: Bearer ambient")
    monkeypatch.setenv("OWN_KEY", "own")
    send_call(fake.build_config(headers={"X-Title": "mine"}, **route))
    send_call(fake.build_config(api_key_env="OWN_KEY", **route))
    send_call(fake.build_config(headers={"authorization": "Basic abc"}, **route))
    assert "ambient" not in str(fake.headers)
    keys = [headers.getall("Authorization", []) for headers in fake.headers]
    assert keys == [[], [] if route else ["Bearer own"], ["Basic abc"]]
    assert "unused" not in str(fake.headers)
    assert fake.headers[0]["X-Title"] == "mine"


def test_a_caller_named_model_uses_the_environment(fake, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
    run_with_catalog(
        lambda catalog: Session(catalog).request_complete_reply("openai/ft:x:y", build_call())
    )
    assert fake.requests[0]["model"] == "ft:x:y"
    assert fake.headers[0].getall("Authorization") == ["Bearer ambient"]
    assert fake.headers[0]["OpenAI-Organization"] == "org"
    assert "stainless" not in str(fake.headers).lower()


def test_azure_routes_by_deployment(fake, monkeypatch):
    monkeypatch.setenv("KEY", "azure-key")
    model = fake.build_config(
        base_url=fake.url.removesuffix("v1"), api_version="v", api_key_env="KEY"
    )
    send_call(model, build_call(params={"max_tokens": 5}))
    assert fake.paths == ["/openai/deployments/fake/chat/completions?api-version=v"]
    assert (fake.headers[0]["api-key"], fake.headers[0].get("Authorization")) == ("azure-key", None)
    assert fake.requests[0]["max_completion_tokens"] == 5


def test_adaptation_is_cached_and_noted_per_session(fake):
    fake.respond = build_rejecting_responder("temperature", "max_tokens")

    async def run_calls(catalog):
        sessions = [Session(catalog) for _ in range(3)]
        for session, params in zip(sessions, [rejected_params, rejected_params, {}], strict=True):
            await session.request_complete_reply("m", build_call(params=params))
        return sessions

    rejected_params = {"temperature": 0, "max_tokens": 5}
    first, second, third = run_with_catalog(run_calls, fake.build_config(max_retries=0))
    assert [session.get_usage().calls for session in (first, second, third)] == [3, 1, 1]
    assert (second.notes, third.notes) == (first.notes, [])
    assert first.notes == [
        "m rejected temperature, so it was left out",
        "m rejected max_tokens, so max_completion_tokens was sent",
    ]
    assert fake.requests[3]["max_completion_tokens"] == 5


def test_omits_max_tokens_when_both_names_are_rejected(fake):
    fake.respond = build_rejecting_responder("max_tokens", "max_completion_tokens")
    assert send_call(fake.build_config(), build_call(params={"max_tokens": 5})).text == "B"
    assert set(fake.requests[-1]) == {"model", "messages"}


def test_reduces_top_logprobs_before_omitting(fake):
    error = {"param": "top_logprobs", "message": "Invalid value: must be less than or equal to 5."}
    fake.respond = lambda body: (
        FakeReply(status=400, error=error) if body["top_logprobs"] > 5 else "B"
    )
    send_call(fake.build_config(), build_call(logprobs=True))
    assert [body["top_logprobs"] for body in fake.requests] == [20, 5]


@pytest.mark.parametrize(
    "error",
    [
        {"param": "max_tokens", "message": "max_tokens is too large: 900000."},
        {"param": "temperature", "message": "temperature must be in the range 0 to 1"},
        {"param": "messages[0].content", "message": "Cannot read 'the temperature of Mars'"},
        {"message": "[{'msg': 'Field required', 'input': {'temperature': 2}}]"},
    ],
)
def test_invalid_value_causes_no_adaptation(fake, error):
    fake.respond = FakeReply(status=400, error=error)
    failure = send_call(
        fake.build_config(), build_call(params={"max_tokens": 900_000, "temperature": 2})
    )
    assert (failure.reason, fake.calls) == ("rejected", 1)


def test_rejected_effort_does_not_affect_other_efforts(fake):
    error = FakeReply(status=400, error={"param": "reasoning_effort"})
    fake.respond = lambda body: error if body.get("reasoning_effort") == "none" else "B"

    async def run_calls(catalog):
        for effort in ("none", "high"):
            await get_reply_or_error(
                Session(catalog), build_call(params={"reasoning_effort": effort})
            )

    run_with_catalog(run_calls, fake.build_config())
    assert [body.get("reasoning_effort") for body in fake.requests] == ["none", None, "high"]


def test_request_params_override_configured_params(fake):
    settings = {"params": {"max_tokens": 1, "top_p": 0.5}, "extra_body": {"top_k": 3}}
    call = build_call(params={"temperature": 0, "max_tokens": 99}, seed=2**40 + 7)
    send_call(fake.build_config(max_output_tokens=50, **settings), call)
    sent = {"temperature": 0, "top_p": 0.5, "top_k": 3, "max_tokens": 50, "seed": 7}
    assert fake.requests[0].items() >= sent.items()


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (FakeReply(None, refusal="I can't."), "refused"),
        (FakeReply(status=400, error={"code": "content_filter", "param": "prompt"}), "filtered"),
        (FakeReply(status=403, error={"message": "Your input was flagged"}), "filtered"),
        (FakeReply(status=400, error={"message": "Could not finish the message"}), "truncated"),
        (FakeReply(status=400, error={"type": "exceed_context_size_error"}), "context_overflow"),
        (
            FakeReply(status=400, raw={"object": "error", "message": "context length"}),
            "context_overflow",
        ),
        (FakeReply(status=404, raw={"error": "model 'x' not found"}), "not_found"),
        (FakeReply(status=429, error={"code": "project_spend_limit_exceeded"}), "quota"),
        (FakeReply(error={"code": 402}), "quota"),
        (FakeReply(error={"code": 429}), "rate_limited"),
        (build_completion({"content": "B"}, finish_reason="error"), "error_in_reply"),
        (build_completion({"content": None, "tool_calls": [{}]}), "tool_call"),
        (
            build_completion({"content": None, "reasoning": "B"}, finish_reason="length"),
            "truncated",
        ),
        (build_completion({"content": 7}), "bad_reply"),
        (FakeReply("<think>It may be B"), "truncated"),
    ],
)
def test_classifies_failure_reason(fake, answer, reason):
    fake.respond = answer
    assert send_call(fake.build_config(max_retries=0)).reason == reason


def test_accepts_empty_content(fake):
    fake.respond = ""
    assert send_call(fake.build_config()).text == ""


def test_drops_logprobs_of_reasoning_content(fake):
    tokens = [{"token": text, "logprob": -1} for text in ("4", "?", "</think>", "4", "<|end|>")]
    message = {"content": "4", "reasoning_content": "4?"}
    fake.respond = build_completion(message, logprobs={"content": tokens})
    assert [token.text for token in send_call(fake.build_config()).tokens] == ["4", "<|end|>"]


def test_drops_logprobs_of_code_fence(fake):
    fake.respond = FakeReply("{}", logprobs=[("```", {}), ("json\n", {}), ("{}", {})])
    assert [token.text for token in send_call(fake.build_config()).tokens] == ["{}"]


def test_web_search_goes_through_responses_and_stores_nothing(fake):
    def build_message(text, phase):
        content = [{"type": "output_text", "text": text}]
        return {"type": "message", "phase": phase, "content": content}

    output = [
        build_message("Looking.", "commentary"),
        {"type": "web_search_call"},
        build_message("C", None),
    ]
    fake.respond = FakeReply(
        raw={"output": output, "usage": {"input_tokens": 1, "output_tokens": 1}}
    )
    call = build_call(grounding=True, seed=1, params={"max_tokens": 5})
    (reply,), session = send_calls(fake.build_config(), [call])
    assert (reply.text, session.notes, fake.paths) == ("C", [], ["/v1/responses"])
    assert fake.requests[0] == {
        "model": "fake",
        "input": to_json_value(call.messages),
        "max_output_tokens": 16,
        "store": False,
        "tools": [{"type": "web_search"}],
    }


@pytest.mark.parametrize(
    "answer", [FakeReply(status=404), FakeReply(status=400, error={"message": "No tools"})]
)
def test_a_server_without_web_search_fails_clearly(fake, answer):
    fake.respond = answer
    assert send_call(fake.build_config(), build_call(grounding=True)).reason == "no_grounding"


@pytest.mark.parametrize(
    ("answer", "call", "note"),
    [
        (FakeReply("B"), build_call(grounding=True), "without it"),
        (FakeReply("B", usage=None), build_call(), "estimated"),
    ],
)
def test_notes_missing_search_and_estimated_usage(fake, answer, call, note):
    fake.respond = answer
    assert note in send_calls(fake.build_config(), [call])[1].notes[0]


@pytest.mark.parametrize("closed", [True, False])
def test_schema_is_strict_only_without_additional_properties(fake, closed):
    inner = {"type": "object", "properties": {}, "additionalProperties": not closed}
    schema = {**inner, "properties": {"a": inner}, "required": ["a"], "additionalProperties": False}
    send_call(fake.build_config(), build_call(json_schema=schema))
    assert fake.requests[0]["response_format"]["json_schema"]["strict"] is closed


@pytest.mark.parametrize("route", [{}, {"api_version": "1"}])
def test_connection_error_omits_url(route):
    with FakeOpenAI() as stopped_server:
        pass
    failure = send_call(stopped_server.build_config(max_retries=0, **route))
    assert not is_possibly_billed(failure)
    assert failure.detail.startswith("m: The connection failed (ConnectionRefusedError). Check")


def test_every_form_of_retry_after_is_read():
    assert parse_retry_after({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert parse_retry_after({"retry-after": "1.5"}) == 1.5
    assert (
        3000
        < parse_retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)})
        <= 3600
    )
    assert parse_retry_after({"retry-after": "soon"}) is None


def test_uses_proxy_from_environment(fake, monkeypatch):
    monkeypatch.setenv("http_proxy", fake.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "elsewhere")
    with FakeOpenAI() as upstream:
        send_call(upstream.build_config())
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        send_call(upstream.build_config())
    assert (fake.calls, upstream.calls) == (1, 1)


def test_size_limit_applies_to_decompressed_reply(fake):
    fake.respond = FakeReply(
        raw=gzip.compress(b" " * 2**26, 1), headers={"Content-Encoding": "gzip"}
    )
    assert send_call(fake.build_config()).reason == "reply_too_large"
