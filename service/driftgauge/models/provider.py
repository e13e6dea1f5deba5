"""Re-export the provider base classes at the import path that provider plugins use."""

from driftgauge.providers.base import Abilities, ChatProvider, Embedder, RemoteEmbedder

__all__ = ["Abilities", "ChatProvider", "Embedder", "RemoteEmbedder"]
