"""Throughput of each scorer over HTTP versus `rouge`, and `retrieval` versus trec_eval."""

import json
import random

from benchmarks.harness import (
    build_model_config,
    load_texts,
    print_comparison,
    run_canned_model,
    run_peer,
    time_post,
)
from tests.support.servers import Gunicorn

COUNT = 10_000
PERSON = {"name": "Ada Lovelace", "born": 1815, "address": {"city": "London"}, "tags": ["maths"]}
SCHEMA = {"type": "object", "required": ["name"], "properties": {"name": {"pattern": r"^\w+"}}}
CALL = {"name": "find", "arguments": {"city": "Lima"}}
INSTRUCTIONS = {
    "instruction_id_list": ["punctuation:no_comma", "length_constraints:number_words"],
    "kwargs": [{}, {"relation": "at least", "num_words": 50}],
}
OBJECTS = {"output": json.dumps(PERSON), "reference": PERSON}
RANKED = {"contexts": [*"abcde"], "reference_contexts": [*"bez"]}
THREE = {"contexts": [*"abc"], "reference": "It is old. It is red. It is long."}

# Each scorer's options, and the fields in which its cases differ from the usual ones.
CHECKS = {
    "exact": ({}, {}),
    "contains": ({}, {"reference": "18"}),
    "not_contains": ({"value": ["secret", "4711"]}, {}),
    "regex": ({"pattern": r"\b\d{4}-\w+"}, {}),
    "json": ({"schema": SCHEMA}, OBJECTS),
    "length": ({"unit": "words", "max": 100}, {}),
    "ioo": ({}, {}),
    "ioo_words": ({}, {}),
    "bleu": ({}, {}),
    "ifeval": ({}, INSTRUCTIONS),
    "number": ({}, {"reference": 18}),
    "json_match": ({}, OBJECTS),
    "retrieval": ({"k": 5}, RANKED),
    "classification": ({"labels": ["patients", "models"]}, {"label": "models"}),
    "tool_calls": ({}, {"expected_tools": [CALL]}),
    "reported": ({}, {"scores": {"reported": 0.5}}),
    **dict.fromkeys(["refusal", "pii", "repetition", "truncated", "language"], ({}, {})),
}
JUDGES = {
    "correctness": ({}, {}),
    "rubric": ({"criteria": "It is polite."}, {}),
    "context_recall": ({}, THREE),
    "context_precision": ({}, THREE),
}


def measure_throughput(server, kind, options, fields):
    """Return cases per second, with outputs and references of 600 characters."""
    abstracts = [text[:600] for text in load_texts("pubmed", "arxiv")]
    cases = [
        {
            "input": f"What does study {n} find?",
            "output": f"{n}. {abstracts[n % 200]}",
            "reference": f"{n}. {abstracts[(n + 1) % 200]}",
            **fields,
        }
        for n in range(COUNT)
    ]
    request = {"scorers": [{"type": kind, **options}], **({"judge": "m"} if kind in JUDGES else {})}
    server.evaluate("cases", **request, cases=cases[:2])
    report, seconds = time_post(server, "/v1/evaluations/cases", {**request, "cases": cases})
    assert report["counts"]["scored"] == COUNT, report["counts"]
    return COUNT / seconds


def compare_with_trec_eval(server):
    rng, passages = random.Random(0), [f"Passage {n}." for n in range(30)]
    cases = [
        {
            "contexts": rng.sample(passages, rng.randint(1, 20)),
            "reference_contexts": rng.sample(passages, rng.randint(1, 8)),
        }
        for _ in range(1_000)
    ]
    for k in (1, 5, 10):
        report = server.evaluate("cases", cases=cases, scorers=[{"type": "retrieval", "k": k}])
        theirs = run_peer("trec_eval", cases=cases, k=k)
        names = {"recall": f"recall_{k}", "precision": f"P_{k}", "ndcg": f"ndcg_cut_{k}"}
        worst = max(
            abs(item["scores"][f"retrieval_{ours}"] - theirs[str(n)][name])
            for n, item in enumerate(report["items"])
            for ours, name in {**names, "mrr": "recip_rank"}.items()
        )
        print(f"retrieval at {k}: the largest difference from trec_eval is {worst:.1g}")


def main():
    with (
        run_canned_model() as url,
        Gunicorn({"models": {"m": build_model_config(url, 64)}}) as server,
    ):
        compare_with_trec_eval(server)
        rouge = measure_throughput(server, "rouge", {}, {})
        for kind, setting in CHECKS.items():
            print_comparison(
                f"{kind}, cases/s", measure_throughput(server, kind, *setting), "rouge", rouge, 0.5
            )
        for kind, setting in JUDGES.items():
            print(f"{kind + ', cases/s':44}{measure_throughput(server, kind, *setting):10,.0f}")


if __name__ == "__main__":
    main()
