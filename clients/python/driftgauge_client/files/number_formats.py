"""Formatting of numbers and dates by spreadsheet format codes, in the English locale."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction

NUMBER_TOKEN = re.compile(
    r'"[^"]*"|\[[^]]*]|[\\_*].|General|E[-+]0+|\?+/(?:\?+|[0-9]+)|.', re.IGNORECASE
)
DIGIT_PLACEHOLDERS = ("0", "#", "?")
DATE_TOKEN = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].|AM/PM|y+|m+|d+|h+|s+|.', re.IGNORECASE)
# Formats that depend on the system locale, or that libraries write by default.
DEFAULT_DATE_FORMAT = re.compile(
    r"mm-dd-yy$|m/d/yy h:mm$|\[\$-(x-sys|F[48]00)|yyyy-mm-dd h+:mm:ss$", re.IGNORECASE
)
DURATION_BY_UNIT = {"h": timedelta(hours=1), "m": timedelta(minutes=1), "s": timedelta(seconds=1)}
STRFTIME_CODES = {
    "mmm": "%b",
    "mmmm": "%B",
    "ddd": "%a",
    "dddd": "%A",
    "yy": "%y",
    "yyyy": "%Y",
    "am/pm": "%p",
}


def format_cell_datetime(value: date | time | timedelta, format_code: str) -> str:
    """Return `value` as `format_code` displays it, or in ISO order for a default format."""
    epoch = datetime(2000, 1, 1)
    match value:
        case timedelta():
            moment = epoch + value
        case time():
            moment = datetime.combine(epoch, value)
        case _:
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if DEFAULT_DATE_FORMAT.match(format_code):
        return str(value).removesuffix(" 00:00:00")
    tokens = DATE_TOKEN.findall(format_code.partition(";")[0])
    units = [token.lower().strip("[]")[:1] for token in tokens]
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in format_code.lower() else moment.hour
    values_by_unit = {"d": moment.day, "h": hour, "s": moment.second}
    pieces = []
    for i, (token, unit) in enumerate(zip(tokens, units, strict=True)):
        lowered = token.lower()
        if lowered in STRFTIME_CODES:
            pieces.append(moment.strftime(STRFTIME_CODES[lowered]))
        elif re.fullmatch(r"\[(h+|m+|s+)]", lowered):  # elapsed time
            pieces.append(str((moment - epoch) // DURATION_BY_UNIT[unit]))
        elif lowered[0] == "m":
            minute_or_month = moment.minute if _is_minutes_token(units, i) else moment.month
            pieces.append(f"{minute_or_month:0{len(lowered)}}")
        elif lowered[0] in values_by_unit:
            pieces.append(f"{values_by_unit[unit]:0{len(lowered)}}")
        else:
            pieces.append(_render_literal_token(token))
    return "".join(pieces).strip()


def _is_minutes_token(units: list[str], index: int) -> bool:
    """Return whether the `m` at `index` means minutes (after hours or before seconds)."""
    preceding = "".join(unit for unit in units[:index] if unit in "ymdhs")
    following = "".join(unit for unit in units[index + 1 :] if unit in "ymdhs")
    return preceding.endswith("h") or following.startswith("s")


def format_cell_number(number: float, format_code: str) -> str:
    """Return `number` as a spreadsheet displays it with `format_code`."""
    value = Decimal(f"{number:.15g}" if isinstance(number, float) else number)
    sections: list[list[str]] = [[]]  # for positive numbers, negative ones and zero
    for token in NUMBER_TOKEN.findall(format_code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    section_index = 1 if value < 0 else 2 if value == 0 else 0
    if any(token[:2] in ("[<", "[>", "[=") for token in sections[0]) or not value.is_finite():
        return _format_general(value)  # conditional sections are not supported
    if section_index and section_index < len(sections) and sections[section_index] != ["@"]:
        return _apply_format_section(abs(value), sections[section_index]).strip()
    text = _apply_format_section(abs(value), sections[0]).strip()
    return f"-{text}" if value < 0 and re.search("[1-9]", text) else text


def format_stored_number(number: float, format_code: str) -> str:
    """Return `number` with 15 significant digits, as a percentage if `format_code` is one."""
    text = format_cell_number(number, "General")
    if "%" in NUMBER_TOKEN.findall(format_code):
        return f"{Decimal(text).scaleb(2):f}%"
    return f"{Decimal(text):f}"


def _apply_format_section(value: Decimal, tokens: list[str]) -> str:
    value *= 100 ** tokens.count("%")
    digit_indexes = [i for i, token in enumerate(tokens) if token in DIGIT_PLACEHOLDERS]
    if fraction := next((token for token in tokens if token[0] == "?" and "/" in token), None):
        return _format_fraction(value, fraction.partition("/")[2], is_mixed=bool(digit_indexes))
    if not digit_indexes:
        general = ("general", "@")
        return "".join(
            _format_general(value) if t.lower() in general else _render_literal_token(t)
            for t in tokens
        )
    start, end = digit_indexes[0], digit_indexes[-1] + 1
    if start and tokens[start - 1] == ".":
        start -= 1
    prefix, digits, suffix = tokens[:start], tokens[start:end], tokens[end:]
    while suffix[:1] == [","]:  # each trailing comma divides by 1,000
        value, suffix = value / 1000, suffix[1:]
    if suffix and re.fullmatch("E[-+]0+", suffix[0], re.IGNORECASE):
        decimals = len(digits) - digits.index(".") - 1 if "." in digits else 0
        mantissa, _, exponent = f"{float(value):.{decimals}E}".partition("E")
        body = f"{mantissa}E{int(exponent):+0{len(suffix.pop(0)) - 1}}"
    else:
        body = _format_digits(value, digits)
    return "".join([*map(_render_literal_token, prefix), body, *map(_render_literal_token, suffix)])


def _format_digits(value: Decimal, tokens: list[str]) -> str:
    point_index = tokens.index(".") if "." in tokens else len(tokens)
    integer_tokens = tokens[:point_index]
    decimal_tokens = [token for token in tokens[point_index:] if token in DIGIT_PLACEHOLDERS]
    with localcontext(rounding=ROUND_HALF_UP):
        integer_part, _, decimals = f"{value:.{len(decimal_tokens)}f}".partition(".")
    integer_part = integer_part.lstrip("0").rjust(integer_tokens.count("0"), "0")
    decimals = decimals.rstrip("0").ljust(decimal_tokens.count("0"), "0")
    if "," in integer_tokens:
        integer_part = re.sub(r"(?<=.)(?=(...)+$)", ",", integer_part)
    elif any(token not in DIGIT_PLACEHOLDERS for token in integer_tokens):  # as in 000-0000
        filled = []
        for token in reversed(integer_tokens):
            if token in DIGIT_PLACEHOLDERS:
                filled.append(integer_part[-1:])
                integer_part = integer_part[:-1]
            else:
                filled.append(_render_literal_token(token))
        integer_part += "".join(reversed(filled))
    return f"{integer_part}.{decimals}" if decimals else integer_part


def _format_fraction(value: Decimal, denominator_code: str, is_mixed: bool) -> str:
    whole, remainder = divmod(Fraction(value), 1) if is_mixed else (0, Fraction(value))
    if denominator_code.isdecimal():
        numerator, denominator = round(remainder * int(denominator_code)), int(denominator_code)
    else:
        max_denominator = 10 ** len(denominator_code) - 1
        numerator, denominator = remainder.limit_denominator(max_denominator).as_integer_ratio()
    if is_mixed and numerator in (0, denominator):
        return str(whole + bool(numerator))
    return f"{whole or ''} {numerator}/{denominator}"


def _format_general(value: Decimal) -> str:
    return f"{value:f}" if not value or -10 < value.adjusted() < 21 else f"{value:E}"


def _render_literal_token(token: str) -> str:
    match token[0]:
        case '"' | "\\":
            return token[1:].removesuffix('"') if token[0] == '"' else token[1:]
        case "[":  # a colour, or a currency as in [$€-407]
            return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
        case "_" | "*":  # padding
            return ""
    return token
