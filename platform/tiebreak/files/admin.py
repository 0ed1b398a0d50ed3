"""The admin's pages for imports: upload a file, check how it is read, follow the job, and retract it later."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.core import signing
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect

from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.current import page_url
from tiebreak.admin.display import badge, column
from tiebreak.admin.forms import PageForm, ReasonForm, form_page
from tiebreak.admin.pages import Shortcut, project_page, render_page, shortcuts
from tiebreak.admin.sidebar import Section
from tiebreak.errors import BadInput
from tiebreak.files import retraction, uploads
from tiebreak.files.kinds import importer_for, importers
from tiebreak.files.models import Import
from tiebreak.files.options import DEFAULT_KIND, HELP, NEW, PLAIN_OPTIONS, SAME, VOUCHES, ImportOptions
from tiebreak.files.uploads import Preview, preview
from tiebreak.jobs.admin import correction_page
from tiebreak.projects.models import Project
from tiebreak.text import shorten

# A select's value for a column starts with this; alone, it says that no column holds the field.
COLUMN = "="
MAX_CHOICES = 200
# An option is offered only for kinds that have this field.
NEEDED_FIELDS = {
    "annotator": "annotator",
    "annotator_kind": "annotator_kind",
    "winners": "winner",
    "scale": "winner",
    "vouch": "winner",
    "identical": "time",
    "keep_retries": "feature_id",
}

sidebar.add("Imports", "upload", Section.COLLECT, 10, tabs=[Import])


def _identical_field() -> forms.ChoiceField:
    answers = [("", "Ask me if there are any"), (SAME, "The same votes: count them once"), (NEW, "New votes: add them")]
    return forms.ChoiceField(label="Identical votes", required=False, choices=answers, help_text=HELP["identical"])


class UploadForm(PageForm):
    file = forms.FileField(
        help_text="JSON Lines, JSON, CSV, TSV, Excel, Parquet or Arrow, gzipped or not, or a zip of such files "
        "and their pictures. You see a preview first."
    )
    kind = forms.ChoiceField(choices=lambda: [(kind, kind.capitalize()) for kind in importers], initial=DEFAULT_KIND)


class RestoreForm(ReasonForm):
    field_order = ["identical"]
    identical = _identical_field()


class ReviewForm(PageForm):
    """The options of an import, with a list of the file's columns for each of the kind's fields."""

    annotator_kind = forms.ChoiceField(
        label="Votes by",
        required=False,
        choices=[("", "People"), ("model", "A judge model (model-labelled)")],
        help_text="A judge model's votes are model-labelled, and never count as people's.",
    )
    annotator = forms.CharField(required=False, max_length=200, help_text=HELP["annotator"])
    winners = forms.CharField(required=False, max_length=1000, help_text=HELP["winners"])
    scale = forms.CharField(required=False, max_length=200, help_text=HELP["scale"])
    vouch = forms.ChoiceField(
        label="Vouch for",
        required=False,
        choices=[("", "nothing"), *((one, one) for one in VOUCHES)],
        help_text=HELP["vouch"],
    )
    dates = forms.ChoiceField(
        required=False, choices=[("", "Detect"), ("dmy", "Day first"), ("mdy", "Month first")], help_text=HELP["dates"]
    )
    mapping = forms.CharField(
        label="Nested fields",
        required=False,
        widget=forms.Textarea({"rows": 2, "placeholder": "response_a=answers.0.text"}),
        help_text="For what the lists above cannot reach: one FIELD=PATH a line.",
    )
    max_rows = forms.IntegerField(label="Row limit", required=False, min_value=1, help_text=HELP["max_rows"])
    keep_retries = forms.BooleanField(required=False, help_text=HELP["keep_retries"])
    identical = _identical_field()
    skip_bad = forms.BooleanField(
        label="Skip bad rows",
        required=False,
        help_text="Import the rest, and offer the bad ones as a file. Otherwise one bad row stops the whole import.",
    )
    dry_run = forms.BooleanField(label="Only check the file", required=False, help_text="Nothing is added.")

    def __init__(self, request: HttpRequest, kind: str, earlier: Mapping[str, Any] | None = None) -> None:
        """Open the form, filled in with the `earlier` options if the file has been tried before."""
        answers = None
        if earlier is not None:
            answers = {name: earlier.get(name) for name in PLAIN_OPTIONS}
            answers |= {f"map_{name}": COLUMN + column for name, column in earlier["mapping"].items()}
        super().__init__(request, data=answers)
        self.kind, self.importer, self.detected = kind, importer_for(kind), dict[str, str]()
        for name, needed in NEEDED_FIELDS.items():
            if needed not in self.importer.fields:
                del self.fields[name]
        for name in self.importer.fields:
            self.fields[f"map_{name}"] = forms.CharField(label=name, required=False, strip=False, widget=forms.Select)

    def clean_mapping(self) -> dict[str, str]:
        mapping = {}
        for number, line in enumerate(self.cleaned_data["mapping"].splitlines(), 1):
            field, equals, column = (part.strip() for part in line.partition("="))
            if field and equals:
                mapping[field] = column
            elif line.strip():
                raise forms.ValidationError(f"Line {number}: {shorten(line)!r} is not FIELD=PATH.")
        return mapping

    def options(self) -> ImportOptions:
        """Return the options that the valid answers give."""
        self.is_valid()
        given: dict[str, Any] = getattr(self, "cleaned_data", {})
        chosen = {name: given.get(f"map_{name}") for name in self.importer.fields}
        mapping = {name: value.removeprefix(COLUMN) for name, value in chosen.items() if value}
        plain = {name: given[name] for name in PLAIN_OPTIONS if name in given}
        return ImportOptions(self.kind, mapping | given.get("mapping", {}), **plain)

    def offer(self, preview: Preview) -> None:
        """Fill the lists with the file's columns."""
        mapped = self.options().mapping
        self.detected = {name: column for name, column in preview.columns.items() if name not in mapped}
        columns = [(COLUMN + name, shorten(name, 40)) for name in preview.names[:MAX_CHOICES]]
        for name in self.importer.fields:
            found = f"{shorten(self.detected[name], 40)} (detected)" if name in self.detected else "Automatic"
            self.fields[f"map_{name}"].widget.choices = [("", found), (COLUMN, "No column"), *columns]
            if (path := mapped.get(name)) and path not in preview.names[:MAX_CHOICES]:
                self.fields[f"map_{name}"].widget.choices += [(COLUMN + path, shorten(path, 40))]

    def settings(self) -> list[forms.BoundField]:
        return [field for field in self if not field.name.startswith("map_")]

    def main_columns(self) -> list[forms.BoundField]:
        return [self[f"map_{name}"] for name in self._main()]

    def other_columns(self) -> list[forms.BoundField]:
        return [self[f"map_{name}"] for name in self.importer.fields if name not in self._main()]

    def _main(self) -> Sequence[str]:
        used = {*self.detected, *self.options().mapping, *self.importer.essential}
        return [name for name in self.importer.fields if name in used]


shortcuts.append(Shortcut(10, "Import", "upload", "import"))


@project_page("import/", name="import", title="Import a file", under=Import)
def upload_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def keep(file: Any, kind: str) -> HttpResponse:
        return redirect(_review_url(project, uploads.Upload.keep(project, file), kind))

    kind = request.GET.get("kind", DEFAULT_KIND)
    example = "admin/files/example.html" if kind == DEFAULT_KIND else None
    return form_page(request, UploadForm(request, initial={"kind": kind}), keep, button="Preview", after=example)


def _review_url(project: Project, upload: uploads.Upload, kind: str) -> str:
    ticket = signing.dumps([upload.stored, upload.name, kind], salt=f"upload {project.pk}")
    return page_url("import_review", project, ticket)


@project_page("import/review/<str:ticket>/", name="import_review", title="Check the file", under=Import)
def review_page(request: HttpRequest, project: Project, ticket: str) -> HttpResponse:
    try:
        stored, name, kind = signing.loads(ticket, salt=f"upload {project.pk}")
    except signing.BadSignature:
        raise Http404 from None
    tried = project.jobs.filter(kind=uploads.JOB, arguments__stored=stored).order_by("pk").last()
    form = ReviewForm(request, kind, tried.arguments["options"] if tried else None)
    upload, options = uploads.Upload(stored, name), form.options()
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


@project_page("import/<int:pk>/", name="import_progress", title="Import", under=Import)
def progress_page(request: HttpRequest, project: Project, pk: int) -> HttpResponse:
    job = get_object_or_404(project.jobs, pk=pk, kind=uploads.JOB)
    upload = uploads.Upload(job.arguments["stored"], job.arguments["name"])
    review = _review_url(project, upload, job.arguments["options"]["kind"])
    return render_page(request, "admin/files/progress.html", {"job": job, "report": job.result, "review": review})


@project_page("import/rejects/<slug:name>/", name="import_rejects")
def rejects_page(request: HttpRequest, project: Project, name: str) -> HttpResponseBase:
    return uploads.rejects_response(project, name)


@project_page("imports/<int:pk>/retract/", name="retract", under=Import)
def retract_page(request: HttpRequest, project: Project, pk: int) -> HttpResponseBase:
    about = "Its rows leave the project, and results are as if it had never run. You can undo this."
    return _retraction_page(request, project, pk, ReasonForm(request), "Retract", about)


@project_page("imports/<int:pk>/restore/", name="restore_import", under=Import)
def restore_page(request: HttpRequest, project: Project, pk: int) -> HttpResponseBase:
    about = "Its rows come back. Those that another import has brought meanwhile are not doubled."
    return _retraction_page(request, project, pk, RestoreForm(request), "Restore", about)


def _retraction_page(
    request: HttpRequest, project: Project, pk: int, form: ReasonForm, verb: str, about: str
) -> HttpResponseBase:
    batch, undo = get_object_or_404(project.imports.exclude(published=None), pk=pk), isinstance(form, RestoreForm)
    start = partial(retraction.start_retraction, batch, undo=undo, actor=request.user.get_username())
    dry_run = partial(retraction.preview, batch, undo=undo)
    return correction_page(request, form, dry_run, start, button=verb, title=f"{verb} import {pk}", about=about)


def _count_column(label: str, key: str) -> Any:
    return column(label, "report", lambda report: f"{report.get(key, 0):,}")


@admin.register(Import)
class ImportAdmin(ReadOnlyProjectAdmin):
    add_page, add_label = "import", "Import a file"
    empty_text = "Import a file of prompts and responses, with or without votes."
    change_form_template = "admin/files/import.html"
    list_display = ("file", "id", "kind", "status", "added", "duplicates", "rejected", "actor", "created")
    list_filter = ("kind", "actor", "created")
    search_fields = ("files", "actor")

    added = _count_column("Added", "added")
    duplicates = _count_column("Duplicates", "duplicates")
    rejected = _count_column("Rejected", "rejected_count")

    def file(self, batch: Import) -> str:
        return shorten(", ".join(name.rpartition("/")[2] for name in batch.files.split(", ")))

    def status(self, batch: Import) -> str:
        if batch.retracted:
            return badge("Retracted")
        return badge("Imported", "good") if batch.published else badge("Unfinished", "warn")
