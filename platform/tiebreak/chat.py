"""Chat messages in one shape: OpenAI's, with `content` always text."""

import json
from typing import Any, NotRequired, TypedDict

from tiebreak.errors import BadInput
from tiebreak.text import shorten


class Function(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    id: NotRequired[str]
    type: str
    function: Function


class Message(TypedDict):
    role: str
    content: str
    name: NotRequired[str]
    tool_call_id: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]


ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **{"human": "user", "gpt": "assistant", "model": "assistant", "function": "tool", "observation": "tool"},
    **{"function_call": "assistant", "bot": "assistant", "prompter": "user"},
}


def to_json(value: object) -> str:
    """Stored as text, since PostgreSQL's JSON type reorders keys."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def read_messages(value: object, place: str, default_role: str | None = None) -> list[Message]:
    if not isinstance(value, list) or not value:
        raise BadInput(f"{place} must be a list of {{role, content}} messages, not {shorten(value)!r}")
    return [read_message(item, f"{place}, message {number}", default_role) for number, item in enumerate(value, 1)]


def read_message(value: object, place: str, default_role: str | None = None) -> Message:
    if not isinstance(value, dict):
        raise BadInput(f"{place} must be an object with a role and content, not {shorten(value)!r}")
    if "value" in value and "content" not in value:
        # ShareGPT's spelling.
        value = {"role": value.get("from", default_role), "content": value["value"]}
    role = ROLES.get(str(value.get("role", default_role)).strip().lower())
    if role is None:
        raise BadInput(f"{place} has the role {shorten(value.get('role'))!r}; use system, user, assistant or tool")
    calls = value.get("tool_calls") or ([value["function_call"]] if value.get("function_call") else [])
    if "content" not in value and not calls:
        raise BadInput(f"{place} has neither content nor tool_calls")
    if not isinstance(calls, list):
        raise BadInput(f"{place}: tool_calls must be a list")
    message = Message(role=role, content=_content(value.get("content"), place))
    if value.get("name"):
        message["name"] = str(value["name"])
    if value.get("tool_call_id"):
        message["tool_call_id"] = str(value["tool_call_id"])
    if calls:
        message["tool_calls"] = [_tool_call(call, place) for call in calls]
    return message


def last_user_turn(messages: list[Message]) -> str | None:
    """Return what the user said last. It is the text of a chat that models learn from and are asked about."""
    return next((message["content"] for message in reversed(messages) if message["role"] == "user"), None)


def plain_text(message: Message) -> str:
    """The message as one string, with its tool calls spelled out."""
    calls = [f"<tool_call>{to_json(call['function'])}</tool_call>" for call in message.get("tool_calls", [])]
    return "\n".join([message["content"], *calls] if message["content"] else calls)


def transcript(messages: list[Message]) -> str:
    """A chat as one string that ends where the assistant's next turn starts."""
    return "".join(f"{message['role'].title()}: {plain_text(message)}\n\n" for message in messages) + "Assistant:\n"


def _content(value: Any, place: str) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    if not isinstance(value, list):
        return to_json(value)
    parts = [part.get("text") if isinstance(part, dict) else part for part in value]
    if not all(isinstance(part, str) for part in parts):
        raise BadInput(f"{place} has a part that is not text; only text is supported")
    return "\n".join(map(str, parts))


def _tool_call(value: Any, place: str) -> ToolCall:
    function = value.get("function", value) if isinstance(value, dict) else None
    if not isinstance(function, dict) or not function.get("name"):
        raise BadInput(f"{place} has a tool call without a name")
    arguments = function.get("arguments")
    # Malformed arguments are kept as they are: they are what the model said.
    text = arguments if isinstance(arguments, str) else to_json({} if arguments is None else arguments)
    call = ToolCall(type="function", function=Function(name=str(function["name"]), arguments=text))
    if value.get("id"):
        call["id"] = str(value["id"])
    return call
