"""The pages of a correction: a form that shows what would change before it acts, and the job that then does."""

import hashlib
from collections.abc import Callable
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect

from tiebreak.admin.current import page_url
from tiebreak.admin.forms import PageForm
from tiebreak.admin.pages import project_page, render_page
from tiebreak.errors import BadInput
from tiebreak.jobs.models import Job
from tiebreak.projects.models import Project

# Answers that may change after the preview, since it does not depend on them.
NOT_PREVIEWED = ("reason", "identical", "confirm")


def reason_field() -> forms.CharField:
    return forms.CharField(required=False, max_length=5000, help_text="It goes to the audit log.")


def correction_page(
    request: HttpRequest,
    form: PageForm,
    preview: Callable[..., dict[str, Any]],
    act: Callable[..., HttpResponseBase | Job],
    *,
    button: str,
    at_once: bool = False,
    **context: Any,
) -> HttpResponseBase:
    """Call `act` with the form's answers only once the curator has seen `preview` of those very answers.

    `preview` returns a report with the lists `summary` and `notes`. With `at_once` it takes no answers, and is
    shown as the page opens.
    """
    asked = [name for name in form.fields if name not in NOT_PREVIEWED]
    report, seen = None, ""
    if at_once or form.is_valid():
        answers = {name: form.cleaned_data[name] for name in asked}
        seen = hashlib.sha256(repr(answers).encode()).hexdigest()
        try:
            report = preview(**answers)
            if form.is_valid() and (at_once or request.POST.get("previewed") == seen):
                done = act(**form.cleaned_data)
                return redirect(page_url("correction", done.project, done.pk)) if isinstance(done, Job) else done
        except BadInput as error:
            context["refusal"] = str(error)
    shown = {"form": form, "report": report, "seen": seen, "asks": not at_once, "button": button}
    return render_page(request, "admin/corrections/form.html", shown | context)


@project_page("corrections/<int:pk>/", name="correction")
def job_page(request: HttpRequest, project: Project, pk: int) -> HttpResponse:
    job = get_object_or_404(project.jobs, pk=pk)
    return render_page(request, "admin/corrections/job.html", {"title": job.label, "job": job, "report": job.result})
