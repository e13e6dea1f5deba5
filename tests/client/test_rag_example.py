"""The example of the gating guide, and the script of the GitHub action."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.servers import Gunicorn

ROOT = Path(__file__).parents[2]


@pytest.fixture
def rag_service(tmp_path, stack):
    """Start a copy of the example application, and a service that is configured for it."""
    shutil.copytree(ROOT / "examples/rag", tmp_path, dirs_exist_ok=True)
    command = [sys.executable, tmp_path / "app.py", "--port", "0"]
    app = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(app.kill)
    config = yaml.safe_load((tmp_path / "driftgauge.yaml").read_text())
    config["models"]["huts"]["max_retries"] = 0
    env = {"HUTS_URL": app.stdout.readline().split()[-1], "DRIFTGAUGE_API_KEYS": "key"}
    return stack.enter_context(Gunicorn(config, env=env))


def test_prompt_regression_fails_and_application_error_is_inconclusive(
    driftgauge, rag_service, tmp_path, monkeypatch
):
    run = ["run", "suite.yaml", "--url", rag_service.url]
    assert "DRIFTGAUGE_API_KEY" in driftgauge(2, *run, "--no-gate")
    monkeypatch.setenv("DRIFTGAUGE_API_KEY", "key")
    driftgauge(0, *run, "--no-gate", "--out", "baseline.json")
    run += ["--baseline", "baseline.json"]
    prompt = tmp_path / "prompt.txt"
    good = prompt.read_text()

    prompt.write_text(good.replace("{history}", ""))
    output = driftgauge(1, *run)
    assert "Worse than the baseline on correct: 18 items" in output
    assert "birch-opens: correct 1.000 -> 0.000" in output

    prompt.write_text(good)
    driftgauge(0, *run)

    prompt.unlink()
    assert "500" in driftgauge(3, *run)


def test_github_action_writes_summary_and_verdict(rag_service, tmp_path):
    action = yaml.safe_load((ROOT / "clients/github-action/action.yml").read_text())
    step = action["runs"]["steps"][-1]
    (tmp_path / "driftgauge").symlink_to(sys.prefix)

    def run(**inputs):
        env = {
            **os.environ,
            **dict.fromkeys(step["env"], ""),
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_OUTPUT": "output",
            "DRIFTGAUGE_URL": rag_service.url,
            "DRIFTGAUGE_API_KEY": "key",
            "SUITE": "suite.yaml",
            "GITHUB_STEP_SUMMARY": "summary",
            **inputs,
        }
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        return subprocess.run(command, cwd=tmp_path, env=env, timeout=180).returncode

    assert run(GATE="false", RESULTS="main branch") == 0
    (tmp_path / "prompt.txt").write_text("{question}")
    assert run(BASELINE="main branch/results.json", RESULTS="new") == 1
    assert (tmp_path / "output").read_text() == "verdict=pass\nverdict=fail\n"
    assert "a significant regression" in (tmp_path / "summary").read_text()
    assert {path.name for path in (tmp_path / "new").iterdir()} == {
        *("results.json", "junit.xml", "report.html", "summary.md")
    }
