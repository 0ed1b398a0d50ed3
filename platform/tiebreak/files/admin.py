"""Uploading a file, following its import, and the reports of earlier ones."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect

from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge
from tiebreak.admin.forms import PageForm, form_page
from tiebreak.admin.pages import page_url, project_page, render_page
from tiebreak.admin.panels import Shortcut, shortcuts
from tiebreak.files import uploads
from tiebreak.files.kinds import DEFAULT_KIND, importers
from tiebreak.files.models import Import
from tiebreak.files.pipeline import ImportOptions
from tiebreak.projects.models import Project
from tiebreak.text import shorten

shortcuts.append(Shortcut(10, "Import", "upload", "import"))


class UploadForm(PageForm):
    file = forms.FileField(
        help_text="JSON Lines, gzipped or not. Rows that the project already has are not added again."
    )
    kind = forms.ChoiceField(choices=lambda: [(kind, kind.capitalize()) for kind in importers], initial=DEFAULT_KIND)
    mapping = forms.CharField(
        label="Column names",
        required=False,
        widget=forms.Textarea({"rows": 2, "placeholder": "prompt=question"}),
        help_text="Where the file's names differ from ours: one FIELD=COLUMN a line.",
    )
    annotator_kind = forms.ChoiceField(
        label="Votes by",
        required=False,
        choices=[("", "People"), ("model", "A judge model (model-labelled)")],
        help_text="A judge model's votes stay out of results unless the setting count_model_votes is on.",
    )
    annotator = forms.CharField(required=False, max_length=200, help_text="Who cast the votes that name nobody.")
    skip_bad = forms.BooleanField(
        label="Skip bad rows", required=False, help_text="As --skip-bad. Otherwise one bad row stops the whole import."
    )
    dry_run = forms.BooleanField(label="Only check the file", required=False, help_text="Nothing is added.")

    def clean_mapping(self) -> dict[str, str]:
        mapping = {}
        for number, line in enumerate(self.cleaned_data["mapping"].splitlines(), 1):
            field, _, column = (part.strip() for part in line.partition("="))
            if field and column:
                mapping[field] = column
            elif line.strip():
                raise forms.ValidationError(f"Line {number}: {shorten(line)!r} is not FIELD=COLUMN.")
        return mapping


@project_page("import/", name="import", title="Import a file")
def upload_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def start(file: Any, **options: Any) -> HttpResponse:
        job = uploads.start_import(project, file, ImportOptions(**options), actor=request.user.get_username())
        return redirect(page_url("import_progress", project, job.pk))

    form = UploadForm(request, initial={"kind": request.GET.get("kind", DEFAULT_KIND)})
    return form_page(request, form, start, button="Import", after="admin/files/example.html")


@project_page("import/<int:pk>/", name="import_progress", title="Import")
def progress_page(request: HttpRequest, project: Project, pk: int) -> HttpResponse:
    job = get_object_or_404(project.jobs, pk=pk, kind=uploads.JOB)
    return render_page(request, "admin/files/progress.html", {"job": job, "report": job.result})


@admin.register(Import)
class ImportAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Data", "upload", 90
    add_page, add_label = "import", "Import a file"
    empty_text = "Import a file of prompts and responses, with or without votes."
    change_form_template = "admin/files/import.html"
    list_display = ("file", "kind", "status", "added", "duplicates", "rejected", "actor", "created")
    list_filter = ("kind", "actor", "created")
    search_fields = ("files", "actor")
    ordering = ("-pk",)

    def file(self, batch: Import) -> str:
        return shorten(", ".join(name.rpartition("/")[2] for name in batch.files.split(", ")))

    def status(self, batch: Import) -> str:
        return badge("Imported", "good") if batch.published else badge("Unfinished", "warn")

    def added(self, batch: Import) -> str:
        return f"{batch.report.get('added', 0):,}"

    def duplicates(self, batch: Import) -> str:
        return f"{batch.report.get('duplicates', 0):,}"

    def rejected(self, batch: Import) -> str:
        return f"{batch.report.get('rejected_count', 0):,}"
