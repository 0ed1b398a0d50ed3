"""What a log's verdict says: a side, a grade, or the name of a column or a model. It imports no Django."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from annotations.formats.phrases import Verdict, read_phrase
from annotations.formats.scales import GRADES, OUR_SIDES, Scale, as_number
from annotations.votes import STRONGEST, WINNERS
from tiebreak.arguments import unique_keys
from tiebreak.errors import BadInput
from tiebreak.files.shapes import decode_cell
from tiebreak.files.values import MISSING, bare, label, whole_number
from tiebreak.text import shorten

_PATTERNS = ("{}", "model{}", "response{}", "answer{}", "output{}", "system{}", "{}wins", "{}isbetter", "{}better")
SIDES = {
    **{pattern.format(word): "a" for word in ("a", "left", "first") for pattern in _PATTERNS},
    **{pattern.format(word): "b" for word in ("b", "right", "second") for pattern in _PATTERNS},
    **dict.fromkeys(("model1", "response1", "answer1", "output1"), "a"),
    **dict.fromkeys(("model2", "response2", "answer2", "output2"), "b"),
    **dict.fromkeys(("tie", "tied", "draw", "equal", "same", "bothgood", "tiebothgood"), "tie"),
    **dict.fromkeys(("bothbad", "tiebothbad", "botharebad", "neither"), "both_bad"),
}
# Logs use these for the sides in every possible order.
CODE = re.compile(r"[-+]?[012](?:[.,]0+)?|0[.,]5|true|false", re.IGNORECASE)
QUALIFIED_TIE = re.compile(r"tie\s*\(", re.IGNORECASE)
MAX_PHRASE = 200
STATE_SCALE = "For another scale, give the numbers that most favour each side, as in --scale a=1,b=7"
STATE_WORDS = (
    "Say what words mean with --winners VALUE=3,VALUE=-1, where a positive grade favours A, "
    "or read models' names with --map winner=COLUMN"
)
READINGS = ("names", "sides")
TIED = {"1", "true", "t", "yes", "y", "x", "tie", "draw"}
NOT_TIED = {"0", "false", "f", "no", "n", *MISSING}
NO_VERDICT = Verdict("")
# Where annotation tools keep an answer within its object.
ANSWER_KEYS = ("selected", "choices", "rating", "number")


def _key(word: str) -> str:
    """1, 1.0 and 1,0 are one code."""
    return re.sub(r"^\+|(?<=\d)[.,]0+$", "", word.strip().lower()).replace(",", ".")


def is_tie(record: dict[str, Any], name: str) -> bool:
    """From a column that marks the rows whose winner did not win."""
    word = _key(label(record, name))
    if word not in TIED and word not in NOT_TIED:
        raise BadInput(f"{name} must be true or false, 1 or 0, or yes or no, not {shorten(word)!r}")
    return word in TIED


def unwrap(cell: Any) -> Any:
    """Take one answer out of what a tool wraps it in: [{"selected": "left"}], or radio buttons' {"a": true}."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError):
            # A judge's [[1]] is a word like any other.
            cell = decode_cell(cell) if "{" in cell or cell == "[]" else cell
    while isinstance(cell, list | dict):
        if isinstance(cell, list):
            inner = cell
        elif all(isinstance(value, bool) for value in cell.values()):
            inner = [name for name, is_set in cell.items() if is_set]
        elif not (inner := [cell[name] for name in ANSWER_KEYS if name in cell]):
            break
        if len(inner) > 1:
            break
        cell = inner[0] if inner else None
    return cell


def read_word(record: dict[str, Any], name: str) -> str:
    if isinstance(cell := record.get(name), str) and cell[:1] not in "[{":
        return label(record, name)
    return label({name: unwrap(cell)}, name)


def _meaning(word: str) -> Verdict | None:
    if (number := as_number(word)) is not None:
        return Verdict.graded(int(number)) if number in GRADES else None
    return Verdict(SIDES[bare(word)]) if bare(word) in SIDES else None


@dataclass(frozen=True)
class Winners:
    codes: Mapping[str, Verdict] = field(default_factory=dict)
    # One of READINGS, for logs whose models have names such as A and B, or 1 and 2.
    reading: str = ""
    scale: Scale | None = None
    # The side of each column of responses or models, by its bare name.
    columns: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, option: str, scale: str = "") -> Self:
        """Read --winners, which is "names", "sides" or a list such as "0=a,1=b,great=3", and --scale."""
        stated = Scale.parse(scale) if scale else None
        if not option or option in READINGS:
            return cls(reading=option, scale=stated)
        parts = [part.rpartition("=") for part in option.split(",")]
        pairs = [(_key(code), verdict) for code, _, word in parts if code.strip() and (verdict := _meaning(word))]
        if len(pairs) < len(parts):
            raise BadInput(
                "--winners must be names, sides, or a list such as 0=a,1=b,2=tie,3=both_bad, in which a grade from "
                f"-3 to 3 may stand for a side, not {shorten(option)!r}"
            )
        return cls(unique_keys(pairs, field="winners"), "sides", stated)

    def beside(self, columns: Mapping[str, str]) -> Self:
        """Let a verdict name the column of a response or a model, with or without a prefix such as "Input."."""
        sides = [(columns[name], name[-1]) for name in OUR_SIDES if name in columns]
        named = {(bare(name), side) for column, side in sides for name in (column, re.split("[.:]", column)[-1])}
        clear = {name: side for name, side in named if (name, "a" if side == "b" else "b") not in named}
        return replace(self, columns={k: v for k, v in clear.items() if k not in WINNERS and k[:1].isalpha()})

    def settled(self, verdicts: Iterable[tuple[str, bool]]) -> Self:
        """Some rows show how to read the rest. Each is its winner, and whether that names one of its models."""
        if self.reading:
            return self
        cases = set(verdicts)
        if any(self.as_side(word) in ("a", "b") for word, named in cases if not named):
            return replace(self, reading="sides")
        if any(not (self.as_side(word) or CODE.fullmatch(word)) for word, named in cases if named):
            return replace(self, reading="names")
        return self

    def as_side(self, word: str) -> str | None:
        """Return the side that a word is by --winners or by its usual spellings."""
        if self.codes and (code := self.codes.get(_key(word))):
            return code.side
        if side := SIDES.get(spelled := bare(word)):
            # Beside response_0, response_1 is the second.
            return self.columns.get(spelled, side)
        return "tie" if QUALIFIED_TIE.match(word) else None

    def as_verdict(self, word: str) -> Verdict | None:
        """Return what a word says whichever models the row has."""
        if side := self.as_side(word) or self.columns.get(bare(word)):
            return self.codes.get(_key(word)) or Verdict(side)
        return read_phrase(word) if len(word) <= MAX_PHRASE else None

    def verdict(self, word: str, model_a: str, model_b: str) -> Verdict:
        """Read a `winner`."""
        if not word or (word in WINNERS and not self.codes and self.reading != "names"):
            return Verdict(word)
        side, named = self.as_side(word), _named(word, model_a, model_b)
        if named and self.reading == "names":
            return Verdict(named)
        if side and (named in (None, side) or self.reading == "sides" or word in WINNERS):
            return (self.codes and self.codes.get(_key(word))) or Verdict(side)
        if side:
            raise BadInput(
                f"winner {shorten(word)!r} is both a side and a model's name. "
                "Say which with --winners sides or --winners names"
            )
        if CODE.fullmatch(word):
            names = ", or --winners names if it is a model's name" if named else ""
            raise BadInput(
                f"winner {word!r} could mean either side or a tie. "
                f"Say what each value means, as in --winners 0=a,1=b,2=tie{names}"
            )
        if verdict := Verdict(named) if named else self.as_verdict(word):
            return verdict
        numbers = f". {STATE_SCALE}" if as_number(word) is not None else ""
        raise BadInput(
            f"winner must be a, b, tie, both_bad or the name of one of the row's models, not {shorten(word)!r}. "
            f"Say what other values mean with --winners VALUE=a,VALUE=b{numbers}"
        )

    def grade(self, record: dict[str, Any], name: str) -> Verdict:
        """Read a `preference`: a number on our scale or the stated one, or a verdict in words."""
        cell = unwrap(record.get(name))
        if (number := as_number(cell)) is not None and self.scale:
            return self.scale.verdict(number)
        if number is None and isinstance(cell, str) and (verdict := self.as_verdict(cell.strip())):
            # In a `pairs` file it is the middle of seven grades.
            return Verdict.graded(0) if cell == "TIE" else verdict
        try:
            grade = whole_number({name: cell}, name, -STRONGEST, STRONGEST)
        except BadInput as error:
            raise BadInput(f"{error}. {STATE_WORDS if number is None else STATE_SCALE}") from None
        return NO_VERDICT if grade is None else Verdict.graded(grade)


def _named(word: str, model_a: str, model_b: str) -> str | None:
    for spell in (str, str.casefold):
        for side, model in (("a", model_a), ("b", model_b)):
            if spell(word) == spell(model):
                return side
    return None
