"""The `extract` option, which selects the part of a text to score."""

import re
from dataclasses import dataclass
from typing import Annotated

import jmespath
import orjson
from jmespath.exceptions import JMESPathError
from marshmallow import ValidationError

from driftgauge.core.message import to_text_or_json
from driftgauge.scorers.patterns import MAX_PATTERN_CHARACTERS, compile_pattern
from driftgauge.serialization.schema import Text
from driftgauge.text.parsers.judge_replies import find_single_json_container

MAX_PATH_CHARACTERS = 500
# Only JMESPath's key and index accessors. Its other expressions can build unbounded results.
_ACCESSOR_PATH = re.compile(r'(?:\.?(?:\w++|"[^"\\]*+")|\[(?:-?\d+|\*)?\])+')


@dataclass(frozen=True, kw_only=True)
class Extract:
    """The part of the text to score. If nothing matches, the case gets the worst score."""

    regex: Annotated[
        str | None,
        Text(
            "The first match of this pattern, or its first group.",
            min_length=1,
            max_length=MAX_PATTERN_CHARACTERS,
        ),
    ] = None
    path: Annotated[
        str | None,
        Text(
            "The value at this path in the text's JSON: `items[0].name`.",
            min_length=1,
            max_length=MAX_PATH_CHARACTERS,
        ),
    ] = None

    def __post_init__(self) -> None:
        if (self.regex is None) == (self.path is None):
            raise ValidationError("Give either `regex` or `path`.")
        try:
            if self.regex:
                compile_pattern(self.regex, capture_groups=True)
            elif not _ACCESSOR_PATH.fullmatch(self._expression):
                raise JMESPathError
            else:
                jmespath.compile(self._expression)
        except JMESPathError:
            message = 'Give a path such as `items[0].name`. Quote other names: `"first name"`.'
            raise ValidationError(message, "path") from None
        except ValueError as error:
            raise ValidationError(str(error), "regex") from None

    def extract_text(self, text: str) -> str | None:
        """Return the part of `text` that `regex` or `path` selects, or None if nothing matches."""
        if self.regex:
            return compile_pattern(self.regex, capture_groups=True).search(text)
        value = jmespath.search(self._expression, find_single_json_container(text))
        try:
            return None if value is None else to_text_or_json(value)
        except orjson.JSONEncodeError:  # nested too deeply to serialize
            return None

    @property
    def _expression(self) -> str:
        return (self.path or "").removeprefix("$").removeprefix(".")
