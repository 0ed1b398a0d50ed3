"""The tables that may hold users' texts, finding a text in them, and removing it."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from django.db import models
from django.db.models import Q, QuerySet
from django.db.models.functions import Cast
from django.utils.module_loading import autodiscover_modules

from tiebreak import bulk
from tiebreak.chat import to_json
from tiebreak.erasure.needle import Needle
from tiebreak.files import retraction
from tiebreak.files.kinds import StoredRow
from tiebreak.files.models import Erasure, Import, Imported
from tiebreak.jobs.models import Job
from tiebreak.projects.models import AuditEntry, Member, Project
from tiebreak.webhooks.models import Delivery

PAGE = 200


@dataclass(frozen=True)
class Place:
    model: type[models.Model]
    # What a report calls its rows.
    label: str
    # A row is about what these columns say, so it goes with the text, unless the text is replaced.
    content: Sequence[str] = ()
    # These lose the text, and the row stays.
    remarks: Sequence[str] = ()
    # These are what things are known by, so they are only reported.
    names: Sequence[str] = ()
    # Those of the columns that hold JSON as text.
    as_json: Sequence[str] = ()
    # Those whose JSON is all the user's, with its keys and numbers.
    theirs: Sequence[str] = ()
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

    def changes(self, needle: Needle, row: StoredRow, in_use: Collection[str] = ()) -> StoredRow:
        """Return the columns of `row` that hold the text, with their new values."""
        changed = ((name, self._changed(needle, name, row[name], in_use)) for name in self.columns if row.get(name))
        return {name: new for name, new in changed if new != row[name]}

    def is_content(self, changes: StoredRow) -> bool:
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


@dataclass(frozen=True)
class Hit:
    """A row that holds the text."""

    place: Place
    row: StoredRow
    # The columns that would change, with their new values.
    changes: StoredRow
    # Whether the row is about the text, and does not just mention it.
    is_content: bool
    # The id of the `RetractedRow`, if this is a retracted import's copy.
    copy: int | None = None

    @property
    def pk(self) -> int:
        return int(self.row[self.place.model._meta.pk.attname])


_places = [
    Place(Project, "guidelines", remarks=["guidelines"], names=["name"], project_path="pk"),
    Place(Member, "members", names=["name"]),
    Place(AuditEntry, "audit entries", remarks=["subject", "reason", "details"]),
    Place(Import, "import reports", remarks=["files", "report"]),
    Place(Erasure, "earlier replacements", remarks=["replacement"]),
    Place(Job, "jobs", remarks=["arguments", "message", "result", "error", "traceback"]),
    Place(Delivery, "webhook deliveries", remarks=["payload", "error"], project_path="webhook__project"),
]


def register(*places: Place) -> None:
    _places.extend(places)


@cache
def all_places() -> Sequence[Place]:
    autodiscover_modules("erasure")
    return _places


def find(project: Project, place: Place, needle: Needle, in_use: Collection[str] = ()) -> Iterator[Hit]:
    """Yield the rows of one place that hold the text, with the copies that retracted imports keep of them."""
    if not place.columns:
        return
    rows = _with_clue(place.rows(project), place.columns, needle)
    for row, copy in rows_with_copies(project, place, rows, needle.clue):
        if changes := place.changes(needle, row, in_use):
            yield Hit(place, row, changes, place.is_content(changes), copy)


def count_names(project: Project, place: Place, needle: Needle) -> int:
    """Count the distinct names in one place that hold the text."""
    return sum(
        needle.replace(name) != name
        for column in place.names
        for name in _with_clue(place.rows(project), [column], needle).values_list(column, flat=True).distinct()
    )


def rows_with_copies(
    project: Project, place: Place, rows: QuerySet[Any], clue: str
) -> Iterator[tuple[StoredRow, int | None]]:
    """Yield `rows`, and then the place's retracted rows that have `clue` somewhere, each with the id of its copy."""
    names = [one.attname for one in place.model._meta.concrete_fields if not isinstance(one, models.BinaryField)]
    for page in bulk.pages(rows, *names, size=PAGE):
        yield from ((dict(zip(names, values, strict=True)), None) for _, *values in page)
    if issubclass(place.model, Imported):
        for page in bulk.pages(
            retraction.copies_of(project, place.model).filter(data__icontains=clue), "data", size=PAGE
        ):
            yield from ((retraction.decode(place.model, data), copy) for copy, data in page)


def remove(project: Project, hits: Sequence[Hit], *, keep_rows: bool) -> None:
    """Rewrite or delete the rows. The caller is in a transaction."""
    doomed: dict[type[models.Model], set[int]] = defaultdict(set)
    for hit in hits:
        changes = {**hit.changes, **hit.place.cleared}
        if hit.is_content and not keep_rows:
            doomed[hit.place.model].add(hit.pk)
        elif hit.copy:
            retraction.rewrite_copy(hit.copy, hit.row | changes)
        else:
            hit.place.model._base_manager.filter(pk=hit.pk).update(**changes)
    for model, ids in doomed.items():
        if issubclass(model, Imported):
            _drop_copies(project, model, ids)
        for chunk in bulk.chunks(ids):
            bulk.delete(model._base_manager.filter(pk__in=bulk.listed(chunk)))


def _with_clue(rows: QuerySet[Any], columns: Sequence[str], needle: Needle) -> QuerySet[Any]:
    texts = {f"text_of_{name}": Cast(name, models.TextField()) for name in columns}
    holding: QuerySet[Any] = rows.alias(**texts).filter(
        Q(*((f"{name}__icontains", needle.clue) for name in texts), _connector=Q.OR)
    )
    return holding


def _drop_copies(project: Project, model: type[Imported], ids: Collection[int]) -> None:
    """Delete the retracted copies of these rows, and of all that refers to them."""
    for key in bulk.references(model):
        if issubclass(key.model, Imported) and (
            children := retraction.copies_pointing_at(project, key.model, **{key.attname: ids})
        ):
            _drop_copies(project, key.model, children)
    for chunk in bulk.chunks(ids):
        bulk.delete(retraction.copies_of(project, model).filter(row__in=chunk))
