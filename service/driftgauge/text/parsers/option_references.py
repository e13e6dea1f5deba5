"""Detection of multiple-choice options that refer to other options, and so limit shuffling."""

import re
from string import ascii_uppercase

from driftgauge.text.parsers import cues

_QUANTIFIER = cues.build_alternation(
    "both either neither nor only all none of the but except not are is true above together "
    "options answers choices beide sowohl als auch weder noch nur sind les deux à la fois "
    "seulement ambas ambos tanto como solo sólo son ni sia che entrambe оба только верны",
    "都 均 只有 仅 对 両方 の 모두 둘 다",
)
_REFERENCE_WORD = re.compile(
    rf"{_QUANTIFIER}|{cues.OPTION}|{cues.ANSWER}|{cues.RIGHT}|{cues.WRONG}|{cues.OR}", re.I
)
_POSITION_PREFILTER = re.compile(r"\b[A-Ma-m1-9]\b|(?i:option|answer|choice|the [flb])")
_LABEL_SEQUENCE = re.compile(r"\W*(?:(?:[A-M]|[a-m])\b\W*)+")
_POSITION_REFERENCE = re.compile(
    r"\b(?:[Oo]ption|[Aa]nswer|[Cc]hoice)s? \(?[A-Ma-m1-9]\)?(?:$|[,.]| (?:and|or|is|but)\b)"
    r"|\b(?:[Ss]ame as|[Bb]oth|[Nn]either|[Ee]ither) \(?[A-M]\)?(?:$|[,.]| (?:and|n?or|but)\b)"
    r"|(?i:\b(?:first|second|third|last|previous|next) (?:two |three )?(?:option|answer|choice))"
    r"|(?i:^(?:both of )?the (?:first|last) (?:two|three)\.?$)"
    r"|(?i:^(?:all|none) of the (?:below|following)\.?$)"
)
_PRECEDING_OPTIONS_REFERENCE = re.compile(
    r"^\W*(?:all|none|both|neither|any|either|each|one|two|more than one)\b.{0,30}?"
    r"\b(?:above|preceding|foregoing|previous)(?: \w+){0,3}\W*$"
    r"|^the above (?:are|is)\b|\b(?:todas|todos|ninguna|ninguno|nenhuma)\b.{0,20}\banteriores"
    r"|\b(?:alle|keine\w?)\b.{0,10}\b(?:oben|obige|vorherige|genannten)|ci-dessus|précédentes"
    r"|\b(?:tutte|nessuna)\b.{0,20}\bprecedenti|bovenstaande|powyższ|вышеперечисл|перечисленн"
    r"|^以上[都均皆全选選答说]|^上述|^上記|^위의? (?:모든|모두)|उपरोक्त|उपर्युक्त|ما سبق",
    re.IGNORECASE,
)


def may_reference_other_options(option: str) -> bool:
    """Return whether `option` may refer to others. A cheap prefilter: one ASCII word cannot."""
    return " " in option or "," in option or not option.isascii()


def has_position_reference(option: str, option_count: int) -> bool:
    """Return whether `option` refers to others by position, as "Both A and B" does.

    If it does, none of the question's `option_count` options can be moved.
    """
    option = cues.normalize_punctuation(option)
    if len(option) > 200 or not _POSITION_PREFILTER.search(option):
        return False
    # A lower-case "e" or "o" is a Spanish or Italian conjunction; a capital is always a label.
    remainder = _REFERENCE_WORD.sub(lambda word: word[0] if word[0] in "EO" else " ", option)
    has_connective = remainder != option or re.search(r"[A-M](?:, ?| & )[A-M]", option)
    describes_letter = option.lower().startswith(("the letter", "letter"))
    labels = set(re.findall("[A-M]", remainder.upper()))
    has_valid_labels = labels <= set(ascii_uppercase[:option_count])  # excludes "H & M"
    is_label_list = (
        has_connective
        and not describes_letter
        and has_valid_labels
        and _LABEL_SEQUENCE.fullmatch(remainder)
    )
    return bool(is_label_list or _POSITION_REFERENCE.search(option))


def has_preceding_options_reference(option: str) -> bool:
    """Return whether `option` must follow the others, as "None of the above" must."""
    return len(option) < 100 and bool(_PRECEDING_OPTIONS_REFERENCE.search(option))
