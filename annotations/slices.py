"""Slices of a study's votes: the fields and values behind `--where` and `--by`.

It imports no Django, so that a file and a project are sliced by the same rules.
"""

import re
from abc import ABC, abstractmethod
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import orjson

from annotations.formats.metadata import without_voter
from tiebreak.chat import plain_text
from tiebreak.errors import BadInput, unknown_name
from tiebreak.text import shorten, without_names

FIELDS = ("category", "annotator", "import", "turns", "length")
METADATA = "metadata."
# The value of a vote that has none.
NONE = "(none)"
# A prompt of fewer characters than these, over all its messages, is short or medium.
SHORT, MEDIUM = 200, 1000
LENGTHS = ("short", "medium", "long")
MAX_FILTERS, MAX_SLICES = 100, 500
WHERE_HELP = (
    "Use only the votes with this value. A FIELD is category, annotator, import, turns, length or metadata.KEY. "
    "Repeat it: values of one field are alternatives, and different fields must all match."
)
BY_HELP = "Also rank within each value of this field. May be repeated."
WHOLE_FLOAT = re.compile(r"-?\d+\.0")

# The values that each field may have.
Where = Mapping[str, Sequence[str]]
# The ids of the votes that have each value. A vote with a list of tags is under each of them.
Groups = dict[str, Sequence[int]]


def parse_where(filters: Iterable[str], *, field: str = "where") -> dict[str, list[str]]:
    """Read FIELD=VALUE filters. Whether the votes have such fields and values is for `Slicer.select` to say."""
    where: dict[str, list[str]] = {}
    for count, one in enumerate(filters):
        name, _, value = (part.strip() for part in one.partition("="))
        # An unset variable in a script must not pass for "no filter".
        if not name or not value:
            raise BadInput(f"Give a filter as FIELD=VALUE, such as category=safety, not {shorten(one)!r}.", field=field)
        if count == MAX_FILTERS:
            raise BadInput(f"Give at most {MAX_FILTERS} filters.", field=field)
        where.setdefault(name, []).append(_label(value) if name.startswith(METADATA) else value)
    return where


def describe_where(where: Where) -> str:
    return " and ".join(f"{field} is {' or '.join(values)}" for field, values in where.items())


def may_name_people(fields: Iterable[str]) -> bool:
    return any(field == "annotator" or field.startswith(METADATA) for field in fields)


def masked(aliases: Mapping[str, str], field: str, value: str) -> str:
    """Return a field's value with `aliases` in place of annotators' names."""
    if field == "annotator":
        return aliases.get(value, value)
    # A column of metadata may hold a name again.
    if field.startswith(METADATA) and not value.isdigit():
        return aliases.get(value) or without_names(value, aliases)
    return value


class Slicer(ABC):
    """Groups some votes by their fields. A subclass reads the facts, and says what a vote's id is."""

    # All the study's votes, if these are only some. A value that only they have is known, and selects nothing here.
    wider: "Slicer | None" = None

    def __init__(self) -> None:
        self._groups: dict[str, Groups] = {}

    @abstractmethod
    def facts(self, field: str) -> Iterable[tuple[Any, ...]]:
        """Yield each vote's id with its facts, once or more. `field` is one of FIELDS, or "metadata".

        category, annotator, import: the value, which is None or empty if there is none.
        metadata: that of the comparison, of the vote, and of the first vote on the comparison, as JSON or empty. The
            last is given only for a ruling, and for a vote on texts that has none of its own.
        length: the characters in the prompt's `text` or None, and its `chat`.
        turns: the same two, and then the three of metadata, where a log without texts has its column `turn`.
        """

    def groups(self, field: str) -> Groups:
        """Return the votes under each value of a field, with the values in their natural order."""
        if field not in self._groups:
            found: dict[str, array[int]] = defaultdict(lambda: array("q"))
            if read := _reader(field):
                values_of = lru_cache(4096)(read)
                for vote, *facts in self.facts(field.partition(".")[0]):
                    for value in values_of(*facts) or (NONE,):
                        found[value].append(vote)
            self._groups[field] = {value: found[value] for value in sorted(found, key=partial(_order, field))}
        return self._groups[field]

    def select(self, where: Where, *, field: str = "where") -> set[int] | None:
        """Return the votes that pass the filters, or None if there are none. An unknown field or value is an error."""
        chosen: set[int] | None = None
        for name, values in where.items():
            for value in values:
                self.check(name, value, field=field)
            passing = {vote for value in values for vote in self.groups(name).get(value, ())}
            chosen = passing if chosen is None else chosen & passing
        return chosen

    def split(self, by: str, among: set[int] | None = None, *, field: str = "by") -> Groups:
        """Return the slices of a field that hold any of the votes `among`, which is what `select` gave."""
        self.check(by, field=field)
        groups = self.groups(by)
        if among is not None:
            groups = {
                value: kept for value, votes in groups.items() if (kept := [one for one in votes if one in among])
            }
        if len(groups) > MAX_SLICES:
            raise BadInput(
                f"{shorten(by)} has {len(groups):,} values, and at most {MAX_SLICES} can be shown.", field=field
            )
        return groups

    def check(self, name: str, value: str = "", *, field: str) -> None:
        """Raise `BadInput` with the known ones, unless some vote has this field and, if one is given, this value."""
        groups = self.groups(name)
        if groups.keys() - {NONE} and (not value or value in groups or (name == "length" and value in LENGTHS)):
            return
        if self.wider:
            self.wider.check(name, value, field=field)
        elif groups.keys() - {NONE}:
            raise unknown_name(name, value, LENGTHS if name == "length" else groups, field=field)
        elif name in FIELDS:
            known = ", ".join(self.fields()) or "none"
            raise BadInput(f"No vote has a value for {name}. The fields with values are: {known}.", field=field)
        else:
            raise unknown_name("field", name, self.fields(), field=field)

    def fields(self) -> list[str]:
        """Return the fields for which some vote has a value."""
        keys_of = lru_cache(4096)(lambda *stored: tuple(_flatten(_merge(*stored))))
        keys = {key for _, *stored in self.facts("metadata") for key in keys_of(*stored)}
        return [
            *(name for name in FIELDS if self.groups(name).keys() - {NONE}),
            *(METADATA + key for key in sorted(keys)),
        ]

    def values(self) -> dict[str, list[str]]:
        """Return the values of each of `fields`. It reads the metadata once, and holds all that is distinct in it."""
        documents = [_flatten(_merge(*stored)) for stored in {tuple(stored) for _, *stored in self.facts("metadata")}]
        found: dict[str, set[str]] = defaultdict(set)
        for document in documents:
            for key, values in document.items():
                found[key].update(values)
        for key, uses in Counter(key for document in documents for key in document).items():
            found[key].update([NONE] if uses < len(documents) else [])
        return {
            **{name: list(self.groups(name)) for name in FIELDS if self.groups(name).keys() - {NONE}},
            **{METADATA + key: sorted(found[key], key=partial(_order, METADATA)) for key in sorted(found)},
        }


def _reader(field: str) -> Callable[..., Sequence[str]] | None:
    """Return the function from a vote's facts to its values, or None if there is no such field."""
    if field.startswith(METADATA):
        return partial(_metadata_values, field.removeprefix(METADATA))
    special = {"length": _length, "turns": _turns}
    return special.get(field, lambda value: (str(value),) if value else ()) if field in FIELDS else None


def _length(characters: int | None, chat: str) -> Sequence[str]:
    if characters is None:
        return ()
    size = sum(len(plain_text(message)) for message in orjson.loads(chat)) if chat else characters
    return (LENGTHS[(size >= SHORT) + (size >= MEDIUM)],)


def _turns(characters: int | None, chat: str, *metadata: str) -> Sequence[str]:
    if characters is None:
        return _metadata_values("turn", *metadata)
    return (str(sum(message["role"] == "user" for message in orjson.loads(chat)) if chat else 1),)


def _metadata_values(key: str, *stored: str) -> Sequence[str]:
    return _flatten(_merge(*stored)).get(key, ())


def _merge(of_comparison: str, own: str, of_first_vote: str | None) -> dict[str, Any]:
    # A file with votes leaves its metadata on them, and what it says of the prompt holds for later votes too.
    stored = (of_comparison, without_voter(of_first_vote, "") if of_first_vote else own)
    documents = (orjson.loads(one) for one in stored if one)
    return {key: value for one in documents if isinstance(one, dict) for key, value in one.items() if value is not None}


def _flatten(document: dict[str, Any]) -> dict[str, Sequence[str]]:
    """Return the values under each key that has any. A nested key is a path with dots."""

    def leaves(inner: dict[str, Any], path: str) -> Iterator[tuple[str, Sequence[str]]]:
        for key, value in inner.items():
            if isinstance(value, dict):
                yield from leaves(value, f"{path}{key}.")
            else:
                items = value if isinstance(value, list) else [value]
                labels = (_label(one) for one in items if isinstance(one, str | int | float))
                yield path + key, tuple(dict.fromkeys(filter(None, labels)))

    return {key: values for key, values in leaves(document, "") if values}


def _label(value: str | float) -> str:
    """Spell a value the same whether a spreadsheet or JSON held it."""
    text = str(value).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.removesuffix(".0") if WHOLE_FLOAT.fullmatch(text) else text


def _order(field: str, value: str) -> tuple[Any, ...]:
    place = LENGTHS.index(value) if field == "length" and value in LENGTHS else 0
    return value == NONE, place, re.sub(r"\d+", lambda digits: digits[0].zfill(20), value.casefold()), value
