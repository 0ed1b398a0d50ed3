"""One HTTP request to a checked address. `http.client` follows no redirect and knows no proxy."""

import http.client
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from tiebreak.errors import BadInput
from tiebreak.webhooks.addresses import Target, check_url

# For connecting, sending and the answer together.
TIMEOUT_SECONDS = 10.0
ADDRESSES_TRIED = 3


@dataclass(frozen=True)
class Outcome:
    status: int | None
    # Empty on success. It never quotes the receiver.
    error: str = ""


def post(url: str, body: bytes, headers: dict[str, str]) -> Outcome:
    try:
        status = _exchange(check_url(url), body, headers)
    except BadInput as error:
        return Outcome(None, str(error))
    except TimeoutError:
        return Outcome(None, f"No answer came within {TIMEOUT_SECONDS:g} s.")
    except ssl.SSLCertVerificationError as error:
        return Outcome(None, f"The receiver's certificate was refused: {error.verify_message}")
    except (http.client.HTTPException, ValueError):
        return Outcome(None, "The receiver gave no HTTP answer.")
    except OSError as error:
        return Outcome(None, f"The connection failed: {error.strerror or type(error).__name__}.")
    if 200 <= status < 300:
        return Outcome(status)
    advice = " Redirects are not followed: give the final URL." if 300 <= status < 400 else ""
    return Outcome(status, f"The receiver answered {status}.{advice}")


def connect(address: str, port: int, seconds: float) -> socket.socket:
    return socket.create_connection((address, port), seconds)


def _exchange(target: Target, body: bytes, headers: dict[str, str]) -> int:
    """The status of the answer. Its body is never read."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with (
        _first_to_answer(target) as wire,
        _cut_off(wire, deadline),
        closing(http.client.HTTPConnection(target.host, target.port)) as connection,
    ):
        wire.settimeout(TIMEOUT_SECONDS)
        connection.auto_open = 0
        connection.sock = wire
        if target.tls:
            connection.default_port = http.client.HTTPS_PORT  # The Host header leaves it out.
            connection.sock = ssl.create_default_context().wrap_socket(wire, server_hostname=target.host)
        connection.request("POST", target.path, body, headers)
        with connection.getresponse() as response:
            return response.status


def _first_to_answer(target: Target) -> socket.socket:
    addresses = target.addresses[:ADDRESSES_TRIED]
    seconds = TIMEOUT_SECONDS / len(addresses)
    for address in addresses[:-1]:
        with suppress(OSError):
            return connect(address, target.port, seconds)
    return connect(addresses[-1], target.port, seconds)


@contextmanager
def _cut_off(wire: socket.socket, deadline: float) -> Iterator[None]:
    """A socket's own limit is for each read, so a receiver that drips bytes would never meet it."""
    # A copy, because TLS takes the original over.
    with wire.dup() as copy:

        def cut() -> None:
            with suppress(OSError):
                copy.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(deadline - time.monotonic(), cut)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            if time.monotonic() >= deadline:
                raise TimeoutError
