"""Who is asking."""

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import Http404, HttpRequest

from tiebreak.prepared import prepared
from tiebreak.projects.members import voting_memberships
from tiebreak.projects.models import Member


def user_of(request: HttpRequest) -> User:
    """For views behind `login_required`."""
    assert isinstance(request.user, User)
    return request.user


def memberships_of(user: User | int) -> QuerySet[Member]:
    """Joined to their entry link, so that telling a worker from anyone else costs no query."""
    return voting_memberships(user).select_related("worker__link")


@prepared
def _member(user: int, slug: str) -> QuerySet[Member]:
    return memberships_of(user).filter(project__slug=slug)


def member_of(request: HttpRequest, slug: str) -> Member:
    """A project that is not theirs looks the same as one that does not exist."""
    if (member := _member.first(user_of(request).pk, slug)) is None:
        raise Http404
    return member


def display_name(user: User) -> str:
    """The account behind a personal link has a random username, so it goes by its member's name."""
    member = None if user.has_usable_password() else user.memberships.first()
    return member.name if member else user.username
