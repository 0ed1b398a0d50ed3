"""Finds and reads the columns of criteria, rankings and rewrites. Other files use their names for other things."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from annotations.formats import ratings
from annotations.formats.answers import ANSWER_FIELDS, KEY, NOT_CRITERIA, not_an_object
from annotations.formats.questions import criterion_name, is_overall, note_criteria
from annotations.formats.scores import FEWEST_RANKED
from annotations.formats.verdicts import Verdict, Winners, as_number, read_word, unwrap
from annotations.votes import WINNERS
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, decode_cell, follow_path
from tiebreak.text import shorten

PREFIX = "criteria."
FLAGS = {"true", "false", "yes", "no", "y", "n"}
CHOSEN_SIDES = {"chosen": "a", "rejected": "b"}
READABLE_SHARE = 0.75
UNREADABLE = "A cell in a criterion's column is no verdict, and was left out"


class AnswerColumns:
    """One file's columns of `ANSWER_FIELDS`, and those that each hold one criterion."""

    def __init__(self, notes: Counter[str]) -> None:
        self.notes = notes
        # The criterion of each column that the file or --map says is one, and of each that only seems to be.
        self.stated: dict[str, str] = {}
        self.guessed: dict[str, str] = {}
        # As `ratings.rating_columns` gives them.
        self.rated: dict[str, list[str]] = {}
        # The columns that have been empty so far, and may yet turn out to be any of these.
        self.undecided: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.stated or self.guessed or self.rated)

    @property
    def columns(self) -> list[str]:
        return [*self.stated, *self.guessed]

    def confirm(
        self, columns: dict[str, str], mapped: Collection[str], examples: Sequence[Fields], winners: Winners
    ) -> None:
        """Drop from `columns` those of `ANSWER_FIELDS` that have only the name, and hold something else."""
        self.undecided = []
        for field in ANSWER_FIELDS:
            if field in columns and field not in mapped and not _is_ours(field, columns, examples, winners):
                self.watch(columns.pop(field), examples)

    def watch(self, column: str, examples: Sequence[Fields]) -> None:
        if all(is_empty(one.get(column)) for one in examples):
            self.undecided.append(column)

    def find(self, free: Sequence[str], sides: Sequence[str], examples: Sequence[Fields]) -> None:
        """Find columns such as `criteria.safety`, and those that score each of the columns `sides` on a criterion."""
        self.stated |= {name: name[len(PREFIX) :] for name in free if name.lower().startswith(PREFIX)}
        for name, each in ratings.rating_columns(tuple(sides), tuple(free)).items():
            if any(ratings.read_rating(one.get(column), column) is not None for one in examples for column in each):
                self.rated[name] = each
            else:
                self.watch(each[0], examples)

    def read(self, row: Fields, flat: Fields, winners: Winners) -> dict[str, int | None]:
        """Return a row's `criteria` with the answers in these columns, each as a preference."""
        given = {} if is_empty(row.get("criteria")) else _decoded(row["criteria"])
        if not isinstance(given, dict):
            raise not_an_object(given)
        found: dict[str, int | None] = {}
        if self.rated and ("chosen" in row or not all(is_empty(row.get(one)) for one in ("winner", "preference"))):
            found |= ratings.pair_answers(self.rated, flat)
        for column, name in self.guessed.items():
            try:
                found[name] = read_answer(name, flat.get(column), row, winners)
            except BadInput:
                self.notes[UNREADABLE] += 1
        cells = given | {name: flat[column] for column, name in self.stated.items() if not is_empty(flat.get(column))}
        return found | {name: read_answer(name, cell, row, winners) for name, cell in cells.items()}

    def report(self, overall: str) -> list[str]:
        others = [column for column in self.columns if not column.lower().startswith(PREFIX)]
        return [*note_criteria(overall, others), *note_criteria("", self.rated, ratings.SCORES)]


def listed_columns(wanted: str, records: Sequence[Fields]) -> list[str]:
    """Return the columns that --map criteria= lists, one for each criterion. A column of objects is no such list."""
    cells = [follow_path(record, wanted) for record in records]
    if not wanted or any(isinstance(_decoded(cell), dict) and unwrap(cell) == cell for cell in cells):
        return []
    columns = [wanted] if any(wanted in record for record in records) else [one.strip() for one in wanted.split(",")]
    if unfit := next((one for one in columns if not criterion_name(one)), None):
        cause = "is the overall question" if is_overall(unfit) else "cannot name a criterion"
        raise BadInput(f"in --map criteria=, {shorten(unfit)!r} {cause}")
    return columns


def is_empty(cell: Any) -> bool:
    if isinstance(cell, dict):
        return all(map(is_empty, cell.values()))
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in (*values.MISSING, "{}"))


def _is_ours(field: str, columns: Mapping[str, str], examples: Sequence[Fields], winners: Winners) -> bool:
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


def read_answer(name: str, cell: Any, row: Fields, winners: Winners) -> int | None:
    """Read the verdict on one criterion as the file's overall verdicts are read."""
    if is_empty(cell := unwrap(cell)):
        return None
    said = {"preference": as_chosen_side(cell) if "chosen" in row else cell}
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


def holds_answers(cells: Sequence[Any], rows: Sequence[Fields], winners: Winners, *, is_overall: bool) -> bool:
    """Tell whether a column's cells are verdicts, as its rows' overall ones are.

    Numbers may as well be ratings, so they must have a stated meaning, or be on the scale of a `preference`.
    """
    filled = [(unwrap(cell), row) for cell, row in zip(cells, rows, strict=True) if not is_empty(unwrap(cell))]
    numbers = [number for cell, _ in filled if (number := as_number(cell)) is not None]
    is_graded = any(as_number(row.get("preference")) is not None for row in rows)
    has_scale = winners.scale or (is_graded and (is_overall or min(numbers, default=0) < 0))
    answers = []
    for cell, row in filled:
        if has_scale or as_number(cell) is None or winners.as_side(str(cell)):
            with suppress(BadInput):
                answers.append(read_answer("", cell, row, winners))
    # A column of "neutral" that never favours a side is about something else.
    is_about_sides = any(answers) or any(winners.as_side(str(cell)) or as_number(cell) == 0 for cell, _ in filled)
    return is_about_sides and len(answers) >= READABLE_SHARE * len(filled)


def as_chosen_side(cell: Any) -> Any:
    """Respell "chosen" and "rejected" as the sides that they are in a row of those."""
    return CHOSEN_SIDES.get(cell.strip().lower(), cell) if isinstance(cell, str) else cell


def preference_of(verdict: Verdict) -> int:
    return WINNERS[verdict.side] if verdict.preference is None else verdict.preference
