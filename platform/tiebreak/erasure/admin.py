"""The admin's page that deletes a project."""

from functools import partial

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect

from tiebreak.admin.current import projects_of, site_url
from tiebreak.admin.forms import PageForm
from tiebreak.admin.pages import project_page
from tiebreak.erasure import deletion
from tiebreak.jobs.admin import correction_page
from tiebreak.projects.models import Project


class DeleteForm(PageForm):
    confirm = forms.CharField(label="Short name", help_text="Type it to confirm.")


@project_page("delete/", name="delete_project", title="Delete the project", under="settings")
def delete_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def delete(confirm: str) -> HttpResponse:
        deletion.check_confirmed(project, confirm)
        messages.success(request, deletion.delete_project(project, actor=request.user.get_username())["summary"][0])
        return redirect(site_url("index") if request.user.is_superuser or len(projects_of(request)) > 1 else "/")

    preview = partial(deletion.preview_deletion, project)
    about = f"This deletes everything in {project.slug}: votes, feedback, trained versions, tokens and its audit log."
    return correction_page(
        request, DeleteForm(request), preview, delete, button="Delete for good", about=about, at_once=True
    )
