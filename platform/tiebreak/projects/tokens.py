"""API tokens."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from tiebreak.projects import audit, credentials
from tiebreak.projects.members import add_member
from tiebreak.projects.models import Member, Project, Token

# Noting every use would turn each read into a write.
LAST_USED_PRECISION = timedelta(minutes=10)


@transaction.atomic
def issue_token(project: Project, name: str, role: str, *, actor: str) -> tuple[Token, str]:
    """A new token for the member `name`, who is added if need be. The secret cannot be read again."""
    token = Token(member=add_member(project, name, role, actor=actor))
    secret = credentials.save_with_new_secret(token, "tb_")
    audit.record(project, actor, "issued API token", token, member=token.member.name)
    return token, secret


def member_for_token(secret: str) -> Member | None:
    live = Token.objects.filter(revoked=None, member__is_active=True).exclude(member__user__is_active=False)
    token = live.select_related("member__project").filter(digest=credentials.digest(secret)).first()
    if token is None:
        return None
    now = timezone.now()
    if token.last_used is None or now - token.last_used > LAST_USED_PRECISION:
        Token.objects.filter(pk=token.pk).update(last_used=now)
    return token.member
