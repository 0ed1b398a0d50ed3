"""The variables that set single sign-on up. The settings import this, so it imports no model."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tiebreak.errors import unique_keys

# In the rules: stands for every project, and starts the domain of an e-mail address.
EVERY_PROJECT, DOMAIN = "*", "@"
# The roles that use a browser, the weakest first.
ROLES = ("annotator", "curator")
LOOPBACK = ("localhost", "127.0.0.1", "::1")
MAX_SESSION_HOURS, MAX_TOKEN_DAYS = 14 * 24, 3650
RULES_EXAMPLE = '{"GROUP": {"PROJECT": "annotator"}}'

Rules = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Configuration:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    name: str
    scopes: tuple[str, ...]
    groups_claim: str
    # {a group, or @ and a domain: {a project's slug, or *: role}}
    rules: Rules
    session_hours: int
    token_days: int
    logout: bool

    @property
    def reads_groups(self) -> bool:
        return any(not name.startswith(DOMAIN) for name in self.rules)


def is_protected(url: object) -> bool:
    """Tell whether nobody on the way can read or answer a request to `url`: it has TLS, or stays on this machine."""
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
        safe = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)
        # Reading the port checks it. Parsers differ on the host of an address that has a user in it.
        return safe and bool(parts.hostname) and parts.port != 0 and parts.username is None
    except ValueError:
        return False


def read_configuration(variables: Mapping[str, str]) -> Configuration | None:
    """Return None while there is no issuer. A bad value stops the command with one line that names its variable."""
    given = {name: value.strip() for name, value in variables.items() if value.strip()}
    if not (issuer := given.get("TIEBREAK_OIDC_ISSUER")):
        return None
    if not is_protected(issuer) or re.search(r"[?#\s]|/\.well-known/", issuer):
        raise _refused("TIEBREAK_OIDC_ISSUER", "give the issuer's https:// address, without /.well-known/ or a query")
    for needed in ("TIEBREAK_OIDC_CLIENT_ID", "TIEBREAK_OIDC_CLIENT_SECRET", "TIEBREAK_URL"):
        if needed not in given:
            raise _refused("TIEBREAK_OIDC_ISSUER", f"single sign-on also needs {needed}")
    try:
        rules = _parse_rules(given.get("TIEBREAK_OIDC_ROLES", "{}"))
    except ValueError as error:
        raise _refused("TIEBREAK_OIDC_ROLES", str(error).rstrip(".")) from None
    if (logout := given.get("TIEBREAK_OIDC_LOGOUT", "local")) not in ("local", "provider"):
        raise _refused("TIEBREAK_OIDC_LOGOUT", "give local or provider")
    return Configuration(
        issuer=issuer,
        client_id=given["TIEBREAK_OIDC_CLIENT_ID"],
        client_secret=given["TIEBREAK_OIDC_CLIENT_SECRET"],
        name=given.get("TIEBREAK_OIDC_NAME", "single sign-on"),
        scopes=("openid", *given.get("TIEBREAK_OIDC_SCOPES", "profile email").replace(",", " ").split()),
        groups_claim=given.get("TIEBREAK_OIDC_GROUPS_CLAIM", "groups"),
        rules=rules,
        session_hours=_number(given, "TIEBREAK_OIDC_SESSION_HOURS", 8, MAX_SESSION_HOURS),
        token_days=_number(given, "TIEBREAK_OIDC_TOKEN_DAYS", 30, MAX_TOKEN_DAYS),
        logout=logout == "provider",
    )


def _parse_rules(text: str) -> Rules:
    try:
        rules: Rules = json.loads(text, object_pairs_hook=lambda pairs: unique_keys(pairs, field="roles"))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON at character {error.pos + 1}; give {RULES_EXAMPLE}") from None
    if not isinstance(rules, dict) or not all(isinstance(roles, dict) for roles in rules.values()):
        raise ValueError(f"give {RULES_EXAMPLE}")
    for name, roles in rules.items():
        if name in ("", "*") or (name.startswith(DOMAIN) and not re.fullmatch(r"@[a-z0-9-]+(\.[a-z0-9-]+)+", name)):
            raise ValueError(f"{name!r} is neither a group's name nor a domain in lower case, such as @example.com")
        for slug, role in roles.items():
            if role not in ROLES:
                raise ValueError(f"the role of {name!r} in {slug!r} must be {' or '.join(ROLES)}")
    return rules


def _number(given: Mapping[str, str], variable: str, default: int, most: int) -> int:
    text = given.get(variable, str(default))
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= most:
        raise _refused(variable, f"give a whole number from 1 to {most:,}")
    return int(text)


def _refused(variable: str, cause: str) -> SystemExit:
    return SystemExit(f"{variable} is refused: {cause}.")
