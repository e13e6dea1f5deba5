"""Derive the bundled synonym table from WordNet 3.0 (Debian's wordnet-base) and lemminflect.

    python scripts/derive_synonyms.py [/usr/share/wordnet]

Two words are synonyms if they share a sense that is frequent for both in WordNet's sense-tagged
corpus, and if their built-in embeddings are close, which excludes obsolete senses. Inflections are
precomputed, so that serving needs only a lookup.
"""

import asyncio
import gzip
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from lemminflect import getAllInflections

from driftgauge.providers.builtin.embedder import LocalEmbedder
from driftgauge.text.perturb.synonyms import LEXICON_PATH

FILE_SUFFIXES_BY_PART = {"noun": "noun", "verb": "verb", "adjective": "adj", "adverb": "adv"}
SENSE_KEY_PARTS = {"1": "noun", "2": "verb", "3": "adjective", "4": "adverb", "5": "adjective"}
# The inflection tags of each part of speech, with their approximate relative frequencies.
TAGS = {
    "noun": {"NN": 0.7, "NNS": 0.3},
    "verb": {"VB": 0.3, "VBZ": 0.1, "VBD": 0.25, "VBN": 0.2, "VBG": 0.15},
    "adjective": {"JJ": 0.9, "JJR": 0.05, "JJS": 0.05},
    "adverb": {"RB": 1.0},
}
# The share of a form's occurrences above which its part of speech is assumed without a cue.
MIN_DEFAULT_PART_SHARE = {"noun": 0.75, "verb": 0.85, "adjective": 0.66, "adverb": 0.66}
MIN_SENSE_SHARE = 0.6  # relative to the original word's most frequent sense
MIN_WORD_FREQUENCY = 2  # occurrences in the tagged corpus, after smoothing
MIN_PROBABILITY = 0.01
MIN_COSINE = 0.45
MIN_FIT = 0.72  # fit = cosine + sqrt(probability) / 3
# Thresholds for the best candidate of a word that has none above `MIN_FIT`.
FALLBACK_MIN_COSINE = 0.55
FALLBACK_MIN_FIT = 0.62
MAX_SYNONYMS = 5

OFFENSIVE_DOMAINS = {"06717170", "06718862", "07124340"}  # disparagement, ethnic slur, obscenity
MARKED_DOMAINS = {"07073447", "07157273", "06845599"}  # archaism, slang, trade name
OFFENSIVE_GLOSS = re.compile(
    r"\b(offensive|derogatory|disparaging|vulgar|obscene) (term|name|word|slang)|ethnic slur"
)
# Offensive words that WordNet does not mark.
OFFENSIVE = """
    anal anus arse ass bastard bitch blowjob boob bugger chink clit cock coon crap cretin cripple
    cum cunt dick dildo dyke fag faggot fuck fucker fucking gook gyp homo idiot imbecile jap jizz
    kike midget molest mongoloid moron motherfucker negress negro negroid nigga niggard niggardly
    nigger orgasm paki pee penis piss porn porno prick pussy queer rape rapist retard retarded shit
    shitty slut spastic spic squaw tit tranny turd twat vagina wank wanker whore wop
"""
STOP_WORDS = """
    a about above across after again against ago all almost along already also although always am
    among an and another any anyone anything are around as at away back be because been before
    behind being below besides between beyond both but by can cannot could did do does doing done
    down due during each either else enough even ever every everyone everything few for from
    further had has have having he her here hers herself him himself his how however i if in inside
    into is it its itself just least less let like many may me might mine more most much must my
    myself near neither never next no nobody none nor not nothing now of off on once only onto or
    other others ought our ours ourselves out outside over own past per quite rather same shall she
    should since so some someone something still such than that the their theirs them themselves
    then there these they this those though through thus till to too toward towards under unless
    until up upon us very via was we well were what whatever when where whether which while who whom
    whose why will with within without would yes yet you your yours yourself
    zero one ones two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty
    ninety hundred hundreds thousand thousands million millions billion billions trillion dozen half
    first second third fourth fifth sixth seventh eighth ninth tenth
"""


@dataclass(eq=False)
class Synset:
    words: list[str]
    offensive: bool
    marked: bool


class Candidate(NamedTuple):
    form: str
    default_part: str  # the form's dominant part of speech, or "" if it has none
    part: str
    word: str
    probability: float


class WordNet:
    def __init__(self, directory: Path) -> None:
        self.synsets: dict[tuple[str, str], Synset] = {}
        self.senses: dict[tuple[str, str], list[Synset]] = {}
        self.counts: Counter[tuple[str, str, int]] = Counter()
        for part, suffix in FILE_SUFFIXES_BY_PART.items():
            for line in _read_data_lines(directory / f"data.{suffix}"):
                self.synsets[part, line[:8]] = _parse_synset(line)
            for line in _read_data_lines(directory / f"index.{suffix}"):
                lemma, _, count, *rest = line.split()
                self.senses[lemma, part] = [
                    self.synsets[part, offset] for offset in rest[-int(count) :]
                ]
        for line in _read_data_lines(directory / "cntlist.rev"):
            key, sense, count = line.split()
            lemma, sense_key = key.split("%")
            self.counts[lemma, SENSE_KEY_PARTS[sense_key[0]], int(sense) - 1] += int(count)

    def get_sense_frequencies(self, lemma: str, part: str) -> list[float]:
        """Return each sense's corpus count, smoothed so that unseen senses decay with rank."""
        ranks = range(len(self.senses.get((lemma, part), ())))
        return [self.counts[lemma, part, rank] + 1 / (rank + 1) ** 1.5 for rank in ranks]

    def get_total_frequency(self, lemma: str) -> float:
        return sum(sum(self.get_sense_frequencies(lemma, part)) for part in FILE_SUFFIXES_BY_PART)

    def get_synonym_probabilities(self, lemma: str, part: str) -> dict[str, float]:
        """Return, by synonym, the probability that it shares a frequent sense with `lemma`."""
        probabilities: dict[str, float] = defaultdict(float)
        frequencies = self.get_sense_frequencies(lemma, part)
        min_frequency = min(MIN_WORD_FREQUENCY, self.get_total_frequency(lemma))
        for synset, frequency in zip(self.senses[lemma, part], frequencies, strict=True):
            if synset.offensive or synset.marked or lemma not in synset.words:
                continue
            is_frequent_sense = frequency >= MIN_SENSE_SHARE * max(frequencies)
            sense_share = frequency / sum(frequencies) if is_frequent_sense else 0
            for word in filter(is_lowercase_word, synset.words):
                # Skip words with the same stem ("groupings" for "groups"), and rare words.
                shares_stem = word.startswith(lemma) or lemma.startswith(word)
                is_flat_adverb = (
                    part == "adverb" and lemma.endswith("ly") and (word, "adjective") in self.senses
                )
                total_frequency = self.get_total_frequency(word)
                if shares_stem or is_flat_adverb or total_frequency < min_frequency:
                    continue
                sense_rank = self.senses[word, part].index(synset)
                sense_frequency = self.get_sense_frequencies(word, part)[sense_rank]
                probabilities[word] += sense_share * sense_frequency / total_frequency
        return probabilities


def _read_data_lines(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if not line.startswith(" ")]


def _parse_synset(line: str) -> Synset:
    head, _, gloss = line.partition(" | ")
    fields = head.split()
    words = [re.sub(r"\(.*", "", word) for word in fields[4 : 4 + 2 * int(fields[3], 16) : 2]]
    domains = set(re.findall(r";u (\d{8})", head))
    offensive = bool(domains & OFFENSIVE_DOMAINS or OFFENSIVE_GLOSS.search(gloss))
    return Synset(words, offensive, bool(domains & MARKED_DOMAINS))


def is_lowercase_word(word: str) -> bool:
    return bool(re.fullmatch("[a-z]{3,}", word))


@cache
def get_inflections(lemma: str, part: str) -> dict[str, str]:
    """Return the form of `lemma` for each tag, if lemminflect's dictionary has it."""
    inflections = getAllInflections(lemma, FILE_SUFFIXES_BY_PART[part].upper())
    inflections.setdefault("VBN", inflections.get("VBD", ()))
    return {tag: inflections[tag][0] for tag in TAGS[part] if inflections.get(tag)}


def find_offensive_words(wordnet: WordNet) -> set[str]:
    lemmas = set(OFFENSIVE.split()) | {
        lemma
        for (lemma, _), senses in wordnet.senses.items()
        if is_lowercase_word(lemma)
        and senses[0].offensive
        and wordnet.get_total_frequency(lemma) < 5
    }
    inflected = {
        form
        for lemma in lemmas
        for part in FILE_SUFFIXES_BY_PART
        for form in get_inflections(lemma, part).values()
    }
    return lemmas | inflected | {lemma + "s" for lemma in lemmas}


def generate_candidates(wordnet: WordNet, banned: set[str]) -> Iterator[Candidate]:
    frequencies_by_form: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for lemma, part in wordnet.senses:
        if is_lowercase_word(lemma):
            forms_by_tag = get_inflections(lemma, part) or {next(iter(TAGS[part])): lemma}
            lemma_frequency = sum(wordnet.get_sense_frequencies(lemma, part))
            for tag, form in forms_by_tag.items():
                frequencies_by_form[form][lemma, part] += lemma_frequency * TAGS[part][tag]
    for form, frequencies in frequencies_by_form.items():
        (_, top_part), top_frequency = frequencies.most_common(1)[0]
        is_dominant = top_frequency >= MIN_DEFAULT_PART_SHARE[top_part] * frequencies.total()
        default_part = top_part if is_dominant else ""
        for (lemma, part), frequency in frequencies.items():
            # A cue in the text can select a noun or verb that is not the default part of speech.
            if (
                form not in banned
                and (part == default_part or part in ("noun", "verb"))
                and frequency > top_frequency / 3
            ):
                for synonym, probability in wordnet.get_synonym_probabilities(lemma, part).items():
                    if (word := inflect_like(synonym, form, lemma, part)) and word not in banned:
                        yield Candidate(form, default_part, part, word, probability)


def inflect_like(lemma: str, model_form: str, model_lemma: str, part: str) -> str | None:
    """Return `lemma` inflected as `model_form` is for `model_lemma`, or None if that is ambiguous.

    One form must fit every tag of `model_form`: "showed" does not match "proved".
    """
    tags = [tag for tag, form in get_inflections(model_lemma, part).items() if form == model_form]
    tags = ["NN"] if "NN" in tags else tags or [next(iter(TAGS[part]))]
    word, *others = {get_inflections(lemma, part).get(tag) for tag in tags}
    is_uncountable = tags == ["NNS"] and word == lemma
    is_gerund = part == "noun" and model_form.endswith("ing") and not lemma.endswith("ing")
    if others or is_uncountable or is_gerund:
        return None
    return word if word and is_lowercase_word(word) else None


def build_synonym_table(candidates: list[Candidate]) -> dict[str, dict[str, str]]:
    """Return the `candidates` whose built-in embeddings are close, by form and part, best first."""
    words = sorted({word for candidate in candidates for word in (candidate.form, candidate.word)})
    embedded = asyncio.run(LocalEmbedder(LocalEmbedder.Settings()).embed(words))
    vectors = {word: np.asarray(vector) for word, vector in zip(words, embedded, strict=True)}
    fits: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for form, default_part, part, word, probability in candidates:
        cosine = float(vectors[form] @ vectors[word])
        fit = cosine + probability**0.5 / 3
        if part in ("adjective", "adverb"):
            # Their senses are similar, so a rarer one is acceptable.
            is_acceptable = cosine >= FALLBACK_MIN_COSINE or (
                cosine >= MIN_COSINE and fit >= MIN_FIT
            )
        else:
            is_acceptable = (
                probability >= MIN_PROBABILITY and cosine >= MIN_COSINE and fit >= FALLBACK_MIN_FIT
            )
        if is_acceptable and word != form:
            fits[form, default_part, part][word] = fit
    table: dict[str, dict[str, str]] = {}
    for (form, default_part, part), fit in fits.items():
        ranked = fit.most_common(MAX_SYNONYMS)
        best = [word for word, value in ranked if value >= MIN_FIT] or [ranked[0][0]]
        table.setdefault(form, {"": default_part})[part] = " ".join(best)
    return table


def find_compounds(wordnet: WordNet, table: dict[str, dict[str, str]]) -> set[str]:
    pairs = set()
    for lemma, part in wordnet.senses:
        if re.fullmatch("[a-z]+_[a-z]+", lemma):
            first, second = lemma.split("_")
            firsts = get_inflections(first, part).values() if part == "verb" else ()
            seconds = get_inflections(second, part).values() if part == "noun" else ()
            pairs |= {(a, b) for a in {first, *firsts} for b in {second, *seconds}}
    return {f"{a} {b}" for a, b in pairs if a in table or b in table}


def main(directory: str = "/usr/share/wordnet") -> None:
    wordnet = WordNet(Path(directory))
    offensive, stop_words = find_offensive_words(wordnet), set(STOP_WORDS.split())
    table = build_synonym_table(list(generate_candidates(wordnet, offensive | stop_words)))
    lists = {
        "synonyms": table,
        "compounds": sorted(find_compounds(wordnet, table)),
        "stop_words": sorted(stop_words),
        "offensive": sorted(offensive),
    }
    LEXICON_PATH.write_bytes(
        gzip.compress(orjson.dumps(lists, option=orjson.OPT_SORT_KEYS), mtime=0)
    )
    print(", ".join(f"{len(entries):,} {name}" for name, entries in lists.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
