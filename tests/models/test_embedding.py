"""Configured embedders, through their real SDKs."""

import numpy as np
import pytest

from driftgauge.models.budget import Budget
from driftgauge.models.session import Session
from driftgauge.providers.types import compute_cosine
from tests.support.fake_openai import FakeOpenAI, FakeReply, embed_bag_of_words
from tests.support.fake_vertex import FakeVertex
from tests.support.model_calls import run_with_catalog

EMBEDDERS = [
    (FakeOpenAI, "e"),
    (FakeVertex, "text-embedding-005"),
    (FakeVertex, "gemini-embedding-2"),
]


def embed_texts(config, texts, **budget):
    return run_with_catalog(
        lambda catalog: Session(catalog, Budget(**budget)).embed_texts("e", texts), embedder=config
    )


def approximate_unit_vector(text):
    return pytest.approx(
        embed_bag_of_words(text) / np.linalg.norm(embed_bag_of_words(text)), abs=1e-6
    )


@pytest.mark.parametrize(("server", "model"), EMBEDDERS)
def test_returns_unit_vector_per_text(server, model):
    with server() as fake:
        *vectors, empty = embed_texts(fake.build_config(model=model), ["a b", "c", "a b", " "])
    assert vectors == [
        approximate_unit_vector("a b"),
        approximate_unit_vector("c"),
        approximate_unit_vector("a b"),
    ]
    assert empty.reason == "empty_text"


@pytest.mark.parametrize(("server", "model"), EMBEDDERS)
def test_embedding_covers_end_of_long_text(server, model):
    async def run_embedder(catalog):
        return compute_cosine(
            *await Session(catalog).embed_texts("e", [start + "cat " * 9000, start + "dog " * 9000])
        )

    start = "the " * 9000
    with server() as fake:
        assert run_with_catalog(
            run_embedder, embedder=fake.build_config(model=model)
        ) == pytest.approx(0.5, abs=0.02)


def test_splits_overflowing_text_and_isolates_rejected_text():
    def validate_batch(body):
        if any(len(text) > 500 for text in body["input"]):
            return FakeReply(status=400, error={"message": "maximum context length is 100 tokens"})
        return FakeReply(status=400) if "bad" in body["input"] else ""

    with FakeOpenAI(embedding=validate_batch) as fake:
        first, bad, long = embed_texts(fake.build_config(), ["a", "bad", "word " * 400])
    assert (first, bad.reason, long) == (
        approximate_unit_vector("a"),
        "rejected",
        approximate_unit_vector("word"),
    )


@pytest.mark.parametrize("vector", [[0, 0], [], [None, 1], "?", [[1]]])
def test_invalid_vector_is_unmeasured(vector):
    with FakeOpenAI(embed=lambda text: vector) as fake:
        assert embed_texts(fake.build_config(max_retries=0), ["a"])[0].reason == "bad_reply"


def test_embedding_is_batched_within_the_budget():
    with FakeOpenAI() as fake:
        results = embed_texts(
            fake.build_config(batch_size=10), [f"w{i}" for i in range(50)], max_calls=3
        )
    assert (fake.calls, sum(isinstance(result, np.ndarray) for result in results)) == (3, 30)


def test_session_caches_vectors():
    async def run_embedder(catalog):
        session = Session(catalog)
        for other in "bc":
            await session.embed_texts("e", ["a", other])

    with FakeOpenAI() as fake:
        run_with_catalog(run_embedder, embedder=fake.build_config())
    assert [body["input"] for body in fake.requests] == [["a", "b"], ["c"]]
