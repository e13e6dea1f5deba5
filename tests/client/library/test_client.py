"""`Client` against a scripted service: retries, resumption, jobs and verdicts."""

import pytest

from driftgauge_client import (
    Client,
    DriftgaugeError,
    InvalidRequest,
    JobFailed,
    ProviderFailed,
    Unauthorized,
    Unavailable,
    assert_passes,
    verdict,
)
from driftgauge_client.formatting import format_number
from tests.support.scripted_service import (
    HEADER,
    build_html_reply,
    build_item,
    build_json_reply,
    build_problem_reply,
    build_report,
    build_stream_reply,
)

START_EVENT = {"event": "start", "report": HEADER, "planned": 3}
COMPLETE_STREAM = build_stream_reply(
    START_EVENT, {"event": "report", "report": build_report("a", "b", "c", calls=1)}
)


def build_item_event(item_id, score=1):
    return {"event": "item", "item": build_item(item_id, score)}


def build_progress_event(calls):
    usage = {"calls": calls, "cost_usd": calls / 4, "seconds": 2}
    return {"event": "progress", "done": calls, "planned": 3, "usage": usage}


def test_broken_stream_resumes_from_complete_lines(scripted_service):
    broken = build_stream_reply(
        START_EVENT,
        build_item_event("a", 0),
        build_item_event("b"),
        build_item_event("a"),
        tail=b'{"event": "it',
    )
    service = scripted_service(broken, build_html_reply(502), None, COMPLETE_STREAM)
    assert Client(service.url).evaluate("cases", {"seed": 1})["status"] == "complete"
    assert service.requests[0].body == {"seed": 1}
    assert service.requests[3].body["resume"] == {
        **HEADER,
        "items": [build_item("a"), build_item("b")],
    }


def test_shutdown_resumes_with_remaining_budget(scripted_service):
    partial = build_report("a", calls=4, status="partial", stopped={"reason": "shutdown"})
    service = scripted_service(
        build_stream_reply(
            START_EVENT, build_progress_event(3), {"event": "report", "report": partial}
        ),
        COMPLETE_STREAM,
    )
    request = {"budget": {"max_calls": 10, "max_cost_usd": 0.5, "max_seconds": 60}}
    result = Client(service.url).evaluate("cases", request)
    remaining = service.requests[1].body["budget"]
    assert remaining == {"max_calls": 6, "max_cost_usd": 0, "max_seconds": 59}
    assert result["usage"] == {"calls": 5, "cost_usd": 1.25, "seconds": 2}
    assert request["budget"]["max_calls"] == 10


def test_broken_stream_deducts_estimated_unreported_usage(scripted_service):
    service = scripted_service(
        build_stream_reply(START_EVENT, build_progress_event(4), build_progress_event(6)),
        COMPLETE_STREAM,
    )
    Client(service.url).evaluate("cases", {"budget": {"max_calls": 20}})
    assert service.requests[1].body["budget"] == {"max_calls": 20 - 6 - 4}


def test_exhausted_budget_is_not_retried(scripted_service):
    partial = build_report("a", status="partial", stopped={"reason": "budget"})
    service = scripted_service(
        build_stream_reply(START_EVENT, {"event": "report", "report": partial})
    )
    assert Client(service.url).evaluate("cases", {}) == partial
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    ("response", "error_type"),
    [
        (build_problem_reply(422, errors={"seed": "Bad."}), InvalidRequest),
        (build_problem_reply(401), Unauthorized),
        (build_problem_reply(502), ProviderFailed),
        (build_problem_reply(504), ProviderFailed),
        (
            build_stream_reply(START_EVENT, {"event": "error", "error": {"status": 502}}),
            ProviderFailed,
        ),
        (build_problem_reply(500), DriftgaugeError),
        (build_html_reply(413), InvalidRequest),
        ((200, {}, b"<html>\n"), DriftgaugeError),
        (build_problem_reply(503, headers={"Retry-After": "86400"}), Unavailable),
    ],
)
def test_non_retryable_error_is_raised_immediately(scripted_service, response, error_type):
    service = scripted_service(response)
    with pytest.raises(DriftgaugeError) as caught:
        Client(service.url).evaluate("cases", {})
    assert type(caught.value) is error_type
    assert len(service.requests) == 1


def test_json_routes_retry_while_service_is_unavailable(scripted_service):
    service = scripted_service(
        build_problem_reply(503), build_html_reply(504), build_json_reply({"results": []})
    )
    assert Client(service.url, "key\n").similarity([("a", "b")]) == {"results": []}
    assert service.requests[2].body == {"pairs": [{"reference": "a", "candidate": "b"}]}
    assert service.requests[2].headers["Authorization"] == "Bearer key"


def test_retry_timeout_error_omits_url_password(scripted_service):
    url = scripted_service(None).url.replace("//", "//me:secret@")
    with pytest.raises(Unavailable, match=r"No answer from http://127\.0\.0\.1"):
        Client(url, patience=0.2).evaluate("cases", {})


def test_callback_exception_propagates_without_retry(scripted_service):
    def raise_connection_error(progress):
        raise ConnectionError(progress.planned)

    service = scripted_service(COMPLETE_STREAM)
    with pytest.raises(ConnectionError, match="3"):
        Client(service.url).evaluate("cases", {}, on_progress=raise_connection_error)
    assert len(service.requests) == 1


def build_job_reply(status, code=200, **fields):
    return build_json_reply(
        {"id": "j", "status": status, "progress": {"done": 1, "planned": 3}, **fields}, code
    )


def test_job_uses_one_idempotency_key_and_is_polled_until_done(scripted_service):
    finished = build_job_reply("done", report=build_report("a"))
    service = scripted_service(
        None,
        build_job_reply("queued", 202),
        build_job_reply("running"),
        build_html_reply(502),
        finished,
    )
    updates = []
    assert Client(service.url).evaluate(
        "cases", {}, job=True, on_progress=updates.append
    ) == build_report("a")
    first, second, *polls = service.requests
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"]
    assert second.headers["Prefer"] == "respond-async"
    assert {poll.path for poll in polls} == {"/v1/jobs/j"}
    assert updates == [(1, 3, {})]


def test_service_without_jobs_evaluates_synchronously(scripted_service):
    client = Client(scripted_service(COMPLETE_STREAM).url)
    assert client.evaluate("cases", {}, job=True)["status"] == "complete"
    with pytest.raises(JobFailed, match="runs no jobs"):
        client.submit("cases", {})


def test_failed_job_error_includes_detail(scripted_service):
    service = scripted_service(
        build_job_reply("failed", error={"status": 502, "detail": "Bad key."})
    )
    with pytest.raises(JobFailed, match="Bad key"):
        Client(service.url).wait("j")


PASSING_GATE = {"verdict": "pass", "rules": []}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "pass"),
        ({"gate": PASSING_GATE, "status": "stopped_early"}, "pass"),
        ({"gate": PASSING_GATE, "status": "partial"}, "inconclusive"),
        ({"gate": {"verdict": "fail"}, "status": "partial"}, "fail"),
        ({"metrics": {"exact": {"n": 1, "unscored": 2}}}, "inconclusive"),
        ({"items": []}, "inconclusive"),
    ],
)
def test_unmeasured_report_never_passes(changes, expected):
    assert verdict(build_report("a", **changes)) == expected


def test_assert_passes_lists_failed_rule_and_items():
    assert_passes(build_report("a", gate=PASSING_GATE))
    rule = {"metric": "exact", "min": 1, "verdict": "fail", "reason": "exact is 0.5."}
    items = [build_item("good"), {**build_item("bad", 0), "output": "\x1b[2J"}]
    with pytest.raises(AssertionError, match=r"(?s)exact is 0.5.*bad: exact 0.000.*\\x1b\[2J"):
        assert_passes(build_report(gate={"verdict": "fail", "rules": [rule]}, items=items))
    with pytest.raises(AssertionError, match="no `gate`"):
        assert_passes(build_report("a"))


def test_format_number_never_rounds_up_to_one():
    formatted = [format_number(value) for value in (0.99996, 0.0002, 1, -1e-12, 0.5, 1187.4, None)]
    assert formatted == ["0.99996", "0.00020", "1.000", "0.000", "0.500", "1,187", "-"]
