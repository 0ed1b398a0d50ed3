"""Who belongs to a project."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count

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


def numbered(name: str) -> Iterator[str]:
    """Yield the name, and then name-2, name-3 and so on."""
    yield name
    yield from (f"{name[: NAME_LENGTH - 10]}-{number}" for number in count(2))


def free_member_name(project: Project, wanted: str) -> str:
    """Return `wanted`, numbered if a member or an annotator has it. It is for someone who cannot choose another."""
    names = numbered(wanted)
    while True:
        if not project.members.filter(name__iexact=(name := next(names))).exists():
            with suppress(Conflict):
                name_claimed.send(Invite, project=project, name=name)
                return name


def has_identity(user: User) -> bool:
    """Tell whether the account is, or once was, that of a person at the provider of single sign-on."""
    return hasattr(user, "identity")


def is_link_only(user: User) -> bool:
    """Tell whether the account has no way in but a personal link or an entry link."""
    return not user.has_usable_password() and not has_identity(user)


@transaction.atomic
def add_member(
    project: Project,
    name: str,
    role: str,
    *,
    actor: str,
    user: User | None = None,
    reason: str = "",
    from_groups: bool = False,
) -> Member:
    """Return the member of that name, added if need be. It never changes an existing one's account or role."""
    member, created = Member.objects.get_or_create(
        project=project, name=clean_name(name), defaults={"role": Role(role), "user": user, "from_groups": from_groups}
    )
    if user is not None and member.user_id != user.pk:
        raise Conflict(f"The name {member.name!r} is taken in this project.", field="name")
    if member.role != role:
        raise Conflict(f"{member.name!r} is already a member with the role {member.role}.", field="role")
    if not member.is_active:
        raise Conflict(f"{member.name!r} was deactivated. Reactivate them in the admin first.", field="name")
    if created:
        audit.record(project, actor, "added member", member, reason=reason, role=str(role))
    update_staff_status(member)
    return member


def name_to_join_under(project: Project, user: User) -> str:
    """Return the user's name, or raise `Conflict` if an annotator has it. One that the provider chose is numbered."""
    if has_identity(user):
        return free_member_name(project, user.username)
    name_claimed.send(Invite, project=project, name=user.username)
    return user.username


@transaction.atomic
def join_as_curator(project: Project, user: User) -> Member:
    """Return the user's membership, added if need be: a superuser sees every project, but only members vote."""
    member = project.members.filter(user=user).first()
    if member is None:
        return add_member(project, name_to_join_under(project, user), Role.CURATOR, actor=user.username, user=user)
    if not member.is_active or member.role not in VOTING_ROLES:
        raise Conflict("Your membership of this project does not let you vote. Change it under Members.")
    return member


@transaction.atomic
def change_member(
    member: Member, *, role: str, is_active: bool, actor: str, reason: str = "", from_groups: bool = False
) -> None:
    """Change a role or end access. After a change that is not `from_groups`, groups leave the membership alone."""
    # Two curators who remove each other at once must not both succeed.
    Project.objects.select_for_update(no_key=True).get(pk=member.project_id)
    member.refresh_from_db()
    if (role, is_active) == (member.role, member.is_active):
        return
    if role not in (member.role, Role.ANNOTATOR) and member.user and is_link_only(member.user):
        raise BadInput("Someone who signs in through a personal link can only be an annotator.", field="role")
    curators = member.project.members.filter(role=Role.CURATOR, is_active=True, user__is_active=True)
    # Whoever has left the group must go even so. A superuser can invite another.
    if list(curators[:2]) == [member] and not from_groups:
        raise Conflict("This is the project's last curator. Invite another first.")
    changes = {"role": (member.role, role), "active": (member.is_active, is_active)}
    changes["from_groups"] = (member.from_groups, from_groups)
    member.role, member.is_active, member.from_groups = role, is_active, from_groups
    member.save(update_fields=["role", "is_active", "from_groups"])
    update_staff_status(member)
    changed = {name: [old, new] for name, (old, new) in changes.items() if old != new}
    audit.record(member.project, actor, "changed member", member, reason=reason, changes=changed)


@transaction.atomic
def follow_groups(member: Member, follows: bool, *, actor: str) -> None:
    """Hand a membership to the provider's groups, from the person's next sign-in, or take it from them."""
    if follows and not (member.user and has_identity(member.user)):
        raise BadInput("Only someone who uses single sign-on has groups.", field="from_groups")
    if Member.objects.filter(pk=member.pk, from_groups=not follows).update(from_groups=follows):
        audit.record(member.project, actor, "changed member", member, changes={"from_groups": [not follows, follows]})
    member.from_groups = follows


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
