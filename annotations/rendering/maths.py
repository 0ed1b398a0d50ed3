"""Find TeX in Markdown, tell it from money, shell variables and regular expressions, and turn it into MathML."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from html import escape, unescape
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from annotations.rendering.cpu_limit import Budget

MAX_CHARACTERS = 3_000
# MathML does not wrap, so a longer inline formula gets its own scroll bar.
LONG_INLINE = 50

# A formula may hold this many lines together.
MAX_LINES = 60
CODE_SPAN = re.compile(r"(?<!`)(`++).{1,1000}?(?<!`)\1(?!`)")

# Converting formulas. Macros can expand exponentially.
_MACRO = re.compile(r"\\(?:[gex]?def|let|(?:re)?new(?:command|environment)|DeclareMathOperator)\b")
_ALIGNED = re.compile(r"(\\(?:begin|end))\{(?:aligned|align)\}")
_EQUATION = re.compile(r"\\(?:begin|end)\{equation\*?\}")
# TeX would take "50% of x" for 50 and a comment.
_PERCENT = re.compile(r"(?<!\\)%")
_BLANK_LINE = re.compile(r"\n\s*\n")
_ESCAPED_IN_TEXT = re.compile(r"\\([%$&#_{}])")
# Commands, and those of their arguments that set the layout and are not drawn.
_NOT_DRAWN = re.compile(
    r"""\\begin\{(?:array|alignat\*?)\}\s*\{[^{}]*\}
    | \\(?:begin|end|(?:text)?color|[hv]space\*?|[hv]?phantom)\s*\{[^{}]*\}
    | \\\\\[[^\]]*\] | \\[A-Za-z]+ | \\.""",
    re.VERBOSE,
)

# Finding formulas.
_UP_TO_MAX = f"{{1,{MAX_CHARACTERS}}}"
_DELIMITED = re.compile(
    rf"""(?<!\$)\$\$(?P<dollars>(?:[^$`\\]|\\.){_UP_TO_MAX}+)\$\$(?!\$)
    | \\\[(?![\w ,]*\w\\\])(?P<brackets>[^`]{_UP_TO_MAX}?)\\\]
    | \\\((?P<parentheses>[^`]{_UP_TO_MAX}?)\\\)
    | (?<!\s\$)(?<!^\$)\$(?P<dollar>(?:[^$`\\\n]|\\.){_UP_TO_MAX}+)\$(?!\{{|\$(?![^\s$]))
    | (?P<environment>\\begin\{{(?P<name>(?:align|gather)(?:ed|\*)?|equation\*?|cases|array|[pbBvV]?matrix)\}}
      [^`]{_UP_TO_MAX}?\\end\{{(?P=name)\}})""",
    re.VERBOSE | re.DOTALL,
)
# Commands that models write with no delimiters around them.
_BARE = re.compile(r"\\(?:boxed|fbox|[dt]?frac|binom|sqrt(?:\[\w+\])?|overline|vec|hat|bar|math(?:bb|bf|cal|rm))(?=\{)")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_OPENER = re.compile(r"\$\$|(?<!\\)\\\[")
_OPENER_CODE_OR_BREAK = re.compile(rf"{_OPENER.pattern}|{CODE_SPAN.pattern}|\n")
_COMMAND = re.compile(r"\\[A-Za-z]{2}")
_COMMAND_OR_LABEL = re.compile(r"\\(?:text|math|operatorname|mbox|begin|end)[a-z]*\s*\{[^{}]*\}|\\[A-Za-z]+")
_WORD = re.compile(r"[^\W\d_]{2}")
_PHRASE = re.compile(r"[^\W\d_]{3},? [^\W\d_]{2}|[^\W\d_]{2},? [^\W\d_]{3}")
_SIGN = re.compile(r"[\\^_=<>+]|\w\(")
_UNFINISHED = re.compile(r"""(?<![\^_\\])[-+*/=(,:;"]\Z""")
_REGULAR_EXPRESSION = re.compile(r"\.[*+]|\[\^|\[(?:a-z|A-Z|0-9)|\\[dwsDW](?![A-Za-z])")
_BACK_REFERENCE = re.compile(r"\S{0,80}\\[1-9]")
# What may touch a word: `$n$th`, `H$_2$O`, `5$\times$3`.
_ENDING = re.compile(r"(?:st|nd|rd|th|s)\b")
_AFFIX = re.compile(r"\\[A-Za-z]{2}|\^|_[\d{]")
_LATIN = re.compile(r"[A-Za-z0-9]")


@dataclass(frozen=True)
class Formula:
    opener: str
    tex: str
    closer: str
    display: bool

    @property
    def source(self) -> str:
        return self.opener + self.tex + self.closer


def formula_at(text: str, start: int, end: int) -> Formula | None:
    """Return the formula that begins at `start`, if one does."""
    if command := _BARE.match(text, start, end):
        tex = text[start : _after_groups(text, command.end(), min(end, start + MAX_CHARACTERS))]
        return Formula("", tex, "", display=False) if tex != command[0] else None
    match = _DELIMITED.match(text, start, end)
    if match is None or (kind := match.lastgroup) is None or not match[kind].strip():
        return None
    tex, before, after = match[kind], text[max(start - 2, 0) : start], text[match.end() : match.end() + 100]
    if kind == "dollar":
        is_maths = _is_inline_maths(tex, before, after)
    elif kind == "dollars":
        is_maths = tex == tex.strip() or bool(_SIGN.search(tex)) or _reads_as_maths(tex)
    else:
        is_maths = not (_REGULAR_EXPRESSION.search(tex) or _BACK_REFERENCE.match(after))
    opener, closer = text[start : match.start(kind)], text[match.end(kind) : match.end()]
    return Formula(opener, tex, closer, display=kind not in ("dollar", "parentheses")) if is_maths else None


def _after_groups(text: str, start: int, end: int) -> int:
    """Return where the balanced groups of braces that begin at `start` end."""
    depth = 0
    for brace in _BRACE.finditer(text, start, end):
        if not depth and (brace.start() != start or brace[0] != "{"):
            break
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            start = brace.end()
    return start


def _is_inline_maths(tex: str, before: str, after: str) -> bool:
    """Decide on what lies between two single dollars, which are more often money or variables."""
    is_tight, has_command = tex == tex.strip(), bool(_COMMAND.search(tex))
    if (_LATIN.match(after) and not _ENDING.match(after)) or (tex.endswith("=") and after.startswith("(")):
        return is_tight and bool(_AFFIX.match(tex))
    if _LATIN.match(before[-1:]):
        return (is_tight and bool(_AFFIX.match(tex))) or (has_command and _reads_as_maths(tex))
    if is_tight:
        return has_command or not (tex[0] in ",.;:)" or tex[-1] in '(/"' or _PHRASE.search(tex))
    # "5 $ + 10 $" and "$ 5 + $ 10" are prices.
    beside_amount = before.rstrip()[-1:].isdigit() or (tex.lstrip()[0].isdigit() and after.lstrip()[:1].isdigit())
    if beside_amount and not has_command:
        return False
    return tex.lstrip()[0] not in ",.;:)" and not _UNFINISHED.search(tex.strip()) and _reads_as_maths(tex)


def _reads_as_maths(tex: str) -> bool:
    """Say whether a text has no phrase of prose, and has a sign of mathematics if it has a word."""
    bare = _COMMAND_OR_LABEL.sub("\\\\", tex)
    return not _PHRASE.search(bare) and bool(_SIGN.search(bare) or not _WORD.search(bare))


def inline_rule(state: StateInline, silent: bool) -> bool:
    """Read a formula of any form within a paragraph."""
    formula = formula_at(state.src, state.pos, state.posMax) if state.src[state.pos] in "$\\" else None
    if formula is None:
        return False
    if not silent:
        state.push("formula", "math", 0).meta["formula"] = formula
    state.pos += len(formula.source)
    return True


def line_at(state: StateBlock, number: int) -> str:
    """Return a line without the indentation and markers of the lists and quotes that hold it."""
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()


def block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keep a formula's lines in one paragraph, though they be blank or look like list items or rules."""
    if state.is_code_block(start) or not _OPENER.search(line_at(state, start)):
        return False
    text = "\n".join(line_at(state, number) for number in range(start, min(end, start + MAX_LINES)))
    lines = _lines_held_together(text, state.env["budget"])
    if lines == 1:
        return False
    if not silent:
        state.push("paragraph_open", "p", 1)
        inline = state.push("inline", "", 0)
        inline.content, inline.children = "\n".join(text.split("\n")[:lines]), []
        state.push("paragraph_close", "p", -1)
        state.line = start + lines
    return True


def _lines_held_together(text: str, budget: Budget) -> int:
    """Count the lines up to the first line break that is outside any formula."""
    position = 0
    while (found := _OPENER_CODE_OR_BREAK.search(text, position)) and found[0] != "\n":
        budget.step()
        formula = formula_at(text, found.start(), len(text))
        # An opener that is never closed would take the prose up to the next formula.
        if formula and ("\n\n" not in formula.tex or _reads_as_maths(formula.tex)):
            position = found.start() + len(formula.source)
        else:
            position = found.end()
    return text.count("\n", 0, position) + 1


def formula_html(formula: Formula) -> str:
    """Return MathML, or the source with its delimiters where it cannot all be converted."""
    html = _convert(formula.tex.strip(), formula.display)
    html = html or f"{formula.opener}<code>{escape(formula.tex)}</code>{formula.closer}"
    if formula.display or len(formula.tex) > LONG_INLINE:
        return f'<span class="{"formula" if formula.display else "long-formula"}" dir="ltr" tabindex="0">{html}</span>'
    return html


def _convert(tex: str, display: bool) -> str | None:
    """Return MathML for this TeX, or None unless all of it can be converted safely."""
    if len(tex) > MAX_CHARACTERS or _MACRO.search(tex):
        return None
    tex = _PERCENT.sub(r"\\%", _EQUATION.sub("", _ALIGNED.sub(r"\1{align*}", tex)))
    if r"\begin" not in tex and r"\\" not in tex:
        tex = _BLANK_LINE.sub(r" \\\\ ", tex)  # Or "x = 1" and "y = 2" would read "x = 1y = 2".
    mode = "block" if display else "inline"
    try:
        root = convert_to_element(tex, display=mode)
        if root.find("mrow/mspace[@linebreak='newline']") is not None:
            # Chromium ignores the break, and would run the end of one line into the next.
            root = convert_to_element(rf"\begin{{matrix}}{tex}\end{{matrix}}", display=mode)
        # The library's own serialiser unescapes everything, which lets HTML through \text{}.
        for element in root.iter():
            element.text = element.text and unescape(element.text)
            if element.tag == "mtext" and element.text:
                element.text = _ESCAPED_IN_TEXT.sub(r"\1", element.text)
        return tostring(root, encoding="unicode") if _is_whole(tex, root) else None
    except Exception:  # Its errors share no base class, and deep braces overflow the stack.
        return None


def _is_whole(tex: str, root: Element) -> bool:
    """Say whether every command was understood, and every letter and digit is drawn."""
    if any(re.match(r"\\[A-Za-z]", element.text or "") for element in root.iter("mi")):
        return False
    return _letters(_NOT_DRAWN.sub("", tex)) <= _letters("".join(root.itertext()))


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, unicodedata.normalize("NFKC", text)))
