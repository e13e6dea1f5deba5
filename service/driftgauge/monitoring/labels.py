"""Limiting the cardinality of caller-supplied labels; each label set creates new series."""

import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence

import orjson

from driftgauge.errors import InvalidRequest
from driftgauge.monitoring.store import ReplicaStore
from driftgauge.serialization.schema import format_name_suggestion

type LabelSet = tuple[str, ...]  # one value per label of a monitor; "" if unset

OTHER = "other"
COMBINATIONS_PER_VALUE = 5


class LabelRegistry:
    """The label sets that one monitor exports, shared by the workers of a replica.

    Each label has at most `max_values` values, and further values are exported as `other`. A label
    set that is unused for `idle_seconds` may be evicted.
    """

    def __init__(
        self,
        monitor: str,
        names: Sequence[str],
        max_values: int,
        idle_seconds: float,
        store: ReplicaStore,
    ) -> None:
        self.names = tuple(names)
        self.empty_label_set: LabelSet = ("",) * len(names)
        self._monitor = monitor
        self._max_values = max_values
        self._idle_seconds = idle_seconds
        self._store = store

    def require_declared_label(self, name: str, field_path: str) -> None:
        """Raise InvalidRequest at `field_path` unless the monitor declares the label `name`."""
        if name not in self.names:
            remedy = format_name_suggestion(name, self.names)
            raise InvalidRequest(field_path, f"The monitor does not declare this label. {remedy}")

    def encode_key(self, values: LabelSet) -> str:
        """Return the database key of a label set: its non-empty labels as sorted JSON."""
        labels = {name: value for name, value in zip(self.names, values, strict=True) if value}
        return orjson.dumps(labels, option=orjson.OPT_SORT_KEYS).decode()

    def decode_key(self, key: str) -> LabelSet | None:
        """Return the label set for `key`, or None if it has a label that is no longer declared."""
        labels = orjson.loads(key)
        values = tuple(labels.pop(name, "") for name in self.names)
        return None if labels else values

    def register_and_limit_label_sets(
        self, label_sets: Collection[LabelSet]
    ) -> dict[LabelSet, LabelSet]:
        """Mark `label_sets` as used, and return the label set to export for each."""
        exported_by_requested = {values: values for values in label_sets}
        if not (
            unregistered := [values for values in label_sets if values != self.empty_label_set]
        ):
            return exported_by_requested
        with self._store.open_transaction() as database:
            if unregistered := [
                values
                for values in unregistered
                if not self._try_update_last_used(database, values)
            ]:
                limited = self._apply_cardinality_limit(database, unregistered)
                if any(values != exported for values, exported in limited.items()):
                    self._evict_idle_label_sets(database)
                    limited = self._apply_cardinality_limit(database, unregistered)
                for values in {*limited.values()}:
                    database.execute(
                        "INSERT INTO counts (monitor, labels, used) VALUES (?, ?, ?) "
                        "ON CONFLICT (monitor, labels) DO UPDATE SET used = excluded.used",
                        [self._monitor, self.encode_key(values), time.time()],
                    )
                exported_by_requested |= limited
        return exported_by_requested

    def _try_update_last_used(self, database: sqlite3.Connection, values: LabelSet) -> bool:
        """Update the last-used time of a label set; return whether it is registered."""
        update = "UPDATE counts SET used = ? WHERE monitor = ? AND labels = ?"
        return (
            database.execute(update, [time.time(), self._monitor, self.encode_key(values)]).rowcount
            > 0
        )

    def _evict_idle_label_sets(self, database: sqlite3.Connection) -> None:
        delete = "DELETE FROM counts WHERE monitor = ? AND labels != '{}' AND used < ?"
        database.execute(delete, [self._monitor, time.time() - self._idle_seconds])

    def _apply_cardinality_limit(
        self, database: sqlite3.Connection, label_sets: Iterable[LabelSet]
    ) -> dict[LabelSet, LabelSet]:
        """Map each of `label_sets` to a copy with `other` for each value over the limits."""
        rows = database.execute("SELECT labels FROM counts WHERE monitor = ?", [self._monitor])
        registered = {values for (key,) in rows if (values := self.decode_key(key))} - {
            self.empty_label_set
        }
        values_by_label = [
            {values[i] for values in registered} | {"", OTHER} for i in range(len(self.names))
        ]
        exported_by_requested = {}
        for values in label_sets:
            exported = tuple(
                value if value in seen or len(seen) - 2 < self._max_values else OTHER
                for value, seen in zip(values, values_by_label, strict=True)
            )
            if (
                exported not in registered
                and len(registered) >= self._max_values * COMBINATIONS_PER_VALUE
            ):
                exported = (OTHER,) * len(exported)
            registered.add(exported)
            for value, seen in zip(exported, values_by_label, strict=True):
                seen.add(value)
            exported_by_requested[values] = exported
        return exported_by_requested
