import asyncio
import json
import sys
import time

from openai import AsyncOpenAI
from ragas.llms import llm_factory
from ragas.metrics.collections import Faithfulness

work = json.load(sys.stdin)
metric = Faithfulness(llm=llm_factory("m", client=AsyncOpenAI(base_url=work["url"])))
semaphore = asyncio.Semaphore(work["concurrency"])


async def score_case(case):
    async with semaphore:
        return await metric.ascore(case["input"], case["output"], case["contexts"])


async def main():
    await score_case(work["cases"][0])
    start_time = time.perf_counter()
    results = await asyncio.gather(*map(score_case, work["cases"]))
    assert all(result.value == 1 for result in results)
    print(json.dumps({"speed": len(results) / (time.perf_counter() - start_time)}))


asyncio.run(main())
