"""The iec evaluation and its two routes, through HTTP."""

import json
from collections import Counter

import pytest

from driftgauge.text.iec.exercise import load_builtin_vocabulary
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.iec_models import (
    LoadLimitedModel,
    copy_source_text,
    parse_iec_prompt,
    rewrite_correctly,
)
from tests.support.timings import strip_timings

POINT = {"distinct_words": 20, "repeats": 5, "rules": 4}
RECORD = {"rules": [["a", "b"]], "source_text": "a x y a x y", "answer": "b x y a x b"}


@pytest.fixture
def iec(serve, fake):
    """A function that runs `iec` on `model`, a map from prompt to reply, and returns the report."""

    def run(model, config=(), status=200, **request):
        server = fake(lambda body: model(get_prompt(body)))
        app = serve(models={"m": server.build_config(max_retries=0, **dict(config))})
        points = {} if "sweeps" in request else {"points": [POINT]}
        return app.evaluate("iec", status, **{"model": "m", **points, **request})

    return run


def strip_usage(part):
    """Remove latencies, token counts and model versions, which recorded answers lack."""
    return strip_timings(part, extra_keys=["output_tokens", "versions"])


def get_metric_values(report):
    return {name: metric["value"] for name, metric in strip_usage(report["metrics"]).items()}


def test_the_vocabulary_is_plain_words():
    words = load_builtin_vocabulary()
    assert len(set(words)) == len(words) > 1800
    assert all(word.isalpha() and word.islower() and len(word) >= 3 for word in words)


@pytest.mark.parametrize(("distinct", "repeats", "rules"), [(1, 1, 1), (7, 3, 7), (900, 2, 300)])
def test_task_matches_requested_point(serve, distinct, repeats, rules):
    point = {"distinct_words": distinct, "repeats": repeats, "rules": rules}
    [task] = serve().post_expecting("/v1/iec/tasks", {"points": [point], "samples": 1})["tasks"]
    table, words = dict(task["rules"]), Counter(task["source_text"].split())
    assert len(words) == distinct and set(words.values()) == {repeats}
    assert len(table) == len(set(table.values())) == rules
    assert table.keys() <= words.keys() and words.keys().isdisjoint(table.values())
    assert {len(line.split()) for line in task["source_text"].splitlines()[:-1]} <= {10}
    assert rewrite_correctly(task["prompt"]) == task["expected"]


def test_task_depends_only_on_seed_point_and_sample_number(serve):
    def fetch_tasks(**request):
        return serve().post_expecting("/v1/iec/tasks", request)["tasks"]

    expected = fetch_tasks(points=[POINT], samples=2)
    assert fetch_tasks(points=[{**POINT, "rules": 2}, POINT], samples=3)[3:5] == expected
    assert fetch_tasks(points=[POINT, POINT], samples=1) == expected
    assert fetch_tasks(points=[POINT], samples=2, seed=1)[0]["rules"] != expected[0]["rules"]


def test_uses_custom_template_and_vocabulary(serve):
    request = {
        "points": [{"distinct_words": 1, "repeats": 2, "rules": 1}],
        "template": "{x} {rules}|{text}",
        "vocabulary": ["{text}", "猫"],
    }
    for task in serve().post_expecting("/v1/iec/tasks", request)["tasks"]:
        [[word, target]] = task["rules"]
        assert task["prompt"] == f"{{x}} {word} -> {target}|{word} {word}"


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"points": [{**POINT, "rules": 21}]}, "points[0].rules"),
        ({"points": [{**POINT, "distinct_words": 1900}]}, "points[0]"),
        ({"points": [{**POINT, "repeats": 50_000}]}, "points[0]"),
        ({"points": [{**POINT, "repeats": 2500}], "samples": 20_000}, "samples"),
        ({"template": "{rules}{text}" + "." * 90_000, "samples": 20_000}, "samples"),
        ({"template": "{text}"}, "template"),
        ({"template": "{rules}" + "{text}" * 1000}, "template"),
        ({"vocabulary": ["a", "b c"]}, "vocabulary[1]"),
        ({"vocabulary": ["a", "a"]}, "vocabulary"),
        ({"sweeps": [{"over": "density", "values": [2]}]}, "sweeps[0].values"),
        ({"sweeps": [{"over": "rules", "values": [5000]}]}, "sweeps[0]"),
    ],
)
def test_rejects_impossible_or_oversized_request(serve, change, field):
    problem = serve().post_expecting("/v1/iec/tasks", {"points": [POINT], **change}, 422)
    assert problem["detail"].startswith(f"{field}: ")


def test_scores_perfect_model_and_copying_model(iec):
    best = {"p_sync": 1, "rule_accuracy": 1, "misfire_rate": 0, "p_correct": 1}
    assert get_metric_values(iec(rewrite_correctly)) == best
    assert get_metric_values(iec(copy_source_text)) == {
        **best,
        "rule_accuracy": 0,
        "p_correct": 0.8,
    }


def test_unaligned_answer_has_no_rule_accuracy(iec):
    report = iec(lambda prompt: "I cannot do that.")
    expected = {"p_sync": 0, "rule_accuracy": None, "misfire_rate": None, "p_correct": 0}
    assert get_metric_values(report) == expected
    assert report["counts"]["scored"] == 5


def test_mean_is_weighted_by_words_and_clustered_by_request(iec):
    points = [POINT, {**POINT, "repeats": 15}]
    report = iec(
        lambda p: rewrite_correctly(p) if len(parse_iec_prompt(p)[1]) > 10 else "", points=points
    )
    p_sync = report["metrics"]["p_sync"]
    assert (p_sync["value"], p_sync["n"], p_sync["units"]) == (0.75, 10, 10)
    assert p_sync["high"] - p_sync["low"] > 0.4
    assert report["breakdowns"]["point"]["D20-n15-m4"]["p_sync"]["value"] == 1


def test_looping_reply_is_scored_and_truncated_reply_is_not(iec):
    loop = iec(
        lambda p: FakeReply((rewrite_correctly(p).split("\n")[0] + "\n") * 15, finish="length")
    )
    assert get_metric_values(loop)["p_sync"] == 0.1
    assert loop["words"]["inserted"] == 5 * 140
    short = iec(
        lambda p: FakeReply((rewrite_correctly(p).split("\n")[0] + "\n") * 14, finish="length")
    )
    assert get_metric_values(short)["p_sync"] is None
    assert short["counts"]["unscored"] == {"truncated": 5}


def test_token_cap_is_removed_when_reasoning_exhausts_it(serve, fake):
    caps = []

    def reply_as_reasoning_model(body):
        caps.append(body.get("max_completion_tokens", body.get("max_tokens")))
        return FakeReply(None, finish="length") if caps[-1] else rewrite_correctly(get_prompt(body))

    app = serve(models={"m": fake(reply_as_reasoning_model)})
    report = app.evaluate("iec", model="m", points=[POINT], samples=1)
    assert get_metric_values(report)["p_correct"] == 1
    assert 200 < caps[0] < 400 and caps[1:] == [None]


@pytest.mark.parametrize(
    "limit",
    [
        {"config": {"max_output_tokens": 500}},
        {"config": {"context_tokens": 2000}},
        {"params": {"max_tokens": 500}},
    ],
)
def test_task_over_token_limit_is_not_sent(iec, limit):
    report = iec(rewrite_correctly, points=[POINT, {**POINT, "repeats": 50}], lookup=True, **limit)
    assert report["counts"]["unscored"] == {"too_long": 5}
    assert report["usage"]["calls"] == 10
    assert {item["status"] for item in report["items"]} == {"ok", "na"}


def test_lookup_accuracy_is_independent_of_rule_accuracy(iec):
    def answer_first_rules_only(prompt):
        rules, lines = parse_iec_prompt(prompt)
        answer = rewrite_correctly(prompt)
        return copy_source_text(prompt) if lines else answer * (answer in list(rules.values())[:3])

    report = iec(answer_first_rules_only, points=[{**POINT, "rules": 7}], samples=30, lookup=True)
    assert get_metric_values(report)["rule_accuracy"] == 0
    bins = report["curves"]["rule_position"]["lookup_accuracy"]["bins"]
    assert [(bin["from"], bin["value"]) for bin in bins] == [(1, 1), (2, 1), (4, 0)]


def test_sweeps_vary_one_load_each(iec):
    sweeps = [
        {"over": "rules", "values": [1, 4], "length": 64},
        {"over": "length", "values": [160], "rules": 2, "density": 0.1},
        {"over": "density", "values": [0.25, 1], "length": 64},
    ]
    report = iec(rewrite_correctly, sweeps=sweeps, samples=1)
    shapes = [(item["D"], item["n"], item["m"]) for item in report["items"]]
    assert shapes == [(2, 32, 1), (8, 8, 4), (20, 8, 2), (32, 2, 8), (8, 8, 8)]
    assert list(report["curves"]) == ["rules", "length", "density", "position", "rule_position"]
    assert report["curves"]["rules"]["p_sync"]["law"] is None


@pytest.mark.parametrize(
    ("load", "sweep", "model"),
    [
        ("rules", "rules", LoadLimitedModel(16, 1, 0, skips=0)),
        ("length", "length", LoadLimitedModel(600, 1.5, 0, skips=0, load="words")),
        ("position", "length", LoadLimitedModel(300, 1, 0, skips=0, load="position")),
    ],
)
def test_curves_recover_known_logistic_parameters(iec, load, sweep, model):
    law = iec(model, sweeps=[{"over": sweep}])["curves"][load]["rule_accuracy"]["law"]
    assert law["slope"] == pytest.approx(-model.slope, rel=0.05)
    assert law["half_load"] == pytest.approx(model.half, rel=0.05)
    assert law["half_low"] < law["half_load"] < law["half_high"]


def test_resuming_gives_the_same_report(serve, fake):
    app = serve(models={"m": fake(lambda body: LoadLimitedModel(4)(get_prompt(body)))})
    request = {"model": "m", "points": [POINT], "samples": 8, "lookup": True}
    complete = app.evaluate("iec", **request)
    partial = app.evaluate("iec", **request, budget={"max_calls": 11})
    resumed = app.evaluate("iec", **request, resume=partial)
    assert partial["usage"]["calls"] + resumed["usage"]["calls"] == 16
    assert all(
        strip_timings(resumed[key]) == strip_timings(complete[key])
        for key in ("metrics", "curves", "words", "items")
    )


def test_scoring_report_items_reproduces_report(iec, serve):
    report = iec(LoadLimitedModel(4, variance=2), samples=8)
    rescored = serve().post_expecting("/v1/iec/score", {"records": report["items"]})
    assert (rescored["kind"], rescored["usage"]["calls"]) == ("iec", 0)
    for key in "metrics", "curves", "words", "items":
        assert rescored[key] == strip_usage(report[key])


def test_accepts_published_records_with_large_seeds_and_failed_calls(serve):
    extra = {"format_version": 1, "D": 3, "n": 2, "m": 1, "seed_rules": 10**44 + 1, "seed_order": 0}
    records = [
        {**RECORD, **extra, "status": "ok", "prompt_tokens": None},
        {**RECORD, **extra, "status": "api_error", "answer": ""},
        {**RECORD, **extra, "status": "na", "answer": None},
    ]
    reply = serve().post(
        "/v1/iec/score", data=json.dumps({"records": records}), mimetype="application/json"
    )
    report = reply.json
    shares = {"p_sync": 1, "rule_accuracy": 0.5, "misfire_rate": 0.25, "p_correct": 4 / 6}
    assert get_metric_values(report) == shares
    assert report["counts"]["unscored"] == {"provider_error": 1, "no_answer": 1}
    assert "seed_rules" not in reply.text


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"rules": []}, "rules"),
        ({"rules": [["a"]]}, "rules[0]"),
        ({"rules": [["a", "b c"]]}, "rules[0]"),
        ({"rules": [["a", "b"], ["b", "c"]]}, "rules"),
        ({"rules": [["a", "x"]]}, "source_text"),
        ({"source_text": " "}, "source_text"),
    ],
)
def test_rejects_invalid_records(serve, change, field):
    problem = serve().post_expecting("/v1/iec/score", {"records": [RECORD, RECORD | change]}, 422)
    assert problem["detail"].startswith(f"records[1].{field}: ")
