"""Doctor's checks of single sign-on. They say nothing to someone who has never set it up."""

import os
from collections.abc import Iterator

from django.conf import settings
from django.contrib.auth.models import User

from tiebreak.monitoring.checks import Finding, check, fault, fine, warning
from tiebreak.projects.models import Project
from tiebreak.sso.accounts import linked_identities, under_other_issuers
from tiebreak.sso.configuration import EVERY_PROJECT, Configuration

CHECK_PROVIDER = "Check the provider, and that TIEBREAK_OIDC_ISSUER is its issuer exactly."


@check("sso")
def provider() -> Iterator[Finding]:
    if settings.SSO:
        yield from _provider(settings.SSO)
    elif any(os.environ.get(name) for name in ("TIEBREAK_OIDC_CLIENT_ID", "TIEBREAK_OIDC_CLIENT_SECRET")):
        yield warning("Single sign-on is off, though some of its variables are set.", "Set TIEBREAK_OIDC_ISSUER.")


def _provider(configuration: Configuration) -> Iterator[Finding]:
    # Every process loads this module, and only doctor needs that one.
    from tiebreak.sso.provider import Protocol, ProviderFault, callback_url

    try:
        document = Protocol(None).openid_config
    except ProviderFault as error:
        remedy = "Name its CA's file in REQUESTS_CA_BUNDLE." if "certificate" in error.cause else CHECK_PROVIDER
        yield fault(f"Nobody can use single sign-on: {error.cause}. {error.detail}".strip(), remedy)
        return
    yield fine(f"{configuration.issuer} answers. It must allow the redirect URI {callback_url()}")
    if not configuration.issuer.startswith("https://"):
        yield warning(
            "The issuer has no TLS, so any program on this machine could pose as it.", "Use it for trials only."
        )
    if "S256" not in document.get("code_challenge_methods_supported", ["S256"]):
        yield warning("The provider does not offer PKCE with S256, which every sign-in sends.", "Switch it on there.")
    if configuration.logout and not document.get("end_session_endpoint"):
        yield warning("The provider has no address for signing out.", "Unset TIEBREAK_OIDC_LOGOUT.")


@check("sso accounts", needs="migrations")
def accounts() -> Iterator[Finding]:
    linked = linked_identities().count()
    if not settings.SSO:
        if shut_out := linked_identities().filter(user__is_active=True, user__password__startswith="!").count():
            remedy = "Switch it on again, or run `tiebreak changepassword NAME` for each that `tiebreak sso` lists."
            yield warning(f"Accounts that cannot sign in while single sign-on is off: {shut_out:,}.", remedy)
        return
    yield from [*_accounts(settings.SSO)] or [fine(f"Accounts that use single sign-on: {linked:,}.")]


def _accounts(configuration: Configuration) -> Iterator[Finding]:
    if old := under_other_issuers(configuration.issuer).first():
        yield fault(
            f"Single sign-on refuses everyone, because the accounts belong to another issuer: {old.issuer}",
            "Set TIEBREAK_OIDC_ISSUER back, or see `tiebreak sso --help` for --issuer-moved and --issuer-replaced.",
        )
    superusers = User.objects.filter(is_superuser=True)
    # Where there is none at all, `serve` makes one.
    if superusers and not any(user.is_active and user.has_usable_password() for user in superusers):
        message = "No superuser has a password, so none can sign in while the provider is down."
        yield warning(message, "Run `tiebreak changepassword NAME` or `tiebreak createsuperuser`.")
    named = {slug for roles in configuration.rules.values() for slug in roles} - {EVERY_PROJECT}
    if unknown := sorted(named - set(Project.objects.values_list("slug", flat=True))):
        message = f"TIEBREAK_OIDC_ROLES names projects that do not exist: {', '.join(unknown)}."
        yield warning(message, "Correct their short names, or make the projects.")
