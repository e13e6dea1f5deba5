"""Vertex AI: Gemini, self-deployed endpoints and embeddings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, override

from driftgauge.providers.base import Abilities, ChatProvider, RemoteEmbedder
from driftgauge.providers.prices import PriceListKey
from driftgauge.providers.templates import BodyTemplate
from driftgauge.providers.types import Call, Embedded, Reply
from driftgauge.providers.vertex_settings import VertexChatSettings, VertexEmbedderSettings

if TYPE_CHECKING:
    from driftgauge.providers.gemini import GeminiChatClient
    from driftgauge.providers.vertex_endpoint import VertexEndpointClient


class VertexChat(ChatProvider):
    """Calls Gemini if `model` is set, or a self-deployed model if `endpoint` is set."""

    Settings = VertexChatSettings
    settings: VertexChatSettings
    _client: GeminiChatClient | VertexEndpointClient

    def __init__(self, settings: VertexChatSettings) -> None:
        super().__init__(settings)
        self.abilities = (
            Abilities(tools=True, parts=True, response_format=True, web_search=bool(settings.model))
            if settings.instance is None
            else BodyTemplate(settings.instance).abilities
        )
        if settings.model:
            self.listing = PriceListKey("google", settings.model, settings.base_url)

    @override
    def open(self) -> None:
        if self.settings.endpoint:
            from driftgauge.providers.vertex_endpoint import VertexEndpointClient

            self._client = VertexEndpointClient(self.settings, self.settings.endpoint)
        else:
            from driftgauge.providers.gemini import GeminiChatClient

            self._client = GeminiChatClient(self.settings)

    @override
    async def complete(self, call: Call) -> Reply:
        return await self._client.complete(call)

    @override
    async def close(self) -> None:
        await self._client.close()


class VertexEmbedder(RemoteEmbedder):
    """Calls Google's embedding models on Vertex AI."""

    Settings = VertexEmbedderSettings
    settings: VertexEmbedderSettings
    context_tokens = 2048
    batch_tokens = 20_000

    def __init__(self, settings: VertexEmbedderSettings) -> None:
        super().__init__(settings)
        self.listing = PriceListKey("google", settings.model, settings.base_url)
        # Newer Gemini embedders would merge a list of texts into one vector.
        self.batch_size = 1 if "gemini" in settings.model else settings.batch_size

    @override
    def open(self) -> None:
        from driftgauge.providers.gemini import GeminiEmbeddingClient

        self._client = GeminiEmbeddingClient(self.settings)

    @override
    async def embed_batch(self, texts: Sequence[str]) -> Embedded:
        return await self._client.embed_batch(texts)

    @override
    async def close(self) -> None:
        await self._client.close()
