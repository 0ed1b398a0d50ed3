"""The admin site: it opens on a project's overview."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.paginator import InvalidPage
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from unfold.sites import UnfoldAdminSite

from tiebreak.admin import panels, sidebar
from tiebreak.admin.base import ProjectAdmin
from tiebreak.admin.current import IN_PROJECT, current_project, in_project, page_url, projects_of
from tiebreak.admin.pages import pages, render_page
from tiebreak.admin.screening import screened
from tiebreak.limits.pages import limit_sign_in
from tiebreak.projects.models import Project


class TiebreakSite(UnfoldAdminSite):
    def extra_urls(self) -> list[URLPattern]:
        return [path(page.route, self.admin_view(page.respond), name=page.name) for page in pages]

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        return super().admin_view(screened(_with_project(view)), cacheable)

    def search(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> TemplateResponse:
        try:
            return super().search(request, extra_context)
        except InvalidPage:
            raise Http404("The results have no such page.") from None

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return limit_sign_in(super().login)(request, extra_context)

    def extra_context(self, context: dict[str, Any], request: HttpRequest) -> dict[str, Any]:
        return {**context, "project": current_project(request), "switches": _switches(request)}

    def get_sidebar_list(self, request: HttpRequest) -> list[dict[str, Any]]:
        return sidebar.navigation(self, request)

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        project = current_project(request)
        if project is None and projects_of(request):
            return redirect("admin:projects_project_changelist")
        if project is None:
            return render_page(request, "admin/first_run.html", {"title": "Welcome"})
        context = {
            "title": "Overview",
            "suggestion": panels.suggest(project),
            "shortcuts": sorted(panels.shortcuts, key=lambda shortcut: shortcut.order),
            "panels": panels.render_panels(request, project),
        }
        return render_page(request, "admin/overview.html", context)


def _with_project(view: Callable[..., Any]) -> Callable[..., Any]:
    """Lead from an address that names no project to the user's only one, or to the choice. Never guess."""

    @wraps(view)
    def respond(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if current_project(request) is None and request.method == "GET":
            if IN_PROJECT.match(request.path_info):
                raise Http404("You curate no such project.")
            if len(projects := projects_of(request)) == 1:
                return redirect(in_project(projects[0], request.get_full_path()))
            if isinstance(getattr(view, "__self__", None), ProjectAdmin):
                return redirect("admin:index")
        return view(request, *args, **kwargs)

    return respond


def _switches(request: HttpRequest) -> list[tuple[Project, str]]:
    """Return each of the user's projects, with the sidebar's page there that is nearest to this one."""
    name = (request.resolver_match and request.resolver_match.url_name) or ""
    if row_page := re.fullmatch("([a-z]+_[a-z]+)_change(list)?", name):
        name = f"{row_page[1]}_changelist"
    elif not any(page.name == name and page.section for page in pages):
        name = "index"
    return [(project, page_url(name, project)) for project in projects_of(request)]
