"""The one client for outbound HTTP. A curator chooses the URL, and must not reach the operator's own network by it.

The host is looked up once and its addresses are checked; the request then goes to one of those very addresses.
It follows no redirect and uses no proxy.
"""

import re
import socket
import ssl
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any
from urllib.parse import quote, urlsplit

from django.conf import settings

from tiebreak.db.threads import in_background
from tiebreak.errors import BadInput
from tiebreak.text import shorten

MAX_URL_LENGTH = 2000
LOOKUP_SECONDS = 5.0
# For connecting, sending and the answer together.
TIMEOUT_SECONDS = 10.0
ADDRESSES_TRIED = 3
PORTS = {"http": 80, "https": 443}
HOST = re.compile(r"[a-z0-9._:-]{1,253}")

NAT64 = ip_network("64:ff9b::/96")
GLOBAL_UNICAST = ip_network("2000::/3")
# Some releases of Python call these global: protocol assignments, tunnels, examples, and Azure's host services.
NOT_GLOBAL = [
    ip_network(network)
    for network in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20")
]


@dataclass(frozen=True)
class Target:
    scheme: str
    host: str
    port: int
    path: str
    # All of them have passed the check. Connect to one of these, and never look the host up again.
    addresses: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    status: int | None
    # Empty on success. It never quotes the receiver.
    error: str = ""


def post(url: str, body: bytes, headers: dict[str, str]) -> Outcome:
    """Send one request, and say how it went. The body of the answer is never read."""
    import httpx2  # Deferred, because every process loads this module and few send anything.

    try:
        status = _send(check_url(url), body, headers)
    except BadInput as error:
        return Outcome(None, str(error))
    except (TimeoutError, httpx2.TimeoutException):
        return Outcome(None, f"No answer came within {TIMEOUT_SECONDS:g} s.")
    except (httpx2.NetworkError, OSError) as error:
        return Outcome(None, describe_failure(error))
    except (httpx2.TransportError, httpx2.InvalidURL):
        return Outcome(None, "The receiver gave no HTTP answer.")
    if 200 <= status < 300:
        return Outcome(status)
    advice = " Redirects are not followed: give the final URL." if 300 <= status < 400 else ""
    return Outcome(status, f"The receiver answered {status}.{advice}")


def check_url(url: str, *, private: bool = False) -> Target:
    """Look the URL's host up. Raise `BadInput` if the URL is malformed, or any of its addresses is not allowed.

    `private` allows every address, for a URL that an operator gave.
    """
    if len(url) > MAX_URL_LENGTH:
        raise _refusal(f"Keep the URL under {MAX_URL_LENGTH:,} characters.")
    if not url.isprintable() or " " in url or "\\" in url:
        raise _refusal("A URL has no spaces, backslashes or control characters.")
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise _refusal("The URL's host or port is not valid.") from None
    if parts.scheme not in PORTS or not HOST.fullmatch(host) or port == 0:
        raise _refusal("Give a URL such as https://example.com/path.")
    if parts.username is not None:
        raise _refusal("Leave the user and password out of the URL, which others can read.")
    addresses = _look_up(host)
    if not private and not all(is_allowed(address) for address in addresses):
        raise _refusal(
            f"{shorten(host)} has a private, loopback or reserved address. "
            "Whoever runs this server can allow its network in TIEBREAK_WEBHOOK_NETWORKS."
        )
    path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe="%/?:@!$&'()*+,;=[]")
    return Target(parts.scheme, host, port or PORTS[parts.scheme], path, addresses)


def is_allowed(text: str) -> bool:
    """Return whether an IP address is public, or in a network that the operator has allowed."""
    address = ip_address(text)
    if isinstance(address, IPv6Address) and (address.ipv4_mapped is not None or address in NAT64):
        address = IPv4Address(address.packed[-4:])
    if any(address in network for network in allowed_networks()):
        return True
    if address.version == 6 and address not in GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in network for network in NOT_GLOBAL)


def allowed_networks() -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(entry.strip()) for entry in settings.TIEBREAK_WEBHOOK_NETWORKS]
    except ValueError as error:
        raise _refusal(f"This server's TIEBREAK_WEBHOOK_NETWORKS is not valid: {error}.") from None


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def _look_up(host: str) -> tuple[str, ...]:
    try:
        addresses = in_background(lambda: resolve(host)).result(LOOKUP_SECONDS)
    except (OSError, ValueError):
        addresses = []
    if not addresses:
        raise _refusal(f"No address was found for {shorten(host)}.")
    return tuple(dict.fromkeys(addresses))


def _refusal(message: str) -> BadInput:
    return BadInput(message, field="url")


def _send(target: Target, body: bytes, headers: dict[str, str]) -> int:
    """Post to the first of the target's addresses that accepts a connection, and return the status."""
    import httpx2

    url = httpx2.URL(scheme=target.scheme, host=target.host, port=target.port)
    headers = {"Host": url.netloc.decode(), **headers}
    untried = list(target.addresses[:ADDRESSES_TRIED])
    # A bare transport: a `Client` would take proxies from the environment, and log the URL.
    with _Deadline() as deadline, httpx2.HTTPTransport(verify=ssl.create_default_context()) as transport:
        extensions = {
            "timeout": httpx2.Timeout(TIMEOUT_SECONDS, connect=TIMEOUT_SECONDS / len(untried)).as_dict(),
            "sni_hostname": target.host,
            "target": target.path.encode(),
            "trace": deadline.watch,
        }
        while True:
            pinned = url.copy_with(host=untried.pop(0))
            request = httpx2.Request("POST", pinned, headers=headers, content=body, extensions=extensions)
            try:
                with closing(transport.handle_request(request)) as response:
                    return response.status_code
            except httpx2.TransportError:
                if deadline.connected or not untried:
                    raise


class _Deadline(ExitStack):
    """Cuts a request's connection when its time is up.

    httpx's own timeouts are for each read, so a receiver that drips bytes would never meet them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.end, self.connected = time.monotonic() + TIMEOUT_SECONDS, False
        self.callback(self._raise_if_late)

    def watch(self, event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            self.connected = True
            # A copy, because TLS takes the original over.
            connection = self.enter_context(details["return_value"].get_extra_info("socket").dup())
            timer = threading.Timer(self.end - time.monotonic(), _cut, [connection])
            timer.start()
            self.callback(timer.join)
            self.callback(timer.cancel)

    def _raise_if_late(self) -> None:
        if time.monotonic() >= self.end:
            raise TimeoutError


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def describe_failure(error: BaseException) -> str:
    while not isinstance(error, OSError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"The server's certificate was refused: {error.verify_message}"
    return f"The connection failed: {getattr(error, 'strerror', None) or type(error).__name__}."
