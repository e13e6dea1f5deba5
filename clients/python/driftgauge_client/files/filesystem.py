"""File identity, atomic writes, and lock files that are deleted on release."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor


def is_special_file_or_stream(path: Path) -> bool:
    """Return whether `path` is a special file or a standard stream, even a redirected one."""
    is_stream = path.parent == Path("/dev/fd") or str(path) in ("/dev/stdout", "/dev/stderr")
    return is_stream or (path.exists() and not path.is_file())


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether two paths, which need not exist, name one file, including through links."""
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)
    except ValueError:  # a null byte
        return False


def write_output(path: Path, content: bytes) -> None:
    """Replace the file at `path` atomically with `content`, or append to a device or pipe."""
    if is_special_file_or_stream(path):
        with path.open("ab") as device:
            device.write(content)
    else:
        replace_file_atomically(path.resolve(), content)


def replace_file_atomically(
    path: Path, content: bytes, permissions_from: Path | None = None
) -> None:
    """Replace `path` atomically, with its own permissions or those of `permissions_from`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    source = permissions_from or path
    temporary_path = path.with_name(f".driftgauge-{uuid.uuid4().hex}")
    try:
        temporary_path.touch(0o600 if source.exists() else 0o666, exist_ok=False)
        with temporary_path.open("wb") as file:
            if source.exists():
                copy_permissions(source, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def copy_permissions(source: Path, target: Path) -> None:
    """Copy the mode and ACL of `source` to `target`, and the group and owner if permitted."""
    status = source.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)
    shutil.copystat(source, target)
    os.utime(target)


def get_lock_path(path: Path, evaluation_name: str | None = None) -> Path:
    """Return the lock file for `path`, or for the evaluation `name` in it."""
    path = path.resolve()
    parts = [path.name] if evaluation_name is None else [path.name, evaluation_name]
    digests = (hashlib.sha256(os.fsencode(part)).hexdigest()[:16] for part in parts)
    return path.with_name(f".driftgauge-{'-'.join(digests)}.lock")


def list_evaluation_locks(path: Path) -> set[Path]:
    """Return the lock files of the evaluations in `path`, whether held or stale."""
    lock_path = get_lock_path(path)
    return set(lock_path.parent.glob(f"{lock_path.stem}-*.lock"))


@contextmanager
def acquire_lock(lock_path: Path, blocking: bool = True) -> Iterator[None]:
    """Hold an exclusive lock on `lock_path` for the duration of the block.

    Raises:
        BlockingIOError: `blocking` is false and another process holds the lock.
    """
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with lock_path.open("ab") as file:
            if not lock_descriptor(file.fileno(), blocking=blocking):
                raise BlockingIOError(f"{lock_path} is locked.")
            if os.fstat(file.fileno()).st_nlink == 0:
                continue  # the previous holder deleted this inode on release
            try:
                yield
            finally:
                with suppress(OSError):
                    lock_path.unlink()
            return


def is_locked(lock_path: Path) -> bool:
    """Return whether another process holds `lock_path`, or this user cannot open it."""
    try:
        with acquire_lock(lock_path, blocking=False):
            return False
    except BlockingIOError, PermissionError:
        return True
