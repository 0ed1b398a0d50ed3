"""Code blocks, highlighted with Pygments."""

import re
from functools import cache
from html import escape
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token

from annotations.rendering.cpu_limit import Budget

# A regular expression cannot be interrupted, so lexers get only modest input, and only the widely
# used lexers run at all. Other code is shown without colour.
MAX_CHARACTERS = 20_000
# A very long line, or the runs of white space that take C's lexer minutes.
_RISKY = re.compile(r"^.{500}|\s{64}", re.MULTILINE)
_LANGUAGES = """
    bash batch c clojure cmake console cpp csharp css dart diff docker elixir erlang fortran go
    graphql groovy haskell html http ini java javascript json jsx julia kotlin lua make markdown
    matlab mysql nasm nginx objective-c ocaml perl php postgresql powershell protobuf pycon python
    r ruby rust scala scheme scss solidity sql swift terraform tex toml tsx typescript vb.net xml
    yaml zig
"""
_ALIASES = {
    alias: aliases[0]
    for _, aliases, _, _ in get_all_lexers(plugins=False)
    if set(aliases).intersection(_LANGUAGES.split())
    for alias in aliases
} | {"yml": "yaml", "jsonl": "json"}
_COLOURS = (
    (Token.Comment, "comment"),
    (Token.Keyword, "keyword"),
    (Token.Operator.Word, "keyword"),
    (Token.String, "string"),
    (Token.Number, "number"),
    (Token.Name.Builtin, "number"),
    (Token.Name.Attribute, "number"),
    (Token.Name.Function, "name"),
    (Token.Name.Class, "name"),
    (Token.Name.Decorator, "name"),
    (Token.Name.Tag, "name"),
    (Token.Generic.Inserted, "string"),
    (Token.Generic.Deleted, "keyword"),
)


def code_block(code: str, language: str, budget: Budget, caption: str = "") -> str:
    """Return a scrollable block that the keyboard can reach, under an optional plain-text caption."""
    head = f'<div class="code-caption">{escape(caption)}</div>' if caption else ""
    body = _highlight(code.rstrip("\n"), language.lower(), budget)
    return f'<div class="code" dir="ltr">{head}<pre tabindex="0"><code>{body}</code></pre></div>\n'


def _highlight(code: str, language: str, budget: Budget) -> str:
    if language not in _ALIASES or len(code) > MAX_CHARACTERS or _RISKY.search(code):
        return escape(code)
    with budget.paused():
        lexer = _lexer(_ALIASES[language])
    pieces = []
    for kind, text in lexer.get_tokens(code):
        budget.check()
        pieces.append((_colour(kind), text))
    if "".join(text for _, text in pieces) != code + "\n":
        return escape(code)  # Some lexers drop text that they do not understand.
    pieces[-1] = (pieces[-1][0], pieces[-1][1][:-1])
    html = []
    for colour, run in groupby(pieces, key=lambda piece: piece[0]):
        text = escape("".join(text for _, text in run))
        html.append(f'<span class="hl-{colour}">{text}</span>' if colour else text)
    return "".join(html)


@cache
def _lexer(name: str) -> Lexer:
    return get_lexer_by_name(name, stripnl=False, startinline=True)


@cache
def _colour(kind: tuple[str, ...]) -> str:
    return next((colour for family, colour in _COLOURS if kind[: len(family)] == family), "")
