"""Normalization of LaTeX, Markdown and Unicode number notation to plain text."""

import re
import unicodedata
from decimal import Decimal

from driftgauge.text.parsers import cues

_LATEX_REPLACEMENTS = [
    (re.compile(pattern), plain)
    for pattern, plain in {
        r"\\\\(?=[a-z()\[\]])": r"\\",  # LaTeX inside a JSON string
        r"\\\\": "\n",
        r"\{,\}": ",",
        r"\\[,!]|\\(?=[$%])|\\[()\[\]]|\\(?:left|right|displaystyle|noindent)(?![a-z])": "",
        r"\\[ ;:]|\\q?quad": " ",
        r"\\[dtc]frac": r"\\frac",
        r"\\frac ?(\d)": r"\\frac{\1}",
        r"(\\frac\{[^{}]*\}|\\sqrt) ?(\d)": r"\1{\2}",
        r"\\frac ?\{ ?(-?[\d.,]+) ?\} ?\{ ?([\d.,]+) ?\}": r" \1/\2",
        r"- (?=\d+/)": "-",
        r"\^(?:\{\\circ\}|\\circ)": "°",
        r"(?<=\b[A-Za-z]) ?(?:\\approx|≈)": " =",
        r"\\times|\\cdot": "×",
        r"\^\{([-+]?\d+)\}": r"^\1",
        r"\\(?:text\w*|math\w+|mbox)\{(?=[A-Za-z])([^{}]*)\}": r" \1",
        r"\\(?:text\w*|math\w+|mbox)\{([^{}]*)\}": r"\1",
        r"  +": " ",
    }.items()
]
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴-⁹ⁿⁱˣ]+")
_SPELLED_SIGN = re.compile(r"(?:^|(?<=\bis )|(?<=[=:] ))(?:negative|minus) (?=\d)")
_CITATION = re.compile(r"(?<=[\w.])\ ?\[\d{1,2}\](?=[.\s\[]|\Z)")
_POWER_OPERATOR = re.compile(r"(?<=\d)\*\*(?=\d)")
_UNDERSCORE_EMPHASIS = re.compile(r"(?<![\w})])(_{1,3})([^_\n]{1,80})\1(?!\w)", re.ASCII)

# Powers of ten. A myriad multiplies all of the smaller terms before it: 2千500万 is 2,500 × 10^4.
_SMALL_EXPONENTS = {"十": 1, "百": 2, "千": 3, "십": 1, "백": 2, "천": 3}
_MYRIAD_EXPONENTS = {"万": 4, "萬": 4, "만": 4, "亿": 8, "億": 8, "억": 8, "兆": 12}
_MULTIPLIER = rf"[{''.join(_SMALL_EXPONENTS | _MYRIAD_EXPONENTS)}](?![克米瓦卡帕焦字]|分[点比])"
_COEFFICIENT = r"\d{1,9}(?:,\d{3}){0,2}(?:\.\d{1,9})?(?!\d)"
_CJK_NUMBER = re.compile(
    rf"(?<![\d.])(?:{_COEFFICIENT} ?(?:{_MULTIPLIER}){{1,3}}(?:零? ?(?=\d))?){{1,12}}"
    rf"(?:{_COEFFICIENT})?"
)
_CJK_TOKEN = re.compile(rf"{_COEFFICIENT}|{_MULTIPLIER}")
# In Chinese 1万2 is 12,000, and in Japanese it is 10,002.
_AMBIGUOUS_REMAINDER = re.compile(r"[百千万萬亿億] ?\d\Z")
# A disjunction has no reading. Deleting the number instead would expose an earlier one.
_UNREADABLE = "0 or 1"


def normalize_notation(text: str) -> str:
    """Return `text` with ASCII punctuation, `a/b` for fractions and `^` for exponents."""
    if not text.isascii():
        text = _VULGAR_FRACTION.sub(lambda m: " " + unicodedata.normalize("NFKC", m[0]), text)
        text = _SUPERSCRIPT.sub(lambda m: "^" + unicodedata.normalize("NFKC", m[0]), text)
        text = cues.normalize_punctuation(text).translate(
            {0x2044: "/", 0x66B: ".", 0x66C: ",", 0x66A: "%"}
        )
        text = _CJK_NUMBER.sub(_expand_cjk_number, text.replace("  ", " "))
    if "\\" in text or "{" in text:
        for pattern, replacement in _LATEX_REPLACEMENTS:
            text = pattern.sub(replacement, text)
    if "**" in text:
        text = _POWER_OPERATOR.sub("^", text)
    if "_" in text:
        text = _UNDERSCORE_EMPHASIS.sub(lambda m: m[2].join(["*" * len(m[1])] * 2), text)
    if "negative " in text or "minus " in text:
        text = _SPELLED_SIGN.sub("-", text)
    if "[" in text:
        text = _CITATION.sub("", text)
    return text


def _expand_cjk_number(match: re.Match[str]) -> str:
    """Return `1万2000` as `12000`. An ambiguous number becomes `_UNREADABLE`."""
    total = group = coefficient = Decimal(0)
    last_exponent = 0
    for token in _CJK_TOKEN.findall(match[0]):
        if token in _SMALL_EXPONENTS:
            group += (coefficient or Decimal(1)).scaleb(_SMALL_EXPONENTS[token])
            coefficient = Decimal(0)
        elif exponent := _MYRIAD_EXPONENTS.get(token):
            if not group + coefficient:  # consecutive myriads multiply: 3万亿
                total = total.scaleb(exponent)
            elif last_exponent and exponent >= last_exponent:
                return _UNREADABLE
            total += (group + coefficient).scaleb(exponent)
            group, coefficient, last_exponent = Decimal(0), Decimal(0), exponent
        else:
            coefficient = Decimal(token.replace(",", ""))
    if _AMBIGUOUS_REMAINDER.search(match[0]):
        return _UNREADABLE
    return f"{(total + group + coefficient).normalize():f}"
