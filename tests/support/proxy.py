"""The proxy in a thread of the test's own process, and the `openai` SDK pointed at it."""

import asyncio
import socket
import threading
import time

import openai

from routing.proxy.server import Server

HELLO = [{"role": "user", "content": "Hello"}]


def soon(condition, seconds=60):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return value


def sdk(url, token):
    return openai.OpenAI(base_url=url, api_key=token, max_retries=0, timeout=60)


class RunningProxy:
    def __init__(self, token):
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.url, self.token = f"http://127.0.0.1:{self.socket.getsockname()[1]}/v1", token
        self.server = Server(self.socket, drain=1)
        self.app, self.thread = self.server.proxy, threading.Thread(target=self.server.run)
        self.client = sdk(self.url, token)

    def __enter__(self):
        self.thread.start()
        soon(lambda: self.server.started)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.server.should_exit = True
        self.thread.join()
        self.socket.close()

    def catch_up(self):
        """Wait until it has read what the test has changed, and has loaded any new router."""
        loop = self.server.servers[0].get_loop()
        assert asyncio.run_coroutine_threadsafe(self.app.directory.refresh(), loop).result()
        soon(lambda: not self.app.directory._loading)

    def settle(self):
        """Wait until every request has ended, and all that follows from them is stored."""
        app = self.app
        soon(lambda: not self.server.server_state.tasks)
        soon(lambda: not (app.duels.fighting or app.duels.waiting or app.log.waiting or app.budgets.has_unstored))
        # The last write may still be under way.
        app.log.thread._pool.submit(int).result()

    def raw(self, messages=HELLO, model="tiebreak", **more):
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return self.client.chat.completions.with_raw_response.create(model=model, messages=messages, **more)

    def ask(self, *given, **more):
        return self.raw(*given, **more).parse()

    def model_for(self, *given, **more):
        answer = self.raw(*given, **more)
        if more.get("stream"):
            list(answer.parse())
        return answer.headers["x-tiebreak-model"]

    def text(self, *given, **more):
        """Return a streamed answer's text."""
        return text_of(self.ask(*given, stream=True, **more))


def text_of(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
