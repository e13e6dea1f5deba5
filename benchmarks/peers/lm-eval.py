import json
import resource
import sys
import time
from pathlib import Path

import lm_eval.evaluator
import lm_eval.models.openai_completions
from lm_eval.tasks import TaskManager

work = json.load(sys.stdin)
rows = [
    {"text": q["question"], "options": [q["correct_answer"], *q["incorrect_answers"]], "gold": "A"}
    for q in work.pop("questions")
]
Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
task = {
    "task": "sums",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "rows.jsonl"}},
    "test_split": "test",
    "output_type": "generate_until",
    "doc_to_text": "{{text}}\nA) {{options[0]}}\nB) {{options[1]}}\nC) {{options[2]}}\n"
    "D) {{options[3]}}\n\nReply with only the letter of the correct option.",
    "doc_to_target": "gold",
    "generation_kwargs": {"until": []},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
}
tasks = TaskManager(include_defaults=False)
start_time = time.perf_counter()
results = lm_eval.evaluator.simple_evaluate(
    model="local-chat-completions",
    model_args={
        "model": "m",
        "base_url": work["url"] + "/chat/completions",
        "num_concurrent": work["concurrency"],
    },
    tasks=[task],
    task_manager=tasks,
    apply_chat_template=True,
)
seconds = time.perf_counter() - start_time
assert results["n-samples"]["sums"]["effective"] == len(rows)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps({"speed": len(rows) / seconds, "peak": peak}))
