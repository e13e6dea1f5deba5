"""The built-in embedders."""

import asyncio
import os
import subprocess
import sys

import numpy as np
import pytest

from driftgauge.providers.builtin.embedder import LocalEmbedder


@pytest.fixture(scope="module")
def builtin():
    return LocalEmbedder(LocalEmbedder.Settings())


def embed_texts(embedder, *texts):
    return asyncio.run(embedder.embed(texts))


def test_cosines_match_published_values(builtin):
    # From the quickstart of sentence-transformers, for this model.
    a, b, c = embed_texts(
        builtin,
        "The weather is lovely today.",
        "It's so sunny outside!",
        "He drove to the stadium.",
    )
    assert [a @ a, a @ b, a @ c, b @ c] == pytest.approx([1, 0.6660, 0.1046, 0.1411], abs=2e-4)


def test_embedding_covers_entire_long_text(builtin):
    opening = "The committee met again to discuss the annual budget report. " * 30
    a, b = embed_texts(
        builtin, opening + "Cats purr and nap. " * 20, opening + "Rockets burn fuel. " * 20
    )
    assert 0.5 < a @ b < 0.98


def test_vector_does_not_depend_on_batch(builtin):
    texts = [f"Sentence {n} is {'very ' * (n % 7)}short." for n in range(150)]

    async def embed_concurrently():
        return await asyncio.gather(*(builtin.embed([text]) for text in texts[:20]))

    batched = embed_texts(builtin, *texts, texts[0])
    assert np.array_equal(batched[0], batched[-1])
    for n, (vector,) in enumerate(asyncio.run(embed_concurrently())):
        assert np.allclose(vector, batched[n], atol=1e-5)
        assert np.allclose(vector, embed_texts(builtin, texts[n])[0], atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "东京是日本的首都。",
        "Москва — столица России.",
        "The answer is: กรุงเทพมหานครเป็นเมืองหลวงของประเทศไทย",
        "请使用 Python 的 requests 库",
        "😀!",
    ],
)
def test_an_unreadable_text_names_the_multilingual_embedder(builtin, text):
    failure, vector = embed_texts(
        builtin, text, "A naïve café in 東京 serves 5 µg of β-carotene 😀"
    )
    assert failure.reason == "unreadable_text"
    assert "multilingual" in failure.detail
    assert vector.shape == (384,)


def test_an_empty_text_has_no_vector(builtin):
    assert {failure.reason for failure in embed_texts(builtin, "", " \n", "\u200b")} == {
        "empty_text"
    }


def test_multilingual_matches_translations():
    english, chinese, russian, other = embed_texts(
        LocalEmbedder(LocalEmbedder.Settings(model="multilingual")),
        "Tokyo is the capital of Japan.",
        "东京是日本的首都。",
        "Токио — столица Японии.",
        "我的猫喜欢吃鱼。",
    )
    assert min(english @ chinese, english @ russian) > 0.9
    assert chinese @ other < 0.3


def embed_offline(**environment):
    """Embed in a new process, in which any connection or DNS lookup raises."""
    script = """
import asyncio, sys
from driftgauge.providers.builtin.embedder import LocalEmbedder

def reject_network_event(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("network")
        raise RuntimeError(event)

sys.addaudithook(reject_network_event)
print(repr(asyncio.run(LocalEmbedder(LocalEmbedder.Settings()).embed(["Hello"]))[0]))
"""
    environment = {**os.environ, "HF_ENDPOINT": "http://127.0.0.1:9", **environment}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def test_a_fetched_model_needs_no_network(builtin):
    builtin.fetch()
    assert embed_offline().stdout.startswith("array(")


def test_a_failed_download_names_the_remedy(tmp_path):
    process = embed_offline(HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path))
    assert "Downloading" in process.stderr
    assert "driftgauge fetch" in process.stdout
