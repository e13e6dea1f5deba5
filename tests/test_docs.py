"""The manual's commands and examples run, its configurations load, and its links resolve."""

import os
import queue
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
import yaml

from driftgauge.serialization.records import get_schema
from driftgauge.server.api.service import Service
from driftgauge.server.config import ConfigFile, read_settings
from driftgauge_client import Client, save_reports
from tests.support.cluster import Cluster
from tests.support.fake_openai import get_prompt
from tests.support.servers import Gunicorn, require_program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def list_code_blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [
        pytest.param(text, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, text in enumerate(pattern.findall(page.read_text()))
    ]


def find_example(language, phrase):
    [text] = [block.values[0] for block in list_code_blocks(language) if phrase in block.values[0]]
    return text


def run_python_example(phrase, **namespace):
    """Execute the Python example containing `phrase` in `namespace`, and return it."""
    exec(find_example("python", phrase), namespace)
    return namespace


def is_configuration(block):
    document = yaml.safe_load(block.values[0])
    return isinstance(document, dict) and document.keys() <= get_schema(ConfigFile)().fields.keys()


@pytest.fixture(scope="module")
def server():
    with Gunicorn({}) as running:
        yield running


@pytest.mark.parametrize("script", list_code_blocks("sh"))
def test_commands_run(server, script):
    if "jq " in script:
        require_program("jq")
    script = script.replace("curl -s ", "curl -sS --fail-with-body ")
    process = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script.replace("http://127.0.0.1:8080", server.url)],
        cwd=ROOT,
        env={**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    assert '"errors":' not in process.stdout


@pytest.mark.parametrize("text", [*filter(is_configuration, list_code_blocks("yaml"))])
def test_configurations_load(text, monkeypatch, tmp_path):
    for variable in re.findall(r"_env: (\w+)", text):
        monkeypatch.setenv(variable, f"key-in-{variable}")
    text = re.sub(r"(?m)^glove_path:.*", "", re.sub(r"\$\{\w+\}", "http://127.0.0.1:9", text))
    (tmp_path / "config.yaml").write_text(text)
    assert Service(read_settings(tmp_path / "config.yaml")).catalog.describe_allowed_models().models


def test_gate_example_passes_and_detects_regression(gunicorn, fake, tmp_path, monkeypatch):
    model = fake(get_prompt)
    monkeypatch.setenv("DRIFTGAUGE_URL", gunicorn(models={"huts": model}).url)
    monkeypatch.chdir(tmp_path)
    cases = [{"input": f"Hut {n}", "reference": "Hut"} for n in range(40)]
    scorers = [{"type": "contains", "name": "correct"}]
    report = Client().evaluate("cases", {"model": "huts", "cases": cases, "scorers": scorers})
    save_reports("baseline.json", {"answers": report})
    check = run_python_example("assert_passes", CASES=cases)["test_answers_are_no_worse"]
    check()
    model.respond = "No idea."
    with pytest.raises(AssertionError, match="correct"):
        check()


def test_observation_example_queues_failed_turn(gunicorn, fake, monkeypatch):
    judge = fake('{"claims": ["It is free."], "verdicts": [{"verdict": "no"}]}')
    monitor = {"judge": "j", "labels": ["prompt_version"], "scorers": [{"type": "faithfulness"}]}
    server = gunicorn(models={"j": judge}, monitors={"support": monitor})
    monkeypatch.setenv("DRIFTGAUGE_URL", server.url)
    namespace = run_python_example(
        "client.observe",
        Client=Client,
        review_queue=queue.Queue(),
        my_application=lambda question: ("A bed is free.", ["A bed costs 30."]),
    )
    namespace["answer"]("How much is a bed?", "turn-1")
    assert namespace["review_queue"].get(timeout=60) == "turn-1"


def test_job_example_completes(fake, monkeypatch):
    with Cluster(models={"m": fake("A").build_config()}) as cluster:
        cluster.start_workers(1)
        monkeypatch.setenv("DRIFTGAUGE_URL", cluster.start_replica().url)
        request = {"model": "m", "amount": 5}
        namespace = run_python_example(
            "client.submit", Client=Client, client=Client(), request=request
        )
    assert namespace["report"]["counts"]["scored"] == 5


def test_suite_example_runs(gunicorn, fake, tmp_path):
    (tmp_path / "suite.yaml").write_text(find_example("yaml", "x-shared"))
    (tmp_path / "export.csv").write_text("Customer question,Expected,Agent\nA or B?,A,7\n")
    workbook = openpyxl.Workbook()
    workbook.active.append(["question", "correct_answer", "incorrect_answer_1"])
    workbook.active.append(["Capital of Peru?", "Lima", "Quito"])
    workbook.save(tmp_path / "questions.xlsx")
    server = gunicorn(models={"prod": fake("A"), "next": fake("B")})
    command = [sys.executable, "-m", "driftgauge_client", "run", "suite.yaml", "--url", server.url]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert all(name in output for name in ("knowledge[prod]", "knowledge[next]", "support"))


def test_scorer_example_matches_example_plugin():
    plugin = ROOT / "examples/scorer-plugin/variety.py"
    assert find_example("python", "class Variety") == plugin.read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_evaluation_kind_example_equals_the_tested_kind():
    assert (
        find_example("py", "class Addition")
        == (ROOT / "tests/evaluations/example_kind.py").read_text()
    )
