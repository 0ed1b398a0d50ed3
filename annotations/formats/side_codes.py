"""Tells a `preference` of grades from one of codes for the sides, such as 1 and 2. It imports no Django."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from shlex import quote
from typing import Any

from annotations.votes import STRONGEST
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.text import shorten

OUR_SIDES = ("response_a", "response_b", "model_a", "model_b")
CODES = {0, 1, 2}


def may_hold_codes(columns: Mapping[str, str], mapped: Collection[str]) -> bool:
    """Only a file that names its sides as we do, or a user who maps the column, vouches for our scale."""
    if "preference" not in columns or "preference" in mapped or "winner" in columns:
        return False
    return any(columns.get(side, side) not in OUR_SIDES for side in OUR_SIDES)


def grade_of(record: dict[str, Any], name: str) -> int | None:
    """None also for a bad value, which is refused with its row."""
    with suppress(BadInput):
        return values.whole_number(record, name, -STRONGEST, STRONGEST)
    return None


def refuse_codes(column: str, grades: Collection[int | None]) -> None:
    found = sorted({grade for grade in grades if grade is not None})
    if found and CODES.issuperset(found):
        name = shorten(column)
        example = "0=a,1=b" if 0 in found and 2 not in found else "1=a,2=b" + ",0=tie" * (0 in found)
        raise BadInput(
            f"the column {name!r} holds only {', '.join(map(str, found))}, which may be codes for the sides. "
            f"Say what each means, as in --map winner={quote(name)} --winners {example}. "
            f"If they are grades from -3 to 3, positive for the first side, use --map preference={quote(name)}"
        )
