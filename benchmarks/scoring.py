"""Perturbation and `ioo` throughput over HTTP, versus nlpaug, difflib and minimal Flask."""

import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from statistics import median

import requests

from benchmarks.harness import (
    BENCHMARKS_DIRECTORY,
    load_texts,
    print_comparison,
    run_peer,
    time_post,
)
from tests.support.servers import Gunicorn, find_free_port, require_program, wait_until


def benchmark_perturbation(server):
    abstracts = load_texts("pubmed", "arxiv")

    def measure_throughput(kind):
        server.post_expecting("/v1/perturb", {"texts": ["Load the table."], "kinds": [kind]})
        reply, seconds = time_post(server, "/v1/perturb", {"texts": abstracts, "kinds": [kind]})
        return sum(len(result["variants"]) for result in reply["results"]) / seconds

    typos = measure_throughput("typo")
    print_comparison(
        "Typos, variants/s", typos, "nlpaug", run_peer("nlpaug", texts=abstracts)["speed"], 30
    )
    print_comparison(
        "Synonyms, variants/s", measure_throughput("synonym"), "our typos", typos, 0.33
    )
    if server.post("/v1/perturb", json={"texts": ["table"], "kinds": ["glove"]}).ok:
        print_comparison("GloVe, variants/s", measure_throughput("glove"), "our typos", typos, 0.33)
    else:
        print("GloVe was not measured: run `driftgauge fetch glove`, or set GLOVE_PATH.")


def benchmark_overlap(server):
    cut = [text[:600] for text in load_texts("pubmed", "arxiv")]
    pairs = [{"reference": a, "candidate": b} for a in cut[:50] for b in cut[100:]]
    start_time = time.perf_counter()
    for pair in pairs[::25]:
        difflib.SequenceMatcher(None, *pair.values(), autojunk=False).get_matching_blocks()
    baseline = len(pairs[::25]) / (time.perf_counter() - start_time)
    server.post_expecting("/v1/similarity", {"pairs": pairs[:50], "metrics": ["ioo"]})
    _, seconds = time_post(server, "/v1/similarity", {"pairs": pairs, "metrics": ["ioo"]})
    print_comparison("ioo in a batch, pairs/s", len(pairs) / seconds, "difflib", baseline, 150)

    port = find_free_port()
    options = ["--threads", "8", "--no-control-socket", "--log-level", "error"]
    command = [sys.executable, "-m", "gunicorn", *options, "-b", f"127.0.0.1:{port}"]
    with subprocess.Popen(
        [*command, "--chdir", BENCHMARKS_DIRECTORY / "peers", "bare_flask:app"]
    ) as flask_process:
        try:
            url, body = f"http://127.0.0.1:{port}", {"pairs": pairs[:1], "metrics": ["ioo"]}
            wait_until(lambda: _get_status_code(url))
            turns = [
                measure_request_rate(base_url + "/v1/similarity", body)
                for base_url in (server.url, url) * 3
            ]
        finally:
            flask_process.terminate()
    print_comparison(
        "ioo, one pair a request, requests/s",
        median(turns[::2]),
        "bare Flask",
        median(turns[1::2]),
        0.6,
    )


def _get_status_code(url):
    try:
        return requests.get(url, timeout=5).status_code
    except requests.ConnectionError:
        return None


def measure_request_rate(url, body):
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(
            f'wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"\n'
            f"wrk.body = [====[{json.dumps(body)}]====]"
        )
        script.flush()
        command = [require_program("wrk"), "-t1", "-c8", "-d3", "-s", script.name, url]
        output = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in output, output
    return float(re.search(r"Requests/sec: *([\d.]+)", output)[1])


if __name__ == "__main__":
    with Gunicorn({"glove_path": os.environ.get("GLOVE_PATH")}) as service:
        benchmark_perturbation(service)
        benchmark_overlap(service)
