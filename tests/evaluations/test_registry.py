"""A new kind needs one module and one registry line, in the service and in the client."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from driftgauge.evaluations import trivia
from driftgauge.evaluations.registry import register_kind
from tests.support.fake_openai import FakeOpenAI, get_prompt
from tests.support.servers import Gunicorn

REPOSITORY = Path(__file__).parents[2]
# Python imports `sitecustomize` at startup, so this acts as a line of the registry.
REGISTRATION = """
from driftgauge.evaluations.registry import register_kind
from tests.evaluations import example_kind

register_kind(example_kind.KIND)
"""
MIN_ACCURACY = [{"metric": "accuracy", "min": 0.9}]


def add_numbers(body):
    return str(sum(map(int, re.findall(r"\d+", get_prompt(body)))))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("registration")
    (directory / "sitecustomize.py").write_text(REGISTRATION)
    env = {"PYTHONPATH": os.pathsep.join([str(directory), str(REPOSITORY), *sys.path])}
    with FakeOpenAI(add_numbers) as correct, FakeOpenAI("-1") as incorrect:
        models = {"correct": correct.build_config(), "incorrect": incorrect.build_config()}
        with Gunicorn({"models": models}, env=env) as service:
            yield service


def test_new_kind_is_validated_estimated_and_documented(service):
    assert "count" in service.evaluate("addition", 422, model="correct", count=0)["errors"]
    assert service.evaluate("addition", model="correct", dry_run=True)["estimate"]["calls"] == 20
    assert "/v1/evaluations/addition" in service.get("/openapi.yaml").text


def test_new_kind_has_gate(service):
    reports = [
        service.evaluate("addition", model=model, gate=MIN_ACCURACY)
        for model in ("correct", "incorrect")
    ]
    assert [report["metrics"]["accuracy"]["value"] for report in reports] == [1, 0]
    assert [report["gate"]["verdict"] for report in reports] == ["pass", "fail"]


def test_new_kind_is_paired_with_baseline_that_has_fewer_cases(service):
    baseline = service.evaluate("addition", model="correct", count=30)
    gate = [{"metric": "accuracy", "max_regression": 0.1}]
    report = service.evaluate("addition", model="incorrect", count=32, baseline=baseline, gate=gate)
    assert report["gate"]["verdict"] == "fail"
    assert report["comparison"]["metrics"]["accuracy"]["value"] == -1
    assert report["comparison"]["cases"]["new"] == 2


def test_new_kind_resumes(service):
    partial = service.evaluate("addition", model="correct", budget={"max_calls": 5})
    report = service.evaluate("addition", model="correct", resume=partial)
    assert (report["status"], report["usage"]["calls"]) == ("complete", 15)


def test_new_kind_is_rendered_by_its_presenter_and_ranked(service):
    reports = {name: service.evaluate("addition", model=name) for name in ("correct", "incorrect")}
    page = service.post("/v1/reports/html", json={"reports": reports})
    assert page.status_code == 200
    assert "20 sums" in page.text
    [ranking] = service.post_expecting("/v1/reports/rankings", {"reports": reports})["rankings"]
    assert ranking["best"] == ["correct"]


@pytest.mark.parametrize(("model", "exit_code"), [("correct", 0), ("incorrect", 1)])
def test_unmodified_client_runs_new_kind(service, tmp_path, model, exit_code):
    suite = f"evaluations: {{sums: {{kind: addition, gate: {MIN_ACCURACY}}}}}"
    (tmp_path / "suite.yaml").write_text(suite)
    arguments = ["run", "suite.yaml", "--url", service.url, "--model", model]
    process = subprocess.run(
        [sys.executable, "-m", "driftgauge_client", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert process.returncode == exit_code, process.stdout + process.stderr
    assert "accuracy" in process.stdout


def test_rejects_duplicate_kind_name():
    with pytest.raises(ValueError, match="'trivia' is already registered"):
        register_kind(trivia.KIND)
