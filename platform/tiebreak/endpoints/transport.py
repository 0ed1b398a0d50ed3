"""The connections to an endpoint. They go only to addresses that passed the check, and they alone hold its key."""

import re
import ssl
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from tiebreak import http
from tiebreak.encryption import decrypt
from tiebreak.endpoints.models import Endpoint
from tiebreak.projects.text_places import Needle

CONNECT_SECONDS = 10.0
# Many servers close an idle connection after 5 s, and a request that met their closing would fail.
IDLE_SECONDS = 4.0
# No others, such as the cookies that a client keeps.
HEADERS_SENT = ("host", "accept", "content-type", "content-length", "user-agent")
# Servers quote a refused key with its middle starred out.
STARRED_KEY = re.compile(r"[\w-]+\*{3,}[\w-]*")
# A shorter key may be a local server's placeholder, such as "anything", which a model's own text must keep.
SHORTEST_SECRET = 16
HIDDEN_KEY = "[key]"


class TooLarge(Exception):
    """An answer has passed the transport's `max_bytes`."""


class Transport(httpx2.AsyncHTTPTransport):
    """Making one checks the endpoint's address and opens its key, or raises `BadInput`."""

    def __init__(self, endpoint: Endpoint, max_bytes: int) -> None:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=IDLE_SECONDS)
        super().__init__(verify=ssl.create_default_context(), limits=limits, trust_env=False)
        self.endpoint, self.max_bytes = endpoint, max_bytes
        self._key = decrypt(endpoint.encrypted_key) if endpoint.has_key else ""
        self._secret = Needle(self._key or HIDDEN_KEY, HIDDEN_KEY)
        self._headers = {"accept-encoding": "identity"} | (
            {"authorization": f"Bearer {self._key}"} if self._key else {}
        )
        self.look_up()

    def look_up(self) -> None:
        target = http.check_url(self.endpoint.url, private=self.endpoint.may_be_private)
        self.host, self.addresses = target.host, target.addresses[: http.ADDRESSES_TRIED]

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if name in HEADERS_SENT} | self._headers
        extensions, untried = {**request.extensions, "sni_hostname": self.host}, list(self.addresses)
        while True:
            address = untried.pop(0)
            url = request.url if address == self.host else request.url.copy_with(host=address)
            pinned = httpx2.Request(request.method, url, headers=headers, stream=request.stream, extensions=extensions)
            try:
                response = await super().handle_async_request(pinned)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                if not untried:
                    raise
            else:
                self.addresses = tuple(dict.fromkeys([address, *self.addresses]))
                assert isinstance(response.stream, httpx2.AsyncByteStream)
                response.stream = _Bounded(response.stream, self.max_bytes)
                # None was asked for, and a packed answer could unpack to any size.
                response.headers.pop("content-encoding", None)
                return response

    def without_key(self, body: dict[str, Any]) -> dict[str, Any]:
        """Hide the key in a decoded answer, since a server may quote it in any spelling that JSON allows."""
        if not self._key or (len(self._key) < SHORTEST_SECRET and body.get("choices")):
            return body
        return dict(self._secret.replace(body))

    def without_plain_key(self, content: bytes) -> bytes:
        """Hide the key in a model's answer that is passed on undecoded."""
        return content.replace(self._key.encode(), HIDDEN_KEY.encode()) if self._key[SHORTEST_SECRET - 1 :] else content


def without_starred_key(error: str) -> str:
    return STARRED_KEY.sub(HIDDEN_KEY, error)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, max_bytes: int) -> None:
        self.stream, self.max_bytes = stream, max_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for block in self.stream:
            if (size := size + len(block)) > self.max_bytes:
                raise TooLarge
            yield block

    async def aclose(self) -> None:
        await self.stream.aclose()
