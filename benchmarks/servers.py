"""The providers against real Ollama, llama.cpp and LiteLLM: python -m benchmarks.servers

`ollama`, `llama-server` and `litellm` must be on PATH. Two small models are downloaded, and
everything else happens in a network namespace that has only loopback.
"""

import hashlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import requests

from benchmarks.__main__ import NETWORK_NAMESPACE_COMMAND
from tests.support.fake_openai import FakeOpenAI
from tests.support.servers import Gunicorn, find_free_port, wait_until

REPOS = {
    "chat": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "embedder": "sentence-transformers/all-MiniLM-L6-v2",
}
FILES = ["*.json", "model.safetensors", "vocab.txt"]
CONTEXT = 1024
OFFLINE_ENVIRONMENT = {"OLLAMA_NO_CLOUD": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
PROXY_KEY = f"sk-{secrets.token_hex(32)}"
SHARED = "The committee met on Tuesday to discuss the agenda for the coming year. " * 40
SEA = "Whales and dolphins swim through the deep cold ocean hunting for squid. " * 120
TAX = "Quarterly income tax returns must be filed with all invoices attached. " * 120
LENGTH = [{"type": "length"}]


def start_server(stack, command, health, env=None):
    home = stack.enter_context(tempfile.TemporaryDirectory())
    env = {"PATH": os.environ["PATH"], "HOME": home, **OFFLINE_ENVIRONMENT, **(env or {})}
    output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = stack.enter_context(subprocess.Popen([*map(str, command)], env=env, **output))
    stack.callback(process.terminate)

    def is_healthy():
        time.sleep(0.2)
        assert process.poll() is None, f"{command[0]} stopped"
        with suppress(requests.ConnectionError):
            return requests.get(health).ok

    wait_until(is_healthy, 240)


def start_ollama(stack, directories):
    """Start Ollama. Return its URL and the GGUF file that it converted each model to."""
    url = f"http://127.0.0.1:{find_free_port()}"
    start_server(stack, ["ollama", "serve"], url, {"OLLAMA_HOST": url})
    converted = {}
    for name, directory in directories.items():
        files = {}
        for path in (path for pattern in FILES for path in Path(directory).rglob(pattern)):
            digest = f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
            requests.post(f"{url}/api/blobs/{digest}", path.read_bytes()).raise_for_status()
            files[str(path.relative_to(directory))] = digest
        limit = {"num_ctx": CONTEXT if name == "chat" else 256, "num_thread": 1}
        model = {"model": name, "files": files, "parameters": limit, "stream": False}
        requests.post(f"{url}/api/create", json=model).raise_for_status()
        modelfile = requests.post(f"{url}/api/show", json={"model": name}).json()["modelfile"]
        converted[name] = modelfile.split("\nFROM ")[1].split()[0]
    return url, converted


def start_llama_server(stack, model, *options):
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    start_server(
        stack, ["llama-server", "-m", model, "--port", port, "-t", 1, *options], f"{url}/health"
    )
    return url


def start_litellm(stack, upstream):
    """Start a LiteLLM proxy that applies GPT-5.1's parameter rules to `upstream`."""
    model = {"model": "openai/gpt-5.1", "api_base": upstream.url, "api_key": "none"}
    config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "config.yaml")
    config.write_text(json.dumps({"model_list": [{"model_name": "gpt", "litellm_params": model}]}))
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    command = ["litellm", "--config", config, "--host", "127.0.0.1", "--port", port]
    start_server(stack, command, f"{url}/health/liveliness", {"LITELLM_MASTER_KEY": PROXY_KEY})
    return url


def build_openai_config(url, model, **settings):
    return {"provider": "openai", "model": model, "base_url": f"{url}/v1", **settings}


def build_streaming_config(url, body, **settings):
    return {"provider": "http", "url": url, "body": {"stream": True, **body}, **settings}


def build_service_config(stack, directories, upstream):
    native, files = start_ollama(stack, directories)
    chat = start_llama_server(
        stack, files["chat"], "-c", CONTEXT, "-np", 1, "--chat-template", "chatml"
    )
    vectors = start_llama_server(stack, files["embedder"], "--embeddings", "-ub", 256, "-b", 256)
    turns = {"model": "chat", "messages": "{messages}"}
    models = {
        "ollama": build_openai_config(native, "chat", max_concurrency=1),
        "llama": build_openai_config(chat, "chat", max_concurrency=1),
        "litellm": build_openai_config(
            start_litellm(stack, upstream), "gpt", headers={"Authorization": f"Bearer {PROXY_KEY}"}
        ),
        "ollama-lines": build_streaming_config(
            f"{native}/api/chat",
            {**turns, "options": {"temperature": 0, "num_predict": 40}},
            stream={"delta": "message.content"},
            usage={"input_tokens": "prompt_eval_count", "output_tokens": "eval_count"},
        ),
        "llama-events": build_streaming_config(
            f"{chat}/v1/chat/completions",
            {**turns, "temperature": 0, "max_tokens": 40},
            stream={"delta": "choices[0].delta.content"},
            usage={"input_tokens": "timings.prompt_n", "output_tokens": "timings.predicted_n"},
        ),
    }
    embedders = {
        "ollama": build_openai_config(native, "embedder"),
        "llama": build_openai_config(vectors, "embedder", context_tokens=8192),
    }
    return {"models": models, "embedders": embedders}


def evaluate_prompts(service, model, *cases, **params):
    """Return each case's output or unscored reason, and the report."""
    cases = [{"input": case} if isinstance(case, str) else {"messages": case} for case in cases]
    report = service.evaluate("cases", model=model, cases=cases, scorers=LENGTH, params=params)
    items = report["items"]
    return [next(iter(item["unscored"].values()), item.get("output")) for item in items], report


def compute_cosines(service, embedder, *pairs):
    pairs = [{"reference": first, "output": second} for first, second in pairs]
    scorers = [{"type": "cosine"}]
    report = service.evaluate("cases", cases=pairs, scorers=scorers, embedder=embedder)
    return [item["scores"].get("cosine") for item in report["items"]]


def run_checks(service, upstream):
    """Yield the name of each check, the observed value, and whether it is correct."""
    question, brief = "What is the capital of France?", {"max_tokens": 40, "stop": ["."]}
    (whole,) = compute_cosines(service, "builtin", (SHARED + SEA, SHARED + TAX))
    for server in ("ollama", "llama"):
        short, long = compute_cosines(
            service, server, ("A cat.", "A dog."), (SHARED + SEA, SHARED + TAX)
        )
        observed = f"{long:.2f}; the built-in embedder gives {whole:.2f}"
        yield (
            f"{server}: two long texts that start alike",
            observed,
            short and abs(long - whole) < 0.15,
        )

        talk = [("user", SEA), ("assistant", "I see."), ("user", question)]
        talk = [{"role": role, "content": text} for role, text in talk]
        observed, _ = evaluate_prompts(service, server, question, SEA + question, talk, **brief)
        is_correct = "Paris" in observed[0] and observed[1:] == ["context_overflow"] * 2
        yield f"{server}: a short prompt, a long one, a long chat", observed, is_correct

    _, report = evaluate_prompts(service, "ollama", question, reasoning_effort="xhigh", **brief)
    yield "ollama: an unknown effort", report["notes"], report["counts"]["scored"] == 1

    for server, model in (("ollama", "ollama-lines"), ("llama", "llama-events")):
        (plain,), _ = evaluate_prompts(service, server, question, **brief)
        (observed,), report = evaluate_prompts(service, model, question)
        counted = report["usage"]["output_tokens"] > 5 and "estimated" not in str(report["notes"])
        yield f"{model}: a streamed answer", observed, observed.startswith(plain) and counted

    _, thinking = evaluate_prompts(service, "litellm", question, reasoning_effort="high")
    _, plain = evaluate_prompts(service, "litellm", question, reasoning_effort="none")
    observed = [body.get("temperature") for body in upstream.requests if body]
    yield "litellm: temperature with and without reasoning", observed, observed == [None, 0]
    observed = plain["subject"]["version"]
    yield "litellm: the version is not only the alias", observed, "gpt-5.1" in observed
    observed = ["left_out" in report["subject"]["parts"] for report in (thinking, plain)]
    yield "litellm: the subject says what was left out", observed, observed == [True, False]


def main(directories):
    with ExitStack() as stack:
        upstream = stack.enter_context(FakeOpenAI("Paris"))
        service = stack.enter_context(Gunicorn(build_service_config(stack, directories, upstream)))
        failed = False
        for name, observed, is_correct in run_checks(service, upstream):
            print(f"{'right' if is_correct else 'WRONG'}  {name}: {observed}", flush=True)
            failed |= not is_correct
    return failed


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(main(json.loads(sys.argv[1])))
    from huggingface_hub import snapshot_download

    model_directories = {
        name: snapshot_download(repo, allow_patterns=FILES) for name, repo in REPOS.items()
    }
    isolated_command = [sys.executable, "-m", "benchmarks.servers", json.dumps(model_directories)]
    sys.exit(subprocess.run([*NETWORK_NAMESPACE_COMMAND, *isolated_command]).returncode)
