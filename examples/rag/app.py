"""A small chat application that answers questions about mountain huts from huts.txt.

POST {"messages": [...]} and get {"answer": ..., "sources": [{"text": ...}]}. With MODEL_URL, an
OpenAI-compatible server generates the answer. Without it, a stub returns the passage sentence that
shares the most words with the rest of the prompt, so the example needs no key or download.
"""

import argparse
import json
import os
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

EXAMPLE_DIRECTORY = Path(__file__).parent
PASSAGES = (EXAMPLE_DIRECTORY / "huts.txt").read_text(encoding="utf-8").splitlines()


def count_shared_words(a: str, b: str) -> int:
    first, second = (set(re.findall(r"\w{4,}", text.lower())) for text in (a, b))
    return len(first & second)


def retrieve_passages(messages: list[dict[str, str]]) -> list[str]:
    query = " ".join(message["content"] for message in messages)
    return sorted(sorted(PASSAGES, key=lambda passage: -count_shared_words(query, passage))[:3])


def generate_answer(prompt: str) -> str:
    if not (url := os.environ.get("MODEL_URL")):
        return select_best_sentence(prompt)
    body = {
        "model": os.environ.get("MODEL", "default"),
        "messages": [{"role": "user", "content": prompt}],
        "temperature": 0,
    }
    headers = {
        "Content-Type": "application/json",
        "Authorization": f"Bearer {os.environ.get('MODEL_KEY', 'none')}",
    }
    request = Request(f"{url}/chat/completions", json.dumps(body).encode(), headers)
    with urlopen(request, timeout=60) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def select_best_sentence(prompt: str) -> str:
    lines = prompt.splitlines()
    facts = [fact for line in lines if line in PASSAGES for fact in re.split(r"(?<=\.) ", line)]
    query = " ".join(line for line in lines if line not in PASSAGES)
    return max(facts, key=lambda fact: count_shared_words(query, fact), default="I don't know.")


def answer_question(messages: list[dict[str, str]], template: str) -> dict[str, object]:
    *history, question = messages
    passages = retrieve_passages(messages)
    prompt = template.format(
        passages="\n".join(passages),
        history="\n".join(f"{turn['role']}: {turn['content']}" for turn in history),
        question=question["content"],
    )
    return {"answer": generate_answer(prompt), "sources": [{"text": text} for text in passages]}


class Handler(BaseHTTPRequestHandler):
    prompt_file: Path

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            template = self.prompt_file.read_text(encoding="utf-8")  # so edits need no restart
            status, reply = 200, answer_question(request["messages"], template)
        except OSError as error:
            status, reply = 500, {"error": str(error)}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments: object) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8765)
    parser.add_argument("--prompt", type=Path, default=EXAMPLE_DIRECTORY / "prompt.txt")
    options = parser.parse_args()
    Handler.prompt_file = options.prompt
    with ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
