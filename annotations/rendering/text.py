"""Render one text, falling back to plain text where formatting would cost too much."""

from html import escape

from django.utils.safestring import SafeString

from annotations.rendering.budget import TooCostlyError
from annotations.rendering.cache import SizedCache
from annotations.rendering.direction import direct_lines
from annotations.rendering.markdown import markdown_html
from annotations.rendering.sanitise import sanitise

MAX_FORMATTED_CHARACTERS = 100_000
CACHE_CHARACTERS = 4_000_000


def render_text(text: str) -> SafeString:
    """Safe HTML for untrusted Markdown, inside its own `<div class="rendered">`."""
    return SafeString(_CACHE.get(text))


def render_source(text: str) -> SafeString:
    """Escape a text for showing as it is stored, with its lines in their own directions."""
    return SafeString(direct_lines(text, escape(text)))


def _render(text: str) -> str:
    return sanitise(f'<div class="rendered">{_body(text)}</div>')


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


_CACHE = SizedCache(_render, CACHE_CHARACTERS)
