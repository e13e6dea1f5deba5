"""A worker's peak memory under 32 uploads of 57 MiB at once: python -m benchmarks.uploads"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import read_memory_mb
from tests.support.servers import Gunicorn

PIECES = [b'{"x": ['] + [b'"' + b"a" * (2**20 - 3) + b'",'] * 57 + [b"0]}"]
WHOLE = b"".join(PIECES)


def measure_upload_memory(name, body):
    with Gunicorn({}) as server, ThreadPoolExecutor(32) as pool:
        headers = {"Content-Type": "application/json"}
        replies = pool.map(
            lambda _: server.post("/v1/perturb", data=body(), headers=headers), range(32)
        )
        statuses = Counter(reply.status_code for reply in replies)
        peak_mb = read_memory_mb(server.get_worker_pids())
        print(f"{name}: {peak_mb:.0f} MB at most; replies {dict(statuses)}")


if __name__ == "__main__":
    measure_upload_memory("With a length", lambda: WHOLE)
    measure_upload_memory("Chunked", lambda: iter(PIECES))
