"""Fake judges that replay the replies recorded in Topical-Chat and LLMBar."""

import json
import re

from tests.support.fake_openai import get_prompt


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def extract_tagged_text(tag, body):
    """Return the text inside `tag` in the judge's prompt, or None."""
    match = re.search(rf"<({tag}(?:-\w+)?)>\n(.*?)\n</\1>", get_prompt(body), re.DOTALL)
    return match and match[2]


def replay_topicalchat(service, judge, data, dimension, scale, verbatim=False):
    """Return the report in which `judge`, configured as `j`, replays 20 ratings per case."""
    items = {row["id"]: row for row in read_jsonl(data / "topicalchat/items.jsonl")}
    replies, cases = {}, []
    for row in read_jsonl(data / "topicalchat/replies.jsonl"):
        if row["dimension"] == dimension:
            item = items[row["id"]]
            output = f"{row['id']}: {item['response']}"
            replies[output] = row["replies"] if verbatim else [*map(str, row["parsed"])]
            human = item["human"][dimension]
            cases.append({"output": output, "group": item["doc_id"], "human": human})
    judge.respond = lambda body: replies[extract_tagged_text("output", body)].pop(0)
    scorer = {"type": "g_eval", "steps": [f"Rate its {dimension}."], "scale": scale, "samples": 20}
    return service.evaluate("cases", judge="j", cases=cases, scorers=[scorer])


def compute_correlations(service, report):
    """Return the correlations from /v1/agreement, in the layout of the published results."""
    ratings = [
        {"judge": item["scores"]["g_eval"], "human": item["human"], "group": item["group"]}
        for item in report["items"]
        if item["scores"]
    ]
    metrics = service.post_expecting("/v1/agreement", {"ratings": ratings})["metrics"]
    return {
        part: {name: metrics[name + suffix]["value"] for name in ("pearson", "spearman", "kendall")}
        for part, suffix in (("pooled", ""), ("per_document", "_within_groups"))
    }


def replay_llmbar(service, judge, data, name, verbatim=False):
    """Replay the verdicts of the LLMBar judge `name`, and return LLMBar's counts."""
    subset, recorded = name.split("/", 1)
    pairs = {row["id"]: row for row in read_jsonl(data / "pairwise/pairs.jsonl")}
    replies, cases = {}, []
    for row in read_jsonl(data / "pairwise/judgments.jsonl"):
        if row["judge"] == recorded and row["id"].startswith(subset):
            pair = pairs[row["id"]]
            a, b = (f"{row['id']} {pair[side]}" for side in ("output_1", "output_2"))
            for key, judgment, first in (
                ((a, b), row["original"], "1"),
                ((b, a), row["swapped"], "2"),
            ):
                verdict = "" if judgment["winner"] is None else "AB"[judgment["winner"] != first]
                replies[key] = judgment["reply"] if verbatim else verdict
            human = "ab"[int(pair["label"]) - 1]
            cases.append({"id": row["id"], "input": pair["input"], "a": a, "b": b, "human": human})
    judge.respond = lambda body: replies[
        extract_tagged_text("output_A", body), extract_tagged_text("output_B", body)
    ]
    items = service.evaluate("pairwise", judge="j", cases=cases)["items"]

    def is_correct(item, order):
        return [v["winner"] for v in item["evidence"]["win_rate_a"][order]] == [item["human"]]

    return {
        "n": len(items),
        "correct_original": sum(is_correct(item, "ab") for item in items),
        "correct_swapped": sum(is_correct(item, "ba") for item in items),
        "correct_both": sum(is_correct(item, "ab") and is_correct(item, "ba") for item in items),
        "same_winner": sum(item["scores"].get("position_consistency") == 1 for item in items),
    }
