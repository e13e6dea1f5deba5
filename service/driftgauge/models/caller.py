"""The policy for every model call: limits, budget, timeout, retries and circuit breaking."""

import asyncio
import random
import re
import time
from collections.abc import Awaitable, Callable

from driftgauge import metrics
from driftgauge.errors import Unmeasured
from driftgauge.models.access import CallMeter
from driftgauge.models.budget import ROUNDING_USD, Ledger, Reservation
from driftgauge.models.cost_reservations import (
    CAP_GROWTH_FACTOR,
    MESSAGE_OVERHEAD_TOKENS,
    MIN_CAP_TOKENS,
    CallSize,
    ReservationPlanner,
)
from driftgauge.models.model import Model
from driftgauge.models.secrets import sanitize_failure
from driftgauge.providers.errors import (
    CallError,
    FatalError,
    NotSentError,
    RequestAdapted,
    SessionLostError,
    TransientError,
    convert_provider_exceptions,
    is_possibly_billed,
)
from driftgauge.providers.types import Embedded, Reply, TruncatedReplyError

FIRST_BACKOFF_SECONDS = 0.2
MAX_BACKOFF_SECONDS = 10
MAX_TIMEOUTS = 3
RECENT_SUCCESS_SECONDS = 60
# A model is disabled after this many failed calls and attempts with no success in between.
MAX_FAILED_CALLS = 3
MAX_FAILED_ATTEMPTS = 12
MIN_TRUSTED_TOKENS = 2  # for a long text, a count of 0 or 1 is a placeholder
MAX_ESTIMATE_RATIO = 100  # the largest plausible ratio of estimated to actual tokens

_MAX_TOKENS_ERROR = re.compile(r"max\w*tokens|in the completion", re.IGNORECASE)

type Send[T] = Callable[[int | None], Awaitable[T]]  # makes one attempt with this `max_tokens`


class RetryPolicy:
    """The retry count and exponential backoff of one call."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._retries_used = 0.0
        self._timeout_count = self._backoff_exponent = 0
        self._last_failure_time = time.monotonic()

    def record_failure_and_get_delay(self, failure: CallError) -> float | None:
        """Count `failure`, and return the seconds until the next attempt, or None to stop."""
        if not isinstance(failure, TransientError):
            return None
        now, last_success_time = time.monotonic(), self._model.last_success_time
        max_backoff = min(MAX_BACKOFF_SECONDS, FIRST_BACKOFF_SECONDS * 2**self._backoff_exponent)
        self._backoff_exponent += 1
        if failure.reason != "rate_limited" or now - last_success_time > RECENT_SUCCESS_SECONDS:
            self._retries_used += 1
        elif last_success_time > self._last_failure_time:
            # Other calls succeed, so this 429 only means that the call is queued behind them.
            self._retries_used += 0.1
            self._backoff_exponent = min(self._backoff_exponent, 2)
        else:
            # A per-minute limit needs extra retries to reach the next window.
            self._retries_used += 0.25
        self._last_failure_time = now
        self._timeout_count += failure.reason == "timeout"
        max_retries = self._model.settings.max_retries
        if self._retries_used > max_retries or self._timeout_count >= MAX_TIMEOUTS:
            return None
        backoff = max_backoff * random.uniform(0.5, 1)
        retry_after = (failure.retry_after_seconds or 0) * random.uniform(1, 1.1)
        return max(backoff, retry_after)


class StopSignal:
    """Stops a request's model calls, and wakes those that are waiting to retry."""

    def __init__(self) -> None:
        self.cause: Unmeasured | None = None
        self._event = asyncio.Event()

    def set(self, cause: Unmeasured) -> None:
        """Signal the stop. Only the first `cause` is kept."""
        self.cause = self.cause or cause
        self._event.set()

    async def sleep_unless_stopped(self, seconds: float) -> None:
        """Sleep for `seconds`, or until the signal is set."""
        try:
            async with asyncio.timeout(seconds):
                await self._event.wait()
        except TimeoutError:
            pass


class _TruncatedByBudget(Exception):
    """The budget's cap truncated the reply; retry with a larger `max_tokens`."""


class ModelCaller:
    """Applies the call policy to one request's calls to one model.

    Attributes:
        reservations: Plans the cost reservation and `max_tokens` of each attempt.
        last_failure: The provider's most recent failure, even if a retry then succeeded.
        fatal_error: The failure that disabled the model for the rest of the request.
    """

    def __init__(
        self,
        model: Model,
        ledger: Ledger,
        stop_signal: StopSignal,
        meter: CallMeter | None,
        add_note: Callable[[str], None],
    ) -> None:
        self.model = model
        self.reservations = ReservationPlanner(model)
        self.last_failure: Unmeasured | None = None
        self.fatal_error: Unmeasured | None = None
        self._ledger, self._stop_signal, self._meter = ledger, stop_signal, meter
        self._add_note: Callable[[str], None] = lambda text: add_note(f"{model.name} {text}")
        self._in_flight_count = self._failed_attempts = self._failed_calls = 0

    @property
    def reply_count(self) -> int:
        return self.reservations.local_stats.answers

    def raise_if_stopped(self) -> None:
        """Raise Unmeasured if the request has stopped or the model is disabled."""
        if cause := self._stop_signal.cause or self.fatal_error:
            # Raise a copy, because re-raising one instance accumulates tracebacks.
            raise Unmeasured(cause.reason, cause.detail, by=cause.by)

    async def call_with_retries[T: (Reply, Embedded)](
        self, send: Send[T], size: CallSize, at_most_once: bool = False
    ) -> T:
        """Call `send` until it succeeds, and return its result.

        Args:
            send: Makes one attempt, given the `max_tokens` to send.
            size: The call's token estimates. It is updated with what the attempts reveal.
            at_most_once: Never repeat an attempt that may have reached the provider.

        Raises:
            SessionLostError: With `at_most_once`, such an attempt failed.
            Unmeasured: The failure is permanent, the retries or the budget are exhausted, or the
                request has stopped.
        """
        limits, initial_reply_count = self.model.limits, self.reply_count
        retry_policy, delivered_failure, failed_seconds = RetryPolicy(self.model), None, 0.0
        had_failed_attempt = False
        with limits:
            while True:
                self.raise_if_stopped()
                if at_most_once and delivered_failure:
                    raise SessionLostError(delivered_failure)
                await limits.slots.acquire(self)
                try:
                    result = await self._run_attempt(send, size, failed_seconds)
                    if had_failed_attempt and isinstance(result, Reply):
                        result.had_failed_attempt = True
                    return result
                except RequestAdapted:
                    continue
                except _TruncatedByBudget:
                    if at_most_once or size.truncated_at >= size.max_accepted_cap:
                        limit = f"{size.truncated_at:,} tokens to stay within max_cost_usd"
                        detail = f"The reply was truncated at {limit}."
                        raise Unmeasured("budget", detail) from None
                    continue
                except CallError as failure:
                    self._failed_attempts += 1
                    failed_seconds += failure.seconds
                    had_failed_attempt |= failure.reason != "rate_limited"
                    if (delay := retry_policy.record_failure_and_get_delay(failure)) is None:
                        self._record_failure_and_trip_breaker(
                            failure, had_no_success=self.reply_count == initial_reply_count
                        )
                        raise
                    self.last_failure = failure
                    delivered_failure = None if isinstance(failure, NotSentError) else failure
                    if failure.reason == "rate_limited":
                        # Sleep without releasing the slot, so each 429 reduces concurrency.
                        await self._stop_signal.sleep_unless_stopped(delay)
                        continue
                except Unmeasured as failure:
                    if failure.reason == "download_failed":
                        self.fatal_error = failure
                    raise
                finally:
                    limits.slots.release(self)
                await self._stop_signal.sleep_unless_stopped(delay)

    def _record_failure_and_trip_breaker(self, failure: CallError, had_no_success: bool) -> None:
        """Record a call that is not retried again, and disable the model if it is unavailable.

        The call counts only with `had_no_success`: no other call succeeded while it ran.
        """
        self.last_failure = failure
        self._failed_calls += had_no_success
        # Failures return faster than replies, so each call in flight raises the threshold.
        attempt_threshold = MAX_FAILED_ATTEMPTS + 2 * self._in_flight_count
        is_unavailable = (
            self._failed_calls >= MAX_FAILED_CALLS and self._failed_attempts >= attempt_threshold
        )
        if is_unavailable or isinstance(failure, FatalError):
            self.fatal_error = self.fatal_error or failure

    async def _run_attempt[T: (Reply, Embedded)](
        self, send: Send[T], size: CallSize, failed_seconds: float
    ) -> T:
        """Wait for the rate limits, reserve budget, make one attempt and settle its cost.

        `failed_seconds`, the duration of the previous attempts, is added to the reply's times.
        Otherwise a model that often times out would appear fast.
        """
        limits, expected_tokens = self.model.limits, size.input_tokens + size.expected_output_tokens
        await limits.wait_for_rate_limits(self, expected_tokens, self.raise_if_stopped)
        reservation = await self._reserve_budget(size)
        budget_cap = self._get_budget_limited_max_tokens(size, reservation)
        self._in_flight_count += 1
        start = time.monotonic()
        try:
            reply = await self._send_with_timeout(send, reservation.max_tokens)
        except BaseException as error:
            self._settle_failure(error, size, reservation)
            if isinstance(error, CallError):
                error.seconds = time.monotonic() - start
            if budget_cap and isinstance(error, Unmeasured):
                self._raise_retry_if_cap_caused_failure(error, size, budget_cap)
            raise
        finally:
            self._in_flight_count -= 1
            self.model.latency_histogram.observe(seconds := time.monotonic() - start)
        input_tokens, output_tokens, cost = self._settle_success(reply, size, reservation)
        if limits.tokens:
            await limits.tokens.consume_and_get_delay(
                input_tokens + output_tokens - expected_tokens
            )
        if isinstance(reply, Reply):
            reply.seconds = failed_seconds + (reply.seconds or seconds)
            if reply.first_token_seconds:
                reply.first_token_seconds += failed_seconds
            if not reply.usage_missing:
                reply.cost_usd = cost
            # A reply that is truncated well below the cap reached a server-side limit instead.
            reached_cap = budget_cap and (reply.output_tokens or budget_cap) >= 0.9 * budget_cap
            if reply.finish == "truncated" and budget_cap and reached_cap:
                raise self._record_budget_truncation(size, budget_cap)
        return reply

    def _get_budget_limited_max_tokens(
        self, size: CallSize, reservation: Reservation
    ) -> int | None:
        """Return the attempt's `max_tokens` if the budget lowered it, and otherwise None."""
        if reservation.max_tokens in (size.max_tokens, self.reservations.max_output_tokens):
            return None
        return reservation.max_tokens

    def _record_budget_truncation(self, size: CallSize, cap: int) -> _TruncatedByBudget:
        size.truncated_at = cap
        self._add_note(
            "had replies truncated by max_cost_usd, which were retried if the budget allowed"
        )
        return _TruncatedByBudget()

    def _raise_retry_if_cap_caused_failure(
        self, failure: Unmeasured, size: CallSize, cap: int
    ) -> None:
        """Request another attempt if the budget's `cap` truncated the reply or was too large."""
        if isinstance(failure, TruncatedReplyError):
            raise self._record_budget_truncation(size, cap)
        is_rejected = failure.reason in ("rejected", "context_overflow")
        if (
            is_rejected
            and cap >= CAP_GROWTH_FACTOR * MIN_CAP_TOKENS
            and _MAX_TOKENS_ERROR.search(failure.detail)
        ):
            size.max_accepted_cap = cap // 2
            raise (
                _TruncatedByBudget if size.truncated_at >= size.max_accepted_cap else RequestAdapted
            )

    async def _reserve_budget(self, size: CallSize) -> Reservation:
        ledger = self._ledger
        if ledger.budget.max_cost_usd is not None and (
            error := self.model.get_unbounded_cost_reason()
        ):
            raise FatalError("unpriced", f"budget.max_cost_usd: {error}")
        while True:
            self.raise_if_stopped()
            reservation = self.reservations.plan_reservation(size, ledger.remaining_usd)
            try:
                if await ledger.reserve_or_wait(reservation):
                    if self._meter:
                        await self._meter.count_call_and_enforce_quota(ledger, reservation)
                    return reservation
            except Unmeasured as budget_error:
                self._stop_signal.set(budget_error)
                raise

    async def _send_with_timeout[T](self, send: Send[T], max_tokens: int | None) -> T:
        model, timeout_seconds = self.model, self.model.settings.timeout_seconds
        try:
            try:
                async with asyncio.timeout(timeout_seconds):
                    with convert_provider_exceptions():
                        return await send(max_tokens)
            except TimeoutError:
                raise TransientError(
                    "timeout", f"No reply was received within {timeout_seconds} seconds."
                ) from None
        except RequestAdapted:
            metrics.CALLS.labels(model.label, "adapted").inc()
            raise
        except Unmeasured as failure:
            metrics.CALLS.labels(model.label, failure.reason).inc()
            model.limits.adaptive.throttled_count += failure.reason == "rate_limited"
            sanitize_failure(failure, model.name, model.possible_secrets)
            raise
        except asyncio.CancelledError:
            metrics.CALLS.labels(model.label, "cancelled").inc()
            raise

    def _settle_failure(
        self, error: BaseException, size: CallSize, reservation: Reservation
    ) -> None:
        if isinstance(error, Unmeasured):
            is_billed = is_possibly_billed(error)
        else:
            is_billed = not isinstance(error, RequestAdapted)
        cost = (
            (reservation.cost_usd or self.reservations.estimate_failed_call_cost(size))
            if is_billed
            else 0.0
        )
        if cost:
            self._add_note("may have billed calls that it did not answer, so each counts in full")
        self._ledger.settle_reservation(reservation, 0, 0, cost)

    def _settle_success(
        self, result: Reply | Embedded, size: CallSize, reservation: Reservation
    ) -> tuple[int, int, float | None]:
        """Charge a successful attempt, and return its input tokens, output tokens and cost."""
        model, planner = self.model, self.reservations
        input_tokens, output_tokens = self._get_reported_or_estimated_tokens(
            result, size, reservation
        )
        reply = result if isinstance(result, Reply) else None
        reported_cost = reply.cost_usd if reply else None
        usage_details = reply.usage_details if reply else None
        cost = reported_cost or model.calculate_cost(input_tokens, output_tokens, usage_details)
        if cost is None and reservation.cost_usd:
            self._add_note("did not report the cost of some calls, so each counts in full")
        charged_cost = reservation.cost_usd if cost is None else cost
        self._ledger.settle_reservation(reservation, input_tokens, output_tokens, charged_cost)
        cost = reported_cost if cost is None else cost
        self._stop_if_call_cost_exceeds_limit(cost or 0.0)

        ignored_cap = reply is not None and _is_max_tokens_ignored(
            reservation.max_tokens, reply, output_tokens
        )
        extra_input = input_tokens - size.input_tokens
        planner.local_stats.record_reply(extra_input, output_tokens, cost or 0.0, ignored_cap)
        planner.max_accepted_cap = min(planner.max_accepted_cap, size.max_accepted_cap)
        if reservation.cost_usd and not planner.is_cost_bounded:
            self._add_note(
                "ignores max_tokens, so each call reserved twice the highest cost so far"
            )

        self._failed_attempts = self._failed_calls = 0
        model.last_success_time = time.monotonic()
        model.success_counter.inc()
        model.input_token_counter.inc(input_tokens)
        model.output_token_counter.inc(output_tokens)
        return input_tokens, output_tokens, cost

    def _get_reported_or_estimated_tokens(
        self, result: Reply | Embedded, size: CallSize, reservation: Reservation
    ) -> tuple[int, int]:
        """Return the input and output tokens, and clear placeholder counts in `result`."""
        output_estimate = 0
        if isinstance(result, Reply):
            output_estimate = result.estimate_output_tokens()
            if result.finish == "truncated" and not result.output_tokens:
                # Hidden thinking may have used all of `max_tokens`.
                output_estimate = reservation.max_tokens or output_estimate
        if _is_implausibly_low_token_count(result.input_tokens, size.input_tokens):
            result.input_tokens = None
        if _is_implausibly_low_token_count(result.output_tokens, output_estimate):
            result.output_tokens = None
        input_tokens, output_tokens = result.input_tokens, result.output_tokens
        if None in (input_tokens, output_tokens) and not self.model.abilities.reports_cost:
            self._add_note("did not count its tokens, so they are estimated")
        return (
            size.input_tokens if input_tokens is None else input_tokens,
            output_estimate if output_tokens is None else output_tokens,
        )

    def _stop_if_call_cost_exceeds_limit(self, cost_usd: float) -> None:
        """Stop a run under `max_cost_usd` when a call costs more than was reserved for it."""
        bound = self.model.max_cost_per_call_usd
        has_cost_limit = self._ledger.budget.max_cost_usd is not None
        if has_cost_limit and bound and cost_usd > bound + ROUNDING_USD:
            detail = f"cost ${cost_usd:g}, more than its max_cost_per_call_usd of ${bound:g}"
            self._add_note("had a call that exceeded max_cost_per_call_usd")
            self._stop_signal.set(Unmeasured("budget", f"A call to {self.model.name} {detail}."))


def _is_implausibly_low_token_count(token_count: int | None, estimate: int) -> bool:
    """Return whether `token_count`, usually 0, is too small for about `estimate` tokens."""
    minimum = min(MIN_TRUSTED_TOKENS, estimate / MAX_ESTIMATE_RATIO)
    return token_count is not None and token_count < minimum


def _is_max_tokens_ignored(max_tokens: int | None, reply: Reply, output_tokens: int) -> bool:
    if max_tokens is None:
        return False
    # An estimated count can be too high, so it gets a wider tolerance.
    tolerance = MESSAGE_OVERHEAD_TOKENS if reply.output_tokens else max_tokens // 2
    return "max_tokens" in reply.left_out or output_tokens > max_tokens + tolerance
