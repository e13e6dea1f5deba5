"""`max_cost_usd` against what a provider bills: through HTTP, and on a simulated clock."""

import asyncio
import itertools
import random

import pytest

from driftgauge.errors import Unmeasured
from driftgauge.models.budget import Budget
from driftgauge.models.session import Session
from driftgauge.providers.errors import TransientError
from driftgauge.providers.types import Reply
from tests.support.fake_openai import FakeOpenAI, FakeReply
from tests.support.fake_vertex import FakeVertex
from tests.support.model_calls import build_call, get_reply_or_error, run_with_catalog
from tests.support.provider_behaviors import PRICE, BillingProvider, compute_bill_usd
from tests.support.simulation import get_loop_time, run_simulation


def evaluate_with_cost_limit(serve, model, max_cost_usd, count=100, **options):
    cases = [{"input": f"Question {n}?", "reference": "yes"} for n in range(count)]
    return serve(models={"m": model}).evaluate(
        "cases",
        model="m",
        cases=cases,
        scorers=[{"type": "exact"}],
        budget={"max_cost_usd": max_cost_usd},
        **options,
    )


@pytest.mark.parametrize("heeds_cap", [True, False])
def test_cost_limit_holds_when_replies_grow(serve, fake, heeds_cap):
    provider = BillingProvider(itertools.chain([50], itertools.repeat(8000)), [0.02], heeds_cap)
    report = evaluate_with_cost_limit(serve, fake(provider).build_config(price=PRICE), 0.25)
    assert 0.1 < provider.billed_usd <= 0.25
    assert report["usage"]["cost_usd"] == pytest.approx(provider.billed_usd)
    assert (report["status"], set(report["counts"]["unscored"])) == ("partial", {"budget"})
    assert report["metrics"]["exact"]["value"] == 1


def test_calls_that_time_out_are_charged_in_full(serve, fake):
    provider = BillingProvider(itertools.repeat(1000), [0, 60])
    report = evaluate_with_cost_limit(
        serve, fake(provider).build_config(price=PRICE, timeout_seconds=0.5), 0.25
    )
    assert provider.billed_usd <= report["usage"]["cost_usd"] + 1e-9 <= 0.25 + 1e-9
    assert any("counts in full" in note for note in report["notes"])


def test_cancelled_calls_are_charged_without_cost_limit(serve, fake):
    provider, cases = (
        BillingProvider(itertools.repeat(500), [60]),
        [{"input": "Why?", "reference": "yes"}],
    )
    report = serve(models={"m": fake(provider).build_config(price=PRICE)}).evaluate(
        "cases",
        model="m",
        cases=cases,
        scorers=[{"type": "exact"}],
        params={"max_tokens": 500},
        budget={"max_seconds": 1.5},
    )
    assert report["usage"]["cost_usd"] == pytest.approx(provider.billed_usd, rel=0.02)


def test_sufficient_budget_allows_concurrency_without_truncation(serve, fake):
    rng = random.Random(0)
    provider = BillingProvider((rng.randint(100, 400) for _ in itertools.count()), [0.05])
    model = fake(provider)
    report = evaluate_with_cost_limit(
        serve, model.build_config(price=PRICE), 1.5 * 200 * compute_bill_usd(20, 250), count=200
    )
    assert (report["status"], model.calls, report["notes"]) == ("complete", 200, [])
    assert model.peak_concurrency >= 16


def test_budget_truncated_reply_is_retried_with_larger_cap(serve, fake):
    provider = BillingProvider(itertools.chain([10, 10, 30_000], itertools.repeat(10)))
    report = evaluate_with_cost_limit(serve, fake(provider).build_config(price=PRICE), 5, count=10)
    assert (report["status"], report["counts"]["scored"]) == ("complete", 10)


def test_requested_max_tokens_still_truncates(serve, fake):
    model = fake(BillingProvider(itertools.cycle([10, 900])))
    report = evaluate_with_cost_limit(
        serve, model.build_config(price=PRICE), 5, count=10, params={"max_tokens": 100}
    )
    assert (report["counts"]["unscored"], model.calls) == ({"truncated": 5}, 10)


def test_rejected_cap_is_lowered(serve, fake):
    model = fake(BillingProvider(itertools.repeat(10), max_tokens_limit=1500))
    report = evaluate_with_cost_limit(serve, model.build_config(price=PRICE), 5, count=20)
    assert (report["counts"]["scored"], model.calls) == (20, 22)


def test_uncapped_application_reserves_max_output_tokens(serve, fake):
    lengths, billed = itertools.chain([5] * 20, itertools.repeat(8000)), []

    def build_reply(body):
        billed.append(compute_bill_usd(5, length := next(lengths)))
        return FakeReply(raw={"answer": "abc " * length}, delay=0.02)

    app = {"provider": "http", "url": fake(build_reply).url, "body": {"q": "{prompt}"}}
    report = evaluate_with_cost_limit(
        serve, app | {"output": "answer", "price": PRICE, "max_output_tokens": 8000}, 0.25
    )
    assert report["stopped"]["reason"] == "budget" and 0.1 < sum(billed) <= 0.25


def test_application_reported_cost_counts_toward_budget(serve, fake):
    server = fake(FakeReply(raw={"answer": "yes", "usage": {"cost": 0.02}}, delay=0.02))
    app = {"provider": "http", "url": server.url, "body": {"q": "{prompt}"}, "output": "answer"}
    app |= {"max_cost_per_call_usd": 0.04}
    report = evaluate_with_cost_limit(serve, app | {"usage": {"cost_usd": "usage.cost"}}, 0.25)
    assert report["usage"]["cost_usd"] == pytest.approx(0.02 * server.calls)
    assert report["stopped"]["reason"] == "budget" and 0.2 <= report["usage"]["cost_usd"] <= 0.25
    assert (
        evaluate_with_cost_limit(serve, app | {"usage": {"cost_usd": "usage.cost"}}, 0)["usage"][
            "calls"
        ]
        == 0
    )


def configure_application(server, **settings):
    return {"provider": "http", "url": server.url, "output": "answer", **settings}


def build_cost_responder(costs):
    """Return an application responder that reports `costs` in order."""
    return lambda body: FakeReply(raw={"answer": "yes", "cost": next(costs)}, delay=0.01)


@pytest.mark.parametrize("usage", [None, (0, 0), (20, 0), (1, 1)])
@pytest.mark.parametrize("api", ["chat", "responses", "gemini"])
def test_placeholder_token_counts_are_estimated(serve, stack, api, usage):
    is_gemini = api == "gemini"
    answer = FakeReply("word " * 1400, usage=usage)
    server = stack.enter_context((FakeVertex if is_gemini else FakeOpenAI)(answer))
    if is_gemini and usage:
        counts = dict(zip(["promptTokenCount", "candidatesTokenCount"], usage, strict=True))
        candidate = {"content": {"parts": [{"text": answer.text}]}}
        server.respond = FakeReply(raw={"candidates": [candidate], "usageMetadata": counts})
    model = server.build_config(price=PRICE, **({} if is_gemini else {"api": api}))
    report = evaluate_with_cost_limit(serve, model, 0.25)
    assert report["stopped"]["reason"] == "budget"
    assert server.calls * compute_bill_usd(0, 1750) < report["usage"]["cost_usd"]
    assert server.calls * compute_bill_usd(20, 1750) <= 0.25 + compute_bill_usd(20, 1750)
    assert report["metrics"]["output_tokens"]["value"] == 1750


def test_a_truncated_reply_without_usage_is_charged_its_max_tokens(serve, fake):
    model = fake(FakeReply("", finish="length", usage=(0, 0)))
    report = evaluate_with_cost_limit(
        serve, model.build_config(price=PRICE), 5, count=3, params={"max_tokens": 1000}
    )
    assert report["usage"]["output_tokens"] == 3000


@pytest.mark.parametrize("settings", [{}, {"price": PRICE}])
def test_zero_usage_from_an_application_does_not_disable_the_limit(serve, fake, settings):
    server = fake(FakeReply(raw={"answer": "word " * 1400, "zero": 0}))
    usage = dict.fromkeys(["input_tokens", "output_tokens", "cost_usd"], "zero")
    app = configure_application(server, usage=usage, max_cost_per_call_usd=0.02, **settings)
    report = evaluate_with_cost_limit(serve, app, 0.25)
    assert (
        report["stopped"]["reason"] == "budget" and server.calls * compute_bill_usd(0, 1750) <= 0.25
    )


def test_zero_usage_from_an_embedder_is_estimated(fake):
    server = fake("")
    body = {"data": [{"embedding": [1, 0]}], "usage": {"prompt_tokens": 0}}
    server.embedding = lambda request: FakeReply(raw=body)

    async def embed_text(catalog):
        session = Session(catalog)
        await session.embed_texts("e", ["word " * 80])
        return session.get_usage()

    usage = run_with_catalog(embed_text, embedder=server.build_config(price=PRICE))
    assert (usage.input_tokens, usage.cost_usd) == (100, pytest.approx(compute_bill_usd(100, 0)))


@pytest.mark.parametrize("options", [{}, {"dry_run": True}])
@pytest.mark.parametrize(
    "settings",
    [
        {"usage": {"cost_usd": "cost"}},
        {"usage": {"cost_usd": "cost"}, "price": PRICE, "max_output_tokens": 100},
        {"usage": {"input_tokens": "tokens"}, "price": PRICE, "max_output_tokens": 100},
        {"price": PRICE},
    ],
)
def test_a_cost_limit_needs_a_bound_for_each_call(serve, fake, settings, options):
    server = fake(build_cost_responder(itertools.repeat(0.001)))
    problem = evaluate_with_cost_limit(
        serve, configure_application(server, **settings), 1, status=422, **options
    )
    assert "max_cost_per_call_usd" in problem["detail"]
    assert server.calls == 0


def test_a_probe_with_a_cost_limit_needs_a_bound_for_each_call(serve, fake, caplog):
    server = fake(build_cost_responder(itertools.repeat(0.001)))
    probe = {
        "kind": "cases",
        "cases": [{"input": "Ready?", "reference": "yes"}],
        "scorers": [{"type": "exact"}],
        "budget": {"max_cost_usd": 1},
    }
    model = configure_application(server, usage={"cost_usd": "cost"})
    response = serve(models={"m": model}, probes={"p": probe}).get("/probe?module=p&target=m")
    assert "driftgauge_probe_success 0" in response.text and server.calls == 0
    assert "max_cost_per_call_usd" in caplog.records[-1].fields["cause"]


def test_cost_limit_holds_when_cost_rises_within_bound(serve, fake):
    server = fake(build_cost_responder(itertools.chain([0.001] * 40, itertools.repeat(0.5))))
    app = configure_application(server, usage={"cost_usd": "cost"}, max_cost_per_call_usd=0.5)
    report = evaluate_with_cost_limit(serve, app, 1)
    assert (report["stopped"]["reason"], server.calls) == ("budget", 41)
    assert report["usage"]["cost_usd"] == pytest.approx(0.54)


def test_a_call_that_exceeds_the_bound_ends_the_run(serve, fake):
    server = fake(build_cost_responder(itertools.chain([0.001] * 10, itertools.repeat(0.05))))
    settings = {"max_cost_per_call_usd": 0.01, "max_concurrency": 1}
    report = evaluate_with_cost_limit(
        serve, configure_application(server, usage={"cost_usd": "cost"}, **settings), 1
    )
    assert (report["status"], report["counts"]["scored"], server.calls) == ("partial", 11, 11)
    assert "$0.05, more than its max_cost_per_call_usd of $0.01" in report["stopped"]["detail"]


@pytest.mark.parametrize("seed", range(150))
def test_cost_limit_holds_for_random_lengths_and_errors(seed):
    rng, billed = random.Random(seed), []
    limit, extra_input_tokens = 10 ** rng.uniform(-3, 0.5), rng.choice([0, 0, 12])
    typical, spread = 10 ** rng.uniform(0, 4), rng.uniform(0, 3)
    error_rate, params = rng.choice([0, 0.1, 0.5]), rng.choice([{}, {"max_tokens": 2000}])

    async def build_reply(call):
        full_length = 1 + int(typical * rng.lognormvariate(0, spread))
        output_tokens = min(full_length, call.params.max_tokens)
        input_tokens = extra_input_tokens + rng.randint(1, len(call.messages[0].text.encode()))
        billed.append(compute_bill_usd(input_tokens, output_tokens))
        await asyncio.sleep(rng.expovariate(1))
        if rng.random() < error_rate:
            await asyncio.sleep(rng.choice([0, 1000]))
            raise TransientError(rng.choice(["connection", "bad_reply"]), "")
        finish = "stop" if output_tokens == full_length else "truncated"
        return Reply("B", finish, input_tokens=input_tokens, output_tokens=output_tokens)

    async def run_calls(catalog):
        session = Session(catalog, Budget(max_cost_usd=limit))
        prompts = (rng.choice("aé字") * int(10 ** rng.uniform(0, 3.5)) for _ in range(60))
        calls = [
            asyncio.create_task(get_reply_or_error(session, build_call(text, params=params)))
            for text in prompts
        ]
        await asyncio.wait(calls, timeout=rng.choice([None, 5]))
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        return session, [call.result() for call in calls if not call.cancelled()]

    settings = {"max_concurrency": rng.choice([1, 8, 64]), "timeout_seconds": 10}
    session, outcomes = run_simulation(build_reply, run_calls, seed, price=PRICE, **settings)
    assert sum(billed) - 1e-9 <= session.get_usage().cost_usd <= limit + 1e-9
    reasons = {result.reason for result in outcomes if isinstance(result, Unmeasured)}
    assert params or "truncated" not in reasons


def test_reply_seconds_include_attempts_and_exclude_waits():
    attempts = itertools.count()

    async def build_reply(call):
        await asyncio.sleep(2)
        if not next(attempts):
            raise TransientError("connection", "")
        return Reply("B", input_tokens=100, output_tokens=10)

    async def run_calls(catalog):
        session = Session(catalog)
        return await asyncio.gather(
            *(session.request_complete_reply("m", build_call()) for _ in range(3))
        ), get_loop_time()

    replies, seconds = run_simulation(build_reply, run_calls, max_concurrency=1, price=PRICE)
    assert seconds >= 8
    assert [reply.seconds for reply in replies] == pytest.approx([4, 2, 2])
    assert [reply.cost_usd for reply in replies] == pytest.approx([compute_bill_usd(100, 10)] * 3)
