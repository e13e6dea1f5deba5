"""Helpers that run and query Prometheus, Alertmanager and promtool."""

import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import find_free_port, require_program, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = DEPLOY / "prometheus" / "rules.yml"
SECONDS_BY_UNIT = {"m": 60, "h": 3600, "d": 86400}


def run_promtool(*arguments, text=None):
    command = [require_program("promtool"), *arguments]
    env = {"GOGC": "800"}  # it otherwise spends much of its time collecting garbage
    process = subprocess.run(command, input=text, env=env, capture_output=True, text=True)
    assert process.returncode == 0, (process.stdout + process.stderr)[:4000]


def parse_samples(text, name):
    """Return the samples named `name` in the exposition `text`."""
    families = text_string_to_metric_families(text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def scale_durations(rules, speed):
    """Divide each duration in the `rules` text by `speed`."""
    return re.sub(
        r"\b(\d+)([mhd])\b",
        lambda m: f"{int(m[1]) * SECONDS_BY_UNIT[m[2]] * 1000 // speed}ms",
        rules,
    )


@contextmanager
def _run_server(name, port, config, *arguments):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "config.yml").write_text(yaml.safe_dump(config))
        listen = f"--web.listen-address=127.0.0.1:{port}"
        command = [require_program(name), "--config.file=config.yml", listen, *arguments]
        with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda: _is_ready(f"http://127.0.0.1:{port}"))
                yield f"http://127.0.0.1:{port}"
            finally:
                process.kill()


def _is_ready(url):
    try:
        return requests.get(f"{url}/-/ready").ok
    except requests.ConnectionError:
        return False


def run_prometheus(port, targets, **config):
    """Return a context manager that scrapes `targets` every 500 ms and yields its URL."""
    job = {"job_name": "driftgauge", "static_configs": [{"targets": targets}]}
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job], **config}
    return _run_server("prometheus", port, config, "--storage.tsdb.path=data")


def run_alertmanager():
    """Return a context manager that runs Alertmanager without notifications."""
    config = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
    standalone_flags = "--cluster.listen-address=", "--storage.path=data"
    return _run_server("prometheus-alertmanager", find_free_port(), config, *standalone_flags)


def query_sum(url, query):
    """Return the sum of the current values of the PromQL `query`."""
    result = requests.get(f"{url}/api/v1/query", {"query": query}).json()["data"]["result"]
    return sum(float(series["value"][1]) for series in result)
