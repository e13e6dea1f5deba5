"""The placeholder grammar of every template: `{name}`, `{{name}}` or `{{ name }}`.

A backslash before a placeholder escapes it. All other braces are literal text. The client has a
copy of `PLACEHOLDER`, and a test keeps the two equal.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

_NAME = r"[^\W\d]\w*"
# Double braces always mark a placeholder, so `{{user.name}}` and `{{name | upper}}` are names too.
_EXPRESSION = rf"{_NAME}(?:(?:[.-]| ?\| ?)\w+)*"
# Groups: 1 is the escaping backslash, 2 the source text, and 3 or 4 the name.
PLACEHOLDER = re.compile(rf"(\\?)(\{{\{{ *({_EXPRESSION}) *\}}\}}|\{{({_NAME})\}})")


class Placeholder(NamedTuple):
    name: str
    source: str  # the placeholder's text in the template, including braces


def find_placeholders(template: str) -> list[Placeholder]:
    """Return the unescaped placeholders of `template`, in order."""
    matches = PLACEHOLDER.finditer(template)
    return [Placeholder(match[3] or match[4], match[2]) for match in matches if not match[1]]


def find_placeholder_names(template: str) -> list[str]:
    """Return the names of the unescaped placeholders of `template`, in order."""
    return [placeholder.name for placeholder in find_placeholders(template)]


def render_template(template: str, values: Mapping[str, str]) -> str:
    """Return `template` with its placeholders replaced by `values`, and its escapes removed.

    Placeholders missing from `values` are unchanged. Substituted values are not scanned again.
    """

    def fill_placeholder(match: re.Match[str]) -> str:
        escape, source, double_brace_name, single_brace_name = match.groups()
        return source if escape else values.get(double_brace_name or single_brace_name, source)

    return PLACEHOLDER.sub(fill_placeholder, template)
