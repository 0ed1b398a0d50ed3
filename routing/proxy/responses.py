"""One HTTP request and its response, in ASGI's terms."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any

import orjson

from routing.proxy.errors import Refusal

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

MAX_BODY_BYTES = 50 * 2**20
BODY_SECONDS = 120.0
# The last keeps nginx from holding a stream back.
STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-store",
    "x-accel-buffering": "no",
}
JSON_HEADERS = {"content-type": "application/json", "cache-control": "no-store"}


class CallerLeft(Exception):
    pass


class Response:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        # Sent with whatever the answer turns out to be.
        self.headers: dict[str, str] = {}
        self._is_streaming = False
        self._content = b""

    async def read_body(self, declared: bytes) -> bytes:
        """Return the request's body, which may be chunked. `declared` is its Content-Length, if it has one."""
        blocks, size, more = [], 0, True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more and max(size, int(declared or 0)) <= MAX_BODY_BYTES:
                    message = await self._receive()
                    if message["type"] == "http.disconnect":
                        raise CallerLeft
                    blocks.append(message["body"])
                    size, more = size + len(message["body"]), message["more_body"]
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {BODY_SECONDS:g} s.", "timeout", retry=True) from None
        if more or size > MAX_BODY_BYTES:
            raise Refusal(413, f"A request may have up to {MAX_BODY_BYTES >> 20} MB.", "request_too_large")
        return b"".join(blocks)

    async def caller_left(self) -> None:
        """Wait until the caller closes the connection."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def write(self, content: bytes, *, stream: bool) -> None:
        """Send events of a stream, or keep a whole body until `end`."""
        if not stream:
            self._content = content
            return
        if not self._is_streaming:
            self._is_streaming = True
            await self._start(200, STREAM_HEADERS)
        await self._send({"type": "http.response.body", "body": content, "more_body": True})

    async def end(self) -> None:
        await self._finish(200, b"data: [DONE]\n\n" if self._is_streaming else self._content, {})

    async def answer(self, document: Mapping[str, Any]) -> None:
        await self._finish(200, orjson.dumps(document), {})

    async def refuse(self, refusal: Refusal) -> None:
        """Send an error. In a stream it is an event, and no [DONE] follows."""
        content = b"data: %s\n\n" % refusal.body if self._is_streaming else refusal.body
        await self._finish(refusal.status, content, refusal.headers)

    async def _finish(self, status: int, content: bytes, headers: dict[str, str]) -> None:
        if not self._is_streaming:
            await self._start(status, JSON_HEADERS | headers | {"content-length": str(len(content))})
        await self._send({"type": "http.response.body", "body": content})

    async def _start(self, status: int, headers: dict[str, str]) -> None:
        spelled = [(name.encode(), value.encode()) for name, value in (headers | self.headers).items()]
        await self._send({"type": "http.response.start", "status": status, "headers": spelled})
