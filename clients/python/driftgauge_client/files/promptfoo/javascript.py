"""JavaScript's scalar types and string coercion, which promptfoo applies to its configuration."""

import json
import math
import re
from decimal import Decimal
from typing import Any

from driftgauge_client.files.scalars import NULLS, UnquotedScalar

# The characters that `\s` matches and `trim` removes.
WHITESPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
BOOLEAN = re.compile(r"true|True|TRUE|false|False|FALSE")
DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
RADIX_INTEGER = re.compile(r"0(x[0-9a-fA-F]+|o[0-7]+)")
DATE_OR_NON_FINITE = re.compile(
    r"\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d.*|[-+]?\.(inf|nan)", re.I
)
MAX_SAFE_INTEGER = 2**53


class UnsupportedFeatureError(Exception):
    """A part of the configuration has no equivalent in a suite. The message says why."""


def resolve_js_yaml_scalars(tree: Any) -> Any:
    """Resolve unquoted scalars as js-yaml does, except for dates and non-finite numbers."""
    if isinstance(tree, list):
        return [resolve_js_yaml_scalars(entry) for entry in tree]
    if isinstance(tree, dict):
        return {key: resolve_js_yaml_scalars(value) for key, value in tree.items()}
    if not isinstance(tree, UnquotedScalar) or DATE_OR_NON_FINITE.fullmatch(tree):
        return tree
    if tree in NULLS:
        return None
    if BOOLEAN.fullmatch(tree):
        return tree.lower() == "true"
    if RADIX_INTEGER.fullmatch(tree):
        return int(tree, 0)
    if DECIMAL.fullmatch(tree) and math.isfinite(number := float(tree)):
        return int(number) if number.is_integer() and abs(number) <= MAX_SAFE_INTEGER else number
    return str(tree)


def to_javascript_string(value: object) -> str:
    """Return `String(value)`. Raises UnsupportedFeatureError for an object or a date."""
    match value:
        case UnquotedScalar():
            raise UnsupportedFeatureError(
                f"promptfoo does not read the unquoted {value} as a string. Quote it."
            )
        case str():
            return value
        case list():
            return ",".join("" if entry is None else to_javascript_string(entry) for entry in value)
        case dict():
            raise UnsupportedFeatureError("An object is used as a string.")
        case float() if 1e-6 <= abs(value) < 1e21:
            return format(Decimal(repr(value)), "f").removesuffix(".0")
        case float():
            return re.sub(r"e([-+])0*", r"e\1", repr(value))
    return json.dumps(value)


def to_javascript_json(value: object) -> str:
    """Return `JSON.stringify(value)`. Raises UnsupportedFeatureError for a date."""
    if isinstance(value, list):
        return f"[{','.join(map(to_javascript_json, value))}]"
    if isinstance(value, dict):
        # An object enumerates its integer keys first, in ascending order.
        keys = sorted(value, key=lambda k: int(k) if re.fullmatch("0|[1-9][0-9]{0,8}", k) else 1e9)
        return (
            "{"
            + ",".join(
                f"{to_javascript_json(key)}:{to_javascript_json(value[key])}" for key in keys
            )
            + "}"
        )
    text = to_javascript_string(value)
    return json.dumps(text, ensure_ascii=False) if isinstance(value, str) else text
