import zipfile

import numpy as np
import pytest

from driftgauge.errors import InvalidRequest
from driftgauge.text.perturb import glove
from driftgauge.text.perturb.edits import Perturber

WORDS = ["q" + "".join(chr(97 + int(digit)) for digit in str(n)) for n in range(300)]


@pytest.fixture(autouse=True)
def small_table_sizes(tmp_path, monkeypatch):
    """Shrink the sizes so that 300 words span several blocks and batches, and most are rare."""
    monkeypatch.setenv("DRIFTGAUGE_CACHE_DIR", str(tmp_path / "cache"))
    for name, size in {"PRECOMPUTED_WORD_COUNT": 40, "_BLOCK_SIZE": 64, "_BATCH_SIZE": 32}.items():
        monkeypatch.setattr(glove, name, size)


def write_vectors(path, vectors):
    path.write_text("".join(f"{w} {' '.join(map(str, v))}\n" for w, v in vectors.items()))
    return path


@pytest.fixture
def vectors():
    return dict(zip(WORDS, np.random.default_rng(0).normal(size=(300, 8)).round(5), strict=True))


def get_neighbors(words, path):
    edits_by_word = Perturber(["glove"], variants_per_word=9, glove_path=path).generate_edits(words)
    return [{edit.replacement for edit in edits} for edits in edits_by_word]


def test_neighbors_are_five_nearest_by_cosine(tmp_path, vectors):
    unit = np.array([v / np.linalg.norm(v) for v in vectors.values()])
    expected = [{WORDS[i] for i in np.argsort(-row)[1:6]} for row in unit @ unit.T]
    assert get_neighbors(WORDS, write_vectors(tmp_path / "glove.txt", vectors)) == expected


def test_preserves_case_and_skips_non_words(tmp_path):
    rows = {"permanent": [1, 0], "temporary": [1, 0.1], ",": [1, 0.2], "1999": [1, 0.3]}
    path = write_vectors(tmp_path / "glove.txt", rows)
    assert get_neighbors(["Permanent", "unknown"], path) == [{"Temporary"}, set()]


def test_rebuilds_table_when_file_changes(tmp_path):
    path = write_vectors(tmp_path / "glove.txt", {"cold": [1, 0], "hot": [1, 1]})
    assert get_neighbors(["cold"], path) == [{"hot"}]
    assert get_neighbors(["cold"], write_vectors(path, {"cold": [1, 0], "chilly": [1, 1]})) == [
        {"chilly"}
    ]


def test_rejects_glove_until_vectors_are_fetched(tmp_path, vectors):
    with pytest.raises(InvalidRequest, match="driftgauge fetch glove"):
        Perturber(["glove"])
    text = write_vectors(tmp_path / "glove.txt", vectors)
    with zipfile.ZipFile(tmp_path / "glove.6B.zip", "w") as archive:
        archive.write(text, "glove.6B.100d.txt")
    glove.ensure_cached_table(lambda repository, name: tmp_path / name)
    assert get_neighbors(WORDS, None) == get_neighbors(WORDS, text)


@pytest.mark.parametrize("content", ["", "word\n", "a 1 2\nb 1\n", "a one two\n", "a 1 2\n"])
def test_rejects_malformed_vector_file(tmp_path, content):
    (path := tmp_path / "glove.txt").write_text(content)
    with pytest.raises(InvalidRequest, match="glove_path"):
        Perturber(["glove"], glove_path=path)


def test_rejects_too_many_rare_word_searches(tmp_path, vectors, monkeypatch):
    monkeypatch.setattr("driftgauge.text.perturb.edits.MAX_GLOVE_SEARCHES", 100)
    with pytest.raises(InvalidRequest, match="rare words"):
        get_neighbors(WORDS, write_vectors(tmp_path / "glove.txt", vectors))
