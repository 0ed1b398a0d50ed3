"""API tokens, and the random secrets that they share with invite links. Only a secret's hash is stored."""

import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from tiebreak.errors import BadInput
from tiebreak.projects import audit
from tiebreak.projects.members import add_member
from tiebreak.projects.models import MAX_BUDGET, Credential, Member, Project, Token

# Recording every use would turn each read into a write.
LAST_USED_PRECISION = timedelta(minutes=10)


def digest(secret: str) -> str:
    # The secrets are long and random, so a fast hash is as safe as a slow one.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def save_with_new_secret(credential: Credential, marker: str = "") -> str:
    secret = marker + secrets.token_urlsafe(30)
    credential.digest, credential.prefix = digest(secret), secret[:8]
    credential.save()
    return secret


def full_url(path: str, base_url: str) -> str:
    """Return a link's address, under TIEBREAK_URL or else under `base_url`."""
    return (settings.TIEBREAK_URL or base_url.rstrip("/")) + path


@transaction.atomic
def revoke(credential: Credential, *, actor: str) -> None:
    if credential.revoked is None:
        credential.revoked = timezone.now()
        credential.save(update_fields=["revoked"])
        audit.record(credential.project, actor, f"revoked {credential._meta.verbose_name}", credential)


@transaction.atomic
def issue_token(
    project: Project, name: str, role: str, *, actor: str, monthly_budget: float | None = None
) -> tuple[Token, str]:
    """Create a token for the member `name`, who is added if need be. Return it and its secret."""
    token = Token(member=add_member(project, name, role, actor=actor))
    secret = save_with_new_secret(token, "tb_")
    audit.record(project, actor, "issued API token", token, member=token.member.name)
    set_budget(token, monthly_budget, actor=actor)
    return token, secret


@transaction.atomic
def set_budget(token: Token, monthly_budget: float | None, *, actor: str) -> None:
    """Limit what a token may spend through the proxy each month. None lifts the limit."""
    if monthly_budget is not None and not 0 <= monthly_budget <= MAX_BUDGET:
        raise BadInput(f"A monthly budget is from 0 to {MAX_BUDGET:,} USD.", field="monthly_budget")
    if monthly_budget != token.monthly_budget:
        token.monthly_budget = monthly_budget
        token.save(update_fields=["monthly_budget"])
        audit.record(token.project, actor, "set a token's budget", token, monthly_budget=monthly_budget)


def live_tokens() -> QuerySet[Token]:
    tokens = Token.objects.filter(revoked=None, member__is_active=True).exclude(member__user__is_active=False)
    if settings.SSO:
        # The provider does not tell us whom it has removed. They just never sign in again.
        since = timezone.now() - timedelta(days=settings.SSO.token_days)
        # Unlinking must not wake their tokens, so the limit holds until the account also has a password.
        is_linked = Q(member__user__identity__subject__gt="")
        has_no_password = Q(member__user__password__startswith=UNUSABLE_PASSWORD_PREFIX)
        tokens = tokens.exclude(Q(member__user__identity__last_sign_in__lt=since) & (is_linked | has_no_password))
    return tokens


def member_for_token(secret: str) -> Member | None:
    token = live_tokens().select_related("member__project").filter(digest=digest(secret)).first()
    if token is None:
        return None
    now = timezone.now()
    if token.last_used is None or now - token.last_used > LAST_USED_PRECISION:
        Token.objects.filter(pk=token.pk).update(last_used=now)
    return token.member
