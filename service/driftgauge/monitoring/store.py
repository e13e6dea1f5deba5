"""A temporary SQLite database of monitor state, shared by the workers of one replica.

It holds counts and hashes, and no text. prometheus-client's multiprocess files are unsuitable for
the counts: they cannot delete a series, so idle label values could never be evicted.
"""

import sqlite3
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import orjson

from driftgauge.shared import SharedState

if TYPE_CHECKING:
    from redis import Redis

SEEN_TTL_SECONDS = 600  # longer than the retry period of clients and exporters
MAX_SEEN_KEYS = 500_000
BUSY_TIMEOUT_SECONDS = 30
SCHEMA_SQL = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS counts (
        monitor, labels, used, tallies DEFAULT '{}',
        started DEFAULT ((julianday('now') - julianday('1970-01-01')) * 86400),
        PRIMARY KEY (monitor, labels)
    );
    CREATE TABLE IF NOT EXISTS seen (number INTEGER PRIMARY KEY, key UNIQUE, at);
    CREATE TABLE IF NOT EXISTS captured (monitor, at);
"""
SELECT_SEEN_SQL = (
    "SELECT json_group_array(key) FROM seen WHERE key IN (SELECT value FROM json_each(?))"
)
EVICT_SEEN_SQL = """
    DELETE FROM seen WHERE number <= (SELECT max(number) FROM seen) - :most OR number < coalesce(
        (SELECT number FROM seen WHERE at > :since ORDER BY number LIMIT 1), 1e18
    )
"""


class ReplicaStore:
    """The replica's database. Its methods block, so do not call them on the event loop."""

    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._lock = threading.Lock()

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection inside a write transaction, which commits unless the block
        raises.
        """
        with self._lock, self._database as database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    def register_new_keys(self, keys: Collection[str]) -> set[str]:
        """Record `keys`, and return those that were not seen in the last SEEN_TTL_SECONDS.

        With Redis, a key that another replica has seen is not new.
        """
        if not keys:
            return set()
        now = time.time()
        with self.open_transaction() as database:
            database.execute(
                EVICT_SEEN_SQL, {"most": MAX_SEEN_KEYS, "since": now - SEEN_TTL_SECONDS}
            )
            # Use one statement for all keys, because each statement releases the GIL.
            [(known,)] = database.execute(SELECT_SEEN_SQL, [orjson.dumps([*keys]).decode()])
            new_keys = [*{*keys}.difference(orjson.loads(known))]
            database.execute(
                "INSERT INTO seen (key, at) SELECT value, ? FROM json_each(?)",
                [now, orjson.dumps(new_keys).decode()],
            )

        def register_in_redis(redis: Redis) -> set[str]:
            with redis.pipeline(transaction=False) as batch:
                for key in new_keys:
                    batch.set(f"driftgauge:seen:{key}", "", ex=SEEN_TTL_SECONDS, nx=True)
                return {
                    key for key, is_new in zip(new_keys, batch.execute(), strict=True) if is_new
                }

        return self._shared.call_redis_with_fallback(register_in_redis, lambda: {*new_keys})

    @cached_property
    def _database(self) -> sqlite3.Connection:
        """The connection, opened on first use because it must not be shared across a fork."""
        path = self._shared.directory / "monitors.sqlite"
        database = sqlite3.connect(
            path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        with self._shared.edit_json_file_under_lock(
            "monitors"
        ):  # lock: enabling WAL concurrently fails
            database.executescript(SCHEMA_SQL)
        return database
