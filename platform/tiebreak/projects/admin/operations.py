"""The changes to projects and members that only the admin offers."""

from django.contrib.auth.models import User
from django.db import transaction

from tiebreak.errors import BadInput, Conflict
from tiebreak.projects import audit
from tiebreak.projects.configuring import check_slug
from tiebreak.projects.invites import name_claimed
from tiebreak.projects.members import add_member, clean_name, open_admin_to_curator
from tiebreak.projects.models import Invite, Member, Project, Role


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
    if not member.is_active or member.role == Role.SERVICE:
        raise Conflict("Your membership of this project does not let you vote. Change it under Members.")
    return member


@transaction.atomic
def change_member(member: Member, *, role: str, is_active: bool, actor: str) -> None:
    # Two curators who remove each other at once must not both succeed.
    Project.objects.select_for_update(no_key=True).get(pk=member.project_id)
    member.refresh_from_db()
    if (role, is_active) == (member.role, member.is_active):
        return
    if role not in (member.role, Role.ANNOTATOR) and member.user and not member.user.has_usable_password():
        raise BadInput("Someone who signs in through a personal link can only be an annotator.", field="role")
    curators = member.project.members.filter(role=Role.CURATOR, is_active=True, user__is_active=True)
    if list(curators[:2]) == [member]:
        raise Conflict("This is the project's last curator. Invite another first.")
    changes = {"role": (member.role, role), "active": (member.is_active, is_active)}
    member.role, member.is_active = role, is_active
    member.save(update_fields=["role", "is_active"])
    open_admin_to_curator(member)
    changed = {name: [old, new] for name, (old, new) in changes.items() if old != new}
    audit.record(member.project, actor, "changed member", member, changes=changed)
