"""Which project the admin is showing. The session remembers it."""

from django.http import Http404, HttpRequest

from tiebreak.projects.members import curated_projects
from tiebreak.projects.models import Project

SESSION_KEY = "admin_project"


def projects_of(request: HttpRequest) -> list[Project]:
    """Those the user curates. Every permission check asks, so they are read once per request."""
    if "curated_projects" not in vars(request):
        vars(request)["curated_projects"] = list(curated_projects(request.user).order_by("name", "pk"))
    projects: list[Project] = vars(request)["curated_projects"]
    return projects


def current_project(request: HttpRequest) -> Project | None:
    """The one last chosen, or else the newest."""
    chosen = request.session.get(SESSION_KEY)
    return max(projects_of(request), key=lambda project: (project.pk == chosen, project.pk), default=None)


def remember(request: HttpRequest, project_id: int) -> None:
    if request.session.get(SESSION_KEY) != project_id:
        request.session[SESSION_KEY] = project_id


def requested_project(request: HttpRequest) -> Project | None:
    """The one that `?project=SLUG` names, which becomes current; without that, the current one."""
    if slug := request.GET.get("project"):
        named = [project for project in projects_of(request) if project.slug == slug]
        if not named:
            raise Http404("You curate no such project.")
        remember(request, named[0].pk)
    return current_project(request)
