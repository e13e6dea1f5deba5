"""Streamed replies of applications."""

import asyncio
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise

import pytest

from driftgauge.providers.application_settings import StreamSettings
from driftgauge.providers.streams import StreamReader
from tests.support.fake_openai import FakeReply
from tests.support.fake_vertex import FakeApp
from tests.support.model_calls import build_call, send_call, send_calls

DELTAS = ["Blå", " ", "東京\u2028", "a\nb", "data: 🙂", "", " 42"]
HI_EVENT = b'data: {"token": "Hi"}\n\n'


@pytest.fixture(scope="module")
def bot():
    with FakeApp(record=False) as server:
        yield server


def build_config(url, stream=None, **settings):
    stream = {"delta": "token"} if stream is None else stream
    return {"provider": "http", "url": url, "stream": stream, "max_retries": 0, **settings}


def encode_events(*values):
    return [f"data: {json.dumps(value)}\n\n".encode() for value in values]


@pytest.mark.parametrize(
    ("form", "last"),
    [
        ("data: {}\n\n", "data: [DONE]\n\n"),
        (": ping\r\nevent: token\r\ndata:{}\r\n\r\n", "event: end\r\ndata: bye\r\n\r\n"),
        ("data: {}\r\r", 'data: {"done": true}'),
        ("{}\n", '{"done": true}'),
        ("\r\n{}\r\n", ""),
    ],
)
def test_parses_stream_split_at_any_byte(form, last):
    async def read_deltas(offsets):
        async def iterate_chunks():
            for start, end in pairwise([0, *offsets, len(body)]):
                yield body[start:end]

        await (stream := StreamReader(StreamSettings("token"))).read_stream(iterate_chunks())
        return stream.deltas

    lines = (form.format(json.dumps({"token": delta}, ensure_ascii=False)) for delta in DELTAS)
    body, rng = ("\ufeff" + "".join(lines) + last).encode(), random.Random(0)
    for count in (0, 1, 2, 5, 20, 50, len(body) - 1):
        assert asyncio.run(read_deltas(sorted(rng.sample(range(1, len(body)), count)))) == DELTAS


@pytest.mark.parametrize(
    ("chunks", "reason"),
    [
        ([HI_EVENT, 0.01, None], "connection"),
        ([HI_EVENT, b'data: {"token": " the'], "connection"),
        ([HI_EVENT, b"da"], "connection"),
        ([HI_EVENT, b'data: {"token": {"a": 1}'], "bad_reply"),
        ([HI_EVENT, b"data: Internal Server Error\n\n"], "bad_reply"),
        ([HI_EVENT, b"event: error\ndata: Out of memory\n\n"], "error_in_reply"),
        (
            [HI_EVENT, *encode_events({"error": {"message": "Died"}}), b"data: [DONE]\n\n"],
            "error_in_reply",
        ),
        ([HI_EVENT, *encode_events({"type": "error", "message": "Died"})], "error_in_reply"),
        (encode_events({"token": "Hi", "choices": [{"finish_reason": None}]}), "connection"),
        ([b'{"token": "Hi"}\n{"tok'], "bad_reply"),
        ([b'{"token": "Hi", "done": false}\n'], "connection"),
        ([b'{"token": "Hi"}\n{"error": "Died"}\n'], "error_in_reply"),
        (encode_events({"text": "Hi"}), "bad_reply"),
        ([], "bad_reply"),
    ],
)
def test_incomplete_stream_is_unscored(bot, chunks, reason):
    bot.respond = FakeReply(chunks=chunks)
    assert send_call(build_config(bot.url)).reason == reason


def test_retries_interrupted_stream(bot, serve):
    answers = iter([[HI_EVENT, 0.01, None], [HI_EVENT, *encode_events({"token": " there"})]])
    bot.respond = lambda body: FakeReply(chunks=next(answers))
    app = serve(models={"m": build_config(bot.url, max_retries=1)})
    cases = [{"input": "Hello", "reference": "there"}]
    (item,) = app.evaluate("cases", model="m", cases=cases, scorers=[{"type": "contains"}])["items"]
    assert (item["output"], item["scores"]["contains"]) == ("Hi there", 1)


def test_done_path_requires_final_event(bot):
    model = build_config(bot.url, {"delta": "token", "done": "kind == 'over'"})
    bot.respond = FakeReply(chunks=[HI_EVENT])
    assert send_call(model).reason == "connection"
    bot.respond = FakeReply(chunks=[HI_EVENT, *encode_events({"kind": "over"})])
    assert send_call(model).text == "Hi"


def test_unframed_stream_requires_previously_seen_end_marker():
    replies = iter([HI_EVENT + b"data: [DONE]\n\n", HI_EVENT])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + next(replies))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        model = build_config(f"http://127.0.0.1:{server.server_port}", max_concurrency=1)
        (complete, interrupted), _ = send_calls(model, [build_call(), build_call()])
        server.shutdown()
    assert (complete.text, interrupted.reason) == ("Hi", "connection")


def test_parses_plain_text_events(bot):
    named = b"event: status\ndata: Searching\n\nevent: word\ndata: Hi\n\n"
    bot.respond = FakeReply(chunks=[named, b"data: It is\n\ndata:  42\n\ndata: [DONE]\n\n", 60])
    assert send_call(build_config(bot.url, {})).text == "It is 42"
    assert send_call(build_config(bot.url, {"event": "word"})).text == "Hi"


def test_first_token_time_ignores_empty_deltas(bot):
    bot.respond = FakeReply(chunks=[*encode_events({"token": ""}), 0.1, HI_EVENT, 0.3, HI_EVENT])
    reply = send_call(build_config(bot.url))
    assert 0.1 <= reply.first_token_seconds <= reply.seconds - 0.1


def test_searches_metadata_paths_in_every_event(bot):
    opening = {"index": 1, "id": "b", "function": {"name": "book", "arguments": ""}}
    bot.respond = FakeReply(
        chunks=encode_events(
            {"sources": ["One."], "build": 7, "calls": [{"name": "find", "args": {"q": 1}}]},
            {"sources": ["Two."], "calls": [opening]},
            {"calls": [{"index": 1, "function": {"arguments": '{"beds"'}}]},
            {"calls": [{"index": 1, "function": {"arguments": ": 2}"}}]},
            {"sources": ["One.", "Two."], "out": 9},
        )
    )
    paths = {"contexts": "sources", "version": "build", "tool_calls": "calls"}
    reply = send_call(build_config(bot.url, usage={"output_tokens": "out"}, **paths))
    assert (reply.text, reply.contexts, reply.version) == ("", ["One.", "Two."], "7")
    assert [*map(str, reply.tool_calls)] == ['find({"q":1})', 'book({"beds": 2})']
    assert reply.output_tokens == 9
