"""The cost in a report equals what genai-prices calculates from the provider's whole usage."""

from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price, data, types

from driftgauge.providers import prices
from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.fake_vertex import FakeVertex

GPT = "gpt-5.6-sol"


def build_chat_body(input_details, output_details=None, input_tokens=10_000, **fields):
    usage = {
        "prompt_tokens": input_tokens,
        "completion_tokens": 100,
        "prompt_tokens_details": input_details,
        "completion_tokens_details": output_details,
    }
    return {"choices": [{"message": {"content": "yes"}}], "usage": usage, **fields}


def build_responses_body(input_details, search_count=0):
    message = {"type": "message", "content": [{"type": "output_text", "text": "yes"}]}
    usage = {"input_tokens": 10_000, "output_tokens": 100, "input_tokens_details": input_details}
    return {"output": [*[{"type": "web_search_call"}] * search_count, message], "usage": usage}


def build_gemini_body(**usage):
    usage |= {"promptTokenCount": 10_000, "candidatesTokenCount": 60, "thoughtsTokenCount": 40}
    return {"candidates": [{"content": {"parts": [{"text": "yes"}]}}], "usageMetadata": usage}


def evaluate_cases(app, count=1, prompt="Ready?", **options):
    cases = [{"input": f"{index} {prompt}", "reference": "yes"} for index in range(count)]
    return app.evaluate("cases", model="m", cases=cases, scorers=[{"type": "exact"}], **options)


def calculate_price(model, price_context=None, timestamp=None, **usage):
    usage = Usage(**{"input_tokens": 10_000, "output_tokens": 100, **usage})
    options = {"price_context": price_context, "genai_request_timestamp": timestamp}
    return float(calc_price(usage, model, **options).total_price)


CACHE_DETAILS = {"cache_write_tokens": 6000, "cached_tokens": 3000}
CACHE_USAGE = {"cache_write_tokens": 6000, "cache_read_tokens": 3000}


@pytest.mark.parametrize(
    ("settings", "body", "expected_usage"),
    [
        ({"model": GPT}, build_chat_body(CACHE_DETAILS), CACHE_USAGE),
        (
            {"model": GPT},
            build_chat_body(CACHE_DETAILS, input_tokens=272_001),
            CACHE_USAGE | {"input_tokens": 272_001},
        ),
        (
            {"model": GPT},
            build_chat_body(None, service_tier="priority"),
            {"price_context": {"service_tier": "priority"}},
        ),
        # Inconsistent details are charged at the highest rate.
        ({"model": GPT}, build_chat_body({"cached_tokens": 10**6}), {"cache_write_tokens": 10_000}),
        (
            {"model": "gpt-audio"},
            build_chat_body({"audio_tokens": 5000}, {"audio_tokens": 50}),
            {"input_audio_tokens": 5000, "output_audio_tokens": 50},
        ),
        (
            {"model": GPT, "api": "responses"},
            build_responses_body(CACHE_DETAILS, search_count=2),
            CACHE_USAGE | {"web_searches": 2},
        ),
        (
            {"model": "gemini-2.5-flash"},
            build_gemini_body(
                cachedContentTokenCount=8000,
                promptTokensDetails=[{"modality": "TEXT", "tokenCount": 10_000}],
            ),
            {"cache_read_tokens": 8000},
        ),
    ],
)
def test_every_usage_field_is_priced(serve, stack, settings, body, expected_usage):
    server_type = FakeVertex if "gemini" in settings["model"] else FakeOpenAI
    server = stack.enter_context(server_type(FakeReply(raw=body)))
    report = evaluate_cases(serve(models={"m": server.build_config(**settings)}))
    expected = pytest.approx(calculate_price(settings["model"], **expected_usage))
    assert report["usage"]["cost_usd"] == expected
    assert report["metrics"]["cost_usd"]["value"] == expected


@pytest.mark.parametrize("input_tokens", [1234, 400_000])
def test_base_rate_fast_path_matches_genai_prices_for_every_listed_model(input_tokens):
    body = build_chat_body({"cached_tokens": 0}, {"reasoning_tokens": 60})
    details = prices.UsageDetails("chat", {"usage": body["usage"]})
    usage = Usage(input_tokens=input_tokens, output_tokens=100, output_reasoning_tokens=60)
    for provider in data.providers:
        for model in provider.models:
            expected = model.calc_price(usage, provider, price_context={"service_tier": "default"})
            list_price = prices.ListPrice(prices.PriceListKey("openai", model.id), expected)
            cost = list_price.calculate_cost(input_tokens, 100, details)
            assert cost == float(expected.total_price), model.id


def test_reservations_cover_cache_writes(serve, fake):
    """Each byte of the prompt is a token here, and each is written to the cache."""
    server = fake(FakeReply(raw=build_chat_body({"cache_write_tokens": 10_000})))
    call_cost = calculate_price(GPT, cache_write_tokens=10_000)
    app = serve(models={"m": server.build_config(model=GPT)})
    options = {"budget": {"max_cost_usd": 0.95 * call_cost}, "params": {"max_tokens": 100}}
    report = evaluate_cases(app, prompt="x" * 10_000, **options)
    assert (report["stopped"]["reason"], server.calls) == ("budget", 0)


def test_a_time_of_day_price_follows_the_clock(serve, fake, monkeypatch):
    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return timestamp

    model = "deepseek-chat-v3-0324"
    monkeypatch.setattr(types, "datetime", Clock)
    monkeypatch.setattr(prices, "datetime", Clock, raising=False)
    monkeypatch.setattr("genai_prices.data_snapshot.datetime", Clock)
    listing = prices.PriceListKey("deepseek", model)  # normally found through `base_url`
    monkeypatch.setattr("driftgauge.providers.openai.PriceListKey", lambda *_: listing)
    server = fake(FakeReply(raw=build_chat_body(None)))
    app = serve(models={"m": server.build_config(model=model)})
    costs = []
    for hour in 20, 12:
        timestamp = datetime(2026, 1, 1, hour, tzinfo=UTC)
        costs.append(evaluate_cases(app)["usage"]["cost_usd"])
        assert costs[-1] == pytest.approx(calculate_price(model, timestamp=timestamp))
    assert costs[1] == pytest.approx(2 * costs[0])

    # A call that starts just before the price doubles reserves the higher price.
    timestamp = datetime(2026, 1, 1, 0, 29, tzinfo=UTC)
    rates = prices.find_list_price(listing).get_max_rates(10_000, timeout_seconds=300)
    assert rates.calculate_cost(10_000, 100) == pytest.approx(costs[1])
