"""The Markdown dialect: CommonMark with tables and maths, changed so that it hides nothing."""

import re
from collections.abc import Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from mdit_py_plugins.amsmath import amsmath_plugin

from annotations.rendering import emphasis, maths
from annotations.rendering.budget import Budget, TooCostlyError
from annotations.rendering.direction import direct_blocks
from annotations.rendering.highlight import code_block
from annotations.rendering.literals import keep_literals
from annotations.rendering.mathml import Formula, formula_html
from annotations.rendering.tables import table_rule

MAX_NESTING = 24
# The style sheet draws these markers as they were written: "+" and "-" may be signs, or the lines of a patch.
_LIST_CLASSES = {"+": "plus", "-": "dash", ")": "bracket"}
_CELL_BREAK = re.compile(r"&lt;br ?/?&gt;", re.IGNORECASE)
_GAP = re.compile(r"[ \t]{3,}|\t")


def markdown_html(text: str) -> str:
    """Unsanitised HTML. Raises `TooCostlyError` for text that is too slow or too deep."""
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
        """Described, never fetched: a request would tell its host who is reading."""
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
    parser.enable("table").use(amsmath_plugin).use(keep_literals)
    parser.add_render_rule("amsmath", _Renderer.formula)
    parser.block.ruler.at("table", table_rule, {"alt": ["paragraph"]})
    parser.block.ruler.before("table", "budget", _charge_block, {"alt": ["paragraph", "blockquote", "list"]})
    parser.block.ruler.before("lheading", "maths", maths.block_rule, {"alt": ["paragraph"]})
    parser.inline.ruler.before("text", "budget", _charge_inline)
    parser.inline.ruler.before("escape", "maths", maths.inline_rule)
    parser.inline.ruler.at("emphasis", emphasis.find_run)
    parser.inline.ruler2.at("emphasis", emphasis.pair_runs)
    return parser


_PARSER = _build_parser()
