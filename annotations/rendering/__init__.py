"""Turn untrusted model output into safe HTML. Style it with `annotations/rendered.css`."""

from annotations.rendering.diff import WordDiff, word_diff
from annotations.rendering.messages import message_source, render_message
from annotations.rendering.text import render_source, render_text

__all__ = ["WordDiff", "message_source", "render_message", "render_source", "render_text", "word_diff"]
