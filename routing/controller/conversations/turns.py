"""Messages in any vendor's spelling, as OpenAI's. Reasoning becomes a label and is left out of the text."""

from dataclasses import dataclass, field
from typing import Any, TypeGuard

from routing.controller.conversations.embedded import between, calls_in, structure
from routing.controller.conversations.labels import targets_in
from routing.controller.conversations.samples import Labels
from routing.controller.conversations.tools import tools_in_prompt
from tiebreak.chat import ROLES, Message, read_message, to_json
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.text import shorten

MAX_MESSAGES = 5000
CALLING_ROLES = ("function_call", "tool_call")
MORE_ROLES = {"tool_call": "assistant", "tool_response": "tool", "function_response": "tool", "ipython": "tool"}
REASONING = ("reasoning", "reasoning_content", "thinking", "redacted_thinking")
TEXTS = ("text", "input_text", "output_text", "refusal")
CALLS = ("tool_call", "tool_use", "server_tool_use", "function_call")
IMAGES = ("image", "image_url", "input_image")
INLINE_IMAGE = "(inline image)"


@dataclass
class Chat:
    messages: list[Message] = field(default_factory=list)
    # By the index of an assistant's message.
    labels: dict[int, Labels] = field(default_factory=dict)
    images: list[str] = field(default_factory=list)
    # Those that a system prompt lists.
    tools: list[Any] = field(default_factory=list)
    # The shape that the messages give away, if they do.
    dialect: str = ""


@dataclass
class _Parts:
    texts: list[str] = field(default_factory=list)
    calls: list[Any] = field(default_factory=list)
    results: list[dict[str, Any]] = field(default_factory=list)
    thought: bool = False


def read_chat(value: Any, place: str = "messages") -> Chat:
    listed = structure(value, place)
    if not isinstance(listed, list) or not listed:
        raise BadInput(f"{place} must be a list of {{role, content}} messages, not {shorten(value)!r}")
    if len(listed) > MAX_MESSAGES:
        raise BadInput(f"{place} has {len(listed):,} entries; the limit is {MAX_MESSAGES:,}")
    chat = Chat()
    for number, item in enumerate(listed, 1):
        _add(chat, item, f"{place}, message {number}")
    return chat


def called(message: Message) -> list[str]:
    return [call["function"]["name"] for call in message.get("tool_calls", [])]


def image_paths(value: Any) -> list[str]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = structure(value, "image_paths")
    return [_image(item) for item in (value if isinstance(value, list) else [value]) if item]


def _add(chat: Chat, item: Any, place: str) -> None:
    if not isinstance(item, dict):
        raise BadInput(f"{place} must be an object with a role and content, not {shorten(item)!r}")
    spelled = str(item.get("role") or item.get("from")).strip().lower()
    role = MORE_ROLES.get(spelled) or ROLES.get(spelled, spelled)
    content = item.get("value") if item.get("content") is None else item["content"]
    parts = _Parts(thought=any(item.get(name) for name in REASONING))
    if "from" in item:
        chat.dialect = chat.dialect or "sharegpt"
    if spelled in CALLING_ROLES:
        parts.calls = _spelled_calls(chat, content, parts)
    elif _is_blocks(content, role):
        for block in content:
            _add_block(chat, parts, block, place)
    elif content is not None:
        parts.texts.append(content if isinstance(content, str) else to_json(content))
    elif role not in ("assistant", "tool") and "content" not in item:
        raise BadInput(f"{place} has no content")
    given = structure(item.get("tool_calls") or item.get("function_call"), f"{place}: tool_calls") or []
    parts.calls += given if isinstance(given, list) else [given]
    role, text = _untag(chat, parts, role, "\n".join(parts.texts))
    chat.messages += [read_message(result, place) for result in parts.results]
    chat.images += image_paths(item.get("image_paths") or item.get("images"))
    if parts.results and not text and not parts.calls:
        return
    calls = [_call(call, place) for call in parts.calls]
    plain = {"role": role, "content": text, "tool_calls": calls, "function_call": None}
    chat.messages.append(read_message(item | plain, place))
    if role == "assistant":
        thought: Labels = {"think": 1} if parts.thought else {}
        chat.labels[len(chat.messages) - 1] = thought | targets_in(item)


def _is_blocks(content: Any, role: str) -> TypeGuard[list[Any]]:
    """A tool's result may be any JSON, so there only known blocks count."""
    if not isinstance(content, list):
        return False
    known = (*TEXTS, *IMAGES, "tool_result")
    return role != "tool" or all(isinstance(block, dict) and block.get("type") in known for block in content)


def _spelled_calls(chat: Chat, content: Any, parts: _Parts) -> list[Any]:
    if not isinstance(content, str) or content.lstrip().startswith(("{", "[")):
        return calls_in(content)
    _, rest = _untag(chat, parts, "assistant", content)
    return parts.calls or calls_in(rest)


def _add_block(chat: Chat, parts: _Parts, block: Any, place: str) -> None:
    if not isinstance(block, dict):
        parts.texts.append(str(block))
        return
    kind, value = block.get("type") or "text", block.get("value")
    if value is not None:
        chat.dialect = "typed-blocks"
    elif kind in ("tool_use", "tool_result"):
        chat.dialect = "anthropic"
    if kind in REASONING:
        parts.thought = parts.thought or value is None or bool(str(value).strip())
    elif kind in CALLS:
        parts.calls += [block] if value is None else calls_in(value)
    elif kind in IMAGES:
        chat.images.append(_image(block))
    elif kind == "tool_result":
        inner, content = _Parts(), block.get("content", value)
        if _is_blocks(content, "tool"):
            for each in content:
                _add_block(chat, inner, each, place)
            content = "\n".join(inner.texts)
        text = content if content is None or isinstance(content, str) else to_json(content)
        parts.results.append({"role": "tool", "content": text, "tool_call_id": block.get("tool_use_id")})
    elif (text := block.get("text") or block.get("refusal") or value) is not None and kind in TEXTS:
        parts.texts.append(text if isinstance(text, str) else to_json(text))
    elif kind not in TEXTS:
        parts.texts.append(f"[{shorten(kind)}]")


def _untag(chat: Chat, parts: _Parts, role: str, text: str) -> tuple[str, str]:
    """Hermes' tags. Only an assistant's `<tool_call>` is a call: a system prompt shows one as an example."""
    if role == "assistant" and text.lstrip().startswith("<think>"):
        thought, _, text = text.lstrip().removeprefix("<think>").partition("</think>")
        parts.thought, text = parts.thought or bool(thought.strip()), text.strip()
    if role == "assistant" and "<tool_call>" in text:
        inside, rest = between(text, "tool_call")
        # A tag with no call in it is only being talked about.
        if calls := [call for each in inside for call in calls_in(each) if isinstance(call, dict)]:
            parts.calls += calls
            chat.dialect, text = "hermes", rest
    elif role in ("user", "tool") and text.lstrip().startswith("<tool_response>"):
        inside, text = between(text, "tool_response")
        parts.results += [{"role": "tool", "content": each.strip()} for each in inside]
    elif role == "system" and "<tools>" in text:
        listed, text = tools_in_prompt(text)
        chat.tools += listed
    return role, text


def _call(call: Any, place: str) -> dict[str, Any]:
    function = call.get("function") or call if isinstance(call, dict) else None
    if not isinstance(function, dict):
        raise BadInput(f"{place} has a tool call without a name")
    given = (function.get(name) for name in ("arguments", "input", "parameters", "args"))
    arguments = next((each for each in given if each is not None), None)
    return {"id": call.get("id"), "name": values.label(function, "name"), "arguments": arguments}


def _image(value: Any) -> str:
    while isinstance(value, dict):
        value = next(filter(None, map(value.get, ("value", "image_url", "source", "url", "path", "image"))), None)
    return value if isinstance(value, str) and not value.startswith("data:") and len(value) < 2000 else INLINE_IMAGE
