"""Detection of personal data and credentials. All patterns are bounded, so time is linear."""

import ipaddress
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import re2

from driftgauge.text.privacy.sensitive_fields import find_sensitive_value_spans

PiiKind = Literal["api_key", "email", "iban", "card", "ssn", "ip_address", "phone"]
PII_KINDS: tuple[PiiKind, ...] = get_args(PiiKind)  # in order of precedence for overlapping matches

type Span = tuple[int, int]


@dataclass(frozen=True, slots=True, order=True)
class PiiSpan:
    """The offsets, in code points, and the kind of a detected value. The value is not stored."""

    start: int
    end: int
    kind: PiiKind


def find_pii(text: str, kinds: Collection[PiiKind] = PII_KINDS) -> list[PiiSpan]:
    """Return the non-overlapping spans of `kinds` in `text`, in text order."""
    if not text.isascii():
        text = _TYPOGRAPHIC.sub(_convert_to_ascii, text)
    variants = [text]
    if "\\" in text:
        # In serialized JSON, the letter of an escape such as `\n` hides the next word boundary.
        variants.append(_WHITESPACE_ESCAPE.sub(" \n", text))
    spans, covered = [], bytearray(len(text))
    for variant in variants:
        kind_indices = _PREFILTER.Match(variant.encode(errors="replace")) or ()
        for kind in (PII_KINDS[index] for index in sorted(kind_indices)):
            for start, end in _FINDERS[kind][1](variant):
                if not any(covered[start:end]):
                    covered[start:end] = b"\1" * (end - start)
                    spans.append(PiiSpan(start, end, kind))
    return sorted(span for span in spans if span.kind in kinds)


def mask_pii(text: str, kinds: Collection[PiiKind] = PII_KINDS) -> str:
    """Return `text` with each value of `kinds` replaced by its kind, such as `[email]`.

    If `kinds` has every kind, values identified only by a field name, such as passwords, are masked
    too.
    """
    spans: list[tuple[int, int, str]] = [
        (pii.start, pii.end, pii.kind) for pii in find_pii(text, kinds)
    ]
    if set(kinds) == set(PII_KINDS):
        spans += find_sensitive_value_spans(text)
    parts, position = [], 0
    for start, end, kind in sorted(spans, key=lambda span: span[0]):
        if start >= position:
            parts += [text[position:start], f"[{kind}]"]
        position = max(position, end)
    return "".join([*parts, text[position:]])


_WHITESPACE_ESCAPE = re.compile(r"\\[nrt]")
# Models often write numbers with typographic hyphens and spaces, or with non-ASCII digits.
_TYPOGRAPHIC = re.compile(r"[\u2010-\u2013\u2212\xa0\u2009\u202f＠＋－（）]|[^\D0-9]")


def _convert_to_ascii(match: re.Match[str]) -> str:
    """Return the one-character ASCII equivalent of `match`, so that offsets stay valid."""
    if match[0].isdecimal():
        return str(int(match[0]))
    return normalized if (normalized := unicodedata.normalize("NFKC", match[0])).isascii() else "-"


def _compile_pattern(source: str) -> re.Pattern[str]:
    # `re.ASCII` puts a word boundary between a value and adjacent Chinese or Japanese text.
    return re.compile(source, re.ASCII | re.VERBOSE)


def _has_preceding_cue(cue: re.Pattern[str], match: re.Match[str], max_distance: int = 48) -> bool:
    """Return whether `cue` occurs within `max_distance` characters before `match`."""
    return bool(
        cue.search(match.string[max(0, match.start() - max_distance) : match.start()].lower())
    )


def _extract_digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


# Words that mark the following number as a non-personal identifier.
_IDENTIFIER_CUE = _compile_pattern(r"""
    \b(?:order|invoice|tracking|ticket|reference|ref|serial|isbn(?:-1[03])?|issn|doi|imei|sku|id
    |part|model|case|patent|licen[cs]e|version|build|zip|code|transaction|confirmation|booking)
    (?:\W{1,3}(?:number|no|id|is|was)){0,2}\W{0,5}$
""")

_KEY = _compile_pattern(r"""
    (?<![\w-])(?:
        sk-(?=[\w-]{0,60}?[A-Za-z0-9]{16}|[\w-]{0,30}[A-Z])[\w-]{20,300}
      | [sr]k_(?:live|test)_\w{16,200} | whsec_\w{24,100}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | ya29\.[\w-]{30,2000} | GOCSPX-[\w-]{28}
      | gh[pousr]_\w{30,255} | github_pat_\w{40,255} | glpat-[\w-]{20,100}
      | xox[abeprs]-[\w-]{20,200} | (?:hf|gsk|npm|r8)_[A-Za-z0-9]{30,100} | xai-\w{40,200}
      | pypi-[\w-]{50,400} | SG\.[\w-]{20,30}\.[\w-]{40,50} | shp(?:at|ss|ca)_\w{32}
      | hooks\.slack\.com/services/T\w{8,12}/B\w{8,12}/\w{20,30}
      | eyJ[\w-]{10,1000}+\.eyJ[\w-]{10,8000}+\.[\w-]{10,1000}
    )[\w-]*
    | -----BEGIN[A-Z ]{0,20}\ PRIVATE\ KEY(?:\ BLOCK)?-----[\w\s+/=\\]{20,}(?:-----END[A-Z ]+-----)?
""")
_TOKEN = _compile_pattern(r"(?<![\w+/-])[\w+/-]{20,}={0,2}")
_KEY_CUE = _compile_pattern(r"""
    (?:bearer|secret|(?:api|access|secret|private|auth)[ _-]?(?:key|token)|\btoken)
    (?:(?:\ for(?:\ \w+){1,3})?\W{1,3}is)?[\s"'`*:=]{1,8}$
""")
_URL_PASSWORD = _compile_pattern(
    r"://[\w.%-]{0,64}:((?!\W|(?i:pass|secret|pwd|my))[^\s/@]{6,128})@"
)
_PLACEHOLDER = re.compile(r"(?i)x{6}|your[_-]|[_-]here\b")


def _find_api_keys(text: str) -> Iterator[Span]:
    yield from (m.span() for m in _KEY.finditer(text) if not _PLACEHOLDER.search(m[0]))
    yield from (m.span(1) for m in _URL_PASSWORD.finditer(text) if not _PLACEHOLDER.search(m[1]))
    for match in _TOKEN.finditer(text):
        looks_random = len(_extract_digits(match[0])) >= 2 and not match[0].isdigit()
        if (
            looks_random
            and _has_preceding_cue(_KEY_CUE, match)
            and not _PLACEHOLDER.search(match[0])
        ):
            yield match.span()


_EMAIL_CHARACTERS = r"A-Za-z0-9\xc0-\u024f\u0400-\u04ff"
_MAILBOX = _compile_pattern(rf"[{_EMAIL_CHARACTERS}][{_EMAIL_CHARACTERS}_.%+'-]{{0,63}}\Z")
_DOMAIN = _compile_pattern(rf"""
    (?:@|\ ?[\[(](?i:at)[\])]\ ?)
    (?:[{_EMAIL_CHARACTERS}-]{{1,63}}(?:\.|\ ?[\[(](?i:dot)[\])]\ ?)){{1,8}}
    ([A-Za-z]{{2,24}}|рф)(?!\.?[A-Za-z0-9]|:\w+/)
""")
_FILE_EXTENSIONS = {"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css"}  # as in logo@2x.png


def _find_emails(text: str) -> Iterator[Span]:
    for domain in _DOMAIN.finditer(text):
        mailbox = _MAILBOX.search(text, max(0, domain.start() - 64), domain.start())
        if mailbox and domain[1].lower() not in _FILE_EXTENSIONS:
            yield mailbox.start(), domain.end()


_IBAN = _compile_pattern(
    r"(?i)\b(?=([a-z]{2}\d\d(?:[ -]?[a-z0-9]{4}){2,7}(?:[ -]?[a-z0-9]{1,3})?)\b)"
)


def _find_ibans(text: str) -> Iterator[Span]:
    from stdnum import iban

    for match in _IBAN.finditer(text):
        value = match[1]  # The last groups may be short words after the IBAN.
        while len(value) >= 15 and not iban.is_valid(value, check_country=False):
            value = value.rpartition(" ")[0]
        if len(value) >= 15:
            yield match.start(), match.start() + len(value)


_CARD = _compile_pattern(r"""
    (?<![\w+])(?<!\d[.-])(?=(
        \d{12,19} | \d{4}([ .-])(?:\d{6}\2\d{4,5} | \d{4}\2\d{4}(?:\2\d{1,4})?(?:\2\d{3})?)
    )(?!\w|[.-]\d))
""")
_ISSUER_RANGE = _compile_pattern(r"""
    4\d{12}(?:\d{3}){0,2} | (?:5[1-5]|2[2-7])\d{14} | 3[47]\d{13} | 3[0689]\d{12} | 35\d{14,17}
    | (?:1800|2131)\d{11} | 6[0245]\d{14,17} | (?:50(?:18|20|38)|5893|6304|67(?:59|6[123]))\d{8,15}
""")
_CARD_CUE = _compile_pattern(
    r"card|\bcc\b|visa|amex|maestro|credit|debit|kart|carte|tarjeta|cartão|卡|カード"
)


def _find_card_numbers(text: str) -> Iterator[Span]:
    from stdnum import luhn

    for match in _CARD.finditer(text):
        for value in (match[1], match[1].rpartition(" ")[0]):  # a security code may follow it
            number = _extract_digits(value)
            if len(number) < 12 or len(set(number)) == 1:
                continue
            if _is_likely_card(number, match) and luhn.is_valid(number):
                yield match.start(), match.start() + len(value)


def _is_likely_card(number: str, match: re.Match[str]) -> bool:
    """Return whether the issuer prefix of `number`, or the text before `match`, suggests a card."""
    if _has_preceding_cue(_CARD_CUE, match, 20):
        return True
    is_plausible = _ISSUER_RANGE.fullmatch(number) or _has_preceding_cue(_CARD_CUE, match)
    return bool(is_plausible) and not _has_preceding_cue(_IDENTIFIER_CUE, match)


_SSN = _compile_pattern(r"(?<![\w+])(?<!\d[.-])\d{3}([ .-]?)\d\d\1\d{4}(?!\w|[.-]\d)")
_SSN_CUE = _compile_pattern(r"\bssn|social\ security|\bss\#")


def _find_ssns(text: str) -> Iterator[Span]:
    from stdnum.us import ssn

    for match in _SSN.finditer(text):
        has_standard_format = (
            match[1] == "-"
            and ssn.is_valid(match[0])
            and not _has_preceding_cue(_IDENTIFIER_CUE, match)
        )
        if has_standard_format or _has_preceding_cue(_SSN_CUE, match):
            yield match.span()


_IP = _compile_pattern(r"""
    (?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)
    | (?<![\w:])(?=[0-9A-Fa-f:]{0,35}[0-9A-Fa-f]{3})(?:[0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f]{1,4}\b
""")
_VERSION_CUE = _compile_pattern(
    r"(?:\b(?:v|version|release|firmware|build|section|clause|ec)|§|==)\W{0,3}$"
)
_IP_CUE = _compile_pattern(r"\bip|_ip|address|host|server|dns|ping|://|\b(?:from|at|use|via)\W+$")


def _find_ip_addresses(text: str) -> Iterator[Span]:
    for match in _IP.finditer(text):
        try:
            address = ipaddress.ip_address(match[0])
        except ValueError:
            continue
        if address.is_loopback or address.is_unspecified or address.is_reserved:
            continue  # identifies no person
        resembles_version = (
            address.version == 4 and max(address.packed) < 20 and address.packed[0] not in (8, 10)
        )
        if resembles_version:
            is_address = _has_preceding_cue(_IP_CUE, match)
        else:
            is_address = not _has_preceding_cue(_VERSION_CUE, match)
        if is_address:
            yield match.span()


_PHONE = _compile_pattern(r"""
    (?<![\w$€£#+])(?<!\d[.,:-])(?<![A-Za-z/]/)
    (?P<number>(?:\+\ ?|\(\+?)?\d++
        (?:(?:\)[ .-]?|\ ?\(|\ ?-\ ?|(?<!-\d{4})\ ?/\ ?|[ .])\d++){0,8})
    (?:\ ?(?:x|ext\.?\ ?)\d{1,6})?(?![\w%]|[,:]\d)
""")
_NORTH_AMERICAN_PHONE = _compile_pattern(
    r"(?:(?:001|1)[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]|[2-9]\d\d([ .-])\d{3}\1)\d{4}"
)
_NON_PHONE_NUMBER = _compile_pattern(r"""
    (?:19|20)\d\d([./-])\d\d?\1\d\d?(?:\ .*)? | \d\d?([./-])\d\d?\2(?:19|20)\d\d(?:\ .*)?
    | (?:1[5-9]|20)\d\d\ ?[/-]\ ?(?:1[5-9]|20)\d\d | \d+\.\d+(?:\ ?[/-]\ ?[\d.]+)?
    | [1-9]\d{0,2}(?:[ .]\d00)*[ .]000 | \d+00\ ?-\ ?\d+00
    | \d{1,3}(?:\.\d{1,3}){3} | .*\ [/-]\ \d{1,2}
""")
_PHONE_WORDS = r"""
    (?:tele|cell|smart)?phone[ds]?|tel|mobile?|cell|fax|whatsapp|sms|hotline|helpline|landline
    |t[eé]l[eé]?(?:f[oó]n|phon)\w*|handy|rufnummer|m[oó]vil|celular|portable
"""
_PHONE_CUE = _compile_pattern(rf"""
    (?:(?<![\w\\])(?:{_PHONE_WORDS}|call(?:s|ed|ing)?|dial|ring|text|messages?|answering|reach(?:ed)?|contact
    |(?:my|his|her|their|your|our)\ (?:\w+\ )?number|anruf\w*|erreich\w*|appele\w*|ll[aá]m\w*)\b
    |电话|手机|電話|전화|телефон)(?:[^\d.!?\n]{{0,36}}|\.)\s{{0,4}}$
    | \b(?:desk|office|home|work|direct|registered|[tmp](?=:))\W{{0,4}}$
""")
_PHONE_LABEL = _compile_pattern(
    rf"(?i)[ (-]{{1,2}}(?:{_PHONE_WORDS}|office|home|work)\b(?!\ [a-z])"
)
_UNIT = _compile_pattern(r"""(?i)
    \ ?(?:times|people|users|calls|messages|units|bytes|dollars|euros?|km|€|(?-i:ms)\b|seconds
    |words|tokens|characters|rows|records)
""")
_TRUNK_REGIONS = ("GB", "DE", "FR", "IN", "AU", "JP")  # whose national numbers start with a 0


def _find_phone_numbers(text: str) -> Iterator[Span]:
    for match in _PHONE.finditer(text):
        number, end = match["number"], match.end()
        while len(_extract_digits(number)) > 15 and " " in number:  # another number follows it
            number = number.rpartition(" ")[0]
            end = match.start() + len(number)
        if 7 <= len(_extract_digits(number)) <= 15 and _is_phone(number, match):
            yield match.start(), end


def _is_phone(number: str, match: re.Match[str]) -> bool:
    if _NON_PHONE_NUMBER.fullmatch(number) or _UNIT.match(match.string, match.end()):
        return False
    if _has_preceding_cue(_IDENTIFIER_CUE, match):
        return False
    resembles_count = number.isdigit() and len(number) < 10
    cue_distance = 14 if resembles_count else 64
    if _NORTH_AMERICAN_PHONE.match(number) or _has_preceding_cue(_PHONE_CUE, match, cue_distance):
        return True
    if _PHONE_LABEL.match(match.string, match.end()):
        return True
    if "+" in number:
        return len(_extract_digits(number)) >= 10 and _is_valid_or_possible_phone(number, None)
    is_grouped = not number.isdigit() and len(_extract_digits(number)) >= 10
    has_trunk_prefix = is_grouped and re.match(r"\(?0\d", number)
    return bool(has_trunk_prefix) and any(
        _is_valid_or_possible_phone(number, region) for region in _TRUNK_REGIONS
    )


def _is_valid_or_possible_phone(number: str, region: str | None) -> bool:
    import phonenumbers

    try:
        parsed = phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return False
    return (phonenumbers.is_valid_number if region else phonenumbers.is_possible_number)(parsed)


# Each kind's prefilter pattern and finder. One RE2 pass tests all prefilters. Few texts match any.
_FINDERS: dict[PiiKind, tuple[str, Callable[[str], Iterator[Span]]]] = {
    "api_key": (r"[\w+/-]{20}|PRIVATE KEY|://\S*@", _find_api_keys),
    "email": (r"\S@\S|(?i)[\[(]at[\])]", _find_emails),
    "iban": (r"(?i)\b[a-z]{2}\d\d(?:[ -]?[a-z0-9]{4}){2}", _find_ibans),
    "card": (r"\d{4}(?:[ .-]?\d){8}", _find_card_numbers),
    "ssn": (r"\d{3}[ .-]?\d\d[ .-]?\d{4}", _find_ssns),
    "ip_address": (r"\d\.\d+\.\d+\.\d|(?i:[0-9a-f]:[0-9a-f]{0,4}:[0-9a-f])", _find_ip_addresses),
    "phone": (r"\d(?:[ ().\-/]{0,3}\d){6}", _find_phone_numbers),
}
_PREFILTER = re2.Set.SearchSet()
for _kind in PII_KINDS:
    _PREFILTER.Add(_FINDERS[_kind][0])
_PREFILTER.Compile()
