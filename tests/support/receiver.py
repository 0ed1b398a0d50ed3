"""A webhook receiver on loopback."""

from collections import deque
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from support.loopback import LoopbackServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=dict(self.headers), body=body))
        answer = self.server.answers.popleft() if self.server.answers else 204
        if callable(answer):
            return answer(self.wfile)
        self.send_response(answer)
        self.send_header("Location", "/elsewhere")
        return self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(LoopbackServer):
    """Gives the `answers` in turn, and then 204. One is a status, or a function that writes the bytes."""

    def __init__(self):
        super().__init__(Handler)
        self.requests, self.answers, self.port = [], deque(), self.server_address[1]
