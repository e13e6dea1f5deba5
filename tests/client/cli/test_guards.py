"""A baseline without rules gates `run` and `compare`."""


def write_outputs(driftgauge, correct_count, **options):
    cases = [
        {"id": f"c{index}", "output": "yes" if index < correct_count else "no", "reference": "yes"}
        for index in range(40)
    ]
    driftgauge.write_suite(
        answers={"kind": "cases", "cases": cases, "scorers": [{"type": "exact"}], **options}
    )


def test_baseline_without_rules_fails_on_regression(driftgauge, run_suite):
    write_outputs(driftgauge, 38)
    run_suite(0, "--out", "baseline.json")
    write_outputs(driftgauge, 23)
    output = run_suite(1, "--baseline", "baseline.json", "--out", "out.json")
    assert output.index("FAIL exact went from 0.95 to 0.575") < output.index("95% interval")
    assert "Found by the metric guard on exact: 15 items" in output
    assert "no gate" in run_suite(0, "--baseline", "baseline.json", "--no-gate")


def test_compare_keeps_skipped_guards_of_candidate(driftgauge, run_suite, shared_service):
    write_outputs(driftgauge, 38)
    run_suite(0, "--out", "baseline.json")
    write_outputs(driftgauge, 23, guards={"skip": ["metric", "slice"]})
    run_suite(0, "--baseline", "baseline.json", "--out", "out.json")
    driftgauge(0, "compare", "baseline.json", "out.json", "--url", shared_service.url)
