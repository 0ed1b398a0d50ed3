"""Who played and who won, for every row of a log at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotations.formats.rows import WINNERS
from annotations.formats.winners import is_tie
from learning.logs.log import Log
from learning.stats.votes import STRONGEST, UNKNOWN, Bools, Ints, Votes
from tiebreak.errors import BadInput
from tiebreak.files import values

# A row's winner is its place here.
SIDES = (*WINNERS, "")
A, B, TIE, BOTH_BAD, BLANK = (SIDES.index(side) for side in ("a", "b", "tie", "both_bad", ""))
STRENGTHS = np.array([*WINNERS.values(), 0], np.int8)


@dataclass(frozen=True, eq=False)
class Verdicts:
    """In each row's own order of A and B."""

    models: tuple[str, ...]
    model_a: Ints
    model_b: Ints
    preference: NDArray[np.int8]
    graded: Bools
    both_bad: Bools
    # False for a row that waits for votes.
    cast: Bools

    def with_columns(self, **more: Any) -> Votes:
        own = {name: getattr(self, name) for name in ("model_a", "model_b", "graded", "both_bad", "models")}
        return Votes.of(self.preference, **own, **more)


def read_verdicts(log: Log) -> Verdicts:
    fields = ("winner", "loser") if "loser" in log else ("model_a", "model_b")
    (a, b), models = log.labels(*fields)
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
        preference, cast = np.where(graded, given, preference).astype(np.int8), cast | graded
    # With texts, a row may wait for votes or leave its models unnamed, as in an import.
    if "response_a" not in log:
        log.refuse(~cast, "the row has neither a winner nor a preference")
        for field, model in zip(fields, (a, b), strict=True):
            log.refuse(model == UNKNOWN, f"{field} is missing")
    return Verdicts(models, a, b, preference, graded & ~both_bad, both_bad, cast)


def _sides(log: Log, a: Ints, b: Ints, models: tuple[str, ...]) -> NDArray[np.int8]:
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
    """1 where the word is A's name, 2 where it is B's, and else 0. The exact spelling has the last say."""
    relation = np.zeros(len(word), np.int64)
    for spell in (str.casefold, str):
        numbers = {spell(name): number for number, name in enumerate(models)}
        model = np.array([*(numbers[spell(name)] for name in models), UNKNOWN])
        said = np.array([numbers.get(spell(one), len(models)) for one in words])[word]
        relation[said == model[b]] = 2
        relation[said == model[a]] = 1
    return relation
