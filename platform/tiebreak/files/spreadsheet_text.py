"""Keeps text from running as a formula when a CSV file is opened in a spreadsheet. It imports no Django."""

import re

# Apostrophes already before a formula get one more, which is what makes the escape reversible.
# Some spreadsheets also take the full-width signs.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def escape(text: str) -> str:
    """For text cells only: a negative number is no formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(cell: str) -> str:
    """The exact inverse of `escape`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
