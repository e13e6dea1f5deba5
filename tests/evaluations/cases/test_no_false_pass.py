"""Regression tests: a gate must not pass by scoring something other than the subject's output."""

import subprocess
import sys
from pathlib import Path

import pytest

from driftgauge.core import Score
from driftgauge.scorers.text_checks import Exact
from tests.support.fake_openai import FakeReply

EXAMPLE = Path(__file__).parents[3] / "examples/scorer-plugin"


def test_missing_retrieved_contexts_do_not_fall_back_to_case_contexts(serve, fake):
    retriever = fake(FakeReply(raw={"text": "Lima.", "sources": None}))
    judge = fake('{"claims": ["It is Lima."], "verdicts": [{"verdict": "yes"}]}')
    config = {"provider": "http", "url": retriever.url, "output": "text", "contexts": "sources"}
    app = serve(models={"app": config, "j": judge})
    request = {
        "model": "app",
        "judge": "j",
        "cases": [{"input": "Capital?", "contexts": ["It is Lima."]}],
        "scorers": [{"type": "faithfulness"}],
        "gate": [{"metric": "faithfulness", "min": 0.9}],
    }
    report = app.evaluate("cases", **request)
    [item] = report["items"]
    assert (item["unscored"]["faithfulness"], judge.calls) == ("no_contexts", 0)
    assert (item["failed_by"]["faithfulness"], report["gate"]["verdict"]) == (
        "subject",
        "inconclusive",
    )
    retriever.respond = FakeReply(raw={"text": "Lima.", "sources": ["It is Lima."]})
    assert app.evaluate("cases", **request, resume=report)["gate"]["verdict"] == "pass"


def test_a_named_model_is_not_credited_with_supplied_outputs(serve, fake):
    model = fake("No idea.")
    cases = [{"input": f"Q{n}", "reference": "A", "output": "A"} for n in range(39)]
    request = {
        "model": "m",
        "cases": [*cases, {"input": "Q", "reference": "A"}],
        "scorers": [{"type": "exact"}],
        "gate": [{"metric": "exact", "min": 0.9}],
    }
    app = serve(models={"m": model})
    assert app.evaluate("cases", 422, **request)["detail"].startswith("outputs: 39 of 40")
    assert model.calls == 0
    assert app.evaluate("cases", **request, outputs="replace")["gate"]["verdict"] == "fail"
    assert model.calls == 40
    kept = app.evaluate("cases", **request, outputs="keep")
    assert model.calls == 41 and "39 of 40 outputs were not given by m." in kept["notes"]


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (lambda: 1 / 0, "scorer_error"),
        (lambda: Score(7), "out_of_range"),
        (lambda: Score(float("nan")), "out_of_range"),
    ],
)
def test_scorer_error_leaves_only_one_item_unscored(serve, monkeypatch, broken, reason):
    check = Exact.check
    monkeypatch.setattr(
        Exact, "check", lambda self, c, r: broken() if r.text == "?" else check(self, c, r)
    )
    cases = [{"input": f"Q{n}", "output": "A" if n else "?", "reference": "A"} for n in range(40)]
    gate = [{"metric": "exact", "min": 1}]
    report = serve().evaluate("cases", cases=cases, scorers=[{"type": "exact"}], gate=gate)
    assert report["counts"]["unscored"] == {reason: 1}
    assert (report["metrics"]["exact"]["value"], report["gate"]["verdict"]) == (1, "inconclusive")


def test_a_package_adds_a_scorer_through_its_entry_point(gunicorn, fake, tmp_path):
    install = ["pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", *install, "--target", tmp_path, EXAMPLE], check=True)
    scorers, case = {"scorers": [{"type": "variety"}]}, {"output": "no no no yes"}
    env = {"PYTHONPATH": ":".join([str(tmp_path), *sys.path])}
    server = gunicorn(models={"m": fake(case["output"])}, monitors={"live": scorers}, env=env)
    reports = [
        server.evaluate("cases", cases=[case], **scorers),
        server.evaluate("robustness", model="m", cases=[{"input": "Why?"}], metrics=[], **scorers),
    ]
    assert [report["metrics"]["variety"]["value"] for report in reports] == [0.5, 0.5]
    observed = server.post_expecting(
        "/v1/observations", {"monitor": "live", "observations": [case]}
    )
    assert observed["results"][0]["scores"] == {"variety": 0.5}
    assert "variety" in server.get("/openapi.yaml").text
