"""A caller's request: what it needs of a model, and the body that an endpoint gets for it.

Only what routing reads is checked. The rest is the endpoint's to judge, so that fields we do not know pass through.
"""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import orjson

from routing.proxy.errors import Refusal
from tiebreak.endpoints.models import Endpoint
from tiebreak.endpoints.pictures import MOST_TOKENS, USUAL_TOKENS
from tiebreak.endpoints.spending import CHARACTERS_PER_TOKEN, TEMPLATE_TOKENS

LIMIT_NAMES = Endpoint.LimitName.values
SYSTEM_ROLES = ("system", "developer")
# Code and other scripts than Latin have more tokens than English, so a context is judged by this.
DENSE_BYTES_PER_TOKEN = 3
# A shorter id of a tool call, such as "call_0", may recur in other chats.
UNIQUE_ID_LENGTH = 16


class ChatRequest:
    """Making one raises a `Refusal` unless the body names a model and has a list of messages."""

    def __init__(self, content: bytes) -> None:
        try:
            body = orjson.loads(content)
            # It refuses less nesting than it reads.
            orjson.dumps(body)
        except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
            raise Refusal(400, f"The body is not valid JSON: {error}.", "invalid_json") from None
        if not isinstance(body, dict):
            raise Refusal(400, "The body must be a JSON object.", "invalid_json")
        if not isinstance(body.get("model"), str):
            raise Refusal(400, "Give model: tiebreak, or an endpoint's name.", "invalid_value", param="model")
        messages = body.get("messages")
        if not (isinstance(messages, list) and messages and all(isinstance(one, dict) for one in messages)):
            raise Refusal(400, "Give messages, as a list of one object or more.", "invalid_value", param="messages")
        for name, kind, expected in (("stream", bool, "true or false"), ("stream_options", dict, "an object")):
            if not isinstance(body.get(name), kind | None):
                raise Refusal(400, f"{name} must be {expected}.", "invalid_type", param=name)
        self.size = len(content)
        self.body: dict[str, Any] = body
        self.model: str = body["model"]
        self.messages: list[dict[str, Any]] = messages
        self.stream = bool(body.get("stream"))
        self.wants_usage = bool((body.get("stream_options") or {}).get("include_usage"))
        self.limit: int | None = min((body[name] for name in LIMIT_NAMES if _is_count(body.get(name))), default=None)
        self.choices: int = body["n"] if _is_count(body.get("n")) else 1

    @cached_property
    def task(self) -> str:
        """Return the last thing that the user wrote, which a tool's result or a bare picture may have followed."""
        return next(self._user_texts(reversed(self.messages)), "")

    @cached_property
    def media(self) -> list[dict[str, Any]]:
        """Return the parts that are not text: pictures, files and sound."""
        parts = (part for message in self.messages for part in _objects(message.get("content")))
        return [part for part in parts if part.get("type") not in ("text", "refusal")]

    @property
    def can_be_shown(self) -> bool:
        """Tell whether a judge could see all that the model did, and has one answer to judge. Nothing is fetched."""
        pictures = (part.get("image_url") for part in self.media)
        urls = (one.get("url") if isinstance(one, dict) else one for one in pictures)
        return self.choices == 1 and all(isinstance(url, str) and url.startswith("data:") for url in urls)

    @cached_property
    def text_bytes(self) -> int:
        sent = [self.messages, self.body.get("tools"), self.body.get("functions"), self.body.get("response_format")]
        return len(orjson.dumps(sent)) - sum(len(orjson.dumps(part)) for part in self.media)

    def usual_tokens(self, endpoint: Endpoint) -> int:
        """Estimate the prompt's tokens, for a call whose server never counts them."""
        return self._tokens(endpoint, CHARACTERS_PER_TOKEN, USUAL_TOKENS[1] // 2)

    def most_tokens(self, endpoint: Endpoint) -> int:
        # No tokenizer makes more than one token of a byte.
        return self._tokens(endpoint, 1, MOST_TOKENS[1]) + TEMPLATE_TOKENS

    def context_needed(self, endpoint: Endpoint) -> int:
        return self._tokens(endpoint, DENSE_BYTES_PER_TOKEN, USUAL_TOKENS[1]) + (self.limit_for(endpoint) or 0)

    def limit_for(self, endpoint: Endpoint) -> int | None:
        return min(filter(None, (self.limit, endpoint.max_tokens)), default=None)

    def lacking(self, endpoint: Endpoint) -> str:
        """Name what the request needs and the endpoint lacks: tools, images or context. It is empty if it fits."""
        has_tools = self.body.get("tools") or self.body.get("functions") or self._last_call
        if not endpoint.takes_tools and has_tools:
            return "tools"
        if not endpoint.takes_images and any("image" in str(part.get("type")) for part in self.media):
            return "images"
        return "context" if endpoint.context_tokens and self.context_needed(endpoint) > endpoint.context_tokens else ""

    def body_for(self, endpoint: Endpoint) -> dict[str, Any]:
        """Return the caller's body under the endpoint's model, system prompt and output limit.

        Its sampling settings apply where the caller gives none.
        """
        body = {**endpoint.parameters, **self.body, "model": endpoint.model}
        if endpoint.system_prompt:
            body["messages"] = _after_system_prompt(endpoint.system_prompt, self.messages)
        # Otherwise nobody has said which name the server knows, and the caller's is the best guess.
        if endpoint.max_tokens or endpoint.limit_name != Endpoint.LimitName.MAX_TOKENS:
            body = with_limit(body, endpoint, self.limit_for(endpoint))
        return body

    def loop_key(self, project: int, call: dict[str, Any]) -> str:
        """Hash an answer's first tool call, which the next request of the loop sends back."""
        call_id = str(call.get("id") or "")
        chat = "" if len(call_id) >= UNIQUE_ID_LENGTH else next(self._user_texts(iter(self.messages)), "")
        return hashlib.blake2b(orjson.dumps([project, call_id, chat]), digest_size=16).hexdigest()

    def loop(self, project: int) -> str:
        """Return the `loop_key` of the model's last turn if that called a tool, and otherwise nothing."""
        last: dict[str, Any] = next((one for one in reversed(self.messages) if one.get("role") == "assistant"), {})
        return self.loop_key(project, call) if (call := first_call(last)) else ""

    @property
    def _last_call(self) -> dict[str, Any] | None:
        return next(filter(None, map(first_call, reversed(self.messages))), None)

    def _tokens(self, endpoint: Endpoint, bytes_each: int, for_picture: int) -> int:
        return (self.text_bytes + len(endpoint.system_prompt.encode())) // bytes_each + for_picture * len(self.media)

    @staticmethod
    def _user_texts(messages: Iterator[dict[str, Any]]) -> Iterator[str]:
        return (text for one in messages if one.get("role") == "user" and (text := _text(one.get("content"))).strip())


def with_limit(body: dict[str, Any], endpoint: Endpoint, limit: int | None) -> dict[str, Any]:
    """Return the body with this output limit, under the endpoint's name for it alone."""
    rest = {name: value for name, value in body.items() if name not in LIMIT_NAMES}
    return rest | {endpoint.limit_name: limit} if limit else body


def first_call(message: dict[str, Any]) -> dict[str, Any] | None:
    return next(iter(_objects(message.get("tool_calls")) or _objects([message.get("function_call")])), None)


def _after_system_prompt(prompt: str, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    first, *rest = messages
    if first.get("role") not in SYSTEM_ROLES:
        return [{"role": "system", "content": prompt}, *messages]
    # In one message, since some chat templates refuse a second.
    own = first.get("content")
    content = [{"type": "text", "text": prompt}, *own] if isinstance(own, list) else f"{prompt}\n\n{_text(own)}"
    return [first | {"content": content}, *rest]


def _text(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in _objects(content) if isinstance(part.get("text"), str))


def _objects(value: object) -> list[dict[str, Any]]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value > 0
