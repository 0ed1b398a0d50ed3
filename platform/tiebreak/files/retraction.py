"""Retracts an import, and undoes a retraction.

A retraction copies the import's rows to `RetractedRow`, hides the import in one transaction, and then deletes the
rows. The project's tables are then as if the import had never run, so a mended file can take its place.
"""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
from django.apps import AppConfig, apps
from django.db import connection, models, transaction
from django.db.models.signals import post_migrate
from django.dispatch import Signal, receiver
from django.utils import timezone

from tiebreak.db import bulk, schema
from tiebreak.errors import BadInput, Conflict
from tiebreak.files import pictures, provenance
from tiebreak.files.kinds import Retractor, StoredRow, importer_for
from tiebreak.files.models import HIDDEN, Import, Imported, Provenance, RetractedRow
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.text import shorten, tally

JOB = "retract"
PAGE = 500

# Sent by `review_versions`, with its arguments. `learning.versions` answers it.
data_withdrawn = Signal()


class Removed(NamedTuple):
    """Rows that lose, for good, something that one kind of model learns from."""

    kind: str
    # A clause with no user's text in it, such as "a text was erased".
    reason: str
    rows: Mapping[type[models.Model], Collection[int]]


def review_versions(
    project: Project, *, actor: str = "", removed: Sequence[Removed] = (), dry_run: bool = False
) -> dict[str, list[Any]]:
    """Stop the trained versions whose data is withdrawn, and resume those whose data is back.

    Call it in the transaction that makes the change. With `dry_run`, the caller rolls that back.
    Returns the `versions` that it reaches, and `notes` that say what serves.
    """
    answers: list[Any] = data_withdrawn.send(Project, project=project, actor=actor, removed=removed, dry_run=dry_run)
    return {name: [one for _, answer in answers for one in answer[name]] for name in ("versions", "notes")}


def find_import(project: Project, number: int) -> Import:
    if (batch := project.imports.exclude(published=None).filter(pk=number).first()) is None:
        raise BadInput(f"{project.slug} has no import {number}. `tiebreak imports {project.slug}` lists them.")
    return batch


def list_imports(project: Project) -> list[dict[str, Any]]:
    return [
        {
            **_identify(batch),
            **{name: batch.report.get(name, 0) for name in ("added", "duplicates")},
            **{"actor": batch.actor, "created": batch.created, "retracted": batch.retracted is not None},
        }
        for batch in project.imports.exclude(published=None).order_by("pk")
    ]


def preview(batch: Import, *, undo: bool = False) -> dict[str, Any]:
    """Say what `retract` or `restore` would do, and change nothing."""
    _check_state(batch, undo)
    if undo:
        rows = {model: _copies(batch, model).exclude(row__in=model.objects.values("pk")) for model in _tables(batch)}
        return _report(batch, {model: each.count() for model, each in rows.items()}, undo=True, dry_run=True)
    # The real steps, rolled back, so that a preview cannot differ from the act.
    with transaction.atomic():
        report = _with_versions(batch, _hide(batch, _retractor(batch), dry_run=True))
        transaction.set_rollback(True)
    return report


def retract(batch: Import, *, actor: str, reason: str = "", progress: Progress = silent) -> dict[str, Any]:
    """Take an import's rows out of its project, but for those that another import or people's votes still need."""
    project, retractor = batch.project, _retractor(batch)
    with provenance.sole_importer(project, progress):
        _check_state(batch, undo=False)
        _copy_rows(batch, progress)
        with retractor.alone(progress), transaction.atomic():
            report = _hide(batch, retractor)
            retractor.retracted()
            pictures.sweep(project)
            report = _with_versions(batch, report, actor)
            _audit(batch, "retracted an import", report, actor, reason)
        provenance.discard_hidden(project, progress)
    return report


def restore(
    batch: Import, *, actor: str, reason: str = "", identical: str = "", progress: Progress = silent
) -> dict[str, Any]:
    """Undo a retraction. Rows come back under their old ids, and those that the project has by now are not doubled."""
    project, retractor = batch.project, _retractor(batch, identical)
    with provenance.sole_importer(project, progress):
        _check_state(batch, undo=True)
        try:
            report = _report(batch, _put_back(batch, retractor, progress), undo=True)
            with transaction.atomic():
                project.imports.filter(pk=batch.pk).update(retracted=None)
                retractor.restored()
                pictures.sweep(project)
                report = _with_versions(batch, report, actor)
                _audit(batch, "restored an import", report, actor, reason)
        finally:
            provenance.discard_hidden(project)
    return report


def start_retraction(batch: Import, *, undo: bool, actor: str, reason: str = "", identical: str = "") -> Job:
    _check_state(batch, undo)
    arguments = {"batch": batch.pk, "undo": undo, "actor": actor, "reason": reason, "identical": identical}
    return enqueue(JOB, batch.project, arguments)


def run_retraction(job: JobContext) -> dict[str, Any]:
    given = job.arguments
    batch, who = find_import(job.project, given["batch"]), {name: given[name] for name in ("actor", "reason")}
    if (batch.retracted is None) == given["undo"]:
        # An earlier attempt got as far as the change. Taking the lock finishes its tidying.
        with provenance.sole_importer(job.project, job.progress):
            counted = "restored" if given["undo"] else "removed"
            entries = job.project.audit_entries.filter(details__batch=batch.pk, details__has_key=counted)
            counts = entries.latest("pk").details[counted]
            return _report(batch, {model: counts[model.plural] for model in _tables(batch)}, undo=given["undo"])
    if given["undo"]:
        return restore(batch, identical=given["identical"], progress=job.progress, **who)
    return retract(batch, progress=job.progress, **who)


def copies_of(project: Project, model: type[Imported]) -> models.QuerySet[RetractedRow]:
    return RetractedRow.objects.filter(batch__in=project.imports.exclude(retracted=None), table=model.table())


def copies_pointing_at(project: Project, model: type[Imported], **parents: Collection[int]) -> set[int]:
    """Return the ids of the retracted rows in which any of these columns holds one of its ids."""
    pages = bulk.pages(copies_of(project, model), "row", "data") if any(parents.values()) else ()
    copies = ((row, orjson.loads(data)) for page in pages for _, row, data in page)
    return {row for row, data in copies if any(data[column] in ids for column, ids in parents.items())}


@receiver(post_migrate)
def reserve_retracted_ids(sender: AppConfig, **_: Any) -> None:
    """Keep new rows off the ids that retracted ones come back under. SQLite forgets them when it rebuilds a table."""
    if sender.label != "files" or RetractedRow._meta.db_table not in connection.introspection.table_names():
        return
    tables = {model._meta.db_table: model for model in apps.get_models()}
    for table, last in RetractedRow.objects.values_list("table").annotate(last=models.Max("row")):
        schema.continue_after(tables[table], max(last, schema.last_key(tables[table])))


def rewrite_copy(copy: int, row: StoredRow) -> None:
    RetractedRow.objects.filter(pk=copy).update(data=_encode(row))


def change_copy(model: type[Any], copy: int, changes: StoredRow) -> None:
    """Change some columns of a copy, if it is still there."""
    for data in RetractedRow.objects.filter(pk=copy).values_list("data", flat=True):
        rewrite_copy(copy, decode_copy(model, data) | changes)


def _encode(row: StoredRow) -> str:
    return orjson.dumps(row, default=lambda binary: b64encode(binary).decode()).decode()


def decode_copy(model: type[Imported], data: str) -> StoredRow:
    """Read a `RetractedRow`. A column that is newer than the copy has its default."""
    stored = orjson.loads(data)
    row = {}
    for field in model._meta.concrete_fields:
        row[field.attname] = stored[field.attname] if field.attname in stored else field.get_default()
        if field.attname in stored and isinstance(field, models.DateTimeField | models.BinaryField):
            row[field.attname] = field.to_python(stored[field.attname])
    return row


def _check_state(batch: Import, undo: bool) -> None:
    batch.refresh_from_db(fields=["retracted"])
    if undo and batch.retracted is None:
        raise Conflict(f"Import {batch.pk} is not retracted, so there is nothing to undo.")
    if not undo and batch.retracted is not None:
        raise Conflict(f"Import {batch.pk} is retracted already.")


def _hide(batch: Import, retractor: Retractor, *, dry_run: bool = False) -> dict[str, Any]:
    """Mark the import as retracted, move the rows that must stay out of it, and return the report."""
    brought = {model: provenance.brought_by(batch, model).count() for model in _tables(batch)}
    facts = retractor.prepare()
    batch.project.imports.filter(pk=batch.pk).update(retracted=timezone.now())
    for model in _tables(batch):
        provenance.reassign_needed_rows(batch, model.with_hidden.all())
    removed = {model: model.with_hidden.filter(batch=batch).count() for model in brought}
    kept = _by_name({model: brought[model] - removed[model] for model in brought})
    report = _report(batch, removed, undo=False, dry_run=dry_run)
    report.update(kept=kept, notes=list(_warnings_of_unknown_repeats(batch)))
    if any(kept.values()):
        report["summary"].append(f"These stay, since another import or people's votes need them: {tally(kept)}.")
    if facts.get("votes_cast"):
        report["summary"].append(f"Votes that people cast here on its comparisons are kept: {facts['votes_cast']:,}.")
    return report | facts


def _with_versions(batch: Import, report: dict[str, Any], actor: str = "") -> dict[str, Any]:
    found = review_versions(batch.project, actor=actor, dry_run=report["dry_run"])
    return report | {"versions": found["versions"], "notes": report["notes"] + found["notes"]}


def _warnings_of_unknown_repeats(batch: Import) -> Iterator[str]:
    """Warn of later imports whose repeated rows are unknown, since release 0.1.0 did not record them."""
    later = batch.project.imports.exclude(HIDDEN).filter(pk__gt=batch.pk, kind=batch.kind, digests=[])
    for other in later.exclude(pk__in=Provenance.objects.values("batch")):
        if repeated := other.report.get("duplicates"):
            yield (
                f"Import {other.pk} ({other.files}) found {repeated:,} of its rows already there, and which is not "
                "known. If they were this import's, import that file again to keep them."
            )


def _copy_rows(batch: Import, progress: Progress) -> None:
    """Copy the rows that the import brought and all that they refer to, which may be gone by the time of an undo."""
    referred: dict[type[Imported], set[int]] = defaultdict(set)
    done = 0
    for model in _tables(batch):
        own = (pk for page in bulk.pages(provenance.brought_by(batch, model)) for (pk,) in page)
        for keys in bulk.chunks(sorted(referred[model].union(own)), PAGE):
            progress(done, None, f"Copying rows: {done:,}")
            rows: list[Any] = list(model.with_hidden.filter(pk__in=bulk.listed(keys)).order_by("pk").values())
            for column, parent in _parents(model).items():
                referred[parent].update(row[column] for row in rows if row[column] is not None)
            copies = [(row["id"], _encode(row)) for row in rows]
            with bulk.short_write():
                bulk.insert(RetractedRow, ("row", "data"), copies, batch=batch, table=model.table())
            done += len(rows)


def _put_back(batch: Import, retractor: Retractor, progress: Progress) -> dict[type[Imported], int]:
    """Insert the copies, parents first and still hidden. Returns how many were missing from each table."""
    added: dict[type[Imported], int] = dict.fromkeys(_tables(batch), 0)
    # Each copied parent's id, and the id of the row that stands for it now.
    now: dict[type[Imported], dict[int | None, int | None]] = {
        parent: {None: None} for model in added for parent in _parents(model).values()
    }
    done, total = 0, RetractedRow.objects.filter(batch=batch).count()
    for model in reversed(added):
        for page in bulk.pages(_copies(batch, model), "data", size=PAGE):
            progress(done, total, "Putting rows back")
            rows = [decode_copy(model, data) for _, data in page]
            for column, parent in _parents(model).items():
                # A parent that has been erased takes its children with it.
                rows = [row for row in rows if row[column] in now[parent]]
                for row in rows:
                    row[f"copied_{column}"], row[column] = row[column], now[parent][row[column]]
            with bulk.short_write():
                ids, new = _insert_missing(batch, retractor, model, rows)
            now.get(model, {}).update(ids.items())
            added[model] += new
            done += len(page)
    return added


def _insert_missing(
    batch: Import, retractor: Retractor, model: type[Imported], rows: list[StoredRow]
) -> tuple[dict[int, int], int]:
    """Return the id that each of `rows` has now, and how many had to be inserted."""
    retractor.update(model, rows)
    there = model.with_hidden.filter(pk__in=bulk.listed(row["id"] for row in rows))
    ids = {pk: pk for pk in there.values_list("pk", flat=True)}
    alike = model.ids_by_identity(batch.project, [row[model.identity] for row in rows])
    ids = {row["id"]: alike[row[model.identity]] for row in rows if row[model.identity] in alike} | ids
    ids |= retractor.match(model, [row for row in rows if row["id"] not in ids], taken=ids.values())
    provenance.record(batch, model.table(), ids.values())
    new: dict[object, StoredRow] = {}
    for row in rows:
        if row["id"] not in ids:
            # A merge may have made two of them one.
            ids[row["id"]] = new.setdefault(row[model.identity], row | {"batch_id": batch.pk})["id"]
    columns = [field.attname for field in model._meta.concrete_fields]
    bulk.insert(model, columns, [[row[column] for column in columns] for row in new.values()])
    return ids, len(new)


def _parents(model: type[Imported]) -> dict[str, type[Imported]]:
    targets = {field.attname: field.related_model for field in model._meta.concrete_fields}
    return {name: one for name, one in targets.items() if isinstance(one, type) and issubclass(one, Imported)}


def _copies(batch: Import, model: type[Imported]) -> models.QuerySet[RetractedRow]:
    return RetractedRow.objects.filter(batch=batch, table=model.table())


def _tables(batch: Import) -> Sequence[type[Imported]]:
    return importer_for(batch.kind).tables


def _retractor(batch: Import, identical: str = "") -> Retractor:
    return importer_for(batch.kind).retractor(batch, identical)


def _identify(batch: Import) -> dict[str, Any]:
    return {"batch": batch.pk, "kind": batch.kind, "files": batch.files}


def _by_name(counts: dict[type[Imported], int]) -> dict[str, int]:
    return {model.plural: count for model, count in counts.items()}


def _report(batch: Import, rows: dict[type[Imported], int], *, undo: bool, dry_run: bool = False) -> dict[str, Any]:
    done, would = ("Restored", "Would restore") if undo else ("Retracted", "Would retract")
    counts = _by_name(rows)
    summary = f"{would if dry_run else done} import {batch.pk} ({shorten(batch.files, 200)}): {tally(counts)}."
    facts = {"undo": undo, "dry_run": dry_run, "restored" if undo else "removed": counts}
    return {**_identify(batch), **facts, "versions": [], "summary": [summary], "notes": []}


def _audit(batch: Import, action: str, report: dict[str, Any], actor: str, reason: str) -> None:
    counts = {name: report[name] for name in ("batch", "removed", "kept", "restored") if name in report}
    audit.record_correction(batch.project, actor, action, batch.files, reason=reason, **counts)


queue.register(JOB, run_retraction, label="Retract or restore an import")
