"""The settings and schema fields that providers share."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, override
from urllib.parse import urlsplit

from marshmallow import ValidationError, fields, validate

from driftgauge.providers.types import Params
from driftgauge.serialization.records import Record
from driftgauge.serialization.schema import Integer, Name, Number, Text
from driftgauge.text.template import PLACEHOLDER

Timeout = Annotated[float | None, Number(0.001, 86_400, "The timeout of one attempt.")]
_SINGLE_ASCII_LINE = validate.Regexp(r"[ -~]*\Z", error="Must be one line of ASCII.")
Headers = Annotated[
    Mapping[str, str] | None,
    fields.Dict(Name(validate=_SINGLE_ASCII_LINE), Text(validate=_SINGLE_ASCII_LINE)),
]
ExtraBody = Annotated[Mapping[str, Any] | None, fields.Dict(Name())]
Dimensions = Annotated[int | None, Integer(1, 65_536, "The vector size, if configurable.")]


@dataclass(frozen=True)
class Price:
    input: Annotated[float, Number(0, 1e9, "US dollars for a million input tokens.")]
    output: Annotated[float, Number(0, 1e9, "US dollars for a million output tokens.")] = 0.0


FREE = Price(0, 0)


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The settings of every chat model and embedder. Providers extend it with their own."""

    provider: Annotated[str, Name()]
    max_concurrency: Annotated[int, Integer(1, 4096, "Concurrent calls across all requests.")] = 32
    timeout_seconds: Timeout = 300
    max_retries: Annotated[int, Integer(0, 20, "The maximum retries of a failed call.")] = 5
    requests_per_minute: Annotated[int | None, Integer(1, 10**9)] = None
    tokens_per_minute: Annotated[int | None, Integer(1, 10**12)] = None
    price: Price | None = None
    context_tokens: Annotated[int | None, Integer(1, 10**9, "The context size in tokens.")] = None


@dataclass(frozen=True, kw_only=True)
class ChatSettings(ModelSettings):
    """The settings of every chat model."""

    max_output_tokens: Annotated[
        int | None, Integer(1, 10**9, "The model's maximum output tokens.")
    ] = None
    max_cost_per_call_usd: Annotated[
        float | None,
        Number(1e-9, 1e9, "The maximum cost of one call, for `max_cost_usd`."),
    ] = None
    # Evaluations always choose a temperature, so a default for it would never apply.
    params: Annotated[Params | None, Record(Params, exclude=["temperature"])] = None


class UrlField(Text):
    """An HTTP or HTTPS URL. With `is_base_url`, paths are appended, so it must have no query."""

    def __init__(self, doc: str = "", *, is_base_url: bool = True, **options: Any) -> None:
        super().__init__(doc, **options)
        self.is_base_url = is_base_url

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        url = super()._deserialize(value, *args, **kwargs)
        # Remove only the spaces inside placeholders, so a placeholder in the host stays invalid.
        example = PLACEHOLDER.sub(lambda match: match[0].replace(" ", ""), url)
        # marshmallow rejects underscores, which container host names may have.
        validate.URL(schemes={"http", "https"}, require_tld=False)(example.replace("_", "-"))
        if "@" in urlsplit(url).netloc:
            raise ValidationError("Put credentials in `headers`, not in the URL.")
        if self.is_base_url and "?" in url:
            raise ValidationError("The URL must not have a query. For Azure, set `api_version`.")
        return url


class EnvironmentVariableField(Name):
    """The name of an environment variable that holds a secret."""

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        name = super()._deserialize(value, *args, **kwargs)
        if not os.environ.get(name):
            # A value that does not look like a variable name may be the key, so never echo it.
            display_name = name if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) else "that it names"
            raise ValidationError(f"The environment variable {display_name} is not set.")
        if not re.fullmatch(r"[ -~]+", os.environ[name].strip()):
            raise ValidationError(f"{name} must contain one line of ASCII.")
        return name


def read_secret(environment_variable: str | None) -> str:
    """Return the stripped value of the environment variable `variable`, or "" for None."""
    return os.environ[environment_variable].strip() if environment_variable else ""


def build_bearer_header(environment_variable: str | None) -> dict[str, str]:
    """Return an Authorization header with the token in `variable`, or {} for None."""
    return (
        {"authorization": f"Bearer {read_secret(environment_variable)}"}
        if environment_variable
        else {}
    )
