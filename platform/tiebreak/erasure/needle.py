"""Finds a text however it is stored, and replaces it. It imports no Django."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.text import storable

MIN_LENGTH, MAX_LENGTH = 3, 10_000
# What stands for an erased text: the first of these that does not hold it.
MARKS = ("[erased]", "***")
# An excerpt that ends in an ellipsis gives the text away if it has this much of its start.
TELLING_START = 8
# Our own JSON is built of keys such as these, and of the values under STRUCTURE. Replacing one would break it.
OUR_KEY = re.compile("[a-z_]+")
STRUCTURE = ("role", "type", "kind")
# A shorter number in our own JSON is likelier to be one of our ids or counts.
MIN_DIGITS = 7
# Under these keys, the keys and numbers are the user's too.
THEIRS = ("arguments", "parameters", "properties", "metadata", "richContext")


class Needle:
    """Case, the kind of white space, and the way an accent is written make no difference."""

    def __init__(self, text: str, replacement: str | None = None, *, whole: bool = False) -> None:
        """With `whole`, only a value that is nothing but the text holds it."""
        text = unicodedata.normalize("NFC", text.strip())
        spellings = {text, unicodedata.normalize("NFD", text)}
        # A tool call's arguments are JSON inside JSON.
        escaped = {json.dumps(one, ensure_ascii=only)[1:-1] for one in spellings for only in (True, False)} - spellings
        plain, quoted = ("|".join(map(_loosely, sorted(some))) or "(?!)" for some in (spellings, escaped))
        either = f"(?:{plain}|(?P<escaped>{quoted}))"
        self.pattern = re.compile(rf"\A\s*{either}\s*\Z" if whole else either, re.IGNORECASE)
        mark = next(one for one in MARKS if not self.pattern.search(one))
        self.replacement = mark if replacement is None else storable(replacement)
        self.line = " ".join(text.split())
        start = self.line[:TELLING_START]
        self.excerpt = re.compile(f"{re.escape(start)}[^…]{{0,{len(self.line)}}}…", re.IGNORECASE)
        # Every spelling and every excerpt has this, so the database can narrow a search by it.
        self.clue = max(re.findall("[A-Za-z0-9]+", start), key=len, default="")

    @classmethod
    def checked(cls, text: str, replacement: str | None) -> "Needle":
        if not MIN_LENGTH <= len(text.strip()) <= MAX_LENGTH or text != storable(text):
            raise BadInput(f"Give a text of {MIN_LENGTH} to {MAX_LENGTH:,} characters.", field="containing")
        needle = cls(text, replacement)
        if needle.pattern.search(needle.replacement):
            raise BadInput(f"The replacement, {needle.replacement}, holds the text. Give another.", field="replace")
        return needle

    def replace(self, value: Any, *, theirs: bool = False) -> Any:
        """Return a text, or any JSON value, with the replacement wherever the text stood.

        With `theirs`, none of the value is our own structure.
        """
        return _rewrite(value, self._in_text, theirs)

    def scrub(self, value: Any, *, theirs: bool = False, spared: Collection[str] = ()) -> Any:
        """Do as `replace` does, and also where an excerpt has cut the text short, but not to the texts `spared`."""

        def change(text: str) -> str:
            return text if text in spared else self.excerpt.sub(self._in_excerpt, self._in_text(text))

        return _rewrite(value, change, theirs)

    def _in_text(self, text: str) -> str:
        escaped = json.dumps(self.replacement, ensure_ascii=False)[1:-1]
        # A replacement may join what stood round it into the text again.
        for _ in range(len(text)):
            text, count = self.pattern.subn(lambda found: escaped if found["escaped"] else self.replacement, text)
            if not count:
                break
        return text

    def _in_excerpt(self, found: re.Match[str]) -> str:
        return f"{self.replacement}…" if self.line.lower().startswith(found[0][:-1].lower()) else found[0]


def _loosely(text: str) -> str:
    return r"\s+".join(map(re.escape, text.split()))


def _rewrite(value: Any, change: Callable[[str], str], theirs: bool) -> Any:
    if isinstance(value, dict):
        return {
            key if not theirs and OUR_KEY.fullmatch(key) else change(key): (
                item
                if not theirs and key in STRUCTURE and OUR_KEY.fullmatch(str(item))
                else _rewrite(item, change, theirs or key in THEIRS)
            )
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_rewrite(item, change, theirs) for item in value]
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if is_number and (theirs or (isinstance(value, int) and len(str(value)) >= MIN_DIGITS)):
        return value if (new := change(str(value))) == str(value) else new
    return change(value) if isinstance(value, str) else value
