"""Overlap of embedding with model latency, in a robustness run of 4,500 variants."""

from benchmarks.harness import load_texts, time_post
from tests.support.fake_openai import FakeOpenAI, FakeReply, get_prompt
from tests.support.servers import Gunicorn

REQUEST = {
    "model": "m",
    "cases": [{"input": text} for text in load_texts("pubmed")],
    "kinds": ["typo"],
    "max_words": 15,
    "max_input_tokens": 35,
}


def time_study(delay, **request):
    """Time one run. The model echoes its prompt, so every variant's output is distinct."""
    with (
        FakeOpenAI(lambda body: FakeReply(f"In short: {get_prompt(body)}", delay=delay)) as model,
        Gunicorn({"models": {"m": model.build_config(max_concurrency=64)}}) as server,
    ):
        server.evaluate("robustness", model="m", cases=[{"input": "Load the embedder."}])
        report, seconds = time_post(server, "/v1/evaluations/robustness", REQUEST | request)
    return f"{seconds:5.1f} s for {report['metrics']['output_ioo']['n']:,} variants"


if __name__ == "__main__":
    print("Waiting alone (0.7 s a call, no cosines):", time_study(0.7, metrics=["ioo"]), flush=True)
    print("Embedding alone (an instant model):      ", time_study(0), flush=True)
    print("Both:                                    ", time_study(0.7))
