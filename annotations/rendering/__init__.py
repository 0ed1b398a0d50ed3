"""Turn untrusted model output into safe HTML. Style it with `annotations/rendered.css`."""

from annotations.rendering.diff import WordDiff, word_diff
from annotations.rendering.messages import (
    message_source,
    render_message,
    render_response,
    render_tools,
    response_source,
)
from annotations.rendering.text import render_source, render_text

__all__ = [
    "WordDiff",
    "message_source",
    "render_message",
    "render_response",
    "render_source",
    "render_text",
    "render_tools",
    "response_source",
    "word_diff",
]
