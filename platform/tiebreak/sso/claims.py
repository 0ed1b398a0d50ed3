"""What the provider says about a person. Only the issuer and the subject say who they are; the rest are labels."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

Claims = Mapping[str, Any]
MAX_NAME_LENGTH, MAX_EMAIL_LENGTH = 100, 254


@dataclass(frozen=True, repr=False)
class Person:
    issuer: str
    subject: str
    # What to call a new account, if that name is free.
    name: str
    email: str
    # Empty unless the provider has verified the address.
    domain: str
    # None if the provider did not say, which is not the same as saying none.
    groups: frozenset[str] | None


def read_person(id_token: Claims, userinfo: Claims, groups_claim: str) -> Person:
    """Read both sources, since providers differ in which of them has a claim."""
    sources = (id_token, userinfo)
    addresses = [(email, _is_verified(claims)) for claims in sources if (email := _email(claims))]
    email, verified = max(addresses, key=lambda address: address[1], default=("", False))
    labels = [claims.get(name) for name in ("preferred_username", "name", "email") for claims in sources]
    groups = [found for claims in sources if (found := _groups(claims, groups_claim)) is not None]
    return Person(
        issuer=id_token["iss"],
        subject=id_token["sub"],
        name=next(filter(None, map(_as_username, labels)), "person"),
        email=email,
        domain=email.rpartition("@")[2].lower() if verified and email.isascii() else "",
        groups=frozenset().union(*groups) if groups else None,
    )


def _email(claims: Claims) -> str:
    email = claims.get("email")
    if not isinstance(email, str) or len(email) > MAX_EMAIL_LENGTH or not email.isprintable():
        return ""
    try:
        validate_email(email)
    except ValidationError:
        return ""
    return email


def _is_verified(claims: Claims) -> bool:
    # Some providers send it as text.
    return claims.get("email_verified") is True or claims.get("email_verified") == "true"


def _as_username(label: object) -> str:
    """Keep the characters of a Django username, and of an e-mail address only the part before the domain."""
    if not isinstance(label, str):
        return ""
    text = unicodedata.normalize("NFKC", label).partition("@")[0]
    return re.sub(r"[^\w.+-]+", "-", text)[:MAX_NAME_LENGTH].strip(".+-")


def _groups(claims: Claims, name: str) -> set[str] | None:
    """Read the claim of that name, or else the one at that dotted path. It is a list, or the name of one group."""
    value: Any = claims
    for key in [name] if name in claims else name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    if isinstance(value, str):
        return {value}
    if isinstance(value, list) and all(isinstance(group, str | int) for group in value):
        return set(map(str, value))
    return None
