"""What a log's `winner` says: a side in one of many spellings, or a model's name. It imports no Django."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from annotations.votes import WINNERS
from tiebreak.arguments import unique_keys
from tiebreak.errors import BadInput
from tiebreak.files.values import MISSING, bare, label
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
READINGS = ("names", "sides")
TIED = {"1", "true", "t", "yes", "y", "x", "tie", "draw"}
NOT_TIED = {"0", "false", "f", "no", "n", *MISSING}


def _key(word: str) -> str:
    """1, 1.0 and 1,0 are one code."""
    return re.sub(r"^\+|(?<=\d)[.,]0+$", "", word.strip().lower()).replace(",", ".")


def is_tie(record: dict[str, Any], name: str) -> bool:
    """From a column that marks the rows whose winner did not win."""
    word = _key(label(record, name))
    if word not in TIED and word not in NOT_TIED:
        raise BadInput(f"{name} must be true or false, 1 or 0, or yes or no, not {shorten(word)!r}")
    return word in TIED


@dataclass(frozen=True)
class Winners:
    codes: Mapping[str, str] = field(default_factory=dict)
    # One of READINGS, for logs whose models have names such as A and B, or 1 and 2.
    reading: str = ""

    @classmethod
    def parse(cls, option: str) -> Self:
        """From "0=a,1=b,2=tie", "names" or "sides"."""
        if not option or option in READINGS:
            return cls(reading=option)
        pairs = [part.rpartition("=") for part in option.split(",")]
        if not all(code.strip() and bare(side) in SIDES for code, _, side in pairs):
            raise BadInput(
                f"--winners must be names, sides, or a list such as 0=a,1=b,2=tie,3=both_bad, not {shorten(option)!r}"
            )
        return cls(unique_keys(((_key(code), SIDES[bare(side)]) for code, _, side in pairs), field="winners"), "sides")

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
        return self.codes.get(_key(word)) or SIDES.get(bare(word)) or ("tie" if QUALIFIED_TIE.match(word) else None)

    def side(self, word: str, model_a: str, model_b: str) -> str:
        """One of `votes.WINNERS`."""
        if word in WINNERS and not self.codes and self.reading != "names":
            return word
        side, named = self.as_side(word), _named(word, model_a, model_b)
        if named and self.reading == "names":
            return named
        if side and (named in (None, side) or self.reading == "sides" or word in WINNERS):
            return side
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
        if named:
            return named
        raise BadInput(
            f"winner must be a, b, tie, both_bad or the name of one of the row's models, not {shorten(word)!r}. "
            "Say what other values mean with --winners VALUE=a,VALUE=b"
        )


def _named(word: str, model_a: str, model_b: str) -> str | None:
    for spell in (str, str.casefold):
        for side, model in (("a", model_a), ("b", model_b)):
            if spell(word) == spell(model):
                return side
    return None
