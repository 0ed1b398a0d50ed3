"""Who may sign in through the provider, and which account is theirs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from tiebreak.db.locks import exclusive
from tiebreak.errors import BadInput, unknown_name
from tiebreak.projects import audit, invites
from tiebreak.projects.members import numbered
from tiebreak.projects.models import Identity, Invite, Project
from tiebreak.sso.claims import Person
from tiebreak.sso.configuration import Configuration
from tiebreak.sso.groups import Grant, grants_for, sync_memberships, would_lose_a_role
from tiebreak.sso.sessions import end_sessions


class Refusal(BadInput):
    """A sign-in that cannot go ahead. The message is for the person. `cause` is for the log, and holds no claim."""

    heading, status = "You cannot sign in", 403

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class LinkRefusal(Refusal):
    heading = "The account cannot be linked"


@dataclass(frozen=True)
class Admission:
    user: User
    # Whether the account is new, and was numbered because another has the person's name.
    name_was_taken: bool
    # The projects in which their groups no longer give a role.
    lost: list[Project]


def linked_identities() -> QuerySet[Identity]:
    return Identity.objects.exclude(subject="")


def under_other_issuers(issuer: str) -> QuerySet[Identity]:
    return linked_identities().exclude(issuer=issuer)


def admit(person: Person, configuration: Configuration, invite: Invite | None = None) -> Admission:
    """Return the person's account, with its roles up to date. Only a role or an open invite makes a new one."""
    with _sole_change():
        _check_issuer(person)
        identity = _identity_of(person).select_related("user").first()
        grants = grants_for(person, configuration.rules)
        if identity is None and not (grants or invite):
            _check_groups_were_sent(person, configuration)
            raise Refusal(
                "no role",
                "Your sign-in worked, but you have no role in any project here. "
                "Open an invite link if you have one, or ask a project's curator for access.",
            )
        user = identity.user if identity else _create_account(person)
        if not user.is_active:
            raise Refusal("account switched off", "Your account here was switched off. Ask whoever runs this site.")
        lost = _update_roles(user, grants, person, configuration)
        _note_sign_in(user, person)
        if invite and identity is None:
            invites.join(invite, user)
    if invite and identity:
        # After the commit, so that a link that fails cannot undo the loss of a role.
        invites.join(invite, user)
    return Admission(user, identity is None and user.username != person.name, lost)


def link(user: User, person: Person, configuration: Configuration) -> Admission:
    """Give a signed-in user's account to the person.

    It loses its password, or its owner could keep their groups' roles after the provider has removed them. A superuser
    keeps theirs, for when the provider is down.
    """
    with _sole_change():
        _check_issuer(person)
        if _identity_of(person).exists() or linked_identities().filter(user=user).exists():
            raise LinkRefusal(
                "already linked",
                "One of the two accounts is linked already, so nothing was changed. "
                "Whoever runs this site can unlink it.",
            )
        Identity.objects.filter(user=user).delete()
        user.identity = Identity.objects.create(user=user, issuer=person.issuer, subject=person.subject)
        _audit(user, user.username, "linked single sign-on")
        lost = _update_roles(user, grants_for(person, configuration.rules), person, configuration)
        if not user.is_superuser:
            user.set_unusable_password()
            user.save(update_fields=["password"])
        _note_sign_in(user, person)
    return Admission(user, name_was_taken=False, lost=lost)


def may_link(user: User) -> bool:
    """Tell whether the account can be linked. One that a personal link opens cannot: others may hold that link."""
    return user.has_usable_password() and not linked_identities().filter(user=user).exists()


def identity_named(username: str) -> QuerySet[Identity]:
    identity = linked_identities().filter(user__username=username)
    if not identity.exists():
        known = linked_identities().values_list("user__username", flat=True)
        raise unknown_name("linked account", username, known, field="unlink")
    return identity


def unlink(identities: QuerySet[Identity], *, actor: str) -> int:
    """Part these accounts from their people at the provider, sign them out, and count them. Their roles stay."""
    with _sole_change():
        users = [identity.user for identity in identities.select_related("user")]
        for user in users:
            _audit(user, actor, "unlinked single sign-on")
        identities.update(issuer="", subject="")
    end_sessions(users)
    return len(users)


def move_to_issuer(issuer: str, *, actor: str) -> int:
    """Keep every account with its subject at a provider whose address has changed, and count them."""
    with _sole_change():
        for identity in under_other_issuers(issuer).select_related("user"):
            _audit(identity.user, actor, "moved single sign-on to another issuer")
        return under_other_issuers(issuer).update(issuer=issuer)


@contextmanager
def _sole_change() -> Iterator[None]:
    """Take turns, so that two tabs cannot make two accounts for one person, nor two people take one name."""
    with exclusive("identities"), transaction.atomic():
        yield


def _identity_of(person: Person) -> QuerySet[Identity]:
    return Identity.objects.filter(issuer=person.issuer, subject=person.subject)


def _check_issuer(person: Person) -> None:
    """Refuse everyone after a change of issuer, since only the operator knows whether its subjects are the same."""
    if under_other_issuers(person.issuer).exists():
        raise Refusal(
            "issuer changed",
            "This site's accounts belong to another provider than the one that it now uses. "
            "Tell whoever runs it: `tiebreak doctor` says what to do.",
        )


def _check_groups_were_sent(person: Person, configuration: Configuration) -> None:
    if configuration.reads_groups and person.groups is None:
        raise Refusal(
            "no groups claim",
            "The provider did not say which groups you are in, so your roles cannot be worked out. That happens to "
            "people in no group, and to those in very many. Tell whoever runs this site that the claim "
            f"“{configuration.groups_claim}” is missing.",
        )


def _update_roles(user: User, grants: dict[int, Grant], person: Person, configuration: Configuration) -> list[Project]:
    """Apply the grants, and return the projects that the user lost. A missing groups claim never costs a role."""
    if would_lose_a_role(user, grants):
        _check_groups_were_sent(person, configuration)
    return sync_memberships(user, grants)


def _create_account(person: Person) -> User:
    name = next(name for name in numbered(person.name) if not User.objects.filter(username__iexact=name).exists())
    user = User.objects.create_user(name)
    Identity.objects.create(user=user, issuer=person.issuer, subject=person.subject)
    return user


def _note_sign_in(user: User, person: Person) -> None:
    _identity_of(person).update(last_sign_in=timezone.now())
    if person.email:
        User.objects.filter(pk=user.pk).update(email=person.email)


def _audit(user: User, actor: str, action: str) -> None:
    for member in user.memberships.select_related("project"):
        audit.record(member.project, actor, action, member)
