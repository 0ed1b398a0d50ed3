"""Turn TeX into MathML, which browsers draw without scripts or fonts."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from html import escape, unescape
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

MAX_CHARACTERS = 3_000
# MathML does not wrap, so a longer inline formula gets its own scroll bar.
LONG_INLINE = 50

# Macros can expand exponentially.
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


@dataclass(frozen=True)
class Formula:
    opener: str
    tex: str
    closer: str
    display: bool

    @property
    def source(self) -> str:
        return self.opener + self.tex + self.closer


def formula_html(formula: Formula) -> str:
    """Return MathML, or the source with its delimiters where it cannot all be converted."""
    html = _convert(formula.tex.strip(), formula.display)
    html = html or f"{formula.opener}<code>{escape(formula.tex)}</code>{formula.closer}"
    if formula.display or len(formula.tex) > LONG_INLINE:
        return f'<span class="{"formula" if formula.display else "long-formula"}" dir="ltr" tabindex="0">{html}</span>'
    return html


def _convert(tex: str, display: bool) -> str | None:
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
