"""Reports that earlier releases saved, each with its request, compared with a new run.

Never regenerate tests/reports/released. A failure here means that users' baselines fail too. The
files directly in that directory are from 0.1.0, and each subdirectory is named after its release.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.reports.released.models import serve_released_models
from tests.support.servers import App

RELEASED_DIRECTORY = Path(__file__).parents[1] / "reports" / "released"
SAVED = {
    str(path.relative_to(RELEASED_DIRECTORY).with_suffix("")): json.loads(path.read_text())
    for path in sorted(RELEASED_DIRECTORY.rglob("*.json"))
}
PARTIAL = [name for name in SAVED if name.endswith("-partial")]
COMPLETE = [name for name in SAVED if name not in PARTIAL]


@pytest.fixture(scope="module")
def models():
    with serve_released_models() as server:
        yield server


@pytest.fixture(scope="module")
def run(models):
    def evaluate(name, status=200, **changes):
        saved = SAVED[name]
        return app.evaluate(saved["report"]["kind"], status, **saved["request"] | changes)

    with App(yaml.safe_load((RELEASED_DIRECTORY / "config.yaml").read_text())) as app:
        yield evaluate


def get_outputs(report):
    return {item["id"]: item.get("output") for item in report["items"]}


@pytest.mark.parametrize("name", COMPLETE)
def test_released_report_is_valid_baseline(run, name):
    saved = SAVED[name]["report"]
    comparison = run(name, baseline=saved)["comparison"]
    assert comparison["changed"] == []
    assert (comparison["worse"]["total"], comparison["better"]["total"]) == (0, 0)
    for metric, estimate in saved["metrics"].items():
        compared = comparison["metrics"][metric]
        if estimate["value"] is None:
            assert compared["value"] is None, metric
            continue
        if not metric.startswith("seconds"):  # timings differ between runs
            assert compared["value"] == pytest.approx(0, abs=1e-6), metric
        assert compared.get("n", estimate["n"]) == estimate["n"], metric


@pytest.mark.parametrize("name", COMPLETE)
def test_resuming_complete_report_calls_no_model(run, models, name):
    saved, before = SAVED[name]["report"], len(models.paths)
    report = run(name, resume=saved)
    assert [path for path in models.paths[before:] if "embeddings" not in path] == []
    assert report["status"] == "complete" and get_outputs(report) == get_outputs(saved)


@pytest.mark.parametrize("name", PARTIAL)
def test_resuming_partial_report_completes_it(run, name):
    saved, complete = SAVED[name]["report"], SAVED[name.removesuffix("-partial")]["report"]
    report = run(name, resume=saved)
    assert report["status"] == "complete" and not report["counts"]["unscored"]
    assert get_outputs(report) == get_outputs(complete)
    assert report["usage"]["calls"] < complete["usage"]["calls"]


@pytest.mark.parametrize("name", ["cases-model", "cases-application", "cases-judge", "robustness"])
def test_released_report_pairs_after_adding_case_and_scorer(run, models, name):
    request, saved = SAVED[name]["request"], SAVED[name]["report"]
    added = {"input": "Which city is the seat of Togo?", "reference": "Lome"}
    if name == "cases-judge":
        added |= {"output": "Lome.", "contexts": ["Lome."]}
    extended = {
        "cases": [added, *request["cases"]],
        "scorers": [*request["scorers"], {"type": "length", "name": "added", "max": 30}],
    }
    comparison = run(name, baseline=saved, **extended)["comparison"]
    assert comparison["changed"] == []
    assert comparison["cases"] == {
        "paired": len(request["cases"]),
        "new": 1,
        "changed": 0,
        "gone": 0,
    }
    assert "added" in comparison["scoring"]["rescored"]
    for metric in [*saved["metrics"], "added"]:
        assert comparison["metrics"][metric]["value"] == pytest.approx(0, abs=1e-6), metric

    resumed = run(name, resume=saved, **extended)
    assert get_outputs(saved).items() < get_outputs(resumed).items()
    assert 0 < resumed["usage"]["calls"] <= saved["usage"]["calls"] / len(request["cases"]) * 1.5
    assert resumed["metrics"]["added"]["unscored"] == 0


def test_changed_case_or_judge_is_not_paired(run):
    name = "cases-application"
    [first, *others], saved = SAVED[name]["request"]["cases"], SAVED[name]["report"]
    cases = [{**first, "reference": "Cusco"}, *others]
    comparison = run(name, baseline=saved, cases=cases)["comparison"]
    assert comparison["cases"] == {"paired": 5, "new": 0, "changed": 0, "gone": 0, "rescored": 1}
    assert (comparison["metrics"]["contains"]["n"], comparison["metrics"]["contains"]["value"]) == (
        5,
        0,
    )
    cases = [{**first, "input": f"{first['input']} "}, *others]
    report = run(name, baseline=saved, cases=cases, judge_params={"max_tokens": 99})
    comparison = report["comparison"]
    assert comparison["cases"] == {"paired": 4, "new": 0, "changed": 1, "gone": 0}
    assert comparison["metrics"]["contains"]["n"] == 4
    assert "faithfulness" in {*comparison["scoring"]["changed"]} - {*comparison["metrics"]}


@pytest.mark.parametrize("name", ["trivia", "iec", "pairwise"])
def test_unused_embedder_is_accepted_with_a_note(run, name):
    [note] = run(name, embedder="builtin", dry_run=True)["notes"]
    assert note.startswith("`embedder` has no effect")
    assert run(name, dry_run=True)["notes"] == []


@pytest.mark.parametrize("name", ["cases-model", "robustness-labels"])
def test_rejects_comparison_across_scorer_versions(run, serve, name):
    reports = {"baseline": SAVED[name]["report"], "candidate": run(name)}
    assert "since release 0.1.0" in serve().post_expecting("/v1/compare", reports, 422)["detail"]


def test_misparsed_first_release_ratings_are_not_compared(run):
    saved = json.loads(json.dumps(SAVED["cases-judge"]["report"]))
    name, evidence = next(e for e in saved["items"][0]["evidence"].items() if "method" in e[1])
    evidence |= {"reason": "It is choppy. With edits it could be 5 out of 5.", "ratings": [5]}
    comparison = run("cases-judge", baseline=saved)["comparison"]
    assert comparison["scoring"]["changed"] == [name] and name not in comparison["metrics"]


def test_released_out_file_is_valid_command_line_baseline(models, tmp_path):
    command = "run suite.yaml --config config.yaml --baseline suite.out --out"
    process = subprocess.run(
        [sys.executable, "-m", "driftgauge_client", *command.split(), tmp_path / "new.json"],
        cwd=RELEASED_DIRECTORY,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    reports = json.loads((tmp_path / "new.json").read_text())["reports"]
    assert [report["gate"]["verdict"] for report in reports.values()] == ["pass", "pass"]
