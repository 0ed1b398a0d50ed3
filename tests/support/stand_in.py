"""A stand-in for an OpenAI-compatible server, on loopback."""

import json
import re
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

USAGE = {"prompt_tokens": 10, "completion_tokens": 20}


@dataclass
class Answer:
    # JSON, or bytes. With None the connection is dropped.
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    # The seconds between the body's bytes.
    drip: float = 0


def completion(content, finish="stop", usage=USAGE, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return Answer({"object": "chat.completion", "choices": [choice], "usage": usage})


def refusal(status, message="No.", headers=None, **error):
    return Answer({"error": {"message": message, **error}}, status, headers or {})


def verdict(winner, **more):
    return completion(f'It is clearer.\n{{"winner": "{winner}"}}', **more)


def responses_in(body):
    """Return the two responses of a request to a judge, in the order shown."""
    material = body["messages"][-1]["content"]
    material = material if isinstance(material, str) else "".join(part.get("text", "") for part in material)
    return [found[2] for found in re.finditer(r"BEGIN (RESPONSE [AB] \w+)\n(.*?)\nEND \1", material, re.DOTALL)]


def usual(body):
    """Answer in the model's name. As a judge, prefer the response that starts with "good"."""
    if shown := responses_in(body):
        a, b = (one.startswith("good") for one in shown)
        return verdict("tie" if a == b else "A" if a else "B")
    return completion(f"{body['model']} on {body['messages'][-1]['content']}")


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, at=time.time()))
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
            scripted = server.answers.popleft() if server.answers else None
        time.sleep(server.delay)
        answer = scripted or server.answer(body)
        with server.lock:
            server.busy -= 1
        self.close_connection = answer.body is None
        if answer.body is not None:
            with suppress(OSError):
                self.send(answer)

    def send(self, answer):
        content = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **answer.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        for block in [content[at : at + 1] for at in range(len(content))] if answer.drip else [content]:
            self.wfile.write(block)
            time.sleep(answer.drip)

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """Gives the `answers` in turn, and then what `answer` makes of each request's body."""

    request_queue_size = 256

    def __init__(self, delay=0):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.answers, self.answer, self.delay = [], deque(), usual, delay
        self.lock, self.busy, self.most_busy = threading.Lock(), 0, 0
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def handle_error(self, request, client_address):
        """A killed client resets its connections."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
