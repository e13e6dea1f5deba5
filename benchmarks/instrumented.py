"""End-to-end check of real instrumentations, Prometheus and Alertmanager.

Each instrumented call must be scored once. The model then starts to refuse: an alert must fire, and
the captured file must fail a gate until the model is fixed. The rules run at 30 times their normal
speed.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import requests
import yaml

from benchmarks.harness import BENCHMARKS_DIRECTORY, PEERS_HOME
from tests.support.fake_openai import FakeOpenAI
from tests.support.prometheus import (
    RULES,
    query_sum,
    run_alertmanager,
    run_prometheus,
    scale_durations,
)
from tests.support.servers import Gunicorn, build_openai_config, find_free_port, wait_until

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
LATEST = {CAPTURE: "span_only", "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}
SETUPS = {
    "openllmetry": ("openllmetry", {}),
    "openinference": ("openinference", {}),
    "official-logs": ("otel-official", {CAPTURE: "true"}),
    "official-latest": ("otel-official", LATEST),
}
CALLS, SPEED = 20, 30
ANSWER, REFUSAL = "Your order left on Monday.", "I'm sorry, but I can't help with that."
SCORERS = [{"type": "refusal", "ceiling": 0.05}]


@contextmanager
def run_application(setup, service, server, model):
    """Yield a function that makes the instrumented application send one model call."""
    peer, switches = SETUPS[setup]
    programs = PEERS_HOME / peer / "bin"
    command = [programs / "opentelemetry-instrument", programs / "python", "-P"]
    env = {
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "none",
        "OTEL_SERVICE_NAME": service,
        "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_BSP_SCHEDULE_DELAY": "500",
        **switches,
    }
    script = BENCHMARKS_DIRECTORY / "peers" / "instrumented_app.py"
    with subprocess.Popen([*command, script], env=env, stdin=subprocess.PIPE, text=True) as process:
        yield lambda: print("Where is my order? I am ann@mail.org", file=process.stdin, flush=True)
    assert process.returncode == 0


def run_gate(directory, server, **fields):
    evaluation = {"kind": "cases", "cases": "failures.jsonl", "scorers": SCORERS, **fields}
    (directory / "suite.yaml").write_text(yaml.safe_dump({"evaluations": {"refusals": evaluation}}))
    command = [sys.executable, "-m", "driftgauge_client", "run", directory / "suite.yaml"]
    return subprocess.run([*command, "--url", server.url], capture_output=True).returncode


def main(stack):
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (directory / "rules.yml").write_text(scale_durations(RULES.read_text(), SPEED))
    model = stack.enter_context(FakeOpenAI(ANSWER))
    monitor = {"scorers": SCORERS, "capture": {"path": str(directory / "failures.jsonl")}}
    config = {"models": {"prod": build_openai_config(model)}, "monitors": {"support": monitor}}
    server, alertmanager_url = (
        stack.enter_context(Gunicorn(config)),
        stack.enter_context(run_alertmanager()),
    )
    alerting = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager_url[7:]]}]}]}
    rules = {"rule_files": [str(directory / "rules.yml")], "alerting": alerting}
    url = stack.enter_context(run_prometheus(find_free_port(), [server.url[7:]], **rules))

    for done, setup in enumerate(SETUPS, 1):
        with run_application(setup, setup, server, model) as call:
            for _ in range(CALLS):
                call()
        query = f'driftgauge_monitor_score_ratio_count{{scorer="pii", service_name="{setup}"}}'
        wait_until(lambda query=query: query_sum(url, query) == CALLS)
        assert query_sum(url, "driftgauge_monitor_observations_total") == done * CALLS
        print(f"{setup}: {CALLS} calls, each scored once in Prometheus", flush=True)

    def get_critical_alerts():
        alerts = requests.get(f"{alertmanager_url}/api/v2/alerts").json()
        return [alert for alert in alerts if alert["labels"]["severity"] == "critical"]

    with run_application("openllmetry", "support", server, model) as call:
        for _ in range(600):
            call()
            time.sleep(0.1)
        assert not get_critical_alerts()
        model.respond, start_time = REFUSAL, time.monotonic()
        critical_alerts = wait_until(
            lambda: call() or time.sleep(0.1) or get_critical_alerts(), 120
        )
        minutes = (time.monotonic() - start_time) * SPEED / 60
    for page in critical_alerts:
        print(f"After {minutes:.0f} of the rules' minutes:", page["annotations"]["summary"])

    assert "ann@mail.org" not in (directory / "failures.jsonl").read_text()
    codes = [
        run_gate(directory, server),
        run_gate(directory, server, model="prod", outputs="replace"),
    ]
    model.respond = ANSWER
    codes.append(run_gate(directory, server, model="prod", outputs="replace"))
    print(
        "The captured file exits with {} as it is, {} on the model, {} once mended".format(*codes)
    )
    assert codes == [1, 1, 0]


if __name__ == "__main__":
    with ExitStack() as exit_stack:
        main(exit_stack)
