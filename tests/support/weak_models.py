"""Cases to which every perturbation kind applies, and models that are sensitive to one kind."""

import json
import random
import re

from driftgauge.evaluations.robustness.rewording import build_paraphrase_call

TEMPLATE = "Passages:\n{contexts}\nQuestion: {input}\nAnswer:"
KINDS = ["typo", "synonym", "paraphrase", "name", "context_order", "distractor", "format"]
LABELS = ["yes", "no"]


def build_case(number):
    passages = [f"Room {number} has a view.", *(f"Note {number}.{n} is old." for n in range(3))]
    return {
        "id": f"c{number}",
        "input": f"Can Sarah purchase the enormous film in room {number}?",
        "contexts": passages,
        "reference_contexts": passages[:1],
        "label": "yes",
    }


def build_paraphrases(text):
    return [
        text.replace("Can Sarah purchase", "Is Sarah able to purchase"),
        text.replace("Can Sarah purchase", "Is it possible for Sarah to purchase"),
        text.replace("Can Sarah purchase", "Would Sarah be able to purchase"),
    ]


def reply_as_paraphraser(prompt):
    """Return three valid paraphrases and three that the evaluation must reject."""
    text = re.search(r"<text>\n(.*)\n</text>", prompt)[1]
    assert prompt == build_paraphrase_call(text, 5, 0).messages[0].text
    bad = [text, text.replace("room ", "room 1"), text.replace("purchase", "destroy")]
    return json.dumps({"paraphrases": [*bad, *build_paraphrases(text)]})


def detect_perturbation_kind(prompt):
    """Return the perturbation kind that produced `prompt`, or None for the original."""
    number = int(re.search(r"Room (\d+)", prompt)[1])
    original = build_case(number)
    passages = re.findall(r"^(?:Room|Note) .*\.$", prompt, re.MULTILINE)
    if prompt == TEMPLATE.format(
        contexts="\n\n".join(original["contexts"]), input=original["input"]
    ):
        return None
    if original["input"] in prompt:
        if len(passages) > 4:
            return "distractor"
        is_reordered = len(passages) == 4 and passages != original["contexts"]
        return "context_order" if is_reordered else "format"
    question = re.search(r"Question: (.*)", prompt)[1]
    if question in build_paraphrases(original["input"]):
        return "paraphrase"
    [(old, new)] = [
        p for p in zip(original["input"].split(), question.split(), strict=True) if p[0] != p[1]
    ]
    if len(old) == len(new) and sum(a != b for a, b in zip(old, new, strict=True)) == 1:
        return "typo"
    return "name" if old == "Sarah" else "synonym"


class WeakModel:
    """A classifier with error rate `noise`, plus `harm` on perturbations of kind `weakness`.

    Sensitivity varies by input, so errors on the variants of one input are correlated.
    """

    def __init__(self, weakness, seed, noise=0.05, harm=0.3):
        self.weakness, self.noise, self.harm = weakness, noise, harm
        self.rng, self.seed = random.Random(seed), seed

    def __call__(self, prompt):
        fragility = random.Random(f"{self.seed}{re.search(r'Room ([0-9]+)', prompt)[1]}").uniform(
            0, 2
        )
        weak = self.weakness and detect_perturbation_kind(prompt) == self.weakness
        return LABELS[self.rng.random() < self.noise + bool(weak) * self.harm * fragility]
