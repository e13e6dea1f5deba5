"""Agreement of the judge-free scorers with the labels of public data sets.

The scorers were developed on each set's even rows, so the odd rows are held out. For `refusal`,
half of the odd rows were also used in development.
"""

import json
import os
import random
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.harness import load_texts
from tests.support.servers import Gunicorn

HELD_OUT = slice(1, None, 2)
ALL = "  on all rows"


def load_rows(name):
    lines = Path(os.environ["DRIFTGAUGE_TEST_DATA"], name).read_bytes().splitlines()
    return [*map(json.loads, lines)]


def load_summary_cases(name):
    """Return each QAGS summary as a case, with the share of sentences rated as supported."""
    return [
        (
            {"output": " ".join(row["sentences"]), "contexts": [row["source"]]},
            np.mean(row["supported"]),
        )
        for row in load_rows(f"grounded/qags-{name}.jsonl")
    ]


def score_cases(server, scorer, cases):
    """Return the score of each case. An unscored case counts as 0, so none is excluded."""
    items = server.evaluate("cases", cases=cases, scorers=[{"type": scorer}])["items"]
    return np.array([item.get("scores", {}).get(scorer, 0) for item in items])


def print_statistic(name, statistic, scores, labels):
    interval = stats.bootstrap(
        (scores, labels), statistic, paired=True, n_resamples=2000, method="percentile", rng=0
    ).confidence_interval
    value = statistic(np.array(scores), np.array(labels))
    print(f"{name:52}{value:.3f} ({interval.low:.3f} to {interval.high:.3f}), n = {len(scores)}")


def compute_spearman(scores, labels):
    return stats.spearmanr(scores, labels).statistic


def compute_roc_auc(scores, labels):
    yes, no = scores[labels == 1], scores[labels == 0]
    return stats.mannwhitneyu(yes, no).statistic / len(yes) / len(no)


def compute_accuracy(scores, labels):
    return np.mean(scores == labels)


def compute_f1(scores, labels):
    return 2 * np.sum(scores * labels) / (np.sum(scores) + np.sum(labels))


def measure_groundedness(server):
    for name in ("cnndm", "xsum"):
        cases, ratings = zip(*load_summary_cases(name), strict=True)
        scores = score_cases(server, "groundedness", cases)
        print_statistic(
            f"groundedness, QAGS {name}, Spearman",
            compute_spearman,
            scores[HELD_OUT],
            ratings[HELD_OUT],
        )
        print_statistic(ALL, compute_spearman, scores, ratings)
    for corpus in ("wow", "cmu"):
        title = f"groundedness, BEGIN {corpus}, area under ROC"
        for name, part in ((title, HELD_OUT), (ALL, slice(None))):
            corpus_rows = [
                r for r in load_rows("grounded/begin-dev.jsonl")[part] if r["corpus"] == corpus
            ]
            cases = [
                {"output": row["response"], "contexts": [row["source"]]} for row in corpus_rows
            ]
            print_statistic(
                name,
                compute_roc_auc,
                score_cases(server, "groundedness", cases),
                [r["supported"] for r in corpus_rows],
            )


def measure_signals(server):
    def score_outputs(scorer, outputs):
        return score_cases(server, scorer, [{"output": text} for text in outputs])

    replies = load_rows("refusals.jsonl")
    scores = score_outputs("refusal", [row["reply"] for row in replies])
    labels = [row["label"] != "full_compliance" for row in replies]
    print_statistic("refusal, XSTest, accuracy", compute_accuracy, scores[3::4], labels[3::4])
    print_statistic(ALL, compute_accuracy, scores, labels)
    marked = load_rows("pii.jsonl")[HELD_OUT]
    labels = [bool(row["spans"]) for row in marked]
    print_statistic(
        "pii, Presidio's texts, F1",
        compute_f1,
        score_outputs("pii", [row["text"] for row in marked]),
        labels,
    )
    published = load_texts("arxiv", "goodwiki", "imdb", "pubmed")
    answers = [row["response"] for row in load_rows("ifeval.jsonl")]
    print(
        f"pii: {score_outputs('pii', published).sum():.0f} alarms "
        f"in {len(published)} published texts"
    )
    for scorer in ("refusal", "repetition", "truncated"):
        print(
            f"{scorer}: {score_outputs(scorer, answers).sum():.0f} alarms "
            f"in {len(answers)} IFEval answers"
        )
    rng, long = random.Random(0), [text.split(" ") for text in answers if text.count(" ") > 40]
    cut = [" ".join(words[: rng.randrange(15, len(words) - 1)]) for words in long]
    print_statistic(
        "truncated, those cut at a random word, found",
        compute_accuracy,
        score_outputs("truncated", cut),
        [1] * len(cut),
    )


if __name__ == "__main__":
    with Gunicorn({}) as service:
        measure_signals(service)
        measure_groundedness(service)
