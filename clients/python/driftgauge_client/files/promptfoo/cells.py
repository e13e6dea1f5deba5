"""The assertion syntax of promptfoo's `__expected` columns."""

import re
from contextlib import suppress

from driftgauge_client.files.promptfoo.javascript import WHITESPACE, UnsupportedFeatureError

# Every assertion type of promptfoo 0.126. Any other cell is the expected output itself.
ASSERTION_TYPES = (
    r"i?contains(?:-all|-any)?|(?:contains|is)-(?:html|json|sql|xml)|equals|regex|starts-with"
    r"|word-count|is-refusal|is-valid-(?:function|openai-function|openai-tools)-call"
    r"|(?:agent|llm|search)-rubric|model-graded-(?:closedqa|factuality)|factuality|g-eval|pi"
    r"|(?:answer|context|conversation)-relevance|context-(?:faithfulness|recall)|classifier"
    r"|similar(?::(?:cosine|dot|euclidean))?|bleu|gleu|meteor|rouge-[lns]|levenshtein|moderation"
    r"|cost|latency|finish-reason|guardrails|perplexity(?:-score)?|javascript|python|ruby|webhook"
    r"|tool-call-f1|skill-used|trace-(?:error-spans|span-count|span-duration)"
    r"|trajectory:(?:goal-success|tool-args-match|step-count|tool-sequence|tool-used)"
)
ASSERTION_CELL = re.compile(
    rf"((?:not-)?({ASSERTION_TYPES}))(?:\(([0-9]+(?:\.[0-9]+)?)\))?(?::(.*))?", re.DOTALL
)
ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
# These differ from the defaults of a YAML configuration.
DEFAULT_THRESHOLDS = {
    "similar": 0.8,
    "rouge-n": 0.75,
    "context-faithfulness": 0.75,
    "context-recall": 0.75,
}
LIST_FIELD = re.compile(
    rf'[{WHITESPACE},]*+(?:"(?P<quoted>(?:\\["\\]|""|[^"])*+)"[{WHITESPACE}]*(?=,|\Z)'
    r'|(?P<unquoted>[^",][^,]*)|\Z)'
)


def parse_assertion_cell(cell: str) -> dict[str, object]:
    """Parse an `__expected` cell as an assertion. Unrecognized text is an `equals` value."""
    cell = cell.strip(WHITESPACE)
    prefix, colon, rest = cell.partition(":")
    if colon and prefix in ALIASES:
        return {"type": ALIASES[prefix], "value": rest}
    if not (match := ASSERTION_CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    assertion_type, base_type, threshold, value = match.groups()
    assertion: dict[str, object] = {"type": assertion_type}
    if value is not None:
        assertion["value"] = value.strip(WHITESPACE)
    if threshold or base_type in DEFAULT_THRESHOLDS:
        assertion["threshold"] = float(threshold or DEFAULT_THRESHOLDS[base_type])
    if value and base_type.endswith(("-all", "-any")):
        # The list is split before its entries are rendered. A syntax error is reported later.
        with suppress(UnsupportedFeatureError):
            assertion["value"] = split_comma_separated_values(value)
    return assertion


def split_comma_separated_values(text: str) -> list[str]:
    """Split a comma-separated list, in which a quoted field may contain commas.

    Raises:
        UnsupportedFeatureError: A quoted field is malformed.
    """
    values, position = [], 0
    while position < len(text):
        if not (match := LIST_FIELD.match(text, position)):
            raise UnsupportedFeatureError(
                "A quoted value is not terminated, or no comma follows it."
            )
        if match["quoted"] is not None:
            values.append(re.sub(r'\\["\\]|""', lambda escape: escape[0][1], match["quoted"]))
        elif match["unquoted"]:
            values.append(match["unquoted"].strip(WHITESPACE))
        position = match.end()
    return values
