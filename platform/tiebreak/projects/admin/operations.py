"""The changes to projects and members that only the admin offers."""

from django.contrib.auth.models import User
from django.db import transaction

from tiebreak.errors import Conflict
from tiebreak.projects import audit
from tiebreak.projects.configuring import check_slug
from tiebreak.projects.invites import name_claimed
from tiebreak.projects.members import add_member, clean_name
from tiebreak.projects.models import VOTING_ROLES, Invite, Member, Project, Role


@transaction.atomic
def create_project(creator: User, *, name: str, slug: str, guidelines: str) -> Project:
    project, created = Project.objects.get_or_create(
        slug=check_slug(slug), defaults={"name": clean_name(name), "guidelines": guidelines}
    )
    if not created:
        raise Conflict(f"Another project has the short name {slug!r}.", field="slug")
    audit.record(project, creator.username, "created project", project)
    join_as_curator(project, creator)
    return project


@transaction.atomic
def join_as_curator(project: Project, user: User) -> Member:
    """A superuser sees every project, but must be a member to vote in one."""
    member = project.members.filter(user=user).first()
    if member is None:
        name_claimed.send(Invite, project=project, name=user.username)
        return add_member(project, user.username, Role.CURATOR, actor=user.username, user=user)
    if not member.is_active or member.role not in VOTING_ROLES:
        raise Conflict("Your membership of this project does not let you vote. Change it under Members.")
    return member
