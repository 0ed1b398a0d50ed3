"""Pipe tables that keep every cell. GitHub's split at a pipe in code or maths, and drop cells beyond the header."""

import re

from markdown_it.rules_block import StateBlock

from annotations.rendering.budget import Budget
from annotations.rendering.lines import CODE_SPAN, line_at
from annotations.rendering.maths import formula_at

_DIVIDER = re.compile(r"(?!- )\|?\s*:?-+:?\s*(?:\|\s*:?-+:?\s*)*\|?")
_ALIGNMENTS = {(True, False): "align-left", (True, True): "align-center", (False, True): "align-right"}
_SPECIAL = re.compile(r"[|`$\\]")
_PIPE = re.compile(r"(?<!\\)\|")


def table_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read a header, a divider with as many cells, and the rows that follow them."""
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
    """Drop the nothing that lies outside a row's outer pipes."""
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
