"""A comparison to a record: our own rows, logs with other column names, and `pairs` files."""

import re
from collections.abc import Sequence
from shlex import quote
from typing import Any

from annotations.formats.shapes.table import Table
from annotations.formats.side_codes import grade_of, may_hold_codes, refuse_codes
from annotations.formats.winners import CODE
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.shapes import Fields, Hints, Sample
from tiebreak.text import shorten

STRENGTHS = {"stronglyprefer": 3, "prefer": 2, "slightlyprefer": 1}
PREFERENCES = {f"{name}{side}": sign * size for name, size in STRENGTHS.items() for side, sign in (("a", 1), ("b", -1))}
# One column for each outcome, of which one is set.
MARKS = {"winner_a": "a", "winner_b": "b", "winner_tie": "tie"}
VOTE_NAME = re.compile(r"winn|^won|better|best$|prefer|vote$|verdict|choice|chosen|decision|judge?ment")
VOTER_NAME = re.compile(r"annotator|rater|worker|judge|label|reviewer|voter|expert|human|user|vote|pick|select|result")
COUNTER_NAME = re.compile(r"(?:|unnamed\d*|idx|index|row|n|no|number|round|batch|version|.*id)")


class Flat(Table):
    parts = {
        **Table.parts,
        "winner_a": ("winnermodela",),
        "winner_b": ("winnermodelb",),
        "winner_tie": ("winnertie",),
        "both_bad": ("bothbad",),
    }

    def __init__(self, sample: Sample, hints: Hints) -> None:
        # Columns that each hold one annotator's votes, and those that may yet, since they have been blank so far.
        self.voters: list[str] = []
        self.blank: list[str] = []
        self.grades: set[int | None] = set()
        super().__init__(sample, hints)
        first = self.pick(self.examples[0])
        if len(self.voters) > 1:
            self.name = "annotator-columns"
        elif "loser" in self.columns:
            self.name = "winner-loser"
        elif "model_id" in str(first.get("response_a")) and str(first["response_a"]).startswith("{"):
            self.name = "pairs"

    @property
    def is_plain(self) -> bool:
        graded = (str(one.get(self.columns.get("preference", ""), 0)) for one in self.examples)
        named = any(word[:1].isalpha() and word != "None" for word in graded)
        simple = not (self.paths or named or self.columns.keys() & {"winner_a", "input", "both_bad"})
        return simple and self.name in ("rows", "winner-loser")

    @property
    def seeks_votes(self) -> bool:
        return {*self.columns, *self.hints.mapping}.isdisjoint(("winner", "preference", "responses", *MARKS))

    def survey(self) -> None:
        super().survey()
        self.doubts_grades = may_hold_codes(self.columns, self.hints.mapping)
        unread = self.unread() if self.seeks_votes else []
        self.blank = [name for name in unread if all(values.is_blank(one.get(name)) for one in self.examples)]
        self.voters += [name for name in unread if name not in self.blank and self._holds_votes(name)]

    def unread(self) -> list[str]:
        return [name for name in super().unread() if name not in self.voters]

    def _holds_votes(self, column: str) -> bool:
        name, sides = values.bare(column), []
        for example in self.examples:
            if not values.is_blank(cell := example.get(column)):
                word, row = shorten(cell, 200), self.pick(example)
                if CODE.fullmatch(word):
                    explained = self.winners.as_side(word) and not COUNTER_NAME.fullmatch(name)
                    sides.append("code" if explained or VOTER_NAME.search(name) else "")
                else:
                    named = (f"model_{side}" for side in "ab" if word == row.get(f"model_{side}"))
                    sides.append(self.winners.as_side(word) or next(named, ""))
        # A column that always names the same side's model is a copy of that side.
        copy = len(sides) > 2 and set(sides) in ({"model_a"}, {"model_b"})
        return not copy and 2 * sum(map(bool, sides)) > len(sides)

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        for side in "ab":
            if isinstance(response := row.get(f"response_{side}"), dict) and "text" in response:
                model = response.get("model_id", response.get("model"))
                row |= {f"response_{side}": response["text"], f"model_{side}": row.get(f"model_{side}") or model}
        if self.doubts_grades:
            self.grades.add(grade_of(row, "preference"))
        if "winner_a" in row and values.is_blank(row.get("winner")):
            row["winner"] = _marked(row)
        if self.blank and not all(values.is_blank(flat.get(name)) for name in self.blank):
            self.examples.append(flat)
            self.survey()
        cast = [name for name in self.voters if not values.is_blank(flat.get(name))]
        return [self._named(row | {"winner": flat[name], "annotator": name}) for name in cast] or [self._named(row)]

    def _named(self, row: Fields) -> Fields:
        """A preference may be a name such as PREFER_A, or just a side. A column `both_bad` qualifies a tie."""
        for field in ("preference", "winner"):
            if isinstance(word := row.get(field), str) and word[:1].isalpha():
                if len(word) > len("tie") and (strength := PREFERENCES.get(values.bare(word))):
                    row |= {field: None, "preference": strength}
                elif field == "preference" and (side := self.winners.as_side(word)):
                    row |= {"preference": 0 if word == "TIE" else None, "winner": row.get("winner") or side}
        if _is_set(row.get("both_bad")) and self._is_undecided(row):
            row["winner"] = "both_bad"
        return row

    def _is_undecided(self, row: Fields) -> bool:
        winner = values.label(row, "winner")
        return self.winners.as_side(winner) == "tie" if winner else not grade_of(row, "preference")

    def finish(self) -> list[str]:
        if self.doubts_grades:
            refuse_codes(self.columns["preference"], self.grades)
        suspects = [name for name in self.unread() if name not in self.blank and VOTE_NAME.search(values.bare(name))]
        if self.seeks_votes and len(self.voters) < 2 and (suspects := self.voters or suspects):
            name = shorten(suspects[0])
            raise BadInput(
                f"the column {name!r} seems to hold votes, which would be lost. Read it with --map "
                f"winner={quote(name)} or --map preference={quote(name)}, "
                "or import the rows without votes with --map winner="
            )
        return super().finish()


def _marked(row: Fields) -> str | None:
    marked = [side for name, side in MARKS.items() if _is_set(row.get(name))]
    if len(marked) > 1:
        raise BadInput("more than one of winner_model_a, winner_model_b and winner_tie is set")
    return marked[0] if marked else None


def _is_set(cell: Any) -> bool:
    return str(cell).strip().lower() in ("1", "1.0", "1,0", "true", "yes")
