"""Serves a picture to the signed-in members of its project."""

from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.cache import get_conditional_response
from django.views.decorators.http import require_safe

from tiebreak.images import store
from tiebreak.projects.members import curated_projects, voting_memberships
from tiebreak.projects.models import Project

NO_PICTURE = "There is no such picture."


@login_required
@require_safe
def picture(request: HttpRequest, slug: str, key: str) -> HttpResponse:
    """Send a picture. A project that is not the user's looks the same as one that does not exist."""
    member = voting_memberships(request.user.pk or 0).filter(project__slug=slug).first()
    # A superuser curates every project, and need not be a member.
    project = member.project if member else curated_projects(request.user).filter(slug=slug).first()
    if project is None:
        raise Http404(NO_PICTURE)
    return picture_response(request, project, key)


def picture_response(request: HttpRequest, project: Project, key: str) -> HttpResponse:
    """Answer a member. Their browser keeps its copy, and asks at each use whether it may still show it."""
    headers = {"Cache-Control": "private, no-cache", "ETag": f'"{key}"', "Cross-Origin-Resource-Policy": "same-origin"}
    if not store.shown(project).filter(key=key).exists():
        raise Http404(NO_PICTURE)
    empty = HttpResponse(headers=headers)
    if (short := get_conditional_response(request, etag=headers["ETag"], response=empty)) and short is not empty:
        return short
    if (found := store.find(project, key)) is None:
        raise Http404(NO_PICTURE)
    headers["Content-Disposition"] = f'inline; filename="{found.file_name}"'
    return HttpResponse(found.data, content_type=found.media_type, headers=headers)
