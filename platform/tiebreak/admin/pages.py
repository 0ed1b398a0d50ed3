"""Admin pages that are about a project, not a model.

@project_page("export/", name="export", title="Export", section="Results", icon="download")
def export(request, project): return render_page(request, "admin/export.html", {...})
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from tiebreak.admin.current import current_project
from tiebreak.submissions.middleware import reloadable

ProjectView = Callable[..., HttpResponseBase]


@dataclass(frozen=True)
class Page:
    route: str
    name: str
    view: ProjectView
    title: str
    section: str | None
    icon: str
    position: int

    def respond(self, request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        project = current_project(request)
        if project is None:
            return redirect("admin:index")
        response = self.view(request, project, **arguments)
        if isinstance(response, TemplateResponse):
            response.context_data = {"title": self.title, **(response.context_data or {})}
        return response


pages: list[Page] = []


def project_page(
    route: str, *, name: str, title: str = "", section: str | None = None, icon: str = "article", position: int = 50
) -> Callable[[ProjectView], ProjectView]:
    """Serve `view(request, project, **route_arguments)` to curators as `admin:NAME`. A `section` lists it."""

    def register(view: ProjectView) -> ProjectView:
        pages.append(Page(route, name, view, title, section, icon, position))
        return view

    return register


def secret_page(request: HttpRequest, context: dict[str, Any], row: Model, **lookups: Any) -> TemplateResponse:
    """Show the token, link or webhook secret that a form has just made. It stands while `row` matches `lookups`."""
    return reloadable(render_page(request, "admin/secret.html", context), row, **lookups)


def render_page(request: HttpRequest, template: str, context: dict[str, Any]) -> TemplateResponse:
    """The template extends `admin/base_site.html`, fills the block `content`, and gets `project`."""
    return TemplateResponse(request, template, {**admin.site.each_context(request), **context})
