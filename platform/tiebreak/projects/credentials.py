"""Making and revoking the secrets behind tokens and invite links."""

import hashlib
import secrets

from django.db import transaction
from django.utils import timezone

from tiebreak.projects import audit
from tiebreak.projects.models import Credential, Invite, Token


def digest(secret: str) -> str:
    # The secrets are long and random, so a fast hash is as safe as a slow one.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def save_with_new_secret(credential: Credential, marker: str = "") -> str:
    secret = marker + secrets.token_urlsafe(30)
    credential.digest, credential.prefix = digest(secret), secret[:8]
    credential.save()
    return secret


@transaction.atomic
def revoke(credential: Token | Invite, *, actor: str) -> None:
    if credential.revoked is None:
        credential.revoked = timezone.now()
        credential.save(update_fields=["revoked"])
        project = credential.member.project if isinstance(credential, Token) else credential.project
        audit.record(project, actor, f"revoked {credential._meta.verbose_name}", credential)
