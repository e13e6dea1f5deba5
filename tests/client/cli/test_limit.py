"""`driftgauge run --limit`, which measures a sample and never replaces a full run."""

from tests.support.echo_suite import ECHO_CASES, ECHO_EVALUATION

OUT = ["--out", "out.json"]


def test_sample_is_gated_and_never_replaces_full_results(driftgauge, run_suite, model, tmp_path):
    gate = [{"metric": "exact", "max_regression": 0.3}]
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "gate": gate})
    run_suite(0, "--no-gate", "--limit", "5", *OUT)
    assert driftgauge.load_reports()["echo"]["sample"]["units"] == 5
    run_suite(0, "--no-gate", *OUT)
    full_results, model.calls = (tmp_path / "out.json").read_bytes(), 0
    output = run_suite(
        0, "--limit", "10", "--baseline", "out.json", *OUT, "--markdown", "summary.md"
    )
    assert model.calls == 10
    assert "(a sample, not a full run)" in output and "never replaces a full run" in output
    assert "a sample of 10 of 40 units" in (tmp_path / "summary.md").read_text()
    assert (tmp_path / "out.json").read_bytes() == full_results


def test_sample_keeps_an_unfinished_full_run_resumable(driftgauge, run_suite, model):
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "budget": {"max_calls": 30}})
    run_suite(3, *OUT)
    run_suite(0, "--limit", "5", *OUT)
    model.calls = 0
    run_suite(0, "--resume", *OUT)
    assert model.calls == 10


def test_python_scorer_gets_the_sampled_cases(driftgauge, run_suite):
    source = "def echoes(case):\n    return case['output'] == case['input']\n"
    driftgauge.write_files({"metrics.py": source})
    cases = [{"input": case["input"]} for case in ECHO_CASES]
    scorers = [{"type": "python", "function": "metrics.py:echoes"}]
    driftgauge.write_suite(echo={**ECHO_EVALUATION, "cases": cases, "scorers": scorers})
    run_suite(0, "--limit", "7", *OUT)
    estimate = driftgauge.load_reports()["echo"]["metrics"]["echoes"]
    assert (estimate["value"], estimate["n"]) == (1, 7)


def test_sample_is_not_pushed(driftgauge, run_suite, shared_service):
    driftgauge.write_suite(echo=ECHO_EVALUATION)
    assert "--limit or --push" in run_suite(2, "--limit", "5", "--push", shared_service.url)
