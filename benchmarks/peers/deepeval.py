import json
import sys
import time

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import GEval
from deepeval.models import OpenAIModel
from deepeval.test_case import LLMTestCase, SingleTurnParams

work = json.load(sys.stdin)
metric = GEval(
    "helpful",
    [SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT, SingleTurnParams.CONTEXT],
    evaluation_steps=work["steps"],
    model=OpenAIModel("gpt-4.1", base_url=work["url"]),
)
cases = [
    LLMTestCase(input=c["input"], actual_output=c["output"], context=c["contexts"])
    for c in work["cases"]
]
start_time = time.perf_counter()
results = evaluate(
    cases,
    [metric],
    async_config=AsyncConfig(max_concurrent=work["concurrency"]),
    display_config=DisplayConfig(show_indicator=False, print_results=False),
    cache_config=CacheConfig(write_cache=False),
).test_results
seconds = time.perf_counter() - start_time
assert all(result.metrics_data[0].score for result in results)
print(json.dumps({"speed": len(results) / seconds}))
