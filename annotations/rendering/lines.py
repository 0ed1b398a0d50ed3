"""What the block rules share for reading a line of Markdown."""

import re

from markdown_it.rules_block import StateBlock

CODE_SPAN = re.compile(r"(?<!`)(`++).{1,1000}?(?<!`)\1(?!`)")


def line_at(state: StateBlock, number: int) -> str:
    """Return a line without the indentation and markers of the lists and quotes that hold it."""
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()
