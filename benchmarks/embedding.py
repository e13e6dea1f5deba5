"""Embedding throughput over HTTP, versus fastembed on the same model's float32 ONNX export."""

import random
import tempfile
import timeit
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from benchmarks.harness import load_texts, measure_medians, print_comparison, run_peer, time_post
from driftgauge.providers.builtin.checkpoints import get_or_download_hub_file
from driftgauge.providers.builtin.embedder import LocalEmbedder
from tests.support.servers import Gunicorn

EXPORT = "Xenova/all-MiniLM-L6-v2"
TEXTS = 512
WINDOW = 256


def fetch_models():
    LocalEmbedder(LocalEmbedder.Settings(model="builtin")).fetch()
    return [
        get_or_download_hub_file(EXPORT, name) for name in ("onnx/model.onnx", "tokenizer.json")
    ]


def sample_texts():
    """Return distinct prefixes of real texts that fit one window, since the peer truncates."""
    sources = load_texts("arxiv", "goodwiki", "imdb", "pubmed")
    tokenizer = Tokenizer.from_file(get_or_download_hub_file(EXPORT, "tokenizer.json")).compile()
    prefixes = {
        " ".join(text.split()[:words]) for text in sources for words in (8, 15, 30, 60, 150)
    }
    fitting = [
        t for t in sorted(prefixes) if len(tokenizer.encode(t, truncation=None).ids) <= WINDOW
    ]
    return random.Random(0).sample(fitting, TEXTS)


def measure_driftgauge(mixed):
    pairs = [{"reference": a, "candidate": b} for a, b in zip(mixed[::2], mixed[1::2], strict=True)]
    with Gunicorn({}) as server:
        server.post_expecting(
            "/v1/similarity", {"pairs": [{"reference": "Warm", "candidate": "up"}] * 2}
        )
        request = {"pairs": pairs, "metrics": ["cosine"]}
        reply, seconds = time_post(server, "/v1/similarity", request)
    return [result["cosine"] for result in reply["results"]], TEXTS / seconds


def measure_fastembed(mixed):
    with tempfile.TemporaryDirectory() as directory:
        for file in fetch_models():
            Path(directory, file.name).symlink_to(file)
        Path(directory, "tokenizer_config.json").write_text(f'{{"model_max_length": {WINDOW}}}')
        return run_peer("fastembed", texts=mixed, directory=directory)


def measure_matmul_limit(mixed):
    """Return texts per second if the six layers cost only their float32 matrix products."""
    tokenizer = Tokenizer.from_file(get_or_download_hub_file(EXPORT, "tokenizer.json")).compile()
    tokens = sum(len(tokenizer.encode(t, truncation=None, padding=None).ids) for t in mixed)
    shapes = [(384, 3 * 384), (384, 384), (384, 1536), (1536, 384)]
    products = [[np.ones(size, "f4") for size in ((1024, n), (n, m), (1024, m))] for n, m in shapes]
    seconds = min(timeit.repeat(lambda: [np.matmul(*operands) for operands in products], number=6))
    return TEXTS / (seconds * tokens / 1024)


def measure_round(mixed):
    (cosines, speed), fastembed = measure_driftgauge(mixed), measure_fastembed(mixed)
    vectors = np.array(fastembed["vectors"])
    error = np.abs((vectors[::2] * vectors[1::2]).sum(axis=1) - cosines).max()
    return speed, fastembed["speed"], fastembed["tuned"], error


def main():
    mixed = sample_texts()
    speed, fastembed, tuned, error = measure_medians(lambda: measure_round(mixed))
    print_comparison("Embedding, texts/s", speed, "fastembed", fastembed, 1.1)
    print(f"fastembed, sorted by length in batches of 16: {tuned:.0f} texts/s")
    print(f"The float32 weight products alone: {measure_matmul_limit(mixed):.0f} texts/s")
    print(f"Largest difference in a cosine: {error:.1e}, of 0.005 allowed")


if __name__ == "__main__":
    main()
