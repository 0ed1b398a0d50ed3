"""The names that a filter may take in a project, so that a misspelt one is an error and not an empty answer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Model, QuerySet

from tiebreak.errors import unknown_name
from tiebreak.projects.models import Project

# An error looks for a close match among this many names of each source.
MAX_NAMES = 500
Source = Callable[[Project], Iterable[str]]


class Vocabulary:
    """The names that any of the sources gives. Another app may append to `sources`."""

    def __init__(self, noun: str, *sources: Source) -> None:
        self.noun, self.sources = noun, list(sources)

    def check(self, project: Project, name: str, *, field: str) -> None:
        """Raise `BadInput` with the known names, unless this one is among them. An empty name filters nothing."""
        if name and not any(name in source(project) for source in self.sources):
            known = {one for source in self.sources for one in source(project)}
            raise unknown_name(self.noun, name, sorted(known), field=field)


def fixed(*names: str) -> Source:
    return lambda project: names


def stored(model: type[Model], column: str) -> Source:
    """Return a source of the values that the project's rows have in this column."""
    return lambda project: _Column(model._default_manager.filter(project=project), column)


@dataclass(frozen=True)
class _Column:
    rows: QuerySet[Any]
    name: str

    def __contains__(self, value: str) -> bool:
        return self.rows.filter(**{self.name: value}).exists()

    def __iter__(self) -> Iterator[str]:
        values = self.rows.exclude(**{self.name: ""}).order_by(self.name).values_list(self.name, flat=True)
        return iter(values.distinct()[:MAX_NAMES])
