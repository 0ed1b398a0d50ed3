"""Find TeX in Markdown and turn it into MathML, which browsers draw without scripts or fonts."""

import re
from html import escape, unescape
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

MAX_CHARACTERS = 3_000
MAX_LINES = 60
# MathML does not wrap, so a longer inline formula gets its own scroll bar.
LONG_INLINE = 50

# Stricter than the stock dollar plugin, which takes "$HOME/$USER" and "$5 (or `$x`)" for maths:
# no space inside either dollar, no word touching them outside, no code span between.
_INLINE = re.compile(
    rf"""(?<!\$)\$\$(?P<dollars>[^$`]{{1,{MAX_CHARACTERS}}})\$\$(?!\$)
    | \\\[(?![\w ,]*\w\\\])(?P<brackets>.{{1,{MAX_CHARACTERS}}}?)\\\]
    | \\\((?P<parentheses>.{{1,{MAX_CHARACTERS}}}?)\\\)
    | (?<![A-Za-z0-9$])\$(?![\s,.;:)])
      (?P<dollar>(?:[^$`\\\n]|\\.){{1,{MAX_CHARACTERS}}})
      (?<![\s(/"])\$(?![A-Za-z0-9${{])""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"$$": "$$", "\\[": "\\]"}
# Macros can expand exponentially.
_MACRO = re.compile(r"\\(?:[gex]?def|let|(?:re)?new(?:command|environment)|DeclareMathOperator)\b")
_ALIGNED = re.compile(r"(\\(?:begin|end))\{(?:aligned|align)\}")
_EQUATION = re.compile(r"\\(?:begin|end)\{equation\*?\}")


def inline_rule(state: StateInline, silent: bool) -> bool:
    """`$..$` and `\\(..\\)`, and the display forms when they share a line with other text."""
    if state.src[state.pos] not in "$\\":
        return False
    match = _INLINE.match(state.src, state.pos, state.posMax)
    if match is None or match.lastgroup is None or not match[match.lastgroup].strip():
        return False
    if not silent:
        display = match.lastgroup in ("dollars", "brackets")
        token = state.push("math_display" if display else "math_inline", "math", 0)
        token.content = match[match.lastgroup]
    state.pos = match.end()
    return True


def block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """`$$` or `\\[` over several lines, which may look like list items or heading rules."""
    first = _line(state, start)
    closer = _CLOSERS.get(first[:2])
    if closer is None or closer in first[2:] or state.is_code_block(start):
        return False
    lines = [first[2:]]
    for number in range(start + 1, min(end, start + MAX_LINES)):
        tex, closed, rest = _line(state, number).partition(closer)
        if rest or not (tex or closed):
            return False
        lines.append(tex)
        if closed:
            if not silent:
                state.push("math_display", "math", 0).content = "\n".join(lines)
                state.line = number + 1
            return True
    return False


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()


def formula(tex: str, *, display: bool) -> str:
    """MathML, or the source as code where it cannot be converted."""
    mathml = _convert(tex.strip(), display) or f"<code>{escape(tex.strip())}</code>"
    if display or len(tex) > LONG_INLINE:
        return f'<span class="{"formula" if display else "long-formula"}" dir="ltr" tabindex="0">{mathml}</span>'
    return mathml


def _convert(tex: str, display: bool) -> str | None:
    if len(tex) > MAX_CHARACTERS or _MACRO.search(tex):
        return None
    tex = _EQUATION.sub("", _ALIGNED.sub(r"\1{align*}", tex))
    try:
        root = convert_to_element(tex, display="block" if display else "inline")
        # The library's own serialiser unescapes everything, which lets HTML through \text{}.
        for element in root.iter():
            element.text = element.text and unescape(element.text)
        return tostring(root, encoding="unicode")
    except Exception:  # Its errors share no base class, and deep braces overflow the stack.
        return None
