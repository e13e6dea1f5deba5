"""Exact nearest-neighbor search over a memory-mapped table of GloVe vectors."""

import zipfile
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from driftgauge.cache import ensure_cache_directory, get_cache_directory
from driftgauge.errors import InvalidRequest
from driftgauge.hashing import compute_hash

REPOSITORY, ARCHIVE, ARCHIVE_MEMBER = "stanfordnlp/glove", "glove.6B.zip", "glove.6B.100d.txt"
NEIGHBOR_COUNT = 5
# Words whose neighbors are stored with the table. GloVe lists the most frequent words first.
PRECOMPUTED_WORD_COUNT = 40_000
_BATCH_SIZE, _BLOCK_SIZE = 256, 2048


class GloveTable:
    """Unit vectors and their known neighbors. Neighbors computed later are cached per process."""

    def __init__(self, directory: Path) -> None:
        self.words = (directory / "words.txt").read_bytes().decode().split("\n")
        self.rows_by_word = {word: row for row, word in enumerate(self.words)}
        self.vectors = np.asarray(np.load(directory / "vectors.npy", mmap_mode="r"))
        self.neighbor_rows = np.load(directory / "nearest.npy")

    def get_rows_without_neighbors(self, words: Iterable[str]) -> list[int]:
        """Return the sorted rows of the `words` whose neighbors are not computed yet."""
        rows = {self.rows_by_word[word] for word in words}
        return sorted(row for row in rows if self.neighbor_rows[row, -1] < 0)

    def compute_and_cache_neighbors(self, rows: list[int]) -> None:
        """Compute and cache the neighbors of `rows`, with one pass over the table per batch."""
        self.neighbor_rows[rows] = _find_nearest_rows(self.vectors, rows)

    def get_neighbors(self, word: str) -> list[str]:
        """Return the neighbors of `word`, which must already be computed."""
        return [self.words[row] for row in self.neighbor_rows[self.rows_by_word[word]].tolist()]


def load_table(path: Path | None) -> GloveTable:
    """Return the table for the GloVe file at `path`, or the fetched table if `path` is None.

    Raises:
        InvalidRequest: The file is malformed, or no table has been fetched.
    """
    directory = _get_table_directory(path)
    if path:
        ensure_cache_directory(directory, partial(_build_table_files, path))
    elif not directory.exists():
        remedy = "Run `driftgauge fetch glove` on the server, or configure its glove_path."
        raise InvalidRequest("kinds", f"'glove' needs the GloVe vectors. {remedy}")
    return _open_table(directory)


def ensure_cached_table(download: Callable[[str, str], Path], path: Path | None = None) -> Path:
    """Build the table in the cache, and return its directory.

    The source is the file at `path`, or else the result of `download(repository, file_name)`.
    """
    return ensure_cache_directory(
        _get_table_directory(path),
        lambda directory: _build_table_files(path or download(REPOSITORY, ARCHIVE), directory),
    )


def _get_table_directory(path: Path | None) -> Path:
    if path is None:
        return get_cache_directory() / "glove" / "fetched"
    stat = path.stat()
    return get_cache_directory() / "glove" / compute_hash(str(path), stat.st_size, stat.st_mtime_ns)


@cache
def _open_table(directory: Path) -> GloveTable:
    return GloveTable(directory)


def _build_table_files(source: Path, directory: Path) -> None:
    file = zipfile.Path(source, ARCHIVE_MEMBER) if zipfile.is_zipfile(source) else source
    with file.open("rb") as lines:
        try:
            words, vectors = _parse_words_and_unit_vectors(lines)
        except ValueError:
            raise InvalidRequest(
                "kinds", "The server's glove_path must have a word and its numbers on each line."
            ) from None
    precomputed_count = min(PRECOMPUTED_WORD_COUNT, len(words))
    neighbor_rows = np.full((len(words), min(NEIGHBOR_COUNT, len(words) - 1)), -1, np.int32)
    neighbor_rows[:precomputed_count] = _find_nearest_rows(vectors, list(range(precomputed_count)))
    (directory / "words.txt").write_bytes(b"\n".join(words))
    np.save(directory / "vectors.npy", vectors)
    np.save(directory / "nearest.npy", neighbor_rows)


def _parse_words_and_unit_vectors(lines: IO[bytes]) -> tuple[list[bytes], NDArray[np.float32]]:
    words: list[bytes] = []
    blocks = []
    while block := list(islice(lines, _BLOCK_SIZE)):
        rows = [line.split(b" ", 1) for line in block if line.strip()]
        words += [word for word, _ in rows]
        blocks.append(np.loadtxt([numbers for _, numbers in rows], np.float32, ndmin=2))
    if len(words) < 2:
        raise ValueError
    vectors = np.concatenate(blocks)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return words, vectors


def _find_nearest_rows(vectors: NDArray[np.float32], rows: list[int]) -> NDArray[np.int32]:
    """Return, for each of `rows`, the `NEIGHBOR_COUNT` other rows with the highest cosine."""
    neighbor_count = min(NEIGHBOR_COUNT, len(vectors) - 1)
    neighbor_rows = np.zeros((len(rows), neighbor_count), np.int32)
    for batch_start in range(0, len(rows), _BATCH_SIZE):
        batch = np.array(rows[batch_start : batch_start + _BATCH_SIZE])
        queries, best = vectors[batch], neighbor_rows[batch_start : batch_start + _BATCH_SIZE]
        cosines = np.full(best.shape, -2, np.float32)
        for start in range(0, len(vectors), _BLOCK_SIZE):
            block = queries @ vectors[start : start + _BLOCK_SIZE].T
            self_matches = np.flatnonzero((batch >= start) & (batch < start + _BLOCK_SIZE))
            block[self_matches, batch[self_matches] - start] = -2
            # Sorting costs more than the matrix product, and few blocks contain a closer vector.
            while (improvable := np.flatnonzero(block.max(axis=1) > cosines.min(axis=1))).size:
                block_best, worst = (
                    block[improvable].argmax(axis=1),
                    cosines[improvable].argmin(axis=1),
                )
                cosines[improvable, worst] = block[improvable, block_best]
                best[improvable, worst] = start + block_best
                block[improvable, block_best] = -2
    return np.sort(neighbor_rows, axis=1)
