"""Who belongs to a project."""

from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal

from tiebreak.errors import BadInput, Conflict
from tiebreak.projects import audit
from tiebreak.projects.models import NAME_LENGTH, VOTING_ROLES, Invite, Member, Project, Role

# Sent with `project` and `name` before someone joins under a name of their own choosing. Raise `Conflict` to refuse.
name_claimed = Signal()


def clean_name(name: object) -> str:
    text = " ".join(name.split()) if isinstance(name, str) else ""
    if not 0 < len(text) <= NAME_LENGTH or not text.replace("\u200c", "").replace("\u200d", "").isprintable():
        raise BadInput(f"A name is 1 to {NAME_LENGTH} printable characters.", field="name")
    return text


@transaction.atomic
def add_member(project: Project, name: str, role: str, *, actor: str, user: User | None = None) -> Member:
    """Return the member of that name, added if need be. It never changes an existing one's account or role."""
    member, created = Member.objects.get_or_create(
        project=project, name=clean_name(name), defaults={"role": Role(role), "user": user}
    )
    if user is not None and member.user_id != user.pk:
        raise Conflict(f"The name {member.name!r} is taken in this project.", field="name")
    if member.role != role:
        raise Conflict(f"{member.name!r} is already a member with the role {member.role}.", field="role")
    if not member.is_active:
        raise Conflict(f"{member.name!r} was deactivated. Reactivate them in the admin first.", field="name")
    if created:
        audit.record(project, actor, "added member", member, role=str(role))
    update_staff_status(member)
    return member


@transaction.atomic
def join_as_curator(project: Project, user: User) -> Member:
    """Return the user's membership, added if need be: a superuser sees every project, but only members vote."""
    member = project.members.filter(user=user).first()
    if member is None:
        name_claimed.send(Invite, project=project, name=user.username)
        return add_member(project, user.username, Role.CURATOR, actor=user.username, user=user)
    if not member.is_active or member.role not in VOTING_ROLES:
        raise Conflict("Your membership of this project does not let you vote. Change it under Members.")
    return member


@transaction.atomic
def change_member(member: Member, *, role: str, is_active: bool, actor: str, reason: str = "") -> None:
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
    update_staff_status(member)
    changed = {name: [old, new] for name, (old, new) in changes.items() if old != new}
    audit.record(member.project, actor, "changed member", member, reason=reason, changes=changed)


def update_staff_status(member: Member) -> None:
    """Let the member's account into the admin if it curates any project, and shut it out otherwise."""
    if (user := member.user) is None:
        return
    # Locked, so that changes in two of their projects at once do not each count on the other project.
    User.objects.select_for_update(no_key=True).get(pk=user.pk)
    curates = user.is_superuser or user.memberships.filter(role=Role.CURATOR, is_active=True).exists()
    User.objects.filter(pk=user.pk).exclude(is_staff=curates).update(is_staff=curates)
    user.is_staff = curates


def curated_projects(user: User | AnonymousUser) -> QuerySet[Project]:
    if not isinstance(user, User) or not user.is_active:
        return Project.objects.none()
    if user.is_superuser:
        return Project.objects.all()
    return Project.objects.filter(members__user=user, members__role=Role.CURATOR, members__is_active=True)


def voting_memberships(user: User | int) -> QuerySet[Member]:
    """Return the memberships through which a user may vote, as an annotator or a curator."""
    return Member.objects.filter(user=user, is_active=True, role__in=VOTING_ROLES).select_related("project")
