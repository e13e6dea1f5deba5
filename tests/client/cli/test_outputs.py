"""Outputs never replace an input or another run's work, keep their mode, and are never stale."""

import asyncio
import shlex
import stat
import threading
from xml.etree import ElementTree

import pytest

from tests.support.echo_suite import ECHO_CASES, ECHO_EVALUATION, stall_after, wait_for_items
from tests.support.fake_openai import get_prompt
from tests.support.servers import wait_until

GATED = {**ECHO_EVALUATION, "gate": [{"metric": "exact", "min": 0.9}]}
OUT = ["--out", "out.json"]
DOCUMENTS = {"--junit": "j.xml", "--markdown": "m.md", "--html": "h.html", "--csv": "c.csv"}
DOCUMENT_OPTIONS = [word for pair in DOCUMENTS.items() for word in pair]


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def suite_with_inputs(driftgauge, shared_service, tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_URL", shared_service.url)
    driftgauge.write_files(
        {
            "cases.csv": "input,reference\nsay 1,say 1\n",
            "other.csv": "input,reference\nsay 2,say 2\n",
            "prompt.md": "{input}",
            "metrics.py": "import helper\ndef brevity(case):\n    return 1\n",
            "helper.py": "",
            "config.yaml": "glove_path: ${GLOVE}.txt\nclassifiers: {a: {path: .//model}}\n"
            "monitors: {a: {capture: {path: captured cases.jsonl}}}",
            "broken.yaml": "glove_path: glove.txt\n{",
            "glove.txt": "a 0.1",
            "captured cases.jsonl": "{}",
        }
    )
    monkeypatch.setenv("GLOVE", "glove")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    (tmp_path / "symlink.csv").symlink_to("cases.csv")
    (tmp_path / "hardlink.csv").hardlink_to(tmp_path / "cases.csv")
    (tmp_path / "results.json.partial").symlink_to("cases.csv")
    scorers = [{"type": "python", "function": "metrics.py:brevity"}]
    driftgauge.write_suite(
        a={
            **ECHO_EVALUATION,
            "cases": "cases.csv",
            "template": {"file": "prompt.md"},
            "scorers": scorers,
        },
        b={**ECHO_EVALUATION, "cases": "other.csv"},
    )


@pytest.mark.parametrize(
    "options",
    [
        "--csv cases.csv",
        "--out symlink.csv",
        "--failing-cases hardlink.csv",
        "--only a --csv missing/../other.csv",
        "--markdown prompt.md",
        "--html helper.py",
        "--config config.yaml --junit config.yaml",
        "--config config.yaml --csv glove.txt",
        "--config config.yaml --failing-cases 'captured cases.jsonl'",
        "--config config.yaml --out model/config.json",
        "--config broken.yaml --csv glove.txt",
        "--out results.json",
        "--out new.json --html new.json.partial",
    ],
)
def test_rejects_output_path_equal_to_input(driftgauge, suite_with_inputs, tmp_path, options):
    files = read_files(tmp_path)
    output = driftgauge(2, "run", "suite.yaml", *shlex.split(options))
    assert "already an input or an output" in output
    assert read_files(tmp_path) == files


def test_error_document_never_replaces_the_input_of_an_invalid_suite(
    driftgauge, suite_with_inputs, tmp_path
):
    with (tmp_path / "suite.yaml").open("a") as suite:
        suite.write("{ not YAML")
    files = read_files(tmp_path)
    for suite_name in "suite.yaml", "missing.yaml":
        driftgauge(2, "run", suite_name, "--csv", "cases.csv", "--markdown", "prompt.md")
    assert read_files(tmp_path) == files


def test_compare_and_report_never_replace_inputs(
    driftgauge, suite_with_inputs, run_suite, tmp_path
):
    run_suite(0, *OUT)
    (tmp_path / "link.json").hardlink_to(tmp_path / "out.json")
    files = read_files(tmp_path)
    driftgauge(2, "report", "out.json", "--html", "link.json")
    driftgauge(2, "compare", "out.json", "out.json", "--suite", "suite.yaml", "--csv", "cases.csv")
    run_suite(2, "--resume", "out.json", "--junit", "out.json")
    assert read_files(tmp_path) == files


def test_concurrent_runs_keep_every_report(driftgauge, shared_service, model, tmp_path):
    all_started = threading.Event()

    async def handle_request(body):
        while not all_started.is_set():
            await asyncio.sleep(0.01)
        return get_prompt(body)

    model.respond = handle_request
    driftgauge.write_suite(**{name: {**ECHO_EVALUATION, "cases": ECHO_CASES[:1]} for name in "abc"})
    command = ["run", "suite.yaml", "--url", shared_service.url, *OUT]
    processes = [driftgauge.start(*command, "--only", name) for name in "abc"]
    journal = tmp_path / "out.json.partial"
    wait_until(lambda: journal.exists() and journal.read_text().count('"event":"start"') == 3, 30)
    all_started.set()
    assert [process.wait(60) for process in processes] == [0, 0, 0]
    assert driftgauge.load_reports().keys() == {*"abc"}
    assert read_files(tmp_path).keys() == {"suite.yaml", "out.json"}


def test_concurrent_run_preserves_active_journal(
    driftgauge, run_suite, shared_service, model, tmp_path
):
    recorded = {"kind": "cases", "cases": [{"output": "a", "reference": "a"}]}
    driftgauge.write_suite(a=GATED, b={**recorded, "scorers": ECHO_EVALUATION["scorers"]})
    command = ["run", "suite.yaml", "--url", shared_service.url, *OUT, "--only", "a"]
    stall_after(model, 30)
    first = driftgauge.start(*command)
    journal = tmp_path / "out.json.partial"
    wait_for_items(journal, 30)
    inode = journal.stat().st_ino
    run_suite(0, *OUT, "--only", "b")
    assert journal.stat().st_ino == inode

    second = driftgauge.start(*command, "--resume")
    assert "Waiting for another run" in second.stdout.readline()
    model.respond, model.calls = get_prompt, 0
    first.kill()
    assert second.wait(60) == 0
    assert driftgauge.load_reports().keys() == {"a", "b"}
    assert driftgauge.load_reports()["a"]["counts"]["resumed"] == 30


def test_permissions_are_kept_and_a_kill_leaves_no_stale_pass(
    driftgauge, run_suite, shared_service, model, tmp_path
):
    driftgauge.write_suite(a=GATED)
    run_suite(0, *OUT, *DOCUMENT_OPTIONS)
    paths = [tmp_path / name for name in ("out.json", *DOCUMENTS.values())]
    for path in paths:
        path.chmod(0o600)
    stall_after(model, 45)
    process = driftgauge.start(
        "run", "suite.yaml", "--url", shared_service.url, *OUT, *DOCUMENT_OPTIONS
    )
    wait_for_items(tmp_path / "out.json.partial", 5)
    process.kill()
    wait_until(lambda: not model.active)
    assert get_mode(tmp_path / "out.json.partial") == 0o600
    assert all("has not finished" in path.read_text() for path in paths[1:])
    model.respond = get_prompt
    run_suite(0, *OUT, *DOCUMENT_OPTIONS, "--resume")
    assert {get_mode(path) for path in paths} == {0o600}


def test_documents_report_exit_2_error(driftgauge, run_suite, shared_service, tmp_path):
    driftgauge.write_suite(a=GATED)
    run_suite(0, *OUT, *DOCUMENT_OPTIONS)
    passing_files = read_files(tmp_path)
    driftgauge.write_files(
        {"broken.yaml": "{", "unknown.yaml": "evaluations: {a: {kind: cases, b: 1}}"}
    )
    for arguments, expected in [
        (["run", "broken.yaml", *OUT], "Not valid YAML"),
        (["run", "unknown.yaml", *OUT], "Unknown field"),
        (["run", "suite.yaml", "--only", "z", *OUT], "The suite has: a"),
        (["run", "suite.yaml", "--bogus", *OUT], "No such option"),
        (["report", "missing.json"], "No such file"),
        (["compare", "out.json", "missing.json"], "No such file"),
    ]:
        driftgauge.write_files(passing_files)
        driftgauge(2, *arguments, "--url", shared_service.url, *DOCUMENT_OPTIONS)
        for name in DOCUMENTS.values():
            assert expected in (tmp_path / name).read_text(), (arguments, name)
        assert ElementTree.parse(tmp_path / "j.xml").getroot().get("errors") == "1"
        assert (tmp_path / "out.json").read_bytes() == passing_files["out.json"]
