"""The client connection: disconnect detection, and reading a body within its limits."""

import asyncio
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from flask import Request, has_request_context, request
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge, RequestTimeout

from driftgauge.errors import BadRequest, Problem, Unavailable
from driftgauge.server.api.capacity import CapacityLease

DISCONNECT_POLL_SECONDS = 0.1


class ClientDisconnectedError(Problem):
    """The client closed the connection before the response was sent."""

    status = 499  # nginx's status code; it appears only in the log and the metrics


def get_client_socket(request: Request) -> socket.socket | None:
    """Return the client's socket, or None unless gunicorn serves `request`."""
    return request.environ.get("gunicorn.socket")


def is_disconnected(client_socket: socket.socket | None) -> bool:
    """Return whether the peer has closed `client_socket`, without blocking."""
    try:
        return client_socket is not None and not client_socket.recv(
            1, socket.MSG_PEEK | socket.MSG_DONTWAIT
        )
    except BlockingIOError:
        return False
    except OSError:
        return True


def raise_if_disconnected() -> None:
    """Raise ClientDisconnectedError if the current request's client has disconnected."""
    if has_request_context() and is_disconnected(get_client_socket(request)):
        raise ClientDisconnectedError("The client disconnected.")


def iter_while_connected[T](items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, and raise ClientDisconnectedError if the client disconnects."""
    next_check_time = time.monotonic() + DISCONNECT_POLL_SECONDS
    for item in items:
        if time.monotonic() > next_check_time:
            raise_if_disconnected()
            next_check_time = time.monotonic() + DISCONNECT_POLL_SECONDS
        yield item


CHUNK_BYTES = 2**16
CHUNK_TIMEOUT_SECONDS = 10
DEADLINE_POLL_SECONDS = 0.25


class BodyReader:
    """Reads request bodies with a total timeout of `timeout_seconds`.

    A socket timeout restarts with each byte received, so `enforce_deadlines` must be running.
    """

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self._deadlines: dict[socket.socket | None, float] = {}

    def read_body(self, request: Request, max_bytes: int, lease: CapacityLease) -> bytearray:
        """Return the body of `request`.

        `lease` grows as bytes arrive, so a declared Content-Length alone reserves no capacity.

        Raises:
            RequestEntityTooLarge: The body exceeds `max_bytes`.
            RequestTimeout: The body or one chunk of it missed its deadline.
            BadRequest: The connection closed before the end of the body.
            Unavailable: `lease` cannot grow to the size of the body.
        """
        if (request.content_length or 0) > max_bytes:
            raise build_too_large_error(max_bytes)
        body = bytearray()
        for chunk in self._iter_chunks(request, max_bytes):
            body += chunk
            try:
                lease.reserve_bytes(len(body))
            except Unavailable:
                body.clear()
                raise
        return body

    def discard_body(self, request: Request, max_bytes: int) -> None:
        """Read and discard up to `max_bytes` of the body, ignoring errors.

        gunicorn closes a connection whose body is unread, which would lose the client's retry.
        """
        with suppress(BadRequest, RequestEntityTooLarge, RequestTimeout):
            for _ in self._iter_chunks(request, max_bytes):
                pass

    async def enforce_deadlines(self) -> None:
        """Unblock overdue reads by shutting down the read side of their sockets, until
        cancelled.
        """
        while True:
            await asyncio.sleep(DEADLINE_POLL_SECONDS)
            now = time.monotonic()
            for connection, deadline in self._deadlines.copy().items():
                if connection and deadline < now:
                    with suppress(OSError):
                        connection.shutdown(socket.SHUT_RD)

    def _iter_chunks(self, request: Request, max_bytes: int) -> Iterator[bytes]:
        connection, stream = get_client_socket(request), request.stream
        byte_count, body_deadline = 0, time.monotonic() + self.timeout_seconds
        try:
            while byte_count != request.content_length:
                self._deadlines[connection] = deadline = min(
                    body_deadline, time.monotonic() + CHUNK_TIMEOUT_SECONDS
                )
                try:
                    chunk, is_disconnected = stream.read(CHUNK_BYTES), False
                except OSError, ClientDisconnected:
                    chunk, is_disconnected = b"", True
                if time.monotonic() > deadline:
                    raise self._build_timeout_error()
                if is_disconnected:
                    raise BadRequest("The connection closed before the end of the body.")
                if not chunk:
                    return
                if (byte_count := byte_count + len(chunk)) > max_bytes:
                    raise build_too_large_error(max_bytes)
                yield chunk
        finally:
            self._deadlines.pop(connection, None)

    def _build_timeout_error(self) -> RequestTimeout:
        return RequestTimeout(
            f"Body read timed out. Send it within {self.timeout_seconds:g} seconds, with no "
            f"pause of {min(self.timeout_seconds, CHUNK_TIMEOUT_SECONDS):g}."
        )


def build_too_large_error(max_bytes: int) -> RequestEntityTooLarge:
    """Return the 413 error for a body that exceeds `max_bytes`."""
    return RequestEntityTooLarge(f"The body is over {max_bytes:,} bytes. Split the request.")
