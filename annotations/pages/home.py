"""An annotator's projects."""

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from annotations.models import Annotator
from annotations.pages.access import display_name, memberships_of, user_of
from annotations.pages.progress import progress_of
from tiebreak.projects.models import Member


@never_cache
@login_required
def home(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    members = memberships_of(user).order_by("project__name")
    projects = [
        (member.project, progress_of(_record_of(member), getattr(member, "worker", None))) for member in members
    ]
    return render(request, "pages/home.html", {"projects": projects, "signed_in_as": display_name(user)})


def _record_of(member: Member) -> Annotator:
    """Looking at this page must not list a curator among the annotators, so a newcomer's record is not saved."""
    known = Annotator.objects.filter(project=member.project)
    record = known.filter(member=member).first() or known.filter(name=member.name).first()
    return record or Annotator(pk=0, project=member.project)
