"""The on-disk cache of downloaded and converted files."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from driftgauge.errors import Unmeasured


def get_cache_directory() -> Path:
    """Return `DRIFTGAUGE_CACHE_DIR`, or `driftgauge` in the user's cache directory."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("DRIFTGAUGE_CACHE_DIR") or root / "driftgauge")


def ensure_cache_directory(directory: Path, populate: Callable[[Path], None]) -> Path:
    """Create `directory` atomically unless it exists, and return it.

    Concurrent threads and processes wait on a file lock, so only one of them calls `populate`.

    Args:
        directory: The directory to create.
        populate: Writes the contents into the temporary directory that it is given.

    Raises:
        Unmeasured: With reason `cache_failed`, on an OSError.
    """
    try:
        if not directory.exists():
            directory.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(directory.with_suffix(".lock")):
                if not directory.exists():
                    _create_directory_atomically(directory, populate)
    except OSError as error:
        raise Unmeasured(
            "cache_failed",
            f"Could not prepare the files in {directory.parent}: {error.strerror or error}. "
            "Check that the directory is writable and its disk has free space.",
        ) from error
    return directory


def _create_directory_atomically(directory: Path, populate: Callable[[Path], None]) -> None:
    temporary_directory = directory.with_suffix(".draft")
    shutil.rmtree(temporary_directory, ignore_errors=True)  # left by a killed process
    temporary_directory.mkdir()
    try:
        populate(temporary_directory)
        temporary_directory.rename(directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
