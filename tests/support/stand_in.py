"""A stand-in for an OpenAI-compatible server, on loopback."""

import json
import re
import select
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from support.loopback import LoopbackServer

USAGE = {"prompt_tokens": 10, "completion_tokens": 20}


@dataclass
class Answer:
    # JSON, or bytes. With None the connection is dropped.
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    # The seconds between the body's bytes.
    drip: float = 0


@dataclass
class Stream:
    """Each block is bytes, a chunk to send as an event, seconds to sleep, or a `threading.Event` to wait for."""

    blocks: list
    # Otherwise the connection is dropped after the last block.
    ends: bool = True
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


DONE = b"data: [DONE]\n\n"


def chunk(content=None, finish=None, usage=None, **delta):
    choice = {"index": 0, "delta": delta | ({} if content is None else {"content": content}), "finish_reason": finish}
    return {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def counted(usage=USAGE):
    return {**chunk(usage=usage), "choices": []}


def streamed(answer, body):
    """Spell a completion as OpenAI streams it, with its tokens counted only if the request asks."""
    (choice,) = answer.body["choices"]
    words = re.findall(r"\s*\S+", choice["message"]["content"] or "")
    calls = [{"index": at, **call} for at, call in enumerate(choice["message"].get("tool_calls", []))]
    pieces = [*map(chunk, words), *(chunk(tool_calls=[call]) for call in calls), chunk(finish=choice["finish_reason"])]
    usage = [counted(answer.body["usage"])] if body.get("stream_options", {}).get("include_usage") else []
    return Stream([chunk("", role="assistant"), *pieces, *usage, DONE])


def completion(content, finish="stop", usage=USAGE, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return Answer({"object": "chat.completion", "choices": [choice], "usage": usage})


def refusal(status, message="No.", headers=None, **error):
    return Answer({"error": {"message": message, **error}}, status, headers or {})


def verdict(winner, **more):
    return completion(f'It is clearer.\n{{"winner": "{winner}"}}', **more)


def responses_in(body):
    """Return the two responses of a request to a judge, in the order shown."""
    material = body["messages"][-1]["content"] or ""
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
        if (
            body.get("stream")
            and isinstance(answer, Answer)
            and isinstance(answer.body, dict)
            and "choices" in answer.body
        ):
            answer = streamed(answer, body)
        self.close_connection = not answer.ends if isinstance(answer, Stream) else answer.body is None
        with suppress(OSError):
            if isinstance(answer, Stream):
                self.stream(answer)
            elif answer.body is not None:
                self.send(answer)

    def stream(self, answer):
        self.send_response(200)
        for name, value in {"Transfer-Encoding": "chunked", **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for block in answer.blocks:
            if isinstance(block, threading.Event):
                while not block.is_set():
                    # The client sends nothing more, so its socket is readable only once it has closed.
                    if select.select([self.connection], [], [], 0.01)[0]:
                        self.server.hung_up.set()
                        raise ConnectionResetError
            elif isinstance(block, int | float):
                time.sleep(block)
            else:
                data = (
                    block
                    if isinstance(block, bytes)
                    else b"data: %s\n\n" % json.dumps(block, ensure_ascii=False).encode()
                )
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if answer.ends:
            self.wfile.write(b"0\r\n\r\n")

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


class StandIn(LoopbackServer):
    """Gives the `answers` in turn, and then what `answer` makes of each request's body."""

    request_queue_size = 256

    def __init__(self, delay=0):
        super().__init__(Handler)
        self.requests, self.answers, self.answer, self.delay = [], deque(), usual, delay
        self.lock, self.busy, self.most_busy = threading.Lock(), 0, 0
        self.hung_up = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def handle_error(self, request, client_address):
        """A killed client resets its connections."""
