"""Render a chat message in OpenAI's shape: its reasoning, its text, then its tool calls."""

import json
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from django.utils.safestring import SafeString

from annotations.rendering.budget import Budget, TooCostlyError
from annotations.rendering.highlight import MAX_CHARACTERS, code_block
from annotations.rendering.sanitise import sanitise
from annotations.rendering.text import render_text

ONE_LINE = 60


def render_message(message: Mapping[str, Any]) -> SafeString:
    """Safe HTML for the body of a message. The caller labels it with the role."""
    if reasoning := message.get("reasoning_content"):
        thought = f'<div class="reasoning">{_caption("Reasoning")}{render_text(reasoning)}</div>'
        return SafeString(thought + render_message({**message, "reasoning_content": ""}))
    content = message.get("content") or message.get("refusal") or ""
    blocks = [(f"Tool call: {name}", arguments) for name, arguments in _calls(message)]
    if message.get("role") in ("tool", "function") and content.strip():
        # A tool's output is data, and Markdown would eat its underscores and asterisks.
        blocks.insert(0, (message.get("name") or "", content))
        content = ""
    if not blocks:
        return render_text(content)
    budget = Budget()
    data = "".join(_data_block(caption, text, budget) for caption, text in blocks)
    prose = render_text(content) if content.strip() else ""
    return SafeString(prose + sanitise(f'<div class="rendered tool">{data}</div>'))


def render_response(messages: Sequence[Mapping[str, Any]]) -> SafeString:
    """Return safe HTML for the messages of a response, one below the other."""
    if len(messages) == 1:
        return render_message(messages[0])
    budget, steps = Budget(), []
    for message in messages:
        caption = _caption("Tool result") if message["role"] == "tool" else ""
        if budget.spent:
            body = sanitise(f'<div class="rendered">{_data_block("", message_source(message), budget)}</div>')
        else:
            body = render_message(message)
        steps.append(f'<div class="response-step">{caption}{body}</div>')
    return SafeString("".join(steps))


def render_tools(tools: Sequence[Mapping[str, Any]]) -> SafeString:
    """Return safe HTML for the definitions of the tools on offer."""
    budget, functions = Budget(), (tool.get("function") or tool for tool in tools)
    blocks = (_data_block(str(one.get("name", "")), json.dumps(one, ensure_ascii=False), budget) for one in functions)
    return SafeString(sanitise(f'<div class="rendered tool">{"".join(blocks)}</div>'))


def response_source(messages: Sequence[Mapping[str, Any]]) -> str:
    """Return the messages of a response as they were written, for the raw view and the diff."""
    return "\n\n".join("Tool result: " * (one["role"] == "tool") + message_source(one) for one in messages)


def message_source(message: Mapping[str, Any]) -> str:
    """The message as the model wrote it, for the raw view and the diff."""
    calls = [f"{name}({arguments})" for name, arguments in _calls(message)]
    thought = f"<think>{message['reasoning_content']}</think>" if message.get("reasoning_content") else ""
    return "\n\n".join(filter(None, [thought, message.get("content") or message.get("refusal"), *calls]))


def _caption(words: str) -> str:
    return f'<div class="step-caption">{words}</div>'


def _calls(message: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for call in message.get("tool_calls") or ():
        yield call["function"]["name"], call["function"].get("arguments") or ""


def _data_block(caption: str, text: str, budget: Budget) -> str:
    try:
        budget.check()
        return code_block(_indent_json(text), "json", budget, caption)
    except (ValueError, RecursionError, TooCostlyError):
        head = f'<div class="code-caption">{escape(caption)}</div>' if caption else ""
        return f'<div class="code">{head}<div class="plain">{escape(text)}</div></div>'


def _indent_json(text: str) -> str:
    """Raises ValueError unless indenting changes only white space: `1.10` must stay `1.10`."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError("too long to indent")
    indented = json.dumps(json.loads(text), indent=2 if len(text) > ONE_LINE else None, ensure_ascii=False)
    if "".join(indented.split()) != "".join(text.split()):
        raise ValueError("indenting would change the text")
    return indented
