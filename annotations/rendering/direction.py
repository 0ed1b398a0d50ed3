"""Choose the direction of a text by its words. Browsers go by the first letter, which is often a Latin name's."""

import re
from collections.abc import Sequence

from markdown_it.token import Token

# Right-to-left prose borrows Latin words far more often than the reverse, so under half is enough.
RIGHT_TO_LEFT_SHARE = 0.4

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]")
_LETTER = re.compile(r"[^\W\d_]")
_NOT_PROSE = re.compile(r"`[^`\n]*`|https?://\S+")
# A row takes its table's direction, or its cells would change places.
_NEVER_TURNED = ("thead", "tbody", "tr")


def direction_of(text: str) -> str | None:
    """Return "rtl" or "ltr", or None for a text with no words."""
    words = [word for word in _NOT_PROSE.sub(" ", text).split() if _LETTER.search(word)]
    if not words:
        return None
    right_to_left = sum(1 for word in words if _RIGHT_TO_LEFT.search(word))
    return "rtl" if right_to_left > RIGHT_TO_LEFT_SHARE * len(words) else "ltr"


def direct_blocks(tokens: Sequence[Token], text: str) -> None:
    """Give `dir` to each outer block, and to each inner one that runs against the block around it."""
    has_right_to_left = _RIGHT_TO_LEFT.search(text)
    directions: list[str | None] = []
    for index, token in enumerate(tokens):
        if token.nesting == -1:
            directions.pop()
        elif token.nesting == 1:
            outer = directions[-1] if directions else None
            inlines = _inlines(tokens, index) if has_right_to_left and token.tag not in _NEVER_TURNED else []
            own = direction_of(_prose(inlines))
            if not directions:
                token.attrSet("dir", own if own and _is_mixed(inlines) else "auto")
            elif own and own != outer:
                token.attrSet("dir", own)
            directions.append(own or outer)


def _inlines(tokens: Sequence[Token], opening: int) -> list[Token]:
    """Return the tokens that hold the text of the block that `opening` opens."""
    end = next(index for index in range(opening + 1, len(tokens)) if tokens[index].level <= tokens[opening].level)
    return [token for token in tokens[opening:end] if token.type == "inline"]


def _prose(inlines: list[Token]) -> str:
    """Join the text, without its code and formulas."""
    return " ".join(child.content for inline in inlines for child in inline.children or () if child.type == "text")


def _is_mixed(inlines: list[Token]) -> bool:
    text = "".join(inline.content for inline in inlines)
    return bool(_RIGHT_TO_LEFT.search(text) and _LETTER.search(_RIGHT_TO_LEFT.sub("", text)))


def direct_lines(text: str, html: str) -> str:
    """Give `dir` to the lines of unformatted text whose first letter would mislead the browser.

    `html` has the lines of `text`, and no element in it spans two of them.
    """
    if not _RIGHT_TO_LEFT.search(text):
        return html
    lines, in_code = [], False
    for source, line in zip(re.split("(?<=\n)", text), re.split("(?<=\n)", html), strict=True):
        in_code ^= source.lstrip().startswith("```")
        first = _LETTER.search(source)
        direction = "ltr" if in_code else direction_of(source)
        misleads = first and direction and direction != direction_of(first[0])
        lines.append(f'<span class="line" dir="{direction}">{line}</span>' if misleads else line)
    return "".join(lines)
