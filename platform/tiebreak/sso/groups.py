"""The roles that a person's groups give, and keeping their memberships in step with those."""

from dataclasses import dataclass

from django.contrib.auth.models import User

from tiebreak.projects.members import add_member, change_member, free_member_name
from tiebreak.projects.models import Project, Role
from tiebreak.sso.claims import Person
from tiebreak.sso.configuration import DOMAIN, EVERY_PROJECT, ROLES, Rules

ACTOR = "single sign-on"


@dataclass(frozen=True)
class Grant:
    role: str
    # The group or domain that gives it.
    rule: str


def grants_for(person: Person, rules: Rules) -> dict[int, Grant]:
    """Return the strongest role that the rules give the person in each project, by the project's id."""
    # A group may be called anything, and must not pass for a verified domain.
    held = {group for group in person.groups or () if not group.startswith(DOMAIN)} | {DOMAIN + person.domain}
    grants = {}
    for pk, slug in Project.objects.values_list("pk", "slug"):
        offers = [
            Grant(role, rule)
            for rule in sorted(held & rules.keys())
            for named, role in rules[rule].items()
            if named in (slug, EVERY_PROJECT)
        ]
        if offers:
            grants[pk] = max(offers, key=lambda grant: ROLES.index(grant.role))
    return grants


def would_lose_a_role(user: User, grants: dict[int, Grant]) -> bool:
    """Tell whether `sync_memberships` would end or weaken a role that the user has now."""
    held = user.memberships.filter(from_groups=True, is_active=True).values_list("project", "role")
    # A curator's role is the strongest, so a change to it is no loss.
    return any(pk not in grants or grants[pk].role not in (role, Role.CURATOR) for pk, role in held)


def sync_memberships(user: User, grants: dict[int, Grant]) -> list[Project]:
    """Add, change and deactivate the memberships that follow groups, and return the projects that the user lost.

    One that was made or changed by hand is left as it is. Call this in a transaction.
    """
    concerned = {*grants, *user.memberships.filter(from_groups=True).values_list("project", flat=True)}
    # As `change_member` locks them, but all at once and before the user's row, so that no curator's change deadlocks.
    projects = list(Project.objects.select_for_update(no_key=True).filter(pk__in=concerned).order_by("pk"))
    members = {member.project_id: member for member in user.memberships.all()}
    lost = []
    for project in projects:
        member, grant = members.get(project.pk), grants.get(project.pk)
        if member and not member.from_groups:
            continue
        if grant:
            reason = f"Given to {grant.rule}"
            if member:
                change_member(member, role=grant.role, is_active=True, actor=ACTOR, reason=reason, from_groups=True)
            else:
                name = free_member_name(project, user.username)
                add_member(project, name, grant.role, actor=ACTOR, user=user, reason=reason, from_groups=True)
        elif member and member.is_active:
            reason = "None of their groups has a role here"
            change_member(member, role=member.role, is_active=False, actor=ACTOR, reason=reason, from_groups=True)
            lost.append(project)
    return lost
