"""A rate, as the environment gives it. It imports no Django, since the settings use it."""

import re
from dataclasses import dataclass

UNITS = {"s": 1, "m": 60, "h": 3600}
_RATE = re.compile(r"([1-9][0-9]{0,8})/([1-9][0-9]{0,3})?([smh])")


@dataclass(frozen=True)
class Rate:
    """`count` may come at once, and the allowance then refills evenly over `seconds`."""

    count: int
    seconds: int


def parse_rate(text: str) -> Rate | None:
    """None for `off`."""
    text = text.strip().lower()
    if text == "off":
        return None
    if not (found := _RATE.fullmatch(text)):
        raise ValueError("give a count and a period in s, m or h, such as 600/m or 200/10m, or else off")
    return Rate(int(found[1]), int(found[2] or 1) * UNITS[found[3]])
