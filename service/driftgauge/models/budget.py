"""A request's limits on calls, tokens and cost, and the ledger that enforces them."""

import asyncio
import math
from dataclasses import dataclass
from typing import NamedTuple

from driftgauge.core.report import Usage
from driftgauge.errors import Unmeasured

ROUNDING_USD = 1e-12


@dataclass(frozen=True, slots=True)
class Budget:
    """The limits of one request. None means unlimited."""

    max_calls: int | None = None
    max_cost_usd: float | None = None
    max_tokens: int | None = None


class Reservation(NamedTuple):
    """The tokens and cost that are reserved while one attempt is in flight."""

    max_tokens: int | None  # sent with the attempt
    expected_tokens: int
    tokens: int  # the maximum of input plus output
    cost_usd: float = 0.0  # the maximum cost; 0 without `max_cost_usd`
    max_in_flight: float = math.inf  # the attempt waits until fewer calls are in flight


@dataclass
class Spending:
    """Settled usage, plus the reservations of calls in flight.

    A job's workers exchange these through Redis, so the field names are a wire format.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    open: int = 0  # calls in flight
    held_tokens: int = 0  # reserved tokens
    held_cost: float = 0.0  # reserved US dollars

    def __add__(self, other: Spending) -> Spending:
        return Spending(**{name: n + getattr(other, name) for name, n in vars(self).items()})

    def add_reservation(self, reservation: Reservation) -> None:
        self.calls += 1
        self.open += 1
        self.held_tokens += reservation.tokens
        self.held_cost += reservation.cost_usd

    def release_reservation(self, reservation: Reservation) -> None:
        self.open -= 1
        self.held_tokens -= reservation.tokens
        self.held_cost = self.held_cost - reservation.cost_usd if self.open else 0.0

    def charge_open_reservations(self) -> Spending:
        """Return a copy in which every call in flight is charged its full reservation."""
        cost = self.cost_usd + self.held_cost
        return Spending(self.calls, self.input_tokens, self.output_tokens, cost)

    def to_usage(self, is_priced: bool) -> Usage:
        """Return the report's usage. Its `cost_usd` is None unless `is_priced`."""
        return Usage(
            calls=self.calls,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost_usd=round(self.cost_usd, 10) if is_priced else None,
        )


class Ledger:
    """Admits calls while settled usage plus open reservations fit the budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.spent = Spending()
        self._max_calls, self._max_cost, self._max_tokens = (
            math.inf if limit is None else limit
            for limit in (budget.max_calls, budget.max_cost_usd, budget.max_tokens)
        )
        self._settled_event = asyncio.Event()

    @property
    def total(self) -> Spending:
        """The spending that counts against the budget. A job's ledger adds other workers'."""
        return self.spent

    @property
    def remaining_usd(self) -> float:
        """The unspent US dollars, including those that are reserved."""
        return self._max_cost - self.total.cost_usd

    async def reserve_or_wait(self, reservation: Reservation) -> bool:
        """Count a call and add its `reservation`, if the budget allows.

        Returns:
            True if the call is admitted. False after waiting for a call in flight to settle; plan a
                new reservation and try again.

        Raises:
            Unmeasured: The budget is exhausted.
        """
        total = self.total
        if not (limit := self._find_exceeded_limit(total, reservation)):
            self.spent.add_reservation(reservation)
            return True
        if limit == "max_calls" or not total.open:
            value = getattr(self.budget, limit)
            raise Unmeasured("budget", f"The budget is spent: {limit} is {value}.")
        self._settled_event.clear()
        await self._settled_event.wait()
        return False

    def settle_reservation(
        self, reservation: Reservation, input_tokens: int, output_tokens: int, cost_usd: float
    ) -> None:
        """Replace `reservation` with the call's actual tokens and cost."""
        spent = self.spent
        spent.release_reservation(reservation)
        spent.input_tokens += input_tokens
        spent.output_tokens += output_tokens
        spent.cost_usd += cost_usd
        self._settled_event.set()

    def cancel_reservation(self, reservation: Reservation) -> None:
        """Undo `reserve_or_wait` for a call that will not be made."""
        self.spent.calls -= 1
        self.settle_reservation(reservation, 0, 0, 0.0)

    def _find_exceeded_limit(self, spent: Spending, reservation: Reservation) -> str | None:
        """Return the name of the limit that `reservation` would exceed, or None."""
        if spent.calls >= self._max_calls:
            return "max_calls"
        tokens = spent.input_tokens + spent.output_tokens + spent.held_tokens
        call_tokens = reservation.tokens if spent.open else reservation.expected_tokens
        if tokens + call_tokens > self._max_tokens:
            return "max_tokens"
        cost = spent.cost_usd + spent.held_cost + reservation.cost_usd
        if cost > self._max_cost + ROUNDING_USD or spent.open >= reservation.max_in_flight:
            return "max_cost_usd"
        return None
