"""`/v1/reports/rankings`: gate verdict first, then quality, then cost and time."""

import pytest

from tests.support.fake_openai import FakeReply, get_prompt

CASES = [{"id": n, "input": str(n), "reference": "yes"} for n in range(30)]
CORRECT = {"type": "contains", "name": "correct"}
BRIEF = {"type": "length", "name": "brief", "max": 5}


@pytest.fixture
def app(serve, fake):
    def configure(reply, price):
        return fake(reply).build_config(price={"input": price, "output": price})

    return serve(
        models={
            "right": configure("It is yes.", 10),
            "thrifty": configure("It is yes.", 2),
            "wrong": configure("no", 1),
        }
    )


def rank_models(app, models, metric=None, kind="cases", **request):
    request = {"cases": CASES, "scorers": [CORRECT], **request}
    reports = {name: app.evaluate(kind, model=name, **request) for name in models}
    body = {"reports": reports, **({"metric": metric} if metric else {})}
    [ranking] = app.post_expecting("/v1/reports/rankings", body)["rankings"]
    ranking["order"] = [candidate["name"] for candidate in ranking["candidates"]]
    ranking["markdown"] = app.post("/v1/reports/markdown", json=body).text
    return ranking


def test_cost_rule_does_not_become_the_ranking_metric(app):
    gate = [{"metric": "cost_usd", "max": 1}]
    ranking = rank_models(app, ["wrong", "right", "thrifty"], gate=gate)
    assert (ranking["metric"], ranking["order"]) == ("correct", ["thrifty", "right", "wrong"])
    assert ranking["best"] == ["thrifty", "right"] and "trade_offs" not in ranking


def test_named_cost_metric_ranks_and_shows_quality_as_trade_off(app):
    ranking = rank_models(app, ["right", "wrong"], "cost_usd")
    assert (ranking["metric"], ranking["best"]) == ("cost_usd", ["wrong"])
    assert "trade-off: right is better than wrong on correct" in ranking["conclusion"]


@pytest.mark.parametrize("metric", [None, "brief", "cost_usd"])
def test_candidate_that_fails_the_gate_ranks_last(app, metric):
    gate = [{"metric": "correct", "min": 0.5}]
    ranking = rank_models(app, ["wrong", "right"], metric, scorers=[BRIEF, CORRECT], gate=gate)
    assert (ranking["order"], ranking["best"]) == (["right", "wrong"], ["right"])
    assert ranking["conclusion"].startswith("right is the only one that passes the gate")
    assert "The gate fails for wrong." in ranking["markdown"]


def test_conclusion_says_if_no_candidate_passes(app):
    ranking = rank_models(app, ["wrong", "right"], gate=[{"metric": "cost_usd", "max": 1e-9}])
    assert ranking["conclusion"].startswith("No candidate passes the gate. right is best")


def test_disagreeing_metrics_are_a_trade_off(app):
    ranking = rank_models(app, ["wrong", "right"], scorers=[BRIEF, CORRECT])
    assert (ranking["metric"], ranking["best"]) == ("correct", ["right", "wrong"])
    [trade_off] = ranking["trade_offs"]
    assert (trade_off["candidate"], trade_off["metric"]) == ("wrong", "brief")
    assert ranking["conclusion"] == (
        "right leads on correct, at 1.000. "
        "There is a trade-off: wrong is better than right on brief (1.000 against 0.000)."
    )


def test_first_metric_that_separates_the_reports_ranks_them(app):
    polite = {"type": "not_contains", "name": "polite", "value": "!"}
    ranking = rank_models(app, ["wrong", "right"], scorers=[polite, CORRECT])
    assert (ranking["metric"], ranking["best"]) == ("correct", ["right"])


def test_experiment_ranks_length_last_and_shows_trade_off(app):
    request = {"models": ["wrong", "right"], "cases": CASES, "scorers": [BRIEF, CORRECT]}
    report = app.evaluate("experiment", **request)
    assert (report["metric"], report["best"]) == ("correct", ["right"])
    assert [trade_off["metric"] for trade_off in report["trade_offs"]] == ["brief"]


def test_robustness_is_ranked_by_quality_not_latency(serve, fake):
    def reply_correctly_without_typo(body):
        return "yes" if "wonderful" in get_prompt(body) else "no"

    models = {"stable": FakeReply("yes", delay=0.01), "fragile": reply_correctly_without_typo}
    app = serve(models={name: fake(reply) for name, reply in models.items()})
    cases = [{"input": f"wonderful {n}", "label": "yes"} for n in range(12)]
    request = {"cases": cases, "labels": ["yes", "no"], "kinds": ["typo"], "metrics": []}
    ranking = rank_models(app, models, kind="robustness", scorers=[], **request)
    assert (ranking["metric"], ranking["best"]) == ("accuracy_after", ["stable"])
