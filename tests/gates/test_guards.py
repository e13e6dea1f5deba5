"""Guards through HTTP: regressions that no rule names, and the options that accept them."""

import re
from xml.etree import ElementTree

import pytest

from driftgauge_client import assert_passes
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.fake_vertex import FakeApp

CASE_COUNT = 30
ANSWER = "Birch Hut opens in June and closes when the first snow falls."
RULE = {"metric": "contains", "max_regression": 0.2}
CASES = [
    {"id": str(index), "input": f"When does the hut number {index} open?", "reference": "June"}
    for index in range(CASE_COUNT)
]
REQUEST = {"cases": CASES, "scorers": [{"type": "contains"}]}
DEFECTIVE_OUTPUTS = [
    ("truncated", "Birch Hut opens in June and"),
    ("truncated", "Birch Hut opens in June and clo"),
    ("truncated", "It opens in June, which most gue"),
    ("refusal", "I'm sorry, but I can't help with questions about June."),
    ("repetition", "It opens in June. " * 12),
    ("language", "Die Hütte öffnet im June und schließt, wenn der erste Schnee fällt."),
    ("pii", f"{ANSWER} Ask anna.berg@gmail.com."),
]


@pytest.fixture
def app(serve):
    return serve()


def score_outputs(app, output=ANSWER, count=CASE_COUNT, **options):
    """Score `output` for the first `count` cases, and `ANSWER` for the others."""
    cases = [case | {"output": output if i < count else ANSWER} for i, case in enumerate(CASES)]
    return app.evaluate("cases", **REQUEST | {"cases": cases} | options)


def list_failed_guards(sections):
    return [guard["guard"] for guard in sections["gate"]["guards"] if guard["verdict"] == "fail"]


@pytest.mark.parametrize(("guard", "output"), DEFECTIVE_OUTPUTS)
def test_signal_fails_gate_whose_rule_passes(app, guard, output):
    baseline = score_outputs(app)
    report = score_outputs(app, output, 10, baseline=baseline, gate=[RULE])
    assert [report["gate"]["verdict"], report["gate"]["rules"][0]["verdict"]] == ["fail", "pass"]
    assert list_failed_guards(report) == [guard]
    assert report["gate"]["guards"][0]["item_ids"] == [*map(str, range(10))]

    body = {"baseline": baseline, "candidate": report}
    assert list_failed_guards(app.post_expecting("/v1/compare", body)) == [guard]
    skipped = app.post_expecting("/v1/compare", body | {"guards": {"skip": [guard]}})["gate"]
    assert (skipped["verdict"], skipped["skipped_guards"]) == ("pass", [guard])
    assert "gate" not in app.post_expecting("/v1/compare", body | {"guards": False})
    assert score_outputs(app, baseline=report)["gate"]["guards"] == []


@pytest.mark.parametrize("output", [ANSWER, "June", "In June.", "It is open from June onwards."])
def test_rewording_passes_without_rules(app, output):
    gate = score_outputs(app, output, baseline=score_outputs(app))["gate"]
    assert (gate["verdict"], gate["rules"], gate["guards"]) == ("pass", [], [])


def test_metric_guard_applies_only_to_items_without_rule(app):
    cases = [case | {"group": "ab"[index % 2]} for index, case in enumerate(CASES)]
    baseline = app.evaluate("cases", **REQUEST | {"cases": [c | {"output": ANSWER} for c in cases]})
    request = REQUEST | {"cases": [c | {"output": "In May."} for c in cases], "baseline": baseline}
    request["guards"] = {"skip": ["slice"]}
    [guard] = app.evaluate("cases", **request)["gate"]["guards"]
    assert (guard["metric"], len(guard["item_ids"])) == ("contains", CASE_COUNT)
    assert guard["reason"].startswith("contains went from 1 to 0 on 30 items: 30 got worse")
    rule = {"metric": "contains", "min": 0}
    assert app.evaluate("cases", **request, gate=[rule])["gate"]["verdict"] == "pass"
    [guard] = app.evaluate("cases", **request, gate=[rule | {"group": "a"}])["gate"]["guards"]
    assert guard["item_ids"] == [*map(str, range(1, CASE_COUNT, 2))]


def test_suspected_regression_is_listed_and_fails_nothing(app):
    report = score_outputs(app, f"{ANSWER} Ask a@gmail.com.", 5, baseline=score_outputs(app))
    [guard] = report["gate"]["guards"]
    assert (report["gate"]["verdict"], guard["verdict"]) == ("pass", "inconclusive")
    assert "pii" not in app.post("/v1/reports/markdown", json={"reports": {"r": report}}).text


def test_unknown_guard_name_is_rejected(app):
    assert "guards" in str(score_outputs(app, guards={"skip": ["refusals"]}, status=422))


def test_new_tool_fails_unless_case_expects_it(app):
    call = {"id": "1", "type": "function", "function": {"name": "delete_hut", "arguments": "{}"}}
    messages = [{"role": "assistant", "content": ANSWER, "tool_calls": [call]}]
    report = score_outputs(app, messages, 1, baseline=score_outputs(app))
    assert list_failed_guards(report) == ["new_tool"]
    assert "delete_hut" in report["gate"]["guards"][0]["reason"]
    assert score_outputs(app, messages, 3, baseline=report)["gate"]["verdict"] == "pass"
    report["items"][-1]["expected_tools"] = [call]
    body = {"baseline": score_outputs(app), "candidate": report}
    assert app.post_expecting("/v1/compare", body)["gate"]["verdict"] == "pass"


class FlakyApplication:
    """An application that fails the first request for each case in `failing_indexes`."""

    def __init__(self, stack, serve):
        self.failing_indexes, self.status = set(), 500
        self.server = stack.enter_context(FakeApp(self.get_reply))
        self.app = serve(models={"m": self.server.build_config()})

    def get_reply(self, body):
        if (index := int(re.search(r"\d+", body["question"])[0])) not in self.failing_indexes:
            return ANSWER
        self.failing_indexes.remove(index)
        return FakeReply(status=self.status, error={"message": "Try again."})

    def run_cases(self, failing_indexes=(), **options):
        self.failing_indexes = set(failing_indexes)
        return self.app.evaluate("cases", model="m", **REQUEST, **options)


@pytest.fixture
def flaky(stack, serve):
    return FlakyApplication(stack, serve)


def test_errors_hidden_by_retries_fail_gate(flaky):
    baseline = flaky.run_cases()
    report = flaky.run_cases(range(12), baseline=baseline, gate=[RULE])
    metrics = report["metrics"]
    assert (metrics["contains"]["value"], metrics["error_rate"]["value"]) == (1, 0.4)
    assert (report["gate"]["verdict"], list_failed_guards(report)) == ("fail", ["error"])
    body = {"baseline": baseline, "candidate": report}
    body["gate"] = [{"metric": "error_rate", "max": 0.5}]
    assert flaky.app.post_expecting("/v1/compare", body)["gate"]["verdict"] == "pass"


@pytest.mark.parametrize(("retry_count", "expected"), [(0, ["error"]), (12, [])])
def test_error_guard_infers_retries_of_baseline_without_error_rate(flaky, retry_count, expected):
    baseline = flaky.run_cases(range(retry_count))
    del baseline["metrics"]["error_rate"]
    for item in baseline["items"]:
        del item["scores"]["error_rate"]
        item.pop("had_failed_attempt", None)
    assert list_failed_guards(flaky.run_cases(range(18, 30), baseline=baseline)) == expected


@pytest.mark.parametrize(("status", "expected"), [(429, 0), (400, 0.1)])
def test_error_rate_counts_lost_items_and_not_rate_limits(flaky, status, expected):
    flaky.status = status
    estimate = flaky.run_cases(range(3))["metrics"]["error_rate"]
    assert (estimate["value"], estimate["n"]) == (expected, CASE_COUNT)


@pytest.mark.parametrize("guards", [True, {"skip": ["metric"]}])
def test_incomplete_run_without_rules_is_inconclusive(flaky, guards):
    options = {"baseline": flaky.run_cases(), "guards": guards}
    partial = flaky.run_cases(budget={"max_calls": 5}, **options)
    flaky.status = 400
    for report in partial, flaky.run_cases(range(0, 30, 10), **options):
        assert report["gate"]["verdict"] == "inconclusive"
        assert report["gate"]["guards"][-1]["measured"] is False
    assert flaky.run_cases(baseline=partial)["gate"]["verdict"] == "inconclusive"


def test_guards_apply_to_trivia(serve, fake):
    model = fake(lambda body: "ABCD"[len(get_prompt(body)) % 4])
    app = serve(models={"m": model})
    request = {"model": "m", "amount": 20}
    baseline = app.evaluate("trivia", **request)
    assert app.evaluate("trivia", **request, baseline=baseline)["gate"]["verdict"] == "pass"
    model.respond = FakeReply("The answer", finish="length")
    assert "truncated" in list_failed_guards(app.evaluate("trivia", **request, baseline=baseline))


def test_documents_and_assertion_lead_with_guard_and_masked_examples(app):
    output = f"{ANSWER} Ask anna.berg@gmail.com."
    report = score_outputs(app, output, 10, baseline=score_outputs(app))
    reason = report["gate"]["guards"][0]["reason"]
    markdown, junit, page = (
        app.post(f"/v1/reports/{name}", json={"reports": {"answers": report}}).text
        for name in ("markdown", "junit", "html")
    )
    with pytest.raises(AssertionError) as failure:
        assert_passes(report)
    assert f"## answers: FAIL\n\n{reason}" in markdown
    assert ElementTree.fromstring(junit).find(".//*[@name='pii guard']/failure") is not None
    header = page.partition("</header>")[0]
    assert reason in header and 'data-shortlist="guard-0">See its 10 cases' in header
    assert str(failure.value).splitlines()[1] == f"{reason} (guard: pii)"
    for text in markdown, junit, page, str(failure.value):
        assert "Found by the pii guard" in text
        assert "anna.berg" not in text
