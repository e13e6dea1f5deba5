"""The demonstration that `serve --tour` runs on the built-in models."""

import logging

from driftgauge_client import Client, DriftgaugeError, terminal
from driftgauge_client.formatting import format_number

SENTENCE = "The quick repair made the old bridge safe before the winter storms arrived."
CONTEXT = "The Pine Ridge hut sleeps 24 people. It is open from June to September."
ANSWER = "The hut has room for 24 people. It has a sauna and a heated pool. It opens in June."
SUITE = {
    "trivia": {"source": "starter", "amount": 30, "params": {"max_tokens": 48}},
    "iec": {"points": [{"distinct_words": 5, "repeats": 2, "rules": 2}], "samples": 8},
}


def run_tour(url: str, api_key: str | None) -> None:
    """Print example results from the service at `url`, authenticating with `key`."""
    log = logging.getLogger("driftgauge")
    log.setLevel(logging.WARNING)  # request logs would interleave with the tables
    try:
        client = Client(url, api_key)
        _run_perturbation_demo(client)
        _run_groundedness_demo(client)
        for kind, request in SUITE.items():
            with terminal.track_progress(kind) as on_progress:
                report = client.evaluate(
                    kind, {"model": "local", **request}, on_progress=on_progress
                )
            terminal.print_report(kind, report)
    except DriftgaugeError as error:
        terminal.print_stderr(f"The tour stopped: {error}")
    finally:
        log.setLevel(logging.INFO)
    terminal.stdout_console.print(
        f"\nServing at {url}. Try {url}/docs and {url}/metrics. Ctrl-C stops it."
    )


def _run_perturbation_demo(client: Client) -> None:
    [perturbed] = client.post(
        "/v1/perturb", {"texts": [SENTENCE], "max_words": 2, "variants_per_word": 1}
    )["results"]
    variants = perturbed["variants"]
    pairs = [{"reference": SENTENCE, "candidate": variant["text"]} for variant in variants]
    scores = client.post("/v1/similarity", {"pairs": pairs})["results"]
    terminal.stdout_console.print(f"\nVariants of: {SENTENCE}")
    terminal.print_table(
        ["text", "kind", "ioo", "cosine"],
        [
            [
                variant["text"],
                variant["kind"],
                format_number(score["ioo"]),
                format_number(score["cosine"]),
            ]
            for variant, score in zip(variants, scores, strict=True)
        ],
    )


def _run_groundedness_demo(client: Client) -> None:
    case = {"contexts": [CONTEXT], "output": ANSWER}
    report = client.evaluate("cases", {"cases": [case], "scorers": [{"type": "groundedness"}]})
    [item] = report["items"]
    if "error" in item:
        raise DriftgaugeError(item["error"])
    evidence = item["evidence"]["groundedness"]
    terminal.stdout_console.print(f"\nAn answer, checked with no judge against: {CONTEXT}")
    rows = []
    for result in evidence["sentences"]:
        flag = "unsupported" if result["sentence"] in evidence["unsupported"] else ""
        rows.append([result["sentence"], format_number(result["score"]), flag])
    terminal.print_table(["sentence", "groundedness", ""], rows)
