import json

import pytest

from tests.support.fake_openai import FakeReply
from tests.support.judge_replays import (
    compute_correlations,
    extract_tagged_text,
    replay_topicalchat,
)
from tests.support.timings import strip_timings

CONTAINS = [{"type": "contains"}]
G_EVAL = {"type": "g_eval", "steps": ["Read it."], "samples": 1}


def build_capital_cases(*outputs):
    return [
        {"input": f"Capital {i}?", "reference": "Lima", "output": output}
        for i, output in enumerate(outputs)
    ]


def extract_output(body):
    return extract_tagged_text("output", body)


def test_case_level_scorers_apply_only_to_their_case(serve):
    cases = build_capital_cases("Lima", "Oslo", "Lima!")
    cases[0] |= {"scorers": [{"type": "exact", "value": "Lima"}], "group": 7}
    cases[2] |= {"scorers": [{"type": "exact", "value": "Rome"}]}
    report = serve().evaluate("cases", cases=cases, scorers=CONTAINS)
    actual = {name: (m["value"], m["n"]) for name, m in report["metrics"].items()}
    assert actual == {"contains": (pytest.approx(2 / 3), 3), "exact": (0.5, 2)}
    assert report["breakdowns"]["group"]["7"]["exact"]["value"] == 1


def test_custom_metric_name_is_not_a_prometheus_label(serve):
    app = serve()
    before = app.sum_metric_samples("driftgauge_score_ratio_count", metric="contains")
    app.evaluate(
        "cases", cases=build_capital_cases("Lima"), scorers=[{"type": "contains", "name": "secret"}]
    )
    assert app.sum_metric_samples("driftgauge_score_ratio_count", metric="contains") == before + 1
    assert "secret" not in app.get("/metrics").text


def test_signature_ignores_outputs_and_case_order(serve):
    app = serve()
    old = app.evaluate("cases", cases=build_capital_cases("Lima", "Lima"), scorers=CONTAINS)
    new = app.evaluate("cases", cases=build_capital_cases("Lima", "Oslo")[::-1], scorers=CONTAINS)
    assert old["signature"] == new["signature"]
    assert old["subject"]["signature"] != new["subject"]["signature"]
    assert [i["id"] for i in old["items"]] == [i["id"] for i in new["items"]][::-1]
    other = app.evaluate(
        "cases", cases=build_capital_cases("Lima", "Lima"), scorers=[{"type": "exact"}]
    )
    assert other["signature"] != old["signature"]


def test_equal_inputs_share_unit_and_cases_without_input_do_not(serve):
    cases = [
        *build_capital_cases("a"),
        *build_capital_cases("b"),
        *[{"output": "c", "reference": "c"}] * 2,
    ]
    report = serve().evaluate("cases", cases=cases, scorers=CONTAINS)
    assert (report["metrics"]["contains"]["n"], report["metrics"]["contains"]["units"]) == (4, 3)


def test_a_model_answers_only_the_cases_without_outputs(fake, serve):
    model = fake("Lima")
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
    user_message = {"role": "user", "content": "Capital of {contexts}?"}
    report = serve(models={"m": model}).evaluate(
        "cases",
        outputs="keep",
        model="m",
        system="Be brief.",
        template="{contexts}\n{input} \\{x}",
        scorers=CONTAINS,
        cases=[
            {"messages": [*chat, user_message], "contexts": ["A", "B"], "reference": "Lima"},
            *build_capital_cases("Oslo"),
        ],
    )
    assert [(i["output"], i["scores"]["contains"]) for i in report["items"]] == [
        ("Lima", 1),
        ("Oslo", 0),
    ]
    [sent] = model.requests
    assert sent["messages"] == [
        {"role": "system", "content": "Be brief."},
        *chat,
        {"role": "user", "content": "A\n\nB\nCapital of {contexts}? {x}"},
    ]


def test_scorers_receive_contexts_from_application(fake, serve):
    application = fake(FakeReply(raw={"text": "Lima.", "sources": ["It is Lima. It is big."]}))
    config = {"provider": "http", "url": application.url, "body": {"q": "{prompt}"}}
    config |= {"output": "text", "contexts": "sources"}
    app = serve(models={"app": config, "j": fake('{"sentences": ["It is Lima."]}')})
    scorers = [{"type": "context_relevance"}]
    report = app.evaluate("cases", model="app", judge="j", cases=[{"input": "?"}], scorers=scorers)
    assert strip_timings(report["items"][0]["scores"]) == {
        "context_relevance": 0.5,
        "output_tokens": 2,
        "error_rate": 0,
    }


def test_resuming_keeps_the_output_and_measures_only_what_is_missing(fake, serve):
    model, judge = fake("Lima"), fake("Hmm.")
    app = serve(models={"m": model, "j": judge})
    cases = [{"input": "Capital?", "reference": "Lima"}]
    body = {"model": "m", "judge": "j", "cases": cases, "scorers": [*CONTAINS, G_EVAL]}
    first = app.evaluate("cases", **body)
    assert first["items"][0]["unscored"] == {"g_eval": "unreadable_verdict"}
    judge.respond = "4"
    [item] = app.evaluate("cases", **body, resume=first)["items"]
    assert (strip_timings(item["scores"]), item["output"]) == (
        {"contains": 1, "g_eval": 4, "output_tokens": 2},
        "Lima",
    )
    assert (model.calls, judge.calls) == (1, 3)


def test_dry_run_estimates_calls_without_making_any(fake, serve):
    server = fake("4")
    report = serve(models={"m": server}).evaluate(
        "cases",
        model="m",
        judge="m",
        dry_run=True,
        cases=[{"input": "Capital?", "contexts": ["Lima."]}],
        scorers=[{"type": "g_eval", "criteria": "Clear."}, {"type": "faithfulness"}],
    )
    assert (report["estimate"]["calls"], server.calls) == (4, 0)
    assert "5 calls for each case" in report["notes"][0]


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"scorers": []}, "scorers"),
        ({"scorers": CONTAINS * 2}, "scorers"),
        ({"scorers": [{"type": "faithfulness"}]}, "cases[0].contexts"),
        ({"scorers": [G_EVAL], "judge": "nobody"}, "judge"),
        ({"template": "No placeholder"}, "template"),
        ({"template": "{contexts} {input}"}, "cases[0].contexts"),
        ({"cases": [{"reference": "Lima"}]}, "cases[0].input"),
        ({"cases": [{"input": "?"}]}, "cases[0].reference"),
        ({"cases": [{"id": 1, **case} for case in build_capital_cases("a", "b")]}, "cases"),
        (
            {"cases": [{**build_capital_cases("a")[0], "scorers": CONTAINS}], "outputs": "keep"},
            "cases[0].scorers",
        ),
        (
            {"cases": [{**build_capital_cases("a")[0], "human": {"other": 1}}], "outputs": "keep"},
            "cases[0].human",
        ),
        ({"cases": [{"messages": [{"role": "system", "content": ""}]}]}, "cases[0].messages"),
    ],
)
def test_rejects_invalid_request_before_any_call(fake, serve, changes, field):
    server = fake("4")
    cases = [{"input": "?", "reference": "Lima"}]
    body = {"model": "m", "judge": "m", "cases": cases, "scorers": CONTAINS, **changes}
    problem = serve(models={"m": server}).evaluate("cases", 422, **body)
    assert problem["detail"].startswith(f"{field}: ")
    assert server.calls == 0


def test_review_lists_the_least_certain_first(fake, serve):
    replies = {"sure": iter("44"), "near": iter("45"), "torn": iter("14"), "mute": iter("??")}
    app = serve(models={"j": fake(lambda body: next(replies[extract_output(body)]))})
    cases = [{"id": name, "output": name} for name in replies]
    report = app.evaluate("cases", judge="j", cases=cases, scorers=[{**G_EVAL, "samples": 2}])
    assert [entry["id"] for entry in report["review"]] == ["mute", "torn", "near"]


def test_human_ratings_give_agreement(fake, serve):
    cases = [{"output": str(n), "human": 6 - n} for n in range(1, 6)] + [{"output": "3"}]
    report = serve(models={"j": fake(extract_output)}).evaluate(
        "cases", judge="j", cases=cases, scorers=[G_EVAL, {"type": "length"}]
    )
    assert [*report["agreement"]] == ["g_eval"]
    assert report["agreement"]["g_eval"]["pearson"]["value"] == pytest.approx(-1)
    assert report["agreement"]["g_eval"]["corrected_mean"]["n"] == 6


def test_ratings_added_after_a_review_need_no_new_judging(fake, serve):
    judge = fake(extract_output)
    app = serve(models={"j": judge})
    cases = [{"output": str(n), "human": 1} for n in range(1, 6)]
    first = app.evaluate("cases", judge="j", cases=cases, scorers=[G_EVAL])
    rated = [{**case, "human": int(case["output"])} for case in cases]
    report = app.evaluate("cases", judge="j", cases=rated, scorers=[G_EVAL], resume=first)
    assert (report["agreement"]["g_eval"]["pearson"]["value"], judge.calls) == (pytest.approx(1), 5)


def test_rejects_request_over_max_scores(serve, monkeypatch):
    monkeypatch.setattr("driftgauge.scorers.scorer_set.MAX_SCORES", 2)
    problem = serve().evaluate(
        "cases", 422, cases=build_capital_cases("a", "b", "c"), scorers=CONTAINS
    )
    assert "Split the request" in problem["detail"]


def test_topicalchat_replay_gives_the_published_correlations(fake, serve, data):
    judge = fake("")
    app = serve(models={"j": judge})
    # The published parser took a reply's first digit, so groundedness has ratings up to 9.
    report = replay_topicalchat(app, judge, data, "groundedness", [0, 9])
    published = json.loads((data / "topicalchat/expected.json").read_text())["groundedness"]
    for part, actual in compute_correlations(app, report).items():
        assert actual == pytest.approx(published[part], abs=5e-4)
    within = report["agreement"]["g_eval"]["kendall_within_groups"]["value"]
    assert within == pytest.approx(published["per_document"]["kendall"], abs=5e-4)
