"""What a cell says about who won: a phrase such as "A is much better", a number on a scale, a side or a name."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from shlex import quote
from typing import Any, NamedTuple, Self

from annotations.votes import STRONGEST, WINNERS
from tiebreak import values
from tiebreak.errors import BadInput, unique_keys
from tiebreak.files.shapes import decode_cell
from tiebreak.text import shorten
from tiebreak.values import MISSING, bare, label, whole_number


class Verdict(NamedTuple):
    # One of `votes.WINNERS`, or empty for no verdict.
    side: str
    # None where the verdict does not say by how much.
    preference: int | None = None

    @classmethod
    def graded(cls, preference: int) -> "Verdict":
        return cls("a" if preference > 0 else "b" if preference < 0 else "tie", preference)

    def turned(self) -> "Verdict":
        """Return the same verdict with A and B exchanged."""
        return Verdict({"a": "b", "b": "a"}.get(self.side, self.side), self.preference and -self.preference)


DEGREES = {
    **dict.fromkeys(("much", "far", "lot", "strong", "strongly", "significantly", "substantially", "definitely"), 3),
    **dict.fromkeys(("clearly", "moderately", "noticeably"), 2),
    **dict.fromkeys(("slight", "slightly", "somewhat", "marginally", "negligibly", "weakly", "bit", "little"), 1),
}
# Without "better", the others are as likely to say how sure someone is.
LONE_DEGREES = {"much", "strong", "strongly", "significantly", "clearly", "slight", "slightly"}
# The size of "better" or ">" with no degree, between "slightly" and "much".
PLAIN_SIZE = 2
SIGNS = {"a": 1, "left": 1, "first": 1, "b": -1, "right": -1, "second": -1}
NUMBERED = {"1": 1, "2": -1}
NOUNS = {"response", "model", "answer", "output", "system", "assistant", "option", "text", "completion", "summary"}
COMPARATIVES = {"better": 1, "prefer": 1, "preferred": 1, "preference": 1, "superior": 1, "worse": -1}
LINKS = {"than", "over", "to"}
FILLERS = {"is", "was", "the", "i", "one", "for"}
RELATIONS = {">>": 3, "≫": 3, ">": PLAIN_SIZE, "=": 0, "==": 0, "≈": 0, "~": 0, "<": -PLAIN_SIZE, "<<": -3, "≪": -3}
RELATION = re.compile(r"([^<>=≈~≫≪]+)([<>=≈~≫≪]+)([^<>=≈~≫≪]+)")
_BOTH = r"(?:(?:both|they|thetwo|aandb)(?:responses|answers)?(?:are)?)?"
EQUAL = re.compile(
    rf"{_BOTH}(?:about|roughly|almost)?(?:(?:the)?same|equal|equallygood|equivalent|similar)"
    r"|no(?:preference|difference)|neutral|(?:its)?atie|both(?:responses|answers)?aregood|neitherisbetter"
)
BAD = re.compile(rf"{_BOTH}equallybad|both(?:responses|answers)?(?:are)?bad|neitheris(?:good|acceptable)")


@lru_cache(maxsize=1024)
def read_phrase(text: str) -> Verdict | None:
    """Return the verdict that a phrase gives. Any word that is not known, such as "not", makes it none."""
    if relation := RELATION.fullmatch(text):
        first, second, size = _named_side(relation[1]), _named_side(relation[3]), RELATIONS.get(relation[2])
        return Verdict.graded(first * size) if first * second < 0 and size is not None else None
    if EQUAL.fullmatch(bare(text)):
        return Verdict.graded(0)
    if BAD.fullmatch(bare(text)):
        return Verdict("both_bad")
    words = _words(text)
    link = next((at for at, word in enumerate(words) if word in LINKS), len(words))
    sizes = [DEGREES[word] for word in words[:link] if word in DEGREES]
    turns = [COMPARATIVES[word] for word in words[:link] if word in COMPARATIVES]
    sign = _sign_of([word for word in words[:link] if word not in DEGREES and word not in COMPARATIVES])
    if not sign or len(sizes) > 1 or len(turns) > 1 or (words[link:] and _sign_of(words[link + 1 :]) != -sign):
        return None
    if not sizes and not turns:
        return Verdict("a" if sign > 0 else "b")
    return Verdict.graded(sign * (turns or [1])[0] * (sizes or [PLAIN_SIZE])[0])


def read_degree(text: str) -> int | None:
    """Return the size that a phrase such as "much better" gives, where another answer names the side."""
    spelled = "".join(_words(text))
    is_degree = spelled.endswith("better") or spelled in LONE_DEGREES
    return DEGREES.get(spelled.removesuffix("better")) if is_degree else None


def _words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    # Here "a" is no side.
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"\ba (?=bit|little|lot)", "", spaced))


def _named_side(text: str) -> int:
    return _sign_of(_words(text))


def _sign_of(words: list[str]) -> int:
    """Return 1 for words that name A, -1 for B, and else 0. A number names a side only beside a noun."""
    rest = [word for word in words if word not in NOUNS and word not in FILLERS]
    if len(rest) != 1:
        return 0
    return SIGNS.get(rest[0]) or NUMBERED.get(rest[0], 0) * (not NOUNS.isdisjoint(words))


SIDE_FIELDS = ("response_a", "response_b", "model_a", "model_b")
GRADES = range(-STRONGEST, STRONGEST + 1)
CODES = {0, 1, 2}
# HelpSteer's columns, in which a negative grade favours the first response.
OTHER_SIGN = ("overallpreference", "preferencestrength")
LARGEST = 10**9
# In grades. It absorbs the rounding of a judge's probabilities.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Scale:
    """A numeric scale that the user has stated with --scale."""

    # The numbers that most favour A and B. Halfway between them is a tie.
    a: float
    b: float
    # Numbers with a meaning of their own, which may lie outside the scale.
    tie: float | None = None
    both_bad: float | None = None

    @classmethod
    def parse(cls, option: str) -> Self:
        """Read an option such as "a=-3,b=3" or "a=1,b=2,tie=0"."""
        parts = [part.partition("=") for part in option.split(",")]
        given = {name.strip().lower(): as_number(number) for name, _, number in parts}
        ends = {name: number for name, number in given.items() if name in WINNERS and number is not None}
        if len(set(ends.values())) != len(parts) or not ends.keys() >= {"a", "b"}:
            raise BadInput(
                "--scale must give the number that most favours each side, such as a=-3,b=3 or a=1,b=2,tie=0, "
                f"with no number twice, not {shorten(option)!r}",
                field="scale",
            )
        return cls(**ends)

    def __str__(self) -> str:
        return ",".join(f"{name}={number:g}" for name, number in vars(self).items() if number is not None)

    def verdict(self, number: float) -> Verdict:
        """Return the nearest grade, or the weaker of two. Only the very middle is a tie."""
        if number == self.both_bad:
            return Verdict("both_bad")
        grade = 0 if number == self.tie else STRONGEST * (2 * number - self.a - self.b) / (self.a - self.b)
        if abs(grade) > STRONGEST + 1e-4:
            raise BadInput(f"{number:g} is outside the scale {self}. Give its ends with --scale a=NUMBER,b=NUMBER")
        if abs(grade) < TOLERANCE:
            return Verdict.graded(0)
        size = max(1, math.ceil(abs(grade) - 0.5 - TOLERANCE))
        return Verdict.graded(size if grade > 0 else -size)


def as_number(cell: Any) -> float | None:
    with suppress(BadInput):
        return values.number({"cell": cell}, "cell", -LARGEST, LARGEST)
    return None


def numbers_in(cells: Iterable[Any]) -> list[float]:
    return sorted({number for cell in cells if (number := as_number(cell)) is not None})


def list_readings(column: str, numbers: Collection[float]) -> str:
    """Give the options for each way to read a column of numbers."""
    name, low, high = quote(shorten(column)), min(numbers), max(numbers)
    if CODES.issuperset(numbers):
        example = "0=a,1=b" if 0 in numbers and 2 not in numbers else "1=a,2=b" + ",0=tie" * (0 in numbers)
        return (
            f"If they are codes for the sides, say what each means, as in --map winner={name} --winners {example}. "
            f"If they are grades, use --map preference={name} --scale a=3,b=-3 where a positive one favours the first "
            "response, or --scale a=-3,b=3 where it favours the second"
        )
    if low < 0:
        high = max(STRONGEST, math.ceil(high), math.ceil(-low))
        low = -high
    low, high = math.floor(low), max(math.ceil(high), math.floor(low) + 1)
    return (
        f"Give the two ends of its scale: --map preference={name} --scale a={low},b={high} if {low} most favours the "
        f"first response, or --map preference={name} --scale a={high},b={low} if {high} does"
    )


def review_grades(columns: Mapping[str, str], mapped: Collection[str], cells: Iterable[Any]) -> list[str]:
    """Return notes on a `preference` with no stated scale, or refuse one that is likely to be on another."""
    if not (numbers := numbers_in(cells)) or "winner" in columns:
        return []
    column = columns["preference"]
    named, readings = f"the column {shorten(column)!r}", list_readings(column, numbers)
    has_our_sides = all(columns.get(side, side) in SIDE_FIELDS for side in SIDE_FIELDS)
    # One stray number is a bad row. With several, skipping the bad rows would misread the rest.
    if numbers[0] >= 0 and sum(number not in GRADES for number in numbers) > 1:
        raise BadInput(f"{named} runs from {numbers[0]:g} to {numbers[-1]:g}, not from -3 to 3. {readings}")
    if values.bare(column) in OTHER_SIGN and not has_our_sides:
        raise BadInput(f"{named} does not say which response a negative grade favours. {readings}")
    if numbers[0] >= 0 and numbers[-1] <= STRONGEST and "preference" not in mapped:
        holds = f"holds only {', '.join(f'{number:g}' for number in numbers)}"
        if CODES.issuperset(numbers) and not has_our_sides:
            raise BadInput(f"{named} {holds}, which may be codes for the sides. {readings}")
        if 2 in numbers or len(numbers) > 1:
            return [f"No vote is for B: {named} {holds}, read as grades that favour A. {readings}."]
    if has_our_sides and values.bare(column) == "preference":
        return []
    return [
        f"A positive grade in {named} is read as favouring the first response. "
        "If it favours the second, use --scale a=-3,b=3."
    ]


_PATTERNS = ("{}", "model{}", "response{}", "answer{}", "output{}", "system{}", "{}wins", "{}isbetter", "{}better")
SIDE_WORDS = {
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
    """Normalise a code, so that 1, 1.0 and 1,0 are the same."""
    return re.sub(r"^\+|(?<=\d)[.,]0+$", "", word.strip().lower()).replace(",", ".")


def is_tie(record: dict[str, Any], name: str) -> bool:
    """Read a column that marks the rows whose winner only drew."""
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
    return Verdict(SIDE_WORDS[bare(word)]) if bare(word) in SIDE_WORDS else None


@dataclass(frozen=True)
class Winners:
    """How one file's verdicts are read: what --winners and --scale say, and what its columns are called."""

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
        sides = [(columns[name], name[-1]) for name in SIDE_FIELDS if name in columns]
        named = {(bare(name), side) for column, side in sides for name in (column, re.split("[.:]", column)[-1])}
        clear = {name: side for name, side in named if (name, "a" if side == "b" else "b") not in named}
        return replace(self, columns={k: v for k, v in clear.items() if k not in WINNERS and k[:1].isalpha()})

    def settled(self, verdicts: Iterable[tuple[str, bool]]) -> Self:
        """Learn whether winners are sides or names, from sample winners and whether each names one of its models."""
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
        if side := SIDE_WORDS.get(spelled := bare(word)):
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
