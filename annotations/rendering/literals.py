"""Rules that keep as text what only looks like Markdown: backslashes, prompts, signs, calls and indentation."""

import re
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from annotations.rendering.lines import line_at

BlockRule = Callable[[StateBlock, int, int, bool], bool]
InlineRule = Callable[[StateInline, bool], bool]

_CRON = r"\*(?: [*\d/,-]+){4}(?: |$)"
# For each block rule: the lines that it must leave alone, and the blocks that it may interrupt.
_LOOKALIKES: dict[str, tuple[BlockRule, str, list[str]]] = {
    "blockquote": (rules_block.blockquote, r">>>(?!>)|>$|>+[=\d.:<(_]", ["paragraph", "blockquote", "list"]),
    "hr": (rules_block.hr, _CRON, ["paragraph", "blockquote", "list"]),
    "list": (rules_block.list_block, rf"[-+*]$|0\d|{_CRON}", ["paragraph", "blockquote"]),
    "heading": (rules_block.heading, r"[# ]+$", ["paragraph", "blockquote"]),
}
_ESCAPE = re.compile(r"\\[!-/:-@\[-`{-~]?")
_NO_ADDRESS = re.compile(r"\]\(\s*\)\Z")


def keep_literals(parser: MarkdownIt) -> None:
    """Replace the stock rules that would swallow characters."""
    # A reference definition renders as nothing, and "write < as &lt;" would read "write < as <".
    parser.disable(["reference", "entity"])
    for name, (rule, pattern, interrupts) in _LOOKALIKES.items():
        parser.block.ruler.at(name, _except_on(re.compile(pattern), rule), {"alt": interrupts})
    parser.block.ruler.at("lheading", _underlined_heading)
    parser.inline.ruler.at("escape", _backslash)
    parser.inline.ruler.at("newline", _newline_keeping_indent)
    parser.inline.ruler.at("link", _with_address(rules_inline.link))
    parser.inline.ruler.at("image", _with_address(rules_inline.image))


def _except_on(lookalike: re.Pattern[str], rule: BlockRule) -> BlockRule:
    def guarded(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        return not lookalike.match(line_at(state, start)) and rule(state, start, end, silent)

    return guarded


def _underlined_heading(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Take one line of words over a rule for a heading, but not a sum over its rule or a lone equals sign."""
    underline = line_at(state, start + 1) if start + 1 < end else ""
    is_heading = len(underline) >= 3 and any(map(str.isalpha, line_at(state, start)))
    return is_heading and rules_block.lheading(state, start, start + 2, silent)


def _backslash(state: StateInline, silent: bool) -> bool:
    """Show a backslash, which is as often a path's or a pattern's as Markdown's. What it escapes is not markup."""
    match = _ESCAPE.match(state.src, state.pos, state.posMax)
    if match is None:
        return False
    if not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


def _newline_keeping_indent(state: StateInline, silent: bool) -> bool:
    """Poems, and code that a model forgot to fence, mean something by their indentation."""
    start = state.pos
    if not rules_inline.newline(state, silent):
        return False
    if not silent and state.pos > start + 1:
        state.push("indent", "", 0).content = state.src[start + 1 : state.pos]
    return True


def _with_address(rule: InlineRule) -> InlineRule:
    """Leave `List[String]()` alone: it is a call, and not a link to nowhere."""

    def guarded(state: StateInline, silent: bool) -> bool:
        start = state.pos
        is_link = rule(state, True) and not _NO_ADDRESS.search(state.src, start, state.pos)
        if is_link and silent:
            return True
        state.pos = start
        return is_link and rule(state, False)

    return guarded
