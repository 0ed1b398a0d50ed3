"""An endpoint as the proxy uses it, with its connections and its rests, and one call to it."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

import httpx2
import orjson

from routing.proxy.errors import Failure, Fault
from routing.proxy.models import ROUTED_MODEL
from routing.proxy.requests import ChatRequest
from routing.proxy.streams import (
    COMMENT,
    DATA,
    DONE,
    ERROR,
    Event,
    EventReader,
    Transcript,
    as_chunk,
    choices_of,
    error_in,
)
from tiebreak import http
from tiebreak.endpoints.models import Endpoint, Price, Usage
from tiebreak.endpoints.replies import decode
from tiebreak.endpoints.spending import CHARACTERS_PER_TOKEN, USUAL_TOKENS
from tiebreak.endpoints.transport import CONNECT_SECONDS, TooLarge, Transport
from tiebreak.errors import BadInput

MAX_ANSWER_BYTES = 64 * 2**20
LOOK_UP_SECONDS = 60.0
# Each failure in a row doubles the rest.
FIRST_REST, LONGEST_REST = 10.0, 300.0
SUSPICIONS = 3
# How long the count of tokens may follow a whole answer, and the end of the body may follow [DONE].
USAGE_SECONDS, CLOSING_SECONDS = 5.0, 0.05
HEADERS = {
    "content-type": "application/json",
    "accept": "application/json, text/event-stream",
    "user-agent": "tiebreak",
}
EXTENSIONS = {"timeout": {"connect": CONNECT_SECONDS}}
KEEP_ALIVE = b": keep-alive\n\n"

# Sends bytes of the answer to the caller.
Emit = Callable[[bytes], Awaitable[None]]


class Upstream:
    """It lasts for as long as its endpoint's address and key do. The directory keeps `endpoint` and `price` fresh."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.name = endpoint, endpoint.name
        self.price: Price | None = None
        self.url = httpx2.URL(f"{endpoint.url}/chat/completions")
        self.counts_streams = True
        self._transport: Transport | None = None
        self._connecting, self._next_look_up = asyncio.Lock(), 0.0
        self._rests_until, self._next_rest, self._suspicions = 0.0, FIRST_REST, 0

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    def rest(self, seconds: float | None) -> None:
        """Rest for as long as the server asked, if it did. Calls that fail together count as one failure."""
        if not self.is_resting:
            self._rests_until = time.monotonic() + min(seconds or self._next_rest, LONGEST_REST)
            self._next_rest *= 2

    def suspect(self) -> None:
        """Note a call that may have gone wrong for its own reasons. A few in a row are the endpoint's fault."""
        self._suspicions += 1
        if self._suspicions >= SUSPICIONS:
            self.rest(None)

    def wake(self) -> None:
        self._next_rest, self._suspicions = FIRST_REST, 0

    async def transport(self) -> Transport:
        """Return the transport, or raise `BadInput`. Looking a host up blocks, so threads do that."""
        if self._transport is None:
            async with self._connecting:
                self._transport = self._transport or await asyncio.to_thread(Transport, self.endpoint, MAX_ANSWER_BYTES)
                self._next_look_up = time.monotonic() + LOOK_UP_SECONDS
        elif time.monotonic() > self._next_look_up:
            self._next_look_up = time.monotonic() + LOOK_UP_SECONDS
            asyncio.get_running_loop().run_in_executor(None, _look_up_again, self._transport)
        return self._transport

    async def close(self) -> None:
        if self._transport:
            await self._transport.aclose()


def _look_up_again(transport: Transport) -> None:
    # The addresses that it has passed the check, and may well outlast a failing resolver.
    with suppress(BadInput):
        transport.look_up()


class Attempt:
    """One call. Nothing reaches the caller before its first token, so that until then another model can step in."""

    # These are set as `run` gets to them.
    _emit: Emit
    _end: float
    _deadline: asyncio.Timeout
    _transport: Transport
    _response: httpx2.Response

    def __init__(self, upstream: Upstream, request: ChatRequest, body: dict[str, Any] | None = None) -> None:
        self.upstream, self.endpoint, self.price, self.request = upstream, upstream.endpoint, upstream.price, request
        self.body = body or request.body_for(self.endpoint)
        self.transcript, self.started = Transcript(), time.monotonic()
        self.failure: Failure | None = None
        self._held: list[bytes] = []

    @property
    def usage(self) -> Usage:
        """Return the server's count of tokens. Without one, a call that may be billed has an estimate."""
        if self.transcript.usage or (self.failure and not self.failure.billable and not self.transcript.has_begun):
            return self.transcript.usage or Usage(0, 0)
        written = math.ceil(self.transcript.characters / CHARACTERS_PER_TOKEN)
        if not (self.body.get("stream") or self.transcript.is_whole or self.failure):
            # Nothing shows how far an abandoned answer got, and the server may bill all of it.
            written = min(self.request.limit_for(self.endpoint) or USUAL_TOKENS, USUAL_TOKENS)
        return Usage(self.request.usual_tokens(self.endpoint), written)

    @property
    def cost(self) -> float | None:
        return self.price.cost(self.usage) if self.price else None

    async def run(self, emit: Emit, patience: float | None = None) -> None:
        """Pass the answer to `emit`, or set `failure`. `patience` is the most seconds to wait for the first token."""
        self._emit, self._end = emit, asyncio.get_running_loop().time() + self.endpoint.timeout
        try:
            async with asyncio.timeout(min(patience or self.endpoint.timeout, self.endpoint.timeout)) as self._deadline:
                await self._call()
        except (Failure, BadInput, TimeoutError, TooLarge, httpx2.TransportError) as error:
            # What goes wrong after the last token costs the caller nothing.
            if not self.transcript.is_whole:
                self.failure = error if isinstance(error, Failure) else self._failure_of(error)
        if self.failure is None:
            self.upstream.wake()
        # Some servers answer 500 to a malformed request, and here no other model will show whether it was one.
        elif self.failure.cause == "500" and self.request.model != ROUTED_MODEL:
            self.upstream.suspect()
        # A long answer may also have been cut by its caller's slow reading, which says nothing of the endpoint.
        elif self.failure.fault == Fault.ENDPOINT and not (self.transcript.has_begun and self._deadline.expired()):
            self.upstream.rest(self.failure.refusal.wait)

    async def _call(self) -> None:
        self._transport = await self.upstream.transport()
        if not (self.body.get("stream") and (self.upstream.counts_streams or self.body.get("stream_options"))):
            await self._post(self.body)
            return
        options = {**(self.body.get("stream_options") or {}), "include_usage": True}
        try:
            await self._post(self.body | {"stream_options": options})
        except Failure as failure:
            if self.transcript.has_begun or "stream_options" not in f"{failure.refused} {failure.refusal}":
                raise
            self._held = []
            await self._post({name: value for name, value in self.body.items() if name != "stream_options"})
            # Unless they were the caller's, whose mistake must not end the counting for everyone.
            self.upstream.counts_streams &= bool(self.body.get("stream_options"))

    async def _post(self, body: dict[str, Any]) -> None:
        content = orjson.dumps(body)
        request = httpx2.Request("POST", self.upstream.url, headers=HEADERS, content=content, extensions=EXTENSIONS)
        async with aclosing(await self._transport.handle_async_request(request)) as self._response:
            if not self._response.is_success:
                raise self._refused(decode(await self._response.aread()))
            if body.get("stream"):
                await self._read_stream()
            else:
                content = await self._response.aread()
                self.transcript.add(self._whole(content))
                await self._emit(self._transport.without_plain_key(content))

    async def _read_stream(self) -> None:
        reader = EventReader()
        assert isinstance(self._response.stream, httpx2.AsyncByteStream)
        async for block in self._response.stream:
            await self._relay(list(reader.read(block)))
        await self._relay(list(reader.finish()))
        if reader.other and not self.transcript.has_begun:
            await self._relay([Event(DATA, orjson.dumps(self._whole(b"\n".join(reader.other))))])
        if not self.transcript.is_whole:
            raise self._failure("cut", "Its stream ended before the answer did.")

    async def _relay(self, events: list[Event]) -> None:
        """Send the events on in one write, once the answer has begun. Those before a failure still go."""
        try:
            for event in events:
                self._held += self._pass_on(event)
        finally:
            if self.transcript.has_begun and self._held:
                content, self._held = b"".join(self._held), []
                self._set_deadline(self._end)
                await self._emit(self._transport.without_plain_key(content))
        if self.transcript.is_whole:
            wait = CLOSING_SECONDS if events and events[-1].data == DONE else USAGE_SECONDS
            self._set_deadline(min(asyncio.get_running_loop().time() + wait, self._end))

    def _set_deadline(self, when: float) -> None:
        if when != self._deadline.when():
            self._deadline.reschedule(when)

    def _pass_on(self, event: Event) -> list[bytes]:
        if event.kind == COMMENT:
            return [KEEP_ALIVE] * self.transcript.has_begun
        if event.data == DONE:
            if not self.transcript.is_whole:
                raise self._failure("cut", "Its stream ended before the answer did.")
            return []
        chunk = _object_in(event.data)
        if event.kind == ERROR or error_in(chunk):
            self.transcript.add({"usage": chunk.get("usage")})
            raise self._refused(decode(orjson.dumps({"error": error_in(chunk) or chunk})))
        if not chunk:
            raise self._failure("unreadable", "Its stream held an event that is no JSON object.")
        changed = self.transcript.add(chunk)
        if chunk.get("usage") and not choices_of(chunk) and not self.request.wants_usage:
            return []
        return [b"data: %s\n\n" % (orjson.dumps(chunk) if changed or b"\n" in event.data else event.data)]

    def _whole(self, content: bytes) -> dict[str, Any]:
        """Return a body that came with status 200 as a chunk, or raise the failure that it hides."""
        body = _object_in(content)
        if not error_in(body) and (chunk := as_chunk(body)):
            return chunk
        self.transcript.add({"usage": body.get("usage")})
        if error := error_in(decode(content)):
            raise self._refused({"error": error})
        raise self._failure("unreadable", "Its answer is not a chat completion. Check its URL.")

    def _refused(self, body: dict[str, Any]) -> Failure:
        response, sent = self._response, {"stream_options", *self.body} - {"model", "messages"}
        hidden = self._transport.without_key(body)
        return Failure.of_answer(self.endpoint.name, response.status_code, response.headers, hidden, sent)

    def _failure(self, cause: str, message: str, **facts: Any) -> Failure:
        return Failure.of_endpoint(self.endpoint.name, cause, message, **facts)

    def _failure_of(self, error: Exception) -> Failure:
        if isinstance(error, TimeoutError):
            return self._failure("timeout", "Its answer took too long.", status=504)
        if isinstance(error, TooLarge):
            return self._failure("too large", f"Its answer is over {MAX_ANSWER_BYTES >> 20} MB.", retry=False)
        if isinstance(error, BadInput):
            return self._failure("address or key", str(error), billable=False)
        unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
        return self._failure("connection", http.describe_failure(error), billable=not unsent)


def _object_in(content: bytes) -> dict[str, Any]:
    try:
        found = orjson.loads(content)
    except orjson.JSONDecodeError:
        return {}
    return found if isinstance(found, dict) else {}
