import json
import sys
import time

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

work = json.load(sys.stdin)
tokenizer = AutoTokenizer.from_pretrained(work["directory"])
model = AutoModelForSequenceClassification.from_pretrained(work["directory"]).eval()


@torch.inference_mode()
def compute_logits(batch):
    columns = [list(column) for column in zip(*batch, strict=True)]
    tokens = tokenizer(*columns, padding=True, truncation=True, max_length=512, return_tensors="pt")
    return model(**tokens).logits.tolist()


inputs = sorted(map(tuple, work["inputs"]), key=lambda texts: sum(map(len, texts)))
compute_logits(inputs[:1])
start_time, logits_by_input = time.perf_counter(), {}
for start in range(0, len(inputs), 8):
    batch = inputs[start : start + 8]
    logits_by_input.update(zip(batch, compute_logits(batch), strict=True))
seconds = time.perf_counter() - start_time
print(
    json.dumps(
        {"seconds": seconds, "logits": [logits_by_input[tuple(texts)] for texts in work["inputs"]]}
    )
)
