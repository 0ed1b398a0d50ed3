"""A bare log of models and winners, read by columns. Each distinct value is parsed once, as an import parses it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from annotations.formats.columns import Layout
from annotations.formats.verdicts import NO_VERDICT, Verdict, is_tie, read_word, review_grades
from annotations.formats.vote_rows import MAX_COUNT
from annotations.votes import STRONGEST, WINNERS
from learning.stats.votes import UNKNOWN, Bools, Ints, Votes, sum_by
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.readers.arrays import as_array, distinct

T = TypeVar("T")
FIELDS = ("model_a", "model_b", "winner", "loser", "tie", "preference", "count")
# A row's winner is its place here.
SIDES = (*WINNERS, "")
A, B, TIE, BOTH_BAD, BLANK = (SIDES.index(side) for side in ("a", "b", "tie", "both_bad", ""))
STRENGTHS = np.array([*WINNERS.values(), 0], np.int8)


@dataclass(frozen=True)
class Columns:
    """The columns of a bare log, with ways to parse them that name the row of a bad value."""

    layout: Layout
    # An Arrow array for each column that holds one of FIELDS, or slices the log.
    arrays: Mapping[str, Any]
    # Where a row is, in words, from its position.
    place: Callable[[int], str]

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __contains__(self, field: str) -> bool:
        return field in self.layout.columns

    def review_grades(self, mapped: Collection[str]) -> list[str]:
        if "preference" not in self or self.layout.winners.scale:
            return []
        return review_grades(self.layout.columns, mapped, self.read("preference", dict.get)[1])

    def refuse(self, rows: Bools, cause: str) -> None:
        if rows.any():
            self.fail(int(rows.argmax()), cause)

    def fail(self, row: int, cause: str) -> NoReturn:
        raise BadInput(f"{self.place(row)}: {cause}") from None

    def read(self, field: str, parse: Callable[[dict[str, Any], str], T]) -> tuple[Ints, list[T]]:
        """Return each row's index among the field's distinct values, and those values parsed."""
        if field not in self:
            return np.broadcast_to(0, len(self)), [parse({}, field)]
        codes, found = distinct(as_array(self.arrays[self.layout.columns[field]]))
        parsed: list[T] = []
        try:
            for value in found:
                parsed.append(parse({field: value}, field))
        except BadInput as error:
            self.fail(int(np.argmax(codes == len(parsed))), str(error))
        return codes, parsed

    def each(self, field: str, parse: Callable[[dict[str, Any], str], Any], dtype: type) -> Any:
        """Return the field's parsed value for each row."""
        codes, parsed = self.read(field, parse)
        found: Any = np.array(parsed, dtype)
        return found[codes] if field in self else np.broadcast_to(found, len(self))

    def models(self, *fields: str) -> tuple[list[Any], tuple[str, ...]]:
        """Number the names in these fields together, in alphabetical order as a project's are. A blank is UNKNOWN."""
        columns = [self.read(field, values.label) for field in fields]
        names = tuple(sorted({name for _, found in columns for name in found} - {""}))
        numbers = {"": UNKNOWN} | {name: number for number, name in enumerate(names)}
        return [np.array([numbers[name] for name in found], np.int32).take(codes) for codes, found in columns], names


def read_votes(log: Columns, *, by_row: bool = False) -> Votes:
    """Turn a bare log into votes. A long one is summed by pair of models and result, unless it is wanted `by_row`."""
    fields = ("winner", "loser") if "loser" in log else ("model_a", "model_b")
    (a, b), models = log.models(*fields)
    if "loser" in log:
        side, given = np.full(len(log), A, np.int8), None
    else:
        side, given = _per_row(*_verdicts(log, a, b, models))
    if "tie" in log:
        side[tied := log.each("tie", is_tie, bool)] = TIE
        given = None if given is None else np.where(tied, np.nan, given)
    if "preference" in log:
        said, grades = _per_row(*log.read("preference", log.layout.winners.grade))
        side = np.where(side == BLANK, said, side)
        if grades is not None:
            given = grades if given is None else np.where(np.isnan(grades), given, grades)
    preference, both_bad = STRENGTHS.take(side), side == BOTH_BAD
    graded = np.zeros(len(log), np.bool_)
    if given is not None:
        graded = ~np.isnan(given)
        contradicts = graded & (np.sign(given) != np.sign(preference))
        log.refuse(contradicts, "preference contradicts winner; a positive preference favours a")
        preference, graded = np.where(graded, given, preference).astype(np.int8), graded & ~both_bad
    log.refuse(side == BLANK, "the row has neither a winner nor a preference")
    for field, model in zip(fields, (a, b), strict=True):
        log.refuse(model == UNKNOWN, f"{field} is missing")
    count = log.each("count", lambda row, name: values.whole_number(row, name, 1, MAX_COUNT) or 1, np.int64)
    if not by_row and len(count) >= 4 * len(models) ** 2:
        # Votes that say nothing else are all alike, so the engine need only see each kind and its count.
        shape = (len(models), len(models), 2 * STRONGEST + 1, 2, 2)
        kind = a * shape[1]
        kind += b
        kind *= math.prod(shape[2:])
        kind += ((preference + STRONGEST) * 2 + graded) * 2 + both_bad
        totals = sum_by(kind, count, 0) if count.sum() > len(count) else np.bincount(kind)
        kinds = np.flatnonzero(totals)
        a, b, strength, graded, both_bad = np.unravel_index(kinds, shape)  # type: ignore[assignment]
        preference, count = (strength - STRONGEST).astype(np.int8), totals[kinds]
    return Votes.of(preference, model_a=a, model_b=b, graded=graded, both_bad=both_bad, count=count, models=models)


def _per_row(case: Ints, verdicts: Sequence[Verdict]) -> tuple[Any, Any]:
    """Return each row's side, and its grade or NaN. The grades are None if no row has one."""
    sides = np.array([SIDES.index(one.side) for one in verdicts], np.int8).take(case)
    grades = np.array([one.preference for one in verdicts], float)
    return sides, None if np.isnan(grades).all() else grades.take(case)


def _verdicts(log: Columns, a: Ints, b: Ints, models: tuple[str, ...]) -> tuple[Ints, list[Verdict]]:
    """Return each row's index among the distinct verdicts in `winner`, and those verdicts."""
    winners = log.layout.winners
    word, words = log.read("winner", read_word)
    plain = [verdict for one in words if (verdict := winners.as_verdict(one) if one else NO_VERDICT)]
    if len(plain) == len(words) and {*map(str.casefold, words)}.isdisjoint(map(str.casefold, models)):
        return word, plain

    # Some winners are models' names. Rows with the same word in the same relation to their models are read alike.
    relation = _relation(word, words, a, b, models)
    cases, first, case = np.unique(word * np.int64(3) + relation, return_index=True, return_inverse=True)
    winners = winners.settled((words[one // 3], bool(one % 3)) for one in cases)
    verdicts, names = [NO_VERDICT] * len(cases), (*models, "")
    for number in np.argsort(first):
        row = first[number]
        try:
            verdicts[number] = winners.verdict(words[word[row]], names[a[row]], names[b[row]])
        except BadInput as error:
            log.fail(int(row), str(error))
    return case, verdicts


def _relation(word: Ints, words: list[str], a: Ints, b: Ints, models: tuple[str, ...]) -> Ints:
    """Give 1 where the word is A's name, 2 where it is B's, and else 0. The exact spelling has the last say."""
    relation = np.zeros(len(word), np.int64)
    for spell in (str.casefold, str):
        numbers = {spell(name): number for number, name in enumerate(models)}
        model = np.array([*(numbers[spell(name)] for name in models), UNKNOWN])
        said = np.array([numbers.get(spell(one), len(models)) for one in words])[word]
        relation[said == model[b]] = 2
        relation[said == model[a]] = 1
    return relation
