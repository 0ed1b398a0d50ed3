"""Deleting a project with all that it holds."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from tiebreak.db import bulk
from tiebreak.errors import BadInput
from tiebreak.files import uploads
from tiebreak.files.kinds import importers
from tiebreak.files.models import Imported, RetractedRow
from tiebreak.files.provenance import sole_importer
from tiebreak.images.models import PictureChunk
from tiebreak.progress import Progress, silent
from tiebreak.projects.configuration import check_slug, find_project
from tiebreak.projects.members import update_staff_status
from tiebreak.projects.models import BEING_DELETED, Credential, DeletedProject, Project, Role
from tiebreak.text import tally


def preview_deletion(project: Project) -> dict[str, Any]:
    rows = {model.plural: model.objects.filter(project=project).count() for model in _imported_tables()}
    rows |= {"members": project.members.count(), "trained versions": project.versions.count()}
    return _report(project, rows, deleted=False)


def check_confirmed(project: Project, typed: str) -> None:
    if typed != project.slug:
        raise BadInput(f"To delete the project, give its short name, {project.slug}.", field="confirm")


def delete_project(project: Project, *, actor: str, progress: Progress = silent) -> dict[str, Any]:
    """Put the project out of everyone's reach at once, and then remove its rows."""
    rows = preview_deletion(project)["rows"]
    with transaction.atomic():
        if Project.objects.filter(pk=project.pk).update(slug=f"{BEING_DELETED}{project.pk}"):
            DeletedProject.objects.create(slug=project.slug, name=project.name, actor=actor, rows=rows)
        # A running job stops when its row is gone.
        bulk.delete(project.jobs.all())
        project.members.update(is_active=False)
        for curator in project.members.filter(role=Role.CURATOR).order_by("user"):
            update_staff_status(curator)
        for field in (one for one in bulk.references(Project) if issubclass(one.model, Credential)):
            field.model._base_manager.filter(revoked=None, **{field.name: project}).update(revoked=timezone.now())
    _remove_rows(project, progress)
    return _report(project, rows, deleted=True)


def finish_deletions(progress: Progress = silent) -> int:
    """Remove what stopped deletions have left, and count those projects."""
    left = list(Project._base_manager.filter(slug__startswith=BEING_DELETED))
    for project in left:
        _remove_rows(project, progress)
    return len(left)


def delete_by_slug(slug: str, *, actor: str, progress: Progress = silent) -> dict[str, Any]:
    """Delete a project, or finish its deletion if that was stopped."""
    begun = DeletedProject.objects.filter(slug=check_slug(slug)).order_by("pk").last()
    if finish_deletions(progress) and begun and not Project.objects.filter(slug=slug).exists():
        return _report(Project(slug=slug), begun.rows, deleted=True)
    return delete_project(find_project(slug), actor=actor, progress=progress)


def _remove_rows(project: Project, progress: Progress) -> None:
    """Delete the project's rows in short transactions, so that other projects' voters go on."""
    with sole_importer(project, progress):
        # At once, unless the caller's own transaction may yet be rolled back, which a folder cannot be.
        transaction.on_commit(lambda: uploads.delete_uploads(project))
        large = [
            *(model.with_hidden.filter(project=project) for model in _imported_tables()),
            RetractedRow.objects.filter(batch__project=project),
            PictureChunk.objects.filter(picture__project=project),
            # Such as routing decisions.
            *(
                field.model._base_manager.filter(**{field.name: project})
                for field in bulk.references(Project)
                if not bulk.references(field.model)
            ),
        ]
        for done, table in enumerate(large):
            for chunk in bulk.slices(table):
                progress(done, len(large), f"Deleting {table.model._meta.verbose_name_plural}")
                with bulk.short_write():
                    bulk.delete(chunk)
        with transaction.atomic():
            bulk.delete(Project._base_manager.filter(pk=project.pk))


def _imported_tables() -> list[type[Imported]]:
    return list(dict.fromkeys(model for importer in importers.values() for model in importer.tables))


def _report(project: Project, rows: dict[str, int], *, deleted: bool) -> dict[str, Any]:
    summary = [f"{'Deleted' if deleted else 'Would delete'} the project {project.slug}, with {tally(rows)}."]
    notes = [] if deleted else ["Only a backup can bring it back. Backups and people's accounts stay."]
    return {"slug": project.slug, "deleted": deleted, "rows": rows, "summary": summary, "notes": notes}
