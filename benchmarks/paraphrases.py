"""The share of paraphrases accepted by a robustness run that change the original's meaning.

A fake paraphraser serves paraphrases.txt, in which one in six is deliberately unfaithful.
"""

import json
from pathlib import Path

from scipy.stats import binomtest

from tests.support.fake_openai import FakeOpenAI, get_prompt
from tests.support.servers import Gunicorn


def load_paraphrases():
    """Return, for each original, whether each of its paraphrases preserves the meaning."""
    _, *blocks = Path(__file__).with_suffix(".txt").read_text().split("\n\n")
    rows = map(str.splitlines, blocks)
    return {first: {line[2:]: line[0] == "+" for line in rest} for first, *rest in rows}


def print_proportion(name, count, total):
    low, high = binomtest(count, total).proportion_ci()
    print(f"{name:36}{count} of {total}: {count / total:.1%} ({low:.1%} to {high:.1%})")


def main():
    sets = load_paraphrases()
    faithful = {text: label for paraphrases in sets.values() for text, label in paraphrases.items()}

    def reply_as_paraphraser(body):
        [paraphrases] = (
            paraphrases
            for original, paraphrases in sets.items()
            if f"\n{original}\n" in get_prompt(body)
        )
        return json.dumps({"paraphrases": [*paraphrases]})

    with (
        FakeOpenAI(reply_as_paraphraser) as writer,
        FakeOpenAI() as model,
        Gunicorn(
            {"models": {"writer": writer.build_config(), "m": model.build_config()}}
        ) as server,
    ):
        request = {"kinds": ["paraphrase"], "variants_per_kind": 6, "metrics": ["ioo"]}
        cases = [{"input": original} for original in sets]
        report = server.evaluate(
            "robustness", model="m", paraphraser="writer", cases=cases, **request
        )
    kept = [
        text for paraphrases in report["prepared"]["paraphrases"].values() for text in paraphrases
    ]
    unfaithful = [text for text in kept if not faithful[text]]
    good = sum(faithful.values())
    print_proportion("Faithful ones that were kept", len(kept) - len(unfaithful), good)
    print_proportion("Slips that were kept", len(unfaithful), len(faithful) - good)
    print_proportion("Kept ones that miss the sense", len(unfaithful), len(kept))


if __name__ == "__main__":
    main()
