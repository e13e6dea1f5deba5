"""The editable spans of a text: its prose, except for protected phrases.

Excluded spans are masked with the same number of characters, so offsets stay valid. Each pattern
stops at the next opening delimiter of its type, so unclosed markup takes linear time.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import regex

_MARKUP = re.compile(
    r"""
      ```.*?(?:```|\Z) | ~~~.*?(?:~~~|\Z) | ``[^`]+(?:`[^`]+)*+`` | `[^`]++`
    | <(code|pre|script|style)\b[^<>]*+>.*?(?:</\1>|\Z) | <!--.*?(?:-->|\Z)
    | <[/!?|]?[A-Za-z][^<>]*+> | &\#?\w++;
    | \]\([^()\[\]]*+\) | \]\[[^\[\]]*+\] | \[(?:x|\^\w++)\]           # Markdown link targets
    | \$\$[^$]++\$\$ | \$(?!\s)[^$]++(?<!\s)\$(?!\d)                   # maths, but not two prices
    | \\\((?:[^\\]|\\[^()])*+\\\) | \\\[(?:[^\\]|\\[^\[\]])*+\\\]
    | \\(?:text(?:bf|it)|emph|underline)\{                             # these hold prose
    | \\[A-Za-z]++\*?(?:\[[^\[\]]*+\])?(?:\{[^{}]*+\})?
    | \{\{[^{}]*+\}\} | \{\w++\}                                       # placeholders
    """,
    re.VERBOSE | re.DOTALL,
)
# Punctuation that marks an address, path, file name or tag. Its whole token is masked.
_ADDRESS = re.compile(r"[.:@#/\\](?:(?<=\w\.)[^\W\d]|(?<=:)//|(?<=[@#\\])\w|(?<![\w)]/)(?<=/)\w)")
# Unlike `re`, `regex` treats a combining mark as part of its word. A word has no digit and no
# inner underscore, and 2 to 40 letters: a single letter is usually a label or a variable.
_WORD = regex.compile(
    r"(?<!\w|\w['’])_*+\K\p{L}(?:[\p{L}\p{M}]|['’](?=\p{L})){1,39}+(?=_*+(?!\w|['’]\w))"
)
_WORD_CHARACTERS = re.compile(r"\w+")
_TOKEN = regex.compile(r"[\w--_]+", regex.V1)
_NON_WHITESPACE = re.compile(r"\S*")


def mask_non_prose(text: str) -> str:
    """Return `text` with code, markup, math and addresses replaced by spaces."""
    text = _MARKUP.sub(lambda match: " " * len(match[0]), text)
    parts, position = [], 0
    while match := _ADDRESS.search(text, position):
        start = match.start()
        while start > position and not text[start - 1].isspace():
            start -= 1
        end = _NON_WHITESPACE.match(text, match.end()).end()  # type: ignore[union-attr]
        parts += [text[position:start], " " * (end - start)]
        position = end
    return "".join([*parts, text[position:]])


class ProtectedPhrases:
    """Words and phrases that must not be edited, matched without regard to case."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self.phrases = {tuple(_TOKEN.findall(phrase.casefold())) for phrase in phrases} - {()}
        self.lengths_by_first_token = defaultdict(set)
        for phrase in self.phrases:
            self.lengths_by_first_token[phrase[0]].add(len(phrase))

    def mask(self, text: str) -> str:
        """Return `text` with zeros over each phrase, which also protects a following `'s`."""
        if not self.phrases:
            return text
        masked = list(text)
        for _, start, end in self._find_spans(text):
            masked[start:end] = "0" * (end - start)
        return "".join(masked)

    def find_phrases(self, text: str) -> set[tuple[str, ...]]:
        """Return the phrases that occur in `text`, each as a tuple of case-folded tokens."""
        return {phrase for phrase, _, _ in self._find_spans(text)}

    def _find_spans(self, text: str) -> Iterator[tuple[tuple[str, ...], int, int]]:
        matches = list(_TOKEN.finditer(text))
        tokens = tuple(match[0].casefold() for match in matches)
        for index, token in enumerate(tokens):
            for length in self.lengths_by_first_token.get(token, ()):
                if (phrase := tokens[index : index + length]) in self.phrases:
                    yield phrase, matches[index].start(), matches[index + len(phrase) - 1].end()


def iter_shuffled_word_spans(masked_text: str, rng: random.Random) -> Iterator[tuple[int, int]]:
    """Yield the word spans of `masked_text` in random order. The slow `_WORD` test runs lazily."""
    for run in drain_in_random_order(list(_WORD_CHARACTERS.finditer(masked_text)), rng):
        if word := _WORD.match(masked_text, run.start()):
            yield word.span()


def drain_in_random_order[T](pool: list[T], rng: random.Random) -> Iterator[T]:
    """Remove and yield the elements of `pool` in random order, in constant time per element."""
    while pool:
        index = int(rng.random() * len(pool))
        pool[index], pool[-1] = pool[-1], pool[index]
        yield pool.pop()
