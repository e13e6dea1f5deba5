"""The capacity search, through HTTP and called directly."""

import numpy as np
import pytest

from driftgauge.stats.crossing import LoadTrial, choose_next_loads, estimate_crossing
from driftgauge.stats.logistic import LogisticFit
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.iec_models import (
    LoadLimitedModel,
    copy_source_text,
    parse_iec_prompt,
    rewrite_correctly,
)
from tests.support.timings import strip_timings


@pytest.fixture
def capacity(serve, fake):
    """A function that serves `model` and returns a function from request fields to report."""

    def start(model, **config):
        server = fake(lambda body: model(get_prompt(body)))
        app = serve(models={"m": server.build_config(max_retries=0, **config)})
        return lambda status=200, **body: app.evaluate("iec-capacity", status, model="m", **body)

    return start


@pytest.mark.parametrize(
    ("path", "metric", "model"),
    [
        ("stress", "capacity_words", LoadLimitedModel(1100, load="position")),
        ("rules", "capacity_rules", LoadLimitedModel(90, skips=0.3)),
        ("length", "capacity_words", LoadLimitedModel(700, load="words")),
    ],
)
def test_each_path_finds_a_known_capacity(capacity, path, metric, model):
    report = capacity(model)(path=path)
    actual = report["metrics"][metric]
    assert actual["low"] < model.compute_true_capacity() < actual["high"] < 1.4 * actual["low"]
    assert report["usage"]["calls"] == 240
    errors = report["capacity"]["errors"]
    assert errors["lost_place"]["value"] + errors["unreplaced"]["value"] == pytest.approx(1)
    assert (errors["lost_place"]["value"] > 0.8) == (model.skips > 0.8)


def test_a_perfect_model_has_at_least_the_highest_load(capacity):
    run = capacity(rewrite_correctly)
    report = run(max_rules=40, gate=[{"metric": "capacity_rules", "min": 30}])
    rules, words = (report["metrics"][f"capacity_{unit}"] for unit in ("rules", "words"))
    assert (rules["value"], rules["low"], rules["high"], words["low"]) == (None, 40, None, 2000)
    assert rules["statement"] == "at least 40 rules"
    assert report["usage"]["calls"] < 60
    assert report["gate"]["verdict"] == "pass"
    beyond = run(max_rules=40, gate=[{"metric": "capacity_rules", "min": 50}])
    assert beyond["gate"]["verdict"] == "inconclusive"


def test_a_model_that_copies_is_below_one_rule(capacity):
    report = capacity(copy_source_text)(gate=[{"metric": "capacity_rules", "min": 2}])
    rules = report["metrics"]["capacity_rules"]
    assert (rules["value"], rules["high"], rules["statement"]) == (None, 1, "below one rule")
    assert report["capacity"]["errors"]["unreplaced"]["value"] == 1
    assert report["gate"]["verdict"] == "fail"


def test_configured_token_limit_bounds_search_without_crossing(capacity):
    report = capacity(rewrite_correctly, max_output_tokens=1000)()
    assert report["capacity"]["crossing"] == "above"
    assert 10 < report["metrics"]["capacity_rules"]["low"] < 20
    assert report["counts"]["unscored"] == {}


def test_truncated_replies_stop_load_increase(capacity):
    def truncate_large_tasks(prompt):
        return (
            rewrite_correctly(prompt)
            if len(parse_iec_prompt(prompt)[0]) < 20
            else FakeReply("x", finish="length")
        )

    report = capacity(truncate_large_tasks)()
    assert report["metrics"]["capacity_rules"]["statement"] == "at least 16 rules"
    assert report["usage"]["calls"] < 60


def test_resumed_search_equals_uninterrupted_search(capacity):
    run = capacity(LoadLimitedModel(6))
    partial = run(calls=60, budget={"max_calls": 33})
    resumed, complete = run(calls=60, resume=partial), run(calls=60)
    assert (partial["status"], resumed["usage"]["calls"]) == ("partial", 27)
    assert all(
        strip_timings(resumed[key]) == strip_timings(complete[key])
        for key in ("metrics", "capacity", "items")
    )


def test_dry_run_estimates_maximum_cost(capacity):
    estimate = capacity(rewrite_correctly)(dry_run=True)["estimate"]
    assert estimate["calls"] == 240
    assert estimate["output_tokens"] >= 240 * 10_000


def test_rejects_limit_below_minimum_load(capacity):
    assert capacity(rewrite_correctly)(422, max_words=20)["detail"].startswith("max_words: ")


def run_search(score, calls=240):
    load_trials = []
    while len(load_trials) < calls and (
        loads := choose_next_loads(load_trials, 1, 200, calls - len(load_trials))
    ):
        load_trials += [LoadTrial(load, score(load), 50) for load in loads]
    return estimate_crossing(load_trials)


@pytest.mark.parametrize("last", [1, 5, 37, 150])
def test_interval_brackets_step_function(last):
    actual = run_search(lambda load: float(load <= last))
    assert actual.low <= last < actual.high <= 1.05 * last + 1


def test_too_few_trials_give_no_bounds():
    actual = estimate_crossing([LoadTrial(8, 1.0, 500)] * 2 + [LoadTrial(16, 0.0, 500)] * 2)
    assert (actual.low, actual.high) == (None, None)
    assert estimate_crossing([LoadTrial(8, 1.0, 500)] * 3).low is None
    assert estimate_crossing([LoadTrial(8)]) is None


def test_interval_covers_true_capacity_with_request_variance():
    model, rng = LoadLimitedModel(24), np.random.default_rng(0)
    runs = [
        run_search(lambda load: model.compute_success_probability(load, rng.normal(0, 10**0.5)))
        for _ in range(60)
    ]
    assert sum(run.low <= 24 <= run.high for run in runs) >= 53
    assert sum(abs(run.value / 24 - 1) <= 0.1 for run in runs) >= 54


def test_logistic_fit_interval_is_clustered_by_unit():
    rng, x = np.random.default_rng(0), np.tile(np.linspace(0, 6, 5), 40)
    units, covered = np.repeat(np.arange(40), 5), 0
    for _ in range(200):
        truth = 1 / (1 + np.exp(x - 3))
        shares = (rng.random(40)[units] < truth).astype(float)
        fit = LogisticFit.from_observations(x, shares, np.full(200, 1000.0), units)
        low, high = fit.compute_midpoint_interval()
        covered += low <= 3 <= high
    assert 184 <= covered <= 198
