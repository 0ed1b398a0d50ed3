"""The Markdown dialect: CommonMark with tables and maths, changed so that it hides nothing."""

from collections.abc import Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, newline
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from mdit_py_plugins.amsmath import amsmath_plugin

from annotations.rendering import maths
from annotations.rendering.budget import Budget, TooCostlyError
from annotations.rendering.highlight import code_block

MAX_NESTING = 24
_WRAPPERS = {
    "table_open": '<div class="table" dir="auto" tabindex="0"><table>',
    "table_close": "</table></div>",
}


def markdown_html(text: str) -> str:
    """Unsanitised HTML. Raises `TooCostlyError` for text that is too slow or too deep."""
    env = {"budget": Budget()}
    tokens = _PARSER.parse(text if text.endswith("\n") else text + "\n", env)
    for token in tokens:
        if token.level >= MAX_NESTING - 1:
            raise TooCostlyError  # The parser silently drops whatever lies deeper.
        _adapt(token)
    return str(_PARSER.renderer.render(tokens, _PARSER.options, env))


def _adapt(token: Token) -> None:
    if token.level == 0 and token.nesting == 1:
        token.attrSet("dir", "auto")
    if token.type.startswith("heading"):
        # A response's headings rank below the page's own.
        token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    if style := token.attrs.pop("style", None):
        # The content security policy forbids style attributes.
        token.attrSet("class", str(style).replace("text-align:", "align-"))


class _Renderer(RendererHTML):
    """markdown-it calls the method named after each token's type."""

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        token = tokens[idx]
        first, last = token.map or (0, 0)
        unclosed = token.type == "fence" and token.content.count("\n") == last - first - 1
        caption = " · ".join(filter(None, [token.info.strip(), "not closed" if unclosed else ""]))
        return code_block(token.content, token.info.strip().split(" ")[0], env["budget"], caption)

    code_block = fence

    def formula(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        env["budget"].check()
        return maths.formula(tokens[idx].content, display=tokens[idx].type != "math_inline")

    math_inline = math_display = formula

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """Described, never fetched: a request would tell its host who is reading."""
        token = tokens[idx]
        label = f"Image: {token.content} ({token.attrs['src']})"
        return f'<span class="image">{escape(label)}</span>'

    def link_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        address = escape(str(tokens[idx].attrs["href"]))
        label = address if tokens[idx + 1].type == "link_close" else ""
        return f'<a href="{address}" title="{address}">{label}'

    def indent(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return f'<span class="indent">{tokens[idx].content}</span>'

    def wrapper(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return _WRAPPERS[tokens[idx].type]

    table_open = table_close = wrapper


def _newline_keeping_indent(state: StateInline, silent: bool) -> bool:
    """Poems, and code that a model forgot to fence, mean something by their indentation."""
    start = state.pos
    if not newline(state, silent):
        return False
    if not silent and state.pos > start + 1:
        state.push("indent", "", 0).content = state.src[start + 1 : state.pos]
    return True


def _charge_inline(state: StateInline, silent: bool) -> bool:
    state.env["budget"].step()
    return False


def _charge_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    state.env["budget"].step()
    return False


def _build_parser() -> MarkdownIt:
    options = {"html": False, "breaks": True, "maxNesting": MAX_NESTING}
    parser = MarkdownIt("commonmark", options, renderer_cls=_Renderer)
    # A reference definition renders as nothing, which would hide a response's list of sources.
    parser.enable(["table", "strikethrough"]).disable("reference").use(amsmath_plugin)
    parser.add_render_rule("amsmath", _Renderer.formula)
    interrupts = ["paragraph", "blockquote", "list"]
    parser.block.ruler.before("table", "budget", _charge_block, {"alt": interrupts})
    parser.block.ruler.before("table", "maths", maths.block_rule, {"alt": interrupts})
    parser.inline.ruler.before("text", "budget", _charge_inline)
    parser.inline.ruler.before("escape", "maths", maths.inline_rule)
    parser.inline.ruler.at("newline", _newline_keeping_indent)
    return parser


_PARSER = _build_parser()
