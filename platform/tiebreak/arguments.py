"""Refusals of arguments that would otherwise be ignored: unknown names, and repeats. It imports no Django."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any, TypeVar

from tiebreak.errors import BadInput
from tiebreak.text import shorten

NAMES_LISTED = 30
Value = TypeVar("Value")


def unknown_name(noun: str, given: str, known: Iterable[str], *, field: str | None) -> BadInput:
    """Return the error for a name that is not known. It lists those that are, and the likeliest if one is close."""
    names = list(dict.fromkeys(known))
    listed = ", ".join(map(shorten, names[:NAMES_LISTED])) + ", …" * (len(names) > NAMES_LISTED)
    close = get_close_matches(shorten(given), names, n=1)
    guess = f" Did you mean {shorten(close[0])!r}?" if close else ""
    rest = f"The known ones are: {listed}." if names else "There are none here."
    return BadInput(f"There is no {noun} {shorten(given)!r}.{guess} {rest}", field=field)


def check_parameters(
    given: Iterable[tuple[str, list[Any]]], known: Collection[str], repeatable: Collection[str] = ()
) -> None:
    """Refuse an unknown or repeated parameter of a query or form, which is given as `QueryDict.lists()`."""
    for name, values in given:
        if name not in known:
            raise unknown_name("parameter", name, known, field=shorten(name))
        if len(values) > 1 and name not in repeatable:
            raise repeated(name)


def repeated(name: str, *, field: str | None = None) -> BadInput:
    return BadInput(f"{shorten(name)!r} is given more than once. Give it once.", field=field or shorten(name))


def unique_keys(pairs: Iterable[tuple[str, Value]], *, field: str) -> dict[str, Value]:
    """Make a dictionary of KEY=VALUE arguments, in which no value takes the place of another."""
    found: dict[str, Value] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise repeated(key, field=field)
    return found


def refuse_repeats(parser: ArgumentParser) -> None:
    """Make a second use of an option that holds one value an error. Call it before the options are added."""
    for name in (None, "store"):
        parser.register("action", name, _StoreOnce)


class _StoreOnce(Action):
    # The result of the parse that last met this option. Its value cannot tell, since it may equal the default.
    met_in: Namespace | None = None

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        if option_string and self.met_in is namespace:
            raise ArgumentError(self, "it is given more than once; give it once")
        self.met_in = namespace
        setattr(namespace, self.dest, values)
