"""The `openai` provider: OpenAI, Azure OpenAI and compatible servers."""

import base64
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, override
from urllib.parse import urlsplit

import numpy as np
from marshmallow import ValidationError

from driftgauge.providers.base import Abilities, ChatProvider, Provider, RemoteEmbedder
from driftgauge.providers.chat_format import build_chat_body, parse_chat_reply, parse_token_count
from driftgauge.providers.errors import (
    ApiError,
    FatalError,
    convert_parse_errors,
    parse_reply_object,
)
from driftgauge.providers.prices import PriceListKey, UsageDetails
from driftgauge.providers.request_options import (
    NO_DEVELOPER_ROLE,
    RequestAdapter,
    RequestOptions,
    sends_developer_message,
)
from driftgauge.providers.responses_format import build_responses_body, parse_responses_reply
from driftgauge.providers.settings import (
    ChatSettings,
    Dimensions,
    EnvironmentVariableField,
    ExtraBody,
    Headers,
    ModelSettings,
    UrlField,
    build_bearer_header,
    read_secret,
)
from driftgauge.providers.types import Call, Embedded, Reply, Vector
from driftgauge.serialization.schema import Choice, Integer, Json, Name

if TYPE_CHECKING:
    from driftgauge.providers.http_client import HttpClient
    from driftgauge.providers.openai_sdk import OpenAISdkClient

OPENAI_URL = "https://api.openai.com/v1"
_LITELLM_MODEL_HEADER = "x-litellm-model-name"  # LiteLLM's `model` is only its alias
MAX_TOKENS_PARAMETERS = ("max_tokens", "max_completion_tokens")


@dataclass(frozen=True, kw_only=True)
class OpenAISettings(ModelSettings):
    model: Annotated[str, Name("The provider's name for the model; on Azure, the deployment.")]
    base_url: Annotated[str | None, UrlField()] = None
    api_key_env: Annotated[
        str | None, EnvironmentVariableField("The variable that holds the key.")
    ] = None
    api_version: Annotated[str | None, Name("Chooses Azure's versioned route.")] = None
    headers: Headers = None
    extra_body: ExtraBody = None

    def __post_init__(self) -> None:
        if self.api_version and not self.base_url:
            raise ValidationError(
                "`api_version` requires the URL of the Azure resource.", "base_url"
            )


@dataclass(frozen=True, kw_only=True)
class OpenAIChatSettings(OpenAISettings, ChatSettings):
    api: Annotated[
        str | None, Choice(["chat", "responses"], "By default `chat`; `responses` for web search.")
    ] = None
    max_tokens_parameter: Annotated[
        str | None,
        Choice(MAX_TOKENS_PARAMETERS, "The parameter name for `max_tokens`."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class OpenAIEmbedderSettings(OpenAISettings):
    dimensions: Dimensions = None
    batch_size: Annotated[int, Integer(1, 2048, "Texts in one call.")] = 128


class _OpenAIProvider(Provider):
    """OpenAI and Azure are called through their SDK, and any other server through aiohttp."""

    opens_offline = True
    _client: OpenAISdkClient | HttpClient

    def __init__(self, settings: OpenAISettings) -> None:
        # OPENAI_API_KEY is sent only to OpenAI, never to a configured `base_url`.
        if not (settings.base_url or settings.api_key_env) and os.environ.get("OPENAI_API_KEY"):
            settings = replace(settings, api_key_env="OPENAI_API_KEY")
        super().__init__(settings)
        service_tier = (settings.extra_body or {}).get("service_tier")
        self.listing = PriceListKey("openai", settings.model, settings.base_url, service_tier)
        self._openai_settings = settings
        self._base_body = {"model": settings.model, **(settings.extra_body or {})}
        url = settings.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        self._url, host = url.rstrip("/"), urlsplit(url).hostname or ""
        # The SDK routes a bare path to an Azure deployment. An absolute URL is faster.
        self._url_prefix = "" if settings.api_version else self._url
        self._is_openai_or_azure = bool(settings.api_version) or host.endswith(
            (".openai.com", ".azure.com")
        )

    @override
    def open(self) -> None:
        settings = self._openai_settings
        key, headers = read_secret(settings.api_key_env), settings.headers or {}
        if not (key or settings.base_url):
            raise FatalError("auth", "Set OPENAI_API_KEY, or give the model an api_key_env.")
        if self._is_openai_or_azure or not settings.base_url:
            from driftgauge.providers.openai_sdk import OpenAISdkClient

            use_environment = not settings.base_url
            self._client = OpenAISdkClient(
                self._url, key, headers, settings.api_version, use_environment
            )
        else:
            from driftgauge.providers.http_client import HttpClient

            self._client = HttpClient(
                self._url, {**build_bearer_header(settings.api_key_env), **headers}
            )

    async def _post_json(self, path: str, body: Json) -> tuple[Any, Mapping[str, str]]:
        content, headers = await self._client.post(self._url_prefix + path, self._base_body | body)
        return parse_reply_object(content), headers

    @override
    async def close(self) -> None:
        await self._client.close()


class OpenAIChat(_OpenAIProvider, ChatProvider):
    """Calls the Chat Completions API, or the Responses API if configured or for web search."""

    Settings = OpenAIChatSettings

    def __init__(self, settings: OpenAIChatSettings) -> None:
        super().__init__(settings)
        self._api = settings.api
        self.abilities = Abilities(
            tools=True,
            parts=True,
            response_format=True,
            web_search=settings.api != "chat",
            truncates_prompts=not self._is_openai_or_azure,
        )
        # OpenAI's reasoning models reject the old name, but Ollama silently ignores the new one.
        max_tokens_parameter = (
            settings.max_tokens_parameter or MAX_TOKENS_PARAMETERS[self._is_openai_or_azure]
        )
        self._chat_adapter = RequestAdapter(
            MAX_TOKENS_PARAMETERS
            if max_tokens_parameter == MAX_TOKENS_PARAMETERS[0]
            else MAX_TOKENS_PARAMETERS[::-1]
        )
        self._responses_adapter = RequestAdapter(store=False)

    @override
    async def complete(self, call: Call) -> Reply:
        use_responses = call.grounding or self._api == "responses"
        adapter = self._responses_adapter if use_responses else self._chat_adapter
        options = adapter.build_options(call)
        try:
            reply = await (self._call_responses_api if use_responses else self._call_chat_api)(
                call, options
            )
        except ApiError as error:
            adapter.raise_if_adaptable(error, call, options)
            raise error.to_failure(grounding=call.grounding) from None
        return options.copy_adaptation_notes_to_reply(reply)

    async def _call_chat_api(self, call: Call, options: RequestOptions) -> Reply:
        data, headers = await self._post_json("/chat/completions", build_chat_body(call, options))
        with convert_parse_errors():
            reply = parse_chat_reply(data, call)
            reply.usage_details = _get_usage_details("chat", data)
        reply.version = headers.get(_LITELLM_MODEL_HEADER) or reply.version
        if data.get("system_fingerprint") == "fp_ollama":
            reply.may_drop_turns = True
            if sends_developer_message(call, options):  # Ollama drops messages with unknown roles
                self._chat_adapter.record_adaptation_and_raise(call, *NO_DEVELOPER_ROLE)
        return reply

    async def _call_responses_api(self, call: Call, options: RequestOptions) -> Reply:
        if options.stop:
            options.notes = [*options.notes, "has no stop in the Responses API, so it was left out"]
        data, headers = await self._post_json("/responses", build_responses_body(call, options))
        with convert_parse_errors():
            reply = parse_responses_reply(data, call)
            search_count = sum(item["type"] == "web_search_call" for item in data["output"])
            reply.usage_details = _get_usage_details("responses", data, search_count)
        reply.version = headers.get(_LITELLM_MODEL_HEADER) or reply.version
        return reply


class OpenAIEmbedder(_OpenAIProvider, RemoteEmbedder):
    """Calls the Embeddings API."""

    Settings = OpenAIEmbedderSettings

    def __init__(self, settings: OpenAIEmbedderSettings) -> None:
        super().__init__(settings)
        self.batch_size = settings.batch_size
        if self._is_openai_or_azure or re.search("text-embedding-(3|ada)", settings.model):
            self.context_tokens = 8192
        if settings.dimensions:
            self._base_body["dimensions"] = settings.dimensions

    @override
    async def embed_batch(self, texts: Sequence[str]) -> Embedded:
        try:
            data, _ = await self._post_json("/embeddings", {"input": texts})
        except ApiError as error:
            raise error.to_failure() from None
        with convert_parse_errors():
            rows = {
                row.get("index", position): row["embedding"]
                for position, row in enumerate(data["data"])
            }
            vectors = [_decode_vector(rows[index]) for index in range(len(texts))]
            tokens = parse_token_count((data.get("usage") or {}).get("prompt_tokens"))
        return Embedded(vectors, tokens)


def _get_usage_details(api_flavor: str, data: Json, search_count: int = 0) -> UsageDetails:
    body = {"usage": data.get("usage")}
    return UsageDetails(api_flavor, body, data.get("service_tier"), search_count)


def _decode_vector(embedding: str | list[float]) -> Vector:
    if isinstance(embedding, str):
        return np.frombuffer(base64.b64decode(embedding), dtype="<f4")
    return np.fromiter(embedding, dtype=np.float32)
