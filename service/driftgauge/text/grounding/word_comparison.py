"""Tokenization of sentences, and detection of changed numbers, names and negations."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal


def parse_word_set(words: str) -> frozenset[str]:
    """Return the whitespace-separated `words` as a set."""
    return frozenset(words.split())


_NEGATIONS = parse_word_set("not no never neither nor none nobody nothing without cannot non")
_FUNCTION_WORDS = _NEGATIONS | parse_word_set("""
    a an the and or but so as at by for from in into of on onto to with about than that this these
    those it its he him his she her they them their there which who whom whose what when where
    while is are was were be been being am has have had having do does did will would can could
    may might shall should s d ll re ve m also very just such some any each per if then
    you your we our us
""")
_NUMBER_WORDS_BELOW_TWENTY = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen
"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_VALUES_BY_NUMBER_WORD = (
    {word: value for value, word in enumerate(_NUMBER_WORDS_BELOW_TWENTY.split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {word: value for value, word in enumerate(_ORDINALS.split(), 1)}
)
_EXPONENTS_BY_SCALE_WORD = {
    "hundred": 2,
    "thousand": 3,
    "k": 3,
    "million": 6,
    "billion": 9,
    "bn": 9,
    "trillion": 12,
}
_UNIT_SYNONYMS = """mg milligram, g gram, kg kilogram, ml millilitre milliliter, l litre liter,
    mm millimetre millimeter, cm centimetre centimeter, metre meter, km kilometre kilometer, mile,
    kb kilobyte, mb megabyte, gb gigabyte, tb terabyte, minute min, hour hr h, day, week, month,
    year yr, percent"""
_UNITS_BY_SPELLING = {
    form: names.split()[0]
    for names in _UNIT_SYNONYMS.split(",")
    for name in names.split()
    for form in (name, f"{name}s")
}
_MONTHS = "January February March April May June July August September October November December"
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)(?!\d)")
_ABBREVIATED_AMOUNT = re.compile(r"(?i)(?<=[$€£])([\d.,]{1,12}) ?(m|mn|b)\b")
_LABEL = re.compile(r".{0,40}?(?::| [-–—]) ")
_EXPANSIONS = {"n't": " not", "ca not": "can not", "wo not": "will not", "%": " percent", ":00": ""}
TOKEN = re.compile(r"\d{1,3}(?:,\d{3}){1,6}(?:\.\d{1,9})?|\d{1,24}(?:\.\d{1,9})?|[^\W\d_]+|[:(\"]")
_INFLECTION_SUFFIX = re.compile(r"(?<=\w{3})(?:ie[sd]|ing|e[sd]|ly|(?<!s)s|[ey])$")
_NEGATING_PREFIX = re.compile(r"^(?:un|non|dis|in|im|il|ir)(?=\w{4})")
# A number with spaces after its separators, as in tokenized or OCR text.
SPACED_NUMBER = re.compile(r"\b\d{1,3}(?:[,.] \d{1,3}){1,5}")
_ACCENT = re.compile(r"[\u0300-\u036f]")

# A word's position in a sentence: (is a number, "before" or "after", the adjacent word's key).
type Slot = tuple[bool, str, str]


@dataclass(frozen=True, slots=True)
class Word:
    """A token of a sentence. Words with equal `key` match."""

    text: str
    key: str  # the stem, or a number's value
    is_number: bool = False
    is_name: bool = False
    is_function_word: bool = False  # grammatical, with no content

    @property
    def is_negation(self) -> bool:
        return self.text.lower() in _NEGATIONS


_SENTENCE_BOUNDARY = Word("", "")  # padding before the first word and after the last


def parse_words(sentence: str) -> list[Word]:
    """Return the stemmed and classified words of `sentence`. `1.5 million` is one word."""
    text = _normalize_sentence(sentence)
    # In a title or a label, and at the start of a clause, a capital does not mark a name.
    is_title = text.istitle() and text.count(" ") > 2
    label_end = label.end() if (label := _LABEL.match(text)) else 0
    starts_clause = True
    words: list[Word] = []
    for match in TOKEN.finditer(text):
        token, lowercase = match[0], match[0].lower()
        if token in ':("':
            starts_clause = True
            continue
        follows_number = bool(words) and words[-1].is_number
        if follows_number and (compound := _combine_number_words(words[-1], lowercase)):
            words[-1] = compound
        elif token[0].isdecimal() or lowercase in _VALUES_BY_NUMBER_WORD:
            words.append(_parse_number_word(token))
        elif not (follows_number and lowercase in ("st", "nd", "rd", "th")):
            is_function_word = lowercase in _FUNCTION_WORDS
            is_name = (
                token[0].isupper()
                and len(token) > 1
                and not (is_function_word or is_title or starts_clause)
                and match.start() >= label_end
                and not text.startswith(":", match.end())
            )
            key = _UNITS_BY_SPELLING.get(lowercase) or _INFLECTION_SUFFIX.sub("", lowercase)[:7]
            words.append(Word(token, key, is_name=is_name, is_function_word=is_function_word))
        starts_clause = False
    return words


def _normalize_sentence(sentence: str) -> str:
    """Return `sentence` without accents, and with contractions, dates and amounts expanded."""
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", sentence))
    for abbreviation, expansion in _EXPANSIONS.items():
        text = text.replace(abbreviation, expansion)
    text = _ISO_DATE.sub(lambda m: f"{_MONTHS.split()[int(m[2]) - 1]} {m[3]} {m[1]}", text)
    return _ABBREVIATED_AMOUNT.sub(lambda m: f"{m[1]} {m[2][0].lower()}illion", text)


def _parse_number_word(token: str) -> Word:
    lowercase = token.lower()
    value = Decimal(_VALUES_BY_NUMBER_WORD.get(lowercase, token.replace(",", "")))
    is_quantity = lowercase not in ("one", "first", "second")  # these are rarely quantities
    key = f"{value.normalize():f}"
    return Word(token, key, is_number=is_quantity, is_function_word=not is_quantity)


def _combine_number_words(number: Word, next_word: str) -> Word | None:
    """Return the compound number for `1.5 million` or `twenty-one`, or None if there is none."""
    value = Decimal(number.key)
    if next_word in _EXPONENTS_BY_SCALE_WORD:
        value = value.scaleb(_EXPONENTS_BY_SCALE_WORD[next_word])
    elif number.text.lower() in _TENS.split() and _VALUES_BY_NUMBER_WORD.get(next_word, 10) < 10:
        value += _VALUES_BY_NUMBER_WORD[next_word]
    else:
        return None
    return Word(f"{number.text} {next_word}", f"{value.normalize():f}", is_number=True)


def find_substituted_names_and_numbers(claim: Sequence[Word], source: Sequence[Word]) -> list[str]:
    """Return the numbers and names in `claim` that replace a different one in `source`."""
    function_keys = {"", *(word.key for word in claim if word.is_function_word)}
    source_slots = {slot for _, slots in _find_unmatched_entities(source, claim) for slot in slots}
    return [
        word.text
        for word, slots in _find_unmatched_entities(claim, source)
        if slots <= source_slots
        or any(is_number or key not in function_keys for is_number, _, key in slots & source_slots)
    ]


def _find_unmatched_entities(
    words: Sequence[Word], other_words: Sequence[Word]
) -> list[tuple[Word, set[Slot]]]:
    """Return each number and name in `words` that `other_words` lacks, with its two slots."""
    other_keys = {word.key for word in other_words}
    padded_keys = ["", *(word.key for word in words), ""]
    entities = []
    for index, word in enumerate(words):
        may_be_name = index == 0 and word.text.istitle() and not word.is_function_word
        if word.key not in other_keys and (word.is_number or word.is_name or may_be_name):
            slots = {
                (word.is_number, "after", padded_keys[index]),
                (word.is_number, "before", padded_keys[index + 2]),
            }
            entities.append((word, slots))
    return entities


def find_misplaced_numbers(claim: Sequence[Word], source: Sequence[Word]) -> list[str]:
    """Return the numbers in `claim` that have another unit or position in `source`."""
    source_trigrams = [
        (previous.key, number.key, following.key)
        for previous, number, following in _find_numbers_with_neighbors(source)
    ]
    misplaced = []
    for previous, number, following in _find_numbers_with_neighbors(claim):
        source_units = {right for _, value, right in source_trigrams if value == number.key}
        slot_values = {
            value
            for left, value, right in source_trigrams
            if (left, right) == (previous.key, following.key)
        }
        has_other_unit = (
            following.key in _UNITS_BY_SPELLING
            and following.key not in source_units
            and source_units & _UNITS_BY_SPELLING.keys()
        )
        if has_other_unit:
            misplaced.append(f"{number.text} {following.text}")
        elif previous.key and slot_values and number.key not in slot_values:
            misplaced.append(number.text)
    return misplaced


def _find_numbers_with_neighbors(words: Sequence[Word]) -> list[tuple[Word, Word, Word]]:
    """Return each number in `words` between its previous and following word."""
    padded = [_SENTENCE_BOUNDARY, *words, _SENTENCE_BOUNDARY]
    trigrams = zip(padded, words, padded[2:], strict=False)
    return [trigram for trigram in trigrams if trigram[1].key[0].isdigit()]


def find_prefix_antonyms(new_words: Sequence[Word], source: Sequence[Word]) -> list[str]:
    """Return the `new_words` that differ from a `source` word by a prefix such as `un`."""
    source_words = {word.text.lower() for word in source}
    negated_stems = {_NEGATING_PREFIX.sub("", word) for word in source_words} - source_words
    return [
        word.text
        for word in new_words
        if word.text.lower() in negated_stems
        or _NEGATING_PREFIX.sub("", word.text.lower()) in source_words
    ]


def find_negation_changes(claim: Sequence[Word], source: Sequence[Word]) -> list[str]:
    """Return the words negated in one of `claim` and `source` but affirmed in the other."""
    (negated, affirmed), (source_negated, source_affirmed) = (
        _split_negated_and_affirmed(claim),
        _split_negated_and_affirmed(source),
    )
    if negated and source_negated:
        return []
    added = [f"not {word}" for key, word in negated.items() if key in source_affirmed]
    dropped = source_negated.keys() & affirmed.keys() - source_affirmed.keys()
    return added + [affirmed[key] for key in sorted(dropped)]


def _split_negated_and_affirmed(words: Sequence[Word]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the negated content words and the affirmed ones, each as text by key."""
    negated: dict[str, str] = {}
    affirmed: dict[str, str] = {}
    follows_negation = False
    for word in words:
        if not word.is_function_word:
            (negated if follows_negation and word.key != "only" else affirmed)[word.key] = word.text
        follows_negation = word.is_negation or (follows_negation and word.is_function_word)
    return negated, affirmed
