"""Fake servers for Vertex AI (Gemini, endpoints, embeddings) and for a custom HTTP application."""

from tests.support.fake_openai import FakeOpenAI, embed_bag_of_words
from tests.support.fake_server import FakeServer

TOKEN_VARIABLE = "FAKE_VERTEX_TOKEN"  # set it before loading a configuration that names it
_FINISH_REASONS = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}


class FakeVertex(FakeServer):
    def build_config(self, **settings):
        return {
            "provider": "vertex",
            "project": "p",
            "base_url": self.url,
            "access_token_env": TOKEN_VARIABLE,
            **self.target,
            **settings,
        }

    target = {"model": "gemini-fake"}

    def render(self, path, body, answer):
        if path.endswith(":embedContent"):
            text = " ".join(part["text"] for part in body["content"]["parts"])
            return {"embedding": {"values": embed_bag_of_words(text)}}
        if path.endswith(":predict"):
            vectors = [embed_bag_of_words(instance["content"]) for instance in body["instances"]]
            rows = [{"values": vector, "statistics": {"token_count": 3}} for vector in vectors]
            return {"predictions": [{"embeddings": row} for row in rows]}
        candidate = {"finishReason": _FINISH_REASONS[answer.finish]}
        if answer.text is not None:
            parts = [{"text": "Let me see.", "thought": True}, {"text": answer.text}]
            candidate["content"] = {"role": "model", "parts": parts}
        if answer.tool_calls:
            parts = [{"functionCall": {"name": n, "args": args}} for n, args in answer.tool_calls]
            parts[0]["thoughtSignature"] = "c2VhbGVk"
            candidate["content"] = {"role": "model", "parts": parts}
        if answer.logprobs:
            candidate["logprobsResult"] = {
                "chosenCandidates": [_render_token(t, top.get(t, 0)) for t, top in answer.logprobs],
                "topCandidates": [
                    {"candidates": [_render_token(*alternative) for alternative in top.items()]}
                    for _, top in answer.logprobs
                ],
            }
        reply = {"candidates": [candidate], "modelVersion": answer.version}
        if answer.usage:
            reply["usageMetadata"] = {
                "promptTokenCount": answer.usage[0],
                "candidatesTokenCount": answer.usage[1] - 1,
                "thoughtsTokenCount": 1,
            }
        return reply


def _render_token(text, logprob):
    return {"token": text, "logProbability": logprob} if logprob else {"token": text}


class FakeEndpoint(FakeVertex):
    """A Model Garden chat container, whose `predictions` is one object and not a list."""

    target = {"endpoint": "123", "location": "us-central1"}

    def render(self, path, body, answer):
        completion = FakeOpenAI.render(self, "/chat/completions", body, answer)
        return {"predictions": completion, "deployedModelId": answer.version}


class FakeApp(FakeServer):
    prefix = "/ask"

    def build_config(self, **settings):
        return {
            "provider": "http",
            "url": self.url,
            "body": {"question": "{prompt}", "history": "{messages}"},
            "output": "answer.text",
            "contexts": "sources[*].text",
            "version": "build",
            **settings,
        }

    def render(self, path, body, answer):
        sources = [{"text": "One."}, {"text": "Two."}]
        steps = [{"call": {"name": n, "arguments": args}} for n, args in answer.tool_calls or []]
        reply = {"answer": {"text": answer.text}, "sources": sources, "build": answer.version}
        return reply | {"steps": steps}
