"""Text that both databases and every export can hold."""

import re

# NUL, which PostgreSQL refuses, and halves of surrogate pairs, which UTF-8 cannot encode.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def shorten(value: object, limit: int = 60) -> str:
    """One short line, for messages and lists."""
    text = " ".join(str(value)[: limit * 4].split())
    return storable(text if len(text) <= limit else text[: limit - 1] + "…")
