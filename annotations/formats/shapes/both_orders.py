"""A judge that was asked in both orders: two verdicts to a row, the second with B on the left."""

from collections.abc import Sequence
from shlex import quote

from annotations.formats.answers import ANSWER_FIELDS
from annotations.formats.columns import find_layout, read_winner
from annotations.formats.shapes.flat import Flat
from annotations.formats.shapes.table import JUDGE_COLUMNS
from annotations.formats.verdicts import Verdict, read_word
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample
from tiebreak.text import shorten

# The second verdict, in the row's own A and B, or as the judge saw them: there "A" is the row's B.
SECOND, SWAPPED = SECOND_VERDICT_FIELDS = ("second_winner", "swapped_winner")
TAGS = (
    *(("g1", "g2"), ("game1", "game2"), ("order1", "order2"), ("ab", "ba"), ("forward", "backward")),
    *((first, second) for first in ("original", "forward", "normal") for second in ("swapped", "reverse", "reversed")),
    *(("", second) for second in ("swapped", "swap", "reversed", "flipped")),
)
# Two people's columns may be named so too, so these count only beside a column that names a judge.
JUDGES_TAGS = (("round1", "round2"), ("pass1", "pass2"), ("first", "second"), ("1", "2"))
VERDICTS = ("winner", "verdict", "decision", "result", "choice", "judgment", "judgement")
REASONS = ("judgment", "judgement", "reason", "reasoning", "explanation")
FAILURES = {"error", "invalid", "failed", "unknown", "unparsed", "parseerror"}
FAILED = "A verdict that is an error, or is missing beside the other order's, is not a vote"


def _find_pair(names: Sequence[str], nouns: Sequence[str]) -> tuple[str, str] | None:
    spelled = {values.bare(name): name for name in names}
    tags = TAGS if spelled.keys().isdisjoint(("judge", *JUDGE_COLUMNS)) else (*TAGS, *JUDGES_TAGS)
    pairs = (
        (form.format(a, noun), form.format(b, noun)) for noun in nouns for a, b in tags for form in ("{}{}", "{1}{0}")
    )
    return next(((spelled[a], spelled[b]) for a, b in pairs if a in spelled and b in spelled), None)


class BothOrders(Flat):
    name = "both-orders"
    parts = {**Flat.parts, "annotator": JUDGE_COLUMNS}
    # They would count twice, and say nothing of their order.
    supplied = ANSWER_FIELDS

    def __init__(self, sample: Sample, hints: Hints) -> None:
        self.is_stated = any(map(hints.mapping.get, SECOND_VERDICT_FIELDS))
        if all(map(hints.mapping.get, SECOND_VERDICT_FIELDS)):
            raise BadInput(f"map either {SECOND} or {SWAPPED}, not both")
        self.pair = _find_pair(sample.names, VERDICTS)
        self.reasons = _find_pair([name for name in sample.names if name not in (self.pair or ())], REASONS) or ()
        # A word of the second verdict that names a side, where nothing says in which order.
        self.doubt = ""
        super().__init__(sample, hints)
        if self.columns.keys().isdisjoint(("winner", "preference")):
            raise BadInput("say which column holds the verdict in the first order with --map winner=COLUMN")
        who = values.bare(self.columns.get("annotator", ""))
        self.is_judge = ("judge" in who or "model" in who) and "annotator_kind" not in hints.mapping

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        if any(map(hints.mapping.get, SECOND_VERDICT_FIELDS)):
            return True
        pair = _find_pair(sample.names, VERDICTS) or ()
        given = {*hints.mapping, *find_layout(name for name in sample.names if name not in pair).columns}
        return given.isdisjoint(("winner", "preference", *SECOND_VERDICT_FIELDS)) and bool(pair)

    def more_columns(self) -> dict[str, str]:
        if not self.pair or "preference" in self.columns:
            return {}
        return {"winner": self.pair[0]} | ({} if self.is_stated else {SECOND: self.pair[1]})

    def unread(self) -> list[str]:
        return [name for name in super().unread() if name not in self.reasons]

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        first = "preference" if "preference" in row and "winner" not in row else "winner"
        cells = (row.get(first), row.get(SECOND, row.get(SWAPPED)))
        # MT-Bench names the judge's model and then its prompt.
        if isinstance(who := row.get("annotator"), list) and who:
            row["annotator"] = who[0]
        if self.is_judge and not values.is_blank(row.get("annotator")):
            row["annotator_kind"] = row.get("annotator_kind") or "model"
        [row] = super().expand(row | {"winner": None, "preference": None}, flat, record)
        if all(map(values.is_blank, cells)):
            return [row]
        votes = []
        for game, cell in enumerate(cells):
            word = read_word({"winner": cell}, "winner") if not isinstance(cell, str) else cell.strip()
            if word.lower() in values.MISSING or values.bare(word) in FAILURES:
                self.notes[FAILED] += 1
                continue
            side, grade = self._verdict(row, word, is_second=bool(game))
            reason = {"reason": flat.get(self.reasons[game])} if self.reasons and "reason" not in row else {}
            votes.append(row | reason | {"winner": side, "grade": grade, "shown_left": "ab"[game]})
        return votes

    def _verdict(self, row: Fields, word: str, *, is_second: bool) -> Verdict:
        said = row | {"winner": word}
        verdict = self.winners.grade(said, "winner") if self.winners.scale else read_winner(said, self.winners)
        if not is_second or verdict.side not in ("a", "b"):
            return verdict
        # A name is the same in either order.
        if word.casefold() in (values.label(row, name).casefold() for name in ("model_a", "model_b")):
            return verdict
        if SWAPPED in self.columns:
            return verdict.turned()
        if not self.is_stated and values.bare(word) not in self.winners.columns:
            self.doubt = word
        return verdict

    def finish(self) -> list[str]:
        if self.doubt:
            name = quote(shorten(self.columns[SECOND]))
            raise BadInput(
                f"the column {name} holds the verdict with the sides swapped, and {shorten(self.doubt)!r} there could "
                f"be either response. Use --map {SWAPPED}={name} if it is as the judge saw them, or "
                f"--map {SECOND}={name} if it was turned back to the row's own order"
            )
        first, second = (
            self.columns.get(a) or self.columns[b] for a, b in (("winner", "preference"), SECOND_VERDICT_FIELDS)
        )
        note = f"Each row is two votes: {shorten(first)} with A on the left, and {shorten(second)} with B on the left."
        if not self.is_judge and "annotator_kind" not in self.columns:
            note += " No column names a judge model; if one voted, import with --annotator-kind model."
        return [note, *super().finish()]
