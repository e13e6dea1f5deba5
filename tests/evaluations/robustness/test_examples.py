from pathlib import Path

import pytest

from driftgauge_client import load_suite

EXAMPLES = Path(__file__).parents[3] / "examples" / "robustness"


@pytest.mark.parametrize(("name", "inputs"), [("summarisation", 6), ("sentiment", 8)])
def test_an_example_suite_runs(fake, serve, name, inputs):
    model = fake("Positive")
    app = serve(models={"m": model}, embedders={"e": model.build_config()})
    [suite] = load_suite(EXAMPLES / f"{name}.yaml", ["m"])
    report = app.evaluate(suite.kind, **suite.request, embedder="e")
    assert report["counts"]["unscored"] == {}
    assert report["metrics"]["input_cosine"]["units"] == inputs
    assert set(report["breakdowns"]["kind"]) == {"typo", "synonym"}


@pytest.mark.parametrize(("name", "inputs"), [("passages", 20), ("formats", 24)])
def test_an_example_study_ranks_its_formats(fake, serve, name, inputs):
    [suite] = load_suite(EXAMPLES / f"{name}.yaml", ["m"])
    report = serve(models={"m": fake("May")}).evaluate(suite.kind, **suite.request)
    assert report["counts"]["unscored"] == {}
    assert report["formats"][0]["spread"]["n"] == inputs
