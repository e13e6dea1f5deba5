"""Redis clients. During an outage, a replica rejects job requests and a worker retries."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

from dramatiq.errors import BrokerConnectionError
from redis import Redis, RedisError
from redis.backoff import AbstractBackoff, NoBackoff
from redis.exceptions import OutOfMemoryError, ReadOnlyError
from redis.retry import Retry

from driftgauge.errors import Unavailable

log = logging.getLogger("driftgauge")

TIMEOUT_SECONDS = 3
RETRY_SECONDS = 0.25
MAX_CONNECTIONS = 4096  # at least one for each thread


def connect_without_retries(url: str) -> Redis:
    """Return a client for `url` that fails fast. Use it within `translate_redis_errors`."""
    return Redis.from_url(
        url,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 0),
        max_connections=MAX_CONNECTIONS,
    )


def connect_with_unlimited_retries(url: str) -> Redis:
    """Return a client for `url` that retries indefinitely while Redis is down or full."""
    return Redis.from_url(
        url,
        socket_timeout=None,  # Redis may still execute a command that timed out
        socket_keepalive=True,
        socket_connect_timeout=TIMEOUT_SECONDS,
        retry=Retry(_LoggingBackoff(), -1),
        retry_on_error=[OutOfMemoryError, ReadOnlyError],
        max_connections=MAX_CONNECTIONS,
    )


@contextmanager
def translate_redis_errors() -> Iterator[None]:
    """Convert a Redis or broker error into `Unavailable`, and log it."""
    try:
        yield
    except (RedisError, BrokerConnectionError) as error:
        # Report only the type, because the message contains the URL.
        cause = type(error).__name__
        log.warning("redis_unreachable", extra={"fields": {"cause": cause}})
        raise Unavailable(
            f"Jobs need Redis, which is not available ({cause}). Try again shortly. "
            "Evaluations without `Prefer: respond-async` still run."
        ) from None


class _LoggingBackoff(AbstractBackoff):
    @override
    def compute(self, failures: int) -> float:
        if failures % 240 == 1:  # once a minute
            log.warning("redis_unreachable")
        return RETRY_SECONDS
