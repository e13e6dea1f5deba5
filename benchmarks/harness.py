"""Shared helpers of the speed benchmarks: peers, texts, a canned model and result output."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import orjson

from tests.support.servers import find_free_port

BENCHMARKS_DIRECTORY = Path(__file__).parent
ROUNDS = 5
PEERS_HOME = Path(tempfile.gettempdir(), "driftgauge-peers")
OTEL = ["openai", "opentelemetry-distro", "opentelemetry-exporter-otlp-proto-http"]
PEERS = {
    "lm-eval": ["lm-eval[api]==0.4.13"],
    "ragas": ["ragas==0.4.3", "langchain-community<0.4"],
    "deepeval": ["deepeval==4.3.1"],
    "trec_eval": ["pytrec-eval-terrier"],
    "nlpaug": ["nlpaug"],
    "fastembed": ["fastembed"],
    "presidio": ["presidio-analyzer"],
    "transformers": ["torch==2.13.0", "transformers"],
    "openllmetry": [*OTEL, "opentelemetry-instrumentation-openai"],
    "openinference": [*OTEL, "openinference-instrumentation-openai"],
    "otel-official": [
        *OTEL,
        "opentelemetry-instrumentation-openai-v2==2.4b0",
        "opentelemetry-util-genai==0.4b0",
        "httpx",
    ],
}
NPM_PEERS = {"promptfoo": "promptfoo@0.126.0"}
OFFLINE_ENVIRONMENT = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "RAGAS_DO_NOT_TRACK": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENAI_API_KEY": "none",
}


def install_peer(name):
    home = PEERS_HOME / name
    if (home / "installed").exists():
        return
    if name in NPM_PEERS:
        options = ["--prefix", home, "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(["npm", "install", *options, NPM_PEERS[name]], check=True)
    else:
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *PEERS[name]], check=True)
    (home / "installed").touch()


def run_peer(name, **workload):
    """Run peers/<name>.py with `workload` as JSON on stdin, and parse its last output line."""
    with tempfile.TemporaryDirectory() as directory:
        process = subprocess.run(
            [PEERS_HOME / name / "bin/python", "-P", BENCHMARKS_DIRECTORY / "peers" / f"{name}.py"],
            input=json.dumps(workload),
            env={"PATH": os.environ["PATH"], "HOME": directory, **OFFLINE_ENVIRONMENT},
            cwd=directory,
            capture_output=True,
            text=True,
        )
    assert process.returncode == 0, process.stderr[-3000:]
    return json.loads(process.stdout.splitlines()[-1])


def measure_medians(measure):
    """Return the median of each value that `measure` returns, over `ROUNDS` rounds.

    Each round measures both sides, because a shared machine's speed drifts by 20% within minutes.
    """
    return [median(values) for values in zip(*(measure() for _ in range(ROUNDS)), strict=True)]


def load_texts(*names):
    """Return the texts of the named data sets in DRIFTGAUGE_TEST_DATA."""
    if not (directory := os.environ.get("DRIFTGAUGE_TEST_DATA")):
        sys.exit("Set DRIFTGAUGE_TEST_DATA to the directory of public test data.")
    files = [Path(directory, "texts", f"{name}.jsonl") for name in names]
    return [json.loads(line)["text"] for file in files for line in file.read_bytes().splitlines()]


@contextmanager
def run_canned_model(delay=0.0):
    """Yield the URL of a model server subprocess that uses almost no CPU."""
    port = find_free_port()
    command = [sys.executable, "-m", "benchmarks.canned", str(port), str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def build_model_config(url, concurrency):
    return {"provider": "openai", "model": "m", "base_url": url, "max_concurrency": concurrency}


def time_post(server, path, body):
    """Return the reply's JSON and the elapsed seconds, including serialization."""
    start_time = time.perf_counter()
    reply = server.post(path, data=orjson.dumps(body), headers={"Content-Type": "application/json"})
    assert reply.status_code == 200, reply.text[:1000]
    return orjson.loads(reply.content), time.perf_counter() - start_time


def read_memory_mb(pids, field="VmHWM", file="status"):
    """Return the sum of a /proc memory `field` over `pids` in MB, by default the peak RSS."""
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/{file}").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def print_comparison(label, value, baseline_label, baseline, target, at_most=False):
    """Print `value`, `baseline`, their ratio, and whether the ratio meets `target`."""
    ratio = value / baseline
    met = "met" if (ratio <= target if at_most else ratio >= target) else "MISSED"
    goal = f"{'at most' if at_most else 'at least'} {target:g}x"
    cells = [f"{n:>10,.{2 if n < 10 else 0}f}" for n in (value, baseline)]
    print(
        f"{label:44}{cells[0]}  {baseline_label:20}{cells[1]}{ratio:8.2f}x  {goal}: {met}",
        flush=True,
    )
