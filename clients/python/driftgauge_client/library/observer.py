"""Sends production cases to a monitor in background batches, with bounded memory."""

import atexit
import logging
import os
import threading
import uuid
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import orjson

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.library.transport import Transport, encode_json
from driftgauge_client.types import Json

MAX_QUEUED_BYTES = 32 * 2**20
MAX_BATCH_SIZE = 500
MAX_BATCH_BYTES = 2**20
LINGER_SECONDS = 0.5
FLUSH_TIMEOUT_SECONDS = 5
MAX_PENDING_BATCHES = 8  # concurrent requests that await judge scores for `on_results`
STALL_TIMEOUT_SECONDS = 2

type OnResults = Callable[[list[Json]], object]

log = logging.getLogger("driftgauge_client")


class QueuedObservation(NamedTuple):
    """An observation, serialized when it is queued so that the caller may mutate its objects.

    `target` is the JSON of the monitor name and labels, and `case` the JSON of the case.
    """

    target: bytes
    case: bytes

    @property
    def size_bytes(self) -> int:
        return len(self.target) + len(self.case)


class Observer:
    """A bounded queue of observations, and the thread that sends them.

    Attributes:
        sent: The number of cases that the service accepted.
        dropped: The number of other cases, by reason.
    """

    def __init__(self, transport: Transport, on_results: OnResults | None, max_queued: int) -> None:
        self.transport = transport
        self.on_results = on_results
        self.max_queued = max_queued
        self.reset_state()
        _observers.add(self)

    def reset_state(self) -> None:
        """Discard the queue, the counters and the locks."""
        self.sent = 0
        self.dropped = Counter[str]()
        self._queue = deque[QueuedObservation]()
        self._queued_bytes = 0
        self._active_flush_count = 0
        self._is_worker_running = False
        self._pending_batch_count = 0
        self._is_stalled = False
        self._callback_lock = threading.Lock()
        self._condition = threading.Condition()

    def observe(
        self,
        monitor: str,
        case: Mapping[str, Any] | None,
        fields: Json,
        labels: Mapping[str, str] | None,
    ) -> str:
        """Queue `case` merged with `fields`, and return its id. Failures count in `dropped`."""
        case_id = uuid.uuid4().hex
        try:
            case_fields = {k: v for k, v in {**(case or {}), **fields}.items() if v is not None}
            case_id = str(case_fields.get("id", case_id))
            target = encode_json({"monitor": monitor, "labels": dict(labels or {})})
            self._enqueue_observation(
                QueuedObservation(target, encode_json({**case_fields, "id": case_id}))
            )
        except Exception as error:
            self._record_drop("invalid", 1, type(error).__name__)
        return case_id

    def flush(self, timeout: float = FLUSH_TIMEOUT_SECONDS) -> bool:
        """Send all queued cases, and return whether that finished within `timeout` seconds."""
        with self._condition:
            self._active_flush_count += 1
            self._condition.notify_all()
            is_drained = self._condition.wait_for(
                lambda: not (self._is_worker_running or self._pending_batch_count), timeout
            )
            self._active_flush_count -= 1
        return is_drained

    def _enqueue_observation(self, observation: QueuedObservation) -> None:
        with self._condition:
            if (
                len(self._queue) >= self.max_queued
                or self._queued_bytes + observation.size_bytes > MAX_QUEUED_BYTES
            ):
                self._record_drop("queue_full", 1, "cases arrive faster than they are sent")
                return
            if not self._is_worker_running:
                threading.Thread(target=self._run_worker, name="driftgauge", daemon=True).start()
                self._is_worker_running = True
            self._queue.append(observation)
            self._queued_bytes += observation.size_bytes
            if len(self._queue) == MAX_BATCH_SIZE:
                self._condition.notify_all()

    def _run_worker(self) -> None:
        while batches := self._dequeue_batches():
            for target, cases in batches.items():
                if not (self.on_results and self._try_send_batch_in_thread(target, cases)):
                    self._send_and_notify(target, cases, wait_for_judge=False)

    def _try_send_batch_in_thread(self, target: bytes, cases: list[bytes]) -> bool:
        """Send `cases` from a new thread that waits for the judge's scores.

        Returns False, without sending, if `MAX_PENDING_BATCHES` remain pending or no thread can
        start.
        """

        def send_pending_batch() -> None:
            try:
                self._send_and_notify(target, cases, wait_for_judge=True)
            finally:
                with self._condition:
                    self._pending_batch_count -= 1
                    self._is_stalled = False
                    self._condition.notify_all()

        with self._condition:
            timeout = 0 if self._is_stalled else STALL_TIMEOUT_SECONDS
            if not self._condition.wait_for(
                lambda: self._pending_batch_count < MAX_PENDING_BATCHES, timeout
            ):
                self._is_stalled = True
                return False
            try:
                threading.Thread(target=send_pending_batch, name="driftgauge", daemon=True).start()
            except RuntimeError:  # the interpreter is exiting
                return False
            self._pending_batch_count += 1
            return True

    def _send_and_notify(self, target: bytes, cases: list[bytes], wait_for_judge: bool) -> None:
        results = self._send_batch({**orjson.loads(target), "wait": wait_for_judge}, cases)
        try:
            if results and self.on_results:
                with self._callback_lock:
                    self.on_results(results)
        except Exception:
            log.exception("on_results failed.")

    def _dequeue_batches(self) -> dict[bytes, list[bytes]]:
        """Dequeue the next cases, grouped by target. An empty result stops the worker."""
        with self._condition:
            self._condition.wait_for(
                lambda: (
                    self._active_flush_count
                    or len(self._queue) >= MAX_BATCH_SIZE
                    or self._queued_bytes >= MAX_BATCH_BYTES
                ),
                LINGER_SECONDS,
            )
            batches, case_count, size_bytes = defaultdict[bytes, list[bytes]](list), 0, 0
            while self._queue and case_count < MAX_BATCH_SIZE and size_bytes < MAX_BATCH_BYTES:
                observation = self._queue.popleft()
                batches[observation.target].append(observation.case)
                case_count, size_bytes = case_count + 1, size_bytes + observation.size_bytes
            self._queued_bytes -= size_bytes
            if not batches:
                self._is_worker_running = False
                self._condition.notify_all()
            return batches

    def _send_batch(self, target: Json, cases: list[bytes]) -> list[Json]:
        """POST `cases`, and return the results of those that the service accepted."""
        body = {**target, "observations": [orjson.Fragment(case) for case in cases]}
        try:
            results = self.transport.request_json("POST", "/v1/observations", body)["results"]
        except InvalidRequest as error:
            if error.status == 413 and (half := len(cases) // 2):
                return self._send_batch(target, cases[:half]) + self._send_batch(
                    target, cases[half:]
                )
            # Log only the status and field paths: the error message could contain user data.
            self._record_drop("refused", len(cases), f"{error.status} {', '.join(error.errors)}")
            return []
        except Exception as error:
            self._record_drop("unavailable", len(cases), str(error))
            return []
        accepted = [result for result in results if not result.get("rejected")]
        if rejected := [result["error"] for result in results if result.get("rejected")]:
            self._record_drop("refused", len(rejected), rejected[0].partition(":")[0])
        with self._condition:
            self.sent += len(accepted)
        return accepted

    def _record_drop(self, reason: str, count: int, detail: str) -> None:
        with self._condition:
            previous_total = self.dropped[reason]
            self.dropped[reason] = total = previous_total + count
        if total.bit_length() > previous_total.bit_length():  # log at powers of two
            log.warning("Observations dropped as %s: %d so far (%s)", reason, total, detail)


_observers = weakref.WeakSet[Observer]()


@atexit.register
def _flush_all() -> None:
    for observer in list(_observers):
        observer.flush()


def _reset_after_fork() -> None:
    """Reset the observers in a child process. The parent owns the queues and connections."""
    for observer in _observers:
        observer.reset_state()
        observer.transport.reset_connections()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
