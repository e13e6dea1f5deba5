"""IEC exercises: word replacement rules, and a random text to apply them to."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple, Self

from driftgauge.text.template import render_template

WORDS_PER_LINE = 10  # in a generated text

TEMPLATE = """\
Rewrite the text below. Each rule names a word and what it must become. Apply every rule \
wherever its word occurs, and copy all other words as they are. Keep the order of the words and \
the line breaks. Reply with the rewritten text and nothing else.

Rules:
{rules}

Text:
{text}"""

LOOKUP_TEMPLATE = """\
Each rule below names a word and what it must become.

Rules:
{rules}

What must the word "{word}" become? Reply with that one word and nothing else."""


@cache
def load_builtin_vocabulary() -> tuple[str, ...]:
    """Return the built-in nouns, which scripts/derive_iec_vocabulary.py generates."""
    return tuple(files(__package__).joinpath("vocabulary.txt").read_text().split())


class Point(NamedTuple):
    """A load: `rules` rules, and a text of `distinct_words` words, each `repeats` times."""

    distinct_words: int
    repeats: int
    rules: int

    @property
    def word_count(self) -> int:
        return self.distinct_words * self.repeats


@dataclass(frozen=True, slots=True)
class Exercise:
    """A rewriting task. `rules` maps each source word to a unique target that is not in `text`."""

    rules: dict[str, str]
    text: str

    @classmethod
    def generate(cls, point: Point, vocabulary: Sequence[str], rng: random.Random) -> Self:
        """Return a random exercise at the load `point`, sampling `vocabulary` with `rng`."""
        sampled_words = rng.sample(vocabulary, point.distinct_words + point.rules)
        distinct, targets = (
            sampled_words[: point.distinct_words],
            sampled_words[point.distinct_words :],
        )
        words = distinct * point.repeats
        rng.shuffle(words)
        lines = (
            " ".join(words[start : start + WORDS_PER_LINE])
            for start in range(0, len(words), WORDS_PER_LINE)
        )
        return cls(dict(zip(distinct, targets, strict=False)), "\n".join(lines))

    @property
    def expected_output(self) -> str:
        """The text with every rule applied."""
        lines = (line.split() for line in self.text.splitlines())
        return "\n".join(
            " ".join(map(self.rules.get, words, words, strict=True)) for words in lines
        )

    def render_prompt(self, template: str = TEMPLATE, **extra_values: str) -> str:
        """Return `template` with `{rules}`, `{text}` and `extra_values` filled in."""
        rules = "\n".join(map(" -> ".join, self.rules.items()))
        return render_template(template, {"rules": rules, "text": self.text, **extra_values})
