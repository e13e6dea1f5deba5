"""A scriptable loopback model server. Subclasses define the wire format."""

import asyncio
import inspect
import socket
import struct
import threading
from dataclasses import dataclass, field
from typing import Any

import orjson
from aiohttp import web


@dataclass
class FakeReply:
    """A reply with metadata or a transport fault. A `status` other than 200 is an error."""

    text: str | None = ""
    finish: str = "stop"  # or length, content_filter
    refusal: str | None = None
    tool_calls: list | None = None  # (name, arguments) for each call
    logprobs: list | None = None  # (token, {alternative: logprob}) for each token
    usage: tuple | None = (10, 2)  # input and output tokens
    version: str = "fake-1"
    status: int = 200
    error: dict | None = None  # fields of the error object: message, code, param, type
    headers: dict = field(default_factory=dict)
    delay: float = 0
    reset: bool = False  # drop the connection
    endless: bool = False  # send a body that never ends
    raw: Any = None  # the whole body: bytes, or a JSON value
    chunks: list | None = None  # a streamed body: bytes to send, seconds to wait, or None to abort


class FakeServer:
    """A model server on its own thread.

    `respond` is a string, a FakeReply, or a sync or async function from the request body to either.
    `requests`, `paths` and `headers` record each request.
    """

    prefix = ""

    def __init__(self, respond="B", *, record=True, port=0):
        self.respond = respond
        self.requests, self.paths, self.headers = [], [], []
        self.calls = self.active = self.peak_concurrency = 0
        self._record = record
        self._socket = socket.create_server(("127.0.0.1", port), backlog=4096)
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}{self.prefix}"

    def render(self, path, body, answer):
        """Return the JSON body of a successful reply."""
        raise NotImplementedError

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(started)], daemon=True)
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _run(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = web.Server(self._handle_request, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=4096).start()
        started.set()
        await self._stop.wait()
        await runner.cleanup()

    async def produce_reply(self, path, body):
        answer = self.respond(body) if callable(self.respond) else self.respond
        return await answer if inspect.isawaitable(answer) else answer

    async def _handle_request(self, request):
        body = orjson.loads(await request.content.read() or b"null")
        self.calls += 1
        if self._record:
            self.requests.append(body)
            self.paths.append(request.path_qs)
            self.headers.append(request.headers.copy())
        self.active += 1
        self.peak_concurrency = max(self.peak_concurrency, self.active)
        try:
            answer = await self.produce_reply(request.path, body)
            if not isinstance(answer, FakeReply):
                answer = FakeReply(answer)
            if answer.delay:
                await asyncio.sleep(answer.delay)
            return await self._send_reply(request, body, answer)
        finally:
            self.active -= 1

    async def _send_reply(self, request, body, answer):
        if answer.reset:
            connection = request.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            request.transport.abort()
            return web.Response()
        if answer.endless:
            response = web.StreamResponse(status=answer.status)
            await response.prepare(request)
            try:
                for _ in range(1024):  # 1 GiB at most, in case the client never disconnects
                    await response.write(b" " * 2**20)
            except ConnectionError:
                pass
            return response
        if answer.chunks is not None:
            return await self._send_chunks(request, answer)
        if answer.raw is not None:
            data = answer.raw
        elif answer.error or answer.status != 200:
            data = {"error": {"message": f"Fake error {answer.status}", **(answer.error or {})}}
        else:
            data = self.render(request.path, body, answer)
        return web.Response(
            body=data if isinstance(data, bytes) else orjson.dumps(data),
            status=answer.status,
            headers={"Content-Type": "application/json", **answer.headers},
        )

    async def _send_chunks(self, request, answer):
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", **answer.headers}
        )
        await response.prepare(request)
        for chunk in answer.chunks:
            if chunk is None:
                request.transport.close()
                break
            await (response.write(chunk) if isinstance(chunk, bytes) else asyncio.sleep(chunk))
        return response
