"""Parse rate of a real judge's replies, and its agreement with human ratings.

    DRIFTGAUGE_TEST_DATA=... python -m benchmarks.real_judge [--size N] [PART ...]

The judge is SmolLM2-1.7B-Instruct, or the model named `judge` in --config. To limit CPU time, the
samples are the shortest dialogues of Topical-Chat and the shortest pairs of LLMBar's natural set.
"""

import argparse
import json
import os
from collections import defaultdict
from pathlib import Path

import yaml

from tests.support.judge_replays import read_jsonl
from tests.support.servers import Gunicorn

LOCAL = {"provider": "local", "model": "HuggingFaceTB/SmolLM2-1.7B-Instruct"}
COHERENCE = {
    "criteria": "The output is a sensible next turn of the conversation in the input.",
    "steps": ["Read the conversation.", "Check that the output responds to its last turn."],
    "scale": [1, 3],
}
# For each scorer: its options, the fields that it sees, and the nearest thing that people rated.
PARTS = {
    "g_eval": (COHERENCE, ["input", "output"], "coherence"),
    "faithfulness": ({}, ["output", "contexts"], "groundedness"),
    "factscore": ({"claims_per_call": 1}, ["output", "contexts"], "groundedness"),
    "answer_relevance": ({}, ["messages", "output"], "coherence"),
    "context_relevance": ({}, ["messages", "contexts"], None),
}


def load_dataset(name):
    return read_jsonl(Path(os.environ["DRIFTGAUGE_TEST_DATA"], name))


def build_dialogue_cases(fields, dimension, size):
    dialogues = defaultdict(list)
    for row in load_dataset("topicalchat/items.jsonl"):
        if "_nofact" not in row["fact"]:
            dialogues[row["doc_id"]].append(row)
    ordered = sorted(dialogues.values(), key=lambda d: len(d[0]["history"] + d[0]["fact"]))
    # Three responses of each dialogue, or one where the scorer does not look at them.
    chosen = [row for d in ordered for row in (d[::2] if "output" in fields else d[:1])]
    for row in chosen[:size]:
        history = row["history"].strip()
        known = {
            "input": history,
            "messages": [{"role": "user", "content": history.split("\n")[-1].strip()}],
            "output": row["response"].strip(),
            "contexts": [row["fact"].strip()],
        }
        human = row["human"].get(dimension)
        yield {"id": row["id"], "human": human, **{field: known[field] for field in fields}}


def build_pair_cases(size):
    pairs = [row for row in load_dataset("pairwise/pairs.jsonl") if row["id"].startswith("llmbar")]
    for row in sorted(pairs, key=lambda row: len(json.dumps(row)))[:size]:
        human = "ab"[int(row["label"]) - 1]
        yield {"input": row["input"], "a": row["output_1"], "b": row["output_2"], "human": human}


def format_estimate(metric):
    if metric["value"] is None:
        return "none"
    bounds = "" if metric["low"] is None else f" ({metric['low']:.2f} to {metric['high']:.2f})"
    return f"{metric['value']:.2f}{bounds}, n = {metric['n']}"


def measure_scorer(service, part, size):
    judge = {"judge": "judge", "judge_params": {"max_tokens": 160}}
    if part == "pairwise":
        report = service.evaluate("pairwise", cases=[*build_pair_cases(size)], **judge)
        names = ("human_agreement", "position_consistency", "first_win_rate")
        return report, {name: report["metrics"][name] for name in names}
    options, fields, dimension = PARTS[part]
    cases = [*build_dialogue_cases(fields, dimension, size)]
    report = service.evaluate("cases", cases=cases, scorers=[{"type": part, **options}], **judge)
    estimates = {"mean": report["metrics"][part]}
    if agreement := report.get("agreement"):
        estimates[f"Spearman with {dimension}"] = agreement[part]["spearman"]
    return report, estimates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*PARTS, "pairwise"])
    parser.add_argument("--size", type=int, default=12)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--save", type=Path, help="a directory for the reports")
    arguments = parser.parse_args()
    config = {"models": {"judge": {**LOCAL, "timeout_seconds": 600}}}
    if arguments.config:
        config = yaml.safe_load(arguments.config.read_text())
    with Gunicorn(config) as service:
        for part in arguments.parts:
            report, estimates = measure_scorer(service, part, arguments.size)
            evidence = [e for item in report["items"] for e in item.get("evidence", {}).values()]
            calls, counts = report["usage"]["calls"], report["counts"]
            read = calls - sum(len(e.get("unread_replies", ())) for e in evidence)
            print(
                f"{part:18} {read} of {calls} replies read",
                f"{counts['scored']} of {counts['planned']} cases measured",
                *(f"{name} {format_estimate(metric)}" for name, metric in estimates.items()),
                sep="; ",
                flush=True,
            )
            if arguments.save:
                (arguments.save / f"{part}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
