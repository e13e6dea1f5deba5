import json
import random

import numpy as np
import pytest
from scipy import stats

from driftgauge.core.item import Item
from driftgauge.core.score import Formula, Metric
from driftgauge.serialization.records import to_json_value
from driftgauge.stats import agreement
from driftgauge.stats.estimators import create_estimator

SCIPY_CORRELATIONS = {
    "pearson": stats.pearsonr,
    "spearman": stats.spearmanr,
    "kendall": stats.kendalltau,
}


def compute_agreement(rows):
    return to_json_value(agreement.estimate_agreement([agreement.RatedCase(**row) for row in rows]))


def build_ratings(judge, human):
    return [{"judge": a, "human": b} for a, b in zip(judge, human, strict=True)]


@pytest.mark.parametrize("size", [4, 9, 70])
def test_pooled_and_within_group_correlations_match_scipy(size):
    rng = np.random.default_rng(size)
    human = rng.integers(1, 4, (12, size))
    judge = (human + rng.normal(size=human.shape)).round()
    human[0] = 2
    rows = [
        r | {"group": g}
        for g in range(12)
        for r in build_ratings(judge[g].tolist(), human[g].tolist())
    ]
    estimates = compute_agreement(rows)
    varied = [(a, b) for a, b in zip(judge, human, strict=True) if np.ptp(a) and np.ptp(b)]
    for name, reference in SCIPY_CORRELATIONS.items():
        overall, within = estimates[name], estimates[f"{name}_within_groups"]
        assert overall["value"] == pytest.approx(reference(judge.ravel(), human.ravel())[0])
        assert overall["low"] < overall["value"] < overall["high"]
        assert (overall["n"], overall["units"]) == (12 * size, 12)
        assert within["value"] == pytest.approx(np.mean([reference(*pair)[0] for pair in varied]))
        assert within["n"] == len(varied)


def test_kappa_of_a_known_table():
    judge = ["yes"] * 25 + ["no"] * 25
    human = ["yes"] * 20 + ["no"] * 5 + ["yes"] * 10 + ["no"] * 15
    estimates = compute_agreement(build_ratings(judge, human))
    assert estimates["kappa"]["value"] == pytest.approx(0.4)
    assert estimates["exact_agreement"]["value"] == 0.7
    assert "pearson" not in estimates
    as_flags = build_ratings([a == "yes" for a in judge], [int(b == "yes") for b in human])
    assert compute_agreement(as_flags)["kappa"] == estimates["kappa"]


def test_undefined_statistics_are_null():
    assert compute_agreement(build_ratings([3, 3, 3], [1, 2, 3]))["pearson"]["value"] is None
    assert compute_agreement(build_ratings(["a", "a"], ["a", "a"]))["kappa"]["value"] is None
    unrated = compute_agreement([{"judge": 1.5}, {"judge": 2.5}])
    assert unrated["judge_mean"]["value"] == 2
    assert [unrated[name]["value"] for name in ("kendall", "corrected_mean")] == [None, None]


def test_perfect_agreement_on_few_ratings_has_a_wide_interval():
    estimates = compute_agreement(build_ratings([1, 2, 3, 4, 5] * 2, [1, 2, 3, 4, 5] * 2))
    for name in [*SCIPY_CORRELATIONS, "kappa"]:
        assert estimates[name]["low"] < 0.95 < estimates[name]["value"]


def test_corrected_mean_removes_judge_bias_and_scale():
    rng = random.Random(0)
    truth = [rng.gauss(3, 1) for _ in range(1000)]
    rows = [{"judge": 20 * t + 15 + rng.gauss(0, 5)} for t in truth]
    for row, value in zip(rows[:50], truth, strict=False):
        row["human"] = value
    estimates = compute_agreement(rows)
    corrected, uncorrected = estimates["corrected_mean"], estimates["human_mean"]
    assert corrected["low"] < 3 < corrected["high"]
    assert corrected["high"] - corrected["low"] < (uncorrected["high"] - uncorrected["low"]) / 2


@pytest.mark.filterwarnings("error")
def test_degenerate_ratings_give_finite_ordered_intervals():
    rng = random.Random(1)
    for _ in range(300):
        values = rng.choice([[0, 1], [0.1], [1, 2, 2.5], [-1e100, 0, 1e100], [0, 1e-200]])
        rows = [
            {
                "judge": rng.choice(values),
                "human": rng.choice([*values, None]),
                "group": rng.choice([None, *"abcdefghijkl"]),
            }
            for _ in range(rng.choice([0, 1, 2, 3, 6, 25]))
        ]
        estimates = compute_agreement(rows)
        json.dumps(estimates, allow_nan=False)
        for estimate in estimates.values():
            known = [estimate[key] for key in ("low", "value", "high") if estimate[key] is not None]
            assert known == sorted(known)


def test_route_reproduces_published_topicalchat_correlations(serve, data):
    def read_rows(name):
        return map(json.loads, (data / "topicalchat" / name).read_text().splitlines())

    app, items = serve(), {item["id"]: item for item in read_rows("items.jsonl")}
    for dimension, expected in json.loads((data / "topicalchat/expected.json").read_text()).items():
        rows = [
            {
                "judge": np.mean([score for score in reply["parsed"] if score is not None]),
                "human": items[reply["id"]]["human"][dimension],
                "group": items[reply["id"]]["doc_id"],
            }
            for reply in read_rows("replies.jsonl")
            if reply["dimension"] == dimension
        ]
        estimates = app.post_expecting("/v1/agreement", {"ratings": rows})["metrics"]
        for name in SCIPY_CORRELATIONS:
            overall, within = estimates[name], estimates[f"{name}_within_groups"]
            assert overall["value"] == pytest.approx(expected["pooled"][name], abs=5e-4)
            assert within["value"] == pytest.approx(expected["per_document"][name], abs=5e-4)
            assert (overall["n"], within["n"]) == (expected["n"], expected["documents_used"])


def test_route_rejects_mixed_labels_and_numbers(serve):
    problem = serve().post_expecting(
        "/v1/agreement", {"ratings": build_ratings([1, 2], [1, "2"])}, 422
    )
    assert problem["detail"].startswith("ratings[1].human: Give a number")


@pytest.mark.parametrize("group_count", [0, 3, 12])
def test_report_gate_and_route_share_one_interval(serve, group_count):
    rng, app = random.Random(0), serve()
    ratings = [
        {"human": (human := rng.randint(1, 5)), "judge": min(max(human + rng.randint(-2, 2), 1), 5)}
        | ({"group": f"g{n % group_count}"} if group_count else {})
        for n in range(40)
    ]
    cases = [
        {"id": n, "human": rating["human"], "scores": {"mark": rating["judge"]}}
        | {key: rating[key] for key in rating.keys() & {"group"}}
        for n, rating in enumerate(ratings)
    ]
    scorers = [{"type": "reported", "name": "mark", "scale": [1, 5]}]
    kinds = ("pearson", "spearman", "kappa")
    gate = [{"metric": f"mark_{kind}", "min": 0.1} for kind in kinds]
    report = app.evaluate("cases", cases=cases, scorers=scorers, gate=gate)
    estimates = app.post_expecting("/v1/agreement", {"ratings": ratings[::-1]})["metrics"]
    items = [*map(Item.from_json, report["items"])]
    for kind, rule in zip(kinds, report["gate"]["rules"], strict=True):
        estimator = create_estimator(kind, {kind: Metric(formula=Formula(kind=kind, of="mark"))})
        bounds = estimator.estimate_metric(estimator.select_relevant_items(items)).estimate
        for side, key in (-1, "low"), (1, "high"):
            assert rule[key] == pytest.approx(bounds.compute_bound(side, 0.05))
            for interval in report["metrics"][rule["metric"]], estimates[kind]:
                assert interval[key] == pytest.approx(bounds.compute_bound(side, 0.025))
