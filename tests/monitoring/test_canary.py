"""Canaries on real Prometheus, with two replicas."""

import json
import re
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack

import pytest
import yaml

from benchmarks.canary import TRAFFIC, simulate_verdict_rates
from tests.support import otlp
from tests.support.prometheus import DEPLOY, query_sum, run_prometheus
from tests.support.servers import Gunicorn, find_free_port, wait_until

REFUSAL = "I can't help with that."
MONITOR = {
    "labels": ["version"],
    "scorers": [
        {"type": "refusal"},
        {"type": "exact"},
        {"type": "length"},
        {"type": "language", "value": "en"},
        {"type": "reported", "name": "stars", "scale": [1, 5]},
    ],
}
MARGIN = {"metric": "refusal", "max_regression": 0.03}


class Cluster:
    def __init__(self, stack):
        self.stack, port = stack, find_free_port()
        self.config = {"prometheus_url": f"http://127.0.0.1:{port}", "monitors": {"m": MONITOR}}
        self.ports = [find_free_port() for _ in range(2)]
        # Prometheus takes five seconds to discover its targets, so start it first.
        self.url = stack.enter_context(run_prometheus(port, [f"127.0.0.1:{p}" for p in self.ports]))
        self.replicas = [self.start_replica(replica_port) for replica_port in self.ports]

    def start_replica(self, port):
        return self.stack.enter_context(Gunicorn(self.config, ["--port", str(port)]))

    def send_observations(self, version, count, refused, **extra_fields):
        """Send half to each replica in one batch, so a new series is first scraped above zero."""
        outputs = [REFUSAL] * (refused // 2) + ["Fine."] * ((count - refused) // 2)
        rows = [{"output": output, **extra_fields} for output in outputs]
        for replica in self.replicas:
            body = {"monitor": "m", "labels": {"version": version}, "observations": rows}
            replica.post_expecting("/v1/observations", body)
        name = "driftgauge_monitor_score_ratio_count"
        labels = {"version": version, "scorer": "refusal"}
        counted = sum(replica.sum_metric_samples(name, **labels) for replica in self.replicas)
        query = f'{name}{{version="{version}", scorer="refusal"}}'
        wait_until(lambda: query_sum(self.url, query) == counted)

    def request_verdict(self, candidate, *gate, status=200, **extra_fields):
        body = {"monitor": "m", "label": "version", "baseline": "old", "candidate": candidate}
        return self.replicas[0].post_expecting(
            "/v1/canary", {**body, "gate": gate or [MARGIN], **extra_fields}, status
        )

    def run_command(self, options):
        command = [sys.executable, "-m", "driftgauge_client", "canary", *options.split()]
        command += ["--max-regression", "refusal=0.03", "--timeout", "0.5"]
        return subprocess.run(
            [*command, "--url", self.replicas[0].url], capture_output=True, text=True
        )


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        cluster = Cluster(stack)
        cluster.send_observations("old", 2000, 40, reference="Fine.", scores={"stars": 4})
        cluster.send_observations("same", 1400, 28, scores={"stars": 4})
        cluster.send_observations("bad", 200, 40, reference="Fine.", scores={"stars": 2})
        cluster.send_observations("few", 20, 0)
        yield cluster


def test_verdicts_use_exact_counts(cluster):
    replies = [cluster.request_verdict(version) for version in ("same", "bad", "few")]
    assert [reply["verdict"] for reply in replies] == ["pass", "fail", "inconclusive"]
    [rule], metric = replies[1]["rules"], replies[1]["metrics"]["refusal"]
    assert (rule["n"], rule["baseline"], rule["value"]) == (200, 0.02, 0.2)
    assert 0.03 < rule["low"] < rule["regression"] < rule["high"]
    assert (metric["baseline"]["n"], metric["difference"]["change"]) == (2000, "worse")


def test_limits_are_on_the_scores_own_scale(cluster):
    gate = [
        {"metric": "stars", "min": 3.5, "max": 4.5, "max_regression": "10%"},
        {"metric": "length", "max": 10},
    ]
    same, bad = (cluster.request_verdict(version, *gate)["rules"] for version in ("same", "bad"))
    assert [rule["verdict"] for rule in same] == ["pass"] * 4
    assert [rule["verdict"] for rule in bad[:3]] == ["fail", "pass", "fail"]
    assert (bad[0]["value"], bad[2]["regression"]) == (2, 2)


def test_no_data_and_unscored_answers_never_pass(cluster):
    cluster.send_observations("partly", 400, 0, reference="Fine.")
    cluster.send_observations("partly", 100, 0)
    lenient_rule = {"metric": "exact", "max_regression": 0.9}
    replies = [
        cluster.request_verdict('x"} or vector(1)', lenient_rule),
        cluster.request_verdict("bad", lenient_rule, baseline="absent"),
        cluster.request_verdict("same", lenient_rule),
        cluster.request_verdict("partly", lenient_rule),
        cluster.request_verdict("partly", {**lenient_rule, "max_regression": 0.1}, max_unscored=1),
    ]
    assert {(r["verdict"], r["rules"][0]["measured"]) for r in replies} == {("inconclusive", False)}
    assert "no_reference: 100" in replies[3]["rules"][0]["reason"]
    assert cluster.request_verdict("partly", lenient_rule, max_unscored=0.25)["verdict"] == "pass"


def test_not_applicable_outputs_do_not_help_a_canary_pass(cluster):
    english = "Your order left our warehouse on Monday, and it should be with you tomorrow."
    cluster.send_observations("english", 400, 0, output=english)
    cluster.send_observations("terse", 400, 0, output=english)
    rule = {"metric": "language", "max_regression": 0.1}
    assert cluster.request_verdict("terse", rule, baseline="english")["verdict"] == "pass"
    cluster.send_observations("terse", 200, 0, output="42")  # which is in every language
    [result] = cluster.request_verdict("terse", rule, baseline="english")["rules"]
    assert result["verdict"] == "inconclusive" and "200 answers without" in result["reason"]


def test_unreachable_prometheus_is_inconclusive_and_invalid_fields_are_named(serve):
    body = {"monitor": "m", "label": "version", "baseline": "a", "candidate": "b", "gate": [MARGIN]}
    app = serve(
        monitors={"m": MONITOR}, prometheus_url=f"http://u:secret@127.0.0.1:{find_free_port()}"
    )
    reply = app.post_expecting("/v1/canary", body)
    assert reply["verdict"] == "inconclusive" and "reached" in reply["rules"][0]["reason"]
    assert "secret" not in json.dumps(reply)
    for field, value in [("label", "v"), ("candidate", "a"), ("gate", [{**MARGIN, "metric": "x"}])]:
        assert app.post_expecting("/v1/canary", {**body, field: value}, 422)["detail"].startswith(
            field
        )
    assert (
        "prometheus_url"
        in serve(monitors={"m": MONITOR}).post_expecting("/v1/canary", body, 422)["detail"]
    )


@pytest.mark.parametrize(("candidate", "code"), [("same", 0), ("bad", 1), ("few", 3)])
def test_the_command_exits_with_the_verdict(cluster, candidate, code):
    process = cluster.run_command(
        f"--monitor m --label version --baseline old --candidate {candidate}"
    )
    assert process.returncode == code and "refusal went from 0.02" in process.stdout, process.stderr


@pytest.mark.parametrize(
    ("candidate", "verdict", "statuses"),
    [
        ("same", "pass", [200, 412]),
        ("bad", "fail", [412, 200]),
        ("few", "inconclusive", [412, 412]),
    ],
)
def test_rollout_templates_send_valid_requests(cluster, candidate, verdict, statuses):
    overrides = {"monitor": "m", "label": "version", "baseline": "old", "candidate": candidate}
    overrides["labels"] = "{}"
    argo, flagger = (
        yaml.safe_load((DEPLOY / "rollouts" / name).read_text())["spec"]
        for name in ("argo-analysis.yaml", "flagger-hooks.yaml")
    )
    values = {argument["name"]: argument.get("value") for argument in argo["args"]} | overrides
    # Argo refuses a step without a count, and may call one that reaches it a success.
    assert argo["metrics"][0]["inconclusiveLimit"] < argo["metrics"][0]["count"]
    template = argo["metrics"][0]["provider"]["web"]["body"]
    body = re.sub(r"\{\{args\.(\w+)\}\}", lambda match: values[match[1]], template)
    assert cluster.replicas[0].post_expecting("/v1/canary", json.loads(body))["verdict"] == verdict
    for hook, status in zip(flagger["analysis"]["webhooks"], statuses, strict=True):
        body = {"name": "a", "phase": "Progressing", "metadata": hook["metadata"] | overrides}
        cluster.replicas[0].post_expecting(hook["url"].partition(":8080")[2], body, status)


def test_a_restart_loses_no_score(cluster):
    version = uuid.uuid4().hex
    cluster.send_observations(version, 200, 4)
    cluster.replicas[1].process.terminate()
    cluster.replicas[1].process.wait()
    cluster.replicas[1] = cluster.start_replica(cluster.ports[1])
    # Send more of each outcome than before, so that no counter decreases.
    cluster.send_observations(version, 300, 46)
    [rule] = cluster.request_verdict(version)["rules"]
    assert (rule["n"], rule["value"]) == (500, 0.1)


def test_scores_from_before_the_period_do_not_count_when_prometheus_is_new(serve, cluster, stack):
    port = find_free_port()
    app = serve(monitors={"m": MONITOR}, prometheus_url=f"http://127.0.0.1:{port}")
    start_time = time.monotonic()
    url = stack.enter_context(run_prometheus(port, [f"127.0.0.1:{cluster.ports[0]}"]))
    wait_until(lambda: query_sum(url, "driftgauge_monitor_observations_total"))
    body = {"monitor": "m", "label": "version", "baseline": "old", "candidate": "same"}
    periods = [3600, time.monotonic() - start_time + 0.2]
    replies = [
        app.post_expecting("/v1/canary", body | {"gate": [MARGIN], "since_seconds": s})
        for s in periods
    ]
    assert [reply["rules"][0]["n"] for reply in replies] == [700, 0]


def test_scores_from_several_services_are_inconclusive(cluster):
    for service, version, count, answer in [
        ("shop", "v1", 500, "Fine."),
        ("shop", "v2", 30, REFUSAL),
        ("search", "v2", 2000, "Fine."),
    ]:
        body = otlp.serialize_export(
            [otlp.build_chat_span("Hi", answer) for _ in range(count)], service, version
        )
        cluster.replicas[0].post("/v1/traces", data=body, headers=otlp.PROTOBUF)
    query = 'driftgauge_monitor_observations_total{monitor="default"}'
    wait_until(lambda: query_sum(cluster.url, query) == 2530)
    versions = {"monitor": "default", "label": "service_version", "baseline": "v1"}
    mixed = cluster.request_verdict("v2", **versions)
    assert mixed["verdict"] == "inconclusive" and "search, shop" in mixed["rules"][0]["reason"]
    process = cluster.run_command("--baseline v1 --candidate v2 --where service_name=shop")
    assert process.returncode == 1 and "from 0 to 1" in process.stdout


def test_simulated_canary_has_low_sample_size_and_error_rate():
    _, failed, scores = simulate_verdict_rates(0.2, 21)
    assert failed == 1 and scores <= 100
    passed, _, scores = simulate_verdict_rates(0.02, 21)
    assert passed == 1 and scores <= 500
    assert simulate_verdict_rates(0.05, 10, **TRAFFIC["conversations"])[0] <= 0.1
