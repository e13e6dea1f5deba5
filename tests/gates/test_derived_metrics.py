"""Metrics that are derived from the items: classification, percentiles and agreement."""

import random

import numpy as np
import pytest
from sklearn import metrics as reference

from benchmarks import figures
from driftgauge.core.item import Item
from driftgauge.stats.estimators import create_estimator

LABELS = ["fine", "spam", "Fraud"]
CLASSIFIER = {"type": "classification", "name": "kind", "labels": LABELS}


def run_classification(deployment, truths, outputs, status=200, **request):
    cases = [
        {"id": i, "input": f"q{i}", "label": label, "output": output, "group": i % 2 + 1}
        for i, (label, output) in enumerate(zip(truths, outputs, strict=True))
    ]
    return deployment.app.evaluate("cases", status, cases=cases, scorers=[CLASSIFIER], **request)


@pytest.mark.parametrize("seed", range(3))
def test_classification_equals_scikit_learn(deployment, seed):
    rng = random.Random(seed)
    truths = rng.choices(LABELS, [20, 6, 2], k=150)
    predictions = [t if rng.random() < 0.7 else rng.choice([*LABELS, "none"]) for t in truths]
    report = run_classification(
        deployment, truths, [f"Label: {name.upper()}." for name in predictions]
    )
    odd = slice(1, None, 2)
    for estimates, rows in (
        (report["metrics"], slice(None)),
        (report["breakdowns"]["group"]["2"], odd),
    ):
        arguments = {"y_true": truths[rows], "y_pred": predictions[rows]}
        assert estimates["kind"]["value"] == pytest.approx(reference.accuracy_score(**arguments))
        macro = reference.f1_score(**arguments, labels=LABELS, average="macro")
        assert estimates["kind_macro_f1"]["low"] < macro < estimates["kind_macro_f1"]["high"]
        assert estimates["kind_macro_f1"]["value"] == pytest.approx(macro)
        precisions, recalls, _, _ = reference.precision_recall_fscore_support(
            **arguments, labels=LABELS
        )
        for label, *expected in zip(LABELS, precisions, recalls, strict=True):
            actual = [
                estimates[f"kind_{name}_{label}"]["value"] for name in ("precision", "recall")
            ]
            assert actual == pytest.approx(expected)
    matrix = reference.confusion_matrix(truths, predictions, labels=[*LABELS, "none"])[:3]
    expected = {"labels": LABELS, "matrix": matrix[:, :3].tolist(), "unread": matrix[:, 3].tolist()}
    assert report["confusion"] == {"kind": expected}


def test_missed_rare_class_fails_macro_f1_in_run_and_compare(deployment):
    truths = ["Fraud" if i % 25 == 0 else "fine" for i in range(400)]
    gate = [{"metric": f"kind{end}", "max_regression": 0.1} for end in ("", "_macro_f1")]
    gate.append({"metric": "kind_recall_Fraud", "min": 0.5})
    baseline = run_classification(deployment, truths, truths)
    report = run_classification(deployment, truths, ["fine"] * 400, baseline=baseline, gate=gate)
    assert [rule["verdict"] for rule in report["gate"]["rules"]] == ["pass", "fail", "fail"]
    assert report["metrics"]["kind_precision_Fraud"]["value"] is None
    assert report["comparison"]["metrics"]["kind_macro_f1"]["change"] == "worse"
    assert deployment.compare_reports(baseline, report, gate=gate)["gate"] == report["gate"]
    assert deployment.compare_reports(baseline, baseline, gate=gate)["gate"]["verdict"] == "pass"


def test_rejects_label_that_is_not_a_class(deployment):
    problem = run_classification(deployment, ["fine", "spma"], ["fine"] * 2, 422)["detail"]
    assert problem.startswith("cases[1]") and "Did you mean 'spam'?" in problem


def test_macro_f1_interval_has_coverage_with_rare_class():
    assert (
        figures.simulate_f1_coverage(figures.CLASSIFIERS["4% rare, 75% recall"], runs=120) >= 0.93
    )


@pytest.mark.parametrize("n", [1, 20, 71, 72, 1000])
def test_percentile_is_an_observed_score_in_summary_and_gate(n):
    values = np.random.default_rng(n).lognormal(size=n).tolist()
    items = [Item(id=str(i), unit=str(i), scores={"seconds": v}) for i, v in enumerate(values)]
    figure = create_estimator("seconds_p95", figures.LATENCY)
    interval = figure.compute_interval(items)
    assert interval.value == np.quantile(values, 0.95, method="inverted_cdf")
    assert figure.estimate_metric(items).value == interval.value
    assert (interval.high is None) == (n < 72)


def test_relative_latency_margin_has_power_and_bounded_error_rates():
    assert figures.simulate_latency_gate("seconds", 2, 100, runs=40)["fail"] == 1
    assert figures.simulate_latency_gate("seconds", 1, 100, runs=200)["fail"] <= 0.05
    assert figures.simulate_latency_gate("seconds", 1.2, 100, runs=200)["pass"] <= 0.08


@pytest.mark.parametrize("margin", ["20", "-5%", "1e3%", "%", -1, True])
def test_rejects_margin_that_is_not_a_number_or_percentage(deployment, margin):
    gate = [{"metric": "exact", "max_regression": margin}]
    assert "gate[0].max_regression" in deployment.run_evaluation(1, gate=gate, status=422)["detail"]


def test_gates_human_agreement_against_another_scorer(deployment):
    rng = random.Random(0)
    humans = [rng.randint(1, 5) for _ in range(200)]

    def run_evaluation(noise, scale=(1, 5), **request):
        scores = [min(max(human + rng.randint(-noise, noise), 1), 5) for human in humans]
        cases = [{"id": i, "human": h, "scores": {"mark": scores[i]}} for i, h in enumerate(humans)]
        scorers = [{"type": "reported", "name": "mark", "scale": scale}]
        return deployment.app.evaluate("cases", cases=cases, scorers=scorers, **request)

    kinds = ("pearson", "spearman", "kappa")
    gate = [{"metric": f"mark_{kind}", "min": 0.1, "max_regression": 0.15} for kind in kinds]
    baseline = run_evaluation(0)
    assert run_evaluation(0, baseline=baseline, gate=gate)["gate"]["verdict"] == "pass"
    report = run_evaluation(3, (0, 5), baseline=baseline, gate=gate)
    assert [rule["verdict"] for rule in report["gate"]["rules"]] == ["pass", "fail"] * 3
    for kind, rule in zip(kinds, report["gate"]["rules"][::2], strict=True):
        reported_value = report["agreement"]["mark"][kind]["value"]
        assert (
            rule["value"]
            == pytest.approx(reported_value)
            == report["metrics"][f"mark_{kind}"]["value"]
        )


def test_unscaled_metric_lists_items_only_after_significant_change(deployment):
    def run_evaluation(lengths, **request):
        replies = {i: "x" * length for i, length in enumerate(lengths)}
        return deployment.run_evaluation(
            len(lengths), replies, scorers=[{"type": "length"}], **request
        )

    gated = {
        "baseline": run_evaluation([10] * 30),
        "gate": [{"metric": "length", "max_regression": "20%"}],
    }
    jitter, longer = run_evaluation([9, 11] * 15, **gated), run_evaluation([9, *[20] * 29], **gated)
    assert (jitter["gate"]["verdict"], jitter["comparison"]["worse"]["total"]) == ("pass", 0)
    assert (longer["gate"]["verdict"], longer["comparison"]["worse"]["total"]) == ("fail", 29)
    assert "past the margin of 20% (2)" in longer["gate"]["rules"][0]["reason"]
