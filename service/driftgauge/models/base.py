"""Re-export the call and reply types at the import path that provider plugins use."""

from driftgauge.providers.types import Call, Conversation, Embedded, Params, Reply, Token, Vector

__all__ = ["Call", "Conversation", "Embedded", "Params", "Reply", "Token", "Vector"]
