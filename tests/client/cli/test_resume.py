"""Resuming loses no completed item, and never substitutes old item_count for a new measurement."""

import ssl
import subprocess
from types import SimpleNamespace

import pytest

from driftgauge_client import Client, Unavailable
from tests.support.echo_suite import ECHO_CASES, ECHO_EVALUATION, stall_after, wait_for_items
from tests.support.fake_openai import FakeReply, get_prompt
from tests.support.scripted_service import (
    HEADER,
    ScriptedService,
    build_html_reply,
    build_item,
    build_json_reply,
    build_problem_reply,
    build_report,
    build_stream_reply,
)
from tests.support.servers import require_program, wait_until

GATED = {**ECHO_EVALUATION, "gate": [{"metric": "exact", "min": 0.9}]}
OUT = ["--out", "out.json"]


@pytest.fixture
def kill_after(driftgauge, model, shared_service, tmp_path):
    def kill_run(item_count):
        model.calls = 0
        stall_after(model, item_count)
        process = driftgauge.start("run", "suite.yaml", "--url", shared_service.url, *OUT)
        wait_for_items(tmp_path / "out.json.partial", item_count)
        process.kill()
        wait_until(lambda: not model.active)
        model.respond, model.calls = get_prompt, 0

    return kill_run


def test_resume_without_file_remeasures_completed_run(driftgauge, run_suite, model):
    driftgauge.write_suite(echo=GATED)
    run_suite(0, *OUT)
    model.respond, model.calls = "broken", 0
    run_suite(0, "--resume", "out.json")
    assert model.calls == 0
    run_suite(1, *OUT, "--resume")
    assert model.calls == 40


def test_rerun_with_invalid_key_preserves_journal(
    driftgauge, run_suite, model, kill_after, tmp_path
):
    driftgauge.write_suite(echo=GATED)
    kill_after(34)
    model.respond = FakeReply(status=401)
    run_suite(3, *OUT)
    model.respond, model.calls = get_prompt, 0
    run_suite(0, *OUT, "--resume")
    assert model.calls == 6
    assert {path.name for path in tmp_path.iterdir()} == {"suite.yaml", "out.json"}


def test_restart_backs_up_unfinished_journal(driftgauge, run_suite, model, kill_after):
    driftgauge.write_suite(echo=GATED)
    kill_after(34)
    kill_after(4)
    assert "36" in run_suite(0, *OUT, "--resume", "--dry-run").split()
    run_suite(0, *OUT, "--resume", "out.json.earlier.partial")
    assert model.calls == 6


def test_only_option_preserves_other_journal_entries(driftgauge, run_suite, model, kill_after):
    driftgauge.write_suite(a=GATED, b={**GATED, "seed": 1})
    kill_after(70)
    run_suite(0, *OUT, "--resume", "--only", "a")
    assert model.calls == 0
    run_suite(0, *OUT, "--resume", "--only", "a")  # `a` is complete, so it is measured again
    assert model.calls == 40
    run_suite(0, *OUT, "--resume")
    assert model.calls == 50


def test_only_option_preserves_other_saved_reports(driftgauge, run_suite, model):
    driftgauge.write_suite(a=GATED, b=GATED)
    run_suite(0, "--no-gate", *OUT)
    before = driftgauge.load_reports()
    model.respond = "changed"
    run_suite(0, "--no-gate", "--only", "a", *OUT)
    after = driftgauge.load_reports()
    assert after["b"] == before["b"]
    assert after["a"]["metrics"]["exact"]["value"] == 0


def test_resume_after_failed_document_repeats_no_call(driftgauge, run_suite, model):
    driftgauge.write_suite(echo=GATED)
    run_suite(3, "--html", "/dev/full")
    run_suite(0, "--html", "report.html", "--resume")
    assert model.calls == 40


def test_largest_report_is_accepted_as_request_input(driftgauge, gunicorn, fake):
    model = fake("long " * 500)
    service = gunicorn(
        models={"echo": model.build_config(max_concurrency=2)},
        limits={"max_body_bytes": 50_000, "max_report_bytes": 200_000},
    )
    driftgauge.write_suite(a=ECHO_EVALUATION, b=ECHO_EVALUATION)
    run_suite = ["run", "suite.yaml", "--url", service.url]
    driftgauge(0, *run_suite, *OUT, "--html", "report.html")
    driftgauge(0, *run_suite, "--baseline", "out.json")
    driftgauge(0, *run_suite, "--resume", "out.json")
    assert model.calls == 160

    model.respond, body = "long " * 700, {"model": "echo", "scorers": ECHO_EVALUATION["scorers"]}
    largest = service.evaluate("cases", **body, cases=ECHO_CASES, repeats=5)
    assert largest["stopped"]["reason"] == "report_too_large"
    service.post_expecting("/v1/compare", {"baseline": largest, "candidate": largest})
    refused = service.evaluate(
        "cases", 422, **body, cases=[{**ECHO_CASES[0], "input": "x" * 40_000}], repeats=9
    )
    assert "max_report_bytes" in refused["detail"]


def test_rejected_resume_exits_with_3(driftgauge, scripted_service):
    driftgauge.write_suite(echo=ECHO_EVALUATION)
    start = {"event": "start", "report": HEADER, "planned": 2}
    service = scripted_service(
        build_stream_reply(start, {"event": "item", "item": build_item("a")}),
        build_problem_reply(413),
    )
    assert "Add --resume" in driftgauge(3, "run", "suite.yaml", "--url", service.url)


def test_retry_reattaches_to_job_with_identical_request(scripted_service):
    running = {"id": "j", "status": "running", "progress": {"usage": {"calls": 7}}}
    done = build_json_reply({"id": "j", "status": "done", "report": build_report("a", calls=9)})
    state = SimpleNamespace(posts=0, polls=0)

    def handle_request(request):
        if request.method == "POST":
            state.posts += 1
            return build_json_reply(running, 202)
        state.polls += 1
        return (
            done
            if state.posts > 1
            else build_json_reply(running)
            if state.polls == 1
            else build_html_reply(502)
        )

    service = scripted_service(handle_request)
    result = Client(service.url, patience=1).evaluate(
        "cases", {"budget": {"max_calls": 9}}, job=True
    )
    first, second = (request for request in service.requests if request.method == "POST")
    assert (first.body, result["usage"]["calls"]) == (second.body, 9)


def test_client_trusts_ssl_cert_file(tmp_path, monkeypatch, stack):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(
        [require_program("openssl"), *options.split(), *names], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    service = ScriptedService(build_json_reply({"models": []}))
    service.server.socket = context.wrap_socket(service.server.socket, server_side=True)
    url = stack.enter_context(service).url.replace("http", "https")
    for name in "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(Unavailable, match="certificate"):
        Client(url, patience=0).models()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert Client(url).models() == {"models": []}


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
def test_client_honors_proxy_variables(scripted_service, monkeypatch, variable):
    proxy, url = scripted_service(build_json_reply({"by": "proxy"})), "http://127.0.0.2:9"
    for name in "http_proxy", "all_proxy", "no_proxy":
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv(variable, proxy.url.removeprefix("http://"))
    assert Client(url).models() == {"by": "proxy"}
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    with pytest.raises(Unavailable, match="refused"):
        Client(url, patience=0).models()


def test_journal_items_of_previous_version_are_remeasured(driftgauge, run_suite, model, kill_after):
    driftgauge.write_suite(echo=GATED)
    kill_after(38)
    model.respond = FakeReply("wrong", version="fake-2")
    run_suite(1, *OUT, "--resume")
    assert (driftgauge.load_reports()["echo"]["metrics"]["exact"]["value"], model.calls) == (0, 40)
