"""The admin's middleware, and the project that it is showing, which its URL names: /admin/p/SLUG/...

A request for such a URL gets a URLconf of its own, in which the admin lies under that prefix. So `reverse` keeps
every link and form in the project, and no view or template has to pass it on.
"""

import re
from collections.abc import Callable
from functools import cache
from types import ModuleType

from csp.constants import SELF, UNSAFE_EVAL, UNSAFE_INLINE
from csp.decorators import csp_update
from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.urls import get_resolver, path, reverse

from tiebreak.projects.members import curated_projects
from tiebreak.projects.models import Project

View = Callable[[HttpRequest], HttpResponseBase]
IN_PROJECT = re.compile("/admin/p/([^/]+)/")


def loosen_for_admin(get_response: View) -> View:
    """Loosen the content security policy for the admin alone, because Unfold needs inline scripts and eval."""
    loose = {"script-src": [SELF, UNSAFE_INLINE, UNSAFE_EVAL], "style-src": [SELF, UNSAFE_INLINE]}
    get_loosened: View = csp_update(loose)(get_response)

    def middleware(request: HttpRequest) -> HttpResponseBase:
        return (get_loosened if request.path_info.startswith("/admin/") else get_response)(request)

    return middleware


def enter_project(get_response: View) -> View:
    """Set the current project from the URL. Someone who does not curate it gets the sign-in page or a 404."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if named := IN_PROJECT.match(request.path_info):
            for project in projects_of(request):
                if project.slug == named[1]:
                    vars(request).update(admin_project=project, urlconf=_urlconf(project.slug))
        return get_response(request)

    return middleware


@cache
def _urlconf(slug: str) -> ModuleType:
    root, urlconf = get_resolver(), ModuleType(f"urls of {slug}")
    admin = root.namespace_dict["admin"][1]
    moved = path(f"admin/p/{slug}/", (admin.url_patterns, "admin", "admin"))
    patterns = [moved if pattern is admin else pattern for pattern in root.url_patterns]
    vars(urlconf).update(urlpatterns=patterns, handler500=root.resolve_error_handler(500))
    return urlconf


def projects_of(request: HttpRequest) -> list[Project]:
    """Return the projects that the user curates. Every permission check asks, so they are read once per request."""
    if "curated_projects" not in vars(request):
        vars(request)["curated_projects"] = list(curated_projects(request.user).order_by("name", "pk"))
    projects: list[Project] = vars(request)["curated_projects"]
    return projects


def current_project(request: HttpRequest) -> Project | None:
    """Return the project that the address names, if it names one."""
    return vars(request).get("admin_project")


def site_url(name: str, *arguments: object) -> str:
    """Return the address of the admin's page `name`, outside any project."""
    return reverse(f"admin:{name}", settings.ROOT_URLCONF, arguments)


def page_url(name: str, project: Project, *arguments: object) -> str:
    """Return the address of the admin's page `name` in a project, which need not be the current one."""
    return in_project(project, site_url(name, *arguments))


def in_project(project: Project, url: str) -> str:
    root = site_url("index")
    return f"{root}p/{project.slug}/{url.removeprefix(root)}"
