"""The catalog of chat models, embedders and classifiers that a request can name."""

import copy
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Self

from driftgauge.errors import InvalidRequest, Unavailable
from driftgauge.models.access import AccessPolicy, CallMeter
from driftgauge.models.model import ChatModel, EmbeddingModel, Model
from driftgauge.plugins import load_plugins
from driftgauge.providers.application import ApplicationProvider
from driftgauge.providers.base import ChatProvider, Embedder, Provider, RemoteEmbedder
from driftgauge.providers.builtin.chat import LocalChat
from driftgauge.providers.builtin.classifier import CLASSIFIERS, ClassifierSettings, LocalClassifier
from driftgauge.providers.builtin.embedder import AUTO, LocalEmbedder
from driftgauge.providers.builtin.embedder import MODELS as LOCAL_EMBEDDERS
from driftgauge.providers.openai import OpenAIChat, OpenAIEmbedder
from driftgauge.providers.settings import ModelSettings
from driftgauge.providers.vertex import VertexChat, VertexEmbedder
from driftgauge.serialization.records import get_schema, load_record
from driftgauge.serialization.schema import OneOf, format_name_suggestion
from driftgauge.shared import SharedState


@dataclass(frozen=True)
class ListedModel:
    name: str
    provider: str
    model: Annotated[str | None, "The provider's name for the model."]
    max_concurrency: int
    grounding: Annotated[bool, "Whether the model supports web search."]

    @classmethod
    def from_model(cls, model: Model) -> Self:
        return cls(
            name=model.name,
            provider=model.settings.provider,
            model=model.identity.get("model"),
            max_concurrency=model.settings.max_concurrency,
            grounding=model.abilities.web_search,
        )


@dataclass(frozen=True)
class Models:
    models: Sequence[ListedModel]
    embedders: Sequence[ListedModel]
    prefixes: Annotated[
        Sequence[str], "Provider prefixes, such as `openai/`, that accept any model name."
    ]


type Providers = Mapping[str, type[Provider]]

BUILTIN_CHAT_PROVIDERS: dict[str, type[Provider]] = {
    "openai": OpenAIChat,
    "vertex": VertexChat,
    "http": ApplicationProvider,
    "local": LocalChat,
}
BUILTIN_EMBEDDING_PROVIDERS: dict[str, type[Provider]] = {
    "openai": OpenAIEmbedder,
    "vertex": VertexEmbedder,
    "local": LocalEmbedder,
}

# If its environment variable is set, a provider accepts `<provider>/<model>` without configuration.
ENV_VARIABLE_BY_PREFIX = {"openai": "OPENAI_API_KEY", "vertex": "GOOGLE_CLOUD_PROJECT"}
MAX_DYNAMIC_MODELS = 256
OPENTDB_URL = "https://opentdb.com"
# Some providers put the model id in a URL, so it must not be a path to another resource.
_MODEL_ID = re.compile(r"(?!projects/)\w[\w.:@-]*(/\w[\w.:@-]*)?", re.ASCII)


def build_model_field() -> OneOf:
    """Return the schema field for one entry of the configuration's `models`."""
    return _build_provider_field(_get_chat_providers())


def build_embedder_field() -> OneOf:
    """Return the schema field for one entry of the configuration's `embedders`."""
    return _build_provider_field(_get_embedding_providers())


def _build_provider_field(providers: Providers) -> OneOf:
    return OneOf(
        "provider",
        {name: get_schema(provider_class.Settings) for name, provider_class in providers.items()},
    )


def _get_chat_providers() -> Providers:
    return _get_plugins_by_base_class(ChatProvider) | BUILTIN_CHAT_PROVIDERS


def _get_embedding_providers() -> Providers:
    return _get_plugins_by_base_class(Embedder, RemoteEmbedder) | BUILTIN_EMBEDDING_PROVIDERS


def _get_plugins_by_base_class(*base_classes: type[Provider]) -> dict[str, type[Provider]]:
    plugins = _load_provider_plugins()
    return {name: plugin for name, plugin in plugins.items() if issubclass(plugin, base_classes)}


@cache
def _load_provider_plugins() -> Providers:
    """Return the installed provider plugins. Raises PluginError for an unusable one."""
    base_classes = ChatProvider, Embedder, RemoteEmbedder
    return load_plugins(
        "driftgauge.providers",
        base_classes,
        {*BUILTIN_CHAT_PROVIDERS, *BUILTIN_EMBEDDING_PROVIDERS},
    )


class _Registry[M: Model]:
    """The models of one kind: chat models or embedders.

    Attributes:
        configured: The built-in models and those in the configuration, by name.
        dynamic: The models that requests have named as `<provider>/<model>`, by name.
    """

    def __init__(
        self,
        model_class: type[M],
        providers: Providers,
        configured: Mapping[str, ModelSettings],
        worker_count: int,
    ) -> None:
        self._model_class = model_class
        self._providers = providers
        self._worker_count = worker_count
        self.configured = {
            name: self._create_model(name, name, settings) for name, settings in configured.items()
        }
        self.dynamic: dict[str, M] = {}

    def _create_model(self, name: str, label: str, settings: ModelSettings) -> M:
        return self._model_class(
            name, label, self._providers[settings.provider](settings), self._worker_count
        )

    def get_or_create_model(self, name: str, field: str) -> M:
        if model := self.configured.get(name) or self.dynamic.get(name):
            return model
        provider, _, model_id = name.partition("/")
        if provider not in ENV_VARIABLE_BY_PREFIX or not _MODEL_ID.fullmatch(model_id):
            raise InvalidRequest(
                field, f"'{name}' is not known. {format_name_suggestion(name, self.configured)}"
            )
        if not os.environ.get(variable := ENV_VARIABLE_BY_PREFIX[provider]):
            remedy = f"Start the service with {variable} set, or configure the model."
            raise InvalidRequest(field, f"'{name}' is not available. {remedy}")
        self._evict_idle_model_if_full()
        raw_settings = {"provider": provider, "model": model_id}
        settings = load_record(self._providers[provider].Settings, raw_settings)
        return self.dynamic.setdefault(name, self._create_model(name, provider, settings))

    def _evict_idle_model_if_full(self) -> None:
        """If the registry is full, evict the idle dynamic model with the oldest success.

        A mistyped name has never succeeded, so it is evicted first.
        """
        if len(self.dynamic) >= MAX_DYNAMIC_MODELS:
            idle = [
                model for model in list(self.dynamic.values()) if not model.limits.active_call_count
            ]
            if not idle:
                raise Unavailable(
                    f"Too many unconfigured models in use ({MAX_DYNAMIC_MODELS}); retry later."
                )
            oldest = min(idle, key=lambda model: model.last_success_time)
            self.dynamic.pop(oldest.name, None)
            oldest.schedule_close_if_idle()


class Catalog:
    """All models of one process. Construction is cheap: clients are created on first use.

    Args:
        models: The settings of the configured chat models, by name.
        embedders: The settings of the configured embedders, by name.
        classifiers: The settings of the configured classifiers, by name.
        workers: The number of processes that divide each model's limits equally.
        glove_path: The configured file of GloVe word vectors, if any.
        opentdb_url: The base URL of the Open Trivia Database.
    """

    def __init__(
        self,
        models: Mapping[str, ModelSettings],
        embedders: Mapping[str, ModelSettings],
        *,
        classifiers: Mapping[str, ClassifierSettings] | None = None,
        workers: int = 1,
        glove_path: Path | None = None,
        opentdb_url: str = OPENTDB_URL,
    ) -> None:
        self.glove_path = glove_path
        self.opentdb_url = opentdb_url
        self.access = AccessPolicy()
        self.meter: CallMeter | None = None
        models = {"local": LocalChat.Settings(), **models}
        builtin_embedders = {name: LocalEmbedder.Settings(model=name) for name in LOCAL_EMBEDDERS}
        self._models = _Registry(ChatModel, _get_chat_providers(), models, workers)
        self._embedders = _Registry(
            EmbeddingModel, _get_embedding_providers(), {**builtin_embedders, **embedders}, workers
        )
        classifier_settings = CLASSIFIERS | dict(classifiers or {})
        self.classifiers = {
            name: LocalClassifier(settings) for name, settings in classifier_settings.items()
        }

    def restrict_to_caller(self, access: AccessPolicy, shared: SharedState) -> Self:
        """Return a view of the same models that enforces a caller's `access` and quota."""
        restricted = copy.copy(self)
        restricted.access, restricted.meter = access, CallMeter(access, shared)
        return restricted

    def get_model(self, name: str, field: str = "model") -> ChatModel:
        """Return the chat model `name`. Errors are attributed to the request field `field`.

        Raises:
            Forbidden: The caller may not use the model.
            InvalidRequest: The model is unknown, or its provider has no credentials.
            Unavailable: MAX_DYNAMIC_MODELS unconfigured models are already in use.
        """
        self.access.require_model_access(name, field)
        return self._models.get_or_create_model(name, field)

    def get_embedder(self, name: str, field: str = "embedder") -> EmbeddingModel:
        """Return the embedder `name`. Raises the same errors as `get_model`."""
        if name == AUTO and AUTO not in self._embedders.configured:
            name = "builtin"  # `select_embedders_by_language` switches for non-English texts
        if not self._is_local_embedder(name):
            self.access.require_model_access(name, field)
        return self._embedders.get_or_create_model(name, field)

    def get_classifier(self, name: str, field: str = "model") -> LocalClassifier:
        """Return the classifier `name`, or raise InvalidRequest for the request field `field`."""
        if name not in self.classifiers:
            remedy = format_name_suggestion(name, self.classifiers)
            raise InvalidRequest(field, f"'{name}' is not one of the `classifiers`. {remedy}")
        return self.classifiers[name]

    def is_configured(self, name: str) -> bool:
        """Return whether the chat model `name` is built in or configured by the operator."""
        return name in self._models.configured

    def list_configured_models(self) -> list[Model]:
        """Return the configured and built-in chat models and embedders."""
        return [*self._models.configured.values(), *self._embedders.configured.values()]

    def describe_allowed_models(self) -> Models:
        """Return the body of `GET /v1/models`, limited to what the caller may use."""
        can_use = self.access.can_use_model
        return Models(
            models=[
                ListedModel.from_model(model)
                for name, model in self._models.configured.items()
                if can_use(name)
            ],
            embedders=[
                ListedModel.from_model(model)
                for name, model in self._embedders.configured.items()
                if can_use(name) or self._is_local_embedder(name)
            ],
            prefixes=[
                f"{name}/"
                for name, variable in ENV_VARIABLE_BY_PREFIX.items()
                if os.environ.get(variable) and can_use(f"{name}/*")
            ],
        )

    def _is_local_embedder(self, name: str) -> bool:
        """Return whether `name` is local. Requests use those implicitly, so every caller may."""
        return (
            name in self._embedders.configured and self._embedders.configured[name].abilities.local
        )

    async def close(self) -> None:
        """Close the provider of every model."""
        for model in [
            *self.list_configured_models(),
            *self._models.dynamic.values(),
            *self._embedders.dynamic.values(),
        ]:
            await model.close()
