"""Unscored items and invalid outputs never help a rule to pass."""

import random
from dataclasses import replace

import pytest

from benchmarks.gate import build_gate
from driftgauge.core.item import Item
from driftgauge.core.score import Formula, Metric
from driftgauge.gates.schemas import GateRule
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.iec_models import LoadLimitedModel

REJECTED = FakeReply(status=400, error={"message": "Not this one."})
JUDGED = {"judge": "j", "scorers": [{"type": "faithfulness"}]}
ABSTAINING_REPLY = "I do not know."


def get_verdicts(report):
    return [rule["verdict"] for rule in report["gate"]["rules"]]


def get_first_reason(report):
    return report["gate"]["rules"][0]["reason"]


@pytest.mark.parametrize("failure", [FakeReply(status=500), REJECTED, None], ids=str)
def test_application_failing_five_percent_of_cases_does_not_pass(deployment, failure):
    baseline = deployment.run_evaluation(400, model="app")
    gate = [{"metric": "exact", "max_regression": 0.01}, {"metric": "exact", "min": 1}]
    policy = {"gate": gate, "on_inconclusive": "pass"}
    broken = dict.fromkeys(range(10, 400, 20), failure)
    report = deployment.run_evaluation(400, broken, model="app", baseline=baseline, **policy)
    assert get_verdicts(report) == ["inconclusive"] * 2
    assert "worst score for 20 lost items" in get_first_reason(
        report
    ) and "Resuming" in get_first_reason(report)
    assert report["comparison"]["worse"]["total"] == 20
    assert deployment.compare_reports(baseline, report, **policy)["gate"] == report["gate"]
    resumed = deployment.run_evaluation(
        400, model="app", baseline=baseline, resume=report, **policy
    )
    assert (resumed["gate"]["verdict"], resumed["usage"]["calls"]) == ("pass", 20)


def test_empty_outputs_do_not_pass(deployment):
    gate = [{"metric": "faithfulness", "min": 0.95}]
    report = deployment.run_evaluation(200, dict.fromkeys(range(199), ""), gate=gate, **JUDGED)
    assert get_verdicts(report) == ["inconclusive"] and "empty output: 199" in get_first_reason(
        report
    )
    gate, baseline = (
        [{"metric": "faithfulness", "max_regression": 0.1}],
        deployment.run_evaluation(200, **JUDGED),
    )
    report = deployment.run_evaluation(
        200, dict.fromkeys(range(160), ""), gate=gate, baseline=baseline, **JUDGED
    )
    assert get_verdicts(report) == ["inconclusive"]


def test_case_contexts_do_not_replace_missing_retrieved_contexts(serve, fake, deployment):
    application = fake(FakeReply(raw={"answer": "right", "sources": None}))
    paths = {"provider": "http", "url": application.url, "output": "answer", "contexts": "sources"}
    app = serve(models={"app": paths, "j": deployment.server.build_config(model="judge")})
    cases = [{"input": f"q{i}", "contexts": ["It is right."]} for i in range(5)]
    gate = [{"metric": "faithfulness", "min": 0.5}]
    report = app.evaluate("cases", model="app", cases=cases, gate=gate, **JUDGED)
    assert get_verdicts(report) == ["inconclusive"]
    assert report["items"][0]["unscored"]["faithfulness"] == "no_contexts"
    assert report["items"][0]["failed_by"]["faithfulness"] == "subject"


def test_abstentions_are_excluded_unless_majority_or_new(deployment):
    rule, few = {"metric": "faithfulness", "min": 1}, dict.fromkeys(range(10), ABSTAINING_REPLY)
    assert get_verdicts(deployment.run_evaluation(40, few, gate=[rule], **JUDGED)) == ["pass"]
    assert get_verdicts(deployment.run_evaluation(15, few, gate=[rule], **JUDGED)) == [
        "inconclusive"
    ]
    limited = [rule, {"metric": "abstention_rate", "max": 0.7}]
    assert get_verdicts(deployment.run_evaluation(15, few, gate=limited, **JUDGED)) == [
        "pass",
        "pass",
    ]

    before, after = (
        deployment.run_evaluation(60, **JUDGED),
        deployment.run_evaluation(60, few, **JUDGED),
    )
    gate = [{"metric": "faithfulness", "max_regression": 0.1}]
    assert "new abstention: 10" in get_first_reason(
        deployment.compare_reports(before, after, gate=gate)
    )
    assert get_verdicts(deployment.compare_reports(after, after, gate=gate)) == ["pass"]


def test_judge_failures_are_lost_items_for_both_kinds_of_rule(deployment):
    baseline = deployment.run_evaluation(60, **JUDGED)
    deployment.judge_replies = dict.fromkeys(["q7", "q8"], REJECTED)
    gate = [
        {"metric": "faithfulness", "max_regression": 0.06},
        {"metric": "faithfulness", "min": 1},
    ]
    report = deployment.compare_reports(
        baseline, deployment.run_evaluation(60, **JUDGED), gate=gate
    )
    assert get_verdicts(report) == ["inconclusive", "inconclusive"]
    assert report["gate"]["rules"][0]["high"] > 0.1


def test_output_empty_in_both_runs_is_no_regression(deployment):
    same = deployment.run_evaluation(
        100, dict.fromkeys(range(30), ""), scorers=[{"type": "length", "max": 9}]
    )
    gate = [{"metric": "length", "max_regression": 0.05}]
    assert get_verdicts(deployment.compare_reports(same, same, gate=gate)) == ["pass"]


WRONG = "That is secret, and this wrong answer is far too long."
LOSSES = [
    FakeReply(status=500),
    REJECTED,
    FakeReply(None, refusal="No."),
    FakeReply("ri", finish="length"),
    FakeReply(None, finish="content_filter"),
    "",
    " \n",
]
SCORERS = [
    {"type": "exact"},
    {"type": "ioo"},
    {"type": "not_contains", "value": "secret"},
    {"type": "length"},
    {"type": "faithfulness"},
]
RULES = [
    *({"metric": m, "min": 0.97} for m in ("exact", "not_contains", "faithfulness")),
    *({"metric": m, "max_regression": 0.04} for m in ("exact", "not_contains", "faithfulness")),
    {"metric": "length", "max": 6},
    {"metric": "length", "max_regression": "20%"},
]


def test_losing_wrong_answers_never_turns_fail_into_pass(deployment):
    rng, request = random.Random(0), {"judge": "j", "scorers": SCORERS, "model": "short_timeout"}
    request |= {"baseline": deployment.run_evaluation(80, **request), "gate": RULES}
    request |= {"max_unscored": 1, "on_inconclusive": "pass"}
    wrong = dict.fromkeys(range(3, 80, 8), WRONG)
    assert {*get_verdicts(deployment.run_evaluation(80, wrong, **request))} == {"fail"}
    subsets = [dict.fromkeys(wrong, loss) for loss in [*LOSSES, FakeReply(delay=30)]]
    for _ in range(4):
        subsets.append({i: rng.choice(LOSSES) for i in rng.sample([*wrong], rng.randint(1, 10))})
    for lost in subsets:
        report = deployment.run_evaluation(
            80, wrong | lost, stop_early=rng.random() < 0.5, order_seed=0, **request
        )
        assert "pass" not in get_verdicts(report), lost


METRICS = {
    "score": Metric(),
    "harm": Metric("lower"),
    "seconds": Metric("lower", None),
    "p95": Metric("lower", None, formula=Formula(kind="p95", of="seconds")),
    "f1": Metric(formula=Formula(kind="macro_f1", of="score", labels="abc")),
    "precision": Metric(formula=Formula(kind="precision", of="score", label="a")),
    "recall": Metric(formula=Formula(kind="recall", of="score", label="b")),
}


def build_scored_item(i, is_wrong):
    label = "abc"[i % 3]
    return Item(
        id=str(i),
        unit=str(i),
        label=label,
        output="x",
        scores={"score": 1 - is_wrong, "harm": is_wrong, "seconds": 1 + 9 * is_wrong + i % 7 / 100},
        evidence={"score": {"predicted": "aab"[i % 3 - 2] if is_wrong else label}},
    )


def remove_scores(item, failure_mode):
    blank, names = replace(item, scores={}, evidence={}), [*item.scores]
    if failure_mode == "error":
        return replace(blank, output=None, unscored=dict.fromkeys(names, "timeout"))
    if failure_mode == "exempt":
        return replace(blank, output="", not_applicable=names)
    return replace(blank, output="", scores={"score": 0, "harm": 0, "seconds": 0})


@pytest.mark.parametrize("name", METRICS)
def test_losing_wrong_answers_never_passes_for_any_estimator(name):
    rng, metric, failing = random.Random(name), METRICS[name], 0
    for _ in range(12):
        n = rng.choice([60, 150])
        wrong = rng.sample(range(n), rng.randint(5, 20))
        before, after = (
            [build_scored_item(i, i in wrong_indexes) for i in range(n)]
            for wrong_indexes in ((), wrong)
        )
        limit = (
            {"min": 0.97} if metric.worse_direction < 0 else {"max": 0.03 if metric.scale else 1.2}
        )
        rules = [GateRule(metric=name, **limit, max_regression=rng.choice([0.03, 0.08, "5%"]))]
        policy = {"max_unscored": 1, "on_inconclusive": rng.choice([None, "pass"])}
        gate = build_gate(before, after, METRICS, rules, **policy)
        original_rules = gate.evaluate_rules(after, "complete").rules
        for i in rng.sample(wrong, rng.choice([len(wrong), rng.randint(1, len(wrong))])):
            after[i] = remove_scores(after[i], rng.choice(["error", "exempt", "scored"]))
        for old, new in zip(
            original_rules, gate.evaluate_rules(after, "complete").rules, strict=True
        ):
            failing += old.verdict == "fail"
            assert (old.verdict, new.verdict) != ("fail", "pass"), new.reason
    assert failing >= 8


def test_lost_variants_or_repeats_do_not_help_an_excess_metric(deployment):
    texts = [f"Review {n} praises wonderful acting." for n in range(40)]
    request = {"cases": [{"input": text} for text in texts], "metrics": ["ioo"], "repeats": 2}
    request |= {"kinds": ["typo"], "max_words": 1, "variants_per_word": 2, "max_unscored": 1}

    def run(edited, unchanged=lambda body: "good", **options):
        def get_reply(body):
            fragile = int(next(filter(str.isdigit, get_prompt(body).split()))) % 2
            return unchanged(body) if get_prompt(body) in texts else edited if fragile else "good"

        return deployment.run_evaluation(0, get_reply, kind="robustness", **request, **options)

    rules = [{"metric": "excess_ioo", "max": 0.2, "max_regression": 0.3}]
    baseline = run("good")
    gated = {"gate": rules, "baseline": baseline, "on_inconclusive": "pass"}
    assert get_verdicts(run("good", **gated)) == ["pass", "pass"]
    worse = run("xx", **gated)
    assert get_verdicts(worse) == ["fail", "fail"] and worse["gate"]["rules"][1]["p_value"] < 1e-5
    assert deployment.compare_reports(baseline, worse, gate=rules)["gate"] == worse["gate"]
    assert get_verdicts(run(REJECTED, **gated)) == ["inconclusive"] * 2
    seen = set()

    def answer_only_first_call(body):
        first = get_prompt(body) not in seen
        seen.add(get_prompt(body))
        return "good" if first else ""

    report = run("xx", answer_only_first_call, **gated)
    assert report["metrics"]["excess_ioo"]["value"] < 0
    assert get_verdicts(report) == ["inconclusive"] * 2


def test_capacity_must_pass_with_unscored_exercises_as_failures(deployment):
    model = LoadLimitedModel(half=4, variance=0.1)

    def get_reply(body):
        hard = get_prompt(body).count(" -> ") > 2
        return (
            REJECTED if hard and body["seed"] % 4 else LoadLimitedModel(half=64)(get_prompt(body))
        )

    request = {"kind": "iec-capacity", "path": "rules", "calls": 60, "max_unscored": 1}
    gate = [{"metric": "capacity_rules", "min": 3}]
    assert get_verdicts(
        deployment.run_evaluation(0, lambda b: model(get_prompt(b)), gate=gate, **request)
    ) == ["pass"]
    gate = [{"metric": "capacity_rules", "min": 16}]
    report = deployment.run_evaluation(0, get_reply, gate=gate, **request)
    assert report["metrics"]["capacity_rules"]["unscored"]
    assert "would pass, but not with the worst score" in get_first_reason(report)
