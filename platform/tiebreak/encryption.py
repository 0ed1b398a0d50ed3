"""Secrets that must be read again, such as webhooks', encrypted under a key that is not in the database.

The key is derived from the secret key, which every process of an installation shares already. Old secret keys only
decrypt. A model stores `encrypt(secret)` in an `EncryptedField`; `doctor`, `restore` and `reencrypt` find such fields.
"""

from base64 import urlsafe_b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.apps import apps
from django.conf import settings
from django.db import models

from tiebreak.errors import Conflict

if TYPE_CHECKING:
    _TextField = models.TextField[str, str]
else:
    _TextField = models.TextField

RECOVERY = "Add that key to TIEBREAK_OLD_SECRET_KEYS, or replace the secret."


class UnreadableSecret(Conflict):
    def __init__(self) -> None:
        super().__init__(f"The secret was encrypted under a key that this server does not have. {RECOVERY}")


class EncryptedField(_TextField):
    """Holds the result of `encrypt`, or "". Reading a row decrypts nothing, so lists and backups need no key."""


@dataclass
class SecretCounts:
    """How many stored secrets open with the present key, only with an old one, and with none."""

    current: int = 0
    old: int = 0
    unreadable: int = 0


def encrypt(secret: str) -> str:
    return _cipher(settings.SECRET_KEY).encrypt(secret.encode()).decode()


def decrypt(stored: str) -> str:
    """Return the secret, or raise `UnreadableSecret` if neither the secret key nor an old one opens it."""
    try:
        return _cipher(settings.SECRET_KEY, *settings.OLD_SECRET_KEYS).decrypt(stored.encode()).decode()
    except InvalidToken:
        raise UnreadableSecret from None


def is_readable(stored: str) -> bool:
    return _opens(stored, settings.SECRET_KEY, *settings.OLD_SECRET_KEYS)


def count_secrets() -> SecretCounts:
    counts = SecretCounts()
    for _, _, stored in _stored_secrets():
        if _opens(stored, settings.SECRET_KEY):
            counts.current += 1
        elif is_readable(stored):
            counts.old += 1
        else:
            counts.unreadable += 1
    return counts


def reencrypt() -> int:
    """Encrypt under the present key the secrets that only an old key opens, and return their number."""
    return sum(
        # Conditional, so that a secret which is replaced meanwhile stays replaced.
        rows.filter(**{column: stored}).update(**{column: encrypt(decrypt(stored))})
        for rows, column, stored in _stored_secrets()
        if is_readable(stored) and not _opens(stored, settings.SECRET_KEY)
    )


def _stored_secrets() -> Iterator[tuple[models.QuerySet[Any], str, str]]:
    for model in apps.get_models():
        for field in model._meta.local_fields:
            if isinstance(field, EncryptedField):
                rows = model._base_manager.exclude(**{field.name: ""})
                yield from ((rows, field.name, stored) for stored in rows.values_list(field.name, flat=True))


def _opens(stored: str, *secret_keys: str) -> bool:
    try:
        _cipher(*secret_keys).decrypt(stored.encode())
    except InvalidToken:
        return False
    return True


def _cipher(*secret_keys: str) -> MultiFernet:
    # Derived, so that the key which signs sessions is never used as a cipher's too.
    keys = (HKDF(SHA256(), 32, salt=None, info=b"tiebreak stored secrets").derive(key.encode()) for key in secret_keys)
    return MultiFernet([Fernet(urlsafe_b64encode(key)) for key in keys])
