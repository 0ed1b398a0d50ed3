"""Where a webhook may send to. A curator chooses the URL, and must not reach the operator's own network by it."""

import re
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import quote, urlsplit

from django.conf import settings

from tiebreak.background import in_background
from tiebreak.errors import BadInput
from tiebreak.text import shorten

MAX_URL_LENGTH = 2000
LOOKUP_SECONDS = 5.0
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
    tls: bool
    host: str
    port: int
    path: str
    # All of them have passed the check. Connect to one of these, and never look the host up again.
    addresses: tuple[str, ...]


def check_url(url: str) -> Target:
    """Looks the host up, and refuses it if any of its addresses is out of bounds."""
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
        raise _refusal("Give a URL such as https://example.com/hooks/tiebreak.")
    if parts.username is not None:
        raise _refusal("Leave the user and password out of the URL. The signature shows who is calling.")
    addresses = _look_up(host)
    if not all(is_allowed(address) for address in addresses):
        raise _refusal(
            f"{shorten(host)} has a private, loopback or reserved address. "
            "Whoever runs this server can allow its network in TIEBREAK_WEBHOOK_NETWORKS."
        )
    path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe="%/?:@!$&'()*+,;=[]")
    return Target(parts.scheme == "https", host, port or PORTS[parts.scheme], path, addresses)


def is_allowed(text: str) -> bool:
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
