"""One call to an endpoint. It never retries, and reads nothing from the environment."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import httpx2

from tiebreak import chat, http
from tiebreak.endpoints.models import Endpoint, Outcome
from tiebreak.endpoints.pictures import in_user_turns
from tiebreak.endpoints.replies import Advice, Reply, decode, failure, read_reply
from tiebreak.endpoints.transport import CONNECT_SECONDS, TooLarge, Transport, without_starred_key

MAX_ANSWER_BYTES = 16 * 2**20
# A text of this many words has nearly as many tokens, at the least. No context is smaller than SMALLEST_CONTEXT.
MANY_WORDS, TOKENS_PER_WORD, SMALLEST_CONTEXT = 500, 0.8, 1000
WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")


def request_for(
    endpoint: Endpoint, messages: Sequence[chat.Message], tools: Sequence[chat.ToolDefinition] = ()
) -> dict[str, Any]:
    """Return the body that asks an endpoint to continue a chat, with only the parameters that its owner set."""
    sent = in_user_turns(_with_call_ids(messages))
    if endpoint.system_prompt:
        # In one message, since some chat templates refuse a second.
        own = [sent.pop(0)["content"]] if sent and sent[0]["role"] == "system" else []
        sent.insert(0, chat.Message(role="system", content="\n\n".join([endpoint.system_prompt, *own])))
    return {**endpoint.parameters, "model": endpoint.model, "messages": sent, **({"tools": tools} if tools else {})}


def _with_call_ids(messages: Sequence[chat.Message]) -> list[chat.Message]:
    """Copy messages as servers take them: without reasoning, and with an id on each call and on its result."""
    sent, numbers, unanswered = [], count(1), list[str]()
    for given in map(chat.separate_reasoning, messages):
        message = chat.bare(given) | {"content": chat.spoken(given)}
        if calls := message.get("tool_calls"):
            # Mistral's template takes only nine letters and digits.
            unanswered = [call.get("id") or f"call{next(numbers):05}" for call in calls]
            message["tool_calls"] = [call | {"id": name} for call, name in zip(calls, unanswered, strict=True)]
        elif message["role"] == "tool" and unanswered:
            answered = message.setdefault("tool_call_id", unanswered[0])
            unanswered = [name for name in unanswered if name != answered]
        sent.append(message)
    return sent


def lost_prompt(request: dict[str, Any], reply: Reply) -> bool:
    """Tell whether the server counted far fewer tokens than it was sent, as Ollama does when it cuts a prompt."""
    words = sum(len(WORD.findall(message["content"])) for message in request["messages"])
    return reply.usage is not None and words >= MANY_WORDS and reply.usage.prompt < TOKENS_PER_WORD * words


class Client:
    """Calls one endpoint. Making it checks the address and opens the key, or raises `BadInput`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.transport = endpoint, Transport(endpoint, MAX_ANSWER_BYTES)
        # The transport adds the key, so that nothing above it can log it.
        self.http = httpx2.AsyncClient(
            base_url=endpoint.url,
            headers={"accept": "application/json", "user-agent": "tiebreak"},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            transport=self.transport,
            trust_env=False,
            follow_redirects=False,
        )

    async def complete(
        self, request: dict[str, Any], limit: int | None, pictures: Mapping[str, Any] | None = None
    ) -> Reply:
        """Send a body from `request_for`, with the parts for its `pictures`, allowing `limit` tokens in the answer."""
        endpoint = self.endpoint
        body = request | ({endpoint.limit_name: limit} if limit else {})
        if pictures:
            body["messages"] = chat.with_parts(request["messages"], pictures.__getitem__)
        try:
            async with asyncio.timeout(endpoint.timeout):
                answer = await self.http.post("/chat/completions", json=body)
        except TimeoutError:
            # It may have been billed, so only a later run asks again.
            return failure(f"No answer came within {endpoint.timeout:g} s.", billable=True)
        except TooLarge:
            return failure(f"The answer is over {MAX_ANSWER_BYTES >> 20} MB.", billable=True)
        except httpx2.RequestError as error:
            unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            return failure(
                http.describe_failure(error), Advice.RECONNECT if unsent else Advice.RETRY, billable=not unsent
            )
        sent = body.keys() - {"model", "messages", "tools"}
        reply = read_reply(answer.status_code, answer.headers, self.transport.without_key(decode(answer.content)), sent)
        reply.error = without_starred_key(reply.error)
        # A smaller count may only mean that the server leaves cached tokens out of it.
        if reply.message and reply.usage and reply.usage.prompt >= SMALLEST_CONTEXT and lost_prompt(request, reply):
            return replace(reply, outcome=Outcome.TRUNCATED, message=None)
        return reply

    async def close(self) -> None:
        await self.http.aclose()
