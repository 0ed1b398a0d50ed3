"""Text that both databases and every export can hold."""

import re
from collections.abc import Mapping

# NUL, which PostgreSQL refuses, and halves of surrogate pairs, which UTF-8 cannot encode.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def tally(counts: Mapping[str, int]) -> str:
    """Spell counts under plural names as "votes 12, prompts 3", without those that are 0."""
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count) or "no rows"


def shorten(value: object, limit: int = 60) -> str:
    """One short line, for messages and lists."""
    text = " ".join(str(value)[: limit * 4].split())
    return storable(text if len(text) <= limit else text[: limit - 1] + "…")
