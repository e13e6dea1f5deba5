"""The settings of models on Vertex AI."""

import os
from dataclasses import dataclass
from typing import Annotated, Any

from marshmallow import ValidationError, validate

from driftgauge.providers.settings import (
    ChatSettings,
    Dimensions,
    EnvironmentVariableField,
    ExtraBody,
    ModelSettings,
    UrlField,
)
from driftgauge.providers.templates import BodyField, PathField
from driftgauge.serialization.records import get_non_default_fields
from driftgauge.serialization.schema import Choice, Integer, Name, Text

_LOCATION = Text(
    "By default GOOGLE_CLOUD_LOCATION, or else `global`.", validate=validate.Regexp(r"[a-z0-9-]+\Z")
)


@dataclass(frozen=True, kw_only=True)
class VertexSettings(ModelSettings):
    project: Annotated[
        str | None, Name("By default GOOGLE_CLOUD_PROJECT, or else that of the credentials.")
    ] = None
    location: Annotated[str, _LOCATION] = ""
    base_url: Annotated[str | None, UrlField()] = None
    access_token_env: Annotated[
        str | None,
        EnvironmentVariableField("The variable with a token, in place of default credentials."),
    ] = None

    def __post_init__(self) -> None:
        project = self.project or os.environ.get("GOOGLE_CLOUD_PROJECT") or None
        location = self.location or os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        object.__setattr__(self, "project", project)
        object.__setattr__(self, "location", location)


@dataclass(frozen=True, kw_only=True)
class VertexChatSettings(VertexSettings, ChatSettings):
    model: Annotated[str | None, Name("A Gemini model, or the full name of a tuned one.")] = None
    safety: Annotated[
        str | None, Choice(["off", "default"], "Google's adjustable filters are `off` unless set.")
    ] = None
    thinking_budget: Annotated[
        int | None, Integer(-1, 1_000_000, "For models that take no reasoning_effort.")
    ] = None
    endpoint: Annotated[str | None, Name("The id or full name of a self-deployed endpoint.")] = None
    instance: Annotated[Any, BodyField("The instance to send, if not a chat completion.")] = None
    output: Annotated[str | None, PathField("The answer's path in the prediction.")] = None
    extra_body: ExtraBody = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.model) == bool(self.endpoint):
            raise ValidationError("Set either `model` or `endpoint`.", "model")
        inapplicable = ["instance", "output"] if self.model else ["safety", "thinking_budget"]
        for setting in get_non_default_fields(self).keys() & inapplicable:
            required_setting = "endpoint" if self.model else "model"
            raise ValidationError(f"This setting requires `{required_setting}`.", setting)
        if self.endpoint and "/" not in self.endpoint and self.location == "global":
            raise ValidationError("Set `location` to the endpoint's region.", "location")


@dataclass(frozen=True, kw_only=True)
class VertexEmbedderSettings(VertexSettings):
    model: Annotated[str, Name()]
    dimensions: Dimensions = None
    batch_size: Annotated[int, Integer(1, 250, "Texts in one call; one for Gemini.")] = 250
