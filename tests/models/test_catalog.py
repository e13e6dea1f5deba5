"""Model lookup, settings validation, prices, metrics and thinking removal."""

import random
from itertools import pairwise

import pytest
from marshmallow import ValidationError
from prometheus_client import REGISTRY

from driftgauge.errors import InvalidRequest
from driftgauge.models import catalog
from driftgauge.models.catalog import Catalog, build_model_field
from driftgauge.models.session import Session
from driftgauge.providers.thinking import remove_thinking
from driftgauge.providers.types import Reply, Token
from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.model_calls import build_call, run_with_catalog

OPENAI = {"provider": "openai", "model": "x", "base_url": "http://127.0.0.1:1/v1"}
APP = {"provider": "http", "url": "http://127.0.0.1:1/ask"}


def build_model(config):
    return Catalog({"m": build_model_field().deserialize(config)}, {}).get_model("m")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"provider": "opneai"}, "Did you mean 'openai'"),
        (OPENAI | {"max_concurency": 3}, "Did you mean 'max_concurrency'"),
        (OPENAI | {"api_key_env": "NOT_SET_ANYWHERE"}, "NOT_SET_ANYWHERE is not set"),
        (OPENAI | {"api_key_env": "sk-hunter2"}, "that it names is not set"),
        (OPENAI | {"base_url": "http://me:hunter2@127.0.0.1/v1"}, "not in the URL"),
        (OPENAI | {"base_url": "127.0.0.1:8000"}, "Not a valid URL"),
        (OPENAI | {"headers": {"A": "hunter2\nB: c"}}, "one line"),
        (APP | {"body": {"q": "{input}"}}, "{prompt}"),
        (APP | {"output": "a..b"}, "JMESPath"),
        ({"provider": "vertex"}, "either `model` or `endpoint`"),
        ({"provider": "vertex", "endpoint": "1", "location": "global"}, "region"),
    ],
)
def test_validation_error_omits_secret(config, message):
    with pytest.raises(ValidationError, match=message) as caught:
        build_model(config)
    assert "hunter2" not in str(caught.value)


def test_identity_excludes_operational_settings_and_secrets():
    assert build_model(OPENAI).identity == build_model(OPENAI | {"max_concurrency": 2}).identity
    assert build_model(OPENAI).identity != build_model(OPENAI | {"model": "y"}).identity
    model_with_secrets = build_model(
        APP | {"url": APP["url"] + "?key=hunter2", "headers": {"A": "hunter2"}}
    )
    assert model_with_secrets.identity != build_model(APP).identity
    assert "hunter2" not in str(model_with_secrets.identity)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("locl", "Did you mean 'local'"),
        ("openai/x", "OPENAI_API_KEY"),
        ("vertex/../x", "not known"),
    ],
)
def test_an_unknown_name_gets_a_remedy(name, message, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(InvalidRequest, match=message):
        Catalog({}, {}).get_model(name)


def test_grounding_can_be_checked_before_a_run():
    build_model(OPENAI).require_web_search()
    with pytest.raises(InvalidRequest, match="no web search"):
        build_model(APP).require_web_search()


def test_dynamic_models_share_metric_label_and_are_evicted(monkeypatch):
    async def call_models(models):
        session, called_models = Session(models), []
        for index in range(10):
            await session.request_complete_reply(f"openai/m{index}", build_call())
            called_models.append(models.get_model(f"openai/m{index}"))
        await session.request_complete_reply("openai/m9", build_call())
        kept = [models.get_model(model.name) is model for model in called_models[:-5:-1]]
        assert kept == [True, True, True, False]
        return models

    def get_call_count(outcome):
        labels = {"model": "openai", "outcome": outcome}
        return REGISTRY.get_sample_value("driftgauge_model_calls_total", labels) or 0

    monkeypatch.setattr(catalog, "MAX_DYNAMIC_MODELS", 3)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    before = get_call_count("ok"), get_call_count("provider_error")
    with FakeOpenAI(lambda body: FakeReply(status=500) if fake.calls == 1 else "B") as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
        models = run_with_catalog(call_models)
    assert (get_call_count("ok"), get_call_count("provider_error")) == (
        before[0] + 11,
        before[1] + 1,
    )
    assert not models.is_configured("openai/m9")


def test_prices_are_configured_listed_or_unknown():
    assert build_model(OPENAI).calculate_cost(1000, 1000) is None
    assert build_model(OPENAI | {"price": {"input": 2, "output": 8}}).calculate_cost(
        10**6, 10**5
    ) == pytest.approx(2.8)
    assert build_model(OPENAI | {"model": "gpt-4o-mini"}).calculate_cost(
        1000, 1000
    ) == pytest.approx(0.00075)
    gemini = build_model({"provider": "vertex", "model": "gemini-3.1-pro-preview"})
    assert gemini.calculate_cost(300_000, 0) == pytest.approx(6 * gemini.calculate_cost(100_000, 0))


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("\n<think>a, b</think>\n\nSky", "Sky"),
        ("a, b</think>Sky", "Sky"),
        ("<thinking>a</thinking><think>b</think> Sky ", "Sky "),
        ("<think>a</think>Write </think> last", "Write </think> last"),
        ("Models write <think>so</think>.", "Models write <think>so</think>."),
        (" I think so", " I think so"),
    ],
)
def test_removes_thinking_from_text_and_tokens(text, answer):
    rng = random.Random(0)
    for _ in range(20):
        offsets = [0, *sorted(rng.sample(range(1, len(text)), 5)), len(text)]
        reply = Reply(text, tokens=[Token(text[a:b], {}) for a, b in pairwise(offsets)])
        remove_thinking(reply)
        assert reply.text == answer
        assert "".join(token.text for token in reply.tokens).endswith(answer)
        assert len("".join(token.text for token in reply.tokens[1:])) < len(answer)
