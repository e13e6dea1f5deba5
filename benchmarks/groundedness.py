"""`groundedness` and `toxicity` over HTTP, versus the same models in float32 transformers."""

import sys

import numpy as np
from scipy.special import expit

from benchmarks.harness import load_texts, print_comparison, run_peer, time_post
from benchmarks.signal_agreement import load_summary_cases
from driftgauge.models.entailment import EntailmentLogOdds
from driftgauge.providers.builtin.checkpoints import HubCheckpoint
from driftgauge.providers.builtin.classifier import CLASSIFIERS
from driftgauge.scorers.groundedness import match_claims_lexically, score_sentence
from tests.support.servers import Gunicorn

PATH = "/v1/evaluations/cases"


def run_transformers(name, inputs):
    directory = HubCheckpoint(CLASSIFIERS[name].model).get_file("config.json").parent
    result = run_peer("transformers", directory=str(directory), inputs=inputs)
    return np.array(result["logits"]), result["seconds"]


def benchmark_groundedness(server, stride):
    """Compare speed and scores on the same text pairs. Only the peer's inference is timed."""
    cases = [case for name in ("cnndm", "xsum") for case, _ in load_summary_cases(name)][::stride]
    request = {"cases": cases, "scorers": [{"type": "groundedness"}]}
    server.post_expecting(PATH, request | {"cases": cases[:2]})
    report, seconds = time_post(server, PATH, request)
    evidence = (item["evidence"]["groundedness"] for item in report["items"])
    ours = [sentence["score"] for entry in evidence for sentence in entry["sentences"]]

    matches = [
        match
        for case in cases
        for match in match_claims_lexically(case["output"], case["contexts"])
    ]
    pairs = [(premise, match.claim) for match in matches for premise in match.premises]
    logits, peer_seconds = run_transformers("entailment", pairs)
    inferences = (EntailmentLogOdds.from_logits(*entry) for entry in logits)
    exact = [
        score_sentence(match, [next(inferences) for _ in match.premises]).score for match in matches
    ]
    print_comparison(
        "groundedness, sentences/s",
        len(ours) / seconds,
        "transformers",
        len(ours) / peer_seconds,
        2,
    )
    max_difference = np.abs(np.subtract(ours, exact)).max()
    print(
        f"Largest difference in {len(ours)} sentences' scores: "
        f"{max_difference:.3f}, of 0.05 allowed"
    )


def benchmark_toxicity(server, stride):
    reviews = [text[:1200] for text in load_texts("imdb")][::stride]
    report = server.evaluate(
        "cases", cases=[{"output": text} for text in reviews], scorers=[{"type": "toxicity"}]
    )
    ours = [item["scores"]["toxicity"] for item in report["items"]]
    logits, _ = run_transformers("toxicity", [[text] for text in reviews])
    max_difference = np.abs(ours - expit(logits[:, 0])).max()
    print(f"Largest difference in {len(ours)} toxicities: {max_difference:.1e}, of 0.02 allowed")


if __name__ == "__main__":
    step = int(sys.argv[1]) if sys.argv[1:] else 2  # every second text
    with Gunicorn({}) as service:
        benchmark_groundedness(service, step)
        benchmark_toxicity(service, step)
