"""Tool use, conversations, template variables, usage metrics and the verdict cache."""

import json
from collections import Counter, defaultdict
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgauge.core import Case, Message, Response, ToolCall
from driftgauge.scorers.tool_calls import ToolCalls, ToolCallsOptions
from tests.support.fake_openai import FakeReply, get_prompt

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
BOOK = {"name": "book", "parameters": {"type": "object"}}
CONTAINS = [{"type": "contains"}]
G_EVAL = {"type": "g_eval", "criteria": "Right.", "steps": ["Read it."], "samples": 1}


def build_tool_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call-{name}", "type": "function", "function": function}


def build_tool_call_reply(*calls):
    message = {"role": "assistant", "content": None, "tool_calls": [*calls]}
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    return FakeReply(
        raw={"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage}
    )


def reply_as_booking_agent(body):
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if len(results) == 2:
        return f"Booked: {results[1]}"
    return build_tool_call_reply(
        build_tool_call("book", nights=2) if results else build_tool_call("weather", city="Oslo")
    )


def build_http_model_config(server, **settings):
    body = {"text": "{prompt}", "session": "{session_id}"}
    return {"provider": "http", "url": server.url, "body": body, "output": "text", **settings}


class TestAgents:
    CASE = {
        "input": "Book Oslo if it is dry.",
        "reference": "B7",
        "tool_results": {"weather": {"rain": False}, "book": "B7"},
        "expected_tools": [{"name": "weather", "arguments": {"city": "Oslo"}}, {"name": "book"}],
    }
    REQUEST = {"model": "m", "tools": [WEATHER, BOOK], "cases": [CASE]}

    def test_model_receives_tool_results_and_judge_receives_full_transcript(self, serve, fake):
        model, judge = fake(reply_as_booking_agent), fake("5")
        scorers = [{"type": "tool_calls", "order": "given"}, *CONTAINS, G_EVAL]
        app = serve(models={"m": model, "j": judge})
        [item] = app.evaluate("cases", **self.REQUEST, scorers=scorers, judge="j")["items"]
        assert (item["scores"]["tool_calls"], item["scores"]["contains"]) == (1, 1)
        assert (item["output"], item["scores"]["output_tokens"]) == ("Booked: B7", 12)
        assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == [
            "weather",
            "book",
        ]
        result = {"role": "tool", "content": '{"rain":false}', "tool_call_id": "call-weather"}
        assert model.requests[1]["messages"][-1] == result
        assert all(part in get_prompt(judge.requests[0]) for part in ("Oslo", "rain", "book("))

    def test_tool_loop_stops_at_max_steps_and_evidence_names_missing_call(self, serve, fake):
        model = fake(build_tool_call_reply(build_tool_call("weather", city="Bergen")))
        request = {**self.REQUEST, "scorers": [{"type": "tool_calls"}], "max_steps": 3}
        [item] = serve(models={"m": model}).evaluate("cases", **request)["items"]
        assert (model.calls, item["scores"]["tool_calls"]) == (3, 0)
        assert item["evidence"]["tool_calls"]["fault"] == (
            'weather was wrong: city should be "Oslo", not "Bergen". book() is missing.'
            + ' weather({"city": "Bergen"}) was not expected.' * 2
        )

    @pytest.mark.parametrize(
        ("changes", "field"),
        [
            ({"tools": [WEATHER]}, "cases[0].tool_results"),
            ({"tools": [WEATHER, BOOK, BOOK]}, "tools"),
            ({"tools": [{"type": "function"}]}, "tools[0]"),
            ({"model": "local"}, "tools"),
            ({"tools": None, "cases": [{"input": "?", "expected_tools": []}]}, "tools"),
            ({"cases": [{"input": "?"}]}, "cases[0].expected_tools"),
            (
                {"cases": [{**CASE, "expected_tools": [{"name": "a", "kwargs": {}}]}]},
                "cases[0].exp",
            ),
            ({"pass_k": [2]}, "pass_k"),
        ],
    )
    def test_invalid_request_names_field_and_makes_no_calls(self, serve, fake, changes, field):
        model = fake(reply_as_booking_agent)
        request = {**self.REQUEST, "scorers": [{"type": "tool_calls"}], **changes}
        request = {name: value for name, value in request.items() if value is not None}
        problem = serve(models={"m": model}).evaluate("cases", 422, **request)
        assert problem["detail"].startswith(field) and model.calls == 0

    def test_tau_bench_logs_reproduce_published_pass_k(self, serve, data):
        rows = [*map(json.loads, (data / "tau-airline.jsonl").read_text().splitlines())]
        cases = [
            {
                "messages": row["messages"][:1],
                "output": row["messages"][1:],
                "unit": row["task"],
                "scores": {"reward": row["reward"]},
                "expected_tools": [
                    {"name": action["name"], "arguments": action["kwargs"]}
                    for action in row["actions"]
                ],
            }
            for row in rows
        ]
        scorers = [
            {"type": "tool_calls", "allow_extra": True},
            {"type": "reported", "name": "reward"},
        ]
        report = serve().evaluate("cases", cases=cases, scorers=scorers, pass_k=[1, 2, 3, 4])
        estimates = [report["metrics"][f"reward_pass_all_{k}"] for k in (1, 2, 3, 4)]
        assert [round(estimate["value"], 3) for estimate in estimates] == [0.42, 0.273, 0.22, 0.2]
        assert {estimate["units"] for estimate in estimates} == {50}

        def normalize_call(name, arguments):
            return name, json.dumps(arguments, sort_keys=True)

        for row, item in zip(rows, report["items"], strict=True):
            functions = [c["function"] for m in row["messages"] for c in m.get("tool_calls", ())]
            actual_calls = Counter(
                normalize_call(f["name"], json.loads(f["arguments"])) for f in functions
            )
            expected_calls = Counter(normalize_call(a["name"], a["kwargs"]) for a in row["actions"])
            assert item["scores"]["tool_calls"] == (expected_calls <= actual_calls)
        assert 0 < report["metrics"]["tool_calls"]["value"] < 1

    CALLS = st.lists(
        st.tuples(st.sampled_from("fg"), st.dictionaries(st.sampled_from("xy"), st.integers(0, 1))),
        max_size=4,
    )

    @given(CALLS, CALLS, st.sampled_from(["any", "given"]), st.booleans(), st.booleans())
    @settings(derandomize=True, deadline=None, max_examples=300)
    def test_tool_calls_scorer_agrees_with_brute_force_matching(
        self, expected_calls, actual_calls, order, subset, extra
    ):
        def is_match(a, b):
            return a[0] == b[0] and (a[1].items() <= b[1].items() if subset else a[1] == b[1])

        expected_score = (extra or len(actual_calls) == len(expected_calls)) and any(
            all(
                is_match(call, actual_calls[i])
                for call, i in zip(expected_calls, indexes, strict=True)
            )
            and (order == "any" or sorted(indexes) == [*indexes])
            for indexes in permutations(range(len(actual_calls)), len(expected_calls))
        )
        arguments = "subset" if subset else "exact"
        options = ToolCallsOptions(type="t", order=order, arguments=arguments, allow_extra=extra)
        expected, calls = (
            [ToolCall(n, json.dumps(a)) for n, a in c] for c in (expected_calls, actual_calls)
        )
        response = Response("", [Message("assistant", "", calls)])
        assert (
            ToolCalls(options, None).check(Case(expected_tools=expected), response).value
            == expected_score
        )


class TestRepeats:
    def test_unscored_trial_leaves_pass_k_of_its_unit_unscored(self, serve, fake):
        replies = {
            "steady": iter(["yes"] * 4),
            "flaky": iter(["yes", "no", "yes", "yes"]),
            "lost": iter(["yes", "yes", "yes", FakeReply(status=400)]),
        }
        model = fake(lambda body: next(replies[get_prompt(body)]))
        report = serve(models={"m": model}).evaluate(
            "cases",
            model="m",
            cases=[{"id": name, "input": name, "reference": "yes"} for name in replies],
            scorers=CONTAINS,
            repeats=4,
            pass_k=[2],
            max_unscored=0.5,
            gate=[{"metric": "contains_pass_all_2", "min": 0.7}],
        )
        pass_all, pass_any = (
            report["metrics"][f"contains_pass_{quantifier}_2"] for quantifier in ("all", "any")
        )
        assert (pass_all["value"], pass_all["units"], pass_all["unscored"]) == (0.75, 2, 4)
        assert pass_any["value"] == 1 and report["gate"]["verdict"] != "pass"
        assert len({body["seed"] for body in model.requests}) == 12


class TestConversations:
    TURNS = {"turns": ["I am Ada.", "It is cold.", "Who am I?"], "reference": "Ada"}

    def test_each_turn_is_sent_after_previous_reply(self, serve, fake):
        model = fake(lambda body: f"{len(body['messages'])}: {body['messages'][0]['content']}")
        request = {"model": "m", "cases": [self.TURNS], "scorers": CONTAINS}
        [item] = serve(models={"m": model}).evaluate("cases", **request)["items"]
        assert item["output"] == "5: I am Ada."
        assert [message["content"] for message in model.requests[-1]["messages"]] == [
            *("I am Ada.", "1: I am Ada.", "It is cold.", "3: I am Ada.", "Who am I?")
        ]

    def test_failed_turn_is_retried_in_new_session(self, serve, fake):
        sessions, should_fail = defaultdict(list), iter([True, False, True])

        def respond(body):
            sessions[body["session"]].append(body["text"])
            if body["text"] == "It is cold." and next(should_fail, False):
                return FakeReply(status=500)
            return FakeReply(raw={"text": sessions[body["session"]][0]})

        cases = [{**self.TURNS, "id": id} for id in "ab"]
        app = serve(models={"bot": build_http_model_config(fake(respond), max_concurrency=1)})
        report = app.evaluate("cases", model="bot", cases=cases, scorers=CONTAINS)
        assert (report["metrics"]["contains"]["value"], report["counts"]["scored"]) == (1, 2)
        turns = self.TURNS["turns"]
        assert sorted(sessions.values(), key=len) == [turns[:2], turns[:2], turns, turns]


class TestPrompts:
    def test_variables_fill_the_template_and_the_system_prompt_once(self, serve, fake):
        model = fake("NYC")
        case = {"vars": {"language": "French", "text": "{language}", "n": 2}}
        report = serve(models={"m": model}).evaluate(
            "cases",
            model="m",
            system="Write {language}.",
            template='{{text}} {{ n }} into {language}: {"a": 1} \\{name} {}',
            cases=[{**case, "reference": ["New York", "NYC"]}],
            scorers=[{"type": kind} for kind in ("exact", "contains", "rouge")],
        )
        assert [message["content"] for message in model.requests[0]["messages"]] == [
            "Write French.",
            '{language} 2 into French: {"a": 1} {name} {}',
        ]
        assert {report["metrics"][n]["value"] for n in ("exact", "contains", "rouge")} == {1}

    def test_rejects_undefined_placeholder_with_hint(self, serve, fake):
        request = {"model": "m", "cases": [{"input": "Hi", "reference": "A"}], "scorers": CONTAINS}
        app = serve(models={"m": fake("A")})
        problem = app.evaluate("cases", 422, **request, template="{input} in {language}")
        assert "`vars`" in problem["detail"] and "\\{language}" in problem["detail"]

    def test_contexts_sent_through_variable_produce_no_note(self, serve, fake):
        case = {"vars": {"text": "A bed is 30.", "ask": "Price?"}, "contexts": ["A bed is 30."]}
        request = {"model": "m", "cases": [{**case, "reference": "30"}], "scorers": CONTAINS}
        app = serve(models={"m": fake("30")})
        assert not app.evaluate("cases", **request, template="{{text}} {ask}")["notes"]
        assert "did not see" in app.evaluate("cases", **request, template="{ask}")["notes"][0]


class TestUsage:
    def test_interval_lower_bound_is_clipped_at_zero(self, serve, fake):
        model = fake(lambda body: FakeReply("A", usage=(1, 900 if get_prompt(body) == "Q0" else 1)))
        cases = [{"input": f"Q{n}", "reference": "A"} for n in range(10)]
        report = serve(models={"m": model}).evaluate(
            "cases", model="m", cases=cases, scorers=CONTAINS
        )
        assert report["metrics"]["output_tokens"]["low"] == 0

    def test_latency_and_cost_regressions_fail_gate(self, serve, fake):
        model = fake(FakeReply("A", usage=(10, 2)))
        app = serve(
            models={"m": model.build_config(price={"input": 1, "output": 5}, max_concurrency=10)}
        )
        cases = [{"input": f"Q{n}", "reference": "A"} for n in range(30)]
        request = {"model": "m", "cases": cases, "scorers": CONTAINS}
        baseline = app.evaluate("cases", **request)
        assert baseline["metrics"]["cost_usd"]["value"] == pytest.approx(20e-6)
        model.respond = FakeReply("A", usage=(10, 800), delay=0.5)
        gate = [{"metric": name, "max_regression": "20%"} for name in ("seconds", "cost_usd")]
        report = app.evaluate("cases", **request, baseline=baseline, gate=gate)
        assert [rule["verdict"] for rule in report["gate"]["rules"]] == ["fail", "fail"]
        assert report["comparison"]["metrics"]["output_tokens"]["value"] == 798
        # The 30 calls run 10 at a time. Time spent in the queue must not count as latency.
        assert 0.5 <= report["metrics"]["seconds"]["value"] < 1

    def test_unanswered_item_has_unscored_seconds(self, serve, fake):
        model = fake(lambda body: FakeReply(status=400) if get_prompt(body) == "Q0" else "A")
        cases = [{"input": f"Q{n}", "reference": "A"} for n in range(40)]
        gate = [{"metric": "seconds", "max": 60}]
        app = serve(models={"m": model})
        report = app.evaluate("cases", model="m", cases=cases, scorers=CONTAINS, gate=gate)
        assert report["items"][0]["failed_by"]["seconds"] == "subject"
        assert report["gate"]["verdict"] == "inconclusive"

    @pytest.mark.parametrize(
        ("kind", "request_"),
        [
            ("trivia", {"amount": 4, "batch_size": 2}),
            ("robustness", {"cases": [{"input": "A long day"}], "metrics": ["ioo"]}),
            ("iec", {"points": [{"distinct_words": 5, "repeats": 2, "rules": 1}]}),
            ("iec-capacity", {"path": "length", "max_words": 20, "calls": 12}),
        ],
    )
    def test_every_kind_with_subject_reports_usage_metrics(self, serve, fake, kind, request_):
        report = serve(models={"m": fake("A")}).evaluate(kind, model="m", **request_)
        seconds, tokens = (report["metrics"][name] for name in ("seconds", "output_tokens"))
        assert seconds["n"] == len(report["items"]) and seconds["value"] > 0
        assert tokens["value"] * tokens["n"] == pytest.approx(report["usage"]["output_tokens"])


class TestVerdictCache:
    @pytest.fixture
    def run_with_baseline(self, serve, fake):
        self.model, self.judge = fake(get_prompt), fake("4")
        app = serve(models={"m": self.model, "j": self.judge})
        cases = [{"input": f"Question {n}"} for n in range(100)]
        request = {"model": "m", "judge": "j", "cases": cases, "scorers": [G_EVAL]}
        baseline = app.evaluate("cases", **request)
        self.model.respond = lambda body: (
            get_prompt(body) + "!" * get_prompt(body).endswith(("8", "9"))
        )
        self.model.calls = self.judge.calls = 0
        gate = [{"metric": "g_eval", "max_regression": 0.2}]
        return lambda **overrides: app.evaluate(
            "cases", **request, baseline=baseline, gate=gate, **overrides
        )

    def test_judge_is_called_only_for_changed_outputs(self, run_with_baseline):
        report = run_with_baseline()
        assert (self.model.calls, self.judge.calls) == (100, 20)
        assert (report["counts"]["reused_verdicts"], report["gate"]["verdict"]) == (80, "pass")

    def test_new_judge_version_invalidates_all_verdicts(self, run_with_baseline):
        self.judge.respond = FakeReply("2", version="fake-2")
        report = run_with_baseline()
        assert (self.model.calls, self.judge.calls) == (100, 100)
        assert report["metrics"]["g_eval"]["value"] == 2 and report["counts"]["scored"] == 100
        assert "reused_verdicts" not in report["counts"]

    def test_outdated_verdicts_are_excluded_from_partial_report(self, run_with_baseline):
        self.judge.respond = FakeReply("2", version="fake-2")
        report = run_with_baseline(budget={"max_calls": 130})
        assert report["status"] == "partial" and report["metrics"]["g_eval"]["value"] == 2
