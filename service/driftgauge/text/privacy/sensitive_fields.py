"""Detection of values that are sensitive because of their field name: `password: hunter2`."""

import re
from collections.abc import Iterator
from functools import lru_cache

import re2

# `_` stands for an optional separator. A name in <> must not be the end of a longer word.
_NAMES_BY_KIND = {
    "password": "pass_(?:word|wd|phrase|code|wort)|kennwort|contraseña|mot_de_passe|密码|パスワード"
    "|(?:security|verification|recovery|backup|access|auth|mfa|2fa)_(?:code|answer)"
    "|(?:seed|recovery)_phrase|<pwd|pw|pass|pin|otp|totp|cvv|cvc|senha>",
    "api_key": "(?:api|access|secret|private|auth|signing|encryption|license|subscription|master"
    "|account|client|app|service|session|ssh)_key|secret|token(?!s)|(?:access|api|auth)_tokens"
    "|authori[sz]ation|credential|cookie|connection_string|<auth|bearer|jwt|pat|dsn>",
    "ssn": "social_security|(?:tax|national)_id|<ssn|itin>",
    "card": "(?:credit|debit|payment)_card|(?:card|cc)_(?:number|num|no)",
    "account": "(?:account|routing|passport)_(?:number|num|no)|bank_account|drivers?_licen[cs]e"
    "|<iban|passport>",
    "birth_date": "date_of_birth|birth_(?:date|day)|<dob>",
    "phone": "(?:tele)?phone|<mobile|tel|fax|msisdn>",
}
_WORD_START = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
_SUFFIX = (
    r"(?:s|_(?:value|number|num|no|code|id|hash|plain|text|string|header|base64|b64|old|new"
    r"|confirm|confirmation|again|prod|dev|last_4|v?\d{1,2})){0,2}"
)


def _expand_name_shorthand_to_regex(names: str) -> str:
    source = names.replace(">", ")").replace("<", f"{_WORD_START}(?:")
    return source.replace("_", "[ _.-]?")


def _build_prefilter_pattern(names: str) -> str:
    """Return an RE2 pattern, without lookaround, that matches wherever `names` does."""
    names, _, words = names.replace("(?!s)", "").removesuffix(">").partition("|<")
    alternatives = [
        f"(?:^|[^a-z]){word}|(?-i:{word[0].upper()}){word[1:]}" for word in words.split("|") if word
    ]
    return _expand_name_shorthand_to_regex("|".join([names, *alternatives]))


# RE2 scans for a name much faster than `_ASSIGNMENT`, and most texts have none.
_NAME_PREFILTER = re2.Set.SearchSet()
_ANY_NAME = "|".join(map(_build_prefilter_pattern, _NAMES_BY_KIND.values()))
# The final boundary rejects words that only start with a name, such as "patient" and "author".
_NAME_PREFILTER.Add(f"(?i)(?:{_ANY_NAME}){_expand_name_shorthand_to_regex(_SUFFIX)}(?:[^a-z]|$)")
_NAME_PREFILTER.Compile()
_KIND_GROUPS = "|".join(
    f"(?P<{kind}>{_expand_name_shorthand_to_regex(names)})"
    for kind, names in _NAMES_BY_KIND.items()
)
_NAME = f"(?:{_KIND_GROUPS}){_expand_name_shorthand_to_regex(_SUFFIX)}"
# Patterns that contain `_NAME` are slow to compile, so `re` compiles and caches them on first use.
_FIELD_NAME = rf"(?i){_NAME}[\W_]{{0,3}}$"
# The parts of `_ASSIGNMENT`, in verbose syntax.
_OPERATOR = r"""(?P<operator>[\\"'`*\]]{0,8}[ \t]{0,8}(?:=>|[:=：>]|是|は))"""
_OWNER_PHRASE = r"(?:\ (?:for|to|of|on)(?:\ [\w.@'-]{1,40}){1,4}?)"  # " for the admin account"
_LINKING_VERB = r"""
    (?:\ (?:is|was|ist|es|est)(?:\ (?:now|still))?|'s|\ (?:(?:has\ been|is|was)\ )?
    (?:set|reset|changed)\ to|(?P<preposition>\ to))(?::|(?=\s))
"""
_QUOTED_VALUE = r"""(?P<quote>\\{0,7}["'`])(?P<quoted>[^\n]{1,4096}?)(?<!\\)(?P=quote)"""
_UNQUOTED_VALUE = r"""[\\"'`“‘]{0,8}(?P<unquoted>[^\s"`“”<\[{\\][^\s"`”<\\，。]{0,4095})"""
_ASSIGNMENT = rf"""(?ix){_NAME}
    (?:{_OPERATOR} | {_OWNER_PHRASE}?{_LINKING_VERB} | (?P<adjacent>(?=\ )))
    \*{{0,2}}\s{{0,8}}(?:(?:bearer|basic)\ )?
    (?={_QUOTED_VALUE} | {_UNQUOTED_VALUE})"""
_VALUE_BEFORE_NAME = (
    rf"(?im)(?<!\S)(?P<value>\S{{4,256}}) (?:is|was) (?:my|our) (?:\w{{1,20}} )?{_NAME}(?=[.,;!]|$)"
)
_USER_OPTION = re.compile(r"(?<!\S)(?:-u|--user)[ =][\"']?[^\s:]{1,256}:(?!\d+\b)([^\s\"']{4,256})")
_MENTIONED_NAME = rf"(?i){_NAME}\b"
_PRONOUN = re.compile(r"(?i)\W*(?:this|that|here|there|what|which|where|when|below|above)")
_ACKNOWLEDGEMENT = re.compile(r"(?i)(?:okay|sure|thanks|done|nope|never|what|hello|sorry)\W*")
_NEXT_PARAMETER = re.compile(r"[&;,][\w.-]{1,40}=")
_CLAUSE = re.compile(r"(?:(?! (?:and|but|so|please)\b)[^\n,.;!?\"<\\]){1,120}")
_DIGIT_GROUPS = re.compile(r"\+?\(?\d(?:[ ()./-]{0,2}\d){2,33}(?!\w)")
_WORD = re.compile(r"[^\W\d_][a-zà-ÿ'-]{0,19}")
# "The password is incorrect" describes a password and does not contain one.
_DESCRIPTION = re.compile(
    r"(?i)(?:not|no|an?|the|too|at|in|on|to|now|still|also|only|very|being|what|that|your|my|this"
    r"|it|wrong|(?:in)?valid|incorrect|correct(?! \w)|required|missing|expired|reset|changed|weak"
    r"|strong|case|sent|stored|used|safe|secure|empty|locked|null|none|true|false|string|str"
    r"|about|never|\w{2,12}n't)\b(?![-_\d])"
)


@lru_cache(maxsize=1024)
def classify_sensitive_field_name(name: str) -> str | None:
    """Return the kind of sensitive value for the field `name`, in any case convention, or None."""
    match = re.search(_FIELD_NAME, name)
    return _get_kind(match) if match else None


def find_sensitive_value_spans(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and kind of each value that follows a sensitive name in `text`."""
    if "-u" in text:
        for match in _USER_OPTION.finditer(text):
            yield *match.span(1), "password"
    if not _NAME_PREFILTER.Match(text.encode(errors="replace")):
        return
    for match in re.finditer(_VALUE_BEFORE_NAME, text):
        if not _PRONOUN.fullmatch(match["value"]):
            yield *match.span("value"), _get_kind(match)
    for match in re.finditer(_ASSIGNMENT, text):
        kind = _get_kind(match)
        if match["quoted"]:
            is_value = match["adjacent"] is None or not _WORD.fullmatch(match["quoted"])
            if is_value and not match["quoted"].startswith("["):
                yield *match.span("quoted"), kind
        elif length := len(_parse_unquoted_value(match, kind)):
            yield match.start("unquoted"), match.start("unquoted") + length, kind


def classify_sensitive_answer(question: str, answer: str) -> str | None:
    """Return the kind of sensitive value that `question` names, if `answer` is only a value."""
    answer = answer.strip().rstrip(".")
    if not 3 <= len(answer) <= 256 or _ACKNOWLEDGEMENT.fullmatch(answer):
        return None
    is_number = _DIGIT_GROUPS.fullmatch(answer)
    if not is_number and (len(answer) < 4 or len(answer.split()) > 1):
        return None
    kinds = [_get_kind(match) for match in re.finditer(_MENTIONED_NAME, question[-300:])]
    if not any(map(str.isdigit, answer)):
        kinds = [kind for kind in kinds if kind in ("password", "api_key")]
    return kinds[-1] if kinds else None


def _get_kind(match: re.Match[str]) -> str:
    return next(kind for kind in _NAMES_BY_KIND if match[kind])


def _parse_unquoted_value(match: re.Match[str], kind: str) -> str:
    """Return the value at the group `unquoted` of `match`, or "" if it is ordinary prose."""
    text, start = match.string, match.start("unquoted")
    value = _NEXT_PARAMETER.split(match["unquoted"])[0].rstrip(".,;:?)]}'’*")
    has_digit = any(map(str.isdigit, value))
    if (digits := _DIGIT_GROUPS.match(text, start)) and len(digits[0]) >= len(value):
        value = digits[0]
    if match["adjacent"] is not None or match["preposition"]:
        return value if has_digit and len(value) >= (4 if kind == "password" else 8) else ""
    if kind not in ("password", "api_key"):
        return value if has_digit and len(value) >= 4 else ""
    if not _WORD.fullmatch(value.rstrip("!")):
        return value if len(value) >= 3 else ""
    if _DESCRIPTION.match(text, start):
        return ""
    if kind == "password" and "=" not in match[0] and (clause := _CLAUSE.match(text, start)):
        return max(value, clause[0].rstrip(), key=len)  # a passphrase contains spaces
    return value if match["operator"] or len(value) >= 12 else ""
