"""The admin's pages for renaming or merging, changing an annotator's kind, and erasing a text."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect

from annotations import corrections, erasure
from annotations.models import Annotator
from annotations.models.comparisons import LABEL_LENGTH
from tiebreak.admin.forms import PageForm, ReasonForm, reason_field
from tiebreak.admin.pages import project_page
from tiebreak.jobs.admin import correction_page
from tiebreak.jobs.models import Job
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import MAX_LENGTH
from tiebreak.text import shorten


class RenameForm(PageForm):
    annotator = forms.TypedChoiceField(
        label="What", choices=[("model", "A model"), ("annotator", "An annotator")], coerce="annotator".__eq__
    )
    old = forms.CharField(label="Current name", max_length=LABEL_LENGTH)
    new = forms.CharField(label="New name", max_length=LABEL_LENGTH, help_text="If it is in use, the two are merged.")
    reason = reason_field()


class EraseForm(PageForm):
    containing = forms.CharField(
        label="Text",
        required=False,
        max_length=MAX_LENGTH,
        help_text="Such as an e-mail address. Case does not matter.",
    )
    prompt = forms.CharField(
        label="Or a prompt",
        required=False,
        max_length=LABEL_LENGTH,
        help_text="The id that it came with, or its number here, as in #12.",
    )
    replace = forms.CharField(
        label="Replace with",
        required=False,
        max_length=MAX_LENGTH,
        empty_value=None,
        help_text="This keeps the votes. Without it, the prompts and responses that hold the text go, votes and all.",
    )
    reason = reason_field()


@project_page("rename/", name="rename", title="Rename or merge")
def rename_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    form = RenameForm(request, initial={name: request.GET.get(name) for name in ("annotator", "old")})
    start = partial(corrections.start_rename, project, actor=request.user.get_username())
    about = "Votes follow the name. Files that have the old name still match when they are imported."
    preview = partial(corrections.preview_rename, project)
    return correction_page(request, form, preview, start, button="Confirm", about=about)


@project_page("annotators/<int:pk>/kind/<str:kind>/", name="annotator_kind", under=Annotator)
def kind_page(request: HttpRequest, project: Project, pk: int, kind: str) -> HttpResponseBase:
    annotator = get_object_or_404(Annotator, project=project, pk=pk)
    change = partial(corrections.change_kind, project, [annotator], kind, actor=request.user.get_username())

    def act(reason: str) -> HttpResponse:
        messages.success(request, " ".join(change(reason=reason)["summary"]))
        return redirect("admin:annotations_annotator_change", pk)

    about = "A judge model's votes are model-labelled, and never count as people's."
    context: dict[str, Any] = {"title": f"Change the kind of {shorten(annotator)}", "about": about, "at_once": True}
    return correction_page(request, ReasonForm(request), partial(change, dry_run=True), act, button="Change", **context)


@project_page("erase/", name="erase", title="Erase a text")
def erase_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def preview(**answers: Any) -> dict[str, Any]:
        return erasure.preview(project, erasure.ErasureRequest(**answers))

    def start(reason: str, **answers: Any) -> Job:
        return erasure.start_erasure(
            project, erasure.ErasureRequest(**answers), actor=request.user.get_username(), reason=reason
        )

    form = EraseForm(request, initial={"prompt": request.GET.get("prompt")})
    about = "This cannot be undone. Voting pauses while the database's files are rewritten."
    return correction_page(request, form, preview, start, button="Erase for good", about=about)
