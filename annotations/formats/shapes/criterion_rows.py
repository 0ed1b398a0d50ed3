"""A sheet with a row for each criterion. One annotator's rows on one comparison become one vote.

They may lie anywhere in the file, so it is read twice.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from annotations.formats.questions import criterion_name, is_overall, note_criteria
from annotations.votes import PURPOSES, WINNERS, Purpose
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields
from tiebreak.text import shorten

# The field of a row that names its criterion, and the columns that are taken for it.
CRITERION = "criterion"
CRITERION_COLUMNS = (CRITERION, "criteria", "aspect", "dimension", "metric", "attribute")
SUBJECT = ("prompt", "prompt_id", "images", "annotator")


class _Answer(NamedTuple):
    # With the sides in a fixed order.
    preference: int
    reason: str


def read_criterion(row: Fields) -> str:
    """Return the name of a row's criterion, or nothing for the overall question."""
    if not (given := values.label(row, CRITERION)) or is_overall(given):
        return ""
    if not (name := criterion_name(given)):
        raise BadInput(f"{shorten(given)!r} cannot name a criterion")
    return name


class CriterionRows:
    def __init__(self, rows: Iterable[Fields]) -> None:
        """Learn all of a file's answers from its completed rows. Those that are bad are refused when they come."""
        said: list[tuple[int, int, str, _Answer]] = []
        for row in rows:
            with suppress(BadInput):
                if (answer := _answer(row)) is not None:
                    said.append((_vote(row, by_id=True), _vote(row, by_id=False), read_criterion(row), answer))
        # An id may be each row's own.
        self.by_id = _has_several((one[0], one[2]) for one in said)
        self.has_several = self.by_id or _has_several((one[1], one[2]) for one in said)
        self.by_id |= not self.has_several
        self.answers: dict[int, dict[str, list[_Answer]]] = defaultdict(lambda: defaultdict(list))
        for with_id, without_id, name, answer in said:
            self.answers[with_id if self.by_id else without_id][name].append(answer)
        self.names = list(dict.fromkeys(name for _, _, name, _ in said))
        self.seen: Counter[tuple[int, str]] = Counter()
        self.checks = 0

    def merge(self, rows: Sequence[Fields]) -> list[Fields]:
        """Return the overall rows with their criteria. Where a vote has none, its first criterion's row stands in."""
        return [merged for row in rows if (merged := self._merge(row)) is not None]

    def _merge(self, row: Fields) -> Fields | None:
        name, vote = read_criterion(row), _vote(row, self.by_id)
        if (own := _answer(row)) is None or vote not in self.answers:
            return row
        # Anonymous votes may be alike, and then each criterion's second answer belongs to the second.
        turn = self.seen[vote, name]
        self.seen[vote, name] += 1
        answers = {one: each[turn] for one, each in self.answers[vote].items() if turn < len(each)}
        if name != min(answers, default=name):
            return None
        if name and values.choice(row, "purpose", PURPOSES) not in (Purpose.VOTE, Purpose.CRITERIA):
            self.checks += 1
            return None
        criteria = {one: _sign(row) * answer.preference for one, answer in answers.items() if one}
        reasons = [
            f"{one}: {answer.reason}" if one else answer.reason
            for one, answer in sorted(answers.items())
            if answer.reason and (one == name or answer.reason != own.reason)
        ]
        merged = row | {"criteria": (row.get("criteria") or {}) | criteria, "reason": "\n".join(reasons)}
        return merged | {"winner": None, "preference": None} if name else merged

    def notes(self, column: str) -> list[str]:
        joined = f"The column {shorten(column)!r} names each row's criterion, and one vote's rows were joined."
        left = [f"Checks and rulings with no overall verdict were left out: {self.checks:,}."] if self.checks else []
        return [joined, *left, *note_criteria("", [name for name in self.names if name])]


def _has_several(answered: Iterable[tuple[int, str]]) -> bool:
    first: dict[int, str] = {}
    return any(first.setdefault(vote, name) != name for vote, name in answered)


def _sides(row: Fields) -> list[str]:
    return [repr([row.get(f"{part}_{side}") for part in ("response", "model", "images")]) for side in "ab"]


def _sign(row: Fields) -> int:
    a, b = _sides(row)
    return 1 if a <= b else -1


def _vote(row: Fields, by_id: bool) -> int:
    """Return what one vote's rows share, whichever way round each shows the responses."""
    return hash(repr([*map(row.get, SUBJECT), *sorted(_sides(row)), by_id and row.get("id")]))


def _answer(row: Fields) -> _Answer | None:
    preference = values.whole_number(row, "preference", WINNERS["b"], WINNERS["a"])
    if preference is None and values.is_blank(row.get("winner")):
        return None
    if preference is None:
        preference = WINNERS[values.choice(row, "winner", tuple(WINNERS))]
    return _Answer(_sign(row) * preference, (values.text(row, "reason") or ""))
