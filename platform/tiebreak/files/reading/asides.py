"""What people put in a file beside its rows: comments, Markdown fences, and rows of totals or units."""

import re
from collections.abc import Sequence
from typing import Any

COMMENT = r"(?://|#)[^\r\n]*+|/\*(?:[^*/]++|\*(?!/)|/(?!\*))*+\*/"
# What may stand above the first row of JSON, where a Markdown fence may open too.
PREAMBLE = re.compile(rf"(?:\s++|{COMMENT}|```[^\r\n]*+)*+")
# A string, perhaps cut short; or what JSON does not allow.
STRING_OR_EXTRA = re.compile(rf'("(?:[^"\\]++|\\.?)*+"?)|{COMMENT}|,(?=(?:\s++|{COMMENT})*+[\]}}])', re.S)
FENCE = "this is a closing Markdown fence (```), not a row; remove it"
TOTAL = re.compile(r"(?P<plainly>(?:grand |sub-?)?totals?)|sum|average|mean", re.I)
NUMBER = re.compile(r"[-+$€£]?[\d\s.,']*%?")
UNIT = re.compile(
    r"[(\[]?(?:[-–—%$]|m?s|secs?|seconds|min|h|usd|tokens|chars|count|votes|text|number|date)[)\]]?", re.I
)


def strict_json(text: str) -> str:
    """Blank out comments and trailing commas, so that everything else keeps its line and column."""
    return STRING_OR_EXTRA.sub(lambda found: found[1] or re.sub(r"[^\r\n]", " ", found[0]), text)


def is_comment(cells: Sequence[Any], columns: int) -> bool:
    """A prompt may start with "#" too, but then the row has its other cells, and they are not a sentence's clauses."""
    if not str(cells[0]).startswith(("#", "//")) or len(cells) == columns or "\n" in cells[0]:
        return False
    return all(str(cell).startswith(" ") for cell in cells[1:])


def why_no_row(cells: Sequence[Any], *, first: bool) -> str:
    """Name a row that only sums up or describes the others, or return nothing. `first` is the one under the header."""
    filled = (text for cell in cells if (text := str(cell).strip()))
    label = next(filled)
    if label == "```" and next(filled, None) is None:
        return FENCE
    if total := TOTAL.fullmatch(label.removesuffix(":")):
        rest = list(filled)
        if all(map(NUMBER.fullmatch, rest)) and (total["plainly"] or len(rest) + 1 < len(cells)):
            return f"this is a row of totals ({label!r}), not of data; remove it"
    elif first and UNIT.fullmatch(label) and all(map(UNIT.fullmatch, filled)):
        return "this is a row of units, not of data; remove it"
    return ""
