"""Settings of the `http` provider."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from marshmallow import ValidationError

from driftgauge.providers.settings import (
    ChatSettings,
    EnvironmentVariableField,
    Headers,
    UrlField,
)
from driftgauge.providers.templates import (
    SESSION_ID,
    BodyField,
    PathField,
    get_placeholder_names,
    validate_placeholders,
)
from driftgauge.serialization.records import Always
from driftgauge.serialization.schema import Name


@dataclass(frozen=True)
class StreamSettings:
    """How to read an application's streamed reply."""

    delta: Annotated[str | None, PathField("The path of the text delta in an event.")] = None
    event: Annotated[str | None, Name("The name of the events that carry the text.")] = None
    done: Annotated[str | None, PathField("An expression true only of the last event.")] = None


@dataclass(frozen=True)
class UsagePaths:
    """The paths of the token counts and the cost in an application's reply."""

    input_tokens: Annotated[str | None, PathField()] = None
    output_tokens: Annotated[str | None, PathField()] = None
    cost_usd: Annotated[str | None, PathField()] = None


@dataclass(frozen=True, kw_only=True)
class ApplicationSettings(ChatSettings):
    """The request template and reply paths of an application."""

    url: Annotated[str, UrlField(is_base_url=False)]
    headers: Headers = None
    api_key_env: Annotated[
        str | None, EnvironmentVariableField("The variable with a bearer token.")
    ] = None
    body: Annotated[Always[Any], BodyField("The JSON to post.", sessions=True)] = field(
        default_factory=lambda: {"prompt": "{prompt}"}
    )
    stream: StreamSettings | None = None
    output: Annotated[str | None, PathField("The answer's path; by default the whole reply.")] = (
        None
    )
    contexts: Annotated[str | None, PathField("The path of the retrieved passages.")] = None
    version: Annotated[str | None, PathField("The path of the application's version.")] = None
    session: Annotated[str | None, PathField("The path of the application's session id.")] = None
    tool_calls: Annotated[str | None, PathField("The path of the tool calls.")] = None
    usage: UsagePaths | None = None

    def __post_init__(self) -> None:
        validate_placeholders(self.url, [SESSION_ID], "url")
        validate_placeholders(self.headers, [SESSION_ID], "headers")
        if self.session and not self.has_sessions:
            remedy = "Put {session_id} in `body`, `headers` or `url`."
            raise ValidationError(f"The id would never be sent back. {remedy}", "session")

    @property
    def has_sessions(self) -> bool:
        return SESSION_ID in get_placeholder_names([self.url, self.headers, self.body])
