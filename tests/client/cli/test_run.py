"""`driftgauge run` against a real service."""

import json
import re
import signal
import socket
import subprocess
import sys
import tomllib

import pytest
import requests

from driftgauge import __version__ as service_version
from driftgauge_client import load_reports
from tests.support.echo_suite import ECHO_CASES, ECHO_EVALUATION, stall_after, wait_for_items
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.scripted_service import build_json_reply, build_report
from tests.support.servers import find_free_port, require_program, wait_until
from tests.support.timings import strip_timings

REGRESSION = [{"metric": "exact", "max_regression": 0.1}]


def test_version_option_prints_package_version(driftgauge, request):
    output = driftgauge(0, "--version")
    assert output == f"driftgauge {service_version}\n"
    for path in "pyproject.toml", "clients/python/pyproject.toml":
        project = tomllib.loads((request.config.rootpath / path).read_text())["project"]
        assert output == f"driftgauge {project['version']}\n"


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "driftgauge_client", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "serve" in result.stdout
    assert "click" in imported
    assert not imported & {"requests", "rich", "yaml", "flask", "numpy"}


def test_all_evaluations_are_validated_with_locations_before_any_call(
    driftgauge, run_suite, model, tmp_path
):
    (tmp_path / "data.csv").write_text("input,reference,human\nq,r,1\n\nq2,r,good\n")
    (tmp_path / "suite.yaml").write_text("""evaluations:
  fine: {kind: trivia, model: echo}
  rows: {kind: cases, model: echo, cases: data.csv, scorers: [{type: exact}]}
  typo:
    kind: trivia
    model: echo
    gate:
      - {metric: accuracy, max_regression: 0.1}
      - {metric: acuracy, min: 0.5}
  lost: {kind: trivial}
""")
    output = run_suite(2, "--out", "out.json")
    assert "data.csv, row 4: rows: cases[1].human" in output
    assert "suite.yaml:9: typo" in output
    assert "suite.yaml:10: lost" in output
    assert model.calls == 0
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "suite.yaml"}


def test_dry_run_estimates_calls_without_calling_model(driftgauge, run_suite, model):
    driftgauge.write_suite(one=ECHO_EVALUATION, two=ECHO_EVALUATION)
    output = run_suite(0, "--dry-run")
    assert ["total", "80", "80"] in [line.split()[:3] for line in output.splitlines()]
    assert "smallest margin 0% noise 10% noise 20% noise one 0.072" in " ".join(output.split())
    assert model.calls == 0


def test_regression_rule_never_passes_without_a_baseline(driftgauge, run_suite, model, tmp_path):
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "gate": REGRESSION})
    assert "--no-gate" in run_suite(2)
    assert model.calls == 0
    assert "has no baseline" in run_suite(3, "--out", "base.json")
    single_report = load_reports(tmp_path / "base.json")["echo"]
    (tmp_path / "bare.json").write_text(json.dumps(single_report))
    run_suite(0, "--baseline", "bare.json")


def test_metric_row_shows_the_paired_value_if_cases_changed(driftgauge, run_suite):
    driftgauge.write_suite(echo=ECHO_EVALUATION)
    run_suite(0, "--out", "base.json")
    edited_cases = [{**case, "input": f"{case['input']}?"} for case in ECHO_CASES[:8]]
    cases = [*edited_cases, *ECHO_CASES[8:]]
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "cases": cases, "gate": REGRESSION})
    output = run_suite(3, "--baseline", "base.json")
    assert re.search(r"exact +0\.800 .* 1\.000 -> 1\.000 on 32 paired", output)


def test_failed_run_never_replaces_baseline(driftgauge, run_suite, model, tmp_path):
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "gate": REGRESSION})
    run_suite(0, "--no-gate", "--out", "base.json")
    good, rolling = (tmp_path / "base.json").read_bytes(), ["--baseline", "base.json"]
    model.respond = "wrong"
    run_suite(1, *rolling, "--out", "base.json", "--resume")
    model.respond = FakeReply(status=500)
    run_suite(3, "--no-gate", "--out", "base.json")
    assert (tmp_path / "base.json").read_bytes() == good
    assert "already an input" in run_suite(2, *rolling, "--html", "base.json")
    run_suite(3, "--no-gate", "--out", "base.json", "--resume")  # not the good file's items
    model.respond = get_prompt
    run_suite(0, *rolling, "--out", "base.json")
    assert "comparison" in load_reports(tmp_path / "base.json")["echo"]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_interrupted_run_resumes_to_identical_report(
    driftgauge, run_suite, model, shared_service, tmp_path, signal_number
):
    driftgauge.write_suite(first=ECHO_EVALUATION, second={**ECHO_EVALUATION, "seed": 1})
    run_suite(0, "--out", "whole.json")
    model.calls = 0
    stall_after(model, 60)
    # A shell's background job ignores SIGINT, and so would the command that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = driftgauge.start(
        "run", "suite.yaml", "--url", shared_service.url, "--out", "out.json"
    )
    wait_for_items(tmp_path / "out.json.partial", 60)
    process.send_signal(signal_number)
    assert process.wait(60) == (3 if signal_number == signal.SIGINT else -signal_number)
    wait_until(lambda: not model.active)
    with (tmp_path / "out.json.partial").open("a") as journal:
        journal.write('{"name": "second", "ev')

    model.respond, model.calls = get_prompt, 0
    run_suite(0, "--out", "out.json", "--resume")
    assert model.calls == 20
    uninterrupted, resumed = (load_reports(tmp_path / name) for name in ("whole.json", "out.json"))
    for name in "first", "second":
        assert strip_timings(resumed[name]["items"]) == strip_timings(uninterrupted[name]["items"])
        assert strip_timings(resumed[name]["metrics"]) == strip_timings(
            uninterrupted[name]["metrics"]
        )
    assert not (tmp_path / "out.json.partial").exists()


def test_exhausted_budget_is_inconclusive_and_resume_requires_same_request(
    driftgauge, run_suite, model
):
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "budget": {"max_calls": 30}})
    assert "--resume" in run_suite(3)
    assert "another request" in run_suite(2, "--resume", "--model", "unprintable")
    run_suite(0, "--resume")
    assert model.calls == 40


def test_model_comparison_escapes_control_characters(driftgauge, run_suite):
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "gate": [{"metric": "exact", "min": 0.9}]})
    output = run_suite(1, "--model", "echo", "--model", "unprintable")
    assert r"\x1b]0;owned\x07[red]\u202e\x9b" in output
    assert output.replace("\n", "").isprintable()
    assert ["metric", "echo", "unprintable"] in [line.split() for line in output.splitlines()]
    assert re.search(r"\n +unprintable .* worse\n +echo is", output)
    assert output.endswith("FAIL  1 of 2 evaluations: echo[unprintable]\n")


def test_local_service_exits_when_run_is_killed(driftgauge, model, shared_service, tmp_path):
    driftgauge.write_suite(echo=ECHO_EVALUATION)
    stall_after(model, 8)
    process = driftgauge.start("run", "suite.yaml", "--config", shared_service.config)
    wait_for_items(tmp_path / "suite.yaml.partial", 8)
    child = int(subprocess.check_output(["pgrep", "-P", str(process.pid)]))
    process.kill()
    state = ["ps", "-o", "stat=", "-p", str(child)]
    wait_until(lambda: subprocess.run(state, capture_output=True).stdout[:1] in (b"", b"Z"))


def test_configuration_error_is_printed(driftgauge, tmp_path):
    driftgauge.write_suite(echo=ECHO_EVALUATION)
    (tmp_path / "config.yaml").write_text("models: {echo: {provider: opnai}}")
    assert "Did you mean 'openai'" in driftgauge(2, "run", "suite.yaml", "--config", "config.yaml")


def test_killed_command_reattaches_to_job(driftgauge, scripted_service):
    driftgauge.write_suite(echo=ECHO_EVALUATION)
    state = {"id": "j1", "status": "running", "progress": {"done": 0, "planned": 1}}
    service = scripted_service(
        lambda request: build_json_reply(state, 202 if request.method == "POST" else 200)
    )
    command = ["run", "suite.yaml", "--url", service.url, "--job"]
    process = driftgauge.start(*command)
    wait_until(lambda: len(service.requests) > 1)
    process.kill()
    process.wait()
    state.update(status="done", report=build_report("a"))
    driftgauge(0, *command, "--resume")
    first, second = (request for request in service.requests if request.method == "POST")
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"]
    assert first.body == second.body
    assert "exact" in driftgauge(0, "job", "j1", "--url", service.url)


def test_pushgateway_drops_scores_after_failed_run(driftgauge, run_suite, model, stack):
    address = f"127.0.0.1:{(port := find_free_port())}"
    options = [f"--web.listen-address={address}", "--persistence.file=", "--log.level=error"]
    gateway = stack.enter_context(
        subprocess.Popen([require_program("prometheus-pushgateway"), *options])
    )
    stack.callback(gateway.terminate)
    with socket.socket() as probe:
        wait_until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)

    def get_pushed_metrics():
        groups = requests.get(f"http://{address}/api/v1/metrics", timeout=60).json()["data"]
        return {
            name.removeprefix("driftgauge_suite_"): family["metrics"][0]
            for name, family in groups[0].items()
            if name.startswith("driftgauge")
        }

    driftgauge.write_suite(**{'a "b"/é': ECHO_EVALUATION})
    run_suite(0, "--push", f"http://{address}")
    assert get_pushed_metrics()["score"]["labels"]["evaluation"] == 'a "b"/é'
    assert [get_pushed_metrics()[name]["value"] for name in ("score", "items_scored")] == [
        "1",
        "40",
    ]
    model.respond = FakeReply(status=500)
    run_suite(3, "--push", f"http://{address}")
    assert get_pushed_metrics()["success"]["value"] == "0"
    assert "score" not in get_pushed_metrics()
    model.respond = get_prompt
    assert "404" in run_suite(3, "--push", f"http://{address}/wrong")


def test_template_comparisons_and_agreement_are_shown(driftgauge, run_suite, model):
    model.respond = lambda body: "same" if "Steady" in get_prompt(body) else get_prompt(body)
    templates = {"steady": "Steady {input}", "echo": "{input}"}
    rated = [{"output": "abcd"[:n], "reference": "abcd", "human": n} for n in range(1, 5)]
    driftgauge.write_suite(
        prompts={
            "kind": "robustness",
            "model": "echo",
            "cases": ECHO_CASES,
            "templates": templates,
            "kinds": ["typo"],
            "metrics": ["ioo"],
            "repeats": 1,
        },
        rated={"kind": "cases", "cases": rated, "scorers": [{"type": "ioo"}]},
    )
    output = run_suite(0, "--failing-cases", "failing.jsonl")
    assert "Harm beyond noise from typo" in output.splitlines()[1]
    assert re.search(r"worst +say -> (\w+)\n.*\n +before +say (\d+)\n +after +\1 \2\n", output)
    assert "steady is better on output_ioo; echo less steady is -0." in output
    assert "Agreement of ioo with people: spearman 1.000" in output

    driftgauge.write_suite(
        again={**ECHO_EVALUATION, "cases": "failing.jsonl", "gate": [{"metric": "exact", "min": 1}]}
    )
    run_suite(1)
