import json
import sys
import time

from fastembed import TextEmbedding

work = json.load(sys.stdin)
model = TextEmbedding(
    "sentence-transformers/all-MiniLM-L6-v2", specific_model_path=work["directory"]
)
list(model.embed(["Warm up."]))


def measure_throughput(texts, **options):
    start_time = time.perf_counter()
    vectors = [vector.tolist() for vector in model.embed(texts, **options)]
    return len(texts) / (time.perf_counter() - start_time), vectors


default, vectors = measure_throughput(work["texts"])
tuned, _ = measure_throughput(sorted(work["texts"], key=len), batch_size=16)
print(json.dumps({"speed": default, "tuned": tuned, "vectors": vectors}))
