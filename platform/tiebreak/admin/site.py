"""The admin site: it opens on the current project's overview."""

from collections.abc import Callable
from typing import Any

from django.core.paginator import InvalidPage
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from unfold.sites import UnfoldAdminSite

from tiebreak.admin import panels, sidebar
from tiebreak.admin.current import current_project, projects_of, requested_project
from tiebreak.admin.pages import pages, render_page
from tiebreak.admin.screening import screened
from tiebreak.limits.pages import limit_sign_in


class TiebreakSite(UnfoldAdminSite):
    def extra_urls(self) -> list[URLPattern]:
        return [path(page.route, self.admin_view(page.respond), name=page.name) for page in pages]

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        return super().admin_view(screened(view), cacheable)

    def search(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> TemplateResponse:
        try:
            return super().search(request, extra_context)
        except InvalidPage:
            raise Http404("The results have no such page.") from None

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return limit_sign_in(super().login)(request, extra_context)

    def extra_context(self, context: dict[str, Any], request: HttpRequest) -> dict[str, Any]:
        return {**context, "project": current_project(request), "projects": projects_of(request)}

    def get_sidebar_list(self, request: HttpRequest) -> list[dict[str, Any]]:
        return sidebar.navigation(self, request)

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> TemplateResponse:
        project = requested_project(request)
        if project is None:
            return render_page(request, "admin/first_run.html", {"title": "Welcome"})
        context = {
            "title": "Overview",
            "suggestion": panels.suggest(project),
            "shortcuts": sorted(panels.shortcuts, key=lambda shortcut: shortcut.order),
            "panels": panels.render_panels(request, project),
        }
        return render_page(request, "admin/overview.html", context)
