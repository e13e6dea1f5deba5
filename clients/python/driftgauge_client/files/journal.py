"""An append-only log of a run's events, from which a killed run is resumed."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.filesystem import (
    acquire_lock,
    copy_permissions,
    get_lock_path,
    is_locked,
    list_evaluation_locks,
    replace_file_atomically,
)
from driftgauge_client.library.checkpoint import Checkpoint
from driftgauge_client.types import ItemDict

LOCK_POLL_SECONDS = 0.2


@dataclass
class Attempt:
    """The state of one evaluation since it was last started without resuming."""

    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    job_key: str | None = None
    job_id: str | None = None
    is_delivered: bool = False  # it finished, and its results reached their outputs

    def apply_event(self, event: Any) -> None:
        """Update the checkpoint, job and delivery state from `event`."""
        self.checkpoint.apply_event(event)
        self.is_delivered = event["event"] == "delivered"
        if event["event"] == "job":
            self.job_id = event["id"]
        elif event["event"] in ("key", "start", "report"):
            self.job_key, self.job_id = event.get("key"), None

    @property
    def has_job_or_results(self) -> bool:
        return bool(self.job_id) or any(map(_has_scores_or_output, self.checkpoint.items.values()))

    @property
    def is_resumable(self) -> bool:
        return not self.is_delivered and (self.has_job_or_results or bool(self.job_key))

    def should_replace(self, prior: Attempt) -> bool:
        """Return whether this attempt supersedes `prior`.

        An attempt that failed from the start, for example with an invalid API key, does not replace
        resumable work.
        """

        def is_at_least_as_complete(item: ItemDict) -> bool:
            prior_item = prior.checkpoint.items.get(item["id"])
            has_same_scores = bool(
                prior_item
                and _has_scores_or_output(prior_item)
                and prior_item["scores"].keys() <= item["scores"].keys()
            )
            return _has_scores_or_output(item) and (has_same_scores or not item["unscored"])

        if not prior.is_resumable or not prior.has_job_or_results or self.job_id:
            return True
        return any(map(is_at_least_as_complete, self.checkpoint.items.values()))

    def iter_replay_events(self) -> Iterator[Mapping[str, object]]:
        """Yield the shortest sequence of events that recreates this attempt."""
        if resume := self.checkpoint.to_resume_report():
            yield {"event": "report", "report": resume}
        if self.job_key:
            yield {"event": "key", "key": self.job_key}
        if self.job_id:
            yield {"event": "job", "id": self.job_id}
        if self.is_delivered:
            yield {"event": "delivered"}


class Journal:
    """The journal file `<base_path><suffix>.partial`.

    Concurrent runs append to one file. Each holds a lock on the names of its evaluations, and only
    the last run to finish compacts or deletes the file. The journal has the permissions of
    `base_path`, or mode 0600 if `private` is true.

    Attributes:
        prior_attempts: The attempts that `load` read, by evaluation name.
        current_attempts: The attempts of this run, by evaluation name.
        write_error: The error that stopped the journal from being written, if any.
    """

    def __init__(self, base_path: Path, private: bool = False, suffix: str = "") -> None:
        self.path = base_path.with_name(f"{base_path.name}{suffix}.partial")
        self.backup_path = base_path.with_name(f"{base_path.name}{suffix}.earlier.partial")
        self.prior_attempts: dict[str, Attempt] = {}
        self.current_attempts: dict[str, Attempt] = {}
        self.write_error: OSError | None = None
        self._output = None if private else base_path
        self._lock_path = get_lock_path(self.path)
        self._evaluation_locks: set[Path] = set()
        self._file: BinaryIO | None = None

    @contextmanager
    def lock_evaluations(
        self, names: Iterable[str], on_wait: Callable[[], object]
    ) -> Iterator[None]:
        """Wait until no other run is measuring any of `names`. `on_wait` is called at most once."""
        self._evaluation_locks = {get_lock_path(self.path, name) for name in names}
        with ExitStack() as self._held_locks:
            try:
                if not self._try_lock_evaluations():
                    on_wait()
                    while not self._try_lock_evaluations():
                        time.sleep(LOCK_POLL_SECONDS)
            except OSError as error:
                self.write_error = error
            yield

    def load_prior_attempts(self) -> None:
        """Read `prior_attempts` from the file. Raises InvalidRequest if a line is corrupt."""
        self.prior_attempts = self._read_attempts()

    def save_backup(self) -> bool:
        """Copy the journal to `backup_path` unless that is larger. Return False on OSError."""
        with suppress(OSError):
            content = self.path.read_bytes()
            if not self.backup_path.exists() or self.backup_path.stat().st_size < len(content):
                replace_file_atomically(self.backup_path, content, permissions_from=self.path)
            return True
        return False

    def move_corrupt_file_to_backup(self) -> None:
        """Move a corrupt journal to `backup_path`, unless another run is appending to it."""
        with suppress(OSError), acquire_lock(self._lock_path):
            if not self._is_used_by_another_run() and self.save_backup():
                self.path.unlink()

    def append_event(self, evaluation_name: str, event: Mapping[str, object]) -> None:
        """Append `event` for the evaluation `name`.

        An I/O error is stored in `write_error` and not raised, so that it cannot abort the run.
        """
        if event["event"] == "progress":
            return
        if not self._file:
            self._append_lines(
                _encode_event_line(evaluation, replayed_event)
                for evaluation, attempt in self.current_attempts.items()
                for replayed_event in ({"event": "afresh"}, *attempt.iter_replay_events())
            )
        self.current_attempts[evaluation_name].apply_event(event)
        self._append_lines([_encode_event_line(evaluation_name, event)])

    def close_and_compact(self, is_delivered: bool) -> None:
        """Close the journal and compact it, or delete it if no attempt is resumable."""
        if not self._file:
            return
        for attempt in self.current_attempts.values():
            attempt.is_delivered = is_delivered
        if is_delivered:
            self._append_lines(
                _encode_event_line(name, {"event": "delivered"}) for name in self.current_attempts
            )
        with suppress(OSError):
            self._file.close()
        with suppress(OSError, InvalidRequest), acquire_lock(self._lock_path):
            if not self._is_used_by_another_run():
                self._compact_or_delete_file()
            self._held_locks.close()

    def _try_lock_evaluations(self) -> bool:
        """Acquire all the evaluation locks or none, so that two runs cannot deadlock."""
        with acquire_lock(self._lock_path), ExitStack() as locks:
            try:
                for lock_path in self._evaluation_locks:
                    locks.enter_context(acquire_lock(lock_path, blocking=False))
            except BlockingIOError:
                return False
            self._held_locks.enter_context(locks.pop_all())
            if not self._is_used_by_another_run() and self.path.is_file():
                with suppress(InvalidRequest):  # `load` reports a damaged line
                    self._write_attempts(self._read_attempts())  # removes a truncated last line
        return True

    def _is_used_by_another_run(self) -> bool:
        """Return whether another running process uses this journal."""
        return any(map(is_locked, list_evaluation_locks(self.path) - self._evaluation_locks))

    def _read_attempts(self, skipped_names: Iterable[str] = ()) -> dict[str, Attempt]:
        try:
            content = self.path.read_bytes() if self.path.is_file() else b""
        except FileNotFoundError:  # a concurrent run has just deleted it
            return {}
        skipped = set(skipped_names)
        attempts: dict[str, list[Attempt]] = {}
        # Text after the last newline is a line that was truncated by a kill.
        for line_number, line in enumerate(content.split(b"\n")[:-1], 1):
            try:
                if (event := orjson.loads(line))["name"] in skipped:
                    continue
                history = attempts.setdefault(event["name"], [Attempt()])
                if event["event"] == "afresh":
                    history.append(Attempt())
                history[-1].apply_event(event)
            except (ValueError, LookupError, TypeError) as error:
                raise InvalidRequest(
                    f"{self.path}:{line_number}: Corrupt journal entry. Delete this line."
                ) from error
        return {name: reduce(_choose_attempt, history) for name, history in attempts.items()}

    def _append_lines(self, lines: Iterable[bytes]) -> None:
        """Write `lines` in one system call, so that concurrent runs do not interleave."""
        if self.write_error:
            return
        try:
            self._file = self._file or self._open_file()
            content = b"".join(lines)
            if self._file.write(content) < len(content):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            self.write_error = error

    def _open_file(self) -> BinaryIO:
        output = self._output
        inherits = bool(output and output.exists())
        with acquire_lock(self._lock_path):
            if not self.path.exists():
                self.path.touch(0o666 if output and not inherits else 0o600)
            with suppress(PermissionError):  # another user's run created it
                if output and inherits:
                    copy_permissions(output, self.path)
                mode = self.path.stat().st_mode | stat.S_IWUSR if output else 0o600
                for path in filter(Path.exists, (self.path, self.backup_path)):
                    path.chmod(mode)
            return self.path.open("ab", buffering=0)

    def _compact_or_delete_file(self) -> None:
        attempts = self._read_attempts(skipped_names=self.current_attempts)
        for name, attempt in self.current_attempts.items():
            attempts[name] = _choose_attempt(self.prior_attempts.get(name, Attempt()), attempt)
        if any(attempt.is_resumable for attempt in attempts.values()):
            self._write_attempts(attempts)
        else:
            self.path.unlink(missing_ok=True)
            self.backup_path.unlink(missing_ok=True)

    def _write_attempts(self, attempts: Mapping[str, Attempt]) -> None:
        lines = (
            _encode_event_line(name, event)
            for name, attempt in attempts.items()
            for event in attempt.iter_replay_events()
        )
        replace_file_atomically(self.path, b"".join(lines))


def _choose_attempt(prior: Attempt, later: Attempt) -> Attempt:
    return later if later.is_delivered or later.should_replace(prior) else prior


def _has_scores_or_output(item: ItemDict) -> bool:
    return bool(item.get("scores")) or "output" in item


def _encode_event_line(evaluation_name: str, event: Mapping[str, object]) -> bytes:
    return orjson.dumps({"name": evaluation_name, **event}, option=orjson.OPT_APPEND_NEWLINE)
