"""Text that is safe to store in either database, and to show in a message or on a terminal."""

import re
from collections.abc import Mapping
from typing import Any

# NUL, which PostgreSQL refuses, and halves of surrogate pairs, which UTF-8 cannot encode.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Unicode's object replacement character, which stands in a text where its message has a picture.
PICTURE = "\ufffc"
# What names a stored picture: a hash, its width and its height. It is hashed into other keys, so it cannot change.
PICTURE_KEY = re.compile(r"picture-[0-9a-f]{32}-[0-9]{1,8}x[0-9]{1,8}")


def storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def storable_values(value: Any) -> Any:
    """Apply `storable` to every key and text in a JSON value."""
    if isinstance(value, dict):
        return {storable(key): storable_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable_values(item) for item in value]
    return storable(value) if isinstance(value, str) else value


def printable(value: object) -> str:
    """Replace control characters, so that a user's text cannot send commands to the terminal."""
    return CONTROL_CHARACTERS.sub("\ufffd", str(value))


def without_names(text: str, instead: Mapping[str, str]) -> str:
    """Replace each name that stands as a word. One of two letters must match in case, and shorter ones stay."""
    lower = text.lower()
    present = [name for name in instead if name.lower() in lower and (len(name) > 2 or name[1:].isalpha())]
    if not present:
        return text
    present.sort(key=len, reverse=True)
    names = "|".join(f"((?i:{re.escape(name)}))" if len(name) > 2 else f"({re.escape(name)})" for name in present)
    pattern = rf"(?<![A-Za-z0-9])(?:{names})(?![A-Za-z0-9])"
    return re.sub(pattern, lambda found: instead[present[(found.lastindex or 1) - 1]], text)


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def tally(counts: Mapping[str, int]) -> str:
    """Spell counts under plural names as "votes 12, prompts 3", without those that are 0."""
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count) or "no rows"


def shorten(value: object, limit: int = 60) -> str:
    """Return the value as one line of at most `limit` characters, for messages and lists."""
    text = " ".join(str(value)[: limit * 4].replace(PICTURE, " [picture] ").split())
    return storable(text if len(text) <= limit else text[: limit - 1] + "…")
