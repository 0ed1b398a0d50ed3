"""The admin site. It opens on a project's overview, and builds its sidebar from each list's and page's `section`."""

import re
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NamedTuple

from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import BadRequest
from django.core.paginator import InvalidPage
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.text import capfirst
from unfold.sites import UnfoldAdminSite

from tiebreak.admin.base import ProjectAdmin
from tiebreak.admin.current import IN_PROJECT, current_project, in_project, page_url, projects_of
from tiebreak.admin.pages import pages, render_page, render_panels, shortcuts, suggest
from tiebreak.limits.pages import limit_sign_in
from tiebreak.projects.models import Project

# Sections that are not named here stand at the star. A study can do without them, so they come late.
SECTIONS = ("", "Results", "People", "Votes", "Data", "Project", "*", "Site")


class TiebreakSite(UnfoldAdminSite):
    def extra_urls(self) -> list[URLPattern]:
        return [path(page.route, self.admin_view(page.respond), name=page.name) for page in pages]

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        return super().admin_view(_checking_input(_with_project(view)), cacheable)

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
        return _sidebar(self, request)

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


def _switches(request: HttpRequest) -> list[tuple[Project, str]]:
    """Return each of the user's projects, with the sidebar's page there that is nearest to this one."""
    name = (request.resolver_match and request.resolver_match.url_name) or ""
    if row_page := re.fullmatch("([a-z]+_[a-z]+)_change(list)?", name):
        name = f"{row_page[1]}_changelist"
    elif not any(page.name == name and page.section for page in pages):
        name = "index"
    return [(project, page_url(name, project)) for project in projects_of(request)]


class _SidebarEntry(NamedTuple):
    section: str
    position: int
    title: str
    icon: str
    link: str


def _sidebar(site: TiebreakSite, request: HttpRequest) -> list[dict[str, Any]]:
    entries = sorted(_sidebar_entries(site, request))
    entries.sort(key=lambda entry: SECTIONS.index(entry.section if entry.section in SECTIONS else "*"))
    here = max((entry.link for entry in entries if request.path.startswith(entry.link)), key=len, default="")
    if here == reverse("admin:index") != request.path:
        here = ""
    sections: dict[str, list[dict[str, Any]]] = {}
    for entry in entries:
        item = {**entry._asdict(), "active": entry.link == here, "has_permission": True}
        sections.setdefault(entry.section, []).append(item)
    return [{"title": title, "items": items} for title, items in sections.items()]


def _sidebar_entries(site: TiebreakSite, request: HttpRequest) -> Iterator[_SidebarEntry]:
    yield _SidebarEntry("", 0, "Overview", "dashboard", reverse("admin:index"))
    for model, model_admin in site._registry.items():
        section, meta = getattr(model_admin, "section", None), model._meta
        if section is None or not model_admin.has_view_permission(request):
            continue
        link = reverse(f"admin:{meta.app_label}_{meta.model_name}_changelist")
        position, icon = getattr(model_admin, "position", 50), getattr(model_admin, "icon", "list_alt")
        yield _SidebarEntry(section, position, str(capfirst(meta.verbose_name_plural)), icon, link)
    for page in pages if current_project(request) else ():
        if page.section is not None:
            yield _SidebarEntry(page.section, page.position, page.title, page.icon, reverse(f"admin:{page.name}"))
