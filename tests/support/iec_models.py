"""Simulated IEC models with known accuracy curves."""

import random
import re
from dataclasses import dataclass
from math import log2

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import brentq
from scipy.special import expit


def parse_iec_prompt(prompt):
    """Return the rules and the lines of words in the built-in prompt."""
    rules = dict(re.findall(r"^(\S+) -> (\S+)$", prompt, re.MULTILINE))
    return rules, [line.split() for line in prompt.partition("\nText:\n")[2].splitlines()]


def rewrite_correctly(prompt):
    rules, lines = parse_iec_prompt(prompt)
    if lookup := re.search(r'the word "(\S+)" become', prompt):
        return rules[lookup[1]]
    return "\n".join(" ".join(rules.get(word, word) for word in line) for line in lines)


def copy_source_text(prompt):
    return prompt.partition("\nText:\n")[2]


@dataclass(frozen=True)
class LoadLimitedModel:
    """A model that skips lines and misses rules more often as the load grows.

    A source word is correct with probability `best` * expit(-slope * log2(load / half) + shift),
    where `shift` is normally distributed per request. `skips` is the share of the log-probability
    that is due to skipped lines. 5% of lines are duplicated.
    """

    half: float
    slope: float = 3.6
    variance: float = 10
    best: float = 1
    skips: float = 0.9
    load: str = "rules"  # or "words", or "position"

    def compute_success_probability(self, load, shift):
        return self.best * expit(-self.slope * np.log2(load / self.half) + shift)

    def compute_true_capacity(self):
        """Return the load at which the expected accuracy on the text's last tenth is 0.5."""
        shifts, weights = hermegauss(101)
        positions = np.linspace(0.905, 0.995, 10) if self.load == "position" else np.ones(1)

        def compute_excess(x):
            probabilities = self.compute_success_probability(
                2**x * positions[:, None], shifts * self.variance**0.5
            )
            return probabilities.mean(axis=0) @ weights / weights.sum() - 0.5

        return 2 ** brentq(compute_excess, log2(self.half) - 8, log2(self.half) + 8)

    def __call__(self, prompt):
        rules, lines = parse_iec_prompt(prompt)
        rng, answer = random.Random(prompt), []
        loads = {
            "rules": np.full(len(lines), len(rules)),
            "words": np.full(len(lines), sum(map(len, lines))),
            "position": 10 * np.arange(len(lines)) + 5.5,
        }
        probabilities = self.compute_success_probability(
            loads[self.load], rng.gauss(0, self.variance**0.5)
        ).tolist()
        for line, probability in zip(lines, probabilities, strict=True):
            if rng.random() < probability**self.skips:
                applied = probability ** (1 - self.skips)
                words = (rules[w] if w in rules and rng.random() < applied else w for w in line)
                answer += [" ".join(words)] * (2 if rng.random() < 0.05 else 1)
        return "\n".join(answer)
