"""Numbers as verdicts: a scale that the user states, and doubts about a column without one. It imports no Django."""

import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from shlex import quote
from typing import Any, Self

from annotations.formats.phrases import Verdict
from annotations.votes import STRONGEST, WINNERS
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.text import shorten

OUR_SIDES = ("response_a", "response_b", "model_a", "model_b")
GRADES = range(-STRONGEST, STRONGEST + 1)
CODES = {0, 1, 2}
# HelpSteer's columns, in which a negative grade favours the first response.
OTHER_SIGN = ("overallpreference", "preferencestrength")
LARGEST = 10**9
# In grades. It absorbs the rounding of a judge's probabilities.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Scale:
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
    has_our_sides = all(columns.get(side, side) in OUR_SIDES for side in OUR_SIDES)
    # One stray number is a bad row. With several, skipping the bad rows would misread the rest.
    if numbers[0] >= 0 and sum(number not in GRADES for number in numbers) > 1:
        raise BadInput(f"{named} runs from {numbers[0]:g} to {numbers[-1]:g}, not from -3 to 3. {readings}")
    if values.bare(column) in OTHER_SIGN and not has_our_sides:
        raise BadInput(f"{named} does not say which response a negative grade favours. {readings}")
    if CODES.issuperset(numbers) and "preference" not in mapped:
        holds = f"holds only {', '.join(f'{number:g}' for number in numbers)}"
        if not has_our_sides:
            raise BadInput(f"{named} {holds}, which may be codes for the sides. {readings}")
        if 2 in numbers or len(numbers) > 1:
            return [f"No vote is for B: {named} {holds}, read as grades that favour A. {readings}."]
    if has_our_sides and values.bare(column) == "preference":
        return []
    return [
        f"A positive grade in {named} is read as favouring the first response. "
        "If it favours the second, use --scale a=-3,b=3."
    ]
