"""The Markdown dialect: CommonMark with tables and maths, changed so that it hides nothing that a model wrote.

The parser and the renderer come first, then the rules that keep as text what only looks like Markdown, then tables.
"""

import re
from collections.abc import Callable, Sequence
from html import escape

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from mdit_py_plugins.amsmath import amsmath_plugin

from annotations.rendering import emphasis
from annotations.rendering.cpu_limit import Budget, TooCostlyError
from annotations.rendering.direction import direct_blocks
from annotations.rendering.highlight import code_block
from annotations.rendering.maths import CODE_SPAN, Formula, block_rule, formula_at, formula_html, inline_rule, line_at

MAX_NESTING = 24
# The style sheet draws these markers as they were written: "+" and "-" may be signs, or the lines of a patch.
_LIST_CLASSES = {"+": "plus", "-": "dash", ")": "bracket"}
_CELL_BREAK = re.compile(r"&lt;br ?/?&gt;", re.IGNORECASE)
_GAP = re.compile(r"[ \t]{3,}|\t")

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

_DIVIDER = re.compile(r"(?!- )\|?\s*:?-+:?\s*(?:\|\s*:?-+:?\s*)*\|?")
_ALIGNMENTS = {(True, False): "align-left", (True, True): "align-center", (False, True): "align-right"}
_SPECIAL = re.compile(r"[|`$\\]")
_PIPE = re.compile(r"(?<!\\)\|")


def markdown_html(text: str) -> str:
    """Return unsanitised HTML, or raise `TooCostlyError` for text that is too slow or too deeply nested."""
    env = {"budget": Budget()}
    tokens = _PARSER.parse(text if text.endswith("\n") else text + "\n", env)
    lines = re.split(r"\r\n?|\n", text)
    for token in tokens:
        if token.level >= MAX_NESTING - 1:
            raise TooCostlyError  # The parser silently drops whatever lies deeper.
        _adapt(token, lines)
    direct_blocks(tokens, text)
    return str(_PARSER.renderer.render(tokens, _PARSER.options, env))


def _adapt(token: Token, lines: list[str]) -> None:
    """Change a token in place, so that headings, list markers and indentation show as they should."""
    if token.type.startswith("heading"):
        # A response's headings rank below the page's own.
        token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    elif token.type.endswith("list_open") and token.markup in _LIST_CLASSES:
        token.attrSet("class", _LIST_CLASSES[token.markup])
    elif token.type == "list_item_open" and token.info:
        token.attrSet("value", token.info)
        if len(token.info) > 2:
            token.attrSet("class", "wide")
    elif token.type == "inline" and token.children:
        for child in token.children:
            child.meta |= token.meta
        # The parser trims a paragraph's first line, which would put it out of line with the others.
        if token.level == 1 and token.map and "\n" in token.content:
            first = lines[token.map[0]]
            if indent := first[: len(first) - len(first.lstrip(" "))]:
                token.children.insert(0, Token("indent", "", 0, content=indent))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Accept only what a page can link to, so that `handlers[0](event)` and `<std::string>` stay text."""
        return url.lower().startswith(("http://", "https://", "mailto:"))

    def normalizeLinkText(self, link: str) -> str:
        return link


class _Renderer(RendererHTML):
    """markdown-it calls the method named after each token's type."""

    def text(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        html = _GAP.sub(r'<span class="indent">\g<0></span>', super().text(tokens, idx, options, env))
        # A cell has no other way to break a line, but one that holds nothing else is about the tag.
        is_about_tag = len(tokens) == 1 and _CELL_BREAK.fullmatch(html)
        return _CELL_BREAK.sub("<br>", html) if tokens[idx].meta.get("cell") and not is_about_tag else html

    def markers(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return str(tokens[idx].meta["run"].html)

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        token = tokens[idx]
        first, last = token.map or (0, 0)
        unclosed = token.type == "fence" and token.content.count("\n") == last - first - 1
        caption = " · ".join(filter(None, [token.info.strip(), "not closed" if unclosed else ""]))
        return code_block(token.content, token.info.strip().split(" ")[0], env["budget"], caption)

    code_block = fence

    def formula(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        env["budget"].check()
        token = tokens[idx]
        return formula_html(token.meta.get("formula") or Formula("", token.content, "", display=True))

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """Describe an image and never fetch it, since a request would tell its host who is reading."""
        token = tokens[idx]
        label = f"Image: {token.content} ({token.attrs['src']})"
        return f'<span class="image">{escape(label)}{_title(token)}</span>'

    def link_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        address = escape(str(tokens[idx].attrs["href"]))
        label = address if tokens[idx + 1].type == "link_close" else ""
        return f'<a href="{address}" title="{address}">{label}'

    def link_close(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        opening = next(tokens[index] for index in reversed(range(idx)) if tokens[index].type == "link_open")
        return f"</a>{_title(opening)}"

    def indent(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return f'<span class="indent">{tokens[idx].content}</span>'

    def table_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return f'<div class="table"{self.renderAttrs(tokens[idx])} tabindex="0"><table>'

    def table_close(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return "</table></div>"


def _title(link: Token) -> str:
    return escape(f' "{link.attrs["title"]}"') if "title" in link.attrs else ""


def _charge_inline(state: StateInline, silent: bool) -> bool:
    state.env["budget"].step()
    return False


def _charge_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    state.env["budget"].step()
    return False


def _build_parser() -> MarkdownIt:
    options = {"html": False, "breaks": True, "maxNesting": MAX_NESTING}
    parser = _Parser("commonmark", options, renderer_cls=_Renderer)
    parser.enable("table").use(amsmath_plugin).use(_keep_literals)
    parser.add_render_rule("amsmath", _Renderer.formula)
    parser.block.ruler.at("table", _table_rule, {"alt": ["paragraph"]})
    parser.block.ruler.before("table", "budget", _charge_block, {"alt": ["paragraph", "blockquote", "list"]})
    parser.block.ruler.before("lheading", "maths", block_rule, {"alt": ["paragraph"]})
    parser.inline.ruler.before("text", "budget", _charge_inline)
    parser.inline.ruler.before("escape", "maths", inline_rule)
    parser.inline.ruler.at("emphasis", emphasis.find_run)
    parser.inline.ruler2.at("emphasis", emphasis.pair_runs)
    return parser


def _keep_literals(parser: MarkdownIt) -> None:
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
    """Keep a line's indentation, which means something in a poem or in code that a model forgot to fence."""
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


def _table_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read a header, a divider with as many cells, and the rows that follow them.

    Every cell is kept. GitHub's rule splits at a pipe in code or maths, and drops the cells beyond the header.
    """
    if not _is_row(state, start, end) or start + 1 >= end or not _in_block(state, start + 1):
        return False
    divider, budget = line_at(state, start + 1), state.env["budget"]
    if not _DIVIDER.fullmatch(divider):
        return False
    rules = _trimmed(divider.split("|"))
    alignments = [_ALIGNMENTS.get((rule.startswith(":"), rule.endswith(":"))) for rule in rules]
    header = _cells(line_at(state, start), len(rules), budget)
    if len(header) != len(rules):
        return False
    if silent:
        return True
    state.push("table_open", "table", 1)
    _push_rows(state, "thead", "th", [header], alignments)
    rows, line = [], start + 2
    interrupters = state.md.block.ruler.getRules("blockquote")
    while _is_row(state, line, end) and not any(rule(state, line, end, True) for rule in interrupters):
        rows.append(_cells(line_at(state, line), len(rules), budget))
        line += 1
    if rows:
        _push_rows(state, "tbody", "td", rows, alignments)
    state.push("table_close", "table", -1)
    state.line = line
    return True


def _in_block(state: StateBlock, line: int) -> bool:
    return state.sCount[line] >= state.blkIndent and not state.is_code_block(line)


def _is_row(state: StateBlock, line: int, end: int) -> bool:
    return line < end and _in_block(state, line) and "|" in line_at(state, line)


def _cells(row: str, columns: int, budget: Budget) -> list[str]:
    """Split a row at its pipes, passing over those in code and maths."""
    cells, position = [""], 0
    while special := _SPECIAL.search(row, position):
        budget.step()
        start = special.start()
        cells[-1] += row[position:start]
        if special[0] == "|":
            cells.append("")
            position = start + 1
        elif formula := formula_at(row, start, len(row)):
            cells[-1] += formula.source  # Here `\|` is a norm's double bar.
            position = start + len(formula.source)
        else:
            code = CODE_SPAN.match(row, start)
            position = code.end() if code else start + (2 if row.startswith("\\|", start) else 1)
            cells[-1] += row[start:position].replace("\\|", "|")
    cells[-1] += row[position:]
    # Lone backticks or dollars in two cells look like one span, and leave the row short.
    at_every_pipe = _trimmed([cell.replace("\\|", "|") for cell in _PIPE.split(row)])
    cells = _trimmed(cells)
    return at_every_pipe if len(cells) < columns == len(at_every_pipe) else cells


def _trimmed(cells: list[str]) -> list[str]:
    """Drop the empty cells that lie outside a row's outer pipes."""
    return [cell.strip() for cell in cells[not cells[0] : len(cells) - (not cells[-1])]]


def _push_rows(state: StateBlock, group: str, tag: str, rows: list[list[str]], alignments: list[str | None]) -> None:
    state.push(f"{group}_open", group, 1)
    for cells in rows:
        state.push("tr_open", "tr", 1)
        for column in range(max(len(cells), len(alignments))):
            state.env["budget"].step()
            opening = state.push(f"{tag}_open", tag, 1)
            if column < len(alignments) and (alignment := alignments[column]):
                opening.attrSet("class", alignment)  # The content security policy forbids style attributes.
            inline = state.push("inline", "", 0)
            inline.content, inline.children = cells[column] if column < len(cells) else "", []
            inline.meta["cell"] = True
            state.push(f"{tag}_close", tag, -1)
        state.push("tr_close", "tr", -1)
    state.push(f"{group}_close", group, -1)


_PARSER = _build_parser()
