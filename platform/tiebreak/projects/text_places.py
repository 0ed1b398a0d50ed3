"""The places where a project stores users' texts, and how a text is found and replaced in their values.

An app registers a `Place` for each such table. `tiebreak.erasure` searches them all.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import models
from django.db.models import QuerySet
from django.dispatch import Signal

from tiebreak.apps import app_position
from tiebreak.chat import to_json
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project
from tiebreak.text import PICTURE, PICTURE_KEY, storable

MIN_LENGTH, MAX_LENGTH = 3, 10_000
# What stands for an erased text: the first of these that does not hold it.
MARKS = ("[erased]", "***")
# An excerpt that ends in an ellipsis gives the text away if it has this much of its start.
EXCERPT_PREFIX = 8
# Our own JSON is built of keys such as these, and of the values under KEYS_OF_STRUCTURE. Replacing one would break it.
STRUCTURAL_KEY = re.compile("[a-z_]+")
KEYS_OF_STRUCTURE = ("role", "type", "kind")
# A shorter number in our own JSON is likelier to be one of our ids or counts.
MIN_DIGITS = 7
# Under these keys, the keys and numbers are the user's too.
USER_DATA_KEYS = ("arguments", "parameters", "properties", "metadata", "richContext")

# Sent with `project` and `models`, the tables that held the text, in the transaction that removes it.
text_erased = Signal()


class Needle:
    """A text to find and replace, whatever its case, its white space and the way its accents are written."""

    def __init__(self, text: str, replacement: str | None = None, *, whole: bool = False) -> None:
        """With `whole`, a value matches only if it is nothing but the text."""
        text = unicodedata.normalize("NFC", text.strip())
        spellings = {text, unicodedata.normalize("NFD", text)}
        # A tool call's arguments are JSON inside JSON.
        escaped = {json.dumps(one, ensure_ascii=only)[1:-1] for one in spellings for only in (True, False)} - spellings
        plain, quoted = ("|".join(map(_with_any_spacing, sorted(some))) or "(?!)" for some in (spellings, escaped))
        either = f"(?:{plain}|(?P<escaped>{quoted}))"
        self.pattern = re.compile(rf"\A\s*{either}\s*\Z" if whole else either, re.IGNORECASE)
        mark = next(one for one in MARKS if not self.pattern.search(one))
        self.removes, self.whole = replacement is None, whole
        self.replacement = mark if replacement is None else storable(replacement).replace(PICTURE, "")
        self.line = " ".join(text.split())
        start = self.line[:EXCERPT_PREFIX]
        self.excerpt = re.compile(f"{re.escape(start)}[^…]{{0,{len(self.line)}}}…", re.IGNORECASE)
        # Every spelling and every excerpt has this, so the database can narrow a search by it.
        self.clue = max(re.findall("[A-Za-z0-9]+", start), key=len, default="")

    @classmethod
    def checked(cls, text: str, replacement: str | None) -> "Needle":
        if not MIN_LENGTH <= len(text.replace(PICTURE, "").strip()) <= MAX_LENGTH or text != storable(text):
            raise BadInput(f"Give a text of {MIN_LENGTH} to {MAX_LENGTH:,} characters.", field="containing")
        needle = cls(text, replacement)
        if needle.pattern.search(needle.replacement):
            raise BadInput(f"The replacement, {needle.replacement}, holds the text. Give another.", field="replace")
        return needle

    def replace(self, value: Any, *, theirs: bool = False) -> Any:
        """Return a text, or any JSON value, with the replacement wherever the text stood.

        With `theirs`, all of the value is the user's, so its keys and numbers are searched too.
        """
        return _rewrite(value, self._in_text, theirs)

    def scrub(self, value: Any, *, theirs: bool = False, spared: Collection[str] = ()) -> Any:
        """Do as `replace` does, and also where an excerpt has cut the text short. Texts in `spared` stay."""

        def change(text: str) -> str:
            return text if text in spared else self.excerpt.sub(self._in_excerpt, self._in_text(text))

        return _rewrite(value, change, theirs)

    def _in_text(self, text: str) -> str:
        escaped = json.dumps(self.replacement, ensure_ascii=False)[1:-1]

        def instead(found: re.Match[str]) -> str:
            # Pictures keep their places.
            marks = "" if self.whole else PICTURE * found[0].count(PICTURE)
            return marks + (escaped if found["escaped"] else self.replacement)

        # A replacement may join what stood round it into the text again.
        for _ in range(len(text)):
            text, count = self.pattern.subn(instead, text)
            if not count:
                break
        return text

    def _in_excerpt(self, found: re.Match[str]) -> str:
        return f"{self.replacement}…" if self.line.lower().startswith(found[0][:-1].lower()) else found[0]


def _with_any_spacing(text: str) -> str:
    return r"\s+".join(map(re.escape, text.split()))


def _rewrite(value: Any, change: Callable[[str], str], theirs: bool) -> Any:
    if isinstance(value, dict):
        return {
            key if not theirs and STRUCTURAL_KEY.fullmatch(key) else change(key): (
                item
                if not theirs and key in KEYS_OF_STRUCTURE and STRUCTURAL_KEY.fullmatch(str(item))
                else _rewrite(item, change, theirs or key in USER_DATA_KEYS)
            )
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_rewrite(item, change, theirs) for item in value]
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if is_number and (theirs or (isinstance(value, int) and len(str(value)) >= MIN_DIGITS)):
        return value if (new := change(str(value))) == str(value) else new
    return change(value) if isinstance(value, str) and not PICTURE_KEY.fullmatch(value) else value


@dataclass(frozen=True)
class Place:
    """A table that may hold users' texts, and what an erasure does to each of its columns."""

    model: type[models.Model]
    # What a report calls its rows.
    label: str
    # Columns that are the row's subject. If one holds the text, the row is deleted, unless the text is replaced.
    content: Sequence[str] = ()
    # Columns that lose the text while the row stays.
    remarks: Sequence[str] = ()
    # Remarks that are a work of their own, and no use with a gap. Unless the text is replaced, one that holds it is
    # emptied, and so are the columns that describe it.
    works: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Columns that identify something, so they are reported and left unchanged.
    names: Sequence[str] = ()
    # Those of the columns that hold JSON as text.
    as_json: Sequence[str] = ()
    # Those whose JSON is all the user's, with its keys and numbers.
    theirs: Sequence[str] = ()
    # Those whose JSON may hold the keys of pictures. A picture is kept for as long as one of these does.
    pictures: Sequence[str] = ()
    # Whether its remarks quote models' names, of which those still in use stay.
    quotes_names: bool = False
    # Columns that are made from the text, and what they become when it changes.
    cleared: Mapping[str, Any] = field(default_factory=dict)
    project_path: str = "project"
    # The kinds of trained version that learn from its rows.
    teaches: Sequence[str] = ()
    # The columns that they read, if not all.
    learned: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        return [*self.content, *self.remarks]

    def rows(self, project: Project) -> QuerySet[Any]:
        return self.model._base_manager.filter(**{self.project_path: project.pk})

    def changes(self, needle: Needle, row: dict[str, Any], in_use: Collection[str] = ()) -> dict[str, Any]:
        """Return the columns of `row` that hold the text, with their new values."""
        changed = ((name, self._changed(needle, name, row[name], in_use)) for name in self.columns if row.get(name))
        changes = {name: new for name, new in changed if new != row[name]}
        for work in self.works.keys() & changes.keys() if needle.removes else ():
            changes |= {name: "" for name in (work, *self.works[work]) if name in row}
        return changes

    def is_content(self, changes: dict[str, Any]) -> bool:
        return not changes.keys().isdisjoint(self.content)

    def _changed(self, needle: Needle, column: str, stored: Any, in_use: Collection[str]) -> Any:
        value, theirs = json.loads(stored) if column in self.as_json else stored, column in self.theirs
        if column in self.content:
            new = needle.replace(value, theirs=theirs)
        else:
            new = needle.scrub(value, theirs=theirs, spared=in_use if self.quotes_names else ())
        if new == value:
            return stored
        if column in self.as_json:
            return to_json(new)
        limit = getattr(self.model._meta.get_field(column), "max_length", None)
        return new[:limit] if isinstance(new, str) else new


_places: list[Place] = []


def register(*places: Place) -> None:
    _places.extend(places)


def all_places() -> list[Place]:
    """Return the places in the order of their models' apps, and within an app as they were registered."""
    return sorted(_places, key=lambda place: app_position(place.model.__module__))
