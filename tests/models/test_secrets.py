"""A secret in an application's settings is masked when the application echoes it."""

import base64
import html
import json
import logging
from urllib.parse import quote, quote_plus

import pytest

from tests.support.fake_openai import FakeReply
from tests.support.fake_server import FakeServer

SECRET = "Zq81xLm3Vt7w"
SPECIAL = 'p@ss "w0rd"/é&1'
BASIC = base64.b64encode(f"ann:{SECRET}".encode()).decode()
REQUEST = {"model": "m", "cases": [{"input": "Hi"}], "scorers": [{"type": "refusal"}]}

# The settings, the environment, and the text that the application echoes.
SCENARIOS = {
    "literal": ({"body": {"api_key": SECRET}}, {}, SECRET),
    "word": ({"body": {"password": "swordfish"}}, {}, "swordfish"),
    "number": ({"body": {"pin": 48219377}}, {}, "48219377"),
    "nested": ({"body": {"auth": [{"value": SECRET}]}}, {}, SECRET),
    "pair": ({"body": {"inputs": [{"name": "apiKey", "value": SECRET}]}}, {}, SECRET),
    "json string": ({"body": {"config": json.dumps({"clientSecret": SECRET})}}, {}, SECRET),
    "known format": ({"body": {"github": "ghp_" + SECRET * 3}}, {}, "ghp_" + SECRET * 3),
    "variable": ({"body": {"github": SECRET}}, {"GH_PAT": SECRET}, SECRET),
    "any variable": ({"body": {"note": f"Use {SECRET}."}}, {"GITHUB": SECRET}, SECRET),
    "header variable": ({"headers": {"X-Github": SECRET}}, {"GITHUB": SECRET}, SECRET),
    "path variable": ({"url": f"/hooks/{SECRET}"}, {"HOOK": SECRET}, SECRET),
    "path literal": ({"url": f"/hooks/{SECRET * 2}"}, {}, SECRET * 2),
    "query": ({"url": f"/?pat={SECRET}"}, {}, SECRET),
    "basic": ({"headers": {"Authorization": f"Basic {BASIC}"}}, {}, SECRET),
    "url-encoded": ({"body": {"password": SPECIAL}}, {}, quote_plus(SPECIAL)),
    "json-escaped": ({"body": {"password": SPECIAL}}, {}, json.dumps(SPECIAL)[1:-1]),
}


@pytest.fixture
def start_application(stack, serve):
    def start(settings, echoed_text):
        application = stack.enter_context(
            FakeServer(FakeReply(raw=f"Got {echoed_text} ok".encode()))
        )
        model = {
            **settings,
            "provider": "http",
            "url": application.url + settings.get("url", ""),
            "body": {"prompt": "{prompt}", **settings.get("body", {})},
        }
        return application, serve(models={"m": model})

    return start


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_an_echoed_secret_is_masked(start_application, monkeypatch, caplog, scenario):
    settings, environment, echoed_text = SCENARIOS[scenario]
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    caplog.set_level(logging.INFO, "driftgauge")
    application, app = start_application(settings, echoed_text)
    report = app.evaluate("cases", **REQUEST)
    assert report["items"][0]["output"] == "Got [secret] ok"
    application.respond = FakeReply(status=401, error={"message": f"Got {echoed_text} ok"})
    problem = app.evaluate("cases", 502, **REQUEST)
    assert "Got [secret] ok" in problem["detail"]
    assert echoed_text not in str([report, problem, *map(vars, caplog.records)])


def test_ordinary_settings_are_not_masked(start_application, monkeypatch):
    monkeypatch.setenv("MODEL", "gpt-4o-mini-2024-07-18")
    body = {
        "model": "gpt-4o-mini-2024-07-18",
        "max_tokens": 100000,
        "filter": {"key": "category"},
        "author": "Tolkien",
    }
    text = "gpt-4o-mini-2024-07-18 100000 category Tolkien"
    _, app = start_application({"body": body}, text)
    assert app.evaluate("cases", **REQUEST)["items"][0]["output"] == f"Got {text} ok"


@pytest.mark.parametrize("encode", [html.escape, quote])
def test_masks_a_secret_in_json_that_is_encoded_again(serve, stack, encode):
    def echo_body(body):
        return FakeReply(status=500, raw=encode(json.dumps(body)).encode())

    application = stack.enter_context(FakeServer(echo_body))
    body = {"message": "{prompt}", "password": 'a"b&é-991x'}
    model = {"provider": "http", "url": application.url, "body": body, "max_retries": 0}
    request = {"model": "m", "cases": [{"input": "Hi"}], "scorers": [{"type": "refusal"}]}
    text = serve(models={"m": model}).post("/v1/evaluations/cases", json=request).text
    assert "[secret]" in text and "-991x" not in text
