"""Rendering of promptfoo prompts.

The supported subset of Nunjucks is variables, attribute paths, raw blocks and comments.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from driftgauge_client.files.promptfoo.javascript import (
    UnsupportedFeatureError,
    to_javascript_string,
)
from driftgauge_client.types import Json

VARIABLE = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}")
DELIMITER = re.compile(r"\{[{%#]|#\}")
TAG = re.compile(
    r"\{%\s*raw\s*%\}(?P<raw>.*?)\{%\s*endraw\s*%\}"
    r"|\{\{ *(?P<path>[^\W\d]\w*(?:\.[^\W\d]\w*)*) *\}\}"
    r"|(?P<comment>\{#(?!-)[^#\n]*(?<!-)#\})"
    rf"|{DELIMITER.pattern}",
    re.DOTALL,
)
RAW_TAG = re.compile(r"\{%\s*raw\s*%\}")
KEYWORDS = ("true", "false", "none", "null", "not")
GLOBALS = ("env", "range", "cycler", "joiner", "_conversation")
UNSUPPORTED = "Nunjucks beyond variables, comments and `raw` is not rendered. Rewrite it."


def render_nunjucks_template(template: str, variables: Mapping[str, object]) -> str:
    """Render `template`. Raises UnsupportedFeatureError for syntax outside the subset."""

    def render_tag(tag: re.Match[str]) -> str:
        if tag["path"]:
            value = _resolve_variable_path(tag["path"], variables)
            return "" if value is None else to_javascript_string(value)
        if tag["raw"] is not None and not RAW_TAG.search(tag["raw"]):
            return tag["raw"]
        if tag["comment"]:
            return ""
        raise UnsupportedFeatureError(UNSUPPORTED)

    return TAG.sub(render_tag, template)


def _resolve_variable_path(path: str, variables: Mapping[str, object]) -> object:
    name, *attributes = path.split(".")
    if name in KEYWORDS or (name in GLOBALS and name not in variables):
        raise UnsupportedFeatureError(UNSUPPORTED)
    value = variables.get(name)
    for attribute in attributes:
        if value is not None and not isinstance(value, dict):
            raise UnsupportedFeatureError(UNSUPPORTED)  # a built-in property, such as `length`
        value = (value or {}).get(attribute)
    return value


ROLES = ("system", "user", "assistant")
# Literal text that a suite's template could parse as a placeholder or as its escape.
PLACEHOLDER_SYNTAX = re.compile(r"\{\s*[\w{%#]|[{\\]\Z|#\}")
# promptfoo parses a rendered prompt of this shape as JSON, and fails if it is not a chat.
JSON_PROMPT = re.compile(r'\{.*\}|\[\s*(?:["{[0-9-]|true|false|null).*\]', re.DOTALL)
INVALID_CHAT = (
    "A JSON or YAML prompt must be a list of messages, each with only `role` and a string "
    "`content`, and one from the user. It is sent as text."
)


def render_prompt_as_case_fields(prompt: str, variables: Mapping[str, object]) -> Json:
    """Render `prompt` with `variables`, and return a case's `input` or `messages` field.

    Raises:
        UnsupportedFeatureError: The prompt has unsupported syntax or is an invalid chat.
    """
    try:
        tree = json.loads(prompt)
    except ValueError:
        tree = None
    if isinstance(tree, list | dict):  # each string is rendered separately, so quotes are safe
        messages = _validate_chat(tree)
        return {
            "messages": [
                m | {"content": render_nunjucks_template(m["content"], variables)} for m in messages
            ]
        }
    text = render_nunjucks_template(prompt, variables)
    try:
        if text.lstrip().startswith("- role:"):
            return {"messages": _validate_chat(yaml.safe_load(text))}
        if JSON_PROMPT.fullmatch(text.strip()):
            return {"messages": _validate_chat(json.loads(text))}
    except (ValueError, yaml.YAMLError) as error:
        raise UnsupportedFeatureError(INVALID_CHAT) from error
    return {"input": text}


def try_convert_to_suite_template(
    prompt: str, cases: Sequence[Json], rendered: Sequence[Json]
) -> str | None:
    """Return `prompt` as a suite template if it reproduces all of `rendered`, or else None."""
    parts = VARIABLE.split(prompt)
    if any(map(PLACEHOLDER_SYNTAX.search, parts[::2])) or "contexts" in parts[1::2]:
        return None
    for case, fields in zip(cases, rendered, strict=True):
        values = [case["vars"].get(name) for name in parts[1::2]]
        if "input" not in fields or not all(type(value) in (str, int, bool) for value in values):
            return None
    return VARIABLE.sub(r"{{\1}}", prompt)


def _validate_chat(tree: Any) -> list[Json]:
    def is_plain_message(message: Any) -> bool:
        match message:
            case {"role": role, "content": str(content), **rest}:
                return role in ROLES and not rest and not content.startswith("file://")
        return False

    if not (isinstance(tree, list) and tree and all(map(is_plain_message, tree))):
        raise UnsupportedFeatureError(INVALID_CHAT)
    if not any(message["role"] == "user" for message in tree):
        raise UnsupportedFeatureError(INVALID_CHAT)
    return tree
