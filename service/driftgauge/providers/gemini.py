"""Gemini and Google's embedders, through google.genai. Slow to import."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import httpx2
import numpy as np
from google import genai
from google.genai import errors, types

from driftgauge.errors import Unmeasured
from driftgauge.providers.errors import ApiError, convert_parse_errors, parse_reply_object
from driftgauge.providers.gemini_format import (
    build_contents,
    build_generation_config,
    parse_gemini_reply,
)
from driftgauge.providers.network import (
    convert_httpx_error,
    create_sdk_http_client,
    get_tls_context,
)
from driftgauge.providers.prices import UsageDetails
from driftgauge.providers.request_options import RequestAdapter
from driftgauge.providers.types import Call, Embedded, Reply
from driftgauge.providers.vertex_auth import GoogleAccount, get_vertex_url
from driftgauge.providers.vertex_settings import (
    VertexChatSettings,
    VertexEmbedderSettings,
    VertexSettings,
)

_HARM_CATEGORIES = ("HARASSMENT", "HATE_SPEECH", "SEXUALLY_EXPLICIT", "DANGEROUS_CONTENT")
_SAFETY_FILTERS_OFF = [
    {"category": f"HARM_CATEGORY_{harm}", "threshold": "OFF"} for harm in _HARM_CATEGORIES
]


class _GenAIClient:
    def __init__(
        self, settings: VertexSettings, extra_body: Mapping[str, object] | None = None
    ) -> None:
        self._account = GoogleAccount(settings)
        url = get_vertex_url(settings, settings.location)
        # With its default client, the SDK retries dropped connections outside the budget.
        self._http = create_sdk_http_client(httpx2.AsyncClient, url)
        tls = get_tls_context()
        self._client = genai.Client(
            vertexai=True,
            project=self._account.project,
            location=settings.location,
            credentials=self._account.credentials,
            http_options=types.HttpOptions(
                base_url=url,
                api_version="v1",
                httpx_async_client=self._http,
                client_args={"verify": tls, "trust_env": False},
                async_client_args={"verify": tls, "ssl": tls},
                extra_body=dict(extra_body) if extra_body else None,
            ),
        )

    @asynccontextmanager
    async def _open_models_api(self) -> AsyncIterator[Any]:
        """Yield the SDK's `models` API with valid credentials, and convert its exceptions."""
        await self._account.ensure_valid_credentials()
        try:
            with convert_parse_errors():
                yield self._client.aio.models
        except errors.APIError as error:
            response: Any = error.response
            raise ApiError(response.status_code, response.content, response.headers) from None
        except httpx2.RequestError as error:
            raise convert_httpx_error(error) from None

    async def close(self) -> None:
        self._client.close()
        await self._http.aclose()


class GeminiChatClient(_GenAIClient):
    """The Gemini client behind VertexChat."""

    def __init__(self, settings: VertexChatSettings) -> None:
        super().__init__(settings, settings.extra_body)
        self._model = settings.model
        self._adapter = RequestAdapter()
        self._base_config: dict[str, Any] = {
            "should_return_http_response": True,
            "automatic_function_calling": {"disable": True},
            "automatic_continuation": False,  # it would make further billed calls, without limit
        }
        if settings.safety != "default":
            self._base_config["safety_settings"] = _SAFETY_FILTERS_OFF
        if settings.thinking_budget is not None:
            self._base_config["thinking_config"] = {"thinking_budget": settings.thinking_budget}

    async def complete(self, call: Call) -> Reply:
        options = self._adapter.build_options(call)
        try:
            config = types.GenerateContentConfig(
                **self._base_config | build_generation_config(call, options)
            )
            turns = [types.Content(**turn) for turn in build_contents(call.messages)]
        except ValueError:
            raise Unmeasured("unsupported_input", "A part or a tool is malformed.") from None
        try:
            async with self._open_models_api() as models:
                response = await models.generate_content(
                    model=self._model, contents=turns, config=config
                )
                data = parse_reply_object(response.sdk_http_response.body)
                reply = parse_gemini_reply(data, call)
                reply.usage_details = self._get_usage_details(data)
        except ApiError as error:
            self._adapter.raise_if_adaptable(error, call, options)
            raise error.to_failure(grounding=call.grounding) from None
        return options.copy_adaptation_notes_to_reply(reply)

    def _get_usage_details(self, data: Any) -> UsageDetails:
        candidate = (data.get("candidates") or [{}])[0]
        search_count = len((candidate.get("groundingMetadata") or {}).get("webSearchQueries", ()))
        if "gemini-2" in (self._model or ""):  # billed per grounded prompt, not per query
            search_count = min(1, search_count)
        body = {"usageMetadata": data.get("usageMetadata")}
        return UsageDetails("default", body, search_count=search_count)


class GeminiEmbeddingClient(_GenAIClient):
    """The embedding client behind VertexEmbedder."""

    def __init__(self, settings: VertexEmbedderSettings) -> None:
        super().__init__(settings)
        self._model = settings.model
        self._config = types.EmbedContentConfig(
            task_type="SEMANTIC_SIMILARITY",
            output_dimensionality=settings.dimensions,
            auto_truncate=False,
        )

    async def embed_batch(self, texts: Sequence[str]) -> Embedded:
        try:
            async with self._open_models_api() as models:
                response = await models.embed_content(
                    model=self._model, contents=[*texts], config=self._config
                )
                rows = [row for row, _ in zip(response.embeddings, texts, strict=True)]
                vectors = [np.fromiter(row.values, dtype=np.float32) for row in rows]
        except ApiError as error:
            raise error.to_failure() from None
        counts = [row.statistics and row.statistics.token_count for row in rows]
        return Embedded(vectors, int(sum(counts)) if all(counts) else None)
