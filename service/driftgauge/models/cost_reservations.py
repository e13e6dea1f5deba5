"""Plan each call's cost reservation and `max_tokens` cap, so that `max_cost_usd` is never exceeded.

A call reserves the price of its largest possible input plus an output as long as its cap. A large
cap blocks budget that concurrent calls could use, and is charged in full on a timeout. The cap is
therefore a fraction of the remaining budget, and a truncated reply is retried with a larger one.
"""

import math
from dataclasses import dataclass

from driftgauge.models.budget import Reservation
from driftgauge.models.model import ChatModel, Model
from driftgauge.providers.types import Call
from driftgauge.serialization.records import to_json

DEFAULT_CAP_TOKENS = 4096  # used without `max_tokens`, until the model returns longer replies
MIN_CAP_TOKENS = 32
CAP_GROWTH_FACTOR = 4  # multiplies a cap that truncated a reply
SAFETY_FACTOR = 2  # multiplies the observed maximum of an unbounded quantity
MAX_SEARCHES = 10  # reserved for a call with web search
MESSAGE_OVERHEAD_TOKENS = 8  # added to each message by a chat template
MAX_IMAGE_TOKENS = 50_000  # more than any provider counts for one image


@dataclass(slots=True)
class CallSize:
    """The token counts of one call, and the limits that its attempts have revealed."""

    input_tokens: int  # an estimate
    max_input_tokens: int
    expected_output_tokens: int = 0
    max_tokens: int | None = None  # from the request or the configuration
    grounding: bool = False
    truncated_at: int = 0  # the last budget cap that truncated the reply
    max_accepted_cap: float = math.inf  # lowered each time the server rejects a cap


@dataclass
class UsageStats:
    """Statistics of one model's replies in one request.

    A job's workers exchange these through Redis, so the field names are a wire format.

    Attributes:
        answers: The number of replies.
        output_tokens: The total output tokens.
        longest_output: The most output tokens in one reply.
        extra_input: The most input tokens above the estimate, such as a server-side prompt.
        dearest_usd: The highest cost of one call.
        ignores_caps: Whether the server has rejected or exceeded `max_tokens`.
    """

    answers: int = 0
    output_tokens: int = 0
    longest_output: int = 0
    extra_input: int = 0
    dearest_usd: float = 0.0
    ignores_caps: bool = False

    def record_reply(
        self, extra_input_tokens: int, output_tokens: int, cost_usd: float, ignored_cap: bool
    ) -> None:
        self.answers += 1
        self.output_tokens += output_tokens
        self.longest_output = max(self.longest_output, output_tokens)
        self.extra_input = max(self.extra_input, extra_input_tokens)
        self.dearest_usd = max(self.dearest_usd, cost_usd)
        self.ignores_caps |= ignored_cap

    def __add__(self, other: UsageStats) -> UsageStats:
        return UsageStats(
            self.answers + other.answers,
            self.output_tokens + other.output_tokens,
            max(self.longest_output, other.longest_output),
            max(self.extra_input, other.extra_input),
            max(self.dearest_usd, other.dearest_usd),
            self.ignores_caps or other.ignores_caps,
        )


class ReservationPlanner:
    """Plans the reservations for one request's calls to one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.local_stats = UsageStats()
        self.remote_stats: UsageStats | None = None  # from the job's other workers
        self.max_accepted_cap = math.inf  # lowered after the server rejects a cap
        self._is_chat_model = isinstance(model, ChatModel)
        self.max_output_tokens = model.max_output_tokens if isinstance(model, ChatModel) else None

    @property
    def stats(self) -> UsageStats:
        return self.local_stats + self.remote_stats if self.remote_stats else self.local_stats

    @property
    def is_capped(self) -> bool:
        """Whether `max_tokens` limits the model's output."""
        return (
            self._is_chat_model and self.model.abilities.token_cap and not self.stats.ignores_caps
        )

    @property
    def is_cost_bounded(self) -> bool:
        """Whether a call's maximum cost is known in advance."""
        output_bounded = self.is_capped or self.max_output_tokens or not self._is_chat_model
        return bool(output_bounded or self.model.max_cost_per_call_usd)

    def plan_reservation(self, size: CallSize, remaining_usd: float) -> Reservation:
        """Return the reservation for one attempt. `remaining_usd` is infinite without a limit."""
        stats = self.stats
        input_tokens = size.input_tokens + stats.extra_input
        if stats.answers:
            expected_output = stats.longest_output
            max_output = size.max_tokens or SAFETY_FACTOR * expected_output
        else:
            expected_output = size.expected_output_tokens
            max_output = size.max_tokens or max(expected_output, DEFAULT_CAP_TOKENS)

        expected_tokens = input_tokens + min(expected_output, max_output)
        unpriced = Reservation(size.max_tokens, expected_tokens, input_tokens + max_output)
        if remaining_usd == math.inf:
            return unpriced

        # Concurrency ramps up with replies (1, 1, 3, 9, 27), so a wrong estimate affects few calls.
        max_in_flight = max(1, 2 * stats.answers - 1)
        if max_call_cost := self.model.max_cost_per_call_usd:
            return unpriced._replace(cost_usd=max_call_cost, max_in_flight=max_in_flight)

        max_input = size.max_input_tokens + stats.extra_input
        rates = self.model.get_max_token_prices(max_input)
        if not any(rates):
            return unpriced
        input_cost = rates.calculate_cost(max_input, 0, MAX_SEARCHES if size.grounding else 0)
        cap = self._choose_max_tokens(
            size, stats, input_cost, rates.output, remaining_usd, max_in_flight
        )
        output_limit = cap if self.is_capped else self.max_output_tokens
        max_output = output_limit or (max_output if self._is_chat_model else 0)
        cost = input_cost + rates.output * max_output
        if not self.is_cost_bounded:  # the server ignores `max_tokens`
            cost = max(cost, SAFETY_FACTOR * stats.dearest_usd)
        expected_tokens = input_tokens + min(expected_output, max_output)
        return Reservation(cap, expected_tokens, input_tokens + max_output, cost, max_in_flight)

    def estimate_failed_call_cost(self, size: CallSize) -> float:
        """Return the US dollars to charge for a failed call that had no cost reservation."""
        stats = self.stats
        output_tokens = size.max_tokens or max(stats.longest_output, size.expected_output_tokens)
        cost = self.model.calculate_cost(size.input_tokens + stats.extra_input, output_tokens)
        return stats.dearest_usd if cost is None else cost

    def _choose_max_tokens(
        self,
        size: CallSize,
        stats: UsageStats,
        input_cost: float,
        output_rate: float,
        remaining_usd: float,
        max_in_flight: int,
    ) -> int | None:
        """Return a cap that fits this call's share of `remaining_usd` and the observed outputs."""
        if not (self.is_capped and output_rate):
            return size.max_tokens
        default_cap = min(
            self.max_accepted_cap, max(DEFAULT_CAP_TOKENS, CAP_GROWTH_FACTOR * stats.longest_output)
        )
        max_cap = size.max_tokens or max(
            default_cap,
            CAP_GROWTH_FACTOR * size.truncated_at,
            SAFETY_FACTOR * size.expected_output_tokens,
        )
        max_cap = min(max_cap, size.max_accepted_cap, self.max_output_tokens or math.inf)

        mean_output = (
            stats.output_tokens / stats.answers if stats.answers else size.expected_output_tokens
        )
        sufficient_cap = max(
            SAFETY_FACTOR * max(stats.longest_output, mean_output),
            CAP_GROWTH_FACTOR * size.truncated_at,
        )
        call_share_usd = remaining_usd / (
            SAFETY_FACTOR * min(max_in_flight, self.model.max_concurrency)
        )
        preferred_cap = max(
            sufficient_cap, MIN_CAP_TOKENS, (call_share_usd - input_cost) / output_rate
        )
        # Below this cap the reply would probably be truncated, so the ledger refuses the call.
        min_cap = max(
            math.ceil(mean_output), SAFETY_FACTOR * size.truncated_at, MIN_CAP_TOKENS // 2
        )
        affordable_cap = (remaining_usd - input_cost) / output_rate
        cap = max(min_cap, min(preferred_cap, affordable_cap))
        return int(min(max_cap, cap))


def compute_max_input_tokens(call: Call) -> int:
    """Return an upper bound on the input tokens of `call`, at one token per byte."""
    total = MESSAGE_OVERHEAD_TOKENS
    structured: list[object] = [
        *call.tools,
        *filter(None, [call.json_schema, call.params.response_format]),
    ]
    for message in call.messages:
        content = f"{message.name or ''}{message.text}".encode(errors="replace")
        total += MESSAGE_OVERHEAD_TOKENS + len(content)
        structured += message.tool_calls
        for part in message.parts:
            if part["type"] == "image_url":
                total += MAX_IMAGE_TOKENS
            elif part["type"] != "text":
                structured.append(part)
    return total + sum(len(to_json(value)) for value in structured)
