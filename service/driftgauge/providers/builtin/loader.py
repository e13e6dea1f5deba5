"""Lazy model loading and tokenization on a dedicated thread."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from driftgauge.errors import Unmeasured

RETRY_SECONDS = 10  # a load failure is cached this long, so that each item does not retry it
CHUNK_CHARACTERS = 20_000


class LazyModelLoader[M]:
    """Calls `load` on first use. It has its own thread, because a download can block long."""

    def __init__(self, load: Callable[[], M]) -> None:
        self._load = load
        self._model: M | None = None
        self._failure: tuple[Unmeasured, float] | None = None
        self._executor = ThreadPoolExecutor(1, "loader")

    @property
    def model(self) -> M:
        """The model. Blocks while loading, and raises Unmeasured if that fails."""
        if self._model is None:
            if self._failure and time.monotonic() < self._failure[1]:
                raise Unmeasured(self._failure[0].reason, self._failure[0].detail, by="instrument")
            try:
                self._model = self._load()
            except Unmeasured as failure:
                failure.by = "instrument"
                self._failure = failure, time.monotonic() + RETRY_SECONDS
                raise
        return self._model

    async def map_with_model[T, R](
        self, function: Callable[[M, T], R], inputs: Iterable[T], get_size: Callable[[T], int]
    ) -> list[R]:
        """Return `function(model, value)` for each of `inputs`, computed on the loader's thread.

        Inputs are processed in chunks, measured by `get_size`, so that concurrent requests
        interleave and a cancelled one stops early.
        """

        def process_chunk(chunk: list[T]) -> list[R]:
            return [function(self.model, value) for value in chunk]

        loop, results = asyncio.get_running_loop(), []
        for chunk in _iterate_chunks(inputs, get_size):
            results += await loop.run_in_executor(self._executor, process_chunk, chunk)
        return results


def _iterate_chunks[T](inputs: Iterable[T], get_size: Callable[[T], int]) -> Iterator[list[T]]:
    chunk, chunk_size = [], 0
    for value in inputs:
        chunk.append(value)
        if (chunk_size := chunk_size + get_size(value) + 100) > CHUNK_CHARACTERS:
            yield chunk
            chunk, chunk_size = [], 0
    if chunk:
        yield chunk
