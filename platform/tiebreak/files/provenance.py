"""Which imports brought each row, and the removal of rows that no import in force brings any more."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from tiebreak.db import bulk
from tiebreak.db.locks import exclusive, try_until_commit
from tiebreak.files import pictures
from tiebreak.files.kinds import importer_for
from tiebreak.files.models import HIDDEN, Import, Imported, Provenance, RetractedRow
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project


@contextmanager
def sole_importer(project: Project, progress: Progress = silent) -> Iterator[None]:
    """Hold the project's import lock. Inside, the project has no hidden rows, and no import adds any."""
    with import_lock(project, progress):
        discard_hidden(project)
        yield


def import_lock(project: Project, progress: Progress) -> AbstractContextManager[None]:
    return exclusive(f"import {project.pk}", lambda: progress(0, None, "Waiting for another import"))


def hold_off_imports(project: Project) -> bool:
    """Keep imports from starting until the caller's transaction ends. Returns False if one is under way."""
    return try_until_commit(f"import {project.pk}")


def record(batch: Import, table: str, rows: Iterable[int]) -> None:
    """Note that `batch` brought these rows too."""
    _link((batch.pk, table, row) for row in rows)


def _link(links: Iterable[tuple[int, str, int]]) -> None:
    # Plain SQL, since a file that is imported again makes a link for every row.
    target = f'{Provenance._meta.db_table} (batch_id, "table", "row")'
    with connection.cursor() as cursor:
        for chunk in bulk.chunks(links):
            marks = ", ".join(["(%s, %s, %s)"] * len(chunk))
            cursor.execute(
                f"INSERT INTO {target} VALUES {marks} ON CONFLICT DO NOTHING",
                [value for link in chunk for value in link],
            )


def linked(batch: Import, table: str) -> QuerySet[Any]:
    """Return the primary keys of the rows that `batch` brought, but did not add."""
    return Provenance.objects.filter(batch=batch, table=table).values("row")


def standing_links(table: str) -> QuerySet[Provenance]:
    """Return a subquery for the links of the outer row to imports that are in force."""
    hidden = Import.objects.filter(HIDDEN)
    return Provenance.objects.filter(table=table, row=OuterRef("pk")).exclude(batch__in=hidden)


def brought_by(batch: Import, model: type[Imported]) -> QuerySet[Any]:
    return model.with_hidden.filter(Q(batch=batch) | Q(pk__in=linked(batch, model.table())))


def inherit(model: type[Imported], merged: Mapping[int, int]) -> None:
    """Before rows are merged, link the imports that brought each key of `merged` to its value, the row that stays."""
    for chunk in bulk.chunks(merged):
        first = model.with_hidden.filter(pk__in=chunk).exclude(batch=None).values_list("batch", "pk")
        again = Provenance.objects.filter(table=model.table(), row__in=chunk)
        pairs = [*first, *again.values_list("batch", "row")]
        again.delete()
        _link((batch, model.table(), merged[row]) for batch, row in pairs)


def reassign_needed_rows(batch: Import, rows: QuerySet[Any]) -> int:
    """Move those of a hidden import's rows that are still needed out of it, and count them.

    A row passes to another import that brought it or a row that refers to it. If only what people did here refers
    to it, such as their votes, it passes to no import. Call it for children before their parents, in a transaction.
    """
    rows, model = rows.filter(batch=batch), rows.model
    children = [
        field.model.objects.filter(**{field.name: OuterRef("pk")})
        for field in bulk.references(model)
        if issubclass(field.model, Imported)
    ]
    moved = 0
    for owners in (standing_links(model.table()), *(each.exclude(batch=None) for each in children)):
        moved += rows.filter(Exists(owners)).update(batch=Subquery(owners.order_by("batch").values("batch")[:1]))
    for needed in (*map(Exists, children), *importer_for(batch.kind).retractor(batch).keeps(model)):
        moved += rows.filter(needed).update(batch=None)
    return moved


def discard_hidden(project: Project, progress: Progress = silent) -> None:
    """Remove the rows of failed, killed and retracted imports. The caller holds the project's import lock."""
    for batch in project.imports.filter(HIDDEN):
        done = 0
        for model in importer_for(batch.kind).tables:
            for rows in bulk.slices(model.with_hidden.filter(batch=batch)):
                progress(done, None, f"Removing rows: {done:,}")
                with bulk.short_write():
                    # A vote may have landed on one of them since the import was hidden.
                    done += len(rows.select_for_update().values("pk"))
                    reassign_needed_rows(batch, rows)
                    bulk.delete(rows.filter(batch=batch))
        _remove(Provenance.objects.filter(batch=batch))
        if done or batch.published is None:
            pictures.sweep(project)
        if batch.published is None:
            batch.delete()
    # Left by an undo, or by a retraction that was killed before it took effect.
    _remove(RetractedRow.objects.filter(batch__in=project.imports.filter(retracted=None)))


def _remove(rows: QuerySet[Any]) -> None:
    for chunk in bulk.slices(rows):
        with bulk.short_write():
            bulk.delete(chunk)
