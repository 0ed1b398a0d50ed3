"""Invite links: open ones that people join through, and personal ones that sign an annotator in."""

import secrets
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F, Q
from django.urls import reverse
from django.utils import timezone

from tiebreak.errors import BadInput, Conflict
from tiebreak.projects import audit, credentials
from tiebreak.projects.members import add_member, change_member, clean_name, is_link_only, name_to_join_under
from tiebreak.projects.models import VOTING_ROLES, Invite, Member, Project, Role

MAX_DAYS = MAX_USES = 100_000
USED_UP = "This link has been used as often as it may be. Ask for a new one."


@transaction.atomic
def create_invite(
    project: Project,
    role: str = Role.ANNOTATOR,
    *,
    actor: str,
    name: str = "",
    expires: datetime | None = None,
    max_uses: int | None = None,
) -> tuple[Invite, str]:
    """Create a link, and return it and its secret. With `name`, it signs that annotator in with no password."""
    if role not in VOTING_ROLES:
        raise BadInput(f"A {role} uses a token, not an invite link.", field="role")
    if name and role != Role.ANNOTATOR:
        raise BadInput("Only annotators can have a personal link; a curator needs a password.", field="role")
    invite = Invite(project=project, role=role, expires=expires, max_uses=max_uses)
    if name:
        invite.member = add_member(project, name, role, actor=actor)
        link_only_user(invite.member)
    secret = credentials.save_with_new_secret(invite)
    audit.record(project, actor, "created invite link", invite, role=str(role), member=name)
    return invite, secret


def expiry_after(days: int | None) -> datetime | None:
    return timezone.now() + timedelta(days=days) if days else None


def invite_url(secret: str, base_url: str) -> str:
    return credentials.full_url(reverse("pages:join", args=[secret]), base_url)


def link_only_user(member: Member) -> User:
    """Return the passwordless user behind a link, created if need be. A link never opens any other account."""
    if member.user is None:
        member.user = User.objects.create_user(f"link-{secrets.token_hex(8)}")
        member.save(update_fields=["user"])
    user = member.user
    if user.is_staff or not is_link_only(user) or user.memberships.exclude(pk=member.pk).exists():
        raise Conflict(f"{member.name!r} has an account of their own, which a link cannot open.", field="name")
    if not (member.is_active and user.is_active and member.role == Role.ANNOTATOR):
        raise Conflict("This link no longer gives access to the project.")
    return user


def find_invite(secret: str, user: User | None = None) -> Invite:
    """Return the invite, if it can still be used or `user` has all that it gives. Else `BadInput` says why not."""
    invite = Invite.objects.select_related("project", "member").filter(digest=credentials.digest(secret)).first()
    if invite is None or invite.revoked:
        raise BadInput("This link is not valid. Check that you copied all of it, or ask for a new one.")
    member = invite.project.members.filter(user=user).first() if user else None
    if member and invite.member in (None, member) and not promotes(invite, member):
        return invite
    if invite.expires and invite.expires <= timezone.now():
        raise BadInput("This link has expired. Ask for a new one.")
    if invite.max_uses is not None and invite.uses >= invite.max_uses:
        raise BadInput(USED_UP)
    return invite


def promotes(invite: Invite, member: Member) -> bool:
    """Tell whether the invite would give this member more than their role does."""
    return invite.member is None and member.role not in (invite.role, Role.CURATOR)


def membership(invite: Invite, user: User) -> Member | None:
    """Return the user's membership of the invite's project. Raise `Conflict` if the invite is of no use to them."""
    member = invite.project.members.filter(user=user).first()
    if member and not member.is_active:
        raise Conflict("Your access to this project was ended. Ask a curator to restore it.")
    if member is None or not promotes(invite, member):
        return member
    since = invite.project.audit_entries.filter(created__gt=invite.created, action="changed member")
    if since.filter(subject=member.name, details__changes__role__0=invite.role).exists():
        raise Conflict("Your role was changed after this link was made. Ask a curator for a new one.")
    if is_link_only(user):
        raise Conflict(
            "You are signed in through a link that has no password, and a curator needs one. "
            "Sign out, then open this link again to make an account."
        )
    return member


@transaction.atomic
def use_personal_link(invite: Invite) -> User:
    """Count a use of the link, and return the user to sign in."""
    assert invite.member is not None
    _count_use(invite)
    return link_only_user(invite.member)


def sign_up(invite: Invite, name: str, password: str) -> Member:
    """Make an account and join with it. The caller has validated the password."""
    user = User(username=User.normalize_username(clean_name(name)))
    user.set_password(password)  # Slow on purpose, so not inside the transaction.
    with transaction.atomic():
        user, created = User.objects.get_or_create(
            username__iexact=user.username, defaults={"username": user.username, "password": user.password}
        )
        if not created:
            raise Conflict("That name is taken. Choose another, or sign in if it is yours.", field="name")
        return join(invite, user)


@transaction.atomic
def join(invite: Invite, user: User) -> Member:
    """Join through an open invite with an existing account. A member may gain its role, and never loses theirs."""
    assert invite.member is None
    if member := membership(invite, user):
        if promotes(invite, member):
            _count_use(invite)
            change_member(member, role=invite.role, is_active=True, actor=user.username, reason=f"Invite link {invite}")
        return member
    if is_link_only(user):
        raise Conflict("You are signed in through a link for another project. Sign out, then open this link again.")
    _count_use(invite)
    name = name_to_join_under(invite.project, user)
    return add_member(invite.project, name, invite.role, actor=user.username, user=user)


def _count_use(invite: Invite) -> None:
    room = Q(max_uses=None) | Q(uses__lt=F("max_uses"))
    if not Invite.objects.filter(room, pk=invite.pk).update(uses=F("uses") + 1):
        raise Conflict(USED_UP)
