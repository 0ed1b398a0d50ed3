"""The admin site. It opens on a project's overview, and keeps every page within the current project."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import BadRequest
from django.core.paginator import InvalidPage
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from unfold.sites import UnfoldAdminSite

from tiebreak.admin.base import ProjectAdmin
from tiebreak.admin.current import IN_PROJECT, current_project, in_project, page_url, projects_of
from tiebreak.admin.pages import pages, render_page, render_panels, shortcuts, suggest
from tiebreak.admin.sidebar import Sidebar, url_name
from tiebreak.limits.pages import limit_sign_in
from tiebreak.projects.models import Project
from tiebreak.sso.views import also_at_provider


class TiebreakSite(UnfoldAdminSite):
    def extra_urls(self) -> list[URLPattern]:
        return [path(page.route, self.admin_view(page.respond), name=page.name) for page in pages.values()]

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        return super().admin_view(_checking_input(_with_project(view)), cacheable)

    def search(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> TemplateResponse:
        try:
            return super().search(request, extra_context)
        except InvalidPage:
            raise Http404("The results have no such page.") from None

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return limit_sign_in(super().login)(request, extra_context)

    def logout(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        return also_at_provider(super().logout)(request, extra_context)

    def extra_context(self, context: dict[str, Any], request: HttpRequest) -> dict[str, Any]:
        sidebar = Sidebar(request)
        return {**context, "project": sidebar.project, "sidebar": sidebar, "switches": _switches(sidebar)}

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        project = current_project(request)
        if project is None and projects_of(request):
            return redirect("admin:projects_project_changelist")
        if project is None:
            return render_page(request, "admin/first_run.html", {"title": "Welcome"})
        context = {
            "title": "Overview",
            "suggestion": suggest(project),
            "shortcuts": sorted(shortcuts, key=lambda shortcut: shortcut.order),
            "panels": render_panels(request, project),
        }
        return render_page(request, "admin/overview.html", context)


def _checking_input(view: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse the input that Django's admin would hand to the database unchecked."""

    @wraps(view)
    def respond(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        # PostgreSQL cannot even search for it.
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            raise BadRequest("The address holds NUL.")
        if not all(key.isdecimal() and len(key) < 19 for key in request.POST.getlist(ACTION_CHECKBOX_NAME)):
            raise BadRequest("A selected row is not named by its id.")
        return view(request, *args, **kwargs)

    return respond


def _with_project(view: Callable[..., Any]) -> Callable[..., Any]:
    """Redirect a URL that names no project to the user's only one, or to the list of them. Never guess."""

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


def _switches(sidebar: Sidebar) -> list[tuple[Project, str]]:
    """Return each of the user's projects, with the address of the current tab there."""
    tab = sidebar.current_tab if sidebar.tabs() else None
    return [(project, page_url(url_name(tab or "index"), project)) for project in projects_of(sidebar.request)]
