"""List prices, from the table that is bundled with genai-prices."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from genai_prices import Usage
    from genai_prices.types import ModelPrice, PriceCalculation

PRICE_SAMPLE_SECONDS = 1800  # shorter than any time-of-day price interval
_TOTAL_KEYS = ("input_tokens", "output_tokens")
# These parts of the totals cost the base rate, unless the model has the rate that is named here.
_RATE_KEY_BY_SUBTOTAL = {
    "input_text_tokens": "input_text_mtok",
    "output_text_tokens": "output_text_mtok",
    "output_reasoning_tokens": "output_reasoning_mtok",
}


class PriceListKey(NamedTuple):
    """Identifies a model in the price list."""

    vendor: str  # as genai-prices names it
    model: str
    url: str | None = None
    service_tier: str | None = None  # as configured in `extra_body`


@dataclass(frozen=True, slots=True)
class UsageDetails:
    """A response's usage object, with the `api_flavor` under which genai-prices parses it."""

    api_flavor: str
    body: Mapping[str, Any]  # the response, reduced to the key that holds its usage
    service_tier: object = None
    search_count: int = 0


class Rates(NamedTuple):
    """US dollars per input token, output token, request and web search."""

    input: float
    output: float
    request: float = 0.0
    search: float = 0.0

    def calculate_cost(self, input_tokens: int, output_tokens: int, search_count: int = 0) -> float:
        token_cost = self.input * input_tokens + self.output * output_tokens
        return token_cost + self.request + self.search * search_count


class ListPrice:
    """One model's entry in the price list. Prices depend on the time, so none is cached."""

    def __init__(self, key: PriceListKey, match: PriceCalculation) -> None:
        self._vendor, self._model, self._provider = key.vendor, match.model, match.provider
        self._configured_tier = key.service_tier or "default"
        # genai-prices ignores the service tiers of a model that it finds through another provider.
        self._is_native_model = any(model is match.model for model in match.provider.models)
        # An account can have a default tier of its own, which only its responses show.
        self._service_tiers = {"default", self._configured_tier}

    def calculate_cost(
        self, input_tokens: int, output_tokens: int, details: UsageDetails | None = None
    ) -> float:
        """Return a call's cost in US dollars now. The two totals override those in `details`."""
        from genai_prices import Usage, extract_usage

        usage, service_tier = Usage(), self._configured_tier
        search_count = details.search_count if details else 0
        if details:
            if isinstance(details.service_tier, str):
                service_tier = details.service_tier
                self._record_service_tier(service_tier)
            with suppress(ValueError):  # the response has no usage
                usage = extract_usage(
                    details.body, provider_id=self._vendor, api_flavor=details.api_flavor
                ).usage
        usage.input_tokens, usage.output_tokens = input_tokens, output_tokens
        usage.web_searches = search_count
        context = {"service_tier": service_tier}
        current_price = self._model.get_prices(
            datetime.now(UTC), context if self._is_native_model else None
        )
        if _has_only_base_rate_tokens(usage, current_price):
            return _calculate_cost_at_base_rates(current_price, input_tokens, output_tokens)
        try:
            price = self._model.calc_price(usage, self._provider, price_context=context)
        except ValueError:  # inconsistent details, such as more cached tokens than input tokens
            rates = self.get_max_rates(input_tokens)
            return rates.calculate_cost(input_tokens, output_tokens, search_count)
        return float(price.total_price)

    def get_max_rates(self, max_input_tokens: int, timeout_seconds: float = 0) -> Rates:
        """Return the highest rates for up to `input_tokens` within the next `timeout_seconds`."""
        now = datetime.now(UTC)
        offsets = {*range(0, int(timeout_seconds), PRICE_SAMPLE_SECONDS), 0, timeout_seconds}
        prices = (
            self._model.get_prices(now + timedelta(seconds=offset), {"service_tier": tier})
            for offset in offsets
            for tier in [*self._service_tiers]
        )
        maximums = dict.fromkeys(Rates._fields, 0.0)
        for price in prices:
            for name, rate in _iterate_applicable_rates(price, max_input_tokens):
                maximums[name] = max(maximums[name], rate)
        return Rates(**maximums)

    def _record_service_tier(self, service_tier: str) -> None:
        variants = self._model.price_variants or ()
        if any(variant.when.get("service_tier") == service_tier for variant in variants):
            self._service_tiers.add(service_tier)


def find_list_price(key: PriceListKey) -> ListPrice | None:
    """Return the price list entry for `key`, or None if the model is not listed."""
    from genai_prices import Usage, calc_price

    match = None
    # A known host has its own prices. Any other that serves the vendor's model is a proxy to it.
    with suppress(LookupError):
        match = calc_price(Usage(), key.model, provider_id=key.vendor)
    with suppress(LookupError):
        if key.url:
            match = calc_price(Usage(), key.model, provider_api_url=key.url)
    return ListPrice(key, match) if match else None


def _has_only_base_rate_tokens(usage: Usage, price: ModelPrice) -> bool:
    """Return whether `usage` has no cached tokens, audio, searches or other unit of its own."""
    rates = vars(price)
    return all(
        key in _RATE_KEY_BY_SUBTOTAL and rates.get(_RATE_KEY_BY_SUBTOTAL[key]) is None
        for key, count in vars(usage).items()
        if count and key not in _TOTAL_KEYS
    )


def _calculate_cost_at_base_rates(
    price: ModelPrice, input_tokens: int, output_tokens: int
) -> float:
    """Return what `calc_price` does for text tokens, without its 0.25 ms of validation."""
    from genai_prices.types import TieredPrices

    rates = vars(price)
    # Rates are per million tokens and per thousand requests.
    counts = {"input_mtok": input_tokens, "output_mtok": output_tokens, "requests_kcount": 1000}
    micro_usd = Decimal(0)
    for key, count in counts.items():
        rate = rates.get(key) or 0
        if isinstance(rate, TieredPrices):
            tier_prices = (tier.price for tier in reversed(rate.tiers) if input_tokens > tier.start)
            rate = next(tier_prices, rate.base)
        micro_usd += rate * Decimal(str(count))
    return float(micro_usd / 10**6)


def _iterate_applicable_rates(
    price: ModelPrice, max_input_tokens: int
) -> Iterator[tuple[str, float]]:
    """Yield each rate that can apply to up to `input_tokens`, with its field in `Rates`."""
    from genai_prices.types import TieredPrices

    for key, value in vars(price).items():
        if isinstance(value, TieredPrices):
            tier_prices = (tier.price for tier in value.tiers if max_input_tokens > tier.start)
            value = max([value.base, *tier_prices])
        if value is None:
            continue
        if key.endswith("_mtok"):  # text, audio, images, cache reads and cache writes
            yield "output" if key.startswith("output") else "input", float(value) / 1e6
        elif key == "requests_kcount":
            yield "request", float(value) / 1e3
        elif key == "web_searches_kcount":
            yield "search", float(value) / 1e3
