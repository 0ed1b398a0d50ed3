"""Render texts and chat messages as sanitised HTML, or as plain text where formatting would cost too much.

A message is in OpenAI's shape. Its reasoning comes first, then its text and pictures, then its tool calls.
"""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

import nh3
from cachetools import LRUCache, cached
from django.urls import reverse
from django.utils.safestring import SafeString

from annotations.rendering.cpu_limit import Budget, TooCostlyError
from annotations.rendering.direction import direct_lines
from annotations.rendering.highlight import MAX_CHARACTERS, code_block
from annotations.rendering.markdown import markdown_html
from tiebreak.chat import pieces, with_picture_names
from tiebreak.images.picture import size_of

MAX_FORMATTED_CHARACTERS = 100_000
# The cache is bounded by size, because one text can be a thousand times as long as another.
CACHE_CHARACTERS = 4_000_000
ENTRY_OVERHEAD = 200
# Longer JSON is indented.
ONE_LINE = 60

_HTML = """
    a blockquote br code div em h3 h4 h5 h6 hr li ol p pre s span strong table tbody td th thead tr
    ul
"""
_MATHML = """
    math menclose mfrac mi mmultiscripts mn mo mover mpadded mphantom mprescripts mroot mrow mspace
    msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder munderover
"""
# No colours or offsets: a formula must not hide its text or draw over the page.
_MATHML_ATTRIBUTES = """
    accent accentunder columnalign display displaystyle fence form largeop linebreak linethickness
    mathvariant maxsize minsize movablelimits notation scriptlevel separator stretchy width
"""

_CLEANER = nh3.Cleaner(
    tags={*_HTML.split(), *_MATHML.split()},
    attributes={
        **{tag: {"class", "dir", "tabindex"} for tag in _HTML.split()},
        **{tag: set(_MATHML_ATTRIBUTES.split()) for tag in _MATHML.split()},
        "a": {"href", "title"},
        "ol": {"start", "dir", "class"},
        "li": {"value", "dir", "class"},
    },
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
    link_rel="noopener noreferrer nofollow",
    set_tag_attribute_values={"a": {"target": "_blank"}},
)


def render_text(text: str) -> SafeString:
    """Return safe HTML for untrusted Markdown, inside its own `<div class="rendered">`."""
    return SafeString(_render(text)[1])


def render_source(text: str) -> SafeString:
    """Escape a text for showing as it is stored, with its lines in their own directions."""
    return SafeString(direct_lines(text, escape(text)))


@cached(LRUCache(CACHE_CHARACTERS, lambda texts: sum(map(len, texts)) + ENTRY_OVERHEAD), lock=threading.Lock())
def _render(text: str) -> tuple[str, str]:
    """Return the text and its HTML. The cache keeps both, and measures only what is returned."""
    return text, sanitise(f'<div class="rendered">{_body(text)}</div>')


def _body(text: str) -> str:
    if not text.strip():
        return '<p class="remark">Empty: there is no text here.</p>'
    if len(text) > MAX_FORMATTED_CHARACTERS:
        return _plain(text, "long")
    try:
        return markdown_html(text)
    except TooCostlyError:
        return _plain(text, "complex")


def _plain(text: str, cause: str) -> str:
    remark = f'<p class="remark">Too {cause} to format, so shown as plain text.</p>'
    return f'{remark}<div class="plain">{render_source(text)}</div>'


def render_message(message: Mapping[str, Any], project: str = "") -> SafeString:
    """Return safe HTML for the body of a message. The caller labels it with the role.

    Its pictures are shown only with the slug of their `project`. Otherwise they are named, as for an outsider.
    """
    if reasoning := message.get("reasoning_content"):
        thought = f'<div class="reasoning">{_caption("Reasoning")}{render_text(reasoning)}</div>'
        return SafeString(thought + render_message({**message, "reasoning_content": ""}, project))
    if message.get("images"):
        if project:
            return SafeString("".join(_with_pictures(message, project)))
        return render_message({**message, "images": None, "content": with_picture_names(message)})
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


def _with_pictures(message: Mapping[str, Any], project: str) -> Iterator[str]:
    """Yield the HTML of a message's texts and runs of pictures in turn, and then that of its tool calls."""
    run: list[str] = []
    for number, (text, key) in enumerate(pieces(message), 1):
        if run and (text.strip() or not key):
            yield f'<div class="rendered pictures">{"".join(run)}</div>'
            run = []
        if text.strip():
            yield render_message({"role": message.get("role"), "name": message.get("name"), "content": text})
        if key:
            url, (width, height) = escape(reverse("picture", args=[project, key])), size_of(key)
            image = f'<img src="{url}" alt="Picture {number}" width="{width}" height="{height}">'
            run.append(f'<a class="picture" href="{url}">{image}</a>')
    if message.get("tool_calls"):
        yield render_message({"tool_calls": message["tool_calls"]})


def render_response(messages: Sequence[Mapping[str, Any]], project: str = "") -> SafeString:
    """Return safe HTML for the messages of a response, one below the other."""
    if len(messages) == 1:
        return render_message(messages[0], project)
    budget, steps = Budget(), []
    for message in messages:
        caption = _caption("Tool result") if message["role"] == "tool" else ""
        if budget.spent and not message.get("images"):
            body = sanitise(f'<div class="rendered">{_data_block("", message_source(message), budget)}</div>')
        else:
            body = render_message(message, project)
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
    """Return a message as the model wrote it, for the raw view and the diff."""
    calls = [f"{name}({arguments})" for name, arguments in _calls(message)]
    thought = f"<think>{message['reasoning_content']}</think>" if message.get("reasoning_content") else ""
    return "\n\n".join(filter(None, [thought, with_picture_names(message) or message.get("refusal"), *calls]))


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
    """Indent JSON, or raise ValueError if that would change more than white space: `1.10` must stay `1.10`."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError("too long to indent")
    indented = json.dumps(json.loads(text), indent=2 if len(text) > ONE_LINE else None, ensure_ascii=False)
    if "".join(indented.split()) != "".join(text.split()):
        raise ValueError("indenting would change the text")
    return indented


def sanitise(html: str) -> str:
    """Remove every tag and attribute that is not listed above. It is the last step of all rendering."""
    # Half an emoji cannot cross into the sanitiser, or out to a browser.
    return _CLEANER.clean(html.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
