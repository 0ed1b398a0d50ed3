"""The slices of an export: the votes behind each file, and a name for it."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from annotations.exports.selection import Selection
from annotations.slices import parse_where
from annotations.stored_slices import ProjectSlicer
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project

# As `Slicer.facts`, for rows that are not votes. Their ids are negative, so that none is a vote's.
Facts = Callable[[Project, str], Iterable[tuple[Any, ...]]]
NAME_LENGTH = 40


class _RowSlicer(ProjectSlicer):
    def __init__(self, project: Project, added: Sequence[Facts]) -> None:
        super().__init__(project)
        self.added = added

    def facts(self, field: str) -> Iterator[tuple[Any, ...]]:
        yield from super().facts(field)
        for read in self.added:
            yield from read(self.project, field)


def find_slices(project: Project, selection: Selection, added: Sequence[Facts]) -> dict[str, Selection]:
    """Return the selection for each value of `by`, or the only one under "". An unknown field or value is an error."""
    slicer = _RowSlicer(project, added)
    among = slicer.select(parse_where(selection.where))
    if not selection.by:
        return {"": replace(selection, among=None if among is None else frozenset(among))}
    if not (groups := slicer.split(selection.by, among)):
        raise BadInput("No vote passes all the filters, so there is no file to write.", field="where")
    return {value: replace(selection, among=frozenset(votes)) for value, votes in groups.items()}


def file_labels(values: Iterable[str]) -> dict[str, str]:
    """Spell each value as a part of a file's name. No two are alike, even to a file system that ignores case."""
    plain = {
        value: re.sub(r"[^\w-]+", "-", unicodedata.normalize("NFKC", value))[:NAME_LENGTH].strip("-")
        for value in values
    }
    uses = Counter(label.upper().casefold() for label in plain.values())
    return {
        value: label
        if label and uses[label.upper().casefold()] == 1
        else f"{label}+{hashlib.sha256(value.encode()).hexdigest()[:12]}"
        for value, label in plain.items()
    }
