"""The order of units under `stop_early`, and the sample of `limit`, through HTTP."""

from collections import Counter

import pytest

from tests.support.fake_openai import get_prompt

EXACT = [{"type": "exact"}]
MARGIN = [{"metric": "exact", "max_regression": 0.05}]


@pytest.fixture
def app(serve, fake):
    return serve(models={"echo": fake(get_prompt), "constant": fake("wrong")})


def build_request(case_count, wrong_ids=(), get_group=lambda index: "all", **options):
    """Return a request with supplied outputs, which are incorrect for `wrong_ids`."""
    cases = [
        {
            "id": str(index),
            "input": f"q{index}",
            "reference": f"q{index}",
            "output": "wrong" if str(index) in wrong_ids else f"q{index}",
            "group": get_group(index),
        }
        for index in range(case_count)
    ]
    return {"cases": cases, "scorers": EXACT, **options}


def get_item_ids(report):
    return {item["id"] for item in report["items"]}


def test_fixing_only_the_measured_cases_does_not_pass(app):
    gate = [{"metric": "exact", "min": 0.9}]
    wrong_ids = {str(index) for index in range(1000) if index % 10 < 7}
    options = {"gate": gate, "stop_early": True}
    options["baseline"] = app.evaluate("cases", **build_request(1000, **options))
    order_seeds = {options["baseline"]["order_seed"]}
    for _ in range(4):
        report = app.evaluate("cases", **build_request(1000, wrong_ids, **options))
        assert (report["status"], report["gate"]["verdict"]) == ("stopped_early", "fail")
        wrong_ids -= get_item_ids(report)
        order_seeds.add(report["order_seed"])
    assert len(order_seeds) == 5


@pytest.mark.parametrize(
    ("kind", "subject"),
    [("cases", {"model": "constant"}), ("experiment", {"models": ["echo", "constant"]})],
)
def test_order_seed_is_reused_for_replay_and_resume(app, kind, subject):
    request = build_request(300, outputs="replace", stop_early=True, **subject)
    if kind == "cases":
        request["gate"] = [{"metric": "exact", "min": 0.9}]
    partial = app.evaluate(kind, **request, budget={"max_calls": 10})
    resumed = app.evaluate(kind, **request, resume=partial)
    replayed = app.evaluate(kind, **request, order_seed=partial["order_seed"])
    fresh = app.evaluate(kind, **request)
    assert resumed["order_seed"] == replayed["order_seed"] != fresh["order_seed"]
    assert get_item_ids(resumed) == get_item_ids(replayed) != get_item_ids(fresh)
    assert resumed["usage"]["calls"] == replayed["usage"]["calls"] - 10
    assert resumed["signature"] == fresh["signature"]


def test_report_has_no_order_seed_without_stop_early(app):
    assert "order_seed" not in app.evaluate("cases", **build_request(3, order_seed=1))


@pytest.mark.parametrize("order_seed", range(3))
def test_early_pass_covers_every_group_in_proportion(app, order_seed):
    request = build_request(
        1000,
        get_group=lambda index: f"small-{index // 5}" if index < 200 else "large",
        gate=[{"metric": "exact", "min": 0.5}],
        stop_early=True,
        order_seed=order_seed,
    )
    report = app.evaluate("cases", **request)
    assert (report["status"], report["gate"]["verdict"]) == ("stopped_early", "pass")
    item_counts = Counter(item["group"] for item in report["items"])
    assert len(item_counts) == 41 and item_counts.total() < 250
    assert item_counts["large"] / item_counts.total() == pytest.approx(0.8, abs=0.03)
    request["gate"] = [{"metric": "exact", "max": 0.5}]
    assert len(app.evaluate("cases", **request)["items"]) == 25  # a fail needs no coverage


def test_early_pass_waits_for_a_group_that_regressed(app):
    def get_group(index):
        return "small" if index < 8 else "large"

    baseline = app.evaluate("cases", **build_request(600, get_group=get_group))
    options = {"baseline": baseline, "gate": [{"metric": "exact", "max_regression": 0.2}]}
    wrong_ids = {*map(str, range(8))}
    request = build_request(600, wrong_ids, get_group, stop_early=True, **options)
    assert wrong_ids <= get_item_ids(app.evaluate("cases", **request))


def test_sample_is_seeded_stratified_and_nested(app):
    request = build_request(200, get_group=lambda index: str(index % 4))
    report = app.evaluate("cases", **request, limit=20)
    assert report["sample"] == {
        "units": 20,
        "total_units": 200,
        "omitted_items": 180,
        "case_indexes": sorted(map(int, get_item_ids(report))),
    }
    assert "a sample of 20 of 200 units" in report["notes"][0]
    assert {*Counter(item["group"] for item in report["items"]).values()} == {5}
    assert get_item_ids(report) < get_item_ids(app.evaluate("cases", **request, limit=30))
    assert get_item_ids(report) != get_item_ids(app.evaluate("cases", **request, limit=20, seed=1))
    assert "sample" not in app.evaluate("cases", **request, limit=200)


def test_sample_keeps_repeats_and_resumes_to_a_full_run(app):
    request = build_request(30, model="echo", outputs="replace", repeats=2)
    assert app.evaluate("cases", **request, limit=5, dry_run=True)["estimate"]["calls"] == 10
    sample = app.evaluate("cases", **request, limit=5)
    full = app.evaluate("cases", **request, resume=sample)
    assert (sample["usage"]["calls"], full["usage"]["calls"]) == (10, 50)
    assert "sample" not in full
    resumed_sample = app.evaluate("cases", **request, limit=5, resume=full)
    assert resumed_sample["counts"]["resumed"] == len(resumed_sample["items"]) == 10


@pytest.mark.parametrize("case_count", [300, 310])
def test_sample_pairs_with_a_full_baseline_in_run_and_compare(app, case_count):
    baseline = app.evaluate("cases", **build_request(300))
    options = {"baseline": baseline, "gate": MARGIN}
    for wrong_ids, expected in ((), "pass"), ({*map(str, range(150))}, "fail"):
        report = app.evaluate("cases", **build_request(case_count, wrong_ids, limit=80, **options))
        compared = app.post_expecting("/v1/compare", {"candidate": report, **options})
        assert report["gate"]["verdict"] == compared["gate"]["verdict"] == expected
        assert report["comparison"]["cases"]["gone"] == 0


@pytest.mark.parametrize("case_count", [300, 310])
def test_full_run_cannot_pass_a_regression_rule_against_a_sample(app, case_count):
    baseline = app.evaluate("cases", **build_request(300, limit=80))
    report = app.evaluate("cases", **build_request(case_count, baseline=baseline, gate=MARGIN))
    assert report["gate"]["verdict"] == "inconclusive"
    assert "The baseline is a sample of 80 of 300 units." in report["notes"]


def test_dry_run_gives_the_smallest_margin_at_each_noise_level(app):
    baseline = app.evaluate("cases", **build_request(200, {*map(str, range(10))}))
    options = {"baseline": baseline, "gate": MARGIN}
    forecast = app.evaluate("cases", **build_request(200, dry_run=True, **options))
    assert forecast["margins"][0]["margins_by_noise"] == forecast["margins_by_noise"]
    margins = {entry["noise"]: entry["smallest_margin"] for entry in forecast["margins_by_noise"]}
    assert forecast["smallest_margin"] == margins[0] < margins[0.1] < margins[0.2]
    noisy_request = build_request(200, {*map(str, range(10, 22))}, baseline=baseline)
    for noise, expected in (0, "inconclusive"), (0.1, "pass"):
        gate = [{"metric": "exact", "max_regression": margins[noise]}]
        [rule] = app.evaluate("cases", **noisy_request, gate=gate)["gate"]["rules"]
        assert rule["verdict"] == expected
