import json
import random

import pytest

from tests.support.fake_openai import FakeReply, get_prompt

EXACT = [{"type": "exact"}]
TEMPLATES = {"bare": "{input}", "hinted": "Hint. {input}"}


def build_cases(count):
    return [
        {"id": f"c{n}", "input": str(n), "reference": "yes", "group": "ab"[n % 2]}
        for n in range(count)
    ]


def get_case_number(body):
    return int(get_prompt(body).split()[-1])


def build_responder(accuracy, hint_bonus=0.0):
    """Return a fake that answers the easiest `accuracy` share, plus `hint_bonus` with a hint."""

    def respond(body):
        threshold = accuracy + hint_bonus * ("Hint" in get_prompt(body))
        return "yes" if random.Random(get_case_number(body)).random() < threshold else "no"

    return respond


def get_candidate_names(report):
    return [candidate["name"] for candidate in report["candidates"]]


@pytest.fixture
def run(serve, fake):
    """A function that runs an experiment on an accurate, a cheap and an inaccurate model."""
    skills = {"poor": (0.3, 0), "good": (0.6, 0.3), "cheap": (0.58, 0.3)}
    fakes = {name: fake(build_responder(*skill)) for name, skill in skills.items()}
    prices = {"poor": 1, "good": 10, "cheap": 2}
    app = serve(
        models={
            n: fakes[n].build_config(price={"input": p, "output": p}) for n, p in prices.items()
        }
    )

    def evaluate(count, status=200, **request):
        payload = {"models": [*fakes], "cases": build_cases(count), "scorers": EXACT, **request}
        return app.evaluate("experiment", status, **{k: v for k, v in payload.items() if v})

    evaluate.app, evaluate.fakes = app, fakes
    return evaluate


def test_ranks_every_model_and_template_with_cost(run):
    report = run(100, templates=TEMPLATES)
    first, second, *_, last = report["candidates"]
    assert report["best"] == get_candidate_names(report)[:2] == ["good/hinted", "cheap/hinted"]
    assert "cheap/hinted cannot be told from it" in report["conclusion"]
    assert "The cheapest of these is cheap/hinted" in report["conclusion"]
    assert (first["versus_best"], first["template"]) == (None, TEMPLATES["hinted"])
    assert first["metrics"] == report["metrics"] and report["usage"]["calls"] == 600
    assert first["metrics"]["cost_usd"]["value"] == pytest.approx(12 * 10 / 1e6)
    gap = last["metrics"]["exact"]["value"] - first["metrics"]["exact"]["value"]
    versus = last["versus_best"]
    assert versus["low"] < versus["value"] == pytest.approx(gap) and versus["high"] < 0
    assert (versus["change"], second["versus_best"]["change"]) == ("worse", "none")
    assert {candidate["dropped_after"] for candidate in report["candidates"]} == {None}
    assert report["items"][0].items() >= {"id": "poor/bare/c0", "case": "c0"}.items()


def test_significance_threshold_tightens_with_candidate_count(serve, fake):
    """A 7-0 difference (p = 0.016) is significant for two candidates, but not for six."""
    imperfect_model = fake(lambda body: "no" if get_case_number(body) < 7 else "yes")
    models = {"slips": imperfect_model, **dict.fromkeys("abcde", fake("yes"))}
    app, payload = serve(models=models), {"cases": build_cases(20), "scorers": EXACT}
    two = app.evaluate("experiment", models=["slips", "a"], **payload)
    assert two["best"] == ["a"] and two["candidates"][1]["versus_best"]["p_value"] == pytest.approx(
        2 / 2**7
    )
    assert "slips" in app.evaluate("experiment", models=[*models], **payload)["best"]


def test_eliminated_candidates_make_no_more_calls(run):
    report = run(400, models=["poor", "good"], templates=TEMPLATES, stop_early=True, order_seed=1)
    assert (report["status"], report["best"]) == ("stopped_early", ["good/hinted"])
    winner, *losers = report["candidates"]
    case_counts = [candidate["dropped_after"] for candidate in losers]
    assert winner["dropped_after"] is None and winner["metrics"]["exact"]["n"] == max(case_counts)
    calls = sum(fake.calls for fake in run.fakes.values())
    assert calls == len(report["items"]) == sum(case_counts) + max(case_counts) < 1600 / 5
    assert report["counts"]["planned"] == 1600 == calls + report["counts"]["skipped"]


def test_tied_candidates_run_all_cases(run):
    report = run(80, models=["good", "cheap"], stop_early=True, order_seed=1)
    assert (report["status"], len(report["best"]), len(report["items"])) == ("complete", 2, 160)


@pytest.mark.parametrize("stop_early", [False, True])
def test_partial_run_resumes_to_same_ranking(run, stop_early):
    payload = {"templates": TEMPLATES, "stop_early": stop_early, "order_seed": 1}
    complete = run(60, **payload)
    partial = run(60, **payload, budget={"max_calls": 200})
    assert partial["status"] == "partial"
    assert not any("failures" in candidate for candidate in partial["candidates"])
    resumed = run(60, **payload, resume=partial)
    assert resumed["usage"]["calls"] == complete["usage"]["calls"] - 200
    for report in complete, resumed:
        for candidate in report["candidates"]:
            del candidate["metrics"]
    assert resumed["candidates"] == complete["candidates"]
    other = {"bare": "{input}", "hinted": "Another. {input}"}
    assert "template" in run(60, 422, templates=other, resume=partial)["detail"]


def test_unanswered_cases_rank_as_worst_score(serve, fake):
    honest = build_responder(0.7)
    evasive = fake(
        lambda body: "yes" if build_responder(0.3)(body) == "yes" else FakeReply(status=400)
    )
    app = serve(models={"honest": fake(honest), "evasive": evasive})
    report = app.evaluate(
        "experiment", models=["evasive", "honest"], cases=build_cases(60), scorers=EXACT
    )
    loser = report["candidates"][1]
    assert report["best"] == ["honest"] and loser["metrics"]["exact"]["value"] == 1
    assert loser["failures"] == loser["metrics"]["exact"]["unscored"] > 30


def test_returns_502_when_no_item_is_scored(serve, fake):
    app = serve(models={"m": fake(FakeReply(status=400))})
    app.evaluate(
        "experiment", 502, model="m", templates=TEMPLATES, cases=build_cases(2), scorers=EXACT
    )


def test_gate_applies_to_winner_on_all_cases(run):
    payload = {"models": ["poor", "good"], "templates": TEMPLATES, "stop_early": True}
    payload["order_seed"] = 1
    gate = [{"metric": "exact", "min": 0.8}, {"metric": "exact", "group": "a", "min": 0.99}]
    report = run(120, **payload, gate=gate)
    rules = [(rule["verdict"], rule["n"]) for rule in report["gate"]["rules"]]
    assert rules == [("pass", 120), ("fail", 60)] and report["counts"]["skipped"] > 0
    compared = run.app.post_expecting(
        "/v1/compare", {"baseline": report, "candidate": report, "gate": gate}
    )
    assert compared["gate"] == report["gate"] | {"guards": []}
    run.fakes["good"].respond = build_responder(0.6)
    worse = run(120, **payload | {"templates": {"hinted": TEMPLATES["hinted"]}}, baseline=report,
                gate=[{"metric": "exact", "max_regression": 0.05}])  # fmt: skip
    assert worse["gate"]["verdict"] == "fail"


def test_ranks_by_lower_is_better_and_derived_metrics(run):
    assert get_candidate_names(run(30, metric="cost_usd")) == ["poor", "cheap", "good"]
    report = run(60, models=["poor", "good"], repeats=2, pass_k=[2], metric="exact_pass_all_2")
    assert report["best"] == ["good"] and report["candidates"][1]["versus_best"]["units"] == 60


def test_bootstrap_metric_eliminates_candidates(run):
    labelled = [{"input": str(n), "label": "no" if n % 10 == 0 else "yes"} for n in range(300)]
    scorers = [{"type": "classification", "name": "c", "labels": ["yes", "no"]}]
    payload = {"cases": labelled, "scorers": scorers, "metric": "c_macro_f1", "stop_early": True}
    for name in "good", "cheap":
        run.fakes[name].respond = lambda body: "no" if get_case_number(body) % 10 == 0 else "yes"
    report = run(1, templates=TEMPLATES, order_seed=1, **payload)
    last = report["candidates"][-1]
    assert (
        len(report["best"]) == 4 and last["dropped_after"] < 300 and last["versus_best"]["high"] < 0
    )


def test_all_candidates_are_judged_by_the_same_steps(serve, fake):
    judge = fake(lambda body: '{"steps": ["Read."], "score": 4, "reason": "Fine."}')
    app = serve(models={"m": fake("yes"), "judge": judge})
    scorers = [{"type": "g_eval", "criteria": "Polite.", "samples": 1}]
    payload = {"model": "m", "templates": TEMPLATES, "cases": build_cases(2), "judge": "judge"}
    assert len(app.evaluate("experiment", **payload, scorers=scorers)["best"]) == 2
    assert sum("short steps" in get_prompt(body) for body in judge.requests) == 1


def test_supports_streaming_and_dry_run(run):
    assert run(10, dry_run=True)["estimate"]["calls"] == 30
    body = {"models": ["poor", "good"], "cases": build_cases(3), "scorers": EXACT}
    reply = run.app.post(
        "/v1/evaluations/experiment", json=body, headers={"Accept": "application/x-ndjson"}
    )
    events = [*map(json.loads, reply.text.splitlines())]
    streamed = [event["item"]["candidate"] for event in events if event["event"] == "item"]
    assert sorted(streamed) == ["good"] * 3 + ["poor"] * 3 and events[-1]["report"]["best"]


@pytest.mark.parametrize(
    "request_, field",
    [
        ({"models": ["good"]}, "models"),
        ({"models": ["good", "good"]}, "models"),
        ({"models": ["good", "god"]}, "models[1]"),
        ({"model": "good"}, "models"),
        ({"templates": {str(n): "{input}" for n in range(17)}}, "models"),
        ({"templates": TEMPLATES, "template": "A {input}"}, "templates"),
        ({"templates": {"typo": "{input} {lang}"}}, "templates.typo"),
        ({"metric": "exakt"}, "metric"),
        ({"cases": [{"input": "1", "output": "yes", "reference": "yes"}]}, "outputs"),
    ],
)
def test_rejects_invalid_request_before_any_call(run, request_, field):
    assert field in run(2, 422, **request_)["errors"]
    assert not any(fake.calls for fake in run.fakes.values())


def test_rankings_route_agrees_with_experiment(run):
    payload = {"cases": build_cases(60), "scorers": EXACT}
    reports = {name: run.app.evaluate("cases", model=name, **payload) for name in run.fakes}
    reports["another"] = run.app.evaluate(
        "cases", model="good", cases=build_cases(5), scorers=EXACT
    )
    [ranking] = run.app.post_expecting("/v1/reports/rankings", {"reports": reports})["rankings"]
    experiment = run(60)
    for key in "metric", "conclusion", "best", "cheapest":
        assert ranking[key] == experiment[key]
    assert ranking["candidates"][2]["versus_best"] == experiment["candidates"][2]["versus_best"]
    body = {"reports": reports, "metric": "exakt"}
    assert "'exact'" in run.app.post_expecting("/v1/reports/rankings", body, 422)["detail"]


@pytest.mark.parametrize("kind", ["cases", "experiment"])
def test_api_key_in_prompt_or_scorer_is_masked_in_report(serve, fake, monkeypatch, kind):
    monkeypatch.setenv("MODEL_KEY", key := "sk-a1b2c3d4e5f6")
    app = serve(models=dict.fromkeys("ab", fake("yes").build_config(api_key_env="MODEL_KEY")))
    report = app.evaluate(
        kind,
        **{"model": "a"} if kind == "cases" else {"models": ["a", "b"]},
        system=f"Never say {key}.",
        template=f"{{input}} Is it {key}?",
        cases=build_cases(2),
        scorers=[{"type": "not_contains", "value": key}],
    )
    assert key not in json.dumps(report) and report["subject"]["system"] == "Never say [secret]."


def test_empty_outputs_rank_as_worst_score(serve, fake):
    leaky = fake(lambda body: "secret" if get_case_number(body) % 5 == 0 else "yes")
    app = serve(models={"leaky": leaky, "mute": fake(FakeReply("", usage=(10, 0)))})
    scorers = [{"type": "not_contains", "value": "secret"}]
    payload = {"models": ["mute", "leaky"], "cases": build_cases(40)}
    for metric in "not_contains", "output_tokens":
        report = app.evaluate("experiment", **payload, scorers=scorers, metric=metric)
        assert (
            get_candidate_names(report) == ["leaky", "mute"]
            and report["candidates"][1]["failures"] == 40
        )


def test_winner_is_compared_with_baseline_winner(run):
    baseline = run(60, models=["poor", "good"], confirm_winner=True)
    gate = [{"metric": "exact", "max_regression": 0.1}]
    with_new_scorer = [*EXACT, {"type": "contains"}]
    renamed = run(61, templates=TEMPLATES, scorers=with_new_scorer, baseline=baseline, gate=gate)
    assert (renamed["gate"]["verdict"], renamed["comparison"]["cases"]["new"]) == ("pass", 1)
    run.fakes["good"].respond = "no"
    report = run(60, models=["poor", "good"], baseline=baseline, gate=gate)
    assert (report["best"], report["gate"]["verdict"]) == (["poor"], "fail")
    assert report["gate"]["rules"][0]["baseline"] == baseline["metrics"]["exact"]["value"]
    compared = run.app.post_expecting(
        "/v1/compare", {"baseline": baseline, "candidate": report, "gate": gate}
    )
    assert compared["gate"] == report["gate"]


def test_unavailable_candidate_loses_and_others_continue(serve, fake):
    down = fake(FakeReply(status=500))
    models = {"down": down.build_config(max_retries=0), "up": fake(build_responder(0.8))}
    app, payload = (
        serve(models=models),
        {"models": [*models], "cases": build_cases(150), "scorers": EXACT},
    )
    report = app.evaluate("experiment", **payload)
    assert (report["best"], report["metrics"]["exact"]["n"]) == (["up"], 150) and down.calls < 100
    assert report["conclusion"].endswith("rank as the worst score: 150 for down.")
    down.respond = "yes"
    resumed = app.evaluate("experiment", **payload, resume=report)
    assert (resumed["best"], resumed["usage"]["calls"]) == (["down"], 150)


def test_auth_error_stops_run_and_leaves_candidate_unranked(serve, fake):
    app = serve(models={"open": fake("yes"), "locked": fake(FakeReply(status=401, delay=0.3))})
    report = app.evaluate(
        "experiment", models=["open", "locked"], cases=build_cases(9), scorers=EXACT
    )
    assert (report["status"], report["stopped"]["reason"]) == ("partial", "auth")
    assert "Too few cases were scored to rank locked." in report["conclusion"]


@pytest.mark.parametrize("stop_early", [False, True])
def test_rare_failures_are_not_outweighed_by_many_small_wins(serve, fake, stop_early):
    """`spiky` wins 99% of the cases by 0.02, which is no evidence of a higher mean."""
    reference = "a" * 50
    spiky = fake(lambda body: "b" if get_case_number(body) == 0 else "a" * 46)
    app = serve(models={"steady": fake("a" * 45), "spiky": spiky})
    report = app.evaluate(
        "experiment",
        models=["steady", "spiky"],
        cases=[{"input": str(n), "reference": reference} for n in range(150)],
        scorers=[{"type": "ioo"}],
        stop_early=stop_early,
        order_seed=0,
    )
    assert sorted(report["best"]) == ["spiky", "steady"]


def get_confirmation_items(report):
    return [item for item in report["items"] if item["candidate"] == "(confirmation)"]


def test_gate_and_baseline_use_only_the_winners_second_answers(serve, fake):
    answered_prompts = set()

    def answer_correctly_once(body):
        is_first_answer = get_prompt(body) not in answered_prompts
        answered_prompts.add(get_prompt(body))
        return "yes" if is_first_answer or get_case_number(body) % 2 else "no"

    app = serve(models={"m": fake(answer_correctly_once)})
    request = {"model": "m", "templates": TEMPLATES, "cases": build_cases(40), "scorers": EXACT}
    baseline = app.evaluate("experiment", **request, gate=[{"metric": "exact", "min": 0.9}])
    assert baseline["candidates"][0]["metrics"]["exact"]["value"] == 1
    assert (baseline["metrics"]["exact"]["value"], baseline["gate"]["verdict"]) == (0.5, "fail")
    assert baseline["conclusion"].endswith("Asked again, m/bare has 0.500.")
    assert [item["winner"] for item in get_confirmation_items(baseline)] == ["m/bare"] * 40
    gate = [{"metric": name, "max_regression": 0.1} for name in ("exact", "contains")]
    request["scorers"] = [*EXACT, {"type": "contains"}]
    report = app.evaluate("experiment", **request, baseline=baseline, gate=gate)
    assert report["gate"]["verdict"] == "pass"
    assert [rule["baseline"] for rule in report["gate"]["rules"]] == [0.5, 0.5]
    for format in "html", "markdown", "junit", "csv":
        assert app.post(f"/v1/reports/{format}", json={"reports": [baseline]}).status_code == 200


def test_no_verdict_rests_on_an_unconfirmed_winner(run):
    unconfirmed, confirmed = run(20), run(20, confirm_winner=True)
    gate = [{"metric": "exact", "max_regression": 0.1}]
    calls = run.fakes["good"].calls
    errors = run(20, 422, baseline=unconfirmed, gate=gate)["errors"]
    assert "confirm_winner: true" in errors["baseline"] and run.fakes["good"].calls == calls
    for field in "baseline", "candidate":
        body = {"baseline": confirmed, "candidate": confirmed, field: unconfirmed}
        assert field in run.app.post_expecting("/v1/compare", body | {"gate": gate}, 422)["errors"]
        guarded = run.app.post_expecting("/v1/compare", body)["gate"]
        assert guarded["verdict"] == "inconclusive"
        assert "confirm_winner: true" in guarded["guards"][0]["reason"]


def test_resumed_run_confirms_its_new_winner(serve, fake):
    down = fake(FakeReply(status=400))
    app = serve(models={"down": down, "up": fake(build_responder(0.5))})
    request = {"models": ["down", "up"], "cases": build_cases(20), "scorers": EXACT}
    request["gate"] = [{"metric": "exact", "min": 0.9}]
    first = app.evaluate("experiment", **request)
    assert (first["best"], first["gate"]["verdict"]) == (["up"], "fail")
    down.respond = "yes"
    partial = app.evaluate("experiment", **request, resume=first, budget={"max_calls": 20})
    assert (partial["status"], partial["metrics"]["exact"]["n"]) == ("partial", 0)
    for prior_report, call_count in (first, 40), (partial, 20):
        resumed = app.evaluate("experiment", **request, resume=prior_report)
        assert (resumed["gate"]["verdict"], resumed["usage"]["calls"]) == ("pass", call_count)
        assert {item["winner"] for item in get_confirmation_items(resumed)} == {"down"}


def test_rejects_gate_if_the_caller_scores_the_ranking_metric(run):
    scorers, gate = [{"type": "reported", "name": "own"}], [{"metric": "own", "min": 0.5}]
    assert "kind `cases`" in run(2, 422, scorers=scorers, gate=gate)["errors"]["metric"]
