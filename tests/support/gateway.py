"""A gateway on loopback, in front of a test's own server, that can lose and spoil answers."""

import http.client
import time
from collections import deque
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from support.loopback import LoopbackServer


def whole(handler):
    handler.answer(*handler.forward())


def lose_answer(handler):
    """The server acts, and the connection drops."""
    handler.forward()
    handler.close_connection = True


def cut_answer(share, *, tidily):
    """Send a share of the body. `tidily` gives it a length that fits, as a gateway may that saw its source close."""

    def fault(handler):
        status, headers, body = handler.forward()
        part = body[: min(int(len(body) * share), len(body) - 1)]
        handler.answer(status, headers, part, length=len(part if tidily else body))
        handler.close_connection = True

    return fault


def reply(status, body=b"", **headers):
    """Answer without asking the server."""
    return lambda handler: handler.answer(status, {name.replace("_", "-"): one for name, one in headers.items()}, body)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, at=time.monotonic())
        self.server.requests.append(seen)
        (self.server.faults.popleft() if self.server.faults else whole)(self)

    do_POST = do_PATCH = do_DELETE = do_GET

    def forward(self):
        # The server is told its own address, so the links that it writes lead past the gateway.
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        source = http.client.HTTPConnection("127.0.0.1", self.server.source_port, timeout=120)
        source.request(self.command, self.path, self.body, headers)
        answer = source.getresponse()
        found = answer.status, {"Content-Type": answer.getheader("Content-Type", "")}, answer.read()
        source.close()
        return found

    def answer(self, status, headers, body, length=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body) if length is None else length}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Gateway(LoopbackServer):
    """Gives its next requests the `faults` in turn, and passes on the rest."""

    def __init__(self, source_port):
        super().__init__(Handler)
        self.source_port, self.faults, self.requests = source_port, deque(), []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
