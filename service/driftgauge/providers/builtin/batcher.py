"""Group the jobs of concurrent requests into batches, and run them off the event loop."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from typing import Any

LOOKAHEAD = 64
MAX_QUEUED_JOBS_PER_CALL = 128  # bounds the memory that one large call uses
WORKER_COUNT = min(os.cpu_count() or 1, 8)

type Window = tuple[int, ...]  # the token ids of one encoder input


class BatchJob[R](Future[R]):
    """A job and its future result. It can be cancelled even while its batch runs."""

    owner: Hashable = None  # identifies the request

    def set_result_if_pending(self, result: R) -> None:
        with suppress(InvalidStateError):  # the job was cancelled
            self.set_result(result)


class Batcher[J: BatchJob[Any]]:
    """Runs jobs in batches on a thread pool, serving their owners in round-robin order.

    A batch is the next owner's oldest job, plus the queued jobs that `can_batch` accepts.

    Args:
        run_batch: Sets the result of every job in a batch.
        can_batch: Returns whether the given jobs can run as one batch.
        worker_count: The number of threads.
        linger_seconds: How long a thread waits for more jobs before it builds a batch.
    """

    def __init__(
        self,
        run_batch: Callable[[Sequence[J]], None],
        can_batch: Callable[[Sequence[J]], bool],
        *,
        worker_count: int = 1,
        linger_seconds: float = 0,
    ) -> None:
        self._run_batch = run_batch
        self._can_batch = can_batch
        self._linger_seconds = linger_seconds
        self._executor = ThreadPoolExecutor(worker_count, "batcher")
        self._queue_by_owner: dict[Hashable, deque[J]] = {}  # in round-robin order
        self._lock = threading.Lock()

    def submit(self, job: J) -> asyncio.Future[Any]:
        """Queue `job`, and return an awaitable for its result."""
        with self._lock:
            self._queue_by_owner.setdefault(job.owner, deque()).append(job)
        self._executor.submit(self._run_next_batch)
        return asyncio.wrap_future(job)

    def _run_next_batch(self) -> None:
        if self._queue_by_owner and self._linger_seconds:
            time.sleep(self._linger_seconds)
        if batch := self._dequeue_batch():
            try:
                self._run_batch(batch)
            except Exception as error:
                for job in batch:
                    with suppress(InvalidStateError):
                        job.set_exception(error)

    def _dequeue_batch(self) -> list[J]:
        batch: list[J] = []
        with self._lock:
            for job in list(islice(chain.from_iterable(self._queue_by_owner.values()), LOOKAHEAD)):
                if not job.cancelled():
                    if batch and not self._can_batch([*batch, job]):
                        continue
                    batch.append(job)
                self._queue_by_owner[job.owner].remove(job)
                if not self._queue_by_owner[job.owner]:
                    del self._queue_by_owner[job.owner]
            if batch and (owner := batch[0].owner) in self._queue_by_owner:
                self._queue_by_owner[owner] = self._queue_by_owner.pop(owner)
        return batch


class WindowJob[R](BatchJob[R]):
    def __init__(self, window: Window, owner: Hashable) -> None:
        super().__init__()
        self.window, self.owner = window, owner


class WindowBatcher[R]:
    """Runs an encoder on batches of windows of similar length, one batch per core.

    That is 20% faster than using all cores for one batch.

    Args:
        encode: Returns a result for each window of a batch.
        batch_tokens: The maximum padded tokens per batch. With 0, each window runs alone.
    """

    def __init__(self, encode: Callable[[list[Window]], Sequence[R]], batch_tokens: int) -> None:
        self._encode, self._batch_tokens = encode, batch_tokens
        self._batcher = Batcher(
            self._encode_batch, self._can_run_as_batch, worker_count=WORKER_COUNT
        )

    async def encode_windows(self, windows: set[Window], owner: Hashable) -> dict[Window, R]:
        """Return the result for each window. Cancellation drops those that have not started."""
        ordered = sorted(windows, key=len, reverse=True)
        result_by_window: dict[Window, R] = {}
        for start in range(0, len(ordered), MAX_QUEUED_JOBS_PER_CALL):
            chunk = ordered[start : start + MAX_QUEUED_JOBS_PER_CALL]
            jobs = [self._batcher.submit(WindowJob(window, owner)) for window in chunk]
            result_by_window.update(zip(chunk, await asyncio.gather(*jobs), strict=True))
        return result_by_window

    def _encode_batch(self, batch: Sequence[WindowJob[R]]) -> None:
        windows = list({job.window for job in batch})
        results = dict(zip(windows, self._encode(windows), strict=True))
        for job in batch:
            job.set_result_if_pending(results[job.window])

    def _can_run_as_batch(self, batch: Sequence[WindowJob[R]]) -> bool:
        lengths = [len(job.window) for job in batch]
        longest = max(lengths)
        return longest * len(batch) <= self._batch_tokens and longest <= 1.25 * min(lengths) + 2
