"""The `init`, `compare` and `report` commands, and the terminal output for failures."""

import html
import json
import re
import shlex

from tests.support import weak_models
from tests.support.echo_suite import ECHO_CASES, ECHO_EVALUATION
from tests.support.fake_openai import FakeReply, get_prompt


def test_starter_suite_runs_unmodified_and_against_application(driftgauge, fake, tmp_path):
    [command] = (line for line in driftgauge(0, "init").splitlines() if "driftgauge run" in line)
    command = shlex.split(command)[1:]
    assert driftgauge(0, *command).endswith("PASS  1 evaluation\n")
    assert "No evaluation names a `model`" in driftgauge(2, *command, "--model", "my-app")

    application = fake(FakeReply(raw={"answer": "No idea."}))
    config, suite = tmp_path / "driftgauge.yaml", tmp_path / "suite.yaml"
    config.write_text(config.read_text().replace("http://127.0.0.1:8000", application.url))
    edited = suite.read_text().replace("# model:", "model:").replace("# outputs:", "outputs:")
    suite.write_text(edited)
    assert "No idea." in driftgauge(1, *command)
    assert "add --config FILE" in driftgauge(2, "run", "suite.yaml")
    assert "exists already" in driftgauge(2, "init")
    assert suite.read_text() == edited


def test_compare_and_report_call_no_model(driftgauge, run_suite, model, shared_service):
    cases = [{**case, "group": "late" if n >= 25 else "early"} for n, case in enumerate(ECHO_CASES)]
    gate = [{"metric": "exact", "max_regression": 0.1}]
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "cases": cases, "gate": gate})
    assert run_suite(0, "--no-gate", "--out", "a.json").splitlines()[-1].startswith("MEASURED")
    model.respond = lambda body: "no" if int(get_prompt(body)[4:]) >= 25 else get_prompt(body)
    run_suite(3, "--out", "b.json")
    model.calls, url = 0, ["--url", shared_service.url]

    output = driftgauge(1, "compare", "a.json", "b.json", *url, "--out", "c.json")
    assert "Worst group on exact: late, 0.000" in output
    assert "Worse than the baseline on exact: 15 items" in output
    assert ["reference", "say", "25"] in [line.split() for line in output.splitlines()]
    assert "PASS" in driftgauge(0, "compare", "b.json", "a.json", *url)  # by the guards alone
    assert "PASS" in driftgauge(0, "compare", "b.json", "a.json", *url, "--suite", "suite.yaml")

    documents = ["--html", "r.html", "--markdown", "r.md", "--junit", "r.xml", "--csv", "r.csv"]
    assert "FAIL" in driftgauge(0, "report", "c.json", *url, *documents)
    assert "<failure" in (driftgauge.directory / "r.xml").read_text()
    assert len((driftgauge.directory / "r.csv").read_text().splitlines()) == 41
    assert "already an input" in driftgauge(2, "report", "c.json", "--html", "c.json")
    assert model.calls == 0


def test_failure_output_includes_judge_reason(driftgauge, run_suite, model):
    model.respond = json.dumps({"reason": "It rambles.", "score": 1})
    scorer = {"type": "g_eval", "name": "fluency", "samples": 1}
    gate = [{"metric": "fluency", "min": 4}]
    cases = [{"input": "q", "output": "um"}]
    driftgauge.write_suite(
        a={"kind": "cases", "judge": "echo", "cases": cases, "scorers": [scorer], "gate": gate}
    )
    assert "reason    It rambles." in run_suite(1)


def test_failing_cases_are_listed_per_rule(driftgauge, run_suite, model):
    cases = [
        {"id": f"t{n}", "input": f"Ticket {n}", "label": label, "output": predicted, "group": group}
        for n, (label, predicted, group) in enumerate(
            [("spam", "ham", "mail"), ("ham", "spam", "chat"), ("ham", "ham", "chat")]
        )
    ]
    scorers = [{"type": "classification", "name": "kind", "labels": ["spam", "ham"]}]
    gate = [{"metric": "kind_recall_spam", "min": 1}, {"metric": "kind", "group": "chat", "min": 1}]
    driftgauge.write_suite(a={"kind": "cases", "cases": cases, "scorers": scorers, "gate": gate})
    recall, chat = (
        run_suite(1).partition("for kind_recall_spam:")[2].split("on kind in chat: 1 item")
    )
    assert re.findall(r"t\d", recall) == ["t0"] and "reference spam" in recall
    assert re.findall(r"t\d", chat) == ["t1"]


def test_per_case_scorer_failure_shows_expected_value(driftgauge, run_suite):
    case_scorers = [[{"type": "contains", "value": word}] for word in ("bonjour", "hola")]
    cases = [{"output": "bonjour", "scorers": scorers} for scorers in case_scorers]
    driftgauge.write_suite(
        a={"kind": "cases", "cases": cases, "gate": [{"metric": "contains", "min": 1}]}
    )
    assert "reason    Expected: hola" in run_suite(1, "--out", "out.json")
    assert "bonjour" not in driftgauge.load_reports()["a"]["metrics"]["contains"]["about"]


def test_baseline_summary_counts_unpaired_cases_and_reused_verdicts(driftgauge, run_suite, model):
    model.respond = json.dumps({"reason": "It does.", "verdict": "yes"})
    cases = [{"id": n, "input": f"q{n}", "output": "a"} for n in range(10)]
    scorers = [{"type": "rubric", "criteria": "It answers."}]
    evaluation = {"kind": "cases", "judge": "echo", "cases": cases, "scorers": scorers}
    driftgauge.write_suite(a=evaluation)
    run_suite(0, "--out", "old.json")
    cases[:3] = [{**cases[0], "input": "other"}, {**cases[1], "id": "new"}]
    driftgauge.write_suite(a={**evaluation, "scorers": [*scorers, {"type": "length"}]})
    output = run_suite(0, "--baseline", "old.json", "--html", "page.html")
    for text in output, html.unescape((driftgauge.directory / "page.html").read_text()):
        assert "Cases: 1 new, 1 changed, 2 gone. The comparison is over the 7 cases" in text
        assert "scored again for length." in text
        assert "7 unchanged answers kept the judge's earlier verdict." in text


def test_experiment_prints_ranking_and_conclusion(driftgauge, run_suite):
    driftgauge.write_files(
        {"long.txt": "Well, {input}", "own.py": "def short(c): return len(c['output']) < 9"}
    )
    scorers = [{"type": "python", "function": "own.py:short"}]
    templates = {"long": {"file": "long.txt"}, "bare": "{input}"}
    evaluation = {
        "models": ["unprintable"],
        "templates": templates,
        "scorers": scorers,
        "metric": "short",
    }
    driftgauge.write_suite(choice={"kind": "experiment", "cases": ECHO_CASES, **evaluation})
    output = run_suite(0, "--model", "echo", "--out", "out.json")
    rows = [line.split()[:2] for line in output.splitlines()[2:4]]
    assert rows == [["echo/bare", "1.000"], ["echo/long", "0.000"]]
    assert driftgauge.load_reports()["choice"]["conclusion"] in output


def test_robustness_output_includes_formats_and_worst_position(driftgauge, run_suite, model):
    # The model is wrong only if the relevant passage is the last one.
    model.respond = lambda body: "no" if "a view.\nQuestion:" in get_prompt(body) else "yes"
    evaluation = {
        "cases": [*map(weak_models.build_case, range(14))],
        "kinds": ["context_order", "format"],
    }
    labelled = {"template": weak_models.TEMPLATE, "labels": [*weak_models.LABELS], "metrics": []}
    driftgauge.write_suite(a={"kind": "robustness", "model": "echo", **evaluation, **labelled})
    output = run_suite(0)
    assert "Formats of the prompt differ on accuracy_after by 0.000" in output
    assert "Worst position on flip_rate: 4, 1.000" in output


def test_report_command_reads_format_1(driftgauge, request):
    saved = request.config.rootpath / "tests/reports/format-1.json"
    output = driftgauge(0, "report", str(saved))
    assert all(name in output for name in json.loads(saved.read_text())["reports"])


def test_metric_option_ranks_models_in_terminal_and_documents(driftgauge, run_suite):
    scorers = [{"type": "exact"}, {"type": "contains", "name": "owned", "value": "owned"}]
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "scorers": scorers})
    assert "nothing to rank" in run_suite(2, "--metric", "owned")
    models = ["--model", "echo", "--model", "unprintable", "--markdown", "summary.md"]
    output = run_suite(0, *models, "--metric", "owned")
    for text in output, (driftgauge.directory / "summary.md").read_text():
        assert re.search(r"unprintable\S* leads on owned", text)
    assert "better on exact" in output
    assert "Did you mean 'owned'" in run_suite(3, *models, "--metric", "ownd")
