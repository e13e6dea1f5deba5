"""Items from a previous version of the subject or the judge are measured again."""

import json
import random

import pytest

from driftgauge.runs.version_changes import find_last_change_index
from tests.support.cluster import Cluster
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.iec_models import rewrite_correctly
from tests.support.trivia_questions import build_sum_questions

CASES = [{"id": f"c{n}", "input": f"say {n}", "reference": f"say {n}"} for n in range(200)]
ECHO = {"model": "app", "cases": CASES, "scorers": [{"type": "exact"}]}
GATE = [{"metric": "exact", "min": 0.9}]
REQUESTS = {
    "cases": {**ECHO, "cases": CASES[:30]},
    "experiment": {
        "models": ["app"],
        "templates": {"bare": "{input}", "polite": "Please {input}"},
        "cases": CASES[:15],
        "scorers": [{"type": "exact"}],
    },
    "trivia": {"model": "app", "questions": build_sum_questions(30)},
    "robustness": {
        "model": "app",
        "cases": [{"input": f"Please describe the weather on day {n}"} for n in range(8)],
        "kinds": ["typo"],
        "metrics": ["ioo"],
    },
    "iec": {
        "model": "app",
        "points": [{"distinct_words": 5, "repeats": 2, "rules": 1}],
        "samples": 30,
    },
    "iec-capacity": {"model": "app", "calls": 30, "max_rules": 40},
}
JUDGED_REQUESTS = {
    "cases": {**ECHO, "cases": CASES[:20], "scorers": [{"type": "correctness"}]},
    "robustness": {**REQUESTS["robustness"], "scorers": [{"type": "correctness"}]},
    "pairwise": {"cases": [{"input": f"Question {n}", "a": "Yes", "b": "No"} for n in range(20)]},
}


def answer_correctly(body):
    prompt = get_prompt(body)
    return FakeReply(rewrite_correctly(prompt) if "\nRules:\n" in prompt else prompt, version="1.0")


def answer_incorrectly(body):
    return FakeReply("wrong", version="2.0")


def deploy_after(model, call_count):
    model.respond = lambda body: (
        answer_correctly if model.calls <= call_count else answer_incorrectly
    )(body)


def get_scores(report, ignored_metrics=("seconds",)):
    return {
        item["id"]: {name: v for name, v in item["scores"].items() if name not in ignored_metrics}
        for item in report["items"]
    }


@pytest.fixture
def model(fake):
    return fake(answer_correctly)


@pytest.fixture
def service(serve, model):
    return serve(models={"app": model.build_config(max_concurrency=4)})


@pytest.mark.parametrize("saved_as", ["report", "released report", "released journal"])
def test_resume_measures_the_old_versions_items_again(service, model, saved_as):
    partial = service.evaluate("cases", **ECHO, budget={"max_calls": 190})
    if saved_as != "report":
        for item in partial["items"]:
            item.pop("versions", None)
    if saved_as == "released journal":
        partial["subject"]["version"] = None
    model.respond = answer_incorrectly
    report = service.evaluate("cases", **ECHO, gate=GATE, resume=partial)
    assert (report["gate"]["verdict"], report["metrics"]["exact"]["value"]) == ("fail", 0)
    assert (report["subject"]["version"], report["counts"]["resumed"]) == ("2.0", 0)
    assert report["usage"]["calls"] == 200


@pytest.mark.parametrize(
    ("old_version", "new_version"),
    [("1.0", None), ("x" * 300 + "1", "x" * 300 + "2")],
    ids=["no longer reported", "long common prefix"],
)
def test_resume_detects_a_missing_or_long_version(service, model, old_version, new_version):
    model.respond = lambda body: FakeReply(get_prompt(body), version=old_version)
    partial = service.evaluate("cases", **ECHO, budget={"max_calls": 199})
    model.respond = FakeReply("wrong", version=new_version)
    report = service.evaluate("cases", **ECHO, resume=partial)
    assert (report["metrics"]["exact"]["value"], report["usage"]["calls"]) == (0, 200)


@pytest.mark.parametrize("kind", REQUESTS)
@pytest.mark.parametrize("resumed", [True, False])
def test_every_kind_equals_a_run_of_the_new_version(service, model, kind, resumed):
    request = REQUESTS[kind]
    deploy_after(model, 12)
    if resumed:
        request = {**request, "resume": service.evaluate(kind, **request, budget={"max_calls": 12})}
    report = service.evaluate(kind, **request)
    assert get_scores(report) == get_scores(service.evaluate(kind, **REQUESTS[kind]))
    assert not any("More than one version" in note for note in report["notes"])


def test_a_budget_that_ends_first_leaves_the_old_items_unscored(service, model):
    partial = service.evaluate("cases", **ECHO, budget={"max_calls": 190})
    model.respond = answer_incorrectly
    report = service.evaluate("cases", **ECHO, gate=GATE, resume=partial, budget={"max_calls": 5})
    assert (report["status"], report["metrics"]["exact"]["n"]) == ("partial", 5)
    assert report["gate"]["verdict"] != "pass"
    assert service.evaluate("cases", **ECHO, resume=report)["usage"]["calls"] == 195


def test_outputs_that_only_lack_a_score_keep_their_version(service, model):
    model.respond = lambda body: (
        FakeReply(status=400) if get_prompt(body).endswith("7") else answer_correctly(body)
    )
    first = service.evaluate("cases", **ECHO)
    model.respond = answer_incorrectly
    scorers = [{"type": "exact"}, {"type": "contains"}]
    report = service.evaluate("cases", **{**ECHO, "scorers": scorers}, resume=first)
    assert (report["metrics"]["contains"]["value"], report["usage"]["calls"]) == (0, 200)


def test_a_stream_withdraws_the_outdated_items(service, model):
    deploy_after(model, 190)
    request = {**ECHO, "budget": {"max_calls": 220}}
    response = service.post(
        "/v1/evaluations/cases", json=request, headers={"Accept": "application/x-ndjson"}
    )
    events = map(json.loads, response.text.splitlines())
    items = {event["item"]["id"]: event["item"] for event in events if event["event"] == "item"}
    assert not any(item["scores"].get("exact") for item in items.values())


def test_a_steady_mixture_of_versions_is_measured_once(service, model):
    model.respond = lambda body: FakeReply("x", version=f"v{int(get_prompt(body)[4:]) % 3}")
    report = service.evaluate("cases", **ECHO)
    assert (model.calls, report["subject"]["version"]) == (200, "v0, v1, v2")


def test_a_version_that_depends_on_the_input_is_a_mixture(service, model):
    model.respond = lambda body: FakeReply("x", version=f"v{int(get_prompt(body)[4:]) // 100}")
    report = service.evaluate("cases", **ECHO)
    assert (model.calls, report["subject"]["version"]) == (300, "v0, v1")


@pytest.mark.parametrize("kind", JUDGED_REQUESTS)
def test_a_new_judge_version_scores_the_saved_outputs_again(serve, fake, model, kind):
    def create_verdict(verdict, winner, version):
        verdicts = [{"reason": "So.", "verdict": verdict}]
        reply = {**verdicts[0], "verdicts": verdicts, "winner": winner}
        return FakeReply(json.dumps(reply), version=version)

    judge = fake(create_verdict("yes", "A", "1.0"))
    models = {
        "app": model.build_config(max_concurrency=1),
        "judge": judge.build_config(max_concurrency=1),
    }
    service, request = serve(models=models), {**JUDGED_REQUESTS[kind], "judge": "judge"}
    first = service.evaluate(kind, **request)
    first["items"].pop()
    judge.respond, model.calls = create_verdict("no", "B", "2.0"), 0
    report = service.evaluate(kind, **request, resume=first)
    assert model.calls <= 1
    expected = get_scores(service.evaluate(kind, **request))
    assert get_scores(report) == expected != get_scores(first)


def test_a_job_measures_the_old_versions_items_again(model):
    with Cluster(models={"app": model.build_config(max_concurrency=8)}) as cluster:
        replica = cluster.start_replica()
        cluster.start_workers(2)
        partial = replica.evaluate("cases", **ECHO, budget={"max_calls": 150})
        deploy_after(model, 170)
        report = replica.evaluate_as_job("cases", **ECHO, resume=partial)
    assert (report["metrics"]["exact"]["value"], report["metrics"]["exact"]["n"]) == (0, 200)
    assert (report["subject"]["version"], report["counts"]["resumed"]) == ("2.0", 0)


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ("aaaa", 0),
        ("aab", 2),
        ("a" * 50 + "b" + "a" * 50, 0),
        ("a" * 50 + "bbba", 50),
        ("a" * 20 + "babba" + "b" * 20, 25),
        ("ba" + "b" * 58, 2),
        ("a" * 20 + "b" * 20 + "a" * 20, 40),
    ],
)
def test_find_change_index(versions, expected):
    assert find_last_change_index(versions, set(versions)) == expected


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5])
def test_a_random_mixture_is_rarely_a_change(share):
    rng = random.Random(0)
    runs = [rng.choices("ab", [share, 1 - share], k=200) for _ in range(500)]
    assert sum(find_last_change_index(run, set(run)) > 100 for run in runs) <= 25


def test_experiment_discards_elimination_by_the_old_version(serve, fake, model):
    rival = fake(lambda body: get_prompt(body) if int(get_prompt(body)[4:]) % 5 < 2 else "wrong")
    service = serve(models={"app": model.build_config(max_concurrency=1), "rival": rival})
    deploy_after(model, 150)
    report = service.evaluate(
        "experiment",
        models=["app", "rival"],
        cases=CASES,
        scorers=ECHO["scorers"],
        stop_early=True,
        order_seed=0,
        gate=[{"metric": "exact", "min": 0.3}],
    )
    assert report["best"] == ["rival"]
