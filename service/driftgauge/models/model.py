"""A configured model: its provider, limits, prices and Prometheus metrics."""

import asyncio
import math
from functools import cached_property
from typing import override

from driftgauge import metrics
from driftgauge.errors import InvalidRequest
from driftgauge.models import secrets
from driftgauge.models.rate_limits import ModelLimits, RateLimiter, StopCheck
from driftgauge.providers.base import ChatProvider, Embedder, Provider, RemoteEmbedder
from driftgauge.providers.errors import convert_provider_exceptions
from driftgauge.providers.prices import ListPrice, Rates, UsageDetails, find_list_price
from driftgauge.providers.settings import FREE, ChatSettings
from driftgauge.providers.types import NO_PARAMS, Call, Params
from driftgauge.serialization.schema import Json


class Model:
    """A chat model or an embedder, shared by all requests of a process.

    Args:
        name: The name that requests use.
        label: The value of the `model` label in Prometheus metrics.
        provider: The provider that makes its calls.
        workers: The number of processes that divide its limits equally.
    """

    def __init__(self, name: str, label: str, provider: Provider, workers: int = 1) -> None:
        self.name = name
        self.label = label
        self.provider = provider
        self.settings = settings = provider.settings
        self.abilities = provider.abilities
        self.max_concurrency = max(1, settings.max_concurrency // workers)
        self.context_tokens = settings.context_tokens or provider.context_tokens
        rates = settings.requests_per_minute, settings.tokens_per_minute
        requests, tokens = (RateLimiter(rate / workers) if rate else None for rate in rates)
        self.limits = ModelLimits(self.max_concurrency, requests, tokens)
        self.is_open = False
        self.last_success_time = -math.inf
        self._open_lock = asyncio.Lock()

    @cached_property
    def identity(self) -> Json:
        return self.provider.identity

    @cached_property
    def secret_keys(self) -> set[str]:
        """The secrets in the model's settings, which are masked in outputs."""
        keys = secrets.find_secrets(self.settings)
        # A model server's key can be a dummy word such as `ollama`, which outputs may contain.
        return keys if self.abilities.application else {key for key in keys if not key.isalpha()}

    @cached_property
    def possible_secrets(self) -> set[str]:
        """The setting values that may be secrets, which are masked in errors."""
        return secrets.find_possible_secrets(self.settings)

    @property
    def is_priced(self) -> bool:
        """Whether the cost of a call is reported, configured or listed."""
        return self.abilities.reports_cost or bool(self.settings.price or self._list_price)

    @cached_property
    def _list_price(self) -> ListPrice | None:
        listing = self.provider.listing
        return find_list_price(listing) if listing and not self.settings.price else None

    def calculate_cost(
        self, input_tokens: int, output_tokens: int, details: UsageDetails | None = None
    ) -> float | None:
        """Return the cost of one call in US dollars, or None if the price is unknown."""
        if self._list_price:
            return self._list_price.calculate_cost(input_tokens, output_tokens, details)
        if price := self.settings.price:
            return price.input / 1e6 * input_tokens + price.output / 1e6 * output_tokens
        return None

    def get_max_token_prices(self, input_tokens: int) -> Rates:
        """Return the highest rates for a call that starts now, or zeros without a price."""
        if self._list_price:
            return self._list_price.get_max_rates(input_tokens, self.settings.timeout_seconds or 0)
        price = self.settings.price or FREE
        return Rates(price.input / 1e6, price.output / 1e6)

    @property
    def max_cost_per_call_usd(self) -> float | None:
        return None

    def get_unbounded_cost_reason(self) -> str | None:
        """Return an error message if `max_cost_usd` cannot limit this model, or else None."""
        if self.is_priced:
            return None
        remedy = "Configure its `price`, or use `max_calls`."
        return f"The price of '{self.name}' is not known. {remedy}"

    async def ensure_open(self, raise_if_stopped: StopCheck) -> None:
        """Open the provider once, in a thread, because importing SDKs and prices is slow.

        Raises:
            Unmeasured: `raise_if_stopped` raised it, or the provider failed to open.
        """
        async with self._open_lock:
            if not self.is_open:
                raise_if_stopped()
                self._loop = asyncio.get_running_loop()
                with convert_provider_exceptions():
                    await asyncio.to_thread(self._open_provider_and_metrics)
                self.is_open = True

    def _open_provider_and_metrics(self) -> None:
        self.calculate_cost(0, 0)  # loads the price list
        self.success_counter = metrics.CALLS.labels(self.label, "ok")
        self.latency_histogram = metrics.CALL_SECONDS.labels(self.label)
        self.input_token_counter = metrics.TOKENS.labels(self.label, "input")
        self.output_token_counter = metrics.TOKENS.labels(self.label, "output")
        self.provider.open()

    async def close(self) -> None:
        async with self._open_lock:
            if self.is_open:
                self.is_open = False
                await self.provider.close()

    def schedule_close_if_idle(self) -> None:
        """Close the provider if it is idle, from any thread. A later call reopens it."""
        if self.is_open:
            asyncio.run_coroutine_threadsafe(self._close_if_idle(), self._loop)

    async def _close_if_idle(self) -> None:
        if not self.limits.active_call_count:
            await self.close()


class EmbeddingModel(Model):
    provider: Embedder | RemoteEmbedder


class ChatModel(Model):
    provider: ChatProvider
    settings: ChatSettings

    @property
    def params(self) -> Params:
        """The configured default parameters."""
        return self.settings.params or NO_PARAMS

    @property
    def max_output_tokens(self) -> int | None:
        return self.settings.max_output_tokens

    @property
    @override
    def max_cost_per_call_usd(self) -> float | None:
        return self.settings.max_cost_per_call_usd

    @override
    def get_unbounded_cost_reason(self) -> str | None:
        if not self.is_priced or self.max_cost_per_call_usd:
            return super().get_unbounded_cost_reason()
        abilities = self.abilities
        has_output_limit = abilities.token_cap or self.max_output_tokens
        has_token_bound = has_output_limit and not abilities.reports_tokens
        if not abilities.reports_cost and (has_token_bound or not self.calculate_cost(1, 1)):
            return None
        remedy = "Set `max_cost_per_call_usd` in the model's configuration, or use `max_calls`."
        return f"The cost of one call to '{self.name}' has no upper bound. {remedy}"

    @cached_property
    def first_call_events(self) -> dict[object, asyncio.Event]:
        """For each call shape, an event that is set when the first call's head start ends."""
        return {}

    def require_web_search(self, field_path: str = "grounding") -> None:
        """Raise InvalidRequest for the request field `field` if the model has no web search."""
        if not self.abilities.web_search:
            remedy = "Use Gemini on Vertex AI, or a model with OpenAI's Responses API."
            raise InvalidRequest(field_path, f"'{self.name}' has no web search. {remedy}")

    def get_unsupported_input_reason(self, call: Call) -> str | None:
        """Return an error message if the model does not support all of `call`, or else None."""
        if call.tools and not self.abilities.tools:
            return f"'{self.name}' does not support tools."
        if call.params.response_format and not self.abilities.response_format:
            return f"'{self.name}' does not support response_format."
        if not self.abilities.parts:
            part_types = (part["type"] for message in call.messages for part in message.parts)
            if part_type := next((name for name in part_types if name != "text"), None):
                return f"'{self.name}' supports only text, not a part of type {part_type}."
        return None
