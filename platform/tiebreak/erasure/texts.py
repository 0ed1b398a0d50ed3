"""Finding a text in a project's tables, and removing it from their rows and from the database's files."""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from django.db import connection, models
from django.db.models import Q, QuerySet
from django.db.models.functions import Cast
from django.dispatch import receiver

from tiebreak.backups.models import Backup
from tiebreak.db import bulk
from tiebreak.db.schema import rewrite_files
from tiebreak.files import retraction
from tiebreak.files.drafts import remove_abandoned
from tiebreak.files.kinds import StoredRow
from tiebreak.files.models import Erasure, Import, Imported, RetractedRow, StoredChunk
from tiebreak.images.models import PictureChunk, StoredPicture
from tiebreak.jobs.models import Job
from tiebreak.progress import Progress
from tiebreak.projects.models import AuditEntry, Member, Project
from tiebreak.projects.text_places import Needle, Place, all_places, register, text_erased
from tiebreak.submissions.models import KeyedRequest, withhold_answers
from tiebreak.webhooks.models import Delivery

PAGE = 200

register(
    Place(Project, "guidelines", remarks=["guidelines"], names=["name"], project_path="pk"),
    Place(Member, "members", names=["name"]),
    Place(AuditEntry, "audit entries", remarks=["subject", "reason", "details"]),
    Place(Import, "import reports", remarks=["files", "report"]),
    Place(Erasure, "earlier replacements", remarks=["replacement"]),
    Place(Job, "jobs", remarks=["arguments", "message", "result", "error", "traceback"]),
    Place(Delivery, "webhook deliveries", remarks=["payload", "error"], project_path="webhook__project"),
)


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
        copies = retraction.copies_of(project, place.model).filter(data__icontains=clue)
        for page in bulk.pages(copies, "data", size=PAGE):
            yield from ((retraction.decode_copy(place.model, data), copy) for copy, data in page)


def remove(project: Project, hits: Sequence[Hit], *, keep_rows: bool) -> None:
    """Rewrite or delete the rows. The caller is in a transaction."""
    doomed: dict[type[models.Model], set[int]] = defaultdict(set)
    for hit in hits:
        changes = {**hit.changes, **hit.place.cleared}
        if hit.is_content and not keep_rows:
            doomed[hit.place.model].add(hit.pk)
        elif hit.copy:
            # Only these columns, since another place may have changed others of the same row.
            retraction.change_copy(hit.place.model, hit.copy, changes)
        else:
            hit.place.model._base_manager.filter(pk=hit.pk).update(**changes)
    for model, ids in doomed.items():
        if issubclass(model, Imported):
            _drop_copies(project, model, ids)
        for chunk in bulk.chunks(ids):
            bulk.delete(model._base_manager.filter(pk__in=bulk.listed(chunk)))


@receiver(text_erased)
def forget_answers(project: Project, **_: Any) -> None:
    withhold_answers(project)


def backups_since(moment: datetime) -> list[dict[str, Any]]:
    """List the backups that may hold a text which arrived at `moment`."""
    # The time of an older backup is known only to the second.
    found = Backup.objects.filter(created__gte=moment.replace(microsecond=0)).order_by("created")
    return [{"file": one.file, "created": one.created.isoformat()} for one in found]


def compact(progress: Progress) -> None:
    """Rewrite the database's files, since a deleted row stays in them until its space happens to be used again."""
    remove_abandoned(Path(tempfile.gettempdir()))
    if connection.in_atomic_block:
        # Neither database can do it inside a transaction, and the caller's may yet be rolled back.
        return
    progress(0, None, "Rewriting the database's files")
    others = [RetractedRow, StoredChunk, StoredPicture, PictureChunk, KeyedRequest]
    models = [place.model for place in all_places()] + others
    rewrite_files([model._meta.db_table for model in models], progress)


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
