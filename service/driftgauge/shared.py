"""State that processes share: through files within a replica, or Redis across replicas."""

import fcntl
import logging
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from driftgauge.serialization.schema import Json

if TYPE_CHECKING:
    from redis import Redis


REDIS_TIMEOUT_SECONDS = 0.5
REDIS_RETRY_SECONDS = 5


class SharedState:
    """Access to shared state. Methods block, so do not call them on the event loop."""

    def __init__(self, redis_url: str | None = None) -> None:
        self.redis_url = redis_url
        self._retry_at = 0.0
        # `serve` creates this directory for its workers. If it is unset, there is one process.
        if not (directory := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
            directory = tempfile.mkdtemp(prefix="driftgauge-")
            weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        self.directory = Path(directory)

    @contextmanager
    def edit_json_file_under_lock(self, name: str) -> Iterator[Json]:
        """Yield the JSON object `name` under an exclusive file lock, and save it on exit.

        All workers of this replica share the object, and it survives the restart of any of them.
        """
        with (self.directory / f"{name}.json").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            document = orjson.loads(file.read() or b"{}")
            yield document
            file.truncate(0)
            file.write(orjson.dumps(document))

    def call_redis_with_fallback[T](
        self, operation: Callable[[Redis], T], fallback: Callable[[], T]
    ) -> T:
        """Return `operation(redis)`, or `fallback()` if Redis is not configured or fails.

        After a failure, Redis is not tried again for `REDIS_RETRY_SECONDS`.
        """
        if self.redis_url and time.monotonic() >= self._retry_at:
            from redis import RedisError

            try:
                return operation(self._redis)
            except RedisError:
                self._retry_at = time.monotonic() + REDIS_RETRY_SECONDS
                logging.getLogger("driftgauge").warning("redis_unreachable")
        return fallback()

    def store_and_get_previous(
        self, key: str, value: str, ttl_seconds: float, *, replace: bool
    ) -> str | None:
        """Store `value` under `key` for `ttl_seconds`, and return the previous value or None.

        An existing value is overwritten only if `replace` is true.
        """

        def store_in_redis(redis: Redis) -> str | None:
            name = f"driftgauge:{key}"
            with redis.pipeline() as pipeline:
                pipeline.get(name)
                pipeline.set(name, value, px=int(ttl_seconds * 1000), nx=not replace)
                previous, _ = pipeline.execute()
            return str(previous.decode()) if previous else None

        def store_in_file() -> str | None:
            with self.edit_json_file_under_lock(key) as entry:
                previous = entry["text"] if entry.get("until", 0) > time.time() else None
                if replace or previous is None:
                    entry.update(text=value, until=time.time() + ttl_seconds)
            return previous

        return self.call_redis_with_fallback(store_in_redis, store_in_file)

    @cached_property
    def _redis(self) -> Redis:
        from redis import Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        seconds = REDIS_TIMEOUT_SECONDS
        return Redis.from_url(
            self.redis_url or "",
            socket_timeout=seconds,
            socket_connect_timeout=seconds,
            retry=Retry(NoBackoff(), 0),
            max_connections=4096,
        )
