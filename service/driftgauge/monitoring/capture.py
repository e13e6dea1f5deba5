"""Writing failing conversations to a data file, with personal data masked."""

import logging
import os
import random
import time
from collections.abc import Sequence
from dataclasses import fields

import orjson

from driftgauge.core.case import Case
from driftgauge.monitoring.observation import Observation
from driftgauge.monitoring.settings import CaptureConfig
from driftgauge.monitoring.store import ReplicaStore
from driftgauge.serialization.records import get_non_default_fields, to_json_value
from driftgauge.serialization.schema import MAX_NAME_LENGTH, MAX_TEXT_LENGTH
from driftgauge.text.privacy.redaction import mask_json

log = logging.getLogger("driftgauge")

SECONDS_PER_HOUR = 3600
CASE_FIELDS = {each.name for each in fields(Case)}


class CaptureWriter:
    """Appends a monitor's failing observations to the JSON Lines file at `config.path`."""

    def __init__(
        self, monitor: str, config: CaptureConfig, include_contexts: bool, store: ReplicaStore
    ) -> None:
        self._monitor = monitor
        self._config = config
        self._include_contexts = include_contexts
        self._store = store
        self._has_warned = False

    def write_failures_within_quota(self, failures: Sequence[tuple[str, Observation]]) -> None:
        """Append a random sample of the `(id, observation)` pairs, within the hourly quota.

        This blocks. A write error is logged once, until a write succeeds again.
        """
        eligible = [
            failure for failure in failures if failure[1].character_count <= MAX_TEXT_LENGTH
        ]
        for id, observation in random.sample(eligible, self._reserve_quota(len(eligible))):
            try:
                self._append_line(self._format_masked_case_line(id, observation))
                self._has_warned = False
            except OSError as error:
                if not self._has_warned:
                    log_fields = {"monitor": self._monitor, "detail": error.strerror or str(error)}
                    log.warning("capture_failed", extra={"fields": log_fields})
                self._has_warned = True

    def _reserve_quota(self, requested_count: int) -> int:
        """Reserve up to `requested_count` lines of the `per_hour` quota; return the number
        granted.
        """
        now, monitor = time.time(), self._monitor
        with self._store.open_transaction() as database:
            database.execute("DELETE FROM captured WHERE at < ?", [now - SECONDS_PER_HOUR])
            [(captured_count,)] = database.execute(
                "SELECT count() FROM captured WHERE monitor = ?", [monitor]
            )
            granted_count = max(
                0, min(requested_count, self._config.per_hour - int(captured_count))
            )
            database.executemany(
                "INSERT INTO captured VALUES (?, ?)", [(monitor, now)] * granted_count
            )
        return granted_count

    def _format_masked_case_line(self, id: str, observation: Observation) -> bytes:
        """Return `observation` as a masked JSON line in the format of a case."""
        row = {
            key: value
            for key, value in get_non_default_fields(observation.case).items()
            if key in CASE_FIELDS
        }
        if not any(message.role == "user" for message in observation.case.messages):
            row.pop("messages", None)
        if response := observation.response:
            row["output"] = response.messages or response.text
            if response.finish != "stop":
                row["finish"] = response.finish
            if self._include_contexts and response.contexts is not None:
                row["contexts"] = response.contexts
        ratings = {key: row.pop(key) for key in ("scores", "human") if key in row}
        masked = mask_json(to_json_value(row | {"id": id})) | to_json_value(ratings)
        # A data file requires unique ids, but an application may reuse them.
        masked["id"] = f"{masked['id'][: MAX_NAME_LENGTH - 9]}~{random.randbytes(4).hex()}"
        return orjson.dumps(masked, option=orjson.OPT_APPEND_NEWLINE)

    def _append_line(self, line: bytes) -> None:
        """Append `line` in a single write, so that concurrent workers' lines do not interleave."""
        with open(self._config.path, "ab", buffering=0, opener=_open_private_file) as file:
            if (size := file.tell()) + len(line) > self._config.max_bytes:
                raise OSError("The file has reached max_bytes. Move it away to start another.")
            if file.write(line) < len(line):
                file.truncate(size)
                raise OSError("The disk is full.")


def _open_private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
