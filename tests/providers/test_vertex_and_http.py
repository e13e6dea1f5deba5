"""Behaviour specific to the `vertex` and `http` providers."""

import google.auth
import pytest
from google.auth.credentials import Credentials
from google.auth.exceptions import DefaultCredentialsError

from driftgauge.core.message import parse_openai_message
from driftgauge.providers.types import Call, Params
from tests.support.fake_openai import FakeReply
from tests.support.fake_vertex import FakeApp, FakeEndpoint, FakeVertex
from tests.support.model_calls import build_call, send_call, send_calls


def test_gemini_request_has_safety_search_and_json_settings():
    schema = {"type": "object"}
    call = build_call(
        params={"max_tokens": 9, "stop": ["."]}, seed=7, json_schema=schema, grounding=True
    )
    with FakeVertex() as fake:
        send_call(fake.build_config(), call)
        send_call(fake.build_config(safety="default"))
    path = "/v1/projects/p/locations/global/publishers/google/models/gemini-fake:generateContent"
    configured_request, default_request = fake.requests
    assert fake.paths[0] == path
    assert [setting["threshold"] for setting in configured_request["safetySettings"]] == ["OFF"] * 4
    assert configured_request["tools"] == [{"googleSearch": {}}]
    assert configured_request["generationConfig"] == {
        "maxOutputTokens": 9,
        "stopSequences": ["."],
        "seed": 7,
        "responseMimeType": "application/json",
        "responseJsonSchema": schema,
    }
    assert not default_request.keys() & {"safetySettings", "tools"}


def test_gemini_omits_json_schema_to_keep_search():
    error = {"message": "controlled generation is not supported with google_search tool"}

    def build_reply(body):
        return FakeReply(status=400, error=error) if "responseMimeType" in str(body) else "B"

    with FakeVertex(build_reply) as fake:
        assert (
            send_call(
                fake.build_config(), build_call(json_schema={"type": "object"}, grounding=True)
            ).text
            == "B"
        )
    assert "tools" in fake.requests[-1]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "filtered"),
        ({"candidates": [{"finishReason": "RECITATION"}]}, "filtered"),
        ({"candidates": [{"finishReason": "CONTINUATION"}]}, "truncated"),
        ({"candidates": [{"finishReason": "OTHER"}]}, "error_in_reply"),
    ],
)
def test_classifies_gemini_failure_in_http_200(body, reason):
    with FakeVertex(FakeReply(raw=body)) as fake:
        assert (send_call(fake.build_config()).reason, fake.calls) == (reason, 1)


def build_config_without_token(fake):
    return {
        k: v for k, v in fake.build_config().items() if k not in ("access_token_env", "project")
    }


@pytest.mark.parametrize("server", [FakeVertex, FakeEndpoint])
def test_default_credentials_are_refreshed_once(server, monkeypatch):
    refreshes = []

    class Fresh(Credentials):
        def refresh(self, request):
            refreshes.append(request)
            self.token = "fresh"

    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
    monkeypatch.setattr(google.auth, "default", lambda **_: (Fresh(), "found"))
    with server() as fake:
        send_calls(build_config_without_token(fake), [build_call()] * 5)
    assert [headers["Authorization"] for headers in fake.headers] == ["Bearer fresh"] * 5
    assert (len(refreshes), fake.paths[0].split("/")[3]) == (1, "found")


def test_missing_credentials_fail_once_with_remedy(monkeypatch):
    searches = []

    def raise_missing_credentials(**_):
        searches.append(1)
        raise DefaultCredentialsError

    monkeypatch.setattr(google.auth, "default", raise_missing_credentials)
    with FakeVertex() as fake:
        failures, session = send_calls(build_config_without_token(fake), [build_call()] * 5)
    assert all("gcloud auth" in failure.detail for failure in failures)
    assert (session.fatal_errors["m"].reason, len(searches)) == ("auth", 1)


def test_endpoint_receives_chat_completion_request():
    with FakeEndpoint() as fake:
        send_call(fake.build_config(), build_call("Hi", params={"max_tokens": 5}))
    assert fake.paths[0].startswith("/v1/projects/p/locations/us-central1/endpoints/123:predict")
    (instance,) = fake.requests[0]["instances"]
    messages = [{"role": "user", "content": "Hi"}]
    assert instance == {"@requestFormat": "chatCompletions", "messages": messages, "max_tokens": 5}


def test_endpoint_supports_custom_instance_format():
    with FakeEndpoint(FakeReply(raw={"predictions": [{"text": "Paris"}]})) as fake:
        settings = {"instance": {"q": "{prompt}"}, "extra_body": {"parameters": {"k": 1}}}
        assert (
            send_call(fake.build_config(output="text", **settings), build_call("France?")).text
            == "Paris"
        )
    assert fake.requests == [{"instances": [{"q": "France?"}], "parameters": {"k": 1}}]


def test_body_template_renders_once_and_preserves_types():
    body = {
        "q": [r"Q: {prompt} \{other}"],
        "all": "{messages}",
        "before": "{history}",
        "t": "{temperature}",
        "unset": "{top_p}",
        "k": 3,
    }
    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": '"{system}"\n'}]
    with FakeApp() as fake:
        reply = send_call(
            fake.build_config(body=body),
            Call([*map(parse_openai_message, messages)], Params(temperature=0)),
        )
    question = 'Q: "{system}"\n {other}'
    assert fake.requests == [
        {"q": [question], "all": messages, "before": messages[:1], "t": 0, "k": 3}
    ]
    assert (reply.contexts, reply.notes) == (["One.", "Two."], [])


def test_notes_values_without_body_placeholder():
    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "Q"}]
    with FakeApp() as fake:
        reply = send_call(
            fake.build_config(body={"q": "{prompt}"}),
            Call([*map(parse_openai_message, messages)], Params(temperature=0)),
        )
    assert "temperature" in reply.notes[0]
    assert "the system prompt" in reply.notes[1]


def test_unmatched_output_path_is_an_error():
    with FakeApp() as fake:
        failure = send_call(fake.build_config(output="reply", max_retries=0))
        assert send_call(fake.build_config(contexts="documents")).contexts is None
    assert "no text at `reply`. Its keys are: answer, sources, build" in failure.detail


def test_accepts_plain_text_reply_and_ignores_cookies():
    with FakeApp(FakeReply(raw="Så".encode(), headers={"Set-Cookie": "chat=1"})) as fake:
        url = fake.url.replace("127.0.0.1", "localhost")
        replies, _ = send_calls(
            {"provider": "http", "url": url, "max_concurrency": 1}, [build_call()] * 2
        )
    assert replies[1].text == "Så"
    assert "Cookie" not in fake.headers[1]


def test_application_404_is_not_fatal():
    with FakeApp(lambda body: FakeReply(status=404) if body["question"] == "?" else "B") as fake:
        (_, reply), _ = send_calls(
            fake.build_config(max_concurrency=1), [build_call("?"), build_call()]
        )
    assert reply.text == "B"


def test_grounding_without_web_search_makes_no_call():
    with FakeApp() as fake:
        assert (send_call(fake.build_config(), build_call(grounding=True)).reason, fake.calls) == (
            "no_grounding",
            0,
        )
