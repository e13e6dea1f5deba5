import asyncio
import random
from collections import Counter

import pytest

from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.timings import strip_timings

LABELS = ["positive", "negative"]
TEXTS = [f"Review {n}: the movie was long, and the story was huge." for n in range(20)]
CASES = [
    {"id": f"c{n}", "input": text, "label": "positive", "group": "odd" if n % 2 else "even"}
    for n, text in enumerate(TEXTS)
]
SMALL = {"kinds": ["typo"], "max_words": 2, "variants_per_word": 2, "metrics": ["ioo"]}


def is_perturbed(body):
    return not any(text in get_prompt(body) for text in TEXTS)


def get_metric_value(report_or_metrics, name):
    return report_or_metrics.get("metrics", report_or_metrics)[name]["value"]


@pytest.fixture
def run(fake, serve):
    """A function that evaluates a new fake model, `run.model`. `run.rerun` reuses that model."""

    def evaluate(answer, **request):
        evaluate.model = model = fake(answer)
        config = model.build_config(max_retries=0, model="fake")
        evaluate.app = serve(models={"m": config}, embedders={"e": model.build_config()})
        return rerun(**request)

    def rerun(**request):
        body = {"model": "m", "embedder": "e", "cases": CASES, **SMALL, **request}
        return evaluate.app.evaluate(
            "robustness", **{k: v for k, v in body.items() if v is not None}
        )

    evaluate.rerun = rerun
    return evaluate


def get_chat_requests(model):
    return [body for body in model.requests if "messages" in body]


def test_recovers_known_flip_rate(run, serve):
    results = serve().post_expecting("/v1/perturb", {"texts": TEXTS, "kinds": ["typo"]})["results"]
    flipping = {v["text"] for result in results for v in result["variants"][:6]}
    report = run(
        lambda body: "Negative." if get_prompt(body) in flipping else "It is positive",
        labels=LABELS,
        max_words=5,
        variants_per_word=3,
    )
    flips, excess = report["metrics"]["flip_rate"], report["metrics"]["excess_flip_rate"]
    assert (flips["value"], flips["n"], flips["units"]) == (0.4, 300, 20)
    assert get_metric_value(report, "noise_flip_rate") == 0
    assert 0 < excess["low"] < excess["value"] == 0.4 < excess["high"]
    assert excess["p_value"] == 0.001
    accuracy = [
        get_metric_value(report, f"accuracy_{when}") for when in ("before", "after", "drop")
    ]
    assert accuracy == [1, 0.6, 0.4]
    assert report["usage"]["calls"] == report["counts"]["scored"] == 20 * 19


def test_empty_output_after_edit_has_zero_cosine(run):
    report = run(lambda body: " " if is_perturbed(body) else "A long movie.", metrics=["cosine"])
    assert [
        get_metric_value(report, f"{name}_cosine") for name in ("output", "noise", "excess")
    ] == [0, 1, 1]


def test_empty_variant_has_unscored_input_cosine(run):
    cases = [{"input": "A long movie.", "variants": [" "]}]
    report = run("Yes.", cases=cases, kinds=None, metrics=["ioo", "input_cosine"])
    assert report["items"][-1]["unscored"] == dict.fromkeys(
        ["input_cosine", "templated_input_cosine"], "empty_text"
    )


def test_input_independent_random_model_has_noise_but_no_excess(run):
    report = run(lambda body: random.Random(body["seed"]).choice(LABELS), labels=LABELS)
    assert 0.3 < get_metric_value(report, "noise_flip_rate") < 0.7
    for name in ("excess_flip_rate", "excess_ioo"):
        excess = report["metrics"][name]
        assert excess["low"] < 0 < excess["high"]
        assert excess["p_value"] > 0.05
    calls = get_chat_requests(run.model)
    assert len({body["seed"] for body in calls}) == len(calls) == 20 * 8
    assert {body["temperature"] for body in calls} == {0}


def test_generation_is_measured_against_the_original(run):
    report = run(
        lambda body: (
            "aa bb" if is_perturbed(body) and "Review 3:" not in get_prompt(body) else "aa bb cc dd"
        ),
        template=r"Sum up \{this}: {input}",
        cases=[{**case, "variants": [case["input"].replace("long", "lengthy")]} for case in CASES],
        kinds=None,
        metrics=None,
    )
    assert get_metric_value(report, "output_ioo") == pytest.approx((19 * 5 / 11 + 1) / 20)
    assert get_metric_value(report, "output_cosine") == pytest.approx((19 * 0.5**0.5 + 1) / 20)
    assert get_metric_value(report, "noise_ioo") == get_metric_value(report, "noise_cosine") == 1
    assert (
        get_metric_value(report, "input_cosine")
        < get_metric_value(report, "templated_input_cosine")
        < 1
    )
    assert get_metric_value(report["breakdowns"]["group"]["even"], "excess_ioo") == pytest.approx(
        6 / 11
    )
    assert report["breakdowns"]["kind"]["custom"]["excess_cosine"]["n"] == 20
    histogram = report["histograms"]["output_ioo"]
    assert histogram["counts"][histogram["edges"].index(0.4)] == 19
    assert (histogram["group"]["odd"][-1], histogram["group"]["even"][-1]) == (1, 0)
    assert sum(histogram["kind"]["custom"]) == 20
    embedded = Counter(text for body in run.model.requests for text in body.get("input", ()))
    assert embedded["aa bb cc dd"] == embedded[TEXTS[0]] == 1
    assert get_prompt(get_chat_requests(run.model)[0]).startswith("Sum up {this}: Review")


def test_outputs_are_embedded_while_other_calls_still_wait(run):
    async def respond(body):
        # These calls block until the first embedding request arrives.
        while (
            is_perturbed(body) and "Review 0:" in get_prompt(body) and not get_embedding_requests()
        ):
            await asyncio.sleep(0.01)
        return get_prompt(body)

    def get_embedding_requests():
        return [body for body in run.model.requests if "input" in body]

    cases = [{"input": text, "variants": [text.replace("long", "dull")]} for text in TEXTS[:2]]
    report = run(respond, cases=cases, kinds=[], metrics=["cosine"], budget={"max_seconds": 60})
    assert (report["status"], report["metrics"]["output_cosine"]["n"]) == ("complete", 2)


def test_fragile_cases_include_diffs(run):
    replies = {"one!": "abcd", "two!": "abxd", "two?": "a", "three!": "abc"}
    cases = [
        {"id": word, "input": word, "variants": [word + "!", word + "?"]}
        for word in ("one", "two", "three")
    ]
    first, second = run(lambda b: replies.get(get_prompt(b), "abcd"), cases=cases, kinds=[])[
        "fragile"
    ]
    assert (first["case"], first["value"], first["noise"], second["case"]) == (
        "two",
        0.5,
        1,
        "three",
    )
    assert (first["worst"]["replacement"], first["worst"]["output"]) == ("?", "a")
    assert [span["op"] for span in first["worst"]["diff"]] == ["equal", "delete"]


def test_templates_are_compared_on_the_same_variants(run):
    templates = {name: name + ": {input}" for name in ("firm", "same", "weak")}
    report = run(
        lambda body: LABELS[is_perturbed(body) and get_prompt(body).startswith("weak")],
        templates=templates,
        labels=LABELS,
    )
    seen = {name: Counter() for name in templates}
    for body in get_chat_requests(run.model):
        seen[get_prompt(body)[:4]][get_prompt(body)[4:]] += 1
    assert seen["firm"] == seen["weak"]
    comparison = report["template_comparison"]
    flips = {
        (row["a"], row["b"]): (row["value"], row["winner"])
        for row in comparison["differences"]
        if row["metric"] == "flip_rate"
    }
    assert flips == {
        ("firm", "same"): (0, None),
        ("firm", "weak"): (1, "firm"),
        ("same", "weak"): (1, "same"),
    }
    assert comparison["verdict"] == "different"
    assert get_metric_value(report["breakdowns"]["template"]["weak"], "excess_flip_rate") == 1
    equal = run.rerun(templates={"a": "{input}", "b": "{input}"})["template_comparison"]
    assert equal["verdict"] == "no detectable difference"


def test_input_without_variants_is_excluded_and_counted(run):
    uneditable_case = {"id": "odd", "input": "Zxqv 42"}
    report = run("fine", cases=[uneditable_case, CASES[0]], kinds=["synonym"])
    assert (report["counts"]["no_variants"], report["without_variants"]) == (1, ["odd"])
    assert {item["case"] for item in report["items"]} == {"c0"}
    alone = run.rerun(
        cases=[uneditable_case], kinds=["synonym"], gate=[{"metric": "output_ioo", "min": 0.5}]
    )
    assert (get_metric_value(alone, "output_ioo"), alone["usage"]["calls"]) == (None, 0)
    assert alone["gate"]["verdict"] != "pass"


def test_only_last_user_turn_is_truncated_and_perturbed(run):
    history = [{"role": "user", "content": "Hello there"}, {"role": "assistant", "content": "Hi"}]
    case = {"messages": [*history, {"role": "user", "content": "Ship it,  today or never"}]}
    run("fine", cases=[case], system="Be brief", template="Q: {input}", max_input_tokens=4)
    calls = get_chat_requests(run.model)
    assert all(body["messages"][1:3] == history for body in calls)
    prompts = Counter(map(get_prompt, calls))
    assert prompts.pop("Q: Ship it,  today") == 4
    assert len(prompts) == 4


def test_variants_of_failed_original_are_unscored_and_not_sent(run):
    report = run(
        lambda body: FakeReply("cut", "length") if get_prompt(body) == TEXTS[0] else "fine"
    )
    assert len(get_chat_requests(run.model)) == 19 * 8 + 1
    assert [report["metrics"][name]["unscored"] for name in ("output_ioo", "excess_ioo")] == [4, 4]
    assert report["counts"]["unscored"] == {"truncated": 8}


def test_flip_rate_is_unscored_when_original_has_no_class(run):
    report = run("Who knows?", labels=LABELS, gate=[{"metric": "flip_rate", "max": 0.1}])
    assert get_metric_value(report, "flip_rate") is None
    assert (
        get_metric_value(report, "unanswered_rate"),
        get_metric_value(report, "accuracy_after"),
    ) == (1, 0)
    assert report["gate"]["verdict"] != "pass"
    unanswered_variants = run(
        lambda body: "Hm" if is_perturbed(body) else "positive", labels=LABELS
    )
    assert get_metric_value(unanswered_variants, "flip_rate") == 1


def test_resume_calls_model_only_for_missing_items(run):
    complete = run(lambda body: random.Random(body["seed"]).choice(LABELS), labels=LABELS)
    report, call_count = {}, 0
    for calls in (10, 70, 1000):
        report = run.rerun(labels=LABELS, budget={"max_calls": calls}, resume=report or None)
        call_count += report["usage"]["calls"]
    assert (report["status"], call_count) == ("complete", complete["usage"]["calls"])
    for section in ("metrics", "breakdowns", "fragile", "items"):
        assert strip_timings(report[section]) == strip_timings(complete[section])
    assert run.rerun(dry_run=True)["estimate"]["calls"] == call_count


def test_a_new_template_is_compared_with_the_baseline(run):
    baseline = run(
        lambda body: LABELS[is_perturbed(body) and get_prompt(body).startswith("New")],
        labels=LABELS,
    )
    gate = [{"metric": "flip_rate", "max_regression": 0.05}, {"metric": "excess_ioo", "max": 0.05}]
    report = run.rerun(
        labels=LABELS, template="New {input}", cases=CASES[::-1], baseline=baseline, gate=gate
    )
    assert report["comparison"]["changed"] == ["template"]
    assert [rule["verdict"] for rule in report["gate"]["rules"]] == ["fail", "fail"]
    other = run.rerun(labels=LABELS, kinds=["swap"], baseline=baseline, gate=gate[:1])
    assert other["gate"]["verdict"] == "inconclusive"
    assert "have changed or gone" in other["gate"]["rules"][0]["reason"]


def test_any_scorer_can_be_the_measure(run):
    def respond(body):
        if len(get_prompt(body)) > 200:  # a judge prompt
            return "2" if "No idea" in get_prompt(body) else "5"
        return "No idea" if is_perturbed(body) else "Thanks, it is long"

    scorers = [
        {"type": "contains", "name": "polite", "value": "Thanks"},
        {"type": "exact"},
        {"type": "g_eval", "name": "good", "criteria": "Helpful?", "steps": ["Read it."]},
    ]
    report = run(respond, cases=CASES[:3], scorers=scorers, judge="m", metrics=[])
    assert {
        name: estimate["value"] for name, estimate in strip_timings(report["metrics"]).items()
    } == {
        "output_tokens": 2,
        "polite_before": 1,
        "polite_noise": 1,
        "polite": 0,
        "polite_excess": 1,
        "exact_noise": 1,
        "exact": 0,
        "exact_excess": 1,
        "good_before": 5,
        "good_noise": 5,
        "good": 2,
        "good_excess": 3,
    }
    assert report["fragile"][0]["metric"] == "polite"
    with_reference = run.rerun(
        cases=[{**CASES[0], "reference": "No idea"}], scorers=[{"type": "exact"}]
    )
    assert (
        get_metric_value(with_reference, "exact_before"),
        get_metric_value(with_reference, "exact_excess"),
    ) == (0, -1)


def test_without_repeats_there_is_no_excess(run):
    report = run(lambda body: "ab" if is_perturbed(body) else "abcd", repeats=0)
    assert list(report["metrics"]) == ["output_ioo", "seconds", "output_tokens", "seconds_p95"]
    assert (report["fragile"][0]["value"], report["fragile"][0]["noise"]) == (0.5, None)


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        ({"template": "No place"}, "template"),
        ({"templates": {"a": "No place"}}, "templates.a"),
        ({"template": "{input}", "templates": {"a": "{input}"}}, "templates"),
        ({"template": "{input} {contexts}"}, "cases[0].contexts"),
        ({"labels": ["good", "bad"]}, "cases[0].label"),
        ({"labels": ["positive", "Positive"]}, "labels"),
        ({"cases": [{"id": "a"}]}, "cases[0].input"),
        ({"cases": [{"input": "a", "output": "b"}]}, "cases[0].output"),
        ({"cases": [CASES[0], CASES[0]]}, "cases"),
        ({"cases": [{"input": "word " * 100_000}], "max_words": 1000}, "cases"),
        ({"metrics": ["input_cosine"]}, "metrics"),
        ({"scorers": [{"type": "exact", "name": "output_ioo"}]}, "scorers"),
    ],
)
def test_rejects_invalid_request_before_any_call(run, request_, field):
    assert run("fine", status=422, **request_)["detail"].startswith(field)
    assert run.model.calls == 0
