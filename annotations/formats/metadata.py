"""Which metadata passes from rows to the comparisons that are made of their responses. It is all JSON as text."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tiebreak.chat import to_json

VOTERS = "annotator|rater|worker|judge|labell?er|reviewer|voter|evaluator|participant|respondent|curator"
ABOUT_THE_VOTER = re.compile(rf"(?:^|[\W_]|(?=[A-Z]))(?i:{VOTERS}|judgment|simulated)")
# A name this short is in other texts by chance.
SHORT_NAME = 2


@lru_cache(256)
def for_comparison(prompt: str, a: str, b: str) -> str:
    """Return a prompt's metadata with whatever its two responses agree on."""
    return _stored(_object(prompt) | _agreed([_object(a), _object(b)]))


def common(stored: Iterable[str]) -> str:
    """Return what all of these say alike."""
    return _stored(_agreed([*map(_object, dict.fromkeys(stored))]))


@lru_cache(256)
def without_voter(stored: str, name: str) -> str:
    """Leave out what a vote's metadata says of its voter: it is untrue of others, and anonymising would miss it."""

    def is_theirs(key: str, value: Any) -> bool:
        is_named = name.casefold() in to_json(value).casefold() if len(name) > SHORT_NAME else value == name
        return is_named or bool(ABOUT_THE_VOTER.search(key))

    return _stored({key: value for key, value in _object(stored).items() if not is_theirs(key, value)})


def _agreed(objects: list[dict[str, Any]]) -> dict[str, Any]:
    found = {}
    for key in objects[0] if objects else ():
        given: list[Any] = [one.get(key) for one in objects]
        if all(isinstance(one, dict) for one in given):
            if inner := _agreed(given):
                found[key] = inner
        elif None not in given and len(set(map(_spelling, given))) == 1:
            found[key] = given[0]
    return found


def _spelling(value: Any) -> str:
    """Spell a value alike whether a spreadsheet or JSON held it."""
    return str(value).casefold().removesuffix(".0")


def _object(stored: str) -> dict[str, Any]:
    value = json.loads(stored) if stored else None
    return value if isinstance(value, dict) else {}


def _stored(value: dict[str, Any]) -> str:
    return to_json(value) if value else ""
