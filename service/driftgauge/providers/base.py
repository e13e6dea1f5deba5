"""The base classes of chat providers and embedders, including plugins."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar

import orjson

from driftgauge.errors import Unmeasured
from driftgauge.providers.prices import PriceListKey
from driftgauge.providers.settings import ChatSettings, ModelSettings
from driftgauge.providers.types import Call, Embedded, Reply, Vector
from driftgauge.serialization.records import get_non_default_fields, to_json_value
from driftgauge.serialization.schema import Json

# These affect how a model is called but not its replies, so they are excluded from `identity`.
_OPERATIONAL_SETTINGS = {field.name for field in fields(ModelSettings)} - {"provider"}
_OPERATIONAL_SETTINGS |= {"max_output_tokens", "max_cost_per_call_usd", "headers", "batch_size"}
_HASHED_SETTINGS = ("base_url", "url", "body", "instance", "extra_body")


@dataclass(frozen=True, slots=True, kw_only=True)
class Abilities:
    """The features that a provider supports. The defaults describe a text-only chat model.

    A call that needs an unsupported input feature is never passed to the provider.

    Attributes:
        tools: Accepts `Call.tools` and tool result messages.
        tool_calls: Reports the calls that it made to its own tools, in `Reply.tool_calls`.
        parts: Accepts non-text message parts, such as images.
        response_format: Accepts `Params.response_format`.
        history: Sees previous turns, either in `Call.messages` or from a server-side session.
        web_search: Supports `Call.grounding`.
        contexts: Reports retrieved passages in `Reply.contexts`.
        sessions: Keeps conversation state on the server, so a later turn is never retried.
        streams: Reports `Reply.first_token_seconds`.
        application: Users see the reply unchanged, so thinking tags are not removed.
        token_cap: Sends `Params.max_tokens` to the server.
        reports_cost: Reports `Reply.cost_usd`.
        reports_tokens: Is an application that reports the tokens of its internal model calls.
        truncates_prompts: The server may truncate a long prompt silently.
        local: Runs in this process.
    """

    tools: bool = False
    tool_calls: bool = False
    parts: bool = False
    response_format: bool = False
    history: bool = True
    web_search: bool = False
    contexts: bool = False
    sessions: bool = False
    streams: bool = False
    application: bool = False
    token_cap: bool = True
    reports_cost: bool = False
    reports_tokens: bool = False
    truncates_prompts: bool = False
    local: bool = False


class Provider(ABC):  # noqa: B024
    """The client of one configured model. One instance serves all requests of a process.

    The constructor must be fast. Do slow work, such as importing an SDK, in `open`.

    Attributes:
        Settings: The frozen, keyword-only dataclass that validates the model's configuration.
        settings: The loaded instance of `Settings`.
        abilities: The supported features. Set it on the class or in the constructor.
        context_tokens: The context size to use if `settings.context_tokens` is unset.
        listing: The model's key in the price list, used if `settings.price` is unset.
        opens_offline: `open` needs no download or authentication, so it may run at start-up.
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    abilities = Abilities()
    context_tokens: int | None = None
    listing: PriceListKey | None = None
    opens_offline = False

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings

    @property
    def identity(self) -> Json:
        """The non-default settings that affect replies, which enter a report's signature.

        Settings that may contain a secret are hashed.
        """
        return {
            name: _hash_setting(value) if name in _HASHED_SETTINGS else to_json_value(value)
            for name, value in get_non_default_fields(self.settings).items()
            if name not in _OPERATIONAL_SETTINGS and not name.endswith("_env")
        }

    def fetch(self) -> None:  # noqa: B027
        """Download the files that the first call would otherwise download."""

    def open(self) -> None:  # noqa: B027
        """Import libraries and create clients. Runs once, in a thread, before the first call.

        An exception disables the model for the current request.
        """

    async def close(self) -> None:  # noqa: B027
        """Release the resources from `open`. A later call runs `open` again."""


class ChatProvider(Provider):
    """The base class of chat models and applications. Subclasses implement `complete`.

    Register a subclass under the entry-point group `driftgauge.providers`. To add settings, define
    a nested `Settings` dataclass that extends `ChatProvider.Settings`.
    """

    Settings: ClassVar[type[ChatSettings]] = ChatSettings
    settings: ChatSettings

    @abstractmethod
    async def complete(self, call: Call) -> Reply:
        """Make exactly one attempt at `call`, and return the reply.

        This runs concurrently on the shared event loop, so it must not block. The service applies
        the timeout, retries, rate limits and budget. Return a truncated, refused or filtered reply
        with `Reply.finish` set, instead of raising.

        Args:
            call: The messages and generation parameters.

        Returns:
            The reply. Only `text` is required; missing token counts are estimated.

        Raises:
            ConnectionError: Retried, and counted as `connection`.
            TimeoutError: Retried, and counted as `timeout`.
            ApiError: An HTTP error response, classified by its status and body.
            TransientError: Retried, and counted under its `reason`.
            CallError: Not retried. Repeated failures disable the model for the request.
            FatalError: Disables the model for the request immediately.
            Unmeasured: Leaves only this item unscored, under its `reason`.
            Exception: Any other is a `provider_error` without retries. Only its type and stack are
                reported, because its message may contain a secret.
        """


class Embedder(Provider):
    """The base class of in-process embedders, which have no retries, limits or budget."""

    @abstractmethod
    async def embed(
        self, texts: Sequence[str], owner: Hashable = None
    ) -> list[Vector | Unmeasured]:
        """Embed `texts` without blocking the event loop.

        If this raises for a batch, it is called again for each text separately.

        Args:
            texts: The texts, of any number and length.
            owner: Identifies the request, so that concurrent requests can be scheduled fairly.

        Returns:
            For each text in order, a unit vector of the entire text, or an Unmeasured.
        """


class RemoteEmbedder(Provider):
    """The base class of embedding APIs. Subclasses implement `embed_batch`.

    The service splits long texts, builds batches and normalizes the vectors. Register a subclass
    under the entry-point group `driftgauge.providers`.

    Attributes:
        context_tokens: The maximum tokens per text. The default is that of the smallest common
            models, because servers truncate silently.
        batch_size: The maximum texts per call.
        batch_tokens: The maximum tokens per call.
    """

    context_tokens: int | None = 256
    batch_size = 128
    batch_tokens = 300_000

    @abstractmethod
    async def embed_batch(self, texts: Sequence[str]) -> Embedded:
        """Make exactly one attempt to embed `texts`, which fit the limits of the class.

        Returns:
            One vector per text, in order, and the token usage if it is known.

        Raises:
            Exception: As for `ChatProvider.complete`. If one text may be the cause, the batch is
                bisected and sent again.
        """


def _hash_setting(value: object) -> str:
    options = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
    return hashlib.sha256(orjson.dumps(value, option=options)).hexdigest()
