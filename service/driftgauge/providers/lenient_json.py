"""Parse server responses that violate the JSON standard."""

import json
import math
from typing import Any

import orjson


def parse_json(content: bytes | str) -> Any:
    """Parse `content`, reading non-finite numbers as None and unpaired surrogates as U+FFFD.

    Raises:
        ValueError: `content` is invalid in any other way.
    """
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        pass
    text = content if isinstance(content, str) else content.decode("utf-8-sig", "surrogatepass")
    try:
        value = json.loads(
            text, parse_constant=_parse_finite_float, parse_float=_parse_finite_float
        )
        return orjson.loads(repair_surrogates(json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def repair_surrogates(text: str) -> str:
    """Join each surrogate pair, and replace each unpaired surrogate with U+FFFD."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _parse_finite_float(literal: str) -> float | None:
    return number if math.isfinite(number := float(literal)) else None
