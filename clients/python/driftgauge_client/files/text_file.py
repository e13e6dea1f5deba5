"""Text files with encoding detection and size limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf
from pathlib import Path
from traceback import clear_frames
from typing import TextIO

from charset_normalizer import from_bytes

from driftgauge_client.errors import InvalidRequest

MAX_BYTES = 256 * 2**20
MAX_ROWS = 100_000  # the service's limit on the length of a list
ROW_LIMIT_MESSAGE = f"More than {MAX_ROWS:,} rows, the limit of one evaluation. Split the data."
CHUNK_SIZE = 2**20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference


@dataclass
class TextFile:
    """A text file. `encoding` is detected if None, and `notes` collects warnings for the user."""

    path: Path
    encoding: str | None = None
    notes: list[str] = field(default_factory=list)

    def read(self) -> str:
        """Return the decoded text. Raises InvalidRequest if it cannot be read or decoded."""
        with self.open() as stream:
            return stream.read()

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Yield a stream of the decoded text, positioned after any byte order mark."""
        with check_size_and_wrap_read_errors(self.path):
            encoding = self.encoding or self._detected_encoding
            try:
                stream = self.path.open(encoding=encoding)
            except LookupError as error:
                raise self.build_error(f"There is no encoding {encoding!r}.") from error
            try:
                with stream:
                    if stream.read(1) != "\ufeff":
                        stream.seek(0)
                    yield stream
            except UnicodeError as error:
                raise self.build_error(f"Not {encoding}: {error}. Name its `encoding`.") from error

    def add_note(self, message: str) -> None:
        """Append the warning `message` to `notes`, prefixed with the path."""
        self.notes.append(f"{self.path}: {message}")

    def build_error(self, message: str) -> InvalidRequest:
        """Return an InvalidRequest with `message`, prefixed with the path."""
        return InvalidRequest(f"{self.path}: {message}")

    @cached_property
    def _detected_encoding(self) -> str:
        # Disable the noise threshold: test data often has deliberately unusual characters.
        matches = from_bytes(
            _read_first_non_ascii_chunk(self.path),
            cp_isolation=ENCODINGS,
            threshold=inf,
            preemptive_behaviour=False,
        )
        possible = {name for match in matches for name in match.could_be_from_charset}
        encoding = next((name for name in ENCODINGS if name in possible), None)
        if not encoding:
            raise self.build_error("Not UTF-8, UTF-16 or Windows-1252. Name its `encoding`.")
        if encoding == "cp1252":
            self.add_note("Read as Windows-1252. If it is not, name its `encoding`.")
        return encoding


def _read_first_non_ascii_chunk(path: Path) -> bytes:
    """Return the first non-ASCII chunk, truncated at a UTF-8 and UTF-16 character boundary."""
    with path.open("rb") as stream:
        chunks = iter(partial(stream.read, CHUNK_SIZE), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii()), b"")
        if not stream.read(1):
            return sample
    boundaries = (end for end in range(len(sample), 0, -2) if sample[end - 2 : end].isascii())
    return sample[: next(boundaries, 0)]


@contextmanager
def check_size_and_wrap_read_errors(path: Path) -> Iterator[None]:
    """Enforce `MAX_BYTES` on `path`, and convert read errors to an InvalidRequest naming it."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InvalidRequest(f"{path}: Larger than {MAX_BYTES >> 20} MB. Split it.")
        yield
    except OSError as error:
        raise InvalidRequest(f"{path}: {error.strerror}.") from error
    except RecursionError as error:
        raise InvalidRequest(f"{path}: Nested too deeply.") from error
    except MemoryError as error:
        clear_frames(error.__traceback__)  # frees the partial result, so the error can be printed
        raise InvalidRequest(f"{path}: Not enough memory to read it. Split it.") from error
