"""Workers share an application's per-call cost bound, and estimate zero usage."""

import itertools

import pytest

from tests.support.cluster import Cluster
from tests.support.fake_openai import FakeReply
from tests.support.provider_behaviors import PRICE, compute_bill_usd

REQUEST = {
    "cases": [{"input": f"Question {index}?", "reference": "yes"} for index in range(100)],
    "scorers": [{"type": "exact"}],
    "budget": {"max_cost_usd": 1},
}


def test_a_job_keeps_its_cost_limit(stack, fake):
    costs = itertools.chain([0.001] * 40, itertools.repeat(0.5))
    application = fake(
        lambda body: FakeReply(raw={"answer": "yes", "cost": next(costs)}, delay=0.01)
    )
    uncounted = fake(FakeReply("word " * 1400, usage=(0, 0)))
    unbounded = {
        "provider": "http",
        "url": application.url,
        "output": "answer",
        "usage": {"cost_usd": "cost"},
        "max_concurrency": 4,
    }
    cluster = stack.enter_context(Cluster())
    cluster.config["models"] = {
        "unbounded": unbounded,
        "bounded": unbounded | {"max_cost_per_call_usd": 0.5},
        "uncounted": uncounted.build_config(price=PRICE, max_concurrency=4),
    }
    cluster.start_workers(2)
    replica = cluster.start_replica()

    body = {"model": "unbounded", **REQUEST}
    problem = replica.post_expecting(
        "/v1/evaluations/cases", body, 422, headers={"Prefer": "respond-async"}
    )
    assert "max_cost_per_call_usd" in problem["detail"]

    report = replica.evaluate_as_job("cases", model="bounded", **REQUEST)
    assert (report["stopped"]["reason"], application.calls) == ("budget", 41)
    assert report["usage"]["cost_usd"] == pytest.approx(0.54)

    report = replica.evaluate_as_job("cases", model="uncounted", **REQUEST)
    assert report["stopped"]["reason"] == "budget"
    assert (
        uncounted.calls * compute_bill_usd(0, 1750)
        < report["usage"]["cost_usd"]
        <= 1 + compute_bill_usd(20, 1750)
    )
