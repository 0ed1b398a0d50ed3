"""Finds and reads the columns of criteria, rankings and rewrites. Other files use their names for other things."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from annotations.formats.answers import KEY, NOT_CRITERIA
from annotations.formats.scores import FEWEST_RANKED
from annotations.formats.verdicts import Verdict, Winners, as_number, read_word, unwrap
from annotations.votes import WINNERS
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, decode_cell
from tiebreak.text import shorten

PREFIX = "criteria."
FLAGS = {"true", "false", "yes", "no", "y", "n"}


def is_empty(cell: Any) -> bool:
    if isinstance(cell, dict):
        return all(map(is_empty, cell.values()))
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in (*values.MISSING, "{}"))


def is_ours(field: str, columns: Mapping[str, str], examples: Sequence[Fields], winners: Winners) -> bool:
    """Tell whether the column that has a field's name holds that field, by the cells that are filled."""
    cells = [cell for one in examples if not is_empty(cell := one.get(columns[field]))]
    if field == "criteria":
        answers = [answer for cell in cells for answer in _answers_in(cell)]
        return any(not _is_prose(one) or winners.as_verdict(one) for one in answers)
    if field == "ranking":
        named = ([one.get(columns.get(name, "")) for name in (field, "prompt", "annotator")] for one in examples)
        shared = Counter(repr(said) for said in named if _is_name(said[0], winners))
        is_pairs = not columns.keys().isdisjoint(("winner", "preference", "chosen", "loser"))
        is_shared = is_pairs and max(shared.values(), default=0) >= FEWEST_RANKED
        return is_shared or any(isinstance(cell, str) and KEY.fullmatch(cell) for cell in cells)
    texts = [cell for cell in cells if not isinstance(cell, list | dict) and str(cell).strip().lower() not in FLAGS]
    if field == "rewrite":
        return any(str(cell) not in ("0", "1") for cell in texts)
    return "rewrite" in columns and any(not _is_prose(cell) for cell in texts)


def _answers_in(cell: Any) -> list[Any]:
    if not isinstance(cell := _decoded(cell), dict):
        # Broken JSON is an error on its line.
        return [None] if isinstance(cell, str) and cell.startswith('{"') else []
    return [one for one in cell.values() if not is_empty(one) and not isinstance(one, bool | list | dict)]


def _is_prose(cell: Any) -> bool:
    return isinstance(cell, str) and " " in cell.strip()


def _is_name(cell: Any, winners: Winners) -> bool:
    return isinstance(cell, str | int | float) and not is_empty(cell) and not winners.as_verdict(str(cell))


def _decoded(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        with suppress(ValueError):
            # As pandas writes it, too.
            return decode_cell(cell if '"' in cell else cell.replace("'", '"').replace(": None", ": null"))
    return cell


def dotted(names: Collection[str]) -> dict[str, str]:
    """Return the criterion of each column such as `criteria.safety`."""
    return {name: name[len(PREFIX) :] for name in names if name.lower().startswith(PREFIX)}


def read_criteria(row: Fields, flat: Fields, asked: Mapping[str, str], winners: Winners) -> Any:
    """Return a row's `criteria` with the answers in the columns `asked`, each as a preference."""
    given = {} if is_empty(row.get("criteria")) else _decoded(row["criteria"])
    if not isinstance(given, dict):
        return given
    cells = given | {name: flat[column] for column, name in asked.items() if not is_empty(flat.get(column))}
    return {name: read_answer(name, cell, row, winners) for name, cell in cells.items()}


def read_answer(name: str, cell: Any, row: Fields, winners: Winners) -> int | None:
    """Read the verdict on one criterion as the file's overall verdicts are read."""
    if is_empty(cell := unwrap(cell)):
        return None
    said = {"preference": cell}
    try:
        if as_number(cell) is not None and (winners.scale or not winners.as_side(str(cell))):
            verdict = winners.grade(said, "preference")
        else:
            models = (values.label(row, field) for field in ("model_a", "model_b"))
            verdict = winners.verdict(read_word(said, "preference"), *models)
    except BadInput:
        raise BadInput(
            f"the answer on the criterion {shorten(name)!r} must be a, b, tie or a whole number from -3 to 3, "
            f"not {shorten(cell)!r}. {NOT_CRITERIA}"
        ) from None
    return preference_of(verdict)


def preference_of(verdict: Verdict) -> int:
    return WINNERS[verdict.side] if verdict.preference is None else verdict.preference
