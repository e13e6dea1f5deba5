"""Concurrency limits, which reject work with a 503 when the worker is at capacity."""

import threading
from typing import Self

from driftgauge.errors import Unavailable

BYTES_PER_SLOT = 2 * 2**20


class ConcurrencyLimit:
    """A non-blocking semaphore of `slot_count` slots. Errors name `resource_name`."""

    def __init__(self, slot_count: int, resource_name: str) -> None:
        self.slot_count = slot_count
        self.resource_name = resource_name
        self._used_slots = 0
        self._lock = threading.Lock()

    def create_lease(self) -> CapacityLease:
        """Return a context manager that holds at least one slot while it is entered."""
        return CapacityLease(self)

    def resize_lease(self, held_slots: int, requested_slots: int) -> None:
        """Change a lease from `held_slots` to `requested_slots`, or raise Unavailable.

        A lease may exceed `slot_count` if no other lease holds a slot.
        """
        with self._lock:
            other_slots = self._used_slots - held_slots
            is_growing = requested_slots > held_slots
            exceeds_limit = other_slots + requested_slots > self.slot_count
            if is_growing and exceeds_limit and other_slots:
                raise Unavailable(
                    f"Concurrency limit ({self.slot_count}) reached for {self.resource_name}; "
                    "retry later."
                )
            self._used_slots = other_slots + requested_slots


class CapacityLease:
    """The slots of a ConcurrencyLimit that one request holds."""

    def __init__(self, limit: ConcurrencyLimit) -> None:
        self._limit = limit
        self._held_slots = 0

    def __enter__(self) -> Self:
        self.reserve_bytes(0)
        return self

    def __exit__(self, *_: object) -> None:
        self._limit.resize_lease(self._held_slots, 0)

    def reserve_bytes(self, byte_count: int) -> None:
        """Grow the lease to cover `byte_count` bytes, or raise Unavailable.

        This bounds the total memory of concurrent request bodies.
        """
        if (required_slots := 1 + byte_count // BYTES_PER_SLOT) > self._held_slots:
            self._limit.resize_lease(self._held_slots, required_slots)
            self._held_slots = required_slots
