"""Uploading a file, following its import, the reports of earlier ones, and retracting one."""

from functools import partial
from typing import Any

from django.contrib import admin
from django.core import signing
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect

from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge
from tiebreak.admin.corrections import correction_page
from tiebreak.admin.current import page_url
from tiebreak.admin.forms import form_page
from tiebreak.admin.pages import project_page, render_page
from tiebreak.admin.panels import Shortcut, shortcuts
from tiebreak.errors import BadInput
from tiebreak.files import retraction, uploads
from tiebreak.files.forms import RestoreForm, RetractForm, ReviewForm, UploadForm
from tiebreak.files.kinds import DEFAULT_KIND
from tiebreak.files.models import Import
from tiebreak.files.previewing import Preview, preview
from tiebreak.projects.models import Project
from tiebreak.text import shorten

shortcuts.append(Shortcut(10, "Import", "upload", "import"))


@project_page("import/", name="import", title="Import a file")
def upload_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def keep(file: Any, kind: str) -> HttpResponse:
        return redirect(_review_url(project, uploads.Upload.keep(project, file), kind))

    kind = request.GET.get("kind", DEFAULT_KIND)
    example = "admin/files/example.html" if kind == DEFAULT_KIND else None
    return form_page(request, UploadForm(request, initial={"kind": kind}), keep, button="Preview", after=example)


def _review_url(project: Project, upload: uploads.Upload, kind: str) -> str:
    ticket = signing.dumps([upload.stored, upload.name, kind], salt=f"upload {project.pk}")
    return page_url("import_review", project, ticket)


@project_page("import/review/<str:ticket>/", name="import_review", title="Check the file")
def review_page(request: HttpRequest, project: Project, ticket: str) -> HttpResponse:
    try:
        stored, name, kind = signing.loads(ticket, salt=f"upload {project.pk}")
    except signing.BadSignature:
        raise Http404 from None
    tried = project.jobs.filter(kind=uploads.JOB, arguments__stored=stored).order_by("pk").last()
    upload, form = (
        uploads.Upload(stored, name),
        ReviewForm(request, kind, tried.arguments["options"] if tried else None),
    )
    options = form.options()
    try:
        with upload.opened() as source:
            found = preview(project, source, options)
    except BadInput as error:
        found = Preview(problem=str(error))
    if "start" in request.POST and form.is_valid() and not found.problem:
        job = uploads.start_import(project, upload, options, actor=request.user.get_username())
        return redirect(page_url("import_progress", project, job.pk))
    form.offer(found)
    return render_page(request, "admin/files/review.html", {"form": form, "preview": found, "name": name})


@project_page("import/<int:pk>/", name="import_progress", title="Import")
def progress_page(request: HttpRequest, project: Project, pk: int) -> HttpResponse:
    job = get_object_or_404(project.jobs, pk=pk, kind=uploads.JOB)
    upload = uploads.Upload(job.arguments["stored"], job.arguments["name"])
    review = _review_url(project, upload, job.arguments["options"]["kind"])
    return render_page(request, "admin/files/progress.html", {"job": job, "report": job.result, "review": review})


@project_page("import/rejects/<slug:name>/", name="import_rejects")
def rejects_page(request: HttpRequest, project: Project, name: str) -> HttpResponseBase:
    return uploads.rejects_response(project, name)


@project_page("imports/<int:pk>/retract/", name="retract")
def retract_page(request: HttpRequest, project: Project, pk: int) -> HttpResponseBase:
    about = "Its rows leave the project, and results are as if it had never run. You can undo this."
    return _retraction_page(request, project, pk, RetractForm(request), "Retract", about)


@project_page("imports/<int:pk>/restore/", name="restore_import")
def restore_page(request: HttpRequest, project: Project, pk: int) -> HttpResponseBase:
    about = "Its rows come back. Those that another import has brought meanwhile are not doubled."
    return _retraction_page(request, project, pk, RestoreForm(request), "Restore", about)


def _retraction_page(
    request: HttpRequest, project: Project, pk: int, form: RetractForm, verb: str, about: str
) -> HttpResponseBase:
    batch, undo = get_object_or_404(project.imports.exclude(published=None), pk=pk), isinstance(form, RestoreForm)
    start = partial(retraction.start_retraction, batch, undo=undo, actor=request.user.get_username())
    preview = partial(retraction.preview, batch, undo=undo)
    return correction_page(request, form, preview, start, button=verb, title=f"{verb} import {pk}", about=about)


@admin.register(Import)
class ImportAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Data", "upload", 90
    add_page, add_label = "import", "Import a file"
    empty_text = "Import a file of prompts and responses, with or without votes."
    change_form_template = "admin/files/import.html"
    list_display = ("file", "id", "kind", "status", "added", "duplicates", "rejected", "actor", "created")
    list_filter = ("kind", "actor", "created")
    search_fields = ("files", "actor")
    ordering = ("-pk",)

    def file(self, batch: Import) -> str:
        return shorten(", ".join(name.rpartition("/")[2] for name in batch.files.split(", ")))

    def status(self, batch: Import) -> str:
        if batch.retracted:
            return badge("Retracted")
        return badge("Imported", "good") if batch.published else badge("Unfinished", "warn")

    def added(self, batch: Import) -> str:
        return f"{batch.report.get('added', 0):,}"

    def duplicates(self, batch: Import) -> str:
        return f"{batch.report.get('duplicates', 0):,}"

    def rejected(self, batch: Import) -> str:
        return f"{batch.report.get('rejected_count', 0):,}"
