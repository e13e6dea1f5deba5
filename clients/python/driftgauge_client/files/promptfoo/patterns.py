"""JavaScript regular expressions, translated to RE2 syntax with the same matches."""

import re

from driftgauge_client.files.promptfoo.javascript import UnsupportedFeatureError

MAX_PATTERN_LENGTH = 10_000
MAX_REPETITIONS = 1_000  # RE2's limit
# RE2 instructions that fit in the memory that the service allows for one pattern.
MAX_PROGRAM_SIZE = 300_000
MAX_SCHEMA_PROGRAM_SIZE = 75_000

SPACE = r"\t-\r\p{Z}\x{feff}"
NON_SPACE = (
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}"
    r"\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}"
)
CLASS_ESCAPES = {
    r"\d": "0-9",
    r"\D": r"\x00-/:-\x{10ffff}",
    r"\w": "0-9A-Z_a-z",
    r"\W": r"\x00-/:-@\[-\^`{-\x{10ffff}",
    r"\s": SPACE,
    r"\S": NON_SPACE,
}
CONTROL_ESCAPES = {"t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r"}
CHARACTER = r"\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\.|."
CLASS_MEMBER = re.compile(rf"({CHARACTER})(?:-({CHARACTER}))?", re.DOTALL)
TOKEN = re.compile(
    r"(?P<quantifier>(?:[*+?]|\{(?P<bounds>[0-9]{1,9}(?:,[0-9]{0,9})?)\})\??)"
    r"|(?P<group>\((?:\?:|\?<[A-Za-z_]\w*>|(?!\?)))"
    r"|(?P<assertion>[|^$]|\\b)"
    r"|\[(?P<negation>\^?+)(?P<members>(?:\\.|[^\]\\])*+)\]"
    rf"|{CHARACTER}",
    re.DOTALL,
)
INVALID = "The pattern is not valid in JavaScript."


def escape_literal(text: str) -> str:
    """Return an RE2 pattern that matches exactly `text`."""
    escaped = re.sub(r"[][\\.+*?(){}|^$]", r"\\\g<0>", text)
    return re.sub(r"[\x00-\x1f]", lambda match: rf"\x{ord(match[0]):02x}", escaped)


def validate_pattern_length(pattern: str) -> str:
    """Return `pattern`. Raises UnsupportedFeatureError if it exceeds `MAX_PATTERN_LENGTH`."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise UnsupportedFeatureError(
            f"The pattern is longer than {MAX_PATTERN_LENGTH:,} characters."
        )
    return pattern


def translate_pattern_to_re2(pattern: str, unicode: bool = False) -> str:
    """Translate the JavaScript `pattern` to RE2 syntax.

    The result is for the `regex` scorer with `unicode: false` or, if `unicode` is true, for a JSON
    Schema.

    Raises:
        UnsupportedFeatureError: The pattern is invalid, too large, or has no RE2 equivalent.
    """
    parts: list[str] = []
    group_repetitions = [1]  # the largest product of nested repetitions in each open group
    atom_repetitions = 0  # the same for the preceding atom; 0 if there is nothing to quantify
    for token in TOKEN.finditer(pattern):
        if token["quantifier"]:
            if not atom_repetitions:
                raise UnsupportedFeatureError(INVALID)
            quantifier, count = _translate_quantifier(token)
            group_repetitions[-1] = max(group_repetitions[-1], atom_repetitions * count)
            if group_repetitions[-1] > MAX_REPETITIONS:
                raise UnsupportedFeatureError(
                    f"RE2 allows at most {MAX_REPETITIONS:,} repetitions."
                )
            parts.append(quantifier)
            atom_repetitions = 0
        elif token["group"]:
            parts.append("(")
            group_repetitions.append(1)
            atom_repetitions = 0
        elif token[0] == ")":
            atom_repetitions = group_repetitions.pop()
            if not group_repetitions:
                raise UnsupportedFeatureError(INVALID)
            group_repetitions[-1] = max(group_repetitions[-1], atom_repetitions)
            parts.append(")")
        elif token["assertion"]:
            if unicode and token[0] == r"\b":
                raise UnsupportedFeatureError(r"`\b` in a schema's pattern is not ASCII-only here.")
            parts.append(token[0])
            atom_repetitions = 0
        else:
            parts.append(_translate_atom(token, unicode))
            atom_repetitions = 1
    if len(group_repetitions) > 1:
        raise UnsupportedFeatureError(INVALID)
    if _estimate_program_size(pattern) > (MAX_SCHEMA_PROGRAM_SIZE if unicode else MAX_PROGRAM_SIZE):
        raise UnsupportedFeatureError(
            "The pattern may be too large for RE2. Lower its repetition counts."
        )
    return validate_pattern_length("".join(parts))


def _estimate_program_size(pattern: str) -> int:
    """Return an upper bound on the number of RE2 instructions for a valid `pattern`."""
    group_sizes = [0]  # one entry for each open group
    atom_size = 0
    for token in TOKEN.finditer(pattern):
        if token["group"]:
            group_sizes.append(2)
        elif token["quantifier"]:  # RE2 emits a copy of the atom, and a branch, per repetition
            _, count = _translate_quantifier(token)
            group_sizes[-1] += (atom_size + 2) * count - atom_size
        else:
            atom_size = group_sizes.pop() if token[0] == ")" else _estimate_atom_size(token)
            group_sizes[-1] += atom_size
    return group_sizes[0]


def _estimate_atom_size(token: re.Match[str]) -> int:
    """Return an upper bound on the RE2 instructions for one character or character class."""
    if token[0] == ".":
        return 40
    size = 20 if token["negation"] else 0
    for first, last in CLASS_MEMBER.findall(token["members"] or token[0]):
        member = first + last
        if re.search(r"\\[sSDW]", member):
            size += 70
        elif re.search(r"\\[ux]|[^\x00-\x7f]", member):  # several UTF-8 byte ranges
            size += 50 if last else 20
        else:
            size += 8 if "\\" in member else 2
    return size


def _translate_quantifier(token: re.Match[str]) -> tuple[str, int]:
    """Return the quantifier without its lazy modifier, and its largest bound."""
    if not token["bounds"]:
        return token[0][0], 1
    bounds = [int(bound) for bound in token["bounds"].split(",") if bound]
    if bounds != sorted(bounds):
        raise UnsupportedFeatureError(INVALID)
    open_end = "," * token["bounds"].endswith(",")
    return "{" + ",".join(map(str, bounds)) + open_end + "}", max(1, *bounds)


def _translate_atom(token: re.Match[str], unicode: bool) -> str:
    if token[0] == "(":
        raise UnsupportedFeatureError("Look-around and inline flags are not translated.")
    if token[0] in ("[", "\\"):
        raise UnsupportedFeatureError(INVALID)
    if token[0] == ".":
        return r"[^\n\r\x{2028}\x{2029}]"
    if token[0] == r"\S":
        return f"[^{SPACE}]"
    if token[0] in CLASS_ESCAPES:
        return f"[{CLASS_ESCAPES[token[0]]}]"
    if token["members"] is None:
        return escape_literal(_unescape_character(token[0]))
    if not token["members"]:
        return "(?s:.)" if token["negation"] else r"[^\x00-\x{10ffff}]"
    ranges = CLASS_MEMBER.findall(token["members"])
    members = (_translate_character_class_member(first, last, unicode) for first, last in ranges)
    return f"[{token['negation']}{''.join(members)}]"


def _translate_character_class_member(first: str, last: str, unicode: bool) -> str:
    def translate_endpoint(source: str) -> str:
        if source in CLASS_ESCAPES:
            return CLASS_ESCAPES[source]
        return escape_literal(_unescape_character(source)).replace("-", r"\-").replace(":", r"\:")

    if not last:
        return translate_endpoint(first)
    if first in CLASS_ESCAPES or last in CLASS_ESCAPES:  # the hyphen is then a literal
        return rf"{translate_endpoint(first)}\-{translate_endpoint(last)}"
    low, high = _unescape_character(first), _unescape_character(last)
    if low > high or (high > "\uffff" and not unicode):
        raise UnsupportedFeatureError(INVALID)
    # With `unicode: false`, the service represents surrogates by these code points.
    surrogates = r"\x{f0000}-\x{f07ff}" * (not unicode and low < "\ud800" < high)
    return f"{translate_endpoint(first)}-{translate_endpoint(last)}{surrogates}"


def _unescape_character(source: str) -> str:
    if len(source) == 1:
        return source
    if len(source) > 2 and not 0xD800 <= (code_point := int(source[2:], 16)) <= 0xDFFF:
        return chr(code_point)
    if source[1] in CONTROL_ESCAPES:
        return CONTROL_ESCAPES[source[1]]
    if source[1].isalnum():
        raise UnsupportedFeatureError(f"The escape {source} is not translated.")
    return source[1]
