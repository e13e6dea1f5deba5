"""The shipped configuration, rules and dashboard, on real Prometheus with two replicas."""

import json
import random
import re
import time

import requests
import yaml

from driftgauge.server.api.service import Service
from driftgauge.server.config import read_settings
from driftgauge_client.cli.pushgateway import push_results
from tests.support.prometheus import DEPLOY, RULES, scale_durations
from tests.support.servers import find_free_port, wait_until
from tests.support.trivia_questions import build_sum_questions, reply_75_percent_correct

SPEED = 120  # a minute of the rules lasts half a second
KEY = {"Authorization": "Bearer secret"}
MONITOR = {
    "labels": ["prompt_version"],
    "scorers": [
        {"type": "contains", "name": "polite", "value": "please", "floor": 0.6},
        {"type": "exact", "name": "sampled", "sample_rate": 0.5},
        {"type": "length"},
        {"type": "refusal", "ceiling": 0.5},
    ],
}
# These two report missed scrapes, which a busy machine causes at this speed.
ALERTS = 'ALERTS{alertstate="firing", alertname!~"Driftgauge(Down|ProbeFailing)"}'


def write_configuration(directory, replicas, gateway):
    config = yaml.safe_load(RULES.with_name("prometheus.yml").read_text())
    service, probes, pushed = config["scrape_configs"]
    addresses = [replica.url.removeprefix("http://") for replica in replicas]
    config["global"]["scrape_interval"] = "1s"
    del service["dns_sd_configs"]
    service["static_configs"] = [{"targets": addresses}]
    service["authorization"]["credentials_file"] = str(directory / "key")
    probes.update(scrape_interval="4s", scrape_timeout="4s")
    probes["static_configs"][0]["targets"] = ["prod"]
    probes["relabel_configs"][-1]["replacement"] = addresses[0]
    pushed["static_configs"] = [{"targets": [gateway]}]
    (directory / "key").write_text("secret")
    (directory / "rules.yml").write_text(scale_durations(RULES.read_text(), SPEED))
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))


def iter_dashboard_queries():
    dashboard = json.loads((DEPLOY / "grafana" / "dashboards" / "driftgauge.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel.get("targets", ()):
            yield substitute_variables(target["expr"])
    for variable in dashboard["templating"]["list"][1:]:
        yield substitute_variables(
            re.fullmatch(r"label_\w+\((.*?)(, \$?\w+)?\)", variable["query"])[1]
        )


def substitute_variables(query):
    chosen = {"label": "prompt_version", "__rate_interval": "20s"}
    return re.sub(r"\$\{?(\w+)(?::\w+\})?", lambda m: chosen.get(m[1], ".*"), query)


def test_alerts_fire_only_on_degraded_traffic(gunicorn, fake, start, tmp_path):
    config = {
        "models": {"prod": fake(reply_75_percent_correct)},
        "monitors": {"support": MONITOR},
        "probes": {
            "smoke": {
                "kind": "trivia",
                "questions": build_sum_questions(8),
                "min_interval_seconds": 0,
            }
        },
    }
    replicas = [gunicorn(env={"DRIFTGAUGE_API_KEYS": "secret"}, **config) for _ in range(2)]
    gateway, address = (f"127.0.0.1:{find_free_port()}" for _ in range(2))
    write_configuration(tmp_path, replicas, gateway)
    start("prometheus-pushgateway", f"--web.listen-address={gateway}", "--persistence.file=")
    start(
        "prometheus",
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={address}",
    )
    start_time, draw = time.time(), random.Random(0).random

    def query_range(query):
        """Return the series that `query` has matched since the test started."""
        span = {"query": query, "start": start_time, "end": time.time(), "step": 0.5}
        reply = requests.get(f"http://{address}/api/v1/query_range", span, timeout=60).json()
        return reply["data"]["result"]

    def is_ready():
        try:
            return all(requests.get(f"http://{host}/-/ready").ok for host in (address, gateway))
        except requests.ConnectionError:
            return False

    def send_traffic(polite):
        for replica in replicas:
            outputs = ["please" if draw() < polite else "get out" for _ in range(20)]
            cases = [{"output": o} | ({"reference": o} if draw() < 0.98 else {}) for o in outputs]
            body = {"monitor": "support", "labels": {"prompt_version": "v1"}, "observations": cases}
            replica.post_expecting("/v1/observations", body, headers=KEY)
        time.sleep(0.1)

    def has_40_healthy_minutes():
        send_traffic(polite=0.9)
        judged = query_range('driftgauge:shift:z{scorer="polite", of="score", window="fast"}')
        return judged and len(judged[0]["values"]) >= 40

    def poll_mean_shift_alert():
        send_traffic(polite=0.3)
        return query_range(
            f'{ALERTS} and ALERTS{{alertname="DriftgaugeMeanShift", scorer="polite"}}'
        )

    wait_until(is_ready)
    body = {"model": "prod", "questions": build_sum_questions(4)}
    report = replicas[1].post_expecting("/v1/evaluations/trivia", body, headers=KEY)
    push_results(f"http://{gateway}", "nightly", {"trivia": report})

    wait_until(has_40_healthy_minutes, 180)
    assert len(query_range('driftgauge_monitor_observations_total{monitor="support"} > 0')) == 2
    assert query_range('driftgauge_probe_success{module="smoke", target="prod"} == 1')
    assert query_range(ALERTS) == []

    assert wait_until(poll_mean_shift_alert, 120)[0]["metric"]["monitor"] == "support"
    assert [query for query in iter_dashboard_queries() if not query_range(query)] == []
    groups = requests.get(f"http://{address}/api/v1/rules").json()["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def test_the_compose_configuration_starts_a_service():
    assert Service(read_settings(DEPLOY / "compose.config.yaml")).monitors["support"]
