"""A bare log of models and winners, read by columns. Each distinct value is parsed once, as an import parses it."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from annotations.formats.columns import Layout
from annotations.formats.rows import MAX_COUNT
from annotations.formats.side_codes import grade_of, may_hold_codes, refuse_codes
from annotations.formats.winners import is_tie
from annotations.votes import STRONGEST, WINNERS
from learning.stats.votes import UNKNOWN, Bools, Ints, Votes, sum_by
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.reading.arrays import as_array, distinct

T = TypeVar("T")
FIELDS = ("model_a", "model_b", "winner", "loser", "tie", "preference", "count")
# A row's winner is its place here.
SIDES = (*WINNERS, "")
A, B, TIE, BOTH_BAD, BLANK = (SIDES.index(side) for side in ("a", "b", "tie", "both_bad", ""))
STRENGTHS = np.array([*WINNERS.values(), 0], np.int8)


@dataclass(frozen=True)
class Columns:
    layout: Layout
    # An Arrow array for each column that holds one of FIELDS.
    arrays: Mapping[str, Any]
    # Where a row is, in words, from its position.
    place: Callable[[int], str]

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __contains__(self, field: str) -> bool:
        return field in self.layout.columns

    def refuse_codes(self, mapped: Collection[str]) -> None:
        if may_hold_codes(self.layout.columns, mapped):
            refuse_codes(self.layout.columns["preference"], self.read("preference", grade_of)[1])

    def refuse(self, rows: Bools, cause: str) -> None:
        if rows.any():
            self.fail(int(rows.argmax()), cause)

    def fail(self, row: int, cause: str) -> NoReturn:
        raise BadInput(f"{self.place(row)}: {cause}") from None

    def read(self, field: str, parse: Callable[[dict[str, Any], str], T]) -> tuple[Ints, list[T]]:
        """Return each row's place among the field's distinct values, and those, parsed."""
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
        """Return a value for each row."""
        codes, parsed = self.read(field, parse)
        found: Any = np.array(parsed, dtype)
        return found[codes] if field in self else np.broadcast_to(found, len(self))

    def models(self, *fields: str) -> tuple[list[Any], tuple[str, ...]]:
        """Number the names in these fields together, in alphabetical order as a project's are. A blank is UNKNOWN."""
        columns = [self.read(field, values.label) for field in fields]
        names = tuple(sorted({name for _, found in columns for name in found} - {""}))
        numbers = {"": UNKNOWN} | {name: number for number, name in enumerate(names)}
        return [np.array([numbers[name] for name in found], np.int32).take(codes) for codes, found in columns], names


def read_votes(log: Columns) -> Votes:
    fields = ("winner", "loser") if "loser" in log else ("model_a", "model_b")
    (a, b), models = log.models(*fields)
    side = np.full(len(log), A, np.int8) if "loser" in log else _sides(log, a, b, models)
    if "tie" in log:
        side[log.each("tie", is_tie, bool)] = TIE
    preference, cast, both_bad = STRENGTHS.take(side), side != BLANK, side == BOTH_BAD
    graded = np.zeros(len(log), np.bool_)
    if "preference" in log:
        given = log.each("preference", lambda row, name: values.whole_number(row, name, -STRONGEST, STRONGEST), float)
        graded = ~np.isnan(given)
        contradicts = graded & cast & (np.sign(given) != np.sign(preference))
        log.refuse(contradicts, "preference contradicts winner; a positive preference favours a")
        preference, cast, graded = (
            np.where(graded, given, preference).astype(np.int8),
            cast | graded,
            graded & ~both_bad,
        )
    log.refuse(~cast, "the row has neither a winner nor a preference")
    for field, model in zip(fields, (a, b), strict=True):
        log.refuse(model == UNKNOWN, f"{field} is missing")
    count = log.each("count", lambda row, name: values.whole_number(row, name, 1, MAX_COUNT) or 1, np.int64)
    if len(count) >= 4 * len(models) ** 2:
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


def _sides(log: Columns, a: Ints, b: Ints, models: tuple[str, ...]) -> NDArray[np.int8]:
    winners = log.layout.winners
    word, words = log.read("winner", values.label)
    plain = [winners.as_side(one) if one else "" for one in words]
    if None not in plain and {*map(str.casefold, words)}.isdisjoint(map(str.casefold, models)):
        return np.array([SIDES.index(side or "") for side in plain], np.int8).take(word)

    # Some winners are models' names. Rows with the same word in the same relation to their models are read alike.
    relation = _relation(word, words, a, b, models)
    cases, first, case = np.unique(word * np.int64(3) + relation, return_index=True, return_inverse=True)
    winners = winners.settled((words[one // 3], bool(one % 3)) for one in cases)
    sides, names = np.full(len(cases), BLANK, np.int8), (*models, "")
    for number in np.argsort(first):
        if words[word[row := first[number]]]:
            try:
                sides[number] = SIDES.index(winners.side(words[word[row]], names[a[row]], names[b[row]]))
            except BadInput as error:
                log.fail(int(row), str(error))
    return sides[case]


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
