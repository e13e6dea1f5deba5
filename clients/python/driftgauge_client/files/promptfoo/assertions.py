"""Conversion of promptfoo assertions to scorers and gate rules."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from driftgauge_client.files.promptfoo.cells import split_comma_separated_values
from driftgauge_client.files.promptfoo.javascript import (
    UnsupportedFeatureError,
    to_javascript_json,
    to_javascript_string,
)
from driftgauge_client.files.promptfoo.patterns import (
    MAX_REPETITIONS,
    SPACE,
    escape_literal,
    translate_pattern_to_re2,
    validate_pattern_length,
)

# The client cannot import the service. A test keeps these two constants equal to the service's.
MAX_CRITERIA_LENGTH = 20_000
FIELD_PATTERNS = {
    "reference": re.compile(
        r"\b(?:the|its|given|provided|written|with|against|to|from|in|as|matches) "
        r"[`'\"{]*reference\b(?! (?:to|list|section|number|code|id|manual|book|implementation)s?\b)"
        r"|\b(?:reference|expected|gold|golden|ideal)[ _](?:answer|output|response|solution|text"
        r"|summary|translation|result)(?!s? format)|\banswer key\b"
        r"|\b(?:match(?:es)?|against|(?:agrees?|compared?|consistent) with|(?:close|equal"
        r"|equivalent|similar)(?: \w+){0,2} to) the "
        r"(?:(?:correct|right|target|model) answer|expected value)"
        r"|\bground[ _-]truth|\bgold standard"
        r"|\bder referenz\b|\breferenzantwort|\bmusterlösung|\b(?:la|de) référence\b"
        r"|\b(?:la|de|da|à) refer[eê]ncia\b|\bdi riferimento|\bэталон"
        r"|参考答案|与参考|标准答案|模範解答",
        re.IGNORECASE,
    ),
    "contexts": re.compile(
        r"\b(?:the|its|given|provided|supplied|retriev\w+)[ _][`'\"{]*contexts?\b"
        r"(?! (?:of|in which|window))|\b(?:in|by|from|on) contexts\b"
        r"|\bretrieved (?:passage|document|chunk|source|text)"
        r"|\b(?:dem|den|vom) kontext\b|\bpar le contexte\b|\b(?:por el|pelo) contexto\b|检索到的",
        re.IGNORECASE,
    ),
}


def validate_rubric_criteria(criteria: str) -> None:
    """Raise UnsupportedFeatureError if the service's `rubric` would reject `criteria`.

    It rejects criteria that are too long, or that mention a field which imported cases lack.
    """
    if len(criteria) > MAX_CRITERIA_LENGTH:
        raise UnsupportedFeatureError(
            f"Its value is longer than {MAX_CRITERIA_LENGTH:,} characters."
        )
    for field_name, pattern in FIELD_PATTERNS.items():
        if match := pattern.search(criteria):
            raise UnsupportedFeatureError(
                f"A `rubric` that mentions {match[0]!r} requires `{field_name}` in the case. "
                "Add both to the case, or reword the value."
            )


VALUE_KEYWORDS = (
    *("type", "enum", "const", "required", "uniqueItems", "multipleOf", "minimum", "maximum"),
    *("exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"),
    *("minProperties", "maxProperties", "title", "description", "default", "examples", "$comment"),
)
SUBSCHEMA_KEYWORDS = (
    *("items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"),
)


def translate_ajv_schema(schema: Any) -> Any:
    """Translate an Ajv (draft 7) `schema` to a draft 2020-12 schema with the same verdicts.

    Raises:
        UnsupportedFeatureError: A keyword, such as `format`, would be validated differently.
    """
    if isinstance(schema, bool):
        return schema
    if not isinstance(schema, dict):
        raise UnsupportedFeatureError("Its schema, or a subschema, is not an object.")
    translated: dict[str, object] = {}
    for keyword, value in schema.items():
        match keyword, value:
            case "$schema", str() if "/draft-07/" in value:
                continue
            case "$ref", str() if value.startswith("#"):
                translated[keyword] = value
            case "pattern", str():
                translated[keyword] = translate_pattern_to_re2(value, unicode=True)
            case "properties" | "definitions" | "$defs", dict():
                translated[keyword] = {
                    key: translate_ajv_schema(subschema) for key, subschema in value.items()
                }
            case "allOf" | "anyOf" | "oneOf", list():
                translated[keyword] = [translate_ajv_schema(subschema) for subschema in value]
            case _ if keyword in SUBSCHEMA_KEYWORDS:
                translated[keyword] = translate_ajv_schema(value)
            case _ if keyword in VALUE_KEYWORDS:
                to_javascript_json(value)  # rejects dates
                translated[keyword] = value
            case _:
                raise UnsupportedFeatureError(
                    f"The schema keyword `{keyword}` is not checked as Ajv checks it."
                )
    return translated


MAX_VALUE_COUNT = 1_000  # the service's limit on a list of strings
CONTAINS = re.compile(r"(i?)contains(?:-(all|any))?")
# Assertion types with a continuous score: the equivalent scorer and promptfoo's default threshold.
GRADED_ASSERTIONS = {
    "similar": ({"type": "cosine"}, 0.75),
    "similar:cosine": ({"type": "cosine"}, 0.75),
    "bleu": ({"type": "bleu"}, 0.5),
    "rouge-n": ({"type": "rouge", "variant": "rouge1"}, 0.75),
    "context-faithfulness": ({"type": "faithfulness"}, 0.5),
    "context-recall": ({"type": "context_recall"}, 0.5),
}
MIGRATION_HINTS = {
    "javascript": "Write it as a `python` scorer.",
    "python": "Write it as a `python` scorer, which takes the case with its output.",
    "latency": "Gate on `seconds` or `seconds_p95`.",
    "cost": "Gate on `cost_usd`.",
    "contains-json": "Use `json` with `extract`.",
    "g-eval": "Use `g_eval`.",
    "answer-relevance": "Give the cases an `input`, and use `answer_relevance`.",
    "context-relevance": "Give the cases an `input`, and use `context_relevance`.",
    "levenshtein": "`ioo` is the nearest scorer.",
    "rouge-l": "`rouge` is the nearest scorer.",
    "moderation": "`toxicity` is the nearest scorer.",
}


@dataclass(frozen=True, slots=True)
class ImportedCheck:
    """A scorer's options, and the gate rule on its mean: `limit` is "min" or "max"."""

    scorer: Mapping[str, object]
    limit: str = "min"
    threshold: float = 1
    case_fields: Mapping[str, object] = field(default_factory=dict)  # that the scorer reads
    is_graded: bool = False
    difference: str = ""  # why its verdict can differ from promptfoo's


def convert_assertion(
    assertion_type: str, value: Any, threshold: float | None, context: object
) -> ImportedCheck:
    """Return the scorer and gate limit that are equivalent to a promptfoo assertion.

    Args:
        assertion_type: The assertion's `type`, with any `not-` prefix.
        value: Its rendered `value`.
        threshold: Its `threshold`, or None for promptfoo's default.
        context: The test's `context` variable.

    Raises:
        UnsupportedFeatureError: No scorer is equivalent.
    """
    if assertion_type in GRADED_ASSERTIONS:
        scorer, default_threshold = GRADED_ASSERTIONS[assertion_type]
        case_fields: dict[str, object] = {}
        if assertion_type != "context-faithfulness":
            case_fields["reference"] = _require_texts(value)
        if assertion_type.startswith("context-"):
            case_fields["contexts"] = _require_texts(
                context if isinstance(context, list) else [context]
            )
        difference = (
            f"`{scorer['type']}` computes its own score, and the threshold applies to the mean, "
            "not to each test."
        )
        minimum = default_threshold if threshold is None else threshold
        return ImportedCheck(
            scorer, "min", minimum, case_fields, is_graded=True, difference=difference
        )
    base_type = assertion_type.removeprefix("not-")
    check = _convert_pass_fail_assertion(base_type, value)
    if assertion_type == base_type:
        return check
    if check.scorer["type"] == "contains" and check.scorer.get("match") != "all":
        options = {key: option for key, option in check.scorer.items() if key != "match"}
        return ImportedCheck(options | {"type": "not_contains"})
    if check.scorer["type"] in ("rubric", "correctness"):
        raise UnsupportedFeatureError("Write a `rubric` whose criteria state the negation.")
    return replace(check, scorer={**check.scorer, "better": "lower"}, limit="max", threshold=0)


def _convert_pass_fail_assertion(assertion_type: str, value: Any) -> ImportedCheck:
    if contains := CONTAINS.fullmatch(assertion_type):
        return ImportedCheck(_convert_contains(value, contains[2], bool(contains[1])))
    match assertion_type, value:
        case "equals", dict() | list():
            return ImportedCheck({"type": "json", "schema": translate_ajv_schema({"const": value})})
        case "equals", str() | int() | float():
            return ImportedCheck(
                {"type": "exact", "value": to_javascript_string(value), "verbatim": True}
            )
        case "starts-with", str() if value:
            pattern = validate_pattern_length("^" + escape_literal(to_javascript_string(value)))
            return ImportedCheck({"type": "regex", "pattern": pattern, "unicode": False})
        case "regex", str() if value:
            pattern = translate_pattern_to_re2(to_javascript_string(value))
            return ImportedCheck({"type": "regex", "pattern": pattern, "unicode": False})
        case "is-json", None | "":
            return ImportedCheck({"type": "json"})
        case "is-json", dict():
            return ImportedCheck({"type": "json", "schema": translate_ajv_schema(value)})
        case "is-refusal", _:
            difference = "`refusal` does not use promptfoo's list of phrases."
            return ImportedCheck({"type": "refusal", "better": "higher"}, difference=difference)
        case "word-count", str() | int() | dict():
            pattern = _build_word_count_pattern(value)
            return ImportedCheck({"type": "regex", "pattern": pattern, "unicode": False})
        case "llm-rubric" | "model-graded-closedqa", str() if value.strip():
            validate_rubric_criteria(value)
            return ImportedCheck({"type": "rubric", "criteria": value})
        case "factuality" | "model-graded-factuality", str() if value.strip():
            difference = "`correctness` fails an incomplete answer, which promptfoo passes."
            return ImportedCheck(
                {"type": "correctness"}, case_fields={"reference": value}, difference=difference
            )
    raise UnsupportedFeatureError(MIGRATION_HINTS.get(assertion_type, "No scorer is equivalent."))


def _convert_contains(value: Any, match: str | None, ignore_case: bool) -> dict[str, object]:
    options: dict[str, object] = {"type": "contains"}
    if match and isinstance(value, str | list):
        entries = (
            value
            if isinstance(value, list)
            else split_comma_separated_values(to_javascript_string(value))
        )
        options |= {
            "value": _require_texts([to_javascript_string(entry) for entry in entries]),
            "match": match,
        }
    elif not match and isinstance(value, str | int | float) and not isinstance(value, bool):
        options["value"] = _require_texts(to_javascript_string(value))
    else:
        raise UnsupportedFeatureError("promptfoo rejects a value of this type.")
    return options | ({"ignore_case": True} if ignore_case else {}) | {"verbatim": True}


def _build_word_count_pattern(value: Any) -> str:
    """Return a pattern that counts words as promptfoo does. `length` would omit punctuation."""
    if isinstance(value, str) and re.fullmatch("[0-9]{1,9}", value):
        value = int(value)
    bounds = value if isinstance(value, dict) else {"min": value, "max": value}
    counts = [bounds[key] for key in ("min", "max") if key in bounds]
    in_range = all(type(count) is int and 0 <= count <= MAX_REPETITIONS for count in counts)
    if not (counts and in_range and counts == sorted(counts)):
        raise UnsupportedFeatureError(
            f"Its bounds are not integers from 0 to {MAX_REPETITIONS:,} in order. Use `length`."
        )
    repetitions = f"{{{bounds.get('min', 0)},{bounds.get('max', '')}}}"
    return f"^[{SPACE}]*(?:[^{SPACE}]+(?:[{SPACE}]+|$)){repetitions}$"


def _require_texts(value: object) -> object:
    texts = value if isinstance(value, list) else [value]
    if not (texts and all(isinstance(text, str) and text for text in texts)):
        raise UnsupportedFeatureError("A required string is missing or empty.")
    if len(texts) > MAX_VALUE_COUNT:
        raise UnsupportedFeatureError(f"It has more than {MAX_VALUE_COUNT:,} values.")
    return value
