r"""Untrusted regular expressions, run on RE2 in linear time.

RE2's `\w`, `\d`, `\s` and `\b` are ASCII-only, and it has no look-around to emulate Unicode ones.
In non-ASCII text, each character is therefore wrapped in two copies of an ASCII guard character of
the same class: `é1` becomes `aéa010`. The pattern is rewritten to consume these triplets, and to
test those four escapes against the guards.
"""

import re
import unicodedata
from functools import lru_cache
from typing import Any, override

import re2

MAX_PATTERN_CHARACTERS = 10_000

_GUARD, _ANY = r"[\x00-\x7f]", "(?s:.)"
_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]{1,3}|.)"
_MEMBER = re.compile(rf"\[:\^?\w+:\]|\\[wWdDsS]|(?:{_ESCAPE}|.)(?:-(?:{_ESCAPE}|[^\]]))?", re.S)
_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)"
    r"|(?P<syntax>\\[bBAz]|\(\?P?<\w+>|\(\?[-a-zA-Z]*[:)]|\{\d+(?:,\d*)?\}|[()|*+?^$])"
    rf"|\[(?P<negated>\^?+)(?P<members>\]?+(?:\[:\^?\w+:\]|{_ESCAPE}|[^\]])*+)\]"
    rf"|{_ESCAPE}|.",
    re.DOTALL,
)
_SHORTHAND_CLASS = re.compile(r"\\[wWdDsS]")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Pattern:
    """A Unicode-aware RE2 pattern. The constructor raises ValueError if it is invalid."""

    def __init__(self, pattern: str, ignore_case: bool) -> None:
        self._plain = _compile_re2(pattern, ignore_case, 1 << 20)
        self._guarded = None
        if re.search(r"\\[wWdDsSbB]", pattern):
            guarded_pattern = _TOKEN.sub(_rewrite_token_for_guarded_text, pattern)
            rewritten = rf"\A(?:{_GUARD}{_ANY}{_GUARD})*?({guarded_pattern})"
            self._guarded = _compile_re2(rewritten, ignore_case, 4 << 20)

    def search(self, text: str) -> str | None:
        """Return the first match, or its first participating group; None if there is no match."""
        if self._guarded is None or text.isascii():
            match, match_group, stride = self._plain.search(text), 0, 1
        else:
            guards = {ord(character): _wrap_in_guards(character) for character in set(text)}
            match, match_group, stride = self._guarded.search(text.translate(guards)), 1, 3
        if match is None:
            return None
        spans = (match.span(match_group + 1 + group) for group in range(self._plain.groups))
        start, end = next((span for span in spans if span[0] >= 0), match.span(match_group))
        return text[start // stride : end // stride]


class CodeUnitPattern(Pattern):
    """A pattern with RE2's ASCII classes, which matches UTF-16 code units."""

    def __init__(self, pattern: str, ignore_case: bool) -> None:
        self._plain = _compile_re2(_encode_astral_as_surrogate_pairs(pattern), ignore_case, 4 << 20)
        self._guarded = None

    @override
    def search(self, text: str) -> str | None:
        return super().search(_encode_astral_as_surrogate_pairs(text))


def _encode_astral_as_surrogate_pairs(text: str) -> str:
    """Replace each astral character by its surrogate pair, offset to U+F0000 to be valid UTF-8."""

    def encode_pair(match: re.Match[str]) -> str:
        high, low = divmod(ord(match[0]) - 0x10000, 0x400)
        return chr(0xF0000 + high) + chr(0xF0400 + low)

    return _ASTRAL.sub(encode_pair, text)


@lru_cache(maxsize=128)
def compile_pattern(
    pattern: str, ignore_case: bool = False, capture_groups: bool = False, unicode: bool = True
) -> Pattern:
    """Return the compiled `pattern`, or raise ValueError if it is invalid.

    Groups are slow, so they capture only with `capture_groups`. If `unicode` is false, classes are
    ASCII-only and the pattern matches UTF-16 code units.
    """
    if not unicode:
        return CodeUnitPattern(pattern, ignore_case)
    if not capture_groups:
        _compile_re2(pattern, ignore_case, 1 << 20)  # so errors quote the original pattern
        pattern = _TOKEN.sub(_make_non_capturing, pattern)
    return Pattern(pattern, ignore_case)


def _compile_re2(pattern: str, ignore_case: bool, max_memory_bytes: int) -> Any:
    options = re2.Options()
    options.log_errors = False  # RE2 would write the caller's pattern to the log
    options.case_sensitive = not ignore_case
    options.max_mem = max_memory_bytes
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        detail = error.args[0].decode(errors="replace")[:200]
        hint = "RE2 syntax has no look-around and no back-references."
        raise ValueError(f"Not a usable pattern ({detail}). {hint}") from None


def _make_non_capturing(token: re.Match[str]) -> str:
    return "(?:" if token[0] == "(" or token[0].startswith(("(?P<", "(?<")) else token[0]


def _wrap_in_guards(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Nd":
        guard = "0"
    elif category[0] in "LMN" or category == "Pc" or character in "\u200c\u200d":
        guard = "a"
    elif character.isspace():
        guard = "\n" if character == "\n" else " "  # `^` and `$` must still match at newlines
    else:
        guard = "!"
    return guard + character + guard


def _rewrite_token_for_guarded_text(token: re.Match[str]) -> str:
    """Translate one pattern token for a text whose characters are wrapped in guards."""
    if token["syntax"]:
        return token[0]
    if token["quoted"] is not None:
        return "".join(
            _build_triplet_pattern(_GUARD, rf"\x{{{ord(character):x}}}")
            for character in token["quoted"]
        )
    if _SHORTHAND_CLASS.fullmatch(token[0]):
        return _build_triplet_pattern(token[0], _ANY)
    members = _MEMBER.findall(token["members"] or "")
    if not (shorthands := "".join(filter(_SHORTHAND_CLASS.fullmatch, members))):
        return _build_triplet_pattern(_GUARD, token[0])
    literals = "".join(
        "\\" + member if member[0] in "-^]" else member
        for member in members
        if not _SHORTHAND_CLASS.fullmatch(member)
    )
    if token["negated"]:
        return _build_triplet_pattern(f"[^{shorthands}]", f"[^{literals}]" if literals else _ANY)
    shorthand_pattern = _build_triplet_pattern(f"[{shorthands}]", _ANY)
    return (
        f"(?:{shorthand_pattern}|{_build_triplet_pattern(_GUARD, f'[{literals}]')})"
        if literals
        else shorthand_pattern
    )


def _build_triplet_pattern(guard: str, character: str) -> str:
    return f"(?:{guard}{character}{_GUARD})"
