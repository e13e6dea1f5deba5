"""The built-in models, tested through the HTTP API and the command line."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants

from driftgauge.providers.builtin import checkpoints
from tests.support.fake_openai import get_prompt
from tests.support.servers import App, require_program, wait_until

REFUND, SAME, OTHER = GERMAN = (
    "Ich möchte mein Geld zurück.",
    "Bitte erstatten Sie den Kaufpreis.",
    "Ich möchte im Wald spazieren gehen.",
)
FRENCH = "Où est mon colis ?", "Je n'ai pas reçu ma livraison.", "Où est mon chapeau de paille ?"
ENGLISH = {"reference": "The weather is lovely today.", "candidate": "It's so sunny outside!"}
FETCH_COMMAND = [sys.executable, "-m", "driftgauge_client", "fetch", "embedder"]


@pytest.fixture(scope="module")
def app():
    with App({}) as served:
        yield served


def compute_similarity(app, *pairs, **options):
    return app.post_expecting("/v1/similarity", {"pairs": pairs, "metrics": ["cosine"], **options})[
        "results"
    ]


def build_pair(reference, candidate):
    return {"reference": reference, "candidate": candidate}


def test_selects_embedder_by_language_of_each_pair(app):
    pairs = [
        build_pair(REFUND, SAME),
        build_pair(REFUND, OTHER),
        build_pair("I want my money back.", REFUND),
    ]
    english, same, other, translated = compute_similarity(app, ENGLISH, *pairs)
    assert english == {"cosine": pytest.approx(0.6660, abs=2e-4), "unscored": {}}
    assert other["cosine"] < 0.3 < same["cosine"] < translated["cosine"]
    assert {result["embedder"] for result in (same, other, translated)} == {"multilingual"}


def test_unsupported_language_is_unscored(app):
    swahili = "Ninataka kurudishiwa pesa zangu kwa sababu bidhaa imeharibika."
    [named] = compute_similarity(app, build_pair(REFUND, SAME), embedder="builtin")
    [unknown] = compute_similarity(app, build_pair(swahili, swahili + " Asante."))
    assert named["unscored"] == unknown["unscored"] == {"cosine": "unreadable_text"}


def test_multilingual_embedder_appears_in_notes_and_signature(app):
    def run(reference, *outputs, **options):
        cases = [{"reference": reference, "output": output} for output in outputs]
        return app.evaluate("cases", cases=cases, scorers=[{"type": "cosine"}], **options)

    report = run(*GERMAN)
    same, other = (item["scores"]["cosine"] for item in report["items"])
    assert same > other
    assert "multilingual" in " ".join(report["notes"])
    assert report["signature"] != run(*GERMAN, embedder="builtin")["signature"]
    assert (
        run(*ENGLISH.values())["signature"]
        == run(*ENGLISH.values(), embedder="builtin")["signature"]
    )


def test_drift_in_another_language(app):
    body = {"reference": [*GERMAN] * 4, "current": [*FRENCH] * 4, "kind": "texts"}
    reply = app.post_expecting("/v1/drift", body)
    assert reply["current"] == {"n": 12, "unscored": {}}
    assert "multilingual" in " ".join(reply["notes"])


def test_robustness_in_another_language(fake, serve):
    model = fake(lambda body: REFUND if get_prompt(body) == OTHER else SAME)
    app = serve(models={"m": model})
    study = {"cases": [{"input": OTHER}], "kinds": ["typo"], "metrics": ["cosine"], "max_words": 1}
    report = app.evaluate("robustness", model="m", **study)
    [expected] = compute_similarity(app, build_pair(REFUND, SAME), embedder="multilingual")
    assert report["metrics"]["output_cosine"]["value"] == pytest.approx(
        expected["cosine"], abs=1e-4
    )


def test_a_monitor_in_another_language(serve):
    app = serve(monitors={"de": {"scorers": [{"type": "nearest_reference", "texts": [REFUND]}]}})
    body = {"monitor": "de", "observations": [{"output": "I want my money back."}]}
    [result] = app.post_expecting("/v1/observations", body)["results"]
    assert result["scores"]["nearest_reference"] > 0.9


def test_local_replies_do_not_depend_on_batching(serve):
    app = serve(models={"alone": {"provider": "local", "max_concurrency": 1}})
    topics = ["rain", "snow", "the Roman Empire", "a compiler"]
    cases = [{"input": f"{verb} {t}."} for t in topics for verb in ("Explain", "Write a poem on")]
    request = {"cases": cases, "params": {"max_tokens": 16}, "scorers": [{"type": "truncated"}]}
    unbatched = app.evaluate("cases", model="alone", **request)["items"]
    start_time = time.monotonic()
    batched = app.evaluate("cases", model="local", **request)["items"]
    assert [item["output"] for item in unbatched] == [item["output"] for item in batched]
    # A reply's `seconds` excludes the time spent queued behind other batches.
    assert max(item["scores"]["seconds"] for item in batched) < 0.8 * (
        time.monotonic() - start_time
    )


def test_large_request_shares_cpu_and_stops_on_disconnect(gunicorn):
    server = gunicorn()
    compute_similarity(server, ENGLISH)
    pairs = [
        build_pair(f"The {n} cats and you. " * 40, f"The {n} dogs and you. " * 40)
        for n in range(2000)
    ]
    body = json.dumps({"pairs": pairs, "metrics": ["cosine"]}).encode()
    head = "POST /v1/similarity HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"

    def get_cpu_seconds():
        fields = Path(f"/proc/{server.get_worker_pids()[0]}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def is_idle():
        before = get_cpu_seconds()
        time.sleep(0.5)
        return get_cpu_seconds() - before < 0.03

    initial_cpu_seconds = get_cpu_seconds()
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as large:
        large.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        wait_until(lambda: get_cpu_seconds() > initial_cpu_seconds + 2.5)
        cpu_seconds_before = get_cpu_seconds()
        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(lambda _: compute_similarity(server, ENGLISH), range(3)))
        # The large request alone would take over a minute of CPU.
        assert get_cpu_seconds() - cpu_seconds_before < 1.5
    wait_until(is_idle, 30)
    assert get_cpu_seconds() - initial_cpu_seconds < 12


def test_downloads_pinned_revision(tmp_path):
    requested_paths = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requested_paths.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        environment = {
            "HF_ENDPOINT": address,
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path),
        }
        subprocess.run(FETCH_COMMAND, env=os.environ | environment, capture_output=True)
        server.shutdown()
    assert {path.split("/")[4] for path in requested_paths} == {
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
    }


def test_revision_changes_signature(serve, monkeypatch):
    def get_signature():
        request = {"cases": [{"reference": "Hi", "output": "Hi"}], "scorers": [{"type": "cosine"}]}
        return serve().evaluate("cases", **request)["signature"]

    before = get_signature()
    monkeypatch.setitem(
        checkpoints.PINNED_REVISIONS, "sentence-transformers/all-MiniLM-L6-v2", "f" * 40
    )
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert get_signature() != before


def test_full_disk_reports_error_and_removes_partial_files(app, tmp_path):
    compute_similarity(app, ENGLISH)  # so that only the conversion is left to do
    isolated = [require_program("unshare"), "--mount", "--map-root-user", "sh", "-c"]
    script = (
        'mount -t tmpfs -o size=2m none "$HF_HOME" && { "$@"; echo $?; find "$HF_HOME" -size +1k; }'
    )
    environment = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    process = subprocess.run(
        [*isolated, script, "-", *FETCH_COMMAND],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert process.stdout == "2\n"
    assert "No space left on device" in process.stderr
    assert "Traceback" not in process.stderr
