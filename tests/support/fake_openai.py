"""An OpenAI-compatible server: Chat Completions, Responses and embeddings.

with FakeOpenAI(lambda body: "B") as fake:
    models = {"fake": fake.build_config(max_concurrency=8)}
"""

import json
import zlib

from tests.support.fake_server import FakeReply, FakeServer

__all__ = ["FakeOpenAI", "FakeReply", "embed_bag_of_words", "get_prompt"]


def get_prompt(body):
    """Return the content of the last message in the request `body`."""
    return (body.get("messages") or body["input"])[-1]["content"]


def embed_bag_of_words(text):
    """Return hashed word counts, so that texts with the same words have similar vectors."""
    vector = [0.0] * 64
    for word in text.lower().split():
        vector[zlib.crc32(word.encode()) % 64] += 1
    return vector


class FakeOpenAI(FakeServer):
    """`embed(text)` returns a vector. `embedding(body)` may return a FakeReply with an error."""

    prefix = "/v1"

    def __init__(
        self, respond="B", *, embed=embed_bag_of_words, embedding=lambda body: "", **options
    ):
        super().__init__(respond, **options)
        self.embed, self.embedding = embed, embedding

    def build_config(self, **settings):
        """Return an entry for `models` or `embedders`."""
        return {"provider": "openai", "model": "fake", "base_url": self.url, **settings}

    async def produce_reply(self, path, body):
        if path.endswith("/embeddings"):
            return self.embedding(body)
        return await super().produce_reply(path, body)

    def render(self, path, body, answer):
        if path.endswith("/embeddings"):
            rows = [{"index": i, "embedding": self.embed(t)} for i, t in enumerate(body["input"])]
            return {"data": rows[::-1], "usage": {"prompt_tokens": len(rows)}}
        return (
            _render_responses_reply(answer)
            if path.endswith("/responses")
            else _render_chat_completion(answer)
        )


def _render_logprobs(answer):
    return [
        {
            "token": token,
            "logprob": alternatives.get(token, 0.0),
            "top_logprobs": [
                {"token": alternative, "logprob": p} for alternative, p in alternatives.items()
            ],
        }
        for token, alternatives in answer.logprobs or []
    ]


def _render_usage(answer, *names):
    return answer.usage and dict(zip(names, answer.usage, strict=True))


def _render_tool_calls(answer):
    for index, (name, arguments) in enumerate(answer.tool_calls or []):
        yield f"{name}-{index}", {"name": name, "arguments": json.dumps(arguments)}


def _render_chat_completion(answer):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": answer.text, "refusal": answer.refusal},
        "finish_reason": answer.finish,
        "logprobs": answer.logprobs and {"content": _render_logprobs(answer)},
    }
    if answer.tool_calls:
        choice["message"]["content"] = answer.text or None
        choice["message"]["tool_calls"] = [
            {"id": id, "type": "function", "function": function}
            for id, function in _render_tool_calls(answer)
        ]
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": answer.version,
        "choices": [choice],
        "usage": _render_usage(answer, "prompt_tokens", "completion_tokens"),
    }


def _render_responses_reply(answer):
    part = {"type": "output_text", "text": answer.text, "logprobs": _render_logprobs(answer)}
    if answer.refusal:
        part = {"type": "refusal", "refusal": answer.refusal}
    output = [{"type": "reasoning", "summary": [], "encrypted_content": "sealed"}]
    output += [
        {"type": "function_call", "call_id": id, **call} for id, call in _render_tool_calls(answer)
    ]
    if answer.text is not None or answer.refusal:
        output.append({"type": "message", "role": "assistant", "content": [part]})
    reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(answer.finish)
    return {
        "object": "response",
        "model": answer.version,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": output,
        "usage": _render_usage(answer, "input_tokens", "output_tokens"),
    }
