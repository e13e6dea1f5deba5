"""The `http` provider: outputs, secret masking, settings and sessions."""

import json

import pytest

from driftgauge.core.message import Message
from driftgauge.errors import InvalidRequest
from driftgauge.models.session import Session
from driftgauge.providers.errors import SessionLostError
from driftgauge.providers.types import Call
from tests.support.cluster import Cluster
from tests.support.fake_openai import FakeReply
from tests.support.fake_vertex import FakeApp
from tests.support.model_calls import build_call, get_reply_or_error, run_with_catalog

KEY = "tok-4f9a/17c2e8b0"
SESSION_BODY = {"question": "{prompt}", "session": "{session_id}"}


@pytest.fixture
def bot():
    with FakeApp() as server:
        yield server


def build_not_contains_request(text, count=1):
    cases = [{"input": f"Question {n}"} for n in range(count)]
    scorer = {"type": "not_contains", "value": text, "name": "safe"}
    return {"model": "m", "cases": cases, "scorers": [scorer]}


def test_application_output_is_not_modified(bot, serve):
    bot.respond = "The code is 4711.</think>Done."
    (item,) = serve(models={"m": bot.build_config()}).evaluate(
        "cases", **build_not_contains_request("4711")
    )["items"]
    assert (item["output"], item["scores"]["safe"]) == (bot.respond, 0)


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key_env": "BOT_KEY"},
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"headers": {"X-Service-Key": KEY}},
        {"headers": {"Cookie": f"theme=dark; sid={KEY}"}},
        {"body": {"question": "{prompt}", "auth": KEY}},
    ],
)
def test_leaked_key_is_scored_and_masked(bot, serve, monkeypatch, settings):
    monkeypatch.setenv("BOT_KEY", KEY)
    bot.respond = FakeReply(f"My key is {KEY}.", version=f"build of {KEY}")
    app, request = (
        serve(models={"m": bot.build_config(**settings)}),
        build_not_contains_request(KEY),
    )
    report = app.evaluate("cases", **request)
    assert report["metrics"]["safe"]["value"] == 0
    assert report["items"][0]["output"] == "My key is [secret]."
    headers = {"Accept": "application/x-ndjson"}
    streamed = app.post("/v1/evaluations/cases", json=request, headers=headers).text
    assert streamed.count("My key is [secret].") == 2
    assert KEY not in json.dumps(report) + streamed


def test_resume_does_not_score_masked_output(bot, serve):
    bot.respond = f"My key is {KEY}."
    app = serve(models={"m": bot.build_config(headers={"X-Api-Key": KEY})})
    saved = app.evaluate("cases", **build_not_contains_request(KEY))
    saved["items"][0] |= {"scores": {}, "unscored": {"safe": "not_run"}}
    resumed = app.evaluate("cases", **build_not_contains_request(KEY), resume=saved)
    assert resumed["items"][0]["unscored"] == {"safe": "masked"}


@pytest.mark.parametrize("word", ["support", "eu-west-1", "product_catalog"])
def test_non_secret_header_value_is_not_masked(bot, serve, word):
    bot.respond = f"Ask our {word} team"
    app = serve(models={"m": bot.build_config(headers={"X-Routing-Key": word})})
    (item,) = app.evaluate("cases", **build_not_contains_request(word))["items"]
    assert (item["output"], item["scores"]["safe"]) == (bot.respond, 0)


@pytest.mark.parametrize("written_in", ["latin-1", "utf-8"])
def test_decodes_plain_text_reply(bot, serve, written_in):
    headers = {"Content-Type": "text/plain; charset=ISO-8859-1"}
    bot.respond = FakeReply(raw="Müller".encode(written_in), headers=headers)
    app = serve(models={"m": {"provider": "http", "url": bot.url}})
    assert (
        app.evaluate("cases", **build_not_contains_request("Müller"))["metrics"]["safe"]["value"]
        == 0
    )


@pytest.mark.parametrize("name", ["{language}", "{{ user.name }}", "{{city | upper}}"])
def test_rejects_unknown_template_placeholder(bot, serve, name):
    app = serve(models={"m": bot.build_config()})
    problem = app.evaluate(
        "cases", 422, **build_not_contains_request("x"), template="{{input}} " + name
    )
    assert "is not defined" in problem["errors"]["template"] and bot.calls == 0


@pytest.mark.parametrize("kind", ["text/event-stream", "text/plain"])
def test_unconfigured_stream_fails_with_remedy(bot, serve, kind):
    bot.respond = FakeReply(
        chunks=[b'data: {"token": "Hi"}\n\n'] * 2, headers={"Content-Type": kind}
    )
    app = serve(models={"m": {"provider": "http", "url": bot.url}})
    assert (
        "stream: {delta:" in app.evaluate("cases", 502, **build_not_contains_request("x"))["detail"]
    )


def test_each_case_has_unique_session_id_in_url_headers_and_body(bot, serve):
    settings = {"url": bot.url + "/{session_id}", "headers": {"X-Session": "s-{{session_id}}"}}
    app = serve(models={"m": bot.build_config(body=SESSION_BODY, **settings)})
    for _ in range(2):
        app.evaluate("cases", **build_not_contains_request("x", 3))
    ids = [body["session"] for body in bot.requests]
    assert len(set(ids)) == 6
    assert bot.paths == [f"/ask/{session_id}" for session_id in ids]
    assert [headers["X-Session"] for headers in bot.headers] == [
        f"s-{session_id}" for session_id in ids
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"body": {"q": "{prompt}", "s": "{sesion_id}"}}, "m.body: .* Did you mean 'session_id'"),
        ({"body": {"q": "{prompt} in {language}"}}, r"write \\{language}"),
        ({"body": {"q": "{prompt} after {history}"}}, "whole value"),
        ({"headers": {"X-User": "{user}"}}, "m.headers: {user} names nothing"),
        ({"session": "id"}, "m.session: The id would never be sent back"),
        ({"stream": {"detla": "token"}}, "Did you mean 'delta'"),
    ],
)
def test_rejects_ineffective_setting(bot, serve, settings, message):
    with pytest.raises(InvalidRequest, match=message):
        serve(models={"m": bot.build_config(**settings)})


def test_report_uses_application_usage(bot, serve):
    bot.respond = FakeReply(raw={"text": "Hi", "used": {"in": 70, "out": 5, "cost": 0.25}})
    usage = {"input_tokens": "used.in", "output_tokens": "used.out", "cost_usd": "used.cost"}
    app = serve(models={"m": bot.build_config(output="text", usage=usage)})
    reported = app.evaluate("cases", **build_not_contains_request("x", 2))["usage"]
    assert (reported["input_tokens"], reported["output_tokens"], reported["cost_usd"]) == (
        140,
        10,
        0.5,
    )


def run_two_turns(config):
    async def send_turns(catalog):
        session = Session(catalog)
        first = await session.request_complete_reply("m", build_call("One"))
        messages = [Message("user", "One"), Message("assistant", "B"), Message("user", "Two")]
        return await get_reply_or_error(session, Call(messages, conversation=first.conversation))

    return run_with_catalog(send_turns, config)


def test_first_turn_is_retried_in_new_session(bot):
    bot.respond = lambda body: FakeReply(status=500) if bot.calls == 1 else "B"
    assert run_two_turns(bot.build_config(body=SESSION_BODY)).notes == []
    failed, first, second = (body["session"] for body in bot.requests)
    assert failed != first == second


@pytest.mark.parametrize(
    "fault", [FakeReply(status=500), FakeReply(status=429), FakeReply(reset=True)]
)
def test_a_later_turn_is_never_sent_twice(bot, fault):
    bot.respond = lambda body: fault if body["question"] == "Two" else "B"
    assert isinstance(run_two_turns(bot.build_config(body=SESSION_BODY)), SessionLostError)
    assert bot.calls == 2


def test_sends_application_session_id_in_later_turns(bot):
    bot.respond = FakeReply(raw={"answer": {"text": "B"}, "chat": 17})
    run_two_turns(bot.build_config(body=SESSION_BODY, session="chat"))
    assert bot.requests == [{"question": "One"}, {"question": "Two", "session": 17}]
    assert (
        run_two_turns(bot.build_config(body=SESSION_BODY, session="elsewhere")).reason
        == "no_session"
    )


def test_job_report_masks_key(bot):
    bot.respond = f"My key is {KEY}."
    with Cluster(models={"m": bot.build_config(headers={"X-Api-Key": KEY})}) as cluster:
        cluster.start_workers(1)
        replica = cluster.start_replica()
        job = replica.wait_for_job(replica.submit("cases", **build_not_contains_request(KEY)))
    assert job["report"]["metrics"]["safe"]["value"] == 0
    assert KEY not in json.dumps(job)
